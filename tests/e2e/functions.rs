//! Users' functions. The WASM ones are built from source, which needs `scripts/setup.sh wasm`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Log, ROOT, Server, assert_contains, assert_refused, example, wait_for_rows};

static REVIEWS: LazyLock<PathBuf> = LazyLock::new(|| build("sql-examples/wasm-functions"));
static GUEST: LazyLock<PathBuf> = LazyLock::new(|| build("tests/e2e/functions/guest"));

const BOOK: &str = "978-0-306-40615-7";

on_both_logs!(an_aggregate_goes_on_after_a_restart_without_its_file);

fn build(folder: &str) -> PathBuf {
    let root = Path::new(ROOT);
    let built = Command::new(root.join("scripts/build-wasm.sh")).arg(root.join(folder)).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    String::from_utf8(built.stdout).unwrap().trim().into()
}

/// A server whose extension directory has a copy of `module`.
fn server_with(module: &Path, log: Log, settings: &[&str]) -> (Server, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    fs::copy(module, dir.path().join(module.file_name().unwrap())).unwrap();
    let extensions = format!("ksql.extension.dir={}", dir.path().display());
    (Server::with_settings(log, &[&[extensions.as_str()], settings].concat()), dir)
}

fn review(isbn: &str, stars: u32, votes: u32, text: &str) -> String {
    format!("{isbn}|{}\n", json!({"stars": stars, "votes": votes, "text": text}))
}

/// A stream `one` of one row, to select from.
fn create_one_row(server: &Server) {
    server.ksql(
        "CREATE STREAM one (n INT, nothing INT) WITH (KAFKA_TOPIC='one', VALUE_FORMAT='JSON', PARTITIONS=1);
         INSERT INTO one (n) VALUES (3);",
    );
}

#[test]
fn each_kind_runs_on_a_second_kafka_server_that_never_had_the_file() {
    let (mut first, dir) = server_with(&REVIEWS, Log::Kafka, &["ksql.service.id=second-server"]);
    first.ksql(&example("wasm-functions/functions.sql"));
    first.ksql(&example("wasm-functions/pipeline.sql"));
    first.shut_down();
    drop(dir);

    let second = Server::with_settings(Log::Kafka, &["ksql.service.id=second-server"]);
    let reviews = [review(BOOK, 5, 2, "#fun and #short"), review(BOOK, 1, 0, "no"), review("978-0", 3, 0, "#typo")];
    second.produce("book_reviews", &reviews.concat());
    wait_for_rows(&second, "SELECT * FROM book_ratings;", json!([[BOOK, 4.0]]));
    wait_for_rows(&second, "SELECT tag FROM book_tags;", json!([["fun"], ["short"], ["typo"]]));
    assert_eq!(second.pull("SELECT is_isbn(isbn) FROM reviews;"), json!([[true], [true], [false]]));
}

fn an_aggregate_goes_on_after_a_restart_without_its_file(log: Log) {
    let (mut server, dir) = server_with(&REVIEWS, log, &[]);
    server.ksql(&example("wasm-functions/functions.sql"));
    server.ksql(
        "CREATE STREAM rated (isbn STRING KEY, stars INT, votes INT) WITH (KAFKA_TOPIC='rated', VALUE_FORMAT='JSON', PARTITIONS=1);
         CREATE TABLE lasting_mean AS SELECT isbn, weighted_mean(stars, weight_of(votes)) AS m FROM rated GROUP BY isbn;",
    );
    server.produce("rated", &review(BOOK, 5, 2, ""));
    wait_for_rows(&server, "SELECT m FROM lasting_mean;", json!([[5.0]]));
    server.kill();
    drop(dir);
    server.start_again();
    server.produce("rated", &review(BOOK, 1, 0, ""));
    wait_for_rows(&server, "SELECT m FROM lasting_mean;", json!([[4.0]]));
}

