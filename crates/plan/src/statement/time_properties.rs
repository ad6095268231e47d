//! The properties of a `WITH` clause that concern time: windows, the timestamp column, and lengths of time.

use freshet_expr::TimePattern;
use freshet_sql::{CalendarUnit, Expr, ExprKind, Ident, Result, TimeUnit, parse_expr};
use freshet_types::{Field, Millis, SqlType};

use super::properties::Properties;
use crate::{Calendar, Column, TimestampColumn, WindowType};

impl Properties<'_> {
    /// From text such as `10 SECONDS`.
    pub fn duration(&self, name: &str) -> Result<Option<Millis>> {
        self.parse(name, |text| {
            let (count, unit) = count_and_unit(text)?;
            let unit = TimeUnit::from_word(&unit).ok_or_else(|| format!("unknown time unit {unit}"))?;
            count.checked_mul(unit.length().0).map(Millis).ok_or_else(|| format!("'{text}' is too long"))
        })
    }

    pub fn window(&self) -> Result<Option<WindowType>> {
        let kind = self.text("WINDOW_TYPE")?.map(|text| text.to_uppercase());
        if let Some(zone) = self.text("WINDOW_TIME_ZONE")? {
            let size = self.parse("WINDOW_SIZE", |text| {
                let (count, unit) = count_and_unit(text)?;
                Ok((count, CalendarUnit::from_word(&unit).ok_or("with a time zone, use DAYS, WEEKS or MONTHS")?))
            })?;
            let calendar = match size.filter(|_| kind.as_deref() == Some("TUMBLING")) {
                Some((count, unit)) => Calendar::new(count.unsigned_abs(), unit, &zone),
                None => Err("WINDOW_TIME_ZONE needs WINDOW_TYPE='TUMBLING' and a WINDOW_SIZE".to_owned()),
            };
            return Ok(Some(WindowType::Calendar(calendar.map_err(|cause| self.error("WINDOW_TIME_ZONE", cause))?)));
        }
        match (kind.as_deref(), self.duration("WINDOW_SIZE")?) {
            (None, None) => Ok(None),
            (Some("TUMBLING"), Some(size)) => Ok(Some(WindowType::Tumbling { size })),
            (Some("HOPPING"), Some(size)) => Ok(Some(WindowType::Hopping { size })),
            (Some("SESSION"), None) => Ok(Some(WindowType::Session)),
            (Some(kind @ ("TUMBLING" | "HOPPING")), None) => Err(self
                .error("WINDOW_TYPE", format!("{kind} windows need a WINDOW_SIZE"))
                .hint("for example WINDOW_SIZE='10 SECONDS'")),
            (None | Some("SESSION"), Some(_)) => {
                Err(self.error("WINDOW_SIZE", "WINDOW_SIZE applies only to TUMBLING and HOPPING windows"))
            }
            (Some(_), _) => Err(self.error("WINDOW_TYPE", "WINDOW_TYPE is TUMBLING, HOPPING or SESSION")),
        }
    }

    pub fn timestamp(&self, columns: &[Column]) -> Result<Option<TimestampColumn>> {
        let format = self.parse("TIMESTAMP_FORMAT", |text| TimePattern::new(text).map(|_| text.to_owned()))?;
        let Some(written) = self.text("TIMESTAMP")? else {
            return match format {
                Some(_) => Err(self.error("TIMESTAMP_FORMAT", "TIMESTAMP_FORMAT needs a TIMESTAMP column")),
                None => Ok(None),
            };
        };
        let columns: Vec<Field> = columns.iter().map(|column| column.field.clone()).collect();
        let mut path = vec![Ident::as_written(&written).name];
        let is_column = columns.iter().any(|column| column.name == path[0]);
        let (ty, time) = match parse_expr(&written) {
            Ok(expr) if !is_column && !is_path(&expr) => {
                let time = TimestampColumn { name: expr.to_string(), fields: Vec::new(), format, is_expression: true };
                (self.type_of_time(&expr, &columns)?, time)
            }
            _ => {
                if !is_column {
                    path = written.split("->").map(|part| Ident::as_written(part.trim()).name).collect();
                }
                let ty = self.type_at(&path, columns)?;
                (ty, TimestampColumn { name: path.remove(0), fields: path, format, is_expression: false })
            }
        };
        let problem = match (ty, &time.format) {
            (SqlType::BigInt | SqlType::Timestamp, None) | (SqlType::String, Some(_)) => return Ok(Some(time)),
            (SqlType::String, None) => "is a STRING, so it needs a TIMESTAMP_FORMAT".to_owned(),
            (SqlType::BigInt | SqlType::Timestamp, _) => "is not a STRING, so it takes no TIMESTAMP_FORMAT".to_owned(),
            (ty, _) => format!("is {ty}, and must be BIGINT, TIMESTAMP or STRING"),
        };
        let (noun, shown) =
            (if time.is_expression { "expression" } else { "column" }, [vec![time.name], time.fields].concat());
        Err(self.error("TIMESTAMP", format!("the TIMESTAMP {noun} {} {problem}", shown.join("->"))))
    }

    fn type_at(&self, path: &[String], columns: Vec<Field>) -> Result<SqlType> {
        let mut ty = &SqlType::Struct(columns);
        for name in path {
            let fields = if let SqlType::Struct(fields) = ty { &fields[..] } else { &[] };
            let Some(field) = fields.iter().find(|field| field.name == *name) else {
                let error = self.error("TIMESTAMP", format!("the TIMESTAMP column {} does not exist", path.join("->")));
                return Err(error.suggest_identifier(name, fields.iter().map(|field| field.name.as_str())));
            };
            ty = &field.ty;
        }
        Ok(ty.clone())
    }

    fn type_of_time(&self, expr: &Expr, columns: &[Field]) -> Result<SqlType> {
        let refuse = |problem: &str| self.error("TIMESTAMP", format!("invalid TIMESTAMP: {problem}"));
        let compiled = freshet_expr::compile(expr, columns).map_err(|error| refuse(&error.message))?;
        // A replay must give the times that the live run gave.
        if freshet_expr::is_volatile(expr, columns) || compiled.as_constant().is_some() {
            return Err(refuse("it must follow from the record's columns, and from no clock or chance"));
        }
        compiled.ty().cloned().ok_or_else(|| refuse("it is NULL"))
    }
}

fn is_path(expr: &Expr) -> bool {
    expr.descendants().all(|part| matches!(part.kind, ExprKind::Column { .. } | ExprKind::Field { .. }))
}

/// A count above zero, and the word after it in upper case.
fn count_and_unit(text: &str) -> Result<(i64, String), String> {
    let (count, unit) = text.trim().split_once(char::is_whitespace).unwrap_or_default();
    match count.parse() {
        Ok(count @ 1..) => Ok((count, unit.trim().to_uppercase())),
        _ => Err(format!("'{text}' is not a length of time such as '10 SECONDS'")),
    }
}
