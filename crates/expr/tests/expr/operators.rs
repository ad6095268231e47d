use freshet_expr::{Replay, Rules, compile, compile_as};
use freshet_sql::{parse_expr, parse_type};
use freshet_types::{Arena, Field, SqlType, Value};

use crate::harness::{check, is_value};

#[test]
fn arithmetic_never_wraps() {
    check(
        "seven / 2 ==> 3
        -seven % 4 ==> -3
        2147483647 + seven ==> fails: 2147483647 + 7 is not within the range of INTEGER
        -2147483648 / -1 ==> fails: range of INTEGER
        -2147483648 % -1 ==> 0
        seven * 2000000000000000000 ==> fails: range of BIGINT
        -(-2147483641 - seven) ==> fails: range of INTEGER
        ABS(-9223372036854775801 - seven) ==> fails: range of BIGINT
        ROUND(9223372036854775800 + seven, -1) ==> fails: range of BIGINT
        ROUND(seven * 1e19) ==> fails: range of BIGINT
        TRUNC(SQRT(-seven)) ==> fails: range of BIGINT
        ROUND(SQRT(-seven), 1) ==> CAST('NaN' AS DOUBLE)
        seven * 1e308 ==> fails: range of DOUBLE
        EXP(seven * 1000) ==> fails: range of DOUBLE
        POWER(seven, 1000) ==> fails: range of DOUBLE
        CAST('Infinity' AS DOUBLE) * seven ==> CAST('Infinity' AS DOUBLE)
        seven + 3000000000 ==> 3000000007
        seven / 0 ==> fails: division by zero
        seven / 0e0 ==> fails: division by zero
        seven + 0.5e0 ==> type: DOUBLE
        word + 1 ==> refused: + cannot be applied to STRING and INTEGER
        seven + NULL ==> refused: INTEGER and NULL
        -word ==> refused: expected a number",
    );
}

#[test]
fn null_is_a_value() {
    check(
        "no_int + 1 ==> NULL
        -no_int IS NULL AND (seven - no_int) IS NULL ==> TRUE
        no_int / 0 ==> NULL
        no_int + 1 > 0 OR TRUE ==> TRUE
        IFNULL(no_int + 1, 5) ==> 5
        no_flag OR seven > 1 ==> TRUE
        no_flag OR seven < 1 ==> NULL
        no_flag AND seven < 1 ==> FALSE
        no_flag AND seven > 1 ==> NULL
        (NOT no_flag) IS NULL ==> TRUE
        no_text LIKE 'a%' OR word LIKE no_text OR seven = 7 ==> TRUE
        CASE WHEN no_flag THEN 1 WHEN NOT no_flag THEN 2 ELSE 3 END ==> 3
        word + '/' + no_text ==> NULL
        word || no_text || '!' ==> NULL
        word || comma || '!' ==> 'blåbær,!'
        TO_BYTES(comma, 'utf8') || TO_BYTES('!', 'utf8') ==> TO_BYTES(',!', 'utf8')
        TO_BYTES(comma, 'utf8') || TO_BYTES(no_text, 'utf8') ==> NULL
        TRANSFORM(ARRAY[seven, no_int], x => x + 1) ==> ARRAY[8, NULL]
        FILTER(ARRAY[TRUE, no_flag, FALSE], x => x) ==> ARRAY[TRUE]
        REDUCE(ARRAY[no_int, seven], 0, (sum, x) => IFNULL(sum + x, sum)) ==> 7",
    );
}

#[test]
fn a_row_of_release_0_1_is_replayed_by_its_rules() {
    let columns =
        [Field::new("FLAG", SqlType::Boolean), Field::new("N", SqlType::Int), Field::new("T", SqlType::String)];
    let (row, arena) = ([Value::Null; 3], Arena::new());
    for (sql, then, is_exact) in [
        ("flag OR n IS NULL", Value::Null, false),
        ("CASE WHEN flag THEN 1 ELSE 2 END", Value::Null, false),
        ("(n + 1) IS NULL", Value::Null, false),
        ("'a' + t", Value::String("anull"), false),
        ("'a' || t", Value::String("a"), false),
        ("n > 1 OR n IS NULL", Value::Boolean(true), true),
    ] {
        let replay = |rules| Replay::of(&[parse_expr(sql).unwrap()], &columns, rules).unwrap();
        assert_eq!(replay(Rules::Release0_1).eval(&row, &arena), [then], "{sql}");
        assert_eq!(replay(Rules::Release0_1).is_exact(), is_exact, "{sql}");
        assert!(replay(Rules::default()).is_exact(), "{sql}");
    }
}

