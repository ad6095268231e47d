use freshet_expr::{Aggregate, CollectLimits, FunctionKind, compile_aggregate, compile_aggregate_with, functions};
use freshet_sql::parse_expr;
use freshet_types::{Arena, Field, SqlType, Value, codec};

use crate::harness::{constant, is_value};

/// The aggregate, and its arguments for each of the values of column `x`.
fn prepare<'a>(sql: &str, rows: &str, arena: &'a Arena) -> (Aggregate, Vec<Vec<Value<'a>>>) {
    let (Value::Array(values), SqlType::Array(ty)) = constant(rows, arena) else { panic!("{rows} is not an array") };
    let aggregate = compile_aggregate(&parse_expr(sql).unwrap(), &[Field::new("X", *ty)]).unwrap();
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
    for (sql, expected) in
        [("SUM(x)", "0"), ("AVG(x)", "0"), ("MAX(x)", "NULL"), ("TOPK(x, 1)", "ARRAY[]"), ("STDDEV_SAMP(x)", "0")]
    {
        check(sql, nothing, expected);
    }
    check("CORRELATION(x, x)", "1", "CAST('NaN' AS DOUBLE)");
    check("SUM(x)", "2147483647, 1", "-2147483648");
    check("AVG(x)", "2147483647, 2147483647", "2147483647");
    check("SUM(x)", "10.25, 0.50", "10.75");
    check("MAX(x)", "'z', 'å', ''", "'å'");
    check("LATEST_BY_OFFSET(x, FALSE)", "1, NULL", "NULL");
    check("STDDEV_SAMP(x)", "1000000000002, 1000000000005, 1000000000008", "9");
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
        let (aggregate, rows) = prepare(sql, &format!("ARRAY[{rows}]"), arena);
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
fn a_decimal_sum_that_outgrows_its_type_fails() {
    let arena = &Arena::new();
    let (sum, rows) = prepare("SUM(x)", "ARRAY[9.5]", arena);
    let error = sum.add(add_all(&sum, &rows, 0, arena), &rows[0], 1, arena).unwrap_err();
    assert_eq!(error.to_string(), "SUM: '19.0' is not within the range of DECIMAL(2, 1)");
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
    let limits = CollectLimits { list: Some(1), set: Some(2) };
    let rows = [1, 2, 3].map(|x| vec![Value::Int(x)]);
    for (sql, expected) in [("COLLECT_LIST(x)", "ARRAY[1]"), ("COLLECT_SET(x)", "ARRAY[1, 2]")] {
        let aggregate =
            compile_aggregate_with(&parse_expr(sql).unwrap(), &[Field::new("X", SqlType::Int)], limits).unwrap();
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
