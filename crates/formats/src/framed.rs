//! Confluent's wire format: a zero byte, a schema id, for Protobuf the indexes of a message, and then the payload.
//! A producer may instead put all but the payload in a header of the record, with a one byte and the schema's GUID.
//!
//! The registry is first asked when a record needs it, so that one which is down delays records and never fails the
//! start of a query.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use freshet_types::{Arena, Field, Value};
use uuid::Uuid;

use crate::avro::{AvroDecoder, AvroEncoder, Model};
use crate::binary::{read_zigzag, truncated};
use crate::json::{JsonDecoder, JsonEncoder, Meaning};
use crate::json_schema::{self, SchemaEncoder};
use crate::protobuf::{self, Message, ProtobufDecoder, ProtobufEncoder};
use crate::registry::{Document, Schema, SchemaId, SchemaName};
use crate::schemas::{generated_schema, schema_for};
use crate::{
    CodecError, Decoder, Encoder, Encoding, FindHeader, Format, FormatError, Formats, Layout, Presence, SCHEMA_HEADERS,
    Side,
};

const MAGIC: u8 = 0;
const GUID_MAGIC: u8 = 1;
/// Bounds what records with ever new headers can make a decoder remember.
const MAX_PLANS: usize = 1024;
/// An unknown id may be registered a moment later. So the registry is asked this many times, and then once in a pause.
const EAGER_QUESTIONS: u32 = 3;
const QUESTION_PAUSE: Duration = Duration::from_secs(1);

/// A [`Layout`] that outlives the call that gave it.
struct Declaration {
    formats: Formats,
    topic: String,
    side: Side,
    encoding: Encoding,
    columns: Vec<Field>,
}

impl Declaration {
    fn new(formats: &Formats, layout: Layout) -> Declaration {
        let Layout { topic, side, encoding, columns } = layout;
        Declaration {
            formats: formats.clone(),
            topic: topic.to_owned(),
            side,
            encoding: encoding.clone(),
            columns: columns.to_vec(),
        }
    }

    fn layout(&self) -> Layout<'_> {
        Layout { topic: &self.topic, side: self.side, encoding: &self.encoding, columns: &self.columns }
    }
}

/// The decoder of a payload, or the reason why its header is bad.
type Plan = Result<Box<dyn Decoder>, String>;

/// An id that the registry has no schema of this format for.
struct Unknown {
    problem: String,
    questions: u32,
    asked: Instant,
}

pub(crate) struct FramedDecoder {
    declaration: Declaration,
    wanted: Vec<bool>,
    /// Each header seen, with its plan.
    plans: Vec<(Vec<u8>, Plan)>,
    positions: HashMap<Vec<u8>, usize>,
    /// The plan of the last record, which is nearly always that of the next.
    current: usize,
    unknown: HashMap<SchemaName, Unknown>,
}

impl FramedDecoder {
    pub fn new(formats: &Formats, layout: Layout, wanted: &[bool]) -> FramedDecoder {
        let declaration = Declaration::new(formats, layout);
        FramedDecoder {
            declaration,
            wanted: wanted.to_vec(),
            plans: Vec::new(),
            positions: HashMap::default(),
            current: 0,
            unknown: HashMap::default(),
        }
    }

