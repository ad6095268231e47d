//! Reads a table from the committed state of the query that holds it.

use freshet_formats::{Format, Formats};
use freshet_operators::{Buffers, Notice, Output, Row, Stage, Stop, Task};
use freshet_plan::{Column, Keys, Lookup, Operation, Role};
use freshet_state::{Layout, TaskState};
use freshet_types::{Arena, ArenaVec, SqlType, Timestamp, Value};

use super::home::likely_partition;
use crate::Result;
use crate::input::slowest;
use crate::persistent::HeldTable;

/// Takes the rows that `lookups` find through the pull query's `stage`.
pub(super) fn read(
    table: &HeldTable,
    stage: &Stage,
    lookups: &[Lookup],
    formats: &Formats,
    output: &mut dyn Output,
) -> Result<()> {
    let mut rows = TableRows {
        stage,
        state: TaskState::open(&stage.layout, table.partitions[0].clone())?,
        output,
        count: 0,
        is_source_row: !matches!(table.plan.result().operation, Operation::Write { .. }),
        for_nulls: stand_ins_for_null(&table.plan.result().operation),
        buffers: Buffers::default(),
        arena: Arena::new(),
    };
    let (mut arena, buffers) = (Arena::new(), &mut Buffers::default());
    // Stored rows are read from the keyspace. Only stream time, which hides old windows, needs the registers loaded.
    let layout = if table.stage.follows_time { table.layout } else { &Layout::default() };
    let mut states: Vec<Option<TaskState>> = table.partitions.iter().map(|_| None).collect();
    for lookup in lookups {
        arena.reset();
        let key = if let Keys::One(key) = &lookup.keys { Some(key) } else { None };
        let home = key.and_then(|key| likely_partition(table, key, formats, &arena)).map(|home| home.0 as usize);
        let found_before = rows.count;
        for partition in home.into_iter().chain((0..states.len()).filter(|&other| Some(other) != home)) {
            let state = match &mut states[partition] {
                Some(state) => state,
                none => none.insert(TaskState::open(layout, table.partitions[partition].clone())?),
            };
            let horizon = slowest(&table.senders, state);
            table.stage.emit_table(lookup, &arena, &mut Task { state, output: &mut rows, buffers, horizon })?;
            if Some(partition) == home && rows.count > found_before {
                break;
            }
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
    count: u64,
    /// A `SOURCE` table is stored as it was read, system columns included.
    is_source_row: bool,
    /// What the topic has for a null in each value column. Empty when it has nulls.
    for_nulls: Vec<Value<'static>>,
    buffers: Buffers,
    arena: Arena,
}

impl Output for TableRows<'_> {
    fn write(&mut self, _: usize, row: &Row) -> Result<(), Stop> {
        self.count += 1;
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
