//! Strings, and the functions that treat bytes as they do strings.

use std::iter::once;
use std::ops::Range;

use freshet_types::{Arena, ArenaVec, Value};
use memchr::memmem;
use sha2::Digest;

use crate::cast::wrong_type;
use crate::characters;
use crate::error::Eval;
use crate::output::{Text, array, check_size, collect, collect_text, map};
use crate::registry::{FunctionInfo, Rest, scalar, typed};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        scalar("CHR")
            .describe(
                "The character with a Unicode code point, given as a number or as `\\u` escapes. NULL if there is \
                 none.",
            )
            .example("CHR(229)", "'å'")
            .example(r"CHR('\u00e5')", "'å'")
            .overload(
                "code INT -> STRING",
                typed!(arena, |code: i32| char::from_u32(code.cast_unsigned()).map(|c| collect_text([c], arena))),
            )
            .overload(
                "escapes STRING -> STRING",
                typed!(arena, |escapes: &str| unescape(escapes).map(|c| collect_text([c], arena))),
            ),
        scalar("CONCAT")
            .describe(
                "The arguments joined end to end, without those that are NULL. Unlike `CONCAT`, `a || b` gives NULL \
                 if a side is NULL.",
            )
            .example("CONCAT('fresh', NULL, 'et')", "'freshet'")
            .overload("parts STRING... -> STRING", typed!(arena, |parts: Rest| join_text("", parts, arena)))
            .overload("parts BYTES... -> BYTES", typed!(arena, |parts: Rest| join_bytes(&[], parts, arena))),
        scalar("CONCAT_WS")
            .describe("The `parts` that are not NULL, with `separator` between them.")
            .example("CONCAT_WS('/', 'a', NULL, 'b')", "'a/b'")
            .overload(
                "separator STRING, parts STRING... -> STRING",
                typed!(arena, |separator: &str, parts: Rest| join_text(separator, parts, arena)),
            )
            .overload(
                "separator BYTES, parts BYTES... -> BYTES",
                typed!(arena, |separator: &[u8], parts: Rest| join_bytes(separator, parts, arena)),
            ),
        scalar("INITCAP")
            .describe("The text with the first letter of each word in upper case, and the others in lower case.")
            .example("INITCAP('new  YORK')", "'New  York'")
            .overload("text STRING -> STRING", typed!(arena, |text: &str| capitalize(lower_case(text, arena)?, arena))),
        scalar("INSTR")
            .describe(
                "The position of an `occurrence` of `part` in `text`, searching from `start`, or backwards if `start` \
                 is negative. 0 if `part` is not found, or if `text` or `part` is NULL.",
            )
            .example("INSTR('banana', 'an')", "2")
            .example("INSTR('banana', 'a', -1, 2)", "4")
            .overload(
                "text STRING, part STRING, start INT = 1, occurrence INT = 1 -> INT",
                typed!(arena, |text: Option<&str>, part: Option<&str>, start: i32, occurrence: i32| {
                    let index =
                        text.zip(part).map(|(text, part)| find(text, part, start, occurrence, arena)).transpose()?;
                    index.flatten().map_or(0, |index| index as i32 + 1)
                }),
            ),
        scalar("LCASE")
            .describe("The text in lower case.")
            .example("LCASE('ÅS')", "'ås'")
            .overload("text STRING -> STRING", typed!(arena, |text: &str| lower_case(text, arena))),
        scalar("SHA256")
            .describe("The SHA-256 hash of the bytes, or of the text in UTF-8, in lower-case hexadecimal.")
            .example("SUBSTRING(SHA256('abc'), 1, 8)", "'ba7816bf'")
            .overload("text STRING -> STRING", typed!(arena, |text: &str| sha256(text.as_bytes(), arena)))
            .overload("bytes BYTES -> STRING", typed!(arena, |bytes: &[u8]| sha256(bytes, arena))),
        scalar("UCASE")
            .describe("The text in upper case.")
            .example("UCASE('straße')", "'STRASSE'")
            .overload("text STRING -> STRING", typed!(arena, |text: &str| upper_case(text, arena))),
        scalar("LEN")
            .describe("The number of characters or bytes.")
            .example("LEN('Tromsø')", "6")
            .overload("text STRING -> INT", typed!(|text: &str| characters::len(text) as i32))
            .overload("bytes BYTES -> INT", typed!(|bytes: &[u8]| bytes.len() as i32)),
        scalar("LPAD")
            .describe(
                "`value` brought to `length` by repeating `padding` before it, or by cutting its end. NULL if the \
                 padding is empty or the length negative.",
            )
            .example("LPAD('42', 5, '0')", "'00042'")
            .overloads(
                &["STRING", "BYTES"],
                "value #, length INT, padding # -> #",
                typed!(arena, |value: Value, length: i32, padding: Value| {
                    pad(value, length, padding, Side::Left, arena)
                }),
            ),
        scalar("RPAD")
            .describe(
                "`value` brought to `length` by repeating `padding` after it, or by cutting its end. NULL if the \
                 padding is empty or the length negative.",
            )
            .example("RPAD('42', 5, '.-')", "'42.-.'")
            .overloads(
                &["STRING", "BYTES"],
                "value #, length INT, padding # -> #",
                typed!(arena, |value: Value, length: i32, padding: Value| {
                    pad(value, length, padding, Side::Right, arena)
                }),
            ),
        scalar("REPLACE")
            .describe("`text` with each `old` replaced by `new`.")
            .example("REPLACE('a-b-c', '-', '+')", "'a+b+c'")
            .overload(
                "text STRING, old STRING, new STRING -> STRING",
                typed!(arena, |text: &str, old: &str, new: &str| join(new, text.split(old), arena)),
            ),
        scalar("SPLIT")
            .describe("The parts of `value` between each `delimiter`. An empty delimiter gives each character or byte.")
            .example("SPLIT('a,,b', ',')", "ARRAY['a', '', 'b']")
            .overload(
                "value STRING, delimiter STRING -> ARRAY<STRING>",
                typed!(arena, |text: &str, delimiter: &str| {
                    let is_part = |part: &&str| !(delimiter.is_empty() && part.is_empty());
                    let parts = text.split(delimiter).filter(is_part).map(Value::String);
                    if text.is_empty() { array([Value::String("")], arena) } else { array(parts, arena) }
                }),
            )
            .overload(
                "value BYTES, delimiter BYTES -> ARRAY<BYTES>",
                typed!(arena, |bytes: &[u8], delimiter: &[u8]| split_bytes(bytes, delimiter, arena)),
            ),
        scalar("SPLIT_TO_MAP")
            .describe(
                "The entries of `text`, each cut at its first `key_delimiter`. The last entry for a key wins, and \
                 one with no value is dropped. NULL if a delimiter is empty.",
            )
            .example("SPLIT_TO_MAP('a=1;b=2', ';', '=')", "MAP('a' := '1', 'b' := '2')")
            .overload(
                "text STRING, entry_delimiter STRING, key_delimiter STRING -> MAP<STRING, STRING>",
                typed!(arena, |text: &str, between: &str, within: &str| {
                    let entries = text.split(between).filter_map(|entry| entry.split_once(within));
                    let entries = entries.map(|(key, value)| (Value::String(key), Value::String(value)));
                    if between.is_empty() || within.is_empty() {
                        Value::Null
                    } else {
                        map(collect(entries, arena)?, arena)
                    }
                }),
            ),
        scalar("SUBSTRING")
            .describe(
                "Up to `length` characters or bytes from position `start`, which counts from the end if negative.",
            )
            .example("SUBSTRING('freshet', 2, 3)", "'res'")
            .example("SUBSTRING('freshet', -2)", "'et'")
            .overload(
                "value STRING, start INT, length INT = 2147483647 -> STRING",
                typed!(|text: &str, start: i32, length: i32| {
                    characters::slice(text, part(characters::len(text), start, length))
                }),
            )
            .overload(
                "value BYTES, start INT, length INT = 2147483647 -> BYTES",
                typed!(|bytes: &[u8], start: i32, length: i32| &bytes[part(bytes.len(), start, length)]),
            ),
        scalar("TRIM")
            .describe("The text without the spaces and control characters at its ends.")
            .example("TRIM('  a b ')", "'a b'")
            .overload("text STRING -> STRING", typed!(|text: &str| text.trim_matches(|c| c <= ' '))),
        scalar("UUID")
            .describe("A random version 4 UUID, or the UUID in exactly 16 bytes.")
            .example("LEN(UUID())", "36")
            .overload(
                "-> STRING",
                typed!(arena, || uuid_text(uuid::Builder::from_random_bytes(rand::random()).into_uuid(), arena)),
            )
            .volatile()
            .overload(
                "bytes BYTES -> STRING",
                typed!(arena, |bytes: &[u8]| uuid::Uuid::from_slice(bytes).ok().map(|id| uuid_text(id, arena))),
            ),
    ]
}

