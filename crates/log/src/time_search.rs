//! Finds where a time begins in a topic.

use std::time::{Duration, Instant};

use freshet_types::{Offset, PartitionId, Timestamp};

use crate::{Batch, Error, Log, Reader, Result, TopicPartition, unparker};

const PATIENCE: Duration = Duration::from_secs(30);

/// For each of the first `partitions` of a topic, its first record with `time` or a later one, or else its stable end.
pub fn offsets_at(log: &dyn Log, topic: &str, partitions: u32, time: Timestamp) -> Result<Vec<Offset>> {
    let mut reader = log.reader(unparker())?;
    let search = |number| {
        let partition = TopicPartition::new(topic, PartitionId(number));
        let end = log.bounds(&partition)?.stable_end;
        match log.older_until(&partition, time)?.filter(|from| *from < end) {
            Some(from) => Ok(read_until(&mut *reader, &partition, from..end, time)?.min(end)),
            None => Ok(end),
        }
    };
    (0..partitions).map(search).collect()
}

/// Kafka's own search also stops at a transaction's marker, which has the clock's time however old its records are.
fn read_until(
    reader: &mut dyn Reader,
    partition: &TopicPartition,
    offsets: std::ops::Range<Offset>,
    time: Timestamp,
) -> Result<Offset> {
    let (input, mut batch) = (reader.open_input(partition, offsets.start)?, Batch::default());
    let mut last_progress = Instant::now();
    let found = loop {
        let position = reader.fetch(input, &mut batch)?.position;
        if let Some((offset, _)) = batch.iter().find(|(_, record)| record.timestamp >= Some(time)) {
            break offset;
        } else if position >= offsets.end {
            break offsets.end;
        } else if !batch.is_empty() {
            last_progress = Instant::now();
        } else if last_progress.elapsed() > PATIENCE {
            let (action, cause) = (format!("find a time in {partition}"), format!("no record came for {PATIENCE:?}"));
            return Err(Error::Kafka { action, cause });
        } else {
            std::thread::park_timeout(Duration::from_millis(100));
        }
    };
    reader.close_input(input).map(|()| found)
}
