//! What a ksqlDB service has, and what of it can be taken over. It only reads, and is all that a dry run does.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use freshet_engine::{Adoption, Draft, DraftRegistry};
use freshet_formats::Formats;
use freshet_log::{Edge, Log};
use freshet_plan::{Catalog, Operation, Origin, QueryKind};
use freshet_settings::Settings;
use freshet_types::Offset;

use crate::fold::{Groups, Service, fold};
use crate::history::{Entry, read_commands};
use crate::reading::Reading;
use crate::{Error, Inventory, Obstacle, Query, Result, queries_file};

#[derive(Default)]
pub struct Options {
    /// ksqlDB's `ksql.persistent.prefix`, for the commands that do not state it.
    pub group_prefix: Option<String>,
    /// The queries, streams and tables to leave out.
    pub skip: Vec<String>,
    /// The queries whose changelogs are taken as they are: neither searched for gaps, nor compared.
    pub trust: Vec<String>,
}

pub struct Survey {
    /// The types, streams and tables.
    pub catalog: Catalog,
    /// Oldest first, and after them the streams and tables that Freshet cannot have.
    pub entries: Vec<Surveyed>,
    pub(crate) settings: Settings,
    pub(crate) log: Arc<dyn Log>,
    pub(crate) formats: Formats,
    /// ksqlDB's command topic, and the offset of its last command.
    pub(crate) commands: Option<(String, Option<Offset>)>,
}

pub struct Surveyed {
    /// A query's id, or the name of a stream or table.
    pub name: String,
    pub is_skipped: bool,
    pub outcome: Result<(Query, Inventory), Obstacle>,
    /// A changelog that is cut short. It stands in the way too, but a takeover first looks for a key that is lost.
    pub gap: Option<Obstacle>,
    pub(crate) is_trusted: bool,
}

impl Survey {
    pub fn new(settings: Settings, log: Arc<dyn Log>, formats: Formats, options: Options) -> Result<Survey> {
        let (mut reading, drafts) = (Reading::new(log.clone())?, DraftRegistry::over(&formats));
        let groups =
            Groups { service_id: &settings.service_id, prefix: options.group_prefix.as_deref().unwrap_or("query_") };
        let mut draft = Draft::new(&settings, drafts.clone(), &*log);
        let (Service { catalog, queries, refused }, commands) = match &settings.queries_file {
            Some(file) => (queries_file::read(file, &mut draft, &groups)?, None),
            None => {
                let topic = format!("_confluent-ksql-{}_command_topic", settings.service_id);
                let entries = read_commands(&topic, &mut reading)?;
                let last = last_offset(&entries);
                (fold(entries, &mut draft, &groups)?, Some((topic, last)))
            }
        };
        Adoption::check(&settings, &log)?;

        let is_in = |list: &[String], name: &str| list.iter().any(|it| it.eq_ignore_ascii_case(name));
        let names = Vec::from_iter(queries.iter().map(|(id, _)| id).chain(refused.keys()).cloned());
        if let Some(unknown) = options.skip.iter().chain(&options.trust).find(|name| !is_in(&names, name)) {
            return Err(Error::invalid(format!("ksqlDB has no query {unknown}")));
        }
        let topics = BTreeSet::from_iter(log.list_topics()?.into_iter().map(|topic| topic.name));
        let writers =
            Vec::from_iter(queries.iter().filter_map(|(_, it)| Some(it.as_ref().ok()?.planned.target.clone())));
        let mut entries = Vec::new();
        for (name, query) in queries.into_iter().chain(refused.into_iter().map(|(name, why)| (name, Err(why)))) {
            let (is_skipped, is_trusted, mut gap) = (is_in(&options.skip, &name), is_in(&options.trust, &name), None);
            let outcome = query.and_then(|query| {
                let is_only_writer = writers.iter().filter(|target| **target == query.planned.target).count() == 1;
                let inventory = Inventory::of(&query, &topics, &drafts);
                let inventory = checked(&query, inventory, is_only_writer, &reading).map_err(|error| error.message)?;
                if !is_trusted {
                    gap = inventory.first_gap(&query.planned.plan, &drafts, &mut reading).map_err(|it| it.message)?;
                }
                Ok((query, inventory))
            });
            entries.push(Surveyed { name, is_skipped, outcome, gap, is_trusted });
        }
        Ok(Survey { catalog, entries, settings, log, formats, commands })
    }

