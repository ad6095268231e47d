//! Where each partition belongs. It does no I/O.
//!
//! Queries that read one topic, directly or by way of other such queries, are a *family*. Its tasks with one partition
//! number are a *unit*, and stay together so that they can share their reads. Each family is spread evenly, and a unit
//! moves only if that makes the load more even.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Owner;

/// One query.
pub(super) struct Demand<'a> {
    pub name: &'a str,
    pub partitions: usize,
    pub sources: &'a [String],
    pub stages: usize,
    pub has_state: bool,
    pub standbys: usize,
    pub current: &'a [Option<Owner>],
}

/// Queries and servers are positions among those that were given.
pub(super) struct Unit {
    pub queries: Vec<usize>,
    pub partition: usize,
    pub home: usize,
    pub standbys: Vec<usize>,
    tasks: usize,
}

impl Demand<'_> {
    pub fn owner(&self, partition: usize) -> Option<&Owner> {
        self.current.get(partition)?.as_ref()
    }

    pub fn wanted_standbys(&self) -> usize {
        if self.has_state { self.standbys } else { 0 }
    }
}

/// A unit that has no home yet.
const NOWHERE: usize = usize::MAX;

pub(super) fn balance(demands: &[Demand], nodes: &[&str]) -> Vec<Unit> {
    let as_they_are = |family: Vec<usize>| {
        let partitions = family.iter().map(|&query| demands[query].partitions).max().unwrap_or(0);
        Vec::from_iter((0..partitions).map(|partition| Unit::as_it_is(&family, partition, demands, nodes)))
    };
    let mut families = Vec::from_iter(families(demands).into_iter().map(as_they_are));
    let mut load = vec![0; nodes.len()];
    families.iter().flatten().filter(|unit| unit.home != NOWHERE).for_each(|unit| load[unit.home] += unit.tasks);
    families.iter_mut().for_each(|family| spread(family, &mut load));
    while families.iter_mut().map(|family| move_odd_unit(family, &mut load)).filter(|&moved| moved).count() > 0 {}
    let mut standby_load = vec![0; nodes.len()];
    families.iter_mut().for_each(|family| choose_standbys(family, demands, &mut standby_load));
    families.into_iter().flatten().collect()
}

fn families(demands: &[Demand]) -> Vec<Vec<usize>> {
    let (mut parents, mut first_readers) = (Vec::from_iter(0..demands.len()), BTreeMap::new());
    let root = |parents: &[usize], query| {
        std::iter::successors(Some(query), |&at| (parents[at] != at).then(|| parents[at])).last()
    };
    for (query, topic) in
        demands.iter().enumerate().flat_map(|(at, it)| it.sources.iter().map(move |topic| (at, topic)))
    {
        let roots = [*first_readers.entry(topic).or_insert(query), query].map(|it| root(&parents, it).unwrap_or(it));
        parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
    }
    let mut families = BTreeMap::<_, Vec<usize>>::new();
    (0..demands.len()).for_each(|query| families.entry(root(&parents, query)).or_default().push(query));
    families.into_values().collect()
}

impl Unit {
    /// Its home is where most of it is, is going, or has a standby.
    fn as_it_is(family: &[usize], partition: usize, demands: &[Demand], nodes: &[&str]) -> Unit {
        let queries = Vec::from_iter(family.iter().copied().filter(|&query| partition < demands[query].partitions));
        let position = |node: &String| nodes.iter().position(|alive| alive == node);
        let (mut votes, mut standbys) = (vec![0; nodes.len()], Vec::new());
        for owner in queries.iter().filter_map(|&query| demands[query].owner(partition)) {
            let choices = owner.heir.iter().chain([&owner.node]).chain(&owner.standbys);
            choices.filter_map(position).take(1).for_each(|node| votes[node] += 1);
            if owner.standbys.len() > standbys.len() {
                standbys = owner.standbys.iter().filter_map(position).collect();
            }
        }
        let home = (0..nodes.len()).filter(|&node| votes[node] > 0).min_by_key(|&node| Reverse(votes[node]));
        let tasks = queries.iter().map(|&query| demands[query].stages).sum();
        Unit { queries, partition, home: home.unwrap_or(NOWHERE), standbys, tasks }
    }

    fn move_to(&mut self, node: usize, counts: &mut [usize], load: &mut [usize]) {
        if self.home != NOWHERE {
            counts[self.home] -= 1;
            load[self.home] -= self.tasks;
        }
        self.home = node;
        counts[node] += 1;
        load[node] += self.tasks;
    }
}

fn counts_of(family: &[Unit], nodes: usize) -> Vec<usize> {
    let mut counts = vec![0; nodes];
    family.iter().filter(|unit| unit.home != NOWHERE).for_each(|unit| counts[unit.home] += 1);
    counts
}

/// Gives each unit a home, so that no server has two more of the family's than another.
fn spread(family: &mut [Unit], load: &mut [usize]) {
    let mut counts = counts_of(family, load.len());
    loop {
        let ranked = || (0..load.len()).map(|node| (counts[node], load[node], node));
        let (Some((fewest, _, to)), Some((most, _, from))) = (ranked().min(), ranked().max()) else { return };
        let unit = match family.iter().position(|unit| unit.home == NOWHERE) {
            Some(homeless) => Some(&mut family[homeless]),
            None if most - fewest < 2 => None,
            // The last partitions go first, which leaves a server's workers with even shares.
            None => family.iter_mut().filter(|unit| unit.home == from).max_by_key(|unit| unit.standbys.contains(&to)),
        };
        let Some(unit) = unit else { return };
        unit.move_to(to, &mut counts, load);
    }
}