#[test]
fn an_aggregate_merges_sessions_retracts_rows_and_runs_over_a_stream() {
    let (server, _dir) = server_with(&REVIEWS, Log::Embedded, &[]);
    server.ksql(&example("wasm-functions/functions.sql"));
    server.ksql(
        "CREATE STREAM s (k STRING KEY, v INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=1);
         CREATE TABLE t (k STRING PRIMARY KEY, v INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON');
         CREATE TABLE sessions AS SELECT k, weighted_mean(v, 1) AS m FROM s WINDOW SESSION (10 SECONDS, GRACE PERIOD 1 HOUR) GROUP BY k;
         CREATE TABLE latest AS SELECT weighted_mean(v, 1) AS m FROM t;
         CREATE STREAM running AS SELECT k, weighted_mean(v, 1) OVER (PARTITION BY is_isbn(k)) AS m FROM s;
         INSERT INTO s (ROWTIME, k, v) VALUES (1000, 'a', 2);
         INSERT INTO s (ROWTIME, k, v) VALUES (20000, 'a', 4);
         INSERT INTO s (ROWTIME, k, v) VALUES (10000, 'a', 9);",
    );
    wait_for_rows(&server, "SELECT m FROM sessions;", json!([[5.0]]));
    wait_for_rows(&server, "SELECT m FROM latest;", json!([[9.0]]));
    wait_for_rows(&server, "SELECT m FROM running;", json!([[2.0], [3.0], [5.0]]));
    assert_eq!(server.pull("SELECT weighted_mean(v, 1) FROM s;"), json!([[5.0]]));
}

#[test]
fn a_function_that_traps_or_loops_costs_one_row_and_is_logged() {
    let (server, _dir) = server_with(&GUEST, Log::Embedded, &["freshet.functions.fuel=100000"]);
    server.ksql(
        "CREATE FUNCTION obey(what STRING) RETURNS INT LANGUAGE WASM FROM 'guest.wasm';
         CREATE TABLE FUNCTION twice(what STRING) RETURNS INT LANGUAGE WASM FROM 'guest.wasm' EXPORT 'obey_twice';
         CREATE AGGREGATE FUNCTION obedient_sum(what STRING) RETURNS INT LANGUAGE WASM FROM 'guest.wasm';
         CREATE STREAM orders (k STRING KEY, what STRING) WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='DELIMITED', PARTITIONS=1);
         CREATE STREAM obeyed AS SELECT k, obey(what) AS n FROM orders;
         CREATE STREAM doubled AS SELECT k, twice(what) AS n FROM orders;
         CREATE TABLE sums AS SELECT k, obedient_sum(what) AS n FROM orders GROUP BY k;",
    );
    server.produce("orders", "k|1\nk|panic\nk|2\nk|loop\nk|hoard\nk|recurse\nk|dance\nk|4\n");
    wait_for_rows(&server, "SELECT n FROM obeyed;", json!([[1], [null], [2], [null], [null], [null], [null], [4]]));
    wait_for_rows(&server, "SELECT n FROM doubled;", json!([[1], [1], [2], [2], [4], [4]]));
    wait_for_rows(&server, "SELECT n FROM sums;", json!([[7]]));
    assert_eq!(server.counter("failed-expressions"), 15);
    let log = server.process.stderr();
    for cause in ["OBEY: it panicked", "100000 instructions", "16777216 bytes of memory", "stack", "dance is no order"]
    {
        assert_contains(&log, cause);
    }
}

