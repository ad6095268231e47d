//! A client's messages to a server's Postgres port: statements, parameters, `COPY`, and the queries that they run.
#![no_main]

use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::LazyLock;
use std::time::Duration;

use freshet_engine::{Engine, Partitions};
use freshet_server::{Security, password_line, serve_with};
use freshet_session::{Role, Session};
use freshet_settings::Settings;
use tokio::net::TcpListener;

const SOURCES: &str = "
    CREATE STREAM s (k INT KEY, a BOOLEAN, c BIGINT, d DOUBLE, e STRING, f BYTES, g DATE, h TIME, i TIMESTAMP,
        j DECIMAL(6, 2), l ARRAY<STRING>, m MAP<STRING, INT>, n STRUCT<x INT>)
      WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=2);
    CREATE STREAM w WITH (PARTITIONS=2) AS SELECT * FROM s WHERE FALSE;
    CREATE TABLE t AS SELECT k, COUNT(*) AS x, MAX(e) AS e FROM s GROUP BY k;
    INSERT INTO s VALUES (1, TRUE, 9223372036854775807, 1.5e0, 'é', TO_BYTES('a', 'utf8'), '2024-02-29', '10:00:01',
        '2024-02-29T10:00:00', 1.25, ARRAY['a', NULL], MAP('k' := 1), STRUCT(x := 1));
    INSERT INTO s (k) VALUES (-2147483648);";
/// Between two messages of an input. Each is its kind and its body, since chance would not keep a length right.
const SEPARATOR: u8 = 0x1E;
/// A push query never ends.
const PATIENCE: Duration = Duration::from_millis(200);

static SERVER: LazyLock<SocketAddr> = LazyLock::new(|| {
    // A Rust `main` does this, and a fuzzer has none. A reply to a client that has left would end the process.
    // SAFETY: it installs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    // A writer cannot change the catalog, nor start a connector.
    let passwords = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&passwords, password_line("u", "p", Role::Writer, 4).unwrap()).unwrap();
    let given = [("freshet.auth.password.file".to_owned(), passwords.path().display().to_string())];
    let engine = Engine::in_memory(Settings::load(given).unwrap().0, Partitions::All).unwrap();
    engine.execute(SOURCES, &mut Session::default()).map_err(|failure| failure.error).unwrap();
    let (security, runtime) = (Security::load(engine.settings()).unwrap(), tokio::runtime::Runtime::new().unwrap());
    let [http, postgres] = [(); 2].map(|()| runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap());
    let address = postgres.local_addr().unwrap();
    let front = |gate| freshet_postgres::serve(gate, postgres);
    std::thread::spawn(move || runtime.block_on(serve_with(security, engine, http, front, std::future::pending())));
    address
});

fn with_length(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&SERVER), |input: &[u8]| {
    let mut bytes = with_length(b"\0\x03\0\0user\0u\0\0");
    for message in [&b"pp\0"[..]].into_iter().chain(input.split(|&byte| byte == SEPARATOR)).chain([&b"X"[..]]) {
        if let Some((&kind, body)) = message.split_first() {
            bytes.push(kind);
            bytes.extend(with_length(body));
        }
    }
    let mut socket = TcpStream::connect(*SERVER).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(&bytes).unwrap();
    if let Err(error) = io::copy(&mut socket, &mut io::sink()) {
        assert!(matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionReset), "{error}");
    }
});
