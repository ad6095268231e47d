//! What holds for every function.

use freshet_expr::{FunctionKind, TypePattern, compile, functions, reference_page};
use freshet_sql::parse_expr;
use freshet_types::{Arena, SqlType, Value};
use rand::prelude::*;

use crate::harness::{check, check_rows};

#[test]
fn every_function_is_described_and_its_examples_hold() {
    for function in functions() {
        assert!(!function.description.is_empty() && !function.examples.is_empty(), "{}", function.name);
        for example in &function.examples {
            match function.kind {
                FunctionKind::Scalar => check(&format!("{} ==> {}", example.sql, example.result)),
                FunctionKind::Table => check_rows(example.sql, example.result),
                FunctionKind::Aggregate => assert!(example.rows.is_some(), "{}", example.sql),
            }
        }
    }
}

#[test]
fn the_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/functions.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, reference_page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference_page(), "run this test with UPDATE_DOCS=1");
}

#[test]
fn every_function_of_ksqldbs_manual_exists() {
    let names =
        include_str!("manual.txt").lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    let missing: Vec<_> = names.filter(|name| freshet_expr::function(name).is_none()).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

/// Text that means something to one function and is rubbish to the others.
#[rustfmt::skip]
const TEXTS: &[&str] = &[
    "''", "'a'", "'å😀'", "'%'", r"'\'", "'(?'", "'[['", "'$1'", "'$.a[0]'", r#"'{"a": [1]}'"#, "'[1, null]'", "'hex'",
    "'base64'", "'yyyyDDD[ppH'", "'w YYYY zzzz'", "'9999366'", "'-18:00'", "'Europe/Oslo'", "'a://[å:?%41#'", r"'\u00e5'",
];

fn awkward(pattern: &TypePattern, rng: &mut StdRng) -> String {
    let (ty, choices): (&str, &[&str]) = match pattern {
        TypePattern::TimeUnit => return "DAYS".to_owned(),
        TypePattern::Lambda(parameters, result) => {
            return format!("({}) => {}", ["a", "b", "c"][..parameters.len()].join(", "), awkward(result, rng));
        }
        TypePattern::Array(_) => ("ARRAY<STRING>", &["ARRAY[]", "ARRAY['å', NULL, '', 'å']"]),
        TypePattern::Map(..) => ("MAP<STRING, STRING>", &["MAP()", "MAP('å' := NULL, NULL := '')"]),
        TypePattern::Decimal => {
            ("DECIMAL(40, 3)", &["0", "-0.001", "9223372036854775.807", "-99999999999999999999999.5"])
        }
        TypePattern::Exact(SqlType::Boolean) => ("BOOLEAN", &["TRUE", "FALSE"]),
        TypePattern::Exact(SqlType::Int) => ("INT", &["0", "1", "-1", "3", "2147483647", "-2147483648"]),
        TypePattern::Exact(SqlType::BigInt) => ("BIGINT", &["0", "-1", "9223372036854775807", "-9223372036854775808"]),
        TypePattern::Exact(SqlType::Double) => ("DOUBLE", &["0", "-0.5", "'NaN'", "'-Infinity'", "1.7e308", "5e-324"]),
        TypePattern::Exact(SqlType::Bytes) => {
            ("BYTES", &["TO_BYTES('', 'hex')", "TO_BYTES('ff', 'hex')", "TO_BYTES('åååå', 'utf8')"])
        }
        TypePattern::Exact(SqlType::Date) => ("DATE", &["'2024'", "FROM_DAYS(2147483647)", "FROM_DAYS(-800000)"]),
        TypePattern::Exact(SqlType::Time) => ("TIME", &["'00:00'", "'23:59:59.999'"]),
        TypePattern::Exact(SqlType::Timestamp) => {
            ("TIMESTAMP", &["'0000'", "'9999-12-31T23'", "FROM_UNIXTIME(-9223372036854775808)"])
        }
        _ => ("STRING", TEXTS),
    };
    format!("CAST({} AS {ty})", if rng.random_ratio(1, 8) { "NULL" } else { choices.choose(rng).unwrap() })
}

fn has_type(value: Value, ty: &SqlType) -> bool {
    match (value, ty) {
        (Value::Array(items), SqlType::Array(ty)) => items.iter().all(|&item| has_type(item, ty)),
        (Value::Map(entries), SqlType::Map(key, value)) => {
            entries.iter().all(|&(k, v)| has_type(k, key) && has_type(v, value))
        }
        (Value::Struct(values), SqlType::Struct(fields)) => {
            values.iter().zip(fields).all(|(&value, field)| has_type(value, &field.ty))
        }
        (Value::Decimal(number), SqlType::Decimal { scale, .. }) => number.scale() == *scale,
        _ => value.is_null() || format!("{value:?}").starts_with(&format!("{ty:?}(")),
    }
}

#[test]
fn every_overload_gives_its_type_or_an_error_for_null_empty_and_extreme_arguments() {
    for function in functions().filter(|function| function.kind == FunctionKind::Scalar) {
        for (signature, seed) in
            function.signatures.iter().flat_map(|signature| (0..60).map(move |seed| (signature, seed)))
        {
            let rng = &mut StdRng::seed_from_u64(seed);
            let arguments: Vec<_> = signature.parameters.iter().map(|parameter| awkward(&parameter.ty, rng)).collect();
            let sql = format!("{}({})", function.name, arguments.join(", "));
            let compiled = compile(&parse_expr(&sql).unwrap(), &[]).unwrap_or_else(|error| panic!("{sql}: {error}"));
            match compiled.eval(&[], &Arena::new()) {
                Ok(value) => assert!(has_type(value, compiled.ty().unwrap()), "seed {seed}: {sql} gave {value:?}"),
                Err(error) => assert!(!error.to_string().contains("planned for"), "seed {seed}: {sql}: {error}"),
            }
        }
    }
}

/// The functions that describe a rule of their own have cases in `edges.txt`.
#[test]
fn a_null_argument_gives_null_unless_the_description_says_otherwise() {
    let plain =
        functions().filter(|function| function.kind == FunctionKind::Scalar && !function.description.contains("NULL"));
    for (function, signature) in plain.flat_map(|function| function.signatures.iter().map(move |one| (function, one))) {
        let required = || signature.parameters.iter().filter(|parameter| parameter.default.is_none());
        for null in 0..required().count() {
            let outcome = |seed| {
                let rng = &mut StdRng::seed_from_u64(seed);
                let mut arguments: Vec<_> = required().map(|parameter| awkward(&parameter.ty, rng)).collect();
                // A lambda or a unit is no value, and so cannot be NULL.
                arguments[null] =
                    format!("CAST(NULL AS {}", arguments[null].strip_prefix("CAST(")?.rsplit_once(" AS ")?.1);
                let sql = format!("{}({})", function.name, arguments.join(", "));
                let is_null =
                    compile(&parse_expr(&sql).unwrap(), &[]).unwrap().eval(&[], &Arena::new()).map(|v| v.is_null());
                assert_ne!(is_null, Ok(false), "{sql}");
                Some(is_null.is_ok())
            };
            // The other arguments may be rubbish, but not every time.
            let outcomes: Vec<bool> = (0..40).filter_map(outcome).collect();
            assert!(outcomes.is_empty() || outcomes.contains(&true), "{}", signature.call_text(function.name));
        }
    }
}
