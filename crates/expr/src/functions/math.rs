//! Numbers.

use freshet_types::{Arena, Decimal, SqlType, Value};

use crate::arithmetic::negate;
use crate::decimal::{self, Rounding, Shape};
use crate::error::{Eval, EvalError};
use crate::registry::{FunctionInfo, scalar, typed};

const NUMBERS: &[&str] = &["INT", "BIGINT", "DECIMAL", "DOUBLE"];

pub(super) fn functions() -> Vec<FunctionInfo> {
    let of_double = |name, description, body| scalar(name).describe(description).overload("x DOUBLE -> DOUBLE", body);
    vec![
        scalar("ABS").describe("The number without its sign.").example("ABS(-1.50)", "1.50").overloads(
            NUMBERS,
            "x # -> #",
            typed!(arena, |x: Value| match x {
                Value::Double(x) => Ok(Value::Double(x.abs())),
                _ if sign(x) == Some(-1) => negate(x, arena),
                _ => Ok(x),
            }),
        ),
        scalar("SIGN")
            .describe("-1, 0 or 1, as the number is negative, zero or positive.")
            .example("SIGN(-7)", "-1")
            .overloads(NUMBERS, "x # -> INT", typed!(|x: Value| sign(x))),
        scalar("CEIL")
            .describe("The smallest whole number that is not less than `x`.")
            .example("CEIL(1.2)", "2.0")
            .overloads(
                NUMBERS,
                "x # -> #",
                typed!(arena, |x: Value| match x {
                    Value::Double(x) => Ok(Value::Double(x.ceil())),
                    _ => round(x, 0, Rounding::Ceiling, arena),
                }),
            ),
        scalar("FLOOR")
            .describe("The largest whole number that is not greater than `x`.")
            .example("FLOOR(-1.2)", "-2.0")
            .overloads(
                NUMBERS,
                "x # -> #",
                typed!(arena, |x: Value| match x {
                    Value::Double(x) => Ok(Value::Double(x.floor())),
                    _ => round(x, 0, Rounding::Floor, arena),
                }),
            ),
        scalar("ROUND")
            .describe(
                "`x` rounded to `places` digits after the point, or before the point if `places` is negative. A tie \
                 goes towards positive infinity.",
            )
            .example("ROUND(-2.5)", "-2")
            .example("ROUND(1254.567, -1)", "1250.000")
            .overloads(
                &["INT", "BIGINT", "DOUBLE"],
                "x # -> BIGINT",
                typed!(|x: Value| match x {
                    Value::Double(x) => big_int(if x - x.floor() >= 0.5 { x.ceil() } else { x.floor() }),
                    _ => Ok(widened(x)),
                }),
            )
            .overload(
                "x DECIMAL -> DECIMAL",
                typed!(arena, |x: Decimal| decimal::round(x, 0, 0, Rounding::HalfCeiling, arena)),
            )
            .returning(whole_decimal)
            .overloads(
                &["DECIMAL", "DOUBLE"],
                "x #, places INT -> #",
                typed!(arena, |x: Value, places: i32| round(x, places, Rounding::HalfCeiling, arena)),
            )
            .overloads(
                &["INT", "BIGINT"],
                "x #, places INT -> BIGINT",
                typed!(arena, |x: Value, places: i32| round(widened(x), places, Rounding::HalfCeiling, arena)),
            ),
        scalar("TRUNC")
            .describe(
                "`x` cut towards zero, to `places` digits after the point, or before the point if `places` is \
                 negative.",
            )
            .example("TRUNC(-2.78, 1)", "-2.70")
            .overloads(&["INT", "BIGINT"], "x # -> #", typed!(|x: Value| x))
            .overload("x DOUBLE -> BIGINT", typed!(|x: f64| big_int(x.trunc())))
            .overload(
                "x DECIMAL -> DECIMAL",
                typed!(arena, |x: Decimal| decimal::round(x, 0, 0, Rounding::TowardsZero, arena)),
            )
            .returning(whole_decimal)
            .overloads(
                NUMBERS,
                "x #, places INT -> #",
                typed!(arena, |x: Value, places: i32| round(x, places, Rounding::TowardsZero, arena)),
            ),
        of_double("SQRT", "The square root.", typed!(|x: f64| x.sqrt())).example("SQRT(16)", "4"),
        of_double("CBRT", "The cube root.", typed!(|x: f64| x.cbrt())).example("CBRT(-8)", "-2"),
        of_double("EXP", "Euler's number to the power `x`.", typed!(|x: f64| finite(x.exp(), &[x])))
            .example("EXP(0)", "1"),
        of_double("LN", "The natural logarithm.", typed!(|x: f64| x.ln())).example("LN(1)", "0"),
        of_double("LOG", "The logarithm to `base`, or the natural one.", typed!(|x: f64| x.ln()))
            .example("LOG(2, 8)", "3")
            .overload(
                "base DOUBLE, x DOUBLE -> DOUBLE",
                typed!(|base: f64, x: f64| if base <= 0.0 || base == 1.0 { f64::NAN } else { x.ln() / base.ln() }),
            ),
        scalar("POWER").describe("`base` to the power `exponent`.").example("POWER(2, 10)", "1024").overload(
            "base DOUBLE, exponent DOUBLE -> DOUBLE",
            typed!(|base: f64, exponent: f64| {
                // The power of zero to a negative exponent is a pole, like the logarithm of zero, and no overflow.
                if base == 0.0 { Ok(base.powf(exponent)) } else { finite(base.powf(exponent), &[base, exponent]) }
            }),
        ),
        scalar("PI")
            .describe("The number π.")
            .example("ROUND(PI(), 2)", "3.14")
            .overload("-> DOUBLE", typed!(|| std::f64::consts::PI)),
        of_double("SIN", "The sine of an angle in radians.", typed!(|x: f64| x.sin())).example("SIN(PI() / 2)", "1"),
        of_double("COS", "The cosine of an angle in radians.", typed!(|x: f64| x.cos())).example("COS(PI())", "-1"),
        of_double("TAN", "The tangent of an angle in radians.", typed!(|x: f64| x.tan()))
            .example("ROUND(TAN(1), 3)", "1.557"),
        of_double("COT", "The cotangent of an angle in radians.", typed!(|x: f64| 1.0 / x.tan()))
            .example("ROUND(COT(1), 3)", "0.642"),
        of_double("ASIN", "The angle in radians whose sine is `x`.", typed!(|x: f64| x.asin()))
            .example("ASIN(1)", "PI() / 2"),
        of_double("ACOS", "The angle in radians whose cosine is `x`.", typed!(|x: f64| x.acos()))
            .example("ACOS(-1)", "PI()"),
        of_double("ATAN", "The angle in radians whose tangent is `x`.", typed!(|x: f64| x.atan()))
            .example("ATAN(1)", "PI() / 4"),
        scalar("ATAN2")
            .describe("The angle in radians from the x axis to the point (`x`, `y`).")
            .example("ATAN2(1, 0)", "PI() / 2")
            .overload("y DOUBLE, x DOUBLE -> DOUBLE", typed!(|y: f64, x: f64| y.atan2(x))),
        of_double("SINH", "The hyperbolic sine.", typed!(|x: f64| finite(x.sinh(), &[x])))
            .example("ROUND(SINH(1), 3)", "1.175"),
        of_double("COSH", "The hyperbolic cosine.", typed!(|x: f64| finite(x.cosh(), &[x])))
            .example("ROUND(COSH(1), 3)", "1.543"),
        of_double("TANH", "The hyperbolic tangent.", typed!(|x: f64| x.tanh())).example("ROUND(TANH(1), 3)", "0.762"),
        of_double(
            "DEGREES",
            "Converts an angle from radians to degrees.",
            typed!(|x: f64| finite(x.to_degrees(), &[x])),
        )
        .example("DEGREES(PI())", "180"),
        of_double("RADIANS", "Converts an angle from degrees to radians.", typed!(|x: f64| x.to_radians()))
            .example("RADIANS(180)", "PI()"),
        scalar("RANDOM")
            .describe("A random number, at least 0 and less than 1.")
            .example("RANDOM() < 1", "TRUE")
            .overload("-> DOUBLE", typed!(|| rand::random::<f64>()))
            .volatile(),
        scalar("GEO_DISTANCE")
            .describe(
                "The great-circle distance between two points given in degrees, in `'KM'` or `'MILES'`. A NULL unit \
                 is kilometres.",
            )
            .example("ROUND(GEO_DISTANCE(59.91, 10.75, 60.39, 5.32))", "305")
            .overload(
                "lat1 DOUBLE, lon1 DOUBLE, lat2 DOUBLE, lon2 DOUBLE, unit STRING = 'KM' -> DOUBLE",
                typed!(|lat1: f64, lon1: f64, lat2: f64, lon2: f64, unit: Option<&str>| {
                    central_angle((lat1, lon1), (lat2, lon2))? * earth_radius(unit.unwrap_or("KM"))?
                }),
            ),
    ]
}

