//! An Avro schema with its named types expanded, and the SQL type that it stands for.

use apache_avro::Schema;
use apache_avro::schema::{InnerDecimalSchema, NamesRef, RecordSchema, ResolvedSchema, UuidSchema};
use freshet_types::{Field, SqlType};
use serde_json::Value as Json;

use super::parse_schemas;
use crate::binary::Result;
use crate::mapping::{Expansion, decimal_type};
use crate::registry::Document;

#[derive(Clone, Debug)]
pub(crate) enum Node {
    Null,
    /// With the type that is inferred for it.
    Scalar(Scalar, SqlType),
    Array(Box<Node>),
    /// Holds a record of a key and a value: a map has the bytes of an array of those.
    Map(Box<Node>),
    Record(Vec<Member>),
    Union(Vec<Member>),
    /// A record within itself, by its position in [`Model::cycles`].
    Cycle(usize),
}

#[derive(Clone, Debug)]
pub(crate) enum Scalar {
    Boolean,
    Int,
    Long,
    /// A time finer than SQL's, with its units in a millisecond.
    FineTime(i64),
    Float,
    Double,
    String,
    Enum(Vec<String>),
    Bytes(Length),
    Decimal(Length, u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Length {
    Prefixed,
    Fixed(usize),
    /// Confluent's serializers write a record that is only `bytes` with no length.
    Rest,
}

/// A record's field, or a union's branch under the name that Kafka Connect gives it.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub name: String,
    pub node: Node,
    pub default: Option<Json>,
}

pub(crate) struct Model {
    pub root: Node,
    /// The records that contain themselves.
    pub cycles: Vec<Node>,
}

impl Model {
    pub fn parse(document: &Document) -> Result<Model> {
        let schemas = parse_schemas(document)?;
        let resolved =
            ResolvedSchema::new_with_schemata(schemas.iter().collect()).map_err(|error| error.to_string())?;
        let mut expander =
            Expander { names: resolved.get_names(), expansion: Expansion::default(), cycles: Vec::new() };
        let (mut root, mut cycles) = (expander.node(&schemas[schemas.len() - 1])?, Vec::new());
        while let Some(&record) = expander.cycles.get(cycles.len()) {
            cycles.push(expander.node(record)?);
        }
        if let Node::Scalar(
            Scalar::Bytes(length @ Length::Prefixed) | Scalar::Decimal(length @ Length::Prefixed, _),
            _,
        ) = &mut root
        {
            *length = Length::Rest;
        }
        Ok(Model { root, cycles })
    }
}

impl Node {
    /// `None` for what can only be null.
    pub fn sql_type(&self) -> Option<SqlType> {
        let fields = |members: &[Member]| -> Vec<Field> {
            members.iter().filter_map(|member| Some(Field::new(&member.name, member.node.sql_type()?))).collect()
        };
        Some(match self {
            Node::Null => return None,
            Node::Scalar(_, ty) => ty.clone(),
            Node::Array(item) => SqlType::array(item.sql_type()?),
            Node::Map(entry) => match entry.sql_type()? {
                SqlType::Struct(fields) if fields.len() == 2 => SqlType::map(SqlType::String, fields[1].ty.clone()),
                _ => return None,
            },
            Node::Record(members) => SqlType::Struct(fields(members)),
            Node::Cycle(_) => SqlType::String,
            Node::Union(branches) => match fields(branches) {
                mut fields if fields.len() < 2 => fields.pop()?.ty,
                fields => SqlType::Struct(fields),
            },
        })
    }

    pub fn describe(&self) -> String {
        self.sql_type().map_or_else(|| "null".to_owned(), |ty| ty.base_name().to_owned())
    }
}

/// The struct's fields, if `ty` stands for a union of several types as a struct with a field for each.
pub(super) fn union_fields<'a>(branches: &[Member], ty: &'a SqlType) -> Option<(&'a [Field], Vec<Option<usize>>)> {
    let SqlType::Struct(fields) = ty else { return None };
    let paired = pair_members(branches, fields);
    let is_choice = branches.iter().filter(|branch| !matches!(branch.node, Node::Null)).count() > 1;
    (is_choice && paired.iter().any(Option::is_some)).then_some((fields, paired))
}

pub(super) fn pair_members(members: &[Member], fields: &[Field]) -> Vec<Option<usize>> {
    crate::mapping::pair(&members.iter().map(|member| &member.name).collect::<Vec<_>>(), fields)
}

struct Expander<'a> {
    names: &'a NamesRef<'a>,
    expansion: Expansion,
    cycles: Vec<&'a Schema>,
}

