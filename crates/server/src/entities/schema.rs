//! Types and columns.

use freshet_plan::{Column, Role};
use freshet_types::{Field, SqlType};
use serde_json::{Value, json};

use super::list;

pub(super) fn of(ty: &SqlType) -> Value {
    let mut schema = json!({"type": ty.base_name(), "fields": null, "memberSchema": null});
    match ty {
        SqlType::Decimal { precision, scale } => schema["parameters"] = json!({"precision": precision, "scale": scale}),
        SqlType::Array(element) => schema["memberSchema"] = of(element),
        SqlType::Map(key, value) => {
            schema["memberSchema"] = of(value);
            // ksqlDB's shape has no place for the key's type, and its clients take it to be STRING.
            if **key != SqlType::String {
                schema["parameters"] = json!({"keyType": key.to_string()});
            }
        }
        SqlType::Struct(fields) => schema["fields"] = list(fields, field),
        _ => {}
    }
    schema
}

pub(super) fn field(field: &Field) -> Value {
    json!({"name": field.name, "schema": of(&field.ty)})
}

pub(super) fn column(column: &Column) -> Value {
    let mut shape = field(&column.field);
    match &column.role {
        Role::Value => {}
        Role::Key => shape["type"] = "KEY".into(),
        Role::AllHeaders => shape["type"] = "HEADER".into(),
        Role::Header(key) => (shape["type"], shape["headerKey"]) = ("HEADER".into(), json!(key)),
    }
    shape
}
