//! What each release has stored is still read, and what a later one stores is left alone.

mod coverage;
mod fixture;
mod newer;
mod old_rules;
mod on_kafka;
mod scenario;
mod upgrade;

use std::path::Path;
use std::sync::Arc;

use freshet_log::{Batch, EmbeddedLog, Log, TopicPartition};
use freshet_types::PartitionId;

const COMMAND_TOPIC: &str = "_freshet-default__command_topic";

/// The log of a server that is not running.
struct StoredLog(EmbeddedLog);

impl StoredLog {
    fn open(data_dir: &Path) -> StoredLog {
        StoredLog(EmbeddedLog::open(&data_dir.join("log")).unwrap())
    }

    fn changelogs(&self) -> Vec<TopicPartition> {
        self.partitions(&["-changelog"])
    }

    fn repartitions(&self) -> Vec<TopicPartition> {
        self.partitions(&["-repartition", "-subscriptions", "-responses"])
    }

    fn partitions(&self, name_endings: &[&str]) -> Vec<TopicPartition> {
        let mut topics = self.0.list_topics().unwrap();
        topics.retain(|topic| name_endings.iter().any(|ending| topic.name.ends_with(ending)));
        assert!(!topics.is_empty(), "no topic ends in {name_endings:?}");
        let numbered = topics.iter().flat_map(|topic| (0..topic.partitions).map(move |number| (topic, number)));
        numbered.map(|(topic, number)| TopicPartition::new(&topic.name, PartitionId(number))).collect()
    }

    /// The records of a repartition topic that its query has yet to commit.
    fn unread(&self, partition: &TopicPartition) -> i64 {
        let group = partition.topic.rsplitn(3, '-').last().unwrap();
        let committed = self.0.committed(group, std::slice::from_ref(partition)).unwrap().remove(0);
        self.0.bounds(partition).unwrap().end.0 - committed.map_or(0, |it| it.offset.0)
    }

    fn values(&self, partition: &TopicPartition) -> Vec<Vec<u8>> {
        let (mut reader, mut batch) = (self.0.reader(Arc::new(|| {})).unwrap(), Batch::default());
        let input = reader.open_input(partition, self.0.bounds(partition).unwrap().start).unwrap();
        let mut values = Vec::new();
        loop {
            let is_last = reader.fetch(input, &mut batch).unwrap().caught_up;
            values.extend(batch.iter().map(|(_, record)| record.value.unwrap_or_default().to_vec()));
            if is_last {
                return values;
            }
        }
    }
}
