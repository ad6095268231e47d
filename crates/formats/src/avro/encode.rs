//! Writes a row as Avro, by a plan made for one schema.

use freshet_types::{Arena, SqlType, Value};
use serde_json::Value as Json;

use super::model::{Length, Member, Node, Scalar, pair_members, union_fields};
use crate::binary::{Result, write_zigzag};
use crate::mapping::{Coercion, check_all_paired, entry_fields, to_float, within};
use crate::{CodecError, Encoder, Layout, Presence};

const REQUIRED: &str = "it is NULL, and the schema requires a value";
/// Bounds the padding that a schema can ask for.
const MAX_FIXED_DECIMAL: usize = 4096;

pub(crate) struct AvroEncoder {
    root: Step,
    unwrapped: bool,
    /// For values that change type on their way out.
    scratch: Arena,
}

enum Step {
    Scalar(Scalar, Coercion),
    /// A TIME or TIMESTAMP, multiplied by this.
    FineTime(i64),
    Array(Box<Step>),
    Map(Box<Step>),
    Record(Vec<FieldStep>),
    /// The branch for null, and the one for other values.
    Union {
        null: Option<i64>,
        branch: i64,
        step: Box<Step>,
    },
    /// A struct with a field for each branch. The first that is set is written.
    Choice {
        null: Option<i64>,
        branches: Vec<(i64, usize, Step)>,
    },
}

struct FieldStep {
    name: String,
    column: Option<(usize, Step)>,
    /// The bytes that stand for a missing value: a null if the field takes one, or else its default.
    fallback: Option<Vec<u8>>,
}

impl AvroEncoder {
    pub fn new(schema: &Node, layout: Layout) -> Result<AvroEncoder> {
        let unwrapped = layout.encoding.unwrapped;
        let ty = if unwrapped { layout.columns[0].ty.clone() } else { SqlType::Struct(layout.columns.to_vec()) };
        Ok(AvroEncoder { root: Step::new(schema, &ty)?, unwrapped, scratch: Arena::new() })
    }
}

impl Encoder for AvroEncoder {
    fn encode(&mut self, row: &[Value], out: &mut Vec<u8>) -> std::result::Result<Presence, CodecError> {
        let value = if self.unwrapped { row[0] } else { Value::Struct(row) };
        if value.is_null() {
            return Ok(Presence::Null);
        }
        self.scratch.reset();
        self.root.write(value, &self.scratch, out).map(|()| Presence::Row).map_err(CodecError::BadRecord)
    }
}

impl Step {
    fn new(node: &Node, ty: &SqlType) -> Result<Step> {
        let mismatch = || format!("cannot write {ty} as {}", node.describe());
        Ok(match (node, ty) {
            (Node::Cycle(_), _) => return Err("a recursive field can be read, but not written".to_owned()),
            (Node::Union(branches), _) => Step::union(branches, ty)?,
            (&Node::Scalar(Scalar::FineTime(units), _), SqlType::Time | SqlType::Timestamp) => Step::FineTime(units),
            (Node::Scalar(scalar, to), _) => {
                Step::Scalar(scalar.clone(), Coercion::between(ty, to).ok_or_else(mismatch)?)
            }
            (Node::Array(item) | Node::Map(item), SqlType::Array(ty)) => Step::Array(Box::new(Step::new(item, ty)?)),
            (Node::Array(entry) | Node::Map(entry), SqlType::Map(key, value)) => {
                Step::Map(Box::new(Step::new(entry, &SqlType::Struct(entry_fields(key, value)))?))
            }
            (Node::Record(members), SqlType::Struct(fields)) => {
                let slots = pair_members(members, fields);
                check_all_paired(slots.iter().flatten().copied(), fields)?;
                let field = |(member, slot): (&Member, Option<usize>)| {
                    let column = slot.map(|slot| Step::new(&member.node, &fields[slot].ty).map(|step| (slot, step)));
                    let column = column.transpose().map_err(|problem| within(&member.name, problem))?;
                    let null = || encode_default(&member.node, &Json::Null);
                    let default = || encode_default(&member.node, member.default.as_ref()?);
                    let fallback = if column.is_some() { null().or_else(default) } else { default().or_else(null) };
                    Ok(FieldStep { name: member.name.clone(), column, fallback })
                };
                Step::Record(members.iter().zip(slots).map(field).collect::<Result<_>>()?)
            }
            _ => return Err(mismatch()),
        })
    }

