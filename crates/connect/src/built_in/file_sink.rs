//! Writes the JSON records of topics to a file, as JSON lines or CSV.
//!
//! The file is synced before its length is committed with the offsets, and cut back to that length on a restart.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Batch, InputId, Log, Reader, Record, TopicPartition};
use freshet_types::{Offset, PartitionId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::journal::Transaction;
use super::options::{Format, Options, Tolerance};
use super::{Fault, Pump, csv};
use crate::Directory;

const TIME_FOR_A_FIRST_FETCH: Duration = Duration::from_secs(2);
const TIME_BETWEEN_PARTITION_CHECKS: Duration = Duration::from_secs(30);

pub(super) struct FileSink {
    pub topics: Vec<String>,
    file: String,
    format: Format,
    /// The field that gets the record's key.
    key: Option<String>,
    delimiter: u8,
    columns: Option<Vec<String>>,
    tolerance: Tolerance,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    /// `None` until the file has been found empty, and so may be cut.
    length: Option<u64>,
    /// By topic and partition.
    offsets: BTreeMap<String, BTreeMap<u32, Offset>>,
    /// The header that has been written.
    columns: Option<Vec<String>>,
}

impl FileSink {
    pub fn new(options: &mut Options) -> Result<FileSink, String> {
        let (file, format) = options.file()?;
        Ok(FileSink {
            topics: options.sink_topics()?,
            key: options.text("key").map(str::to_owned),
            delimiter: options.delimiter()?.unwrap_or(if file.ends_with(".tsv") { b'\t' } else { b',' }),
            columns: options.columns(),
            tolerance: options.tolerance()?,
            file,
            format,
        })
    }

    pub fn check(&self, directory: &Directory) -> Result<(), String> {
        self.check_is_empty(&self.open(directory)?)
    }

    fn check_is_empty(&self, file: &File) -> Result<(), String> {
        match file.metadata().map_err(|error| self.unwritable(&error))?.len() {
            0 => Ok(()),
            _ => Err(format!(
                "{:?} is not empty, and a sink overwrites nothing: move it, or name another file",
                self.file
            )),
        }
    }

    /// The lock keeps out another sink, and a server that has not yet noticed that its turn is over.
    fn open(&self, directory: &Directory) -> Result<File, String> {
        let file = directory.write(&self.file)?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(format!("another sink is writing {:?}", self.file)),
            Err(TryLockError::Error(error)) => Err(self.unwritable(&error)),
        }
    }

    pub fn start<'s>(&'s self, directory: &Directory, log: &'s dyn Log) -> Result<Writing<'s>, Fault> {
        let (file, reader) = (self.open(directory)?, log.reader(Arc::new(|| {})).map_err(of_topic)?);
        Ok(Writing { sink: self, log, file, reader, inputs: BTreeMap::new(), checked: None, batch: Batch::default() })
    }

    fn unwritable(&self, error: &io::Error) -> String {
        format!("cannot write {:?}: {error}", self.file)
    }

    /// A tombstone is a row with only its key, or nothing if the key has no field.
    fn write(&self, record: &Record, header: &mut Option<Vec<String>>, out: &mut Vec<u8>) -> Result<(), String> {
        let mut object = Map::new();
        if let Some(name) = &self.key {
            let key = record
                .key
                .map(str::from_utf8)
                .transpose()
                .ok()
                .filter(|key| !key.is_some_and(|key| key.contains('\0')));
            object.insert(name.clone(), key.ok_or("its key is not text")?.into());
        }
        match record.value.map(serde_json::from_slice::<Map<String, Value>>) {
            Some(fields) => object.extend(fields.map_err(|_| "its value is not a JSON object")?),
            None if object.is_empty() => return Ok(()),
            None => {}
        }
        if self.format == Format::JsonLines {
            out.extend(Value::Object(object).to_string().bytes().chain([b'\n']));
            return Ok(());
        }
        let columns = header.get_or_insert_with(|| {
            let columns = self.columns.clone().unwrap_or_else(|| object.keys().cloned().collect());
            csv::write_row(&columns.iter().cloned().map(Value::from).collect::<Vec<_>>(), self.delimiter, out);
            columns
        });
        let is_new =
            |field: &&String| self.columns.is_none() && !columns.iter().any(|name| name.eq_ignore_ascii_case(field));
        if let Some(field) = object.keys().find(is_new) {
            return Err(format!(
                "its field {field:?} is not in the file's header: list the fields to write in 'columns'"
            ));
        }
        let cell =
            |name: &String| object.iter().find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, cell)| cell);
        csv::write_row(columns.iter().map(|name| cell(name).unwrap_or(&Value::Null)), self.delimiter, out);
        Ok(())
    }
}

