//! Whether the replies of `/ksql` and `/query` are those that a case expects.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use freshet_formats::registry::Document;
use freshet_types::SqlType;
use prost_reflect::DynamicMessage;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::compare::{Decimals, matches};

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Response {
    /// One entity of `/ksql`.
    Admin(Json),
    /// The messages of a query.
    Query(Vec<Json>),
    /// The same, with rows in Protobuf. An expected row is in its text format.
    QueryProto(Vec<Json>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RowOrder {
    AsListed,
    /// A table has no order, so neither has a pull query on one that does not ask for it.
    Any,
}

/// Replies beyond the listed ones are not checked.
pub(crate) fn check(expected: &[Response], actual: &[(Response, RowOrder)], decimals: Decimals) -> Result<(), String> {
    for (position, expected) in expected.iter().enumerate() {
        let found = actual.get(position);
        let agrees = match (expected, found) {
            (Response::Admin(expected), Some((Response::Admin(actual), _))) => contains(actual, expected),
            (Response::Query(expected), Some((Response::Query(actual), order))) => {
                let types = column_types(actual)?;
                messages_match(expected, actual, *order, |expected, actual| {
                    row_matches(expected, actual, &types, decimals)
                })
            }
            (Response::QueryProto(expected), Some((Response::QueryProto(actual), order))) => {
                let text = header_text(actual, "protoSchema")?.to_owned();
                let file = freshet_formats::compile_proto(&Document { text, imports: Vec::new() })?;
                let message = file.messages().next().ok_or("the protoSchema has no message".to_owned())?;
                messages_match(expected, actual, *order, |expected, actual| {
                    let expected = expected
                        .as_str()
                        .and_then(|text| DynamicMessage::parse_text_format(message.clone(), text).ok());
                    let bytes = actual["protobufBytes"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
                    let actual = bytes.and_then(|bytes| DynamicMessage::decode(message.clone(), &bytes[..]).ok());
                    expected.is_some() && expected == actual
                })
            }
            _ => false,
        };
        if !agrees {
            let show = |response: &Response| serde_json::to_string(response).unwrap_or_default();
            let found = found.map_or("nothing".to_owned(), |(found, _)| show(found));
            return Err(format!(
                "response {} differs\n- expected {}\n+ found    {found}",
                position + 1,
                show(expected)
            ));
        }
    }
    Ok(())
}

/// `actual` has each field of `expected`. A name that ends in `|starts_with` gives only the beginning of a text.
fn contains(actual: &Json, expected: &Json) -> bool {
    match (actual, expected) {
        (Json::Object(_), Json::Object(fields)) => {
            fields.iter().all(|(name, expected)| match name.strip_suffix("|starts_with") {
                Some(name) => {
                    actual[name].as_str().zip(expected.as_str()).is_some_and(|(text, start)| text.starts_with(start))
                }
                None => contains(&actual[name], expected),
            })
        }
        (Json::Array(actual), Json::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(actual, expected)| contains(actual, expected))
        }
        _ => actual == expected,
    }
}

fn messages_match(
    expected: &[Json],
    actual: &[Json],
    order: RowOrder,
    rows_match: impl Fn(&Json, &Json) -> bool,
) -> bool {
    let mut unmatched: Vec<&Json> = actual.iter().filter_map(|message| message.get("row")).collect();
    expected.len() == actual.len()
        && expected.iter().zip(actual).all(|(expected, in_its_place)| {
            let Some(row) = expected.get("row") else { return contains(in_its_place, expected) };
            let candidates = if order == RowOrder::Any { unmatched.len() } else { 1 };
            let found = unmatched.iter().take(candidates).position(|actual| rows_match(row, actual));
            found.map(|position| unmatched.remove(position)).is_some()
        })
}

fn row_matches(expected: &Json, actual: &Json, types: &[SqlType], decimals: Decimals) -> bool {
    let is_tombstone = |row: &Json| row["tombstone"] == true;
    let (Some(wanted), Some(found)) = (expected["columns"].as_array(), actual["columns"].as_array()) else {
        return false;
    };
    is_tombstone(expected) == is_tombstone(actual)
        && [wanted.len(), found.len()] == [types.len(); 2]
        && wanted.iter().zip(found).zip(types).all(|((wanted, found), ty)| matches(wanted, found, ty, decimals))
}

fn header_text<'m>(messages: &'m [Json], field: &str) -> Result<&'m str, String> {
    messages.first().and_then(|first| first["header"][field].as_str()).ok_or_else(|| format!("a reply has no {field}"))
}

fn column_types(messages: &[Json]) -> Result<Vec<SqlType>, String> {
    let columns = freshet_sql::parse_columns(header_text(messages, "schema")?).map_err(|error| error.message)?;
    columns.iter().map(|column| column.ty.resolve(&|_| None).map_err(|error| error.message)).collect()
}
