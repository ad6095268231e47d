//! Which of ksqlDB's topics hold a query's state, and which step of Freshet's plan each is for.

mod aggregates;
mod gaps;
mod inventory;
mod rows;

use freshet_plan::{Source, StepId};

pub(crate) use self::aggregates::Function;
pub use self::rows::FeedReader;
pub(crate) use self::rows::{shown_key, shown_value};
use crate::Obstacle;

#[derive(Default)]
pub struct Inventory {
    pub feeds: Vec<Feed>,
    /// The read steps whose state comes from their sources, by reading those again.
    pub reread: Vec<StepId>,
    /// Why all of its state is built from its sources, if it is.
    pub rebuilt_because: Option<Obstacle>,
    /// Its repartition topics whose rows Freshet cannot finish. They must have been read to their ends.
    pub must_be_drained: Vec<String>,
}

/// One of ksqlDB's internal topics.
pub struct Feed {
    /// Its name, formats and columns.
    pub layout: Source,
    pub holds: Holds,
    pub step: StepId,
    /// For each column of the rows that the step takes, its position in the layout's rows.
    columns: Vec<Option<usize>>,
    /// For each of an aggregate's functions.
    functions: Vec<Function>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holds {
    /// Of a read step.
    TableRows,
    /// Of an aggregate.
    Groups,
    /// Of a stream-stream join.
    Buffer { is_left: bool },
    /// Of an outer join with a grace period: which buffered rows still wait for a partner.
    Unmatched { first_is_left: bool },
    /// Rows that have come as far as the step.
    RowsInFlight,
    /// The same for a table, each with the row that it replaces.
    ChangesInFlight,
}

impl Feed {
    pub fn topic(&self) -> &str {
        &self.layout.topic
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(self.holds, Holds::RowsInFlight | Holds::ChangesInFlight)
    }
}