/// A failure to read leaves the journal's writer sound, so it can be reported there.
fn of_topic(error: freshet_log::Error) -> String {
    error.to_string()
}

pub(super) struct Writing<'s> {
    sink: &'s FileSink,
    log: &'s dyn Log,
    file: File,
    reader: Box<dyn Reader>,
    inputs: BTreeMap<TopicPartition, InputId>,
    /// When the topics were last asked for new partitions.
    checked: Option<Instant>,
    batch: Batch,
}

impl Writing<'_> {
    fn open_new_partitions(&mut self, position: &Position) -> freshet_log::Result<()> {
        for topic in &self.sink.topics {
            for number in 0..self.log.partition_count(topic)? {
                let partition = TopicPartition::new(topic, PartitionId(number));
                if !self.inputs.contains_key(&partition) {
                    let stored = position.offsets.get(topic).and_then(|offsets| offsets.get(&number)).copied();
                    let from = stored.map_or_else(|| self.log.bounds(&partition).map(|bounds| bounds.start), Ok)?;
                    self.inputs.insert(partition.clone(), self.reader.open_input(&partition, from)?);
                }
            }
        }
        self.checked = Some(Instant::now());
        Ok(())
    }

    /// One batch of each partition.
    fn gather(&mut self, position: &mut Position, out: &mut Vec<u8>) -> Result<(), String> {
        for (partition, &input) in &self.inputs {
            let end = loop {
                let fetched = self.reader.fetch(input, &mut self.batch).map_err(of_topic)?;
                // Without the wait, a sink that starts again at a bad record would seem well for a moment.
                let is_new = self.checked.is_some_and(|checked| checked.elapsed() < TIME_FOR_A_FIRST_FETCH);
                if fetched.caught_up || !self.batch.is_empty() || !is_new {
                    break fetched.position;
                }
                std::thread::sleep(Duration::from_millis(5));
            };
            let offsets = position.offsets.entry(partition.topic.clone()).or_default();
            for (offset, record) in self.batch.iter() {
                if let Err(problem) = self.sink.write(&record, &mut position.columns, out) {
                    offsets.insert(partition.partition.0, offset);
                    self.sink.tolerance.meet(format!("{partition}, offset {offset}: {problem}"))?;
                }
            }
            offsets.insert(partition.partition.0, end);
        }
        Ok(())
    }
}

impl Pump for Writing<'_> {
    type Position = Position;

    fn step(&mut self, position: &mut Position, _: &mut Transaction) -> Result<(), Fault> {
        let sink = self.sink;
        let Some(length) = position.length else {
            sink.check_is_empty(&self.file)?;
            position.length = Some(0);
            return Ok(());
        };
        let unwritable = |error| sink.unwritable(&error);
        match self.file.metadata().map_err(unwritable)?.len() {
            found if found < length => {
                return Err(format!(
                    "{:?} has {found} bytes, but {length} were written to it: put it back, or drop the connector",
                    sink.file
                )
                .into());
            }
            found if found > length => self.file.set_len(length).map_err(unwritable)?,
            _ => {}
        }
        if self.checked.is_none_or(|checked| checked.elapsed() > TIME_BETWEEN_PARTITION_CHECKS) {
            self.open_new_partitions(position).map_err(of_topic)?;
        }
        let (mut next, mut out) = (position.clone(), Vec::new());
        let outcome = self.gather(&mut next, &mut out);
        if !out.is_empty() {
            self.file.write_all_at(&out, length).and_then(|()| self.file.sync_data()).map_err(unwritable)?;
        }
        *position = Position { length: Some(length + out.len() as u64), ..next };
        Ok(outcome?)
    }
}
