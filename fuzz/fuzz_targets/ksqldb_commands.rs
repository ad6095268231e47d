//! ksqlDB's command topic, with a command on each line, in the dry run of a takeover.
#![no_main]

use std::sync::Arc;

use freshet_formats::Formats;
use freshet_log::{EmbeddedLog, Log, NewTopic, Record};
use freshet_settings::Settings;
use freshet_takeover::{Options, Survey};
use freshet_types::PartitionId;

const COMMANDS: &str = "_confluent-ksql-default__command_topic";
/// Those that the seeds name.
const TOPICS: [&str; 6] = [
    "S",
    "T",
    "R",
    "_confluent-ksql-default_query_Q-Aggregate-Aggregate-Materialize-changelog",
    "_confluent-ksql-default_query_Q-Aggregate-GroupBy-repartition",
    "_confluent-ksql-default_query_Q-KafkaTopic_Right-Reduce-changelog",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let log = EmbeddedLog::in_memory().unwrap();
    TOPICS.into_iter().for_each(|name| log.create_topic(&NewTopic::new(name, 2)).unwrap());
    log.create_topic(&NewTopic::new(COMMANDS, 1)).unwrap();
    for line in input.split(|&byte| byte == b'\n') {
        log.append(COMMANDS, &[(PartitionId(0), Record { value: Some(line), ..Record::default() })]).unwrap();
    }
    if let Ok(survey) = Survey::new(Settings::default(), Arc::new(log), Formats::default(), Options::default()) {
        survey.entries.iter().for_each(|entry| assert!(entry.to_string().starts_with(&entry.name)));
    }
});