impl Expander<'_> {
    fn node(&mut self, schema: &Schema) -> Result<Node> {
        self.expansion.count()?;
        let (scalar, ty) = match schema {
            Schema::Null => return Ok(Node::Null),
            Schema::Ref { name } => {
                let defined = *self.names.get(name).ok_or_else(|| format!("{name} is not defined"))?;
                if !self.expansion.is_within(name.as_ref()) {
                    return self.node(defined);
                }
                let known = self.cycles.iter().position(|known| known.name() == Some(name));
                return Ok(Node::Cycle(known.unwrap_or_else(|| {
                    self.cycles.push(defined);
                    self.cycles.len() - 1
                })));
            }
            Schema::Record(record) => return self.record(record),
            Schema::Array(array) => {
                let item = Box::new(self.node(&array.items)?);
                return Ok(if self.is_map_entry(&array.items) { Node::Map(item) } else { Node::Array(item) });
            }
            Schema::Map(map) => {
                let member = |name: &str, node| Member { name: name.to_owned(), node, default: None };
                let entry = vec![member("key", self.node(&Schema::String)?), member("value", self.node(&map.types)?)];
                return Ok(Node::Map(Box::new(Node::Record(entry))));
            }
            Schema::Union(union) => {
                let branch = |schema| {
                    let node = self.node(schema)?;
                    Ok(Member { name: branch_name(schema, &node), node, default: None })
                };
                return union.variants().iter().map(branch).collect::<Result<_>>().map(Node::Union);
            }
            Schema::Boolean => (Scalar::Boolean, SqlType::Boolean),
            Schema::Int => (Scalar::Int, SqlType::Int),
            Schema::Long | Schema::LocalTimestampMillis => (Scalar::Long, SqlType::BigInt),
            Schema::Float => (Scalar::Float, SqlType::Double),
            Schema::Double => (Scalar::Double, SqlType::Double),
            Schema::String | Schema::Uuid(UuidSchema::String) => (Scalar::String, SqlType::String),
            Schema::Enum(symbols) => (Scalar::Enum(symbols.symbols.clone()), SqlType::String),
            Schema::Bytes | Schema::BigDecimal | Schema::Uuid(UuidSchema::Bytes) => {
                (Scalar::Bytes(Length::Prefixed), SqlType::Bytes)
            }
            Schema::Fixed(fixed) | Schema::Duration(fixed) | Schema::Uuid(UuidSchema::Fixed(fixed)) => {
                (Scalar::Bytes(Length::Fixed(fixed.size)), SqlType::Bytes)
            }
            Schema::Decimal(decimal) => {
                let (precision, scale) = (usize::from(decimal.precision) as u64, decimal.scale as u64);
                let length = match &decimal.inner {
                    InnerDecimalSchema::Bytes => Length::Prefixed,
                    InnerDecimalSchema::Fixed(fixed) => Length::Fixed(fixed.size),
                };
                (Scalar::Decimal(length, scale as u32), decimal_type(precision, scale)?)
            }
            Schema::Date => (Scalar::Int, SqlType::Date),
            Schema::TimeMillis => (Scalar::Int, SqlType::Time),
            Schema::TimestampMillis => (Scalar::Long, SqlType::Timestamp),
            Schema::TimeMicros | Schema::TimestampMicros | Schema::LocalTimestampMicros => {
                (Scalar::FineTime(1000), SqlType::BigInt)
            }
            Schema::TimestampNanos | Schema::LocalTimestampNanos => (Scalar::FineTime(1_000_000), SqlType::BigInt),
        };
        Ok(Node::Scalar(scalar, ty))
    }

    fn record(&mut self, record: &RecordSchema) -> Result<Node> {
        self.expansion.enter(record.name.as_ref())?;
        let mut members = Vec::new();
        for field in &record.fields {
            members.push(Member {
                name: field.name.clone(),
                node: self.node(&field.schema)?,
                default: field.default.clone(),
            });
        }
        self.expansion.leave();
        Ok(Node::Record(members))
    }

    /// Kafka Connect writes a map whose keys may be null as an array of these.
    fn is_map_entry(&self, schema: &Schema) -> bool {
        match schema {
            Schema::Ref { name } => self.names.get(name).is_some_and(|schema| self.is_map_entry(schema)),
            Schema::Record(record) => {
                record.name.as_ref() == "io.confluent.connect.avro.MapEntry"
                    || record.attributes.get("connect.internal.type").is_some_and(|kind| kind == "MapEntry")
            }
            _ => false,
        }
    }
}

fn branch_name(schema: &Schema, node: &Node) -> String {
    let unnamed = match node {
        Node::Null => "null",
        Node::Scalar(Scalar::Boolean, _) => "boolean",
        Node::Scalar(Scalar::Int, _) => "int",
        Node::Scalar(Scalar::Long | Scalar::FineTime(_), _) => "long",
        Node::Scalar(Scalar::Float, _) => "float",
        Node::Scalar(Scalar::Double, _) => "double",
        Node::Scalar(Scalar::String | Scalar::Enum(_), _) => "string",
        Node::Scalar(Scalar::Bytes(_) | Scalar::Decimal(..), _) => "bytes",
        Node::Map(_) if matches!(schema, Schema::Map(_)) => "map",
        Node::Array(_) | Node::Map(_) => "array",
        Node::Record(_) | Node::Union(_) | Node::Cycle(_) => "record",
    };
    schema.name().map_or(unnamed, |name| name.name()).to_owned()
}
