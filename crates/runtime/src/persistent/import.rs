//! Builds the state of a query that has not run yet, from what another engine has kept.
//!
//! It holds every task of the query on one thread, and takes a row through all stages at once. It writes only the
//! query's changelogs and repartition topics, and the local state that goes with them.

use std::collections::{BTreeMap, VecDeque};

use freshet_formats::{Formats, Side};
use freshet_log::{Headers, OutputId, Receipts, Record, TopicPartition, Writer};
use freshet_operators::{Buffers, Imported, Notice, Output, Row, Stage, Stop, Task, TimeLimits};
use freshet_plan::{Cut, Operation, QueryPlan, StepId, stage_of_each_step};
use freshet_state::TaskState;
use freshet_types::{Arena, Offset, PartitionId, Timestamp};

use super::placer::Placer;
use super::{InputKind, Wiring};
use crate::interrupted::Interrupted;
use crate::{Result, Services, Tuning, repartition};

/// One transaction takes about this much changed state, or this much of rows in flight.
const COMMIT_BYTES: usize = 16 << 20;

/// Takes each change of the query's result.
pub type Results<'r> = &'r mut dyn FnMut(&Row);

pub struct Import {
    plan: QueryPlan,
    wiring: Wiring,
    stage_of: Vec<usize>,
    /// By stage and partition.
    tasks: Vec<Vec<(TaskState, Buffers)>>,
    /// For each step, the read or repartition step that has placed its rows.
    placed_by: Vec<StepId>,
    /// For each of those.
    placers: BTreeMap<StepId, Placer>,
    limits: TimeLimits,
    outputs: BTreeMap<String, OutputId>,
    /// The rows on their way to another stage, each after its repartition step.
    passing: VecDeque<(StepId, Vec<u8>)>,
    in_flight: freshet_log::Batch,
    /// For each of those, its repartition step and its partition.
    destinations: Vec<(StepId, PartitionId)>,
    key_bytes: Vec<u8>,
}

struct Exits<'e> {
    plan: &'e QueryPlan,
    stage: &'e Stage,
    passing: &'e mut VecDeque<(StepId, Vec<u8>)>,
    results: Results<'e>,
}

impl Output for Exits<'_> {
    fn write(&mut self, exit: usize, row: &Row) -> Result<(), Stop> {
        let step = self.stage.exits[exit];
        if let Operation::Repartition { .. } = self.plan.steps[step].operation {
            let mut bytes = Vec::new();
            row.write(&mut bytes);
            self.passing.push_back((step, bytes));
        } else {
            (self.results)(row);
        }
        Ok(())
    }

    /// The other engine has reported them.
    fn notice(&mut self, _: Notice) {}
}

impl Import {
    /// `name` is the query's [`QuerySpec::name`](crate::QuerySpec::name). The keys of the sources of `plan` must encode
    /// with `formats` as their producers write them, since that decides which task gets their state.
    pub fn new(name: &str, plan: QueryPlan, tuning: &Tuning, services: &Services, formats: &Formats) -> Result<Import> {
        let (wiring, mut tasks) = (Wiring::new(name, &plan, services)?, Vec::new());
        for (number, stage) in wiring.stages.iter().enumerate() {
            let open = |partition| {
                let keyspace = wiring.keyspace(name, (number, PartitionId(partition)), services)?;
                Ok((TaskState::resume(&stage.layout, keyspace, Vec::new())?, Buffers::default()))
            };
            tasks.push((0..stage.partitions).map(open).collect::<Result<_>>()?);
        }
        let (mut placed_by, mut placers) = (Vec::new(), BTreeMap::new());
        for (id, step) in plan.steps.iter().enumerate() {
            let placer = match &step.operation {
                Operation::Read { source, .. } => {
                    Placer::of_encoded_key(source.layout(Side::Key, &source.key_fields()), formats)?
                }
                Operation::Repartition { .. } => Placer::of_repartition(step, name, formats)?,
                _ => {
                    placed_by.push(placed_by[step.inputs[0]]);
                    continue;
                }
            };
            placed_by.push(id);
            placers.insert(id, placer);
        }
        let limits = TimeLimits { trusted_until: tuning.trusted_until(&crate::clock::SYSTEM), ..TimeLimits::NONE };
        let stage_of = stage_of_each_step(&plan, Cut::AtRepartitions);
        let (outputs, passing, in_flight, destinations, key_bytes) = Default::default();
        Ok(Import {
            plan,
            wiring,
            stage_of,
            tasks,
            placed_by,
            placers,
            limits,
            outputs,
            passing,
            in_flight,
            destinations,
            key_bytes,
        })
    }