    #[cold]
    fn switch_plan(&mut self, bytes: &[u8], is_in_header: bool) -> Result<(), CodecError> {
        let Declaration { side, encoding: Encoding { format, .. }, .. } = self.declaration;
        let (id, after_id) = match bytes {
            &[MAGIC, a, b, c, d, ref rest @ ..] => (SchemaName::Id(SchemaId(u32::from_be_bytes([a, b, c, d]))), rest),
            [GUID_MAGIC, rest @ ..] if is_in_header && let Some((guid, rest)) = rest.split_first_chunk() => {
                (SchemaName::Guid(Uuid::from_bytes(*guid)), rest)
            }
            _ if is_in_header => {
                let name = SCHEMA_HEADERS[side as usize];
                return Err(CodecError::BadRecord(format!("its header {name} holds no schema id or GUID")));
            }
            _ => {
                let problem = format!("it does not start with the zero byte and the schema id that {format} has");
                return Err(CodecError::unreadable(format, bytes, &problem));
            }
        };
        let indexes = if format == Format::Protobuf { message_indexes(after_id) } else { Ok(&[][..]) };
        let header = &bytes[..bytes.len() - after_id.len() + indexes.as_ref().map_or(0, |indexes| indexes.len())];
        if let Some(&position) = self.positions.get(header) {
            self.current = position;
            return Ok(());
        }
        let schema = self.schema(id).map_err(|error| match error {
            FormatError::Invalid(problem) if bytes.len() == 8 => CodecError::unreadable(format, bytes, &problem),
            error => error.into(),
        })?;
        let indexes = indexes.map_err(CodecError::BadRecord)?;
        // A schema that cannot be used is not this record's fault, and skipping would skip them all.
        let unusable = |cause: String| CodecError::Unavailable(format!("schema {id} cannot be used: {cause}"));
        let document =
            schema.resolve(self.declaration.formats.registry()?).map_err(|error| unusable(error.to_string()))?;
        let plan = self.plan(&document, indexes).map_err(unusable)?;
        if self.plans.len() == MAX_PLANS {
            self.plans.clear();
            self.positions.clear();
        }
        self.current = self.plans.len();
        self.positions.insert(header.to_vec(), self.current);
        self.plans.push((header.to_vec(), plan.map_err(|cause| format!("it does not fit schema {id}: {cause}"))));
        Ok(())
    }

    fn schema(&mut self, id: SchemaName) -> Result<Schema, FormatError> {
        let earlier = self.unknown.get(&id);
        if let Some(unknown) =
            earlier.filter(|it| it.questions >= EAGER_QUESTIONS && it.asked.elapsed() < QUESTION_PAUSE)
        {
            return Err(FormatError::Invalid(unknown.problem.clone()));
        }
        let questions = earlier.map_or(1, |unknown| unknown.questions.saturating_add(1));
        let layout = self.declaration.layout();
        let found = self.declaration.formats.registry()?.schema_of_record(id, &layout.subject())?;
        let schema = schema_for(layout.encoding.format, id, found);
        if let Err(FormatError::Invalid(problem)) = &schema {
            if self.unknown.len() == MAX_PLANS {
                self.unknown.clear();
            }
            self.unknown.insert(id, Unknown { problem: problem.clone(), questions, asked: Instant::now() });
        }
        schema
    }

    /// The outer error is the schema's own.
    fn plan(&self, document: &Document, indexes: &[u8]) -> Result<Plan, String> {
        let layout = self.declaration.layout();
        Ok(Ok(match layout.encoding.format {
            Format::Avro => Box::new(AvroDecoder::new(Model::parse(document)?, layout, &self.wanted)),
            Format::Protobuf => match protobuf::message_at(&protobuf::compile(document)?, indexes) {
                Ok(message) => Box::new(ProtobufDecoder::new(&Message::new(&message)?, layout.columns, &self.wanted)),
                Err(problem) => return Ok(Err(problem)),
            },
            _ => {
                let mut decoder = JsonDecoder::new(layout, &self.wanted);
                json_schema::fine_times(document)
                    .iter()
                    .for_each(|(path, units)| decoder.set_meaning(path, Meaning::FineTime(*units)));
                Box::new(decoder)
            }
        }))
    }
}

fn message_indexes(bytes: &[u8]) -> Result<&[u8], String> {
    let mut rest = bytes;
    let count = u64::try_from(read_zigzag(&mut rest)?).map_err(|_| truncated())?;
    (0..count).try_for_each(|_| read_zigzag(&mut rest).map(drop))?;
    Ok(&bytes[..bytes.len() - rest.len()])
}

