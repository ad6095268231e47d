//! Reads Avro straight into a row, by a plan made for one writer schema and one list of columns.

use freshet_types::{Arena, ArenaVec, Field, SqlType, Value};

use super::model::{Length, Member, Model, Node, Scalar, pair_members, union_fields};
use crate::binary::{Result, read_zigzag, take, take_array, truncated};
use crate::json::{write_string, write_value};
use crate::mapping::{Coercion, entry_fields, map_of, narrow, read_decimal, within};
use crate::scalar_text::utf8;
use crate::{CodecError, Decoder, Layout, Presence};

/// An item may take no bytes, as a null does. This many of those are allowed in a record.
const SPARE_ITEMS: u64 = 1024;
/// Bounds the stack that a recursive record takes.
const MAX_DEPTH: usize = 500;

pub(crate) struct AvroDecoder {
    root: Step,
    cycles: Vec<Node>,
    /// The way to each BIGINT that is a time finer than milliseconds, and its units in one.
    fine_times: Vec<(Vec<usize>, i64)>,
    unwrapped: bool,
}

enum Step {
    /// Gives null.
    Skip(Node),
    Scalar(Scalar, Coercion),
    Date,
    Timestamp,
    /// Units in a millisecond, and the type to give.
    FineTime(i64, Coercion),
    /// Debezium's record of a scale and the bytes of a decimal.
    ScaledDecimal(Coercion),
    /// Gives JSON text.
    Json(Node),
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
    pub fn new(model: Model, layout: Layout, wanted: &[bool]) -> AvroDecoder {
        let (writer, cycles) = (&model.root, &model.cycles[..]);
        let row = |node: &Node| match node {
            Node::Record(members) => Step::Record(Record::new(members, layout.columns, wanted, cycles)),
            Node::Null => Step::Skip(Node::Null),
            other => Step::Mismatch(format!("expected a record, found a bare {}", other.describe())),
        };
        let root = match writer {
            _ if layout.encoding.unwrapped => Step::new(writer, &layout.columns[0].ty, cycles),
            Node::Union(branches) if union_fields(branches, &SqlType::Struct(layout.columns.to_vec())).is_some() => {
                Step::new(writer, &SqlType::Struct(layout.columns.to_vec()), cycles)
            }
            Node::Union(branches) => Step::Union(branches.iter().map(|branch| row(&branch.node)).collect()),
            _ => row(writer),
        };
        let (unwrapped, mut fine_times) = (layout.encoding.unwrapped, Vec::new());
        root.find_fine_times(if unwrapped { &[0] } else { &[] }, &mut fine_times);
        AvroDecoder { root, cycles: model.cycles, fine_times, unwrapped }
    }

    #[inline]
    fn read<'a>(&self, reader: &mut Reader<'a, '_>, row: &mut [Value<'a>]) -> Result<Presence> {
        if let (Step::Record(record), false) = (&self.root, self.unwrapped) {
            return reader.record(record, row).map(|()| Presence::Row);
        }
        match reader.read(&self.root)? {
            Value::Null => return Ok(Presence::Null),
            Value::Struct(values) if !self.unwrapped => row.copy_from_slice(values),
            value => row[0] = value,
        }
        Ok(Presence::Row)
    }
}

impl Decoder for AvroDecoder {
    fn decode<'a>(
        &mut self,
        bytes: &'a [u8],
        arena: &'a Arena,
        row: &mut [Value<'a>],
    ) -> std::result::Result<Presence, CodecError> {
        let items_left = 2 * bytes.len() as u64 + SPARE_ITEMS;
        let mut reader = Reader { input: bytes, arena, items_left, cycles: &self.cycles, depth: 0 };
        let presence = self.read(&mut reader, row).map_err(CodecError::BadRecord)?;
        match reader.input.len() {
            0 => Ok(presence),
            left => Err(CodecError::BadRecord(format!(
                "{left} bytes follow the end of the record that its schema describes"
            ))),
        }
    }

    fn units_in_millisecond(&self, path: &[usize]) -> i64 {
        self.fine_times.iter().find(|(known, _)| known == path).map_or(1, |&(_, units)| units)
    }
}

impl Record {
    fn new(members: &[Member], columns: &[Field], wanted: &[bool], cycles: &[Node]) -> Record {
        let field = |(member, slot): (&Member, Option<usize>)| {
            let step = slot.map(|slot| Step::new(&member.node, &columns[slot].ty, cycles));
            let slot = slot.filter(|&slot| wanted[slot]);
            let step = step.filter(|step| slot.is_some() || step.can_refuse());
            FieldStep { name: member.name.clone(), slot, step: step.unwrap_or_else(|| Step::Skip(member.node.clone())) }
        };
        Record { width: columns.len(), fields: members.iter().zip(pair_members(members, columns)).map(field).collect() }
    }
}

