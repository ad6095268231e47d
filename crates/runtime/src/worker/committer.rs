//! Writes one worker's transactions. Every call here waits for the log, and so runs on another thread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_log::{Log, OutputId, Receipts, TopicIdentity, Writer};
use freshet_types::{Offset, PartitionId};

use super::outbox::{Parcel, Purpose, Route};
use crate::dataflow::Dataflow;
use crate::{Error, Result};

/// An open transaction holds up every reader of the checkpoints, so one with more than this sends them last.
const QUICKLY_SENT_BYTES: usize = 256 << 10;

pub(super) struct Committer {
    log: Arc<dyn Log>,
    writer: Box<dyn Writer>,
    /// Of its transactional id.
    pub number: u32,
    /// It may commit once the worker has followed the assignments up to here.
    pub assignments_end: Offset,
    checkpoints: OutputId,
    /// Each is opened when it is first written.
    outputs: BTreeMap<String, (TopicIdentity, BTreeMap<Purpose, OutputId>)>,
    is_spare: bool,
}

/// For each partition of a changelog that a parcel has written, its route and the offset after its last record.
pub(crate) type Receipt = Vec<(OutputId, PartitionId, Offset)>;

/// For each route of a parcel. Those with a record have one.
type Outputs = Vec<Option<OutputId>>;

/// A transaction that may or may not have been committed.
pub(super) struct Failure {
    pub error: freshet_log::Error,
    pub topic: Option<String>,
}

impl Committer {
    pub fn open(flow: &Dataflow, is_spare: bool) -> Result<Committer> {
        let (number, mut writer) = flow.announcer.take_writer(flow)?;
        let opened = writer.open_output(flow.checkpoints.topic.name(), Receipts::None).map_err(Error::from);
        match opened.and_then(|output| Ok((output, flow.assignments.end()?))) {
            Ok((checkpoints, assignments_end)) => {
                let (log, outputs) = (flow.services.log.clone(), BTreeMap::new());
                Ok(Committer { log, writer, number, assignments_end, checkpoints, outputs, is_spare })
            }
            Err(error) => {
                drop(writer);
                flow.announcer.give_back_writer(flow, number);
                Err(error)
            }
        }
    }

    pub fn close(self, flow: &Dataflow) {
        drop(self.writer);
        flow.announcer.give_back_writer(flow, self.number);
    }

    /// Whether it has written an earlier topic with the name of one of `routes`. Its sequence numbers would not fit.
    pub fn is_outdated_for(&self, routes: &[Route]) -> bool {
        routes
            .iter()
            .any(|route| self.outputs.get(&route.topic).is_some_and(|(known, _)| known.id != route.identity.id))
    }

    pub fn topics_written(&self) -> usize {
        self.outputs.len()
    }

    /// Commits the parcels together, but for those whose topics are not what they were.
    pub fn commit(&mut self, parcels: &[Parcel]) -> Result<Vec<Result<Receipt>>, Failure> {
        self.try_commit(parcels).map_err(|error| self.failure(error))
    }

    /// For parcels that have only immediate records. The next commit says whether they were written.
    pub fn send_ahead(&mut self, parcels: &[Parcel]) -> Result<(), Failure> {
        let sent = parcels.iter().try_for_each(|it| self.open_outputs(it).and_then(|outputs| self.send(it, &outputs)));
        sent.map_err(|error| self.failure(error))
    }

    fn failure(&self, error: freshet_log::Error) -> Failure {
        Failure { topic: self.writer.failed_topic().or(topic_of(&error)), error }
    }

    fn try_commit(&mut self, parcels: &[Parcel]) -> freshet_log::Result<Vec<Result<Receipt>>> {
        let is_small = parcels.iter().map(|parcel| parcel.records.size()).sum::<usize>() <= QUICKLY_SENT_BYTES;
        // A small transaction is on its way while its topics are checked, which saves it a round trip.
        let may_go_first = is_small && parcels.iter().all(|parcel| parcel.immediate.is_empty());
        let sent_to = if may_go_first { self.send_to_known_outputs(parcels)? } else { None };
        let checks = self.check_topics(parcels)?;
        let outputs = match sent_to {
            Some(outputs) if checks.iter().all(Result::is_ok) => outputs.into_iter().map(Ok).collect(),
            Some(_) => self.writer.abort().and_then(|()| self.send_checked(parcels, checks))?,
            None => self.send_checked(parcels, checks)?,
        };
        if self.is_spare || !is_small {
            self.writer.flush()?;
        }
        for (_, checkpoint) in accepted(parcels, &outputs).flat_map(|(parcel, _)| parcel.checkpoints.iter()) {
            self.writer.send(self.checkpoints, PartitionId(0), &checkpoint)?;
        }
        let ends = self.writer.commit()?;
        let mut by_output = BTreeMap::<_, Vec<_>>::new();
        ends.into_iter()
            .for_each(|(output, partition, end)| by_output.entry(output.0).or_default().push((partition, end)));
        let receipt = |outputs: Outputs| {
            let written = outputs.into_iter().enumerate().filter_map(|(at, id)| Some((at, by_output.get(&id?.0)?)));
            written.flat_map(|(at, ends)| ends.iter().map(move |&(to, end)| (OutputId(at), to, end))).collect()
        };
        Ok(outputs.into_iter().map(|outputs| outputs.map(receipt)).collect())
    }

