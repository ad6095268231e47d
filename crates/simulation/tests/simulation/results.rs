//! Reads what a query has committed, and compares it with the model.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use freshet_log::{Batch, Log, Record, TopicPartition};
use freshet_types::{Offset, PartitionId};
use serde_json::{Value as Json, json};

use crate::chain::{DEAD_LETTERS, Row, SMALL_LIMIT};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub value: i64,
    /// A window's start, after its end if it is a session.
    pub window: Vec<i64>,
}

pub enum Expected {
    /// Each row once, with its time. Those that `may_wait` for stream time need not have come.
    Stream {
        due: Vec<Row>,
        may_wait: Vec<Row>,
    },
    Table(BTreeMap<Key, Json>),
    /// Each once. The last window of a key may still be open.
    FinalWindows(BTreeMap<Key, Json>),
    /// Each row is written or is a dead letter, once. `garbled` has the times of records that cannot be read.
    WrittenOrDead {
        rows: Vec<Row>,
        garbled: Vec<i64>,
    },
}

impl Key {
    pub fn plain(value: i64) -> Key {
        Key { value, window: Vec::new() }
    }

    /// The values have one digit.
    fn of(record: &Record) -> Key {
        let (digit, window) = record.key.unwrap().split_first().unwrap();
        let window = window.chunks(8).map(|bytes| i64::from_be_bytes(bytes.try_into().unwrap())).collect();
        Key { value: i64::from(digit - b'0'), window }
    }
}

impl Expected {
    /// An error says how the topic differs.
    pub fn check(&self, log: &dyn Log, topic: &str) -> Result<(), String> {
        let records = read(log, topic)?;
        let value = |record: &Record| record.value.map_or(Json::Null, |bytes| serde_json::from_slice(bytes).unwrap());
        let time = |record: &Record| record.timestamp.unwrap().0;
        let rows = records.iter().map(|(_, record)| (Key::of(&record), value(&record), time(&record)));
        let text = |(key, value): (&Key, &Json)| format!("{key:?} {value}");
        match self {
            Expected::Stream { due, may_wait } => {
                let found = Vec::from_iter(rows.map(|(key, value, time)| (time, text((&key, &value)))));
                let timed = |row: &Row| (row.time, text((&Key::plain(row.k), &json!({"G": row.g, "V": row.v}))));
                let have_come = may_wait.iter().map(timed).filter(|row| found.contains(row));
                compare(found.iter().cloned(), due.iter().map(timed).chain(have_come))
            }
            Expected::Table(expected) => {
                let mut table = BTreeMap::new();
                table.extend(rows.map(|(key, value, _)| (key, value)));
                compare(table.iter().filter(|(_, value)| !value.is_null()).map(text), expected.iter().map(text))
            }
            Expected::FinalWindows(table) => {
                let rows = Vec::from_iter(rows);
                let is_closed = |key: &Key| table.keys().any(|later| later.value == key.value && later > key);
                let is_due = |key: &Key| is_closed(key) || rows.iter().any(|row| row.0 == *key);
                let due = table.iter().filter(|(key, _)| is_due(key));
                compare(rows.iter().map(|(key, value, _)| text((key, value))), due.map(text))
            }
            Expected::WrittenOrDead { rows: expected, garbled } => {
                let original_time = |(_, letter): (_, Record)| -> i64 {
                    str::from_utf8(letter.headers.last("__freshet.error.timestamp").unwrap()).unwrap().parse().unwrap()
                };
                let dead = Vec::from_iter(read(log, DEAD_LETTERS)?.iter().map(original_time));
                if let Some(row) =
                    expected.iter().find(|row| row.v < SMALL_LIMIT as i64 - 100 && dead.contains(&row.time))
                {
                    return Err(format!("{row:?} fits its topic, and is a dead letter"));
                }
                compare(rows.map(|row| row.2).chain(dead), expected.iter().map(|row| row.time).chain(garbled.clone()))
            }
        }
    }
}

fn read(log: &dyn Log, topic: &str) -> Result<Batch, String> {
    let (mut reader, mut all, mut batch) = (log.reader(Arc::new(|| {})).unwrap(), Batch::default(), Batch::default());
    for number in 0..log.partition_count(topic).unwrap() {
        let input = reader.open_input(&TopicPartition::new(topic, PartitionId(number)), Offset(0)).unwrap();
        loop {
            let fetched = reader.fetch(input, &mut batch).map_err(|error| error.to_string())?;
            batch.iter().for_each(|(offset, record)| all.push(offset, &record));
            if fetched.caught_up {
                break;
            }
        }
    }
    Ok(all)
}

/// In any order.
fn compare<T: Ord + Debug>(found: impl Iterator<Item = T>, expected: impl Iterator<Item = T>) -> Result<(), String> {
    let (mut missing, mut extra) = (BTreeSet::from_iter(expected), Vec::new());
    extra.extend(found.filter(|row| !missing.remove(row)));
    if missing.is_empty() && extra.is_empty() {
        return Ok(());
    }
    let (first_missing, first_extra) = (Vec::from_iter(missing.iter().take(5)), &extra[..extra.len().min(5)]);
    Err(format!("{} missing: {first_missing:?}\n{} wrong or repeated: {first_extra:?}", missing.len(), extra.len()))
}
