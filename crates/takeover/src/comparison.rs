//! Holds an imported table against the last values in a topic of ksqlDB's. Both are kept on disk, side by side.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use freshet_formats::Formats;
use freshet_log::Record;
use freshet_operators::Row;
use freshet_plan::{Operation, Source, WindowType};
use freshet_runtime::{RecordDecoder, RecordEncoder};
use freshet_sql::{Expr, ExprKind};
use freshet_state::{KeyedId, Keyspace, Layout, Scan, TaskState};
use freshet_types::codec::{Corrupt, read_row, write_row};
use freshet_types::key_codec::{read_i64, read_key, write_i64, write_key};
use freshet_types::{Arena, Millis, Offset, PartitionId, Timestamp, Value, Window};

use crate::ksqldb::Step;
use crate::state::{shown_key, shown_value};
use crate::{Obstacle, Query, Result};

/// The last byte of an entry's key.
const OURS: u8 = 0;
const THEIRS: u8 = 1;
const SAVE_AT_BYTES: usize = 16 << 20;

pub(crate) struct Comparison {
    /// The table whose topic is the witness.
    pub table: Arc<Source>,
    pub rules: Rules,
    state: TaskState,
    rows: KeyedId,
    decoder: RecordDecoder,
    /// Writes an imported row as the topic would have it. A format may lose the difference between NULL and zero.
    encoder: Option<RecordEncoder>,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// Which differences count.
#[derive(Default)]
pub(crate) struct Rules {
    /// For each value column, whether it does. With none, only the keys are compared.
    columns: Vec<bool>,
    /// A key that only the topic has is no fault.
    pub allows_missing: bool,
    /// Nor is one that only the state has.
    pub allows_extra: bool,
    /// ksqlDB's average of no values is 0, and Freshet's is NULL.
    takes_zero_for_null: bool,
    /// How long a window is kept. One that has expired by `stream_time` is not compared.
    retention: Millis,
    pub stream_time: Option<Timestamp>,
    /// The keys whose results are still to be written.
    pub unfinished: HashSet<Vec<u8>>,
}

impl Rules {
    /// For the result of `query`. What was written before a `CREATE OR REPLACE` follows the earlier plan.
    pub fn of_result(query: &Query, table: &Source) -> Rules {
        let plan = &query.planned.plan;
        let filters =
            |steps: &Step| Vec::from_iter(steps.all().into_iter().filter_map(|it| it.filter_expression.clone()));
        let item = |steps: &Step, name: &str| {
            let select = steps.source.as_deref()?;
            select.selected().iter().position(|it| it.name == name).map(|at| select.select_expressions[at].clone())
        };
        let is_unchanged = |same: &dyn Fn(&Step, &Step) -> bool| {
            query.steps.iter().all(|now| query.earlier.iter().all(|then| same(now, then)))
        };
        let has_other_filter = !is_unchanged(&|now, then| filters(now) == filters(then));

        let is_volatile_filter = plan.steps.iter().any(|step| {
            matches!(&step.operation, Operation::Filter { condition, .. } if step.output.kind == table.kind && freshet_expr::is_volatile(condition, &step.output.columns))
        });
        let (mut columns, mut rules) = (Vec::new(), Rules::default());
        for step in &plan.steps {
            match &step.operation {
                Operation::Project { expressions } => {
                    let input = &plan.shape(step.inputs[0]).columns;
                    // The two engines estimate a distinct count differently, and ksqlDB's STDDEV_SAMP is the variance.
                    let differs = |part: &Expr| matches!(&part.kind, ExprKind::Column { name, .. } if ["COUNT_DISTINCT(", "STDDEV_SAMP("].iter().any(|it| name.name.starts_with(it)));
                    let is_compared =
                        |expr: &Expr| !freshet_expr::is_volatile(expr, input) && !expr.descendants().any(differs);
                    columns = expressions.iter().map(is_compared).collect();
                }
                Operation::Aggregate { calls, window, .. } => {
                    rules.retention = window.map(|window| window.retention).unwrap_or_default();
                    let mut names = calls.iter().map(ToString::to_string);
                    rules.takes_zero_for_null =
                        names.any(|call| call.starts_with("AVG(") || call.starts_with("STDDEV_"));
                }
                _ => {}
            }
        }
        for (is_compared, field) in columns.iter_mut().zip(table.value_fields()) {
            *is_compared &= is_unchanged(&|now, then| item(now, &field.name) == item(then, &field.name));
        }
        let keys_may_differ = has_other_filter || is_volatile_filter;
        Rules { columns, allows_missing: keys_may_differ, allows_extra: keys_may_differ, ..rules }
    }

