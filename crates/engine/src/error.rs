//! Why a request failed, in the terms that a client can act on.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// For a statement, with the line, the column and a marked excerpt.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The statement, setting or request is wrong.
    Invalid,
    /// A `SELECT` or `PRINT` was sent where statements go.
    IsQuery,
    /// The topic that the request names does not exist.
    NotFound,
    /// What an `ASSERT` claims did not come true in time.
    AssertionFailed,
    /// The same request may succeed later.
    Unavailable,
    Internal,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Error {
        Error { kind, message: message.to_string() }
    }

    /// For a statement that has no place in a script.
    pub fn from_refusal(refusal: Refusal) -> Error {
        match refusal {
            Refusal::Sql(error) => Error::invalid(error.message),
            Refusal::Other(error) => error,
        }
    }

    pub fn invalid(message: impl ToString) -> Error {
        Error::new(ErrorKind::Invalid, message)
    }
}

impl From<freshet_log::Error> for Error {
    fn from(error: freshet_log::Error) -> Error {
        use freshet_log::Error as Log;
        let kind = match error {
            Log::UnknownTopic(_) | Log::UnknownPartition(_) => ErrorKind::NotFound,
            Log::TopicExists(_)
            | Log::InvalidTopic { .. }
            | Log::RecordTooLarge { .. }
            | Log::InvalidSetting { .. } => ErrorKind::Invalid,
            Log::Unreachable { .. } | Log::Fenced(_) | Log::DirectoryInUse(_) => ErrorKind::Unavailable,
            _ => ErrorKind::Internal,
        };
        Error::new(kind, error)
    }
}

impl From<freshet_settings::Error> for Error {
    fn from(error: freshet_settings::Error) -> Error {
        Error::invalid(error)
    }
}

impl From<freshet_state::Error> for Error {
    fn from(error: freshet_state::Error) -> Error {
        Error::new(ErrorKind::Internal, error)
    }
}

impl From<freshet_runtime::Error> for Error {
    fn from(error: freshet_runtime::Error) -> Error {
        match error {
            freshet_runtime::Error::Log(error) => error.into(),
            freshet_runtime::Error::Format(error) => error.into(),
            freshet_runtime::Error::TableNotReady(_) => Error::new(ErrorKind::Unavailable, error),
            _ => Error::new(ErrorKind::Internal, error),
        }
    }
}

/// An error of one statement, whose place in the script is not yet worked out.
pub enum Refusal {
    Sql(freshet_sql::Error),
    Other(Error),
}

impl From<freshet_sql::Error> for Refusal {
    fn from(error: freshet_sql::Error) -> Refusal {
        if error.is_transient { Error::new(ErrorKind::Unavailable, error).into() } else { Refusal::Sql(error) }
    }
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Refusal {
        Refusal::Other(error.into())
    }
}
