//! A statement that changes the catalog: planned against every command before it, and appended under a fence.

use freshet_cluster::Cluster;
use freshet_log::{Log, TopicPartition};
use freshet_plan::{Catalog, Change, Kind, Origin, Outcome, PersistentQuery, changes_nothing};
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::{CreateAs, CreateSource, QueryAction, Statement};
use freshet_types::PartitionId;

use super::Planning;
use crate::commands::{Command, Proposal, Replica, command_id, put_query};
use crate::headless::check_is_interactive;

use super::alter_query;
use crate::backfill;
use crate::{CommandStatus, Refusal, Reply, Result, schemas};

pub(super) fn commit(
    replica: &Replica,
    cluster: &Cluster,
    server: &Settings,
    statement: &Statement,
    text: &str,
    session: &Session,
) -> Result<Reply, Refusal> {
    let (settings, reconciler) = (session.settings(server)?, &replica.reconciler);
    let services = reconciler.runtime.services();
    check_is_interactive(server)?;
    replica.write(|turn| {
        let before = turn.before.clone();
        let outcome = Planning::new(&*services.log, &before.catalog, &settings).command(statement, text)?;
        let altering = match statement {
            Statement::AlterQuery(id, QueryAction::Skip) => {
                Some(alter_query::skip(before.catalog.query(id)?, &before, cluster, text)?)
            }
            Statement::AlterQuery(id, QueryAction::Seek { source, to }) => {
                Some(alter_query::seek(before.catalog.query(id)?, (source.as_ref(), *to), services, text)?)
            }
            _ => None,
        };
        if let Some(command) = altering {
            let Some(sequence) = turn.append(&Proposal::of(std::slice::from_ref(&command))?, &[])? else {
                return Ok(None);
            };
            let status =
                CommandStatus { changed: true, message: command.message, ..status(statement, outcome, sequence) };
            return Ok(Some(Reply::Command(status)));
        }
        if outcome.changes.is_empty() {
            return Ok(Some(unchanged(statement, outcome, before.sequence_number())));
        }
        backfill::check_leaves_swaps_alone(&outcome.changes, &before)?;
        let is_tuned = |query: &PersistentQuery| before.is_tuned_by(&query.id, &session.properties, server);
        let is_needless =
            changes_nothing(&outcome, &before.catalog) && put_query(&outcome.changes).is_none_or(is_tuned);
        let is_backfill = matches!(outcome.changes[0], Change::PutNextVersion(_));
        let new_query = put_query(&outcome.changes)
            .filter(|query| !is_needless && (is_backfill || before.catalog.find_query(&query.id).is_none()));
        let launch = new_query.map(|query| match before.catalog.find_query(&query.id) {
            Some(old) => backfill::launch(query, (old, &before.queries[&old.id].launch), reconciler),
            None => reconciler.launch(query),
        });
        let launch = launch.transpose()?;
        let command = Command::new(text, &session.properties, outcome.changes.clone(), launch, outcome.message.clone());
        let command = command.deleting(outcome.delete_topic.as_ref(), &*services.log)?;
        let proposal = Proposal::of(std::slice::from_ref(&command))?;

        // Before the append, so that the client hears of a refusal, and no server starts a query that lacks a topic.
        schemas::register(&services.formats, &outcome.changes)?;
        if !reconciler.topics.create_planned(&outcome.create_topic, &outcome.changes)? {
            return Ok(None);
        }
        if is_needless {
            let message = already_so(statement);
            let status = status(statement, outcome, before.sequence_number());
            return Ok(Some(Reply::Command(CommandStatus { message, changed: false, ..status })));
        }
        let warning = old_rows_warning(&outcome, &before.catalog, &*services.log)?;
        let internal_topics = match new_query.zip(command.launch.as_ref()) {
            Some((query, launch)) => reconciler.topics_of(&launch.name, query, is_backfill)?,
            None => outcome.changes.iter().filter_map(|change| reconciler.journal(change)).collect(),
        };
        let Some(sequence) = turn.append(&proposal, &internal_topics)? else { return Ok(None) };
        reconciler.delete_unused(&before, &replica.snapshot(), outcome.delete_topic.as_ref())?;
        Ok(Some(Reply::Command(CommandStatus { warning, ..status(statement, outcome, sequence) })))
    })
}

fn already_so(statement: &Statement) -> String {
    match statement {
        Statement::CreateSource(CreateSource { kind, name, .. }) | Statement::CreateAs(CreateAs { kind, name, .. }) => {
            format!("Nothing to do: the {} {} is unchanged", Kind::from(*kind).noun(), name.name)
        }
        Statement::CreateType { name, .. } => format!("Nothing to do: the type {} is unchanged", name.name),
        Statement::Pause(_) => "Nothing to do: paused already".to_owned(),
        _ => "Nothing to do: not paused".to_owned(),
    }
}

/// A new query knows nothing of the rows that an earlier one left in its table's topic, and so never deletes them.
fn old_rows_warning(outcome: &Outcome, before: &Catalog, log: &dyn Log) -> Result<Option<String>> {
    let [Change::PutSource(table), Change::PutQuery(query), ..] = &outcome.changes[..] else { return Ok(None) };
    let is_new = outcome.create_topic.is_none() && before.find_query(&query.id).is_none();
    if !is_new || (table.kind, table.origin) != (Kind::Table, Origin::Derived) {
        return Ok(None);
    }
    for number in 0..query.plan.result().output.partitions {
        let kept = log.bounds(&TopicPartition::new(&table.topic, PartitionId(number)))?;
        if kept.start < kept.end {
            return Ok(Some(format!(
                "the topic {} still has rows, which will show to whatever reads it as part of {}. To begin empty, DROP \
                 the table with DELETE TOPIC and create it again",
                table.topic, table.name
            )));
        }
    }
    Ok(None)
}

/// ksqlDB's Java client takes a warning only for a stream or table that exists, and only if it begins so.
fn unchanged(statement: &Statement, outcome: Outcome, sequence: i64) -> Reply {
    match statement {
        Statement::CreateSource(CreateSource { kind, name, .. }) | Statement::CreateAs(CreateAs { kind, name, .. }) => {
            Reply::Warning(format!("Cannot add {} '{}'. {}", Kind::from(*kind).noun(), name.name, outcome.message))
        }
        _ => Reply::Command(status(statement, outcome, sequence)),
    }
}

fn status(statement: &Statement, outcome: Outcome, sequence: i64) -> CommandStatus {
    let query_id = put_query(&outcome.changes).map(|query| query.id.clone());
    CommandStatus {
        id: command_id(statement).unwrap_or_default(),
        sequence,
        query_id,
        changed: !outcome.changes.is_empty(),
        message: outcome.message,
        warning: None,
    }
}
