//! What a suspended task keeps of the record that it is in the middle of. It is stored with the task's backlog, since the
//! record's offset is committed meanwhile.

use freshet_log::{HeaderBuf, Headers, Record};
use freshet_types::Offset;
use freshet_types::codec::{
    Corrupt, as_text, read_byte, read_bytes, read_signed, read_unsigned, write_bytes, write_signed, write_unsigned,
};

pub(crate) struct Interrupted {
    /// A position among the task's inputs.
    pub input: usize,
    pub offset: Offset,
    /// The rest of its results carry them too.
    pub headers: HeaderBuf,
    /// Of a repartition record, the messages after the one that was interrupted, as a record's value. Otherwise empty.
    pub rest: Vec<u8>,
}

impl Interrupted {
    pub fn new(input: usize, offset: Offset, headers: Headers, rest: Vec<u8>) -> Interrupted {
        Interrupted { input, offset, headers: headers.into(), rest }
    }

    pub fn rest_as_record(&self) -> Option<(Offset, Record<'_>)> {
        let record = Record { value: Some(&self.rest), headers: self.headers.as_headers(), ..Record::default() };
        (!self.rest.is_empty()).then_some((self.offset, record))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        write_unsigned(self.input as u64, &mut bytes);
        write_signed(self.offset.0, &mut bytes);
        write_bytes(&self.rest, &mut bytes);
        for (name, value) in self.headers.as_headers().iter() {
            write_bytes(name.as_bytes(), &mut bytes);
            bytes.push(value.is_some().into());
            write_bytes(value.unwrap_or_default(), &mut bytes);
        }
        bytes
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Result<Interrupted, Corrupt> {
        let bytes = &mut bytes;
        let (input, offset) = (read_unsigned(bytes)? as usize, Offset(read_signed(bytes)?));
        let mut interrupted = Interrupted::new(input, offset, Headers::default(), read_bytes(bytes)?.to_vec());
        while !bytes.is_empty() {
            let (name, has_value) = (as_text(read_bytes(bytes)?).ok_or(Corrupt)?, read_byte(bytes)? != 0);
            interrupted.headers.push(name, Some(read_bytes(bytes)?).filter(|_| has_value));
        }
        Ok(interrupted)
    }
}