impl Step {
    fn new(node: &Node, ty: &SqlType, cycles: &[Node]) -> Step {
        let mismatch = || Step::Mismatch(format!("cannot read {} as {ty}", node.describe()));
        match (node, ty) {
            (Node::Null, _) => Step::Skip(Node::Null),
            (Node::Union(branches), _) => Step::Union(match union_fields(branches, ty) {
                Some((fields, slots)) => {
                    let choice = |(branch, slot): (&Member, Option<usize>)| match slot {
                        Some(slot) => Step::Choice {
                            width: fields.len(),
                            slot,
                            step: Box::new(Step::new(&branch.node, &fields[slot].ty, cycles)),
                        },
                        None => Step::Skip(branch.node.clone()),
                    };
                    branches.iter().zip(slots).map(choice).collect()
                }
                None => branches.iter().map(|branch| Step::new(&branch.node, ty, cycles)).collect(),
            }),
            (&Node::Scalar(Scalar::FineTime(units), _), SqlType::Time) => Step::FineTime(units, Coercion::Time),
            (&Node::Scalar(Scalar::FineTime(units), _), SqlType::Timestamp) => {
                Step::FineTime(units, Coercion::Timestamp)
            }
            (Node::Scalar(_, SqlType::Date), SqlType::Date) => Step::Date,
            (Node::Scalar(_, SqlType::Time), SqlType::Time) => Step::FineTime(1, Coercion::Time),
            (Node::Scalar(_, SqlType::Timestamp), SqlType::Timestamp) => Step::Timestamp,
            (Node::Scalar(scalar, from), _) => {
                Coercion::for_reading(from, ty).map_or_else(mismatch, |coercion| Step::Scalar(scalar.clone(), coercion))
            }
            (Node::Array(_) | Node::Map(_) | Node::Record(_) | Node::Cycle(_), SqlType::String) => {
                Step::Json(node.clone())
            }
            (&Node::Cycle(index), _) => Step::new(&cycles[index], ty, cycles),
            (Node::Record(members), _) if is_scaled_decimal(members) && ty.is_number() => {
                Coercion::for_reading(&SqlType::Decimal { precision: 1, scale: 0 }, ty)
                    .map_or_else(mismatch, Step::ScaledDecimal)
            }
            (Node::Array(item) | Node::Map(item), SqlType::Array(ty)) => {
                Step::Array(Box::new(Step::new(item, ty, cycles)))
            }
            (Node::Array(entry) | Node::Map(entry), SqlType::Map(key, value)) => match &**entry {
                Node::Record(members)
                    if pair_members(members, &entry_fields(key, value)).iter().flatten().count() == 2 =>
                {
                    Step::Map(Box::new(Step::new(entry, &SqlType::Struct(entry_fields(key, value)), cycles)))
                }
                _ => mismatch(),
            },
            (Node::Record(members), SqlType::Struct(fields)) => {
                Step::Record(Record::new(members, fields, &vec![true; fields.len()], cycles))
            }
            _ => mismatch(),
        }
    }

    /// Whether it can refuse bytes that skipping accepts. Such a step runs even when its column is not wanted.
    fn can_refuse(&self) -> bool {
        match self {
            Step::Skip(_) | Step::Date | Step::Timestamp => false,
            Step::Scalar(Scalar::Decimal(..) | Scalar::String, _) => true,
            Step::ScaledDecimal(_) | Step::Json(_) | Step::Mismatch(_) => true,
            Step::Scalar(_, coercion) | Step::FineTime(_, coercion) => coercion.can_fail(),
            Step::Array(step) | Step::Map(step) | Step::Choice { step, .. } => step.can_refuse(),
            Step::Record(record) => record.fields.iter().any(|field| field.step.can_refuse()),
            Step::Union(branches) => branches.iter().any(Step::can_refuse),
        }
    }

    fn find_fine_times(&self, path: &[usize], found: &mut Vec<(Vec<usize>, i64)>) {
        match self {
            &Step::Scalar(Scalar::FineTime(units), _) => found.push((path.to_vec(), units)),
            Step::Union(branches) => branches.iter().for_each(|branch| branch.find_fine_times(path, found)),
            Step::Record(record) => {
                for FieldStep { slot, step, .. } in &record.fields {
                    slot.iter().for_each(|&slot| step.find_fine_times(&[path, &[slot]].concat(), found));
                }
            }
            _ => {}
        }
    }
}

