//! Finishes what a crash has cut short: the deletions after a `DROP`, and the topics of a `CREATE` that was never stored.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use freshet_log::{Log, TopicInfo, TopicPartition};
use freshet_settings::{INTERNAL_PREFIX, Settings};
use freshet_types::{Offset, PartitionId};
use regex::Regex;

use crate::commands::{Command, Effect, Proposal, Service};
use crate::{Engine, Result};

const INTERVAL: Duration = Duration::from_secs(300);
/// Most topics that look abandoned belong to a statement that is about to be stored.
const SECOND_LOOK: Duration = Duration::from_secs(3);
/// A query with no topics leaves no sign that its group and checkpoints are still there. So the deletions of the last
/// few are simply done again.
const REPEATED: usize = 4;

/// A topic of a query or a connector. The first group is the name of its owner, which ends in a random tag.
static OWNED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^(.+?-[0-9a-f]{8})(?:-[0-9]{1,7}-[a-z]+(?:_[0-9]+)?)?$").expect("it is valid"));

#[derive(Default)]
struct Sweeper {
    /// How many of the service's ended queries have been seen to.
    ended: usize,
    /// The topics that looked abandoned in the last pass.
    suspects: BTreeSet<String>,
}

/// The turn of the thread that sweeps.
pub(crate) fn sweep() -> impl FnMut(&Engine) -> Option<Duration> {
    let mut sweeper = Sweeper::default();
    move |engine| {
        engine.check_is_running().ok()?;
        let outcome = sweeper.pass(engine);
        engine.check_is_running().ok()?;
        if let Err(error) = outcome {
            tracing::warn!("cannot delete the topics that earlier statements have left behind: {error}");
            sweeper.suspects.clear();
        }
        Some(if sweeper.suspects.is_empty() { INTERVAL } else { SECOND_LOOK })
    }
}

impl Sweeper {
    fn pass(&mut self, engine: &Engine) -> Result<()> {
        let (replica, topics) = (&engine.0.replica, engine.log().list_topics()?);
        let service = replica.catch_up()?;
        // With no commands, the command topic may have been lost, and be about to be restored.
        if service.degraded.is_some() || service.sequence.is_none() {
            return Ok(());
        }
        self.finish_drops(engine, &service, &topics)?;
        let abandoned = abandoned(engine, &service, &topics)?;
        let suspects = std::mem::take(&mut self.suspects);
        if abandoned.is_disjoint(&suspects) {
            self.suspects = abandoned;
            return Ok(());
        }
        // A statement is stored only if no command has come since it was planned. So after this command, one that has
        // made these topics is either in the service, or will be planned again, with another tag.
        let barrier = Proposal::of(&[Command::marker(Effect::AtOnce)])?;
        replica.write(|turn| turn.append(&barrier, &[]))?;
        let owners = owners_in_use(engine, &replica.snapshot());
        for topic in abandoned.iter().filter(|topic| owner_of(topic).is_some_and(|owner| !owners.contains(owner))) {
            tracing::info!("deleting topic {topic}, which was made for a statement that was never stored");
            engine.log().delete_topic(topic)?;
        }
        Ok(())
    }

