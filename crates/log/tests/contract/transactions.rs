use freshet_log::*;
use freshet_types::{Offset, PartitionId};

use crate::harness::*;

pub fn a_transaction_appears_all_at_once(log: &Fixture) {
    let (sink, changelog) = (log.topic("sink", 1), TopicPartition::new(log.topic("changelog", 2).topic, P1));
    let mut writer = log.writer(&log.name("w")).unwrap();
    let to_sink = writer.open_output(&sink.topic, Receipts::None).unwrap();
    let to_changelog = writer.open_output(&changelog.topic, Receipts::EndOffsets).unwrap();
    let ((mut reader, input), mut position) = (log.open(&changelog, 0), Offset(0));

    for text in ["first", "second"] {
        writer.send(to_sink, P0, &value(text)).unwrap();
        writer.send(to_changelog, P1, &value(text)).unwrap();
        writer.send(to_changelog, P1, &value(text)).unwrap();
        assert!(read_until(&mut *reader, input, position).is_empty());
        assert_eq!(log.bounds(&changelog).unwrap().stable_end, position);

        let receipts = writer.commit().unwrap();
        let read = read_until(&mut *reader, input, receipts[0].2);
        assert_eq!(texts(&read), [text, text]);
        assert_eq!(receipts, [(to_changelog, P1, read.get(1).0.next())]);
        position =
            wait_for("the commit", || Some(log.bounds(&changelog).unwrap()).filter(|b| b.stable_end == b.end)).end;
    }
    assert_eq!(writer.commit().unwrap(), []);
    assert_eq!(log.values(&sink), ["first", "second"]);
}

pub fn aborted_records_are_never_read(log: &Fixture) {
    let at = log.topic("t", 1);
    let mut writer = log.writer(&log.name("w")).unwrap();
    let output = writer.open_output(&at.topic, Receipts::EndOffsets).unwrap();
    // More than a writer holds back, so that Kafka has records to skip.
    let send_many = |writer: &mut dyn Writer| (0..120_000).for_each(|_| writer.send(output, P0, &value("no")).unwrap());

    send_many(&mut *writer);
    writer.abort().unwrap();
    assert_eq!(writer.commit().unwrap(), []);
    writer.send(output, P0, &value("yes")).unwrap();
    writer.commit().unwrap();
    send_many(&mut *writer);
    drop(writer);
    assert_eq!(log.values(&at), ["yes"]);
}

pub fn a_newer_writer_fences_the_older(log: &Fixture) {
    let (at, id) = (log.topic("t", 1), log.name("w"));
    let mut older = log.writer(&id).unwrap();
    let output = older.open_output(&at.topic, Receipts::None).unwrap();
    older.send(output, P0, &value("older")).unwrap();

    let mut newer = log.writer(&id).unwrap();
    assert_eq!(older.commit(), Err(Error::Fenced(id)));
    let output = newer.open_output(&at.topic, Receipts::None).unwrap();
    newer.send(output, P0, &value("newer")).unwrap();
    newer.commit().unwrap();
    assert_eq!(log.values(&at), ["newer"]);
}

/// Two lingers outlast the transaction's timeout, and these records fill the queue five times.
#[test]
fn a_full_queue_on_kafka_is_sent_without_lingering() {
    let mut settings = kafka_settings();
    for (name, value) in [("linger.ms", "8000"), ("buffer.memory", "1048576"), ("batch.size", "1000000")] {
        settings.set(name, value).unwrap();
    }
    let log = Fixture::on(KafkaLog::connect(&settings).unwrap());
    let (first, text) = (log.topic("spread", 8), "x".repeat(1000));
    let mut writer = log.writer(&log.name("writer")).unwrap();
    let output = writer.open_output(&first.topic, Receipts::None).unwrap();
    for number in 0..5600 {
        writer.send(output, PartitionId(number % 8), &value(&text)).unwrap();
    }
    writer.commit().unwrap();
    assert_eq!(log.values(&first).len(), 700);
}
