//! The stored forms of rows and of keys. Every input goes to both, and what is read must be written and read back.
#![no_main]

use freshet_types::{Arena, codec, key_codec};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let arena = Arena::new();
    if let Ok(row) = codec::read_row(&mut &*input, &arena) {
        let mut bytes = Vec::new();
        codec::write_row(row, &mut bytes);
        assert!(codec::read_row(&mut bytes.as_slice(), &arena).unwrap() == row);
    }
    if let Ok(key) = key_codec::read_key(&mut &*input, &arena) {
        let mut bytes = Vec::new();
        key_codec::write_key(key, &mut bytes);
        assert!(key_codec::read_key(&mut bytes.as_slice(), &arena).unwrap() == key);
    }
});
