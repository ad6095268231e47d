//! A worker's shares, ordered by what each waits for. A turn costs nothing for those with no news.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use super::Size;
use crate::persistent::{QueryKey, Share, Turn};

#[derive(Default)]
pub(super) struct Shares {
    all: BTreeMap<QueryKey, Entry>,
    ready: VecDeque<QueryKey>,
    alarms: BTreeSet<(Instant, QueryKey)>,
    /// Those with uncommitted work, by when it is due.
    due: BTreeSet<(Instant, QueryKey)>,
    /// Those with records that need not wait for a transaction.
    pub with_immediate: BTreeSet<QueryKey>,
    /// Of the next transaction.
    used: Size,
    has_freed_room: bool,
}

struct Entry {
    share: Share,
    is_ready: bool,
    is_starved: bool,
    alarm: Option<Instant>,
    due: Option<Instant>,
    used: Size,
}

impl Shares {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn get(&mut self, key: QueryKey) -> Option<&mut Share> {
        self.all.get_mut(&key).map(|entry| &mut entry.share)
    }

    pub fn get_or_add(&mut self, key: QueryKey, make: impl FnOnce() -> Share) -> &mut Share {
        let (alarm, due, used) = Default::default();
        let new = || Entry { share: make(), is_ready: false, is_starved: false, alarm, due, used };
        &mut self.all.entry(key).or_insert_with(new).share
    }

    /// Changes a share outside its turn, and gives it one.
    pub fn change<T>(&mut self, key: QueryKey, change: impl FnOnce(&mut Share) -> T) -> Option<T> {
        let outcome = self.get(key).map(change);
        self.account(key);
        self.stir(key);
        outcome
    }

    pub fn keys_if(&self, holds: impl Fn(&Share) -> bool) -> Vec<QueryKey> {
        self.all.iter().filter(|(_, entry)| holds(&entry.share)).map(|(&key, _)| key).collect()
    }

    pub fn stir(&mut self, key: QueryKey) {
        if self.all.get_mut(&key).is_some_and(|entry| !std::mem::replace(&mut entry.is_ready, true)) {
            self.ready.push_back(key);
        }
    }

    /// `has_news` may change the share, but not its uncommitted work.
    pub fn stir_if(&mut self, mut has_news: impl FnMut(&mut Share) -> bool) {
        for (&key, entry) in &mut self.all {
            if has_news(&mut entry.share) && !std::mem::replace(&mut entry.is_ready, true) {
                self.ready.push_back(key);
            }
        }
    }

    /// Gives the starved their turns before all others.
    pub fn feed(&mut self, starved: impl DoubleEndedIterator<Item = QueryKey>) {
        let mut first = VecDeque::new();
        for key in starved {
            self.all.entry(key).and_modify(|entry| {
                (entry.is_ready, entry.is_starved) = (true, false);
                first.push_back(key);
            });
        }
        let fed = BTreeSet::from_iter(first.iter().copied());
        first.extend(self.ready.drain(..).filter(|key| !fed.contains(key)));
        self.ready = first;
    }

    pub fn sound_alarms(&mut self, now: Instant) {
        while let Some(&(at, key)) = self.alarms.first().filter(|(at, _)| *at <= now) {
            self.alarms.remove(&(at, key));
            self.stir(key);
        }
    }

    pub fn next_alarm(&self) -> Option<Instant> {
        self.alarms.first().map(|&(at, _)| at)
    }

    pub fn ready(&self) -> usize {
        self.ready.len()
    }

    pub fn next_ready(&mut self) -> Option<QueryKey> {
        self.ready.pop_front().inspect(|key| self.all.get_mut(key).into_iter().for_each(|entry| entry.is_ready = false))
    }

    /// True if the share has begun to wait for room. One that has no partition left is removed.
    pub fn note_turn(&mut self, key: QueryKey, turn: &Turn) -> bool {
        self.account(key);
        let Some(entry) = self.all.get_mut(&key) else { return false };
        let is_over = entry.share.is_over();
        reorder(&mut self.alarms, key, &mut entry.alarm, turn.alarm.filter(|_| !is_over));
        let has_starved = turn.is_starved && !std::mem::replace(&mut entry.is_starved, true);
        if is_over {
            self.all.remove(&key);
        } else if turn.worked {
            self.stir(key);
        }
        has_starved
    }

    /// Each with the time at which its work is due, the earliest first.
    pub fn due(&self) -> impl Iterator<Item = (Instant, &Share)> {
        self.due.iter().map(|&(at, key)| (at, &self.all[&key].share))
    }

    pub fn used_by_others(&self, key: QueryKey) -> Size {
        self.used.minus(self.all.get(&key).map_or(Size::default(), |entry| entry.used))
    }

    /// Whether the next transaction has more room than at the last call, or has nothing in it.
    pub fn take_freed_room(&mut self) -> bool {
        std::mem::take(&mut self.has_freed_room) || self.used.bytes == 0
    }

    fn account(&mut self, key: QueryKey) {
        let Some(entry) = self.all.get_mut(&key) else { return };
        let (used, due) = (entry.share.used(), entry.share.commit_due());
        self.has_freed_room |= used.bytes < entry.used.bytes;
        self.used = self.used.minus(std::mem::replace(&mut entry.used, used)).plus(used);
        reorder(&mut self.due, key, &mut entry.due, due);
        match entry.share.has_immediate() {
            true => self.with_immediate.insert(key),
            false => self.with_immediate.remove(&key),
        };
    }
}

fn reorder(
    order: &mut BTreeSet<(Instant, QueryKey)>,
    key: QueryKey,
    known: &mut Option<Instant>,
    new: Option<Instant>,
) {
    std::mem::replace(known, new).into_iter().for_each(|old| _ = order.remove(&(old, key)));
    order.extend(new.map(|new| (new, key)));
}
