//! `SHOW` and `DESCRIBE`.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_log::TopicPartition;
use freshet_plan::{Kind, Operation, PersistentQuery, QueryPlan, Source};
use freshet_runtime::{Cause, QueryState, RunningQuery};
use freshet_sql::{Ident, Show};
use freshet_types::{PartitionId, QueryId, Timestamp};

use crate::error::Refusal;
use crate::service::{Instance, Service};
use crate::settings::INTERNAL_PREFIX;
use crate::*;

impl Engine {
    pub(crate) fn show(&self, show: Show, session: &Session) -> Result<Reply> {
        let service = self.service();
        Ok(match show {
            Show::Streams { extended: false } => {
                Reply::Sources { kind: Kind::Stream, sources: sources(&service, Kind::Stream) }
            }
            Show::Tables { extended: false } => {
                Reply::Sources { kind: Kind::Table, sources: sources(&service, Kind::Table) }
            }
            Show::Streams { extended } => self.describe_all(Kind::Stream, extended)?,
            Show::Tables { extended } => self.describe_all(Kind::Table, extended)?,
            Show::Topics { all, extended } => {
                let mut topics = self.log().list_topics()?;
                topics.retain(|topic| all || !is_internal_topic(&topic.name));
                Reply::Topics { topics, members: extended.then(|| self.log().list_members()).transpose()? }
            }
            Show::Queries { extended } => {
                let describe = |query: &Arc<PersistentQuery>| describe_persistent(self, &service, query);
                let mut queries: Vec<_> = service.catalog.queries().map(describe).collect();
                queries.extend(self.0.push_queries.lock().iter().filter_map(|(id, query)| query.describe(id)));
                Reply::Queries { queries, extended }
            }
            Show::Functions => Reply::Functions(functions::all(&service.catalog)),
            Show::Properties => Reply::Properties(self.settings().list(&session.properties)),
            Show::Types => Reply::Types(service.catalog.types().clone()),
            Show::Variables => Reply::Variables(session.variables.clone()),
            Show::Connectors(kind) => self.show_connectors(kind)?,
            Show::ConnectorPlugins => self.show_connector_plugins(),
        })
    }

    /// With the size of their state. It asks no broker and no other server.
    pub fn persistent_queries(&self) -> Vec<QueryDescription> {
        let service = self.service();
        let measure = |query: &Arc<PersistentQuery>| {
            let mut description = describe_persistent(self, &service, query);
            let running = service.queries.get(&query.id).and_then(Instance::running);
            description.activity.state_bytes = running.map_or(0, |running| running.state_bytes());
            description
        };
        service.catalog.queries().map(measure).collect()
    }

    /// The queries that are joining their groups, restoring state or loading a global table here.
    pub fn starting_queries(&self) -> Vec<QueryId> {
        let service = self.service();
        let running = service.queries.values().filter_map(Instance::running);
        running.filter(|query| query.state() == QueryState::Starting).map(|query| query.id().clone()).collect()
    }

    pub(crate) fn describe_all(&self, kind: Kind, extended: bool) -> Result<Reply> {
        let service = self.service();
        let descriptions =
            sources(&service, kind).into_iter().map(|source| self.describe_source(&service, source, extended));
        descriptions.collect::<Result<_>>().map(Reply::Descriptions)
    }

    pub(crate) fn describe(&self, name: &Ident, extended: bool) -> Result<Reply, Refusal> {
        let service = self.service();
        Ok(Reply::Description(self.describe_source(&service, service.catalog.source(name)?.clone(), extended)?))
    }