fn sign(number: Value) -> Option<i32> {
    let order = match number {
        Value::Int(x) => x.cmp(&0),
        Value::BigInt(x) => x.cmp(&0),
        Value::Double(x) => x.partial_cmp(&0.0).unwrap_or(std::cmp::Ordering::Equal),
        Value::Decimal(x) => x.compare(&Decimal::new(0, 0)),
        _ => return None,
    };
    Some(order as i32)
}

fn widened(number: Value) -> Value {
    if let Value::Int(number) = number { Value::BigInt(number.into()) } else { number }
}

/// As in ksqlDB, there is no spare digit for a carry: `ROUND(9.9)` does not fit its type.
fn whole_decimal(arguments: &[SqlType]) -> SqlType {
    SqlType::Decimal { precision: Shape::of(&arguments[0]).map_or(1, Shape::whole_digits).max(1), scale: 0 }
}

/// Keeps the number's type. A double is rounded as it is printed, so 1.005 is a tie.
fn round<'a>(number: Value<'a>, places: i32, mode: Rounding, arena: &'a Arena) -> Eval<Value<'a>> {
    let round = |x: Decimal<'a>| decimal::round(x, places.into(), x.scale(), mode, arena);
    let whole = |x: i64| round(Decimal::new(x, 0));
    Ok(match number {
        Value::Int(x) => Value::Int(narrowed(whole(x.into()), SqlType::Int)?),
        Value::BigInt(x) => Value::BigInt(narrowed(whole(x), SqlType::BigInt)?),
        Value::Double(x) if !x.is_finite() => number,
        Value::Double(x) => Value::Double(finite(decimal::to_double(round(decimal::from_double(x, arena)?)), &[x])?),
        Value::Decimal(x) => Value::Decimal(round(x)),
        _ => Value::Null,
    })
}

