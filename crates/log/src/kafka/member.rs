//! A member of a consumer group. Its client only holds the membership, and never fetches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::admin::Admin;
use super::failure::{explain, is_unknown_topic};
use super::native::{Code, Failure, GroupConsumer, GroupEvent};
use super::settings::Role;
use super::writer::is_fenced;
use super::{KafkaSettings, REQUEST_TIMEOUT};
use crate::{Error, Member, Membership, Result, TopicPartition, Waker};

/// A member learns of a rebalance from a heartbeat's answer.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub(super) struct KafkaMember {
    membership: Membership,
    admin: Arc<Admin>,
    consumer: GroupConsumer,
}

impl KafkaMember {
    pub fn join(
        settings: &KafkaSettings,
        admin: &Arc<Admin>,
        membership: &Membership,
        waker: Waker,
    ) -> Result<KafkaMember> {
        check_topics_exist(admin, &membership.topics)?;
        let mut config = settings.config(Role::Group)?;
        config.native.set("group.id", &membership.group).set("group.instance.id", &membership.member_id);
        if config.native.get("heartbeat.interval.ms").is_none() {
            let interval = HEARTBEAT.min(settings.session_timeout()? / 3);
            config.native.set("heartbeat.interval.ms", interval.as_millis().max(1).to_string());
        }
        let consumer = GroupConsumer::join(&config, &membership.topics, waker)?;
        Ok(KafkaMember { membership: membership.clone(), admin: admin.clone(), consumer })
    }

    /// Fails unless the client will get over `failure` by itself.
    fn tolerate(&self, failure: Failure) -> Result<()> {
        let (Membership { group, member_id, topics }, client) = (&self.membership, self.consumer.client());
        let failure = match client.fatal_failure() {
            Some(fatal) if is_fenced(fatal.code) => return Err(Error::Fenced(member_id.clone())),
            Some(fatal) => fatal,
            None if is_unknown_topic(failure.code) => return check_topics_exist(&self.admin, topics),
            None if needs_an_operator(failure.code) => failure,
            None => {
                tracing::debug!(group, "{}", failure.text);
                return Ok(());
            }
        };
        Err(explain(client, format_args!("take part in group '{group}'"), failure))
    }
}

impl Member for KafkaMember {
    fn poll_assignment(&mut self) -> Result<Option<Vec<TopicPartition>>> {
        let mut latest = None;
        while let Some(event) = self.consumer.next_event(Duration::ZERO) {
            match event {
                GroupEvent::Assigned(partitions) => latest = Some(partitions),
                GroupEvent::Revoked => latest = Some(Vec::new()),
                GroupEvent::Failed(failure) => self.tolerate(failure)?,
            }
        }
        Ok(latest)
    }

    fn is_in_group(&self) -> bool {
        self.consumer.is_known_to_group()
    }

    /// Closing a static member leaves it in the group, but unsubscribing takes it out. A member cannot leave in the
    /// middle of a rebalance: if one outlasts the wait, the member is removed by the session timeout instead.
    fn leave(self: Box<Self>) -> Result<()> {
        let (consumer, deadline) = (&self.consumer, Instant::now() + REQUEST_TIMEOUT);
        let (mut joining, mut unsubscribed) = (!consumer.is_known_to_group(), false);
        while (joining || consumer.is_known_to_group()) && Instant::now() < deadline {
            if !joining && !std::mem::replace(&mut unsubscribed, true) {
                consumer.unsubscribe();
            }
            match consumer.next_event(Duration::from_millis(5)) {
                Some(GroupEvent::Failed(failure)) => self.tolerate(failure)?,
                Some(_) => joining = false,
                None => {}
            }
        }
        consumer.close(deadline);
        Ok(())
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
