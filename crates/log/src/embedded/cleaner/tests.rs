use std::collections::BTreeMap;
use std::path::Path;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::{Batch, EmbeddedLog, Log, NewTopic, Record, TopicPartition};

const P0: PartitionId = PartitionId(0);

/// An offset, a key and a value.
type Entry = (i64, Option<String>, Option<String>);

struct Fixture {
    log: EmbeddedLog,
    cleaner: Cleaner,
    at: TopicPartition,
}

impl Fixture {
    fn open(dir: &Path, settings: &[(&str, &str)]) -> Fixture {
        let log = EmbeddedLog::open(dir).unwrap();
        if log.describe_topic("t").unwrap().is_none() {
            let settings = settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
            log.create_topic(&NewTopic { settings, ..NewTopic::new("t", 1) }).unwrap();
        }
        Fixture { cleaner: Cleaner::new(log.store.clone()), log, at: TopicPartition::new("t", P0) }
    }

    /// Their timestamps are as old as can be.
    fn append(&self, records: &[(Option<&str>, Option<&str>)]) {
        let records = records.iter().map(|(key, value)| {
            let (key, value) = (key.map(str::as_bytes), value.map(str::as_bytes));
            (P0, Record { key, value, timestamp: Some(Timestamp(1)), ..Record::default() })
        });
        self.log.append("t", &records.collect::<Vec<_>>()).unwrap();
    }

    fn clean_at(&mut self, millis: i64) {
        assert_eq!(self.cleaner.pass(|| Timestamp(millis)), []);
    }

    fn read_from(&self, from: Offset) -> Result<Vec<Entry>> {
        let (mut reader, mut batch, mut entries) = (self.log.reader(Arc::new(|| {}))?, Batch::default(), Vec::new());
        let input = reader.open_input(&self.at, from)?;
        let text = |bytes: Option<&[u8]>| bytes.map(|bytes| String::from_utf8(bytes.to_vec()).unwrap());
        loop {
            let fetched = reader.fetch(input, &mut batch)?;
            entries.extend(batch.iter().map(|(offset, record)| (offset.0, text(record.key), text(record.value))));
            if fetched.caught_up {
                return Ok(entries);
            }
        }
    }

    fn offsets(&self) -> Vec<i64> {
        self.read_from(self.log.bounds(&self.at).unwrap().start).unwrap().iter().map(|entry| entry.0).collect()
    }
}

#[test]
fn records_expire_by_when_they_were_written_even_across_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let mut topic = Fixture::open(dir.path(), &[("retention.ms", "1000")]);
    for time in [5000, 5500] {
        topic.append(&[(None, Some("a")); 2]);
        topic.clean_at(time);
    }
    drop(topic);
    let mut topic = Fixture::open(dir.path(), &[]);
    topic.clean_at(5999);
    assert_eq!(topic.offsets(), [0, 1, 2, 3]);
    topic.clean_at(6000);
    assert_eq!(topic.offsets(), [2, 3]);
    assert!(matches!(topic.read_from(Offset(1)), Err(Error::OffsetOutOfRange { .. })));
    topic.clean_at(6500);
    topic.append(&[(None, Some("b"))]);
    assert_eq!(topic.offsets(), [4]);
}

#[test]
fn only_the_policy_that_a_topic_names_applies() {
    let limits = [("retention.ms", "1"), ("retention.bytes", "1")];
    let cases = [
        (&[][..], &[0, 1][..]),
        (&[limits[0], limits[1], ("cleanup.policy", "compact")], &[1]),
        (&[limits[0], ("cleanup.policy", "compact, delete")], &[]),
    ];
    for (settings, kept) in cases {
        let dir = tempfile::tempdir().unwrap();
        let mut topic = Fixture::open(dir.path(), settings);
        topic.append(&[(Some("k"), Some("v")); 2]);
        topic.clean_at(0);
        topic.clean_at(1 << 50);
        assert_eq!(topic.offsets(), kept, "{settings:?}");
    }
}

