//! Gives an empty service a whole catalog at once, with queries that go on from where another engine has stopped.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_formats::Formats;
use freshet_log::{Log, TopicPartition};
use freshet_plan::{Catalog, Change, PersistentQuery};
use freshet_runtime::{ASSIGNMENTS, CHECKPOINTS, Node, Partitions, Services};
use freshet_settings::Settings;
use freshet_state::Database;
use freshet_types::{Offset, PartitionId, QueryId};

use crate::commands::{Command, CommandTopic, Launch, Proposal, Replica, Turn, outrun};
use crate::engine::{open_log, open_replica};
use crate::reconciler::random_tag;
use crate::shutdown::Shutdown;
use crate::{Error, Result};

/// The message of each command, by which a later adoption knows that it may replace them.
const MESSAGE: &str = "Taken over from ksqlDB";
/// Begins the tag of each launch, by which a later adoption knows the topics that this one has left.
const TAG: &str = "ace";

pub struct Adoption {
    settings: Arc<Settings>,
    replica: Replica,
}

/// A query whose state is in its changelogs.
#[derive(Clone)]
pub struct Adopted {
    pub query: Arc<PersistentQuery>,
    /// From [`Adoption::launch`].
    pub name: String,
    pub properties: BTreeMap<String, String>,
    /// Where it goes on in each partition of each source.
    pub offsets: BTreeMap<String, Vec<Offset>>,
    /// The partitions of its repartition topics.
    pub repartitions: Vec<TopicPartition>,
}

/// The log and the registry that `settings` name.
pub fn connect(settings: &Settings) -> Result<(Arc<dyn Log>, Formats)> {
    Ok((open_log(settings)?, crate::schemas::open_registry(settings)?))
}

impl Adoption {
    /// Fails unless the service is empty, or has only an adoption that no server has started on. Changes nothing.
    pub fn check(settings: &Settings, log: &Arc<dyn Log>) -> Result<()> {
        let (topic, servers, mut entries) = (settings.command_topic(), settings.servers_prefix(), Vec::new());
        if !log.members_of(&format!("{servers}{ASSIGNMENTS}"))?.is_empty() {
            return Err(Error::invalid(format!("a Freshet server of the service {} is running", settings.service_id)));
        }
        if log.describe_topic(&topic)?.is_some() {
            CommandTopic::open(log.clone(), topic.clone(), &Arc::default())?.read_to_end(&mut entries)?;
        }
        let has_run = log.describe_topic(&format!("{servers}{CHECKPOINTS}"))?.is_some();
        let is_ours = |bytes: &[u8]| !has_run && Command::from_bytes(bytes).is_ok_and(|it| it.message == MESSAGE);
        match entries.iter().all(|(_, bytes)| is_ours(bytes)) {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "Freshet has a service {} already, in {topic}. To begin again, delete the topics that begin with {}",
                settings.service_id,
                settings.internal_prefix()
            ))),
        }
    }

    /// Deletes what an earlier adoption of these `queries` has left, finished or not.
    pub fn begin(mut settings: Settings, log: Arc<dyn Log>, formats: Formats, queries: &[QueryId]) -> Result<Adoption> {
        let state = Database::open(&settings.state_dir(), settings.memory_limit)?;
        Adoption::check(&settings, &log)?;
        // First, so that no server starts on what is half deleted.
        log.delete_topic(&settings.command_topic())?;
        settings.connect.worker_config = None;
        let services = Services { log, state, formats, node: Node::new("takeover"), partitions: Partitions::All };
        let (settings, replica) = open_replica(settings, services, &Arc::default(), &Shutdown::default())?;
        let adoption = Adoption { settings, replica };
        adoption.discard(queries).map(|()| adoption)
    }

    pub fn services(&self) -> &Services {
        self.replica.reconciler.runtime.services()
    }

    /// Creates the internal topics of `query`, and returns the name that they begin with.
    pub fn launch(&self, query: &PersistentQuery) -> Result<String> {
        let name = format!("{}{}", self.stem(&query.id), &random_tag()[TAG.len()..]);
        self.replica.reconciler.topics.create_internal(&self.replica.reconciler.topics_of(&name, query, false)?)?;
        Ok(name)
    }

    /// Deletes the topics and the local state of every adoption of these queries. None may have been committed.
    pub fn discard(&self, queries: &[QueryId]) -> Result<()> {
        let (log, stems) = (&self.services().log, Vec::from_iter(queries.iter().map(|id| self.stem(id))));
        let is_left = |name: &str| stems.iter().any(|stem| name.starts_with(stem));
        log.list_topics()?.iter().filter(|it| is_left(&it.name)).try_for_each(|it| log.delete_topic(&it.name))?;
        Ok(self.services().remove_state(is_left)?)
    }

    /// Stores the types and sources of `catalog`, and the `queries`, in one transaction.
    pub fn commit(&self, catalog: &Catalog, queries: Vec<Adopted>) -> Result<()> {
        let (log, none) = (&self.services().log, BTreeMap::new());
        let command = |statement: &str, properties, change, launch| {
            Command::new(statement, properties, vec![change], launch, MESSAGE.to_owned())
        };
        let types = catalog.types().iter().map(|(name, ty)| ("", Change::PutType(name.clone(), ty.clone())));
        let sources = catalog.sources().map(|source| (&*source.statement, Change::PutSource(source.clone())));
        let mut commands =
            Vec::from_iter(types.chain(sources).map(|(text, change)| command(text, &none, change, None)));
        for Adopted { query, name, properties, offsets, repartitions } in &queries {
            // A task takes the offsets that it finds in its group, and refuses to start on state without any.
            let mut group = Vec::from_iter(repartitions.iter().map(|at| (at.clone(), Offset(0))));
            for (topic, offsets) in offsets {
                let partitions = (0..).map(|number| TopicPartition::new(topic, PartitionId(number)));
                group.extend(partitions.zip(offsets.iter().copied()));
            }
            log.set_committed(name, &group, "")?;
            let (name, start_offsets) = (name.clone(), offsets.clone());
            let launch = Launch { name, start_offsets, beginnings: BTreeMap::new(), replaces: None };
            commands.push(command(&query.statement, properties, Change::PutQuery(query.clone()), Some(launch)));
        }
        Adoption::check(&self.settings, log)?;
        if commands.is_empty() {
            return Ok(());
        }
        let proposal = Proposal::of(&commands)?;
        let append = |turn: Turn| match turn.before.sequence {
            None => turn.append(&proposal, &[]),
            Some(_) => Err(outrun()),
        };
        self.replica.write(append).map(drop)
    }

    fn stem(&self, id: &QueryId) -> String {
        format!("{}{TAG}", self.replica.reconciler.launch_stem(id))
    }
}
