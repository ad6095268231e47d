//! One call to decode or encode.

use freshet_formats::*;
use freshet_types::{Arena, Field, Value};

pub fn layout<'a>(encoding: &'a Encoding, columns: &'a [Field]) -> Layout<'a> {
    Layout { topic: "t", side: Side::Value, encoding, columns }
}

pub fn decoder(encoding: &Encoding, columns: &[Field], wanted: &[bool]) -> Box<dyn Decoder> {
    Formats::default().decoder(layout(encoding, columns), wanted).unwrap()
}

/// `None` for a null record.
pub type Decoded<'a> = Result<Option<Vec<Value<'a>>>, String>;

pub fn run<'a>(decoder: &mut dyn Decoder, width: usize, bytes: &'a [u8], arena: &'a Arena) -> Decoded<'a> {
    let mut row = vec![Value::Null; width];
    let presence = decoder.decode(bytes, arena, &mut row).map_err(|error| error.to_string())?;
    Ok((presence == Presence::Row).then_some(row))
}

pub fn decode<'a>(encoding: &Encoding, columns: &[Field], bytes: &'a [u8], arena: &'a Arena) -> Decoded<'a> {
    run(&mut *decoder(encoding, columns, &vec![true; columns.len()]), columns.len(), bytes, arena)
}

pub fn encode(encoding: &Encoding, columns: &[Field], row: &[Value]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let presence = Formats::default().encoder(layout(encoding, columns)).unwrap().encode(row, &mut bytes).unwrap();
    (presence == Presence::Row).then_some(bytes)
}
