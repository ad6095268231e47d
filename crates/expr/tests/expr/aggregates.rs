use freshet_expr::{
    Aggregate, AggregateOptions, CollectLimits, FunctionKind, Rules, RunsOn, compile_aggregate, compile_aggregate_with,
    functions,
};
use freshet_sql::parse_expr;
use freshet_types::{Arena, Field, SqlType, Value, codec};

use crate::harness::{constant, is_value};

/// The aggregate, and its arguments for each of the values of column `x`.
fn prepare<'a>(sql: &str, rows: &str, arena: &'a Arena) -> (Aggregate, Vec<Vec<Value<'a>>>) {
    prepare_with(sql, rows, AggregateOptions::default(), arena)
}

fn on(runs_on: RunsOn) -> AggregateOptions {
    AggregateOptions { runs_on, ..Default::default() }
}

fn prepare_with<'a>(
    sql: &str,
    rows: &str,
    options: AggregateOptions,
    arena: &'a Arena,
) -> (Aggregate, Vec<Vec<Value<'a>>>) {
    let (Value::Array(values), SqlType::Array(ty)) = constant(rows, arena) else { panic!("{rows} is not an array") };
    let aggregate = compile_aggregate_with(&parse_expr(sql).unwrap(), &[Field::new("X", *ty)], options).unwrap();
    let arguments =
        |&x| aggregate.arguments().iter().map(|each| each.eval(&[x], arena).unwrap().copy_into(arena)).collect();
    let rows = values.iter().map(arguments).collect();
    (aggregate, rows)
}

/// The state is stored and read back after each row.
fn add_all<'a>(aggregate: &'a Aggregate, rows: &[Vec<Value<'a>>], first_arrival: usize, arena: &'a Arena) -> Value<'a> {
    rows.iter().zip(first_arrival as i64..).fold(aggregate.initial(), |state, (arguments, arrival)| {
        let mut bytes = Vec::new();
        codec::write_row(&[aggregate.add(state, arguments, arrival, arena).unwrap()], &mut bytes);
        codec::read_row(&mut &*arena.alloc_slice_copy(&bytes), arena).unwrap()[0]
    })
}

/// Holds when the rows are added in order, and when they are cut anywhere into two sessions that then merge.
pub fn check(sql: &str, rows: &str, expected: &str) {
    let arena = &Arena::new();
    let (aggregate, rows) = prepare(sql, &format!("ARRAY[{rows}]"), arena);
    let merged = (0..=rows.len()).map(|cut| {
        let (earlier, later) =
            (add_all(&aggregate, &rows[..cut], 0, arena), add_all(&aggregate, &rows[cut..], cut, arena));
        aggregate.merge(earlier, later, arena).unwrap()
    });
    for state in merged.chain([add_all(&aggregate, &rows, 0, arena)]) {
        let result = aggregate.result(state, arena).unwrap();
        assert!(is_value(result, Some(aggregate.ty()), expected), "{sql} gave {result:?}, not {expected}");
    }
}

fn examples() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    let examples =
        functions().filter(|function| function.kind == FunctionKind::Aggregate).flat_map(|function| &function.examples);
    examples.map(|example| (example.sql, example.rows.unwrap(), example.result))
}

#[test]
fn examples_hold() {
    examples().for_each(|(sql, rows, result)| check(sql, rows, result));
}

