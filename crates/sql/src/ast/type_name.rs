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
            TypeName::Custom(Ident { name, span }) => custom(name).ok_or_else(|| {
                let error = Error::at(*span, format!("unknown type {name}"));
                match name.as_str() {
                    "FLOAT" | "REAL" => error.hint("use DOUBLE"),
                    "LONG" => error.hint("use BIGINT"),
                    "TEXT" | "CHAR" => error.hint("use STRING"),
                    _ => error.suggest(name, SCALAR_TYPES.iter().map(|(name, _)| *name).chain(["DECIMAL"])),
                }
            })?,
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
