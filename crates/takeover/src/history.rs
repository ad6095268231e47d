//! Reads ksqlDB's command topic, and works out which of its queries still exist.

use std::collections::BTreeMap;

use freshet_log::TopicPartition;
use freshet_sql::{QueryTarget, Statement, parse_statement};
use freshet_types::{Offset, PartitionId, Timestamp};

use crate::ksqldb::{COMMAND_VERSION, Command, Plan};
use crate::reading::Reading;
use crate::{Error, Result};

pub(crate) struct Entry {
    pub offset: Offset,
    pub time: Option<Timestamp>,
    pub command: Command,
}

/// A query that has not been terminated.
#[derive(Default)]
pub(crate) struct Life {
    /// The positions of the commands that have created and replaced it.
    pub versions: Vec<usize>,
    pub is_paused: bool,
    /// The stream or table that it ends with.
    created: Option<String>,
}

pub(crate) fn read_commands(topic: &str, reading: &mut Reading) -> Result<Vec<Entry>> {
    if reading.log.describe_topic(topic)?.is_none() {
        let hint = "check ksql.service.id, or give the queries file of a headless service";
        return Err(Error::invalid(format!("there is no ksqlDB service here, since {topic} does not exist: {hint}")));
    }
    let partition = TopicPartition::new(topic, PartitionId(0));
    let (bounds, mut entries) = (reading.log.bounds(&partition)?, Vec::new());
    if bounds.start > Offset(0) {
        return Err(Error::invalid(format!("the first commands of {topic} have expired or were deleted")));
    }
    reading.read(vec![(partition, bounds.start..bounds.end)], &mut |_, offset, record| {
        let Some(value) = record.value else { return Ok(()) };
        let unreadable =
            |cause| Error::invalid(format!("the command at offset {offset} of {topic} cannot be read: {cause}"));
        let command: Command = serde_json::from_slice(value).map_err(|error| unreadable(error.to_string()))?;
        if let Some(version) = command.version.filter(|&version| version > COMMAND_VERSION) {
            return Err(unreadable(format!(
                "it has version {version}, and this Freshet reads up to {COMMAND_VERSION}"
            )));
        }
        entries.push(Entry { offset, time: record.timestamp, command });
        Ok(())
    })?;
    Ok(entries)
}

/// Takes out the commands that had no effect, and returns the queries that exist after the rest, by id.
pub(crate) fn lives(entries: &mut Vec<Entry>) -> Result<BTreeMap<String, Life>> {
    let mut sources = std::collections::BTreeSet::new();
    entries.retain(|entry| match entry.command.plan.as_ref().and_then(|plan| plan.ddl_command.as_ref()) {
        // That of an IF NOT EXISTS is stored too.
        Some(ddl) if ddl.creates().is_some() => sources.insert(ddl.source_name.clone()) || ddl.or_replace == Some(true),
        Some(ddl) if ddl.kind == "dropSourceV1" => sources.remove(&ddl.source_name),
        _ => true,
    });
    let mut lives = BTreeMap::<String, Life>::new();
    for (position, entry) in entries.iter().enumerate() {
        match &entry.command.plan {
            Some(Plan { query_plan: Some(query), ddl_command, .. }) => {
                let life = lives.entry(query.query_id.clone()).or_default();
                life.versions.push(position);
                life.created = ddl_command.as_ref().map(|ddl| ddl.source_name.clone());
            }
            Some(Plan { ddl_command: Some(ddl), .. }) if ddl.kind == "dropSourceV1" => {
                lives.retain(|_, life| life.created.as_ref() != Some(&ddl.source_name))
            }
            Some(_) => {}
            None => follow_unplanned(entry, &mut lives)?,
        }
    }
    Ok(lives)
}

fn follow_unplanned(Entry { offset, command, .. }: &Entry, lives: &mut BTreeMap<String, Life>) -> Result<()> {
    let is_meant = |target: &QueryTarget, id: &str| match target {
        QueryTarget::All => true,
        QueryTarget::Id(meant) => meant.name.eq_ignore_ascii_case(id),
    };
    let mut set_paused = |target, is_paused| {
        lives.iter_mut().filter(|(id, _)| is_meant(target, id)).for_each(|(_, life)| life.is_paused = is_paused)
    };
    let words = Vec::from_iter(command.statement.split([' ', '\n', ';']).filter(|word| !word.is_empty()).take(2));
    let begins = |start: [&str; 2]| words.len() == 2 && words.iter().zip(start).all(|(a, b)| a.eq_ignore_ascii_case(b));
    match &parse_statement(&command.statement) {
        _ if begins(["TERMINATE", "CLUSTER"]) => return Err(Error::invalid("the ksqlDB service has been terminated")),
        // It changes a server's settings, and Freshet takes those from its file.
        _ if begins(["ALTER", "SYSTEM"]) => {}
        Ok(Statement::Pause(target)) => set_paused(target, true),
        Ok(Statement::Resume(target)) => set_paused(target, false),
        Ok(Statement::Terminate(target)) => lives.retain(|id, _| !is_meant(target, id)),
        _ => {
            return Err(Error::invalid(format!(
                "ksqlDB's command at offset {offset} has no plan, and is no PAUSE, RESUME or TERMINATE: {}",
                freshet_sql::mask_secrets(&command.statement)
            )));
        }
    }
    Ok(())
}
