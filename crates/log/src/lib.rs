//! Topics, groups and transactions: one [`Log`] trait, on Apache Kafka ([`KafkaLog`]) or in a local directory
//! ([`EmbeddedLog`]). Nothing above this crate knows which of the two it runs on.
//!
//! ```
//! use std::sync::Arc;
//!
//! use freshet_log::{Batch, EmbeddedLog, Log, NewTopic, Receipts, Record, TopicPartition};
//! use freshet_types::{Offset, PartitionId};
//!
//! let log = EmbeddedLog::in_memory()?;
//! log.create_topic(&NewTopic::new("greetings", 1))?;
//!
//! let mut writer = log.writer("greeter")?;
//! let output = writer.open_output("greetings", Receipts::None)?;
//! writer.send(output, PartitionId(0), &Record { value: Some(b"hello"), ..Record::default() })?;
//! writer.commit()?;
//!
//! let (mut reader, mut batch) = (log.reader(Arc::new(|| {}))?, Batch::default());
//! let input = reader.open_input(&TopicPartition::new("greetings", PartitionId(0)), Offset(0))?;
//! assert!(reader.fetch(input, &mut batch)?.caught_up);
//! assert_eq!(batch.get(0).1.value, Some(&b"hello"[..]));
//! # Ok::<(), freshet_log::Error>(())
//! ```

mod batch;
mod contract;
mod embedded;
mod error;
mod inputs;
mod kafka;
mod output_rules;
mod partitioner;
mod record;
mod time_search;
mod topic_name;

pub use batch::Batch;
pub use contract::*;
pub use embedded::EmbeddedLog;
pub use error::{Error, Result};
pub use kafka::{KafkaLog, KafkaSettings, Understood};
pub use output_rules::OutputRules;
pub use partitioner::{librdkafka_partition_for, partition_for};
pub use record::{HeaderBuf, Headers, Record};
pub use time_search::offsets_at;
pub use topic_name::check_topic_name;
