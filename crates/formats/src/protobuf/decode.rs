//! Reads Protobuf straight into a row, by a plan made for one message type and one list of columns.

use freshet_types::{Arena, ArenaVec, Decimal, Field, SqlType, Value, calendar, text};
use prost_reflect::{DynamicMessage, MessageDescriptor, SerializeOptions};

use super::model::{Count, DELIMITED, EIGHT_BYTES, FOUR_BYTES, Item, Member, Message, Place, Scalar, VARINT};
use crate::binary::{Result, read_varint, read_zigzag, take, take_array};
use crate::mapping::{Coercion, entry_fields, map_of, narrow, read_decimal, within};
use crate::scalar_text::utf8;
use crate::{CodecError, Decoder, Presence};

/// Field numbers below this are found by index, and the others by search.
const DENSE_NUMBERS: u32 = 256;

pub(crate) struct ProtobufDecoder(Plan);

struct Plan {
    width: usize,
    /// Sorted by number.
    fields: Vec<FieldStep>,
    /// The position in `fields` of each low field number.
    positions: Vec<Option<u8>>,
    /// How many of `fields` are gathered before they are built.
    lists: usize,
    /// How many [`Held`]s a record needs.
    held: usize,
}

struct FieldStep {
    name: String,
    number: u32,
    wire_type: u64,
    count: Count,
    is_message: bool,
    /// `None` for a column that is only checked.
    place: Option<Place>,
    /// Which list gathers the items, if there can be several.
    list: Option<usize>,
    /// Which [`Held`] takes it. The members of a `oneof` share one.
    held: Option<usize>,
    step: Step,
}

/// A field that is read at the end, since more may follow: the parts of a message merge, and of a `oneof` the last
/// member stands.
struct Held<'p, 'a> {
    field: Option<&'p FieldStep>,
    /// A message's contents, or a scalar's value as it is on the wire.
    bytes: &'a [u8],
    /// Takes the place of `bytes` once a message has come in parts.
    joined: Option<ArenaVec<'a, u8>>,
}

enum Step {
    Scalar(Scalar, Coercion),
    Message(Plan),
    /// Gives JSON text.
    Json(MessageDescriptor),
    Mismatch(String),
    Ignore,
}

impl ProtobufDecoder {
    pub fn new(writer: &Message, columns: &[Field], wanted: &[bool]) -> ProtobufDecoder {
        ProtobufDecoder(Plan::new(writer, columns, wanted))
    }
}

impl Decoder for ProtobufDecoder {
    fn decode<'a>(
        &mut self,
        bytes: &'a [u8],
        arena: &'a Arena,
        row: &mut [Value<'a>],
    ) -> std::result::Result<Presence, CodecError> {
        self.0.read(bytes, arena, row).map(|()| Presence::Row).map_err(CodecError::BadRecord)
    }
}

impl Plan {
    fn new(message: &Message, columns: &[Field], wanted: &[bool]) -> Plan {
        let (mut fields, mut lists, mut holders) = (Vec::new(), 0, Vec::new());
        for (member, found) in message.members.iter().zip(message.places(columns)) {
            let (step, count) = found.map_or((Step::Ignore, Count::Optional), |(_, ty)| Step::of_member(member, ty));
            let is_list = matches!(count, Count::Repeated { .. } | Count::Map);
            let place = found.map(|(place, _)| place).filter(|place| wanted[place.column]);
            // A member of a `oneof` displaces the others, whether or not it has a column.
            if place.is_none() && !is_list && !step.can_refuse() && member.oneof.is_none() {
                continue;
            }
            let wire_type = if let Item::Scalar(scalar, _) = &member.item { scalar.wire_type() } else { DELIMITED };
            let list = (is_list && place.is_some()).then_some(lists);
            lists += usize::from(list.is_some());
            let is_message = member.item.is_message();
            let held = (!is_list && (is_message || member.oneof.is_some())).then(|| {
                let shared = holders.iter().position(|&oneof| oneof == &member.oneof && member.oneof.is_some());
                shared.unwrap_or_else(|| {
                    holders.push(&member.oneof);
                    holders.len() - 1
                })
            });
            fields.push(FieldStep {
                name: member.name.clone(),
                number: member.number,
                wire_type,
                count,
                is_message,
                place,
                list,
                held,
                step,
            });
        }
        fields.sort_by_key(|field| field.number);
        let highest = fields.iter().map(|field| field.number).filter(|&number| number < DENSE_NUMBERS).max();
        let position = |number| fields.iter().position(|field| field.number == number).map(|position| position as u8);
        let positions = (0..=highest.unwrap_or(0)).map(position).collect();
        Plan { width: columns.len(), fields, positions, lists, held: holders.len() }
    }

