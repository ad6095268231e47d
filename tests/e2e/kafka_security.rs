//! Brokers that demand SASL over TLS, or a certificate.

use serde_json::json;

use crate::harness::brokers::{Brokers, Listener};
use crate::harness::certificates::{Authority, STORE_PASSWORD};
use crate::harness::service::Service;
use crate::harness::{assert_contains, free_port, freshet, run, wait_until};

const SCRAM: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";
const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

#[test]
fn a_service_runs_on_kafka_with_scram_or_plain_over_tls() {
    let (authority, port) = (Authority::new(), free_port());
    let broker_settings = format!(
        "ssl.keystore.type=PKCS12
         ssl.keystore.location={}
         ssl.keystore.password={STORE_PASSWORD}
         sasl.enabled.mechanisms=SCRAM-SHA-512,PLAIN
         listener.name.guarded.scram-sha-512.sasl.jaas.config={SCRAM} required;
         listener.name.guarded.plain.sasl.jaas.config={PLAIN} required user_bob=\"b0b-secret\";",
        authority.issue("broker").path("broker.p12")
    );
    let guarded = Listener { name: "GUARDED".to_owned(), protocol: "SASL_SSL", port, advertised_port: port };
    let _broker = Brokers::start(
        &[vec![guarded]],
        &broker_settings,
        &["--add-scram", "SCRAM-SHA-512=[name=ann,password=ann-secret]"],
    );
    let (address, trust) = (format!("bootstrap.servers=127.0.0.1:{port}"), authority.path("ca.pem"));
    let service = Service::new("secure", &[&address, "security.protocol=SASL_SSL"]);
    let login = |mechanism: &str, module: &str, user: &str, password: &str, trust: &str| {
        [
            format!("--set=sasl.mechanism={mechanism}"),
            format!("--set=sasl.jaas.config={module} required username=\"{user}\" password=\"{password}\";"),
            format!("--set=ssl.truststore.location={trust}"),
        ]
    };
    let start = |flags: [String; 3]| service.start_server_with(&flags.each_ref().map(String::as_str));

    let mut ann = start(login("SCRAM-SHA-512", SCRAM, "ann", "ann-secret", &trust));
    let bob = start(login("PLAIN", PLAIN, "bob", "b0b-secret", &trust));
    ann.ksql(
        "CREATE STREAM words (word STRING) WITH (KAFKA_TOPIC='words', VALUE_FORMAT='JSON', PARTITIONS=2);
         CREATE TABLE counts AS SELECT word, COUNT(*) AS n FROM words GROUP BY word;",
    );
    bob.wait_for_spread("COUNTS", 4, 2);
    let mut rows = ann.push("SELECT word FROM words EMIT CHANGES;", "latest");
    let lines: String = (0..10).map(|word| format!("null|{{\"word\":\"{word}\"}}\n")).collect();
    bob.produce("words", &lines);
    assert!(rows.next_row()["columns"][0].is_string());
    ann.kill();
    ann.start_again();
    ann.produce("words", &lines);
    wait_until("the words are counted", || ann.pull("SELECT COUNT(*) FROM counts WHERE n = 2;") == json!([[10]]));
    let said = ann.ksql("SHOW PROPERTIES;").to_string() + &ann.process.stderr();
    assert!(!said.contains("ann-secret"), "{said}");

    let (stranger, dir) = (Authority::new(), tempfile::tempdir().unwrap());
    let refusals = [
        (login("SCRAM-SHA-512", SCRAM, "ann", "wr0ng-secret", &trust), "Authentication failed"),
        (login("SCRAM-SHA-512", SCRAM, "ann", "ann-secret", &stranger.path("ca.pem")), "certificate"),
    ];
    for (flags, cause) in refusals {
        let mut command = freshet(&["server", "--listen", "127.0.0.1:0"]);
        let message = run(command.args(service.flags()).args(flags).current_dir(&dir), "").failure();
        assert_contains(&message, cause);
        assert!(!message.contains("-secret"), "{message}");
    }
}

#[test]
fn a_service_logs_in_to_kafka_with_a_certificate() {
    let (authority, port) = (Authority::new(), free_port());
    let trust = authority.issue("broker").issue("ann").path("ca.pem");
    let broker_settings = format!(
        "ssl.keystore.type=PKCS12
         ssl.keystore.location={}
         ssl.keystore.password={STORE_PASSWORD}
         ssl.truststore.type=PEM
         ssl.truststore.location={trust}
         ssl.client.auth=required",
        authority.path("broker.p12")
    );
    let guarded = Listener { name: "GUARDED".to_owned(), protocol: "SSL", port, advertised_port: port };
    let _broker = Brokers::start(&[vec![guarded]], &broker_settings, &[]);
    let address = format!("bootstrap.servers=127.0.0.1:{port}");
    let trust = format!("ksql.streams.ssl.truststore.location={trust}");
    let service = Service::new("certified", &[&address, "security.protocol=SSL", &trust]);

    let ann = service
        .start_server_with(&[&format!("--set=ksql.streams.ssl.keystore.location={}", authority.path("ann.pem"))]);
    ann.ksql(
        "CREATE STREAM words (word STRING) WITH (KAFKA_TOPIC='words', VALUE_FORMAT='JSON', PARTITIONS=1);
         INSERT INTO words VALUES ('ash');",
    );
    assert_eq!(ann.pull("SELECT * FROM words;"), json!([["ash"]]));

    let (mut without, dir) = (freshet(&["server", "--listen", "127.0.0.1:0"]), tempfile::tempdir().unwrap());
    assert_contains(&run(without.args(service.flags()).current_dir(&dir), "").failure(), "certificate");
}
