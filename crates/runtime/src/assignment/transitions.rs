//! The next step of each partition, on its way from its owner to where it belongs. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use freshet_types::{Offset, PartitionId};

use super::balance::{Demand, Unit, balance};
use super::{Assignment, Owner, Phase, Progress, View};

pub(super) struct Situation<'a> {
    view: &'a View,
    /// For each server that is alive, its member.
    live: BTreeMap<&'a str, &'a str>,
    /// Those whose writers have been fenced since the view's revocations.
    fenced: &'a BTreeSet<&'a str>,
    epoch: Offset,
}

/// Where a partition belongs.
#[derive(Clone)]
struct Goal<'a> {
    home: &'a str,
    standbys: Vec<String>,
    has_state: bool,
    /// The home has caught up with all that moves together with it.
    is_warm: bool,
}

impl<'a> Situation<'a> {
    pub fn new(view: &'a View, alive: &BTreeSet<String>, fenced: &'a BTreeSet<&'a str>, epoch: Offset) -> Self {
        Situation { view, live: Situation::live_members(view, alive), fenced, epoch }
    }

    pub fn live_members(view: &'a View, alive: &BTreeSet<String>) -> BTreeMap<&'a str, &'a str> {
        let mut members = Vec::from_iter(view.members.iter().filter(|(_, it)| alive.contains(&it.node)));
        members.sort_by_key(|(_, announcement)| announcement.joined_at);
        let mut latest = BTreeMap::from_iter(members.into_iter().map(|(id, it)| (&it.node[..], &id[..])));
        latest.retain(|_, id| !view.members[*id].is_closed);
        latest
    }

    /// The assignments that change. `None` deletes that of a query that has ended everywhere.
    pub fn changes(&self, demands: &[Demand]) -> Vec<(String, Option<Assignment>)> {
        let nodes = Vec::from_iter(self.live.keys().copied());
        if nodes.is_empty() {
            return Vec::new();
        }
        let mut goals = BTreeMap::from_iter(self.view.queries.keys().map(|name| (&name[..], Vec::new())));
        goals.extend(demands.iter().map(|demand| (demand.name, vec![None; demand.partitions])));
        for unit in balance(demands, &nodes) {
            let (home, is_warm) = (nodes[unit.home], self.is_warm(&unit, nodes[unit.home], demands));
            for demand in unit.queries.iter().map(|&query| &demands[query]) {
                let standbys = unit.standbys.iter().take(demand.wanted_standbys()).map(|&at| nodes[at].to_owned());
                let goal = Goal { home, standbys: standbys.collect(), has_state: demand.has_state, is_warm };
                goals.get_mut(demand.name).expect("each demand has goals")[unit.partition] = Some(goal);
            }
        }
        let change = |(name, goals): (&str, Vec<Option<Goal>>)| {
            let current = self.view.queries.get(name).map_or(&[][..], |assignment| assignment);
            let step = |at: usize| {
                let (owner, goal) = (current.get(at).and_then(Option::as_ref), goals.get(at).and_then(Option::as_ref));
                self.step(name, PartitionId(at as u32), owner, goal)
            };
            let mut next = Assignment::from_iter((0..goals.len().max(current.len())).map(step));
            next.truncate(next.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
            (next != current).then(|| (name.to_owned(), Some(next).filter(|next| !next.is_empty())))
        };
        goals.into_iter().filter_map(change).collect()
    }

    fn is_warm(&self, unit: &Unit, home: &str, demands: &[Demand]) -> bool {
        let partition = PartitionId(unit.partition as u32);
        let is_ready = |demand: &Demand| {
            !demand.has_state
                || demand.owner(unit.partition).is_none_or(|owner| owner.node == home || owner.phase != Phase::Running)
                || self.progress(self.live[home], demand.name).is_some_and(|it| it.warm.contains(&partition))
        };
        unit.queries.iter().all(|&query| is_ready(&demands[query]))
    }

    fn progress(&self, member: &str, query: &str) -> Option<&Progress> {
        self.view.members.get(member)?.progress.get(query)
    }

    fn step(&self, query: &str, partition: PartitionId, owner: Option<&Owner>, goal: Option<&Goal>) -> Option<Owner> {
        let Some(owner) = owner.filter(|owner| self.may_still_commit(query, partition, owner)) else {
            return Some(self.grant(owner, goal?));
        };
        let heir = goal.map(|goal| goal.home).filter(|&home| home != owner.node).map(str::to_owned);
        let phase = match owner.phase {
            _ if self.live.get(&owner.node[..]) != Some(&&owner.member[..]) => Phase::Revoked,
            Phase::Running if goal.is_none_or(|goal| heir.is_some() && goal.is_warm) => Phase::Releasing,
            unchanged => unchanged,
        };
        // Those of a lost owner are kept, since they tell who is warm.
        let standbys = goal.filter(|_| phase != Phase::Revoked).map_or(&owner.standbys, |goal| &goal.standbys);
        Some(Owner { phase, heir, standbys: standbys.clone(), ..owner.clone() })
    }

    fn may_still_commit(&self, query: &str, partition: PartitionId, owner: &Owner) -> bool {
        let has_released = |progress: &Progress| progress.released.contains(&(partition, owner.epoch));
        match owner.phase {
            _ if self.view.members.get(&owner.member).is_some_and(|member| member.is_closed) => false,
            Phase::Running => true,
            Phase::Releasing => !self.progress(&owner.member, query).is_some_and(has_released),
            Phase::Revoked => !self.fenced.contains(&owner.member[..]),
        }
    }

    /// What has lost its owner goes to a server that has its state, and from there to its home.
    fn grant(&self, earlier: Option<&Owner>, goal: &Goal) -> Owner {
        let lost = earlier.filter(|owner| goal.has_state && owner.phase != Phase::Releasing);
        let warm = lost.into_iter().flat_map(|owner| [&owner.node].into_iter().chain(&owner.standbys));
        let warm = warm.map(String::as_str).filter(|node| self.live.contains_key(node));
        let node = warm.min_by_key(|&node| node != goal.home).unwrap_or(goal.home);
        Owner {
            member: self.live[node].to_owned(),
            node: node.to_owned(),
            epoch: self.epoch,
            phase: Phase::Running,
            heir: (node != goal.home).then(|| goal.home.to_owned()),
            standbys: goal.standbys.clone(),
        }
    }
}
