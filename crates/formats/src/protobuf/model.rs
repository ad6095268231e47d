//! A Protobuf message with its nested types expanded, and the columns that it stands for.

use freshet_types::{Field, SqlType};
use prost_reflect::{FieldDescriptor, Kind, MapKey, MessageDescriptor};

use crate::binary::Result;
use crate::mapping::{DEFAULT_PRECISION, Expansion, decimal_type, pair};

pub(super) const VARINT: u64 = 0;
pub(super) const EIGHT_BYTES: u64 = 1;
pub(super) const DELIMITED: u64 = 2;
pub(super) const FOUR_BYTES: u64 = 5;

const JSON_TYPES: [&str; 3] = ["google.protobuf.Struct", "google.protobuf.Value", "google.protobuf.ListValue"];

pub(crate) struct Message {
    /// In order of declaration.
    pub(super) members: Vec<Member>,
    pub(super) descriptor: MessageDescriptor,
}

pub(super) struct Member {
    pub name: String,
    pub number: u32,
    pub item: Item,
    pub count: Count,
    /// The name of the struct that holds the members of this one's `oneof`.
    pub oneof: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Count {
    /// A missing value is the type's zero, and a zero is not written.
    Implicit,
    Optional,
    Repeated {
        packed: bool,
    },
    Map,
}

pub(super) enum Item {
    /// With the type that is inferred for it.
    Scalar(Scalar, SqlType),
    Message(Message),
    /// A message that contains itself, as `google.protobuf.Struct` does. It is inferred as JSON text.
    Recursive(MessageDescriptor),
}

/// Whatever holds one SQL scalar, well-known messages included.
#[derive(Clone, PartialEq)]
pub(super) enum Scalar {
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Sfixed32,
    Fixed64,
    Sfixed64,
    Float,
    Double,
    String,
    Bytes,
    Enum(Vec<(i32, String)>),
    Wrapper(Box<Scalar>),
    Decimal,
    Date,
    TimeOfDay,
    Timestamp,
}

impl Scalar {
    pub fn wire_type(&self) -> u64 {
        use Scalar::*;
        match self {
            Bool | Int32 | Int64 | Uint32 | Uint64 | Sint32 | Sint64 | Enum(_) => VARINT,
            Fixed64 | Sfixed64 | Double => EIGHT_BYTES,
            Fixed32 | Sfixed32 | Float => FOUR_BYTES,
            String | Bytes | Wrapper(_) | Decimal | Date | TimeOfDay | Timestamp => DELIMITED,
        }
    }

    pub fn is_unsigned_64(&self) -> bool {
        match self {
            Scalar::Wrapper(inner) => inner.is_unsigned_64(),
            _ => matches!(self, Scalar::Uint64 | Scalar::Fixed64),
        }
    }

    fn is_message(&self) -> bool {
        use Scalar::*;
        matches!(self, Wrapper(_) | Decimal | Date | TimeOfDay | Timestamp)
    }
}

/// Where a member's value is in a row.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub column: usize,
    /// For a member of a `oneof` whose column is a struct: its field, and how many fields there are.
    pub choice: Option<(usize, usize)>,
}

impl Message {
    pub fn new(descriptor: &MessageDescriptor) -> Result<Message> {
        Message::expand(descriptor, &mut Expansion::default())
    }

    fn expand(descriptor: &MessageDescriptor, expansion: &mut Expansion) -> Result<Message> {
        expansion.enter(descriptor.full_name())?;
        let declared = descriptor.descriptor_proto().field.iter();
        let fields = declared.filter_map(|field| descriptor.get_field(field.number().cast_unsigned()));
        let members = fields.map(|field| Member::new(&field, expansion)).collect::<Result<_>>()?;
        expansion.leave();
        Ok(Message { members, descriptor: descriptor.clone() })
    }

    /// As in Kafka Connect, each `oneof` is a struct, and these come first.
    pub fn fields(&self) -> Vec<Field> {
        let (mut oneofs, mut plain) = (Vec::<Field>::new(), Vec::new());
        for member in &self.members {
            let field = Field::new(&member.name, member.sql_type());
            match (&member.oneof, oneofs.last_mut()) {
                (None, _) => plain.push(field),
                (Some(oneof), Some(Field { name, ty: SqlType::Struct(choices) })) if name == oneof => {
                    choices.push(field)
                }
                (Some(oneof), _) => oneofs.push(Field::new(oneof, SqlType::Struct(vec![field]))),
            }
        }
        oneofs.extend(plain);
        oneofs
    }

    /// The place and the type of each member that `columns` hold.
    pub(super) fn places<'a>(&self, columns: &'a [Field]) -> Vec<Option<(Place, &'a SqlType)>> {
        let names: Vec<_> = self.members.iter().map(|member| &member.name).collect();
        let place = |(index, direct): (usize, Option<usize>)| {
            let in_oneof = || {
                let column = pair(&[self.members[index].oneof.as_ref()?], columns)[0]?;
                let SqlType::Struct(choices) = &columns[column].ty else { return None };
                let choice = pair(&names, choices)[index]?;
                Some((Place { column, choice: Some((choice, choices.len())) }, &choices[choice].ty))
            };
            direct.map(|column| (Place { column, choice: None }, &columns[column].ty)).or_else(in_oneof)
        };
        pair(&names, columns).into_iter().enumerate().map(place).collect()
    }
}