#[test]
fn decimals_keep_their_scale() {
    check(
        "1.50 + 10.125 ==> 11.625
        1.50 + 10.125 ==> type: DECIMAL(6, 3)
        1.5 * 2.00 ==> type: DECIMAL(6, 3)
        seven * 0.10 ==> 0.70
        2.0 / 3.0 ==> 0.666667
        -2.0 / 3.0 ==> -0.666667
        1.00 / seven ==> 0.1428571428571
        7.5 % -2 ==> 1.5
        1.0 / 0.0 ==> fails: division by zero
        99999999999999999999.9 * 99999999999999999999.9 ==> 9999999999999999999980000000000000000000.01
        -(-9223372036854775808.) ==> 9223372036854775808.",
    );
}

#[test]
fn comparisons_with_null_are_false() {
    check(
        "no_int = 1 OR no_int <> 1 OR no_int < 1 ==> FALSE
        no_int IS DISTINCT FROM 1 ==> TRUE
        no_int IS NOT DISTINCT FROM no_int ==> TRUE
        no_int NOT BETWEEN 1 AND 2 ==> TRUE
        NOT no_flag ==> NULL
        seven = NULL ==> refused: IS NULL
        seven = 7.00 AND seven < 7.5e0 AND seven BETWEEN 6.5 AND 3000000000 ==> TRUE
        SQRT(-1) = SQRT(-1) ==> FALSE
        '😀' < 'ﬁ' ==> TRUE
        seven = '7' ==> refused: cannot be compared
        ARRAY[seven] = ARRAY[7.0] ==> TRUE
        ARRAY[1] < ARRAY[2] ==> refused: have no order
        FROM_DAYS(1) = '1970-01-02' AND FROM_DAYS(1) < FROM_UNIXTIME(86400001) ==> TRUE
        a_rowtime = '2024' AND a_rowtime BETWEEN '2024-01-01T01:00+0100' AND '2024-01-02' ==> TRUE
        a_rowtime > 'noon' ==> refused: not a timestamp
        text_rowtime = 'noon' ==> TRUE
        seven AND TRUE ==> refused: expected BOOLEAN",
    );
}

#[test]
fn lists_take_the_type_of_their_first_item() {
    check(
        "seven IN (1, '7.0', NULL) ==> TRUE
        seven IN (9, 8, 7, 6, 5, 4, 3, 2, NULL) ==> TRUE
        no_int IN (9, 8, 7, 6, 5, 4, 3, 2, NULL) ==> FALSE
        seven NOT IN (1, no_int) ==> TRUE
        '1.50' IN (1.50) ==> TRUE
        FALSE IN ('No') ==> TRUE
        seven IN ('seven') ==> refused: not a valid INTEGER
        seven IN (word) ==> refused: expected INTEGER
        ARRAY[1, 2.5, NULL] ==> type: ARRAY<DECIMAL(11, 1)>
        ARRAY[STRUCT(a := 1), STRUCT(b := 'x')] ==> ARRAY[STRUCT(a := 1, b := NULL), STRUCT(a := NULL, b := 'x')]
        ARRAY[1, seven / 0] ==> ARRAY[1, NULL]
        ARRAY[NULL] ==> refused: not NULL
        MAP('a' := 1, 'a' := seven) ==> MAP('a' := 7)
        STRUCT(a := 1, a := 2) ==> refused: two fields
        CASE WHEN seven > 9 THEN 1 WHEN seven > 5 THEN 2.5 END ==> 2.5
        CASE seven WHEN 1 THEN 'one' END ==> NULL
        CASE WHEN TRUE THEN 1 ELSE seven / 0 END ==> 1
        CASE WHEN TRUE THEN 1 ELSE 'x' END ==> refused: expected INTEGER",
    );
}