    #[inline]
    fn field(&self, number: u64) -> Option<&FieldStep> {
        let position = match self.positions.get(number as usize) {
            Some(position) => usize::from((*position)?),
            None => self.fields.binary_search_by_key(&number, |field| field.number.into()).ok()?,
        };
        Some(&self.fields[position])
    }

    fn read<'a>(&self, mut input: &'a [u8], arena: &'a Arena, slots: &mut [Value<'a>]) -> Result<()> {
        let lists = arena.alloc_slice_fill_with(self.lists, |_| ArenaVec::new_in(arena));
        let held = arena.alloc_slice_fill_with(self.held, |_| Held { field: None, bytes: &[], joined: None });
        while !input.is_empty() {
            let (number, wire_type) = read_tag(&mut input)?;
            let Some(field) = self.field(number) else {
                skip(wire_type, &mut input)?;
                continue;
            };
            let mut read_item = |input: &mut &'a [u8]| {
                let value = field.step.read(input, arena).map_err(|problem| within(&field.name, problem))?;
                match field.list {
                    Some(list) => lists[list].push(value),
                    None => field.store(value, arena, slots),
                }
                Ok::<(), String>(())
            };
            if wire_type == field.wire_type {
                match field.held {
                    Some(at) => {
                        held[at].take_in(field, &mut input, arena).map_err(|cause| within(&field.name, cause))?
                    }
                    None => read_item(&mut input)?,
                }
            } else if wire_type == DELIMITED && matches!(field.count, Count::Repeated { .. }) {
                let mut packed = delimited(&mut input)?;
                while !packed.is_empty() {
                    read_item(&mut packed)?;
                }
            } else {
                // Protobuf's own parsers take a field of the wrong wire type for an unknown one.
                skip(wire_type, &mut input)?;
            }
        }
        for Held { field, bytes, joined } in held {
            let Some(field) = field else { continue };
            let mut bytes = joined.take().map_or(*bytes, ArenaVec::into_bump_slice);
            let value = if field.is_message {
                field.step.read_message(bytes, arena)
            } else {
                field.step.read(&mut bytes, arena)
            };
            field.store(value.map_err(|problem| within(&field.name, problem))?, arena, slots);
        }
        for field in &self.fields {
            let Some(Place { column, .. }) = field.place else { continue };
            match (field.count, field.list) {
                (Count::Map, Some(list)) => slots[column] = map_of(&lists[list], arena),
                (_, Some(list)) => {
                    slots[column] =
                        Value::Array(std::mem::replace(&mut lists[list], ArenaVec::new_in(arena)).into_bump_slice())
                }
                (Count::Implicit, _) if slots[column].is_null() => {
                    slots[column] = field.step.read(&mut ZERO.as_slice(), arena)?
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl FieldStep {
    #[inline]
    fn store<'a>(&self, value: Value<'a>, arena: &'a Arena, slots: &mut [Value<'a>]) {
        match self.place {
            Some(Place { column, choice: None }) => slots[column] = value,
            Some(Place { column, choice: Some((choice, width)) }) => {
                let choices = arena.alloc_slice_fill_copy(width, Value::Null);
                choices[choice] = value;
                slots[column] = Value::Struct(choices);
            }
            None => {}
        }
    }
}

impl<'p, 'a> Held<'p, 'a> {
    #[inline]
    fn take_in(&mut self, field: &'p FieldStep, input: &mut &'a [u8], arena: &'a Arena) -> Result<()> {
        let mut bytes = *input;
        if field.is_message {
            bytes = delimited(input)?;
        } else {
            skip(field.wire_type, input)?;
        }
        if field.is_message && self.field.is_some_and(|earlier| earlier.number == field.number) {
            let first = self.bytes.iter().copied();
            self.joined.get_or_insert_with(|| ArenaVec::from_iter_in(first, arena)).extend_from_slice(bytes);
        } else {
            *self = Held { field: Some(field), bytes, joined: None };
        }
        Ok(())
    }
}

/// Reads as the default of any type.
static ZERO: [u8; 8] = [0; 8];

impl Step {
    fn of_member(member: &Member, ty: &SqlType) -> (Step, Count) {
        let step = match (member.count, ty) {
            (Count::Implicit | Count::Optional, _) => Step::new(&member.item, ty).map(|step| {
                // An absent field is NULL if its default does not fit the column, as an empty string fits no date.
                let default_fits = step.read(&mut ZERO.as_slice(), &Arena::new()).is_ok();
                (step, if default_fits { member.count } else { Count::Optional })
            }),
            (Count::Repeated { .. } | Count::Map, SqlType::Array(ty)) => {
                Step::new(&member.item, ty).map(|step| (step, Count::Repeated { packed: false }))
            }
            (Count::Map, SqlType::Map(key, value)) => {
                Step::new(&member.item, &SqlType::Struct(entry_fields(key, value))).map(|step| (step, Count::Map))
            }
            _ => None,
        };
        step.unwrap_or_else(|| (Step::Mismatch(format!("cannot read {} as {ty}", member.sql_type())), Count::Optional))
    }

    fn new(item: &Item, ty: &SqlType) -> Option<Step> {
        match (item, ty) {
            (Item::Scalar(scalar, from), _) => {
                let coercion = Coercion::for_reading(from, ty)?;
                // The upper half of such numbers come as decimals, which a BIGINT must refuse.
                let is_checked = coercion == Coercion::Keep && scalar.is_unsigned_64();
                Some(Step::Scalar(scalar.clone(), if is_checked { Coercion::BigInt } else { coercion }))
            }
            (Item::Message(Message { descriptor, .. }) | Item::Recursive(descriptor), SqlType::String) => {
                Some(Step::Json(descriptor.clone()))
            }
            (Item::Recursive(descriptor), SqlType::Struct(_)) => {
                Step::new(&Item::Message(Message::new(descriptor).ok()?), ty)
            }
            (Item::Message(message), SqlType::Struct(fields)) => {
                Some(Step::Message(Plan::new(message, fields, &vec![true; fields.len()])))
            }
            _ => None,
        }
    }

    /// Whether it can refuse bytes that skipping accepts. Such a step runs even when its column is not wanted.
    fn can_refuse(&self) -> bool {
        match self {
            Step::Scalar(Scalar::Bytes, _) | Step::Ignore => false,
            Step::Scalar(Scalar::Int32 | Scalar::Uint32 | Scalar::Sint32, _) => true,
            Step::Scalar(scalar, coercion) => scalar.wire_type() == DELIMITED || coercion.can_fail(),
            Step::Message(_) | Step::Json(_) | Step::Mismatch(_) => true,
        }
    }

    #[inline]
    fn read<'a>(&self, input: &mut &'a [u8], arena: &'a Arena) -> Result<Value<'a>> {
        match self {
            Step::Scalar(scalar, coercion) => coercion.apply(read_scalar(scalar, input, arena)?, arena),
            Step::Message(_) | Step::Json(_) => self.read_message(delimited(input)?, arena),
            Step::Mismatch(problem) => Err(problem.clone()),
            Step::Ignore => Ok(Value::Null),
        }
    }

    fn read_message<'a>(&self, contents: &'a [u8], arena: &'a Arena) -> Result<Value<'a>> {
        match self {
            Step::Scalar(scalar, coercion) => coercion.apply(read_well_known(scalar, contents, arena)?, arena),
            Step::Message(plan) => {
                let fields = arena.alloc_slice_fill_copy(plan.width, Value::Null);
                plan.read(contents, arena, fields)?;
                Ok(Value::Struct(fields))
            }
            Step::Json(descriptor) => Ok(Value::String(arena.alloc_str(&as_json(descriptor, contents)?))),
            Step::Mismatch(problem) => Err(problem.clone()),
            Step::Ignore => Ok(Value::Null),
        }
    }
}

#[inline]
fn read_scalar<'a>(scalar: &Scalar, input: &mut &'a [u8], arena: &'a Arena) -> Result<Value<'a>> {
    Ok(match scalar {
        Scalar::Bool => Value::Boolean(read_varint(input)? != 0),
        Scalar::Int32 => Value::Int(narrow(read_varint(input)?.cast_signed())?),
        Scalar::Int64 => Value::BigInt(read_varint(input)?.cast_signed()),
        Scalar::Uint32 => Value::BigInt(narrow::<u32>(read_varint(input)?.cast_signed())?.into()),
        Scalar::Uint64 => unsigned(read_varint(input)?, arena),
        Scalar::Sint32 => Value::Int(narrow(read_zigzag(input)?)?),
        Scalar::Sint64 => Value::BigInt(read_zigzag(input)?),
        Scalar::Fixed32 => Value::BigInt(u32::from_le_bytes(take_array(input)?).into()),
        Scalar::Sfixed32 => Value::Int(i32::from_le_bytes(take_array(input)?)),
        Scalar::Fixed64 => unsigned(u64::from_le_bytes(take_array(input)?), arena),
        Scalar::Sfixed64 => Value::BigInt(i64::from_le_bytes(take_array(input)?)),
        Scalar::Float => Value::Double(f32::from_le_bytes(take_array(input)?).into()),
        Scalar::Double => Value::Double(f64::from_le_bytes(take_array(input)?)),
        Scalar::String => Value::String(utf8(delimited(input)?)?),
        Scalar::Bytes => Value::Bytes(delimited(input)?),
        Scalar::Enum(values) => {
            let number = read_varint(input)? as i32;
            match values.iter().find(|(known, _)| *known == number) {
                Some((_, name)) => Value::String(arena.alloc_str(name)),
                None => Coercion::Text.apply(Value::Int(number), arena)?,
            }
        }
        _ => read_well_known(scalar, delimited(input)?, arena)?,
    })
}

#[inline]
fn unsigned(number: u64, arena: &Arena) -> Value<'_> {
    number.try_into().map_or_else(|_| Value::Decimal(Decimal::from_i128(number.into(), 0, arena)), Value::BigInt)
}

