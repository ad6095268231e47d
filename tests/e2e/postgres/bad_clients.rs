//! A client that stalls, drops, or sends a malformed or oversized message costs only its own connection.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Front, Refused};
use crate::harness::{PATIENCE, Random, assert_contains, wait_until};

const PULL: &str = "SELECT cents FROM latest WHERE item = 'tea';";

/// Speaks the protocol byte by byte.
struct Client(TcpStream);

fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

impl Client {
    fn open(front: &Front) -> Client {
        let socket = TcpStream::connect(("127.0.0.1", front.port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Client(socket)
    }

    fn logged_in(front: &Front) -> Client {
        let mut client = Client::open(front);
        client.send(&message(0, b"\0\x03\0\0user\0ann\0\0")[1..]);
        assert_contains(&client.reply(), "server_version");
        client
    }

    fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    fn query(&mut self, sql: &str) {
        self.send(&message(b'Q', format!("{sql}\0").as_bytes()));
    }

    /// Each message's letter and text, up to `ReadyForQuery` or the end of the connection.
    fn reply(&mut self) -> String {
        let (mut head, mut all) = ([0; 5], String::new());
        while head[0] != b'Z' && self.0.read_exact(&mut head).is_ok() {
            let mut body = vec![0; u32::from_be_bytes(head[1..].try_into().unwrap()) as usize - 4];
            self.0.read_exact(&mut body).unwrap();
            all += &format!("{}:{}\n", char::from(head[0]), String::from_utf8_lossy(&body).replace('\0', " "));
        }
        all
    }
}

#[track_caller]
fn assert_is_well(front: &Front, bystander: &mut Client) {
    bystander.query(PULL);
    assert_contains(&bystander.reply(), "250\nC:SELECT 1 ");
    assert!(!front.server.process.stderr().contains("panicked"), "{}", front.server.process.stderr());
}

#[test]
fn a_malformed_or_oversized_message_ends_its_connection_with_the_reason() {
    let front = Front::with_shop(&[]);
    let mut bystander = Client::logged_in(&front);
    for first in [&b"GET "[..], b"\0\0\0\x04", b"\0\0\0\x09\0\x02\0\0\0"] {
        let mut client = Client::open(&front);
        client.send(first);
        assert_contains(&client.reply(), "SFATAL VFATAL C08P01 ");
    }
    for (bytes, reason) in [
        (b"Q\0\0\0\x03".to_vec(), "its length is less than 4"),
        (b"Q\x7F\xFF\xFF\xFF".to_vec(), "freshet.limit.request.bytes"),
        (message(b'?', b""), "a malformed message"),
        (message(b'B', b"\0\0\xFF\xFF"), "a malformed message"),
        (message(b'Q', b"INSERT INTO prices VALUES ('\xF8', 1)\0"), "not UTF-8"),
    ] {
        let mut client = Client::logged_in(&front);
        client.send(&bytes);
        let reply = client.reply();
        assert!(reply.starts_with("E:SFATAL") && reply.contains(reason) && !reply.contains("Z:"), "{reply}");
    }
    bystander.query(&format!("SELECT '{}' FROM latest", "x".repeat(1 << 20)));
    assert_contains(&bystander.reply(), "freshet.limit.statement.bytes");
    assert_is_well(&front, &mut bystander);
}

#[test]
fn damaged_messages_never_harm_the_server() {
    let (front, mut random) = (Front::with_shop(&[]), Random::new(1));
    let statements = [
        "SELECT \"cents\", $2::int4[] AS a FROM public.latest WHERE item IN ($1) AND cents BETWEEN 1 AND 999",
        "SELECT c.oid::regclass, (current_schemas(true))[1] FROM pg_class c, unnest($2::int4[]) n WHERE relname ~ $1",
        "INSERT INTO everything (s, a) VALUES ($1, $2)",
        "COPY (SELECT $1 AS a, $2 AS b FROM latest) TO STDOUT (FORMAT csv, NULL E'\\t')",
        "DECLARE c NO SCROLL CURSOR WITH HOLD FOR SELECT $1 AS a, $2 AS b FROM latest",
    ];
    for round in 0..400 {
        let mut messages = [
            (b'P', format!("s\0{}\0\0\0", statements[round % statements.len()]).into_bytes()),
            (b'D', b"Ss\0".to_vec()),
            (b'B', b"p\0s\0\0\x01\0\0\0\x02\0\0\0\x03tea\0\0\0\x03{1}\0\x01\0\x01".to_vec()),
            (b'E', b"p\0\0\0\0\x01".to_vec()),
        ];
        let body = &mut messages[[0, 0, 0, 1, 2, 2, 3][random.below(7) as usize]].1;
        let at = random.below(body.len() as u64) as usize;
        match random.below(3) {
            0 => body[at] = random.below(256) as u8,
            1 => body[at] = b"$(),:'\"[.0"[random.below(10) as usize],
            _ => drop(body.drain(at..body.len().saturating_sub(3).max(at))),
        }
        let mut client = Client::logged_in(&front);
        client.send(
            &[messages.iter().flat_map(|(kind, body)| message(*kind, body)).collect(), message(b'S', b"")].concat(),
        );
        assert!(!client.reply().contains("CXX000"), "round {round}: {}", front.server.process.stderr());
    }
    assert_is_well(&front, &mut Client::logged_in(&front));
}

#[test]
fn a_client_that_stalls_or_drops_loses_its_query() {
    let front = Front::with_shop(&["freshet.client.stall.timeout.ms=500"]);
    let mut bystander = Client::logged_in(&front);
    let mut dropping = Client::logged_in(&front);
    dropping.query("SELECT * FROM everything EMIT CHANGES");
    wait_until("the query runs", || front.server.open_queries() == 2);
    drop(dropping);
    wait_until("the query has stopped", || front.server.open_queries() == 1);

    let mut stalling = Client::logged_in(&front);
    stalling.query("SELECT RPAD(s, 100000, 'x') FROM everything EMIT CHANGES");
    wait_until("the query runs", || front.server.open_queries() == 2);
    front.server.produce("everything", &"null|{\"s\": \"x\"}\n".repeat(300));
    wait_until("the query has stopped", || front.server.open_queries() == 1);
    assert_contains(&front.server.process.stderr(), "freshet.client.stall.timeout.ms");
    assert_is_well(&front, &mut bystander);
}

#[test]
fn connections_queries_and_prepared_statements_have_limits() {
    let front = Front::start(&[
        "freshet.limit.connections=2",
        "freshet.limit.open.queries=1",
        "freshet.limit.request.bytes=8KB",
    ]);
    let [mut client, _second] = [(); 2].map(|()| Client::logged_in(&front));
    assert_contains(&front.psql("").refusal(), "freshet.limit.connections");

    client.query(
        "CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=1); BEGIN;
                  DECLARE a CURSOR FOR SELECT * FROM s EMIT CHANGES; DECLARE b CURSOR FOR SELECT * FROM s EMIT CHANGES",
    );
    assert_contains(&client.reply(), "C:DECLARE CURSOR \nE:SERROR VERROR C53400 M1 queries are open");
    (0..10).for_each(|name| client.send(&message(b'P', format!("{name}\0SHOW STREAMS\0\0\0").as_bytes())));
    client.send(&message(b'S', b""));
    assert_contains(&client.reply(), "too many prepared statements");
}

#[test]
fn an_idle_connection_is_closed_and_so_is_each_when_the_server_stops() {
    let front = Front::start(&["ksql.idle.connection.timeout.seconds=1"]);
    let mut halting = Client::logged_in(&front);
    halting.send(b"Q\0\0\0\x40SELECT");
    assert_contains(&halting.reply(), "C57P05 ");

    let mut front = Front::with_shop(&[]);
    let mut following = Client::logged_in(&front);
    following.query("SELECT * FROM prices EMIT CHANGES");
    wait_until("the query runs", || front.server.open_queries() == 2);
    front.server.shut_down();
    assert_contains(&following.reply(), "C57P01 Mthe server is shutting down");
}
