//! What follows a commit at leisure: each query's offsets are copied to its consumer group, for lag tools, and its
//! repartition topics are trimmed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::TopicPartition;
use freshet_types::Offset;
use parking_lot::Mutex;

use super::board::TaskId;
use super::{InputKind, Shared};
use crate::dataflow::Dataflow;
use crate::pool::{Job, NextTurn};

const INTERVAL: Duration = Duration::from_secs(1);
const TRIM_INTERVAL: Duration = Duration::from_secs(10);
/// With thousands of queries, it rests this many times as long as it has written.
const REST: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(30);

const MIRROR: &str = "freshet: a copy of the checkpoint";
const SET_BEFORE: &str = "freshet: set before checkpoint ";

/// What an offset in a query's group means, as its metadata tells.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    /// It may be a little behind, so no task goes on from it.
    Mirror,
    /// A user has set it, or release 0.1.0 has committed it.
    Set,
    /// It wins over the checkpoints before this offset of their topic.
    SetBefore(Offset),
}

impl Meaning {
    pub fn of(metadata: &str) -> Meaning {
        match metadata.strip_prefix(SET_BEFORE).and_then(|offset| offset.parse().ok()) {
            _ if metadata == MIRROR => Meaning::Mirror,
            Some(offset) => Meaning::SetBefore(Offset(offset)),
            None => Meaning::Set,
        }
    }

    pub fn metadata(self) -> String {
        match self {
            Meaning::Mirror => MIRROR.to_owned(),
            Meaning::Set => String::new(),
            Meaning::SetBefore(offset) => format!("{SET_BEFORE}{offset}"),
        }
    }
}

/// The committed offsets of one query's tasks that its group does not have yet.
#[derive(Default)]
pub(super) struct Unmirrored(Mutex<BTreeMap<TaskId, Vec<Offset>>>);

impl Unmirrored {
    pub fn note(&self, tasks: impl Iterator<Item = (TaskId, Vec<Offset>)>) {
        self.0.lock().extend(tasks);
    }
}

pub(crate) struct Mirror {
    flow: Arc<Dataflow>,
    /// Each with the offset that its reader has committed.
    untrimmed: BTreeMap<TopicPartition, Offset>,
    trim_at: Instant,
}

impl Mirror {
    pub fn new(flow: Arc<Dataflow>) -> Mirror {
        Mirror { trim_at: flow.jobs.clock.now() + TRIM_INTERVAL, flow, untrimmed: BTreeMap::new() }
    }

    /// It stops once Kafka is out of reach.
    pub fn write_offsets(&mut self, queries: &[Arc<Shared>]) {
        for query in queries {
            let (tasks, mut offsets) = (std::mem::take(&mut *query.unmirrored.0.lock()), BTreeMap::new());
            for (&task, committed) in &tasks {
                for (position, &offset) in committed.iter().enumerate() {
                    let (input, at) = query.wiring.input_at(task, position);
                    // It may be a partition that does not exist.
                    if at.partition != task.1 && offset == Offset(0) {
                        continue;
                    }
                    if offset > Offset(0) && !matches!(input.kind, InputKind::Source(_)) {
                        self.untrimmed.insert(at.clone(), offset);
                    }
                    // Two stages may read one topic.
                    offsets.entry(at).and_modify(|other: &mut Offset| *other = offset.min(*other)).or_insert(offset);
                }
            }
            let write = || self.flow.services.log.set_committed(&query.spec.name, &Vec::from_iter(offsets), MIRROR);
            if let Some(Err(error)) = (!tasks.is_empty()).then(write) {
                let mut unmirrored = query.unmirrored.0.lock();
                tasks.into_iter().for_each(|(task, offsets)| _ = unmirrored.entry(task).or_insert(offsets));
                drop(unmirrored);
                self.flow.warn_once("a query's consumer group does not show its offsets", &error.clone().into());
                if matches!(error, freshet_log::Error::Unreachable { .. }) {
                    return;
                }
            }
        }
    }

    /// What fails is left for the next commit to bring up again.
    fn trim(&mut self) {
        for (at, offset) in std::mem::take(&mut self.untrimmed) {
            match self.flow.services.log.trim(&at, offset) {
                Ok(()) | Err(freshet_log::Error::UnknownTopic(_)) => {}
                Err(error) => {
                    return self.flow.warn_once("a repartition topic keeps what has been read", &error.into());
                }
            }
        }
    }
}

impl Job for Mirror {
    fn turn(&mut self) -> NextTurn {
        let clock = self.flow.jobs.clock.clone();
        let began = clock.now();
        self.write_offsets(&self.flow.dispatcher.queries());
        if began >= self.trim_at {
            self.trim();
            self.trim_at = clock.now() + TRIM_INTERVAL;
        }
        NextTurn::At(clock.now() + ((clock.now() - began) * REST).clamp(INTERVAL, LONGEST_REST))
    }
}