#[test]
fn nulls_overflow_and_ties() {
    let nothing = "CAST(NULL AS INT)";
    for (sql, expected) in [
        ("SUM(x)", "0"),
        ("AVG(x)", "NULL"),
        ("MAX(x)", "NULL"),
        ("TOPK(x, 1)", "ARRAY[]"),
        ("STDDEV_SAMPLE(x)", "NULL"),
    ] {
        check(sql, nothing, expected);
    }
    check("CORRELATION(x, x)", "1", "CAST('NaN' AS DOUBLE)");
    check("STDDEV_SAMP(x)", "4", "NULL");
    check("STDDEV_SAMPLE(x)", "4", "0");
    check("SUM(x)", "2147483647, 1, -2", "2147483646");
    check("SUM(x)", "9223372036854775807, 9223372036854775807, -9223372036854775807", "9223372036854775807");
    check("SUM(x)", "9.5, 9.5, -9.9", "9.1");
    check("SUM(x)", "1e308, 1e308, -1e308", "1e308");
    check("SUM_LIST(x)", "ARRAY[2147483647, 5], ARRAY[-6]", "2147483646");
    check("AVG(x)", "9223372036854775807, 9223372036854775807", "9223372036854775807");
    check("AVG(x)", "1e308, 1e308", "1e308");
    check("AVG(x)", "2147483647, 2147483647", "2147483647");
    check("SUM(x)", "10.25, 0.50", "10.75");
    check("MAX(x)", "'z', 'å', ''", "'å'");
    check("LATEST_BY_OFFSET(x, FALSE)", "1, NULL", "NULL");
    check("VAR_SAMP(x)", "1000000000002, 1000000000005, 1000000000008", "9");
    check("TOPK(LEN(x), x, 1)", "'a', 'b'", "ARRAY[STRUCT(`sort_col` := 1, `col0` := 'a')]");
}

#[test]
fn values_with_maps_are_counted_apart() {
    check("COUNT(DISTINCT x)", "MAP('a' := 1, 'b' := 2), MAP('a' := 2), NULL, MAP('b' := 2, 'a' := 1)", "2");
    check("COUNT(DISTINCT STRUCT(m := MAP('a' := x)))", "4, 9, 4, 2", "3");
}

#[test]
fn retracting_a_row_undoes_adding_it() {
    for (sql, rows, _) in examples() {
        let arena = &Arena::new();
        let (aggregate, rows) = prepare_with(sql, &format!("ARRAY[{rows}]"), on(RunsOn::Table), arena);
        let mut state = add_all(&aggregate, &rows, 0, arena);
        assert_eq!(aggregate.retract(state, &rows[0], arena).is_ok(), aggregate.supports_tables(), "{sql}");
        for kept in (0..rows.len()).rev().filter(|_| aggregate.supports_tables()) {
            state = aggregate.retract(state, &rows[kept], arena).unwrap();
            let expected = add_all(&aggregate, &rows[..kept], 0, arena);
            assert_eq!(aggregate.result(state, arena), aggregate.result(expected, arena), "{sql}");
        }
    }
}

#[test]
fn a_sum_that_does_not_fit_has_no_result_unless_it_is_widened() {
    for (value, failure, wide) in [
        ("9.5", "SUM: '19.0' is not within the range of DECIMAL(2, 1)", Some("19.0")),
        ("2147483647", "SUM: 4294967294 is not within the range of INTEGER", Some("4294967294")),
        (
            "9223372036854775807",
            "SUM: 18446744073709551614 is not within the range of BIGINT",
            Some("18446744073709551614."),
        ),
        ("1e308", "SUM: the sum is not within the range of DOUBLE", None),
    ] {
        let arena = &Arena::new();
        let prepared = |runs_on| prepare_with("SUM(x)", &format!("ARRAY[{value}, {value}]"), on(runs_on), arena);
        let ((sum, rows), widened) = (prepared(RunsOn::Stream), prepared(RunsOn::Pull).0);
        assert_eq!(sum.result(add_all(&sum, &rows, 0, arena), arena).unwrap_err().to_string(), failure);
        let result = widened.result(add_all(&widened, &rows, 0, arena), arena).ok();
        assert_eq!(result.is_some(), wide.is_some(), "{value}");
        assert!(result.zip(wide).is_none_or(|(result, wide)| is_value(result, Some(widened.ty()), wide)), "{value}");
    }
}

