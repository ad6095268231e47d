//! Single values as text, as JSON and DELIMITED both write them. `freshet_types::text` reads them.

use std::convert::Infallible;
use std::fmt::Display;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_types::text::Reason;
use freshet_types::{JavaDouble, Value};

/// Text in another encoding is refused, since its letters would be lost.
#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Reason> {
    freshet_types::codec::as_text(bytes).ok_or("it is not UTF-8: convert the text with iconv, or read it as BYTES")
}

/// Appends the value with no quoting. Null and collections, which each format spells its own way, append nothing.
#[inline]
pub(crate) fn write(value: &Value, out: &mut Vec<u8>) {
    match *value {
        Value::Boolean(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Value::Int(number) | Value::Date(number) | Value::Time(number) => {
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        }
        Value::BigInt(number) | Value::Timestamp(number) => {
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        }
        Value::Double(number) => display(JavaDouble(number), out),
        Value::Decimal(number) => {
            let Ok(()) = number.write_with(|text| {
                out.extend_from_slice(text.as_bytes());
                Ok::<(), Infallible>(())
            });
        }
        Value::String(text) => out.extend_from_slice(text.as_bytes()),
        Value::Bytes(bytes) => {
            let start = out.len();
            out.resize(start + bytes.len().div_ceil(3) * 4, 0);
            STANDARD.encode_slice(bytes, &mut out[start..]).expect("room was made for the base64");
        }
        Value::Null | Value::Array(_) | Value::Map(_) | Value::Struct(_) => {}
    }
}

pub(crate) fn display(value: impl Display, out: &mut Vec<u8>) {
    write!(out, "{value}").expect("writing to a vector cannot fail");
}
