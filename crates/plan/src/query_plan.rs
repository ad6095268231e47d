//! The plan of a query. The command topic stores these types, so that replay never plans again: add, never rename.

use std::collections::HashSet;
use std::sync::Arc;

use freshet_formats::Encoding;
use freshet_sql::{Expr, ExprKind};
use freshet_types::{Field, Millis};
use serde::{Deserialize, Serialize};

use crate::{Kind, Source, WindowType};

/// A tree of steps, with each step after its inputs. The last one is the result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueryPlan {
    pub steps: Vec<Step>,
}

/// A position in [`QueryPlan::steps`].
pub type StepId = usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// None, one, or for a join the left and the right.
    pub inputs: Vec<StepId>,
    pub operation: Operation,
    pub output: Shape,
}

/// The rows that leave a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub kind: Kind,
    pub key: Vec<Field>,
    pub window: Option<WindowType>,
    /// What the next step's expressions can name.
    pub columns: Vec<Field>,
    pub partitions: u32,
}

/// Expressions name the columns of the step's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    /// Gives rows of [`Source::row_fields`].
    Read {
        source: Arc<Source>,
        start: Start,
    },
    /// Keeps a table's rows, for pull queries and so that each change knows the row that it replaces.
    Materialize,
    Filter {
        condition: Expr,
    },
    Project {
        expressions: Vec<Expr>,
    },
    /// Appends one column for each table function.
    Explode {
        calls: Vec<Expr>,
    },
    /// A record with no value has only its old key to go by: `from_key` are the parts that can be computed from it.
    Rekey {
        key: Vec<Expr>,
        from_key: Vec<Option<Expr>>,
    },
    /// Keys rows for the aggregate that follows, and drops those with a null in the key.
    GroupBy {
        key: Vec<Expr>,
    },
    Repartition {
        placement: Placement,
    },
    /// Gives the key, the window's bounds if it has one, and the results.
    Aggregate {
        calls: Vec<Expr>,
        window: Option<Windowing>,
        limits: CollectLimits,
    },
    /// A join gives the left columns, the right columns, and the key if its output has a column more.
    StreamStreamJoin {
        kind: JoinKind,
        before: Millis,
        after: Millis,
        grace: Option<Millis>,
    },
    StreamTableJoin {
        kind: JoinKind,
    },
    TableTableJoin {
        kind: JoinKind,
    },
    /// The first of a foreign-key join's three steps: sends each left row to the partition of its foreign key.
    ForeignKeySubscribe {
        foreign_key: Expr,
    },
    ForeignKeyJoin {
        kind: JoinKind,
    },
    /// Back on the left row's partition, drops the results that a later change of that row has overtaken.
    ForeignKeyResolve,
    Write {
        target: Arc<Source>,
    },
    /// Sends rows to a client. A deleted row shows only the columns that `from_key` fills.
    Deliver {
        from_key: Vec<Option<KeyPart>>,
    },
}

/// The most entries that `COLLECT_LIST` and `COLLECT_SET` keep for a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectLimits {
    pub list: Option<usize>,
    pub set: Option<usize>,
}

/// Where a new query begins to read a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    Earliest,
    Latest,
}

/// How a key chooses its partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Placement {
    /// As a Java producer places it when it is written so, to meet the records of a topic.
    Encoded(Encoding),
    /// By Freshet's own key bytes, which every type has.
    Internal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Windowing {
    pub shape: WindowShape,
    pub grace: Millis,
    /// How long a window can be pulled: from its start, or from a session's end.
    pub retention: Millis,
    pub emit: Emit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowShape {
    /// Tumbling when `advance` equals `size`.
    Hopping {
        size: Millis,
        advance: Millis,
    },
    Session {
        gap: Millis,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Emit {
    Changes,
    Final,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyPart {
    Column(usize),
    WindowStart,
    WindowEnd,
}

impl QueryPlan {
    /// The streams and tables that it reads, from left to right.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.steps.iter().filter_map(|step| match &step.operation {
            Operation::Read { source, .. } => Some(source),
            _ => None,
        })
    }

    pub fn result(&self) -> &Step {
        self.steps.last().expect("a plan has at least its read step")
    }

    /// The step that takes the rows of `id`, and the position of `id` among its inputs.
    pub fn consumer(&self, id: StepId) -> Option<(StepId, usize)> {
        let mut steps = self.steps.iter().enumerate();
        steps.find_map(|(consumer, step)| Some((consumer, step.inputs.iter().position(|&input| input == id)?)))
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
        let stored = self.consumer(read).is_some_and(|(next, _)| self.steps[next].operation == Operation::Materialize);
        self.steps[read].output.columns.iter().map(|column| stored || named.contains(column.name.as_str())).collect()
    }

    pub(crate) fn push(&mut self, inputs: &[StepId], operation: Operation, output: Shape) -> StepId {
        self.steps.push(Step { inputs: inputs.to_vec(), operation, output });
        self.steps.len() - 1
    }

    /// Adds a step whose output is its input's, as changed by `reshape`.
    pub(crate) fn then(&mut self, input: StepId, operation: Operation, reshape: impl FnOnce(&mut Shape)) -> StepId {
        let mut output = self.shape(input).clone();
        reshape(&mut output);
        self.push(&[input], operation, output)
    }

    pub fn shape(&self, id: StepId) -> &Shape {
        &self.steps[id].output
    }
}

impl Operation {
    pub fn expressions(&self) -> &[Expr] {
        match self {
            Operation::Filter { condition: only } | Operation::ForeignKeySubscribe { foreign_key: only } => {
                std::slice::from_ref(only)
            }
            Operation::Project { expressions: list }
            | Operation::Explode { calls: list }
            | Operation::Rekey { key: list, .. }
            | Operation::GroupBy { key: list }
            | Operation::Aggregate { calls: list, .. } => list,
            _ => &[],
        }
    }
}

impl JoinKind {
    pub fn keeps_left(self) -> bool {
        matches!(self, JoinKind::Left | JoinKind::Full)
    }

    pub fn keeps_right(self) -> bool {
        matches!(self, JoinKind::Right | JoinKind::Full)
    }
}

/// The name of the column that `expr` is, if it is nothing more.
pub(crate) fn column_name(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Column { name, .. } => Some(&name.name),
        _ => None,
    }
}

impl Shape {
    /// The rows of `source`, with `columns` as the query names its [`Source::row_fields`].
    pub(crate) fn of_source(source: &Source, columns: Vec<Field>, partitions: u32) -> Shape {
        let key = columns[source.system_column_count()..][..source.key_fields().len()].to_vec();
        Shape { kind: source.kind, key, window: source.window, columns, partitions }
    }
}
