//! The plan of a query. The command topic stores these types, so that replay never plans again: add, never rename.

use std::collections::HashSet;
use std::sync::Arc;

use freshet_sql::{Expr, ExprKind, StartAt};
use freshet_types::{Field, Millis, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{KeyPart, Kind, Operation, Rules, Source, Start, StateIds, WindowShape, WindowType};

/// A tree of steps, with each step after its inputs. The last one is the result; after a branch, the last few.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueryPlan {
    pub steps: Vec<Step>,
    #[serde(default = "rules_of_a_plan_that_states_none")]
    pub rules: Rules,
    /// With one, the steps that read from [`Start::Latest`] go back to this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Timestamp>,
}

fn rules_of_a_plan_that_states_none() -> Rules {
    Rules::Release0_1
}

/// A position in [`QueryPlan::steps`].
pub type StepId = usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// For a join, the left and the right.
    pub inputs: Vec<StepId>,
    pub operation: Operation,
    pub output: Shape,
    #[serde(default, skip_serializing_if = "StateIds::is_empty")]
    pub state: StateIds,
}

/// The rows that leave a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub kind: Kind,
    pub key: Vec<Field>,
    pub window: Option<WindowType>,
    /// How long after its end a window may change, if a `GRACE PERIOD` or `EMIT FINAL` has said so.
    pub open_for: Option<Millis>,
    /// What the next step's expressions can name.
    pub columns: Vec<Field>,
    pub partitions: u32,
}