#[test]
fn a_merge_that_traps_makes_its_session_null_and_the_query_goes_on() {
    let (mut server, _dir) = server_with(&GUEST, Log::Embedded, &[]);
    server.ksql(
        "CREATE AGGREGATE FUNCTION obedient_sum(what STRING) RETURNS INT LANGUAGE WASM FROM 'guest.wasm';
         CREATE STREAM s (k STRING KEY, t BIGINT, what STRING)
           WITH (KAFKA_TOPIC='s', VALUE_FORMAT='DELIMITED', PARTITIONS=2, TIMESTAMP='t');
         CREATE TABLE sums AS SELECT k, obedient_sum(what) AS total, COUNT(*) AS n FROM s
           WINDOW SESSION (10 SECONDS, GRACE PERIOD 1 HOUR) GROUP BY k;",
    );
    server.produce("s", "a|1000,2000000000\na|20000,2000000000\na|10000,1\nb|1000,1\nb|20000,2\nb|10000,3\n");
    let sums = "SELECT k, total, n FROM sums ORDER BY k, n;";
    wait_for_rows(&server, sums, json!([["a", null, 3], ["b", 6, 3]]));
    assert_eq!(server.counter("failed-expressions"), 1);
    server.shut_down();
    server.start_again();
    server.produce("s", "a|21000,5\na|90000,7\n");
    wait_for_rows(&server, sums, json!([["a", 7, 1], ["a", null, 4], ["b", 6, 3]]));
}

#[test]
fn every_type_and_null_reaches_a_module_and_comes_back() {
    let (server, _dir) = server_with(&GUEST, Log::Embedded, &[]);
    create_one_row(&server);
    let encoded = Command::new("base64").stdin(fs::File::open(&*GUEST).unwrap()).output().unwrap().stdout;
    let reply = server.ksql(&format!(
        "CREATE TYPE everything AS STRUCT<a BOOLEAN, b BIGINT, c DECIMAL(30, 2), d BYTES, e ARRAY<DOUBLE>, f MAP<STRING, INT>,
           g STRUCT<d DATE, t TIME, s TIMESTAMP>>;
         CREATE FUNCTION echo(x everything) RETURNS everything LANGUAGE WASM FROM 'guest.wasm';
         CREATE FUNCTION obey(what STRING) RETURNS INT LANGUAGE WASM FROM 'guest.wasm';
         CREATE FUNCTION or_zero(x INT) RETURNS INT LANGUAGE WASM AS '{}';
         DESCRIBE FUNCTION or_zero;",
        String::from_utf8(encoded).unwrap()
    ));
    assert_eq!(reply[4]["description"], "CREATE FUNCTION OR_ZERO(X INTEGER) RETURNS INTEGER LANGUAGE WASM AS '...';");
    let value = "STRUCT(a := n > 0, b := -5000000000, c := -12345678901234567890123.45, d := TO_BYTES('é', 'utf8'),
        e := ARRAY[1.5e0, NULL], f := MAP('k' := n),
        g := STRUCT(d := CAST('2024-02-29' AS DATE), t := CAST('10:11:12' AS TIME), s := CAST('2020-01-02T03:04:05' AS TIMESTAMP)))";
    assert_eq!(
        server.pull(&format!("SELECT echo({value}) FROM one;")),
        server.pull(&format!("SELECT {value} FROM one;"))
    );
    let nulls = "SELECT or_zero(nothing), or_zero(n), obey(CAST(nothing AS STRING)) FROM one;";
    assert_eq!(server.pull(nulls), json!([[0, 3, null]]));
}

