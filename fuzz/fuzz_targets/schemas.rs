//! The text of registered schemas, in each language, and a record that is read by a schema which passes.
#![no_main]

use freshet_formats::registry::{Language, Schema};
use freshet_formats::{Encoding, Format, Formats, Layout, Side};
use freshet_fuzz::Topic;

const FORMATS: [(Language, Format); 4] = [
    (Language::Avro, Format::Avro),
    (Language::Avro, Format::DebeziumAvro),
    (Language::Protobuf, Format::Protobuf),
    (Language::Json, Format::JsonSr),
];

fn read(schema: Schema, format: Format, payload: &[u8]) -> Option<()> {
    let formats = Formats::default();
    let registry = formats.registry().unwrap();
    // Another registry may hold what the built-in one refuses.
    drop(schema.check_syntax(registry));
    drop(schema.clone().serialized(registry));
    let id = registry.register("t-value", &schema, None).unwrap();
    let encoding = Encoding { schema_id: Some(id), ..Encoding::new(format) };
    let columns = formats.infer_columns("t", Side::Value, &encoding).ok()?;
    let layout = Layout { topic: "t", side: Side::Value, encoding: &encoding, columns: &columns };
    Topic::of(&formats, layout).ok()?.read(&[&[0, 0, 0, 0, 1], payload].concat());
    Some(())
}

// The schema, a zero byte, and the record.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, rest) = input.split_at(input.iter().position(|&byte| byte == 0).unwrap_or(input.len()));
    let Ok(text) = str::from_utf8(text) else { return };
    for (language, format) in FORMATS {
        read(Schema::new(language, text), format, rest.get(1..).unwrap_or_default());
    }
});
