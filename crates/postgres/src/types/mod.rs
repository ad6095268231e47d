//! Postgres's types, and which of them each of Freshet's is.

pub(crate) mod binary;
pub(crate) mod literal;
pub(crate) mod text;

use freshet_types::SqlType;

/// The types that a result has, and the further ones that a parameter may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    Bool,
    Bytea,
    Char,
    Name,
    Int8,
    Int2,
    Int4,
    Text,
    Oid,
    Json,
    Float4,
    Float8,
    Bpchar,
    Varchar,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Numeric,
    Uuid,
    Jsonb,
}

/// As in PostgreSQL's `pg_type`.
pub(crate) struct Definition {
    pub base: Base,
    pub oid: u32,
    pub array_oid: u32,
    pub name: &'static str,
    pub standard_name: &'static str,
    /// In bytes, or -1.
    pub size: i16,
}

/// In the order of [`Base`].
pub(crate) static DEFINITIONS: [Definition; 21] = {
    const fn of(base: Base, [oid, array_oid]: [u32; 2], size: i16, names: [&'static str; 2]) -> Definition {
        Definition { base, oid, array_oid, name: names[0], standard_name: names[1], size }
    }
    [
        of(Base::Bool, [16, 1000], 1, ["bool", "boolean"]),
        of(Base::Bytea, [17, 1001], -1, ["bytea", "bytea"]),
        of(Base::Char, [18, 1002], 1, ["char", "\"char\""]),
        of(Base::Name, [19, 1003], 64, ["name", "name"]),
        of(Base::Int8, [20, 1016], 8, ["int8", "bigint"]),
        of(Base::Int2, [21, 1005], 2, ["int2", "smallint"]),
        of(Base::Int4, [23, 1007], 4, ["int4", "integer"]),
        of(Base::Text, [25, 1009], -1, ["text", "text"]),
        of(Base::Oid, [26, 1028], 4, ["oid", "oid"]),
        of(Base::Json, [114, 199], -1, ["json", "json"]),
        of(Base::Float4, [700, 1021], 4, ["float4", "real"]),
        of(Base::Float8, [701, 1022], 8, ["float8", "double precision"]),
        of(Base::Bpchar, [1042, 1014], -1, ["bpchar", "character"]),
        of(Base::Varchar, [1043, 1015], -1, ["varchar", "character varying"]),
        of(Base::Date, [1082, 1182], 4, ["date", "date"]),
        of(Base::Time, [1083, 1183], 8, ["time", "time without time zone"]),
        of(Base::Timestamp, [1114, 1115], 8, ["timestamp", "timestamp without time zone"]),
        of(Base::Timestamptz, [1184, 1185], 8, ["timestamptz", "timestamp with time zone"]),
        of(Base::Numeric, [1700, 1231], -1, ["numeric", "numeric"]),
        of(Base::Uuid, [2950, 2951], 16, ["uuid", "uuid"]),
        of(Base::Jsonb, [3802, 3807], -1, ["jsonb", "jsonb"]),
    ]
};

/// For a number whose digits are not known before it comes. Its value keeps its own scale.
pub(crate) const ANY_DECIMAL: SqlType = SqlType::Decimal { precision: 38, scale: 9 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PgType {
    pub base: Base,
    pub is_array: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Binary,
}

impl Base {
    pub fn definition(self) -> &'static Definition {
        &DEFINITIONS[self as usize]
    }

    /// Its values are text, which may spell a value of any type.
    pub fn is_text(self) -> bool {
        self.sql_type() == SqlType::String
    }

    fn sql_type(self) -> SqlType {
        match self {
            Base::Bool => SqlType::Boolean,
            Base::Bytea => SqlType::Bytes,
            Base::Int2 | Base::Int4 => SqlType::Int,
            Base::Int8 | Base::Oid => SqlType::BigInt,
            Base::Float4 | Base::Float8 => SqlType::Double,
            Base::Numeric => ANY_DECIMAL,
            Base::Date => SqlType::Date,
            Base::Time => SqlType::Time,
            Base::Timestamp | Base::Timestamptz => SqlType::Timestamp,
            Base::Char | Base::Name | Base::Text | Base::Bpchar | Base::Varchar => SqlType::String,
            Base::Json | Base::Jsonb | Base::Uuid => SqlType::String,
        }
    }
}

impl PgType {
    pub fn of(ty: &SqlType) -> PgType {
        let base = match ty {
            SqlType::Boolean => Base::Bool,
            SqlType::Int => Base::Int4,
            SqlType::BigInt => Base::Int8,
            SqlType::Double => Base::Float8,
            SqlType::Decimal { .. } => Base::Numeric,
            SqlType::String => Base::Text,
            SqlType::Bytes => Base::Bytea,
            SqlType::Date => Base::Date,
            SqlType::Time => Base::Time,
            // It is an instant. A driver would read one with no zone in its machine's own.
            SqlType::Timestamp => Base::Timestamptz,
            // Postgres's arrays of arrays must be rectangles.
            SqlType::Array(element) if !is_container(element) => {
                return PgType { is_array: true, ..PgType::of(element) };
            }
            SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_) => Base::Jsonb,
        };
        PgType { base, is_array: false }
    }

    pub fn with_oid(oid: u32) -> Option<PgType> {
        let found = DEFINITIONS.iter().find(|known| [known.oid, known.array_oid].contains(&oid))?;
        Some(PgType { base: found.base, is_array: found.array_oid == oid })
    }

    /// `name` is in lower case.
    pub fn named(name: &str) -> Option<PgType> {
        let (name, is_array) = name.strip_suffix("[]").map_or((name, false), |name| (name, true));
        let base = match name {
            "int" => Base::Int4,
            "double" | "float" => Base::Float8,
            "decimal" => Base::Numeric,
            "string" => Base::Text,
            "bytes" => Base::Bytea,
            _ => DEFINITIONS.iter().find(|known| [known.name, known.standard_name].contains(&name))?.base,
        };
        Some(PgType { base, is_array })
    }

    pub fn oid(self) -> u32 {
        if self.is_array { self.base.definition().array_oid } else { self.base.definition().oid }
    }

    pub fn size(self) -> i16 {
        if self.is_array { -1 } else { self.base.definition().size }
    }

    pub fn sql_type(self) -> SqlType {
        if self.is_array { SqlType::array(self.base.sql_type()) } else { self.base.sql_type() }
    }
}

/// Postgres's `atttypmod`, which holds a decimal's precision and scale.
pub(crate) fn modifier(ty: &SqlType) -> i32 {
    match *ty {
        SqlType::Decimal { precision, scale } if precision <= 1000 => (precision << 16 | scale) as i32 + 4,
        SqlType::Array(ref element) if !is_container(element) => modifier(element),
        _ => -1,
    }
}

pub(crate) fn is_container(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_))
}

impl Format {
    /// Of the column or parameter at `position`, by the codes of a `Bind`: none, one for all, or one for each.
    pub fn at(codes: &[i16], position: usize) -> Format {
        if codes.get(position).or(codes.first()) == Some(&1) { Format::Binary } else { Format::Text }
    }
}
