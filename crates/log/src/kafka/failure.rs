//! Turns librdkafka's failures into errors that name what failed, and waits out the passing ones.

use std::fmt::Display;
use std::time::{Duration, Instant};

use super::REQUEST_TIMEOUT;
use super::native::{Client, Code, Failure, Outcome, Topic};
use crate::{Error, Result, TopicInfo, TopicPartition, check_topic_name};

/// The error for a failure that has no meaning of its own to the caller. `action` completes "cannot ...".
pub(super) fn explain(client: &Client, action: impl Display, failure: Failure) -> Error {
    match failure.code {
        Code::BrokerTransportFailure
        | Code::AllBrokersDown
        | Code::Resolve
        | Code::OperationTimedOut
        | Code::TimedOutQueue
        | Code::MessageTimedOut => Error::Unreachable {
            address: client.address().into(),
            cause: client.connection_problem().unwrap_or_else(|| format!("no answer when asked to {action}")),
        },
        _ => Error::Kafka { action: action.to_string(), cause: failure.text },
    }
}

pub(super) fn is_unknown_topic(code: Code) -> bool {
    matches!(code, Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition | Code::UnknownTopicId)
}

/// Brokers restart, leaders and coordinators move, and new ones take a moment to load. `NoEnt` is
/// librdkafka's word for partitions of which none has a leader yet.
pub(super) fn is_passing(code: Code) -> bool {
    matches!(
        code,
        Code::LeaderNotAvailable
            | Code::NoEnt
            | Code::BrokerTransportFailure
            | Code::DestroyBroker
            | Code::NotLeaderForPartition
            | Code::UnknownLeaderEpoch
            | Code::FencedLeaderEpoch
            | Code::ReplicaNotAvailable
            | Code::OffsetNotAvailable
            | Code::NotCoordinator
            | Code::CoordinatorNotAvailable
            | Code::CoordinatorLoadInProgress
            | Code::UnstableOffsetCommit
    )
}

pub(super) fn retry<T>(
    patience: Duration,
    worth_retrying: impl Fn(Code) -> bool,
    mut attempt: impl FnMut() -> Outcome<T>,
) -> Outcome<T> {
    let (deadline, mut pause) = (Instant::now() + patience, Duration::from_millis(5));
    loop {
        match attempt() {
            Err(failure) if worth_retrying(failure.code) && Instant::now() < deadline => std::thread::sleep(pause),
            outcome => return outcome,
        }
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

/// A handle on a topic that exists. Asking through `client` also teaches it the leaders, which it would otherwise look
/// for up to a second later.
pub(super) fn find_topic(client: &Client, name: &str) -> Result<(Topic, TopicInfo)> {
    check_topic_name(name).map_err(|_| Error::UnknownTopic(name.into()))?;
    let found = client.topic(name).and_then(|topic| {
        let info = retry(REQUEST_TIMEOUT, is_passing, || topic.describe(REQUEST_TIMEOUT))?;
        Ok((topic, info))
    });
    found.map_err(|failure| match failure.code {
        code if is_unknown_topic(code) => Error::UnknownTopic(name.into()),
        _ => explain(client, format_args!("describe topic '{name}'"), failure),
    })
}

pub(super) fn find_partition(client: &Client, at: &TopicPartition) -> Result<Topic> {
    let (topic, info) = find_topic(client, &at.topic)?;
    if at.partition.0 < info.partitions { Ok(topic) } else { Err(Error::UnknownPartition(at.clone())) }
}
