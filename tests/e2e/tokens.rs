//! Bearer tokens, against an issuer that the test starts.

use std::net::TcpStream;

use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::issuer::{AUDIENCE, Issuer, SigningKey, encode, now};
use crate::harness::{CLICKS, Log, Server, assert_contains, freshet, run, wait_until};

fn start(keys: &[&SigningKey], more: &[&str]) -> (Issuer, Server) {
    let issuer = Issuer::start();
    if !keys.is_empty() {
        issuer.publish(keys);
    }
    let [url, audience] = issuer.settings();
    (issuer, Server::with_settings(Log::Embedded, &[&[&url[..], &audience], more].concat()))
}

/// The status, and the message of a refusal.
fn ask(server: &Server, token: &str) -> (u16, String) {
    let response = server.request(Method::GET, "/info").bearer_auth(token).send().unwrap();
    (response.status().as_u16(), response.json::<Value>().unwrap()["message"].as_str().unwrap_or_default().to_owned())
}

fn with(mut claims: Value, name: &str, value: impl Into<Value>) -> Value {
    claims[name] = value.into();
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

#[test]
fn expired_unsigned_wrong_key_and_wrong_audience_tokens_are_refused() {
    let key = SigningKey::new("one", "RS256");
    let (issuer, server) = start(&[&key], &[]);
    let good = || issuer.claims("admin");
    assert_eq!(ask(&server, &key.sign(&good())).0, 200);
    assert_eq!(ask(&server, &key.sign(&with(good(), "aud", ["other", AUDIENCE]))).0, 200);

    let unsigned = |algorithm| {
        format!("{}.{}", encode(json!({"alg": algorithm, "kid": "one"}).to_string()), encode(good().to_string()))
    };
    let public_key_as_secret = PKey::hmac(&key.public_pem()).unwrap();
    let mac = Signer::new(MessageDigest::sha256(), &public_key_as_secret)
        .unwrap()
        .sign_oneshot_to_vec(unsigned("HS256").as_bytes());
    let readers = key.sign(&issuer.claims("reader"));
    let parts: Vec<_> = readers.split('.').collect();
    let cases = [
        (key.sign(&with(good(), "exp", now() - 60)), "it has expired"),
        (key.sign(&with(good(), "nbf", now() + 3000)), "it is not valid yet"),
        (key.sign(&with(good(), "aud", "other")), "it is for another audience"),
        (key.sign(&with(good(), "iss", format!("{}/other", issuer.url))), "it is from another issuer"),
        (key.sign(&with(good(), "exp", ())), "it has no exp claim"),
        (key.sign(&with(good(), "aud", ())), "it has no aud claim"),
        (key.sign(&with(good(), "iss", ())), "it has no iss claim"),
        (unsigned("none") + ".", "it is not a signed JWT"),
        (unsigned("RS256") + ".", "no key of the issuer has signed it"),
        (unsigned("HS256") + "." + &encode(mac.unwrap()), "no key of the issuer has signed it"),
        ([parts[0], &encode(good().to_string()), parts[2]].join("."), "no key of the issuer has signed it"),
        (SigningKey::new("one", "RS256").sign(&good()), "no key of the issuer has signed it"),
        (SigningKey::new("one", "ES256").sign(&good()), "no key of the issuer has signed it"),
        (SigningKey::new("unknown", "ES256").sign(&good()), "no key of the issuer has signed it"),
        ("...".to_owned(), "it is not a signed JWT"),
    ];
    for (token, reason) in cases {
        assert_eq!(ask(&server, &token), (401, format!("the token is refused: {reason}")));
    }
    assert_eq!(ask(&server, &key.sign(&issuer.claims("guest"))).0, 403);
}

#[test]
fn each_algorithm_accepts_its_own_key_alone() {
    let algorithms = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];
    let keys = algorithms.map(|algorithm| SigningKey::new(algorithm, algorithm));
    let (issuer, server) = start(&keys.each_ref(), &[]);
    for (key, algorithm) in keys.iter().zip(algorithms) {
        assert_eq!(ask(&server, &key.sign(&issuer.claims("reader"))), (200, String::new()), "{algorithm}");
        assert_eq!(ask(&server, &SigningKey::new(algorithm, algorithm).sign(&issuer.claims("reader"))).0, 401);
    }
}

#[test]
fn a_token_that_was_accepted_still_expires() {
    let key = SigningKey::new("one", "ES256");
    let (issuer, server) = start(&[&key], &[]);
    let mut token = String::new();
    // Three seconds short of the end of the leeway.
    wait_until("a token is accepted in time", || {
        token = key.sign(&with(issuer.claims("reader"), "exp", now() - 27));
        ask(&server, &token).0 == 200
    });
    wait_until("it expires", || ask(&server, &token).1.ends_with("it has expired"));
}

