//! Runs a compound pull: takes the rows of one scan after another through its stage.

use std::sync::Arc;

use freshet_operators::{Buffers, Found, Notice, Output, Row, RowVisitor, Stage, Stop, Task, TimeLimits, Topology};
use freshet_plan::{CompoundPull, Cut, Keys, Lookup, Operation, PullStep, QueryPlan, Scan, StepId, SuppliedTable};
use freshet_state::TaskState;
use freshet_types::{Arena, Field, OwnedValue, Timestamp, Value};

use super::results::Results;
use super::scratch::Scratch;
use super::{Pull, deliver};
use crate::error::stop;
use crate::{Error, Page, Result, RowSink, Runtime, Skips};

/// A compiled compound pull.
pub struct Compound {
    pub plan: QueryPlan,
    pub columns: Arc<[Field]>,
    inputs: Vec<Input>,
    stage: Stage,
    page: Page,
}

enum Input {
    Supplied(Arc<SuppliedTable>),
    Source { pull: Box<Pull>, text: String, columns: Vec<Option<usize>> },
}

/// Reaches the streams and tables of a compound pull, wherever they are.
pub trait Scans {
    /// As [`Runtime::scan`], for the scan with this `number`.
    fn scan(
        &self,
        number: usize,
        pull: &Pull,
        lookups: &[Lookup],
        output: &mut dyn Output,
        skips: &mut Skips,
    ) -> Result<()>;

    /// After this many look-ups of one key each, a join reads the whole table instead.
    fn max_look_ups(&self, number: usize) -> u64;
}

impl Compound {
    pub fn compile(CompoundPull { plan, scans, offset, limit, columns }: CompoundPull) -> Result<Compound> {
        let input = |scan| {
            Ok(match scan {
                Scan::Supplied(table) => Input::Supplied(table),
                Scan::Source { pull, text, columns } => {
                    Input::Source { pull: Box::new(Pull::compile(pull)?), text, columns }
                }
            })
        };
        let (inputs, stage) = (
            scans.into_iter().map(input).collect::<Result<_>>()?,
            Topology::compile(&plan, Cut::Never)?.stages.remove(0),
        );
        Ok(Compound { plan, columns, inputs, stage, page: Page::new(offset, limit) })
    }

    /// For each scan of a stream or table, its plan and its text.
    pub fn scans(&self) -> impl Iterator<Item = Option<(&Pull, &str)>> {
        self.inputs.iter().map(|input| match input {
            Input::Source { pull, text, .. } => Some((&**pull, &**text)),
            Input::Supplied(_) => None,
        })
    }

    /// The scan steps below `step` with their numbers, in the order to read them: a join needs its right side first.
    fn scan_order(&self, step: StepId) -> Vec<(StepId, usize)> {
        let inputs = self.plan.steps[step].inputs.iter();
        match &self.plan.steps[step].operation {
            Operation::Pull(PullStep::Scan(scan)) => vec![(step, scan.number)],
            Operation::Pull(PullStep::Join { .. }) => inputs.rev().flat_map(|&input| self.scan_order(input)).collect(),
            _ => inputs.flat_map(|&input| self.scan_order(input)).collect(),
        }
    }
}

impl Runtime {
    /// Blocks until `sink` has taken every row, or wants no more.
    pub fn pull_compound(&self, compound: &Compound, scans: &dyn Scans, sink: &mut dyn RowSink) {
        deliver(compound.page, compound.columns.len(), self.pull_allowance.pace(), sink, |results, skips| {
            let (scratch, mut state) = Scratch::open(&self.services, &compound.stage.layout)?;
            let mut host = Host {
                compound,
                scans,
                results,
                scratch,
                look_ups: vec![0; compound.inputs.len()],
                skips: Skips::default(),
            };
            let outcome = host.run(&mut state);
            skips.merge(host.skips);
            outcome
        });
    }
}

/// What the stage's operators are given as their output.
struct Host<'a, 'r> {
    compound: &'a Compound,
    scans: &'a dyn Scans,
    results: &'a mut Results<'r>,
    scratch: Scratch<'a>,
    /// For each scan.
    look_ups: Vec<u64>,
    skips: Skips,
}