    fn union(branches: &[Member], ty: &SqlType) -> Result<Step> {
        let numbered = || (0..).zip(branches.iter().map(|branch| &branch.node));
        let null = numbered().find(|(_, node)| matches!(node, Node::Null)).map(|(index, _)| index);
        if let Some((fields, slots)) = union_fields(branches, ty) {
            check_all_paired(slots.iter().flatten().copied(), fields)?;
            let paired = numbered().zip(slots).filter_map(|((index, node), slot)| Some((index, node, slot?)));
            let branches = paired.map(|(index, node, slot)| Ok((index, slot, Step::new(node, &fields[slot].ty)?)));
            return Ok(Step::Choice { null, branches: branches.collect::<Result<_>>()? });
        }
        let mut candidates: Vec<_> = numbered().filter(|(index, _)| Some(*index) != null).collect();
        candidates.sort_by_key(|(_, node)| node.sql_type().as_ref() != Some(ty));
        let steps = candidates
            .into_iter()
            .map(|(branch, node)| Ok(Step::Union { null, branch, step: Box::new(Step::new(node, ty)?) }));
        steps.reduce(Result::or).unwrap_or_else(|| Err(format!("cannot write {ty} as null")))
    }

    /// Optional scalars fill most records, so they are written without a call.
    #[inline(always)]
    fn write<'a>(&self, value: Value<'a>, scratch: &'a Arena, out: &mut Vec<u8>) -> Result<()> {
        let step = match self {
            _ if value.is_null() => return self.write_other(value, scratch, out),
            Step::Union { branch, step, .. } => {
                write_zigzag(*branch, out);
                step
            }
            _ => self,
        };
        match step {
            Step::Scalar(scalar, coercion) => write_scalar(scalar, coercion.apply(value, scratch)?, out),
            _ => step.write_other(value, scratch, out),
        }
    }

    fn write_other<'a>(&self, value: Value<'a>, scratch: &'a Arena, out: &mut Vec<u8>) -> Result<()> {
        match (self, value) {
            (Step::Union { null: Some(null), .. } | Step::Choice { null: Some(null), .. }, Value::Null) => {
                write_zigzag(*null, out)
            }
            (_, Value::Null) => return Err(REQUIRED.to_owned()),
            (Step::Union { .. } | Step::Scalar(..), _) => self.write(value, scratch, out)?,
            (Step::FineTime(units), Value::Time(millis)) => write_zigzag(i64::from(millis) * units, out),
            (Step::FineTime(units), Value::Timestamp(millis)) => {
                write_zigzag(millis.checked_mul(*units).ok_or("the time is out of the schema's range")?, out);
            }
            (Step::Array(item), Value::Array(items)) => {
                write_block(items, out, |value, out| item.write(*value, scratch, out))?
            }
            (Step::Map(entry), Value::Map(entries)) => {
                write_block(entries, out, |&(key, value), out| {
                    entry.write(Value::Struct(&[key, value]), scratch, out)
                })?;
            }
            (Step::Record(fields), Value::Struct(values)) => {
                for field in fields {
                    let written = match (&field.column, &field.fallback) {
                        (Some((slot, step)), _) if !values[*slot].is_null() => step.write(values[*slot], scratch, out),
                        (_, Some(fallback)) => {
                            out.extend_from_slice(fallback);
                            Ok(())
                        }
                        (_, None) => Err(REQUIRED.to_owned()),
                    };
                    written.map_err(|problem| within(&field.name, problem))?;
                }
            }
            (Step::Choice { branches, .. }, Value::Struct(values)) => {
                let Some((branch, slot, step)) = branches.iter().find(|(_, slot, _)| !values[*slot].is_null()) else {
                    return self.write(Value::Null, scratch, out);
                };
                write_zigzag(*branch, out);
                step.write(values[*slot], scratch, out)?;
            }
            _ => return Err(format!("{value:?} is not of the column's type")),
        }
        Ok(())
    }
}

fn write_block<T>(items: &[T], out: &mut Vec<u8>, mut write: impl FnMut(&T, &mut Vec<u8>) -> Result<()>) -> Result<()> {
    if !items.is_empty() {
        write_zigzag(items.len() as i64, out);
        items.iter().try_for_each(|item| write(item, out))?;
    }
    out.push(0);
    Ok(())
}

