//! Rows on their way to a client.

use std::time::Instant;

use freshet_log::Waker;
use freshet_operators::{Row, Stop};
use freshet_plan::{KeyPart, Kind, QueryPlan, Shape};
use freshet_state::TaskState;
use freshet_types::Value;

use crate::held_updates::HeldUpdates;
use crate::origin::Origin;
use crate::task::Destination;
use crate::{Skips, Tuning};

/// Takes the rows of a push or pull query. It is called on worker threads, so it must not block.
pub trait RowSink: Send {
    fn push(&mut self, row: ClientRow);

    /// Passes on the rows pushed so far, and says whether more are welcome.
    fn flush(&mut self) -> Demand;

    /// After [`Demand::Later`], it calls `waker` when the client has caught up or gone.
    fn on_demand(&mut self, _waker: Waker) {}

    /// Whether it is given the rows that are deleted from a table.
    fn takes_deletes(&self) -> bool {
        true
    }

    /// A line of `PRINT` that is not a record.
    fn remark(&mut self, _line: &str) {}

    /// A continuation token, from which the query would give exactly the rows after this call.
    fn mark(&mut self, _token: &str) {}

    /// All that the query has left out so far. A query that ends by itself says so once, before its end.
    fn warn(&mut self, _skips: &Skips) {}

    /// The last call. Rows that `flush` could not pass on must still be delivered.
    fn finish(&mut self, end: End);
}

#[derive(Clone, Copy, Debug)]
pub struct ClientRow<'a> {
    /// One for each column of the result.
    pub values: &'a [Value<'a>],
    /// The row was deleted from its table. Only its key columns have values.
    pub deleted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    More,
    /// The client has fallen behind.
    Later,
    /// The client has gone, or has been given up on.
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    LimitReached,
    /// Every row was sent, or the query was stopped.
    Complete,
    Failed(String),
}

/// What is left of a query's `OFFSET` and `LIMIT`.
#[derive(Clone, Copy)]
pub struct Page {
    to_skip: u64,
    rows_left: u64,
}

impl Page {
    pub fn new(offset: u64, limit: Option<u64>) -> Page {
        Page { to_skip: offset, rows_left: limit.unwrap_or(u64::MAX) }
    }

    pub(crate) fn check_limit(&self) -> Result<(), Stop> {
        if self.rows_left == 0 { Err(Stop::Enough) } else { Ok(()) }
    }

    /// Counts a row, and calls `send` unless it is skipped.
    #[inline]
    pub(crate) fn admit(&mut self, send: impl FnOnce()) -> Result<(), Stop> {
        self.check_limit()?;
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return Ok(());
        }
        send();
        self.rows_left -= 1;
        self.check_limit()
    }

    pub(crate) fn end(&self, outcome: crate::Result<()>) -> End {
        match outcome {
            Err(crate::Error::Task(Stop::Enough)) if self.rows_left == 0 => End::LimitReached,
            Ok(()) | Err(crate::Error::Task(Stop::Enough)) => End::Complete,
            Err(error) => End::Failed(error.to_string()),
        }
    }
}

/// The deliver step of a plan.
pub(crate) struct Delivery {
    pub sink: Box<dyn RowSink>,
    pub page: Page,
    from_key: Vec<Option<KeyPart>>,
    is_table: bool,
    shows_deletes: bool,
    needs_key: bool,
    held: Option<HeldUpdates>,
    /// What is left of this turn.
    pub steps_left: u32,
}

impl Delivery {
    pub fn new(plan: &QueryPlan, page: Page, tuning: &Tuning, sink: Box<dyn RowSink>) -> Delivery {
        let Shape { kind, key, .. } = &plan.result().output;
        let (is_table, limit) = (*kind == Kind::Table, tuning.coalesce_bytes);
        Delivery {
            from_key: plan.delivered_key_parts().to_vec(),
            is_table,
            shows_deletes: sink.takes_deletes(),
            // A table's record with no key is no row.
            needs_key: is_table && !key.is_empty(),
            held: (is_table && limit > 0).then(|| HeldUpdates::new(limit, tuning.commit_interval)),
            steps_left: 0,
            sink,
            page,
        }
    }

    /// When the updates that it holds back must be released. `None` when it holds none.
    pub fn due(&self, has_backlog: bool) -> Option<Instant> {
        self.held.as_ref()?.due(has_backlog)
    }

    pub fn release(&mut self) -> Result<(), Stop> {
        let Delivery { held: Some(held), sink, page, shows_deletes, .. } = self else { return Ok(()) };
        held.release(|row| if row.deleted && !*shows_deletes { Ok(()) } else { page.admit(|| sink.push(row)) })
    }

    #[inline]
    fn send(&mut self, row: &Row, shown: ClientRow) -> Result<(), Stop> {
        match self.held.as_mut().map(|held| held.hold(row, shown)) {
            None => self.page.admit(|| self.sink.push(shown)),
            Some(true) => self.release(),
            Some(false) => Ok(()),
        }
    }
}

impl Destination for Delivery {
    fn has_room(&mut self, _: &TaskState) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        self.steps_left > 0
    }

    fn write(&mut self, _: usize, row: &Row, _: &Origin) -> Result<(), Stop> {
        match row.values {
            _ if self.needs_key && row.key.is_none() => Ok(()),
            Some(values) => self.send(row, ClientRow { values, deleted: false }),
            // Even a delete that is not shown takes the place of an update that is held.
            None if self.is_table && (self.shows_deletes || self.held.is_some()) => {
                let value = |part: &Option<KeyPart>| match (*part)? {
                    KeyPart::Column(position) => row.key?.get(position).copied(),
                    KeyPart::WindowStart => Some(Value::BigInt(row.window?.start.0)),
                    KeyPart::WindowEnd => Some(Value::BigInt(row.window?.end.0)),
                };
                let values: Vec<Value> = self.from_key.iter().map(|part| value(part).unwrap_or_default()).collect();
                self.send(row, ClientRow { values: &values, deleted: true })
            }
            // A stream's record with no value is no row, and ksqlDB shows none.
            None => Ok(()),
        }
    }
}
