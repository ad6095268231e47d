//! One seat in a consumer group, shared by the members of one process.
//!
//! With a seat for each, `range` would give a server with many workers every partition of a small topic.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use freshet_types::Offset;
use parking_lot::Mutex;

use super::admin::Admin;
use super::failure::{explain, is_passing, is_unknown_topic, retry};
use super::native::{Code, Failure, Generation, GroupEvent, Seat};
use super::settings::Role;
use super::writer::is_fenced;
use super::{KafkaSettings, PATIENCE, REQUEST_TIMEOUT, heartbeat};
use crate::{Error, Membership, Result, Team, TopicPartition, Waker};

#[derive(Default)]
pub(super) struct Teams(Mutex<HashMap<String, Weak<SharedSeat>>>);

pub(super) struct SharedSeat {
    id: String,
    group: String,
    topics: Vec<String>,
    admin: Arc<Admin>,
    heartbeat: Duration,
    /// By position in the team.
    wakers: Arc<Mutex<BTreeMap<usize, Waker>>>,
    state: Mutex<SeatState>,
}

struct SeatState {
    seat: Seat,
    share: Share,
    doubted_until: Option<Instant>,
    /// Why the seat is lost for good.
    failure: Option<Error>,
}

#[derive(Clone, Default)]
pub(super) struct Share {
    /// Counts the changes.
    pub number: u64,
    pub partitions: Vec<TopicPartition>,
    /// The generation that gave `partitions`. A later one would let a member commit partitions that it has lost.
    pub generation: Option<Arc<Generation>>,
}

impl Teams {
    /// The team's seat, which is taken now unless another of its members holds it.
    pub fn seat(
        &self,
        settings: &KafkaSettings,
        admin: &Arc<Admin>,
        membership: &Membership,
        team: &Team,
        waker: Waker,
    ) -> Result<Arc<SharedSeat>> {
        let mut teams = self.0.lock();
        teams.retain(|_, seat| seat.strong_count() > 0);
        let held = teams.get(&team.id).and_then(Weak::upgrade).filter(|seat| seat.state.lock().failure.is_none());
        let seat = held.map_or_else(|| SharedSeat::take(settings, admin, membership, &team.id, teams.len()), Ok)?;
        seat.wakers.lock().insert(team.position, waker);
        teams.insert(team.id.clone(), Arc::downgrade(&seat));
        Ok(seat)
    }
}

impl SharedSeat {
    pub fn take(
        settings: &KafkaSettings,
        admin: &Arc<Admin>,
        membership: &Membership,
        id: &str,
        other_seats: usize,
    ) -> Result<Arc<SharedSeat>> {
        let Membership { group, topics, .. } = membership.clone();
        check_topics_exist(admin, &topics)?;
        let mut config = settings.config(Role::Group)?;
        config.set("group.id", &group).set("group.instance.id", id);
        let heartbeat = heartbeat::interval(settings, other_seats)?;
        config.set("heartbeat.interval.ms", heartbeat.as_millis().to_string());
        let wakers = Arc::<Mutex<BTreeMap<usize, Waker>>>::default();
        let to_wake = wakers.clone();
        let seat = Seat::take(&config, &topics, Arc::new(move || to_wake.lock().values().for_each(|wake| wake())))?;
        let state = Mutex::new(SeatState { seat, share: Share::default(), doubted_until: None, failure: None });
        Ok(Arc::new(SharedSeat { id: id.to_owned(), group, topics, admin: admin.clone(), heartbeat, wakers, state }))
    }

    /// For a team of one.
    pub fn waking(self: Arc<Self>, waker: Waker) -> Arc<SharedSeat> {
        self.wakers.lock().insert(0, waker);
        self
    }