#[inline(always)]
fn write_scalar(scalar: &Scalar, value: Value, out: &mut Vec<u8>) -> Result<()> {
    match (scalar, value) {
        (_, Value::Boolean(value)) => out.push(value.into()),
        (_, Value::Int(number) | Value::Date(number) | Value::Time(number)) => write_zigzag(number.into(), out),
        (_, Value::BigInt(number) | Value::Timestamp(number)) => write_zigzag(number, out),
        (Scalar::Float, Value::Double(number)) => out.extend(to_float(number)?.to_le_bytes()),
        (_, Value::Double(number)) => out.extend(number.to_le_bytes()),
        (Scalar::Enum(symbols), Value::String(text)) => {
            let index = symbols.iter().position(|symbol| symbol == text);
            write_zigzag(index.ok_or_else(|| format!("'{text}' is not one of {}", symbols.join(", ")))? as i64, out);
        }
        (_, Value::String(text)) => write_bytes(text.as_bytes(), Length::Prefixed, out)?,
        (Scalar::Bytes(length), Value::Bytes(bytes)) => write_bytes(bytes, *length, out)?,
        (Scalar::Decimal(length, _), Value::Decimal(number)) => number.with_be_bytes(|bytes| match *length {
            Length::Fixed(size) if (bytes.len()..=MAX_FIXED_DECIMAL).contains(&size) => {
                let sign = if bytes[0] < 0x80 { 0 } else { 0xFF };
                out.extend(std::iter::repeat_n(sign, size - bytes.len()).chain(bytes.iter().copied()));
                Ok(())
            }
            length => write_bytes(bytes, length, out),
        })?,
        _ => return Err(format!("{value:?} is not of the column's type")),
    }
    Ok(())
}

#[inline]
fn write_bytes(bytes: &[u8], length: Length, out: &mut Vec<u8>) -> Result<()> {
    match length {
        Length::Prefixed => write_zigzag(bytes.len() as i64, out),
        Length::Fixed(size) if size != bytes.len() => return Err(format!("it has {} bytes, not {size}", bytes.len())),
        Length::Fixed(_) | Length::Rest => {}
    }
    out.extend_from_slice(bytes);
    Ok(())
}

/// The bytes of a default, which a schema gives as JSON. `None` if it does not fit `node`.
fn encode_default(node: &Node, json: &Json) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    let append = |node: &Node, json: &Json, out: &mut Vec<u8>| {
        encode_default(node, json).map(|bytes| out.extend(bytes)).ok_or_else(String::new)
    };
    match (node, json) {
        (Node::Null, Json::Null) => {}
        (Node::Union(branches), _) => {
            let (index, bytes) =
                (0..).zip(branches).find_map(|(index, branch)| Some((index, encode_default(&branch.node, json)?)))?;
            write_zigzag(index, &mut out);
            out.extend(bytes);
        }
        (Node::Scalar(Scalar::Bytes(length) | Scalar::Decimal(length, _), _), Json::String(text)) => {
            write_bytes(&text.chars().map(|c| c as u8).collect::<Vec<_>>(), *length, &mut out).ok()?;
        }
        (Node::Scalar(scalar, _), _) => {
            let value = match scalar {
                Scalar::Boolean => Value::Boolean(json.as_bool()?),
                Scalar::Int | Scalar::Long | Scalar::FineTime(_) => Value::BigInt(json.as_i64()?),
                Scalar::Float | Scalar::Double => Value::Double(json.as_f64()?),
                _ => Value::String(json.as_str()?),
            };
            write_scalar(scalar, value, &mut out).ok()?;
        }
        (Node::Array(item) | Node::Map(item), Json::Array(items)) => {
            write_block(items, &mut out, |json, out| append(item, json, out)).ok()?
        }
        (Node::Map(entry), Json::Object(entries)) => {
            let entries = entries.iter().map(|(key, value)| serde_json::json!({"key": key, "value": value}));
            write_block(&entries.collect::<Vec<_>>(), &mut out, |json, out| append(entry, json, out)).ok()?;
        }
        (Node::Record(members), Json::Object(fields)) => {
            for member in members {
                append(&member.node, fields.get(&member.name).or(member.default.as_ref())?, &mut out).ok()?;
            }
        }
        _ => return None,
    }
    Some(out)
}