fn uuid_text(id: uuid::Uuid, arena: &Arena) -> &str {
    id.hyphenated().encode_lower(arena.alloc([0; uuid::fmt::Hyphenated::LENGTH]))
}

/// One escape, or the two of a surrogate pair.
fn unescape(escapes: &str) -> Option<char> {
    let unit = |digits: &str| u16::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 4);
    let digits = escapes.strip_prefix("\\u")?;
    match digits.split_once("\\u") {
        Some((high, low)) => char::decode_utf16([unit(high)?, unit(low)?]).next()?.ok().filter(|c| c.len_utf16() == 2),
        None => char::from_u32(unit(digits)?.into()),
    }
}

fn join<'a, 'p>(separator: &str, parts: impl Iterator<Item = &'p str>, arena: &'a Arena) -> Eval<&'a str> {
    let mut out = Text::new(arena);
    for (index, part) in parts.enumerate() {
        out.push_str(if index > 0 { separator } else { "" });
        out.push_str(part);
    }
    out.finish()
}

fn join_text<'a>(separator: &str, Rest(parts): Rest, arena: &'a Arena) -> Eval<&'a str> {
    join(
        separator,
        parts.iter().filter_map(|part| if let Value::String(part) = part { Some(*part) } else { None }),
        arena,
    )
}