#[test]
fn a_size_limit_keeps_the_newest_records_and_frees_the_disk() {
    let (dir, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
    let mut topic = Fixture::open(dir.path(), &[("retention.bytes", "1000000")]);
    // Random, and longer than the reach of the compression.
    let value: String = (0..100_000).map(|_| random.sample(rand::distr::Alphanumeric) as char).collect();
    for round in 1..=8 {
        topic.append(&[(None, Some(&value[..])); 50]);
        topic.clean_at(0);
        assert_eq!(topic.offsets(), (round * 50 - 10..round * 50).collect::<Vec<_>>());
    }
    drop(topic);
    let on_disk: u64 =
        std::fs::read_dir(dir.path().join("db")).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(on_disk < 8_000_000, "{on_disk} of 40,000,000 bytes are still on disk");
}

#[test]
fn a_tombstone_outlives_the_values_that_it_deletes() {
    let dir = tempfile::tempdir().unwrap();
    let settings = [("cleanup.policy", "compact"), ("delete.retention.ms", "1000"), ("min.compaction.lag.ms", "10")];
    let mut topic = Fixture::open(dir.path(), &settings);
    topic.append(&[(Some("a"), Some("1")), (None, None), (Some(""), Some("")), (Some("a"), None)]);
    for (time, kept) in
        [(0, &[0, 1, 2, 3][..]), (9, &[0, 1, 2, 3]), (5000, &[1, 2, 3]), (5999, &[1, 2, 3]), (6000, &[1, 2])]
    {
        topic.clean_at(time);
        assert_eq!(topic.offsets(), kept, "at {time}");
    }
    assert_eq!(topic.read_from(Offset(3)), Ok(Vec::new()));
}

#[test]
fn compaction_waits_for_the_slowest_group() {
    let dir = tempfile::tempdir().unwrap();
    let mut topic = Fixture::open(dir.path(), &[("cleanup.policy", "compact")]);
    topic.append(&[(Some("k"), Some("v")); 6]);
    topic.log.set_committed("slow", &[(topic.at.clone(), Offset(3))], "").unwrap();
    topic.clean_at(0);
    assert_eq!(topic.offsets(), [2, 3, 4, 5]);
    topic.log.delete_group("slow").unwrap();
    topic.clean_at(1);
    assert_eq!(topic.offsets(), [5]);
}

#[test]
fn a_compacted_topic_always_reads_as_the_table_that_was_written() {
    let table_of = |entries: &[Entry]| {
        let mut table: BTreeMap<_, _> =
            entries.iter().map(|(offset, key, value)| (key.clone(), (*offset, value.clone()))).collect();
        table.retain(|_, (_, value)| value.is_some());
        table
    };
    for seed in 0..4 {
        let (dir, mut random, mut written) =
            (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed), Vec::<Entry>::new());
        let mut topic = Fixture::open(dir.path(), &[("cleanup.policy", "compact"), ("delete.retention.ms", "3")]);
        for time in 0..30 {
            let first = written.len();
            for offset in first..first + random.random_range(1..1500) {
                let value =
                    random.random_bool(0.8).then(|| format!("{offset:>0width$}", width = random.random_range(1..1500)));
                written.push((offset as i64, Some(random.random_range(0..2000).to_string()), value));
            }
            topic.append(
                &written[first..].iter().map(|(_, key, value)| (key.as_deref(), value.as_deref())).collect::<Vec<_>>(),
            );
            let resume = random.random_range(first..=written.len());
            topic.log.set_committed("g", &[(topic.at.clone(), Offset(resume as i64))], "").unwrap();
            topic.clean_at(time);
            if random.random_bool(0.1) {
                drop(topic);
                topic = Fixture::open(dir.path(), &[]);
            }
            let kept = topic.read_from(Offset(0)).unwrap();
            assert!(
                kept.is_sorted_by(|a, b| a.0 < b.0) && table_of(&kept) == table_of(&written),
                "seed {seed} at {time}"
            );
            assert!(topic.read_from(Offset(resume as i64)).unwrap() == written[resume..], "seed {seed} at {time}");
            assert!(kept.len() < 2 * 2000 + 1500, "seed {seed} at {time}");
        }
    }
}

#[test]
fn packed_chunks_take_less_room_and_are_read_from_any_offset_and_compacted() {
    let dir = tempfile::tempdir().unwrap();
    let mut topic = Fixture::open(dir.path(), &[("cleanup.policy", "compact")]);
    let texts: Vec<_> = (0..1200).map(|number| (format!("{}", number % 100), format!("{number:0100}"))).collect();
    topic.append(&Vec::from_iter(texts.iter().map(|(key, value)| (Some(&key[..]), Some(&value[..])))));
    let written: Vec<Entry> = (0..).zip(texts).map(|(offset, (key, value))| (offset, Some(key), Some(value))).collect();
    let mut stored_bytes = 0;
    topic
        .log
        .store
        .scan(keys::all(b"c"), |_, chunk| {
            stored_bytes += chunk.len();
            Ok(())
        })
        .unwrap();
    assert!((1..1200 * 100 / 4).contains(&stored_bytes), "{stored_bytes}");
    for from in [0, 499, 500, 777, 1199] {
        assert_eq!(topic.read_from(Offset(from as i64)).unwrap(), written[from..]);
    }
    topic.clean_at(0);
    assert_eq!(topic.read_from(Offset(0)).unwrap(), written[1100..]);
}
