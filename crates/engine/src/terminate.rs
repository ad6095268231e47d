//! The end of a service, on every server.

use freshet_plan::Origin;
use regex::Regex;

use crate::commands::{Command, Effect, Proposal, Version};
use crate::headless::check_is_interactive;
use crate::{Engine, Error, Result};

/// Shuts every server down, and deletes the service's command topic, internal topics, groups and local state.
/// Of the topics that its queries write, it deletes those that one of the regular expressions `delete_topics` matches
/// whole.
pub fn terminate_service(engine: &Engine, delete_topics: &[String]) -> Result<()> {
    let compile = |pattern: &String| {
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        whole.map_err(|error| Error::invalid(format!("deleteTopicList has a wrong pattern: {error}")))
    };
    let patterns = delete_topics.iter().map(compile).collect::<Result<Vec<_>>>()?;
    check_is_interactive(engine.settings())?;
    announce_end(engine)?;
    engine.shut_down();

    let service = engine.snapshot();
    // First, since it waits for the other servers to stop their queries.
    engine.log().delete_group(engine.runtime().group())?;
    for Version { query, deployment, is_silent, .. } in service.versions() {
        engine.log().delete_group(&deployment.launch.name)?;
        for topic in engine.0.replica.reconciler.topics_of(&deployment.launch.name, query, is_silent)? {
            engine.log().delete_topic(&topic.name)?;
        }
    }
    for connector in service.catalog.connectors() {
        engine.0.replica.reconciler.connectors.instance(connector).forget(engine.log());
    }
    if let Some(topic) =
        engine.settings().processing_log_topic().filter(|_| engine.settings().processing_log.creates_topic)
    {
        engine.log().delete_topic(&topic)?;
    }
    for topic in engine.runtime().service_topics().map(|topic| topic.name) {
        engine.log().delete_topic(&topic)?;
    }
    engine.log().delete_topic(&engine.settings().reports_topic())?;
    for source in service.catalog.sources().filter(|source| source.origin == Origin::Derived) {
        let may_delete = engine.settings().topics.check_write(&source.topic).is_ok();
        if may_delete && patterns.iter().any(|pattern| pattern.is_match(&source.topic)) {
            engine.log().delete_topic(&source.topic)?;
            crate::schemas::delete_subjects(engine.formats(), source);
        }
    }
    engine.runtime().services().remove_state(|_| true)?;
    // Last, so that after a failure a restarted server knows what is left to delete.
    Ok(engine.log().delete_topic(&engine.settings().command_topic())?)
}

fn announce_end(engine: &Engine) -> Result<()> {
    let proposal = Proposal::of(&[Command::marker(Effect::EndsService)])?;
    engine.check_is_running()?;
    let announced = engine.0.replica.write(|turn| {
        // Within the turn, so that this server does not take the news for another's, and exit before it has deleted.
        Ok(turn.append(&proposal, &[])?.map(|_| engine.0.shutdown.begin()))
    });
    // A service that has ended already is read-only, and what is left of it is still to be deleted.
    announced.or_else(|error| if engine.snapshot().has_ended { Ok(()) } else { Err(error) })
}
