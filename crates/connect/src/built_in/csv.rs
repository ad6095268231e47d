//! CSV as spreadsheets save it.

use std::sync::LazyLock;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const DELIMITERS: [(u8, &str); 4] = [(b',', "commas"), (b';', "semicolons"), (b'\t', "tabs"), (b'|', "bars")];

/// What a file's first row says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    pub delimiter: u8,
    pub names: Vec<String>,
    /// A space follows each delimiter, as in `id, name`, and is no part of a cell.
    #[serde(default)]
    pub is_spaced: bool,
}

pub(super) struct Rows {
    reader: Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    pub fn new(delimiter: u8) -> Rows {
        Rows { reader: ReaderBuilder::new().delimiter(delimiter).build(), text: vec![0; 1024], ends: vec![0; 64] }
    }

    /// As [`Rows::first`], without the spaces that come before a cell or its quote.
    pub fn first_spaced(&mut self, input: &[u8], delimiter: u8) -> Option<(usize, Vec<&[u8]>)> {
        let (mut row, mut is_quoted, mut is_at_start, mut follows_quote) = (Vec::new(), false, true, false);
        let end = input.iter().position(|&byte| {
            if byte == b' ' && is_at_start {
                return false;
            }
            row.push(byte);
            follows_quote = byte == b'"' && (is_quoted || is_at_start || follows_quote);
            is_quoted ^= follows_quote;
            is_at_start = byte == delimiter && !is_quoted;
            !is_quoted && matches!(byte, b'\r' | b'\n')
        })?;
        Some((end + 1, self.first(&row).map_or_else(Vec::new, |(_, cells)| cells)))
    }

    /// The length and the cells of the first row of `input`, if its line break is there.
    pub fn first(&mut self, input: &[u8]) -> Option<(usize, Vec<&[u8]>)> {
        self.reader.reset();
        let (mut read, mut written, mut cells) = (0, 0, 0);
        loop {
            // The reader takes no input for the end of the file.
            let rest = input.get(read..).filter(|rest| !rest.is_empty())?;
            let step = self.reader.read_record(rest, &mut self.text[written..], &mut self.ends[cells..]);
            (read, written, cells) = (read + step.1, written + step.2, cells + step.3);
            match step.0 {
                ReadRecordResult::Record => break,
                ReadRecordResult::OutputFull => self.text.resize(self.text.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => return None,
            }
        }
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        Some((read, starts.zip(&self.ends[..cells]).map(|(start, &end)| &self.text[start..end]).collect()))
    }
}

/// The one delimiter that the first row of `input` has outside quotes. A row with none is one column.
pub(super) fn delimiter_of(input: &[u8]) -> Result<u8, String> {
    let mut is_quoted = false;
    let unquoted = input.iter().copied().filter(|&byte| {
        is_quoted ^= byte == b'"';
        !is_quoted
    });
    let row: Vec<u8> = unquoted.take_while(|byte| !matches!(byte, b'\r' | b'\n')).collect();
    match DELIMITERS.iter().filter(|(delimiter, _)| row.contains(delimiter)).collect::<Vec<_>>()[..] {
        [] => Ok(b','),
        [&(only, _)] => Ok(only),
        [(_, one), (_, other), ..] => {
            Err(format!("the header has both {one} and {other}: set 'delimiter' to say which one parts the columns"))
        }
    }
}

/// Refuses a first row that is a title or a comment: it starts with `#` or has one cell, and the rows below have more.
pub(super) fn check_is_no_title(input: &[u8], delimiter: Option<u8>) -> Result<(), String> {
    const ROWS: usize = 20;
    let widths = |delimiter: u8| {
        let (mut rows, mut rest) = (Rows::new(delimiter), input);
        let widths = std::iter::from_fn(|| {
            let (length, cells) = rows.first(rest)?;
            rest = &rest[length..];
            Some(cells.iter().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |last| last + 1))
        });
        widths.filter(|&width| width > 0).take(ROWS).collect::<Vec<_>>()
    };
    let candidates = delimiter.map_or(DELIMITERS.map(|(delimiter, _)| delimiter).to_vec(), |known| vec![known]);
    let tables: Vec<_> = candidates.into_iter().map(widths).collect();
    let is_header = |widths: &Vec<usize>| matches!(widths[..], [first, second, ..] if first >= second && second > 1);
    let is_title = |widths: &Vec<usize>| {
        let Some((&first, below)) = widths.split_first() else { return false };
        // One column may well hold a delimiter now and then, but a table has a header and rows.
        let are_wider = below.iter().filter(|&&width| width > first).count() >= below.len().div_ceil(2).max(2);
        are_wider && (first == 1 || input.starts_with(b"#"))
    };
    if tables.iter().any(is_title) && !tables.iter().any(is_header) {
        return Err("this looks like a title or a comment, since the rows below have more cells: set 'skip.lines' to \
                    the number of lines above the header, or 'header' to true if this is it"
            .to_owned());
    }
    Ok(())
}

