//! Consumer groups. A rebalance waits for nobody, so for a while two members may both think that a partition is theirs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_log::{Committed, Error, Member, MemberInfo, Membership, Result, TopicPartition, Waker};
use freshet_types::PartitionId;

use crate::brokers::Brokers;
use crate::client::Client;

const SESSION: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(crate) struct Group {
    pub offsets: BTreeMap<TopicPartition, Committed>,
    pub members: BTreeMap<String, Seat>,
    generation: usize,
}

pub(crate) struct Seat {
    holder: usize,
    heard_at: Instant,
    topics: Vec<String>,
    waker: Waker,
}

impl Group {
    fn rebalance(&mut self) {
        self.generation += 1;
        self.members.values().for_each(|seat| (seat.waker)());
    }
}

impl Brokers {
    pub fn members_of(&self, name: &str) -> Vec<MemberInfo> {
        let Some(group) = self.groups.get(name) else { return Vec::new() };
        let info = |(rank, (id, seat)): (usize, (&String, &Seat))| {
            let share = |topic: &String| {
                let count = self.topics.get(topic).map_or(0, |topic| topic.partitions.len());
                let own = (0..count).filter(|number| number * group.members.len() / count == rank);
                Vec::from_iter(own.map(|number| TopicPartition::new(topic, PartitionId(number as u32))))
            };
            let partitions = seat.topics.iter().flat_map(share).collect();
            MemberInfo { group: name.to_owned(), member_id: id.clone(), partitions }
        };
        group.members.iter().enumerate().map(info).collect()
    }

    /// Removes the member once it has been silent for a whole session.
    fn watch_session(&mut self, of: Membership) {
        let Some(group) = self.groups.get_mut(&of.group) else { return };
        let Some(ends_at) = group.members.get(&of.member_id).map(|seat| seat.heard_at + SESSION) else { return };
        if ends_at <= self.now {
            group.members.remove(&of.member_id);
            group.rebalance();
        } else {
            self.after(ends_at - self.now, move |brokers| brokers.watch_session(of));
        }
    }
}

pub(crate) struct SimulatedMember {
    client: Client,
    membership: Membership,
    waker: Waker,
    holder: usize,
    /// `None` while it is outside the group.
    heard_at: Option<Instant>,
    /// That of the partitions that it has.
    generation: Option<usize>,
}

impl SimulatedMember {
    pub fn new(client: Client, membership: Membership, waker: Waker) -> SimulatedMember {
        let holder = client.kafka.brokers().new_number();
        SimulatedMember { client, membership, waker, holder, heard_at: None, generation: None }
    }

    fn revoke(&mut self) -> Option<Vec<TopicPartition>> {
        (self.waker)();
        self.generation.take().map(|_| Vec::new())
    }
}

impl Member for SimulatedMember {
    fn poll_assignment(&mut self) -> Result<Option<Vec<TopicPartition>>> {
        if !self.is_in_group() && self.heard_at.take().is_some() {
            return Ok(self.revoke());
        }
        if !self.client.network.carries_heartbeats() {
            return Ok(None);
        }
        let (kafka, Membership { group: name, member_id, topics }) =
            (self.client.kafka.clone(), self.membership.clone());
        let brokers = &mut *kafka.brokers();
        let (now, group) = (brokers.now, brokers.groups.entry(name.clone()).or_default());
        if self.heard_at.is_some() && group.members.get(&member_id).is_some_and(|seat| seat.holder != self.holder) {
            return Err(Error::Fenced(member_id));
        }
        self.heard_at = Some(now);
        let seat = Seat { holder: self.holder, heard_at: now, topics, waker: self.waker.clone() };
        if group.members.insert(member_id.clone(), seat).is_none() {
            group.rebalance();
            brokers.watch_session(self.membership.clone());
        }
        let generation = brokers.groups[&name].generation;
        match self.generation {
            Some(known) if known == generation => Ok(None),
            Some(_) => Ok(self.revoke()),
            None => {
                self.generation = Some(generation);
                Ok(brokers.members_of(&name).into_iter().find(|it| it.member_id == member_id).map(|it| it.partitions))
            }
        }
    }

    fn is_in_group(&self) -> bool {
        self.heard_at.is_some_and(|at| (self.client.kafka.clock)() < at + SESSION)
    }

    fn leave(self: Box<Self>) -> Result<()> {
        let (Membership { group, member_id, .. }, holder) = (self.membership, self.holder);
        self.client.change(move |brokers| {
            let group = brokers.groups.entry(group).or_default();
            if group.members.get(&member_id).is_some_and(|seat| seat.holder == holder) {
                group.members.remove(&member_id);
                group.rebalance();
            }
            Ok(())
        })
    }
}