#[test]
fn parts_of_containers() {
    check(
        "ARRAY[4, 9][-1] ==> 9
        ARRAY[4, 9][0] ==> NULL
        ARRAY[4, 9][-9223372036854775808] ==> NULL
        no_ints[1] ==> NULL
        MAP(word := 1)['blåbær'] ==> 1
        MAP(word := 1)[1] ==> refused: expected STRING
        STRUCT(city := word)->city ==> 'blåbær'
        STRUCT(city := word)->citi ==> refused: did you mean CITY?
        sevn ==> refused: did you mean SEVEN?",
    );
}

#[test]
fn like_has_wildcards_and_an_escape() {
    check(
        "word LIKE 'bl_b%' AND word LIKE '%åb%' AND word NOT LIKE 'BL%' ==> TRUE
        '5%' LIKE '5!%' ESCAPE '!' AND '55' NOT LIKE '5!%' ESCAPE '!' ==> TRUE
        '' LIKE '%' ==> TRUE
        no_text NOT LIKE 'a' ==> NULL",
    );
}

#[test]
fn casts() {
    check(
        "CAST(-1.9 AS BIGINT) ==> -1
        CAST(' 42 ' AS INT) ==> 42
        CAST('4.2' AS INT) ==> fails: not an INT
        CAST(1.005e0 AS DECIMAL(3, 2)) ==> 1.01
        CAST('-1.5e1' AS DECIMAL(2, 0)) ==> -15
        CAST('1e999999999' AS DECIMAL(2, 0)) ==> fails: not a DECIMAL
        CAST(9.99 AS DECIMAL(2, 1)) ==> fails: range of DECIMAL(2, 1)
        CAST('TRUE' AS BOOLEAN) ==> TRUE
        CAST(1e7 AS STRING) ==> '1.0E7'
        CAST(STRUCT(a := ARRAY[1, NULL], b := no_int, c := MAP('k' := 1.0)) AS STRING) ==> 'Struct{A=[1, null],C={k=1.0}}'
        CAST(FROM_UNIXTIME(-1) AS STRING) ==> '1969-12-31T23:59:59.999'
        CAST(CAST(FROM_UNIXTIME(-1000) AS TIME) AS STRING) ==> '23:59:59'
        CAST(CAST('2024-02' AS DATE) AS STRING) ==> '2024-02-01'
        CAST('2023-02-29' AS DATE) ==> fails: no such date
        CAST(MAP('1' := 1, '01' := 2) AS MAP<INT, STRING>) ==> MAP(1 := '2')
        CAST(3000000000 AS TIMESTAMP) ==> refused: FROM_UNIXTIME",
    );
}

#[test]
fn a_value_for_a_column_is_coerced_or_refused() {
    for (sql, ty, expected) in [
        ("1", "DECIMAL(3, 2)", Ok("1.00")),
        (
            "STRUCT(b := ARRAY['1970-01-02', NULL])",
            "STRUCT<a INT, b ARRAY<DATE>>",
            Ok("STRUCT(a := NULL, b := ARRAY[FROM_DAYS(1), NULL])"),
        ),
        ("1.234", "DECIMAL(3, 2)", Err("more decimal places")),
        ("5 + 5", "DECIMAL(3, 2)", Err("range")),
        ("'10'", "INT", Err("expected INTEGER")),
        ("3000000000", "INT", Err("expected INTEGER")),
        ("'soon'", "DATE", Err("not a date")),
    ] {
        let ty = parse_type(ty).unwrap().resolve(&|_| None).unwrap();
        match (compile_as(&parse_expr(sql).unwrap(), &[], &ty), expected) {
            (Ok(compiled), Ok(expected)) => {
                assert!(is_value(compiled.as_constant().unwrap(), Some(&ty), expected), "{sql}")
            }
            (Err(error), Err(words)) => assert!(error.message.contains(words), "{sql}: {error}"),
            (actual, _) => panic!("{sql}: {:?}", actual.err()),
        }
    }
}

