//! TLS, and clients' certificates.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use openssl::ssl::{
    SslAcceptor, SslConnector, SslConnectorBuilder, SslFiletype, SslMethod, SslStream, SslVerifyMode, SslVersion,
};
use reqwest::Version;

use crate::harness::certificates::{Authority, STORE_PASSWORD};
use crate::harness::{
    CLICKS, Log, PATIENCE, Process, Server, assert_contains, freshet, password_line, run, wait_until,
};

on_both_logs!(each_kind_of_key_store_serves_http_2);

fn start(log: Log, authority: &Authority, keystore: &str, more: &[&str]) -> Server {
    let keystore = format!("ssl.keystore.location={}", authority.issue("server").path(keystore));
    // The harness's --listen comes later, and names no scheme.
    let server = Server::with_settings(log, &[&["listeners=https://127.0.0.1:1", &keystore], more].concat());
    assert!(server.url.starts_with("https://"), "{}", server.url);
    server
}

fn shake_hands(
    server: &Server,
    authority: &Authority,
    configure: impl FnOnce(&mut SslConnectorBuilder),
) -> Option<SslStream<TcpStream>> {
    let mut connector = SslConnector::builder(SslMethod::tls_client()).unwrap();
    connector.set_ca_file(authority.path("ca.pem")).unwrap();
    configure(&mut connector);
    connector.build().connect("127.0.0.1", TcpStream::connect(server.url.trim_start_matches("https://")).unwrap()).ok()
}

/// On Kafka, the broker speaks no TLS and its client must be left as it is.
fn each_kind_of_key_store_serves_http_2(log: Log) {
    let authority = Authority::new();
    let stores =
        [("server.pem", "ssl.truststore"), ("server.encrypted.pem", "ssl.key"), ("server.p12", "ssl.keystore")];
    for (store, opened_by) in stores {
        let server = start(log, &authority, store, &[&format!("{opened_by}.password={STORE_PASSWORD}")]);
        let trusted = reqwest::Certificate::from_pem(&std::fs::read(authority.path("ca.pem")).unwrap()).unwrap();
        let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([trusted]).build().unwrap();
        let response = client.get(format!("{}/info", server.url)).send().unwrap();
        assert_eq!((response.status().as_u16(), response.version()), (200, Version::HTTP_2));
    }
}

#[test]
fn a_silent_or_plain_client_holds_up_no_other() {
    let authority = Authority::new();
    let mut server = start(Log::Embedded, &authority, "server.pem", &[]);
    let connect = || TcpStream::connect(server.url.trim_start_matches("https://")).unwrap();
    let (_silent, mut plain, mut answer) = (connect(), connect(), Vec::new());
    plain.write_all(b"GET /info HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let _ = plain.read_to_end(&mut answer);
    assert!(!answer.starts_with(b"HTTP"));

    let (mut stream, mut reply) = (shake_hands(&server, &authority, |_| {}).unwrap(), String::new());
    stream.write_all(b"GET /info HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    assert_contains(&reply, "HTTP/1.1 200");
    assert_contains(&server.cli(&["-e", "SHOW STREAMS;"]).failure(), "See --ca-cert");
    server.shut_down();
}

#[test]
fn new_certificates_take_effect_and_a_broken_file_changes_nothing() {
    let (old, new) = (Authority::new(), Authority::new());
    let trust = format!("ssl.truststore.location={}", old.path("trusted.pem"));
    let copy = |from: String, to| old.write(to, &std::fs::read(from).unwrap());
    copy(old.issue("ann").path("ca.pem"), "trusted.pem");
    let server = start(Log::Embedded, &old, "server.pem", &[&trust, "ssl.client.authentication=REQUIRED"]);
    let connect = |authority: &Authority| {
        shake_hands(&server, authority, |client| {
            client.set_certificate_chain_file(authority.path("ann.crt")).unwrap();
            client.set_private_key_file(authority.path("ann.key"), SslFiletype::PEM).unwrap();
        })
    };
    let is_served = |stream: Option<SslStream<TcpStream>>| {
        stream.is_some_and(|mut stream| {
            let (request, mut reply) = (b"GET /info HTTP/1.1\r\nHost: localhost\r\n\r\n", [0; 12]);
            stream.write_all(request).and_then(|()| stream.read_exact(&mut reply)).is_ok() && reply == *b"HTTP/1.1 200"
        })
    };
    new.issue("server").issue("ann");
    let open = connect(&old);
    assert!(!is_served(connect(&new)));
    copy(new.path("server.pem"), "server.pem");
    copy(new.path("ca.pem"), "trusted.pem");
    wait_until("the new certificates are used", || is_served(connect(&new)));
    assert_eq!([is_served(open), is_served(connect(&old))], [true, false]);

    copy(new.path("server.crt"), "server.pem");
    wait_until("the file is refused", || server.process.stderr().contains("holds no private key"));
    assert!(is_served(connect(&new)));
}

#[test]
fn protocols_and_cipher_suites_can_be_restricted() {
    let authority = Authority::new();
    let agreed = |server: &Server, newest| {
        let stream = shake_hands(server, &authority, |client| client.set_max_proto_version(Some(newest)).unwrap());
        stream.and_then(|stream| stream.ssl().current_cipher()?.standard_name())
    };
    let server = start(Log::Embedded, &authority, "server.pem", &["ssl.enabled.protocols=TLSv1.3"]);
    assert_eq!([SslVersion::TLS1_2, SslVersion::TLS1_3].map(|newest| agreed(&server, newest).is_some()), [false, true]);
    for suite in ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_CHACHA20_POLY1305_SHA256"] {
        let server = start(Log::Embedded, &authority, "server.pem", &[&format!("ssl.cipher.suites={suite}")]);
        assert_eq!(agreed(&server, SslVersion::TLS1_3), Some(suite));
    }
}

#[test]
fn only_a_certificate_of_the_trusted_authority_gets_in() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let truststore = format!("ssl.truststore.location={}", authority.issue("ann").path("ca.p12"));
    let password = format!("ssl.truststore.password={STORE_PASSWORD}");
    let server =
        start(Log::Embedded, &authority, "server.pem", &["ssl.client.authentication=REQUIRED", &truststore, &password]);
    let ca = authority.path("ca.pem");
    let create = |more: &[&str]| server.cli(&[&["--ca-cert", &ca, "-e", CLICKS], more].concat());
    create(&[]).failure();
    create(&["--cert", &stranger.issue("ann").path("ann.pem")]).failure();
    create(&["--cert", &authority.path("ann.crt"), "--key", &authority.path("ann.key")]).success();

    let [ca, store] = ["ca.p12", "ann.p12"].map(|file| authority.path(file));
    let login = ["--ca-cert", &ca, "--cert", &store, "--store-password", STORE_PASSWORD];
    run(server.keyed("produce", "clicks").args(login), "a|{}\n").success();
    assert_eq!(run(server.keyed("consume", "clicks").args(login), "").success(), "a|{}\n");
}