impl Host<'_, '_> {
    fn run(&mut self, state: &mut TaskState) -> Result<()> {
        let (compound, buffers) = (self.compound, &mut Buffers::default());
        for (step, number) in compound.scan_order(compound.plan.steps.len() - 1) {
            let entry =
                compound.stage.entries.iter().position(|entry| entry.step == step).expect("each scan is an entry");
            let read = self.read(number, None, state, &mut |row, arena, host, state| {
                compound.stage.process(
                    entry,
                    row,
                    arena,
                    &mut Task { state, output: host, buffers, limits: TimeLimits::NONE },
                )
            });
            if !matches!(read, Err(Error::Task(Stop::Enough))) {
                read?;
            }
            self.results.check_is_wanted()?;
            compound.stage.finish(
                entry,
                &Arena::new(),
                &mut Task { state, output: self, buffers, limits: TimeLimits::NONE },
            )?;
        }
        Ok(())
    }

    /// Passes `take` the rows of a scan: those that it was planned for, or that of one `key`.
    fn read(&mut self, number: usize, key: Option<&[u8]>, state: &mut TaskState, take: &mut Take) -> Result<()> {
        let (compound, scans) = (self.compound, self.scans);
        let mut rows = ScannedRows { host: self, state, take, columns: None, arena: Arena::new() };
        match &compound.inputs[number] {
            Input::Supplied(table) => table.rows.iter().try_for_each(|row| {
                let values = Vec::from_iter(row.iter().map(OwnedValue::get));
                Ok(rows.write(0, &Row::new(None, Timestamp(0), Some(&values)))?)
            }),
            Input::Source { pull, columns, .. } => {
                let (one_key, mut skips) = (key.map(|key| [Lookup::of(Keys::One(key.to_vec()))]), Skips::default());
                rows.columns = Some(columns);
                let outcome = scans.scan(
                    number,
                    pull,
                    one_key.as_ref().map_or(&pull.plan.lookups[..], |one| one),
                    &mut rows,
                    &mut skips,
                );
                self.skips.merge(skips);
                outcome
            }
        }
    }
}

impl Output for Host<'_, '_> {
    fn write(&mut self, exit: usize, row: &Row) -> Result<(), Stop> {
        self.results.write(exit, row)
    }

    fn notice(&mut self, notice: Notice) {
        self.results.notice(notice);
    }

    #[inline]
    fn pause(&mut self, state: &mut TaskState) -> Result<(), Stop> {
        self.scratch.spill_if_full(state)?;
        self.results.pause(state)
    }

    fn look_up(
        &mut self,
        number: usize,
        key: &[u8],
        state: &mut TaskState,
        visit: &mut RowVisitor,
    ) -> Result<Found, Stop> {
        self.look_ups[number] += 1;
        let key = Some(key).filter(|_| self.look_ups[number] <= self.scans.max_look_ups(number));
        match self
            .read(number, key, state, &mut |row, _, _, state| row.values.map_or(Ok(()), |values| visit(values, state)))
        {
            Ok(()) => Ok(if key.is_some() { Found::OneKey } else { Found::WholeTable }),
            Err(Error::Task(stop)) => Err(stop),
            Err(error) => Err(stop(error)),
        }
    }
}

type Take<'t> = dyn for<'a> FnMut(Row<'a>, &'a Arena, &mut dyn Output, &mut TaskState) -> Result<(), Stop> + 't;

/// Gives a scan's rows the columns of the step that takes them.
struct ScannedRows<'s, 't> {
    host: &'s mut dyn Output,
    state: &'s mut TaskState,
    take: &'s mut Take<'t>,
    /// `None` if they have those already.
    columns: Option<&'s [Option<usize>]>,
    arena: Arena,
}

impl Output for ScannedRows<'_, '_> {
    fn write(&mut self, _: usize, row: &Row) -> Result<(), Stop> {
        self.arena.reset();
        let values = match (row.values, self.columns) {
            (Some(values), Some(columns)) => Some(
                &*self
                    .arena
                    .alloc_slice_fill_iter(columns.iter().map(|column| column.map_or(Value::Null, |at| values[at]))),
            ),
            (values, _) => values,
        };
        (self.take)(Row { values, ..*row }, &self.arena, self.host, self.state)?;
        self.host.pause(self.state)
    }

    fn notice(&mut self, notice: Notice) {
        self.host.notice(notice);
    }

    /// The scan's own state is empty.
    fn pause(&mut self, _: &mut TaskState) -> Result<(), Stop> {
        self.host.pause(self.state)
    }
}
