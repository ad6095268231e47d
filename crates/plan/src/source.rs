//! Streams and tables, as the catalog knows them. The command topic stores these types: add, never rename.

use std::fmt;

use freshet_formats::{Encoding, Layout, Side};
use freshet_sql::SourceKind;
use freshet_types::{Field, Millis, SqlType, Timestamp, Window};
use serde::{Deserialize, Serialize};

use crate::Calendar;

pub const ROWTIME: &str = "ROWTIME";
pub const ROWPARTITION: &str = "ROWPARTITION";
pub const ROWOFFSET: &str = "ROWOFFSET";
pub const WINDOWSTART: &str = "WINDOWSTART";
pub const WINDOWEND: &str = "WINDOWEND";
/// Only a pull query has it, on a windowed table that a query holds and that has no column of this name.
pub const WINDOWCLOSED: &str = "WINDOWCLOSED";

/// Names that no column of a stream or table may have.
pub(crate) const SYSTEM_COLUMNS: [&str; 5] = [ROWTIME, ROWPARTITION, ROWOFFSET, WINDOWSTART, WINDOWEND];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    pub kind: Kind,
    pub columns: Vec<Column>,
    pub topic: String,
    pub key_encoding: Encoding,
    pub value_encoding: Encoding,
    pub window: Option<WindowType>,
    pub timestamp: Option<TimestampColumn>,
    /// A record that is further ahead of the wall clock is a bad record.
    pub max_ahead: Option<Millis>,
    /// Takes the records that are skipped: see [`QueryPlan::dead_letter_topic`](crate::QueryPlan::dead_letter_topic).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_letter_topic: Option<String>,
    pub origin: Origin,
    pub statement: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Stream,
    Table,
}

/// The statement that made a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Declared,
    /// `CREATE SOURCE ...`
    ReadOnly,
    /// `CREATE GLOBAL TABLE`
    Global,
    /// `CREATE ... AS SELECT`
    Derived,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub field: Field,
    pub role: Role,
}

/// Where in a record a column comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Key,
    Value,
    AllHeaders,
    Header(String),
}

/// The window in a source's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowType {
    Tumbling { size: Millis },
    Hopping { size: Millis },
    Calendar(Calendar),
    Session,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimestampColumn {
    pub name: String,
    /// The way through a STRUCT column to the field that holds the time.
    pub fields: Vec<String>,
    /// The pattern of a STRING column.
    pub format: Option<String>,
    /// `name` is the SQL of an expression over the columns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_expression: bool,
}

impl Source {
    /// Equal, but perhaps for the wording of their statements.
    pub fn is_alike(&self, other: &Source) -> bool {
        *self == Source { statement: self.statement.clone(), ..other.clone() }
    }

    pub fn key_fields(&self) -> Vec<Field> {
        self.fields(|role| *role == Role::Key)
    }

    /// The columns held in the record's value.
    pub fn value_fields(&self) -> Vec<Field> {
        self.fields(|role| *role == Role::Value)
    }

    pub fn header_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| matches!(column.role, Role::AllHeaders | Role::Header(_)))
    }

    /// Keys first, as `SELECT *` and `DESCRIBE` list them.
    pub fn listed_columns(&self) -> impl Iterator<Item = &Column> {
        let is_key = |column: &&Column| column.role == Role::Key;
        self.columns.iter().filter(is_key).chain(self.columns.iter().filter(move |column| !is_key(column)))
    }

    /// The row that a query reads: system columns, keys, headers, and last the values, so that a column added by
    /// `ALTER` moves no other in stored rows.
    pub fn row_fields(&self) -> Vec<Field> {
        let types = [SqlType::BigInt, SqlType::Int, SqlType::BigInt, SqlType::BigInt, SqlType::BigInt];
        let system = SYSTEM_COLUMNS.into_iter().zip(types).take(self.system_column_count());
        let headers = self.header_columns().map(|column| column.field.clone());
        let system = system.map(|(name, ty)| Field::new(name, ty));
        system.chain(self.key_fields()).chain(headers).chain(self.value_fields()).collect()
    }

    /// How many system columns begin a row: the window's bounds are there only when it has one.
    pub fn system_column_count(&self) -> usize {
        if self.window.is_some() { 5 } else { 3 }
    }

    /// How `columns`, the key's or the value's, are written to the topic.
    pub fn layout<'a>(&'a self, side: Side, columns: &'a [Field]) -> Layout<'a> {
        let encoding = match side {
            Side::Key => &self.key_encoding,
            Side::Value => &self.value_encoding,
        };
        Layout { topic: &self.topic, side, encoding, columns }
    }

    fn fields(&self, has_role: impl Fn(&Role) -> bool) -> Vec<Field> {
        self.columns.iter().filter(|column| has_role(&column.role)).map(|column| column.field.clone()).collect()
    }
}

impl WindowType {
    pub fn name(self) -> &'static str {
        match self {
            WindowType::Tumbling { .. } | WindowType::Calendar(_) => "TUMBLING",
            WindowType::Hopping { .. } => "HOPPING",
            WindowType::Session => "SESSION",
        }
    }

    /// A windowed key ends in its window's start; a session's, in its end and then its start. `None` if it is too short.
    #[inline]
    pub fn split_key(self, mut key: &[u8]) -> Option<(&[u8], Window)> {
        let mut take_time = || {
            let (rest, time) = key.split_last_chunk()?;
            key = rest;
            Some(Timestamp(i64::from_be_bytes(*time)))
        };
        let start = take_time()?;
        let end = self.end_of(start).or_else(take_time)?;
        Some((key, Window { start, end }))
    }

    /// `None` for sessions, whose keys hold their end.
    pub fn end_of(self, start: Timestamp) -> Option<Timestamp> {
        match self {
            WindowType::Tumbling { size } | WindowType::Hopping { size } => Some(start + size),
            WindowType::Calendar(calendar) => Some(calendar.end_of(start)),
            WindowType::Session => None,
        }
    }
}

impl Kind {
    /// In lower case, for sentences.
    pub fn noun(self) -> &'static str {
        match self {
            Kind::Stream => "stream",
            Kind::Table => "table",
        }
    }
}

impl From<SourceKind> for Kind {
    fn from(kind: SourceKind) -> Kind {
        match kind {
            SourceKind::Stream => Kind::Stream,
            SourceKind::Table => Kind::Table,
        }
    }
}

/// The keyword.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.noun().to_uppercase())
    }
}

/// As in ksqlDB's schema strings.
impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.field.fmt(f)?;
        match &self.role {
            Role::Value => Ok(()),
            Role::Key => f.write_str(" KEY"),
            Role::AllHeaders => f.write_str(" HEADERS"),
            Role::Header(key) => write!(f, " HEADER('{}')", key.replace('\'', "''")),
        }
    }
}
