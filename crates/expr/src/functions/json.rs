//! JSON in strings. Documents are cut into slices of their text, never built into trees, so numbers keep their digits.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_types::{Arena, ArenaVec, SqlType, Value};
use serde::de::{Deserialize, Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use crate::cast::{Cast, write_text};
use crate::decimal;
use crate::error::{Eval, EvalError};
use crate::output::{self, Entries, Text, try_collect};
use crate::registry::{FunctionInfo, Prepare, Prepared, Rest, WithType, scalar, typed};
use crate::widen::is_container;

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        scalar("EXTRACTJSONFIELD")
            .describe(
                "The value at `path`, such as `$.a.b[0]` or `$[\"a.b\"]`, as text. NULL if it is missing or null.",
            )
            .example(r#"EXTRACTJSONFIELD('{"stops": [{"name": "Oslo"}]}', '$.stops[0].name')"#, "'Oslo'")
            .overload(
                "json STRING, path STRING -> STRING",
                typed!(arena, |json: &str, path: Prepared<Path>| path.extract(json, arena)),
            ),
        scalar("IS_JSON_STRING")
            .describe("Whether the text is one JSON value. False for NULL.")
            .example("IS_JSON_STRING('[1, 2')", "FALSE")
            .overload(
                "text STRING -> BOOLEAN",
                typed!(|text: Option<&str>| {
                    text.is_some_and(|text| serde_json::from_str::<&RawValue>(text).is_ok())
                }),
            ),
        scalar("JSON_ARRAY_CONTAINS")
            .describe(
                "Whether the JSON array has an element equal to `value`, which may be NULL. False if `json` is not \
                 an array.",
            )
            .example("JSON_ARRAY_CONTAINS('[4, 9]', 9)", "TRUE")
            .overload(
                "json STRING, value P -> BOOLEAN",
                typed!(arena, |json: Option<&str>, value: Value| {
                    let items = json.and_then(|json| Json::parse(json, arena).ok()?.items());
                    items.is_some_and(|items| items.iter().any(|item| equals(item, value, arena)))
                }),
            ),
        scalar("JSON_ARRAY_LENGTH")
            .describe("The number of elements in the JSON array. NULL if `json` is not an array.")
            .example("JSON_ARRAY_LENGTH('[4, [5, 6]]')", "2")
            .overload(
                "json STRING -> INT",
                typed!(arena, |json: &str| Json::parse(json, arena)?.items().map(|items| items.len() as i32)),
            ),
        scalar("JSON_CONCAT")
            .describe(
                "Merges JSON objects into one object, in which later members win. If any argument is not an object, \
                 gives one array of the arrays' elements and the other arguments.",
            )
            .example(r#"JSON_CONCAT('{"a": 1, "b": 2}', '{"a": 3}')"#, r#"'{"a":3,"b":2}'"#)
            .example("JSON_CONCAT('[4, 5]', '6')", "'[4,5,6]'")
            .overload("json STRING... -> STRING", typed!(arena, |documents: Rest| concat(documents.0, arena))),
        scalar("JSON_ITEMS")
            .describe("The elements of the JSON array, each as JSON. NULL if `json` is not an array.")
            .example(r#"JSON_ITEMS('[4, {"a": "b"}]')"#, r#"ARRAY['4', '{"a":"b"}']"#)
            .overload(
                "json STRING -> ARRAY<STRING>",
                typed!(arena, |json: &str| {
                    Json::parse(json, arena)?
                        .items()
                        .map(|items| strings(items.iter().map(|item| compact(item, arena)), arena))
                }),
            ),
        scalar("JSON_KEYS")
            .describe("The keys of the JSON object. NULL if `json` is not an object.")
            .example(r#"JSON_KEYS('{"b": 1, "a": {"c": 2}}')"#, "ARRAY['b', 'a']")
            .overload(
                "json STRING -> ARRAY<STRING>",
                typed!(arena, |json: &str| {
                    records(json, arena)?.map(|records| output::array(records.iter().map(|(key, _)| *key), arena))
                }),
            ),
        scalar("JSON_RECORDS")
            .describe(
                "The members of the JSON object: strings without their quotes, and other values as JSON. NULL if \
                 `json` is not an object.",
            )
            .example(r#"JSON_RECORDS('{"a": "x", "b": [1, 2]}')"#, "MAP('a' := 'x', 'b' := '[1,2]')")
            .overload("json STRING -> MAP<STRING, STRING>", typed!(arena, |json: &str| records(json, arena))),
        scalar("TO_JSON_STRING")
            .describe("The value as JSON, with times in ISO 8601 and bytes in base64. NULL gives `null`.")
            .example("TO_JSON_STRING(STRUCT(id := 7, tags := ARRAY['a']))", r#"'{"ID":7,"TAGS":["a"]}'"#)
            .overload(
                "value ANY -> STRING",
                typed!(arena, |value: WithType| {
                    let mut out = Text::new(arena);
                    write_json(&mut out, value.0, value.1, arena).and_then(|()| out.finish())
                }),
            ),
    ]
}

/// One level of a document. What is below it stays as text.
enum Json<'a> {
    Array(&'a [&'a str]),
    /// Keys are still in their quotes.
    Object(&'a [(&'a str, &'a str)]),
    Scalar,
}

impl<'a> Json<'a> {
    fn parse(text: &'a str, arena: &'a Arena) -> Eval<Json<'a>> {
        if !text.trim_start().starts_with(['[', '{']) {
            return first_value(text).map(|_| Json::Scalar);
        }
        Deserializer::from_str(text).deserialize_any(Level(arena)).map_err(|_| EvalError::invalid(text, "JSON"))
    }

    fn items(&self) -> Option<&'a [&'a str]> {
        if let Json::Array(items) = self { Some(items) } else { None }
    }

    fn members(&self) -> Option<&'a [(&'a str, &'a str)]> {
        if let Json::Object(members) = self { Some(members) } else { None }
    }
}

/// As in ksqlDB, anything after a document's first value is ignored.
fn first_value(text: &str) -> Eval<&str> {
    <&RawValue>::deserialize(&mut Deserializer::from_str(text))
        .map(RawValue::get)
        .map_err(|_| EvalError::invalid(text, "JSON"))
}

struct Level<'a>(&'a Arena);

