//! Brings queries, connectors and topics in line with the service. Each step compares what is wanted with what there
//! is, so doing it again changes nothing.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use freshet_cluster::LocalQuery;
use freshet_log::{Edge, NewTopic, TopicPartition, offsets_at};
use freshet_plan::{Change, Operation, PersistentQuery, Source, Start};
use freshet_runtime::{QuerySpec, RunningQuery, Runtime};
use freshet_settings::Settings;
use freshet_types::{Offset, PartitionId, QueryId};

use crate::commands::{Deployment, Launch, Service, Version, stored_topic_id};
use crate::connectors::Connectors;
use crate::topics::Topics;
use crate::{Error, ErrorKind, Result, schemas};

pub(crate) struct Reconciler {
    settings: Arc<Settings>,
    pub topics: Topics,
    pub connectors: Connectors,
    pub runtime: Arc<Runtime>,
}

/// The service, and the queries that run here because of it. Readers hold one while the next is being built.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub service: Service,
    /// By the names of their launches. An error for one whose stored plan cannot run.
    started: BTreeMap<String, Result<Arc<RunningQuery>, String>>,
}

impl Reconciler {
    pub fn new(settings: Arc<Settings>, connectors: Connectors, runtime: Arc<Runtime>) -> Reconciler {
        let topics = Topics { log: runtime.services().log.clone(), settings: settings.clone() };
        Reconciler { settings, topics, connectors, runtime }
    }

    /// Stops what `service` has replaced or ended, and starts what it has added. Every server does this.
    pub fn converge(&self, now: &Snapshot, service: Service) -> Snapshot {
        let listed = service.versions().map(|it| (&it.query.id, &*it.deployment.launch.name, &it.query.plan));
        self.runtime.set_pipeline(listed, service.replacements());
        let wanted = BTreeMap::from_iter(service.versions().map(|it| (&it.deployment.launch.name, it.deployment)));
        let earlier = BTreeMap::from_iter(now.versions().map(|it| (&it.deployment.launch.name, it.deployment)));
        let (mut started, gone): (BTreeMap<_, _>, BTreeMap<_, _>) =
            now.started.clone().into_iter().partition(|(name, _)| wanted.get(name) == earlier.get(name));
        gone.values().flatten().for_each(|running| running.begin_to_stop());
        for running in gone.values().flatten() {
            running.stop();
            if !service.has_launch(running.name()) {
                self.remove_state(|name| name == running.name());
            }
        }
        if !service.has_ended {
            for version in service.versions() {
                started
                    .entry(version.deployment.launch.name.clone())
                    .and_modify(|kept| kept.iter().for_each(|running| running.set_paused(version.is_paused)))
                    .or_insert_with(|| self.start(&version));
            }
            self.connectors.follow(&service.catalog);
        }
        Snapshot { service, started }
    }

    fn start(&self, version: &Version) -> Result<Arc<RunningQuery>, String> {
        let &Version { query, deployment, is_paused, is_silent } = version;
        let Launch { name, start_offsets, .. } = deployment.launch.clone();
        let started =
            self.settings.for_request(&deployment.properties).map_err(|error| error.message).and_then(|settings| {
                let spec = QuerySpec {
                    id: query.id.clone(),
                    name,
                    plan: query.plan.clone(),
                    start_offsets,
                    tuning: settings.tuning,
                    skipped: deployment.skipped.clone(),
                    seeks: deployment.seeks.clone(),
                    is_silent,
                };
                self.runtime.start(spec, is_paused).map_err(|error| error.to_string())
            });
        started.map(Arc::new).inspect_err(|error| tracing::error!(query = ?query.id.0, "cannot start: {error}"))
    }

    /// Deletes what the commands since `before` have ended, and `dropped_topic` with its schemas. These are shared, so
    /// the server that appended the commands does this. If it cannot, a later sweep does.
    pub fn delete_unused(&self, before: &Service, after: &Service, dropped_topic: Option<&String>) -> Result<()> {
        for (query, name) in &after.ended.queries[before.ended.queries.len()..] {
            self.delete_query(name, query);
        }
        for (query, deployment) in
            after.deployed().filter(|(_, it)| before.predecessor(it).is_some() && after.predecessor(it).is_none())
        {
            self.topics.delete_internal(self.runtime.staging_topic(&deployment.launch.name, &query.plan).as_slice());
        }
        for gone in &after.ended.connectors[before.ended.connectors.len()..] {
            self.connectors.instance(gone).forget(&*self.topics.log);
        }
        let dropped = before.catalog.sources().filter(|source| after.catalog.find_source(&source.name).is_none());
        dropped
            .filter(|source| Some(&source.topic) == dropped_topic)
            .try_for_each(|source| self.delete_topic_of(source))
    }

