//! Doubles as Java prints them.

use std::fmt;

/// Displays as Java's `Double.toString`: `1.0`, `0.001`, `1.0E7`, `1.5E-4`, `NaN`, `-Infinity`.
pub struct JavaDouble(pub f64);

impl fmt::Display for JavaDouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.0;
        if value.is_nan() {
            return f.write_str("NaN");
        }
        if value.is_infinite() {
            return f.write_str(if value > 0.0 { "Infinity" } else { "-Infinity" });
        }
        let mut buffer = ryu::Buffer::new();
        let shortest = buffer.format_finite(value);
        if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
            return f.write_str(shortest);
        }
        let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
        let (whole, fraction) =
            mantissa.trim_start_matches('-').split_once('.').unwrap_or((mantissa.trim_start_matches('-'), ""));
        let mut digits = [0; 32];
        digits[..whole.len()].copy_from_slice(whole.as_bytes());
        digits[whole.len()..][..fraction.len()].copy_from_slice(fraction.as_bytes());
        let digits = str::from_utf8(&digits[..whole.len() + fraction.len()]).map_err(|_| fmt::Error)?;
        let significant = digits.trim_start_matches('0');
        let shift = whole.len() as i32 - 1 - (digits.len() - significant.len()) as i32;
        let exponent = exponent.parse::<i32>().map_err(|_| fmt::Error)? + shift;
        let (first, rest) = significant.trim_end_matches('0').split_at(1);
        let sign = if value < 0.0 { "-" } else { "" };
        write!(f, "{sign}{first}.{}E{exponent}", if rest.is_empty() { "0" } else { rest })
    }
}

#[cfg(test)]
mod tests {
    use super::JavaDouble;

    #[test]
    fn switches_to_scientific_notation_where_java_does() {
        let cases = [
            (1.0, "1.0"),
            (-0.0, "-0.0"),
            (0.001, "0.001"),
            (0.00015, "1.5E-4"),
            (9999999.5, "9999999.5"),
            (1e7, "1.0E7"),
            (-12345678.9, "-1.23456789E7"),
            (1e300, "1.0E300"),
            (-1e-300, "-1.0E-300"),
            (f64::MAX, "1.7976931348623157E308"),
            (f64::NEG_INFINITY, "-Infinity"),
        ];
        for (value, text) in cases {
            assert_eq!(JavaDouble(value).to_string(), text);
        }
    }
}
