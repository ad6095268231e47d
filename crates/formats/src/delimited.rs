//! DELIMITED: one line of CSV, in the dialect of Apache Commons CSV, which ksqlDB reads and writes.

use freshet_types::{Arena, Field, Value};
use memchr::{memchr, memchr3};

use crate::error::excerpt;
use crate::{CodecError, Decoder, Encoder, Format, Layout, Presence, Side, scalar_text};

fn delimiter(layout: Layout) -> String {
    layout.encoding.delimiter.unwrap_or(',').to_string()
}

pub(crate) struct DelimitedDecoder {
    delimiter: String,
    columns: Vec<(Field, bool)>,
}

impl DelimitedDecoder {
    pub fn new(layout: Layout, wanted: &[bool]) -> DelimitedDecoder {
        let columns = layout.columns.iter().cloned().zip(wanted.iter().copied()).collect();
        DelimitedDecoder { delimiter: delimiter(layout), columns }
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
                return Ok((field, None));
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
            end += memchr(b'"', &line.as_bytes()[end..]).ok_or("its quote is never closed")?;
            if !line[end + 1..].starts_with('"') {
                break;
            }
            (end, has_quotes) = (end + 2, true);
        }
        let field = if has_quotes { arena.alloc_str(&line[..end].replace("\"\"", "\"")) } else { &line[..end] };
        let rest = line[end + 1..].trim_start_matches(|c| matches!(c, ' ' | '\t') && !self.delimiter.starts_with(c));
        match rest.strip_prefix(&self.delimiter) {
            None if !rest.is_empty() && !rest.starts_with(['\r', '\n']) => Err("text follows its closing quote"),
            rest => Ok((field, rest)),
        }
    }

    fn read<'a>(&self, line: &'a str, arena: &'a Arena, row: &mut [Value<'a>]) -> Result<(), String> {
        let (mut rest, mut count, mut bad_value) = (Some(line), 0, None);
        while let Some(line) = rest {
            let text;
            (text, rest) = self.split(line, arena).map_err(|reason| format!("field {}: {reason}", count + 1))?;
            // ksqlDB reads an empty field as null, even in quotes.
            if let Some((Field { name, ty }, wanted)) = self.columns.get(count).filter(|_| !text.is_empty()) {
                match scalar_text::parse(text, ty, arena) {
                    Ok(value) if *wanted => row[count] = value,
                    Err(reason) if bad_value.is_none() => {
                        bad_value = Some(format!("column {name}: cannot read {:?} as {ty}: {reason}", excerpt(text)));
                    }
                    _ => {}
                }
            }
            count += 1;
        }
        // A wrong count explains a bad value, so it is told first.
        if count != self.columns.len() {
            return Err(format!(
                "expected {} fields separated by {:?}, found {count}",
                self.columns.len(),
                self.delimiter
            ));
        }
        bad_value.map_or(Ok(()), Err)
    }
}

impl Decoder for DelimitedDecoder {
    fn decode<'a>(&mut self, bytes: &'a [u8], arena: &'a Arena, row: &mut [Value<'a>]) -> Result<Presence, CodecError> {
        let text = scalar_text::lossy_text(bytes, arena);
        let line = text.strip_prefix('\u{FEFF}').unwrap_or(text).trim_start_matches(['\r', '\n']);
        self.read(line, arena, row).map_err(|problem| CodecError::unreadable(Format::Delimited, bytes, &problem))?;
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
