//! Rows as lines, and lines as cells. `csv-core` cannot tell `""`, which is empty text, from nothing, which is NULL.

use bytes::{Bytes, BytesMut};
use freshet_types::{Field, Value};

use super::Options;
use crate::types::text;

/// Each byte that the text format writes as a backslash and a letter.
const ESCAPES: [(u8, u8); 7] =
    [(b'\\', b'\\'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (8, b'b'), (12, b'f'), (11, b'v')];
pub(super) const END_OF_DATA: &[u8] = br"\.";

/// Gathers what a client sends into whole lines.
#[derive(Default)]
pub(crate) struct Lines {
    /// The start of the next line.
    partial: BytesMut,
    is_in_quotes: bool,
}

impl Lines {
    /// Adds the lines that `data` completes to `lines`, without their ends.
    pub fn add(&mut self, data: &[u8], options: &Options, lines: &mut Vec<Bytes>) {
        for piece in data.split_inclusive(|&byte| byte == b'\n') {
            self.partial.extend_from_slice(piece);
            self.is_in_quotes ^= options.is_csv && piece.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
            if !self.is_in_quotes && piece.ends_with(b"\n") {
                let mut line = self.partial.split().freeze();
                line.truncate(line.len() - if line.ends_with(b"\r\n") { 2 } else { 1 });
                lines.push(line);
            }
        }
    }

    pub fn partial_bytes(&self) -> usize {
        self.partial.len()
    }

    /// A last line that has no end.
    pub fn rest(&mut self) -> Option<Bytes> {
        Some(self.partial.split().freeze()).filter(|rest| !rest.is_empty())
    }
}

impl Options {
    pub fn write_line(&self, values: &[Value], columns: &[Field], out: &mut Vec<u8>) {
        for (position, (value, column)) in values.iter().zip(columns).enumerate() {
            out.extend((position > 0).then_some(self.delimiter));
            let start = out.len();
            match value {
                Value::Null => out.extend_from_slice(self.null.as_bytes()),
                _ => {
                    text::write(value, &column.ty, out);
                    self.escape(start, out);
                }
            }
        }
        out.push(b'\n');
    }

    fn escape(&self, start: usize, out: &mut Vec<u8>) {
        let (cell, mark) = (&out[start..], if self.is_csv { b'"' } else { b'\\' });
        let is_special = |&byte: &u8| byte < b' ' || byte == mark || byte == self.delimiter;
        if !(cell.iter().any(is_special) || (self.is_csv && [self.null.as_bytes(), END_OF_DATA].contains(&cell))) {
            return;
        }
        let (cell, quote) = (out.split_off(start), self.is_csv.then_some(b'"'));
        out.extend(quote);
        for byte in cell {
            match ESCAPES.iter().find(|(plain, _)| !self.is_csv && *plain == byte) {
                Some(&(_, letter)) => out.extend([mark, letter]),
                None if byte == quote.unwrap_or(self.delimiter) => out.extend([mark, byte]),
                None => out.push(byte),
            }
        }
        out.extend(quote);
    }

    /// `None` for each NULL.
    pub(super) fn cells(&self, mut line: &[u8]) -> Result<Vec<Option<Vec<u8>>>, &'static str> {
        let mut cells = Vec::new();
        loop {
            let (cell, rest) = if self.is_csv { self.csv_cell(line)? } else { self.text_cell(line)? };
            cells.push((&line[..line.len() - rest.len()] != self.null.as_bytes()).then_some(cell));
            let Some((_delimiter, more)) = rest.split_first() else { return Ok(cells) };
            line = more;
        }
    }

    fn csv_cell<'l>(&self, mut line: &'l [u8]) -> Result<(Vec<u8>, &'l [u8]), &'static str> {
        let (mut cell, mut is_in_quotes) = (Vec::new(), false);
        loop {
            match *line {
                [] if is_in_quotes => return Err("a quote is never closed"),
                [b'"', b'"', ..] if is_in_quotes => {
                    cell.push(b'"');
                    line = &line[1..];
                }
                [b'"', ..] => is_in_quotes = !is_in_quotes,
                [byte, ..] if is_in_quotes || byte != self.delimiter => cell.push(byte),
                _ => return Ok((cell, line)),
            }
            line = &line[1..];
        }
    }

    fn text_cell<'l>(&self, mut line: &'l [u8]) -> Result<(Vec<u8>, &'l [u8]), &'static str> {
        let mut cell = Vec::new();
        loop {
            let (byte, length) = match *line {
                [b'\\'] => return Err("it ends in a backslash"),
                [b'\\', b'0'..=b'7', ..] => number(line, 1, 8),
                [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => number(line, 2, 16),
                [b'\\', letter, ..] => (ESCAPES.iter().find(|known| known.1 == letter).map_or(letter, |it| it.0), 2),
                [byte, ..] if byte != self.delimiter => (byte, 1),
                _ => return Ok((cell, line)),
            };
            cell.push(byte);
            line = &line[length..];
        }
    }
}

/// The byte that `\101` or `\x41` stands for, and the length of that.
fn number(escape: &[u8], start: usize, radix: u32) -> (u8, usize) {
    let digits = escape.iter().take(4).skip(start).map_while(|&digit| char::from(digit).to_digit(radix));
    (digits.clone().fold(0, |sum, digit| sum * radix + digit) as u8, start + digits.count())
}

#[cfg(test)]
mod tests {
    use freshet_types::SqlType;

    use super::*;

    #[test]
    fn any_text_and_null_read_back_however_the_data_is_cut() {
        let texts = [None, Some(""), Some(r"\N"), Some(r"\."), Some("a,b\t\"c\"\r\n\\"), Some("é\u{8}")];
        let values = texts.map(|text| text.map_or(Value::Null, Value::String));
        for (is_csv, delimiter, null) in [(true, b',', ""), (false, b'\t', r"\N"), (false, b',', r"\N")] {
            let (options, mut data) = (Options { is_csv, has_header: false, delimiter, null: null.into() }, Vec::new());
            options.write_line(&values, &vec![Field::new("", SqlType::String); values.len()], &mut data);
            for size in 1..=data.len() {
                let (mut reader, mut lines) = (Lines::default(), Vec::new());
                data.chunks(size).for_each(|chunk| reader.add(chunk, &options, &mut lines));
                let cells: Vec<_> = lines.iter().map(|line| options.cells(line).unwrap()).collect();
                assert_eq!(cells, [texts.map(|text| text.map(Vec::from))]);
            }
        }
    }
}
