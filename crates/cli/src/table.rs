//! Cells in aligned columns. On a terminal they fit its width, and what is too long goes on below: nothing is cut.

use std::borrow::Cow;

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::escape;
use crate::page::{Page, Style};

/// In a pipe, one long cell runs over, rather than widening every row.
const MAX_PIPED_WIDTH: usize = 60;
/// A column that is squeezed below this is harder to read than a list.
const MIN_WIDTH: usize = 8;
const DIVIDER: &str = " | ";

pub(crate) struct Table {
    titles: Vec<String>,
    shape: Shape,
}

enum Shape {
    Columns(Vec<usize>),
    /// Too many columns for the terminal: each row is a list of titles and values, with these two widths.
    Listed([usize; 2]),
}

/// The width that a column's cells mostly have, and the most that it has a use for.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub usual: usize,
    pub most: usize,
}

/// A value as people read it.
pub(crate) fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => escape::line(text),
        other => escape::line(&other.to_string()),
    }
}

impl Table {
    /// Prints a table whose columns fit `rows`.
    pub fn print(page: &mut Page, titles: &[impl AsRef<str>], rows: &[Vec<String>]) -> Table {
        let table = Table::for_rows(page, titles, rows);
        rows.iter().for_each(|row| table.row(page, row));
        table
    }

    /// Prints only the titles of such a table.
    pub fn for_rows(page: &mut Page, titles: &[impl AsRef<str>], rows: &[Vec<String>]) -> Table {
        let widest = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max();
        let widths = (0..titles.len()).map(|column| widest(column).unwrap_or(0));
        Table::start(page, titles, widths.map(|width| Need { usual: width, most: width }))
    }

    /// Prints the titles of a table whose cells are still to come.
    pub fn start(page: &mut Page, titles: &[impl AsRef<str>], needs: impl Iterator<Item = Need>) -> Table {
        let titles: Vec<String> = titles.iter().map(|title| escape::line(title.as_ref())).collect();
        let needs = needs.zip(titles.iter().map(|title| title.width().max(1)));
        let shape = match page.width {
            None => Shape::Columns(needs.map(|(need, title)| need.usual.min(MAX_PIPED_WIDTH).max(title)).collect()),
            Some(width) => {
                let needs =
                    needs.map(|(need, title)| Need { usual: need.usual.max(title), most: need.most.max(title) });
                fit(&needs.collect::<Vec<_>>(), width).map_or_else(|| listed(&titles, width), Shape::Columns)
            }
        };
        if let Shape::Columns(widths) = &shape {
            print_cells(page, Style::Title, &titles, widths);
            print_rule(page, widths);
        }
        Table { titles, shape }
    }

    pub fn row(&self, page: &mut Page, cells: &[String]) {
        match &self.shape {
            Shape::Columns(widths) => print_cells(page, Style::Plain, cells, widths),
            Shape::Listed(widths) => {
                print_rule(page, widths);
                self.titles.iter().zip(cells).for_each(|(title, cell)| {
                    print_cells(page, Style::Plain, &[title, cell], widths);
                });
            }
        }
    }
}

/// Spare room goes to the narrowest column that wants it, so short values stay whole and long ones wrap.
fn fit(needs: &[Need], terminal: usize) -> Option<Vec<usize>> {
    let mut widths: Vec<usize> = needs.iter().map(|need| need.usual.min(MIN_WIDTH)).collect();
    let mut spare = terminal.checked_sub(widths.iter().map(|width| width + DIVIDER.len()).sum::<usize>().max(1) - 1)?;
    for wanted in [|need: &Need| need.usual, |need: &Need| need.most] {
        while spare > 0
            && let Some((width, _)) = widths
                .iter_mut()
                .zip(needs)
                .filter(|(width, need)| **width < wanted(need))
                .min_by_key(|(width, _)| **width)
        {
            *width += 1;
            spare -= 1;
        }
    }
    Some(widths)
}

fn listed(titles: &[String], terminal: usize) -> Shape {
    let room = terminal.saturating_sub(DIVIDER.len() + 2);
    let title = titles.iter().map(|title| title.width()).max().unwrap_or(0).min(room / 2);
    Shape::Listed([title.max(1), (room - title).max(1)])
}

/// `text` in lines of at most `width`, broken at spaces where it has any.
pub(crate) fn wrap(text: &str, width: usize) -> Vec<Cow<'_, str>> {
    if text.width() <= width {
        return vec![Cow::Borrowed(text)];
    }
    textwrap::wrap(text, textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation))
}

fn print_cells(page: &mut Page, style: Style, cells: &[impl AsRef<str>], widths: &[usize]) {
    let limit = |width| if page.width.is_some() { width } else { usize::MAX };
    let cells: Vec<_> =
        cells.iter().zip(widths).map(|(cell, &width)| (wrap(cell.as_ref(), limit(width)), width)).collect();
    for index in 0..cells.iter().map(|(lines, _)| lines.len()).max().unwrap_or(0) {
        let mut line = String::new();
        for (lines, width) in &cells {
            let text = lines.get(index).map_or("", |text| text);
            line.extend([if line.is_empty() { " " } else { DIVIDER }, text]);
            line.extend(std::iter::repeat_n(' ', width.saturating_sub(text.width())));
        }
        page.styled(style, line.trim_end());
    }
}

fn print_rule(page: &mut Page, widths: &[usize]) {
    page.styled(Style::Faint, &widths.iter().map(|width| "-".repeat(width + 2)).collect::<Vec<_>>().join("+"));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn print<const N: usize>(width: Option<usize>, titles: [&str; N], rows: &[[&str; N]]) -> String {
        let mut page = Page::new(width);
        Table::print(&mut page, &titles, &rows.iter().map(|row| row.map(String::from).to_vec()).collect::<Vec<_>>());
        page.plain()
    }

    #[test]
    fn wide_characters_stay_aligned() {
        let table = print(None, ["CITY", "N"], &[["東京", "1"], ["Oslo!", "22"]]);
        assert_eq!(table, " CITY  | N\n-------+----\n 東京  | 1\n Oslo! | 22\n");
    }

    #[test]
    fn only_the_long_column_wraps() {
        let table = print(Some(24), ["NOTE", "ID"], &[["one two three four", "123456789"]]);
        let lines = [" NOTE       | ID", "------------+-----------", " one two    | 123456789", " three four |"];
        assert_eq!(table.lines().collect::<Vec<_>>(), lines);
    }

    #[test]
    fn columns_that_cannot_fit_become_a_list() {
        let table = print(Some(20), ["A", "BB", "C"], &[["12345678", "12345678", "x"]]);
        assert_eq!(table, "----+---------------\n A  | 12345678\n BB | 12345678\n C  | x\n");
    }

    #[test]
    fn at_any_width_no_line_is_too_long_and_nothing_is_lost() {
        let cells = ["東".repeat(40), "é ".repeat(30), "7".repeat(25), String::new()];
        for width in 0..250 {
            let table = print(Some(width), ["A", "LONG_TITLE", "", "D"], &[cells.each_ref().map(String::as_str)]);
            assert!(width < 10 || table.lines().all(|line| line.width() <= width), "{width}:\n{table}");
            assert_eq!(['東', 'é', '7'].map(|c| table.matches(c).count()), [40, 30, 25], "{width}:\n{table}");
        }
    }
}
