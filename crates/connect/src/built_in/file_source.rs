//! Reads a file of JSON lines or CSV into a topic, and follows what is appended to it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::{Duration, Instant};

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::csv::{self, Header, Rows};
use super::journal::Transaction;
use super::options::{Format, Options, Tolerance};
use super::{Fault, MAX_BATCH, Pump};
use crate::Directory;

/// Holds the longest line that fits a record, twice.
const CHUNK_BYTES: u64 = 2 << 20;
/// How much of each end of what was read is checked to be unchanged.
const FINGERPRINT_BYTES: u64 = 4096;
/// A last line with no line break may be half written, so it is taken once the file has not grown for this long.
const SETTLING_TIME: Duration = Duration::from_secs(2);

pub(super) struct FileSource {
    pub topic: String,
    file: String,
    format: Format,
    key: Option<String>,
    delimiter: Option<u8>,
    decimal_mark: char,
    /// Of titles and comments, above the header.
    skipped_lines: u64,
    /// For a file with no header.
    columns: Option<Vec<String>>,
    /// The first row is a header, whatever it looks like.
    trusts_header: bool,
    tolerance: Tolerance,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    offset: u64,
    /// The line breaks before `offset`.
    lines: u64,
    fingerprint: String,
    /// A `sep=;` line's, until the header is read.
    delimiter: Option<u8>,
    header: Option<Header>,
    /// What was read last had no line break, so one must come next.
    is_mid_line: bool,
}

/// A record's key and value.
type Parsed = (Option<String>, Vec<u8>);

/// A line's length, which is one too many if its line break is missing, and the record that it holds, if any.
type Line = (usize, Result<Option<Parsed>, String>);

impl FileSource {
    pub fn new(options: &mut Options) -> Result<FileSource, String> {
        let (file, format) = options.file()?;
        Ok(FileSource {
            topic: options.source_topic()?,
            key: options.text("key").map(str::to_owned),
            delimiter: options.delimiter()?,
            decimal_mark: options.choice("decimal.mark", &[(".", '.'), (",", ',')])?.unwrap_or('.'),
            skipped_lines: options.number("skip.lines", "a whole number")?.unwrap_or(0),
            columns: options.columns(),
            trusts_header: options.choice("header", &[("true", true), ("auto", false)])?.unwrap_or(false),
            tolerance: options.tolerance()?,
            file,
            format,
        })
    }

    /// Reads as far as the first record.
    pub fn check(&self, directory: &Directory) -> Result<(), String> {
        let chunk =
            read_range(&directory.read(&self.file)?, 0, CHUNK_BYTES).map_err(|error| self.unreadable(&error))?;
        let mut scan = Scan { source: self, rest: &chunk, rows: None, is_last: false };
        let (mut position, mut has_record) = (Position::default(), false);
        while !has_record && let Some(parsed) = scan.advance(&mut position)? {
            has_record = parsed.is_some();
        }
        Ok(())
    }

    pub fn start(&self, directory: Directory) -> Reading<'_> {
        Reading { source: self, directory, length: 0, grew: Instant::now() }
    }

    fn unreadable(&self, error: &io::Error) -> String {
        format!("cannot read {:?}: {error}", self.file)
    }

    fn json_record(&self, line: &[u8]) -> Result<Parsed, String> {
        let value: Value = serde_json::from_str(csv::text_of(line)?).map_err(|error| match line {
            b"[" | b"{" => {
                "this is one JSON document over many lines: put each record on a line, as `jq -c` does".to_owned()
            }
            _ => {
                let (column, rest) = (error.column(), line.get(error.column().saturating_sub(1)..).unwrap_or_default());
                let cause = match rest {
                    [b'N', b'a', b'N', ..] | [b'I', b'n', b'f', ..] => {
                        "write NaN and Infinity in quotes, or as null".to_owned()
                    }
                    _ if column == 1 => "each line must be an object, with no comments or fences between".to_owned(),
                    _ => error.to_string().split(" at line ").next().unwrap_or_default().to_owned(),
                };
                format!("this is not JSON, at column {column}: {cause}")
            }
        })?;
        let object =
            value.as_object().ok_or("this is not a JSON object: put each record on a line, as `jq -c '.[]'` does")?;
        Ok((self.key_of(object)?, line.to_vec()))
    }

    fn key_of(&self, object: &Map<String, Value>) -> Result<Option<String>, String> {
        let Some(key) = &self.key else { return Ok(None) };
        match object.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) {
            None => Err(format!("there is no field {key:?} to take the key from")),
            Some((_, Value::Null)) => Ok(None),
            Some((_, Value::String(text))) => Ok(Some(text.clone())),
            Some((_, other)) => Ok(Some(other.to_string())),
        }
    }
}

