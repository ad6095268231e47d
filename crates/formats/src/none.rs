//! NONE: whatever is there is ignored, and nothing is written.

use freshet_types::{Arena, Value};

use crate::{CodecError, Decoder, Encoder, Presence};

pub(crate) struct NoneCodec;

impl Decoder for NoneCodec {
    fn decode<'a>(&mut self, _: &'a [u8], _: &'a Arena, _: &mut [Value<'a>]) -> Result<Presence, CodecError> {
        Ok(Presence::Null)
    }
}

impl Encoder for NoneCodec {
    fn encode(&mut self, _: &[Value], _: &mut Vec<u8>) -> Result<Presence, CodecError> {
        Ok(Presence::Null)
    }
}
