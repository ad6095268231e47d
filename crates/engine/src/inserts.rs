//! Rows that arrive as JSON objects, for one stream or table.

use std::sync::Arc;

use freshet_formats::{Decoder, Encoding, Format, Layout, Presence, Side};
use freshet_log::{Batch, Record};
use freshet_operators::Row;
use freshet_plan::{Kind, ROWTIME, Source};
use freshet_runtime::RecordEncoder;
use freshet_session::Session;
use freshet_sql::{Ident, unquoted};
use freshet_types::{Arena, Field, Offset, PartitionId, SqlType, Timestamp, Value};
use serde_json::Value as Json;

use crate::statement::Planning;
use crate::{Engine, Error, Refusal, Result};

pub struct Inserter {
    engine: Engine,
    source: Arc<Source>,
    partitions: u32,
    /// Gives `ROWTIME`, the key's columns and the value's.
    decoder: Box<dyn Decoder>,
    columns: Vec<Field>,
    key_width: usize,
    encoder: RecordEncoder,
}

impl Inserter {
    /// `target` is a name as SQL has it: in any case, unless it is quoted.
    pub fn new(engine: &Engine, target: &str, session: &Session) -> Result<Inserter> {
        let name = Ident::as_written(target);
        let settings = session.settings(engine.settings())?;
        let found = Planning::new(engine.log(), &engine.snapshot().catalog, &settings)
            .run(|planner| planner.writable_source(&name).cloned());
        let source = found.map_err(|refusal| match refusal {
            Refusal::Sql(error) => Error::invalid(error),
            Refusal::Other(error) => error,
        })?;
        if source.window.is_some() {
            return Err(Error::invalid("a windowed source's key has a window, which an inserted row cannot give"));
        }
        let key = source.key_fields();
        let columns = [&[Field::new(ROWTIME, SqlType::BigInt)], &key[..], &source.value_fields()].concat();
        let layout = Layout { topic: "", side: Side::Value, encoding: &Encoding::new(Format::Json), columns: &columns };
        let decoder = engine.formats().decoder(layout, &vec![true; columns.len()]).map_err(Error::invalid)?;
        let with_schemas = crate::schemas::with_latest_schemas(engine.formats(), &source)?;
        let encoder = RecordEncoder::new(&with_schemas, engine.formats())?.ignoring_time_column();
        let partitions = engine.records().writable_partitions(&source.topic)?;
        Ok(Inserter { engine: engine.clone(), source, partitions, decoder, columns, key_width: key.len(), encoder })
    }