    /// For each parcel, whether its topics are still what they were.
    fn check_topics(&self, parcels: &[Parcel]) -> freshet_log::Result<Vec<Result<()>>> {
        let names = parcels.iter().flat_map(|parcel| &*parcel.routes).map(|route| &route.topic[..]);
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        let present = self.log.identify_topics(&names)?;
        let check = |route: &Route| match names.binary_search(&&route.topic[..]).ok().and_then(|at| present[at]) {
            None => Err(freshet_log::Error::UnknownTopic(route.topic.clone()).into()),
            Some(identity) if identity.id != route.identity.id => Err(Error::TopicRecreated(route.topic.clone())),
            // Its results would have passed over the rows of the new partitions.
            Some(identity) if route.purpose == Purpose::Source && identity.partitions > route.identity.partitions => {
                Err(Error::TopicGrown(route.topic.clone()))
            }
            Some(_) => Ok(()),
        };
        Ok(parcels.iter().map(|parcel| parcel.routes.iter().try_for_each(check)).collect())
    }

    /// Sends the parcels that have passed their check.
    fn send_checked(
        &mut self,
        parcels: &[Parcel],
        checks: Vec<Result<()>>,
    ) -> freshet_log::Result<Vec<Result<Outputs>>> {
        // All are opened first, since the transaction's time runs from its first record.
        let open = |(parcel, check): (_, Result<()>)| check.and_then(|()| Ok(self.open_outputs(parcel)?));
        let outputs = Vec::from_iter(parcels.iter().zip(checks).map(open));
        accepted(parcels, &outputs).try_for_each(|(parcel, outputs)| self.send(parcel, outputs))?;
        Ok(outputs)
    }

    /// Sends nothing, and returns `None`, unless every record has an output that is open already.
    fn send_to_known_outputs(&mut self, parcels: &[Parcel]) -> freshet_log::Result<Option<Vec<Outputs>>> {
        let known = |route: &Route| {
            let (_, outputs) = self.outputs.get(&route.topic).filter(|(known, _)| *known == route.identity)?;
            outputs.get(&route.purpose).copied()
        };
        let outputs = Vec::from_iter(parcels.iter().map(|parcel| Vec::from_iter(parcel.routes.iter().map(known))));
        let is_known = |(parcel, ids): (&Parcel, &Outputs)| parcel.records.routes().all(|route| ids[route.0].is_some());
        if !parcels.iter().zip(&outputs).all(is_known) {
            return Ok(None);
        }
        parcels.iter().zip(&outputs).try_for_each(|(parcel, outputs)| self.send(parcel, outputs))?;
        Ok(Some(outputs))
    }

    /// For each of its routes that it has a record for.
    fn open_outputs(&mut self, parcel: &Parcel) -> freshet_log::Result<Outputs> {
        let mut outputs = vec![None; parcel.routes.len()];
        for OutputId(route) in parcel.records.routes().chain(parcel.immediate.routes()) {
            if outputs[route].is_none() {
                outputs[route] = Some(self.open_output(&parcel.routes[route])?);
            }
        }
        Ok(outputs)
    }

    fn open_output(&mut self, Route { topic, identity, purpose }: &Route) -> freshet_log::Result<OutputId> {
        let (known, outputs) = self.outputs.entry(topic.clone()).or_insert((*identity, BTreeMap::new()));
        if known.partitions < identity.partitions {
            (*known, *outputs) = (*identity, BTreeMap::new());
        }
        let output = match (outputs.get(purpose), purpose) {
            (Some(&output), _) => output,
            (None, Purpose::Immediate) => self.writer.open_immediate_output(topic)?,
            (None, Purpose::Changelog) => self.writer.open_output(topic, Receipts::EndOffsets)?,
            (None, _) => self.writer.open_output(topic, Receipts::None)?,
        };
        outputs.insert(*purpose, output);
        Ok(output)
    }

    fn send(&mut self, parcel: &Parcel, outputs: &[Option<OutputId>]) -> freshet_log::Result<()> {
        parcel.immediate.iter().chain(parcel.records.iter()).try_for_each(|(route, partition, record)| {
            self.writer.send(outputs[route.0].expect("each route with a record is open"), partition, &record)
        })
    }
}

fn accepted<'a>(
    parcels: &'a [Parcel],
    outputs: &'a [Result<Outputs>],
) -> impl Iterator<Item = (&'a Parcel, &'a Outputs)> {
    parcels.iter().zip(outputs).filter_map(|(parcel, outputs)| Some((parcel, outputs.as_ref().ok()?)))
}

fn topic_of(error: &freshet_log::Error) -> Option<String> {
    use freshet_log::Error::{RecordTooLarge, UnknownPartition, UnknownTopic};
    match error {
        UnknownTopic(topic) | RecordTooLarge { topic, .. } => Some(topic.clone()),
        UnknownPartition(at) => Some(at.topic.clone()),
        _ => None,
    }
}
