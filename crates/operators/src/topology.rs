//! From a plan to stages of operators.

use std::sync::Arc;

use freshet_plan::{Cut, Lookup, Operation, PullStep, QueryPlan, RowOrder, Source, StepId, stage_of_each_step};
use freshet_state::Layout;
use freshet_types::codec::Corrupt;
use freshet_types::{Arena, Timestamp};

use crate::backlog::{Backlog, Job};
use crate::build::build;
use crate::operator::{Next, Node, Side, Target};
use crate::step_state::StepState;
use crate::{Closings, Imported, Result, Row, Screen, Task, TimeState, Waiting};

pub struct Topology {
    /// Their order names their changelogs, and does not change when a query is replaced.
    pub stages: Vec<Stage>,
}

/// Operators that one task runs on one partition of each input.
#[derive(Default)]
pub struct Stage {
    pub entries: Vec<Entry>,
    /// The repartition, write and deliver steps that take its rows. With none at the end, rows are only stored.
    pub exits: Vec<StepId>,
    pub layout: Layout,
    pub partitions: u32,
    /// Its results depend on stream time, or on the order of its rows in time.
    pub follows_time: bool,
    /// It does so for more than the order of each key's rows, so reading its table may need its registers.
    pub has_stream_time: bool,
    pub row_order: RowOrder,
    /// Set if stream time changes its results at no other times.
    pub closings: Option<Closings>,
    /// `None` for a stage that keeps no state, or depends neither on time nor on placement.
    pub time: Option<TimeState>,
    /// Its tasks' state must be given these as its shared stores, in this order.
    pub global_tables: Vec<Arc<Source>>,
    /// `None` for a stage with no state. Its steps are bounded by the size of a function's result.
    pub backlog: Option<Backlog>,
    nodes: Vec<Node>,
    /// The node that holds the query's resulting table.
    table: Option<usize>,
}

/// Where the rows of a read or repartition step enter a stage.
pub struct Entry {
    pub step: StepId,
    target: Target,
}

impl Topology {
    pub fn compile(plan: &QueryPlan, cut: Cut) -> freshet_sql::Result<Topology> {
        let mut topology = Topology { stages: Vec::new() };
        let homes = stage_of_each_step(plan, cut);
        topology.stages.resize_with(homes.iter().max().map_or(0, |last| last + 1), Stage::default);
        let mut positions = vec![None; plan.steps.len()];

        for (id, step) in plan.steps.iter().enumerate() {
            let stage = &mut topology.stages[homes[id]];
            let build = |state: &mut StepState| build(state, &mut stage.global_tables);
            if let Some(operator) = StepState::with(plan, id, &mut stage.layout, build)? {
                positions[id] = Some(stage.nodes.len());
                stage.nodes.push(Node { operator, target: Target::Nowhere, step: id as u32 });
            }
            stage.follows_time |= step.operation.needs_watermarks();
            stage.has_stream_time |= step.operation.follows_time();
            stage.row_order = stage.row_order.max(step.operation.row_order());
        }
        for (id, step) in plan.steps.iter().enumerate() {
            let is_entry = matches!(step.operation, Operation::Read { .. } | Operation::Pull(PullStep::Scan(_)))
                || cut.is_at(plan, id);
            let stage = &mut topology.stages[homes[id]];
            if let Some(position) = positions[id] {
                stage.nodes[position].target = stage.target_after(plan, id, cut, &positions);
            } else if is_entry {
                let target = stage.target_after(plan, id, cut, &positions);
                stage.entries.push(Entry { step: id, target });
                stage.partitions = step.output.partitions;
            }
        }
        if let Some(id) = plan.steps.iter().rposition(|step| step.operation.holds_table()) {
            topology.stages[homes[id]].table = positions[id];
        }
        for (number, stage) in topology.stages.iter_mut().enumerate() {
            let steps = Vec::from_iter((0..plan.steps.len()).filter(|&id| homes[id] == number));
            stage.closings = Closings::of(steps.iter().map(|&id| &plan.steps[id].operation));
            let has_senders = steps.iter().any(|&id| plan.steps[id].state.sender_watermarks.is_some());
            if has_senders || !stage.layout.is_empty() {
                stage.time = TimeState::new(plan, &steps, &mut stage.layout)?;
            }
        }
        for stage in topology.stages.iter_mut().filter(|stage| !stage.layout.is_empty()) {
            let build = |state: &mut StepState| Ok(Backlog::new(state));
            stage.backlog = Some(StepState::with(plan, stage.entries[0].step, &mut stage.layout, build)?);
        }
        Ok(topology)
    }
}

