//! Logins with tokens and tickets: OAuth, Amazon MSK's IAM, and Kerberos. Everything is on loopback.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::harness::brokers::{Brokers, Listener};
use crate::harness::issuer::{AUDIENCE, CLIENT_ID, CLIENT_SECRET, Issuer, SigningKey, now};
use crate::harness::kdc::{Kdc, REALM};
use crate::harness::{
    Log, ROOT, Server, assert_contains, closed_address, free_port, freshet, http, run, wait_for_rows, wait_until,
};

const OAUTH: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
const KERBEROS: &str = "com.sun.security.auth.module.Krb5LoginModule";

/// With the flags of a server that uses its guarded listener.
fn guarded_broker(settings: &str, prepare: impl Fn(&Path)) -> (Brokers, [String; 2]) {
    let port = free_port();
    let guarded = Listener { name: "GUARDED".to_owned(), protocol: "SASL_PLAINTEXT", port, advertised_port: port };
    let flags = [format!("--set=bootstrap.servers=127.0.0.1:{port}"), "--set=security.protocol=SASL_PLAINTEXT".into()];
    (Brokers::start_with(&[vec![guarded]], settings, &[], prepare), flags)
}

fn java_options(options: String) -> impl Fn(&Path) {
    move |dir| std::fs::write(dir.join("java-options"), &options).unwrap()
}

fn set(command: &mut Command, settings: &[&str]) {
    command.args(settings.iter().map(|setting| format!("--set={setting}")));
}

/// What a server that cannot log in says.
fn refusal(configure: impl FnOnce(&mut Command)) -> String {
    let (mut command, dir) = (freshet(&["server", "--listen", "127.0.0.1:0"]), tempfile::tempdir().unwrap());
    configure(&mut command);
    run(command.current_dir(&dir), "").failure()
}

/// Takes ten more words through the service's transactions, group and readers.
fn count_words(server: &Server, round: u32) {
    server.ksql(
        "CREATE STREAM IF NOT EXISTS words (word STRING) WITH (KAFKA_TOPIC='words', VALUE_FORMAT='JSON', PARTITIONS=2);
         CREATE TABLE IF NOT EXISTS counts AS SELECT word, COUNT(*) AS n FROM words GROUP BY word;",
    );
    server.produce("words", &(0..10).map(|word| format!("{word}|{{\"word\":\"{word}\"}}\n")).collect::<String>());
    wait_for_rows(server, &format!("SELECT COUNT(*) FROM counts WHERE n = {round};"), json!([[10]]));
    assert_eq!(server.pull("SELECT COUNT(*) FROM words;"), json!([[10 * round]]));
}

#[test]
fn a_service_stays_on_kafka_while_its_oauth_tokens_are_renewed() {
    let issuer = Issuer::start();
    let (grants, keys) = (issuer.grant(SigningKey::new("one", "RS256"), 8), format!("{}/keys", issuer.url));
    let broker_settings = format!(
        "sasl.enabled.mechanisms=OAUTHBEARER
         connections.max.reauth.ms=3600000
         sasl.oauthbearer.jwks.endpoint.url={keys}
         sasl.oauthbearer.expected.audience={AUDIENCE}
         sasl.oauthbearer.clock.skew.seconds=0
         listener.name.guarded.oauthbearer.sasl.jaas.config={OAUTH} required unsecuredLoginStringClaim_sub=\"broker\";
         listener.name.guarded.oauthbearer.sasl.server.callback.handler.class=\
         org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
    );
    let allowed = format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}");
    let (_broker, flags) = guarded_broker(&broker_settings, java_options(allowed));
    let login = |command: &mut Command, secret: &str| {
        let options = format!("clientId='{CLIENT_ID}' clientSecret='{secret}' scope='read write' extension_pool='a'");
        let endpoint = format!("sasl.oauthbearer.token.endpoint.url={}/token", grants.endpoint);
        let jaas = format!("sasl.jaas.config={OAUTH} required {options};");
        set(command.args(&flags), &["sasl.mechanism=OAUTHBEARER", &endpoint, &jaas]);
    };
    let server = Server::start_with(Log::Embedded, |command| login(command, CLIENT_SECRET));
    count_words(&server, 1);
    let (_, last_expiry) = grants.issued.lock().unwrap().last().cloned().unwrap();
    wait_until("every token that has been used so far has expired", || now() > last_expiry);
    count_words(&server, 2);
    let said = server.ksql("SHOW PROPERTIES;").to_string() + &server.process.stderr();
    let issued = grants.issued.lock().unwrap().clone();
    assert!(!said.contains(CLIENT_SECRET) && issued.iter().all(|(token, _)| !said.contains(token)), "{said}");
    // All its clients share a token, which is renewed after half its life.
    assert!(issued.len() > 1 && issued.windows(2).all(|pair| pair[0].1 < pair[1].1), "{} tokens", issued.len());

    let message = refusal(|command| login(command, "wr0ng-secret"));
    assert_contains(&message, "it answers 401 Unauthorized, with invalid_client");
    assert!(!message.contains("wr0ng"), "{message}");
}