impl QueryPlan {
    /// The streams and tables that it reads, from left to right.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.steps.iter().filter_map(|step| match &step.operation {
            Operation::Read { source, .. } | Operation::GlobalJoin { table: source, .. } => Some(source),
            Operation::Pull(step) => step.scan()?.source.as_ref(),
            _ => None,
        })
    }

    /// Where a record that is skipped goes, if it came from `topic`. What a `CREATE ... AS SELECT` names is for the
    /// queries that write its result, and wins. What a declaration names is for the queries that read its topic.
    pub fn dead_letter_topic(&self, topic: &str) -> Option<&str> {
        let of_targets = self.targets().filter(|target| target.origin == crate::Origin::Derived);
        let of_sources = self.sources().filter(|source| source.origin != crate::Origin::Derived);
        // After a repartition it is no longer known which source a row is from.
        let is_repartitioned = self.sources().all(|source| source.topic != topic);
        let of_sources = of_sources.filter(|source| is_repartitioned || source.topic == topic);
        of_targets.chain(of_sources).find_map(|source| source.dead_letter_topic.as_deref())
    }

    /// The streams or the table that it writes.
    pub fn targets(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.steps.iter().filter_map(|step| match &step.operation {
            Operation::Write { target } => Some(target),
            _ => None,
        })
    }

    /// Reads a table from its beginning, and keeps its rows.
    pub fn holding(table: Arc<Source>, partitions: u32) -> QueryPlan {
        let (mut plan, shape) = (QueryPlan::default(), Shape::of_source(&table, table.row_fields(), partitions));
        let read = plan.push(&[], Operation::Read { source: table, start: Start::Earliest }, shape);
        plan.materialize(read);
        plan
    }

    /// A table that meets a stream is read whole, or the stream's rows would miss what they join.
    pub(crate) fn start_at(&mut self, at: StartAt) {
        let reads_stream = self.sources().any(|source| source.kind == Kind::Stream);
        for step in &mut self.steps {
            if let Operation::Read { source, start } = &mut step.operation {
                let is_whole = at == StartAt::Earliest || (reads_stream && source.kind == Kind::Table);
                *start = if is_whole { Start::Earliest } else { Start::Latest };
            }
        }
        self.start_time = at.time(Timestamp::now());
    }

    /// Whether it is that of a [`CompoundPull`](crate::CompoundPull).
    pub fn is_compound_pull(&self) -> bool {
        matches!(self.steps[0].operation, Operation::Pull(_))
    }

    pub fn result(&self) -> &Step {
        self.steps.last().expect("a plan has at least its read step")
    }

    /// The step that takes the rows of `id`, and the position of `id` among its inputs.
    pub fn consumer(&self, id: StepId) -> Option<(StepId, usize)> {
        let mut steps = self.steps.iter().enumerate();
        steps.find_map(|(consumer, step)| Some((consumer, step.inputs.iter().position(|&input| input == id)?)))
    }

    /// The step under which the runtime counts the rows that leave `id`. A write step has a count of its own only
    /// after a branch.
    pub fn counted_at(&self, id: StepId) -> StepId {
        match (&self.steps[id].operation, &self.steps[id].inputs[..]) {
            (Operation::Write { .. }, &[input]) if !matches!(self.steps[input].operation, Operation::Branch { .. }) => {
                input
            }
            _ => id,
        }
    }

    /// Whether the changes that leave `id` are those of a session aggregate, at most filtered and projected.
    pub fn is_of_sessions(&self, id: StepId) -> bool {
        let Step { inputs, operation, .. } = &self.steps[id];
        match operation {
            Operation::Filter { .. } | Operation::Project { .. } => self.is_of_sessions(inputs[0]),
            Operation::Aggregate { window: Some(window), .. } => matches!(window.shape, WindowShape::Session { .. }),
            _ => false,
        }
    }

    /// For each column that a client gets, the part of the key that it shows. Empty for a persistent query.
    pub fn delivered_key_parts(&self) -> &[Option<KeyPart>] {
        match &self.result().operation {
            Operation::Deliver { from_key } => from_key,
            _ => &[],
        }
    }

    /// For each column of a read step, whether the query needs it decoded.
    pub fn used_columns(&self, read: StepId) -> Vec<bool> {
        let expressions = self.steps.iter().flat_map(|step| step.operation.expressions());
        let named: HashSet<&str> = expressions.flat_map(Expr::descendants).filter_map(column_name).collect();
        // Stored rows are whole, so that a query that replaces this one finds any column in them.
        let is_stored_by = |(next, _): (StepId, _)| matches!(self.steps[next].operation, Operation::Materialize { .. });
        let stored = self.consumer(read).is_some_and(is_stored_by);
        // An aggregate of joined tables may have to tell their rows apart, to take back what each brought.
        let is_grouped =
            |step: &Step| matches!(step.operation, Operation::GroupBy { .. }) && step.output.kind == Kind::Table;
        let Shape { columns, key, .. } = self.shape(read);
        let key = if self.steps.iter().any(is_grouped) { &key[..] } else { &[] };
        columns.iter().map(|column| stored || named.contains(column.name.as_str()) || key.contains(column)).collect()
    }

    /// The step that holds the table whose changes reach `id`, if its rows can change.
    pub fn holder_before(&self, id: StepId) -> Option<StepId> {
        let &input = self.steps[id].inputs.first().filter(|&&input| self.shape(input).kind == Kind::Table)?;
        match &self.steps[input].operation {
            Operation::Filter { .. }
            | Operation::Project { .. }
            | Operation::GroupBy { .. }
            | Operation::Repartition { .. } => self.holder_before(input),
            operation => (operation.holds_table() && !self.is_final(input)).then_some(input),
        }
    }

    /// The steps that `CREATE OR REPLACE` keeps. Filters and projections may come and go.
    pub fn lasting_steps(&self) -> impl Iterator<Item = (StepId, &Step)> {
        let steps = self.steps.iter().enumerate();
        steps.filter(|(_, step)| !matches!(step.operation, Operation::Filter { .. } | Operation::Project { .. }))
    }

    /// Puts a step that keeps the rows' shape between `id` and what takes its rows.
    pub(crate) fn insert_after(&mut self, id: StepId, operation: Operation) {
        let inputs = self.steps.iter_mut().flat_map(|step| &mut step.inputs);
        inputs.filter(|input| **input >= id).for_each(|input| *input += 1);
        self.steps.insert(
            id + 1,
            Step { inputs: vec![id], operation, output: self.shape(id).clone(), state: StateIds::default() },
        );
    }

    pub(crate) fn push(&mut self, inputs: &[StepId], operation: Operation, output: Shape) -> StepId {
        self.steps.push(Step { inputs: inputs.to_vec(), operation, output, state: StateIds::default() });
        self.steps.len() - 1
    }

    /// Adds a step whose output is its input's, as changed by `reshape`.
    pub(crate) fn then(&mut self, input: StepId, operation: Operation, reshape: impl FnOnce(&mut Shape)) -> StepId {
        let mut output = self.shape(input).clone();
        reshape(&mut output);
        self.push(&[input], operation, output)
    }

    pub(crate) fn materialize(&mut self, table: StepId) -> StepId {
        let shape = self.shape(table);
        let operation = match shape.window {
            None => Operation::Materialize { ttl: None },
            Some(_) => Operation::MaterializeWindows { kept_for: shape.windows_kept_for() },
        };
        self.then(table, operation, |_| {})
    }

    /// Whether each row of this table comes once and stays, as the results of `EMIT FINAL` do.
    pub(crate) fn is_final(&self, table: StepId) -> bool {
        let Step { inputs, operation, .. } = &self.steps[table];
        match operation {
            Operation::Aggregate { window: Some(window), .. } => window.emit == crate::Emit::Final,
            Operation::Subquery | Operation::Project { .. } | Operation::Filter { .. } => self.is_final(inputs[0]),
            _ => false,
        }
    }

    /// Adds the steps of `other`, and returns its result.
    pub(crate) fn splice(&mut self, other: &QueryPlan) -> StepId {
        let offset = self.steps.len();
        let moved = |step: &Step| Step { inputs: step.inputs.iter().map(|id| id + offset).collect(), ..step.clone() };
        self.steps.extend(other.steps.iter().map(moved));
        self.steps.len() - 1
    }

    pub fn shape(&self, id: StepId) -> &Shape {
        &self.steps[id].output
    }
}

/// The terms that `AND` joins, whatever the parentheses.
pub(crate) fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    if let ExprKind::And(terms) = &condition.kind {
        terms.iter().flat_map(conjuncts).collect()
    } else {
        vec![condition]
    }
}

/// The name of the column that `expr` is, if it is nothing more.
pub fn column_name(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Column { name, .. } => Some(&name.name),
        _ => None,
    }
}

impl Shape {
    /// How long after its end a window of another query's result is remembered.
    pub(crate) fn windows_kept_for(&self) -> Millis {
        self.open_for.unwrap_or_default().max(Millis::DAY)
    }

    /// The rows of `source`, with `columns` as the query names its [`Source::row_fields`].
    pub(crate) fn of_source(source: &Source, columns: Vec<Field>, partitions: u32) -> Shape {
        let key = columns[source.system_column_count()..][..source.key_fields().len()].to_vec();
        Shape { kind: source.kind, key, window: source.window, open_for: None, columns, partitions }
    }
}