#[test]
fn a_failure_that_becomes_null_is_noted() {
    let compiled = compile(&parse_expr("IFNULL(1 / a, 5)").unwrap(), &[Field::new("A", SqlType::Int)]).unwrap();
    let (arena, recovered) = (Arena::new(), std::cell::Cell::new(None));
    for (a, expected) in [(Value::Int(0), Some("division by zero")), (Value::Null, None)] {
        assert_eq!(compiled.eval_noting(&[a], &arena, &recovered), Ok(Value::Int(5)));
        assert_eq!(recovered.take().map(|error| error.to_string()).as_deref(), expected);
    }
}

#[test]
fn constants_are_folded_unless_they_vary() {
    let is_folded = |sql| compile(&parse_expr(sql).unwrap(), &[]).unwrap().as_constant().is_some();
    assert!(is_folded("UCASE('a') + CAST(1 + 2 AS STRING)"));
    assert!(!["RANDOM() + 1", "LEN(UUID())", "UNIX_TIMESTAMP()", "UNIX_DATE()"].into_iter().any(is_folded));
}

/// Test threads have 2 MB of stack.
#[test]
fn the_deepest_expressions_that_parse_also_run() {
    let shapes: [fn(usize) -> String; 4] = [
        |n| format!("a{}", " * a".repeat(n)),
        |n| format!("{}a{}", "ABS(".repeat(n), ")".repeat(n)),
        |n| format!("{}a{}", "REDUCE(ARRAY[1], 0, (s, x) => ".repeat(n), ")".repeat(n)),
        |n| format!("{}a{}{}", "CASE WHEN a = 1 THEN ".repeat(60), " * a".repeat(n), " END".repeat(60)),
    ];
    for shape in shapes {
        let deepest = (50..).map_while(|n| parse_expr(&shape(n)).ok()).last().unwrap();
        let compiled = compile(&deepest, &[Field::new("A", SqlType::Int)]).unwrap();
        assert_eq!(compiled.eval(&[Value::Int(1)], &Arena::new()), Ok(Value::Int(1)));
    }
}

#[test]
fn standard_sql_for_casts_times_and_tests() {
    check(
        r#"'12'::int + seven ==> 19
        -seven::double precision ==> -7e0
        seven::text::numeric(4, 1) ==> 7.0
        CAST(seven AS CHARACTER VARYING(3)) ==> '7'
        TRY_CAST(word AS INT) IS NULL ==> TRUE
        TRY_CAST(no_flag AS INT) ==> refused: cannot be cast
        no_flag IS NOT TRUE ==> TRUE
        (seven = 7) IS FALSE ==> FALSE
        word ILIKE 'BLÅ%' ==> TRUE
        no_text NOT ILIKE '%' ==> NULL
        LENGTH(UPPER(SUBSTR(word, 3))) ==> 4
        DATE '2024-01-31' + INTERVAL '1' MONTH ==> '2024-02-29'
        DATE '2024-01-31' - INTERVAL '1 year 2 hours' ==> '2023-01-30T22:00'
        INTERVAL 90 MINUTES + TIME '23:00' ==> '00:30'
        a_rowtime - INTERVAL '1' SECOND ==> 1704067199000
        a_rowtime = TIMESTAMP '2024-01-01 00:00:00' ==> TRUE
        DATE '9999-12-31' + INTERVAL '2147483647' MONTH ==> fails: too far
        seven + INTERVAL '1' DAY ==> refused: beside an INTERVAL
        INTERVAL '1' DAY ==> refused: can only be added
        TIMESTAMP '2024-07-01 12:00' AT TIME ZONE 'Europe/Oslo' ==> '2024-07-01T14:00'
        EXTRACT(DOW FROM a_rowtime) ==> 1
        CAST('{"a": [1, null], "B": {"c": "x"}, "d": 1}' AS STRUCT<a ARRAY<INT>, b MAP<STRING, STRING>, e INT>) ==> STRUCT(a := ARRAY[1, NULL], b := MAP('c' := 'x'))
        CAST('[1]' AS STRUCT<a INT>) ==> fails: is not JSON for
        TRY_CAST('["a"]' AS ARRAY<INT>) ==> NULL
        ABS(seven) FILTER (WHERE TRUE) ==> refused: only an aggregate"#,
    );
}