    fn finish_drops(&mut self, engine: &Engine, service: &Service, topics: &[TopicInfo]) -> Result<()> {
        let (replica, ended) = (&engine.0.replica, &service.ended);
        let with_topics = BTreeSet::from_iter(topics.iter().filter_map(|topic| owner_of(&topic.name)));
        let repeated_from = self.ended.max(ended.queries.len().saturating_sub(REPEATED));
        for (number, (query, name)) in ended.queries.iter().enumerate() {
            engine.check_is_running()?;
            if number >= repeated_from || with_topics.contains(name.as_str()) {
                replica.reconciler.delete_query(name, query);
            }
        }
        self.ended = ended.queries.len();
        for (query, deployment) in
            service.deployed().filter(|(_, it)| it.launch.replaces.is_some() && service.predecessor(it).is_none())
        {
            let staging = engine.runtime().staging_topic(&deployment.launch.name, &query.plan);
            replica
                .reconciler
                .topics
                .delete_internal(staging.filter(|it| topics.iter().any(|left| left.name == it.name)).as_slice());
        }
        let journals = ended.connectors.iter().map(|connector| replica.reconciler.connectors.instance(connector));
        journals.filter(|gone| with_topics.contains(gone.journal.as_str())).for_each(|gone| gone.forget(engine.log()));
        for TopicInfo { name, .. } in topics.iter().filter(|topic| ended.topics.contains_key(&topic.name)) {
            // In a turn, which has every statement that may have taken the topic into use again.
            let deleted = replica.write(|turn| replica.reconciler.delete_dropped_topic(&turn.before, name).map(Some));
            deleted.unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        Ok(())
    }
}

fn owner_of(topic: &str) -> Option<&str> {
    Some(OWNED.captures(topic.starts_with(INTERNAL_PREFIX).then_some(topic)?)?.get(1)?.as_str())
}

fn owners_in_use(engine: &Engine, service: &Service) -> BTreeSet<String> {
    let launches = service.versions().map(|version| &version.deployment.launch);
    let launches = launches.chain(service.retired.iter().map(|(_, launch)| launch)).map(|launch| launch.name.clone());
    let connectors = &engine.0.replica.reconciler.connectors;
    launches.chain(service.catalog.connectors().map(|connector| connectors.instance(connector).journal)).collect()
}

/// The topics of owners that the service does not know, and that have never written to any. Others may hold the state of
/// a query that is missing from a restored backup.
fn abandoned(engine: &Engine, service: &Service, topics: &[TopicInfo]) -> Result<BTreeSet<String>> {
    let (mut kept, prefix) = (owners_in_use(engine, service), format!("{}-", engine.settings().internal_prefix()));
    let neighbours = neighbours(engine.settings(), topics);
    let is_ours = |name: &str| name.starts_with(&prefix) && !neighbours.iter().any(|other| name.starts_with(other));
    let owned = topics.iter().filter(|topic| is_ours(&topic.name));
    let owned = Vec::from_iter(owned.filter_map(|topic| Some((topic, owner_of(&topic.name)?))));
    for (topic, owner) in &owned {
        if !kept.contains(*owner) && !is_unwritten(engine.log(), topic)? {
            kept.insert((*owner).to_owned());
        }
    }
    Ok(owned.iter().filter(|(_, owner)| !kept.contains(*owner)).map(|(topic, _)| topic.name.clone()).collect())
}

/// What the topics of other services' queries begin with. That may be our own prefix: `shop-eu` extends `shop`, and a
/// headless service may have the id of an interactive one.
fn neighbours(settings: &Settings, topics: &[TopicInfo]) -> Vec<String> {
    let own = settings.command_topic();
    let others =
        topics.iter().map(|topic| &topic.name).filter(|name| **name != own && name.starts_with(INTERNAL_PREFIX));
    let prefixes =
        others.filter_map(|name| name.strip_suffix("_command_topic").or_else(|| name.strip_suffix("_configs")));
    prefixes.map(|prefix| format!("{prefix}-")).collect()
}

fn is_unwritten(log: &dyn Log, topic: &TopicInfo) -> Result<bool> {
    for number in 0..topic.partitions {
        match log.bounds(&TopicPartition::new(&topic.name, PartitionId(number))) {
            Ok(bounds) if bounds.end == Offset(0) => {}
            Ok(_) | Err(freshet_log::Error::UnknownTopic(_)) => return Ok(false),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use freshet_log::{NewTopic, Record};
    use freshet_runtime::{Node, Partitions, Services};
    use freshet_session::Session;
    use freshet_state::Database;

    use super::*;
    use crate::Error;

    const DECLARE: &str = "CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=2);";

    fn engine_after(script: &str) -> Engine {
        let engine = Engine::in_memory(Settings::default(), Partitions::All).unwrap();
        assert!(engine.execute(script, &mut Session::default()).is_ok());
        engine
    }

    fn sweep_twice(engine: &Engine) {
        let mut sweeper = Sweeper::default();
        (0..2).for_each(|_| sweeper.pass(engine).unwrap());
    }

    fn names(engine: &Engine) -> BTreeSet<String> {
        engine.log().list_topics().unwrap().into_iter().map(|topic| topic.name).collect()
    }

    #[test]
    fn only_our_own_unknown_and_unwritten_topics_are_deleted() {
        let engine = engine_after(&format!(
            "{DECLARE} CREATE TABLE t AS SELECT n, COUNT(*) FROM s GROUP BY n; CREATE TABLE u AS SELECT * FROM t;"
        ));
        let create =
            |name: &str| engine.log().create_topic(&NewTopic::new(format!("_freshet-default_-{name}"), 2)).unwrap();
        ["eu_command_topic", "eu-Q-0badcafe-0-changelog", "USED-0badcafe-0-repartition", "USED-0badcafe-1-changelog"]
            .into_iter()
            .for_each(create);
        let state = Record { key: Some(b"k"), ..Record::default() };
        engine.log().append("_freshet-default_-USED-0badcafe-1-changelog", &[(PartitionId(1), state)]).unwrap();
        let kept = names(&engine);
        ["Q-0badcafe-0-repartition", "Q-0badcafe-1-changelog", "connector-C-0badcafe"].into_iter().for_each(create);
        sweep_twice(&engine);
        assert_eq!(names(&engine), kept);
        engine.shut_down();
    }

    #[test]
    fn a_statement_whose_topics_were_swept_is_never_stored() {
        let first = engine_after(DECLARE);
        let (state, node) = (Database::in_memory().unwrap(), Node::new("second"));
        let (log, formats) = (first.runtime().services().log.clone(), first.formats().clone());
        let services = Services { log, state, formats, node, partitions: Partitions::All };
        let second = Engine::with_services(Settings::default(), services).unwrap();
        let topic = NewTopic::new("_freshet-default_-Q-0badcafe-0-changelog", 1);
        let stored = second.0.replica.write(|turn| {
            second.log().create_topic(&topic)?;
            sweep_twice(&first);
            assert!(!names(&first).contains(&topic.name));
            Ok::<_, Error>(Some(turn.append(&Proposal::of(&[Command::marker(Effect::AtOnce)])?, &[])?))
        });
        assert_eq!(stored, Ok(None));
        [first, second].iter().for_each(Engine::shut_down);
    }

    #[test]
    fn a_topic_that_is_created_again_after_its_drop_is_kept() {
        let engine = engine_after(&format!("{DECLARE} DROP STREAM s DELETE TOPIC;"));
        engine.log().create_topic(&NewTopic::new("s", 2)).unwrap();
        sweep_twice(&engine);
        assert!(names(&engine).contains("s"));
        engine.shut_down();
    }
}
