//! A record of each kind of ksqlDB's internal topics. The input's first byte is the length of the key.
#![no_main]

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use freshet_formats::Formats;
use freshet_fuzz::assert_can_be_stored;
use freshet_log::{EmbeddedLog, Log, NewTopic, Record};
use freshet_settings::Settings;
use freshet_takeover::{Feed, FeedReader, Options, Survey};
use freshet_types::{Arena, Timestamp};

const QUERIES: &str = "
    CREATE STREAM s (k STRING KEY, g STRING, v BIGINT) WITH (KAFKA_TOPIC='S', VALUE_FORMAT='JSON');
    CREATE STREAM u (k STRING KEY, v BIGINT) WITH (KAFKA_TOPIC='U', VALUE_FORMAT='JSON');
    CREATE TABLE t (k STRING PRIMARY KEY, g STRING, v BIGINT) WITH (KAFKA_TOPIC='T', VALUE_FORMAT='JSON');
    CREATE TABLE a AS SELECT g, COUNT(*), AVG(v), ATTR(v), LATEST_BY_OFFSET(v, 2), HISTOGRAM(k), MAX(v)
      FROM s WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY g;
    CREATE TABLE b AS SELECT k, COUNT(*) FROM s WINDOW SESSION (1 MINUTE) GROUP BY k;
    CREATE TABLE c AS SELECT g, SUM(v) FROM t GROUP BY g;
    CREATE STREAM d AS SELECT s.k, s.v, u.v FROM s LEFT JOIN u WITHIN 1 MINUTE GRACE PERIOD 1 MINUTE ON s.k = u.k;
";

const INTERNAL_TOPICS: [&str; 9] = [
    "CTAS_A_0-Aggregate-Aggregate-Materialize-changelog",
    "CTAS_A_0-Aggregate-GroupBy-repartition",
    "CTAS_B_1-Aggregate-Aggregate-Materialize-changelog",
    "CTAS_C_2-Aggregate-Aggregate-Materialize-changelog",
    "CTAS_C_2-Aggregate-GroupBy-repartition",
    "CTAS_C_2-KsqlTopic-Reduce-changelog",
    "CSAS_D_3-KSTREAM-JOINTHIS-0000000008-store-changelog",
    "CSAS_D_3-KSTREAM-OUTEROTHER-0000000009-store-changelog",
    "CSAS_D_3-KSTREAM-OUTERSHARED-0000000008-store-changelog",
];

fn readers() -> Vec<FeedReader<'static>> {
    let (log, file) = (EmbeddedLog::in_memory().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let internal = INTERNAL_TOPICS.map(|name| format!("_confluent-ksql-default_query_{name}"));
    let names = ["S", "U", "T", "A", "B", "C", "D"].into_iter().chain(internal.iter().map(String::as_str));
    names.for_each(|name| log.create_topic(&NewTopic::new(name, 2)).unwrap());
    std::fs::write(&file, QUERIES).unwrap();
    let (settings, _) = Settings::load([("ksql.queries.file".into(), file.path().display().to_string())]).unwrap();
    let survey = Survey::new(settings, Arc::new(log), Formats::default(), Options::default()).unwrap();
    let feeds = Vec::from_iter(survey.entries.into_iter().flat_map(|entry| entry.outcome.unwrap().1.feeds));
    assert_eq!(HashSet::<&str>::from_iter(feeds.iter().map(Feed::topic)), internal.iter().map(|it| &it[..]).collect());
    feeds.leak().iter().map(|feed| FeedReader::new(feed, &Formats::default()).unwrap()).collect()
}

thread_local!(static READERS: RefCell<Vec<FeedReader<'static>>> = RefCell::new(readers()));

libfuzzer_sys::fuzz_target!(init: READERS.with(|_| ()), |input: &[u8]| {
    let Some((key, value)) = input.split_first().and_then(|(&at, rest)| rest.split_at_checked(at.into())) else { return };
    let value = (!value.is_empty()).then_some(value);
    let record = Record { key: Some(key), value, timestamp: Some(Timestamp(1)), ..Record::default() };
    READERS.with_borrow_mut(|readers| readers.iter_mut().for_each(|reader| read(reader, record)));
});

fn read(reader: &mut FeedReader, record: Record) {
    let arena = Arena::new();
    let Ok(row) = reader.row(record, &arena) else { return };
    [row.key, row.values, row.previous].into_iter().flatten().for_each(assert_can_be_stored);
}
