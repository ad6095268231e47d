//! Reads Avro straight into a row, by a plan made for one writer schema and one list of columns.

use freshet_types::{Arena, ArenaVec, Field, SqlType, Value};

use super::model::{Length, Member, Node, Scalar, pair_members, union_fields};
use crate::binary::{Result, read_zigzag, take, take_array, truncated};
use crate::mapping::{Coercion, entry_fields, map_of, read_decimal, within};
use crate::scalar_text::lossy_text;
use crate::{CodecError, Decoder, Layout, Presence};

/// An item may take no bytes, as a null does. This many of those are allowed in a record.
const SPARE_ITEMS: u64 = 1024;

pub(crate) struct AvroDecoder {
    root: Step,
    unwrapped: bool,
}

enum Step {
    /// Gives null.
    Skip(Node),
    Scalar(Scalar, Coercion),
    /// Units in a millisecond, and the type to give.
    FineTime(i64, Coercion),
    Array(Box<Step>),
    Map(Box<Step>),
    Record(Record),
    Union(Vec<Step>),
    /// A union's branch, as the only field of a struct that is set.
    Choice {
        width: usize,
        slot: usize,
        step: Box<Step>,
    },
    /// An error only if a record gets here: a union may never take the branch.
    Mismatch(String),
}

struct Record {
    width: usize,
    fields: Vec<FieldStep>,
}

struct FieldStep {
    name: String,
    slot: Option<usize>,
    step: Step,
}

impl AvroDecoder {
    pub fn new(writer: &Node, layout: Layout, wanted: &[bool]) -> AvroDecoder {
        let row = |node: &Node| match node {
            Node::Record(members) => Step::Record(Record::new(members, layout.columns, wanted)),
            Node::Null => Step::Skip(Node::Null),
            other => Step::Mismatch(format!("expected a record, found a bare {}", other.describe())),
        };
        let root = match writer {
            _ if layout.encoding.unwrapped => Step::new(writer, &layout.columns[0].ty),
            Node::Union(branches) if union_fields(branches, &SqlType::Struct(layout.columns.to_vec())).is_some() => {
                Step::new(writer, &SqlType::Struct(layout.columns.to_vec()))
            }
            Node::Union(branches) => Step::Union(branches.iter().map(|branch| row(&branch.node)).collect()),
            _ => row(writer),
        };
        AvroDecoder { root, unwrapped: layout.encoding.unwrapped }
    }
}

impl Decoder for AvroDecoder {
    fn decode<'a>(
        &mut self,
        bytes: &'a [u8],
        arena: &'a Arena,
        row: &mut [Value<'a>],
    ) -> std::result::Result<Presence, CodecError> {
        let mut reader = Reader { input: bytes, arena, items_left: bytes.len() as u64 + SPARE_ITEMS };
        if let (Step::Record(record), false) = (&self.root, self.unwrapped) {
            return reader.record(record, row).map(|()| Presence::Row).map_err(CodecError::BadRecord);
        }
        match reader.read(&self.root).map_err(CodecError::BadRecord)? {
            Value::Null => return Ok(Presence::Null),
            Value::Struct(values) if !self.unwrapped => row.copy_from_slice(values),
            value => row[0] = value,
        }
        Ok(Presence::Row)
    }
}

impl Record {
    fn new(members: &[Member], columns: &[Field], wanted: &[bool]) -> Record {
        let field = |(member, slot): (&Member, Option<usize>)| {
            let step = slot.map(|slot| Step::new(&member.node, &columns[slot].ty));
            let slot = slot.filter(|&slot| wanted[slot]);
            let step = step.filter(|step| slot.is_some() || step.can_refuse());
            FieldStep { name: member.name.clone(), slot, step: step.unwrap_or_else(|| Step::Skip(member.node.clone())) }
        };
        Record { width: columns.len(), fields: members.iter().zip(pair_members(members, columns)).map(field).collect() }
    }
}