impl Stage {
    /// Takes one row through the stage. `entry` is a position in [`Stage::entries`].
    #[inline]
    pub fn process<'a>(&'a self, entry: usize, row: Row<'a>, arena: &'a Arena, task: &mut Task) -> Result<()> {
        let Entry { step, target } = self.entries[entry];
        self.next(target, step as u32, arena).emit(row, task)
    }

    /// The condition that a row of `entry` must meet first of all. One that does not has no effect, but to be counted.
    pub fn screen(&self, entry: usize) -> Option<Screen<'_>> {
        let Target::Node(position, _) = self.entries[entry].target else { return None };
        self.nodes[position].operator.screen()
    }

    /// A pull query has no more rows for this entry.
    pub fn finish(&self, entry: usize, arena: &Arena, task: &mut Task) -> Result<()> {
        let Entry { step, target } = self.entries[entry];
        self.next(target, step as u32, arena).finish(task)
    }

    /// Moves the work that has been put off into the backlog. No row may be processed until that is empty again.
    pub fn suspend(&self, task: &mut Task) -> Result<()> {
        let backlog = self.backlog.as_ref().expect("only a stage with a backlog is refused room");
        backlog.push(task.buffers.put_off.drain(..), task.state)
    }

    /// Does the backlog's next job, which may suspend the task again. False if there was none.
    pub fn resume<'a>(&'a self, arena: &'a Arena, task: &mut Task) -> Result<bool> {
        let Some(backlog) = &self.backlog else { return Ok(false) };
        let Some((step, job)) = backlog.pop(arena, task.state)? else { return Ok(false) };
        let node = self.nodes.iter().find(|node| node.step == step);
        let of_entry = || self.entries.iter().find(|entry| entry.step as u32 == step).map(|entry| entry.target);
        let next = self.next(node.map(|node| node.target).or_else(of_entry).ok_or(Corrupt)?, step, arena);
        match (job, node) {
            (Job::Emit(row), _) => next.pass_on(row, task)?,
            (Job::Process(row, side), Some(node)) => node.operator.process(row, side, next, task)?,
            (Job::Resume(row, side, cursor), Some(node)) => node.operator.resume(row, side, cursor, next, task)?,
            (Job::Advance, Some(node)) => node.operator.advance(next, task)?,
            (_, None) => return Err(Corrupt.into()),
        }
        Ok(true)
    }

    /// Emits what has become due. Call it when the task's horizon has moved.
    pub fn advance(&self, arena: &Arena, task: &mut Task) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.operator.advance(self.next(node.target, node.step, arena), task))
    }

    /// Emits what is waiting for a stream time of `until` or less. Call it when input has gone quiet.
    pub fn close_until(&self, until: Timestamp, arena: &Arena, task: &mut Task) -> Result<()> {
        // A later operator must first get all that an earlier one closes. The next call goes on from there.
        for node in &self.nodes {
            node.operator.close_until(until, self.next(node.target, node.step, arena), task)?;
            if task.is_suspended() {
                break;
            }
        }
        Ok(())
    }

    /// What the first of its operators that holds results back is waiting for.
    pub fn waiting(&self, task: &mut Task) -> Result<Option<Waiting>> {
        self.nodes.iter().find_map(|node| node.operator.waiting(task).transpose()).transpose()
    }

    /// Emits what is due on the wall clock, and says when more will be.
    pub fn tick(&self, wall_clock: Timestamp, arena: &Arena, task: &mut Task) -> Result<Option<Timestamp>> {
        self.nodes.iter().try_fold(None, |soonest: Option<Timestamp>, node| {
            let due = node.operator.tick(wall_clock, self.next(node.target, node.step, arena), task)?;
            Ok(soonest.into_iter().chain(due).min())
        })
    }

    /// Deletes up to `limit` expired entries from each store. Call it when the state has just been saved.
    pub fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.operator.purge(limit, task))
    }

    /// Gives the operator of `step` a piece of its state.
    #[inline]
    pub fn import<'a>(&'a self, step: StepId, piece: Imported<'a>, arena: &'a Arena, task: &mut Task) -> Result<()> {
        let Some(node) = self.nodes.iter().find(|node| node.step as usize == step) else {
            return Err(piece.does_not_fit());
        };
        node.operator.import(piece, self.next(node.target, node.step, arena), task)
    }

    /// Puts `row` off, as one that is about to leave `step`. [`Stage::suspend`] must follow.
    pub fn put_off(&self, step: StepId, row: Row, arena: &Arena, task: &mut Task) -> Result<()> {
        self.next(Target::Nowhere, step as u32, arena).put_off(Job::Emit(row), task)
    }

    /// From now on no row reaches the operator of `step`, whose state is imported instead.
    pub fn disconnect(&mut self, step: StepId) {
        let position = self.nodes.iter().position(|node| node.step as usize == step);
        let of_entries = self.entries.iter_mut().map(|entry| &mut entry.target);
        for target in self.nodes.iter_mut().map(|node| &mut node.target).chain(of_entries) {
            if matches!(*target, Target::Node(to, _) if Some(to) == position) {
                *target = Target::Nowhere;
            }
        }
    }

    pub fn holds_table(&self) -> bool {
        self.table.is_some()
    }

    /// The resulting table's windows that end at this time or before are closed. `None` if this stage does not close them.
    pub fn closed_until(&self, task: &mut Task) -> Option<Timestamp> {
        self.nodes[self.table?].operator.closed_until(task)
    }

    /// Sends the committed rows of the resulting table to the task's output: those that `lookup` asks for.
    pub fn emit_table(&self, lookup: &Lookup, arena: &Arena, task: &mut Task) -> Result<()> {
        let Some(node) = self.table.map(|position| &self.nodes[position]) else { return Ok(()) };
        let target = if matches!(node.target, Target::Nowhere) { Target::Exit(0) } else { node.target };
        node.operator.emit_stored(lookup, Next { is_pull: true, ..self.next(target, node.step, arena) }, task)
    }

    #[inline]
    fn next<'a>(&'a self, target: Target, step: u32, arena: &'a Arena) -> Next<'a> {
        Next { nodes: &self.nodes, target, step, arena, is_pull: false }
    }

    fn target_after(&mut self, plan: &QueryPlan, id: StepId, cut: Cut, positions: &[Option<usize>]) -> Target {
        let Some((consumer, input)) = plan.consumer(id) else { return Target::Nowhere };
        match positions[consumer] {
            Some(position) => Target::Node(position, if input == 0 { Side::Left } else { Side::Right }),
            None if cut == Cut::Never && matches!(plan.steps[consumer].operation, Operation::Repartition { .. }) => {
                self.target_after(plan, consumer, cut, positions)
            }
            None => {
                let first = self.exits.len();
                self.exits.extend((consumer..plan.steps.len()).filter(|&exit| plan.steps[exit].inputs == [id]));
                Target::Exit(first)
            }
        }
    }
}
