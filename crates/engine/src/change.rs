//! Statements that change the catalog: planned against every command before them, and appended under a fence.

use std::collections::BTreeMap;

use freshet_log::{NewTopic, TopicPartition};
use freshet_plan::{Change, Operation, Outcome, PersistentQuery, Start, TopicRequest};
use freshet_sql::Statement;
use freshet_types::PartitionId;

use crate::command::{Command, Launch};
use crate::command_state::command_id;
use crate::error::Refusal;
use crate::proposal::{ATTEMPTS, Proposal, outrun};
use crate::service::Service;
use crate::{CommandStatus, Engine, Error, ErrorKind, Reply, Result, Session, schemas};

impl Engine {
    pub(crate) fn change(&self, statement: &Statement, text: &str, session: &Session) -> Result<Reply, Refusal> {
        let settings = self.settings().for_request(&session.properties)?;
        self.check_is_interactive()?;
        let commands = &mut *self.0.commands.lock();
        for _ in 0..ATTEMPTS {
            let before = self.latest_service(commands)?;
            let outcome = self.with_planner(&before.catalog, &settings, |planner| planner.change(statement, text))?;
            if outcome.changes.is_empty() {
                return Ok(Reply::Command(status(statement, outcome, before.sequence_number())));
            }
            let new_query = put_query(&outcome.changes).filter(|query| before.catalog.find_query(&query.id).is_none());
            let launch = new_query.map(|query| self.launch(query)).transpose()?;
            let command =
                Command::new(text, &session.properties, outcome.changes.clone(), launch, outcome.message.clone());
            let proposal = Proposal::of(std::slice::from_ref(&command))?;

            schemas::register(self.formats(), &outcome.changes)?;
            match outcome.create_topic.as_ref().map_or(Ok(()), |topic| self.create_topic(topic)) {
                // Another server made it meanwhile, perhaps with other partitions than this plan has.
                Err(freshet_log::Error::TopicExists(_)) => continue,
                created => created?,
            }
            self.create_dead_letter_topics(&outcome.changes)?;
            let internal_topics = match new_query.zip(command.launch.as_ref()) {
                Some((query, launch)) => self.0.runtime.internal_topics(&launch.name, &query.plan)?,
                None => crate::connectors::journals(&outcome.changes, self.settings()),
            };
            if let Some(sequence) = self.propose(commands, &proposal, &internal_topics, &before)? {
                self.clean_up_after(&outcome, &before)?;
                return Ok(Reply::Command(status(statement, outcome, sequence)));
            }
        }
        Err(outrun().into())
    }

    pub(crate) fn launch(&self, query: &PersistentQuery) -> Result<Launch> {
        let (mut start_offsets, mut from_beginning) = (BTreeMap::new(), Vec::new());
        for step in &query.plan.steps {
            match &step.operation {
                Operation::Read { source, start: Start::Latest } => {
                    let end = |number| self.log().bounds(&TopicPartition::new(&source.topic, PartitionId(number)));
                    let ends = (0..step.output.partitions).map(|number| end(number).map(|bounds| bounds.stable_end));
                    start_offsets.insert(source.topic.clone(), ends.collect::<Result<_, _>>()?);
                }
                Operation::Read { source, .. } => from_beginning.push(&source.topic),
                _ => {}
            }
        }
        start_offsets.retain(|topic, _| !from_beginning.contains(&topic));
        // The tag keeps a query clear of whatever an earlier one with its id has left behind.
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let id: String = query.id.0.chars().map(|c| if is_legal(c) { c } else { '_' }).take(100).collect();
        Ok(Launch { name: format!("{}-{id}-{}", self.settings().internal_prefix(), random_tag()), start_offsets })
    }

    pub(crate) fn create_topic(&self, topic: &TopicRequest) -> freshet_log::Result<()> {
        let (replicas, settings) = (topic.replicas, topic.settings.clone());
        self.log().create_topic(&NewTopic { replicas, settings, ..NewTopic::new(&topic.name, topic.partitions) })
    }

    pub(crate) fn create_dead_letter_topics(&self, changes: &[Change]) -> freshet_log::Result<()> {
        for change in changes {
            if let Change::PutSource(source) = change
                && let Some(topic) = &source.dead_letter_topic
            {
                self.create_internal_topics(&[NewTopic::new(topic, 1)])?;
            }
        }
        Ok(())
    }

    /// Deletes what the statement has made unused. `before` is the service as it was without it.
    fn clean_up_after(&self, outcome: &Outcome, before: &Service) -> Result<()> {
        for change in &outcome.changes {
            if let Change::RemoveSource(name) = change
                && let Some(source) = before.catalog.find_source(name).filter(|_| outcome.delete_topic.is_some())
            {
                schemas::delete_subjects(self.formats(), source);
            }
            if let Change::RemoveQuery(id) = change
                && let Some((query, instance)) = before.catalog.find_query(id).zip(before.queries.get(id))
            {
                let name = &instance.launch.name;
                // First, since it waits for the other servers to stop the query.
                if let Err(error) = self.log().delete_group(name) {
                    tracing::info!("the group of an ended query is left for Kafka to expire: {error}");
                }
                self.delete_internal_topics(&self.0.runtime.internal_topics(name, &query.plan).unwrap_or_default());
            }
        }
        let deleted = outcome.delete_topic.as_ref().map_or(Ok(()), |topic| self.log().delete_topic(topic));
        deleted.map_err(|error| {
            Error::new(ErrorKind::Internal, format!("the source was dropped, but its topic is still there: {error}"))
        })
    }
}

pub(crate) fn put_query(changes: &[Change]) -> Option<&PersistentQuery> {
    changes.iter().find_map(|change| if let Change::PutQuery(query) = change { Some(&**query) } else { None })
}

pub(crate) fn random_tag() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..8].to_owned()
}

fn status(statement: &Statement, outcome: Outcome, sequence: i64) -> CommandStatus {
    let query_id = put_query(&outcome.changes).map(|query| query.id.clone());
    CommandStatus {
        id: command_id(statement).unwrap_or_default(),
        sequence,
        query_id,
        changed: !outcome.changes.is_empty(),
        message: outcome.message,
    }
}
