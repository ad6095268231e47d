//! Pull queries on tables: reads the committed state of the query that holds the table.

use std::time::Duration;

use freshet_operators::{Buffers, Cut, Notice, Output, Row, Stage, Stop, Task, Topology};
use freshet_plan::{Operation, PullPlan};
use freshet_state::TaskState;
use freshet_types::{Arena, ArenaVec, Timestamp, Value};

use crate::client::Delivery;
use crate::error::isolated;
use crate::input::slowest;
use crate::persistent::HeldTable;
use crate::{Demand, Result, RowSink, RunningQuery};

const ROWS_BETWEEN_FLUSHES: u64 = 256;
const SLOW_CLIENT_RETRY: Duration = Duration::from_millis(2);

impl RunningQuery {
    /// Sends the rows of a pull query on this query's table to `sink`, and blocks until it has taken them all.
    pub fn pull(&self, pull: &PullPlan, limit: Option<u64>, sink: Box<dyn RowSink>) {
        let mut client = PacedClient { delivery: Delivery::new(&pull.plan, limit, sink), rows: 0 };
        let outcome = isolated(|| look_up(self.table()?, pull, &mut client));
        client.delivery.finish(outcome);
    }
}

fn look_up(table: HeldTable, pull: &PullPlan, client: &mut PacedClient) -> Result<()> {
    client.delivery.check_limit()?;
    let pull_stage = Topology::compile(&pull.plan, Cut::Never)?.stages.remove(0);
    let mut rows = TableRows {
        stage: &pull_stage,
        state: TaskState::open(&pull_stage.layout, table.partitions[0].clone())?,
        client,
        is_source_row: !matches!(table.plan.result().operation, Operation::Write { .. }),
        buffers: Buffers::default(),
        arena: Arena::new(),
    };
    let states = table.partitions.iter().map(|keyspace| TaskState::open(table.layout, keyspace.clone()));
    let mut states = states.collect::<Result<Vec<_>, _>>()?;
    let (mut arena, mut buffers) = (Arena::new(), Buffers::default());
    let mut emit = |lookup| {
        // Whoever wrote the source topic chose where each key lives, so every partition is asked.
        states.iter_mut().try_for_each(|state| {
            arena.reset();
            let horizon = slowest(&table.senders, state);
            table.stage.emit_table(
                lookup,
                &arena,
                &mut Task { state, output: &mut rows, buffers: &mut buffers, horizon },
            )
        })
    };
    Ok(pull.lookups.iter().try_for_each(&mut emit)?)
}

/// Takes the rows that leave the holding query, and feeds them to the pull query as if read from the table's topic.
struct TableRows<'a> {
    stage: &'a Stage,
    state: TaskState,
    client: &'a mut PacedClient,
    /// A `SOURCE` table is stored as it was read, system columns included.
    is_source_row: bool,
    buffers: Buffers,
    arena: Arena,
}

impl Output for TableRows<'_> {
    fn write(&mut self, _: usize, row: &Row) -> Result<(), Stop> {
        self.arena.reset();
        let mut values = ArenaVec::new_in(&self.arena);
        if !self.is_source_row {
            values.extend([Value::BigInt(row.time.0), Value::Null, Value::Null]);
            values.extend(row.window.iter().flat_map(|window| [window.start.0, window.end.0].map(Value::BigInt)));
            values.extend(row.key.unwrap_or_default());
        }
        values.extend(row.values.unwrap_or_default());
        let (state, buffers) = (&mut self.state, &mut self.buffers);
        let task = &mut Task { state, output: self.client, buffers, horizon: Timestamp::MAX };
        self.stage.process(0, Row { values: Some(&values), ..*row }, &self.arena, task)
    }

    /// The holding query has reported these when it stored the row.
    fn notice(&mut self, _: Notice) {}
}

/// Delivers no faster than the client reads.
struct PacedClient {
    delivery: Delivery,
    rows: u64,
}

impl Output for PacedClient {
    fn write(&mut self, _: usize, row: &Row) -> Result<(), Stop> {
        self.delivery.deliver(row)?;
        self.rows += 1;
        while self.rows.is_multiple_of(ROWS_BETWEEN_FLUSHES) {
            match self.delivery.sink.flush() {
                Demand::More => break,
                Demand::Later => std::thread::sleep(SLOW_CLIENT_RETRY),
                Demand::Never => return Err(Stop::Enough),
            }
        }
        Ok(())
    }

    fn notice(&mut self, notice: Notice) {
        if let Notice::ExpressionFailed(error) = notice {
            tracing::debug!("a pull query's expression failed: {error}");
        }
    }
}
