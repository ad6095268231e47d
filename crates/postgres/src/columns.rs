//! A result's columns, as a Postgres client sees them.

use bytes::BufMut;
use freshet_types::{Field, SqlType, Value};
use pgwire::messages::data::{FieldDescription, RowDescription};

use crate::error::{Error, Result, code, without_zeros};
use crate::types::{self, Format, PgType, binary, text};

/// The last column of a push query on a table.
const DELETED: &str = "_deleted";

/// Each with the name that is shown, at any depth.
#[derive(Debug)]
pub(crate) struct Columns(pub Vec<Field>);

/// Freshet has in upper case what Postgres has in lower case: the names that nobody has quoted.
pub(crate) fn shown_name(name: &str) -> String {
    Some(name.to_lowercase()).filter(|lower| lower.to_uppercase() == name).unwrap_or_else(|| name.to_owned())
}

pub(crate) fn shown_fields(fields: &[Field]) -> Vec<Field> {
    let shown = |field: &Field| match shown_name(&field.name) {
        lower if fields.iter().any(|other| other.name == lower) => Field::new(&field.name, shown_type(&field.ty)),
        lower => Field::new(lower, shown_type(&field.ty)),
    };
    fields.iter().map(shown).collect()
}

fn shown_type(ty: &SqlType) -> SqlType {
    match ty {
        SqlType::Array(element) => SqlType::array(shown_type(element)),
        SqlType::Map(key, value) => SqlType::map(shown_type(key), shown_type(value)),
        SqlType::Struct(fields) => SqlType::Struct(shown_fields(fields)),
        scalar => scalar.clone(),
    }
}

impl Columns {
    pub fn of(fields: &[Field], marks_deletes: bool) -> Result<Columns> {
        const MAX_COLUMNS: usize = i16::MAX as usize - 1;
        if fields.len() > MAX_COLUMNS {
            return Err(Error::new(code::TOO_LARGE, format!("a result has {MAX_COLUMNS} columns at most")));
        }
        let mut shown = shown_fields(fields);
        shown.extend(marks_deletes.then(|| Field::new(DELETED, SqlType::Boolean)));
        Ok(Columns(shown))
    }

    pub fn of_text<'n>(names: impl IntoIterator<Item = &'n str>) -> Columns {
        Columns(names.into_iter().map(|name| Field::new(name, SqlType::String)).collect())
    }

    /// Whether a client that was told of these can read rows of `other`.
    pub fn are_like(&self, other: &Columns) -> bool {
        let seen = |field: &Field| (field.name.clone(), PgType::of(&field.ty));
        self.0.iter().map(seen).eq(other.0.iter().map(seen))
    }

    pub fn description(&self, formats: &[i16]) -> RowDescription {
        let describe = |(position, Field { name, ty }): (usize, &Field)| {
            let (pg, is_binary) = (PgType::of(ty), Format::at(formats, position) == Format::Binary);
            FieldDescription::new(without_zeros(name), 0, 0, pg.oid(), pg.size(), types::modifier(ty), is_binary.into())
        };
        RowDescription::new(self.0.iter().enumerate().map(describe).collect())
    }

    /// The body of a `DataRow`.
    pub fn write_row(&self, values: &[Value], formats: &[i16], out: &mut Vec<u8>) {
        out.put_i16(self.0.len() as i16);
        for (position, (value, field)) in values.iter().zip(&self.0).enumerate() {
            match Format::at(formats, position) {
                Format::Text => binary::write_with_length(value, &field.ty, text::write, out),
                Format::Binary => binary::write_with_length(value, &field.ty, binary::write, out),
            }
        }
    }
}