#[test]
fn an_outlier_that_is_taken_back_leaves_no_trace() {
    for outlier in ["CAST('NaN' AS DOUBLE)", "CAST('-Infinity' AS DOUBLE)", "1e308", "9.99e15", "1e-300"] {
        for sql in
            ["SUM(x)", "AVG(x)", "SUM_LIST(ARRAY[x, x])", "STDDEV_SAMP(x)", "VAR_SAMP(x)", "CORRELATION(x, ABS(x))"]
        {
            let arena = &Arena::new();
            let (aggregate, rows) =
                prepare_with(sql, &format!("ARRAY[{outlier}, 1e-1, -2e-1, 7e-1]"), on(RunsOn::Table), arena);
            let state = aggregate.retract(add_all(&aggregate, &rows, 0, arena), &rows[0], arena).unwrap();
            let expected = aggregate.result(add_all(&aggregate, &rows[1..], 0, arena), arena).unwrap();
            assert!(matches!(expected, Value::Double(number) if number.is_finite()), "{sql}");
            assert_eq!(aggregate.result(state, arena), Ok(expected), "{sql} without {outlier}");
        }
    }
}

#[test]
fn states_of_release_0_1_carry_on() {
    let moments = [2.0, 7.0, 7.0, 4.5, 4.5, 4.5].map(Value::Double);
    for (sql, state, expected) in [
        ("SUM(x)", Value::Int(7), Value::Int(15)),
        ("SUM(x * 1e0)", Value::Double(f64::NAN), Value::Double(f64::NAN)),
        ("AVG(x)", Value::Struct(&[Value::BigInt(7), Value::BigInt(2)]), Value::Double(5.0)),
        ("STDDEV_SAMP(x)", Value::Struct(&moments), Value::Double(9.0)),
        ("STDDEV_SAMPLE(x)", Value::Struct(&moments), Value::Double(3.0)),
        ("CORRELATION(x, x)", Value::Struct(&moments), Value::Double(1.0)),
    ] {
        for runs_on in [RunsOn::Stream, RunsOn::Table] {
            let (arena, options) = (&Arena::new(), AggregateOptions { rules: Rules::Release0_1, ..on(runs_on) });
            let (aggregate, rows) = prepare_with(sql, "ARRAY[8]", options, arena);
            assert_eq!(
                aggregate.result(aggregate.add(state, &rows[0], 3, arena).unwrap(), arena),
                Ok(expected),
                "{sql}"
            );
        }
    }
}

#[test]
fn count_distinct_is_exact_and_then_close() {
    for (count, tolerance) in [(511, 0), (600, 30), (20_000, 1_000)] {
        let arena = &Arena::new();
        let (distinct, rows) =
            prepare("COUNT_DISTINCT(CAST(x AS STRING))", &format!("GENERATE_SERIES(1, {count})"), arena);
        let state = distinct.merge(
            add_all(&distinct, &rows[..400], 0, arena),
            add_all(&distinct, &rows[300..], 0, arena),
            arena,
        );
        let Ok(Value::BigInt(estimate)) = distinct.result(state.unwrap(), arena) else { panic!("not a count") };
        assert!(estimate.abs_diff(count) <= tolerance, "{estimate} for {count}");
    }
}

#[test]
fn collections_stop_at_their_limit() {
    let arena = &Arena::new();
    let options = AggregateOptions { limits: CollectLimits { list: Some(1), set: Some(2) }, ..Default::default() };
    let rows = [1, 2, 3].map(|x| vec![Value::Int(x)]);
    for (sql, expected) in [("COLLECT_LIST(x)", "ARRAY[1]"), ("COLLECT_SET(x)", "ARRAY[1, 2]")] {
        let aggregate =
            compile_aggregate_with(&parse_expr(sql).unwrap(), &[Field::new("X", SqlType::Int)], options).unwrap();
        assert!(is_value(add_all(&aggregate, &rows, 0, arena), Some(aggregate.ty()), expected), "{sql}");
    }
}

#[test]
fn misuse_is_refused() {
    for (sql, words) in [
        ("TOPK(x, x)", "must be a constant"),
        ("TOPK(x, 0)", "at least 1"),
        ("SUM(MAX(x))", "aggregate function"),
        ("SUM('a')", "does not accept"),
    ] {
        let error = compile_aggregate(&parse_expr(sql).unwrap(), &[Field::new("X", SqlType::Int)]).err().unwrap();
        assert!(error.message.contains(words), "{sql}: {error}");
    }
}
