//! Each driver pulls by key with a parameter, round-trips every type and its null, and follows a push query.

use super::Front;
use crate::clients::script;

#[test]
fn psycopg_pulls_round_trips_copies_and_follows() {
    let front = Front::with_shop(&[]);
    script("python.sh", &["postgres-requirements.txt", "postgres_psycopg.py", &front.url()]);
}

#[test]
fn npms_pg_pulls_round_trips_and_follows() {
    let front = Front::with_shop(&[]);
    script("node.sh", &["node", "build/postgres_node.js", &front.url()]);
}

#[test]
fn jdbc_pulls_round_trips_follows_and_lists_tables() {
    let front = Front::with_shop(&[]);
    script("jdbc.sh", &["JdbcDriver.java", &format!("jdbc:postgresql://127.0.0.1:{}/freshet", front.port)]);
}
