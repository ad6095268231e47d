//! Writes a row as Protobuf, by a plan made for one message type.

use freshet_types::{Arena, Field, SqlType, Value, calendar, text};

use super::model::{Count, DELIMITED, EIGHT_BYTES, FOUR_BYTES, Item, Member, Message, Place, Scalar, VARINT};
use crate::binary::{Result, write_varint, write_zigzag};
use crate::mapping::{Coercion, check_all_paired, entry_fields, to_float, within};
use crate::{CodecError, Encoder, Presence};

pub(crate) struct ProtobufEncoder {
    plan: Plan,
    /// For values that change type on their way out.
    scratch: Arena,
}

/// In order of field number, as Java writes them: equal keys must have equal bytes.
struct Plan(Vec<FieldStep>);

struct FieldStep {
    name: String,
    number: u64,
    count: Count,
    place: Place,
    step: Step,
}

enum Step {
    Scalar(Scalar, Coercion),
    /// A map's key, which is text in SQL, as the number or boolean that the schema asks for.
    Parsed(Scalar, SqlType),
    Message(Plan),
}

impl ProtobufEncoder {
    pub fn new(message: &Message, columns: &[Field]) -> Result<ProtobufEncoder> {
        Ok(ProtobufEncoder { plan: Plan::new(message, columns)?, scratch: Arena::new() })
    }
}

impl Encoder for ProtobufEncoder {
    fn encode(&mut self, row: &[Value], out: &mut Vec<u8>) -> std::result::Result<Presence, CodecError> {
        self.scratch.reset();
        self.plan.write(row, &self.scratch, out).map(|()| Presence::Row).map_err(CodecError::BadRecord)
    }
}

impl Plan {
    fn new(message: &Message, columns: &[Field]) -> Result<Plan> {
        let mut fields = Vec::new();
        for (member, found) in message.members.iter().zip(message.places(columns)) {
            let Some((place, ty)) = found else { continue };
            let step = Step::new(member, ty).map_err(|problem| within(&member.name, problem))?;
            fields.push(FieldStep {
                name: member.name.clone(),
                number: member.number.into(),
                count: member.count,
                place,
                step,
            });
        }
        check_all_paired(fields.iter().map(|field| field.place.column), columns)?;
        fields.sort_by_key(|field| field.number);
        Ok(Plan(fields))
    }

    fn write<'a>(&self, values: &[Value<'a>], scratch: &'a Arena, out: &mut Vec<u8>) -> Result<()> {
        for field in &self.0 {
            let value = match (values[field.place.column], field.place.choice) {
                (Value::Struct(choices), Some((choice, _))) => choices[choice],
                (value, _) => value,
            };
            field.write(value, scratch, out).map_err(|problem| within(&field.name, problem))?;
        }
        Ok(())
    }
}

impl FieldStep {
    fn write<'a>(&self, value: Value<'a>, scratch: &'a Arena, out: &mut Vec<u8>) -> Result<()> {
        match (self.count, value) {
            (_, Value::Null | Value::Array([])) => Ok(()),
            (Count::Repeated { packed: true }, Value::Array(items)) => {
                write_tag(self.number, DELIMITED, out);
                write_delimited(out, |out| items.iter().try_for_each(|item| self.step.write(*item, scratch, out)))
            }
            (_, Value::Array(items)) => items.iter().try_for_each(|item| self.write_item(*item, scratch, out)),
            (_, Value::Map(entries)) => {
                entries.iter().try_for_each(|&(key, value)| self.write_item(Value::Struct(&[key, value]), scratch, out))
            }
            (Count::Implicit, _) => {
                write_unless_zero(self.number, self.step.wire_type(), out, |out| self.step.write(value, scratch, out))
            }
            _ => self.write_item(value, scratch, out),
        }
    }

    fn write_item<'a>(&self, value: Value<'a>, scratch: &'a Arena, out: &mut Vec<u8>) -> Result<()> {
        write_tag(self.number, self.step.wire_type(), out);
        self.step.write(value, scratch, out)
    }
}

impl Step {
    fn new(member: &Member, ty: &SqlType) -> Result<Step> {
        let mismatch = || format!("cannot write {ty} as {}", member.sql_type());
        let item_type = match (member.count, ty) {
            (Count::Implicit | Count::Optional, _) => ty.clone(),
            (Count::Repeated { .. } | Count::Map, SqlType::Array(item)) => SqlType::clone(item),
            (Count::Map, SqlType::Map(key, value)) => SqlType::Struct(entry_fields(key, value)),
            _ => return Err(mismatch()),
        };
        match (&member.item, &item_type) {
            (Item::Scalar(scalar, to @ (SqlType::Boolean | SqlType::Int | SqlType::BigInt)), SqlType::String)
                if member.name == "key" =>
            {
                Ok(Step::Parsed(scalar.clone(), to.clone()))
            }
            (Item::Scalar(scalar, to), from) => {
                Ok(Step::Scalar(scalar.clone(), Coercion::between(from, to).ok_or_else(mismatch)?))
            }
            (Item::Message(message), SqlType::Struct(fields)) => Plan::new(message, fields).map(Step::Message),
            (Item::Recursive(_), _) => Err("a recursive field can be read, but not written".to_owned()),
            _ => Err(mismatch()),
        }
    }

    fn wire_type(&self) -> u64 {
        match self {
            Step::Scalar(scalar, _) | Step::Parsed(scalar, _) => scalar.wire_type(),
            Step::Message(_) => DELIMITED,
        }
    }

