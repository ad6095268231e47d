//! From a plan to stages of operators.

use freshet_expr::{compile, compile_table_function};
use freshet_plan::{JoinKind, Lookup, Operation, QueryPlan, StepId};
use freshet_state::Layout;
use freshet_types::Arena;

use crate::aggregate::{self, Previous};
use crate::explode::Explode;
use crate::filter::Filter;
use crate::group_by::GroupBy;
use crate::join::stream_stream::StreamStreamJoin;
use crate::join::stream_table::StreamTableJoin;
use crate::join::table_table::TableTableJoin;
use crate::join::{JoinShape, foreign_key};
use crate::materialize::Materialize;
use crate::operator::{Next, Node, Operator, Side, Target, compile_all};
use crate::project::Project;
use crate::rekey::Rekey;
use crate::{Result, Row, Task};

pub struct Topology {
    /// Their order names their changelogs, and does not change when a query is replaced.
    pub stages: Vec<Stage>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    AtRepartitions,
    /// For one task that reads every partition, and so has nowhere to send a row.
    Never,
}

/// Operators that one task runs on one partition of each input.
#[derive(Default)]
pub struct Stage {
    pub entries: Vec<Entry>,
    /// The repartition, write and deliver steps that take its rows. With none at the end, rows are only stored.
    pub exits: Vec<StepId>,
    pub layout: Layout,
    pub partitions: u32,
    /// Its results depend on the order of its inputs in time: it has a window, or joins a stream.
    pub follows_time: bool,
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
            if let Some(operator) = build(plan, id, &mut stage.layout)? {
                positions[id] = Some(stage.nodes.len());
                stage.nodes.push(Node { operator, target: Target::Nowhere });
            }
            stage.follows_time |= matches!(
                step.operation,
                Operation::Aggregate { window: Some(_), .. }
                    | Operation::StreamStreamJoin { .. }
                    | Operation::StreamTableJoin { .. }
            );
        }
        for (id, step) in plan.steps.iter().enumerate() {
            let is_entry = matches!(step.operation, Operation::Read { .. }) || is_cut(plan, id, cut);
            let stage = &mut topology.stages[homes[id]];
            if let Some(position) = positions[id] {
                stage.nodes[position].target = stage.target_after(plan, id, cut, &positions);
            } else if is_entry {
                let target = stage.target_after(plan, id, cut, &positions);
                stage.entries.push(Entry { step: id, target });
                stage.partitions = step.output.partitions;
            }
        }
        let holds_rows =
            |&id: &StepId| matches!(plan.steps[id].operation, Operation::Aggregate { .. } | Operation::Materialize);
        if let Some(id) = (0..plan.steps.len()).rfind(holds_rows) {
            topology.stages[homes[id]].table = positions[id];
        }
        Ok(topology)
    }
}

impl Stage {
    /// Takes one row through the stage. `entry` is a position in [`Stage::entries`].
    #[inline]
    pub fn process<'a>(&'a self, entry: usize, row: Row<'a>, arena: &'a Arena, task: &mut Task) -> Result<()> {
        self.next(self.entries[entry].target, arena).emit(row, task)
    }

    /// Emits what has become due. Call it when the task's horizon has moved.
    pub fn advance(&self, arena: &Arena, task: &mut Task) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.operator.advance(self.next(node.target, arena), task))
    }

    /// Deletes up to `limit` expired entries from each store. Call it when the state has just been saved.
    pub fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.operator.purge(limit, task))
    }

    pub fn holds_table(&self) -> bool {
        self.table.is_some()
    }

    /// Sends the committed rows of the resulting table to the task's output: those that `lookup` asks for.
    pub fn emit_table(&self, lookup: &Lookup, arena: &Arena, task: &mut Task) -> Result<()> {
        let Some(node) = self.table.map(|position| &self.nodes[position]) else { return Ok(()) };
        let target = if matches!(node.target, Target::Nowhere) { Target::Exit(0) } else { node.target };
        node.operator.emit_stored(lookup, self.next(target, arena), task)
    }

    #[inline]
    fn next<'a>(&'a self, target: Target, arena: &'a Arena) -> Next<'a> {
        Next { nodes: &self.nodes, target, arena }
    }

    fn target_after(&mut self, plan: &QueryPlan, id: StepId, cut: Cut, positions: &[Option<usize>]) -> Target {
        let Some((consumer, input)) = plan.consumer(id) else { return Target::Nowhere };
        match positions[consumer] {
            Some(position) => Target::Node(position, if input == 0 { Side::Left } else { Side::Right }),
            None if cut == Cut::Never && matches!(plan.steps[consumer].operation, Operation::Repartition { .. }) => {
                self.target_after(plan, consumer, cut, positions)
            }
            None => {
                self.exits.push(consumer);
                Target::Exit(self.exits.len() - 1)
            }
        }
    }
}

