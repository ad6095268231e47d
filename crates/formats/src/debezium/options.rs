//! What a declaration says about a topic of change envelopes that its records do not.

use std::collections::BTreeMap;

use freshet_types::{Field, SqlType};
use serde::{Deserialize, Serialize};

use crate::json::Meaning;

/// Stored in the command topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct DebeziumOptions {
    /// By column, for JSON with no schema.
    units: BTreeMap<String, Unit>,
    /// Such an event is a bad record, and does not stop the query.
    pub skips_truncates: bool,
    pub skips_unavailable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Unit {
    Days,
    Milliseconds,
    Microseconds,
    Nanoseconds,
    /// A decimal's bytes in base64.
    Scale(i16),
    /// A decimal's digits.
    Text,
}

impl DebeziumOptions {
    pub(crate) fn is_default(&self) -> bool {
        *self == DebeziumOptions::default()
    }

    /// Reads the value of `DEBEZIUM_UNITS`, such as `price: scale 2, made: microseconds`.
    pub fn set_units(&mut self, text: &str, columns: &[Field]) -> Result<(), String> {
        for entry in text.split(',') {
            let (name, unit) = entry.rsplit_once(':').ok_or("write it as 'price: scale 2, made: microseconds'")?;
            let named = |name: &str| columns.iter().find(|column| column.name == name);
            let (name, unit) = (name.trim(), unit.trim());
            let column = named(name).or_else(|| named(&name.to_uppercase()));
            let column = column.ok_or_else(|| format!("there is no column {name}"))?;
            let parsed = Unit::parse(unit).ok_or_else(|| {
                format!("{unit} is none of: scale N, text, days, milliseconds, microseconds, nanoseconds")
            })?;
            if !parsed.fits(&column.ty) {
                return Err(format!("'{unit}' does not apply to {name}, which is {}", column.ty));
            }
            if self.units.insert(column.name.clone(), parsed).is_some() {
                return Err(format!("{name} is given twice"));
            }
        }
        Ok(())
    }

    /// Reads the value of `DEBEZIUM_SKIP`.
    pub fn set_skipped(&mut self, text: &str) -> Result<(), String> {
        for kind in text.split(',') {
            match kind.trim().to_uppercase().as_str() {
                "TRUNCATE" => self.skips_truncates = true,
                "UNAVAILABLE" => self.skips_unavailable = true,
                _ => return Err("use TRUNCATE, UNAVAILABLE, or both with a comma between".to_owned()),
            }
        }
        Ok(())
    }

    /// What applies to a key of `columns`.
    pub fn of_key(&self, columns: &[Field]) -> DebeziumOptions {
        let mut units = self.units.clone();
        units.retain(|name, _| columns.iter().any(|column| column.name == *name));
        DebeziumOptions { units, ..DebeziumOptions::default() }
    }

    pub(super) fn meanings(&self) -> impl Iterator<Item = (&String, Meaning)> {
        self.units.iter().map(|(column, unit)| (column, unit.meaning()))
    }
}

impl Unit {
    fn parse(text: &str) -> Option<Unit> {
        Some(match text.to_lowercase().as_str() {
            "days" => Unit::Days,
            "milliseconds" => Unit::Milliseconds,
            "microseconds" => Unit::Microseconds,
            "nanoseconds" => Unit::Nanoseconds,
            "text" => Unit::Text,
            other => Unit::Scale(other.strip_prefix("scale")?.trim().parse().ok()?),
        })
    }

    fn fits(self, ty: &SqlType) -> bool {
        match (self, ty) {
            (_, SqlType::Array(item) | SqlType::Map(_, item)) => self.fits(item),
            (_, SqlType::Struct(fields)) => fields.iter().any(|field| self.fits(&field.ty)),
            (Unit::Scale(_) | Unit::Text, ty) => ty.is_number(),
            (Unit::Days, ty) => matches!(ty, SqlType::Timestamp | SqlType::Date),
            (_, ty) => matches!(ty, SqlType::Timestamp | SqlType::Time | SqlType::BigInt),
        }
    }

    fn meaning(self) -> Meaning {
        match self {
            Unit::Days => Meaning::Days,
            Unit::Milliseconds => Meaning::FineTime(1),
            Unit::Microseconds => Meaning::FineTime(1000),
            Unit::Nanoseconds => Meaning::FineTime(1_000_000),
            Unit::Scale(scale) => Meaning::Unscaled(scale.into()),
            Unit::Text => Meaning::Plain,
        }
    }
}
