//! Reads a table from the committed state of the query that holds it.

use freshet_formats::Format;
use freshet_operators::{Buffers, Notice, Output, Row, Stage, Stop, Task, TimeLimits};
use freshet_plan::{Column, Lookup, Operation, Role};
use freshet_state::{Keyspace, Layout, TaskState};
use freshet_types::{Arena, ArenaVec, PartitionId, SqlType, Timestamp, Value};

use super::pace::Pace;
use crate::Result;
use crate::persistent::TableStage;

/// Takes the rows that lookups find through a pull query's stage.
pub(super) struct TableReader<'a> {
    table: TableStage<'a>,
    rows: TableRows<'a>,
    opened: Vec<(PartitionId, TaskState)>,
    buffers: Buffers,
    arena: Arena,
}

impl<'a> TableReader<'a> {
    /// `any` is the keyspace of some partition.
    pub fn new(
        table: TableStage<'a>,
        stage: &'a Stage,
        any: &Keyspace,
        output: &'a mut dyn Output,
        pace: Pace<'a>,
    ) -> Result<Self> {
        let last_step = &table.plan.result().operation;
        let rows = TableRows {
            stage,
            state: TaskState::open(&stage.layout, any.clone())?,
            output,
            count: 0,
            closed_until: None,
            pace,
            is_source_row: !matches!(last_step, Operation::Write { .. }),
            for_nulls: stand_ins_for_null(last_step),
            buffers: Buffers::default(),
            arena: Arena::new(),
        };
        Ok(TableReader { table, rows, opened: Vec::new(), buffers: Buffers::default(), arena: Arena::new() })
    }

    /// True if the partition has a row for `lookup`, whatever the query's filter makes of it.
    pub fn read(&mut self, lookup: &Lookup, partition: PartitionId, keyspace: &Keyspace) -> Result<bool> {
        let (stage, found_before) = (self.table.stage, self.rows.count);
        let position = match self.opened.iter().position(|(opened, _)| *opened == partition) {
            Some(position) => position,
            None => {
                // Stored rows are read from the keyspace. Only stream time, which hides old windows, needs the registers.
                let layout = if stage.operators.has_stream_time { &stage.layout } else { &Layout::default() };
                self.opened.push((partition, TaskState::open(layout, keyspace.clone())?));
                self.opened.len() - 1
            }
        };
        let state = &mut self.opened[position].1;
        let time = stage.operators.time.as_ref().filter(|_| stage.operators.has_stream_time);
        let limits =
            TimeLimits { horizon: time.map_or(Timestamp::MAX, |time| time.reached(state)), ..TimeLimits::NONE };
        self.arena.reset();
        let buffers = &mut self.buffers;
        self.rows.closed_until =
            stage.operators.closed_until(&mut Task { state, output: &mut self.rows, buffers, limits });
        let task = &mut Task { state, output: &mut self.rows, buffers, limits };
        stage.operators.emit_table(lookup, &self.arena, task)?;
        Ok(self.rows.count > found_before)
    }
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
    /// Of the partition that is being read.
    closed_until: Option<Timestamp>,
    pace: Pace<'a>,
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
        self.pace.step();
        self.output.pause(&mut self.state)?;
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
        // WINDOWCLOSED comes last.
        values.extend(
            row.window.map(|window| self.closed_until.map_or(Value::Null, |until| Value::Boolean(window.end <= until))),
        );
        let (state, buffers) = (&mut self.state, &mut self.buffers);
        let task = &mut Task { state, output: self.output, buffers, limits: TimeLimits::NONE };
        self.stage.process(0, Row { values: Some(&values), ..*row }, &self.arena, task)
    }

    /// The holding query has reported these when it stored the row.
    fn notice(&mut self, _: Notice) {}
}
