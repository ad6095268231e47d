//! A result's rows, between the engine and the connection. They travel in Freshet's own encoding, since a cursor's
//! query starts before any `FETCH` has said whether it wants text.

use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use freshet_engine::{ClientRow, Demand, End, RowSink, Skips};
use freshet_server::{ApiError, Chunks, RowReader};
use freshet_types::{Arena, Value, codec};

use crate::columns::Columns;
use crate::error::{Error, Result, code};

const ROW: u8 = 0;
const REMARK: u8 = 1;
const WARNING: u8 = 2;

/// The engine's end.
pub(crate) struct Packer {
    bytes: Vec<u8>,
    marks_deletes: bool,
    failure: Arc<OnceLock<Error>>,
}

/// The connection's end. Dropping it stops the query.
pub(crate) struct Rows {
    pub columns: Arc<Columns>,
    unread: Bytes,
    /// `None` once all that there is has come.
    more: Option<RowReader>,
    /// What follows the last row.
    failure: Arc<OnceLock<Error>>,
}

pub(crate) enum Entry<'a> {
    Row(&'a [Value<'a>]),
    Remark(&'a str),
    Warning(&'a str),
}

impl Packer {
    pub fn new(marks_deletes: bool) -> Packer {
        Packer { bytes: Vec::with_capacity(128), marks_deletes, failure: Arc::default() }
    }

    pub fn add(&mut self, values: &[Value]) {
        self.push(ClientRow { values, deleted: false });
    }

    /// For a result that is all here.
    pub fn into_rows(self, columns: Arc<Columns>) -> Rows {
        Rows { columns, unread: self.bytes.into(), more: None, failure: self.failure }
    }

    /// For a query that `start` runs into this.
    pub fn follow(self, columns: Arc<Columns>, start: impl FnOnce(Packer) -> Result<RowReader>) -> Result<Rows> {
        let failure = self.failure.clone();
        Ok(Rows { columns, unread: Bytes::new(), more: Some(start(self)?), failure })
    }

    fn say(&mut self, kind: u8, text: &str) {
        self.bytes.push(kind);
        codec::write_row(&[Value::String(text)], &mut self.bytes);
    }
}

impl RowSink for Packer {
    fn push(&mut self, row: ClientRow) {
        self.bytes.push(ROW);
        let mark = self.marks_deletes.then_some(Value::Boolean(row.deleted));
        codec::write_unsigned((row.values.len() + mark.iter().len()) as u64, &mut self.bytes);
        row.values.iter().chain(&mark).for_each(|value| codec::write_value(value, &mut self.bytes));
    }

    fn flush(&mut self) -> Demand {
        if self.failure.get().is_some() { Demand::Never } else { Demand::More }
    }

    fn remark(&mut self, line: &str) {
        self.say(REMARK, line);
    }

    fn warn(&mut self, skips: &Skips) {
        skips.0.iter().for_each(|skipped| self.say(WARNING, &skipped.to_string()));
    }

    fn finish(&mut self, end: End) {
        if let End::Failed(message) = end {
            self.failure.get_or_init(|| Error::new(code::INTERNAL, message));
        }
    }
}

impl Chunks for Packer {
    fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    fn fail(&mut self, failure: ApiError) {
        self.failure.get_or_init(|| failure.into());
    }
}

impl Rows {
    /// Gives `take` the next entry. `None` if that has not come yet.
    pub fn next<T>(&mut self, arena: &Arena, take: impl FnOnce(&Columns, Entry) -> T) -> Option<T> {
        let (&kind, mut rest) = self.unread.split_first()?;
        let entry = match (kind, &*codec::read_row(&mut rest, arena).expect("the packer wrote it")) {
            (REMARK, [Value::String(text)]) => Entry::Remark(text),
            (WARNING, [Value::String(text)]) => Entry::Warning(text),
            (_, values) => Entry::Row(values),
        };
        let (taken, length) = (take(&self.columns, entry), self.unread.len() - rest.len());
        self.unread.advance(length);
        Some(taken)
    }

    /// Once [`Rows::next`] has nothing: how the query has ended, if it has.
    pub fn end(&self) -> Option<Result<()>> {
        self.more.is_none().then(|| self.failure.get().cloned().map_or(Ok(()), Err))
    }

    /// Once [`Rows::next`] has nothing: waits for more, or for the end.
    pub async fn wait(&mut self) {
        let Some(reader) = &mut self.more else { return };
        match reader.next().await {
            Some(chunk) => self.unread = chunk,
            None => self.more = None,
        }
    }
}
