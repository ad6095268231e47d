//! JSON as Kafka Connect's converter writes it: with or without a wrapper of `schema` and `payload`, with decimals in
//! base64, and with times in whichever unit their schema names.

use std::fmt::Write;

use freshet_types::calendar::DAY;
use freshet_types::text::{self, Reason};
use freshet_types::{Arena, ArenaString, Field, SqlType, Value};
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::JsonDecoder;
use crate::mapping::{read_decimal, units_of_named_time};
use crate::{CodecError, Decoder, Encoding, Layout, Presence, Side};

/// What a schema says about a value, beyond its JSON.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Meaning {
    Plain,
    /// A time with this many units in a millisecond.
    FineTime(i64),
    Days,
    /// A decimal's bytes, at this scale.
    Unscaled(i64),
    /// Connect wrote it, and nothing tells its unit or scale.
    Unstated,
}

/// The same number is a time in each unit, and the same bytes are a decimal at each scale. So neither is guessed.
const NO_UNIT: Reason = "the record has no schema to tell the unit of this time. State it in the source's WITH clause, as \
                         in DEBEZIUM_UNITS='made: microseconds', or set schemas.enable on the connector's converter";
const NO_SCALE: Reason = "it may be a decimal in base64, and the record has no schema to tell its scale. State it in the \
                          source's WITH clause, as in DEBEZIUM_UNITS='price: scale 2' or 'price: text', or set \
                          schemas.enable on the connector's converter";

/// Whether the declaration is at fault, so that skipping this record would skip most others too.
pub(super) fn is_unstated(reason: Reason) -> bool {
    [NO_UNIT, NO_SCALE].contains(&reason)
}

impl Meaning {
    /// For a number in a TIME or TIMESTAMP column.
    #[inline]
    pub(super) fn millis(self, count: i64) -> Result<i64, Reason> {
        match self {
            Meaning::FineTime(units) => Ok(count.div_euclid(units)),
            Meaning::Days => Ok(count.saturating_mul(DAY)),
            Meaning::Unstated if count != 0 => Err(NO_UNIT),
            _ => Ok(count),
        }
    }

    /// For a string in a number's column.
    pub(super) fn number<'a>(self, string: &'a str, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>, Reason> {
        // Digits such as 1234 are base64 too. `Infinity` is how a double is written.
        let may_be_base64 = || {
            string.len().is_multiple_of(4) && !matches!(string, "" | "Infinity") && text::bytes(string, arena).is_ok()
        };
        match self {
            Meaning::Unscaled(scale) => from_base64(string, scale, ty, arena),
            Meaning::Unstated if may_be_base64() => Err(NO_SCALE),
            _ => text::field(string, ty, arena),
        }
    }
}

/// Debezium's `VariableScaleDecimal`.
pub(super) fn scaled_decimal<'a>(object: &str, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>, Reason> {
    #[derive(Deserialize)]
    struct Scaled<'j> {
        scale: i64,
        value: &'j str,
    }
    let Scaled { scale, value } = serde_json::from_str(object).map_err(|_| "it is an object")?;
    from_base64(value, scale, ty, arena)
}

fn from_base64<'a>(unscaled: &str, scale: i64, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>, Reason> {
    let Ok(Value::Decimal(number)) = read_decimal(text::bytes(unscaled, arena)?, scale, arena) else {
        return Err("it has too many digits");
    };
    let mut digits = ArenaString::new_in(arena);
    write!(digits, "{number}").expect("writing to a string cannot fail");
    text::field(digits.into_bump_str(), ty, arena)
}

/// What the declaration says the value at each path means, in a record with no schema.
type Stated = Vec<(Vec<String>, Meaning)>;

pub(crate) struct ConnectDecoder {
    encoding: Encoding,
    columns: Vec<Field>,
    stated: Stated,
    /// For a record with no schema.
    bare: JsonDecoder,
    /// The last wrapper's bytes up to its payload, and the decoder of its schema.
    wrapped: Option<(Vec<u8>, JsonDecoder)>,
    was_wrapped: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapper<'j> {
    schema: Json,
    #[serde(borrow)]
    payload: &'j RawValue,
}