#[test]
fn schema_registry_is_sent_oauth_tokens_that_are_renewed() {
    let grants = Issuer::start().grant(SigningKey::new("one", "ES256"), 2);
    let seen = Arc::<Mutex<Vec<[String; 3]>>>::default();
    let noted = seen.clone();
    let registry = http::serve(move |request| {
        let headers = ["authorization", "target-sr-cluster", "confluent-identity-pool-id"];
        noted.lock().unwrap().push(headers.map(|name| request.header(name).to_owned()));
        (404, json!({"error_code": 40401}).to_string())
    });
    let start = |secret: &str| {
        let bearer = [
            ("credentials.source", "OAUTHBEARER"),
            ("issuer.endpoint.url", &grants.endpoint),
            ("client.id", CLIENT_ID),
            ("client.secret", secret),
            ("scope", "read write"),
            ("logical.cluster", "lsrc-1"),
            ("identity.pool.id", "pool-1"),
        ];
        Server::start_with(Log::Embedded, |command| {
            command.args(bearer.map(|(name, value)| format!("--set=ksql.schema.registry.bearer.auth.{name}={value}")));
            set(command, &[&format!("ksql.schema.registry.url={registry}")]);
        })
    };
    let (server, ask) = (start(CLIENT_SECRET), "ASSERT NOT EXISTS SCHEMA SUBJECT 'a';");
    wait_until("the token is renewed", || {
        server.ksql(ask);
        grants.issued.lock().unwrap().len() > 1
    });
    let mut seen = seen.lock().unwrap().clone();
    seen.dedup();
    let issued = grants.issued.lock().unwrap().clone();
    let expected = issued.iter().map(|(token, _)| [format!("Bearer {token}"), "lsrc-1".into(), "pool-1".into()]);
    assert_eq!(seen, expected.collect::<Vec<_>>());
    assert!(!server.ksql("SHOW PROPERTIES;").to_string().contains(CLIENT_SECRET));
    assert_contains(start("wrong").post("/ksql", ask).1["message"].as_str().unwrap(), "invalid_client");
}

