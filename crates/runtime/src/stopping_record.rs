//! The record that a query has stopped at, and how its user can go on.

use std::time::{Duration, Instant};

use freshet_log::{Batch, Log, TopicPartition, unparker};
use freshet_types::{Offset, QueryId};

use crate::origin::Place;
use crate::{Result, StoppingRecord};

const PATIENCE: Duration = Duration::from_secs(3);
const KEY_BYTES_SHOWN: usize = 200;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {problem}", Place(.partition, *.offset))]
pub struct Stopped {
    pub(crate) partition: TopicPartition,
    pub(crate) offset: Offset,
    /// The same each time that the query comes to it.
    pub(crate) id: String,
    pub(crate) problem: String,
}

impl Stopped {
    pub(crate) fn record(&self) -> StoppingRecord {
        StoppingRecord { id: self.id.clone(), place: Place(&self.partition, self.offset).to_string() }
    }

    pub(crate) fn message(&self, query: &QueryId, log: &dyn Log) -> String {
        let key = self.key(log).ok().flatten().map(|key| format!(" The record's key is {key}.")).unwrap_or_default();
        format!("{self}.{key} To go on without it, run ALTER QUERY {query} SKIP")
    }

    /// It is read again, since a row does not carry its source's key through a repartition.
    fn key(&self, log: &dyn Log) -> Result<Option<String>> {
        let (mut reader, mut batch, deadline) = (log.reader(unparker())?, Batch::default(), Instant::now() + PATIENCE);
        let input = reader.open_input(&self.partition, self.offset)?;
        while !reader.fetch(input, &mut batch)?.caught_up && batch.is_empty() && Instant::now() < deadline {
            std::thread::park_timeout(PATIENCE / 10);
        }
        let shown = |key: &[u8]| {
            let key = &key[..key.len().min(KEY_BYTES_SHOWN)];
            str::from_utf8(key).map_or_else(|_| format!("\"{}\"", key.escape_ascii()), |text| format!("{text:?}"))
        };
        let found = batch.iter().next().filter(|(offset, _)| *offset == self.offset);
        Ok(found.map(|(_, record)| record.key.map_or_else(|| "null".to_owned(), shown)))
    }
}
