//! What the decoders' fuzz targets share: a declared topic, and what must hold for any bytes read from it.

use freshet_formats::registry::{Language, Schema};
use freshet_formats::{
    CodecError, Decoder, Encoder, Encoding, Format, FormatError, Formats, Layout, Presence, Side, json,
};
use freshet_types::{Arena, Field, SqlType, Value, codec};

pub fn scalar_types() -> Vec<SqlType> {
    use SqlType::*;
    let decimals = [Decimal { precision: 6, scale: 2 }, Decimal { precision: 50, scale: 20 }];
    [Boolean, Int, BigInt, Double, String, Bytes, Date, Time, Timestamp].into_iter().chain(decimals).collect()
}

pub fn all_types() -> Vec<SqlType> {
    let record = SqlType::Struct(columns(scalar_types()));
    let map = SqlType::map(SqlType::String, record.clone());
    let collections = [SqlType::array(SqlType::Int), SqlType::array(record.clone()), map, record];
    scalar_types().into_iter().chain(collections).collect()
}

/// Columns called `A`, `B` and so on: names that the fuzzer finds at once.
pub fn columns(types: impl IntoIterator<Item = SqlType>) -> Vec<Field> {
    ('A'..).zip(types).map(|(name, ty)| Field::new(name, ty)).collect()
}

pub struct Topic {
    columns: Vec<Field>,
    every_column: Box<dyn Decoder>,
    no_column: Box<dyn Decoder>,
    /// `None` if the format, or the schema, can only be read.
    encoder: Option<Box<dyn Encoder>>,
}

impl Topic {
    /// The schema made from `columns`, if the format has schemas, gets the next free id.
    pub fn new(formats: &Formats, encoding: &Encoding, columns: Vec<Field>) -> Topic {
        let layout = Layout { topic: "t", side: Side::Value, encoding, columns: &columns };
        if encoding.format.uses_registry() {
            formats.register(layout).unwrap();
        }
        let topic = Topic::of(formats, layout).unwrap();
        assert!(topic.encoder.is_some(), "a declared topic can be written");
        topic
    }

    pub fn of(formats: &Formats, layout: Layout) -> Result<Topic, FormatError> {
        let decoder = |wanted| formats.decoder(layout, &vec![wanted; layout.columns.len()]);
        let (every_column, no_column, encoder) = (decoder(true)?, decoder(false)?, formats.encoder(layout).ok());
        Ok(Topic { columns: layout.columns.to_vec(), every_column, no_column, encoder })
    }

    pub fn bare(formats: &Formats, format: Format, ty: SqlType) -> Topic {
        Topic::new(formats, &Encoding { unwrapped: true, ..Encoding::new(format) }, columns([ty]))
    }

    /// Topics that meet `schema`, which gets id 1: with its own columns, and with each scalar type for every column.
    pub fn readers_of(language: Language, schema: &str) -> Vec<Topic> {
        let (formats, encoding) = (Formats::default(), Encoding::new(language.format()));
        formats.registry().unwrap().register("t-value", &Schema::new(language, schema), None).unwrap();
        let inferred = formats.infer_columns("t", Side::Value, &encoding).unwrap();
        let mut declarations = vec![inferred.clone(), columns(all_types())];
        for (column, ty) in inferred.iter().flat_map(|column| scalar_types().into_iter().map(move |ty| (column, ty))) {
            declarations.push(vec![Field::new(&column.name, ty)]);
        }
        declarations.into_iter().map(|columns| Topic::new(&formats, &encoding, columns)).collect()
    }

    /// Every query must judge a record alike, and a row that is read must be fit to show, store and write.
    pub fn read(&mut self, bytes: &[u8]) {
        let arena = Arena::new();
        let mut row = vec![Value::Null; self.columns.len()];
        let unread = self.no_column.decode(bytes, &arena, &mut row.clone());
        let read = self.every_column.decode(bytes, &arena, &mut row);
        // A value that Debezium could not capture stops only the queries that need it.
        if !matches!(read, Err(CodecError::Unavailable(_))) {
            assert_eq!(read.is_ok(), unread.is_ok(), "{read:?} with every column, and {unread:?} with none");
        }
        if read != Ok(Presence::Row) {
            return;
        }
        assert_can_be_stored(&row);
        let mut out = Vec::new();
        row.iter().zip(&self.columns).for_each(|(value, column)| json::write_rest_value(value, &column.ty, &mut out));
        // A format may refuse a value, such as a date beyond its range.
        let _ = self.encoder.as_mut().map(|encoder| encoder.encode(&row, &mut out));
    }
}

pub fn assert_can_be_stored(row: &[Value]) {
    let mut bytes = Vec::new();
    codec::write_row(row, &mut bytes);
    assert_eq!(codec::read_row(&mut bytes.as_slice(), &Arena::new()).unwrap(), row);
}

/// Reads `input`, after its first two bytes, from the topic that those pick: as it is, and as a payload of schema 1.
pub fn read_framed(topics: &mut [Topic], input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first_chunk() else { return };
    let topic = &mut topics[usize::from(u16::from_le_bytes(choice)) % topics.len()];
    topic.read(bytes);
    topic.read(&[&[0, 0, 0, 0, 1], bytes].concat());
}
