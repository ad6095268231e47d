//! A module as the command topic stores it: base64 of a version byte and a zlib stream.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::Result;

const VERSION: u8 = 1;
/// Leaves room for the rest of a command in a record of Kafka's default size.
const MAX_PACKED_BYTES: usize = 900_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackedModule(String);

impl PackedModule {
    pub const MAX_UNPACKED_BYTES: usize = 16 << 20;

    pub fn new(wasm: &[u8]) -> Result<PackedModule> {
        if !wasm.starts_with(b"\0asm") {
            return Err("this is not a binary WebAssembly module".to_owned());
        }
        let packed = (wasm.len() <= PackedModule::MAX_UNPACKED_BYTES)
            .then(|| STANDARD.encode([vec![VERSION], miniz_oxide::deflate::compress_to_vec_zlib(wasm, 6)].concat()));
        packed.filter(|packed| packed.len() <= MAX_PACKED_BYTES).map(PackedModule).ok_or_else(|| {
            format!(
                "the module is too large for the command topic: it may have {} MiB, and {} kB once compressed. \
                 Build it with strip = true, lto = true and opt-level = \"s\"",
                PackedModule::MAX_UNPACKED_BYTES >> 20,
                MAX_PACKED_BYTES / 4 * 3 / 1000
            )
        })
    }

    /// Space and line breaks are allowed, since `base64` writes them.
    pub fn from_base64(text: &str) -> Result<PackedModule> {
        let text: String = text.split_ascii_whitespace().collect();
        PackedModule::new(&STANDARD.decode(text).map_err(|error| format!("the module is not base64: {error}"))?)
    }

    /// What [`PackedModule::from_base64`] takes.
    pub fn to_base64(&self) -> Result<String> {
        self.unpack().map(|wasm| STANDARD.encode(wasm))
    }

    pub(crate) fn unpack(&self) -> Result<Vec<u8>> {
        let damaged = |cause: String| format!("the stored module is damaged: {cause}");
        match STANDARD.decode(&self.0).map_err(|error| damaged(error.to_string()))?.split_first() {
            Some((&VERSION, packed)) => {
                miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed, PackedModule::MAX_UNPACKED_BYTES)
                    .map_err(|error| damaged(error.to_string()))
            }
            Some((version, _)) => {
                Err(format!("the stored module has format {version}, and this Freshet reads up to {VERSION}"))
            }
            None => Err(damaged("it is empty".to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_beyond_one_record_fits_if_it_compresses() {
        let wasm = [b"\0asm".to_vec(), vec![7; 1_200_000]].concat();
        assert_eq!(PackedModule::new(&wasm).unwrap().unpack().unwrap(), wasm);

        let mut seed = 1_u64;
        let noise = (0..700_000).map(|_| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 56) as u8
        });
        let wasm: Vec<u8> = b"\0asm".iter().copied().chain(noise).collect();
        assert!(PackedModule::new(&wasm).unwrap_err().contains("675 kB once compressed"));
    }

    #[test]
    fn a_newer_format_is_refused() {
        assert!(PackedModule(STANDARD.encode([2, 0])).unpack().unwrap_err().contains("has format 2"));
    }
}