impl<'a> Visitor<'a> for Level<'a> {
    type Value = Json<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Json<'a>, A::Error> {
        let mut items = ArenaVec::new_in(self.0);
        while let Some(item) = array.next_element::<&RawValue>()? {
            items.push(item.get());
        }
        Ok(Json::Array(items.into_bump_slice()))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Json<'a>, A::Error> {
        let mut members = ArenaVec::new_in(self.0);
        while let Some((key, value)) = object.next_entry::<&RawValue, &RawValue>()? {
            members.push((key.get(), value.get()));
        }
        Ok(Json::Object(members.into_bump_slice()))
    }
}

/// A string's content, or any other value as JSON.
fn as_text<'a>(json: &'a str, arena: &'a Arena) -> Eval<&'a str> {
    match json.strip_prefix('"').and_then(|json| json.strip_suffix('"')) {
        Some(content) if !content.contains('\\') => Ok(content),
        Some(_) => {
            Ok(arena.alloc_str(&serde_json::from_str::<String>(json).map_err(|_| EvalError::invalid(json, "JSON"))?))
        }
        None => compact(json, arena),
    }
}

/// Valid JSON without the space between its tokens.
fn compact<'a>(json: &'a str, arena: &'a Arena) -> Eval<&'a str> {
    if !json.starts_with(['[', '{']) {
        return Ok(json);
    }
    let (mut in_string, mut escaped) = (false, false);
    let is_kept = |&c: &char| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    };
    output::collect_text(json.chars().filter(is_kept), arena)
}