impl Member {
    fn new(field: &FieldDescriptor, expansion: &mut Expansion) -> Result<Member> {
        expansion.count()?;
        if field.is_group() {
            return Err(format!("{} is a group, and only messages can be read", field.full_name()));
        }
        // Kafka Connect spells a map out as a repeated message.
        let is_entry = |message: &MessageDescriptor| {
            message.name().ends_with("Entry")
                && message.fields().map(|field| field.name().to_owned()).eq(["key", "value"])
        };
        let count = match field.is_list() {
            _ if field.is_map() => Count::Map,
            true if field.kind().as_message().is_some_and(is_entry) => Count::Map,
            true => Count::Repeated { packed: field.is_packed() },
            false if field.supports_presence() => Count::Optional,
            false => Count::Implicit,
        };
        let proto = field.field_descriptor_proto();
        let oneof = field.containing_oneof().filter(|_| !proto.proto3_optional());
        let oneof = oneof.map(|oneof| format!("{}_{}", oneof.name(), proto.oneof_index()));
        Ok(Member {
            name: field.name().to_owned(),
            number: field.number(),
            item: Item::new(field, expansion)?,
            count,
            oneof,
        })
    }

    pub fn sql_type(&self) -> SqlType {
        match (self.count, &self.item) {
            (Count::Map, Item::Message(entry)) => {
                let value = entry.members.iter().find(|member| member.name == "value");
                SqlType::map(SqlType::String, value.map_or(SqlType::String, Member::sql_type))
            }
            (Count::Repeated { .. }, item) => SqlType::array(item.sql_type()),
            (_, item) => item.sql_type(),
        }
    }
}

impl Item {
    pub fn is_message(&self) -> bool {
        match self {
            Item::Scalar(scalar, _) => scalar.is_message(),
            Item::Message(_) | Item::Recursive(_) => true,
        }
    }

    fn new(field: &FieldDescriptor, expansion: &mut Expansion) -> Result<Item> {
        let (scalar, ty) = match field.kind() {
            Kind::Bool => (Scalar::Bool, SqlType::Boolean),
            Kind::Int32 => (Scalar::Int32, SqlType::Int),
            Kind::Sint32 => (Scalar::Sint32, SqlType::Int),
            Kind::Sfixed32 => (Scalar::Sfixed32, SqlType::Int),
            Kind::Uint32 => (Scalar::Uint32, SqlType::BigInt),
            Kind::Fixed32 => (Scalar::Fixed32, SqlType::BigInt),
            Kind::Int64 => (Scalar::Int64, SqlType::BigInt),
            Kind::Uint64 => (Scalar::Uint64, SqlType::BigInt),
            Kind::Sint64 => (Scalar::Sint64, SqlType::BigInt),
            Kind::Fixed64 => (Scalar::Fixed64, SqlType::BigInt),
            Kind::Sfixed64 => (Scalar::Sfixed64, SqlType::BigInt),
            Kind::Float => (Scalar::Float, SqlType::Double),
            Kind::Double => (Scalar::Double, SqlType::Double),
            Kind::String => (Scalar::String, SqlType::String),
            Kind::Bytes => (Scalar::Bytes, SqlType::Bytes),
            Kind::Enum(values) => {
                let values = values.values().map(|value| (value.number(), value.name().to_owned()));
                (Scalar::Enum(values.collect()), SqlType::String)
            }
            Kind::Message(message) => match (message.full_name(), message.get_field(1)) {
                ("google.protobuf.Timestamp", _) => (Scalar::Timestamp, SqlType::Timestamp),
                (name, _) if JSON_TYPES.contains(&name) || expansion.is_within(name) => {
                    return Ok(Item::Recursive(message));
                }
                ("google.type.Date", _) => (Scalar::Date, SqlType::Date),
                ("google.type.TimeOfDay", _) => (Scalar::TimeOfDay, SqlType::Time),
                ("confluent.type.Decimal", _) => {
                    let precision = parameter(field, "precision").unwrap_or(DEFAULT_PRECISION.into());
                    (Scalar::Decimal, decimal_type(precision, parameter(field, "scale").unwrap_or(0))?)
                }
                (_, Some(value))
                    if message.parent_file().name() == "google/protobuf/wrappers.proto"
                        && value.kind().as_message().is_none() =>
                {
                    match Item::new(&value, expansion)? {
                        Item::Scalar(scalar, ty) => (Scalar::Wrapper(Box::new(scalar)), ty),
                        message => return Ok(message),
                    }
                }
                _ => return Message::expand(&message, expansion).map(Item::Message),
            },
        };
        Ok(Item::Scalar(scalar, ty))
    }

    pub fn sql_type(&self) -> SqlType {
        match self {
            Item::Scalar(_, ty) => ty.clone(),
            Item::Message(message) => SqlType::Struct(message.fields()),
            Item::Recursive(_) => SqlType::String,
        }
    }
}

/// A number among the `params` of the field's `confluent.field_meta` option.
fn parameter(field: &FieldDescriptor, name: &str) -> Option<u64> {
    let options = field.options();
    let (_, meta) = options.extensions().find(|(extension, _)| extension.full_name() == "confluent.field_meta")?;
    let params = meta.as_message()?.get_field_by_name("params")?;
    params.as_map()?.get(&MapKey::String(name.to_owned()))?.as_str()?.parse().ok()
}
