//! Keeps batches within their topic's `max.message.bytes`. librdkafka has one batch size for all topics, and does not
//! split a batch that a broker refuses.

use std::collections::BTreeMap;

use freshet_types::PartitionId;

use super::settings::Config;

/// The most that Kafka's format adds to a batch, to its first record, and to any record.
const BATCH_OVERHEAD: usize = 61;
const FIRST_RECORD_OVERHEAD: usize = 16;
const RECORD_OVERHEAD: usize = 36;

/// The largest record that a producer with `config` gets into a topic with these settings, as far as can be told.
pub(super) fn max_record_size(topic_settings: &BTreeMap<String, String>, config: &Config) -> usize {
    let of_producer = config.native.get("message.max.bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(usize::MAX);
    let of_topic = if compresses(config) { usize::MAX } else { max_batch_bytes(topic_settings) };
    of_producer.saturating_sub(RECORD_OVERHEAD).min(of_topic.saturating_sub(BATCH_OVERHEAD + FIRST_RECORD_OVERHEAD))
}

/// A broker measures a batch after compression, so only it can then tell that a record is too large.
pub(super) fn compresses(config: &Config) -> bool {
    config.native.get("compression.type").is_some_and(|kind| kind != "none")
}

/// A batch must fit a segment too.
fn max_batch_bytes(topic_settings: &BTreeMap<String, String>) -> usize {
    let limits = ["max.message.bytes", "segment.bytes"].map(|name| topic_settings.get(name)?.parse().ok());
    limits.into_iter().flatten().min().unwrap_or(usize::MAX)
}

pub(super) struct OutputLimit {
    max_batch_bytes: usize,
    producer_batch_bytes: usize,
    partitions: u32,
    /// For each partition, what has been sent since the last flush. Empty if the producer's largest batch fits.
    unflushed: Vec<usize>,
}

impl OutputLimit {
    pub fn new(topic_settings: &BTreeMap<String, String>, producer_batch_bytes: usize, partitions: u32) -> OutputLimit {
        let mut limit =
            OutputLimit { max_batch_bytes: usize::MAX, producer_batch_bytes, partitions, unflushed: Vec::new() };
        limit.follow(topic_settings);
        limit
    }

    pub fn follow(&mut self, topic_settings: &BTreeMap<String, String>) {
        self.max_batch_bytes = max_batch_bytes(topic_settings);
        let counted = if self.max_batch_bytes < self.producer_batch_bytes { self.partitions as usize } else { 0 };
        self.unflushed.resize(counted, 0);
    }

    /// Whether a record of `size` fits a batch of its own.
    #[inline]
    pub fn takes(&self, size: usize) -> bool {
        BATCH_OVERHEAD + FIRST_RECORD_OVERHEAD + size <= self.max_batch_bytes
    }

    /// Counts a record in. False if it might overfill a batch, and so needs a flush first.
    #[inline]
    pub fn add(&mut self, partition: PartitionId, size: usize) -> bool {
        let Some(unflushed) = self.unflushed.get_mut(partition.0 as usize) else { return true };
        let is_first = *unflushed == 0;
        *unflushed += RECORD_OVERHEAD + size;
        is_first || BATCH_OVERHEAD + *unflushed <= self.max_batch_bytes
    }

    pub fn note_flush(&mut self) {
        self.unflushed.fill(0);
    }
}