    /// The team's share, unless it is still the one with the number `known`.
    pub fn poll(&self, known: u64) -> Result<Option<Share>> {
        let state = &mut *self.state.lock();
        while state.failure.is_none()
            && let Some(event) = state.seat.next_event(Duration::ZERO)
        {
            let (partitions, generation) = match event {
                GroupEvent::Assigned(partitions, generation) => (partitions, Some(Arc::new(generation))),
                GroupEvent::Revoked => (Vec::new(), None),
                GroupEvent::Failed(failure) => {
                    state.failure = self.tolerate(&state.seat, failure).err();
                    continue;
                }
            };
            (state.share, state.doubted_until) =
                (Share { number: state.share.number + 1, partitions, generation }, None);
        }
        match &state.failure {
            Some(failure) => Err(failure.clone()),
            None if state.share.number == known => Ok(None),
            None => Ok(state.doubted_until.is_none_or(|until| Instant::now() >= until).then(|| state.share.clone())),
        }
    }

    pub fn committed(&self, partitions: &[TopicPartition]) -> Result<Vec<Option<Offset>>> {
        let client = self.state.lock().seat.client().clone();
        let offsets = if partitions.is_empty() {
            Ok(Vec::new())
        } else {
            retry(PATIENCE, is_passing, || client.own_offsets(partitions))
        };
        // Not through the seat's client, whose events the members are waiting for.
        offsets
            .map_err(|failure| self.admin.explain(format_args!("read the offsets of group '{}'", self.group), failure))
    }

    /// Keeps members from starting on a share whose commit was refused, until a heartbeat has told whether the
    /// group has moved on.
    pub fn doubt(&self, number: u64) {
        let mut state = self.state.lock();
        if state.share.number == number {
            state.doubted_until = Some(Instant::now() + self.heartbeat * 3 / 2);
        }
    }

    /// Closing a static member keeps its seat, but unsubscribing gives it up. A member cannot leave in the middle of a
    /// rebalance: if one outlasts the wait, the seat is freed by the session timeout instead.
    pub fn leave(self) -> Result<()> {
        let SeatState { seat, share, failure: None, .. } = &*self.state.lock() else { return Ok(()) };
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        let mut joining = share.generation.is_none() && !seat.is_known_to_group();
        let mut unsubscribed = false;
        while (joining || seat.is_known_to_group()) && Instant::now() < deadline {
            if !joining && !std::mem::replace(&mut unsubscribed, true) {
                seat.unsubscribe();
            }
            match seat.next_event(Duration::from_millis(5)) {
                Some(GroupEvent::Failed(failure)) => self.tolerate(seat, failure)?,
                Some(_) => joining = false,
                None => {}
            }
        }
        seat.close(deadline);
        Ok(())
    }

    /// Fails unless the client will get over `failure` by itself.
    fn tolerate(&self, seat: &Seat, failure: Failure) -> Result<()> {
        let (group, client) = (&self.group, seat.client());
        let failure = match client.fatal_failure() {
            Some(fatal) if is_fenced(fatal.code) => return Err(Error::Fenced(self.id.clone())),
            Some(fatal) => fatal,
            None if is_unknown_topic(failure.code) => return check_topics_exist(&self.admin, &self.topics),
            None if needs_an_operator(failure.code) => failure,
            None => {
                tracing::debug!(group, "{}", failure.text);
                return Ok(());
            }
        };
        Err(explain(client, format_args!("take part in group '{group}'"), failure))
    }
}

fn check_topics_exist(admin: &Admin, topics: &[String]) -> Result<()> {
    topics.iter().try_for_each(|topic| admin.describe_topic(topic)?.map(drop).ok_or(Error::UnknownTopic(topic.clone())))
}

fn needs_an_operator(code: Code) -> bool {
    matches!(
        code,
        Code::GroupAuthorizationFailed
            | Code::TopicAuthorizationFailed
            | Code::Authentication
            | Code::InvalidSessionTimeout
            | Code::InvalidGroupId
            | Code::InconsistentGroupProtocol
            | Code::GroupMaxSizeReached
    )
}
