//! Coordinators and leaders that move to another broker, as in a rolling restart.

use freshet_log::{Edge, KafkaLog, Log, NewTopic, TopicPartition};
use freshet_types::{Offset, PartitionId};

use crate::harness::brokers::Brokers;
use crate::harness::service::connect;
use crate::harness::{kafka_tools, run, wait_until};

/// Each of three brokers is the coordinator of one of them.
const GROUPS: [&str; 3] = ["a", "b", "c"];

fn three_coordinators() -> (Brokers, KafkaLog, TopicPartition) {
    let brokers = Brokers::start(&[Vec::new(), Vec::new(), Vec::new()], "offsets.topic.num.partitions=3", &[]);
    let log = connect(&brokers.bootstrap());
    log.create_topic(&NewTopic::new("events", 1)).unwrap();
    (brokers, log, TopicPartition::new("events", PartitionId(0)))
}

#[test]
fn kafka_a_group_is_found_again_when_its_old_coordinator_stays_up() {
    let (brokers, log, at) = three_coordinators();
    // A client of its own, so that a read is the first to meet the old coordinator.
    let reader = connect(&brokers.bootstrap());
    let use_groups = |offset| {
        for group in GROUPS {
            wait_until("the offset is set", || log.set_committed(group, &[(at.clone(), offset)], "").is_ok());
            let committed = reader.committed(group, std::slice::from_ref(&at)).unwrap().remove(0);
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

#[test]
fn kafka_a_group_is_found_again_when_its_old_coordinator_stays_down() {
    let (brokers, log, at) = three_coordinators();
    for group in GROUPS {
        wait_until("the offset is set", || log.set_committed(group, &[(at.clone(), Offset(1))], "").is_ok());
    }
    brokers.stop(2);
    for group in GROUPS {
        assert_eq!(log.committed(group, std::slice::from_ref(&at)).unwrap().remove(0).unwrap().offset, Offset(1));
    }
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

/// Each client is told of one broker, chosen by chance, as the controller.
#[test]
fn kafka_topics_are_described_when_the_remembered_controller_stays_down() {
    let brokers = Brokers::start(&[Vec::new(), Vec::new(), Vec::new()], "broker.session.timeout.ms=5000", &[]);
    let logs = [(); 20].map(|()| connect(&brokers.bootstrap()));
    logs[0].create_topic(&NewTopic::new("events", 3)).unwrap();
    let identify = |log: &KafkaLog| log.identify_topics(&["events"]).unwrap()[0].unwrap();
    let before = logs.each_ref().map(identify);
    brokers.signal(2, "KILL");
    assert_eq!(logs.each_ref().map(identify), before);
}
