//! A statement as the client wrote it, and the places at which the engine is sent something else.

use freshet_sql::Span;
use freshet_types::{OwnedValue, SqlType};

use super::text::Text;
use crate::error::Error;
use crate::types::literal;

pub(crate) struct Template {
    written: String,
    before: Option<usize>,
    /// In order.
    edits: Vec<Edit>,
}

pub(crate) struct Edit {
    pub span: Span,
    pub with: Replacement,
}

pub(crate) enum Replacement {
    Text(String),
    Parameter(usize, Place),
}

/// Where a parameter stands.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// It is a column's whole value in an `INSERT`.
    Inserted,
    /// Opposite a column, or after `LIMIT`.
    Compared,
    Elsewhere,
}

/// A parameter's value.
#[derive(Clone)]
pub(crate) struct Argument {
    pub value: OwnedValue,
    pub ty: SqlType,
}

impl Template {
    pub fn new(text: &Text, mut edits: Vec<Edit>) -> Template {
        edits.sort_by_key(|edit| edit.span.start);
        // A parameter's cast is part of its edit, and may have a name in it.
        edits.dedup_by(|next, earlier| next.span.start < earlier.span.end);
        Template { written: text.written.to_owned(), before: text.before, edits }
    }

    /// Stops soon after `limit` bytes, since a large argument may stand in many places.
    pub fn render(&self, arguments: &[Argument], limit: usize) -> String {
        let (mut sql, mut copied) = (String::with_capacity(self.written.len() + 32), 0);
        for edit in &self.edits {
            sql.push_str(&self.written[copied..edit.span.start]);
            edit.with.write(arguments, &mut sql);
            copied = edit.span.end;
            if sql.len() > limit {
                break;
            }
        }
        sql + &self.written[copied..]
    }

    /// The parameters in the order that they stand, from the one at or after `position`, and round again.
    pub fn parameters_from(&self, position: Option<usize>) -> Vec<usize> {
        let characters = position.zip(self.before).map_or(0, |(position, before)| position.saturating_sub(before + 1));
        let offset = self.written.char_indices().nth(characters).map_or(0, |(offset, _)| offset);
        let (earlier, later) = self.edits.split_at(self.edits.partition_point(|edit| edit.span.start < offset));
        let index = |edit: &Edit| if let Replacement::Parameter(index, _) = edit.with { Some(index) } else { None };
        later.iter().chain(earlier).filter_map(index).collect()
    }

    /// Moves the place of an error from `sql`, which was rendered with `arguments`, to the client's text.
    pub fn place(&self, error: Error, sql: &str, arguments: &[Argument]) -> Error {
        // The engine counts in the text with its variables' values, which only its excerpt shows.
        if self.written.contains("${") {
            return error;
        }
        error.placed(sql, |mut offset| {
            let mut copied = 0;
            for edit in &self.edits {
                let (same, mut replacement) = (edit.span.start - copied, String::new());
                edit.with.write(arguments, &mut replacement);
                if offset < same + replacement.len() {
                    offset = offset.min(same);
                    break;
                }
                (offset, copied) = (offset - same - replacement.len(), edit.span.end);
            }
            Some(self.before? + self.written.get(..copied + offset)?.chars().count() + 1)
        })
    }
}

impl Replacement {
    fn write(&self, arguments: &[Argument], sql: &mut String) {
        let (Argument { value, ty }, place) = match *self {
            Replacement::Text(ref text) => return sql.push_str(text),
            Replacement::Parameter(index, place) => (&arguments[index], place),
        };
        let constant = match place {
            Place::Inserted if value.get().is_null() => "NULL".to_owned(),
            Place::Inserted | Place::Compared => literal::plain(&value.get(), ty),
            Place::Elsewhere => format!("({})", literal::typed(&value.get(), ty)),
        };
        // The spaces keep a sign or a quote from joining its neighbour.
        sql.extend([" ", &constant, " "]);
    }
}
