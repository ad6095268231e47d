//! Reduces an engine's output, and the right answer, to digests that are equal only if they hold the same rows.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Map, Value};

use crate::Result;
use crate::answers::Extent;
use crate::encoding::{self, Cell, FRAMING_BYTES, Format};
use crate::engine::Engine;
use crate::input::{Record, time_of};
use crate::workload::{Compared, Workload};

/// Every partition has a record this near the input's end, so every engine's clock has passed what is due before it.
const UNCOMPARED_MILLIS: u64 = 5000;

/// Does not depend on the order of rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    pub rows: u64,
    sum: u64,
}

impl Digest {
    fn add(&mut self, hash: u64) {
        (self.rows, self.sum) = (self.rows + 1, self.sum.wrapping_add(hash));
    }
}

#[derive(Clone, Copy)]
struct Row {
    hash: u64,
    due: u64,
}

pub struct Output {
    workload: Workload,
    engine: Engine,
    keeps_every_record: bool,
    records: Vec<Row>,
    by_key: HashMap<u64, Row>,
    /// To show when the output is wrong.
    pub last_record: (Vec<u8>, Vec<u8>),
}

impl Output {
    pub fn new(workload: Workload, engine: Engine) -> Output {
        let keeps_every_record =
            workload.compared == Compared::Stream || (workload.compared, engine) == (Compared::Windows, Engine::Flink);
        // The copy loop's rows have the input's columns, and its latency is not taken.
        let workload =
            Workload { latency_column: workload.latency_column.filter(|_| engine != Engine::CopyLoop), ..workload };
        let last_record = Default::default();
        Output { workload, engine, keeps_every_record, records: Vec::new(), by_key: HashMap::new(), last_record }
    }

