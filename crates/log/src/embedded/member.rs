//! A member of a group.

use std::sync::Arc;

use parking_lot::Mutex;

use super::group::{Group, Subscription, Ticket};
use crate::{Member, Result, TopicPartition, Waker};

pub(super) struct EmbeddedMember {
    group: Arc<Mutex<Group>>,
    ticket: Ticket,
}

impl EmbeddedMember {
    pub fn join(group: Arc<Mutex<Group>>, member_id: &str, topics: Subscription, waker: Waker) -> EmbeddedMember {
        let ticket = group.lock().join(member_id, topics, waker);
        EmbeddedMember { group, ticket }
    }
}

impl Drop for EmbeddedMember {
    fn drop(&mut self) {
        self.group.lock().vacate(&self.ticket);
    }
}

impl Member for EmbeddedMember {
    fn poll_assignment(&mut self) -> Result<Option<Vec<TopicPartition>>> {
        self.group.lock().take_new_assignment(&self.ticket)
    }

    fn is_in_group(&self) -> bool {
        self.group.lock().holds_id(&self.ticket)
    }

    fn leave(self: Box<Self>) -> Result<()> {
        self.group.lock().leave(&self.ticket);
        Ok(())
    }
}
