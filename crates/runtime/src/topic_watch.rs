//! What no fetch tells of a topic: that it has been created again or has gained partitions, and where it ends while
//! nobody reads it. A standing job asks for all queries at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Edge, TopicIdentity, TopicPartition};
use freshet_types::Offset;
use parking_lot::Mutex;

use crate::Result;
use crate::dataflow::Dataflow;
use crate::pool::{Job, NextTurn};

const ENDS_INTERVAL: Duration = Duration::from_secs(1);
const IDENTITIES_INTERVAL: Duration = Duration::from_secs(5);
/// With thousands of topics, it rests this many times as long as it has asked.
const REST: u32 = 10;

#[derive(Default)]
pub(crate) struct TopicWatch(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// Of the queries' sources, each with the time when it was asked for.
    identities: HashMap<String, (TopicIdentity, Instant)>,
    ends: HashMap<String, Vec<Offset>>,
    /// Each with how many of its partitions.
    wanted_ends: BTreeMap<String, u32>,
}

impl TopicWatch {
    /// Also returns a time before the log said so.
    pub fn identity(&self, topic: &str) -> Option<(TopicIdentity, Instant)> {
        self.0.lock().identities.get(topic).copied()
    }

    /// Where the partition ended a moment ago. Each call has it asked for again.
    pub fn end_of(&self, at: &TopicPartition) -> Option<Offset> {
        let known = &mut *self.0.lock();
        let wanted = known.wanted_ends.entry(at.topic.clone()).or_default();
        *wanted = (*wanted).max(at.partition.0 + 1);
        known.ends.get(&at.topic)?.get(at.partition.0 as usize).copied()
    }
}

pub(crate) struct Watching {
    flow: Arc<Dataflow>,
    identify_at: Instant,
}

impl Watching {
    pub fn new(flow: Arc<Dataflow>) -> Watching {
        Watching { identify_at: flow.jobs.clock.now() + ENDS_INTERVAL, flow }
    }

    fn identify_sources(&self) -> Result<()> {
        let (pipeline, asked) = (self.flow.pipeline.get(), self.flow.jobs.clock.now());
        let names = BTreeSet::from_iter(pipeline.queries().flat_map(|query| &query.sources).map(String::as_str));
        let names = Vec::from_iter(names);
        let found = names.iter().zip(self.flow.services.log.identify_topics(&names)?);
        let found =
            HashMap::from_iter(found.filter_map(|(&name, identity)| Some((name.to_owned(), (identity?, asked)))));
        let identities = &mut self.flow.topics.0.lock().identities;
        let before = std::mem::replace(identities, found);
        let is_new = |name: &String, identity| before.get(name).is_none_or(|(earlier, _)| earlier != identity);
        if identities.iter().any(|(name, (identity, _))| is_new(name, identity)) {
            self.flow.assignor.ring();
        }
        Ok(())
    }

    fn ask_for_ends(&self) {
        let (watch, log) = (&self.flow.topics.0, &self.flow.services.log);
        let wanted = std::mem::take(&mut watch.lock().wanted_ends);
        for (topic, partitions) in wanted {
            let partitions =
                watch.lock().ends.get(&topic).map_or(partitions, |known| partitions.max(known.len() as u32));
            match log.edges(&topic, partitions, Edge::End) {
                Ok(ends) => watch.lock().ends.insert(topic, ends),
                Err(_) => watch.lock().ends.remove(&topic),
            };
        }
    }
}

impl Job for Watching {
    fn turn(&mut self) -> NextTurn {
        let clock = self.flow.jobs.clock.clone();
        let began = clock.now();
        if began >= self.identify_at {
            if let Err(error) = self.identify_sources() {
                tracing::debug!("cannot look at the queries' topics: {error}");
            }
            self.identify_at = clock.now() + IDENTITIES_INTERVAL;
        }
        self.ask_for_ends();
        NextTurn::At(clock.now() + ((clock.now() - began) * REST).clamp(ENDS_INTERVAL, IDENTITIES_INTERVAL * 2))
    }
}
