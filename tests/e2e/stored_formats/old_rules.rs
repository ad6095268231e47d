//! Rows that release 0.1.0 added to tables, under its rules for NULL, are taken back as they were added.

use std::fs;

use serde_json::json;

use super::fixture::{serve, unpack};
use crate::harness::{ROOT, wait_for_rows};

#[test]
fn tables_take_back_what_the_release_added() {
    let folder = format!("{ROOT}/tests/upgrades/0.1.0-tables");
    let server = serve(unpack(folder.as_ref()));
    let statements = fs::read_to_string(format!("{folder}/statements.sql")).unwrap();
    let definitions =
        statements[..statements.find("INSERT").unwrap()].replace("CREATE TABLE", "CREATE OR REPLACE TABLE");
    server.ksql(&definitions.replace("WHERE cents > 100", "WHERE cents > 10"));

    server.ksql("DELETE FROM orders WHERE id = 1; DELETE FROM orders WHERE id = 2; INSERT INTO orders VALUES (4, 'a', NULL, 204);");
    wait_for_rows(&server, "SELECT n, cents FROM large;", json!([[2, 404]]));
    wait_for_rows(&server, "SELECT n FROM special;", json!([[2]]));
    wait_for_rows(&server, "SELECT * FROM by_kind ORDER BY kind;", json!([["plain", 2], ["vip", 0]]));
    wait_for_rows(&server, "SELECT points, ROUND(spread) FROM points;", json!([[2, 8]]));

    server.ksql("DELETE FROM orders WHERE id = 3; DELETE FROM orders WHERE id = 4;");
    for query in [
        "SELECT n + cents FROM large;",
        "SELECT n FROM special;",
        "SELECT MAX(ABS(n)) FROM by_kind;",
        "SELECT points FROM points;",
    ] {
        wait_for_rows(&server, query, json!([[0]]));
    }
}
