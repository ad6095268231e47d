use freshet_log::*;
use freshet_types::{Offset, Timestamp};

use crate::harness::*;

pub fn records_come_back_as_written(log: &Fixture) {
    let at = log.topic("t", 1);
    let mut headers = HeaderBuf::default();
    let pairs = [("a", Some(&b"1"[..])), ("é", None), ("a", Some(b"")), ("", Some(b"\0"))];
    pairs.iter().for_each(|(name, value)| headers.push(name, *value));
    let record = |key, value, millis| Record { key, value, timestamp: Some(Timestamp(millis)), ..Record::default() };
    let records = [
        record(None, Some(b""), 5),
        record(Some(b""), None, 1),
        Record { headers: headers.as_headers(), ..record(Some(b"k"), Some(b"\xFF\0"), 1_700_000_000_000) },
        record(None, None, 0),
        value("now"),
    ];
    let before = Timestamp::now();
    log.append(&at.topic, &records.map(|record| (P0, record))).unwrap();

    let (mut reader, input) = log.open(&at, 0);
    let read = read_until(&mut *reader, input, Offset(5));
    for (index, record) in records[..3].iter().enumerate() {
        assert_eq!(read.get(index), (Offset(index as i64), *record));
    }
    assert_eq!(read.get(2).1.headers.iter().collect::<Vec<_>>(), pairs);
    assert!(matches!(read.get(3).1.timestamp, Some(Timestamp(0 | 1))));
    assert!((before..=Timestamp::now()).contains(&read.get(4).1.timestamp.unwrap()));
}

pub fn batches_are_bounded_and_in_order(log: &Fixture) {
    let at = log.topic("t", 1);
    let padding = |index| if index < 150_000 { 0 } else { 5000 };
    let written: Vec<String> = (0..151_000).map(|index| format!("{index}{}", " ".repeat(padding(index)))).collect();
    log.write(&at, &written.iter().map(String::as_str).collect::<Vec<_>>());

    let ((mut reader, input), mut batch, mut read) = (log.open(&at, 7), Batch::default(), Vec::new());
    wait_for("all records", || {
        let fetched = reader.fetch(input, &mut batch).unwrap();
        assert!(batch.len() <= 1000 && batch.iter().map(|(_, record)| record.size()).sum::<usize>() < 1_500_000);
        read.extend(texts(&batch));
        assert_eq!(fetched.position, Offset(7 + read.len() as i64));
        fetched.caught_up.then_some(())
    });
    assert!(read == written[7..]);
}

pub fn an_input_starts_where_it_is_told(log: &Fixture) {
    let first = log.topic("t", 2);
    let second = TopicPartition::new(&first.topic, P1);
    log.write(&first, &["a", "b", "c"]);
    log.write(&second, &["x"]);

    let (mut reader, input) = log.open(&first, 2);
    let other = reader.open_input(&second, Offset(0)).unwrap();
    assert!(matches!(reader.open_input(&second, Offset(0)), Err(Error::Misuse(_))));
    assert_eq!(texts(&read_until(&mut *reader, other, Offset(1))), ["x"]);
    assert_eq!(texts(&read_until(&mut *reader, input, Offset(3))), ["c"]);

    reader.close_input(input).unwrap();
    assert!(reader.fetch(input, &mut Batch::default()).is_err());
    let input = reader.open_input(&first, Offset(1)).unwrap();
    assert_eq!(texts(&read_until(&mut *reader, input, Offset(0))), ["b", "c"]);
}

pub fn the_waker_follows_an_empty_fetch(log: &Fixture) {
    let (at, (waker, woken)) = (log.topic("t", 1), signal());
    let (mut reader, mut batch) = (log.reader(waker).unwrap(), Batch::default());
    let input = reader.open_input(&at, Offset(0)).unwrap();
    while !reader.fetch(input, &mut batch).unwrap().caught_up {
        woken.recv_timeout(PATIENCE).unwrap();
    }
    for text in ["a", "b", "c"] {
        reader.fetch(input, &mut batch).unwrap();
        assert!(batch.is_empty());
        log.write(&at, &[text]);
        while batch.is_empty() {
            woken.recv_timeout(PATIENCE).unwrap();
            reader.fetch(input, &mut batch).unwrap();
        }
        assert_eq!(texts(&batch), [text]);
    }
}

pub fn offsets_out_of_range_are_never_skipped(log: &Fixture) {
    let at = log.topic("t", 1);
    log.write(&at, &["a", "b"]);
    log.write(&at, &["c", "d"]);
    log.trim(&at, Offset(3)).unwrap();
    log.trim(&at, Offset(1)).unwrap();
    assert_eq!(log.bounds(&at).unwrap(), Bounds { start: Offset(3), stable_end: Offset(4), end: Offset(4) });
    assert_eq!(log.values(&at), ["d"]);

    let out_of_range = |offset| Error::OffsetOutOfRange { partition: at.clone(), offset: Offset(offset) };
    assert_eq!(log.trim(&at, Offset(5)), Err(out_of_range(5)));
    for from in [0, 2, 5] {
        let (mut reader, input) = log.open(&at, from);
        assert_eq!(fetch_error(&mut *reader, input), out_of_range(from));
        assert_eq!(reader.fetch(input, &mut Batch::default()), Err(out_of_range(from)));
    }
}

