//! Where a record's event time comes from, and which times are believed.

use freshet_expr::{Compiled, TimePattern};
use freshet_formats::Side;
use freshet_plan::Source;
use freshet_sql::ExprKind;
use freshet_types::{Arena, Field, Millis, SqlType, Timestamp, Value};

use crate::{Rejected, Result};

/// The column or expression that gives a row's event time.
pub(crate) struct TimeColumn {
    name: String,
    /// The columns that it reads, in [`Source::row_fields`].
    pub positions: Vec<usize>,
    way: Way,
    pattern: Option<TimePattern>,
}

enum Way {
    /// From the one column, through structs.
    Fields(Vec<usize>),
    /// Over the columns at `positions`.
    Expression(Compiled),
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
        let pattern = column.format.as_deref().map(TimePattern::new).transpose().map_err(freshet_sql::Error::new)?;
        let columns = source.row_fields();
        if column.is_expression {
            let expr = freshet_sql::parse_expr(&column.name)?;
            let is_read = |&position: &usize| {
                expr.descendants().any(
                    |part| matches!(&part.kind, ExprKind::Column { name, .. } if name.name == columns[position].name),
                )
            };
            let positions: Vec<usize> = (source.system_column_count()..columns.len()).filter(is_read).collect();
            let read: Vec<Field> = positions.iter().map(|&position| columns[position].clone()).collect();
            let way = Way::Expression(freshet_expr::compile(&expr, &read)?);
            return Ok(Some(TimeColumn { name: column.name.clone(), positions, way, pattern }));
        }
        let names: Vec<&str> = [&column.name].into_iter().chain(&column.fields).map(String::as_str).collect();
        let (name, mut ty, mut fields) = (names.join("->"), &SqlType::Struct(columns), Vec::new());
        for part in names {
            let candidates: &[Field] = if let SqlType::Struct(fields) = ty { fields } else { &[] };
            let position = candidates.iter().position(|field| field.name == part);
            let position = position.ok_or_else(|| freshet_sql::Error::new(format!("there is no column {name}")))?;
            fields.push(position);
            ty = &candidates[position].ty;
        }
        Ok(Some(TimeColumn { name, positions: vec![fields.remove(0)], way: Way::Fields(fields), pattern }))
    }

    /// Its side of a record and the way to it there, if it is a column whose schema may give it a unit.
    pub fn path_in(&self, source: &Source) -> Option<(Side, Vec<usize>)> {
        let (Way::Fields(fields), &[position]) = (&self.way, &self.positions[..]) else { return None };
        let values_at = source.row_fields().len() - source.value_fields().len();
        let (side, first) = match position.checked_sub(values_at) {
            Some(first) => (Side::Value, first),
            None => {
                (Side::Key, Some(position - source.system_column_count()).filter(|&at| at < source.key_fields().len())?)
            }
        };
        let format = source.layout(side, &[]).encoding.format;
        (format.uses_registry() || format.is_debezium()).then(|| (side, [&[first], &fields[..]].concat()))
    }

    /// `column` gives the value at a position, and `units` how many of a BIGINT's units make a millisecond.
    #[inline]
    pub fn time<'a>(
        &'a self,
        column: impl Fn(usize) -> Value<'a>,
        units: impl FnOnce() -> i64,
        arena: &'a Arena,
    ) -> Result<Timestamp, Rejected> {
        let missing = |cause: String| Rejected::bad_timestamp(format!("no timestamp in {}: {cause}", self.name));
        let value = match &self.way {
            Way::Fields(fields) => fields.iter().fold(column(self.positions[0]), |value, &position| match value {
                Value::Struct(fields) => fields.get(position).copied().unwrap_or_default(),
                _ => Value::Null,
            }),
            Way::Expression(compiled) => {
                let row = arena.alloc_slice_fill_iter(self.positions.iter().map(|&position| column(position)));
                compiled.eval(row, arena).map_err(|error| missing(error.to_string()))?
            }
        };
        let millis = match (value, &self.pattern) {
            (Value::Timestamp(millis), _) => Ok(millis),
            (Value::BigInt(count), _) => match units() {
                1 => Ok(count),
                units => Ok(count.div_euclid(units)),
            },
            (Value::String(text), Some(pattern)) => pattern.parse_millis(text).map_err(|error| error.to_string()),
            _ => Err("it is null".to_owned()),
        };
        let checked =
            millis.and_then(|millis| if millis < 0 { Err(format!("{millis} is before 1970")) } else { Ok(millis) });
        checked.map(Timestamp).map_err(missing)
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
