use freshet_sql::*;
use rand::prelude::*;

/// Every form of statement, as it is printed.
const STATEMENTS: &[&str] = &[
    "SELECT *, A.*, B->C->*, D AS E FROM S AS A WHERE X > 1 PARTITION BY (X IS NULL), Y EMIT CHANGES LIMIT 3;",
    "SELECT COUNT(*) FROM S WINDOW TUMBLING (SIZE 1 DAYS, RETENTION 2 DAYS, GRACE PERIOD 0 SECONDS) GROUP BY A, B HAVING C EMIT FINAL;",
    "SELECT A FROM S WINDOW HOPPING (SIZE 90 SECONDS, ADVANCE BY 5 MILLISECONDS);",
    "SELECT A FROM S WINDOW SESSION (2 HOURS);",
    "SELECT A FROM S INNER JOIN T WITHIN 1 HOURS ON A = B FULL OUTER JOIN U WITHIN (1 DAYS, 2 DAYS) GRACE PERIOD 1 MINUTES ON C = D;",
    "SELECT TIMESTAMPADD(DAYS, DAY, T), TIMEADD(`DAY`, 1), REDUCE(A, 0, (S, X) => S + X) FROM S;",
    "SELECT A FROM S WINDOW SLIDING (SIZE 2 HOURS, GRACE PERIOD 1 HOURS) EMIT CHANGES EVERY 5 SECONDS;",
    "SELECT A FROM S WINDOW TUMBLING (SIZE 3 MONTHS, TIME ZONE 'Asia/Tokyo', RETENTION 400 DAYS);",
    "SELECT COUNT(DISTINCT A), LAG(A, 2) OVER (PARTITION BY B, C), COUNT(*) OVER () FROM CHANGES(T) AS C;",
    "SELECT * FROM S QUALIFY (ROW_NUMBER() OVER (PARTITION BY A ORDER BY B DESC, C) <= 3);",
    "SELECT * FROM S WHERE A DEDUPLICATE BY B, C WITHIN 2 MINUTES GRACE PERIOD 1 HOURS;",
    "SELECT A FROM T ORDER BY A DESC, B LIMIT 5 OFFSET 10;",
    "WITH A AS (SELECT X FROM S), B AS (SELECT X FROM A) SELECT * FROM (SELECT X FROM A UNION ALL SELECT X FROM B) AS U;",
    "INSERT FIRST WHEN A > 1 THEN INTO X WHEN B THEN INTO Y ELSE INTO Z SELECT * FROM S;",
    "INSERT ALL WHEN A THEN INTO X WITH C AS (SELECT A FROM S) SELECT * FROM C;",
    "INSERT INTO S WITH C AS (SELECT A FROM T) SELECT * FROM C;",
    "DELETE FROM T WHERE A = 1 AND B = 'x';",
    "INSERT INTO S VALUES (1, 2), (3, 4);",
    "CREATE OR REPLACE VIEW V AS SELECT A FROM S;",
    "DROP VIEW IF EXISTS V;",
    "SELECT * FROM S AS T MATCH_RECOGNIZE (PARTITION BY K ORDER BY ROWTIME GRACE PERIOD 1 SECONDS MEASURES A.X AS X SHOW TIMEOUT MATCHES \
     AFTER MATCH SKIP TO LAST B PATTERN (A+? (B | C D*){2,3} E? F{2}) WITHIN 1 HOURS DEFINE A AS X > PREV(X), B AS TRUE) AS M;",
    "SELECT A FROM ALL_CHANGES(S) AS C INNER JOIN T AS U FOR SYSTEM_TIME AS OF B ON C;",
    "SELECT DISTINCT * EXCEPT (A), T.* EXCEPT (B, C) FROM S LEFT OUTER JOIN T USING (K, L) INNER JOIN UNNEST(D) AS U (E) ON TRUE;",
    "SELECT (SELECT 1), ARRAY(SELECT A FROM (VALUES (1), (2)) AS V (A)) WHERE EXISTS (SELECT 1) AND 1 NOT IN (SELECT 2);",
    "SELECT STRING_AGG(A, ',' ORDER BY B DESC NULLS FIRST) FILTER (WHERE C), COUNT(*) FILTER (WHERE D) OVER (ROWS 2 PRECEDING) FROM S;",
    "SELECT SUM(A) OVER (ORDER BY T RANGE INTERVAL '10 MINUTES' PRECEDING), T - INTERVAL '1 MONTHS 2 DAYS', TRY_CAST(A AS DATE) FROM S;",
    "CREATE GLOBAL TABLE T (K INTEGER PRIMARY KEY);",
    "CREATE OR REPLACE SOURCE TABLE IF NOT EXISTS T (K INTEGER PRIMARY KEY, H BYTES HEADER('h')) WITH (A = 'b', C = -1);",
    "CREATE STREAM `s` (K STRUCT<> KEY, V MAP<STRING, ARRAY<ARRAY<DECIMAL(4, 2)>>>, H PAIRS HEADERS);",
    "CREATE TABLE T WITH (PARTITIONS = 2) AS SELECT A FROM S;",
    "INSERT INTO S WITH (QUERY_ID = 'q') SELECT A FROM T;",
    "INSERT INTO S (A, B) VALUES (1.50, 'it''s');",
    "DROP TABLE IF EXISTS T DELETE TOPIC;",
    "ALTER STREAM S ADD COLUMN A DATE, ADD COLUMN B TIME;",
    "ALTER SYSTEM 'a' = 'b';",
    "CREATE TYPE IF NOT EXISTS P AS STRUCT<A BIGINT>;",
    "DROP STREAM CASCADE DELETE TOPIC CASCADE;",
    "SHOW CREATE ALL;",
    "SHOW CREATE `ALL`;",
    "PRINT 'a' FROM '2026-03-02T09:00:00Z' LIMIT 3;",
    "PRINT 'a' FROM '2 HOURS AGO';",
    "PRINT 'a' FROM OFFSET 7 PARTITION 1 INTERVAL 2;",
    "DROP TYPE IF EXISTS P;",
    "CREATE OR REPLACE FUNCTION F(X INTEGER, RETURN ARRAY<P>) RETURNS STRING RETURN RETURN[X];",
    "CREATE AGGREGATE FUNCTION IF NOT EXISTS F() RETURNS DOUBLE LANGUAGE WASM FROM 'f.wasm' EXPORT 'g';",
    "CREATE TABLE FUNCTION FUNCTION(X DATE) RETURNS TIME LANGUAGE WASM AS 'AGFzbQ==';",
    "CREATE TABLE FUNCTION (LANGUAGE INTEGER PRIMARY KEY, AGGREGATE STRING);",
    "CREATE TABLE FUNCTION AS SELECT RETURNS FROM WASM;",
    "DROP FUNCTION IF EXISTS F;",
    "TERMINATE ALL;",
    "PAUSE `ALL`;",
    "RESUME CSAS_S_1;",
    "SHOW ALL TOPICS EXTENDED;",
    "SHOW QUERIES;",
    "SHOW SINK CONNECTORS;",
    "SHOW CONNECTOR PLUGINS;",
    "DESCRIBE FUNCTION EXTENDED;",
    "DESCRIBE TABLES EXTENDED;",
    "DESCRIBE FUNCTION ABS;",
    "EXPLAIN CSAS_S_1;",
    "EXPLAIN (FORMAT MERMAID);",
    "EXPLAIN (FORMAT DOT) CSAS_S_1;",
    "EXPLAIN (FORMAT JSON) SELECT A FROM S;",
    "EXPLAIN SELECT A FROM S;",
    "SET 'a' = 'b';",
    "UNSET 'a';",
    "DEFINE topicName = 'b';",
    "UNDEFINE topicName;",
    "PRINT 'a-b' FROM BEGINNING INTERVAL 2 LIMIT 3;",
    "RUN SCRIPT 'a.sql';",
    "CREATE SINK CONNECTOR IF NOT EXISTS `c` WITH (`connector.class` = 'x');",
    "DROP CONNECTOR IF EXISTS C;",
    "DESCRIBE CONNECTOR C;",
    "ASSERT NOT EXISTS TOPIC 't' WITH (PARTITIONS = 1) TIMEOUT 5 SECONDS;",
    "ASSERT SCHEMA SUBJECT 's' ID 4;",
    "ASSERT VALUES S (A) VALUES (1);",
    "ASSERT NULL VALUES S (K) KEY (1);",
    "ASSERT STREAM S (A DOUBLE) WITH (FORMAT = 'JSON');",
];

