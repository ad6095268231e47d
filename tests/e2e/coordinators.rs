//! Coordinators and leaders that move to another broker, as in a rolling restart.

use freshet_log::{Edge, Log, NewTopic, TopicPartition};
use freshet_types::{Offset, PartitionId};

use crate::harness::brokers::Brokers;
use crate::harness::service::connect;
use crate::harness::{kafka_tools, run, wait_until};

#[test]
fn kafka_a_group_is_found_again_when_its_old_coordinator_stays_up() {
    let brokers = Brokers::start(&[Vec::new(), Vec::new(), Vec::new()], "offsets.topic.num.partitions=3", &[]);
    let (log, at) = (connect(&brokers.bootstrap()), TopicPartition::new("events", PartitionId(0)));
    log.create_topic(&NewTopic::new("events", 1)).unwrap();
    // Each broker is the coordinator of one of them.
    let use_groups = |offset| {
        for group in ["a", "b", "c"] {
            wait_until("the offset is set", || log.set_committed(group, &[(at.clone(), offset)], "").is_ok());
            let committed = log.committed(group, std::slice::from_ref(&at)).unwrap().remove(0);
            assert_eq!((committed.unwrap().offset, log.members_of(group).unwrap().len()), (offset, 0));
        }
    };
    use_groups(Offset(1));
    brokers.restart(0, "TERM");
    use_groups(Offset(2));

    let mut elect = kafka_tools::tool_at(&brokers.bootstrap(), "org.apache.kafka.tools.LeaderElectionCommand");
    elect.args(["--election-type=preferred", "--all-topic-partitions"]);
    wait_until("the restarted broker leads again", || run(&mut elect, "").code == Some(0));
    use_groups(Offset(3));
}

/// The brokers elect new leaders only after the client has seen the old one go.
#[test]
fn kafka_stable_ends_are_found_again_when_their_leader_stays_down() {
    let brokers = Brokers::start(&[Vec::new(), Vec::new(), Vec::new()], "broker.session.timeout.ms=5000", &[]);
    let log = connect(&brokers.bootstrap());
    log.create_topic(&NewTopic::new("events", 3)).unwrap();
    let ends = || log.edges("events", 3, Edge::StableEnd).inspect_err(|error| println!("{error}"));
    let are_found = || ends().is_ok_and(|ends| ends == [Offset(0); 3]);
    wait_until("each leader has answered", are_found);
    brokers.signal(2, "KILL");
    wait_until("the new leader has answered", are_found);
}
