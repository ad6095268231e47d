//! What one step of a plan does. The command topic stores these types: add, never rename.

use std::sync::Arc;

pub use freshet_expr::{CollectLimits, Rules};
use freshet_formats::Encoding;
use freshet_sql::{Expr, ExprKind, Taking};
use freshet_types::Millis;
use serde::{Deserialize, Serialize};

use crate::{Calendar, Matching, PullStep, Source};

/// Expressions name the columns of the step's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    /// Gives rows of [`Source::row_fields`].
    Read {
        source: Arc<Source>,
        start: Start,
    },
    /// Makes a stream of a table's inserts and updates.
    Changes,
    /// Makes a stream of a table's deletes too, and appends the kind of change and the row before.
    AllChanges,
    /// Puts the system columns and the key before a subquery's values, as if they had been read from a topic.
    Subquery,
    /// Takes the rows of any number of inputs.
    Union,
    /// Keeps a table's rows, for pull queries and so that each change knows the row that it replaces.
    Materialize {
        ttl: Option<Millis>,
    },
    /// The same for a windowed table, whose rows are forgotten this long after their window's end.
    MaterializeWindows {
        kept_for: Millis,
    },
    Filter {
        condition: Expr,
        #[serde(default)]
        history: FilterHistory,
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
    /// Keys rows for the aggregate or ranking that follows, and drops those with a null in the key. Rows keep their
    /// window if its output has one.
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
        ttl: Option<Millis>,
    },
    Deduplicate {
        by: Vec<Expr>,
        within: Millis,
        grace: Millis,
    },
    /// Appends one column for each aggregate or `LAG`, over the rows of the partition so far.
    Running {
        partition_by: Vec<Expr>,
        calls: Vec<Expr>,
        limits: CollectLimits,
        /// With one, only the last of those rows count.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        frame: Option<Frame>,
        /// A partition is forgotten this long after its last row.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ttl: Option<Millis>,
    },
    /// Gives the rows of each partition in order of time. A row waits until stream time is `grace` past it, and one that
    /// is behind those that have been given is late.
    Order {
        partition_by: Vec<Expr>,
        grace: Millis,
        kept_for: Millis,
    },
    /// Gives a row for each match, with the partition as its key.
    Match(Box<Matching>),
    /// Gives a row once for each of its windows, with the bounds appended.
    AssignWindows {
        shape: WindowShape,
    },
    /// Ranks the rows of each key, and appends the rank.
    TopN(Ranking),
    /// A join gives the left columns, the right columns, and the key if its output has more columns. `condition`
    /// names the columns of both sides.
    StreamStreamJoin {
        kind: JoinKind,
        before: Millis,
        after: Millis,
        grace: Option<Millis>,
        /// What partners have in common beside their key: an expression of the left, and one of the right.
        equal: Vec<[Expr; 2]>,
        condition: Option<Expr>,
    },
    StreamTableJoin {
        kind: JoinKind,
        condition: Option<Expr>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        as_of: Option<AsOf>,
    },
    TableTableJoin {
        kind: JoinKind,
        condition: Option<Expr>,
        /// Rows of windowed tables are forgotten this long after their window's end.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kept_for: Option<Millis>,
    },
    /// Has only a left input: each server holds the whole of `table`. With no `key`, every row of it is tried.
    GlobalJoin {
        kind: JoinKind,
        table: Arc<Source>,
        key: Vec<Expr>,
        condition: Option<Expr>,
    },
    /// The first of a foreign-key join's three steps: sends each left row to the partition of its foreign key.
    ForeignKeySubscribe {
        foreign_key: Vec<Expr>,
    },
    ForeignKeyJoin {
        kind: JoinKind,
        condition: Option<Expr>,
    },
    /// Back on the left row's partition, drops the results that a later change of that row has overtaken.
    ForeignKeyResolve,
    /// Holds a table's changes back, and gives the latest for each key this often on the wall clock.
    Throttle {
        every: Millis,
    },
    /// Its input's last columns are conditions, one for each write step after it. A write step more is the `ELSE`.
    Branch {
        taking: Taking,
    },
    Write {
        target: Arc<Source>,
    },
    /// Sends rows to a client. A deleted row shows only the columns that `from_key` fills.
    Deliver {
        from_key: Vec<Option<KeyPart>>,
    },
    #[serde(skip)]
    Pull(PullStep),
}