#[test]
fn statements_print_as_they_were_written() {
    for text in STATEMENTS {
        assert_eq!(parse_statement(text).unwrap().to_string(), *text);
    }
}

#[test]
fn other_spellings_mean_the_same() {
    for (text, canonical) in [
        ("select (a) b, \"c\" from s t emit changes", "SELECT A AS B, `c` FROM S AS T EMIT CHANGES;"),
        (
            "select a from s partition left join t on a != b",
            "SELECT A FROM S AS PARTITION LEFT OUTER JOIN T ON A <> B;",
        ),
        (
            "select a from s window w session (1 minute) group by (a, b)",
            "SELECT A FROM S WINDOW SESSION (1 MINUTES) GROUP BY A, B;",
        ),
        ("select 007, .5, 1e3, a-1, a<-1 from s", "SELECT 7, 0.5, 1000.0E0, A - 1, A < -1 FROM S;"),
        ("create stream if (key varchar(10) key)", "CREATE STREAM IF (KEY STRING KEY);"),
        (
            "select a from s union all select a from t emit changes",
            "SELECT * FROM (SELECT A FROM S UNION ALL SELECT A FROM T) EMIT CHANGES;",
        ),
        ("select a from s qualify place <= 3", "SELECT A FROM S QUALIFY (PLACE <= 3);"),
        (
            "select a from s window tumbling (size 1 week)",
            "SELECT A FROM S WINDOW TUMBLING (SIZE 1 WEEKS, TIME ZONE 'UTC');",
        ),
        ("list streams", "SHOW STREAMS;"),
        (
            "select 1 union select 2 union all select 3",
            "SELECT * FROM (SELECT DISTINCT * FROM (SELECT 1 UNION ALL SELECT 2) UNION ALL SELECT 3);",
        ),
        ("select a from s, x.t cross join u", "SELECT A FROM S INNER JOIN `X.T` AS T ON TRUE INNER JOIN U ON TRUE;"),
        ("select a from s cross join t u on b", "SELECT A FROM S AS `CROSS` INNER JOIN T AS U ON B;"),
        ("describe extended s", "DESCRIBE S EXTENDED;"),
        ("print My-topic.v1 limit 1", "PRINT 'My-topic.v1' LIMIT 1;"),
    ] {
        assert_eq!(parse_statement(text).unwrap().to_string(), canonical);
    }
}

