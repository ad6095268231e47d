//! Avro, with its framing.
#![no_main]

use std::cell::RefCell;

use freshet_formats::registry::Language;
use freshet_formats::{Format, Formats};
use freshet_fuzz::{Topic, all_types, read_framed};

/// Each field may be null, so that one byte passes it and the fuzzer reaches the last.
fn schema() -> String {
    let types = [
        r#""boolean""#,
        r#""int""#,
        r#""long""#,
        r#""float""#,
        r#""string", "double", "bytes""#,
        r#"{"type": "enum", "name": "E", "symbols": ["X", "Y"]}"#,
        r#"{"type": "fixed", "name": "F", "size": 3, "logicalType": "decimal", "precision": 6, "scale": 1}"#,
        r#"{"type": "bytes", "logicalType": "decimal", "precision": 40, "scale": 4}"#,
        r#"{"type": "int", "logicalType": "date"}"#,
        r#"{"type": "int", "logicalType": "time-millis"}"#,
        r#"{"type": "long", "logicalType": "timestamp-micros"}"#,
        r#"{"type": "array", "items": {"type": "array", "items": ["null", "int"]}}"#,
        r#"{"type": "map", "values": {"type": "record", "name": "Empty", "fields": []}}"#,
        r#"{"type": "record", "name": "Inner", "fields": [{"name": "b", "type": "long"}, {"name": "e", "type": "E"}]}"#,
    ];
    let field = |(name, ty)| format!(r#"{{"name": "{name}", "type": ["null", {ty}]}}"#);
    let fields: Vec<String> = ('a'..).zip(types).map(field).collect();
    format!(r#"{{"type": "record", "name": "R", "fields": [{}]}}"#, fields.join(","))
}

fn topics() -> Vec<Topic> {
    let bare = all_types().into_iter().map(|ty| Topic::bare(&Formats::default(), Format::Avro, ty));
    Topic::readers_of(Language::Avro, &schema()).into_iter().chain(bare).collect()
}

thread_local!(static TOPICS: RefCell<Vec<Topic>> = RefCell::new(topics()));

libfuzzer_sys::fuzz_target!(init: TOPICS.with(|_| ()), |input: &[u8]| {
    TOPICS.with_borrow_mut(|topics| read_framed(topics, input));
});
