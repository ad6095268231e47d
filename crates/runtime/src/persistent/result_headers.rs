//! The headers of a result: those of the record that caused it, and its target's header columns.

use freshet_formats::SCHEMA_HEADERS;
use freshet_log::{HeaderBuf, Headers};
use freshet_operators::Row;
use freshet_plan::{Role, Source};
use freshet_types::Value;

pub(super) struct ResultHeaders {
    /// Of the header columns, whose values come first in a row.
    names: Vec<String>,
    written: HeaderBuf,
}

impl ResultHeaders {
    pub fn of(target: &Source) -> ResultHeaders {
        let names = target.columns.iter().filter_map(|column| match &column.role {
            Role::Header(name) => Some(name.clone()),
            _ => None,
        });
        ResultHeaders { names: names.collect(), written: HeaderBuf::default() }
    }

    /// The row without its header columns, and its record's headers. A column that is null gives no header.
    #[inline]
    pub fn split<'a>(&'a mut self, row: &Row<'a>, inherited: Headers<'a>) -> (Row<'a>, Headers<'a>) {
        let ResultHeaders { names, written } = self;
        if names.is_empty() {
            return (*row, inherited.without(&SCHEMA_HEADERS, written));
        }
        let (own, values) = row.values.map(|values| values.split_at(names.len())).unzip();
        let is_kept = |name: &str| !SCHEMA_HEADERS.contains(&name) && !names.iter().any(|own| own == name);
        written.clear();
        inherited.iter().filter(|(name, _)| is_kept(name)).for_each(|(name, value)| written.push(name, value));
        for (name, value) in names.iter().zip(own.unwrap_or_default()) {
            if let Value::Bytes(bytes) = value {
                written.push(name, Some(bytes));
            }
        }
        (Row { values, ..*row }, written.as_headers())
    }
}