#[test]
fn extensions_reserve_no_word() {
    let words = "QUALIFY UNION OVER OFFSET ORDER DEDUPLICATE CHANGES GLOBAL EVERY FIRST USING UNNEST EXCEPT FILTER ILIKE AT \
                 INTERVAL DATE EXTRACT NULLS VALUES VIEW MATCH_RECOGNIZE FOR";
    for word in words.split_whitespace() {
        for rest in ["", " EMIT CHANGES", " PARTITION BY A", " WHERE A", " LIMIT 1"] {
            let statement = parse_statement(&format!("SELECT F({word}) {word} FROM {word} {word}{rest}")).unwrap();
            assert_eq!(statement.to_string(), format!("SELECT F({word}) AS {word} FROM {word} AS {word}{rest};"));
        }
    }
}

#[test]
fn operators_bind_as_in_sql() {
    let grouped = "(NOT (a = ((-(b->c)) + (d[1] * 2)) || e)) OR (f AND (g BETWEEN 1 AND 2))";
    assert_eq!(parse_expr("NOT a = -b->c + d[1] * 2 || e OR f AND g BETWEEN 1 AND 2"), parse_expr(grouped));
}

#[test]
fn a_lambda_parameter_never_hides_a_column_when_printed() {
    fn unqualify(expr: &mut Expr) {
        if let ExprKind::Column { source, .. } = &mut expr.kind {
            *source = None;
        }
        expr.children_mut().for_each(unqualify);
    }
    let mut expr = parse_expr("TRANSFORM(a, x => x + s.x + p)").unwrap();
    unqualify(&mut expr);
    assert_eq!(expr.to_string(), "TRANSFORM(A, P_ => P_ + X + P)");
}

fn name(rng: &mut StdRng) -> Ident {
    let names = ["A", "b", "SELECT", "ARRAY", "MAP", "DAY", "ESCAPE", "EMIT", "X", "1E", "a`b", "É", "_", "N", "INT"];
    Ident::new(*names.choose(rng).unwrap())
}

fn literal(rng: &mut StdRng) -> Literal {
    match rng.random_range(0..7) {
        0 => Literal::Null,
        1 => Literal::Boolean(rng.random()),
        2 => Literal::Int(rng.random()),
        3 => Literal::BigInt(*[i64::MIN, i64::MAX].choose(rng).unwrap()),
        4 => Literal::Decimal(format!("{}.{}", rng.random::<i8>(), rng.random::<u8>())),
        5 => Literal::Double(f64::from(rng.random::<i32>()) * 10f64.powi(rng.random_range(-30..30))),
        _ => Literal::String(["", "'", "a\\", "--;\r\n", "’😀"].choose(rng).unwrap().to_string()),
    }
}

