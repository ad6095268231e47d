//! Settings that a request gives.

use freshet_engine::Reply;

use crate::harness::Server;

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