    /// Deletes the group, the checkpoints and the topics of a query that has ended.
    pub fn delete_query(&self, name: &str, query: &PersistentQuery) {
        self.runtime.wait_until_stopped_everywhere(name);
        if let Err(error) = self.topics.log.delete_group(name) {
            tracing::info!("the group of an ended query is left for Kafka to expire: {error}");
        }
        if let Err(error) = self.runtime.delete_checkpoints(name, &query.plan) {
            tracing::warn!("the checkpoints of an ended query are left behind: {error}");
        }
        // Last, since they show a sweep that something is left.
        self.topics.delete_internal(&self.topics_of(name, query, true).unwrap_or_default());
    }

    /// Deletes `topic` if it is still the very one that a `DROP` meant.
    pub fn delete_dropped_topic(&self, service: &Service, topic: &str) -> Result<()> {
        match (service.ended.topics.get(topic), stored_topic_id(&*self.topics.log, topic)?) {
            (Some((meant, source)), Some(id)) if *meant == id => self.delete_topic_of(source),
            _ => Ok(()),
        }
    }

    fn delete_topic_of(&self, source: &Source) -> Result<()> {
        schemas::delete_subjects(&self.runtime.services().formats, source);
        self.topics.log.delete_topic(&source.topic).map_err(|error| {
            let message = format!("the source was dropped, but its topic is still there, until a later try: {error}");
            Error::new(ErrorKind::Internal, message)
        })
    }

    /// Creates those that are missing, for every query and connector of `service`.
    pub fn create_internal_topics(&self, service: &Service) -> Result<()> {
        Ok(self.topics.create_internal(&self.internal_topics(service))?)
    }

    /// Gives those that exist the settings that they need.
    pub fn repair_internal_topics(&self, service: &Service) {
        if let Err(error) = self.topics.repair_internal(&self.internal_topics(service)) {
            tracing::warn!("the internal topics are used unchecked: {error}");
        }
    }

    /// A query whose plan cannot run has none, and says why when it is started.
    fn internal_topics(&self, service: &Service) -> Vec<NewTopic> {
        let running = service.versions().map(|it| (it.query, &it.deployment.launch, it.is_silent));
        let queries = running.chain(service.retired.iter().map(|(query, launch)| (query, launch, false)));
        let of_queries = queries.flat_map(|(query, launch, is_silent)| self.topics_of(&launch.name, query, is_silent));
        let journals = service.catalog.connectors().map(|one| self.connectors.instance(one).journal_topic());
        of_queries.flatten().chain(journals).collect()
    }

    /// The internal topics of one version.
    pub fn topics_of(&self, name: &str, query: &PersistentQuery, is_silent: bool) -> Result<Vec<NewTopic>> {
        let mut topics = self.runtime.internal_topics(name, &query.plan)?;
        topics.extend(self.runtime.staging_topic(name, &query.plan).filter(|_| is_silent));
        Ok(topics)
    }

    /// Deletes state left by push queries, and by queries that ended while this server was down.
    pub fn remove_orphaned_state(&self, service: &Service) {
        if service.degraded.is_none() {
            self.remove_state(|name| !service.has_launch(name) && !self.runtime.holds_global_table(name));
        }
    }

    fn remove_state(&self, remove: impl Fn(&str) -> bool) {
        if let Err(error) = self.runtime.services().remove_state(remove) {
            tracing::warn!("cannot delete the state of an ended query: {error}");
        }
    }

