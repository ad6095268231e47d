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
    rows: u64,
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

    records: Vec<Row>,
    /// By the hash of the output's number and the key.
    by_key: HashMap<u64, Row>,
    /// To show when the output is wrong.
    last_record: (Vec<u8>, Vec<u8>),
}

impl Output {
    pub fn new(workload: Workload, engine: Engine) -> Output {
        // The copy loop's rows have the input's columns, and its latency is not taken.
        let workload =
            Workload { latency_column: workload.latency_column.filter(|_| engine != Engine::CopyLoop), ..workload };
        let last_record = Default::default();
        Output { workload, engine, records: Vec::new(), by_key: HashMap::new(), last_record }
    }

    /// Takes the next record of a partition of an `output`. Returns the time of the event that caused it, if the row tells.
    pub fn accept(&mut self, output: usize, key: &[u8], value: Option<&[u8]>) -> Result<Option<u64>> {
        let compared = self.workload.outputs[output];
        let keeps_every_record =
            compared == Compared::Stream || (compared, self.engine) == (Compared::Windows, Engine::Flink);
        let Some(value) = value else {
            if keeps_every_record {
                return Err(format!("a stream has a tombstone, for the key {}", key.escape_ascii()).into());
            }
            self.by_key.remove(&hash((output, key)));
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
            _ if !self.workload.compares_keys || compared == Compared::Windows => self.row(output, &[], &columns)?,
            [b'{', ..] => self.row(output, &json_columns(key)?, &columns)?,
            _ => self.row(output, key, &columns)?,
        };
        if keeps_every_record {
            self.records.push(row);
        } else {
            self.by_key.insert(hash((output, key)), row);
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

    pub fn complaint(&self, extent: Extent, right: Digest) -> String {
        let (found, wanted, (key, value)) = (self.digest(extent).rows, right.rows, &self.last_record);
        let last = format!("{} {}", key.escape_ascii(), String::from_utf8_lossy(value));
        format!("the output's {found} rows are not the answer's {wanted}. The last: {last}")
    }

    pub fn right_digest(&self, extent: Extent) -> Digest {
        let mut digest = Digest::default();
        let mut add = |Record { output, key, value }| {
            let row =
                self.row(output, &key, &columns_of(&value, self.workload.format)).expect("an answer has its times");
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

    fn row(&self, output: usize, key: &[u8], columns: &[u8]) -> Result<Row> {
        let waits = self.workload.waits_for_time || self.workload.outputs[output] == Compared::Windows;
        Ok(Row { hash: hash((output, key, columns)), due: if waits { time_in(columns, 0)? } else { 0 } })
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
    /// Each with the number of its output.
    type Records = Vec<(Vec<u8>, Option<Vec<u8>>, usize)>;

    /// Whether the right answer still passes after `change`.
    fn passes(name: &str, engine: Engine, change: impl FnOnce(&mut Records)) -> bool {
        let (workload, mut records) = (Workload::named(name).unwrap(), Records::new());
        (workload.answer)(EXTENT, &mut |Record { output, key, value }| {
            let mut json = Vec::new();
            encoding::json("a b c d e f".split(' '), &value, &mut json);
            records.push((
                if key.is_empty() { format!("{}|{}", value[0], value[1]).into() } else { key },
                Some(json),
                output,
            ));
        });
        records.sort();
        change(&mut records);
        let mut output = Output::new(workload, engine);
        records.iter().all(|(key, value, number)| output.accept(*number, key, value.as_deref()).is_ok())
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
        assert!(passes("q4", Engine::Freshet, |records| records.insert(0, (records[0].0.clone(), wrong_value(), 0))));
        assert!(!passes("q4", Engine::Freshet, |records| records.push((records[0].0.clone(), wrong_value(), 0))));
        assert!(!passes("q4", Engine::Freshet, |records| records.push((records[0].0.clone(), None, 0))));
    }

    #[test]
    fn a_row_must_be_in_its_own_topic() {
        for name in ["fan-out", "pipeline"] {
            assert!(passes(name, Engine::Freshet, |_| {}));
            assert!(!passes(name, Engine::Freshet, |records| records[0].2 = usize::from(records[0].2 == 0)));
        }
    }

    #[test]
    fn a_copy_need_not_have_the_querys_columns() {
        let mut output = Output::new(Workload::named("q1").unwrap(), Engine::CopyLoop);
        assert_eq!(output.accept(0, b"key", Some(br#"{"a":1,"b":2,"c":"no time"}"#)).unwrap(), None);
    }

    #[test]
    fn only_the_last_windows_may_be_missing() {
        assert!(passes("q7", Engine::Flink, |records| records.truncate(1)));
        assert!(!passes("q7", Engine::Flink, |records| drop(records.remove(0))));
        assert!(!passes("q7", Engine::Flink, |records| records.push(records[0].clone())));
    }
}