fn is_scaled_decimal(members: &[Member]) -> bool {
    matches!(members, [
        Member { name: scale, node: Node::Scalar(Scalar::Int, _), .. },
        Member { name: value, node: Node::Scalar(Scalar::Bytes(Length::Prefixed), _), .. },
    ] if scale == "scale" && value == "value")
}

struct Reader<'a, 's> {
    input: &'a [u8],
    arena: &'a Arena,
    items_left: u64,
    cycles: &'s [Node],
    depth: usize,
}

impl<'a> Reader<'a, '_> {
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
            Step::Timestamp => self.long().map(Value::Timestamp),
            _ => self.read_other(step),
        }
    }

    fn read_other(&mut self, step: &Step) -> Result<Value<'a>> {
        match step {
            Step::Scalar(..) | Step::Timestamp | Step::Union(_) => self.read(step),
            Step::Date => narrow(self.long()?).map(Value::Date),
            Step::ScaledDecimal(coercion) => {
                let scale = self.long()?;
                coercion.apply(read_decimal(self.bytes(Length::Prefixed)?, scale, self.arena)?, self.arena)
            }
            Step::Json(node) => {
                let mut text = Vec::new();
                self.write_json(node, &mut text)?;
                Ok(Value::String(self.arena.alloc_str(utf8(&text)?)))
            }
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
            Scalar::Boolean => match take_array(&mut self.input)? {
                [byte @ (0 | 1)] => Value::Boolean(byte == 1),
                [byte] => return Err(format!("the byte {byte} is not a boolean")),
            },
            Scalar::Int => Value::Int(narrow(self.long()?)?),
            Scalar::Long | Scalar::FineTime(_) => Value::BigInt(self.long()?),
            Scalar::Float => Value::Double(f32::from_le_bytes(take_array(&mut self.input)?).into()),
            Scalar::Double => Value::Double(f64::from_le_bytes(take_array(&mut self.input)?)),
            Scalar::String => Value::String(utf8(self.bytes(Length::Prefixed)?)?),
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
            Node::Union(branches) => self.pick(branches).and_then(|branch| self.skip(&branch.node)),
            Node::Array(item) | Node::Map(item) => {
                self.deeper(node, |reader| reader.each_item(|reader| reader.skip(item)))
            }
            Node::Record(members) => {
                self.deeper(node, |reader| members.iter().try_for_each(|member| reader.skip(&member.node)))
            }
            &Node::Cycle(index) => self.deeper(node, |reader| reader.skip(&reader.cycles[index])),
        }
    }

    /// Bounds the stack, and the work: a record within itself may take no bytes, and branch.
    #[inline]
    fn deeper(&mut self, node: &Node, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth == MAX_DEPTH {
            return Err(format!("it has more than {MAX_DEPTH} levels of nesting"));
        }
        self.items_left = self.items_left.checked_sub(matches!(node, Node::Cycle(_)).into()).ok_or_else(truncated)?;
        self.depth += 1;
        read(self)?;
        self.depth -= 1;
        Ok(())
    }

    /// A union is the value of its branch, and a time is its number.
    fn write_json(&mut self, node: &Node, out: &mut Vec<u8>) -> Result<()> {
        self.deeper(node, |reader| reader.write_level(node, out))
    }

    fn write_level(&mut self, node: &Node, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len() + 1;
        let separate = |out: &mut Vec<u8>| out.extend((out.len() > start).then_some(b','));
        match node {
            Node::Null => out.extend(b"null"),
            Node::Scalar(scalar, ty) => write_value(&self.scalar(scalar)?, ty, out),
            Node::Union(branches) => self.pick(branches).and_then(|branch| self.write_json(&branch.node, out))?,
            &Node::Cycle(index) => self.write_json(&self.cycles[index], out)?,
            Node::Record(members) => {
                out.push(b'{');
                for member in members {
                    separate(out);
                    write_string(&member.name, out);
                    out.push(b':');
                    self.write_json(&member.node, out)?;
                }
                out.push(b'}');
            }
            Node::Map(entry)
                if let Node::Record(members) = &**entry
                    && let [Member { node: key @ Node::Scalar(Scalar::String, _), .. }, value] = &members[..] =>
            {
                out.push(b'{');
                self.each_item(|reader| {
                    separate(out);
                    reader.write_json(key, out)?;
                    out.push(b':');
                    reader.write_json(&value.node, out)
                })?;
                out.push(b'}');
            }
            Node::Array(item) | Node::Map(item) => {
                out.push(b'[');
                self.each_item(|reader| {
                    separate(out);
                    reader.write_json(item, out)
                })?;
                out.push(b']');
            }
        }
        Ok(())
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