fn strings<'a>(texts: impl Iterator<Item = Eval<&'a str>>, arena: &'a Arena) -> Eval<Value<'a>> {
    Ok(Value::Array(try_collect(texts.map(|text| text.map(Value::String)), arena)?))
}

/// With each key once.
fn entries<'a>(
    members: impl Iterator<Item = &'a (&'a str, &'a str)>,
    value_text: fn(&'a str, &'a Arena) -> Eval<&'a str>,
    arena: &'a Arena,
) -> Eval<&'a Entries<'a>> {
    let entry = |&(key, value)| Ok((Value::String(as_text(key, arena)?), Value::String(value_text(value, arena)?)));
    Ok(output::distinct_entries(try_collect(members.map(entry), arena)?, arena))
}

fn records<'a>(json: &'a str, arena: &'a Arena) -> Eval<Option<&'a Entries<'a>>> {
    Json::parse(json, arena)?.members().map(|members| entries(members.iter(), as_text, arena)).transpose()
}

fn equals(json: &str, value: Value, arena: &Arena) -> bool {
    let is_whole = || !json.contains(['.', 'e', 'E']);
    match value {
        Value::Null => json == "null",
        Value::Boolean(flag) => json.parse() == Ok(flag),
        Value::Int(number) => json.parse() == Ok(number),
        Value::BigInt(number) => json.parse() == Ok(number),
        Value::Double(number) => !is_whole() && json.parse() == Ok(number),
        Value::Decimal(number) => {
            !is_whole() && decimal::parse(json, arena).is_some_and(|own| own.compare(&number).is_eq())
        }
        Value::String(text) => json.starts_with('"') && as_text(json, arena) == Ok(text),
        _ => false,
    }
}

fn concat<'a>(documents: &[Value<'a>], arena: &'a Arena) -> Eval<Option<&'a str>> {
    let mut parsed = ArenaVec::new_in(arena);
    for document in documents {
        let Value::String(text) = *document else { return Ok(None) };
        parsed.push((Json::parse(text, arena)?, text));
    }
    let mut out = Text::new(arena);
    if parsed.iter().all(|(json, _)| json.members().is_some()) {
        let merged = entries(parsed.iter().filter_map(|(json, _)| json.members()).flatten(), compact, arena)?;
        out.list(["{", ",", "}"], merged, |out, &(key, value)| {
            write_json(out, key, &SqlType::String, arena)?;
            out.push(':');
            write_text(out, value, &SqlType::String)
        })?;
    } else {
        let items = parsed.iter().flat_map(|(json, text)| json.items().unwrap_or(std::slice::from_ref(text)));
        out.list(["[", ",", "]"], items, |out, item| {
            compact(first_value(item)?, arena).map(|item| out.push_str(item))
        })?;
    }
    out.finish().map(Some)
}

fn write_json(out: &mut Text, value: Value, ty: &SqlType, arena: &Arena) -> Eval<()> {
    match (value, ty) {
        (Value::Null | Value::Boolean(_) | Value::Int(_) | Value::BigInt(_) | Value::Decimal(_), _) => {
            write_text(out, value, ty)
        }
        (Value::Double(number), _) if number.is_finite() => write_text(out, value, ty),
        (Value::Array(items), SqlType::Array(ty)) => {
            out.list(["[", ",", "]"], items, |out, &item| write_json(out, item, ty, arena))
        }
        (Value::Map(entries), SqlType::Map(key_type, ty)) => {
            out.list(["{", ",", "}"], entries, |out, &(key, value)| {
                write_as_string(out, key, key_type, arena)?;
                out.push(':');
                write_json(out, value, ty, arena)
            })
        }
        (Value::Struct(values), SqlType::Struct(fields)) => {
            out.list(["{", ",", "}"], values.iter().zip(fields), |out, (&value, field)| {
                write_string(out, &field.name);
                out.push(':');
                write_json(out, value, &field.ty, arena)
            })
        }
        _ => write_as_string(out, value, ty, arena),
    }
}

