//! The stored forms of rows and of keys, and continuation tokens. Every input goes to each, and what is read must
//! be written and read back.
#![no_main]

use freshet_fuzz::assert_can_be_stored;
use freshet_runtime::Continuation;
use freshet_types::{Arena, codec, key_codec};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let arena = Arena::new();
    if let Ok(row) = codec::read_row(&mut &*input, &arena) {
        assert_can_be_stored(row);
    }
    if let Ok(key) = key_codec::read_key(&mut &*input, &arena) {
        let mut bytes = Vec::new();
        key_codec::write_key(key, &mut bytes);
        assert!(key_codec::read_key(&mut bytes.as_slice(), &arena).unwrap() == key);
    }
    if let Some(token) = str::from_utf8(input).ok().and_then(Continuation::parse) {
        assert_eq!(Continuation::parse(&token.to_string()), Some(token));
    }
});
