//! What the rest of Freshet may assume of a log. Every implementation passes one test suite for it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use freshet_types::{Offset, PartitionId, Timestamp};

use crate::{Batch, Error, OutputRules, Record, Result};

/// The settings of a topic that refuses no event time. Kafka has them from 3.6, and from 4.0 its default is to refuse a
/// time more than an hour ahead.
pub const ANY_TIMESTAMP: [(&str, &str); 2] = [
    ("message.timestamp.after.max.ms", "9223372036854775807"),
    ("message.timestamp.before.max.ms", "9223372036854775807"),
];

/// Topics, groups and transactions. Calls block, each for a bounded time.
pub trait Log: Send + Sync {
    /// The same after a restart, and different for any other log.
    fn cluster_id(&self) -> &str;

    /// Succeeds when the log can be reached right now. Answers within a few seconds.
    fn check_health(&self) -> Result<()>;

    /// How many brokers are up now.
    fn broker_count(&self) -> Result<usize>;

    /// When this returns, the topic can be described, read and written. Timestamps are always the writer's, and where
    /// the log allows it, the topic takes [any timestamp](ANY_TIMESTAMP).
    fn create_topic(&self, topic: &NewTopic) -> Result<()>;

    /// Never creates the topic.
    fn describe_topic(&self, name: &str) -> Result<Option<TopicInfo>>;

    /// Fails if the topic does not exist.
    fn partition_count(&self, topic: &str) -> Result<u32> {
        Ok(self.describe_topic(topic)?.ok_or_else(|| Error::UnknownTopic(topic.to_owned()))?.partitions)
    }

    /// `None` for a topic that does not exist. It asks once for all, and `names` has none twice.
    fn identify_topics(&self, names: &[&str]) -> Result<Vec<Option<TopicIdentity>>>;

    /// Fails if the topic does not exist.
    fn topic_id(&self, name: &str) -> Result<TopicId> {
        let identity = self.identify_topics(&[name])?.pop().flatten();
        Ok(identity.ok_or_else(|| Error::UnknownTopic(name.to_owned()))?.id)
    }

    /// What the topic would refuse of a writer's records, as far as we may see its settings.
    fn output_rules(&self, topic: &str) -> Result<OutputRules>;

    /// The topic's effective settings, under Kafka's names.
    fn topic_settings(&self, name: &str) -> Result<BTreeMap<String, String>>;

    /// Whether the topic keeps the last record of every key, and deletes none by age or size.
    fn is_only_compacted(&self, name: &str) -> Result<bool> {
        Ok(self.topic_settings(name)?.get("cleanup.policy").is_some_and(|policy| policy == "compact"))
    }

    /// Changes these settings and leaves the others. When this returns, they are in effect.
    fn change_topic_settings(&self, name: &str, settings: &BTreeMap<String, String>) -> Result<()>;

    /// Sorted by name.
    fn list_topics(&self) -> Result<Vec<TopicInfo>>;

    /// When this returns, the name is free. Deleting a missing topic succeeds.
    fn delete_topic(&self, name: &str) -> Result<()>;

    fn bounds(&self, partition: &TopicPartition) -> Result<Bounds>;

    /// From [`Bounds::start`] to [`Bounds::end`], for each. It asks once for all, and waits a while for their leaders.
    fn kept_offsets(&self, partitions: &[TopicPartition]) -> Result<Vec<Range<Offset>>> {
        partitions.iter().map(|at| self.bounds(at).map(|bounds| bounds.start..bounds.end)).collect()
    }

    /// One edge of each. It asks once for all, and does not wait for a leader. `partitions` has none twice.
    fn edges_of(&self, partitions: &[TopicPartition], edge: Edge) -> Result<Vec<Offset>> {
        partitions.iter().map(|at| Ok(self.bounds(at)?.edge(edge))).collect()
    }

    /// As [`Log::edges_of`], for the first `partitions` of a topic.
    fn edges(&self, topic: &str, partitions: u32, edge: Edge) -> Result<Vec<Offset>> {
        self.edges_of(&Vec::from_iter((0..partitions).map(|it| TopicPartition::new(topic, PartitionId(it)))), edge)
    }

