//! Where a record's event time comes from, and which times are believed.

use freshet_expr::TimePattern;
use freshet_plan::Source;
use freshet_types::{Field, Millis, SqlType, Timestamp, Value};

use crate::{Rejected, Result};

/// The column that holds a row's event time.
pub(crate) struct TimeColumn {
    name: String,
    /// In [`Source::row_fields`].
    pub position: usize,
    /// The way to it through structs.
    fields: Vec<usize>,
    pattern: Option<TimePattern>,
}

/// `TIMESTAMP_MAX_AHEAD`
pub(crate) struct FutureGuard {
    max_ahead: Millis,
    /// As of the last look at the clock, which only a later record makes necessary.
    latest_allowed: Timestamp,
}

impl TimeColumn {
    pub fn of(source: &Source) -> Result<Option<TimeColumn>> {
        let Some(column) = &source.timestamp else { return Ok(None) };
        let names: Vec<&str> = [&column.name].into_iter().chain(&column.fields).map(String::as_str).collect();
        let (name, mut ty, mut fields) = (names.join("->"), &SqlType::Struct(source.row_fields()), Vec::new());
        for part in names {
            let candidates: &[Field] = if let SqlType::Struct(fields) = ty { fields } else { &[] };
            let position = candidates.iter().position(|field| field.name == part);
            let position = position.ok_or_else(|| freshet_sql::Error::new(format!("there is no column {name}")))?;
            fields.push(position);
            ty = &candidates[position].ty;
        }
        let pattern = column.format.as_deref().map(TimePattern::new).transpose().map_err(freshet_sql::Error::new)?;
        Ok(Some(TimeColumn { name, position: fields.remove(0), fields, pattern }))
    }

    #[inline]
    pub fn time(&self, column: Value) -> Result<Timestamp, Rejected> {
        let value = self.fields.iter().fold(column, |value, &position| match value {
            Value::Struct(fields) => fields.get(position).copied().unwrap_or_default(),
            _ => Value::Null,
        });
        let millis = match (value, &self.pattern) {
            (Value::BigInt(millis) | Value::Timestamp(millis), _) => Ok(millis),
            (Value::String(text), Some(pattern)) => pattern.parse_millis(text).map_err(|error| error.to_string()),
            _ => Err("it is null".to_owned()),
        };
        let checked =
            millis.and_then(|millis| if millis < 0 { Err(format!("{millis} is before 1970")) } else { Ok(millis) });
        checked
            .map(Timestamp)
            .map_err(|cause| Rejected::bad_timestamp(format!("no timestamp in {}: {cause}", self.name)))
    }
}

impl FutureGuard {
    pub fn new(max_ahead: Option<Millis>) -> FutureGuard {
        FutureGuard { max_ahead: max_ahead.unwrap_or(Millis(i64::MAX)), latest_allowed: Timestamp::MIN }
    }

    #[inline]
    pub fn check(&mut self, time: Timestamp) -> Result<Timestamp, Rejected> {
        if time <= self.latest_allowed { Ok(time) } else { self.check_on_the_clock(time) }
    }

    #[cold]
    fn check_on_the_clock(&mut self, time: Timestamp) -> Result<Timestamp, Rejected> {
        self.latest_allowed = Timestamp::now() + self.max_ahead;
        match time <= self.latest_allowed {
            true => Ok(time),
            false => Err(Rejected::bad_timestamp(format!(
                "its timestamp {} is further ahead of the clock than TIMESTAMP_MAX_AHEAD, {} ms",
                time.0, self.max_ahead.0
            ))),
        }
    }
}
