//! Tables of `expression ==> expected`, one case to a line.

use freshet_expr::{compile, compile_as, compile_table_function};
use freshet_sql::parse_expr;
use freshet_types::{Arena, Field, SqlType, Value};

/// Each column holds what its expression gives. Reading one keeps a case from being folded into a constant.
const COLUMNS: [(&str, &str); 10] = [
    ("SEVEN", "7"),
    ("WORD", "'blåbær'"),
    ("COMMA", "','"),
    ("NO_INT", "CAST(NULL AS INT)"),
    ("NO_TEXT", "CAST(NULL AS STRING)"),
    ("NO_FLAG", "CAST(NULL AS BOOLEAN)"),
    ("NO_INTS", "CAST(NULL AS ARRAY<INT>)"),
    ("EMPTY", "CAST(ARRAY[] AS ARRAY<INT>)"),
    ("A_ROWTIME", "1704067200000"),
    ("TEXT_ROWTIME", "'noon'"),
];

pub fn constant<'a>(sql: &str, arena: &'a Arena) -> (Value<'a>, SqlType) {
    let compiled = compile(&parse_expr(sql).unwrap(), &[]).unwrap_or_else(|error| panic!("{sql}: {error}"));
    (compiled.eval(&[], arena).unwrap().copy_into(arena), compiled.ty().unwrap().clone())
}

pub fn is_value(actual: Value, ty: Option<&SqlType>, expected: &str) -> bool {
    let expected = compile_as(&parse_expr(expected).unwrap(), &[], ty.unwrap_or(&SqlType::String));
    expected.is_ok_and(|expected| expected.eval(&[], &Arena::new()) == Ok(actual))
}

/// `expected` is an array of the table function's values.
#[track_caller]
pub fn check_rows(sql: &str, expected: &str) {
    let (table, arena) = (compile_table_function(&parse_expr(sql).unwrap(), &[]).unwrap(), Arena::new());
    let rows = Value::Array(table.eval(&[], &arena, &Default::default()).unwrap());
    assert!(is_value(rows, Some(&SqlType::array(table.ty().clone())), expected), "{sql} gave {rows:?}");
}

/// What is expected is an expression, or `type: T`, or `fails: words` for a row, or `refused: words` for a statement.
#[track_caller]
pub fn check(table: &str) {
    let arena = Arena::new();
    let column = |(name, sql)| {
        let (value, ty) = constant(sql, &arena);
        (Field::new(name, ty), value)
    };
    let (columns, row): (Vec<_>, Vec<_>) = COLUMNS.into_iter().map(column).unzip();
    let run = |sql: &str, expected: &str| {
        let outcome = match compile(&parse_expr(sql).unwrap(), &columns) {
            Err(error) => format!("refused: {error}"),
            Ok(compiled) if expected.starts_with("type: ") => {
                let ty = compiled.ty().unwrap();
                return (expected != format!("type: {ty}")).then(|| ty.to_string());
            }
            Ok(compiled) => match compiled.eval(&row, &arena) {
                Err(error) => format!("fails: {error}"),
                Ok(value) if expected.starts_with("fails:") || expected.starts_with("refused:") => format!("{value:?}"),
                Ok(value) => return (!is_value(value, compiled.ty(), expected)).then(|| format!("{value:?}")),
            },
        };
        let agrees =
            expected.split_once(": ").is_some_and(|(kind, words)| outcome.starts_with(kind) && outcome.contains(words));
        (!agrees).then_some(outcome)
    };
    let cases = table.lines().map(str::trim).filter(|line| !line.is_empty());
    let wrong = cases.filter_map(|case| {
        let (sql, expected) = case.split_once(" ==> ").unwrap();
        run(sql, expected).map(|actual| format!("{case}\n    but got {actual:.300}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