impl Step {
    fn new(node: &Node, ty: &SqlType) -> Step {
        let mismatch = || Step::Mismatch(format!("cannot read {} as {ty}", node.describe()));
        match (node, ty) {
            (Node::Null, _) => Step::Skip(Node::Null),
            (Node::Union(branches), _) => Step::Union(match union_fields(branches, ty) {
                Some((fields, slots)) => {
                    let choice = |(branch, slot): (&Member, Option<usize>)| match slot {
                        Some(slot) => Step::Choice {
                            width: fields.len(),
                            slot,
                            step: Box::new(Step::new(&branch.node, &fields[slot].ty)),
                        },
                        None => Step::Skip(branch.node.clone()),
                    };
                    branches.iter().zip(slots).map(choice).collect()
                }
                None => branches.iter().map(|branch| Step::new(&branch.node, ty)).collect(),
            }),
            (&Node::Scalar(Scalar::FineTime(units), _), SqlType::Time) => Step::FineTime(units, Coercion::Time),
            (&Node::Scalar(Scalar::FineTime(units), _), SqlType::Timestamp) => {
                Step::FineTime(units, Coercion::Timestamp)
            }
            (Node::Scalar(scalar, from), _) => {
                // A time's bytes are a plain number.
                let plain = match (scalar, ty) {
                    (Scalar::Int, _) if from == ty => &SqlType::Int,
                    (Scalar::Long, _) if from == ty => &SqlType::BigInt,
                    _ => from,
                };
                Coercion::between(plain, ty).map_or_else(mismatch, |coercion| Step::Scalar(scalar.clone(), coercion))
            }
            (Node::Array(item) | Node::Map(item), SqlType::Array(ty)) => Step::Array(Box::new(Step::new(item, ty))),
            (Node::Array(entry) | Node::Map(entry), SqlType::Map(key, value)) => match &**entry {
                Node::Record(members)
                    if pair_members(members, &entry_fields(key, value)).iter().flatten().count() == 2 =>
                {
                    Step::Map(Box::new(Step::new(entry, &SqlType::Struct(entry_fields(key, value)))))
                }
                _ => mismatch(),
            },
            (Node::Record(members), SqlType::Struct(fields)) => {
                Step::Record(Record::new(members, fields, &vec![true; fields.len()]))
            }
            _ => mismatch(),
        }
    }

    /// Whether it can refuse bytes that skipping accepts. Such a step runs even when its column is not wanted.
    fn can_refuse(&self) -> bool {
        match self {
            Step::Skip(_) => false,
            Step::Scalar(Scalar::Decimal(..), _) | Step::Mismatch(_) => true,
            Step::Scalar(_, coercion) | Step::FineTime(_, coercion) => coercion.can_fail(),
            Step::Array(step) | Step::Map(step) | Step::Choice { step, .. } => step.can_refuse(),
            Step::Record(record) => record.fields.iter().any(|field| field.step.can_refuse()),
            Step::Union(branches) => branches.iter().any(Step::can_refuse),
        }
    }
}

struct Reader<'a> {
    input: &'a [u8],
    arena: &'a Arena,
    items_left: u64,
}

impl<'a> Reader<'a> {
    fn record(&mut self, record: &Record, slots: &mut [Value<'a>]) -> Result<()> {
        for field in &record.fields {
            let value = self.read(&field.step).map_err(|problem| within(&field.name, problem))?;
            if let Some(slot) = field.slot {
                slots[slot] = value;
            }
        }
        Ok(())
    }

    /// Optional scalars fill most records, so they are read without a call.
    #[inline(always)]
    fn read(&mut self, step: &Step) -> Result<Value<'a>> {
        let step = if let Step::Union(branches) = step { self.pick(branches)? } else { step };
        match step {
            Step::Scalar(scalar, coercion) => coercion.apply(self.scalar(scalar)?, self.arena),
            _ => self.read_other(step),
        }
    }