    /// Takes the next record of a partition. Returns the time of the event that caused it, if the row tells.
    pub fn accept(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<Option<u64>> {
        let Some(value) = value else {
            if self.keeps_every_record {
                return Err(format!("a stream has a tombstone, for the key {}", key.escape_ascii()).into());
            }
            self.by_key.remove(&hash(key));
            return Ok(None);
        };
        key.clone_into(&mut self.last_record.0);
        value.clone_into(&mut self.last_record.1);
        let columns = match self.workload.format {
            Format::Json => json_columns(value)?,
            _ if !self.engine.uses_schema_ids() => value.to_vec(),
            _ => value.get(FRAMING_BYTES..).ok_or("a value has no schema id")?.to_vec(),
        };
        let row = match key {
            _ if !self.workload.compares_keys => self.row(&[], &columns)?,
            [b'{', ..] => self.row(&json_columns(key)?, &columns)?,
            _ => self.row(key, &columns)?,
        };
        if self.keeps_every_record {
            self.records.push(row);
        } else {
            self.by_key.insert(hash(key), row);
        }
        self.workload.latency_column.map(|index| time_in(&columns, index)).transpose()
    }

    /// Of what has been accepted, taking the input to end at `extent`.
    pub fn digest(&self, extent: Extent) -> Digest {
        let mut digest = Digest::default();
        self.records
            .iter()
            .chain(self.by_key.values())
            .filter(|row| row.is_due(extent))
            .for_each(|row| digest.add(row.hash));
        digest
    }

    pub fn right_digest(&self, extent: Extent) -> Digest {
        let mut digest = Digest::default();
        let mut add = |Record { key, value }| {
            let row = self.row(&key, &columns_of(&value, self.workload.format)).expect("an answer has its times");
            if row.is_due(extent) {
                digest.add(row.hash);
            }
        };
        if self.engine == Engine::CopyLoop {
            (0..extent.events).filter_map(|event| self.workload.sources[0].record(event, extent.keys)).for_each(add);
        } else {
            (self.workload.answer)(extent, &mut add);
        }
        digest
    }

    fn row(&self, key: &[u8], columns: &[u8]) -> Result<Row> {
        Ok(Row { hash: hash((key, columns)), due: if self.workload.waits_for_time { time_in(columns, 0)? } else { 0 } })
    }
}

impl Row {
    fn is_due(&self, extent: Extent) -> bool {
        self.due + UNCOMPARED_MILLIS <= time_of(extent.events)
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// An object's values, with `|` between them. Engines spell names and decimals in their own ways.
fn json_columns(json: &[u8]) -> Result<Vec<u8>> {
    let object: Map<String, Value> =
        serde_json::from_slice(json).map_err(|error| format!("{error}, in {}", json.escape_ascii()))?;
    let mut text = String::with_capacity(json.len());
    for value in object.values() {
        match (value, value.as_f64()) {
            (_, Some(number)) => write!(text, "{number}|")?,
            (Value::String(string), _) => write!(text, "{string}|")?,
            (other, _) => write!(text, "{other}|")?,
        }
    }
    text.pop();
    Ok(text.into_bytes())
}

fn columns_of(row: &[Cell], format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    match format {
        Format::Json => bytes = row.iter().map(Cell::to_string).collect::<Vec<_>>().join("|").into_bytes(),
        Format::Avro => encoding::avro(row, &mut bytes),
        Format::Protobuf => encoding::protobuf(row, &mut bytes),
    }
    bytes
}

fn time_in(columns: &[u8], index: usize) -> Result<u64> {
    let time = str::from_utf8(columns)?.split('|').nth(index).and_then(|column| column.parse().ok());
    Ok(time.ok_or_else(|| format!("column {index} is not a time, in {}", columns.escape_ascii()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXTENT: Extent = Extent { events: 20_000, keys: 100 };
    type Records = Vec<(Vec<u8>, Option<Vec<u8>>)>;

    /// Whether the right answer still passes after `change`.
    fn passes(name: &str, engine: Engine, change: impl FnOnce(&mut Records)) -> bool {
        let (workload, mut records) = (Workload::named(name).unwrap(), Records::new());
        (workload.answer)(EXTENT, &mut |Record { key, value }| {
            let mut json = Vec::new();
            encoding::json("a b c d e f".split(' '), &value, &mut json);
            records.push((if key.is_empty() { value[0].to_string().into() } else { key }, Some(json)));
        });
        records.sort();
        change(&mut records);
        let mut output = Output::new(workload, engine);
        records.iter().all(|(key, value)| output.accept(key, value.as_deref()).is_ok())
            && output.digest(EXTENT) == output.right_digest(EXTENT)
    }

    fn wrong_value() -> Option<Vec<u8>> {
        Some(br#"{"a":7}"#.to_vec())
    }

    #[test]
    fn a_stream_may_differ_only_in_order() {
        assert!(passes("q2", Engine::Freshet, |records| records.reverse()));
        assert!(!passes("q2", Engine::Freshet, |records| records.truncate(records.len() - 1)));
        assert!(!passes("q2", Engine::Freshet, |records| records.push(records[0].clone())));
        assert!(!passes("q2", Engine::Freshet, |records| records[0].1 = wrong_value()));
        assert!(!passes("q2", Engine::Freshet, |records| records[0].0[0] = 1));
    }

    #[test]
    fn a_table_is_judged_by_each_keys_last_value() {
        assert!(passes("q4", Engine::Freshet, |records| records.insert(0, (records[0].0.clone(), wrong_value()))));
        assert!(!passes("q4", Engine::Freshet, |records| records.push((records[0].0.clone(), wrong_value()))));
        assert!(!passes("q4", Engine::Freshet, |records| records.push((records[0].0.clone(), None))));
    }

    #[test]
    fn a_copy_need_not_have_the_querys_columns() {
        let mut output = Output::new(Workload::named("q1").unwrap(), Engine::CopyLoop);
        assert_eq!(output.accept(b"key", Some(br#"{"a":1,"b":2,"c":"no time"}"#)).unwrap(), None);
    }

    #[test]
    fn only_the_last_windows_may_be_missing() {
        assert!(passes("q7", Engine::Flink, |records| records.truncate(1)));
        assert!(!passes("q7", Engine::Flink, |records| drop(records.remove(0))));
        assert!(!passes("q7", Engine::Flink, |records| records.push(records[0].clone())));
    }
}