pub(super) fn is_blank(cells: &[&[u8]]) -> bool {
    cells.iter().all(|cell| cell.trim_ascii().is_empty())
}

pub(super) fn text_of(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes)
        .map_err(|_| "this is not UTF-8: save the file as \"CSV UTF-8\", or convert it with iconv".to_owned())
}

impl Header {
    pub fn new(delimiter: u8, cells: &[&[u8]]) -> Result<Header, String> {
        let name = |cell: &str| match cell.strip_prefix(" \"").and_then(|cell| cell.strip_suffix('"')) {
            Some(quoted) => quoted.replace("\"\"", "\""),
            None => cell.trim().to_owned(),
        };
        let mut names = cells.iter().map(|cell| text_of(cell).map(name)).collect::<Result<Vec<_>, String>>()?;
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let mut seen = std::collections::HashSet::new();
        // Columns are matched to fields in any letter case.
        if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(name.to_uppercase())) {
            return Err(format!("the header has two columns named {name:?}"));
        }
        let is_spaced = names.len() > 1 && cells[1..names.len()].iter().all(|cell| cell.starts_with(b" "));
        Ok(Header { delimiter, names, is_spaced })
    }

    pub fn named(delimiter: u8, names: &[String]) -> Header {
        Header { delimiter, names: names.to_vec(), is_spaced: false }
    }

    /// A name that is a number, as in `ada,36`, more likely belongs to a file with no header.
    pub fn check_is_no_data(&self) -> Result<(), String> {
        match self.names.iter().find(|name| is_number(name, '.') || is_number(name, ',')) {
            Some(number) => Err(format!(
                "the first row has the number {number}, so it may be data: set 'header' to true if it names the columns, or name them in 'columns'"
            )),
            None => Ok(()),
        }
    }

    /// Cells stay text, and an empty one is null. With `decimal_mark` a comma, `1,5` becomes `1.5`.
    pub fn object(&self, cells: &[&[u8]], decimal_mark: char) -> Result<Map<String, Value>, String> {
        let mut object = Map::new();
        for index in 0..cells.len().max(self.names.len()) {
            let cell = text_of(cells.get(index).copied().unwrap_or_default())?;
            let Some(name) = self.names.get(index).filter(|name| !name.is_empty()) else {
                if cell.trim().is_empty() {
                    continue;
                }
                return Err(format!(
                    "cell {} has no name in the header; a cell that holds the delimiter needs quotes, and lines above the header need 'skip.lines'",
                    index + 1
                ));
            };
            let text =
                (decimal_mark == ',').then(|| with_decimal_point(cell)).flatten().unwrap_or_else(|| cell.to_owned());
            object.insert(name.clone(), if text.is_empty() { Value::Null } else { text.into() });
        }
        Ok(object)
    }
}

/// `1.250,5` as `1250.5`. `None` for what is not a number with a decimal comma.
fn with_decimal_point(cell: &str) -> Option<String> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\s*[-+]?([0-9]+|[1-9][0-9]{0,2}\.[0-9]{3}|[1-9][0-9]{0,2}(\.[0-9]{3})+,[0-9]+)(,[0-9]+)?\s*$")
            .expect("it is valid")
    });
    NUMBER.is_match(cell).then(|| cell.replace('.', "").replace(',', "."))
}

fn is_number(text: &str, decimal_mark: char) -> bool {
    let mut parts = text.strip_prefix('-').unwrap_or(text).splitn(2, decimal_mark);
    parts.all(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Text that a spreadsheet would run as a formula gets a `'` in front.
pub(super) fn write_row<'v>(cells: impl IntoIterator<Item = &'v Value>, delimiter: u8, out: &mut Vec<u8>) {
    for (index, cell) in cells.into_iter().enumerate() {
        let text = match cell {
            Value::Null => String::new(),
            Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number(text, '.') => {
                format!("'{text}")
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        out.extend((index > 0).then_some(delimiter));
        match text.contains(['"', '\r', '\n', char::from(delimiter)]) {
            true => out.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes()),
            false => out.extend(text.bytes()),
        }
    }
    out.extend(b"\r\n");
}
