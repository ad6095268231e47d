//! Shares partitions among the members of a group, as Kafka's range assignor does.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_types::PartitionId;

use crate::{MemberInfo, TopicPartition, Waker};

/// How long a dropped member's seat is kept. If it were freed at once, a restart would move partitions twice, which can
/// fail the others' commits and restart them in turn.
const SESSION_TIMEOUT: Duration = Duration::from_secs(3);

/// Topics, with their partition counts.
pub(super) type Subscription = BTreeMap<String, u32>;

#[derive(Default)]
pub(super) struct Group {
    seats: BTreeMap<String, Seat>,
    joins: u64,
}

/// One holder of a member id.
pub(super) struct Ticket {
    member_id: String,
    join: u64,
}

struct Seat {
    join: u64,
    topics: Subscription,
    waker: Waker,
    share: Vec<TopicPartition>,
    news: News,
    vacated: Option<Instant>,
}

/// What has happened to a share since its member last asked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    None,
    Gained,
    Lost,
}

impl Group {
    pub fn join(&mut self, member_id: &str, topics: Subscription, waker: Waker) -> Ticket {
        self.joins += 1;
        let seat = Seat { join: self.joins, topics, waker, share: Vec::new(), news: News::Gained, vacated: None };
        let wake = seat.waker.clone();
        if let Some(earlier) = self.seats.insert(member_id.into(), seat) {
            (earlier.waker)();
        }
        self.rebalance();
        wake();
        Ticket { member_id: member_id.into(), join: self.joins }
    }

    fn seat(&mut self, ticket: &Ticket) -> Option<&mut Seat> {
        self.seats.get_mut(&ticket.member_id).filter(|seat| seat.join == ticket.join)
    }

    pub fn take_new_share(&mut self, ticket: &Ticket) -> Option<Vec<TopicPartition>> {
        let seats = self.seats.len();
        self.seats.retain(|_, seat| seat.vacated.is_none_or(|since| since.elapsed() < SESSION_TIMEOUT));
        if self.seats.len() < seats {
            self.rebalance();
        }
        let seat = self.seat(ticket)?;
        (std::mem::replace(&mut seat.news, News::None) != News::None).then(|| seat.share.clone())
    }

    /// Whether the member has kept every partition of the share that it last took.
    pub fn keeps_share(&mut self, ticket: &Ticket) -> bool {
        self.seat(ticket).is_some_and(|seat| seat.news != News::Lost)
    }

    pub fn vacate(&mut self, ticket: &Ticket) {
        if let Some(seat) = self.seat(ticket) {
            seat.vacated = Some(Instant::now());
        }
    }

    pub fn leave(&mut self, ticket: &Ticket) {
        if self.seat(ticket).is_some() {
            self.seats.remove(&ticket.member_id);
            self.rebalance();
        }
    }

    pub fn has_live_members(&self) -> bool {
        self.seats.values().any(|seat| seat.vacated.is_none())
    }

    pub fn members(&self, group: &str) -> Vec<MemberInfo> {
        let live = self.seats.iter().filter(|(_, seat)| seat.vacated.is_none());
        live.map(|(id, seat)| MemberInfo {
            group: group.to_owned(),
            member_id: id.clone(),
            partitions: seat.share.clone(),
        })
        .collect()
    }

    fn rebalance(&mut self) {
        let shares: Vec<_> = self.seats.iter().map(|(member_id, seat)| self.share_of(member_id, seat)).collect();
        for (seat, share) in self.seats.values_mut().zip(shares).filter(|(seat, share)| seat.share != *share) {
            let lost = seat.share.iter().any(|partition| share.binary_search(partition).is_err());
            seat.news = seat.news.max(if lost { News::Lost } else { News::Gained });
            seat.share = share;
            (seat.waker)();
        }
    }

    /// Of each topic, its subscribers take consecutive ranges in the order of their ids, the first ones one more.
    fn share_of(&self, member_id: &str, seat: &Seat) -> Vec<TopicPartition> {
        let mut share = Vec::new();
        for (topic, partitions) in &seat.topics {
            let subscribers = self.seats.iter().filter(|(_, other)| other.topics.contains_key(topic));
            let count = subscribers.clone().count() as u32;
            let rank = subscribers.take_while(|(id, _)| *id != member_id).count() as u32;
            let start = |rank: u32| rank * (partitions / count) + rank.min(partitions % count);
            share.extend((start(rank)..start(rank + 1)).map(|index| TopicPartition::new(topic, PartitionId(index))));
        }
        share
    }
}
