//! The Avro schema that ksqlDB registers for a list of columns.

use freshet_types::{Field, SqlType};
use serde_json::{Value as Json, json};

use crate::Encoding;
use crate::binary::Result;
use crate::mapping::identifier;

const NAMESPACE: &str = "io.confluent.ksql.avro_schemas";

/// What the key schema of the stream or table `source` is called: `PAGE_VIEWS` has `PageViewsKey`.
pub fn default_key_name(source: &str) -> String {
    let capitalized = |word: &str| word.get(..1).map(|first| first.to_uppercase() + &word[1..].to_lowercase());
    let name: String = identifier(source).split('_').filter_map(capitalized).collect();
    format!("{NAMESPACE}.{}", identifier(&format!("{name}Key")))
}

pub(crate) fn schema_text(encoding: &Encoding, columns: &[Field]) -> Result<String> {
    let name = encoding.schema_name.clone().unwrap_or_else(|| format!("{NAMESPACE}.KsqlDataSourceSchema"));
    name.split('.').try_for_each(check_name)?;
    let mut generator = Generator { names: Vec::new() };
    let schema = match columns {
        [column] if encoding.unwrapped => generator.required(&column.ty, &name, true)?,
        _ => generator.required(&SqlType::Struct(columns.to_vec()), &name, true)?,
    };
    Ok(schema.to_string())
}

/// As in Java, a letter may be of any script.
fn check_name(name: &str) -> Result<()> {
    let is_start = |c: char| c.is_alphabetic() || c == '_';
    match name.starts_with(is_start) && name.chars().all(|c| is_start(c) || c.is_numeric()) {
        true => Ok(()),
        false => Err(format!("`{name}` is not an Avro name, which has only letters, digits and _, and no digit first")),
    }
}

struct Generator {
    /// The records so far. Two paths, such as `A_B` and `A->B`, may spell the same name.
    names: Vec<String>,
}

impl Generator {
    /// A record is named after its path. Only the outermost states the namespace, which the others inherit.
    fn required(&mut self, ty: &SqlType, path: &str, is_outermost: bool) -> Result<Json> {
        let logical = |base: &str, connect: &str, logical: &str| {
            let connect = format!("org.apache.kafka.connect.data.{connect}");
            json!({"type": base, "connect.version": 1, "connect.name": connect, "logicalType": logical})
        };
        Ok(match ty {
            SqlType::Boolean => json!("boolean"),
            SqlType::Int => json!("int"),
            SqlType::BigInt => json!("long"),
            SqlType::Double => json!("double"),
            SqlType::String => json!("string"),
            SqlType::Bytes => json!("bytes"),
            SqlType::Date => logical("int", "Date", "date"),
            SqlType::Time => logical("int", "Time", "time-millis"),
            SqlType::Timestamp => logical("long", "Timestamp", "timestamp-millis"),
            SqlType::Decimal { precision, scale } => json!({
                "type": "bytes",
                "scale": scale,
                "precision": precision,
                "connect.version": 1,
                "connect.parameters": {"scale": scale.to_string(), "connect.decimal.precision": precision.to_string()},
                "connect.name": "org.apache.kafka.connect.data.Decimal",
                "logicalType": "decimal",
            }),
            SqlType::Array(item) => {
                json!({"type": "array", "items": ["null", self.required(item, path, is_outermost)?]})
            }
            // A SQL map's keys may be null, and an Avro map's may not.
            SqlType::Map(key, value) => {
                let (mut entry, name) = self.record(path, is_outermost);
                entry["fields"] = json!([
                    self.field("key", key, &format!("{name}_MapKey"))?,
                    self.field("value", value, &format!("{name}_MapValue"))?
                ]);
                entry["connect.internal.type"] = json!("MapEntry");
                json!({"type": "array", "items": entry, "connect.name": name})
            }
            SqlType::Struct(fields) => {
                let (mut record, name) = self.record(path, is_outermost);
                let fields =
                    fields.iter().map(|field| self.field(&field.name, &field.ty, &format!("{name}_{}", field.name)));
                record["fields"] = fields.collect::<Result<_>>()?;
                record["connect.name"] = json!(name);
                record
            }
        })
    }

    /// The start of a record, and its full name.
    fn record(&mut self, path: &str, is_outermost: bool) -> (Json, String) {
        let mut name = path.to_owned();
        while self.names.contains(&name) {
            name.push('_');
        }
        self.names.push(name.clone());
        let record = match name.rsplit_once('.') {
            Some((namespace, name)) if is_outermost => json!({"type": "record", "name": name, "namespace": namespace}),
            Some((_, name)) => json!({"type": "record", "name": name}),
            None => json!({"type": "record", "name": name}),
        };
        (record, name)
    }

    fn field(&mut self, name: &str, ty: &SqlType, path: &str) -> Result<Json> {
        check_name(name)?;
        Ok(json!({"name": name, "type": ["null", self.required(ty, path, false)?], "default": null}))
    }
}
