//! JSON as Kafka Connect's converter writes it: with or without a wrapper of `schema` and `payload`, with decimals in
//! base64, and with times in whichever unit their schema names.

use std::fmt::Write;
use std::ops::Range;

use freshet_types::calendar::{DATES, DAY, TIMESTAMPS};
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
    /// Connect wrote it, and only the value and its column tell what it is.
    Unstated,
}

impl Meaning {
    /// For a number in a TIME or TIMESTAMP column.
    #[inline]
    pub(super) fn millis(self, count: i64, ty: &SqlType) -> Result<i64, Reason> {
        match self {
            Meaning::FineTime(units) => Ok(count.div_euclid(units)),
            Meaning::Days => Ok(count.saturating_mul(DAY)),
            Meaning::Unstated => millis_by_size(count, ty).ok_or(
                "its size does not tell its unit: set schemas.enable on the connector's converter, or read it as a BIGINT",
            ),
            Meaning::Plain | Meaning::Unscaled(_) => Ok(count),
        }
    }

    /// For a string in a number's column.
    pub(super) fn number<'a>(self, string: &'a str, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>, Reason> {
        const NO_SCALE: Reason = "it may be a decimal in base64, of an unknown scale: declare the source's own DECIMAL \
                                  type, or set schemas.enable on the connector's converter";
        const EITHER: Reason = "it may be digits or base64: set schemas.enable on the connector's converter";
        let is_base64 = || string.len().is_multiple_of(4) && !string.is_empty() && text::bytes(string, arena).is_ok();
        match (self, ty) {
            (Meaning::Unscaled(scale), _) => from_base64(string, scale, ty, arena),
            // A decimal that has a scale has a point in its digits, and base64 has none.
            (Meaning::Unstated, &SqlType::Decimal { scale, .. }) if is_base64() => match scale {
                0 if string.bytes().all(|byte| byte.is_ascii_digit()) => Err(EITHER),
                _ => from_base64(string, scale.into(), ty, arena),
            },
            (Meaning::Unstated, _) => {
                text::field(string, ty, arena).map_err(|reason| if is_base64() { NO_SCALE } else { reason })
            }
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

/// Takes the coarsest unit that gives a time at all, if that time is a likely one.
fn millis_by_size(count: i64, ty: &SqlType) -> Option<i64> {
    const YEARS_1900_TO_2200: Range<i64> = -25_567..84_006;
    let mut candidates = [1, 1000, 1_000_000].into_iter().map(|units| count.div_euclid(units));
    if *ty == SqlType::Time {
        // Such a number is also a whole second in the first minutes of a day, in the next unit.
        let is_clear = |&millis: &i64| millis != count || count == 0 || count % 1_000_000 != 0;
        return candidates.find(|&millis| millis < DAY).filter(is_clear);
    }
    let is_likely = |day: i64| YEARS_1900_TO_2200.contains(&day) || day == *DATES.start() || day == *DATES.end();
    candidates.find(|millis| TIMESTAMPS.contains(millis)).filter(|millis| is_likely(millis.div_euclid(DAY)))
}

pub(crate) struct ConnectDecoder {
    encoding: Encoding,
    columns: Vec<Field>,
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
    pub fn new(layout: Layout) -> ConnectDecoder {
        let (encoding, columns) = (layout.encoding.clone(), layout.columns.to_vec());
        let bare = decoder_for(&Json::Null, &encoding, &columns);
        ConnectDecoder { encoding, columns, bare, wrapped: None, was_wrapped: false }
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
        self.wrapped = Some((start, decoder_for(&schema, &self.encoding, &self.columns)));
        Some(payload)
    }
}

fn decoder_for(schema: &Json, encoding: &Encoding, columns: &[Field]) -> JsonDecoder {
    let layout = Layout { topic: "", side: Side::Value, encoding, columns };
    let mut decoder = JsonDecoder::new(layout, &vec![true; columns.len()]);
    match schema {
        Json::Null => decoder.set_meaning(&[], Meaning::Unstated),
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
        self.wrapped.as_ref().filter(|_| self.was_wrapped).map_or(1, |(_, decoder)| decoder.units_in_millisecond(path))
    }
}
