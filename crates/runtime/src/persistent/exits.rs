//! Writes the rows that leave a persistent query's stages to repartition topics and to its target.

use freshet_log::{Headers, OutputId, Record, librdkafka_partition_for};
use freshet_operators::{Row, Stop};
use freshet_plan::{Kind, Operation, Source, StepId};
use freshet_state::TaskState;
use freshet_types::{PartitionId, Timestamp};

use super::coalescer::Coalescer;
use super::dead_letters::DeadLetters;
use super::outputs::Opening;
use super::packer::Packer;
use super::placer::Placer;
use super::result_headers::ResultHeaders;
use super::sender::Sender;
use super::wiring::{InputKind, WiredStage};
use crate::error::stop;
use crate::origin::Origin;
use crate::task::Destination;
use crate::worker::{Budget, Outbox, Purpose, RECORD_OVERHEAD};
use crate::{Cause, Guarantee, RecordEncoder, Rejected, Result};

/// All that one share writes for one stage.
pub(super) struct StageOutputs {
    pub exits: Vec<Exit>,
    /// For each input that is a source whose placement is checked.
    pub misplaced: Vec<Option<Packer>>,
    pub changelog: Option<OutputId>,
}

impl StageOutputs {
    pub fn packers(&mut self) -> impl Iterator<Item = &mut Packer> {
        let of_exits = self.exits.iter_mut().filter_map(|exit| match exit {
            Exit::Repartition(sender) => Some(&mut sender.packer),
            Exit::Target(_) => None,
        });
        of_exits.chain(self.misplaced.iter_mut().flatten())
    }

    pub fn free_room(&mut self) {
        self.packers().for_each(Packer::free_room);
        for exit in &mut self.exits {
            if let Exit::Target(target) = exit {
                target.coalescer.iter_mut().for_each(Coalescer::free_room);
            }
        }
    }
}

pub(super) enum Exit {
    Repartition(Sender),
    Target(Box<Target>),
}

pub(super) struct Target {
    output: OutputId,
    partitions: u32,
    encoder: RecordEncoder,
    coalescer: Option<Coalescer>,
    /// A session that comes and goes within a commit need not be sent.
    skips_passing_sessions: bool,
    written: u64,
    /// Its tasks have as many partitions as it has, and may so be taken to leave each row where it was.
    watches_keys: bool,
    /// See [`Checkpoint::mixes_keys`](super::checkpoints::Checkpoint::mixes_keys).
    mixes_keys: bool,
    headers: ResultHeaders,
}

impl StageOutputs {
    pub fn open(stage: &WiredStage, opening: &mut Opening) -> Result<StageOutputs> {
        let exits = stage.operators.exits.iter().map(|&step| Exit::open(step, opening)).collect::<Result<_>>()?;
        let mut misplaced = Vec::from_iter(stage.inputs.iter().map(|_| None));
        for input in &stage.inputs {
            if let InputKind::Misplaced { source } = input.kind {
                misplaced[source] =
                    Some(Packer::new(opening.own_topic(&input.topic, Purpose::Transactional), stage.partitions));
            }
        }
        let changelog = stage.changelog.as_ref().map(|topic| opening.own_topic(topic, Purpose::Changelog));
        Ok(StageOutputs { exits, misplaced, changelog })
    }
}

impl Exit {
    fn open(id: StepId, opening: &mut Opening) -> Result<Exit> {
        let query = opening.query;
        let step = &query.spec.plan.steps[id];
        if let Operation::Write { target } = &step.operation {
            return Ok(Exit::Target(Box::new(Target::open(target, step.inputs[0], opening)?)));
        }
        let repartition = &query.wiring.repartitions[&id];
        let placer = Placer::of_repartition(step, &repartition.topic, opening.formats)?;
        Ok(Exit::Repartition(Sender::new(
            opening.own_topic(&repartition.topic, Purpose::Transactional),
            repartition,
            placer,
        )))
    }

    pub fn mixes_keys(&self) -> bool {
        matches!(self, Exit::Target(target) if target.mixes_keys)
    }

    /// Tells the tasks after this exit, if they follow time, how far `task` has read.
    pub fn report(&mut self, task: PartitionId, watermark: Timestamp) {
        if let Exit::Repartition(Sender { packer, carries_watermarks: true, .. }) = self {
            packer.report(task, watermark);
        }
    }

    /// Sends what is held back until the commit. Returns how many records the target got since the last call.
    pub fn flush(&mut self, outbox: &mut Outbox) -> u64 {
        let Exit::Target(target) = self else { return 0 };
        let held = target.coalescer.as_mut().map_or(0, |coalescer| coalescer.flush(target.output, outbox));
        std::mem::take(&mut target.written) + held
    }
}

