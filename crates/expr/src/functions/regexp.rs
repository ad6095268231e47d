//! Regular expressions.

use std::ops::Range;

use freshet_types::{Arena, Value};

use crate::error::{Eval, EvalError};
use crate::java_regex::JavaRegex;
use crate::output::{Text, try_collect};
use crate::registry::{FunctionInfo, Prepared, scalar, typed};

type Regex<'a> = Prepared<'a, JavaRegex>;

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        scalar("REGEXP_LIKE")
            .describe("Whether `pattern` matches some part of `text`.")
            .example(r"REGEXP_LIKE('ada@example', '^\w+@')", "TRUE")
            .overload(
                "text STRING, pattern STRING -> BOOLEAN",
                typed!(|text: &str, regex: Regex| regex.matches(text).next().transpose().map(|found| found.is_some())),
            ),
        scalar("REGEXP_EXTRACT")
            .describe("The first match of `pattern` in `text`, or one group of that match. NULL if there is none.")
            .example(r"REGEXP_EXTRACT('(\w+)@(\w+)', 'to ada@example', 2)", "'example'")
            .overload(
                "pattern STRING, text STRING, group INT = 0 -> STRING",
                typed!(|regex: Regex, text: &str, group: i32| {
                    let first = regex.matches(text).next();
                    existing(&regex, group).zip(first).map(|(group, found)| extract(&regex, text, found?, group))
                }),
            ),
        scalar("REGEXP_EXTRACT_ALL")
            .describe(
                "Every match of `pattern` in `text`, or one group of each. NULL if the pattern has no such group.",
            )
            .example(r"REGEXP_EXTRACT_ALL('\d+', '4 of 19')", "ARRAY['4', '19']")
            .overload(
                "pattern STRING, text STRING, group INT = 0 -> ARRAY<STRING>",
                typed!(arena, |regex: Regex, text: &str, group: i32| {
                    let all = |group| {
                        try_collect(regex.matches(text).map(|found| extract(&regex, text, found?, group)), arena)
                    };
                    existing(&regex, group).map(|group| all(group).map(|all| Value::Array(all)))
                }),
            ),
        scalar("REGEXP_REPLACE")
            .describe(
                "`text` with every match of `pattern` replaced. In `replacement`, `$1` or `${name}` is a group, and \
                 `\\` escapes.",
            )
            .example(r"REGEXP_REPLACE('2024-07', '(\d+)-(\d+)', '$2/$1')", "'07/2024'")
            .overload(
                "text STRING, pattern STRING, replacement STRING -> STRING",
                typed!(arena, |text: &str, regex: Regex, replacement: &str| {
                    replace(text, &regex, replacement, arena)
                }),
            ),
        scalar("REGEXP_SPLIT_TO_ARRAY")
            .describe("The parts of `text` between the matches of `pattern`. An empty pattern gives each character.")
            .example("REGEXP_SPLIT_TO_ARRAY('a, b;c', '[,;] *')", "ARRAY['a', 'b', 'c']")
            .overload(
                "text STRING, pattern STRING -> ARRAY<STRING>",
                typed!(arena, |text: &str, regex: Regex| split(text, &regex, arena)),
            ),
    ]
}

fn existing(regex: &JavaRegex, group: i32) -> Option<usize> {
    usize::try_from(group).ok().filter(|&group| group < regex.group_count())
}

fn extract<'a>(regex: &JavaRegex, text: &'a str, found: Range<usize>, group: usize) -> Eval<Value<'a>> {
    let part = if group == 0 { Some(&text[found]) } else { regex.groups(text, &found)?(group) };
    Ok(part.map_or(Value::Null, Value::String))
}

fn split<'a>(text: &'a str, regex: &JavaRegex, arena: &'a Arena) -> Eval<Value<'a>> {
    // A match of nothing at either end separates nothing.
    let is_separator = |found: &Range<usize>| !found.is_empty() || (found.start > 0 && found.end < text.len());
    let separators = regex.matches(text).filter(|found| found.as_ref().map_or(true, is_separator));
    let mut start = 0;
    let parts = separators
        .chain([Ok(text.len()..text.len())])
        .map(|found| found.map(|found| Value::String(&text[std::mem::replace(&mut start, found.end)..found.start])));
    Ok(Value::Array(try_collect(parts, arena)?))
}

fn replace<'a>(text: &str, regex: &JavaRegex, replacement: &str, arena: &'a Arena) -> Eval<&'a str> {
    let mut out = Text::with_capacity(text.len(), arena);
    let is_plain = !replacement.contains(['$', '\\']);
    let mut copied = 0;
    for found in regex.matches(text) {
        let found = found?;
        out.push_str(&text[copied..found.start]);
        if is_plain {
            out.push_str(replacement);
        } else {
            let expanded = expand(&mut out, replacement, regex, regex.groups(text, &found)?);
            expanded.ok_or_else(|| {
                EvalError::invalid(replacement, "a replacement for this pattern: write \\$ for a dollar")
            })?;
        }
        copied = found.end;
    }
    out.push_str(&text[copied..]);
    out.finish()
}

fn expand<'t>(
    out: &mut Text,
    replacement: &str,
    regex: &JavaRegex,
    group: impl Fn(usize) -> Option<&'t str>,
) -> Option<()> {
    let mut chars = replacement.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => out.push(chars.next()?),
            '$' => {
                let (index, rest) = take_group(chars.as_str(), regex)?;
                out.push_str(group(index).unwrap_or(""));
                chars = rest.chars();
            }
            _ => out.push(c),
        }
    }
    Some(())
}

/// Java takes as many digits as still name a group, so `$10` may be group 1 and a zero.
fn take_group<'r>(text: &'r str, regex: &JavaRegex) -> Option<(usize, &'r str)> {
    if let Some((name, rest)) = text.strip_prefix('{').and_then(|text| text.split_once('}')) {
        return Some((regex.group_named(name)?, rest));
    }
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    (1..=digits).map_while(|length| Some((existing(regex, text[..length].parse().ok()?)?, &text[length..]))).last()
}