    /// Every record before this offset is older than `time`. `None` if all of them are. [`offsets_at`](crate::offsets_at)
    /// reads on from here.
    fn older_until(&self, partition: &TopicPartition, _time: Timestamp) -> Result<Option<Offset>> {
        Ok(Some(self.bounds(partition)?.start))
    }

    /// Discards the records before `offset`, which must not be past the end.
    fn trim(&self, partition: &TopicPartition, offset: Offset) -> Result<()>;

    /// Writes outside any transaction, in order. When this returns, the records are durable and visible.
    fn append(&self, topic: &str, records: &[(PartitionId, Record)]) -> Result<()>;

    /// A reader that belongs to no group and leaves nothing behind. It starts with no inputs.
    fn reader(&self, waker: Waker) -> Result<Box<dyn Reader>>;

    /// A reader for this one input, which costs less while that is idle. It may take longer to say that it has caught up.
    fn follow(&self, at: &TopicPartition, from: Offset, waker: Waker) -> Result<(Box<dyn Reader>, InputId)> {
        let mut reader = self.reader(waker)?;
        reader.open_input(at, from).map(|input| (reader, input))
    }

    /// A transactional writer. Every earlier writer with this id is fenced, and its open transaction aborted.
    fn writer(&self, transactional_id: &str) -> Result<Box<dyn Writer>>;

    /// Joins a group. The earlier holder of `membership.member_id` is fenced.
    fn join(&self, membership: &Membership, waker: Waker) -> Result<Box<dyn Member>>;

    /// The group's offset in each partition. Waits for transactions that may still move one.
    fn committed(&self, group: &str, partitions: &[TopicPartition]) -> Result<Vec<Option<Committed>>>;

    /// Sets offsets, each with `metadata`. Fails at once if the group has members.
    fn set_committed(&self, group: &str, offsets: &[(TopicPartition, Offset)], metadata: &str) -> Result<()>;

    /// Forgets a group's offsets. Deleting a missing group succeeds.
    fn delete_group(&self, group: &str) -> Result<()>;

    /// The members of every group that we may look at, whatever program they are.
    fn list_members(&self) -> Result<Vec<MemberInfo>>;

    fn members_of(&self, group: &str) -> Result<Vec<MemberInfo>> {
        Ok(self.list_members()?.into_iter().filter(|member| member.group == group).collect())
    }
}

/// Reads committed records only, from each input on its own, so that the caller chooses how inputs interleave.
pub trait Reader: Send {
    /// Starts reading `partition` at `from`. A reader has a partition open once at a time.
    fn open_input(&mut self, partition: &TopicPartition, from: Offset) -> Result<InputId> {
        self.open_input_waking(partition, from, None)
    }

    /// As [`Reader::open_input`]. A `waker` is called for this input in place of the reader's.
    fn open_input_waking(&mut self, partition: &TopicPartition, from: Offset, waker: Option<Waker>) -> Result<InputId>;

    fn close_input(&mut self, input: InputId) -> Result<()>;

    /// Replaces the content of `batch` with the next records of `input`, perhaps none. Never waits for records.
    ///
    /// After an empty fetch, the waker is called when there is more to read or the input becomes caught up. An offset
    /// that is out of range, or a deleted topic, is an error and is never skipped.
    fn fetch(&mut self, input: InputId, batch: &mut Batch) -> Result<Fetched>;

    /// The end of the input's partition, as last heard of. It asks no broker.
    fn known_end(&mut self, _input: InputId) -> Option<Offset> {
        None
    }

    /// Makes idle inputs cheap. A reader that may have hundreds calls it every second or so.
    fn tend(&mut self) {}
}

/// Writes in transactions. One begins with the first record sent, and is aborted if the writer is dropped.
///
/// After any error the writer is spent and the outcome of its transaction unknown: make a new one, which fences it,
/// and resume from what the log says was committed.
pub trait Writer: Send {
    fn open_output(&mut self, topic: &str, receipts: Receipts) -> Result<OutputId>;

    /// An output whose records may become visible before the commit, and stay though the transaction is aborted. They
    /// are durable before it commits.
    fn open_immediate_output(&mut self, topic: &str) -> Result<OutputId> {
        self.open_output(topic, Receipts::None)
    }

