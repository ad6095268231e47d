//! Why a query stops.

use std::panic::{AssertUnwindSafe, catch_unwind};

use freshet_operators::Stop;

use crate::stopping_record::Stopped;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Log(#[from] freshet_log::Error),
    #[error(transparent)]
    State(#[from] freshet_state::Error),
    #[error(transparent)]
    Format(#[from] freshet_formats::FormatError),
    #[error(transparent)]
    Task(#[from] Stop),
    #[error("the stored plan cannot be compiled: {0}")]
    Plan(#[from] freshet_sql::Error),
    #[error("{place}: {problem}")]
    Record { place: String, problem: String },
    #[error(transparent)]
    Stopped(Box<Stopped>),
    #[error(
        "topic '{topic}' has more partitions than the {planned} that this query spread its keys over: \
         replace the query WITH (BACKFILL='ALL') if it fills a table, or create it anew"
    )]
    PartitionsAdded { topic: String, planned: u32 },
    #[error("{0}; freshet.fail.on.lost.records=false goes on with the first record that is kept")]
    RecordsLost(freshet_log::Error),
    #[error(
        "the query has state from {0}, but neither a checkpoint nor an offset in its group. \
         freshet.fail.on.lost.records=false goes on with this state, from the first record"
    )]
    OffsetsLost(freshet_log::TopicPartition),
    #[error(
        "the query has read {0}, but its checkpoint is gone. Stop the servers and set its group's offsets, or let \
         freshet.fail.on.lost.records=false go on from the offsets there, which may be a few seconds old"
    )]
    CheckpointLost(freshet_log::TopicPartition),
    #[error("the query's consumer group '{0}' has members, as when a server of release 0.1.0 still runs it")]
    GroupInUse(String),
    #[error("the record {key} of the assignments cannot be read: {cause}")]
    Assignment { key: String, cause: String },
    #[error("topic '{0}' has been deleted and created again")]
    TopicRecreated(String),
    #[error("topic '{0}' has gained partitions")]
    TopicGrown(String),
    #[error("the checkpoint of {key} cannot be read: {cause}")]
    Checkpoint { key: String, cause: String },
    #[error("partition {0} of the table is being restored, or is moving between servers")]
    TableNotReady(u32),
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    #[error("internal error: {0}")]
    Panic(String),
}

impl From<freshet_types::codec::Corrupt> for Error {
    fn from(corrupt: freshet_types::codec::Corrupt) -> Error {
        Error::State(corrupt.into())
    }
}

impl Error {
    /// With what to do about it, where a query has failed with it.
    pub(crate) fn explained(self) -> Error {
        match self {
            Error::Log(lost @ freshet_log::Error::OffsetOutOfRange { .. }) => Error::RecordsLost(lost),
            other => other,
        }
    }

    /// For each of several queries that fail with it.
    pub(crate) fn copy(&self) -> Error {
        match self {
            Error::Log(error) => Error::Log(error.clone()),
            other => Error::Panic(other.to_string()),
        }
    }

    /// If the query could go on without one record.
    pub(crate) fn stopped(&self) -> Option<&Stopped> {
        match self {
            Error::Stopped(stopped) => Some(stopped),
            Error::Task(Stop::Failed(error)) => error.downcast_ref().and_then(Error::stopped),
            _ => None,
        }
    }

    /// Whether it only means that the tasks must start again from what is committed.
    pub(crate) fn is_routine(&self) -> bool {
        match self {
            Error::TopicRecreated(_) | Error::TopicGrown(_) => true,
            Error::Log(error) => matches!(error, freshet_log::Error::Fenced(_)),
            Error::Task(Stop::Failed(error)) => error.downcast_ref().is_some_and(Error::is_routine),
            _ => false,
        }
    }
}

/// Runs `work`, so that a bug that it meets stops one query and not a worker.
pub(crate) fn isolated<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Panic(message.unwrap_or("unknown cause").to_owned()))
    })
}

/// Carries an error through the operators.
pub(crate) fn stop(error: impl Into<Error>) -> Stop {
    Stop::Failed(Box::new(error.into()))
}
