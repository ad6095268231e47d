//! Messages that a newcomer has to be able to act on.

use crate::harness::*;

fn with_events() -> Server {
    let server = Server::new();
    server.run(
        "CREATE STREAM `events` (`userId` INT, page STRING, `from` STRING)
           WITH (KAFKA_TOPIC='events', VALUE_FORMAT='JSON', PARTITIONS=2);",
    );
    server
}

#[test]
fn a_suggested_name_has_the_backticks_that_it_needs() {
    let server = with_events();
    for (query, hint) in [
        ("SELECT userId FROM `events`", "did you mean `userId`?"),
        ("SELECT pagee FROM `events`", "did you mean PAGE?"),
        ("SELECT page FROM events", "did you mean `events`?"),
    ] {
        let message = server.refusal(&format!("CREATE STREAM copy AS {query};")).message;
        assert!(message.contains(hint), "{message}");
    }
}

#[test]
fn a_key_of_two_columns_names_a_format_that_holds_it() {
    let server = with_events();
    let create =
        |with| format!("CREATE TABLE n {with} AS SELECT page, `from`, COUNT(*) FROM `events` GROUP BY page, `from`;");
    let message = server.refusal(&create("")).message;
    assert!(message.contains("add KEY_FORMAT='JSON' to WITH"), "{message}");
    server.run(&create("WITH (KEY_FORMAT='JSON')"));
}

#[test]
fn a_plan_gives_lengths_of_time_as_sql_does() {
    let server = with_events();
    for (name, window, expected) in [
        ("A", "TUMBLING (SIZE 24 HOURS, GRACE PERIOD 0 MINUTES)", "tumbling windows of 1 DAY, grace 0 SECONDS"),
        (
            "B",
            "HOPPING (SIZE 90 MINUTES, ADVANCE BY 1500 MILLISECONDS, GRACE PERIOD 1 HOUR)",
            "hopping windows of 90 MINUTES, advancing by 1500 MILLISECONDS, grace 1 HOUR",
        ),
    ] {
        server
            .run(&format!("CREATE TABLE {name} AS SELECT page, COUNT(*) FROM `events` WINDOW {window} GROUP BY page;"));
        let catalog = server.engine().catalog();
        let plan = catalog.queries().find(|query| query.target == name).unwrap().plan.to_string();
        assert!(plan.contains(expected), "{plan}");
    }
}
