//! Types as they are written, before the catalog says what custom names mean.

use freshet_types::{Field, SqlType};

use super::Ident;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum TypeName {
    /// Never an array, a map or a struct.
    Scalar(SqlType),
    Array(Box<TypeName>),
    Map(Box<TypeName>, Box<TypeName>),
    Struct(Vec<(Ident, TypeName)>),
    /// A name from `CREATE TYPE`.
    Custom(Ident),
}

pub(crate) const SCALAR_TYPES: [(&str, SqlType); 11] = [
    ("BOOLEAN", SqlType::Boolean),
    ("INT", SqlType::Int),
    ("INTEGER", SqlType::Int),
    ("BIGINT", SqlType::BigInt),
    ("DOUBLE", SqlType::Double),
    ("STRING", SqlType::String),
    ("VARCHAR", SqlType::String),
    ("BYTES", SqlType::Bytes),
    ("DATE", SqlType::Date),
    ("TIME", SqlType::Time),
    ("TIMESTAMP", SqlType::Timestamp),
];

/// Other databases' names. ksqlDB leaves them free, so a type from `CREATE TYPE` comes first.
fn standard_type(name: &str) -> Option<SqlType> {
    Some(match name {
        "BOOL" => SqlType::Boolean,
        "TINYINT" | "SMALLINT" | "INT2" | "INT4" => SqlType::Int,
        "INT8" => SqlType::BigInt,
        "FLOAT" | "REAL" | "FLOAT4" | "FLOAT8" => SqlType::Double,
        "TEXT" | "CHAR" | "CHARACTER" => SqlType::String,
        "BYTEA" | "BINARY" | "VARBINARY" => SqlType::Bytes,
        "TIMESTAMPTZ" => SqlType::Timestamp,
        _ => return None,
    })
}

impl TypeName {
    /// The type meant, where `custom` looks up the names made by `CREATE TYPE`.
    pub fn resolve(&self, custom: &dyn Fn(&str) -> Option<SqlType>) -> Result<SqlType> {
        Ok(match self {
            TypeName::Scalar(ty) => ty.clone(),
            TypeName::Array(element) => SqlType::array(element.resolve(custom)?),
            TypeName::Map(key, value) => SqlType::map(key.resolve(custom)?, value.resolve(custom)?),
            TypeName::Struct(fields) => {
                let mut resolved: Vec<Field> = Vec::new();
                for (field, ty) in fields {
                    if resolved.iter().any(|earlier| earlier.name == field.name) {
                        return Err(Error::at(field.span, format!("the struct has two fields named {}", field.name)));
                    }
                    resolved.push(Field::new(&field.name, ty.resolve(custom)?));
                }
                SqlType::Struct(resolved)
            }
            TypeName::Custom(Ident { name, span }) => {
                custom(name).or_else(|| standard_type(name)).ok_or_else(|| {
                    let error = Error::at(*span, format!("unknown type {name}"));
                    match name.as_str() {
                        "NUMERIC" => error.hint("write NUMERIC(precision, scale)"),
                        "LONG" => error.hint("use BIGINT"),

                        _ => error.suggest(name, SCALAR_TYPES.iter().map(|(name, _)| *name).chain(["DECIMAL"])),
                    }
                })?
            }
        })
    }
}

impl From<&SqlType> for TypeName {
    fn from(ty: &SqlType) -> TypeName {
        let boxed = |ty: &SqlType| Box::new(TypeName::from(ty));
        match ty {
            SqlType::Array(element) => TypeName::Array(boxed(element)),
            SqlType::Map(key, value) => TypeName::Map(boxed(key), boxed(value)),
            SqlType::Struct(fields) => {
                TypeName::Struct(fields.iter().map(|field| (Ident::new(&field.name), (&field.ty).into())).collect())
            }
            scalar => TypeName::Scalar(scalar.clone()),
        }
    }
}
