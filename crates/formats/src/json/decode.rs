//! Reads JSON straight into a row, and a value of another type as its text would be read.

use freshet_types::text::{self, Reason};
use freshet_types::{Arena, ArenaVec, Field, SqlType, Value};

use super::connect::{Meaning, is_unstated, scaled_decimal};
use super::encode::write_string;
use super::fault::{Fault, Result};
use super::field_names::{FieldNames, Match, Member};
use super::scanner::Scanner;
use crate::error::{excerpt, not_utf8};
use crate::{CodecError, Decoder, Format, Layout, Presence};

pub(crate) struct JsonDecoder(Root);

enum Root {
    Wrapped(Object),
    Unwrapped(Column),
}

impl JsonDecoder {
    pub fn new(layout: Layout, wanted: &[bool]) -> JsonDecoder {
        JsonDecoder(match layout.columns {
            [column] if layout.encoding.unwrapped => Root::Unwrapped(Column::new(column, wanted[0])),
            columns => Root::Wrapped(Object::new(columns, wanted)),
        })
    }

    /// Notes what the value at `path`, a list of property names, means. That holds for all that is within it too.
    pub fn set_meaning(&mut self, path: &[String], meaning: Meaning) {
        match &mut self.0 {
            Root::Wrapped(object) => object.set_meaning(path, meaning),
            Root::Unwrapped(column) => column.reader.set_meaning(path, meaning),
        }
    }

    fn read<'a>(&mut self, scanner: &mut Scanner<'a>, row: &mut [Value<'a>]) -> Result<Presence> {
        let first = scanner.peek();
        match (&mut self.0, first) {
            (_, b'n') => scanner.word("null")?,
            (Root::Wrapped(object), b'{') => object.read(scanner, row)?,
            (Root::Wrapped(_), _) => {
                let start = scanner.at;
                scanner.skip()?;
                let problem = format!("expected a JSON object, found {}", excerpt(scanner.since(start)));
                return Err(Box::new(Fault::Mismatch { problem, path: String::new(), is_unstated: false }));
            }
            (Root::Unwrapped(column), _) => row[0] = column.read(scanner)?,
        }
        scanner.end()?;
        Ok(if first == b'n' { Presence::Null } else { Presence::Row })
    }
}

impl Decoder for JsonDecoder {
    fn decode<'a>(
        &mut self,
        bytes: &'a [u8],
        arena: &'a Arena,
        row: &mut [Value<'a>],
    ) -> std::result::Result<Presence, CodecError> {
        let unreadable = |problem: &str| CodecError::unreadable(Format::Json, bytes, problem);
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| unreadable(&not_utf8(bytes)))?;
        self.read(&mut Scanner::new(text, arena), row).map_err(|fault| match *fault {
            Fault::Mismatch { is_unstated: true, .. } => CodecError::Unavailable(fault.to_string()),
            _ => unreadable(&fault.to_string()),
        })
    }

    fn units_in_millisecond(&self, path: &[usize]) -> i64 {
        let mut reader = match &self.0 {
            Root::Wrapped(object) => &object.columns[path[0]].reader,
            Root::Unwrapped(column) => &column.reader,
        };
        for &position in &path[1..] {
            let Content::Struct(object) = &reader.content else { return 1 };
            reader = &object.columns[position].reader;
        }
        if let Meaning::FineTime(units) = reader.meaning { units } else { 1 }
    }
}

/// The columns of a row, or the fields of a struct.
struct Object {
    names: FieldNames,
    columns: Vec<Column>,
    /// By which kind of name the object being read has given each column a value.
    seen: Vec<Option<Match>>,
}

/// Bad values so far, by column. A later name for the same column may still replace one.
type Mismatches = Vec<(usize, Box<Fault>)>;

impl Object {
    fn new(fields: &[Field], wanted: &[bool]) -> Object {
        let columns = fields.iter().zip(wanted).map(|(field, &wanted)| Column::new(field, wanted)).collect();
        Object { names: FieldNames::new(fields), columns, seen: vec![None; fields.len()] }
    }

