//! Single values as text, as JSON and DELIMITED both spell them.

use std::fmt::Display;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use freshet_types::bigdecimal::num_bigint::BigInt;
use freshet_types::{Arena, Decimal, JavaDouble, SqlType, Value};

use crate::iso_time::DAY;

/// Why a text is not a value of some type.
pub(crate) type Reason = &'static str;

/// As Java decodes a string: bytes that are not UTF-8 become U+FFFD.
#[inline]
pub(crate) fn lossy_text<'a>(bytes: &'a [u8], arena: &'a Arena) -> &'a str {
    freshet_types::codec::as_text(bytes).unwrap_or_else(|| arena.alloc_str(&String::from_utf8_lossy(bytes)))
}

#[inline]
pub(crate) fn parse<'a>(text: &'a str, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>, Reason> {
    const WHOLE: Reason = "it is not a whole number in that type's range";
    Ok(match *ty {
        // As Java's `Boolean.parseBoolean`, which ksqlDB follows: any other word is false.
        SqlType::Boolean => Value::Boolean(text.eq_ignore_ascii_case("true")),
        SqlType::Int => Value::Int(text.parse().map_err(|_| WHOLE)?),
        SqlType::BigInt => Value::BigInt(text.parse().map_err(|_| WHOLE)?),
        SqlType::Double => Value::Double(parse_double(text).ok_or("it is not a number")?),
        SqlType::Decimal { precision, scale } => Value::Decimal(parse_decimal(text, precision, scale, arena)?),
        SqlType::String => Value::String(text),
        SqlType::Bytes => Value::Bytes(parse_base64(text, arena).ok_or("it is not base64")?),
        SqlType::Date => Value::Date(text.parse().map_err(|_| "it is not a number of days since 1970")?),
        SqlType::Time => time_of_day(text.parse().map_err(|_| "it is not a number of milliseconds")?)?,
        SqlType::Timestamp => Value::Timestamp(text.parse().map_err(|_| "it is not a number of milliseconds")?),
        SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_) => return Err("it is text"),
    })
}

pub(crate) fn time_of_day(millis: i64) -> Result<Value<'static>, Reason> {
    if (0..DAY).contains(&millis) { Ok(Value::Time(millis as i32)) } else { Err("it is outside the 24 hours of a day") }
}

/// As Java's `Double.parseDouble`, without its hexadecimal form.
fn parse_double(text: &str) -> Option<f64> {
    let text = text.trim_matches(|character| character <= ' ');
    let magnitude = text.strip_prefix(['+', '-']).unwrap_or(text);
    match magnitude.as_bytes().first()? {
        b'0'..=b'9' | b'.' => text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text).parse().ok(),
        _ if magnitude == "NaN" || magnitude == "Infinity" => text.parse().ok(),
        _ => None,
    }
}

fn parse_base64<'a>(text: &str, arena: &'a Arena) -> Option<&'a [u8]> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_padding_mode(DecodePaddingMode::Indifferent)
            .with_decode_allow_trailing_bits(true),
    );
    let bytes = arena.alloc_slice_fill_copy(base64::decoded_len_estimate(text.len()), 0);
    let length = LENIENT.decode_slice(text, bytes).ok().or_else(|| {
        // MIME encoders break their lines.
        LENIENT.decode_slice(text.split_ascii_whitespace().collect::<String>(), bytes).ok()
    })?;
    Some(&bytes[..length])
}

/// A number in decimal notation: the digits of `whole` and `fraction`, times ten to the `exponent`.
struct Digits<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl Digits<'_> {
    fn parse(text: &str) -> Option<Digits<'_>> {
        let magnitude = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (mantissa, exponent) = match magnitude.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
            None => (magnitude, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = Digits {
            negative: text.starts_with('-'),
            whole: whole.as_bytes(),
            fraction: fraction.as_bytes(),
            exponent: i64::from(exponent) - fraction.len() as i64,
        };
        (digits.len() > 0 && digits.iter().all(|digit| digit <= 9)).then_some(digits)
    }

    fn len(&self) -> usize {
        self.whole.len() + self.fraction.len()
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.iter().chain(self.fraction).map(|byte| byte.wrapping_sub(b'0'))
    }
}

/// Never rounds: ksqlDB refuses a number that does not fit the column exactly.
fn parse_decimal<'a>(text: &str, precision: u32, scale: u32, arena: &'a Arena) -> Result<Decimal<'a>, Reason> {
    let digits = Digits::parse(text).ok_or("it is not a number")?;
    let Some(leading_zeros) = digits.iter().position(|digit| digit != 0) else {
        return Ok(Decimal::new(0, scale));
    };
    let trailing_zeros = digits.iter().rev().take_while(|&digit| digit == 0).count();
    let count = digits.len() - leading_zeros - trailing_zeros;
    let padding = digits.exponent + trailing_zeros as i64 + i64::from(scale);
    if padding < 0 {
        return Err("it has too many digits after the point");
    }
    if count as i64 + padding > i64::from(precision) {
        return Err("it has too many digits before the point");
    }
    let significant = digits.iter().skip(leading_zeros).take(count);
    let sign = if digits.negative { -1 } else { 1 };
    if count as i64 + padding <= 38 {
        let unscaled = significant.fold(0, |sum, digit| sum * 10 + i128::from(digit));
        return Ok(Decimal::from_i128(sign * unscaled * 10i128.pow(padding as u32), scale, arena));
    }
    let unscaled = significant.fold(BigInt::ZERO, |sum, digit| sum * 10 + digit);
    Ok(Decimal::from_unscaled(&(unscaled * sign * BigInt::from(10).pow(padding as u32)), scale, arena))
}

/// As Java's `BigDecimal.longValue`: the fraction is cut off, and so are the bits above the 64th.
pub(crate) fn truncate(text: &str) -> Option<i64> {
    let digits = Digits::parse(text)?;
    let kept = (digits.len() as i64 + digits.exponent.min(0)).max(0) as usize;
    let whole = digits.iter().take(kept).fold(0i64, |sum, digit| sum.wrapping_mul(10).wrapping_add(digit.into()));
    let whole = whole.wrapping_mul(10i64.wrapping_pow(digits.exponent.clamp(0, 64) as u32));
    Some(if digits.negative { whole.wrapping_neg() } else { whole })
}

/// Appends the value with no quoting. Null and collections, which each format spells its own way, append nothing.
#[inline]
pub(crate) fn write(value: &Value, out: &mut Vec<u8>) {
    match *value {
        Value::Boolean(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Value::Int(number) | Value::Date(number) | Value::Time(number) => {
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        }
        Value::BigInt(number) | Value::Timestamp(number) => {
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        }
        Value::Double(number) => display(JavaDouble(number), out),
        Value::Decimal(number) => display(number, out),
        Value::String(text) => out.extend_from_slice(text.as_bytes()),
        Value::Bytes(bytes) => {
            let start = out.len();
            out.resize(start + bytes.len().div_ceil(3) * 4, 0);
            STANDARD.encode_slice(bytes, &mut out[start..]).expect("room was made for the base64");
        }
        Value::Null | Value::Array(_) | Value::Map(_) | Value::Struct(_) => {}
    }
}

pub(crate) fn display(value: impl Display, out: &mut Vec<u8>) {
    write!(out, "{value}").expect("writing to a vector cannot fail");
}
