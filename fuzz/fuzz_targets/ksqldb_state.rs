//! A record of each kind of ksqlDB's internal topics. The input's first byte is the length of the key.
#![no_main]

use std::collections::HashSet;
use std::sync::Arc;

use freshet_formats::Formats;
use freshet_log::{EmbeddedLog, Log, NewTopic, Record};
use freshet_settings::Settings;
use freshet_takeover::{Feed, FeedReader, Options, Survey};
use freshet_types::{Arena, Timestamp, codec};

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

fn feeds() -> Vec<Feed> {
    let (log, file) = (EmbeddedLog::in_memory().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let internal = INTERNAL_TOPICS.map(|name| format!("_confluent-ksql-default_query_{name}"));
    let names = ["S", "U", "T", "A", "B", "C", "D"].into_iter().chain(internal.iter().map(String::as_str));
    names.for_each(|name| log.create_topic(&NewTopic::new(name, 2)).unwrap());
    std::fs::write(&file, QUERIES).unwrap();
    let (settings, _) = Settings::load([("ksql.queries.file".into(), file.path().display().to_string())]).unwrap();
    let survey = Survey::new(settings, Arc::new(log), Formats::default(), Options::default()).unwrap();
    let feeds = Vec::from_iter(survey.entries.into_iter().flat_map(|entry| entry.outcome.unwrap().1.feeds));
    assert_eq!(HashSet::<&str>::from_iter(feeds.iter().map(Feed::topic)), internal.iter().map(|it| &it[..]).collect());
    feeds
}

thread_local!(static FEEDS: Vec<Feed> = feeds());

libfuzzer_sys::fuzz_target!(init: FEEDS.with(|_| ()), |input: &[u8]| {
    let Some((key, value)) = input.split_first().and_then(|(&at, rest)| rest.split_at_checked(at.into())) else { return };
    let value = (!value.is_empty()).then_some(value);
    let record = Record { key: Some(key), value, timestamp: Some(Timestamp(1)), ..Record::default() };
    FEEDS.with(|feeds| feeds.iter().for_each(|feed| read(feed, record)));
});

fn read(feed: &Feed, record: Record) {
    let arena = Arena::new();
    let Ok(row) = FeedReader::new(feed, &Formats::default()).unwrap().row(record, &arena) else { return };
    for values in [row.key, row.values, row.previous].into_iter().flatten() {
        let mut bytes = Vec::new();
        codec::write_row(values, &mut bytes);
        assert_eq!(codec::read_row(&mut bytes.as_slice(), &arena).unwrap(), values);
    }
}
