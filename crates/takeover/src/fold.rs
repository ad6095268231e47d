//! From ksqlDB's commands to a catalog of Freshet's. A source is taken as it is stored. A query's text is planned
//! again, against the sources of its time, and must give the columns that ksqlDB stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_engine::{Draft, Refusal, put_query};
use freshet_plan::{Change, Column, Cut, Operation, PersistentQuery, QueryKind, QueryPlan, Source};
use freshet_settings::Settings;
use freshet_sql::{Ident, Literal, Property, Span, Statement, parse_statement, parse_type};
use freshet_types::{Field, QueryId, SqlType, Timestamp};

use crate::history::{Entry, Life, lives};
use crate::ksqldb::{self, Ddl, Step, setting_text};
use crate::{Error, Obstacle, Result};

const PREFIX_SETTING: &str = "ksql.persistent.prefix";

/// What a ksqlDB service has now.
#[derive(Default)]
pub(crate) struct Service {
    pub catalog: freshet_plan::Catalog,
    /// Oldest first, each with its id.
    pub queries: Vec<(String, Result<Query, Obstacle>)>,
    /// By name, the streams, tables and types that Freshet cannot have.
    pub refused: BTreeMap<String, Obstacle>,
}

/// A query of ksqlDB's, as Freshet has planned it.
pub struct Query {
    pub planned: Arc<PersistentQuery>,
    /// ksqlDB's consumer group, which also begins the names of its topics.
    pub group: String,
    /// The settings of its request that Freshet has too.
    pub properties: BTreeMap<String, String>,
    /// What will be different.
    pub notes: Vec<String>,
    pub(crate) statement: Statement,
    /// `None` for a headless service's.
    pub(crate) created: Option<Timestamp>,
    pub(crate) steps: Result<Step, Obstacle>,
    /// The steps of the versions that it has replaced.
    pub(crate) earlier: Vec<Step>,
}

/// How a service names its consumer groups.
pub(crate) struct Groups<'a> {
    pub service_id: &'a str,
    pub prefix: &'a str,
}

impl Groups<'_> {
    pub fn of(&self, id: &str) -> String {
        format!("_confluent-ksql-{}{}{id}", self.service_id, self.prefix)
    }
}

pub(crate) fn fold(mut entries: Vec<Entry>, draft: &mut Draft, groups: &Groups) -> Result<Service> {
    let (lives, mut service) = (lives(&mut entries)?, Service::default());
    for (position, Entry { offset, command, .. }) in entries.iter().enumerate() {
        let Some(plan) = &command.plan else { continue };
        let text = format!("{};", plan.statement_text.trim_end().trim_end_matches(';'));
        if let Some(ddl) = &plan.ddl_command {
            let is_written = plan.query_plan.as_ref().is_some_and(|query| query.sink.is_some());
            let name = if ddl.source_name.is_empty() { &ddl.type_name } else { &ddl.source_name };
            match change_of(ddl, &text, is_written, draft) {
                Ok(Some(changes)) => {
                    service.refused.remove(name);
                    changes.into_iter().for_each(|change| draft.catalog.apply(change));
                }
                Ok(None) => {
                    return Err(Error::invalid(format!(
                        "ksqlDB's command at offset {offset} is an unknown {}",
                        ddl.kind
                    )));
                }
                Err(obstacle) => {
                    draft.catalog.apply(Change::RemoveSource(ddl.source_name.clone()));
                    service.refused.insert(name.clone(), obstacle);
                }
            }
        }
        let Some(stored) = &plan.query_plan else { continue };
        let Some(life) = lives.get(&stored.query_id).filter(|life| life.versions.last() == Some(&position)) else {
            continue;
        };
        let query = match stored.sink.as_ref().and_then(|sink| service.refused.get(sink)) {
            Some(obstacle) => Err(obstacle.clone()),
            None => query(stored, &text, life, &entries, draft, groups),
        };
        query.iter().for_each(|query| draft.catalog.apply(Change::PutQuery(query.planned.clone())));
        service.queries.push((stored.query_id.clone(), query));
    }
    service.catalog = std::mem::take(&mut draft.catalog);
    Ok(service)
}

/// `None` for a kind that is not known.
fn change_of(ddl: &Ddl, text: &str, is_written: bool, draft: &Draft) -> Result<Option<Vec<Change>>, Obstacle> {
    let change = match (ddl.creates(), ddl.kind.as_str()) {
        (Some(kind), _) => Change::PutSource(Arc::new(ddl.source(kind, text, is_written)?)),
        (_, "dropSourceV1") => Change::RemoveSource(ddl.source_name.clone()),
        (_, "registerTypeV1") => {
            let ty = parse_type(&ddl.ty).and_then(|ty| draft.catalog.resolve_type(&ty));
            Change::PutType(ddl.type_name.clone(), ty.map_err(|error| error.message)?)
        }
        (_, "dropTypeV1") => Change::RemoveType(ddl.type_name.clone()),
        (_, "alterSourceV1") => {
            let outcome = draft.with_planner(|planner| planner.change(&parse_statement(text)?, text));
            return Ok(Some(outcome.map_err(cause_of)?.changes));
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![change]))
}

