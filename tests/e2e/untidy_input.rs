//! Scripts and records as people really write them, and expressions that fail on some rows.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Log, Server, assert_contains, freshet, run, wait_until};

#[test]
fn an_untidy_script_reads_untidy_records_and_a_failing_expression_costs_only_its_row() {
    let server = Server::start(Log::Embedded);
    let script = "\u{feff}-- parts; and their shares\r\n\
        create stream parts (Total int, /* how many */ ways int)\r\n\
          with (kafka_topic='parts', value_format='json', partitions=1);\r\n\
        create stream shares as select total, total / ways as share from parts;\r\n\
        create stream large as select total from parts where total / ways > 0";
    server.cli(&["-e", script]).success();
    server.produce(
        "parts",
        "null|\u{feff}{\"total\": \"8\", \"WAYS\": 2}\r\nnull|{\"Total\": 5, \"ways\": \"0\"}\r\nnull|{\"tOTAL\": 3, \"ways\": 1}",
    );
    let holds = |sql: &str, rows| wait_until(sql, || server.pull(sql) == rows);
    holds("SELECT * FROM shares;", json!([[8, 4], [5, null], [3, 3]]));
    holds("SELECT * FROM large;", json!([[8], [3]]));
    for query in ["CSAS_SHARES", "CSAS_LARGE"] {
        let is_logged = |line: &str| line.contains(query) && line.contains("by zero");
        wait_until("the failure is logged", || server.process.stderr().lines().any(is_logged));
    }
}

#[test]
fn a_curly_quote_is_named_and_pointed_at() {
    let message =
        Server::start(Log::Embedded).cli(&["-e", "SHOW STREAMS;\nSET 'auto.offset.reset' = ‘earliest’;"]).failure();
    assert_contains(&message, "‘ is a curly quote");
    assert_contains(
        &message,
        "2 | SET 'auto.offset.reset' = ‘earliest’;\n  |                           ^ use a straight '",
    );
}

