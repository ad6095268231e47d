//! Writes the lines of a `COPY ... FROM STDIN` to a stream or a table.

use bytes::Bytes;
use freshet_engine::Inserter;
use freshet_formats::json::{write_string, write_value};
use freshet_plan::ROWTIME;
use freshet_session::Role;
use freshet_sql::Ident;
use freshet_types::{Arena, Field, SqlType, Value};

use super::lines::END_OF_DATA;
use super::{Options, Target};
use crate::columns::shown_name;
use crate::error::{Error, Result, code};
use crate::statement::Context;
use crate::types::text;

pub(crate) struct Loader {
    inserter: Inserter,
    pub columns: Vec<Field>,
    options: Options,
    /// How many rows are durable.
    pub written: u64,
    awaits_header: bool,
    has_ended: bool,
}

impl Loader {
    /// Blocks.
    pub fn new(target: &Target, options: Options, context: &Context) -> Result<Loader> {
        let engine = context.gate.engine();
        context.session.caller.must_be(Role::Writer, "COPY FROM")?;
        let inserter = Inserter::new(engine, &format!("`{}`", target.source), &context.session)?;
        let source = engine.catalog().source(&Ident::new(&target.source)).cloned();
        let source = source.map_err(|error| Error::new(code::UNKNOWN_TABLE, error))?;
        let all = [source.key_fields(), source.value_fields()].concat();
        let column = |(position, name): (usize, &String)| {
            if target.columns[..position].contains(name) {
                return Err(Error::new(code::INVALID_STATEMENT, format!("the column {name} is named twice")));
            }
            let found = all.iter().find(|field| field.name == *name).cloned();
            let found = found.or_else(|| (name == ROWTIME).then(|| Field::new(ROWTIME, SqlType::BigInt)));
            found.ok_or_else(|| {
                Error::new(code::UNKNOWN_COLUMN, format!("{} has no column {name} to write", source.name))
            })
        };
        let named: Vec<_> = target.columns.iter().enumerate().map(column).collect::<Result<_>>()?;
        let (columns, awaits_header) = (if named.is_empty() { all } else { named }, options.has_header);
        Ok(Loader { inserter, columns, options, written: 0, awaits_header, has_ended: false })
    }

    /// Blocks. Writes the lines before the first wrong one.
    pub fn load(&mut self, lines: &[Bytes]) -> Result<()> {
        let (mut rows, mut arena, mut fault) = (Vec::new(), Arena::new(), Ok(()));
        for line in lines {
            self.has_ended |= line == END_OF_DATA;
            if self.has_ended || std::mem::take(&mut self.awaits_header) {
                continue;
            }
            arena.reset();
            fault = self.as_json(line, &arena).map(|row| rows.push(row));
            if fault.is_err() {
                break;
            }
        }
        let (count, outcome) = self.inserter.insert(rows.iter().map(Vec::as_slice));
        self.written += count as u64;
        outcome.map_err(Error::from).and(fault).map_err(|error| error.within(format_args!("row {}", self.written + 1)))
    }

    fn as_json(&self, line: &[u8], arena: &Arena) -> Result<Vec<u8>> {
        let cells = self.options.cells(line).map_err(|why| Error::new(code::BAD_COPY_FORMAT, why))?;
        if cells.len() != self.columns.len() {
            let message = format!("it has {} cells for {} columns", cells.len(), self.columns.len());
            return Err(Error::new(code::BAD_COPY_FORMAT, message));
        }
        let mut json = Vec::with_capacity(2 * line.len());
        for (cell, Field { name, ty }) in cells.iter().zip(&self.columns) {
            let read = |bytes| text::read(str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?, ty, arena);
            let value = cell.as_deref().map_or(Ok(Value::Null), read).map_err(|why| {
                Error::new(code::INVALID_TEXT, format!("cannot read {} as {}: {why}", shown_name(name), ty.base_name()))
            })?;
            json.push(if json.is_empty() { b'{' } else { b',' });
            write_string(name, &mut json);
            json.push(b':');
            write_value(&value, ty, &mut json);
        }
        json.push(b'}');
        Ok(json)
    }
}
