use std::slice::from_ref;
use std::time::{Duration, Instant};

use freshet_log::*;
use freshet_types::{Offset, PartitionId};

use crate::harness::*;

/// Less than either log's session timeout, so what happens within it did not wait for one.
const AT_ONCE: Duration = Duration::from_millis(2800);

pub fn offsets_commit_with_the_records(log: &Fixture) {
    let (source, sink, (waker, woken)) = (log.topic("source", 1), log.topic("sink", 1), signal());
    log.write(&source, &["a", "b"]);
    let mut member = log.join(&log.membership("m", &[&source]), waker).unwrap();
    assert!(matches!(member.open_input(&source, Offset(0)), Err(Error::Misuse(_))));
    while member.poll_assignment().unwrap() != Some(vec![source.clone()]) {
        woken.recv_timeout(PATIENCE).unwrap();
    }
    assert_eq!(member.committed(from_ref(&source)).unwrap(), [None]);

    let input = member.open_input(&source, Offset(0)).unwrap();
    let output = member.open_output(&sink.topic, Receipts::None).unwrap();
    let read = read_until(&mut *member, input, Offset(2));
    member.send(output, P0, &read.get(0).1).unwrap();
    member.commit(&[(input, Offset(1))]).unwrap();
    assert_eq!(log.committed(&log.name("group"), &[sink.clone(), source.clone()]).unwrap(), [None, Some(Offset(1))]);

    member.commit(&[(input, Offset(2))]).unwrap();
    member.send(output, P0, &value("timer")).unwrap();
    member.commit(&[]).unwrap();
    assert_eq!(member.committed(from_ref(&source)).unwrap(), [Some(Offset(2))]);
    assert_eq!(log.values(&sink), ["a", "timer"]);
}

pub fn members_share_partitions_alike_and_take_over(log: &Fixture) {
    let (left, right, sink) = (log.topic("left", 4), log.topic("right", 4), log.topic("sink", 1));
    let mut a = log.member("a", &[&left, &right]);
    assignments([&mut *a], 8);
    let input = a.open_input(&left, Offset(0)).unwrap();
    let output = a.open_output(&sink.topic, Receipts::None).unwrap();
    a.send(output, P0, &value("before the rebalance")).unwrap();

    let mut b = log.member("b", &[&left, &right]);
    let of_both =
        |numbers: [u32; 2]| [&left, &right].map(|at| numbers.map(|n| TopicPartition::new(&at.topic, PartitionId(n))));
    assert_eq!(assignments([&mut *a, &mut *b], 4), [of_both([0, 1]).concat(), of_both([2, 3]).concat()]);
    let listed = log.list_members().unwrap().into_iter().find(|member| member.member_id == log.name("b")).unwrap();
    assert_eq!((listed.group, listed.partitions.len()), (log.name("group"), 4));
    assert!(of_both([2, 3]).concat().iter().all(|at| listed.partitions.contains(at)));
    assert!(a.fetch(input, &mut Batch::default()).is_err());
    a.send(output, P0, &value("after")).unwrap();
    a.commit(&[]).unwrap();
    assert_eq!(log.values(&sink), ["after"]);

    let start = Instant::now();
    b.leave().unwrap();
    assignments([&mut *a], 8);
    assert!(start.elapsed() < AT_ONCE);

    let mut c = log.member("c", &[&left, &right]);
    assignments([&mut *a, &mut *c], 4);
    drop(c);
    assignments([&mut *a], 8);
}

pub fn a_member_that_lost_its_partitions_cannot_commit(log: &Fixture) {
    let (source, sink) = (log.topic("source", 1), log.topic("sink", 1));
    let mut stalled = log.member("z", &[&source]);
    assignments([&mut *stalled], 1);
    stalled.open_input(&source, Offset(0)).unwrap();
    let output = stalled.open_output(&sink.topic, Receipts::None).unwrap();

    assignments([&mut *log.member("a", &[&source])], 1);
    stalled.send(output, P0, &value("stale")).unwrap();
    assert_eq!(stalled.commit(&[]), Err(Error::Fenced(log.name("z"))));
    drop(stalled);
    assert!(log.values(&sink).is_empty());
}

pub fn a_restarted_member_keeps_its_assignment(log: &Fixture) {
    let source = log.topic("source", 1);
    let mut first = log.member("m", &[&source]);
    assignments([&mut *first], 1);
    let input = first.open_input(&source, Offset(0)).unwrap();

    let mut second = log.member("m", &[&source]);
    assignments([&mut *second], 1);
    let fenced = Error::Fenced(log.name("m"));
    assert_eq!(first.commit(&[(input, Offset(9))]), Err(fenced.clone()));
    assert_eq!(wait_for("the fence", || first.poll_assignment().err()), fenced);
    drop((first, second));

    let mut third = log.member("m", &[&source]);
    let start = Instant::now();
    assignments([&mut *third], 1);
    assert!(start.elapsed() < AT_ONCE);
    assert_eq!(third.committed(&[source]).unwrap(), [None]);
}

pub fn only_an_empty_group_is_changed_or_deleted(log: &Fixture) {
    let (source, group) = (log.topic("source", 1), log.name("group"));
    log.delete_group(&group).unwrap();
    log.set_committed(&group, &[(source.clone(), Offset(3))]).unwrap();
    let mut member = log.member("m", &[&source]);
    assignments([&mut *member], 1);
    assert_eq!(member.committed(from_ref(&source)).unwrap(), [Some(Offset(3))]);
    assert_eq!(log.set_committed(&group, &[(source.clone(), Offset(4))]), Err(Error::GroupNotEmpty(group.clone())));

    drop(member);
    log.delete_group(&group).unwrap();
    assert_eq!(log.committed(&group, &[source]).unwrap(), [None]);
}

pub fn members_can_leave_one_after_another(log: &Fixture) {
    let source = log.topic("source", 3);
    let [mut a, mut b, mut c] = ["a", "b", "c"].map(|id| log.member(id, &[&source]));
    assignments([&mut *a, &mut *b, &mut *c], 1);
    let start = Instant::now();
    a.leave().unwrap();
    std::thread::scope(|scope| drop([b, c].map(|member| scope.spawn(|| member.leave().unwrap()))));
    log.delete_group(&log.name("group")).unwrap();
    assert!(start.elapsed() < AT_ONCE);

    let newcomer = log.member("d", &[&source]);
    let start = Instant::now();
    newcomer.leave().unwrap();
    log.delete_group(&log.name("group")).unwrap();
    assert!(start.elapsed() < AT_ONCE);
}