    /// Writes the rows before the first wrong one. Returns how many are now durable, and why the next is not.
    pub fn insert<'r>(&mut self, rows: impl IntoIterator<Item = &'r [u8]>) -> (usize, Result<()>) {
        let (mut arena, mut batch, mut places) = (Arena::new(), Batch::default(), Vec::new());
        let for_no_key = self.engine.records().any_partition();
        let outcome = self.check_target().and_then(|()| {
            rows.into_iter().try_for_each(|row| {
                arena.reset();
                self.encode(row, &arena, for_no_key, &mut batch).map(|partition| places.push(partition))
            })
        });
        let records: Vec<(PartitionId, Record)> =
            places.into_iter().zip(batch.iter().map(|(_, record)| record)).collect();
        if !records.is_empty()
            && let Err(error) = self.engine.log().append(&self.source.topic, &records)
        {
            return (0, Err(error.into()));
        }
        (records.len(), outcome)
    }

    fn check_target(&self) -> Result<()> {
        self.engine.check_is_running()?;
        match self.engine.snapshot().catalog.find_source(&self.source.name) {
            Some(source) if *source == self.source => Ok(()),
            _ => Err(Error::invalid(format!(
                "{} has been dropped or changed since this request began",
                self.source.name
            ))),
        }
    }

    fn encode(&mut self, json: &[u8], arena: &Arena, for_no_key: PartitionId, out: &mut Batch) -> Result<PartitionId> {
        let json =
            without_quoted_names(json, &self.columns).map_or(json, |plain| arena.alloc_slice_copy(plain.as_bytes()));
        let row = arena.alloc_slice_fill_copy(self.columns.len(), Value::Null);
        if self.decoder.decode(json, arena, row).map_err(Error::invalid)? == Presence::Null {
            return Err(Error::invalid("a row is a JSON object, with a field for each column that has a value"));
        }
        if row.iter().all(Value::is_null) {
            check_names_a_column(json, &self.columns)?;
        }
        let time = match row[0] {
            Value::BigInt(millis) if millis < 0 => return Err(Error::invalid("ROWTIME cannot be negative")),
            Value::BigInt(millis) => Timestamp(millis),
            _ => Timestamp::now(),
        };
        let (key, values) = row[1..].split_at(self.key_width);
        if let Some(position) = key.iter().position(Value::is_null).filter(|_| self.source.kind == Kind::Table) {
            let name = &self.columns[1 + position].name;
            return Err(Error::invalid(format!("the primary key column {name} needs a value")));
        }
        let key = Some(key).filter(|key| !key.iter().all(Value::is_null));
        let encoded = self.encoder.encode(&Row::new(key, time, Some(values)));
        let encoded = encoded.map_err(|rejected| Error::invalid(rejected.problem))?;
        self.engine.settings().limits.check_record_size(encoded.record.size())?;
        out.push(Offset(out.len() as i64), &encoded.record);
        Ok(encoded.partition(self.partitions, for_no_key))
    }
}

/// ksqlDB's clients put backticks or double quotes around a name whose case matters. `None` if there are none.
fn without_quoted_names(json: &[u8], columns: &[Field]) -> Option<String> {
    let has_quotes = json.contains(&b'`') || (json.contains(&b'\\') && json.windows(3).any(|three| three == br#""\""#));
    let mut row = serde_json::from_slice(Some(json).filter(|_| has_quotes)?).ok()?;
    unquote_fields(&mut row, columns);
    Some(row.to_string())
}

fn unquote_fields(json: &mut Json, fields: &[Field]) {
    let Json::Object(members) = json else { return };
    for (name, mut value) in std::mem::take(members) {
        let name = unquoted(&name).unwrap_or(&name);
        field_named(name, fields).inspect(|field| unquote_within(&mut value, &field.ty));
        members.insert(name.to_owned(), value);
    }
}

/// A map's keys are data, and keep their quotes.
fn unquote_within(json: &mut Json, ty: &SqlType) {
    match (json, ty) {
        (json, SqlType::Struct(fields)) => unquote_fields(json, fields),
        (Json::Array(items), SqlType::Array(ty)) => items.iter_mut().for_each(|item| unquote_within(item, ty)),
        (Json::Object(entries), SqlType::Map(_, ty)) => entries.values_mut().for_each(|item| unquote_within(item, ty)),
        _ => {}
    }
}

fn field_named<'f>(name: &str, fields: &'f [Field]) -> Option<&'f Field> {
    [name, &name.to_uppercase()].into_iter().find_map(|name| fields.iter().find(|field| field.name == name))
}

/// A row with fields, of which none is a column, is a mistake and not a row of nulls.
fn check_names_a_column(json: &[u8], columns: &[Field]) -> Result<()> {
    let members: serde_json::Map<String, Json> = serde_json::from_slice(json).unwrap_or_default();
    let is_unknown = |_: &&String| members.keys().all(|name| field_named(name, columns).is_none());
    let Some(first) = members.keys().next().filter(is_unknown) else { return Ok(()) };
    let known: Vec<_> = columns[1..].iter().map(|column| column.name.as_str()).collect();
    let first: String = first.chars().take(100).collect();
    Err(Error::invalid(format!("no field of the row, such as {first:?}, is a column: those are {}", known.join(", "))))
}