fn narrowed<T: TryFrom<i64>>(whole: Decimal, ty: SqlType) -> Eval<T> {
    whole.small().and_then(|whole| whole.try_into().ok()).ok_or_else(|| EvalError::out_of_range(whole, ty))
}

fn big_int(whole: f64) -> Eval<Value<'static>> {
    match (i64::MIN as f64..-(i64::MIN as f64)).contains(&whole) {
        true => Ok(Value::BigInt(whole as i64)),
        false => Err(EvalError::out_of_range(format_args!("{whole:?}"), SqlType::BigInt)),
    }
}

/// Refuses a `result` that has overflowed from finite `arguments`.
fn finite(result: f64, arguments: &[f64]) -> Eval<f64> {
    match result.is_infinite() && arguments.iter().all(|argument| argument.is_finite()) {
        true => Err(EvalError::out_of_range("the result", SqlType::Double)),
        false => Ok(result),
    }
}

/// By the haversine formula.
fn central_angle((lat1, lon1): (f64, f64), (lat2, lon2): (f64, f64)) -> Eval<f64> {
    if lat1.abs().max(lat2.abs()) > 90.0 || lon1.abs().max(lon2.abs()) > 180.0 {
        return Err(EvalError::new("a latitude must be within ±90, and a longitude within ±180"));
    }
    let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
    let sum = haversine(lat2 - lat1) + haversine(lon2 - lon1) * lat1.to_radians().cos() * lat2.to_radians().cos();
    Ok(2.0 * sum.sqrt().clamp(0.0, 1.0).asin())
}

fn earth_radius(unit: &str) -> Eval<f64> {
    let is_any = |names: &[&str]| names.iter().any(|name| unit.eq_ignore_ascii_case(name));
    if is_any(&["", "km", "kilometer", "kilometers", "kilometre", "kilometres"]) {
        Ok(6371.0)
    } else if is_any(&["mi", "mile", "miles"]) {
        Ok(3959.0)
    } else {
        Err(EvalError::invalid(unit, "KM or MILES"))
    }
}