    fn write<'a>(&self, value: Value<'a>, scratch: &'a Arena, out: &mut Vec<u8>) -> Result<()> {
        match (self, value) {
            (Step::Message(plan), Value::Struct(values)) => {
                write_delimited(out, |out| plan.write(values, scratch, out))
            }
            (Step::Parsed(scalar, ty), Value::String(text)) => write_scalar(scalar, parse_key(text, ty, scratch)?, out),
            // A list cannot hold a null, so it holds the type's default.
            (Step::Scalar(Scalar::Date, _), Value::Null) => write_scalar(&Scalar::Date, Value::Date(0), out),
            (Step::Scalar(scalar, coercion), _) if !value.is_null() => {
                write_scalar(scalar, coercion.apply(value, scratch)?, out)
            }
            _ => {
                let length = match self.wire_type() {
                    EIGHT_BYTES => 8,
                    FOUR_BYTES => 4,
                    _ => 1,
                };
                out.resize(out.len() + length, 0);
                Ok(())
            }
        }
    }
}

fn parse_key<'a>(key: &'a str, ty: &SqlType, scratch: &'a Arena) -> Result<Value<'a>> {
    let parsed = text::field(key, ty, scratch).and_then(|key| if key.is_null() { Err("it is blank") } else { Ok(key) });
    parsed.map_err(|reason| format!("cannot write {:?} as {ty}: {reason}", crate::error::excerpt(key)))
}

fn write_scalar(scalar: &Scalar, value: Value, out: &mut Vec<u8>) -> Result<()> {
    let unsigned = |number: i64| u32::try_from(number).map_err(|_| format!("{number} does not fit 32 unsigned bits"));
    match (scalar, value) {
        (Scalar::Wrapper(inner), _) => {
            write_delimited(out, |out| {
                write_unless_zero(1, inner.wire_type(), out, |out| write_scalar(inner, value, out))
            })?;
        }
        (_, Value::Boolean(value)) => out.push(value.into()),
        (Scalar::Sint32, Value::Int(number)) => write_zigzag(number.into(), out),
        (Scalar::Sfixed32, Value::Int(number)) => out.extend(number.to_le_bytes()),
        (_, Value::Int(number)) => write_varint(i64::from(number).cast_unsigned(), out),
        (Scalar::Uint32, Value::BigInt(number)) => write_varint(unsigned(number)?.into(), out),
        (Scalar::Fixed32, Value::BigInt(number)) => out.extend(unsigned(number)?.to_le_bytes()),
        (Scalar::Sint64, Value::BigInt(number)) => write_zigzag(number, out),
        (Scalar::Uint64 | Scalar::Fixed64, Value::BigInt(number @ ..0)) => {
            return Err(format!("{number} is negative, and the field is unsigned"));
        }
        (Scalar::Fixed64 | Scalar::Sfixed64, Value::BigInt(number)) => out.extend(number.to_le_bytes()),
        (_, Value::BigInt(number)) => write_varint(number.cast_unsigned(), out),
        (Scalar::Float, Value::Double(number)) => out.extend(to_float(number)?.to_le_bytes()),
        (_, Value::Double(number)) => out.extend(number.to_le_bytes()),
        (Scalar::Enum(values), Value::String(text)) => {
            let number =
                values.iter().find(|(_, name)| name == text).map(|(number, _)| *number).or_else(|| text.parse().ok());
            write_varint(
                i64::from(number.ok_or_else(|| format!("the enum has no value '{text}'"))?).cast_unsigned(),
                out,
            );
        }
        (_, Value::String(text)) => write_bytes(text.as_bytes(), out),
        (_, Value::Bytes(bytes)) => write_bytes(bytes, out),
        (_, Value::Decimal(number)) => write_delimited(out, |out| {
            write_tag(1, DELIMITED, out);
            number.with_be_bytes(|bytes| write_bytes(bytes, out));
            write_numbers(&[0, number.digits() as i64, number.scale().into()], out)
        })?,
        (_, Value::Date(days)) => {
            let (year, month, day) = calendar::civil_from_days(days.into());
            write_delimited(out, |out| write_numbers(&[year, month, day], out))?;
        }
        (_, Value::Time(millis)) => {
            let parts = [millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60, millis % 1000 * 1_000_000];
            write_delimited(out, |out| write_numbers(&parts.map(i64::from), out))?;
        }
        (_, Value::Timestamp(millis)) => {
            write_delimited(out, |out| {
                write_numbers(&[millis.div_euclid(1000), millis.rem_euclid(1000) * 1_000_000], out)
            })?;
        }
        _ => return Err(format!("{value:?} is not of the column's type")),
    }
    Ok(())
}

/// As fields 1, 2 and so on.
fn write_numbers(numbers: &[i64], out: &mut Vec<u8>) -> Result<()> {
    for (field, number) in (1..).zip(numbers).filter(|(_, number)| **number != 0) {
        write_tag(field, VARINT, out);
        write_varint(number.cast_unsigned(), out);
    }
    Ok(())
}

fn write_tag(number: u64, wire_type: u64, out: &mut Vec<u8>) {
    write_varint(number << 3 | wire_type, out);
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Every type's default is all zero bytes, and is left out.
fn write_unless_zero(
    number: u64,
    wire_type: u64,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let before_tag = out.len();
    write_tag(number, wire_type, out);
    let start = out.len();
    write(out)?;
    if out[start..].iter().all(|&byte| byte == 0) {
        out.truncate(before_tag);
    }
    Ok(())
}

/// Leaves one byte for the length, and moves the content in the rare case that it needs more.
fn write_delimited(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    out.push(0);
    let start = out.len();
    write(out)?;
    let (end, length) = (out.len(), out.len() - start);
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        out[start - 1] = length as u8 | 0x80;
        write_varint(length as u64 >> 7, out);
        let added = out.len() - end;
        out[start..].rotate_right(added);
    }
    Ok(())
}
