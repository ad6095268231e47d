//! The REST API's TLS, users, tokens and roles.

use std::io::Write;

use super::{Front, Refused};
use crate::harness::certificates::Authority;
use crate::harness::issuer::{Issuer, SigningKey};
use crate::harness::service::Service;
use crate::harness::{CLICKS, Finished, Process, assert_contains, password_line, run, wait_for_value, wait_until};

const INSERT: &str = "INSERT INTO clicks VALUES ('home');";

fn psql(front: &Front, login: &str, script: &str) -> Finished {
    run(&mut front.psql_with(login), script)
}

#[test]
fn a_password_or_a_token_gives_its_role() {
    let (files, issuer, key) = (Authority::new(), Issuer::start(), SigningKey::new("one", "ES256"));
    issuer.publish(&[&key]);
    let users = ["admin", "writer", "reader"].map(|role| password_line(role, role, "right"));
    files.write("passwords", users.concat().as_bytes());
    let [url, audience] = issuer.settings();
    let front = Front::start(&[&format!("freshet.auth.password.file={}", files.path("passwords")), &url, &audience]);
    let by_password = |role: &str| format!("user={role} password=right");
    let by_token = |role: &str| format!("password={}", key.sign(&issuer.claims(role)));

    assert_contains(&psql(&front, "user=admin password=wrong", "").refusal(), "the user or the password is wrong");
    assert_contains(&psql(&front, "user=admin", "").refusal(), "no password supplied");
    assert_contains(&psql(&front, &by_token("none"), "").refusal(), "has no role");
    let forged = SigningKey::new("one", "ES256").sign(&issuer.claims("admin"));
    assert_contains(&psql(&front, &format!("password={forged}"), "").refusal(), "the token is refused");
    psql(&front, &by_password("admin"), CLICKS).success();
    for login in [&by_password as &dyn Fn(&str) -> String, &by_token] {
        assert_contains(
            &psql(&front, &login("writer"), "DROP STREAM clicks;").refusal(),
            "42501: this statement needs",
        );
        psql(&front, &login("writer"), INSERT).success();
        assert_contains(&psql(&front, &login("reader"), "SELECT * FROM clicks;").success(), "home\n");
        for forbidden in [INSERT, "COPY clicks FROM STDIN;", "PRINT '_freshet-default__command_topic';"] {
            assert_contains(&psql(&front, &login("reader"), forbidden).refusal(), "42501: ");
        }
    }

    // Neither a query nor an idle connection outlasts its user.
    let mut following =
        Process::start(front.psql_with(&by_password("reader")).args(["-c", "SELECT * FROM clicks EMIT CHANGES"]));
    let mut idle = Process::start(&mut front.psql_with(&by_password("writer")));
    writeln!(idle.stdin(), "{INSERT}").unwrap();
    assert_eq!(idle.next_line(), "INSERT 0 1");
    wait_until("the query runs", || psql(&front, &by_password("admin"), "SHOW QUERIES;").success().contains("PUSH"));
    files.write("passwords", users[0].as_bytes());
    assert_contains(&following.finish().refusal(), "the user has been removed");
    writeln!(idle.stdin(), "{INSERT}").unwrap();
    assert_contains(&idle.finish().refusal(), "the user has been removed");
}

#[test]
fn with_tls_a_client_needs_it_and_a_certificate_may_give_a_role() {
    let files = Authority::new();
    let settings = files.guard_server("right");
    files.issue("robot");
    let more = ["listeners=https://127.0.0.1:0", "freshet.auth.certificate.roles=robot=reader"];
    let front = Front::start(&Vec::from_iter(settings.iter().map(String::as_str).chain(more)));
    let verified = format!("sslmode=verify-full sslrootcert={}", files.path("ca.pem"));
    let holding = |name: &str| {
        let [certificate, key] = ["crt", "key"].map(|ending| files.path(&format!("{name}.{ending}")));
        std::fs::set_permissions(&key, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        format!("{verified} sslcert={certificate} sslkey={key}")
    };

    assert_contains(&psql(&front, "sslmode=disable password=right", "").refusal(), "this server needs TLS");
    psql(&front, &format!("{verified} password=right"), "").refusal();
    assert_contains(&psql(&front, &holding("client"), "").refusal(), "no password supplied");
    psql(&front, &format!("{} password=right", holding("client")), &format!("{CLICKS} {INSERT}")).success();
    assert_eq!(psql(&front, &holding("robot"), "SELECT * FROM clicks;").success(), "home\n");
    assert_contains(&psql(&front, &holding("robot"), INSERT).refusal(), "robot has the role reader");
}

#[test]
fn a_pull_takes_its_login_to_the_other_servers_of_a_cluster() {
    let files = Authority::new();
    files.write("passwords", password_line("ann", "admin", "right").as_bytes());
    let service = Service::new("postgres_", &[&format!("freshet.auth.password.file={}", files.path("passwords"))]);
    let flags = service.flags();
    let settings = Vec::from_iter(flags.iter().map(|flag| flag.trim_start_matches("--set=")));
    let [first, second] = [(); 2].map(|()| Front::start(&settings));
    let ask = |front, script: &str| String::from_utf8(psql(front, "password=right", script).stdout).unwrap();
    let numbers: String = (1..=40).map(|number| format!("{number}\t{number}\n")).collect();
    let script = format!(
        "CREATE SOURCE TABLE held (id INT PRIMARY KEY, n INT) WITH (KAFKA_TOPIC='pg_numbers', VALUE_FORMAT='JSON', PARTITIONS=4);
         CREATE STREAM numbers (id INT KEY, n INT) WITH (KAFKA_TOPIC='pg_numbers', VALUE_FORMAT='JSON');
         COPY numbers FROM STDIN;\n{numbers}"
    );
    assert_contains(&psql(&first, "password=right", &script).success(), "COPY 40");
    wait_until("each server has a part of the table", || {
        let queries = ask(&first, "SHOW QUERIES EXTENDED;");
        [1, 2].iter().all(|host| queries.contains(&format!("hosts[{host}].tasks[1].role|ACTIVE")))
    });
    for front in [&first, &second] {
        wait_for_value("the sum", || ask(front, "SELECT SUM(n) FROM held;"), &"820\n".to_owned());
    }
}
