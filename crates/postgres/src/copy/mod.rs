//! `COPY ... TO STDOUT` and `COPY ... FROM STDIN`, in Postgres's text and CSV formats.

mod lines;
mod loader;

use freshet_sql::Ident;

pub(crate) use self::lines::Lines;
pub(crate) use self::loader::Loader;
use crate::error::{Error, Result};
use crate::statement::{Names, Text};

pub(crate) enum Copy<'t> {
    Query(Text<'t>),
    /// The query that reads a stream or a table.
    Source(String),
    Into(Target),
}

/// Names as the catalog has them.
#[derive(Clone)]
pub(crate) struct Target {
    source: String,
    /// With none, all of them.
    columns: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Options {
    is_csv: bool,
    pub has_header: bool,
    delimiter: u8,
    null: String,
}

impl<'t> Copy<'t> {
    pub fn read(mut text: Text<'t>, names: &Names) -> Result<(Copy<'t>, Options)> {
        text.expect("COPY")?;
        let copy = if text.eat("(") {
            let is_end = |&at: &usize| text.is(at, ")") && text.is(at + 1, "TO");
            let end = (text.at..text.words.len()).rfind(is_end).ok_or_else(|| text.expected("(query) TO STDOUT"))?;
            let query = text.part(end);
            text.at = end + 1;
            text.expect("TO STDOUT").map_err(no_files)?;
            Copy::Query(query)
        } else {
            let target = Target::read(&mut text, names)?;
            match text.eat("FROM STDIN") {
                true => Copy::Into(target),
                false => text.expect("TO STDOUT").map(|()| Copy::Source(target.select())).map_err(no_files)?,
            }
        };
        Ok((copy, Options::read(&mut text)?))
    }
}

fn no_files(error: Error) -> Error {
    Error { message: "expected FROM STDIN or TO STDOUT".to_owned(), ..error }
        .hint("psql's \\copy reads and writes files")
}

impl Target {
    fn read(text: &mut Text, names: &Names) -> Result<Target> {
        let name = |text: &mut Text| {
            let name = names.name_at(text.at).ok_or_else(|| text.expected("a name"));
            text.at += 1;
            name
        };
        text.at = names.relation_at(text.at).map_or(text.at, |(_, name)| name);
        let mut target = Target { source: name(text)?, columns: Vec::new() };
        if text.eat("(") {
            while target.columns.is_empty() || text.eat(",") {
                target.columns.push(name(text)?);
            }
            text.expect(")")?;
        }
        Ok(target)
    }

    fn select(&self) -> String {
        let columns = Vec::from_iter(self.columns.iter().map(|name| Ident::new(name).to_string())).join(", ");
        format!("SELECT {} FROM {}", if columns.is_empty() { "*" } else { &columns }, Ident::new(&self.source))
    }
}

impl Options {
    /// In either of Postgres's two spellings: `(FORMAT csv, HEADER)` or `CSV HEADER`.
    fn read(text: &mut Text) -> Result<Options> {
        let (mut is_csv, mut has_header, mut delimiter, mut null) = (false, false, None, None);
        let string = |text: &mut Text| text.string().ok_or_else(|| text.expected("text in quotes"));
        while !text.has_ended() {
            if text.eat_any(&["FORMAT CSV", "FORMAT 'csv'", "CSV"]) {
                is_csv = true;
            } else if text.eat("HEADER") {
                has_header = text.eat_any(&["TRUE", "ON", "1"]) || !text.eat_any(&["FALSE", "OFF", "0"]);
            } else if text.eat_any(&["DELIMITER AS", "DELIMITER"]) {
                delimiter = match string(text)?.as_bytes() {
                    &[byte] if !byte.is_ascii_alphanumeric() && !b"\r\n\\\".".contains(&byte) => Some(byte),
                    _ => {
                        return Err(text.error_at(text.at - 1, Error::unsupported("a delimiter is one sign, or a tab")));
                    }
                };
            } else if text.eat_any(&["NULL AS", "NULL"]) {
                null = Some(string(text)?);
            } else if !text.eat_any(&["WITH", "(", ",", ")", "FORMAT TEXT", "FORMAT 'text'"]) {
                let error = Error::unsupported("COPY has the options FORMAT text or csv, HEADER, DELIMITER and NULL");
                return Err(text.error_at(text.at, error));
            }
        }
        let (usual_delimiter, usual_null) = if is_csv { (b',', "") } else { (b'\t', r"\N") };
        let (delimiter, null) = (delimiter.unwrap_or(usual_delimiter), null.unwrap_or_else(|| usual_null.to_owned()));
        Ok(Options { is_csv, has_header, delimiter, null })
    }
}