/// Protobuf's own JSON, with the schema's field names. Sorted, so that equal messages are equal text.
fn as_json(descriptor: &MessageDescriptor, contents: &[u8]) -> Result<String> {
    let message = DynamicMessage::decode(descriptor.clone(), contents).map_err(|error| error.to_string())?;
    let options =
        SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false).skip_default_fields(false);
    let mut json =
        message.serialize_with_options(serde_json::value::Serializer, &options).map_err(|error| error.to_string())?;
    json.sort_all_objects();
    Ok(json.to_string())
}

fn read_well_known<'a>(scalar: &Scalar, mut input: &'a [u8], arena: &'a Arena) -> Result<Value<'a>> {
    let first_type = match scalar {
        Scalar::Wrapper(inner) => inner.wire_type(),
        Scalar::Decimal => DELIMITED,
        _ => VARINT,
    };
    // The bytes from the first field's value on, and the numbers in the three fields after it.
    let (mut first, mut numbers) = (ZERO.as_slice(), [0i64; 3]);
    while !input.is_empty() {
        match read_tag(&mut input)? {
            (number @ 2..=4, VARINT) => numbers[number as usize - 2] = (read_varint(&mut input)? as i32).into(),
            (number, wire_type) => {
                if (number, wire_type) == (1, first_type) {
                    first = input;
                }
                skip(wire_type, &mut input)?;
            }
        }
    }
    let [second, third, fourth] = numbers;
    Ok(match scalar {
        Scalar::Wrapper(inner) => read_scalar(inner, &mut first, arena)?,
        Scalar::Decimal => read_decimal(delimited(&mut first)?, third, arena)?,
        Scalar::Date => {
            let year = read_varint(&mut first)? as i32;
            let days = calendar::days_of_date(year.into(), second, third).and_then(|days| days.try_into().ok());
            Value::Date(days.ok_or_else(|| format!("{year}-{second}-{third} is not a date"))?)
        }
        Scalar::TimeOfDay => {
            let hours = i64::from(read_varint(&mut first)? as i32);
            Value::Time(text::time_of_day(((hours * 60 + second) * 60 + third) * 1000 + fourth / 1_000_000)?)
        }
        _ => {
            let millis = i128::from(read_varint(&mut first)?.cast_signed()) * 1000 + i128::from(second / 1_000_000);
            Value::Timestamp(millis.try_into().map_err(|_| "the timestamp is out of range")?)
        }
    })
}

#[inline]
fn read_tag(input: &mut &[u8]) -> Result<(u64, u64)> {
    match read_varint(input)? {
        tag @ 8..=0xFFFF_FFFF => Ok((tag >> 3, tag & 7)),
        tag => Err(format!("{tag} is not a Protobuf field tag")),
    }
}

#[inline]
fn delimited<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = read_varint(input)?;
    take(input, length)
}

#[inline]
fn skip(wire_type: u64, input: &mut &[u8]) -> Result<()> {
    match wire_type {
        VARINT => read_varint(input).map(drop),
        EIGHT_BYTES => take(input, 8).map(drop),
        DELIMITED => delimited(input).map(drop),
        FOUR_BYTES => take(input, 4).map(drop),
        _ => Err(format!("{wire_type} is not a Protobuf wire type in use")),
    }
}