    /// The names of what is not skipped, and cannot be taken over.
    pub fn refused(&self) -> Vec<&str> {
        let is_refused = |it: &&Surveyed| !it.is_skipped && (it.outcome.is_err() || it.gap.is_some());
        self.entries.iter().filter(is_refused).map(|it| it.name.as_str()).collect()
    }

    /// The error that names those.
    pub fn refusal(&self) -> Error {
        Error::invalid(format!("{} cannot be taken over. --skip leaves one out", self.refused().join(", ")))
    }
}

pub(crate) fn last_offset(entries: &[Entry]) -> Option<Offset> {
    entries.last().map(|entry| entry.offset)
}

/// Fails unless the query's offsets and sources fit its `inventory`.
fn checked(query: &Query, inventory: Inventory, is_only_writer: bool, reading: &Reading) -> Result<Inventory> {
    let mut has_offsets = false;
    for topic in query.source_topics().into_keys() {
        has_offsets |= query.committed(topic, reading)?.iter().any(Option::is_some);
    }
    if !has_offsets {
        let planned = &query.planned;
        let owns_target = is_only_writer && planned.kind == QueryKind::CreateAs;
        let outputs =
            planned.plan.targets().filter(|it| owns_target && it.origin == Origin::Derived).map(|it| &*it.topic);
        for topic in inventory.feeds.iter().map(|feed| feed.topic()).chain(outputs) {
            if reading.edges(topic, Edge::StableEnd)?.iter().any(|&end| end > Offset(0)) {
                let group = &query.group;
                return Err(Error::invalid(format!("{topic} has been written, but the group {group} has no offsets")));
            }
        }
    }
    query.cut(reading)?;
    // One that has read nothing has no state, whatever it lacks.
    if has_offsets {
        inventory.check_sources(query, reading)?;
    }
    Ok(inventory)
}

/// The query's line of the report, and under it one for each note.
impl fmt::Display for Surveyed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (query, inventory) = match (&self.outcome, &self.gap) {
            _ if self.is_skipped => return write!(f, "{}: skipped", self.name),
            (Err(obstacle), _) | (_, Some(obstacle)) => {
                return write!(f, "{}: cannot be taken over: {obstacle}", self.name);
            }
            (Ok(both), None) => both,
        };
        let changelogs = inventory.feeds.iter().filter(|feed| !feed.is_in_flight()).map(|feed| &*feed.layout.name);
        let reread = inventory.reread.iter().filter_map(|&id| match &query.planned.plan.steps[id].operation {
            Operation::Read { source, .. } => Some(&*source.topic),
            _ => None,
        });
        let [changelogs, reread] = [Vec::from_iter(changelogs).join(", "), Vec::from_iter(reread).join(", ")];
        write!(f, "{}: {}", self.name, if query.planned.paused { "paused, " } else { "" })?;
        match (&inventory.rebuilt_because, changelogs.is_empty(), reread.is_empty()) {
            (Some(because), ..) => write!(f, "state rebuilt from {reread}, because {because}")?,
            (None, true, true) => write!(f, "no state")?,
            (None, true, false) => write!(f, "state rebuilt from {reread}")?,
            (None, false, true) => write!(f, "state from {changelogs}")?,
            (None, false, false) => write!(f, "state from {changelogs}, and rebuilt from {reread}")?,
        }
        query.notes.iter().try_for_each(|note| write!(f, "\n  note: {note}"))
    }
}
