//! Views, which are names for queries.

use freshet_engine::Reply;

use crate::harness::*;

fn with_views() -> Server {
    let server = Server::new();
    server.run(
        &(declare("STREAM", "s").replace("{P}", "3")
            + "
        CREATE VIEW z_large AS SELECT * FROM s WHERE v > 10;
        CREATE VIEW y_sums AS SELECT g, SUM(v) AS total FROM z_large GROUP BY g;
        CREATE TABLE a_kept AS SELECT * FROM y_sums;
        INSERT INTO s VALUES (1, 7, 30), (2, 7, 5), (3, 7, 20);"),
    );
    server
}

#[test]
fn a_view_serves_every_kind_of_query_and_has_no_topic() {
    let mut server = with_views();
    server.restart_without_local_state();
    assert_eq!(server.pull("SELECT * FROM a_kept;"), ["7,50"]);
    assert_eq!(server.pull("WITH s AS (SELECT 1) SELECT * FROM y_sums;"), ["7,50"]);
    assert_eq!(server.pull("SELECT g FROM z_large EMIT CHANGES LIMIT 2;"), ["7", "7"]);
    assert!(server.engine().log().describe_topic("Z_LARGE").unwrap().is_none());
}

#[test]
fn a_dump_has_each_view_before_what_reads_it() {
    let Reply::Command(dump) = with_views().run("SHOW CREATE ALL;") else { panic!("not a dump") };
    let copy = Server::new();
    copy.run(&(dump.message + "INSERT INTO s VALUES (1, 7, 30);"));
    assert_eq!(copy.pull("SELECT * FROM a_kept;"), ["7,30"]);
}

#[test]
fn what_is_in_use_stays_as_it_is() {
    let server = with_views();
    let message = server.refusal("CREATE OR REPLACE VIEW y_sums AS SELECT 1;").message;
    assert!(message.contains("used by the query CTAS_A_KEPT"), "{message}");
    server.run("DROP TABLE a_kept;");
    for (statement, cause) in [
        ("DROP VIEW z_large", "used by the view Y_SUMS"),
        ("CREATE VIEW z_large AS SELECT 1", "exists already"),
        ("CREATE OR REPLACE STREAM z_large AS SELECT * FROM s", "a view named Z_LARGE exists"),
        ("CREATE VIEW s AS SELECT 1", "a stream named S exists"),
        ("CREATE VIEW w AS SELECT w FROM s", "no column W"),
        ("INSERT INTO z_large VALUES (1, 2, 3)", "is a view"),
        ("DROP STREAM s", "while views read it: Z_LARGE, Y_SUMS"),
        ("CREATE OR REPLACE VIEW y_sums AS SELECT * FROM y_sums", "a query that reads it"),
    ] {
        let message = server.refusal(&format!("{statement};")).message;
        assert!(message.contains(cause), "{statement}\n{message}");
    }
    server.run("CREATE OR REPLACE VIEW z_large AS SELECT * FROM s WHERE v > 10; DROP STREAM s CASCADE;");
    assert_eq!(server.engine().catalog().views().count(), 0);
}
