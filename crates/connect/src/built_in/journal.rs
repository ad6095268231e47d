//! A built-in connector's own topic, which holds its position and state.
//!
//! Every server writes it under one transactional id. So whoever takes that id, and then reads the topic to its end,
//! knows the last position that will ever be committed by anyone before it. A source's records share the transaction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Batch, Log, OutputId, Receipts, Record, TopicPartition, Writer, partition_for};
use freshet_types::PartitionId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Fault;

/// An entry's first byte. JSON follows it.
const VERSION: u8 = 1;
const COMMITS_BETWEEN_TRIMS: u32 = 100;
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// Under Kafka's default limit, with room for a record's framing.
const MAX_RECORD_BYTES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub position: Value,
    /// The server that wrote it.
    pub worker: String,
    /// Why the connector has stopped at this position.
    pub error: Option<String>,
}

pub(super) struct Transaction<'l> {
    log: &'l dyn Log,
    journal: TopicPartition,
    writer: Box<dyn Writer>,
    journal_output: OutputId,
    /// A source's topic, and its number of partitions.
    target: Option<(OutputId, u32)>,
    commits: u32,
}

impl<'l> Transaction<'l> {
    /// Fences every earlier writer of `journal`, and returns the last entry.
    pub fn take_over(log: &'l dyn Log, journal: &str, target: Option<&str>) -> Result<(Self, Option<Entry>), Fault> {
        let mut writer = log.writer(journal)?;
        let journal_output = writer.open_output(journal, Receipts::EndOffsets)?;
        let target = target.map(|topic| {
            let partitions = log.partition_count(topic)?;
            writer.open_output(topic, Receipts::None).map(|output| (output, partitions))
        });
        let (target, journal) = (target.transpose()?, TopicPartition::new(journal, PartitionId(0)));
        let last = read_last(log, &journal, |bounds| bounds.end)?;
        Ok((Transaction { log, journal, writer, journal_output, target, commits: 0 }, last))
    }

    /// What would make [`send`](Self::send) fail, and with it the whole transaction.
    pub fn check_size(key: Option<&[u8]>, value: &[u8]) -> Result<(), String> {
        match key.map_or(0, <[u8]>::len) + value.len() {
            ..=MAX_RECORD_BYTES => Ok(()),
            size => Err(format!("its record would have {size} bytes, and one may have {MAX_RECORD_BYTES}")),
        }
    }

    /// Records with no key share a partition, so that they keep their order.
    pub fn send(&mut self, key: Option<&[u8]>, value: &[u8]) -> Result<(), Fault> {
        let (output, partitions) = self.target.expect("only a source sends, and it has a topic");
        let partition = key.map_or(PartitionId(0), |key| partition_for(key, partitions));
        Ok(self.writer.send(output, partition, &Record { key, value: Some(value), ..Record::default() })?)
    }

    pub fn commit(&mut self, entry: &Entry) -> Result<(), Fault> {
        let bytes = [vec![VERSION], serde_json::to_vec(entry).expect("an entry is plain JSON")].concat();
        self.writer.send(self.journal_output, PartitionId(0), &Record { value: Some(&bytes), ..Record::default() })?;
        let ends = self.writer.commit()?;
        if let Some(&(_, _, end)) = ends.first().filter(|_| self.commits.is_multiple_of(COMMITS_BETWEEN_TRIMS))
            && let Err(error) = self.log.trim(&self.journal, freshet_types::Offset(end.0 - 1))
        {
            tracing::warn!("cannot trim {}: {error}", self.journal);
        }
        self.commits = self.commits.wrapping_add(1);
        Ok(())
    }
}

/// The last entry that is committed, without waiting for a writer.
pub(super) fn latest(log: &dyn Log, journal: &str) -> Result<Option<Entry>, Fault> {
    let read = || read_last(log, &TopicPartition::new(journal, PartitionId(0)), |bounds| bounds.stable_end);
    match read() {
        // It was trimmed meanwhile.
        Err(Fault::Log(freshet_log::Error::OffsetOutOfRange { .. })) => read(),
        outcome => outcome,
    }
}

fn read_last(
    log: &dyn Log,
    journal: &TopicPartition,
    end: fn(&freshet_log::Bounds) -> freshet_types::Offset,
) -> Result<Option<Entry>, Fault> {
    let (bounds, started) = (log.bounds(journal)?, Instant::now());
    let (mut reader, mut batch, mut last) = (log.reader(Arc::new(|| {}))?, Batch::default(), None);
    let (input, mut position) = (reader.open_input(journal, bounds.start)?, bounds.start);
    while position < end(&bounds) {
        position = reader.fetch(input, &mut batch)?.position;
        match batch.iter().next_back() {
            Some((_, record)) => last = Some(record.value.unwrap_or_default().to_vec()),
            None if started.elapsed() > READ_TIMEOUT => return Err(format!("timed out reading {journal}").into()),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
    let parse = |bytes: Vec<u8>| match bytes.split_first() {
        Some((&VERSION, json)) => {
            serde_json::from_slice(json).map_err(|error| format!("its position is damaged: {error}"))
        }
        _ => Err(format!("its position has a newer format than {VERSION}: upgrade this server")),
    };
    Ok(last.map(parse).transpose()?)
}

#[cfg(test)]
mod tests {
    use freshet_log::{EmbeddedLog, NewTopic};

    use super::*;

    fn log_with_journal() -> EmbeddedLog {
        let log = EmbeddedLog::in_memory().unwrap();
        log.create_topic(&NewTopic::new("journal", 1)).unwrap();
        log
    }

    #[test]
    fn taking_over_gives_the_last_position_and_fences_its_writer() {
        let (log, at) = (log_with_journal(), |position: u32| Entry {
            position: position.into(),
            worker: String::new(),
            error: None,
        });
        let (mut old, _) = Transaction::take_over(&log, "journal", None).unwrap();
        (0..=COMMITS_BETWEEN_TRIMS).for_each(|position| old.commit(&at(position)).unwrap());
        assert!(log.bounds(&old.journal).unwrap().start.0 >= COMMITS_BETWEEN_TRIMS.into());

        let (_new, last) = Transaction::take_over(&log, "journal", None).unwrap();
        assert_eq!(last, Some(at(COMMITS_BETWEEN_TRIMS)));
        assert!(matches!(old.commit(&at(0)), Err(Fault::Log(freshet_log::Error::Fenced(_)))));
    }

    #[test]
    fn a_newer_format_is_refused() {
        let log = log_with_journal();
        log.append("journal", &[(PartitionId(0), Record { value: Some(b"\x02{}"), ..Record::default() })]).unwrap();
        assert!(latest(&log, "journal").unwrap_err().to_string().contains("newer format"));
    }
}