#[test]
fn a_service_logs_in_to_kafka_with_an_iam_signature() {
    let broker_settings = format!(
        "sasl.enabled.mechanisms=OAUTHBEARER
         listener.name.guarded.oauthbearer.sasl.server.callback.handler.class=IamValidator
         listener.name.guarded.oauthbearer.sasl.jaas.config={OAUTH} required unsecuredLoginStringClaim_sub=\"broker\" \
         AKIAMADEUP=\"made-up-secret\" ASIAROLE=\"made-up-role-secret\";"
    );
    let (_broker, flags) = guarded_broker(&broker_settings, |dir| {
        let source = format!("{ROOT}/tests/e2e/kafka_logins/IamValidator.java");
        run(Command::new(format!("{ROOT}/scripts/kafka.sh")).arg("compile").arg(dir).arg(source), "").success();
    });
    let sts = http::serve(|request| {
        let is_right = request.body.contains("Action=AssumeRole&") && request.body.contains("role%2Fstreams");
        let credentials = "<AccessKeyId>ASIAROLE</AccessKeyId><SecretAccessKey>made-up-role-secret</SecretAccessKey>\
                           <SessionToken>a/b+c==</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>";
        let result = format!("<AssumeRoleResult><Credentials>{credentials}</Credentials></AssumeRoleResult>");
        (if is_right { 200 } else { 403 }, format!("<AssumeRoleResponse>{result}</AssumeRoleResponse>"))
    });
    let (home, (no_proxy, _held)) = (tempfile::tempdir().unwrap(), closed_address());
    std::fs::create_dir(home.path().join(".aws")).unwrap();
    let profile = "[streams]\naws_access_key_id = AKIAMADEUP\naws_secret_access_key = made-up-secret\n";
    std::fs::write(home.path().join(".aws/credentials"), profile).unwrap();
    // The SDK finds nothing of whoever runs the tests, and whatever it asks goes to loopback.
    let login = |command: &mut Command, secret: Option<&str>, settings: &[&str]| {
        command.env_clear().env("HOME", home.path()).env("HTTPS_PROXY", format!("http://{no_proxy}"));
        command.envs([("AWS_EC2_METADATA_DISABLED", "true"), ("AWS_ENDPOINT_URL", &sts), ("AWS_REGION", "eu-west-1")]);
        command
            .envs(secret.iter().flat_map(|&key| [("AWS_ACCESS_KEY_ID", "AKIAMADEUP"), ("AWS_SECRET_ACCESS_KEY", key)]));
        set(command.args(&flags), settings);
    };
    let iam = "sasl.mechanism=AWS_MSK_IAM";
    let jaas = |options| format!("sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required {options};");
    let handler = "sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler";
    count_words(
        &Server::start_with(Log::Embedded, |command| login(command, Some("made-up-secret"), &[iam, &jaas("")])),
        1,
    );
    let others: [(_, &[&str]); 3] = [
        (Some("made-up-secret"), &["sasl.mechanism=OAUTHBEARER", handler]),
        (None, &[iam, &jaas("awsProfileName=\"streams\"")]),
        (Some("unknown-to-the-broker"), &[iam, &jaas("awsRoleArn=\"arn:aws:iam::000000000000:role/streams\"")]),
    ];
    for (secret, settings) in others {
        let server = Server::start_with(Log::Embedded, |command| login(command, secret, settings));
        assert_eq!(server.pull("SELECT COUNT(*) FROM words;"), json!([[10]]));
    }
    assert_contains(&refusal(|command| login(command, Some("unknown-to-the-broker"), &[iam])), "invalid_token");
    assert_contains(&refusal(|command| login(command, None, &[iam])), "cannot sign in with AWS IAM");
}

#[test]
fn a_service_stays_on_kafka_while_its_kerberos_tickets_are_renewed() {
    const TICKET_SECONDS: u64 = 10;
    let kdc = Kdc::start(TICKET_SECONDS);
    let (of_broker, of_ann) = (kdc.keytab("kafka/127.0.0.1"), kdc.keytab("ann"));
    let broker_settings = format!(
        "sasl.enabled.mechanisms=GSSAPI
         sasl.kerberos.service.name=kafka
         listener.name.guarded.gssapi.sasl.jaas.config={KERBEROS} required useKeyTab=true storeKey=true \
         isInitiator=false keyTab=\"{of_broker}\" principal=\"kafka/127.0.0.1@{REALM}\";"
    );
    let config = format!("\"-Djava.security.krb5.conf={}\"", kdc.path("krb5.conf"));
    let (_broker, flags) = guarded_broker(&broker_settings, java_options(config));
    let login = |command: &mut Command, options: &str| {
        command.env("KRB5_CONFIG", kdc.path("krb5.conf")).env("KRB5CCNAME", kdc.path("tickets"));
        let jaas = format!("sasl.jaas.config={KERBEROS} required {options};");
        set(
            command.args(&flags),
            &["sasl.kerberos.service.name=kafka", "sasl.kerberos.min.time.before.relogin=2000", &jaas],
        );
    };
    let with_keytab = |user| format!("useKeyTab=true storeKey=true keyTab=\"{of_ann}\" principal=\"{user}@{REALM}\"");
    let server = Server::start_with(Log::Embedded, |command| login(command, &with_keytab("ann")));
    let first_expiry = now() + TICKET_SECONDS + 1;
    count_words(&server, 1);
    wait_until("the first ticket has expired", || now() > first_expiry);
    count_words(&server, 2);
    assert_contains(
        &std::fs::read_to_string(kdc.path("log")).unwrap(),
        &format!("ann@{REALM} for kafka/127.0.0.1@{REALM}"),
    );

    // The first server keeps a ticket in the cache.
    let second = Server::start_with(Log::Embedded, |command| login(command, "useTicketCache=true"));
    assert_eq!(second.pull("SELECT COUNT(*) FROM words;"), json!([[20]]));
    assert_contains(
        &refusal(|command| login(command, &with_keytab("bob"))),
        &format!("cannot get a ticket for bob@{REALM}"),
    );
}