impl Target {
    fn open(target: &Source, input: StepId, opening: &mut Opening) -> Result<Target> {
        let (query, limit) = (opening.query, opening.query.spec.tuning.coalesce_bytes);
        let (output, partitions) = opening.target(target);
        Ok(Target {
            output,
            partitions,
            encoder: RecordEncoder::new(target, opening.formats)?,
            coalescer: (limit > 0 && target.kind == Kind::Table).then(|| Coalescer::new(limit)),
            // Without transactions, an attempt that failed may have sent what its replay would skip.
            skips_passing_sessions: query.spec.tuning.guarantee == Guarantee::ExactlyOnce
                && query.spec.plan.is_of_sessions(input),
            written: 0,
            watches_keys: query.wiring.stages.len() == 1 && query.wiring.stages[0].partitions == partitions,
            mixes_keys: false,
            headers: ResultHeaders::of(target),
        })
    }

    /// Returns the bytes that it has added to the transaction.
    #[inline]
    fn write(
        &mut self,
        task: PartitionId,
        (row, origin): (&Row, &Origin),
        dead_letters: &DeadLetters,
        outbox: &mut Outbox,
    ) -> Result<usize, Stop> {
        let (plain, headers) = self.headers.split(row, origin.headers);
        let encoded = match self.encoder.encode(&plain) {
            Ok(encoded) => encoded,
            Err(rejected) => return origin.reject(rejected, Some(row)).map(|()| 0),
        };
        let partition = encoded.partition(self.partitions, task);
        if partition != task && self.watches_keys && !self.mixes_keys {
            self.mixes_keys =
                encoded.record.key.is_some_and(|key| librdkafka_partition_for(key, self.partitions) != task);
        }
        let record = Record { headers, ..encoded.record };
        if let Some(refusal) = outbox.refusal(self.output, &record).map_err(stop)? {
            let rejected = Rejected { cause: Some(Cause::Unencodable), problem: refusal.to_string(), side: None };
            match dead_letters.takes_from(origin) {
                true => origin.skip(Cause::Unencodable, rejected),
                false => origin.reject(rejected, Some(row))?,
            }
            return Ok(0);
        }
        let (count, bytes) = match &mut self.coalescer {
            None => {
                outbox.put(self.output, partition, &record);
                (1, RECORD_OVERHEAD + record.size())
            }
            Some(coalescer) => {
                // Only a session of one instant is updated in place. Any other is deleted first.
                let is_lasting = || row.values.is_some() && row.window.is_some_and(|window| window.start < window.end);
                let (is_insert, before) = (self.skips_passing_sessions && is_lasting(), coalescer.size());
                let count = coalescer.hold(partition, &record, is_insert, self.output, outbox);
                (
                    count,
                    if count > 0 { RECORD_OVERHEAD + record.size() } else { coalescer.size().saturating_sub(before) },
                )
            }
        };
        self.written += count;
        Ok(bytes)
    }
}

/// The exits of one stage, for one turn of one of its tasks.
pub(super) struct TaskExits<'a> {
    pub outputs: &'a mut StageOutputs,
    pub dead_letters: &'a mut DeadLetters,
    pub outbox: &'a mut Outbox,
    pub budget: &'a mut Budget,
    /// See [`Silence::Muted`](super::outputs::Silence::Muted).
    pub is_muted: bool,
    pub partition: PartitionId,
}

impl TaskExits<'_> {
    /// Sends this task's half-filled repartition records, so that another task can use the exits.
    pub fn finish(self) -> Result<()> {
        Ok(self.outputs.packers().try_for_each(|packer| packer.flush(self.outbox))?)
    }
}

impl Destination for TaskExits<'_> {
    fn skip(&mut self, origin: &Origin, cause: Cause, problem: &str) -> Result<(), Stop> {
        if !self.is_muted {
            self.budget.sent_bytes += self.dead_letters.send(origin, cause, problem, self.outbox).map_err(stop)?;
        }
        Ok(())
    }

    fn forward(
        &mut self,
        (source, from): (usize, PartitionId),
        home: PartitionId,
        watermark: Timestamp,
        record: &[u8],
    ) -> Result<(), Stop> {
        let packer = self.outputs.misplaced[source].as_mut().expect("a source that is checked has a topic for this");
        self.budget.sent_bytes += record.len();
        packer.begin_sender(from, self.outbox).map_err(stop)?;
        packer.send((from, watermark), home, (record, Headers::default()), self.outbox).map_err(stop)
    }

    #[inline]
    fn has_room(&mut self, state: &TaskState) -> bool {
        self.budget.has_room(state)
    }

    fn write(&mut self, exit: usize, row: &Row, origin: &Origin) -> Result<(), Stop> {
        self.budget.sent_bytes += match &mut self.outputs.exits[exit] {
            Exit::Repartition(sender) => sender.send(self.partition, row, origin, self.outbox)?,
            Exit::Target(_) if self.is_muted => 0,
            Exit::Target(target) => target.write(self.partition, (row, origin), self.dead_letters, self.outbox)?,
        };
        Ok(())
    }
}