#[test]
fn a_module_that_does_not_fit_its_statement_is_refused() {
    let (server, dir) = server_with(&GUEST, Log::Embedded, &[]);
    // A module whose only content is the import of a function `env.f`.
    fs::write(dir.path().join("imports.wasm"), b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x02\x09\x01\x03env\x01f\0\0")
        .unwrap();
    fs::write(dir.path().join("empty.wasm"), b"\0asm\x01\0\0\0").unwrap();
    fs::write(dir.path().join("cut.wasm"), &fs::read(&*GUEST).unwrap()[..500]).unwrap();
    std::os::unix::fs::symlink(&*GUEST, dir.path().join("link.wasm")).unwrap();
    for (rest, cause) in [
        ("FROM 'guest.wasm'", "to be (i32) -> i32, but the module has (String) -> i32"),
        (
            "FROM 'guest.wasm' EXPORT 'obey_twice'",
            "no scalar function obey_twice; it has echo (scalar), obedient_sum (aggregate)",
        ),
        ("FROM 'imports.wasm'", "imports env.f"),
        ("FROM 'empty.wasm'", "does not export freshet_abi_version"),
        ("FROM 'cut.wasm'", "the module is invalid"),
        ("FROM 'missing.wasm'", "cannot open \"missing.wasm\""),
        ("FROM 'link.wasm'", "leads outside"),
        ("FROM '../guest.wasm'", "leads outside"),
        ("AS 'aGVsbG8='", "not a binary WebAssembly module"),
        ("AS '?'", "not base64"),
    ] {
        assert_refused(&server, &format!("CREATE FUNCTION obey(x INT) RETURNS INT LANGUAGE WASM {rest};"), cause);
    }
    let on_table = "CREATE AGGREGATE FUNCTION obedient_sum(what STRING) RETURNS INT LANGUAGE WASM FROM 'guest.wasm';
        CREATE TABLE t (k STRING PRIMARY KEY, v STRING) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON', PARTITIONS=1);
        CREATE TABLE u AS SELECT v, obedient_sum(k) FROM t GROUP BY v;";
    assert_refused(&server, on_table, "needs a stream");
}

#[test]
fn a_sql_function_works_wherever_an_expression_does() {
    let mut server = Server::start(Log::Embedded);
    create_one_row(&server);
    server.ksql(
        "CREATE FUNCTION twice(x BIGINT) RETURNS BIGINT RETURN x + x;
         CREATE FUNCTION shift(items ARRAY<INT>, n INT) RETURNS ARRAY<BIGINT> RETURN TRANSFORM(items, x => twice(x) + n);
         CREATE FUNCTION is_itself(x DOUBLE) RETURNS BOOLEAN RETURN x = x;
         CREATE FUNCTION fresh_id() RETURNS STRING RETURN UUID();
         SET 'auto.offset.reset' = 'earliest';
         CREATE STREAM rekeyed AS SELECT twice(n) AS k, n FROM one WHERE twice(n) > 5 PARTITION BY twice(n);
         CREATE TABLE grouped AS SELECT twice(n) AS k, twice(SUM(twice(n))) AS total FROM one GROUP BY twice(n);
         CREATE STREAM joined AS SELECT g.k, g.total FROM one JOIN grouped g ON twice(one.n) = g.k;",
    );
    let query =
        "SELECT twice(n), twice(nothing), TRANSFORM(ARRAY[10], x => shift(ARRAY[n], x)), is_itself(RANDOM()) FROM one;";
    assert_eq!(server.pull(query), json!([[6, null, [[16]], true]]));
    server.shut_down();
    server.start_again();
    server.ksql("INSERT INTO one (n) VALUES (CAST(twice(2) AS INT));");
    wait_for_rows(&server, "SELECT k FROM rekeyed;", json!([[6], [8]]));
    wait_for_rows(&server, "SELECT total FROM grouped WHERE k = twice(4);", json!([[16]]));
    assert_eq!(server.pull("SELECT COUNT(DISTINCT fresh_id()) FROM one;"), json!([[2]]));
    let queries = server.ksql("SHOW QUERIES;");
    assert!(queries[0]["queries"].as_array().unwrap().iter().all(|query| query["state"] == "RUNNING"), "{queries}");
}

#[test]
fn a_function_cannot_be_dropped_or_replaced_while_it_is_used() {
    let mut server = Server::start(Log::Embedded);
    create_one_row(&server);
    let inner = "CREATE OR REPLACE FUNCTION next(x INT) RETURNS INT RETURN x + 1;";
    server.ksql(&format!(
        "{inner} CREATE FUNCTION after_next(x INT) RETURNS INT RETURN next(next(x));
         CREATE STREAM later AS SELECT after_next(n) AS n FROM one;"
    ));
    server.shut_down();
    server.start_again();
    assert_refused(&server, "DROP FUNCTION after_next;", "used by the query CSAS_LATER_0");
    assert_refused(&server, "CREATE STREAM s AS SELECT after_nxt(n) FROM one;", "did you mean AFTER_NEXT?");
    assert_refused(&server, "DROP FUNCTION next;", "used by the function AFTER_NEXT");
    assert_refused(&server, &inner.replace('1', "2"), "cannot be replaced");
    server.ksql(inner);
    assert_contains(&server.cli(&["-e", "SHOW FUNCTIONS; DESCRIBE FUNCTION next;"]).success(), "NEXT(X INTEGER)");

    server.ksql(&format!("DROP STREAM later; DROP FUNCTION after_next; {}", inner.replace('1', "2")));
    assert_eq!(server.pull("SELECT next(n) FROM one;"), json!([[5]]));
    assert_refused(&server, "CREATE STREAM s AS SELECT after_next(n) FROM one;", "there is no function AFTER_NEXT");
    assert_eq!(server.ksql("DROP FUNCTION IF EXISTS after_next;")[0]["@type"], "currentStatus");
}

#[test]
fn a_wrong_sql_function_or_call_is_refused() {
    let server = Server::start(Log::Embedded);
    create_one_row(&server);
    server.ksql("CREATE FUNCTION f0(x INT) RETURNS INT RETURN x;");
    let doubling = (1..20).map(|n| format!("CREATE FUNCTION f{n}(x INT) RETURNS INT RETURN f{0}(x) + f{0}(x);", n - 1));
    for (statement, cause) in [
        ("CREATE FUNCTION ucase(x INT) RETURNS INT RETURN x;", "built-in"),
        ("CREATE FUNCTION f0(x INT) RETURNS INT RETURN x;", "exists already"),
        ("CREATE OR REPLACE FUNCTION f0(x INT) RETURNS INT RETURN f0(x);", "cannot call itself"),
        ("CREATE FUNCTION f(x INT, x INT) RETURNS INT RETURN x;", "two parameters"),
        ("CREATE FUNCTION f(x INT) RETURNS INT RETURN y;", "no column Y"),
        ("CREATE FUNCTION f(x STRING) RETURNS INT RETURN x;", "expected INTEGER, but X is STRING"),
        ("CREATE FUNCTION f(x INT) RETURNS INT RETURN SUM(x);", "is an aggregate function"),
        ("CREATE AGGREGATE FUNCTION f(x INT) RETURNS INT RETURN x;", "needs LANGUAGE WASM"),
        ("CREATE STREAM s AS SELECT f0(n, n) FROM one;", "use F0(X INTEGER)"),
        ("CREATE STREAM s AS SELECT f0('a') FROM one;", "expected INTEGER"),
        ("DROP FUNCTION ucase;", "built-in"),
        (&doubling.collect::<String>(), "beyond 10000 operations"),
    ] {
        assert_refused(&server, statement, cause);
    }
}

#[test]
fn a_dump_carries_each_module_to_a_server_that_never_had_the_file() {
    let ((first, _dir), second) = (server_with(&REVIEWS, Log::Embedded, &[]), Server::start(Log::Embedded));
    first.ksql(&example("wasm-functions/functions.sql"));
    let dump = first.ksql("SHOW CREATE ALL;")[0]["commandStatus"]["message"].as_str().unwrap().to_owned();
    assert_eq!(first.post("/freshet/v1/apply?prune=true", &dump), (200, json!([])));
    assert_eq!(second.post("/freshet/v1/apply", &dump).0, 200);
    create_one_row(&second);
    assert_eq!(second.pull(&format!("SELECT is_isbn('{BOOK}') FROM one;")), json!([[true]]));
}
