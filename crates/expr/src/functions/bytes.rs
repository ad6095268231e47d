//! Bytes, and their encodings as text.

use freshet_types::Arena;
use md5::{Digest, Md5};

use crate::error::{Eval, EvalError};
use crate::output::{Text, collect, collect_text, try_collect};
use crate::registry::{FunctionInfo, Prepare, Prepared, scalar, typed};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        scalar("TO_BYTES")
            .describe("The bytes that `text` stands for in an encoding: `'hex'`, `'utf8'`, `'ascii'` or `'base64'`.")
            .example("LEN(TO_BYTES('c0ffee', 'hex'))", "3")
            .overload(
                "text STRING, encoding STRING -> BYTES",
                typed!(arena, |text: &str, encoding: Prepared<Encoding>| encoding.decode(text, arena)),
            ),
        scalar("FROM_BYTES")
            .describe("The bytes as text in an encoding: `'hex'`, `'utf8'`, `'ascii'` or `'base64'`.")
            .example("FROM_BYTES(TO_BYTES('ok', 'utf8'), 'hex')", "'6F6B'")
            .overload(
                "bytes BYTES, encoding STRING -> STRING",
                typed!(arena, |bytes: &[u8], encoding: Prepared<Encoding>| {
                    encoding.encode(bytes, UPPER_HEX, arena)
                }),
            ),
        scalar("ENCODE")
            .describe(
                "Text in one encoding, rewritten in another: `'hex'`, `'utf8'`, `'ascii'` or `'base64'`. Hex may be \
                 written `0x1f` or `X'1f'`.",
            )
            .example("ENCODE('ok', 'utf8', 'base64')", "'b2s='")
            .overload(
                "text STRING, from STRING, to STRING -> STRING",
                typed!(arena, |text: &str, from: Prepared<Encoding>, to: Prepared<Encoding>| {
                    let text = if *from == Encoding::Hex { bare_hex(text, arena)? } else { text };
                    to.encode(from.decode(text, arena)?, LOWER_HEX, arena)
                }),
            ),
        scalar("INT_FROM_BYTES")
            .describe("The INT in exactly 4 bytes, in `'BIG_ENDIAN'` or `'LITTLE_ENDIAN'` order.")
            .example("INT_FROM_BYTES(TO_BYTES('00000102', 'hex'))", "258")
            .overload(
                "bytes BYTES, order STRING = 'BIG_ENDIAN' -> INT",
                typed!(|bytes: &[u8], order: &str| big_endian(bytes, order).map(i32::from_be_bytes)),
            ),
        scalar("BIGINT_FROM_BYTES")
            .describe("The BIGINT in exactly 8 bytes, in `'BIG_ENDIAN'` or `'LITTLE_ENDIAN'` order.")
            .example("BIGINT_FROM_BYTES(TO_BYTES('0201000000000000', 'hex'), 'LITTLE_ENDIAN')", "258")
            .overload(
                "bytes BYTES, order STRING = 'BIG_ENDIAN' -> BIGINT",
                typed!(|bytes: &[u8], order: &str| big_endian(bytes, order).map(i64::from_be_bytes)),
            ),
        scalar("DOUBLE_FROM_BYTES")
            .describe("The DOUBLE in exactly 8 bytes, in `'BIG_ENDIAN'` or `'LITTLE_ENDIAN'` order.")
            .example("DOUBLE_FROM_BYTES(TO_BYTES('3ff8000000000000', 'hex'))", "1.5")
            .overload(
                "bytes BYTES, order STRING = 'BIG_ENDIAN' -> DOUBLE",
                typed!(|bytes: &[u8], order: &str| big_endian(bytes, order).map(f64::from_be_bytes)),
            ),
        scalar("MD5")
            .describe("The MD5 digest of the text's UTF-8 bytes, in hex.")
            .example("MD5('abc')", "'900150983cd24fb0d6963f7d28e17f72'")
            .overload("text STRING -> STRING", typed!(arena, |text: &str| hex(&Md5::digest(text), LOWER_HEX, arena))),
    ]
}

