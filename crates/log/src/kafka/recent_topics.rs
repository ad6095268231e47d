//! What the broker last said that topics are. A worker opens thousands of inputs just after their tasks have asked.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::TopicIdentity;

const KEPT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct RecentTopics(HashMap<String, (TopicIdentity, Instant)>);

impl RecentTopics {
    /// `None` for a topic that is not there.
    pub fn note(&mut self, name: &str, identity: Option<TopicIdentity>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, (_, heard)| heard.elapsed() < KEPT);
        }
        match identity {
            Some(identity) => self.0.insert(name.to_owned(), (identity, Instant::now())),
            None => self.0.remove(name),
        };
    }

    pub fn get(&self, name: &str) -> Option<TopicIdentity> {
        self.0.get(name).filter(|(_, heard)| heard.elapsed() < KEPT).map(|&(identity, _)| identity)
    }
}