fn query(
    stored: &ksqldb::QueryPlan,
    text: &str,
    life: &Life,
    entries: &[Entry],
    draft: &mut Draft,
    groups: &Groups,
) -> Result<Query, Obstacle> {
    if stored.runtime_id.is_some() {
        return Err("it runs in a shared runtime, whose group and topics Freshet cannot tell apart".to_owned());
    }
    let versions = Vec::from_iter(life.versions.iter().map(|&position| &entries[position]));
    let (last, earlier) = versions.split_last().expect("a command has created it");
    let given = last.command.streams_properties.iter().flatten().filter(|(_, value)| !value.is_null());
    let (properties, ignored): (BTreeMap<_, _>, BTreeMap<_, _>) = given
        .map(|(name, value)| (name.clone(), setting_text(value)))
        .partition(|(name, _)| Settings::applies_to_queries(name));
    draft.session.properties = properties.clone();
    let statement = parse_statement(text).map_err(|error| error.message);
    let planned = statement.and_then(|statement| Ok((plan(&statement, text, draft)?, statement)));
    draft.session.properties.clear();
    let (planned, statement) = planned?;

    let mut notes = freshet_check::different_results(&statement, &planned.plan);
    notes.extend(ignored.keys().map(|name| format!("its setting {name} is left out")));
    let prefix = last.command.original_properties.as_ref().and_then(|all| all.get(PREFIX_SETTING)?.as_str());
    let steps_of = |entry: &&Entry| Some(entry.command.plan.as_ref()?.query_plan.as_ref()?.physical_plan.clone());
    Ok(Query {
        planned: Arc::new(PersistentQuery { id: QueryId(stored.query_id.clone()), paused: life.is_paused, ..planned }),
        group: Groups { prefix: prefix.unwrap_or(groups.prefix), ..*groups }.of(&stored.query_id),
        properties,
        notes,
        statement,
        created: versions[0].time,
        steps: Ok(stored.physical_plan.clone()),
        earlier: earlier.iter().filter_map(steps_of).collect(),
    })
}

/// The catalog has what the statement creates, as ksqlDB stored it.
fn plan(statement: &Statement, text: &str, draft: &mut Draft) -> Result<PersistentQuery, Obstacle> {
    let stored = |name: &Ident| draft.catalog.source(name).cloned().map_err(|error| error.message);
    let planned = |statement: &Statement, draft: &Draft| {
        let outcome = draft.with_planner(|planner| planner.change(statement, text)).map_err(cause_of)?;
        match (put_query(&outcome.changes), &outcome.create_topic) {
            (_, Some(topic)) => Err(format!("its topic {} does not exist", topic.name)),
            (query, None) => query.cloned().ok_or_else(|| "its statement starts no query".to_owned()),
        }
    };
    match statement {
        Statement::CreateSource(create) => holding(stored(&create.name)?, draft),
        Statement::CreateAs(create) => {
            let (target, mut create) = (stored(&create.name)?, create.clone());
            // The topic may have changed since, and the stored formats take the place of these below.
            let formats = ["VALUE_FORMAT"].into_iter().chain((!target.key_fields().is_empty()).then_some("KEY_FORMAT"));
            let properties = formats.map(|name| (name, "JSON")).chain([("KAFKA_TOPIC", &*target.topic)]);
            create.properties = Vec::from_iter(properties.map(|(name, value)| Property {
                name: Ident::new(name),
                value: Literal::String(value.to_owned()),
                value_span: Span::default(),
            }));
            draft.catalog.apply(Change::RemoveSource(target.name.clone()));
            let query = planned(&Statement::CreateAs(create), draft);
            draft.catalog.apply(Change::PutSource(target.clone()));
            writing(query?, target)
        }
        other => planned(other, draft),
    }
}

/// The query of a `CREATE SOURCE TABLE`.
fn holding(table: Arc<Source>, draft: &Draft) -> Result<PersistentQuery, Obstacle> {
    let size = draft.with_planner(|planner| (planner.topics)(&table.topic)).map_err(cause_of)?;
    let size = size.ok_or_else(|| format!("its topic {} does not exist", table.topic))?;
    let (target, statement, mut plan) =
        (table.name.clone(), table.statement.clone(), QueryPlan::holding(table, size.partitions));
    plan.assign_state_ids(Cut::AtRepartitions);
    Ok(PersistentQuery {
        id: QueryId(String::new()),
        kind: QueryKind::SourceTable,
        target,
        statement,
        plan,
        paused: false,
    })
}

/// `query`, with the stored `target` in place of the one that it has planned. Its values are put in the stored order,
/// and a number is widened to its stored type.
fn writing(mut query: PersistentQuery, target: Arc<Source>) -> Result<PersistentQuery, Obstacle> {
    let [.., project, write] = &mut query.plan.steps[..] else { unreachable!("it reads and writes") };
    let (Operation::Project { expressions }, Operation::Write { target: planned }) =
        (&mut project.operation, &mut write.operation)
    else {
        return Err("its statement is none that ksqlDB has".to_owned());
    };
    let (ours, theirs) = (planned.value_fields(), target.value_fields());
    let expression = |stored: &Field| {
        let (field, expr) = ours.iter().zip(expressions.iter()).find(|(field, _)| field.name == stored.name)?;
        match (&field.ty, &stored.ty) {
            (SqlType::Int, SqlType::BigInt) => Some(expr.clone().cast(&stored.ty)),
            (ty, stored) => (ty == stored).then(|| expr.clone()),
        }
    };
    let is_alike =
        ours.len() == theirs.len() && planned.key_fields() == target.key_fields() && planned.window == target.window;
    let Some(ordered) = theirs.iter().map(expression).collect::<Option<_>>().filter(|_| is_alike) else {
        let [ours, theirs] = [&**planned, &*target].map(|source| {
            let columns = Vec::from_iter(source.listed_columns().map(Column::to_string)).join(", ");
            format!("({columns}){}", source.window.map_or(String::new(), |it| format!(" in {} windows", it.name())))
        });
        return Err(format!("Freshet would give it the columns {ours}, and ksqlDB has stored {theirs}"));
    };
    (*expressions, *planned) = (ordered, target);
    (project.output.columns, write.output.columns) = (theirs.clone(), theirs);
    Ok(query)
}

fn cause_of(refusal: Refusal) -> Obstacle {
    Error::from_refusal(refusal).message
}
