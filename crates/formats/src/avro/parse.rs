//! Registered text to `apache-avro`'s schemas. Real producers register more than the specification allows.

use std::collections::HashSet;
use std::sync::Once;

use apache_avro::validator::{self, EnumSymbolNameValidator, RecordFieldNameValidator};
use apache_avro::validator::{SchemaNameValidator, SchemaNamespaceValidator};
use apache_avro::{AvroResult, Schema};
use serde_json::{Value as Json, json};

use crate::binary::Result;
use crate::mapping::units_of_named_time;
use crate::registry::Document;

/// The schemas that the document imports, and last its own.
pub fn parse_schemas(document: &Document) -> Result<Vec<Schema>> {
    allow_any_names();
    let (mut fields, mut defined) = (Vec::new(), HashSet::new());
    for text in document.imports.iter().map(|(_, text)| text).chain([&document.text]) {
        let mut schema = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        normalize(&mut schema, "", &mut defined);
        fields.push(json!({"name": format!("_{}", fields.len()), "type": schema}));
    }
    // As the fields of one record they are parsed in order, so each sees every type that those before it define.
    let mut all = json!({"type": "record", "name": "__Document", "fields": fields});
    let parsed = Schema::parse(all.clone()).or_else(|error| {
        // Registries hold schemas whose defaults do not fit their types, and reading needs no default.
        strip_defaults(&mut all);
        Schema::parse(all).map_err(|_| error)
    });
    let Schema::Record(all) = parsed.map_err(|error| error.to_string())? else { unreachable!("it was made a record") };
    Ok(all.fields.into_iter().map(|field| field.schema).collect())
}

/// Gives Debezium's times the logical type of their unit, since the parser keeps no other attribute of a number, and
/// turns a second definition of a type into its name.
fn normalize(json: &mut Json, namespace: &str, defined: &mut HashSet<String>) {
    let object = match json {
        Json::Array(branches) => return branches.iter_mut().for_each(|branch| normalize(branch, namespace, defined)),
        Json::Object(object) => object,
        _ => return,
    };
    let text = |key: &str| object.get(key).and_then(Json::as_str);
    let mut namespace = namespace.to_owned();
    match (text("type"), text("name"), text("connect.name").and_then(units_of_named_time)) {
        (Some("long"), _, Some(units)) if !object.contains_key("logicalType") => {
            let logical = if units == 1000 { "timestamp-micros" } else { "timestamp-nanos" };
            object.insert("logicalType".to_owned(), logical.into());
        }
        (Some("record" | "enum" | "fixed"), Some(name), _) => {
            let (own, name) = name.rsplit_once('.').unwrap_or((text("namespace").unwrap_or(&namespace), name));
            let full_name = if own.is_empty() { name.to_owned() } else { format!("{own}.{name}") };
            if !defined.insert(full_name.clone()) {
                *json = full_name.into();
                return;
            }
            namespace = own.to_owned();
        }
        _ => {}
    }
    for (key, inner) in object {
        match (key.as_str(), inner) {
            ("fields", Json::Array(fields)) => {
                let types = fields.iter_mut().filter_map(|field| field.get_mut("type"));
                types.for_each(|ty| normalize(ty, &namespace, defined));
            }
            ("type" | "items" | "values", inner) => normalize(inner, &namespace, defined),
            _ => {}
        }
    }
}

fn strip_defaults(json: &mut Json) {
    match json {
        Json::Object(object) => {
            object.remove("default");
            object.values_mut().for_each(strip_defaults);
        }
        Json::Array(items) => items.iter_mut().for_each(strip_defaults),
        _ => {}
    }
}

/// Names have no part in a record's bytes. Java takes letters of any script, and a namespace such as `my-server.shop`.
struct AnyName;

fn allow_any_names() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // Each fails only if this process has used the parser directly before.
        let _ = validator::set_schema_name_validator(Box::new(AnyName));
        let _ = validator::set_schema_namespace_validator(Box::new(AnyName));
        let _ = validator::set_record_field_name_validator(Box::new(AnyName));
        let _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
    });
}

impl SchemaNameValidator for AnyName {
    fn validate(&self, name: &str) -> AvroResult<usize> {
        match name.rfind('.').map_or(0, |dot| dot + 1) {
            start if start < name.len() => Ok(start),
            _ => Err(apache_avro::error::Details::GetNameField.into()),
        }
    }
}

impl SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}
