//! All that one share writes, and the topics that it has been opened on.

use std::time::Instant;

use freshet_formats::Formats;
use freshet_log::OutputId;
use freshet_plan::{Kind, Source};

use super::dead_letters::DeadLetters;
use super::exits::StageOutputs;
use super::starting_point::Topics;
use super::{InputKind, Shared};
use crate::global::Gate;
use crate::topic_watch::TopicWatch;
use crate::worker::{Outbox, Purpose, Route, Tools};
use crate::{Error, Guarantee, Result, staging_topic};

pub(super) struct Outputs {
    pub outbox: Outbox,
    /// For each stage.
    pub stages: Vec<StageOutputs>,
    pub dead_letters: DeadLetters,
    pub gate: Gate,
    /// For a new version of a query, until its swap.
    pub silence: Option<Silence>,
    /// When the log said what the topics were.
    identified: Instant,
}

pub(super) enum Silence {
    /// The old version still answers each row of a stream, and writes its dead letters.
    Muted,
    /// A table's rows go to the staging topic. This output gets the table's own route afterwards.
    Staged(OutputId, Route),
}

/// Adds routes to an outbox.
pub(super) struct Opening<'a> {
    pub query: &'a Shared,
    pub formats: &'a Formats,
    topics: &'a Topics,
    outbox: Outbox,
    silence: Option<Silence>,
}

impl Outputs {
    pub fn open(query: &Shared, topics: Topics, tools: &Tools) -> Result<Outputs> {
        let outbox = Outbox::new(query.services.log.clone(), tools.patience.clone());
        let mut opening = Opening { query, formats: &tools.formats, topics: &topics, outbox, silence: None };
        let inputs = query.wiring.stages.iter().flat_map(|stage| &stage.inputs);
        let sources = inputs.filter(|input| matches!(input.kind, InputKind::Source(_)));
        sources.for_each(|input| _ = opening.own_topic(&input.topic, Purpose::Source));
        let stages =
            query.wiring.stages.iter().map(|stage| StageOutputs::open(stage, &mut opening)).collect::<Result<_>>()?;
        let (dead_letters, outbox, silence) = (DeadLetters::open(&mut opening), opening.outbox, opening.silence);
        Ok(Outputs { outbox, stages, dead_letters, gate: topics.gate, silence, identified: topics.answered })
    }

    /// All that it has written must be committed, as it is when a swap ends.
    pub fn end_silence(&mut self) {
        if let Some(Silence::Staged(output, route)) = self.silence.take() {
            self.outbox.redirect(output, route);
        }
    }

    /// A topic that was created again may have just as many records as were read, and then none arrives to tell.
    pub fn check_sources(&self, watch: &TopicWatch) -> Result<()> {
        for Route { topic, identity, .. } in
            self.outbox.routes().iter().filter(|route| route.purpose == Purpose::Source)
        {
            match watch.identity(topic).filter(|&(_, asked)| asked > self.identified) {
                Some((present, _)) if present.id != identity.id => return Err(Error::TopicRecreated(topic.clone())),
                Some((present, _)) if present.partitions > identity.partitions => {
                    return Err(Error::TopicGrown(topic.clone()));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Opening<'_> {
    pub fn own_topic(&mut self, topic: &str, purpose: Purpose) -> OutputId {
        self.outbox.open(Route { topic: topic.to_owned(), identity: self.topics.identities[topic], purpose }, None)
    }

    /// As [`Opening::users_topic`], for the query's result.
    pub fn target(&mut self, target: &Source) -> (OutputId, u32) {
        let (output, partitions) = self.users_topic(&target.topic);
        match target.kind {
            _ if !self.topics.is_silent => {}
            Kind::Stream => self.silence = Some(Silence::Muted),
            Kind::Table => {
                let topic = staging_topic(&self.query.spec.name);
                let staging =
                    Route { identity: self.topics.identities[&topic], topic, purpose: Purpose::Transactional };
                self.silence = Some(Silence::Staged(output, self.outbox.redirect(output, staging)));
            }
        }
        (output, partitions)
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
