//! Expressions and aggregates over NULLs and the ends of each type's range, beside a real PostgreSQL.

use std::cell::Cell;

use freshet_expr::{AggregateOptions, RunsOn, compile, compile_aggregate_with};
use freshet_sql::parse_expr;
use freshet_types::{Arena, Field, Value};

use super::generator::{COLUMNS_OF_A_TYPE, Generator, SHORTEST, TYPES, Type};
use crate::harness::postgres::Postgres;
use crate::harness::{Random, full_size};

const ROWS: usize = 24;
/// Gives one line for a query: `null`, `error` and its cause, or `=` and the value.
const ATTEMPT: &str = "CREATE FUNCTION attempt(query text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE result text;
    BEGIN EXECUTE query INTO result; RETURN COALESCE('=' || result, 'null');
    EXCEPTION WHEN data_exception THEN RETURN 'error ' || SQLERRM; END $$;";

/// The same rows in Freshet's values, and in PostgreSQL's table `t`, numbered by `n`.
struct Sample<'a> {
    postgres: Postgres,
    random: Random,
    columns: Vec<Field>,
    rows: Vec<Vec<Value<'a>>>,
}

impl<'a> Sample<'a> {
    fn new(arena: &'a Arena) -> Sample<'a> {
        let given = std::env::var("FRESHET_TEST_SEED").ok().map(|seed| seed.parse().unwrap());
        let seed = given.unwrap_or_else(|| std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64);
        println!("FRESHET_TEST_SEED={seed}");
        let (mut random, mut columns, mut rows) = (Random::new(seed), Vec::new(), vec![Vec::new(); ROWS]);
        let mut selected = Vec::new();
        for (ty, number) in TYPES.into_iter().flat_map(|ty| (0..COLUMNS_OF_A_TYPE).map(move |number| (ty, number))) {
            let ([ours, theirs], mut literals) = (ty.names(), Vec::new());
            for row in &mut rows {
                let text = ty.values().get(random.below(ty.values().len() as u64 + 2) as usize);
                literals.push(text.map_or("NULL".to_owned(), |text| format!("'{text}'")));
                let cast = compile(&parse_expr(&format!("CAST({} AS {ours})", literals.last().unwrap())).unwrap(), &[])
                    .unwrap();
                row.push(cast.eval(&[], arena).unwrap().copy_into(arena));
                columns.truncate(row.len() - 1);
                columns.push(Field::new(ty.column(number), cast.ty().unwrap().clone()));
            }
            selected.push(format!("unnest(ARRAY[{}]::{theirs}[]) AS {}", literals.join(", "), ty.column(number)));
        }
        let postgres = Postgres::start();
        postgres.run(&format!(
            "{ATTEMPT} {SHORTEST} CREATE TABLE t AS SELECT generate_series(0, {ROWS} - 1) AS n, {};",
            selected.join(", ")
        ));
        Sample { postgres, random, columns, rows }
    }

    /// What PostgreSQL gives for each query, with each row's number in place of its `%s`.
    fn answers(&self, queries: impl Iterator<Item = String>) -> Vec<String> {
        let attempt = |query| format!("SELECT attempt(replace($q${query}$q$, '%s', n::text)) FROM t ORDER BY n;\n");
        self.postgres.run(&queries.map(attempt).collect::<String>()).lines().map(str::to_owned).collect()
    }
}

/// Doubles may differ by `tolerance` of their size.
fn agrees(ours: Value, theirs: &str, tolerance: f64) -> bool {
    let Some(theirs) = theirs.strip_prefix('=') else { return ours.is_null() && theirs == "null" };
    let is_number = |number: String| {
        let plain = |text: &str| {
            if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
        };
        plain(&number) == plain(theirs)
    };
    match ours {
        Value::Boolean(flag) => theirs == flag.to_string(),
        Value::Int(number) => is_number(number.to_string()),
        Value::BigInt(number) => is_number(number.to_string()),
        Value::Decimal(number) => is_number(number.to_string()),
        Value::Double(number) => (number - theirs.parse::<f64>().unwrap()).abs() <= tolerance * number.abs(),
        Value::String(text) => text == theirs,
        _ => false,
    }
}

#[test]
fn random_expressions_agree_or_fail_alike() {
    let arena = Arena::new();
    let mut sample = Sample::new(&arena);
    let mut generator = Generator { random: &mut sample.random, columns: &sample.columns };
    let expressions = Vec::from_iter((0..full_size(32_000)).map(|_| {
        let ty = generator.pick(&TYPES);
        generator.expression(ty, 4)
    }));
    let answers =
        sample.answers(expressions.iter().map(|[_, theirs]| format!("SELECT ({theirs})::text FROM t WHERE n = %s")));
    assert_eq!(answers.len(), expressions.len() * ROWS);

    let (mut values, mut failures, mut wrong) = (0, 0, Vec::new());
    for ([sql, _], answers) in expressions.iter().zip(answers.chunks(ROWS)) {
        let compiled =
            compile(&parse_expr(sql).unwrap(), &sample.columns).unwrap_or_else(|error| panic!("{sql}: {error}"));
        for (row, theirs) in sample.rows.iter().zip(answers) {
            let (scratch, failed_part) = (Arena::new(), Cell::new(None));
            let ours = compiled.eval_noting(row, &scratch, &failed_part);
            let is_right = match theirs.strip_prefix("error ") {
                // A double that is too small becomes 0.
                Some(cause) if cause.contains("underflow") => continue,
                // A function's argument that fails is counted, and the function goes on with NULL.
                Some(_) => ours.is_err() || failed_part.take().is_some(),
                None => ours.as_ref().is_ok_and(|&ours| agrees(ours, theirs, 0.0)),
            };
            *(if theirs.starts_with("error ") { &mut failures } else { &mut values }) += 1;
            wrong
                .extend((!is_right).then(|| format!("{sql}\n  on {row:?}\n  gives {ours:?}, and PostgreSQL {theirs}")));
        }
    }
    println!("{values} values and {failures} failures compared");
    wrong.sort_by_key(String::len);
    assert!(wrong.is_empty(), "{} differ, such as\n{}", wrong.len(), wrong[..wrong.len().min(5)].join("\n"));
    assert!(values > 0 && failures > 0);
}

/// Each aggregate takes all rows, and then gives them back one at a time.
#[test]
fn aggregates_agree_as_rows_are_taken_back() {
    let arena = Arena::new();
    let sample = Sample::new(&arena);
    // The sum of no values is 0. Statistics take doubles, which PostgreSQL is exact on only as `numeric`.
    let of_doubles = |name: &str| format!("{name}(round(#::float8::numeric, 30))");
    let functions = [
        ("SUM", "COALESCE(SUM(#), 0)".to_owned()),
        ("COUNT", "COUNT(#)".to_owned()),
        ("AVG", "AVG(round(#::numeric, 30))".to_owned()),
        ("VAR_SAMP", of_doubles("VAR_SAMP")),
        ("STDDEV_SAMP", of_doubles("STDDEV_SAMP")),
    ];
    let columns = [Type::Int, Type::BigInt]
        .into_iter()
        .flat_map(|ty| (0..COLUMNS_OF_A_TYPE).map(move |number| ty.column(number)));
    let mut calls =
        Vec::from_iter(columns.flat_map(|column| functions.iter().map(move |function| (function, column.clone()))));
    calls.push((&functions[0], Type::Decimal.column(0)));
    let queries = calls
        .iter()
        .map(|((_, theirs), column)| format!("SELECT {}::text FROM t WHERE n > %s", theirs.replace('#', column)));
    for (((name, _), column), answers) in calls.iter().zip(sample.answers(queries).chunks(ROWS)) {
        let sql = format!("{name}({column})");
        // Only a pull query's sum has a type that every total fits.
        let options = AggregateOptions {
            runs_on: if *name == "SUM" { RunsOn::Pull } else { RunsOn::Table },
            ..Default::default()
        };
        let aggregate = compile_aggregate_with(&parse_expr(&sql).unwrap(), &sample.columns, options).unwrap();
        let arguments = |row: &[Value]| [aggregate.arguments()[0].eval(row, &arena).unwrap().copy_into(&arena)];
        let mut state = sample
            .rows
            .iter()
            .fold(aggregate.initial(), |state, row| aggregate.add(state, &arguments(row), 0, &arena).unwrap());
        for (row, theirs) in sample.rows.iter().zip(answers) {
            state = aggregate.retract(state, &arguments(row), &arena).unwrap();
            let ours = aggregate.result(state, &arena).unwrap();
            assert!(agrees(ours, theirs, 1e-12), "{sql} gives {ours:?}, and PostgreSQL {theirs}");
        }
    }
}
