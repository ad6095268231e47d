//! What goes wrong. Each fault strikes when a server makes a request, and so in the middle of its work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_log::TopicPartition;
use freshet_simulation::{Fate, Request};
use freshet_types::PartitionId;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::chain::{SMALL_LIMIT, WIDE};
use crate::server::{Connection, PREFIX};
use crate::world::World;

/// Longer than a session, and than a transaction's timeout.
const LONGEST: Duration = Duration::from_secs(20);
const MOST_SLOW_CALLS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    LostRequest,
    LostReply,
    LateRequest,
    /// One thread waits, and the rest of its server goes on.
    SlowWrite,
    /// The whole process stands still.
    Pause,
    CutOff,
    LaggingFetches,
    /// Of one partition of a user's topic, while the others are read.
    StalledFetches,
    Crash,
    WipedState,
    Restart,
    FullDisk,
    NoLeader,
    Compaction,
    ExpiredOffsets,
    ChangedRecordLimit,
}

impl Fault {
    /// With how often each strikes.
    pub const ALL: [(Fault, u32); 16] = [
        (Fault::LostRequest, 4),
        (Fault::LostReply, 4),
        (Fault::LateRequest, 4),
        (Fault::SlowWrite, 4),
        (Fault::Pause, 4),
        (Fault::CutOff, 2),
        (Fault::LaggingFetches, 3),
        (Fault::StalledFetches, 3),
        (Fault::Crash, 2),
        (Fault::WipedState, 1),
        (Fault::Restart, 1),
        (Fault::FullDisk, 1),
        (Fault::NoLeader, 1),
        (Fault::Compaction, 1),
        (Fault::ExpiredOffsets, 1),
        (Fault::ChangedRecordLimit, 1),
    ];
}

pub type Tally = BTreeMap<Fault, usize>;

#[derive(Default)]
pub struct Weather {
    /// That a request brings a fault.
    pub chance: f64,
    pub tally: Tally,
    slow_calls: usize,
}

impl World {
    pub fn maybe_strike(self: &Arc<Self>, at: &Connection, request: Request) -> Fate {
        // Most requests only ask something.
        let chance = self.weather.lock().chance * if request == Request::Other { 0.5 } else { 1.0 };
        if !self.random().random_bool(chance) {
            return Fate::Answered;
        }
        let (fault, _) = *Fault::ALL.choose_weighted(&mut *self.random(), |&(_, weight)| weight).unwrap();
        let fate = self.strike(fault, at, request);
        *self.weather.lock().tally.entry(fault).or_default() += usize::from(fate.is_some());
        fate.unwrap_or(Fate::Answered)
    }

    /// `None` if the fault cannot happen here.
    fn strike(self: &Arc<Self>, fault: Fault, at: &Connection, request: Request) -> Option<Fate> {
        let (duration, slot, coin) = (self.some_time(LONGEST), at.slot, self.random().random_bool(0.5));
        let until = Some(self.clock.now() + duration);
        if std::env::var_os("RUST_LOG").is_some() {
            eprintln!("{:?}: {fault:?} for {duration:.1?} at {request:?} of server {slot}", self.clock.wall_time());
        }
        match fault {
            Fault::LostRequest if request == Request::Produce => {
                return Some(Fate::PartlyLost(self.random().random_range(0..100)));
            }
            Fault::LostRequest => return Some(Fate::RequestLost),
            Fault::LostReply => return Some(Fate::ReplyLost),
            Fault::LateRequest => return Some(Fate::Late(duration)),
            // During any other request the runtime may hold a lock.
            Fault::SlowWrite if !matches!(request, Request::Produce | Request::Commit) => return None,
            Fault::SlowWrite | Fault::Pause => self.wait_in_call(at, duration, fault == Fault::Pause)?,
            Fault::CutOff | Fault::LaggingFetches => {
                let health = &mut *at.health.lock();
                let end = if fault == Fault::CutOff { &mut health.cut_off_until } else { &mut health.lagging_until };
                *end = until.max(*end);
                self.after(duration, |world| world.kafka.wake_readers());
            }
            Fault::Crash | Fault::WipedState => {
                self.slots[slot].lock().wipe = (fault == Fault::WipedState).then_some(coin);
                // Either before the request, or before its reply.
                if coin {
                    at.health.lock().is_dead = true;
                } else {
                    let server = self.server(slot)?;
                    self.after(Duration::ZERO, move |_| server.connection.health.lock().is_dead = true);
                    return Some(Fate::ReplyLost);
                }
            }
            Fault::Restart => self.after(Duration::ZERO, move |world| world.begin_shutdown(slot)),
            Fault::FullDisk => {
                let state = self.slots[slot].lock().disk.state.clone();
                self.after(Duration::ZERO, {
                    let state = state.clone();
                    move |_| state.simulate_full_disk(true)
                });
                self.after(duration, move |_| state.simulate_full_disk(false));
            }
            Fault::NoLeader => {
                let topic = self.log.list_topics().unwrap().choose(&mut *self.random())?.clone();
                let partition = PartitionId(self.random().random_range(0..topic.partitions));
                self.kafka.remove_leader(&TopicPartition::new(topic.name, partition), duration);
            }
            Fault::StalledFetches => {
                let topics = self.log.list_topics().unwrap().into_iter().filter(|it| !it.name.starts_with(PREFIX));
                let topic = Vec::from_iter(topics).choose(&mut *self.random())?.clone();
                let partition = PartitionId(self.random().random_range(0..topic.partitions));
                self.kafka.stall_fetches(TopicPartition::new(topic.name, partition), duration);
            }
            Fault::Compaction => {
                let own = self.log.list_topics().unwrap().into_iter().filter(|topic| topic.name.starts_with(PREFIX));
                let policy = |name: &str| self.log.topic_settings(name).unwrap().remove("cleanup.policy");
                own.filter(|it| policy(&it.name).is_some_and(|it| it.contains("compact")))
                    .for_each(|it| self.kafka.compact(&it.name));
            }
            Fault::ExpiredOffsets => self.queries.iter().for_each(|query| self.log.delete_group(&query.name).unwrap()),
            Fault::ChangedRecordLimit => {
                let limit = if coin { SMALL_LIMIT } else { 1_000_000 };
                self.log
                    .change_topic_settings(WIDE, &[("max.message.bytes".into(), limit.to_string())].into())
                    .unwrap();
            }
        }
        Some(Fate::Answered)
    }

    fn wait_in_call(self: &Arc<Self>, at: &Connection, duration: Duration, is_pause: bool) -> Option<()> {
        if self.weather.lock().slow_calls >= MOST_SLOW_CALLS {
            return None;
        }
        let count = |change: isize| {
            let (weather, health) = (&mut *self.weather.lock(), &mut *at.health.lock());
            let counters =
                [&mut weather.slow_calls, &mut health.calls].into_iter().chain(is_pause.then_some(&mut health.pauses));
            counters.for_each(|counter| *counter = counter.strict_add_signed(change));
        };
        count(1);
        self.run_for(duration);
        count(-1);
        Some(())
    }

    fn begin_shutdown(&self, slot: usize) {
        if let Some(server) = self.server(slot).filter(|server| server.health().pauses == 0) {
            server.connection.health.lock().is_shutting_down = true;
            server.queries.lock().iter().for_each(|query| query.begin_to_stop());
        }
    }
}
