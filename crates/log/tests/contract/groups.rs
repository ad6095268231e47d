use std::time::{Duration, Instant};

use freshet_log::*;
use freshet_types::{Offset, PartitionId};

use crate::harness::*;

/// Less than either log's session timeout, so what happens within it did not wait for one.
const AT_ONCE: Duration = Duration::from_millis(2800);

pub fn members_share_partitions_alike_and_take_over(log: &Fixture) {
    let (left, right) = (log.topic("left", 4), log.topic("right", 4));
    let mut a = log.member("a", &[&left, &right]);
    assignments([&mut *a], 8);
    assert!(a.is_in_group());

    let mut b = log.member("b", &[&left, &right]);
    let of_both =
        |numbers: [u32; 2]| [&left, &right].map(|at| numbers.map(|n| TopicPartition::new(&at.topic, PartitionId(n))));
    assert_eq!(assignments([&mut *a, &mut *b], 4), [of_both([0, 1]).concat(), of_both([2, 3]).concat()]);
    let listed = log.list_members().unwrap().into_iter().find(|member| member.member_id == log.name("b")).unwrap();
    assert_eq!((listed.group, listed.partitions.len()), (log.name("group"), 4));
    assert!(of_both([2, 3]).concat().iter().all(|at| listed.partitions.contains(at)));

    let start = Instant::now();
    b.leave().unwrap();
    assignments([&mut *a], 8);
    assert!(start.elapsed() < AT_ONCE);

    let mut c = log.member("c", &[&left, &right]);
    assignments([&mut *a, &mut *c], 4);
    drop(c);
    assignments([&mut *a], 8);
}

pub fn a_restarted_member_keeps_its_assignment(log: &Fixture) {
    let source = log.topic("source", 1);
    let mut first = log.member("m", &[&source]);
    assignments([&mut *first], 1);

    let mut second = log.member("m", &[&source]);
    assignments([&mut *second], 1);
    assert_eq!(wait_for("the fence", || first.poll_assignment().err()), Error::Fenced(log.name("m")));
    drop((first, second));

    let mut third = log.member("m", &[&source]);
    let start = Instant::now();
    assignments([&mut *third], 1);
    assert!(start.elapsed() < AT_ONCE);
}

pub fn only_an_empty_group_is_changed_or_deleted(log: &Fixture) {
    let (source, other, group) = (log.topic("source", 1), log.topic("other", 1), log.name("group"));
    log.delete_group(&group).unwrap();
    assert_eq!(log.members_of(&group).unwrap(), []);
    log.set_committed(&group, &[(source.clone(), Offset(3))], "why").unwrap();
    let mut member = log.member("m", &[&source]);
    assignments([&mut *member], 1);
    let refusal = log.set_committed(&group, &[(source.clone(), Offset(4))], "");
    assert_eq!(refusal, Err(Error::GroupNotEmpty(group.clone())));
    let stored = Committed { offset: Offset(3), metadata: "why".into() };
    assert_eq!(log.committed(&group, &[other, source.clone()]).unwrap(), [None, Some(stored)]);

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