    /// Fixes where a new query starts, and the name of its group and topics.
    pub fn launch(&self, query: &PersistentQuery) -> Result<Launch> {
        let (mut start_offsets, mut beginnings) = (BTreeMap::new(), BTreeMap::new());
        for step in &query.plan.steps {
            match &step.operation {
                Operation::Read { source, start: Start::Latest } => {
                    let (log, partitions) = (&*self.topics.log, step.output.partitions);
                    let end = |number| log.bounds(&TopicPartition::new(&source.topic, PartitionId(number)));
                    let offsets = match query.plan.start_time {
                        Some(time) => offsets_at(log, &source.topic, partitions, time),
                        None => (0..partitions).map(|number| end(number).map(|bounds| bounds.stable_end)).collect(),
                    };
                    start_offsets.insert(source.topic.clone(), offsets?);
                }
                Operation::Read { source, .. } => {
                    // The statement may be about to create the topic. Without these, a backfill only asks for more.
                    let starts = self.topics.log.edges(&source.topic, step.output.partitions, Edge::Start);
                    beginnings.insert(source.topic.clone(), starts.unwrap_or_default());
                }
                _ => {}
            }
        }
        start_offsets.retain(|topic, _| !beginnings.contains_key(topic));
        beginnings.retain(|_, offsets| offsets.iter().any(|&offset| offset > Offset(0)));
        // The tag keeps a query clear of whatever an earlier one with its id has left behind.
        Ok(Launch { name: self.launch_stem(&query.id) + &random_tag(), start_offsets, beginnings, replaces: None })
    }

    /// The name of a launch, up to its tag.
    pub fn launch_stem(&self, id: &QueryId) -> String {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let id: String = id.0.chars().map(|c| if is_legal(c) { c } else { '_' }).take(100).collect();
        format!("{}-{id}-", self.settings.internal_prefix())
    }

    /// The internal topic of the connector that `change` creates, if it creates one.
    pub fn journal(&self, change: &Change) -> Option<NewTopic> {
        let Change::PutConnector(connector) = change else { return None };
        Some(self.connectors.instance(connector).journal_topic())
    }
}

pub(crate) fn random_tag() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..8].to_owned()
}

impl Snapshot {
    /// With nothing started.
    pub fn idle(service: Service) -> Snapshot {
        Snapshot { service, started: BTreeMap::new() }
    }

    pub fn running(&self, id: &QueryId) -> Option<&Arc<RunningQuery>> {
        self.started.get(&self.queries.get(id)?.launch.name)?.as_ref().ok()
    }

    /// Those of the catalog.
    pub fn all_running(&self) -> impl Iterator<Item = &Arc<RunningQuery>> {
        self.queries.keys().filter_map(|id| self.running(id))
    }

    pub fn local<'s>(&'s self, query: &'s PersistentQuery) -> Option<LocalQuery<'s>> {
        Some(self.local_version(query, self.queries.get(&query.id)?))
    }

    pub fn local_version<'s>(&'s self, query: &'s PersistentQuery, deployment: &'s Deployment) -> LocalQuery<'s> {
        let group = &deployment.launch.name;
        LocalQuery { query, group, started: self.started.get(group) }
    }

    /// Every version of each query.
    pub fn all_local(&self) -> Vec<LocalQuery<'_>> {
        self.versions().map(|version| self.local_version(version.query, version.deployment)).collect()
    }
}

impl Deref for Snapshot {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

#[cfg(test)]
mod tests {
    use freshet_session::Session;

    use super::*;
    use crate::{Engine, Partitions};

    #[test]
    fn only_a_query_that_was_replaced_is_started_again() {
        let engine = Engine::in_memory(Settings::default(), Partitions::All).unwrap();
        let run = |script: &str| assert!(engine.execute(script, &mut Session::default()).is_ok(), "{script}");
        let kept = |a: &Snapshot, b: &Snapshot| {
            Vec::from_iter(a.all_running().zip(b.all_running()).map(|(a, b)| Arc::ptr_eq(a, b)))
        };
        run("CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=1);
             CREATE STREAM a AS SELECT * FROM s; CREATE STREAM b AS SELECT * FROM s;");
        let first = engine.snapshot();
        let again = engine.0.replica.reconciler.converge(&first, first.service.clone());
        assert_eq!(kept(&first, &again), [true, true]);

        run("CREATE OR REPLACE STREAM b AS SELECT * FROM s WHERE n > 0;");
        assert_eq!(kept(&first, &engine.snapshot()), [true, false]);
        engine.shut_down();
    }
}
