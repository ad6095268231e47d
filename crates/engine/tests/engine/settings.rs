//! Settings that a request gives.

use freshet_engine::Reply;
use freshet_session::Session;

use crate::harness::{Rows, Server};

#[test]
fn a_request_cannot_change_brokers_credentials_or_paths() {
    let server = Server::new();
    for name in ["bootstrap.servers", "ksql.streams.state.dir", "consumer.sasl.jaas.config", "ssl.truststore.location"]
    {
        let message = server.refusal(&format!("SET '{name}'='secret';")).message;
        assert_eq!(message, format!("the setting {name} belongs to the server, and a request cannot change it"));
    }
    server.run("SET 'ksql.streams.num.stream.threads'='8'; SET 'max.poll.records'='10';");
}

#[test]
fn the_last_set_or_unset_wins_under_any_name_of_a_setting() {
    let server = Server::new();
    let value_after = |then: &str| {
        let script = format!("SET 'ksql.streams.cache.max.bytes.buffering'='1'; {then} SHOW PROPERTIES;");
        let Reply::Properties(all) = server.run(&script) else { panic!("not a list of properties") };
        all.into_iter().find(|one| one.name == "ksql.streams.cache.max.bytes.buffering").unwrap().value.unwrap()
    };
    assert_eq!(value_after("SET 'cache.max.bytes.buffering'='2';"), "2");
    assert_eq!(value_after("SET 'statestore.cache.max.bytes'='3';"), "3");
    assert_eq!(value_after("UNSET 'cache.max.bytes.buffering';"), "0");
}

#[test]
fn a_secret_variable_is_never_shown_as_a_literal() {
    let server = Server::new();
    server.run("CREATE STREAM s (k STRING, n INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=1);");
    let with = |statement: &str| format!("DEFINE api_token = 'hunter2'; DEFINE token_stream = 's';\n{statement}");
    let refusal = server.refusal(&with("CREATE STREAM t AS SELECT * FROM s WHERE k = '${API_TOKEN}';")).message;
    assert!(refusal.starts_with("the variable api_token is a secret") && refusal.contains("line 2"), "{refusal}");
    server.run(&with("CREATE STREAM t AS SELECT * FROM ${token_stream};"));

    let wrong = server.refusal("DEFINE pwd = 'hunter2';\nINSERT INTO s (n) VALUES ('${pwd}');").message;
    assert!(wrong.contains("VALUES ('*******')") && !wrong.contains("hunter2"), "{wrong}");
    let done = server.engine().execute(&with("INSERT INTO s (k) VALUES ('${api_token}');"), &mut Default::default());
    assert_eq!(done.ok().unwrap()[2].statement, "INSERT INTO s (k) VALUES ('*******');");
    assert!(server.pull("SELECT k FROM s;")[0].contains("hunter2"));

    let listed_with = |variable: &str| {
        let session = Session { variables: [(variable.to_owned(), "hunter2".to_owned())].into(), ..Session::default() };
        let pull = server.engine().prepare_query(&format!("SELECT * FROM s WHERE k = '${{{variable}}}';"), &session);
        let _open = Rows::of(pull.unwrap());
        server.queries().iter().any(|query| query.statement.contains("hunter2"))
    };
    assert_eq!([listed_with("plain"), listed_with("api_token")], [true, false]);
}