/// Which version of a table's row a stream's row meets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AsOf {
    /// A `BIGINT` or `TIMESTAMP` of the stream's row.
    pub time: Expr,
    /// How long a version is kept after another has replaced it.
    pub kept_for: Millis,
}

/// The rows before a row that its rolling values cover.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    Rows(u64),
    /// Those whose `position`, a `BIGINT`, is at most `length` below its own.
    Range {
        position: Expr,
        length: i64,
    },
}

/// Whether `CREATE OR REPLACE` has changed a table's filter. Once it has, the filter notes which rows it lets through.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum FilterHistory {
    #[default]
    Unchanged,
    /// Rows that have not changed since were judged by this condition.
    ChangedFrom(Expr),
    /// The first condition made notes too.
    Changed,
}

/// Where a new query begins to read a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    Earliest,
    Latest,
}

/// How a row chooses its partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Placement {
    /// As a Java producer places its key when it is written so, to meet the records of a topic.
    Encoded(Encoding),
    /// By Freshet's own key bytes, which every type has.
    Internal,
    /// By these values, whatever its key.
    By(Vec<Expr>),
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
    Calendar(Calendar),
    Session {
        gap: Millis,
    },
    Sliding {
        size: Millis,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Emit {
    Changes,
    Final,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    /// Each with whether it descends.
    pub order: Vec<(Expr, bool)>,
    pub limit: usize,
    /// For a table, the key that its rows had, which tells an update from a new row.
    pub identity: Option<Vec<Expr>>,
    pub lifetime: Lifetime,
    /// With one, rows that tie share a rank, and a row's place among the ranked ones comes before its rank.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ties: Option<Ties>,
}

/// Whether the rank after a tie skips the places that the tied rows take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ties {
    Rank,
    DenseRank,
}

/// How long the ranks of one key last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lifetime {
    Endless,
    /// From the last row.
    Ttl(Millis),
    /// Both lengths are from the window's end.
    Window {
        open_for: Millis,
        kept_for: Millis,
        emit: Emit,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyPart {
    Column(usize),
    WindowStart,
    WindowEnd,
}

/// Which rows of one input must come in order of time for a step's results to be the same in every run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowOrder {
    #[default]
    Any,
    OfEachKey,
    /// One key's row makes another key expire.
    OfAllKeys,
}

/// The aggregates whose value depends on which row came first.
const BY_ARRIVAL: [&str; 8] = [
    "EARLIEST_BY_OFFSET",
    "LATEST_BY_OFFSET",
    "COLLECT_LIST",
    "COLLECT_SET",
    "ARRAY_AGG",
    "STRING_AGG",
    "MAX_BY",
    "MIN_BY",
];

/// Lists an operation's expressions once, for both shared and mutable borrows.
macro_rules! expressions {
    ($operation:expr, $iter:ident) => {
        match $operation {
            Operation::Filter { condition, .. } => vec![condition],
            Operation::Project { expressions: list }
            | Operation::Explode { calls: list }
            | Operation::Rekey { key: list, .. }
            | Operation::GroupBy { key: list }
            | Operation::Aggregate { calls: list, .. }
            | Operation::Deduplicate { by: list, .. }
            | Operation::Order { partition_by: list, .. }
            | Operation::ForeignKeySubscribe { foreign_key: list } => list.$iter().collect(),
            Operation::Running { partition_by, calls, frame: Some(Frame::Range { position, .. }), .. } => {
                calls.$iter().chain(partition_by).chain([position]).collect()
            }
            Operation::Running { partition_by, calls, .. } => calls.$iter().chain(partition_by).collect(),
            Operation::Pull(step) => step.$iter(),
            Operation::Match(matching) => matching.$iter(),
            Operation::TopN(Ranking { order, identity, .. }) => {
                order.$iter().map(|(expr, _)| expr).chain(identity.$iter().flatten()).collect()
            }
            Operation::StreamStreamJoin { equal, condition, .. } => equal.$iter().flatten().chain(condition).collect(),
            Operation::GlobalJoin { key, condition, .. } => key.$iter().chain(condition).collect(),
            Operation::StreamTableJoin { condition, as_of: Some(AsOf { time, .. }), .. } => {
                condition.$iter().chain([time]).collect()
            }
            Operation::StreamTableJoin { condition, .. }
            | Operation::TableTableJoin { condition, .. }
            | Operation::ForeignKeyJoin { condition, .. } => condition.$iter().collect(),
            _ => Vec::new(),
        }
    };
}

