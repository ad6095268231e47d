//! The parts that replies are laid out from. A field that a server leaves out is shown as empty.

use serde_json::Value;

use crate::escape;
use crate::page::{Page, Style};
use crate::table::{Table, cell, wrap};

/// A title, and the JSON pointer to what is shown under it.
pub(super) type Column = (&'static str, &'static str);

const TITLE_WIDTH: usize = 16;

pub(crate) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// A field on one line: nothing for null, and a list with commas.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(values) => values.iter().map(text).collect::<Vec<_>>().join(", "),
        Value::String(lines) => escape::line(&lines.lines().map(str::trim).collect::<Vec<_>>().join(" ")),
        _ => cell(value),
    }
}

pub(super) fn text_at(object: &Value, pointer: &str) -> String {
    object.pointer(pointer).map(text).unwrap_or_default()
}

pub(super) fn table(page: &mut Page, titles: &[&str], rows: impl Iterator<Item = Vec<String>>) {
    Table::print(page, titles, &rows.collect::<Vec<_>>());
}

pub(super) fn list(page: &mut Page, array: &Value, columns: &[Column]) {
    let titles: Vec<&str> = columns.iter().map(|(title, _)| *title).collect();
    let row = |item| columns.iter().map(|(_, pointer)| text_at(item, pointer)).collect();
    table(page, &titles, items(array).iter().map(row));
}

/// A line for each field that has a value.
pub(super) fn details(page: &mut Page, object: &Value, fields: &[Column]) {
    let room = page.width.map_or(usize::MAX, |width| width.saturating_sub(TITLE_WIDTH + 2).max(TITLE_WIDTH));
    for (title, pointer) in fields {
        let value = text_at(object, pointer);
        for (index, line) in wrap(&value, room).iter().filter(|line| !line.is_empty()).enumerate() {
            let (title, mark) = if index == 0 { (*title, ':') } else { ("", ' ') };
            page.line(&format!("{title:<TITLE_WIDTH$}{mark} {line}"));
        }
    }
}

pub(super) fn heading(page: &mut Page, title: &str) {
    page.line("");
    page.styled(Style::Title, title);
}

/// Text that keeps its lines, under a heading. Nothing if there is none.
pub(super) fn section(page: &mut Page, title: &str, body: &Value) {
    if let Some(body) = body.as_str().map(str::trim_end).filter(|body| !body.is_empty()) {
        heading(page, title);
        page.paragraph(Style::Plain, &body.replace('\t', "  "));
    }
}
