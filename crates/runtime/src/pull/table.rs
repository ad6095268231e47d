//! Reads a table from the committed state of the query that holds it.

use freshet_operators::{Buffers, Notice, Output, Row, Stage, Stop, Task};
use freshet_plan::{Lookup, Operation};
use freshet_state::TaskState;
use freshet_types::{Arena, ArenaVec, Timestamp, Value};

use crate::Result;
use crate::input::slowest;
use crate::persistent::HeldTable;

/// Takes the rows that `lookups` find through the pull query's `stage`.
pub(super) fn read(table: HeldTable, stage: &Stage, lookups: &[Lookup], output: &mut dyn Output) -> Result<()> {
    let mut rows = TableRows {
        stage,
        state: TaskState::open(&stage.layout, table.partitions[0].clone())?,
        output,
        is_source_row: !matches!(table.plan.result().operation, Operation::Write { .. }),
        buffers: Buffers::default(),
        arena: Arena::new(),
    };
    let (mut arena, buffers) = (Arena::new(), &mut Buffers::default());
    // Whoever wrote the source topic chose where each key lives, so every partition is asked.
    for keyspace in table.partitions {
        let state = &mut TaskState::open(table.layout, keyspace)?;
        let horizon = slowest(&table.senders, state);
        for lookup in lookups {
            arena.reset();
            table.stage.emit_table(lookup, &arena, &mut Task { state, output: &mut rows, buffers, horizon })?;
        }
    }
    Ok(())
}

/// Takes the rows that leave the holding query, and feeds them to the pull query as if read from the table's topic.
struct TableRows<'a> {
    stage: &'a Stage,
    state: TaskState,
    output: &'a mut dyn Output,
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
        let task = &mut Task { state, output: self.output, buffers, horizon: Timestamp::MAX };
        self.stage.process(0, Row { values: Some(&values), ..*row }, &self.arena, task)
    }

    /// The holding query has reported these when it stored the row.
    fn notice(&mut self, _: Notice) {}
}