    fn read_other(&mut self, step: &Step) -> Result<Value<'a>> {
        match step {
            Step::Scalar(..) | Step::Union(_) => self.read(step),
            Step::Skip(node) => self.skip(node).map(|()| Value::Null),
            Step::FineTime(units, coercion) => {
                coercion.apply(Value::BigInt(self.long()?.div_euclid(*units)), self.arena)
            }
            Step::Array(item) => self.items(item).map(Value::Array),
            Step::Map(entry) => Ok(map_of(self.items(entry)?, self.arena)),
            Step::Record(record) => {
                let fields = self.arena.alloc_slice_fill_copy(record.width, Value::Null);
                self.record(record, fields)?;
                Ok(Value::Struct(fields))
            }
            Step::Choice { width, slot, step } => {
                let fields = self.arena.alloc_slice_fill_copy(*width, Value::Null);
                fields[*slot] = self.read(step)?;
                Ok(Value::Struct(fields))
            }
            Step::Mismatch(problem) => Err(problem.clone()),
        }
    }

    #[inline(always)]
    fn scalar(&mut self, scalar: &Scalar) -> Result<Value<'a>> {
        Ok(match scalar {
            Scalar::Boolean => Value::Boolean(take_array(&mut self.input)? == [1]),
            Scalar::Int => Value::Int(self.long()? as i32),
            Scalar::Long | Scalar::FineTime(_) => Value::BigInt(self.long()?),
            Scalar::Float => Value::Double(f32::from_le_bytes(take_array(&mut self.input)?).into()),
            Scalar::Double => Value::Double(f64::from_le_bytes(take_array(&mut self.input)?)),
            Scalar::String => Value::String(lossy_text(self.bytes(Length::Prefixed)?, self.arena)),
            Scalar::Enum(symbols) => Value::String(self.arena.alloc_str(self.pick(symbols)?)),
            Scalar::Bytes(length) => Value::Bytes(self.bytes(*length)?),
            Scalar::Decimal(length, scale) => read_decimal(self.bytes(*length)?, (*scale).into(), self.arena)?,
        })
    }

    fn skip(&mut self, node: &Node) -> Result<()> {
        match node {
            Node::Null => Ok(()),
            Node::Scalar(Scalar::String, _) => self.bytes(Length::Prefixed).map(drop),
            Node::Scalar(Scalar::Decimal(length, _), _) => self.bytes(*length).map(drop),
            Node::Scalar(Scalar::Enum(symbols), _) => self.pick(symbols).map(drop),
            Node::Scalar(scalar, _) => self.scalar(scalar).map(drop),
            Node::Array(item) | Node::Map(item) => self.each_item(|reader| reader.skip(item)),
            Node::Record(members) => members.iter().try_for_each(|member| self.skip(&member.node)),
            Node::Union(branches) => self.pick(branches).and_then(|branch| self.skip(&branch.node)),
        }
    }

    fn items(&mut self, item: &Step) -> Result<&'a [Value<'a>]> {
        let mut items = ArenaVec::new_in(self.arena);
        self.each_item(|reader| reader.read(item).map(|value| items.push(value)))?;
        Ok(items.into_bump_slice())
    }

    fn each_item(&mut self, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            // A negative count is followed by the block's size in bytes.
            if count < 0 {
                self.long()?;
            }
            self.items_left = self.items_left.checked_sub(count.unsigned_abs()).ok_or_else(truncated)?;
            (0..count.unsigned_abs()).try_for_each(|_| read(self))?;
        }
    }

    #[inline]
    fn pick<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T> {
        let index = self.long()?;
        let choice = usize::try_from(index).ok().and_then(|index| choices.get(index));
        choice.ok_or_else(|| format!("the schema has no branch or symbol number {index}"))
    }

    #[inline]
    fn bytes(&mut self, length: Length) -> Result<&'a [u8]> {
        let length = match length {
            Length::Prefixed => self.long()?.cast_unsigned(),
            Length::Fixed(size) => size as u64,
            Length::Rest => self.input.len() as u64,
        };
        take(&mut self.input, length)
    }

    #[inline]
    fn long(&mut self) -> Result<i64> {
        read_zigzag(&mut self.input)
    }
}