#[test]
fn a_query_ends_when_its_token_expires() {
    let key = SigningKey::new("one", "ES256");
    let (issuer, server) = start(&[&key], &[]);
    server.cli(&["--token", &key.sign(&issuer.claims("admin")), "-e", CLICKS]).success();
    let mut reply = String::new();
    wait_until("a query begins in time", || {
        // Three seconds short of the end of the leeway.
        let token = key.sign(&with(issuer.claims("reader"), "exp", now() - 27));
        let request = server.request(Method::POST, "/query").bearer_auth(token);
        reply = request.json(&json!({"ksql": "SELECT * FROM clicks EMIT CHANGES;"})).send().unwrap().text().unwrap();
        reply.contains("header")
    });
    assert_contains(&reply, r#""error_code":40100,"message":"the token has expired"#);
}

#[test]
fn a_token_with_a_client_id_and_no_audience_gets_the_role_of_its_groups() {
    let key = SigningKey::new("one", "ES256");
    let map = "freshet.auth.oidc.roles.map=Data Platform=admin, analysts=reader";
    let (issuer, server) = start(&[&key], &["freshet.auth.oidc.roles.claim=cognito:groups", map]);
    let claims = |client: &str, groups: &[&str]| json!({"iss": issuer.url, "exp": now() + 3600, "client_id": client, "cognito:groups": groups});
    let role = |groups| {
        let request =
            server.request(Method::GET, "/freshet/v1/caller").bearer_auth(key.sign(&claims(AUDIENCE, groups)));
        request.send().unwrap().json::<Value>().unwrap()["role"].take()
    };
    assert_eq!([role(&["analysts"]), role(&["analysts", "Data Platform"])], ["reader", "admin"]);
    assert_eq!(ask(&server, &key.sign(&claims(AUDIENCE, &["admin"]))).0, 403);
    for other in [claims("other", &["analysts"]), with(claims(AUDIENCE, &["analysts"]), "aud", "other")] {
        assert_eq!(ask(&server, &key.sign(&other)), (401, "the token is refused: it is for another audience".into()));
    }
}

#[test]
fn a_new_key_works_at_once_even_if_the_issuer_was_away_at_the_start() {
    let (issuer, server) = start(&[], &[]);
    let [old, new] = ["old", "new"].map(|id| SigningKey::new(id, "ES256"));
    let [old_token, new_token] = [&old, &new].map(|key| key.sign(&issuer.claims("reader")));
    assert_eq!(ask(&server, &old_token).0, 503);
    assert_contains(&server.process.stderr(), "cannot fetch the keys of the token issuer");
    issuer.publish(&[&old]);
    assert_eq!(ask(&server, &old_token).0, 200);
    issuer.publish(&[&old, &new]);
    assert_eq!([ask(&server, &new_token).0, ask(&server, &old_token).0], [200, 200]);
}

#[test]
fn a_withdrawn_key_stops_working() {
    let key = SigningKey::new("one", "ES256");
    let (issuer, server) = start(&[&key], &["freshet.auth.oidc.refresh.ms=100"]);
    let token = key.sign(&issuer.claims("reader"));
    assert_eq!(ask(&server, &token).0, 200);
    issuer.publish(&[&SigningKey::new("one", "ES256")]);
    wait_until("the token is refused", || ask(&server, &token).0 == 401);
}

#[test]
fn the_commands_and_a_websocket_log_in_with_a_token_whose_roles_are_nested() {
    let key = SigningKey::new("one", "ES256");
    let (issuer, server) =
        start(&[&key], &["freshet.auth.oidc.roles.claim=access.scope", "freshet.auth.oidc.roles.prefix=sql:"]);
    let [reader, admin] = ["admin sql:reader", "sql:reader sql:admin"]
        .map(|scope| key.sign(&with(issuer.claims("admin"), "access", json!({"scope": scope}))));
    assert_contains(&server.cli(&["--token", &reader, "-e", CLICKS]).failure(), "needs the role admin");
    server.cli(&["--token", &admin, "-e", CLICKS]).success();
    run(server.keyed("produce", "clicks").env("FRESHET_TOKEN", &admin), "a|{}\n").success();
    assert_eq!(run(server.keyed("consume", "clicks").args(["--token", &reader]), "").success(), "a|{}\n");

    let address = server.url.trim_start_matches("http://");
    let mut url = reqwest::Url::parse(&format!("ws://{address}/ws/query")).unwrap();
    url.query_pairs_mut()
        .append_pair("request", r#"{"ksql": "SELECT * FROM clicks;"}"#)
        .append_pair("access_token", &reader);
    let (mut socket, _) = tungstenite::client(url.as_str(), TcpStream::connect(address).unwrap()).unwrap();
    assert_contains(socket.read().unwrap().to_text().unwrap(), "PAGE");
}

#[test]
fn keys_are_never_fetched_in_the_clear_over_a_network() {
    let dir = tempfile::tempdir().unwrap();
    let mut command = freshet(&["server", "--listen=127.0.0.1:0", "--queries-file=missing.sql"]);
    command.args(["--set=freshet.auth.oidc.issuer=http://issuer.invalid", "--set=freshet.auth.oidc.audience=a"]);
    assert_contains(&run(command.current_dir(&dir), "").failure(), "must be an https URL");
}