fn is_cut(plan: &QueryPlan, id: StepId, cut: Cut) -> bool {
    cut == Cut::AtRepartitions && matches!(plan.steps[id].operation, Operation::Repartition { .. })
}

/// The stage that each step's output is in. Steps that read one topic share a stage, since a group reads it once.
fn stage_of_each_step(plan: &QueryPlan, cut: Cut) -> Vec<usize> {
    let topic_of = |id: StepId| match &plan.steps[id].operation {
        Operation::Read { source, .. } => Some(&source.topic),
        _ => None,
    };
    let mut first_step: Vec<StepId> = (0..plan.steps.len()).collect();
    for id in (0..plan.steps.len()).filter(|&id| !is_cut(plan, id, cut)) {
        let same_topic = (0..id).filter(|&other| topic_of(id).is_some() && topic_of(other) == topic_of(id));
        for other in plan.steps[id].inputs.iter().copied().chain(same_topic) {
            let (a, b) = (first_step[id], first_step[other]);
            first_step.iter_mut().filter(|first| **first == a.max(b)).for_each(|first| *first = a.min(b));
        }
    }
    let firsts: Vec<StepId> = (0..plan.steps.len()).filter(|&id| first_step[id] == id).collect();
    first_step.iter().map(|first| firsts.partition_point(|other| other < first)).collect()
}

/// `None` for the steps at a stage's edges, which the runtime carries out.
fn build(plan: &QueryPlan, id: StepId, layout: &mut Layout) -> freshet_sql::Result<Option<Box<dyn Operator>>> {
    let step = &plan.steps[id];
    let Some(input) = step.inputs.first().map(|&input| plan.shape(input)) else { return Ok(None) };
    let columns = &input.columns[..];
    let shape = |kind: JoinKind| {
        let widths = [0, 1].map(|side| plan.shape(step.inputs[side]).columns.len());
        JoinShape { kind, widths, appends_key: step.output.columns.len() > widths[0] + widths[1], window: input.window }
    };
    Ok(Some(match &step.operation {
        Operation::Read { .. }
        | Operation::Repartition { .. }
        | Operation::Write { .. }
        | Operation::Deliver { .. } => {
            return Ok(None);
        }
        Operation::Materialize => {
            Box::new(Materialize { rows: layout.add_keyed(), window: input.window, width: columns.len() })
        }
        Operation::Filter { condition } => Box::new(Filter { condition: compile(condition, columns)? }),
        Operation::Project { expressions } => Box::new(Project { expressions: compile_all(expressions, columns)? }),
        Operation::Explode { calls } => Box::new(Explode {
            functions: calls.iter().map(|call| compile_table_function(call, columns)).collect::<Result<_, _>>()?,
        }),
        Operation::Rekey { key, from_key } => {
            let from_key = from_key.iter().map(|expr| expr.as_ref().map(|expr| compile(expr, &input.key)).transpose());
            Box::new(Rekey {
                key: compile_all(key, columns)?,
                from_key: from_key.collect::<Result<_, _>>()?,
                old_width: input.key.len(),
            })
        }
        Operation::GroupBy { key } => Box::new(GroupBy { key: compile_all(key, columns)? }),
        Operation::Aggregate { calls, window, limits } => {
            let filtered = plan
                .consumer(id)
                .is_some_and(|(next, _)| matches!(plan.steps[next].operation, Operation::Filter { .. }));
            aggregate::build(
                calls,
                columns,
                *window,
                *limits,
                if filtered { Previous::Needed } else { Previous::Unused },
                layout,
            )?
        }
        &Operation::StreamStreamJoin { kind, before, after, grace } => {
            Box::new(StreamStreamJoin::new(shape(kind), before, after, grace, layout))
        }
        &Operation::StreamTableJoin { kind } => {
            Box::new(StreamTableJoin { shape: shape(kind), table: layout.add_keyed() })
        }
        &Operation::TableTableJoin { kind } => {
            Box::new(TableTableJoin { shape: shape(kind), tables: [layout.add_keyed(), layout.add_keyed()] })
        }
        Operation::ForeignKeySubscribe { foreign_key } => Box::new(foreign_key::Subscribe {
            foreign_key: compile(foreign_key, columns)?,
            references: layout.add_keyed(),
            versions: layout.add_register(),
        }),
        &Operation::ForeignKeyJoin { kind } => Box::new(foreign_key::Join {
            shape: shape(kind),
            right_rows: layout.add_keyed(),
            subscriptions: layout.add_ordered(),
        }),
        Operation::ForeignKeyResolve => Box::new(foreign_key::Resolve { versions: layout.add_keyed() }),
    }))
}