const LOWER_HEX: &[u8; 16] = b"0123456789abcdef";
const UPPER_HEX: &[u8; 16] = b"0123456789ABCDEF";

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Hex,
    Utf8,
    Ascii,
    Base64,
}

impl Prepare for Encoding {
    fn prepare(name: &str) -> Eval<Encoding> {
        let all = [
            ("hex", Encoding::Hex),
            ("utf8", Encoding::Utf8),
            ("ascii", Encoding::Ascii),
            ("base64", Encoding::Base64),
        ];
        let found = all.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, encoding)| encoding).ok_or_else(|| EvalError::invalid(name, "hex, utf8, ascii or base64"))
    }
}

impl Encoding {
    fn decode<'a>(self, text: &'a str, arena: &'a Arena) -> Eval<&'a [u8]> {
        Ok(match self {
            Encoding::Utf8 => text.as_bytes(),
            Encoding::Ascii => collect(text.chars().map(|c| if c.is_ascii() { c as u8 } else { b'?' }), arena)?,
            Encoding::Hex => {
                let byte = |pair| hex_byte(pair).ok_or_else(|| EvalError::invalid(text, "pairs of hex digits"));
                try_collect(text.as_bytes().chunks(2).map(byte), arena)?
            }
            Encoding::Base64 => {
                freshet_types::text::bytes(text, arena).map_err(|_| EvalError::invalid(text, "base64"))?
            }
        })
    }

    fn encode<'a>(self, bytes: &'a [u8], hex_digits: &[u8; 16], arena: &'a Arena) -> Eval<&'a str> {
        match self {
            Encoding::Hex => hex(bytes, hex_digits, arena),
            Encoding::Utf8 => lossy_utf8(bytes, arena),
            Encoding::Ascii => collect_text(
                bytes.iter().map(|&byte| if byte.is_ascii() { byte.into() } else { char::REPLACEMENT_CHARACTER }),
                arena,
            ),
            Encoding::Base64 => {
                let mut out = Text::new(arena);
                out.display(base64::display::Base64Display::new(bytes, &base64::prelude::BASE64_STANDARD));
                out.finish()
            }
        }
    }
}

pub(super) fn lossy_utf8<'a>(bytes: &'a [u8], arena: &'a Arena) -> Eval<&'a str> {
    str::from_utf8(bytes).or_else(|_| collect_text(String::from_utf8_lossy(bytes).chars(), arena))
}

pub(super) fn hex_byte(pair: &[u8]) -> Option<u8> {
    let [high, low] = *pair else { return None };
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

fn hex<'a>(bytes: &[u8], digits: &[u8; 16], arena: &'a Arena) -> Eval<&'a str> {
    collect_text(
        bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|half| digits[usize::from(half)].into()),
        arena,
    )
}

/// Only the `0x` form may have an odd number of digits.
fn bare_hex<'a>(text: &'a str, arena: &'a Arena) -> Eval<&'a str> {
    match text.strip_prefix("0x") {
        Some(digits) if digits.len() % 2 == 1 => collect_text("0".chars().chain(digits.chars()), arena),
        Some(digits) => Ok(digits),
        None => Ok(text
            .strip_prefix(['x', 'X'])
            .and_then(|text| text.strip_prefix('\'')?.strip_suffix('\''))
            .unwrap_or(text)),
    }
}

fn big_endian<const N: usize>(bytes: &[u8], order: &str) -> Eval<[u8; N]> {
    let mut bytes: [u8; N] =
        bytes.try_into().map_err(|_| EvalError::new(format!("expected {N} bytes, not {}", bytes.len())))?;
    if order.eq_ignore_ascii_case("LITTLE_ENDIAN") {
        bytes.reverse();
    } else if !order.eq_ignore_ascii_case("BIG_ENDIAN") {
        return Err(EvalError::invalid(order, "BIG_ENDIAN or LITTLE_ENDIAN"));
    }
    Ok(bytes)
}
