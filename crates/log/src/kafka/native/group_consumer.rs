//! A membership of a consumer group that learns its assignment, and fetches none of it.

use std::collections::BTreeSet;
use std::ptr;
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;

use super::queue::Queue;
use super::{Client, Code, Failure, check, check_error, entries, partition_of};
use crate::kafka::failure::explain;
use crate::kafka::settings::Config;
use crate::{Result, TopicPartition, Waker};

pub(in crate::kafka) enum GroupEvent {
    Assigned(Vec<TopicPartition>),
    Revoked,
    Failed(Failure),
}

pub(in crate::kafka) struct GroupConsumer {
    queue: Queue,
    client: Client,
}

impl GroupConsumer {
    /// `config` has a `group.id`, and `topics` are valid names.
    pub fn join(config: &Config, topics: &[String], waker: Waker) -> Result<GroupConsumer> {
        let client = Client::consumer(config)?;
        let failed = |failure| explain(&client, "join a group", failure);
        // SAFETY: the client is alive.
        check(unsafe { sys::rd_kafka_poll_set_consumer(client.pointer()) }).map_err(failed)?;
        let queue = Queue::of_group(&client).waking(waker);
        let mut list = TopicPartitionList::new();
        for topic in topics.iter().collect::<BTreeSet<_>>() {
            list.add_topic_unassigned(topic);
        }
        // SAFETY: the client is alive, and copies the list.
        check(unsafe { sys::rd_kafka_subscribe(client.pointer(), list.ptr()) }).map_err(failed)?;
        Ok(GroupConsumer { queue, client })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// A rebalance is acknowledged here, so the group waits for this call.
    pub fn next_event(&self, timeout: Duration) -> Option<GroupEvent> {
        let (event, failure) = std::iter::from_fn(|| self.queue.next_event(timeout))
            .find_map(|event| event.check().err().map(|failure| (event, failure)))?;
        let client = self.client.pointer();
        // SAFETY: the client is alive. The event owns its list.
        let (acknowledged, event) = unsafe {
            match failure.code {
                Code::AssignPartitions => {
                    let assigned = entries(sys::rd_kafka_event_topic_partition_list(event.pointer()));
                    let mut assignment: Vec<_> = assigned.iter().map(|entry| partition_of(entry)).collect();
                    assignment.sort();
                    (sys::rd_kafka_assign(client, TopicPartitionList::new().ptr()), GroupEvent::Assigned(assignment))
                }
                Code::RevokePartitions => (sys::rd_kafka_assign(client, ptr::null()), GroupEvent::Revoked),
                _ => return Some(GroupEvent::Failed(failure)),
            }
        };
        if let Err(failure) = check(acknowledged) {
            // Only a client that has failed for good refuses, and it reports that by itself.
            tracing::debug!("a rebalance was not acknowledged: {}", failure.text);
        }
        Some(event)
    }

    /// True from the answer to its join until it asks to leave.
    pub fn is_known_to_group(&self) -> bool {
        // SAFETY: the client is alive, and the string is ours to free.
        !unsafe { self.client.take_text(sys::rd_kafka_memberid(self.client.pointer())) }.is_empty()
    }

    pub fn unsubscribe(&self) {
        // SAFETY: the client is alive.
        unsafe { sys::rd_kafka_unsubscribe(self.client.pointer()) };
    }

    /// Waits for the answers to what has been asked of the group.
    pub fn close(&self, deadline: Instant) {
        // SAFETY: the client and its queue are alive, and the error is ours to free.
        unsafe {
            if check_error(sys::rd_kafka_consumer_close_queue(self.client.pointer(), self.queue.pointer())).is_ok() {
                while sys::rd_kafka_consumer_closed(self.client.pointer()) == 0 && Instant::now() < deadline {
                    self.next_event(Duration::from_millis(2));
                }
            }
        }
    }
}
