//! Members that are idle for long, or behind together with many others.

use std::time::{Duration, Instant};

use freshet_log::*;
use freshet_types::Offset;

use crate::harness::*;

/// Longer than a member on Kafka takes to leave its idle inputs to the lookout.
const IDLE: Duration = Duration::from_secs(4);

/// More than may catch up at once, or stay connected while idle, on a machine of up to four cores.
fn many() -> usize {
    8 * std::thread::available_parallelism().unwrap().get().min(4) + 4
}

fn stay_idle(members: &mut [(Box<dyn Member>, [InputId; 2])]) {
    let (began, mut batch) = (Instant::now(), Batch::default());
    while began.elapsed() < IDLE {
        for (member, inputs) in &mut *members {
            assert_eq!(member.poll_assignment().unwrap(), None);
            for &input in &*inputs {
                member.fetch(input, &mut batch).unwrap();
                assert!(batch.is_empty());
            }
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn lone_member(log: &Fixture, name: &str, topics: &[&TopicPartition], waker: Waker) -> Box<dyn Member> {
    let mut member = log.join(&Membership { group: log.name(name), ..log.membership(name, topics) }, waker).unwrap();
    assignments([&mut *member], topics.len());
    member
}

fn many_members(log: &Fixture, topics: [&TopicPartition; 2]) -> Vec<(Box<dyn Member>, [InputId; 2])> {
    let mut members = Vec::<(Box<dyn Member>, _)>::new();
    for number in 0..many() {
        let mut member = lone_member(log, &format!("m{number}"), &topics, signal().0);
        let inputs = topics.map(|at| member.open_input(at, Offset(0)).unwrap());
        members.push((member, inputs));
        members.iter_mut().for_each(|(member, _)| assert_eq!(member.poll_assignment().unwrap(), None));
    }
    members
}

pub fn idle_members_notice_records_transactions_and_errors(log: &Fixture) {
    let (quiet, busy) = (log.topic("quiet", 1), log.topic("busy", 1));
    let (mut members, mut signals) = (Vec::new(), Vec::new());
    for name in ["a", "b"] {
        let (waker, woken) = signal();
        let mut member = lone_member(log, name, &[&quiet, &busy], waker);
        let inputs = [&quiet, &busy].map(|at| member.open_input(at, Offset(0)).unwrap());
        members.push((member, inputs));
        signals.push(woken);
    }

    stay_idle(&mut members);
    signals.iter().for_each(|woken| woken.try_iter().for_each(drop));
    log.write(&busy, &["first", "second"]);
    for ((member, [quiet, busy]), woken) in members.iter_mut().zip(&signals) {
        woken.recv_timeout(PATIENCE).expect("a record wakes each member");
        assert_eq!(texts(&read_until(&mut **member, *busy, Offset(2))), ["first", "second"]);
        assert!(read_until(&mut **member, *quiet, Offset(0)).is_empty());
    }

    stay_idle(&mut members);
    let mut writer = log.writer(&log.name("writer")).unwrap();
    let output = writer.open_output(&quiet.topic, Receipts::None).unwrap();
    writer.send(output, P0, &value("committed")).unwrap();
    writer.commit(&[]).unwrap();
    assert_eq!(log.values(&quiet), ["committed"]);
    for (member, inputs) in &mut members {
        assert_eq!(texts(&read_until(&mut **member, inputs[0], log.bounds(&quiet).unwrap().end)), ["committed"]);
    }

    stay_idle(&mut members);
    log.delete_topic(&busy.topic).unwrap();
    for (member, inputs) in &mut members {
        assert_eq!(fetch_error(&mut **member, inputs[1]), Error::UnknownTopic(busy.topic.clone()));
    }
}

/// They read so slowly that each must give up its place and fetch again.
pub fn members_that_are_all_behind_each_get_every_record_once(log: &Fixture) {
    const RECORDS: usize = 8000;
    let at = log.topic("backlog", 1);
    let written: Vec<String> = (0..RECORDS).map(|number| number.to_string()).collect();
    log.write(&at, &written.iter().map(String::as_str).collect::<Vec<_>>());
    let mut members = Vec::<(Box<dyn Member>, InputId, Vec<String>)>::new();
    for number in 0..many() {
        let mut member = lone_member(log, &format!("m{number}"), &[&at], signal().0);
        let input = member.open_input(&at, Offset(0)).unwrap();
        members.push((member, input, Vec::new()));
        members.iter_mut().for_each(|(member, ..)| assert_eq!(member.poll_assignment().unwrap(), None));
    }
    let mut batch = Batch::default();
    wait_for("every member to catch up", || {
        std::thread::sleep(Duration::from_millis(400));
        for (member, input, read) in &mut members {
            assert_eq!(member.poll_assignment().unwrap(), None);
            member.fetch(*input, &mut batch).unwrap();
            read.extend(texts(&batch));
        }
        members.iter().all(|(.., read)| read.len() >= RECORDS).then_some(())
    });
    assert!(members.iter().all(|(.., read)| *read == written));
}

pub fn many_idle_members_each_go_on_reading_and_committing(log: &Fixture) {
    let (quiet, busy, copies) = (log.topic("quiet", 1), log.topic("busy", 1), log.topic("copies", 1));
    let (mut members, mut outputs) = (many_members(log, [&quiet, &busy]), Vec::new());
    for (member, _) in &mut members {
        let in_transaction = member.open_output(&copies.topic, Receipts::EndOffsets).unwrap();
        outputs.push([in_transaction, member.open_immediate_output(&copies.topic).unwrap()]);
    }
    stay_idle(&mut members);
    // Every other one writes before it has read anything, as when a window closes by the clock.
    for ((member, _), [_, immediate]) in members.iter_mut().zip(&outputs).step_by(2) {
        member.send(*immediate, P0, &value("due")).unwrap();
        member.commit(&[]).unwrap();
    }
    log.write(&busy, &["news"]);
    for (number, [in_transaction, _]) in outputs.iter().enumerate() {
        members.iter_mut().for_each(|(member, _)| assert_eq!(member.poll_assignment().unwrap(), None));
        let (member, [quiet_input, input]) = &mut members[number];
        assert_eq!(texts(&read_until(&mut **member, *input, Offset(1))), ["news"]);
        assert!(read_until(&mut **member, *quiet_input, Offset(0)).is_empty());
        member.send(*in_transaction, P0, &value("copy")).unwrap();
        assert_eq!(member.commit(&[(*input, Offset(1))]).unwrap().len(), 1);
        assert_eq!(member.committed(std::slice::from_ref(&busy)).unwrap(), [Some(Offset(1))]);
    }
    assert_eq!(log.values(&copies), [vec!["due"; many().div_ceil(2)], vec!["copy"; many()]].concat());
}

/// Asking for the end cannot fail, so what goes wrong meanwhile must come back from the next fetch.
pub fn many_idle_members_report_a_topic_that_went_while_only_its_end_was_asked_for(log: &Fixture) {
    let (quiet, doomed) = (log.topic("quiet", 1), log.topic("doomed", 1));
    let mut members = many_members(log, [&quiet, &doomed]);
    stay_idle(&mut members);
    log.delete_topic(&doomed.topic).unwrap();
    let began = Instant::now();
    while began.elapsed() < 2 * IDLE {
        for (member, [_, input]) in &mut members {
            member.known_end(*input);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    for (member, [_, input]) in &mut members {
        assert_eq!(fetch_error(&mut **member, *input), Error::UnknownTopic(doomed.topic.clone()));
    }
}
