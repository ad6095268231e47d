//! Cells in aligned columns.

use std::io::{self, Write};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::escape;

/// One long cell runs over, rather than widening every row.
const MAX_WIDTH: usize = 60;

pub(crate) struct Table {
    widths: Vec<usize>,
}

/// A value as people read it, safe for the terminal.
pub(crate) fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => escape::line(text),
        other => escape::line(&other.to_string()),
    }
}

impl Table {
    /// Prints a table whose columns fit `rows`.
    pub fn print(out: &mut impl Write, titles: &[impl AsRef<str>], rows: &[Vec<String>]) -> io::Result<Table> {
        let widest = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max();
        let table = Table::start(out, titles, (0..titles.len()).map(|column| widest(column).unwrap_or(0)))?;
        rows.iter().try_for_each(|row| table.row(out, row))?;
        Ok(table)
    }

    /// Prints the titles of a table whose cells are expected to be `widths` wide.
    pub fn start(
        out: &mut impl Write,
        titles: &[impl AsRef<str>],
        widths: impl Iterator<Item = usize>,
    ) -> io::Result<Table> {
        let titles: Vec<String> = titles.iter().map(|title| escape::line(title.as_ref())).collect();
        let widths = titles.iter().zip(widths).map(|(title, width)| width.min(MAX_WIDTH).max(title.width()));
        let table = Table { widths: widths.collect() };
        table.row(out, &titles)?;
        let rules: Vec<String> = table.widths.iter().map(|width| "-".repeat(width + 2)).collect();
        writeln!(out, "{}", rules.join("+"))?;
        Ok(table)
    }

    pub fn row(&self, out: &mut impl Write, cells: &[String]) -> io::Result<()> {
        let pad =
            |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())));
        let cells: Vec<String> = cells.iter().zip(&self.widths).map(pad).collect();
        writeln!(out, " {}", cells.join(" | ").trim_end())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn wide_characters_stay_aligned() {
        let mut out = Vec::new();
        let rows = [["東京", "1"], ["Oslo!", "22"]].map(|row| row.map(String::from).to_vec());
        super::Table::print(&mut out, &["CITY", "N"], &rows).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), " CITY  | N\n-------+----\n 東京  | 1\n Oslo! | 22\n");
    }
}
