//! Kafka's own Java console tools, which share no code with Freshet.

use std::process::Command;

use super::{PATIENCE, ROOT, run};

/// Windowed keys are binary, so one character would not do to separate them.
const FIELD_END: &str = "<field-end>";
const RECORD_END: &str = "<record-end>";

pub struct Record {
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

pub fn broker() -> String {
    std::env::var("FRESHET_TEST_KAFKA")
        .expect("this test needs Kafka: run `scripts/kafka.sh run -- cargo test`, or set FRESHET_TEST_KAFKA=host:port")
}

/// One of Kafka's tools, by its Java class.
pub fn tool_at(bootstrap_servers: &str, class: &str) -> Command {
    let mut command = Command::new(format!("{ROOT}/scripts/kafka.sh"));
    command.args(["tool", class, "--bootstrap-server", bootstrap_servers]);
    command
}

fn tool(class: &str, topic: &str, properties: &[&str]) -> Command {
    let mut command = tool_at(&broker(), class);
    command.args(["--topic", topic]);
    command.args(properties.iter().flat_map(|property| ["--property", property]));
    command
}

/// `kafka-topics.sh`. Gives what it printed.
pub fn administer(topic: &str, arguments: &[&str]) -> String {
    run(tool("org.apache.kafka.tools.TopicCommand", topic, &[]).args(arguments), "").success()
}

pub fn produce(topic: &str, lines: &str, key_separator: Option<&str>) {
    let (keyed, separator) = (key_separator.is_some(), key_separator.unwrap_or("|"));
    let properties = [&format!("parse.key={keyed}"), &format!("key.separator={separator}"), "null.marker=null"];
    run(&mut tool("org.apache.kafka.tools.ConsoleProducer", topic, &properties), lines).success();
}

/// The first `count` committed records.
pub fn consume(topic: &str, count: usize) -> Vec<Record> {
    let (field_end, record_end) = (format!("key.separator={FIELD_END}"), format!("line.separator={RECORD_END}"));
    let properties = ["print.timestamp=true", "print.key=true", &field_end, &record_end];
    let mut command = tool("org.apache.kafka.tools.consumer.ConsoleConsumer", topic, &properties);
    command.args(["--from-beginning", "--isolation-level", "read_committed", "--max-messages", &count.to_string()]);
    let finished = run(command.args(["--timeout-ms", &(PATIENCE / 2).as_millis().to_string()]), "");
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);

    // Latin-1 has a character for each byte, so the bytes can be split as text.
    let text: String = finished.stdout.into_iter().map(char::from).collect();
    let bytes = |field: &str| (field != "null").then(|| field.chars().map(|c| c as u8).collect());
    let record = |text: &str| {
        let [time, key, value] = text.split(FIELD_END).collect::<Vec<_>>()[..] else { panic!("not a record: {text}") };
        Record {
            timestamp: time.strip_prefix("CreateTime:").unwrap().parse().unwrap(),
            key: bytes(key),
            value: bytes(value),
        }
    };
    text.split_terminator(RECORD_END).map(record).collect()
}