    fn set_meaning(&mut self, path: &[String], meaning: Meaning) {
        let rest = path.get(1..).unwrap_or_default();
        let is_meant = |column: &&mut Column| {
            path.first().is_none_or(|name| column.name == *name || column.name == name.to_uppercase())
        };
        self.columns.iter_mut().filter(is_meant).for_each(|column| column.reader.set_meaning(rest, meaning));
    }

    /// At an opening brace. `slots` may be empty if no column is wanted.
    fn read<'a>(&mut self, scanner: &mut Scanner<'a>, slots: &mut [Value<'a>]) -> Result<()> {
        scanner.at += 1;
        self.seen.fill(None);
        let mut mismatches = Mismatches::new();
        for position in 0.. {
            match self.names.next(position, scanner)? {
                Member::Declared(index, matched) => {
                    self.read_member(index, matched, scanner, slots, &mut mismatches)?
                }
                Member::DeclaredTwice { exact, upper_cased } => {
                    let start = scanner.at;
                    self.read_member(exact, Match::Exact, scanner, slots, &mut mismatches)?;
                    scanner.at = start;
                    self.read_member(upper_cased, Match::UpperCased, scanner, slots, &mut mismatches)?;
                }
                Member::Unknown => scanner.skip()?,
                Member::End => break,
            }
        }
        mismatches.into_iter().next().map_or(Ok(()), |(_, fault)| Err(fault))
    }

    #[inline(always)]
    fn read_member<'a>(
        &mut self,
        index: usize,
        matched: Match,
        scanner: &mut Scanner<'a>,
        slots: &mut [Value<'a>],
        mismatches: &mut Mismatches,
    ) -> Result<()> {
        if let Some(earlier) = self.seen[index] {
            if matched < earlier {
                return scanner.skip();
            }
            mismatches.retain(|(other, _)| *other != index);
        }
        self.seen[index] = Some(matched);
        let (start, column) = (scanner.at, &mut self.columns[index]);
        match column.read(scanner) {
            Ok(value) if column.reader.wanted => slots[index] = value,
            Ok(_) => {}
            Err(fault) => {
                scanner.at = start;
                scanner.skip()?;
                mismatches.push((index, fault));
            }
        }
        Ok(())
    }
}

struct Column {
    name: String,
    reader: ValueReader,
}

impl Column {
    fn new(field: &Field, wanted: bool) -> Column {
        Column { name: field.name.clone(), reader: ValueReader::new(&field.ty, wanted) }
    }

    #[inline(always)]
    fn read<'a>(&mut self, scanner: &mut Scanner<'a>) -> Result<Value<'a>> {
        match self.reader.read(scanner) {
            Ok(value) if self.reader.wanted => Ok(value),
            Ok(_) => Ok(Value::Null),
            Err(fault) => Err(fault.within(format_args!("->{}", self.name))),
        }
    }
}

/// Reads values of one type. When they are not wanted it only checks them, and what it returns means nothing.
struct ValueReader {
    ty: SqlType,
    wanted: bool,
    content: Content,
    meaning: Meaning,
}

enum Content {
    Scalar,
    Array(Box<ValueReader>),
    Map(Box<ValueReader>),
    Struct(Box<Object>),
}

impl ValueReader {
    fn new(ty: &SqlType, wanted: bool) -> ValueReader {
        let content = match ty {
            SqlType::Array(element) => Content::Array(Box::new(ValueReader::new(element, wanted))),
            SqlType::Map(_, value) => Content::Map(Box::new(ValueReader::new(value, wanted))),
            SqlType::Struct(fields) => Content::Struct(Box::new(Object::new(fields, &vec![wanted; fields.len()]))),
            _ => Content::Scalar,
        };
        ValueReader { ty: ty.clone(), wanted, content, meaning: Meaning::Plain }
    }

