//! The JSON decoder's rules, written plainly on `serde_json`. `None` is a bad record.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use freshet_types::bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use freshet_types::calendar::{DATES, TIMESTAMPS};
use freshet_types::{Arena, Decimal, Field, SqlType, Value, text as read};
use serde_json::Value as Json;

pub fn decode<'a>(columns: &[Field], bytes: &[u8], arena: &'a Arena) -> Option<Vec<Value<'a>>> {
    let json: Json = serde_json::from_slice(bytes).ok()?;
    fields(columns, &json, arena)
}

fn fields<'a>(fields: &[Field], json: &Json, arena: &'a Arena) -> Option<Vec<Value<'a>>> {
    let object = json.as_object()?;
    let read = |field: &Field| {
        let upper_cased = || object.iter().rfind(|(name, _)| name.to_uppercase() == field.name).map(|(_, json)| json);
        value(&field.ty, object.get(&field.name).or_else(upper_cased).unwrap_or(&Json::Null), arena)
    };
    fields.iter().map(read).collect()
}

fn value<'a>(ty: &SqlType, json: &Json, arena: &'a Arena) -> Option<Value<'a>> {
    let text = || json.as_str().map(trim).or(json.as_number().map(|number| number.as_str()));
    let number = || text().filter(|text| !text.contains('_'))?.parse::<BigDecimal>().ok();
    let exact = || number().filter(BigDecimal::is_integer)?.to_i64();
    let whole = || if json.is_string() { exact() } else { number()?.with_scale_round(0, RoundingMode::Down).to_i64() };
    let is_blank = text() == Some("") && !matches!(ty.base_name(), "STRING" | "BYTES" | "ARRAY" | "MAP" | "STRUCT");
    Some(match ty {
        _ if json.is_null() || is_blank => Value::Null,
        SqlType::Boolean => Value::Boolean(json.as_bool().or_else(|| read::boolean(text()?).ok())?),
        SqlType::Int => Value::Int(whole()?.try_into().ok()?),
        SqlType::BigInt => Value::BigInt(whole()?),
        SqlType::Date => {
            let days = exact().filter(|days| DATES.contains(days));
            let is_serial = days.is_some_and(|days| read::SPREADSHEET_DAYS.contains(&(days as i32)));
            if is_serial && json.is_string() && !text()?.starts_with('+') {
                return None;
            }
            Value::Date(days.map(|days| days as i32).or_else(|| read::date(text()?).ok())?)
        }
        SqlType::Timestamp if number().is_none() => Value::Timestamp(read::timestamp(text()?).ok()?),
        SqlType::Timestamp => Value::Timestamp(whole().filter(|millis| TIMESTAMPS.contains(millis))?),
        SqlType::Time if number().is_none() => Value::Time(read::time(text()?).ok()?),
        SqlType::Time => Value::Time(whole().filter(|millis| (0..86_400_000).contains(millis))? as i32),
        SqlType::Double => {
            Value::Double(text()?.parse().ok().filter(|read: &f64| read.is_finite() || number().is_none())?)
        }
        &SqlType::Decimal { precision, scale } => {
            let number = number()?;
            let scaled = Decimal::from_big(&number.with_scale(scale.into()), arena);
            (scaled.to_big() == number && scaled.digits() <= precision.into()).then_some(Value::Decimal(scaled))?
        }
        SqlType::String => Value::String(arena.alloc_str(&json.as_str().map_or_else(|| as_text(json), str::to_owned))),
        SqlType::Bytes => {
            let config = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
            let engine = GeneralPurpose::new(&base64::alphabet::STANDARD, config.with_decode_allow_trailing_bits(true));
            let bytes = engine.decode(json.as_str()?.replace(|c: char| c.is_ascii_whitespace(), "")).ok()?;
            Value::Bytes(arena.alloc_slice_copy(&bytes))
        }
        SqlType::Array(ty) => {
            let items = json.as_array()?.iter().map(|item| value(ty, item, arena));
            Value::Array(arena.alloc_slice_copy(&items.collect::<Option<Vec<_>>>()?))
        }
        SqlType::Map(_, ty) => {
            let entries = json.as_object()?.iter();
            let entries =
                entries.map(|(key, item)| Some((Value::String(arena.alloc_str(key)), value(ty, item, arena)?)));
            Value::Map(arena.alloc_slice_copy(&entries.collect::<Option<Vec<_>>>()?))
        }
        SqlType::Struct(of) => Value::Struct(arena.alloc_slice_copy(&fields(of, json, arena)?)),
    })
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c <= ' ' || c.is_whitespace())
}

fn as_text(json: &Json) -> String {
    match json {
        Json::Array(items) => format!("[{}]", items.iter().map(as_text).collect::<Vec<_>>().join(", ")),
        _ => json.to_string(),
    }
}
