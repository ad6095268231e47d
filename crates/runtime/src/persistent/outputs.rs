//! All that one share writes, and the topics that it has been opened on.

use std::time::Instant;

use freshet_formats::Formats;
use freshet_log::OutputId;

use super::dead_letters::DeadLetters;
use super::exits::StageOutputs;
use super::starting_point::Topics;
use super::{InputKind, Shared};
use crate::global::Gate;
use crate::topic_watch::TopicWatch;
use crate::worker::{Outbox, Purpose, Route, Tools};
use crate::{Error, Guarantee, Result};

pub(super) struct Outputs {
    pub outbox: Outbox,
    /// For each stage.
    pub stages: Vec<StageOutputs>,
    pub dead_letters: DeadLetters,
    pub gate: Gate,
    /// When the log said what the topics were.
    identified: Instant,
}

/// Adds routes to an outbox.
pub(super) struct Opening<'a> {
    pub query: &'a Shared,
    pub formats: &'a Formats,
    topics: &'a Topics,
    outbox: Outbox,
}

impl Outputs {
    pub fn open(query: &Shared, topics: Topics, tools: &Tools) -> Result<Outputs> {
        let outbox = Outbox::new(query.services.log.clone(), tools.patience.clone());
        let mut opening = Opening { query, formats: &tools.formats, topics: &topics, outbox };
        let inputs = query.wiring.stages.iter().flat_map(|stage| &stage.inputs);
        let sources = inputs.filter(|input| matches!(input.kind, InputKind::Source(_)));
        sources.for_each(|input| _ = opening.own_topic(&input.topic, Purpose::Source));
        let stages =
            query.wiring.stages.iter().map(|stage| StageOutputs::open(stage, &mut opening)).collect::<Result<_>>()?;
        let (dead_letters, outbox) = (DeadLetters::open(&mut opening), opening.outbox);
        Ok(Outputs { outbox, stages, dead_letters, gate: topics.gate, identified: topics.answered })
    }

    /// A topic that was created again may have just as many records as were read, and then none arrives to tell.
    pub fn check_sources(&self, query: &Shared, watch: &TopicWatch) -> Result<()> {
        for Route { topic, identity, .. } in
            self.outbox.routes().iter().filter(|route| route.purpose == Purpose::Source)
        {
            match watch.identity(topic).filter(|&(_, asked)| asked > self.identified) {
                Some((present, _)) if present.id != identity.id => return Err(Error::TopicRecreated(topic.clone())),
                Some((present, _)) => query.check_partitions(topic, &present)?,
                None => {}
            }
        }
        Ok(())
    }
}

impl Opening<'_> {
    pub fn own_topic(&mut self, topic: &str, purpose: Purpose) -> OutputId {
        self.outbox.open(Route { topic: topic.to_owned(), identity: self.topics.identities[topic], purpose }, None)
    }

    /// Also returns its number of partitions.
    pub fn users_topic(&mut self, topic: &str) -> (OutputId, u32) {
        let purpose = match self.query.spec.tuning.guarantee {
            Guarantee::ExactlyOnce => Purpose::Transactional,
            Guarantee::AtLeastOnce => Purpose::Immediate,
        };
        let (identity, rules) = (self.topics.identities[topic], self.topics.rules.get(topic).cloned());
        let output = self.outbox.open(Route { topic: topic.to_owned(), identity, purpose }, rules);
        (output, self.query.services.partitions.of(identity.partitions))
    }
}
