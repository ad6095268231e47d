//! Columns that come from Schema Registry, and columns that must agree with it.

use freshet_formats::{Encoding, FormatError, Side};
use freshet_sql::{Error, Result};
use freshet_types::Field;

use super::properties::{Properties, prefix};
use crate::{Column, Kind, Planner, Role, SYSTEM_COLUMNS, Source};

/// Gives `source` the columns of each side for which it lists none, if that side's format has a registry.
pub(super) fn infer_columns(planner: &Planner, source: &mut Source, properties: &Properties) -> Result<()> {
    for (side, role) in [(Side::Key, Role::Key), (Side::Value, Role::Value)] {
        let format = source.layout(side, &[]).encoding.format;
        let mut encoding = properties.schema_options(side, Encoding::new(format))?;
        let is_listed = source.columns.iter().any(|column| column.role == role);
        if is_listed && encoding.schema_id.is_some() {
            let name = format!("{}_SCHEMA_ID", prefix(side));
            return Err(
                properties.error(&name, format!("{name} gives the {side} columns, so they cannot be listed too"))
            );
        }
        // A Debezium row repeats its key, so a stream that lists its columns needs none.
        let needs_no_key =
            format.is_debezium() && side == Side::Key && source.kind == Kind::Stream && !source.columns.is_empty();
        if is_listed || needs_no_key || !format.uses_registry() {
            continue;
        }
        encoding.unwrapped = match side {
            Side::Key => format.supports_unwrapping(),
            Side::Value => properties.unwraps_value(format, 1, planner.defaults.wrap_single_values)?,
        };
        for field in registered_columns(planner, source, side, &encoding)? {
            let name = field.name.as_str();
            if format.is_debezium() && source.key_fields().iter().any(|key| key.name == name) {
                continue;
            }
            if SYSTEM_COLUMNS.contains(&name) || source.columns.iter().any(|column| column.field.name == name) {
                let error = Error::new(format!("the {side} schema has a field {name}, and that name is taken"));
                return Err(error.hint("list the columns that you need"));
            }
            source.columns.push(Column { field, role: role.clone() });
        }
    }
    Ok(())
}

/// Refuses a format whose registry is missing, and a schema named by id that does not begin with the columns.
pub(super) fn check_schemas(planner: &Planner, source: &Source) -> Result<()> {
    for (side, columns) in [(Side::Key, source.key_fields()), (Side::Value, source.value_fields())] {
        let encoding = source.layout(side, &columns).encoding;
        if !encoding.format.uses_registry() || columns.is_empty() {
            continue;
        }
        planner.defaults.formats.registry().map_err(|error| Error::new(error.to_string()))?;
        let Some(id) = encoding.schema_id else { continue };
        let registered = registered_columns(planner, source, side, encoding)?;
        let agrees = |index: usize| {
            let column = &columns[index];
            registered
                .get(index)
                .is_some_and(|field| field.ty == column.ty && (encoding.unwrapped || field.name == column.name))
        };
        if let Some(index) = (0..columns.len()).find(|&index| !agrees(index)) {
            let fields: Vec<_> = registered.iter().map(Field::to_string).collect();
            let (column, fields) = (&columns[index], fields.join(", "));
            return Err(Error::new(format!(
                "the {side} column {column} is changed, missing or moved in schema {id}, which has {fields}"
            )));
        }
    }
    Ok(())
}

fn registered_columns(planner: &Planner, source: &Source, side: Side, encoding: &Encoding) -> Result<Vec<Field>> {
    let formats = &planner.defaults.formats;
    formats.infer_columns(&source.topic, side, encoding).map_err(|error| Error {
        is_transient: matches!(error, FormatError::Unavailable(_)) && formats.registry().is_ok(),
        ..Error::new(error.to_string())
    })
}