    /// Buffers a record. Blocks while the buffer is full. One that its topic is known to be too small for is refused
    /// here, and not at the commit.
    fn send(&mut self, output: OutputId, partition: PartitionId, record: &Record) -> Result<()>;

    /// Returns once the log has accepted everything sent so far. None of it is visible before the commit.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes everything sent durable and visible at once. It asks the log to commit only when that has every record. So
    /// whoever reads a partition that it wrote up to [`Bounds::end`] learns the outcome, also after an error here.
    ///
    /// Returns the offset after the last record of this transaction, for each partition that it wrote of an output
    /// opened with [`Receipts::EndOffsets`].
    fn commit(&mut self) -> Result<Vec<(OutputId, PartitionId, Offset)>>;

    /// Discards everything sent since the last commit.
    fn abort(&mut self) -> Result<()>;

    /// After an error, the topic of the first record that was not accepted.
    fn failed_topic(&self) -> Option<String> {
        None
    }
}

/// A member of a group. It learns which partitions are its own, and that fences none of its writes.
///
/// Dropping a member is a crash: one that joins with the same id soon after takes its place without waiting for the
/// session to time out.
pub trait Member: Send {
    /// Keeps the membership alive; call it often. Returns the whole new assignment whenever a member has come or gone,
    /// which also calls the waker.
    ///
    /// Kafka takes every partition away while it rebalances, so an empty assignment may come before the next real one.
    fn poll_assignment(&mut self) -> Result<Option<Vec<TopicPartition>>>;

    /// False before it has joined, and once it has been out of touch for a whole session.
    fn is_in_group(&self) -> bool;

    /// Leaves the group, so that the others take over at once and an empty group can be deleted.
    fn leave(self: Box<Self>) -> Result<()>;
}

/// Called from any thread, perhaps under a lock of the log: it must only signal.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

/// Wakes the calling thread.
pub fn unparker() -> Waker {
    let thread = std::thread::current();
    Arc::new(move || thread.unpark())
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub topic: String,
    pub partition: PartitionId,
}

impl TopicPartition {
    pub fn new(topic: impl Into<String>, partition: PartitionId) -> TopicPartition {
        TopicPartition { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of topic '{}'", self.partition, self.topic)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewTopic {
    pub name: String,
    pub partitions: u32,
    /// `None` takes the broker's default.
    pub replicas: Option<u16>,
    /// Under Kafka's names, such as `cleanup.policy`.
    pub settings: BTreeMap<String, String>,
}

impl NewTopic {
    pub fn new(name: impl Into<String>, partitions: u32) -> NewTopic {
        NewTopic { name: name.into(), partitions, replicas: None, settings: BTreeMap::new() }
    }

    pub fn with_settings(self, settings: &[(&str, &str)]) -> NewTopic {
        let settings = settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        NewTopic { settings, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    pub name: String,
    pub partitions: u32,
    pub replicas: u16,
}

/// A topic that is deleted and created again gets another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicId(pub u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicIdentity {
    pub id: TopicId,
    pub partitions: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub offset: Offset,
    /// Kafka's tools leave it empty.
    pub metadata: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The first offset that is still kept.
    pub start: Offset,
    /// No transaction before this offset is still open, so a reader gets this far without waiting for a writer.
    pub stable_end: Offset,
    /// Past every record written so far, those of open transactions too.
    pub end: Offset,
}

impl Bounds {
    pub fn edge(self, edge: Edge) -> Offset {
        match edge {
            Edge::Start => self.start,
            Edge::StableEnd => self.stable_end,
            Edge::End => self.end,
        }
    }
}

/// One of a partition's [`Bounds`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Start,
    StableEnd,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetched {
    /// Where reading resumes. It moves past transaction markers and aborted records, so it reaches
    /// [`Bounds::stable_end`] even when no record has the last offset.
    pub position: Offset,
    /// Nothing readable is known to follow `position`. False until the log has been asked.
    pub caught_up: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    pub group: String,
    /// Unique in the log and stable across restarts: the static member id.
    pub member_id: String,
    pub topics: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberInfo {
    pub group: String,
    /// Empty for a member with no static id.
    pub member_id: String,
    pub partitions: Vec<TopicPartition>,
}

/// Whether [`Writer::commit`] reports where an output's records went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipts {
    None,
    EndOffsets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InputId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OutputId(pub usize);