/// Goes through a chunk of the file, line by line.
struct Scan<'s> {
    source: &'s FileSource,
    rest: &'s [u8],
    rows: Option<Rows>,
    /// The chunk ends the file, which has settled.
    is_last: bool,
}

impl Scan<'_> {
    /// Moves past a record, or something that is none. `None` when the rest is not whole yet.
    fn advance(&mut self, position: &mut Position) -> Result<Option<Option<Parsed>>, String> {
        let (file, line) = (&self.source.file, position.lines + 1);
        let located = |problem: String| format!("{file}, line {line}: {problem}");
        let Some((length, outcome)) = self.next(position).map_err(located)? else { return Ok(None) };
        let sized = |(key, value): Parsed| {
            Transaction::check_size(key.as_ref().map(String::as_bytes), &value).map(|()| (key, value))
        };
        let parsed = match outcome.and_then(|parsed| parsed.map(sized).transpose()) {
            Ok(parsed) => parsed,
            Err(problem) => self.source.tolerance.meet(located(problem)).map(|()| None)?,
        };
        let (passed, rest) = self.rest.split_at(length.min(self.rest.len()));
        let ends_line =
            |at: usize| passed[at] == b'\n' || (passed[at] == b'\r' && self.rest.get(at + 1) != Some(&b'\n'));
        position.lines += (0..passed.len()).filter(|&at| ends_line(at)).count() as u64;
        position.offset += passed.len() as u64;
        (position.is_mid_line, self.rest) = (length > passed.len(), rest);
        Ok(Some(parsed))
    }

    /// An error here is the whole file's, so it is never skipped.
    fn next(&mut self, position: &mut Position) -> Result<Option<Line>, String> {
        let skip = |length| Ok(Some((length, Ok(None))));
        match self.rest {
            [] => return Ok(None),
            [b'\r' | b'\n', ..] => return skip(1),
            _ if position.is_mid_line => return Err("this line was read as whole, and has grown since".to_owned()),
            [0xEF, 0xBB, 0xBF, ..] => return skip(3),
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] if position.offset == 0 => {
                return Err("the file is UTF-16: save it as \"CSV UTF-8\", or convert it with iconv".to_owned());
            }
            [b'P', b'K', 3, 4, ..] if position.offset == 0 => {
                return Err("this is a workbook or a ZIP archive: save it as \"CSV UTF-8\"".to_owned());
            }
            [b's', b'e', b'p', b'=', mark, b'\r' | b'\n', ..]
                if position.offset <= 3 && self.source.format == Format::Csv =>
            {
                position.delimiter = Some(*mark);
                return skip(6);
            }
            _ => {}
        }
        if let Some(found) = self.whole_line(self.rest, position)? {
            return Ok(Some(found));
        }
        if !self.is_last {
            return Ok(None);
        }
        self.whole_line(&[self.rest, b"\n"].concat(), position)?
            .map(Some)
            .ok_or_else(|| "a quote is never closed".to_owned())
    }

    fn whole_line(&mut self, input: &[u8], position: &mut Position) -> Result<Option<Line>, String> {
        let source = self.source;
        let Some(end) = input.iter().position(|byte| matches!(byte, b'\r' | b'\n')) else { return Ok(None) };
        if position.lines < source.skipped_lines {
            return Ok(Some((end + 1, Ok(None))));
        }
        if source.format == Format::JsonLines {
            let line = input[..end].trim_ascii();
            return Ok(Some((end + 1, (!line.is_empty()).then(|| source.json_record(line)).transpose())));
        }
        let known = position.header.as_ref().map(|header| header.delimiter).or(source.delimiter).or(position.delimiter);
        if position.header.is_none() && source.columns.is_none() && !source.trusts_header {
            csv::check_is_no_title(input, known)?;
        }
        let delimiter = known.map_or_else(|| csv::delimiter_of(input), Ok)?;
        self.rows.take_if(|_| position.header.is_none());
        let rows = self.rows.get_or_insert_with(|| Rows::new(delimiter));
        let is_spaced = position.header.as_ref().is_some_and(|header| header.is_spaced);
        let row = if is_spaced { rows.first_spaced(input, delimiter) } else { rows.first(input) };
        let Some((length, cells)) = row else { return Ok(None) };
        if csv::is_blank(&cells) {
            return Ok(Some((length, Ok(None))));
        }
        let header = match (&mut position.header, &source.columns) {
            (Some(header), _) => header,
            (header, Some(names)) if !source.trusts_header => header.insert(Header::named(delimiter, names)),
            (header, names) => {
                let written = || Header::new(delimiter, &cells);
                let found = names.as_ref().map_or_else(written, |names| Ok(Header::named(delimiter, names)))?;
                if !source.trusts_header {
                    found.check_is_no_data()?;
                }
                *header = Some(found);
                return Ok(Some((length, Ok(None))));
            }
        };
        let record = |object: Map<String, Value>| {
            Ok(Some((source.key_of(&object)?, Value::Object(object).to_string().into_bytes())))
        };
        Ok(Some((length, header.object(&cells, source.decimal_mark).and_then(record))))
    }
}

