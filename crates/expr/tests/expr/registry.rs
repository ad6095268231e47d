//! What holds for every function.

use freshet_expr::{FunctionKind, TypePattern, compile, compile_table_function, functions, reference_page};
use freshet_sql::parse_expr;
use freshet_types::{Arena, SqlType, Value};
use rand::prelude::*;

use crate::harness::{check, is_value};

#[test]
fn every_function_is_described_and_its_examples_hold() {
    for function in functions() {
        assert!(!function.description.is_empty() && !function.examples.is_empty(), "{}", function.name);
        for example in &function.examples {
            match function.kind {
                FunctionKind::Scalar => check(&format!("{} ==> {}", example.sql, example.result)),
                FunctionKind::Table => {
                    let (table, arena) =
                        (compile_table_function(&parse_expr(example.sql).unwrap(), &[]).unwrap(), Arena::new());
                    let rows = Value::Array(table.eval(&[], &arena).unwrap());
                    assert!(
                        is_value(rows, Some(&SqlType::array(table.ty().clone())), example.result),
                        "{}",
                        example.sql
                    );
                }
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
