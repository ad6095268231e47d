//! Writes compact JSON, with the bytes that ksqlDB writes.

use freshet_types::calendar::{IsoDate, IsoTime, IsoTimestamp};
use freshet_types::{Field, SqlType, Value};

use super::runs::plain_length;
use crate::{CodecError, Encoder, Layout, Presence, scalar_text};

pub(crate) struct JsonEncoder {
    shape: Shape,
    unwrapped: bool,
}

impl JsonEncoder {
    pub fn new(layout: Layout) -> JsonEncoder {
        match layout.columns {
            [column] if layout.encoding.unwrapped => JsonEncoder { shape: Shape::of(&column.ty), unwrapped: true },
            columns => JsonEncoder { shape: Shape::of_fields(columns), unwrapped: false },
        }
    }
}

impl Encoder for JsonEncoder {
    fn encode(&mut self, row: &[Value], out: &mut Vec<u8>) -> Result<Presence, CodecError> {
        let value = if self.unwrapped { row[0] } else { Value::Struct(row) };
        if value.is_null() {
            return Ok(Presence::Null);
        }
        self.shape.write(&value, Times::Numbers, out);
        Ok(Presence::Row)
    }
}

/// Appends `value` as it is written to a topic.
pub fn write_value(value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
    Shape::of(ty).write(value, Times::Numbers, out);
}

/// Appends `value` as it appears in a row of a REST reply, where dates and times are ISO 8601 text.
pub fn write_rest_value(value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
    Shape::of(ty).write(value, Times::Text, out);
}

/// Appends `text` in quotes, escaping only what JSON requires.
#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    let mut rest = text.as_bytes();
    loop {
        let (plain, special) = rest.split_at(plain_length(rest));
        out.extend_from_slice(plain);
        let Some((&byte, after)) = special.split_first() else { break };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            0x08 => out.extend_from_slice(b"\\b"),
            0x0C => out.extend_from_slice(b"\\f"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => scalar_text::display(format_args!("\\u{byte:04X}"), out),
        }
        rest = after;
    }
    out.push(b'"');
}

#[derive(Clone, Copy, PartialEq)]
enum Times {
    Numbers,
    Text,
}

/// What a value does not know of its type: the names of its fields, at any depth. Arrays and maps have the shape of
/// what they hold.
#[derive(Default)]
struct Shape {
    /// Each with what comes before its value, such as `,"ID":`.
    fields: Vec<(Vec<u8>, Shape)>,
}

impl Shape {
    fn of(ty: &SqlType) -> Shape {
        match ty {
            SqlType::Array(inner) | SqlType::Map(_, inner) => Shape::of(inner),
            SqlType::Struct(fields) => Shape::of_fields(fields),
            _ => Shape::default(),
        }
    }

    fn of_fields(fields: &[Field]) -> Shape {
        let fields = fields.iter().enumerate().map(|(index, field)| {
            let mut lead_in = if index == 0 { Vec::new() } else { vec![b','] };
            write_string(&field.name, &mut lead_in);
            lead_in.push(b':');
            (lead_in, Shape::of(&field.ty))
        });
        Shape { fields: fields.collect() }
    }

    #[inline]
    fn write(&self, value: &Value, times: Times, out: &mut Vec<u8>) {
        match *value {
            Value::Null => out.extend_from_slice(b"null"),
            Value::String(text) => write_string(text, out),
            Value::Bytes(_) => quoted(out, |out| scalar_text::write(value, out)),
            Value::Double(number) if !number.is_finite() => quoted(out, |out| scalar_text::write(value, out)),
            Value::Date(days) if times == Times::Text => {
                quoted(out, |out| scalar_text::display(IsoDate(days.into()), out))
            }
            Value::Time(millis) if times == Times::Text => {
                quoted(out, |out| scalar_text::display(IsoTime(millis.into()), out))
            }
            Value::Timestamp(millis) if times == Times::Text => {
                quoted(out, |out| scalar_text::display(IsoTimestamp(millis), out))
            }
            Value::Struct(values) => self.write_struct(values, times, out),
            Value::Array(items) => self.write_array(items, times, out),
            Value::Map(entries) => self.write_map(entries, times, out),
            _ => scalar_text::write(value, out),
        }
    }

    fn write_struct(&self, values: &[Value], times: Times, out: &mut Vec<u8>) {
        out.push(b'{');
        for ((lead_in, shape), value) in self.fields.iter().zip(values) {
            out.extend_from_slice(lead_in);
            shape.write(value, times, out);
        }
        out.push(b'}');
    }

    fn write_array(&self, items: &[Value], times: Times, out: &mut Vec<u8>) {
        out.push(b'[');
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            self.write(item, times, out);
        }
        out.push(b']');
    }

    fn write_map(&self, entries: &[(Value, Value)], times: Times, out: &mut Vec<u8>) {
        out.push(b'{');
        for (index, (key, value)) in entries.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            let start = out.len();
            Shape::default().write(key, times, out);
            // A name must be a string, and a query's result may have keys of any type.
            if out[start] != b'"' {
                let key = out.split_off(start);
                write_string(&String::from_utf8_lossy(&key), out);
            }
            out.push(b':');
            self.write(value, times, out);
        }
        out.push(b'}');
    }
}

fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}
