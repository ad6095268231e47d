//! `freshet produce` and `freshet consume`.

use std::io::Write;

use crate::harness::{Log, Process, Server, assert_contains, freshet, run};

on_both_logs!(lines_come_back_as_they_went_in);

fn with_topic(log: Log, topic: &str) -> Server {
    let server = Server::start(log);
    server
        .ksql(&format!("CREATE STREAM s (v STRING) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='KAFKA', PARTITIONS=1);"));
    server
}

fn lines_come_back_as_they_went_in(log: Log) {
    let server = with_topic(log, "lines");
    run(&mut freshet(&["produce", "lines", "--url", &server.url]), "\u{feff}one\r\n\nthree").success();
    server.produce("lines", "k|a|b\n|\nk|null\n");
    server.ksql("INSERT INTO s VALUES ('two\nlines');");
    let consumed =
        run(&mut freshet(&["consume", "lines", "--url", &server.url, "--key-separator=", "--null-marker=-"]), "");
    assert_eq!(consumed.code, Some(2), "an empty separator is a usage error");
    let consumed =
        run(&mut freshet(&["consume", "lines", "--url", &server.url, "--key-separator=:", "--null-marker=-"]), "");
    assert_eq!(consumed.success(), "-:one\n-:\n-:three\nk:a|b\n:\nk:-\n-:two\\nlines\n");
}

#[test]
fn a_line_goes_through_before_the_input_ends() {
    let server = with_topic(Log::Embedded, "lines");
    let mut producer = Process::start(&mut server.keyed("produce", "lines"));
    let consumer = Process::start(server.keyed("consume", "lines").arg("--follow"));
    for line in ["a|1", "b|2"] {
        writeln!(producer.stdin(), "{line}").unwrap();
        assert_eq!(consumer.next_line(), line);
    }
    producer.finish().success();
}

#[test]
fn a_bad_line_or_topic_is_named() {
    let server = with_topic(Log::Embedded, "lines");
    assert_contains(
        &run(&mut server.keyed("produce", "lines"), "a|1\nb\nc|3\n").failure(),
        "line 2 has no key separator",
    );
    assert_eq!(server.consume("lines"), "a|1\n");
    for subcommand in ["produce", "consume"] {
        assert_contains(&run(&mut server.keyed(subcommand, "liens"), "").failure(), "did you mean lines?");
    }
}
