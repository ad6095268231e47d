//! `ALTER QUERY ... SEEK`.

use serde_json::json;

use crate::harness::{Input, Server, declare};

#[test]
fn a_paused_query_is_moved_once_to_a_time_or_an_offset() {
    let mut server = Server::new();
    server.run(&format!("{} CREATE STREAM c AS SELECT * FROM s;", declare("STREAM", "s").replace("{P}", "2")));
    for (partition, v) in [(0, 0), (1, 1), (0, 2), (1, 3)] {
        server.write_to(partition, &[Input { topic: "s", key: json!(null), value: json!({"V": v}), time: v * 1000 }]);
    }
    let written = |server: &Server| server.pull("SELECT v FROM c;").concat();
    assert_eq!(written(&server), "0123");
    assert!(server.refusal("ALTER QUERY CSAS_C_0 SEEK TO 'EARLIEST';").message.contains("not paused"));

    server.run("PAUSE ALL; ALTER QUERY CSAS_C_0 SEEK TO '1970-01-01T00:00:02';");
    server.restart();
    server.run("RESUME ALL;");
    assert_eq!(written(&server), "012233");
    server.restart_without_local_state();
    server.run("PAUSE ALL; ALTER QUERY CSAS_C_0 SEEK s TO OFFSET 0 PARTITION 1; RESUME ALL;");
    assert_eq!(written(&server), "01122333");

    server.run("PAUSE ALL;");
    for (to, refusal) in [
        ("TO OFFSET 3 PARTITION 1", "goes from offset 0 to 2"),
        ("TO OFFSET 0 PARTITION 2", "whose last is 1"),
        ("c TO 'LATEST'", "has no offsets in C"),
        ("TO 'soon'", "this is not a time"),
    ] {
        let message = server.refusal(&format!("ALTER QUERY CSAS_C_0 SEEK {to};")).message;
        assert!(message.contains(refusal), "{message}");
    }
}
