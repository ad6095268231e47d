//! The reply of `/query`: a header, rows, and perhaps a last word.

use serde_json::Value;

use crate::page::Page;
use crate::table::{Need, Table, cell};
use crate::{Error, Result};

/// How many rows of a pull query are held back to size its columns.
const SAMPLE_ROWS: usize = 1000;
/// Stands for each value of a deleted row but its key.
pub(crate) const TOMBSTONE: &str = "<TOMBSTONE>";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueryKind {
    Push,
    Pull,
    /// `PRINT`, whose rows are lines of text.
    Print,
}

/// The message on one line of the reply, which as a whole is a JSON array. A line may hold none.
///
/// `PRINT` is answered with bare lines of text, each of which becomes a JSON string.
pub(crate) fn parse_line(line: &[u8], kind: QueryKind) -> serde_json::Result<Option<Value>> {
    match parse_element(line) {
        Err(_) if kind == QueryKind::Print => Ok(Some(String::from_utf8_lossy(line).into())),
        parsed => parsed,
    }
}

fn parse_element(line: &[u8]) -> serde_json::Result<Option<Value>> {
    let line = line.trim_ascii();
    let line = line.strip_prefix(b"[").unwrap_or(line);
    let line = line.strip_suffix(b",").or_else(|| line.strip_suffix(b"]")).unwrap_or(line);
    if line.is_empty() { Ok(None) } else { serde_json::from_slice(line).map(Some) }
}

pub(crate) fn check(message: &Value) -> Result<()> {
    match &message["errorMessage"] {
        Value::Null => Ok(()),
        error => Err(Error::Refused(error["message"].as_str().map_or_else(|| error.to_string(), str::to_owned))),
    }
}

/// Prints the messages of one query as a table.
pub(crate) struct RowPrinter {
    kind: QueryKind,
    titles: Vec<String>,
    held: Vec<Vec<String>>,
    table: Option<Table>,
}

impl RowPrinter {
    pub fn new(kind: QueryKind) -> RowPrinter {
        RowPrinter { kind, titles: Vec::new(), held: Vec::new(), table: None }
    }

    pub fn print(&mut self, page: &mut Page, message: &Value) {
        if let Some(text) = message.as_str() {
            page.line(text);
        } else if let Some(schema) = message["header"]["schema"].as_str() {
            let columns = columns(schema);
            self.titles = columns.iter().map(|(name, _)| name.clone()).collect();
            if self.kind == QueryKind::Push {
                self.table = Some(Table::start(page, &self.titles, columns.iter().map(|(_, ty)| need(ty))));
            }
        } else if let Some(values) = message["row"]["columns"].as_array() {
            let deleted = message["row"]["tombstone"] == true;
            let show = |value: &Value| if deleted && value.is_null() { TOMBSTONE.into() } else { cell(value) };
            let cells: Vec<String> = values.iter().map(show).collect();
            match &self.table {
                Some(table) => table.row(page, &cells),
                None => self.held.push(cells),
            }
            if self.held.len() >= SAMPLE_ROWS {
                self.release(page);
            }
        } else if let Some(last_word) = message["finalMessage"].as_str() {
            self.release(page);
            page.line(last_word);
        }
    }

    /// Prints the rows that were held back.
    pub fn release(&mut self, page: &mut Page) {
        if self.table.is_none() && !self.titles.is_empty() {
            self.table = Some(Table::print(page, &self.titles, &std::mem::take(&mut self.held)));
        }
    }
}

/// The names and types in a schema such as `` `ID` STRING KEY, `AT` STRUCT<`X` INTEGER, `Y` INTEGER> ``.
pub(crate) fn columns(schema: &str) -> Vec<(String, &str)> {
    let (mut depth, mut quoted) = (0, false);
    let ends_column = |c: char| {
        match c {
            '`' => quoted = !quoted,
            '<' | '(' if !quoted => depth += 1,
            '>' | ')' if !quoted => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && !quoted
    };
    let column = |text| {
        let mut quotes = 0;
        let (name, ty) = str::trim(text).split_once(|c| {
            quotes += usize::from(c == '`');
            c == ' ' && quotes % 2 == 0
        })?;
        Some((name.strip_prefix('`')?.strip_suffix('`')?.replace("``", "`"), ty))
    };
    schema.split(ends_column).filter_map(column).collect()
}

fn need(ty: &str) -> Need {
    let (usual, most) = match ty.split([' ', '(', '<']).next() {
        Some("BOOLEAN") => (5, 5),
        Some("INTEGER" | "DATE") => (10, 11),
        Some("TIME") => (12, 12),
        Some("BIGINT" | "DOUBLE" | "DECIMAL") => (13, 24),
        Some("TIMESTAMP") => (23, 23),
        Some("ARRAY" | "MAP" | "STRUCT") => (30, usize::MAX),
        _ => (19, usize::MAX),
    };
    Need { usual, most }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_in_names_and_types_do_not_end_a_column() {
        let found = columns("`a, `` b` DECIMAL(4, 2) KEY, `S` STRUCT<`X>` INTEGER, `Y` INTEGER>");
        let expected = [("a, ` b", "DECIMAL(4, 2) KEY"), ("S", "STRUCT<`X>` INTEGER, `Y` INTEGER>")];
        assert_eq!(found, expected.map(|(name, ty)| (name.to_owned(), ty)));
    }

    #[test]
    fn a_reply_becomes_a_table() {
        let reply = r#"[{"header":{"schema":"`K` STRING, `N` DECIMAL(3, 2)"}},

            {"row":{"columns":["\u001b",1.50]}},
            {"row":{"columns":["b",null],"tombstone":true}}]"#;
        let (mut printer, mut page) = (RowPrinter::new(QueryKind::Pull), Page::default());
        for message in reply.lines().filter_map(|line| parse_element(line.as_bytes()).unwrap()) {
            printer.print(&mut page, &message);
        }
        printer.release(&mut page);
        let expected = " K      | N\n--------+-------------\n \\u001b | 1.50\n b      | <TOMBSTONE>\n";
        assert_eq!(page.plain(), expected);
    }
}
