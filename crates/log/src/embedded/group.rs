//! Shares partitions among the members of a group, as Kafka's range assignor does.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_types::PartitionId;

use crate::{Error, MemberInfo, Result, TopicPartition, Waker};

/// How long a dropped member stays in the group. If it left at once, a restart would move partitions twice.
const SESSION_TIMEOUT: Duration = Duration::from_secs(3);

/// Topics, with their partition counts.
pub(super) type Subscription = BTreeMap<String, u32>;

#[derive(Default)]
pub(super) struct Group {
    members: BTreeMap<String, GroupMember>,
    joins: u64,
}

/// One holder of a member id.
pub(super) struct Ticket {
    member_id: String,
    join: u64,
}

struct GroupMember {
    join: u64,
    topics: Subscription,
    waker: Waker,
    assignment: Vec<TopicPartition>,
    /// The group has changed since it last asked.
    has_news: bool,
    vacated: Option<Instant>,
}

impl Group {
    pub fn join(&mut self, member_id: &str, topics: Subscription, waker: Waker) -> Ticket {
        self.joins += 1;
        let member =
            GroupMember { join: self.joins, topics, waker, assignment: Vec::new(), has_news: true, vacated: None };
        if let Some(earlier) = self.members.insert(member_id.into(), member) {
            (earlier.waker)();
        }
        self.rebalance();
        Ticket { member_id: member_id.into(), join: self.joins }
    }

    fn member(&mut self, ticket: &Ticket) -> Option<&mut GroupMember> {
        self.members.get_mut(&ticket.member_id).filter(|member| member.join == ticket.join)
    }

    pub fn take_new_assignment(&mut self, ticket: &Ticket) -> Result<Option<Vec<TopicPartition>>> {
        let members = self.members.len();
        self.members.retain(|_, member| member.vacated.is_none_or(|since| since.elapsed() < SESSION_TIMEOUT));
        if self.members.len() < members {
            self.rebalance();
        }
        let member = self.member(ticket).ok_or_else(|| Error::Fenced(ticket.member_id.clone()))?;
        Ok(std::mem::take(&mut member.has_news).then(|| member.assignment.clone()))
    }

    pub fn holds_id(&mut self, ticket: &Ticket) -> bool {
        self.member(ticket).is_some()
    }

    pub fn vacate(&mut self, ticket: &Ticket) {
        if let Some(member) = self.member(ticket) {
            member.vacated = Some(Instant::now());
        }
    }

    pub fn leave(&mut self, ticket: &Ticket) {
        if self.member(ticket).is_some() {
            self.members.remove(&ticket.member_id);
            self.rebalance();
        }
    }

    pub fn has_live_members(&self) -> bool {
        self.members.values().any(|member| member.vacated.is_none())
    }

    pub fn members(&self, group: &str) -> Vec<MemberInfo> {
        let live = self.members.iter().filter(|(_, member)| member.vacated.is_none());
        live.map(|(id, member)| MemberInfo {
            group: group.to_owned(),
            member_id: id.clone(),
            partitions: member.assignment.clone(),
        })
        .collect()
    }

    fn rebalance(&mut self) {
        let assignments: Vec<_> =
            self.members.iter().map(|(member_id, member)| self.assignment_of(member_id, member)).collect();
        for (member, assignment) in self.members.values_mut().zip(assignments) {
            (member.assignment, member.has_news) = (assignment, true);
            (member.waker)();
        }
    }

    /// Of each topic, its subscribers take consecutive ranges in the order of their ids, the first ones one more.
    fn assignment_of(&self, member_id: &str, member: &GroupMember) -> Vec<TopicPartition> {
        let mut assignment = Vec::new();
        for (topic, partitions) in &member.topics {
            let subscribers = self.members.iter().filter(|(_, other)| other.topics.contains_key(topic));
            let count = subscribers.clone().count() as u32;
            let rank = subscribers.take_while(|(id, _)| *id != member_id).count() as u32;
            let start = |rank: u32| rank * (partitions / count) + rank.min(partitions % count);
            assignment
                .extend((start(rank)..start(rank + 1)).map(|index| TopicPartition::new(topic, PartitionId(index))));
        }
        assignment
    }
}