pub(super) struct Reading<'s> {
    source: &'s FileSource,
    directory: Directory,
    length: u64,
    grew: Instant,
}

impl Pump for Reading<'_> {
    type Position = Position;

    fn step(&mut self, position: &mut Position, transaction: &mut Transaction) -> Result<(), Fault> {
        let source = self.source;
        let (file, unreadable) = (self.directory.read(&source.file)?, |error| source.unreadable(&error));
        let (metadata, start) = (file.metadata().map_err(unreadable)?, position.offset);
        let mut seen = Seen::read(&file, start).map_err(unreadable)?;
        if start > 0 && seen.fingerprint() != position.fingerprint {
            let file = &source.file;
            return Err(format!(
                "{file}: the lines that were read have changed: put them back, or drop the connector and create it anew"
            )
            .into());
        }
        let chunk = read_range(&file, start, CHUNK_BYTES).map_err(unreadable)?;
        let (length, is_full) = (start + chunk.len() as u64, chunk.len() as u64 == CHUNK_BYTES);
        if length != self.length {
            (self.length, self.grew) = (length, Instant::now());
        }
        let age = metadata.modified().ok().and_then(|time| time.elapsed().ok()).filter(|_| metadata.len() == length);
        let is_last = !is_full && self.grew.elapsed().max(age.unwrap_or_default()) >= SETTLING_TIME;

        let mut scan = Scan { source, rest: &chunk, rows: None, is_last };
        let last_line = position.lines + MAX_BATCH;
        let outcome = loop {
            if position.lines >= last_line {
                break Ok(());
            }
            match scan.advance(position) {
                Ok(Some(Some((key, value)))) => transaction.send(key.as_ref().map(String::as_bytes), &value)?,
                Ok(Some(None)) => {}
                Ok(None) if is_full && position.offset == start => {
                    break Err(format!(
                        "{}, line {}: this is too long for a record, or a quote is never closed",
                        source.file,
                        position.lines + 1
                    ));
                }
                outcome => break outcome.map(drop),
            }
        };
        seen.extend(&chunk[..(position.offset - start) as usize]);
        position.fingerprint = seen.fingerprint();
        Ok(outcome?)
    }
}

/// The two ends of what has been read.
struct Seen {
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Seen {
    fn read(file: &File, offset: u64) -> io::Result<Seen> {
        let length = offset.min(FINGERPRINT_BYTES);
        Ok(Seen { head: read_range(file, 0, length)?, tail: read_range(file, offset - length, length)? })
    }

    fn extend(&mut self, bytes: &[u8]) {
        let kept = FINGERPRINT_BYTES as usize;
        self.head.extend(bytes.iter().take(kept - self.head.len()));
        self.tail.extend_from_slice(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(kept));
    }

    fn fingerprint(&self) -> String {
        format!("{:x}", Md5::new().chain_update(&self.head).chain_update(&self.tail).finalize())
    }
}

fn read_range(mut file: &File, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut bytes).map(|_| bytes)
}
