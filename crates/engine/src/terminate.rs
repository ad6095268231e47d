//! The end of a service, on every server.

use freshet_plan::Origin;
use regex::Regex;

use crate::command::{Command, Effect};
use crate::proposal::Proposal;
use crate::{Engine, Error, Result};

impl Engine {
    /// Shuts every server down, and deletes the service's command topic, internal topics, groups and local state. Of the topics that
    /// its queries write, it deletes those that one of the regular expressions `delete_topics` matches whole.
    pub fn terminate_service(&self, delete_topics: &[String]) -> Result<()> {
        let compile = |pattern: &String| {
            let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
            whole.map_err(|error| Error::invalid(format!("deleteTopicList has a wrong pattern: {error}")))
        };
        let patterns = delete_topics.iter().map(compile).collect::<Result<Vec<_>>>()?;
        self.check_is_interactive()?;
        self.announce_end()?;
        self.shut_down();

        let service = self.service();
        for (id, instance) in &service.queries {
            let Some(query) = service.catalog.find_query(id) else { continue };
            // First, since it waits for the other servers to stop the query.
            self.log().delete_group(&instance.launch.name)?;
            for topic in self.0.runtime.internal_topics(&instance.launch.name, &query.plan)? {
                self.log().delete_topic(&topic.name)?;
            }
        }
        for connector in service.catalog.connectors() {
            crate::connectors::instance(connector, self.settings()).forget(self.log());
        }
        if let Some(topic) =
            self.settings().processing_log_topic().filter(|_| self.settings().processing_log.creates_topic)
        {
            self.log().delete_topic(&topic)?;
        }
        let servers = crate::cluster::servers_name(self.settings());
        self.log().delete_group(&servers)?;
        self.log().delete_topic(&servers)?;
        for source in service.catalog.sources().filter(|source| source.origin == Origin::Derived) {
            if patterns.iter().any(|pattern| pattern.is_match(&source.topic)) {
                self.log().delete_topic(&source.topic)?;
                crate::schemas::delete_subjects(self.formats(), source);
            }
        }
        self.0.runtime.services().remove_state(|_| true)?;
        // Last, so that after a failure a restarted server knows what is left to delete.
        Ok(self.log().delete_topic(&self.settings().command_topic())?)
    }

    fn announce_end(&self) -> Result<()> {
        let (commands, proposal) =
            (&mut *self.0.commands.lock(), Proposal::of(&[Command::marker(Effect::EndsService)])?);
        self.check_is_running()?;
        while !self.service().has_ended {
            let before = self.latest_service(commands)?;
            self.propose(commands, &proposal, &[], &before)?;
        }
        // Under the lock, so that this server does not take the news for another's, and exit before it has deleted.
        self.refuse_requests();
        Ok(())
    }
}
