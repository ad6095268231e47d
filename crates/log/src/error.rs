//! What can go wrong, in the same terms for both logs.

use std::path::PathBuf;

use freshet_types::Offset;

use crate::TopicPartition;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("topic '{0}' already exists")]
    TopicExists(String),
    #[error("topic '{0}' does not exist")]
    UnknownTopic(String),
    #[error("{0} does not exist")]
    UnknownPartition(TopicPartition),
    #[error("topic '{topic}' cannot be created: {reason}")]
    InvalidTopic { topic: String, reason: String },
    /// Holds the transactional id.
    #[error("'{0}' was fenced: a newer writer took its id, or its transaction timed out")]
    Fenced(String),
    #[error("offset {offset} is out of range in {partition}: its records were deleted, or were never written")]
    OffsetOutOfRange { partition: TopicPartition, offset: Offset },
    #[error("cannot reach Kafka at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("a record of {size} bytes is too large for topic '{topic}': see max.message.bytes and max.request.size")]
    RecordTooLarge { topic: String, size: usize },
    #[error("topic '{0}' is compacted, and so takes no record with a null key")]
    KeyNeeded(String),
    #[error("topic '{topic}' does not take the timestamp {timestamp}, which is too far from the clock: see {setting}")]
    TimestampRefused { topic: String, timestamp: i64, setting: &'static str },
    #[error("group '{0}' still has members")]
    GroupNotEmpty(String),
    #[error("invalid setting {name}: {reason}")]
    InvalidSetting { name: String, reason: String },
    #[error("{} is in use by another Freshet server: stop that one, or choose another data directory", .0.display())]
    DirectoryInUse(PathBuf),
    #[error("{} holds log format {found}, and this Freshet reads up to {supported}: upgrade it", .dir.display())]
    NewerFormat { dir: PathBuf, found: u32, supported: u32 },
    /// The embedded log's disk failed, or holds something that we did not write.
    #[error("the embedded log failed: {0}")]
    Storage(String),
    /// Any other refusal by Kafka, such as a missing permission.
    #[error("cannot {action}: {cause}")]
    Kafka { action: String, cause: String },
    /// The caller broke the contract.
    #[error("the log was misused: {0}")]
    Misuse(String),
}
