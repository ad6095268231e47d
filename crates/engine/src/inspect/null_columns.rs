//! Spots a source whose declared columns are not the fields that its records have.

use freshet_formats::registry::SchemaId;
use freshet_formats::{Encoding, Format, Formats, Side};
use freshet_plan::Source;
use freshet_types::{Field, SqlType, Value};
use serde_json::{Map, Value as Json};

use super::sample::{Samples, shown};

const FIELDS_SHOWN: usize = 20;

pub(super) fn warning(source: &Source, samples: &mut Samples) -> Option<String> {
    let width = Some(source.value_fields().len()).filter(|&width| width > 0)?;
    let (mut rows, mut has_value, mut example) = (0, false, None);
    samples.for_each_row(source, |record, values| {
        rows += 1;
        has_value |= !values[values.len() - width..].iter().all(Value::is_null);
        example = example.take().or_else(|| record.value.map(<[u8]>::to_vec));
    });
    let fields = fields_of(&example.filter(|_| !has_value)?, source, samples.formats()).unwrap_or_default();
    let names = fields.iter().take(FIELDS_SHOWN).map(|name| shown(name));
    let names = Vec::from_iter(names.chain(fields.get(FIELDS_SHOWN).map(|_| "…".to_owned()))).join(", ");
    let found = if fields.is_empty() { String::new() } else { format!(": a record has the fields {names}") };
    Some(format!(
        "warning: every value column of {} is NULL in the latest records of topic {} ({rows} sampled){found}",
        source.name, source.topic
    ))
}

/// With those of nested records, one level deep. `None` if the format does not name its fields.
fn fields_of(value: &[u8], source: &Source, formats: &Formats) -> Option<Vec<String>> {
    let encoding = &source.value_encoding;
    if encoding.format.plain() == Format::Json {
        let json: Json = serde_json::from_slice(value).ok()?;
        let changed_row = || ["/payload/after", "/after"].into_iter().find_map(|path| json.pointer(path));
        let row = encoding.format.is_debezium().then(changed_row).flatten().unwrap_or(&json);
        let nested = |(name, value): (&String, &Json)| paths(name, value.as_object().into_iter().flat_map(Map::keys));
        return Some(row.as_object()?.iter().flat_map(nested).collect());
    }
    let ([0, a, b, c, d, ..], true) = (value, encoding.format.uses_registry()) else { return None };
    let written_with = Encoding { schema_id: Some(SchemaId(u32::from_be_bytes([*a, *b, *c, *d]))), ..encoding.clone() };
    let nested = |field: &Field| match &field.ty {
        SqlType::Struct(inner) => paths(&field.name, inner.iter().map(|inner| &inner.name)),
        _ => vec![field.name.clone()],
    };
    Some(formats.infer_columns(&source.topic, Side::Value, &written_with).ok()?.iter().flat_map(nested).collect())
}

fn paths<'a>(name: &str, inner: impl Iterator<Item = &'a String>) -> Vec<String> {
    let paths = Vec::from_iter(inner.map(|inner| format!("{name}->{inner}")));
    if paths.is_empty() { vec![name.to_owned()] } else { paths }
}
