//! Reads a table from the committed state of the query that holds it.

use freshet_formats::Format;
use freshet_operators::{Buffers, Notice, Output, Row, Stage, Stop, Task};
use freshet_plan::{Column, Lookup, Operation, Role};
use freshet_state::TaskState;
use freshet_types::{Arena, ArenaVec, SqlType, Timestamp, Value};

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
        for_nulls: stand_ins_for_null(&table.plan.result().operation),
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

/// Plain Protobuf has no null scalar, list or map: a reader of the topic finds the type's zero, and so must a pull query.
fn stand_ins_for_null(last_step: &Operation) -> Vec<Value<'static>> {
    let Operation::Write { target } = last_step else { return Vec::new() };
    let encoding = &target.value_encoding;
    if !matches!(encoding.format, Format::Protobuf | Format::ProtobufNoSr)
        || encoding.nullable.is_some()
        || encoding.schema_id.is_some()
    {
        return Vec::new();
    }
    let zero = |column: &Column| match column.field.ty {
        SqlType::Boolean => Value::Boolean(false),
        SqlType::Int => Value::Int(0),
        SqlType::BigInt => Value::BigInt(0),
        SqlType::Double => Value::Double(0.0),
        SqlType::String => Value::String(""),
        SqlType::Bytes => Value::Bytes(&[]),
        SqlType::Array(_) => Value::Array(&[]),
        SqlType::Map(..) => Value::Map(&[]),
        _ => Value::Null,
    };
    target.columns.iter().filter(|column| column.role == Role::Value).map(zero).collect()
}

/// Takes the rows that leave the holding query, and feeds them to the pull query as if read from the table's topic.
struct TableRows<'a> {
    stage: &'a Stage,
    state: TaskState,
    output: &'a mut dyn Output,
    /// A `SOURCE` table is stored as it was read, system columns included.
    is_source_row: bool,
    /// What the topic has for a null in each value column. Empty when it has nulls.
    for_nulls: Vec<Value<'static>>,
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
        let first_value = values.len();
        values.extend(row.values.unwrap_or_default());
        for (value, stand_in) in
            values[first_value..].iter_mut().zip(&self.for_nulls).filter(|(value, _)| value.is_null())
        {
            *value = *stand_in;
        }
        let (state, buffers) = (&mut self.state, &mut self.buffers);
        let task = &mut Task { state, output: self.output, buffers, horizon: Timestamp::MAX };
        self.stage.process(0, Row { values: Some(&values), ..*row }, &self.arena, task)
    }

    /// The holding query has reported these when it stored the row.
    fn notice(&mut self, _: Notice) {}
}