    /// For a table that is read. Compaction may have taken rows out of its topic, or left later ones.
    pub fn of_source() -> Rules {
        Rules { allows_extra: true, ..Rules::default() }
    }

    fn has_expired(&self, window: Window, kind: Option<WindowType>) -> bool {
        let kept_from = if kind == Some(WindowType::Session) { window.end } else { window.start };
        self.stream_time.is_some_and(|now| kept_from + self.retention <= now)
    }
}

impl Comparison {
    /// Schemas are registered with `formats`, which should be a draft.
    pub fn new(table: &Arc<Source>, rules: Rules, keyspace: Keyspace, formats: &Formats) -> Result<Comparison> {
        let (mut layout, table) = (Layout::default(), table.clone());
        let (rows, state) = (layout.add_keyed(1), TaskState::resume(&layout, keyspace, Vec::new())?);
        // A result's time is its record's, whatever its column says.
        let untimed = Source { timestamp: None, ..Source::clone(&table) };
        let is_result = !rules.columns.is_empty();
        let decoder = RecordDecoder::new(
            if is_result { &untimed } else { &table },
            &vec![true; table.row_fields().len()],
            formats,
        )?;
        let encoder = is_result.then(|| RecordEncoder::new(&untimed, formats)).transpose()?;
        Ok(Comparison { table, rules, state, rows, decoder, encoder, key: Vec::new(), value: Vec::new() })
    }

    /// Notes a change of the imported table.
    pub fn note_ours(&mut self, row: &Row) {
        self.put(row, OURS);
    }

    /// Notes a record of the topic, and returns its row. One that cannot be read is passed over, as ksqlDB does.
    pub fn note_theirs<'a>(&mut self, record: &Record<'a>, arena: &'a Arena) -> Result<Option<Row<'a>>> {
        let row = self.decode(record, arena)?;
        row.iter().for_each(|row| self.put(row, THEIRS));
        Ok(row)
    }

    pub fn save_if_due(&mut self) -> Result<()> {
        if self.state.changed_bytes() >= SAVE_AT_BYTES { Ok(self.state.save(Offset(0))?) } else { Ok(()) }
    }

