//! One consumer in a consumer group, shared by the members of one process.
//!
//! With a consumer for each, `range` would give a server with many workers every partition of a small topic.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use freshet_types::Offset;
use parking_lot::Mutex;

use super::admin::Admin;
use super::failure::{explain, is_passing, is_unknown_topic, retry};
use super::native::{Code, Failure, Generation, GroupConsumer, GroupEvent};
use super::settings::Role;
use super::writer::is_fenced;
use super::{KafkaSettings, PATIENCE, REQUEST_TIMEOUT, heartbeat};
use crate::{Error, Membership, Result, Team, TopicPartition, Waker};

#[derive(Default)]
pub(super) struct Teams(Mutex<HashMap<String, Weak<SharedConsumer>>>);

pub(super) struct SharedConsumer {
    id: String,
    group: String,
    topics: Vec<String>,
    admin: Arc<Admin>,
    heartbeat: Duration,
    /// By position in the team.
    wakers: Arc<Mutex<BTreeMap<usize, Waker>>>,
    state: Mutex<ConsumerState>,
}

struct ConsumerState {
    consumer: GroupConsumer,
    assignment: Assignment,
    doubted_until: Option<Instant>,
    /// Why the consumer is lost for good.
    failure: Option<Error>,
}

#[derive(Clone, Default)]
pub(super) struct Assignment {
    /// Counts the changes.
    pub number: u64,
    pub partitions: Vec<TopicPartition>,
    /// The generation that gave `partitions`. A later one would let a member commit partitions that it has lost.
    pub generation: Option<Arc<Generation>>,
}

impl Teams {
    /// The team's consumer, which is made now unless another of its members holds it.
    pub fn consumer(
        &self,
        settings: &KafkaSettings,
        admin: &Arc<Admin>,
        membership: &Membership,
        team: &Team,
        waker: Waker,
    ) -> Result<Arc<SharedConsumer>> {
        let mut teams = self.0.lock();
        teams.retain(|_, consumer| consumer.strong_count() > 0);
        let held =
            teams.get(&team.id).and_then(Weak::upgrade).filter(|consumer| consumer.state.lock().failure.is_none());
        let consumer =
            held.map_or_else(|| SharedConsumer::join(settings, admin, membership, &team.id, teams.len()), Ok)?;
        consumer.wakers.lock().insert(team.position, waker);
        teams.insert(team.id.clone(), Arc::downgrade(&consumer));
        Ok(consumer)
    }
}

impl SharedConsumer {
    pub fn join(
        settings: &KafkaSettings,
        admin: &Arc<Admin>,
        membership: &Membership,
        id: &str,
        other_consumers: usize,
    ) -> Result<Arc<SharedConsumer>> {
        let Membership { group, topics, .. } = membership.clone();
        check_topics_exist(admin, &topics)?;
        let mut config = settings.config(Role::Group)?;
        config.native.set("group.id", &group).set("group.instance.id", id);
        let heartbeat = heartbeat::interval(settings, other_consumers)?;
        config.native.set("heartbeat.interval.ms", heartbeat.as_millis().to_string());
        let wakers = Arc::<Mutex<BTreeMap<usize, Waker>>>::default();
        let to_wake = wakers.clone();
        let consumer =
            GroupConsumer::join(&config, &topics, Arc::new(move || to_wake.lock().values().for_each(|wake| wake())))?;
        let state = Mutex::new(ConsumerState {
            consumer,
            assignment: Assignment::default(),
            doubted_until: None,
            failure: None,
        });
        Ok(Arc::new(SharedConsumer {
            id: id.to_owned(),
            group,
            topics,
            admin: admin.clone(),
            heartbeat,
            wakers,
            state,
        }))
    }

    /// For a team of one.
    pub fn waking(self: Arc<Self>, waker: Waker) -> Arc<SharedConsumer> {
        self.wakers.lock().insert(0, waker);
        self
    }

    /// The team's assignment, unless it is still the one with the number `known`.
    pub fn poll(&self, known: u64) -> Result<Option<Assignment>> {
        let state = &mut *self.state.lock();
        while state.failure.is_none()
            && let Some(event) = state.consumer.next_event(Duration::ZERO)
        {
            let (partitions, generation) = match event {
                GroupEvent::Assigned(partitions, generation) => (partitions, Some(Arc::new(generation))),
                GroupEvent::Revoked => (Vec::new(), None),
                GroupEvent::Failed(failure) => {
                    state.failure = self.tolerate(&state.consumer, failure).err();
                    continue;
                }
            };
            (state.assignment, state.doubted_until) =
                (Assignment { number: state.assignment.number + 1, partitions, generation }, None);
        }
        match &state.failure {
            Some(failure) => Err(failure.clone()),
            None if state.assignment.number == known => Ok(None),
            None => {
                Ok(state.doubted_until.is_none_or(|until| Instant::now() >= until).then(|| state.assignment.clone()))
            }
        }
    }

    pub fn committed(&self, partitions: &[TopicPartition]) -> Result<Vec<Option<Offset>>> {
        let client = self.state.lock().consumer.client().clone();
        let offsets = if partitions.is_empty() {
            Ok(Vec::new())
        } else {
            retry(PATIENCE, is_passing, || client.own_offsets(partitions))
        };
        // Not through the consumer's client, whose events the members are waiting for.
        offsets
            .map_err(|failure| self.admin.explain(format_args!("read the offsets of group '{}'", self.group), failure))
    }

    /// Keeps members from starting on an assignment whose commit was refused, until a heartbeat has told whether the
    /// group has moved on.
    pub fn doubt(&self, number: u64) {
        let mut state = self.state.lock();
        if state.assignment.number == number {
            state.doubted_until = Some(Instant::now() + self.heartbeat * 3 / 2);
        }
    }

    /// Closing a static member leaves it in the group, but unsubscribing takes it out. A member cannot leave in the middle of a
    /// rebalance: if one outlasts the wait, the consumer is removed by the session timeout instead.
    pub fn leave(self) -> Result<()> {
        let ConsumerState { consumer, assignment, failure: None, .. } = &*self.state.lock() else { return Ok(()) };
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        let mut joining = assignment.generation.is_none() && !consumer.is_known_to_group();
        let mut unsubscribed = false;
        while (joining || consumer.is_known_to_group()) && Instant::now() < deadline {
            if !joining && !std::mem::replace(&mut unsubscribed, true) {
                consumer.unsubscribe();
            }
            match consumer.next_event(Duration::from_millis(5)) {
                Some(GroupEvent::Failed(failure)) => self.tolerate(consumer, failure)?,
                Some(_) => joining = false,
                None => {}
            }
        }
        consumer.close(deadline);
        Ok(())
    }

    /// Fails unless the client will get over `failure` by itself.
    fn tolerate(&self, consumer: &GroupConsumer, failure: Failure) -> Result<()> {
        let (group, client) = (&self.group, consumer.client());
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
