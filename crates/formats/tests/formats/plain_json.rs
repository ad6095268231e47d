//! The JSON decoder's rules, written plainly on `serde_json`. `None` is a bad record.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use freshet_types::bigdecimal::num_bigint::BigInt;
use freshet_types::bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use freshet_types::{Arena, Decimal, Field, SqlType, Value};
use serde_json::Value as Json;

pub fn decode<'a>(columns: &[Field], bytes: &[u8], arena: &'a Arena) -> Option<Vec<Value<'a>>> {
    let json: Json = serde_json::Deserializer::from_str(str::from_utf8(bytes).ok()?).into_iter().next()?.ok()?;
    fields(columns, &json, arena)
}

fn fields<'a>(fields: &[Field], json: &Json, arena: &'a Arena) -> Option<Vec<Value<'a>>> {
    let object = json.as_object()?;
    let read = |field: &Field| {
        let upper_cased = || object.iter().find(|(name, _)| name.to_uppercase() == field.name).map(|(_, json)| json);
        value(&field.ty, object.get(&field.name).or_else(upper_cased).unwrap_or(&Json::Null), arena)
    };
    fields.iter().map(read).collect()
}

fn value<'a>(ty: &SqlType, json: &Json, arena: &'a Arena) -> Option<Value<'a>> {
    let text = || json.as_str().or(json.as_number().map(|number| number.as_str()));
    let whole = || match json {
        Json::Number(number) => {
            let number = number.as_str().parse::<BigDecimal>().ok()?.with_scale_round(0, RoundingMode::Down);
            Some((number.into_bigint_and_exponent().0 & BigInt::from(u64::MAX)).to_u64()? as i64)
        }
        _ => json.as_str()?.parse().ok(),
    };
    let int = || if json.is_string() { whole()?.try_into().ok() } else { Some(whole()? as i32) };
    Some(match ty {
        _ if json.is_null() => Value::Null,
        SqlType::Boolean => Value::Boolean(json.as_bool()?),
        SqlType::Int => Value::Int(int()?),
        SqlType::Date => Value::Date(int()?),
        SqlType::BigInt => Value::BigInt(whole()?),
        SqlType::Timestamp => Value::Timestamp(whole()?),
        SqlType::Time => Value::Time(whole().filter(|millis| (0..86_400_000).contains(millis))? as i32),
        SqlType::Double => {
            let text = text()?.trim_matches(|c| c <= ' ');
            Value::Double(text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text).parse().ok()?)
        }
        &SqlType::Decimal { precision, scale } => {
            let number: BigDecimal = text()?.parse().ok()?;
            let scaled = Decimal::from_big(&number.with_scale(scale.into()), arena);
            (scaled.to_big() == number && scaled.digits() <= precision.into()).then_some(Value::Decimal(scaled))?
        }
        SqlType::String => Value::String(arena.alloc_str(&as_text(json))),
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

fn as_text(json: &Json) -> String {
    match json {
        Json::String(text) => text.clone(),
        Json::Array(items) => format!("[{}]", items.iter().map(as_text).collect::<Vec<_>>().join(", ")),
        _ => json.to_string(),
    }
}
