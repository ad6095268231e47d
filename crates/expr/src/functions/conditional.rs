//! Choosing among values.

use freshet_types::Value;

use super::array::present;
use crate::registry::{FunctionInfo, Rest, scalar, typed};

const ORDERED: &[&str] = &["INT", "BIGINT", "DECIMAL", "DOUBLE", "STRING", "BYTES", "DATE", "TIME", "TIMESTAMP"];

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        scalar("AS_VALUE")
            .describe("Its argument. In a SELECT, it copies a key column into the record's value.")
            .example("AS_VALUE(7)", "7")
            .overload("key T -> T", typed!(|key: Value| key)),
        scalar("COALESCE")
            .describe("The first argument that is not NULL.")
            .example("COALESCE(NULL, 4, 9)", "4")
            .overload("values T... -> T", typed!(|values: Rest| present(values.0).next())),
        scalar("IFNULL")
            .describe("`value`, or `fallback` if that is NULL.")
            .example("IFNULL(NULL, 'unknown')", "'unknown'")
            .overload("value T, fallback T -> T", typed!(|values: Rest| present(values.0).next())),
        scalar("NULLIF")
            .describe("NULL if `value` equals `unwanted`, and otherwise `value`.")
            .example("NULLIF('n/a', 'n/a')", "NULL")
            .overload(
                "value T, unwanted T -> T",
                typed!(|value: Value, unwanted: Value| (value != unwanted).then_some(value)),
            ),
        scalar("GREATEST")
            .describe("The largest argument that is not NULL.")
            .example("GREATEST(4, NULL, 9)", "9")
            .overloads(ORDERED, "values #... -> #", typed!(|values: Rest| present(values.0).max_by(Value::compare))),
        scalar("LEAST")
            .describe("The smallest argument that is not NULL.")
            .example("LEAST(4, NULL, 9)", "4")
            .overloads(ORDERED, "values #... -> #", typed!(|values: Rest| present(values.0).min_by(Value::compare))),
        scalar("ELT")
            .describe("The one of `choices` at `position`, or NULL if there is none.")
            .example("ELT(2, 'ash', 'elm')", "'elm'")
            .overload(
                "position INT, choices STRING... -> STRING",
                typed!(|position: i32, choices: Rest| {
                    usize::try_from(i64::from(position) - 1).ok().and_then(|index| choices.0.get(index).copied())
                }),
            ),
        scalar("FIELD")
            .describe("The position of `text` among `choices`, or 0 if it is not there or is NULL.")
            .example("FIELD('elm', 'ash', 'elm')", "2")
            .overload(
                "text STRING, choices STRING... -> INT",
                typed!(|text: Value, choices: Rest| {
                    choices
                        .0
                        .iter()
                        .position(|choice| *choice == text && !text.is_null())
                        .map_or(0, |index| index as i32 + 1)
                }),
            ),
    ]
}
