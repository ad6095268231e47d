use freshet_sql::{Expr, parse_expr, parse_statement, parse_type};

#[test]
fn an_error_shows_its_line_and_marks_its_place() {
    let script = "SELECT 'é'\r\n\tFROM s WHER x > 1;";
    let expected =
        "unexpected WHER (line 2, column 9)\n  |\n2 |  FROM s WHER x > 1;\n  |         ^^^^ did you mean WHERE?";
    assert_eq!(parse_statement(script).unwrap_err().render(script), expected);
}

#[test]
fn a_long_line_is_clipped() {
    let script = format!("SELECT {0} ? {0} FROM s;", "é, ".repeat(500));
    let rendered = parse_statement(&script).unwrap_err().render(&script);
    assert!(rendered.lines().all(|line| line.chars().count() < 140), "{rendered}");
}

#[test]
fn mistakes_are_named() {
    for (statement, expected) in [
        ("SELCT 1;", "did you mean SELECT?"),
        ("SELECT a FROM s EMIT CHANGE;", "did you mean CHANGES?"),
        ("SELECT a FROM s GRUOP BY a;", "did you mean GROUP?"),
        ("SELECT a FROM s WINDOW TUMBLNG (SIZE 1 DAY);", "did you mean TUMBLING?"),
        ("SELECT a FROM s WINDOW SESSION (1 SECNDS);", "did you mean SECONDS?"),
        ("SELECT a FROM s WINDOW SESSION (9999999999999999 DAYS);", "too long"),
        ("SELECT ‘a’ FROM s;", "curly quote"),
        ("SELECT 'a’ FROM s;", "curly quote"),
        ("SELECT 'a FROM s;", "never closed"),
        ("SELECT a == 1 FROM s;", "use ="),
        ("SELECT 1 < a < 3 FROM s;", "cannot be chained"),
        ("SELECT a, FROM s;", "expected an expression, but found FROM"),
        ("SELECT 9223372036854775808 FROM s;", "too large for a BIGINT"),
        ("SELECT 1e999 FROM s;", "too large for a DOUBLE"),
        ("SELECT a FROM s GROUP BY a AND b;", "separate keys with commas"),
        ("SELECT t + INTERVAL '1.5' HOUR FROM s;", "not a length of time"),
        ("SELECT DATE '2026-02-30';", "not a DATE"),
        ("SELECT SUM(a) OVER (ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM s;", "ends at the CURRENT ROW"),
        ("SELECT a FROM s, t RIGHT JOIN u ON b;", "cannot follow a comma"),
        ("SELECT SUM(DISTINCT a) FROM s;", "only COUNT takes DISTINCT"),
        ("SELECT a FROM s WINDOW TUMBLING (SIZE 1 HOUR, TIME ZONE 'UTC');", "only a TUMBLING window of DAYS"),
        ("CREATE STREAM s (end INT);", "write `END`"),
        ("CREATE STREAM s (a DECIMAL);", "DECIMAL(precision, scale)"),
        ("CREATE STREAM s (a DECIMAL(2, 3));", "scale cannot be more"),
        ("SHOW TOPICS; SHOW TOPICS;", "unexpected SHOW"),
        ("", "but found the end of the statement"),
    ] {
        let error = parse_statement(statement).unwrap_err().to_string();
        assert!(error.contains(expected), "{statement}: {error}");
    }
}

#[test]
fn an_unknown_type_suggests_a_known_one() {
    let error = parse_type("ARRAY<STIRNG>").unwrap().resolve(&|_| None).unwrap_err();
    assert_eq!(error.to_string(), "unknown type STIRNG; did you mean STRING?");
}

/// Test threads have 2 MB of stack.
#[test]
fn depth_is_bounded_and_breadth_is_not() {
    let shapes: [fn(usize) -> String; 9] = [
        |n| format!("{}{}a{}", "F(x => ".repeat(n), "(".repeat(199), ")".repeat(199 + n)),
        |n| format!("{}a{}", "(".repeat(n), " + a) * a".repeat(n)),
        |n| format!("{}a{}", "(".repeat(n), ")".repeat(n)),
        |n| format!("{}a{}", "F(x => ".repeat(n), ")".repeat(n)),
        |n| format!("{}a{}", "CASE WHEN a THEN ".repeat(n), " END".repeat(n)),
        |n| format!("CAST(a AS {}INT{})", "ARRAY<".repeat(n), ">".repeat(n)),
        |n| format!("{}a", "- ".repeat(n)),
        |n| format!("a{}", " + a".repeat(n)),
        |n| format!("a{}", "->b".repeat(n)),
    ];
    for shape in shapes {
        assert!(parse_expr(&shape(20_000)).is_err());
        let deepest = (50..).map_while(|n| parse_expr(&shape(n)).ok()).last().unwrap();
        let stored = serde_json::to_string(&deepest.clone()).unwrap();
        assert_eq!(serde_json::from_str::<Expr>(&stored).unwrap(), deepest);
        let statements = (50..).map_while(|n| parse_statement(&format!("SELECT * FROM s QUALIFY {}", shape(n))).ok());
        let deepest = statements.last().unwrap();
        assert_eq!(parse_statement(&deepest.to_string()), Ok(deepest));
    }
    assert!(parse_statement(&"SELECT a FROM (".repeat(20_000)).is_err());
    assert!(parse_statement(&"WITH a AS (".repeat(20_000)).is_err());
    assert!(parse_statement(&"EXPLAIN ".repeat(20_000)).is_err());
    assert!(parse_expr(&format!("a{}", " AND a = 1 OR b".repeat(5_000))).is_ok());
    assert!(parse_expr(&format!("a IN (0{})", ", 1".repeat(20_000))).is_ok());
}
