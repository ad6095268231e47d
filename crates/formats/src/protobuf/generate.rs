//! The `.proto` text that ksqlDB registers for a list of columns.

use std::collections::BTreeSet;

use freshet_types::{Field, SqlType};

use crate::binary::Result;
use crate::mapping::{entry_fields, identifier};
use crate::{Encoding, Nullable};

pub(crate) fn schema_text(encoding: &Encoding, columns: &[Field]) -> Result<String> {
    let mut generator = Generator { nullable: encoding.nullable, imports: BTreeSet::new(), unnamed: 0 };
    let full_name = encoding.schema_name.clone().unwrap_or_else(|| generator.next_name());
    if full_name.split('.').any(|part| identifier(part) != part) {
        return Err(format!("`{full_name}` is not a Protobuf name"));
    }
    let (package, name) = match full_name.rsplit_once('.') {
        Some((package, name)) => (format!("package {package};\n"), name),
        None => (String::new(), full_name.as_str()),
    };
    let message = generator.message(name, columns, "")?;
    let imports: String = generator.imports.iter().map(|path| format!("import \"{path}\";\n")).collect();
    let gap = if imports.is_empty() { "" } else { "\n" };
    Ok(format!("syntax = \"proto3\";\n{package}\n{imports}{gap}{message}"))
}

struct Generator {
    nullable: Option<Nullable>,
    imports: BTreeSet<&'static str>,
    unnamed: usize,
}

impl Generator {
    fn next_name(&mut self) -> String {
        self.unnamed += 1;
        format!("ConnectDefault{}", self.unnamed)
    }

    fn message(&mut self, name: &str, fields: &[Field], indent: &str) -> Result<String> {
        let (mut lines, mut nested, inner) = (String::new(), String::new(), format!("{indent}  "));
        for (number, field) in (1..).zip(fields) {
            let (label, item) = match &field.ty {
                SqlType::Array(item) if matches!(**item, SqlType::Array(_) | SqlType::Map(..)) => {
                    return Err(format!(
                        "Protobuf has no list of lists or maps, so put a STRUCT between them: {field}"
                    ));
                }
                SqlType::Array(item) => ("repeated ", &**item),
                SqlType::Map(..) => ("repeated ", &field.ty),
                ty if self.nullable == Some(Nullable::Optional) => ("optional ", ty),
                ty => ("", ty),
            };
            let type_name = self.type_name(item, &inner, &mut nested)?;
            let options = match item {
                SqlType::Decimal { precision, scale } => format!(
                    " [(confluent.field_meta) = {{ params: [{{ key: \"precision\", value: \"{precision}\" }}, \
                     {{ key: \"scale\", value: \"{scale}\" }}] }}]"
                ),
                _ => String::new(),
            };
            lines += &format!("{inner}{label}{type_name} {} = {number}{options};\n", identifier(&field.name));
        }
        let gap = if nested.is_empty() { "" } else { "\n" };
        Ok(format!("{indent}message {name} {{\n{lines}{gap}{nested}{indent}}}\n"))
    }

    /// Adds the definition of the type to `nested`, if it needs one.
    fn type_name(&mut self, ty: &SqlType, indent: &str, nested: &mut String) -> Result<String> {
        let (plain, wrapper) = match ty {
            SqlType::Boolean => ("bool", "Bool"),
            SqlType::Int => ("int32", "Int32"),
            SqlType::BigInt => ("int64", "Int64"),
            SqlType::Double => ("double", "Double"),
            SqlType::String => ("string", "String"),
            SqlType::Bytes => ("bytes", "Bytes"),
            SqlType::Date => return Ok(self.imported("google/type/date.proto", "google.type.Date")),
            SqlType::Time => return Ok(self.imported("google/type/timeofday.proto", "google.type.TimeOfDay")),
            SqlType::Timestamp => {
                return Ok(self.imported("google/protobuf/timestamp.proto", "google.protobuf.Timestamp"));
            }
            SqlType::Decimal { .. } => {
                self.imports.insert("confluent/meta.proto");
                return Ok(self.imported("confluent/type/decimal.proto", "confluent.type.Decimal"));
            }
            SqlType::Array(item) => return self.type_name(item, indent, nested),
            SqlType::Map(key, value) => return self.define("Entry", &entry_fields(key, value), indent, nested),
            SqlType::Struct(fields) => return self.define("", fields, indent, nested),
        };
        Ok(match self.nullable {
            Some(Nullable::Wrapper) => {
                self.imported("google/protobuf/wrappers.proto", &format!("google.protobuf.{wrapper}Value"))
            }
            _ => plain.to_owned(),
        })
    }

    fn define(&mut self, suffix: &str, fields: &[Field], indent: &str, nested: &mut String) -> Result<String> {
        let name = self.next_name() + suffix;
        *nested += &self.message(&name, fields, indent)?;
        Ok(name)
    }

    fn imported(&mut self, path: &'static str, name: &str) -> String {
        self.imports.insert(path);
        name.to_owned()
    }
}