    fn set_meaning(&mut self, path: &[String], meaning: Meaning) {
        match &mut self.content {
            Content::Scalar if path.is_empty() => self.meaning = meaning,
            Content::Scalar => {}
            Content::Array(item) | Content::Map(item) => item.set_meaning(path, meaning),
            Content::Struct(object) => object.set_meaning(path, meaning),
        }
    }

    /// The pairs of type and token that fill most records. `read_other` has the rest.
    #[inline(always)]
    fn read<'a>(&mut self, scanner: &mut Scanner<'a>) -> Result<Value<'a>> {
        let first = scanner.peek();
        let start = scanner.at;
        match (&self.ty, first) {
            (SqlType::String, b'"') if self.wanted => scanner.string().map(Value::String),
            (SqlType::String, b'"') => scanner.skip_string().map(|()| Value::Null),
            (SqlType::Int, b'-' | b'0'..=b'9') => match self.whole_number(scanner)?.try_into() {
                Ok(number) => Ok(Value::Int(number)),
                Err(_) => Err(self.mismatch(scanner.since(start), text::OUT_OF_RANGE)),
            },
            (SqlType::BigInt, b'-' | b'0'..=b'9') => self.whole_number(scanner).map(Value::BigInt),
            (SqlType::Double, b'-' | b'0'..=b'9') => {
                scanner.number()?;
                let number = scanner.since(start);
                // Only an exponent, or hundreds of digits, can put a number out of range.
                if !self.wanted && number.len() < 300 && number.bytes().all(|byte| byte <= b'9') {
                    return Ok(Value::Null);
                }
                text::double(number).map(Value::Double).map_err(|reason| self.mismatch(number, reason))
            }
            (SqlType::Boolean, b't') => scanner.word("true").map(|()| Value::Boolean(true)),
            (SqlType::Boolean, b'f') => scanner.word("false").map(|()| Value::Boolean(false)),
            (_, b'n') => scanner.word("null").map(|()| Value::Null),
            _ => self.read_other(first, scanner),
        }
    }

    /// As in ksqlDB, and as in a `CAST`, a bare number loses its fraction.
    #[inline]
    fn whole_number(&self, scanner: &mut Scanner) -> Result<i64> {
        let start = scanner.at;
        let number = scanner.number()?.map_or_else(|| text::truncated(scanner.since(start)), Ok);
        number.map_err(|reason| self.mismatch(scanner.since(start), reason))
    }

    #[inline(never)]
    fn read_other<'a>(&mut self, first: u8, scanner: &mut Scanner<'a>) -> Result<Value<'a>> {
        let (start, arena) = (scanner.at, scanner.arena);
        match (&mut self.content, first) {
            (Content::Array(element), b'[') => return element.read_array(scanner),
            (Content::Map(value), b'{') => return value.read_map(scanner),
            (Content::Struct(object), b'{') => {
                let fields =
                    arena.alloc_slice_fill_copy(if self.wanted { object.columns.len() } else { 0 }, Value::Null);
                object.read(scanner, fields)?;
                return Ok(Value::Struct(fields));
            }
            _ => {}
        }
        let coerced = match (&self.ty, first) {
            (SqlType::Timestamp | SqlType::Time, b'-' | b'0'..=b'9') => {
                let millis = self.meaning.millis(self.whole_number(scanner)?);
                match self.ty {
                    SqlType::Time => millis.and_then(text::time_of_day).map(Value::Time),
                    _ => millis.and_then(text::timestamp_of_millis).map(Value::Timestamp),
                }
            }
            (SqlType::Boolean | SqlType::Decimal { .. } | SqlType::Date, b'-' | b'0'..=b'9') => {
                scanner.number()?;
                text::field(scanner.since(start), &self.ty, arena)
            }
            (SqlType::String, _) => {
                // Skipping first bounds the depth.
                scanner.skip()?;
                if !self.wanted || !matches!(first, b'{' | b'[') {
                    return Ok(Value::String(scanner.since(start)));
                }
                scanner.at = start;
                let mut text = Vec::new();
                write_as_text(scanner, b", ", &mut text)?;
                Ok(Value::String(arena.alloc_str(str::from_utf8(&text).expect("it was made of text"))))
            }
            (ty, b'"') if ty.is_number() => self.meaning.number(scanner.string()?, ty, arena),
            (ty, b'{') if ty.is_number() && self.meaning == Meaning::Unstated => {
                scanner.skip()?;
                scaled_decimal(scanner.since(start), ty, arena)
            }
            (ty, b'"') => text::cell(scanner.string()?, ty, arena),
            _ => {
                scanner.skip()?;
                Err(match first {
                    b'{' => "it is an object",
                    b'[' => "it is an array",
                    b't' | b'f' => "it is a boolean",
                    _ => "it is a number",
                })
            }
        };
        coerced.map_err(|reason| self.mismatch(scanner.since(start), reason))
    }

    #[cold]
    fn mismatch(&self, json: &str, reason: Reason) -> Box<Fault> {
        let problem = format!("cannot read {} as {}: {reason}", excerpt(json), self.ty);
        Box::new(Fault::Mismatch { problem, path: String::new(), is_unstated: is_unstated(reason) })
    }

    /// Reads an array of this reader's values.
    fn read_array<'a>(&mut self, scanner: &mut Scanner<'a>) -> Result<Value<'a>> {
        scanner.at += 1;
        let (mut items, mut count) = (ArenaVec::new_in(scanner.arena), 0);
        while scanner.has_item(count, b']')? {
            count += 1;
            let item = self.read(scanner).map_err(|fault| fault.within(format_args!("[{count}]")))?;
            if self.wanted {
                items.push(item);
            }
        }
        Ok(Value::Array(items.into_bump_slice()))
    }

    /// Reads a map of this reader's values.
    fn read_map<'a>(&mut self, scanner: &mut Scanner<'a>) -> Result<Value<'a>> {
        scanner.at += 1;
        let (mut entries, mut count) = (ArenaVec::new_in(scanner.arena), 0);
        while scanner.has_item(count, b'}')? {
            let key = scanner.name()?;
            let value = self.read(scanner).map_err(|fault| fault.within(format_args!("['{}']", excerpt(key))))?;
            if self.wanted {
                entries.push((key, count, value));
            }
            count += 1;
        }
        // The last of equal keys wins. Sorting finds them without a hash table, and the order is then put back.
        entries.sort_unstable_by(|a, b| a.0.cmp(b.0).then(b.1.cmp(&a.1)));
        entries.dedup_by_key(|entry| entry.0);
        entries.sort_unstable_by_key(|entry| entry.1);
        let entries = entries.iter().map(|&(key, _, value)| (Value::String(key), value));
        Ok(Value::Map(scanner.arena.alloc_slice_fill_iter(entries)))
    }
}

/// A value in a STRING column stays JSON. As in ksqlDB, an object is compact, and an array outside one has `, `.
fn write_as_text(scanner: &mut Scanner, comma: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let first = scanner.peek();
    let (close, comma) = match first {
        b'{' => (b'}', &b","[..]),
        b'[' => (b']', comma),
        b'"' => return scanner.string().map(|text| write_string(text, out)),
        _ => {
            let start = scanner.at;
            return scanner.skip().map(|()| out.extend_from_slice(scanner.since(start).as_bytes()));
        }
    };
    scanner.at += 1;
    out.push(first);
    let mut index = 0;
    while scanner.has_item(index, close)? {
        if index > 0 {
            out.extend_from_slice(comma);
        }
        if close == b'}' {
            write_string(scanner.name()?, out);
            out.push(b':');
        }
        write_as_text(scanner, comma, out)?;
        index += 1;
    }
    out.push(close);
    Ok(())
}
