//! KAFKA: one column, as Kafka's own Java serializers write it.

use freshet_types::{Arena, Field, SqlType, Value};

use crate::scalar_text::utf8;
use crate::{CodecError, Decoder, Encoder, Format, Presence};

pub(crate) struct KafkaCodec {
    pub column: Field,
    pub wanted: bool,
}

impl KafkaCodec {
    fn exactly<const N: usize>(&self, bytes: &[u8]) -> Result<[u8; N], CodecError> {
        bytes.try_into().map_err(|_| {
            let Field { name, ty } = &self.column;
            let problem = format!("column {name}: {ty} takes {N} bytes in the KAFKA format, not {}", bytes.len());
            CodecError::unreadable(Format::Kafka, bytes, &problem)
        })
    }
}

impl Decoder for KafkaCodec {
    fn decode<'a>(&mut self, bytes: &'a [u8], _: &'a Arena, row: &mut [Value<'a>]) -> Result<Presence, CodecError> {
        let value = match self.column.ty {
            SqlType::Int => Value::Int(i32::from_be_bytes(self.exactly(bytes)?)),
            SqlType::BigInt => Value::BigInt(i64::from_be_bytes(self.exactly(bytes)?)),
            SqlType::Double => Value::Double(f64::from_be_bytes(self.exactly(bytes)?)),
            SqlType::String => Value::String(utf8(bytes).map_err(|reason| {
                CodecError::unreadable(Format::Kafka, bytes, &format!("column {}: {reason}", self.column.name))
            })?),
            _ => Value::Bytes(bytes),
        };
        if self.wanted {
            row[0] = value;
        }
        Ok(Presence::Row)
    }
}

impl Encoder for KafkaCodec {
    fn encode(&mut self, row: &[Value], out: &mut Vec<u8>) -> Result<Presence, CodecError> {
        match row[0] {
            Value::Null => return Ok(Presence::Null),
            Value::Int(number) => out.extend_from_slice(&number.to_be_bytes()),
            Value::BigInt(number) => out.extend_from_slice(&number.to_be_bytes()),
            // Java writes one NaN for all, and equal keys must be equal bytes.
            Value::Double(number) if number.is_nan() => out.extend_from_slice(&0x7FF8_0000_0000_0000u64.to_be_bytes()),
            Value::Double(number) => out.extend_from_slice(&number.to_be_bytes()),
            Value::String(text) => out.extend_from_slice(text.as_bytes()),
            Value::Bytes(bytes) => out.extend_from_slice(bytes),
            other => {
                let name = &self.column.name;
                return Err(CodecError::BadRecord(format!("column {name}: the KAFKA format cannot hold {other:?}")));
            }
        }
        Ok(Presence::Row)
    }
}