impl Decoder for FramedDecoder {
    fn decode<'a>(&mut self, bytes: &'a [u8], arena: &'a Arena, row: &mut [Value<'a>]) -> Result<Presence, CodecError> {
        self.decode_with_headers(bytes, &|_| None, arena, row)
    }

    #[inline]
    fn decode_with_headers<'a>(
        &mut self,
        bytes: &'a [u8],
        header: FindHeader<'_, 'a>,
        arena: &'a Arena,
        row: &mut [Value<'a>],
    ) -> Result<Presence, CodecError> {
        let in_header = header(SCHEMA_HEADERS[self.declaration.side as usize]);
        let naming = in_header.unwrap_or(bytes);
        if !self.plans.get(self.current).is_some_and(|(header, _)| naming.starts_with(header)) {
            self.switch_plan(naming, in_header.is_some())?;
        }
        match &mut self.plans[self.current] {
            (_, Ok(decoder)) if in_header.is_some() => decoder.decode(bytes, arena, row),
            (header, Ok(decoder)) => decoder.decode(&bytes[header.len()..], arena, row),
            (_, Err(problem)) => Err(CodecError::BadRecord(problem.clone())),
        }
    }

    fn units_in_millisecond(&self, path: &[usize]) -> i64 {
        match self.plans.get(self.current) {
            Some((_, Ok(decoder))) => decoder.units_in_millisecond(path),
            _ => 1,
        }
    }
}

pub(crate) struct FramedEncoder {
    declaration: Declaration,
    plan: Option<(Vec<u8>, Box<dyn Encoder>)>,
}

impl FramedEncoder {
    pub fn new(formats: &Formats, layout: Layout) -> FramedEncoder {
        FramedEncoder { declaration: Declaration::new(formats, layout), plan: None }
    }
}

/// The header of each record, and the encoder of its payload.
pub(crate) fn plan_writing(formats: &Formats, layout: Layout) -> Result<(Vec<u8>, Box<dyn Encoder>), FormatError> {
    let Layout { encoding, columns, .. } = layout;
    let (id, document) = match encoding.schema_id {
        Some(id) => (id, formats.fetch(id, encoding.format)?.1),
        None => {
            let schema = generated_schema(encoding, columns)?;
            let id = formats.registry()?.register(&layout.subject(), &schema, None)?;
            (id, Document { text: schema.text, imports: Vec::new() })
        }
    };
    let mut header = [&[MAGIC][..], &id.0.to_be_bytes()].concat();
    let mut plan = || -> Result<Box<dyn Encoder>, String> {
        Ok(match encoding.format {
            Format::Avro => Box::new(AvroEncoder::new(&Model::parse(&document)?.root, layout)?),
            Format::Protobuf => {
                let message = protobuf::message_named(&protobuf::compile(&document)?, encoding.schema_name.as_deref())?;
                protobuf::write_indexes(&message, &mut header);
                Box::new(ProtobufEncoder::new(&Message::new(&message)?, columns)?)
            }
            _ if encoding.schema_id.is_none() => Box::new(JsonEncoder::new(layout)),
            _ => Box::new(SchemaEncoder::new(&json_schema::sql_type(&document)?.ok_or("it is only null")?, layout)?),
        })
    };
    let encoder =
        plan().map_err(|cause| FormatError::Invalid(format!("schema {id} does not fit the columns: {cause}")))?;
    Ok((header, encoder))
}

impl Encoder for FramedEncoder {
    fn encode(&mut self, row: &[Value], out: &mut Vec<u8>) -> Result<Presence, CodecError> {
        let (header, payload) = match &mut self.plan {
            Some(plan) => plan,
            // A schema that the registry refuses is not this record's fault, and skipping would skip them all.
            unplanned => unplanned.insert(
                plan_writing(&self.declaration.formats, self.declaration.layout())
                    .map_err(|error| CodecError::Unavailable(error.to_string()))?,
            ),
        };
        let start = out.len();
        out.extend_from_slice(header);
        let presence = payload.encode(row, out);
        if !matches!(presence, Ok(Presence::Row)) {
            out.truncate(start);
        }
        presence
    }
}