    /// A row later than this has a wrong clock.
    pub fn trusted_until(&self) -> Timestamp {
        self.limits.trusted_until
    }

    /// No row that is read reaches `step`, whose state is imported instead.
    pub fn disconnect(&mut self, step: StepId) {
        self.wiring.stages[self.stage_of[step]].operators.disconnect(step);
    }

    /// No row that is read closes a window.
    pub fn hold_time(&mut self) {
        self.limits.horizon = Timestamp::MIN;
    }

    /// Takes a row of the read step `step` through the query.
    pub fn read(&mut self, step: StepId, row: Row, arena: &Arena, results: Results) -> Result<()> {
        self.enter(step, row, arena, results)?;
        self.pass_on(arena, results)
    }

    /// Gives a piece of state to `step`, in the task of its key or else in every task.
    pub fn import(&mut self, step: StepId, piece: Imported, arena: &Arena, results: Results) -> Result<()> {
        let partitions = match piece {
            Imported::StreamTime(_) => 0..self.tasks[self.stage_of[step]].len(),
            Imported::Group(row)
            | Imported::Emitted(row)
            | Imported::Buffered { row, .. }
            | Imported::Unmatched { row, .. } => self.home(step, &row).map(|home| home..home + 1)?,
        };
        for partition in partitions {
            self.in_task(step, partition, results, |stage, task| stage.import(step, piece, arena, task))?;
        }
        self.pass_on(arena, results)
    }

    /// Forgets the final results of `step` that were due at `time`.
    pub fn close_until(&mut self, step: StepId, time: Timestamp, arena: &Arena) -> Result<()> {
        (0..self.tasks[self.stage_of[step]].len()).try_for_each(|partition| {
            self.in_task(step, partition, &mut |_| {}, |stage, task| stage.close_until(time, arena, task))
        })
    }

    /// Leaves a row that has come as far as `step` for the query to finish. It goes to the topic of a repartition
    /// step, and otherwise into its task's backlog, without its headers.
    pub fn leave_in_flight(&mut self, step: StepId, row: Row, headers: Headers, arena: &Arena) -> Result<()> {
        let home = self.home(step, &row)?;
        if !self.wiring.repartitions.contains_key(&step) {
            return self.in_task(step, home, &mut |_| {}, |stage, task| stage.put_off(step, row, arena, task));
        }
        let (mut bytes, mut value) = (Vec::new(), Vec::new());
        row.write(&mut bytes);
        repartition::append(PartitionId(0), Timestamp::MIN, &bytes, &mut value);
        self.in_flight.push(Offset(0), &Record { value: Some(&value), headers, ..Record::default() });
        self.destinations.push((step, PartitionId(home as u32)));
        Ok(())
    }

    pub fn is_commit_due(&self) -> bool {
        let changed: usize = self.tasks.iter().flatten().map(|(state, _)| state.changed_bytes()).sum();
        changed + self.in_flight.size() >= COMMIT_BYTES
    }