fn write_as_string(out: &mut Text, value: Value, ty: &SqlType, arena: &Arena) -> Eval<()> {
    let mut text = Text::new(arena);
    write_text(&mut text, value, ty)?;
    text.finish().map(|text| write_string(out, text))
}

fn write_string(out: &mut Text, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.display(c.escape_default()),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            _ if c < ' ' => out.display(format_args!("\\u{:04X}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
}

/// Each step is a key of an object, or an index of an array from 0.
struct Path(Vec<String>);

impl Prepare for Path {
    fn prepare(path: &str) -> Eval<Path> {
        let invalid = || EvalError::invalid(path, "a JSON path like $.a.b[0]");
        let mut rest = path.strip_prefix('$').ok_or_else(invalid)?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let bracketed = [("[\"", "\"]"), ("['", "']"), ("[", "]")]
                .into_iter()
                .find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close));
            let dotted =
                || rest.strip_prefix('.').map(|rest| rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())));
            let (step, after) =
                bracketed.or_else(|| dotted().filter(|(key, _)| !key.is_empty())).ok_or_else(invalid)?;
            steps.push(step.to_owned());
            rest = after;
        }
        Ok(Path(steps))
    }
}

impl Path {
    fn extract<'a>(&self, mut json: &'a str, arena: &'a Arena) -> Eval<Option<&'a str>> {
        if self.0.is_empty() {
            json = first_value(json)?;
        }
        for step in &self.0 {
            let found = match Json::parse(json, arena)? {
                Json::Object(members) => {
                    members.iter().rfind(|(key, _)| as_text(key, arena) == Ok(step)).map(|(_, value)| value)
                }
                Json::Array(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
                Json::Scalar => None,
            };
            let Some(found) = found else { return Ok(None) };
            json = found;
        }
        (json != "null").then(|| as_text(json, arena)).transpose()
    }
}

/// JSON text as a value of `ty`. A field takes the member of its name, or else one that differs only in case.
pub(crate) fn read_as<'a>(json: &'a str, ty: &SqlType, arena: &'a Arena) -> Eval<Value<'a>> {
    let scalar = |text: &'a str, ty: &SqlType| match (ty, Cast::new(&SqlType::String, ty)) {
        (_, Some(cast)) => cast.apply(Value::String(text), arena),
        (_, None) => BASE64_STANDARD
            .decode(text)
            .map(|bytes| Value::Bytes(arena.alloc_slice_copy(&bytes)))
            .map_err(|_| EvalError::invalid(text, "base64")),
    };
    if json.trim() == "null" {
        return Ok(Value::Null);
    }
    if !is_container(ty) {
        return scalar(as_text(json, arena)?, ty);
    }
    let parsed = Json::parse(json, arena)?;
    let unquoted = |&(name, value): &(&'a str, &'a str)| Ok((as_text(name, arena)?, value));
    let members = parsed.members().map(|members| try_collect(members.iter().map(unquoted), arena)).transpose()?;
    match (ty, parsed.items(), members) {
        (SqlType::Array(ty), Some(items), _) => {
            Ok(Value::Array(try_collect(items.iter().map(|item| read_as(item, ty, arena)), arena)?))
        }
        (SqlType::Map(key_type, ty), _, Some(members)) => {
            let entry = |&(key, value)| Ok((scalar(key, key_type)?, read_as(value, ty, arena)?));
            Ok(output::map(try_collect(members.iter().map(entry), arena)?, arena))
        }
        (SqlType::Struct(fields), _, Some(members)) => {
            let values = fields.iter().map(|field| {
                let exact = members.iter().rfind(|(name, _)| *name == field.name);
                let member = exact.or_else(|| members.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(&field.name)));
                member.map_or(Ok(Value::Null), |(_, value)| read_as(value, &field.ty, arena))
            });
            Ok(Value::Struct(try_collect(values, arena)?))
        }
        _ => Err(EvalError::invalid(json, format_args!("JSON for {ty}"))),
    }
}
