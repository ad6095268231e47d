//! DELIMITED: one line of CSV, in the dialect of Apache Commons CSV, which ksqlDB reads and writes.

use freshet_types::{Arena, Field, SqlType, Value, text};
use memchr::{memchr, memchr3};

use crate::error::{excerpt, not_utf8};
use crate::{CodecError, Decoder, Encoder, Format, Layout, Presence, Side, scalar_text};

const OPEN_QUOTE: &str = "its quote is never closed; a file with line breaks within quotes needs a FileSource";

const LONE_QUOTE: &str = "it has a lone quote; a file with line breaks within quotes needs a FileSource";

/// A record is one row, and a second would be lost.
fn only_line_breaks(rest: &str) -> Result<(), &'static str> {
    match rest.as_bytes() {
        rest if rest.trim_ascii().is_empty() => Ok(()),
        [b'\r', next, ..] if *next != b'\n' => Err(crate::error::LONE_CR),
        _ => Err("another line follows it, and a record holds only one; a line break within a field needs quotes"),
    }
}

fn delimiter(layout: Layout) -> String {
    layout.encoding.delimiter.unwrap_or(',').to_string()
}

pub(crate) struct DelimitedDecoder {
    delimiter: String,
    columns: Vec<(Field, bool)>,
    /// A space before each field is padding only if some of them are not text, in which it could be data.
    may_be_spaced: bool,
    /// A key keeps ksqlDB's bytes, which decide its partition, so its days have no sign.
    is_key: bool,
}

impl DelimitedDecoder {
    pub fn new(layout: Layout, wanted: &[bool]) -> DelimitedDecoder {
        let columns = layout.columns.iter().cloned().zip(wanted.iter().copied()).collect();
        let may_be_spaced = layout.encoding.delimiter != Some(' ')
            && layout.columns.iter().skip(1).any(|column| !matches!(column.ty, SqlType::String | SqlType::Bytes));
        DelimitedDecoder { delimiter: delimiter(layout), columns, may_be_spaced, is_key: layout.side == Side::Key }
    }

    /// The first field of `line`, and what follows its delimiter if it has one.
    #[inline]
    fn split<'a>(&self, line: &'a str, arena: &'a Arena) -> Result<(&'a str, Option<&'a str>), &'static str> {
        if let Some(quoted) = line.strip_prefix('"') {
            return self.split_quoted(quoted, arena);
        }
        let mut from = 0;
        while let Some(found) = memchr3(self.delimiter.as_bytes()[0], b'\r', b'\n', &line.as_bytes()[from..]) {
            let (field, rest) = line.split_at(from + found);
            if rest.starts_with(['\r', '\n']) {
                return only_line_breaks(rest).map(|()| (field, None));
            }
            if self.delimiter.len() == 1 || rest.starts_with(&self.delimiter) {
                return Ok((field, Some(&rest[self.delimiter.len()..])));
            }
            from += found + 1;
        }
        Ok((line, None))
    }

    fn split_quoted<'a>(&self, line: &'a str, arena: &'a Arena) -> Result<(&'a str, Option<&'a str>), &'static str> {
        let (mut end, mut has_quotes) = (0, false);
        loop {
            end += memchr(b'"', &line.as_bytes()[end..]).ok_or(OPEN_QUOTE)?;
            if !line[end + 1..].starts_with('"') {
                break;
            }
            (end, has_quotes) = (end + 2, true);
        }
        let field = if has_quotes { arena.alloc_str(&line[..end].replace("\"\"", "\"")) } else { &line[..end] };
        let rest = line[end + 1..].trim_start_matches(|c| matches!(c, ' ' | '\t') && !self.delimiter.starts_with(c));
        match rest.strip_prefix(&self.delimiter) {
            None if !rest.is_empty() && !rest.starts_with(['\r', '\n']) => Err("text follows its closing quote"),
            None => only_line_breaks(rest).map(|()| (field, None)),
            rest => Ok((field, rest)),
        }
    }

    /// Whether a space comes before each of `fields`, as in `1, Oslo, 3`.
    fn is_spaced(&self, fields: &str, arena: &Arena) -> bool {
        let mut rest = Some(fields);
        while let Some(line) = rest.filter(|line| !line.is_empty()) {
            match self.split(line.trim_start_matches(' '), arena) {
                Ok((_, after)) if line.starts_with(' ') => rest = after,
                _ => return false,
            }
        }
        true
    }