/// Evens the load out with one of the units that some servers have one more of than others. True if one has moved.
fn move_odd_unit(family: &mut [Unit], load: &mut [usize]) -> bool {
    let mut counts = counts_of(family, load.len());
    let with_target = |(at, unit): (usize, &Unit)| {
        let to = (0..load.len()).filter(|&node| counts[node] < counts[unit.home]).min_by_key(|&node| load[node])?;
        (load[to] + unit.tasks < load[unit.home]).then_some((load[unit.home], at, to))
    };
    // From the busiest server, or else a second unit would have to fill the gap that this one leaves.
    let Some((_, at, to)) = family.iter().enumerate().filter_map(with_target).max() else { return false };
    family[at].move_to(to, &mut counts, load);
    true
}

/// Spreads the standbys of each server's units over the others, so that losing one leaves the rest even.
fn choose_standbys(family: &mut [Unit], demands: &[Demand], load: &mut [usize]) {
    let (nodes, others) = (load.len(), load.len() - 1);
    let wanted = |unit: &Unit| unit.queries.iter().map(|&query| demands[query].wanted_standbys().min(others)).max();
    for home in 0..nodes {
        let mut units = Vec::from_iter(family.iter_mut().filter(|unit| unit.home == home));
        let quota = units.iter().filter_map(|unit| wanted(unit)).sum::<usize>().div_ceil(others.max(1));
        let mut counts = vec![0; nodes];
        for unit in &mut units {
            unit.standbys.retain(|&node| node != home && counts[node] < quota);
            unit.standbys.truncate(wanted(unit).unwrap_or(0));
            unit.standbys.iter().for_each(|&node| counts[node] += 1);
        }
        for unit in &mut units {
            while Some(unit.standbys.len()) < wanted(unit) {
                let free = (0..nodes).filter(|node| *node != home && !unit.standbys.contains(node));
                let Some(node) = free.min_by_key(|&node| (counts[node], load[node])) else { break };
                unit.standbys.push(node);
                counts[node] += 1;
            }
            unit.standbys.iter().for_each(|&node| load[node] += unit.tasks);
        }
    }
}

#[cfg(test)]
mod tests {
    use freshet_types::Offset;

    use super::super::{Assignment, Phase};
    use super::*;

    /// Each query's topics, and its number of partitions.
    type Queries = [(Vec<String>, usize)];

    fn assign(queries: &Queries, before: &[Assignment], nodes: &[&str]) -> Vec<Assignment> {
        let demand =
            |(at, (sources, partitions)): (usize, &'_ (Vec<String>, usize))| (at, sources.clone(), *partitions);
        let owned = Vec::from_iter(queries.iter().enumerate().map(demand));
        let demands = Vec::from_iter(owned.iter().map(|(at, sources, partitions)| Demand {
            name: "",
            partitions: *partitions,
            sources,
            stages: 1,
            has_state: true,
            standbys: 1,
            current: before.get(*at).map_or(&[], Vec::as_slice),
        }));
        let mut after = Vec::from_iter(queries.iter().map(|(_, partitions)| vec![None; *partitions]));
        for unit in balance(&demands, nodes) {
            let (node, standbys) = (nodes[unit.home].to_owned(), unit.standbys.iter().map(|&at| nodes[at].to_owned()));
            let (member, epoch, standbys) = (node.clone(), Offset(0), standbys.collect());
            let owner = Owner { member, node, epoch, phase: Phase::Running, heir: None, standbys };
            unit.queries.iter().for_each(|&query| after[query][unit.partition] = Some(owner.clone()));
        }
        after
    }

    fn owners(assignments: &[Assignment]) -> impl Iterator<Item = &Owner> {
        assignments.iter().flatten().map(|owner| owner.as_ref().unwrap())
    }

    fn separate(count: usize, partitions: usize) -> Vec<(Vec<String>, usize)> {
        (0..count).map(|number| (vec![number.to_string()], partitions)).collect()
    }

    #[test]
    fn a_fourth_server_takes_at_most_a_third_and_only_it_gains() {
        for (count, partitions) in (1..=9).flat_map(|count| (1..=13).map(move |partitions| (count, partitions))) {
            let queries = separate(count, partitions);
            let before = assign(&queries, &[], &["a", "b", "c"]);
            let after = assign(&queries, &before, &["a", "b", "c", "d"]);
            let moved = Vec::from_iter(owners(&before).zip(owners(&after)).filter(|(old, new)| old.node != new.node));
            let tasks = count * partitions;
            assert!(moved.len() * 3 <= tasks, "{} of {count} x {partitions}", moved.len());
            assert_eq!(owners(&after).filter(|owner| owner.node == "d").count().abs_diff(tasks / 4) / 2, 0);
            assert_eq!(assign(&queries, &after, &["a", "b", "c", "d"]), after, "{count} x {partitions}");
        }
    }

    #[test]
    fn a_lost_servers_partitions_go_to_their_standbys_and_no_other_moves() {
        let queries = separate(2, 12);
        let before = assign(&queries, &[], &["a", "b", "c"]);
        for (old, new) in owners(&before).zip(owners(&assign(&queries, &before, &["a", "c"]))) {
            assert_eq!(&new.node, if old.node == "b" { &old.standbys[0] } else { &old.node });
        }
    }

    #[test]
    fn queries_that_a_join_connects_come_together() {
        let mut queries = separate(2, 1);
        let apart = assign(&queries, &[], &["a", "b"]);
        assert_eq!(Vec::from_iter(owners(&apart).map(|owner| &owner.node)), ["a", "b"]);
        queries.push((vec!["0".into(), "1".into()], 1));
        assert!(owners(&assign(&queries, &apart, &["a", "b"])).all(|owner| owner.node == "a"));
    }
}