fn expr(rng: &mut StdRng, depth: u32) -> Expr {
    let one = |rng: &mut StdRng| expr(rng, depth - 1);
    let boxed = |rng: &mut StdRng| Box::new(one(rng));
    let some = |rng: &mut StdRng, least| (0..rng.random_range(least..4)).map(|_| one(rng)).collect::<Vec<_>>();
    let negated: bool = rng.random();
    Expr::new(match rng.random_range(0..if depth == 0 { 2 } else { 22 }) {
        0 => ExprKind::Literal(literal(rng)),
        1 => ExprKind::Column { source: negated.then(|| name(rng)), name: name(rng) },
        2 => ExprKind::Field { base: boxed(rng), name: name(rng) },
        3 => ExprKind::Subscript { base: boxed(rng), index: boxed(rng) },
        4 => {
            ExprKind::Call { name: Callee::new(*["COUNT", "MAP", "DATEADD"].choose(rng).unwrap()), args: some(rng, 0) }
        }
        5 => ExprKind::Unary {
            op: *[UnaryOp::Plus, UnaryOp::Minus, UnaryOp::Not].choose(rng).unwrap(),
            operand: boxed(rng),
        },
        6 | 7 => {
            let op = *[ArithmeticOp::Add, ArithmeticOp::Subtract, ArithmeticOp::Divide, ArithmeticOp::Modulo]
                .choose(rng)
                .unwrap();
            ExprKind::Arithmetic { op, left: boxed(rng), right: boxed(rng) }
        }
        8 => ExprKind::Concat { left: boxed(rng), right: boxed(rng) },
        9 => {
            let op = *[CompareOp::Lt, CompareOp::NotEq, CompareOp::IsNotDistinctFrom].choose(rng).unwrap();
            ExprKind::Compare { op, left: boxed(rng), right: boxed(rng) }
        }
        10 => ExprKind::And(some(rng, 2)),
        11 => ExprKind::Or(some(rng, 2)),
        12 => ExprKind::IsNull { operand: boxed(rng), negated },
        13 => ExprKind::Between { operand: boxed(rng), low: boxed(rng), high: boxed(rng), negated },
        14 => ExprKind::In { operand: boxed(rng), list: some(rng, 1), negated },
        15 => ExprKind::Like { operand: boxed(rng), pattern: boxed(rng), escape: negated.then_some('\''), negated },
        16 => ExprKind::Case {
            operand: negated.then(|| boxed(rng)),
            branches: vec![(one(rng), one(rng))],
            otherwise: rng.random::<bool>().then(|| boxed(rng)),
        },
        17 => ExprKind::Cast { operand: boxed(rng), ty: TypeName::Array(Box::new(TypeName::Custom(name(rng)))) },
        18 => ExprKind::Array(some(rng, 0)),
        19 => ExprKind::Map(vec![(one(rng), one(rng))]),
        20 => ExprKind::Over {
            frame: None,
            name: Callee::new("SUM"),
            args: some(rng, 0),
            partition_by: some(rng, 0),
            order_by: some(rng, 0)
                .into_iter()
                .map(|expr| SortKey { nulls_first: false, expr, descending: negated })
                .collect(),
        },
        _ => ExprKind::Struct(vec![(name(rng), one(rng))]),
    })
}

#[test]
fn a_printed_tree_parses_back_equal() {
    for seed in 0..3_000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let select =
            vec![SelectItem::Expr { expr: expr(rng, 4), alias: None }, SelectItem::AllFields { base: expr(rng, 1) }];
        let from = Relation {
            columns: Vec::new(),
            name: name(rng),
            alias: rng.random::<bool>().then(|| name(rng)),
            kind: RelationKind::Named,
        };
        let statement = Statement::Query(Box::new(Query {
            filter: rng.random::<bool>().then(|| expr(rng, 2)),
            group_by: vec![expr(rng, 2)],
            partition_by: vec![expr(rng, 1), expr(rng, 1)],
            qualify: rng.random::<bool>().then(|| expr(rng, 2)),
            emit: Some(Emit::Changes),
            ..Query::new(select, from, Span::default())
        }));
        assert_eq!(parse_statement(&statement.to_string()).as_ref(), Ok(&statement), "seed {seed}: {statement}");
    }
}

#[test]
fn a_damaged_statement_is_refused_or_round_trips() {
    let pieces: Vec<&str> =
        STATEMENTS.iter().flat_map(|text| text.split(' ')).chain(["é", "’", "/*", "$", "\n"]).collect();
    for seed in 0..20_000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut text = STATEMENTS.choose(rng).unwrap().to_string();
        let start = rng.random_range(0..text.len());
        let end = text.len().min(start + rng.random_range(0..8));
        text.replace_range(start..end, pieces.choose(rng).unwrap());
        match parse_statement(&text) {
            Ok(parsed) => assert_eq!(parse_statement(&parsed.to_string()), Ok(parsed), "seed {seed}: {text}"),
            Err(error) => assert!(error.render(&text).starts_with(&error.message), "seed {seed}: {text}"),
        }
    }
}