#[test]
fn a_certificates_name_gives_its_role_unless_a_password_is_sent() {
    let authority = Authority::new();
    authority.issue("ops").issue("app").write("passwords", password_line("eve", "reader", "word").as_bytes());
    let settings = [
        "ssl.client.authentication=REQUESTED",
        "freshet.auth.certificate.roles=*=reader, ops=admin",
        &format!("ssl.truststore.location={}", authority.path("ca.pem")),
        &format!("freshet.auth.password.file={}", authority.path("passwords")),
    ];
    let server = start(Log::Embedded, &authority, "server.pem", &settings);
    let [ca, ops, app] = ["ca.pem", "ops.pem", "app.pem"].map(|file| authority.path(file));
    let create = |more: &[&str]| server.cli(&[&["--ca-cert", &ca, "-e", CLICKS], more].concat());
    assert_contains(&create(&[]).failure(), "log in with a user and password or a client certificate");
    assert_contains(&create(&["--cert", &app]).failure(), "app has the role reader");
    assert_contains(&create(&["--cert", &ops, "-u", "eve", "-p", "word"]).failure(), "eve has the role reader");
    assert_contains(&create(&["--cert", &ops, "-u", "eve", "-p", "other"]).failure(), "the password is wrong");
    create(&["--cert", &ops]).success();
}

#[test]
fn an_unusable_key_store_stops_the_server_and_says_why() {
    let (authority, dir) = (Authority::new(), tempfile::tempdir().unwrap());
    authority.issue("server").issue("other").write("server.jks", &[0xFE, 0xED, 0xFE, 0xED, 0, 0, 0, 2]);
    let [certificate, key] = ["server.crt", "other.key"].map(|file| std::fs::read(authority.path(file)).unwrap());
    authority.write("mixed.pem", &[certificate, key].concat());
    authority.write("empty", b"");
    let cases = [
        ("server.jks", "keytool -importkeystore"),
        ("server.p12", "its password is wrong"),
        ("server.encrypted.pem", "its password is wrong"),
        ("server.crt", "holds no private key"),
        ("mixed.pem", "holds no certificate for the key"),
        ("empty", "neither PEM nor PKCS #12"),
        ("missing", "cannot read"),
    ];
    for (file, expected) in cases {
        let mut command = freshet(&["server", "--listen=https://127.0.0.1:0", "--set=ssl.keystore.password=mistaken"]);
        command.arg(format!("--set=ssl.keystore.location={}", authority.path(file)));
        let message = run(command.current_dir(&dir), "").failure();
        assert_contains(&message, expected);
        assert!(message.contains(file) && !message.contains("mistaken"), "{message}");
    }
}

/// A listener stands where the broker would, as far as the handshake.
#[test]
fn the_kafka_client_shows_the_shared_certificate_unless_it_has_its_own() {
    let authority = Authority::new();
    authority.issue("broker").issue("shared").issue("own");
    let own = format!("--set=ksql.streams.ssl.keystore.location={}", authority.path("own.pem"));
    for (more, expected) in [(None, "shared"), (Some(own), "own")] {
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
        acceptor.set_certificate_chain_file(authority.path("broker.crt")).unwrap();
        acceptor.set_private_key_file(authority.path("broker.key"), SslFiletype::PEM).unwrap();
        acceptor.set_ca_file(authority.path("ca.pem")).unwrap();
        acceptor.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        let (broker, dir) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let mut command = freshet(&["server", "--listen=https://127.0.0.1:0", "--set=security.protocol=SSL"]);
        command.args(more).arg(format!("--set=bootstrap.servers={}", broker.local_addr().unwrap()));
        command.arg(format!("--set=ssl.keystore.location={}", authority.path("shared.pem")));
        command.arg(format!("--set=ssl.truststore.location={}", authority.path("ca.pem")));
        let _server = Process::start(command.current_dir(&dir));

        let (sender, shown) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let stream = acceptor.build().accept(broker.accept().unwrap().0).unwrap();
            sender.send(stream.ssl().peer_certificate().unwrap().to_pem().unwrap())
        });
        let expected = std::fs::read(authority.path(&format!("{expected}.crt"))).unwrap();
        assert_eq!(shown.recv_timeout(PATIENCE).unwrap(), expected);
    }
}
