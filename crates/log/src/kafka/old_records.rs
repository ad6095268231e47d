//! Keeps records with old timestamps for their topic's retention, counted from when they are written.
//!
//! Kafka deletes a partition's segments from the oldest on, and stops at the first that has a recent timestamp. So a
//! replay of old events would go at the broker's next check, unless something recent lies before it. The marker that ends
//! a transaction has the broker's time, and no consumer sees it. So an empty transaction goes first.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_types::{Millis, PartitionId, Timestamp};

use super::admin::Admin;
use super::failure::{explain, find_topic};
use super::native::Producer;
use super::settings::Role;
use super::{KafkaSettings, REQUEST_TIMEOUT};
use crate::{Error, Receipts, Record, Result, TopicInfo, TopicPartition};

/// A record may lose this part of its retention.
const SLACK_DIVISOR: i64 = 10;
/// Bounds the cost for a topic with a short retention. Meanwhile, each commit leaves a marker too.
const LEAST_INTERVAL: Millis = Millis(60_000);
/// Nothing tells when librdkafka has added a partition to a transaction, so it is given longer at each try.
const PAUSES_MILLIS: [u64; 5] = [10, 40, 160, 640, 1280];
const NEVER: Timestamp = Timestamp(i64::MIN);

/// When one output needs a marker.
pub(super) struct OldRecords {
    /// `None` if the topic deletes nothing by age.
    slack: Option<Millis>,
    /// A record before this time needs one.
    old_before: Timestamp,
    marked_until: Timestamp,
}

impl OldRecords {
    pub fn new(topic_settings: &BTreeMap<String, String>) -> OldRecords {
        let deletes = topic_settings.get("cleanup.policy").is_some_and(|policy| policy.contains("delete"));
        let retention = topic_settings.get("retention.ms").and_then(|millis| millis.parse::<i64>().ok());
        let slack = retention.filter(|&millis| deletes && millis >= 0).map(|millis| Millis(millis / SLACK_DIVISOR));
        let mut old = OldRecords { slack, old_before: NEVER, marked_until: NEVER };
        old.follow_clock(Timestamp::now());
        old
    }

    pub fn follow_clock(&mut self, now: Timestamp) {
        self.old_before = self.slack.filter(|_| now >= self.marked_until).map_or(NEVER, |slack| now - slack);
    }

    #[inline]
    pub fn needs_marker(&self, record: &Record) -> bool {
        record.timestamp.is_some_and(|time| time < self.old_before)
    }

    /// Sees that each partition has something recent in it. A failure is logged, and stops no query.
    #[cold]
    pub fn mark(&mut self, topic: &TopicInfo, marker: &Marker, admin: &Admin) {
        let interval = self.slack.map_or(LEAST_INTERVAL, |slack| slack.max(LEAST_INTERVAL));
        let since = std::mem::replace(&mut self.old_before, NEVER).min(Timestamp::now() - LEAST_INTERVAL);
        self.marked_until = Timestamp::now() + interval;
        if let Err(error) = marker.mark(topic, since, admin) {
            tracing::warn!("Kafka may soon delete the records with old timestamps in topic {}: {error}", topic.name);
        }
    }
}

/// Writes empty transactions.
pub(super) struct Marker {
    settings: KafkaSettings,
    transactional_id: String,
}

impl Marker {
    pub fn beside(writer_id: &str, settings: &KafkaSettings) -> Marker {
        Marker { settings: settings.clone(), transactional_id: format!("{writer_id}-marker") }
    }

    fn mark(&self, topic: &TopicInfo, since: Timestamp, admin: &Admin) -> Result<()> {
        let all = (0..topic.partitions).map(|number| TopicPartition::new(&topic.name, PartitionId(number)));
        let mut bare = admin.with_nothing_since(all.collect(), since)?;
        if bare.is_empty() {
            return Ok(());
        }
        let mut config = self.settings.config(Role::Producer)?;
        config.native.set("transactional.id", &self.transactional_id);
        // No record may leave before it is taken back.
        config.native.set("transaction.timeout.ms", "10000").set("linger.ms", "9000").set("batch.size", "262144");
        let mut producer = Producer::new(&config)?;
        let output =
            producer.add_output(find_topic(producer.client(), &topic.name)?.0, topic.partitions, Receipts::None);
        let failed = |failure| explain(producer.client(), "write an empty transaction", failure);
        producer.init_transactions(REQUEST_TIMEOUT).map_err(failed)?;
        for pause in PAUSES_MILLIS.map(Duration::from_millis) {
            producer.begin().map_err(failed)?;
            for at in &bare {
                producer
                    .send(output, at.partition, &Record::default())
                    .and_then(|()| producer.purge())
                    .map_err(failed)?;
            }
            std::thread::sleep(pause);
            producer.abort(REQUEST_TIMEOUT).map_err(failed)?;
            // The markers are written a moment after the answer.
            std::thread::sleep(pause);
            bare = admin.with_nothing_since(bare, since)?;
            if bare.is_empty() {
                return Ok(());
            }
        }
        Err(Error::Kafka { action: "write an empty transaction".into(), cause: "its marker did not arrive".into() })
    }
}
