//! `SHOW`, `DESCRIBE` and `EXPLAIN`.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_cluster::QueryStatus;
use freshet_log::{MemberInfo, TopicPartition};
use freshet_plan::{Kind, Operation, PersistentQuery, QueryPlan, Source};
use freshet_runtime::{Cause, Failure, Role, RunningQuery};
use freshet_session::Session;
use freshet_sql::{Ident, Show, Statement};
use freshet_types::{PartitionId, QueryId, Timestamp};

use super::diagnosis::{diagnose, diagnose_records};
use super::sample::Samples;
use crate::Backfill;
use crate::commands::Deployment;
use crate::commands::Service;
use crate::{Activity, Function, GroupOffsets, Inspector, QueryDescription, Refusal, Reply, Result, SourceDescription};

impl Inspector<'_> {
    pub(crate) fn show(&self, show: Show, session: &Session) -> Result<Reply> {
        Ok(match show {
            Show::Streams { extended: false } => {
                Reply::Sources { kind: Kind::Stream, sources: sources(&self.service, Kind::Stream) }
            }
            Show::Tables { extended: false } => {
                Reply::Sources { kind: Kind::Table, sources: sources(&self.service, Kind::Table) }
            }
            Show::Streams { extended } => self.describe_all(Kind::Stream, extended)?,
            Show::Tables { extended } => self.describe_all(Kind::Table, extended)?,
            Show::Topics { all, extended } => {
                let mut topics = self.log().list_topics()?;
                topics.retain(|topic| all || !self.settings.topics.is_internal(&topic.name));
                Reply::Topics { topics, members: extended.then(|| self.consumers()).transpose()? }
            }
            Show::Queries { extended } => {
                let describe = |query: &Arc<PersistentQuery>| self.describe_persistent(query);
                let mut queries: Vec<_> = self.service.catalog.queries().map(describe).collect();
                queries.extend(self.push_queries.describe(|_| true));
                Reply::Queries { queries, extended }
            }
            Show::Functions => Reply::Functions(Function::all(&self.service.catalog)),
            Show::Properties => Reply::Properties(self.settings.list(&session.properties)),
            Show::Types => Reply::Types(self.service.catalog.types().clone()),
            Show::Variables => Reply::Variables(without_secrets(&session.variables)),
            Show::Connectors(kind) => self.connectors.show(kind, &self.service.catalog)?,
            Show::ConnectorPlugins => self.connectors.show_plugins(),
        })
    }

    /// The group of a query has no members, so each server that runs the query counts as one.
    fn consumers(&self) -> Result<Vec<MemberInfo>> {
        let mut members = self.log().list_members()?;
        for host in self.service.catalog.queries().flat_map(|query| self.hosts(query)) {
            let active = host.tasks.iter().filter(|(task, _)| task.role == Role::Active);
            let read =
                active.flat_map(|(task, topics)| topics.iter().map(|it| TopicPartition::new(it, task.partition)));
            members.push(MemberInfo { partitions: read.collect(), group: host.group, member_id: host.host });
        }
        Ok(members)
    }

    /// With the size of their state. It asks no broker and no other server.
    pub fn persistent_queries(&self) -> Vec<QueryDescription> {
        let measure = |query: &Arc<PersistentQuery>| {
            let mut description = self.describe_persistent(query);
            let running = self.service.running(&query.id);
            description.activity.state_bytes = running.map_or(0, |running| running.state_bytes());
            description
        };
        self.service.catalog.queries().map(measure).collect()
    }

    pub(crate) fn describe_all(&self, kind: Kind, extended: bool) -> Result<Reply> {
        let descriptions =
            sources(&self.service, kind).into_iter().map(|source| self.describe_source(source, extended));
        descriptions.collect::<Result<_>>().map(Reply::Descriptions)
    }

    pub(crate) fn describe(&self, name: &Ident, extended: bool) -> Result<Reply, Refusal> {
        let mut description = self.describe_source(self.service.catalog.source(name)?.clone(), extended)?;
        // Topics are sampled only for one name, since a list of all sources would read every topic.
        let mut samples = Samples::new(self.runtime.services());
        for writer in description.writers.iter().filter(|_| extended) {
            let Some(query) = self.service.catalog.find_query(&writer.id) else { continue };
            let findings = diagnose_records(&query.plan, &writer.hosts, &mut samples);
            description.diagnosis.extend(findings.into_iter().map(|line| (query.id.clone(), line)));
        }
        Ok(Reply::Description(description))
    }

    fn describe_source(&self, source: Arc<Source>, extended: bool) -> Result<SourceDescription> {
        let describe = |query: &Arc<PersistentQuery>| self.describe_persistent(query);
        let (mut writers, mut offsets, mut diagnosis) = (Vec::new(), Vec::new(), Vec::new());
        for query in self.service.catalog.writers_of(&source.name) {
            let description = describe(query);
            if let Some(deployment) = self.service.queries.get(&query.id).filter(|_| extended) {
                offsets.push(self.offsets(query, &deployment.launch.name)?);
                let findings = diagnose(query, &deployment.launch, &description);
                diagnosis.extend(findings.into_iter().map(|line| (query.id.clone(), line)));
            }
            writers.push(description);
        }
        Ok(SourceDescription {
            offsets,
            diagnosis,
            topic: if extended { self.log().describe_topic(&source.topic)? } else { None },
            readers: self.service.catalog.readers_of(&source.name).map(describe).collect(),
            writers,
            extended,
            source,
        })
    }

    pub(crate) fn describe_connector(&self, name: &Ident) -> Result<Reply, Refusal> {
        let (connector, topics) = self.connectors.describe(name, &self.service.catalog)?;
        let sources = self.service.catalog.sources().filter(|source| topics.contains(&source.topic));
        let sources = sources.map(|source| self.describe_source(source.clone(), false)).collect::<Result<_>>()?;
        Ok(Reply::Connector { connector, topics, sources })
    }

    fn describe_persistent(&self, query: &PersistentQuery) -> QueryDescription {
        let mut description = describe_plan(query.id.clone(), &query.statement, &query.plan);
        if let Some(deployment) = self.service.queries.get(&query.id) {
            description.consumer_group = Some(deployment.launch.name.clone());
            description.properties = without_secrets(&deployment.properties);
            description.hosts = self.hosts(query);
            description.backfill = self.backfill(query, deployment).map(Box::new);
            match self.service.local(query).and_then(|local| local.started) {
                Some(Ok(running)) => description.activity = activity(running),
                Some(Err(cause)) => description.activity.failures.push(Failure {
                    at: Timestamp::now(),
                    message: cause.clone(),
                    record: None,
                }),
                None => {}
            }
        }
        let worst = description.hosts.iter().map(|host| host.status).max();
        QueryDescription { status: Some(worst.unwrap_or(QueryStatus::Error)), ..description }
    }

    fn backfill(&self, query: &PersistentQuery, deployment: &Deployment) -> Option<Backfill> {
        let service = &self.service;
        let next = service.next_version(&query.id).map(|(next, deployment)| (&**next, deployment));
        let outgoing = service.predecessor(deployment).map(|(old, deployment)| (&**old, deployment));
        let ((new, deployment), other) = (next.unwrap_or((query, deployment)), next.or(outgoing)?);
        let hosts = self.cluster.hosts_of(service.local_version(other.0, other.1));
        let failed = hosts.into_iter().find(|host| host.failure.is_some());
        let (failure, stopped_at) =
            failed.map_or((None, None), |host| (host.failure, host.stopped_at.map(|it| it.place)));
        let (statement, progress) = (new.statement.clone(), self.runtime.backfill_progress(&deployment.launch.name));
        Some(Backfill { statement, progress, is_swapping: next.is_none(), failure, stopped_at })
    }

    pub(crate) fn explain_query(&self, id: &Ident) -> Result<Reply, Refusal> {
        Ok(Reply::Explanation(match self.push_queries.describe(|known| known.0.eq_ignore_ascii_case(&id.name)).pop() {
            Some(push_query) => push_query,
            None => self.describe_persistent(self.service.catalog.query(id)?),
        }))
    }

    pub(crate) fn explain(&self, statement: &Statement, session: &Session) -> Result<Reply, Refusal> {
        let (plan, pulled_columns) = self.plan_to_explain(statement, session)?;
        let mut description = describe_plan(QueryId(String::new()), &statement.to_string(), &plan);
        description.columns = pulled_columns.unwrap_or(description.columns);
        Ok(Reply::Explanation(description))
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
            let committed = Vec::from_iter(partitions.iter().map(|at| self.service.running(&query.id)?.committed(at)));
            let bounds = partitions.iter().map(|at| self.log().bounds(at)).collect::<Result<Vec<_>, _>>()?;
            topics.insert(source.topic.clone(), bounds.into_iter().zip(committed).collect());
        }
        Ok(GroupOffsets { group: group.to_owned(), topics })
    }
}

fn without_secrets(values: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    values.iter().map(|(name, value)| (name.clone(), freshet_types::secret::shown(name, value).to_owned())).collect()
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
        backfill: None,
    }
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