    /// Writes what has changed to the log in one transaction, and then to the disk.
    pub fn commit(&mut self, writer: &mut dyn Writer) -> Result<()> {
        let Import { wiring, tasks, outputs, in_flight, destinations, .. } = self;
        let mut output = |topic: &String, writer: &mut dyn Writer| match outputs.get(topic) {
            Some(&output) => Ok(output),
            None => {
                writer.open_output(topic, Receipts::EndOffsets).inspect(|&it| _ = outputs.insert(topic.clone(), it))
            }
        };
        let mut changelogs = Vec::new();
        for (number, stage) in wiring.stages.iter().enumerate() {
            let Some(topic) = &stage.changelog else { continue };
            for (partition, (state, _)) in (0..).map(PartitionId).zip(&tasks[number]) {
                if state.has_changes() {
                    let to = output(topic, writer)?;
                    state.changes(|key, value| {
                        writer.send(to, partition, &Record { key: Some(key), value, ..Record::default() })
                    })?;
                    changelogs.push((to, number));
                }
            }
        }
        for ((_, record), (step, partition)) in in_flight.iter().zip(destinations.drain(..)) {
            let to = output(&wiring.repartitions[&step].topic, writer)?;
            writer.send(to, partition, &record)?;
        }
        if changelogs.is_empty() && in_flight.is_empty() {
            return Ok(());
        }
        in_flight.clear();
        for (to, partition, end) in writer.commit()? {
            if let Some(&(_, stage)) = changelogs.iter().find(|(changelog, _)| *changelog == to) {
                tasks[stage][partition.0 as usize].0.save(end)?;
            }
        }
        Ok(())
    }

    /// Commits for the last time. Returns the partitions of the repartition topics, which are to be read from 0.
    pub fn finish(&mut self, writer: &mut dyn Writer) -> Result<Vec<TopicPartition>> {
        let note = Interrupted::new(0, Offset(0), Headers::default(), Vec::new()).to_bytes();
        let mut unread = Vec::new();
        for (stage, tasks) in self.wiring.stages.iter().zip(&mut self.tasks) {
            for (state, buffers) in tasks.iter_mut().filter(|(_, buffers)| buffers.is_suspended()) {
                let output = &mut crate::origin::NoOutput;
                stage.operators.suspend(&mut Task { state, output, buffers, limits: self.limits })?;
                stage.operators.backlog.iter().for_each(|backlog| backlog.set_note(Some(&note), state));
            }
            for input in stage.inputs.iter().filter(|input| matches!(input.kind, InputKind::Repartition { .. })) {
                unread
                    .extend((0..stage.partitions).map(|number| TopicPartition::new(&input.topic, PartitionId(number))));
            }
        }
        self.commit(writer).map(|()| unread)
    }

    fn enter(&mut self, step: StepId, row: Row, arena: &Arena, results: Results) -> Result<()> {
        let home = self.home(step, &row)?;
        self.in_task(step, home, results, |stage, task| {
            let entry = stage.entries.iter().position(|entry| entry.step == step);
            stage.process(entry.expect("each read and repartition step is an entry"), row, arena, task)
        })
    }

    fn pass_on(&mut self, arena: &Arena, results: Results) -> Result<()> {
        while let Some((step, bytes)) = self.passing.pop_front() {
            self.enter(step, Row::read(&bytes, arena).map_err(Stop::from)?, arena, results)?;
        }
        Ok(())
    }

    /// The partition on which a row that leaves `step` lies.
    fn home(&mut self, step: StepId, row: &Row) -> Result<usize> {
        let stage = &self.wiring.stages[self.stage_of[step]];
        if row.key.is_none() || stage.changelog.is_none() {
            return Ok(0);
        }
        let placer = self.placers.get_mut(&self.placed_by[step]).expect("each read and repartition step has one");
        let home = placer.place(row, stage.partitions, &mut self.key_bytes);
        Ok(home.map_err(|rejected| Stop::Failed(rejected.problem.into()))?.map_or(0, |home| home.0 as usize))
    }

    fn in_task(
        &mut self,
        step: StepId,
        partition: usize,
        results: Results,
        work: impl FnOnce(&Stage, &mut Task) -> Result<(), Stop>,
    ) -> Result<()> {
        let number = self.stage_of[step];
        let (stage, (state, buffers)) = (&self.wiring.stages[number].operators, &mut self.tasks[number][partition]);
        let output = &mut Exits { plan: &self.plan, stage, passing: &mut self.passing, results };
        Ok(work(stage, &mut Task { state, output, buffers, limits: self.limits })?)
    }
}