fn join_bytes<'a>(separator: &[u8], Rest(parts): Rest, arena: &'a Arena) -> Eval<&'a [u8]> {
    let parts = parts.iter().filter_map(|part| if let Value::Bytes(part) = part { Some(*part) } else { None });
    let mut out = ArenaVec::new_in(arena);
    for piece in parts.flat_map(|part| [separator, part]).skip(1) {
        check_size::<u8>(out.len() + piece.len())?;
        out.extend_from_slice_copy(piece);
    }
    Ok(out.into_bump_slice())
}

fn lower_case<'a>(text: &str, arena: &'a Arena) -> Eval<&'a str> {
    if !text.is_ascii() {
        // Only the whole string tells whether a sigma ends a word.
        return collect_text(text.to_lowercase().chars(), arena);
    }
    let copy = arena.alloc_str(text);
    copy.make_ascii_lowercase();
    Ok(copy)
}

fn upper_case<'a>(text: &str, arena: &'a Arena) -> Eval<&'a str> {
    if !text.is_ascii() {
        return collect_text(text.chars().flat_map(char::to_uppercase), arena);
    }
    let copy = arena.alloc_str(text);
    copy.make_ascii_uppercase();
    Ok(copy)
}

fn capitalize<'a>(text: &str, arena: &'a Arena) -> Eval<&'a str> {
    let mut out = Text::with_capacity(text.len(), arena);
    for word in text.split_inclusive(char::is_whitespace) {
        let mut chars = word.chars();
        chars.next().into_iter().for_each(|first| out.display(first.to_uppercase()));
        out.push_str(chars.as_str());
    }
    out.finish()
}

/// The index in characters. Occurrences may overlap.
fn find(text: &str, part: &str, start: i32, occurrence: i32, arena: &Arena) -> Eval<Option<usize>> {
    if text.is_ascii() {
        return Ok(find_units(text.as_bytes(), part.as_bytes(), start, occurrence));
    }
    Ok(find_units(collect(text.chars(), arena)?, collect(part.chars(), arena)?, start, occurrence))
}

fn find_units<T: PartialEq>(text: &[T], part: &[T], start: i32, occurrence: i32) -> Option<usize> {
    let skipped = (start.unsigned_abs() as usize).checked_sub(1)?;
    let earlier = usize::try_from(occurrence).ok()?.checked_sub(1)?;
    let last = text.len().checked_sub(part.len())?;
    let is_match = |&index: &usize| text[index..].starts_with(part);
    if start > 0 {
        (skipped..=last).filter(is_match).nth(earlier)
    } else {
        (0..=last.checked_sub(skipped)?).rev().filter(is_match).nth(earlier)
    }
}

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

fn pad<'a>(value: Value, length: i32, padding: Value, side: Side, arena: &'a Arena) -> Eval<Value<'a>> {
    let Ok(length) = usize::try_from(length) else { return Ok(Value::Null) };
    match (value, padding) {
        (Value::Null, _) | (_, Value::Null | Value::String("") | Value::Bytes([])) => Ok(Value::Null),
        (Value::String(text), Value::String(padding)) => {
            collect_text(padded(text.chars(), check_size::<u8>(length)?, padding.chars(), side), arena)
                .map(Value::String)
        }
        (Value::Bytes(bytes), Value::Bytes(padding)) => Ok(Value::Bytes(collect(
            padded(bytes.iter(), check_size::<u8>(length)?, padding.iter(), side).copied(),
            arena,
        )?)),
        _ => Err(wrong_type()),
    }
}

fn padded<I: Iterator + Clone>(value: I, length: usize, padding: I, side: Side) -> impl Iterator<Item = I::Item> {
    let before = match side {
        Side::Left => length.saturating_sub(value.clone().count()),
        Side::Right => 0,
    };
    padding.clone().cycle().take(before).chain(value).chain(padding.cycle()).take(length)
}

fn split_bytes<'a>(bytes: &'a [u8], delimiter: &[u8], arena: &'a Arena) -> Eval<Value<'a>> {
    let cuts = memmem::find_iter(bytes, delimiter).filter(|&at| !delimiter.is_empty() || (at > 0 && at < bytes.len()));
    let mut start = 0;
    let part = |end| Value::Bytes(&bytes[std::mem::replace(&mut start, end + delimiter.len())..end]);
    array(cuts.chain(once(bytes.len())).map(part), arena)
}

/// As in ksqlDB, position 0 is the same as 1, and a range that runs out of the value is cut to it.
fn part(size: usize, start: i32, length: i32) -> Range<usize> {
    let distance = start.unsigned_abs() as usize;
    let first = if start < 0 { size.saturating_sub(distance) } else { distance.saturating_sub(1).min(size) };
    first..size.min(first + length.max(0) as usize)
}

fn sha256<'a>(bytes: &[u8], arena: &'a Arena) -> Eval<&'a str> {
    let mut hex = Text::with_capacity(64, arena);
    sha2::Sha256::digest(bytes).iter().for_each(|byte| hex.display(format_args!("{byte:02x}")));
    hex.finish()
}
