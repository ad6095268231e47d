//! Rows on their way to a client.

use freshet_operators::{Row, Stop};
use freshet_plan::{KeyPart, QueryPlan};
use freshet_types::Value;

/// Takes the rows of a push or pull query. It is called on worker threads, so it must not block.
pub trait RowSink: Send {
    fn push(&mut self, row: ClientRow);

    /// Passes on the rows pushed so far, and says whether more are welcome.
    fn flush(&mut self) -> Demand;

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
    /// The client has fallen behind. `flush` is called again shortly.
    Later,
    /// The client has gone.
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    LimitReached,
    /// Every row was sent, or the query was stopped.
    Complete,
    Failed(String),
}

/// The deliver step of a plan.
pub(crate) struct Delivery {
    pub sink: Box<dyn RowSink>,
    from_key: Vec<Option<KeyPart>>,
    /// What is left of the `LIMIT`.
    rows_left: u64,
}

impl Delivery {
    pub fn new(plan: &QueryPlan, limit: Option<u64>, sink: Box<dyn RowSink>) -> Delivery {
        Delivery { sink, from_key: plan.delivered_key_parts().to_vec(), rows_left: limit.unwrap_or(u64::MAX) }
    }

    pub fn check_limit(&self) -> Result<(), Stop> {
        if self.rows_left == 0 { Err(Stop::Enough) } else { Ok(()) }
    }

    pub fn deliver(&mut self, row: &Row) -> Result<(), Stop> {
        self.check_limit()?;
        match row.values {
            Some(values) => self.sink.push(ClientRow { values, deleted: false }),
            None => {
                let value = |part: &Option<KeyPart>| match (*part)? {
                    KeyPart::Column(position) => row.key?.get(position).copied(),
                    KeyPart::WindowStart => Some(Value::BigInt(row.window?.start.0)),
                    KeyPart::WindowEnd => Some(Value::BigInt(row.window?.end.0)),
                };
                let values: Vec<Value> = self.from_key.iter().map(|part| value(part).unwrap_or_default()).collect();
                self.sink.push(ClientRow { values: &values, deleted: true });
            }
        }
        self.rows_left -= 1;
        self.check_limit()
    }

    pub fn finish(&mut self, outcome: crate::Result<()>) {
        self.sink.finish(match outcome {
            Err(crate::Error::Task(Stop::Enough)) if self.rows_left == 0 => End::LimitReached,
            Ok(()) | Err(crate::Error::Task(Stop::Enough)) => End::Complete,
            Err(error) => End::Failed(error.to_string()),
        });
    }
}
