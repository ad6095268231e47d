use freshet_log::*;
use freshet_types::Offset;

use crate::harness::*;

pub fn a_created_topic_is_described_and_listed(log: &Fixture) {
    log.check_health().unwrap();
    let mut topic = NewTopic::new(log.name("b"), 3);
    topic.settings.insert("cleanup.policy".into(), "compact".into());
    log.create_topic(&topic).unwrap();
    let first = log.topic("a", 1);

    let info = TopicInfo { name: topic.name.clone(), partitions: 3, replicas: 1 };
    assert_eq!(log.describe_topic(&topic.name).unwrap(), Some(info));
    let settings = log.topic_settings(&topic.name).unwrap();
    assert_eq!((&*settings["cleanup.policy"], &*settings["message.timestamp.type"]), ("compact", "CreateTime"));
    let listed = log.list_topics().unwrap().into_iter().map(|info| info.name);
    assert_eq!(
        listed.filter(|name| name.starts_with(&log.name(""))).collect::<Vec<_>>(),
        [log.name("a"), log.name("b")]
    );
    assert_eq!(log.bounds(&first).unwrap(), Bounds { start: Offset(0), stable_end: Offset(0), end: Offset(0) });

    assert_eq!(log.create_topic(&topic), Err(Error::TopicExists(topic.name)));
    for (name, partitions) in [("two words", 1), ("..", 1), (&"x".repeat(250), 1), ("empty", 0)] {
        assert!(matches!(log.create_topic(&NewTopic::new(name, partitions)), Err(Error::InvalidTopic { .. })));
    }
}

pub fn a_missing_topic_is_an_error_and_is_never_created(log: &Fixture) {
    let missing = TopicPartition::new(log.name("missing"), P0);
    let unknown = Some(Error::UnknownTopic(missing.topic.clone()));
    assert_eq!(log.append(&missing.topic, &[(P0, value("a"))]).err(), unknown);
    assert_eq!(log.bounds(&missing).err(), unknown);
    assert_eq!(log.topic_settings(&missing.topic).err(), unknown);
    assert_eq!(log.reader(signal().0).unwrap().open_input(&missing, Offset(0)).err(), unknown);
    assert_eq!(log.join(&log.membership("m", &[&missing]), signal().0).err(), unknown);
    log.delete_topic(&missing.topic).unwrap();
    assert_eq!(log.describe_topic(&missing.topic), Ok(None));
    assert_eq!(log.describe_topic("no such\0name"), Ok(None));

    let beyond = TopicPartition::new(log.topic("small", 1).topic, P1);
    assert_eq!(log.append(&beyond.topic, &[(P1, value("a"))]), Err(Error::UnknownPartition(beyond.clone())));
    assert_eq!(log.bounds(&beyond), Err(Error::UnknownPartition(beyond)));
}

pub fn a_deleted_topic_fails_its_readers_and_frees_its_name(log: &Fixture) {
    let at = log.topic("t", 1);
    log.write(&at, &["old", "older"]);
    let (mut reader, input) = log.open(&at, 0);
    read_until(&mut *reader, input, Offset(2));

    let id = log.topic_id(&at.topic).unwrap();
    assert_eq!(log.topic_id(&at.topic), Ok(id));

    log.delete_topic(&at.topic).unwrap();
    assert_eq!(log.topic_id(&at.topic), Err(Error::UnknownTopic(at.topic.clone())));
    assert_eq!(log.describe_topic(&at.topic), Ok(None));
    assert_eq!(fetch_error(&mut *reader, input), Error::UnknownTopic(at.topic.clone()));

    log.write(&log.topic("t", 2), &["new"]);
    assert_eq!(log.values(&at), ["new"]);
    assert_ne!(log.topic_id(&at.topic).unwrap(), id);
}

pub fn changed_settings_take_effect_and_leave_the_others(log: &Fixture) {
    let topic = NewTopic::new(log.name("t"), 1).with_settings(&[("retention.ms", "86400000")]);
    log.create_topic(&topic).unwrap();
    let large = "x".repeat(2_000_000);
    let write = || log.append(&topic.name, &[(P0, value(&large))]);
    assert!(matches!(write(), Err(Error::RecordTooLarge { .. })));

    let change = [("max.message.bytes".to_owned(), "3000000".to_owned())].into();
    log.change_topic_settings(&topic.name, &change).unwrap();
    let settings = log.topic_settings(&topic.name).unwrap();
    assert_eq!((&*settings["max.message.bytes"], &*settings["retention.ms"]), ("3000000", "86400000"));
    assert_eq!(write(), Ok(()));
    assert_eq!(log.change_topic_settings("missing", &change), Err(Error::UnknownTopic("missing".into())));
}

#[test]
fn the_embedded_log_bounds_partitions_and_keeps_changed_settings() {
    let dir = tempfile::tempdir().unwrap();
    let log = EmbeddedLog::open(dir.path()).unwrap();
    assert!(log.create_topic(&NewTopic::new("t", 1025)).unwrap_err().to_string().contains("from 1 to 1024 partitions"));
    log.create_topic(&NewTopic::new("t", 1024).with_settings(&[("cleanup.policy", "compact")])).unwrap();
    for (name, value) in [("retention.ms", "5"), ("retention.bytes", "6")] {
        log.change_topic_settings("t", &[(name.to_owned(), value.to_owned())].into()).unwrap();
    }
    drop(log);
    let settings = EmbeddedLog::open(dir.path()).unwrap().topic_settings("t").unwrap();
    assert_eq!(
        ["cleanup.policy", "retention.ms", "retention.bytes"].map(|name| &*settings[name]),
        ["compact", "5", "6"]
    );
}