pub fn an_oversized_record_is_refused(log: &Fixture) {
    let mut strict = NewTopic::new(log.name("strict"), 1);
    strict.settings.insert("max.message.bytes".into(), "1000".into());
    log.create_topic(&strict).unwrap();
    for (topic, size) in [(log.topic("t", 1).topic, 2_000_000), (strict.name, 2000)] {
        let (text, too_large) = ("x".repeat(size), Err(Error::RecordTooLarge { topic: topic.clone(), size }));
        assert_eq!(log.append(&topic, &[(P0, value(&text))]), too_large);
        log.append(&topic, &[(P0, value("small"))]).unwrap();

        let mut writer = log.writer(&log.name("w")).unwrap();
        let output = writer.open_output(&topic, Receipts::None).unwrap();
        assert_eq!(writer.send(output, P0, &value(&text)).and_then(|()| writer.commit().map(drop)), too_large);
    }
}

pub fn a_record_may_be_as_large_as_its_topic_allows(log: &Fixture) {
    let topic = NewTopic::new(log.name("t"), 1).with_settings(&[("max.message.bytes", "67108864")]);
    log.create_topic(&topic).unwrap();
    let (large, mut writer) = ("x".repeat(67_108_864 - 100), log.writer(&log.name("w")).unwrap());
    let output = writer.open_output(&topic.name, Receipts::None).unwrap();
    let values = ["before", &large, "after"];
    values.iter().for_each(|text| writer.send(output, P0, &value(text)).unwrap());
    writer.commit().unwrap();
    assert!(log.values(&TopicPartition::new(&topic.name, P0)) == values);
}

pub fn batches_fit_a_small_topic(log: &Fixture) {
    for limit in [100_000, 2000] {
        let topic = NewTopic::new(log.name(&limit.to_string()), 2);
        log.create_topic(&topic.clone().with_settings(&[("max.message.bytes", &limit.to_string())])).unwrap();
        let mut values = Vec::from_iter((0..limit / 20).map(|number| format!("{number:0115}")));
        values.insert(50, "x".repeat(limit - 77));
        let records = Vec::from_iter(values.iter().flat_map(|text| [(P0, value(text)), (P1, value(text))]));
        log.append(&topic.name, &records).unwrap();
        let mut writer = log.writer(&log.name("w")).unwrap();
        let output = writer.open_output(&topic.name, Receipts::None).unwrap();
        records.iter().for_each(|(partition, record)| writer.send(output, *partition, record).unwrap());
        writer.commit().unwrap();
        for partition in [P0, P1] {
            assert!(log.values(&TopicPartition::new(&topic.name, partition)) == [&values[..], &values].concat());
        }
    }
}

pub fn any_timestamp_is_taken(log: &Fixture) {
    let (at, now) = (log.topic("t", 1), Timestamp::now().0);
    let times = [1000, now + 7_200_000, 253_402_300_799_000].map(|millis| Some(Timestamp(millis)));
    log.append(&at.topic, &times.map(|timestamp| (P0, Record { timestamp, ..value("a") }))).unwrap();
    let (mut reader, input) = log.open(&at, 0);
    let read = read_until(&mut *reader, input, Offset(3));
    assert_eq!(Vec::from_iter(read.iter().map(|(_, record)| record.timestamp)), times);
}

/// So many, and idle for so long, that on Kafka other clients take them over: the second in one round, and the third in the next.
pub fn each_of_many_idle_inputs_wakes_its_own_waker(log: &Fixture) {
    let (topic, mut reader) = (log.topic("many", 70).topic, log.reader(std::sync::Arc::new(|| {})).unwrap());
    let open = |number| {
        let (at, (waker, woken)) = (TopicPartition::new(&topic, freshet_types::PartitionId(number)), signal());
        (reader.open_input_waking(&at, Offset(0), Some(waker)).unwrap(), at, woken)
    };
    let inputs = Vec::from_iter((0..70).map(open));
    for (round, text, seconds) in [(1, "first", 4), (2, "second", 25)] {
        let began = std::time::Instant::now();
        while began.elapsed().as_secs() < seconds {
            for (input, _, woken) in &inputs {
                woken.try_iter().for_each(drop);
                assert!(read_until(&mut *reader, *input, Offset(0)).is_empty());
            }
            reader.tend();
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        for (input, at, woken) in inputs.iter().step_by(10) {
            log.write(at, &[text]);
            woken.recv_timeout(PATIENCE).expect("a record wakes its input");
            assert_eq!(texts(&read_until(&mut *reader, *input, Offset(round))), [text]);
        }
    }
}