    pub(crate) fn describe_source(
        &self,
        service: &Service,
        source: Arc<Source>,
        extended: bool,
    ) -> Result<SourceDescription> {
        let describe = |query: &Arc<PersistentQuery>| describe_persistent(self, service, query);
        let (mut writers, mut offsets, mut diagnosis) = (Vec::new(), Vec::new(), Vec::new());
        for query in service.catalog.writers_of(&source.name) {
            let description = describe(query);
            if let Some(Instance { launch, .. }) = service.queries.get(&query.id).filter(|_| extended) {
                offsets.push(self.offsets(query, &launch.name)?);
                let findings = self.diagnose(query, launch, &description);
                diagnosis.extend(findings.into_iter().map(|line| (query.id.clone(), line)));
            }
            writers.push(description);
        }
        Ok(SourceDescription {
            offsets,
            diagnosis,
            topic: if extended { self.log().describe_topic(&source.topic)? } else { None },
            readers: service.catalog.readers_of(&source.name).map(describe).collect(),
            writers,
            extended,
            source,
        })
    }

    fn offsets(&self, query: &PersistentQuery, group: &str) -> Result<GroupOffsets> {
        let mut topics = BTreeMap::new();
        // A joined global table is read outside the group.
        for step in &query.plan.steps {
            let Operation::Read { source, .. } = &step.operation else { continue };
            let count = self.log().describe_topic(&source.topic)?.map_or(0, |topic| topic.partitions);
            let partitions: Vec<_> =
                (0..count).map(|number| TopicPartition::new(&source.topic, PartitionId(number))).collect();
            // In this order, so that no position is beyond its end.
            let committed = self.log().committed(group, &partitions)?;
            let bounds = partitions.iter().map(|at| self.log().bounds(at)).collect::<Result<Vec<_>, _>>()?;
            topics.insert(source.topic.clone(), bounds.into_iter().zip(committed).collect());
        }
        Ok(GroupOffsets { group: group.to_owned(), topics })
    }
}

pub(crate) fn is_internal_topic(name: &str) -> bool {
    const PREFIXES: [&str; 3] = [INTERNAL_PREFIX, "_confluent", "__"];
    name == "_schemas" || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn sources(service: &Service, kind: Kind) -> Vec<Arc<Source>> {
    service.catalog.sources().filter(|source| source.kind == kind).cloned().collect()
}

pub(crate) fn describe_plan(id: QueryId, statement: &str, plan: &QueryPlan) -> QueryDescription {
    let is_persistent = !matches!(plan.result().operation, Operation::Deliver { .. });
    QueryDescription {
        id,
        statement: statement.to_owned(),
        is_persistent,
        status: None,
        sources: plan.sources().map(|source| source.name.clone()).collect(),
        targets: plan.targets().cloned().collect(),
        columns: plan.result().output.columns.clone(),
        plan: plan.to_string(),
        consumer_group: None,
        properties: BTreeMap::new(),
        activity: Activity::default(),
        hosts: Vec::new(),
    }
}

pub(crate) fn describe_persistent(engine: &Engine, service: &Service, query: &PersistentQuery) -> QueryDescription {
    let mut description = describe_plan(query.id.clone(), &query.statement, &query.plan);
    if let Some(instance) = service.queries.get(&query.id) {
        description.consumer_group = Some(instance.launch.name.clone());
        description.properties = instance.properties.clone();
        description.hosts = engine.hosts_of(query, instance);
        match &instance.running {
            Some(Ok(running)) => description.activity = activity(running),
            Some(Err(cause)) => {
                description.activity.failures.push(Failure { at: Timestamp::now(), message: cause.clone() })
            }
            None => {}
        }
    }
    let worst = description.hosts.iter().map(|host| host.status).max();
    QueryDescription { status: Some(worst.unwrap_or(QueryStatus::Error)), ..description }
}

fn activity(query: &RunningQuery) -> Activity {
    let (stats, (commits, commit_time)) = (query.stats(), query.stats().commits());
    Activity {
        examples: Cause::ALL.into_iter().filter_map(|cause| Some((cause, stats.example(cause)?))).collect(),
        latest_time: stats.latest_time(),
        commits,
        commit_time,
        restarts: stats.restarts(),
        state_bytes: 0,
        records_read: stats.records_read(),
        records_written: stats.records_written(),
        skipped: Cause::ALL.map(|cause| (cause, stats.count(cause))).into(),
        failures: stats.failures(),
    }
}