impl Operation {
    /// Without those that only repeat another: a placement's, and a key's for rows with no value.
    pub fn expressions(&self) -> Vec<&Expr> {
        expressions!(self, iter)
    }

    /// With those too.
    pub(crate) fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Operation::Rekey { key, from_key } => key.iter_mut().chain(from_key.iter_mut().flatten()).collect(),
            Operation::Repartition { placement: Placement::By(values) } => values.iter_mut().collect(),
            other => expressions!(other, iter_mut),
        }
    }

    /// It stores the rows of the table that leaves it, so that they can be pulled.
    pub fn holds_table(&self) -> bool {
        matches!(
            self,
            Operation::Aggregate { .. }
                | Operation::Materialize { .. }
                | Operation::MaterializeWindows { .. }
                | Operation::TopN(_)
        )
    }

    /// Its results depend on stream time, or on the order of its inputs in time.
    pub fn follows_time(&self) -> bool {
        match self {
            Operation::Aggregate { window, ttl, .. } => window.is_some() || ttl.is_some(),
            Operation::Materialize { ttl } | Operation::Running { ttl, .. } => ttl.is_some(),
            Operation::TopN(ranking) => ranking.lifetime != Lifetime::Endless,
            Operation::TableTableJoin { kept_for, .. } => kept_for.is_some(),
            Operation::Order { .. }
            | Operation::Match(_)
            | Operation::MaterializeWindows { .. }
            | Operation::Deduplicate { .. }
            | Operation::Union
            | Operation::StreamStreamJoin { .. }
            | Operation::StreamTableJoin { .. } => true,
            _ => false,
        }
    }

    pub fn row_order(&self) -> RowOrder {
        let keeps_arrivals = |call: &Expr| matches!(&call.kind, ExprKind::Call { name, .. } if BY_ARRIVAL.contains(&&*name.name.to_uppercase()));
        match self {
            Operation::Aggregate { ttl: Some(_), .. }
            | Operation::Materialize { ttl: Some(_) }
            | Operation::Running { ttl: Some(_), .. }
            | Operation::Order { .. }
            | Operation::TopN(Ranking { lifetime: Lifetime::Ttl(_), .. }) => RowOrder::OfAllKeys,
            Operation::Aggregate { calls, .. } if calls.iter().any(keeps_arrivals) => RowOrder::OfEachKey,
            Operation::Deduplicate { .. } | Operation::Running { .. } => RowOrder::OfEachKey,
            _ => RowOrder::Any,
        }
    }

    /// Its stage must know how far in time its inputs are complete.
    pub fn needs_watermarks(&self) -> bool {
        self.follows_time() || self.row_order() != RowOrder::Any
    }

    /// All the rows of a key must reach one of its tasks.
    pub(crate) fn is_keyed(&self) -> bool {
        self.holds_table()
            || matches!(
                self,
                Operation::Order { .. }
                    | Operation::Deduplicate { .. }
                    | Operation::Running { .. }
                    | Operation::StreamStreamJoin { .. }
                    | Operation::StreamTableJoin { .. }
                    | Operation::TableTableJoin { .. }
                    | Operation::ForeignKeySubscribe { .. }
                    | Operation::ForeignKeyJoin { .. }
            )
    }
}

impl From<freshet_sql::JoinKind> for JoinKind {
    fn from(kind: freshet_sql::JoinKind) -> JoinKind {
        match kind {
            freshet_sql::JoinKind::Inner => JoinKind::Inner,
            freshet_sql::JoinKind::Left => JoinKind::Left,
            freshet_sql::JoinKind::Right => JoinKind::Right,
            freshet_sql::JoinKind::Full => JoinKind::Full,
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

impl WindowShape {
    /// The size of the longest window, or a session's gap.
    pub fn length(self) -> Millis {
        match self {
            WindowShape::Hopping { size, .. } | WindowShape::Sliding { size } => size,
            WindowShape::Calendar(calendar) => calendar.longest(),
            WindowShape::Session { gap } => gap,
        }
    }
}

impl Windowing {
    /// A window takes rows until stream time is this far past its end.
    pub fn open_for(&self) -> Millis {
        match self.shape {
            WindowShape::Hopping { .. } | WindowShape::Calendar(_) => self.grace,
            // These two include their end.
            WindowShape::Sliding { .. } => self.grace + Millis(1),
            WindowShape::Session { gap } => gap + self.grace + Millis(1),
        }
    }
}