impl ConnectDecoder {
    /// Every column is read.
    pub fn new(layout: Layout, stated: Stated) -> ConnectDecoder {
        let (encoding, columns) = (layout.encoding.clone(), layout.columns.to_vec());
        let bare = decoder_for(&Json::Null, &encoding, &columns, &stated);
        ConnectDecoder { encoding, columns, stated, bare, wrapped: None, was_wrapped: false }
    }

    #[inline]
    fn payload<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let known = self.wrapped.as_ref().filter(|(start, _)| !start.is_empty());
        if let Some(payload) = known.and_then(|(start, _)| bytes.strip_prefix(&start[..])?.strip_suffix(b"}")) {
            return Some(payload);
        }
        let first_name = bytes.trim_ascii_start().strip_prefix(b"{")?.trim_ascii_start();
        (first_name.starts_with(b"\"schema\"") || first_name.starts_with(b"\"payload\"")).then(|| self.learn(bytes))?
    }

    #[cold]
    fn learn<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let Wrapper { schema, payload } = serde_json::from_slice(bytes).ok()?;
        let payload = payload.get().as_bytes();
        let (start, rest) = bytes.split_at(payload.as_ptr().addr() - bytes.as_ptr().addr());
        let start = if &rest[payload.len()..] == b"}" { start.to_vec() } else { Vec::new() };
        self.wrapped = Some((start, decoder_for(&schema, &self.encoding, &self.columns, &self.stated)));
        Some(payload)
    }
}

fn decoder_for(schema: &Json, encoding: &Encoding, columns: &[Field], stated: &Stated) -> JsonDecoder {
    let layout = Layout { topic: "", side: Side::Value, encoding, columns };
    let mut decoder = JsonDecoder::new(layout, &vec![true; columns.len()]);
    match schema {
        Json::Null => {
            decoder.set_meaning(&[], Meaning::Unstated);
            stated.iter().for_each(|(path, meaning)| decoder.set_meaning(path, *meaning));
        }
        _ => describe(schema, &mut Vec::new(), &mut decoder),
    }
    decoder
}

fn describe(schema: &Json, path: &mut Vec<String>, decoder: &mut JsonDecoder) {
    let name = schema["name"].as_str().unwrap_or_default();
    let meaning = match (name, units_of_named_time(name)) {
        (_, Some(units)) => Meaning::FineTime(units),
        ("io.debezium.time.Date" | "org.apache.kafka.connect.data.Date", _) => Meaning::Days,
        ("io.debezium.data.VariableScaleDecimal", _) => Meaning::Unstated,
        ("org.apache.kafka.connect.data.Decimal", _) => {
            Meaning::Unscaled(schema["parameters"]["scale"].as_str().and_then(|scale| scale.parse().ok()).unwrap_or(0))
        }
        _ => {
            for field in schema["fields"].as_array().into_iter().flatten() {
                path.push(field["field"].as_str().unwrap_or_default().to_owned());
                describe(field, path, decoder);
                path.pop();
            }
            let items = ["items", "values"].into_iter().filter_map(|key| schema.get(key));
            return items.for_each(|item| describe(item, path, decoder));
        }
    };
    decoder.set_meaning(path, meaning);
}

impl Decoder for ConnectDecoder {
    fn decode<'a>(&mut self, bytes: &'a [u8], arena: &'a Arena, row: &mut [Value<'a>]) -> Result<Presence, CodecError> {
        let payload = self.payload(bytes);
        self.was_wrapped = payload.is_some();
        match (payload, &mut self.wrapped) {
            (Some(payload), Some((_, decoder))) => decoder.decode(payload, arena, row),
            _ => self.bare.decode(bytes, arena, row),
        }
    }

    fn units_in_millisecond(&self, path: &[usize]) -> i64 {
        let wrapped = self.wrapped.as_ref().filter(|_| self.was_wrapped);
        wrapped.map_or(&self.bare, |(_, decoder)| decoder).units_in_millisecond(path)
    }
}