    fn read<'a>(&self, record: &'a str, arena: &'a Arena, row: &mut [Value<'a>]) -> Result<(), String> {
        let (mut rest, mut count, mut bad_value, mut is_spaced) = (Some(record), 0, None, false);
        while let Some(mut line) = rest {
            if count == 1 && self.may_be_spaced && line.starts_with(' ') {
                is_spaced = self.is_spaced(line, arena);
            }
            if is_spaced {
                line = line.trim_start_matches(' ');
            }
            let field;
            (field, rest) = self.split(line, arena).map_err(|reason| format!("field {}: {reason}", count + 1))?;
            // ksqlDB reads an empty field as null, even in quotes.
            if let Some((Field { name, ty }, wanted)) = self.columns.get(count).filter(|_| !field.is_empty()) {
                let value = if self.is_key { text::field(field, ty, arena) } else { text::cell(field, ty, arena) };
                match value {
                    Ok(value) if *wanted => row[count] = value,
                    Err(reason) if bad_value.is_none() => {
                        bad_value = Some(format!("column {name}: cannot read {:?} as {ty}: {reason}", excerpt(field)));
                    }
                    _ => {}
                }
            }
            count += 1;
        }
        match (count == self.columns.len(), bad_value) {
            (true, None) => Ok(()),
            (_, bad_value) => Err(self.explain(record, count, bad_value)),
        }
    }

    /// A header row or a wrong count explains a bad value, so they are told first.
    #[cold]
    fn explain(&self, record: &str, count: usize, bad_value: Option<String>) -> String {
        let (delimiter, expected) = (&self.delimiter, self.columns.len());
        let is_name = |cell: &str| {
            self.columns.iter().any(|(column, _)| column.name.eq_ignore_ascii_case(cell.trim().trim_matches('"')))
        };
        let other = [(",", ","), (";", ";"), ("\t", "TAB"), ("|", "|")]
            .into_iter()
            .find(|(mark, _)| record.split(mark).count() == expected);
        match (bad_value, other) {
            _ if record.matches('"').count() % 2 == 1 && count < expected => LONE_QUOTE.to_owned(),
            _ if record.split(delimiter.as_str()).all(is_name) => {
                "it is a header row; fields are read in the order of the columns".to_owned()
            }
            (Some(problem), _) if count == expected => problem,
            (_, Some((_, name))) if count == 1 => format!(
                "its fields are not separated by {delimiter:?}: set VALUE_DELIMITER or KEY_DELIMITER to '{name}'"
            ),
            _ => format!("expected {expected} fields separated by {delimiter:?}, found {count}"),
        }
    }
}

impl Decoder for DelimitedDecoder {
    fn decode<'a>(&mut self, bytes: &'a [u8], arena: &'a Arena, row: &mut [Value<'a>]) -> Result<Presence, CodecError> {
        let unreadable = |problem: &str| CodecError::unreadable(Format::Delimited, bytes, problem);
        let text = scalar_text::utf8(bytes).map_err(|_| unreadable(&not_utf8(bytes)))?;
        let line = text.strip_prefix('\u{FEFF}').unwrap_or(text).trim_start_matches(['\r', '\n']);
        self.read(line, arena, row).map_err(|problem| unreadable(&problem))?;
        Ok(Presence::Row)
    }
}

pub(crate) struct DelimitedEncoder {
    delimiter: String,
    side: Side,
    unquoted: Vec<u8>,
}

impl DelimitedEncoder {
    pub fn new(layout: Layout) -> DelimitedEncoder {
        DelimitedEncoder { delimiter: delimiter(layout), side: layout.side, unquoted: Vec::new() }
    }

    /// More than a reader needs, since keys must have ksqlDB's bytes: it quotes a leading `-5`, for one.
    fn needs_quotes(&self, field: &[u8], column: usize) -> bool {
        let (Some(&first), Some(&last)) = (field.first(), field.last()) else {
            return column == 0;
        };
        let delimiter = self.delimiter.as_bytes();
        (column == 0 && !first.is_ascii_alphanumeric())
            || first <= b'#'
            || last <= b' '
            || field.iter().enumerate().any(|(at, &byte)| {
                matches!(byte, b'"' | b'\r' | b'\n') || (byte == delimiter[0] && field[at..].starts_with(delimiter))
            })
    }
}

impl Encoder for DelimitedEncoder {
    fn encode(&mut self, row: &[Value], out: &mut Vec<u8>) -> Result<Presence, CodecError> {
        if self.side == Side::Key && matches!(row, [Value::Null]) {
            return Ok(Presence::Null);
        }
        for (column, value) in row.iter().enumerate() {
            if column > 0 {
                out.extend_from_slice(self.delimiter.as_bytes());
            }
            let start = out.len();
            // The sign tells these days from a spreadsheet's, and every reader of a number accepts it.
            if matches!(value, Value::Date(days) if text::SPREADSHEET_DAYS.contains(days)) && self.side == Side::Value {
                out.push(b'+');
            }
            scalar_text::write(value, out);
            if !value.is_null() && self.needs_quotes(&out[start..], column) {
                self.unquoted.clear();
                self.unquoted.extend(out.drain(start..));
                out.push(b'"');
                for &byte in &self.unquoted {
                    if byte == b'"' {
                        out.push(b'"');
                    }
                    out.push(byte);
                }
                out.push(b'"');
            }
        }
        Ok(Presence::Row)
    }
}