    /// With `only_missing`, it looks only for a key that the state lacks.
    pub fn first_difference(&mut self, only_missing: bool) -> Result<Option<Obstacle>> {
        self.state.save(Offset(0))?;
        let (rows, mut arena, mut found) = (self.state.keyspace().keyed(self.rows), Arena::new(), Ok(None));
        let mut judge = |key: &[u8], ours: Option<&[u8]>, theirs: Option<&[u8]>| {
            if ours != theirs && !(only_missing && ours.is_some()) {
                arena.reset();
                found = self.difference(key, ours, theirs, &arena);
            }
            if matches!(found, Ok(None)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        // Our entry of a key comes right before theirs.
        let (mut last_key, mut last_value, mut is_unpaired) = (Vec::new(), Vec::new(), false);
        rows.scan(b"", b"", &mut |entry, value| {
            let (&side, key) = entry.split_last().expect("each key ends in its side");
            let was_unpaired = std::mem::take(&mut is_unpaired);
            if was_unpaired && last_key == key {
                return judge(key, Some(&last_value), Some(value));
            } else if was_unpaired {
                judge(&last_key, Some(&last_value), None)?;
            }
            if side == THEIRS {
                return judge(key, None, Some(value));
            }
            key.clone_into(&mut last_key);
            value.clone_into(&mut last_value);
            is_unpaired = true;
            ControlFlow::Continue(())
        })?;
        if is_unpaired {
            _ = judge(&last_key, Some(&last_value), None);
        }
        found
    }

    fn put(&mut self, row: &Row, side: u8) {
        let Some(key) = row.key.filter(|key| !matches!(key, [Value::Null])) else { return };
        self.key.clear();
        write_key(key, &mut self.key);
        row.window.iter().flat_map(|it| [it.start, it.end]).for_each(|time| write_i64(time.0, &mut self.key));
        self.key.push(side);
        self.value.clear();
        row.values.iter().filter(|_| self.encoder.is_some()).for_each(|values| write_row(values, &mut self.value));
        self.state.keyed(self.rows).put(&self.key, row.values.map(|_| &self.value[..]));
    }

    /// Its values are the table's value columns, if those are compared.
    fn decode<'a>(&mut self, record: &Record<'a>, arena: &'a Arena) -> Result<Option<Row<'a>>> {
        match self.decoder.decode(record, PartitionId(0), Offset(0), arena) {
            Ok(row) => {
                Ok(Some(Row { values: row.values.map(|all| &all[all.len() - self.rules.columns.len()..]), ..row }))
            }
            Err(rejected) if rejected.cause.is_some() => Ok(None),
            Err(unavailable) => Err(crate::Error::invalid(unavailable.problem)),
        }
    }

    fn difference(
        &mut self,
        entry: &[u8],
        ours: Option<&[u8]>,
        theirs: Option<&[u8]>,
        arena: &Arena,
    ) -> Result<Option<Obstacle>> {
        let corrupt = |error: Corrupt| freshet_state::Error::from(error);
        let mut rest = entry;
        let key = read_key(&mut rest, arena).map_err(corrupt)?;
        if self.rules.unfinished.contains(&entry[..entry.len() - rest.len()]) {
            return Ok(None);
        }
        let mut time = || read_i64(&mut rest).ok().map(Timestamp);
        let window = time().zip(time()).map(|(start, end)| Window { start, end });
        if window.is_some_and(|window| self.rules.has_expired(window, self.table.window)) {
            return Ok(None);
        }
        let (row, table) = (Row { window, ..Row::new(Some(key), Timestamp(1), None) }, self.table.clone());
        let (topic, key) = (&table.topic, || shown_key(&row, &table));
        let (mut ours, mut theirs) = match (ours, theirs) {
            (Some(ours), Some(theirs)) => (ours, theirs),
            (None, _) if !self.rules.allows_missing => {
                return Ok(Some(format!("the key {} is in {topic}, but not in its state", key())));
            }
            (_, None) if !self.rules.allows_extra => {
                return Ok(Some(format!("the key {} is in its state, but not in {topic}", key())));
            }
            _ => return Ok(None),
        };
        let (ours, theirs) =
            (&*read_row(&mut ours, arena).map_err(corrupt)?, &*read_row(&mut theirs, arena).map_err(corrupt)?);
        let ours = self.as_written(Row { values: Some(ours), ..row }, arena)?.unwrap_or(ours);
        let is_same = |ours: &Value, theirs: &Value| match (*ours, *theirs) {
            // The order of the rows decides a sum's last digits.
            (Value::Double(a), Value::Double(b)) => ours == theirs || (a - b).abs() <= 1e-9 * a.abs().max(b.abs()),
            (Value::Null, Value::Double(0.0)) => self.rules.takes_zero_for_null,
            _ => ours == theirs,
        };
        let differing = (0..ours.len()).find(|&at| self.rules.columns[at] && !is_same(&ours[at], &theirs[at]));
        Ok(differing.map(|at| {
            let field = &table.value_fields()[at];
            let [ours, theirs] = [ours[at], theirs[at]].map(|value| shown_value(&value, field));
            format!("the key {} has {} = {ours} in its state, and {theirs} in {topic}", key(), field.name)
        }))
    }

    fn as_written<'a>(&mut self, row: Row, arena: &'a Arena) -> Result<Option<&'a [Value<'a>]>> {
        let Some(Ok(encoded)) = self.encoder.as_mut().map(|encoder| encoder.encode(&row)) else { return Ok(None) };
        let [key, value] =
            [encoded.record.key, encoded.record.value].map(|it| it.map(|it| &*arena.alloc_slice_copy(it)));
        let record = Record { key, value, timestamp: Some(row.time), ..Record::default() };
        Ok(self.decode(&record, arena)?.and_then(|row| row.values))
    }
}
