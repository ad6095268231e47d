//! ksqlDB's data types.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Stored in the command topic: variants may be added, never renamed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SqlType {
    Boolean,
    Int,
    BigInt,
    Double,
    Decimal { precision: u32, scale: u32 },
    String,
    Bytes,
    Date,
    Time,
    Timestamp,
    Array(Box<SqlType>),
    Map(Box<SqlType>, Box<SqlType>),
    Struct(Vec<Field>),
}

/// A column of a row, or a field of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: SqlType,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: SqlType) -> Field {
        Field { name: name.into(), ty }
    }
}

impl SqlType {
    pub fn array(element: SqlType) -> SqlType {
        SqlType::Array(Box::new(element))
    }

    pub fn map(key: SqlType, value: SqlType) -> SqlType {
        SqlType::Map(Box::new(key), Box::new(value))
    }

    /// The name without parameters, as ksqlDB's REST API gives it.
    pub fn base_name(&self) -> &'static str {
        match self {
            SqlType::Boolean => "BOOLEAN",
            SqlType::Int => "INTEGER",
            SqlType::BigInt => "BIGINT",
            SqlType::Double => "DOUBLE",
            SqlType::Decimal { .. } => "DECIMAL",
            SqlType::String => "STRING",
            SqlType::Bytes => "BYTES",
            SqlType::Date => "DATE",
            SqlType::Time => "TIME",
            SqlType::Timestamp => "TIMESTAMP",
            SqlType::Array(_) => "ARRAY",
            SqlType::Map(..) => "MAP",
            SqlType::Struct(_) => "STRUCT",
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, SqlType::Int | SqlType::BigInt | SqlType::Double | SqlType::Decimal { .. })
    }

    /// Maps have no order, and equal ones may list their entries differently.
    pub fn contains_map(&self) -> bool {
        self.contains(&|ty| matches!(ty, SqlType::Map(..)))
    }

    /// Whether `test` holds for this type or one nested in it.
    pub fn contains(&self, test: &impl Fn(&SqlType) -> bool) -> bool {
        test(self)
            || match self {
                SqlType::Array(element) => element.contains(test),
                SqlType::Map(key, value) => key.contains(test) || value.contains(test),
                SqlType::Struct(fields) => fields.iter().any(|field| field.ty.contains(test)),
                _ => false,
            }
    }
}

/// SQL that parses back to the same type, spelled as in ksqlDB's schema strings.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SqlType::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            SqlType::Array(element) => write!(f, "ARRAY<{element}>"),
            SqlType::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            SqlType::Struct(fields) => {
                let fields: Vec<String> = fields.iter().map(Field::to_string).collect();
                write!(f, "STRUCT<{}>", fields.join(", "))
            }
            _ => f.write_str(self.base_name()),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.name.replace('`', "``"), self.ty)
    }
}