#[derive(Clone, Copy)]
enum Route {
    /// With these further settings.
    FileSource(&'static str),
    /// Into this format.
    Produce(&'static str),
}

/// Loads a file of `untidy_files` into a stream of `id INT` and `column`. Then the stream has `rows`, and the refusal
/// or the server's log has `message`.
#[track_caller]
fn check_file(file: &str, routes: &[Route], column: &str, rows: Value, message: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/e2e/untidy_files");
    let files = format!("freshet.connect.files.dir={}", folder.display());
    for &route in routes {
        let server = Server::with_settings(Log::Embedded, &[&files, "ksql.connect.url="]);
        let format = if let Route::Produce(format) = route { format } else { "JSON" };
        server.ksql(&format!(
            "CREATE STREAM s (id INT, {column}) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='{format}', PARTITIONS=1);"
        ));
        let reply = match route {
            Route::FileSource(more) => {
                let settings = format!("'connector.class'='freshet.FileSource', 'topic'='s', 'file'='{file}'{more}");
                server.post("/ksql", &format!("CREATE SOURCE CONNECTOR c WITH ({settings});")).1.to_string()
            }
            Route::Produce(_) => {
                run(&mut freshet(&["produce", "s", "--url", &server.url]), std::fs::read(folder.join(file)).unwrap())
                    .stderr
            }
        };
        wait_until(&format!("{file} gives {rows} and {message:?}"), || {
            server.pull("SELECT * FROM s;") == rows
                && (reply.contains(message) || server.process.stderr().contains(message))
        });
    }
}

const SOURCE: Route = Route::FileSource("");
const JSON: Route = Route::Produce("JSON");
const DELIMITED: Route = Route::Produce("DELIMITED");

#[test]
fn an_untidy_file_gives_the_rows_of_a_clean_one() {
    let check = |file, routes, column, rows| check_file(file, routes, column, rows, "");
    check("boolean-t-1.csv", &[DELIMITED], "paid BOOLEAN", json!([[1, true], [2, true], [3, true], [4, false]]));
    check("boolean-column.csv", &[SOURCE], "paid BOOLEAN", json!([[1, true], [2, false]]));
    check("compact-date.csv", &[SOURCE, DELIMITED], "day DATE", json!([[1, "2026-03-02"]]));
    check("iso-date.csv", &[DELIMITED], "day DATE", json!([[1, "2026-03-02"], [2, "2026-03-14"]]));
    check("duplicate-key.jsonl", &[SOURCE, JSON], "state STRING", json!([[1, "new"], [2, "new"]]));
    check("space-after-comma.csv", &[SOURCE, DELIMITED], "qty INT", json!([[1, 3], [2, 12]]));
    check(
        "space-before-quote.csv",
        &[SOURCE],
        "city STRING",
        json!([[1, "Oslo, \"Norway\""], [2, "Bergen"], [3, null]]),
    );
    check("whole-with-point.csv", &[SOURCE, DELIMITED], "qty INT", json!([[1, 3], [2, null], [3, 12]]));
    check("empty-text-number.jsonl", &[JSON], "qty INT", json!([[1, null], [2, 3]]));
    const COMMA: Route = Route::FileSource(", 'decimal.mark'=','");
    check("decimal-comma.csv", &[COMMA], "price DOUBLE", json!([[1, 19.99], [2, 4.25]]));
    check("thousands-point.csv", &[COMMA], "price DOUBLE", json!([[1, 1250.0], [2, 1234567.5]]));
    const BELOW: Route = Route::FileSource(", 'skip.lines'=2");
    check("title-row.csv", &[BELOW], "qty INT", json!([[1, 3]]));
    check("comment-first.csv", &[BELOW], "qty INT", json!([[1, 3]]));
}

#[test]
fn a_file_that_cannot_be_read_whole_names_the_cause() {
    let none = |file, routes, column, message| check_file(file, routes, column, json!([]), message);
    none("too-large.jsonl", &[SOURCE, JSON], "size INT", "column SIZE: cannot read 3000000000 as INTEGER");
    none("too-large.jsonl", &[JSON], "day DATE", "years 1 to 9999");
    none("windows-1252.csv", &[SOURCE, DELIMITED], "city STRING", "not UTF-8");
    none("utf-16.csv", &[SOURCE, DELIMITED], "city STRING", "UTF-16");
    none("cr-ends.csv", &[DELIMITED], "qty INT", "lone carriage return");
    none("cr-ends.jsonl", &[JSON], "qty INT", "lone carriage return");
    none("two-on-a-line.jsonl", &[JSON], "qty INT", "follows the end of the value");
    none("decimal-comma.csv", &[SOURCE], "price DECIMAL(8, 2)", "decimal.mark");
    none("dotted-date.csv", &[SOURCE, DELIMITED], "day DATE", "with the year first");
    none("serial-date.csv", &[SOURCE, DELIMITED], "day DATE", "a spreadsheet's day number");
    none("title-row.csv", &[SOURCE], "qty INT", "line 1: this looks like a title");
    none("comment-first.csv", &[SOURCE], "qty INT", "line 1: this looks like a title or a comment");
    none("python-nan.jsonl", &[SOURCE], "score DOUBLE", "write NaN and Infinity in quotes");
    check_file("python-nan.jsonl", &[JSON], "score DOUBLE", json!([[2, 0.5]]), "no bare NaN");
    check_file("thousands.csv", &[SOURCE], "price DECIMAL(8, 2)", json!([[1, 19.99]]), "thousands separator");
    check_file(
        "not-available.csv",
        &[SOURCE],
        "price DECIMAL(8, 2)",
        json!([[2, 4.25]]),
        "leave a missing value empty",
    );
    check_file("quoted-line-break.csv", &[DELIMITED], "note STRING", json!([[2, "plain"]]), "quote is never closed");
}
