//! `CREATE STREAM ... AS SELECT` and `CREATE TABLE ... AS SELECT`.

use std::sync::Arc;

use freshet_formats::{Encoding, Format, Side};
use freshet_sql::{CreateAs, Error, Ident, Result};

use super::backfill::{History, asks_for_backfill, check_readers, with_backfill};
use super::create_source;
use super::followers::followers;
use super::header_columns::move_to_headers;
use super::properties::Properties;
use super::replace::{Replacing, check_source_replacement, replacement};
use super::topic;
use super::unchanged::unworded;
use crate::select::{Persistent, Storage};
use crate::*;

pub(crate) fn create_as(planner: &Planner, create: &CreateAs, text: &str) -> Result<Outcome> {
    let (kind, name) = (Kind::from(create.kind), &create.name);
    let properties = Properties::of_derived_source(&create.properties)?;
    if let Some(nothing_to_do) =
        create_source::check_name_is_free(planner, name, create.or_replace, create.if_not_exists)?
    {
        return Ok(nothing_to_do);
    }
    let ttl = properties.duration("STATE_TTL")?;
    let mut result = planner.persistent_select(&create.query, Storage { conditions: &[], ttl })?;
    move_to_headers(&mut result, &properties)?;
    let (history, replaced) = (History::of(&properties)?, planner.catalog.creator_of(&name.name));
    match (properties.parse("START_AT", str::parse)?, history) {
        (Some(at), _) if history.is_none() || replaced.is_none() => result.plan.start_at(at),
        _ => history.into_iter().for_each(|history| history.begin(&mut result.plan)),
    }
    let shape = &result.plan.result().output;
    let has_over = result.plan.steps.iter().any(|step| matches!(step.operation, Operation::Running { .. }));
    if ttl.is_some()
        && ((shape.kind == Kind::Stream && !has_over) || (shape.kind == Kind::Table && shape.window.is_some()))
    {
        return Err(properties
            .error("STATE_TTL", "STATE_TTL applies only to a table with no windows, and to OVER and DISTINCT"));
    }
    if shape.kind != kind {
        let message = format!("the result of this query is a {}, not a {}", shape.kind.noun(), kind.noun());
        return Err(Error::at(name.span, message).hint(format!("use CREATE {} ... AS SELECT", shape.kind)));
    }
    if result.plan.sources().any(|source| source.name == name.name) {
        return Err(Error::at(name.span, format!("{} cannot be defined by a query that reads it", name.name)));
    }
    let target = Arc::new(derived_source(planner, name, &result, &properties, text)?);
    let existing = planner.catalog.find_source(&name.name);
    if let Some(existing) = existing {
        let how = if replaced.is_some() { Replacing::ByBackfill } else { Replacing::InPlace };
        check_source_replacement(existing, &target, how)
            .and_then(|()| check_readers(planner.catalog, existing, &target))
            .map_err(|error| error.or_at(name.span))?;
    }

    let first_source = result.plan.sources().next().expect("a query reads at least one source");
    let (partitions, mut create_topic) =
        topic::topic_of(planner, &target, &properties, Some(topic::topic_size(planner, first_source)?))?;
    if let (Some(topic), Some(retention)) = (&mut create_topic, create.query.window.as_ref().and_then(|w| w.retention))
    {
        topic.settings.entry("retention.ms".to_owned()).or_insert(retention.0.to_string());
    }
    let last = result.plan.steps.len() - 1;
    add_write(&mut result.plan, last, &target, partitions);
    let mut plan = result.plan;
    let mut message = None;
    if let Some((replaced, existing)) = replaced.zip(existing) {
        let (id, is_changing) = (&replaced.id, planner.catalog.next_version(&replaced.id).is_some());
        let in_place = check_source_replacement(existing, &target, Replacing::InPlace);
        match (in_place.and_then(|()| replacement(&replaced.plan, plan.clone())), history) {
            // A script that is run again must not begin its backfill again.
            (Ok(same), Some(_))
                if !is_changing
                    && asks_for_backfill(&replaced.statement) == asks_for_backfill(text)
                    && unworded(&same) == unworded(&replaced.plan) =>
            {
                plan = same
            }
            (_, Some(_)) => {
                message = Some(format!(
                    "Building a new version of {id}, which replaces the running one once it has caught up"
                ))
            }
            (_, None) if is_changing => {
                return Err(Error::at(name.span, format!("a backfill is replacing {id}"))
                    .hint(format!("give this statement a BACKFILL too, or first ALTER QUERY {id} CANCEL BACKFILL")));
            }
            (in_place, None) => {
                let hint = || {
                    format!(
                        "this builds its state anew: {}",
                        freshet_sql::mask_secrets(&with_backfill(create).to_string())
                    )
                };
                plan = in_place.map_err(|error| error.or_at(name.span).hint(hint()))?;
            }
        }
    }
    let prefix = format!("C{}AS_{}", if kind == Kind::Stream { 'S' } else { 'T' }, name.name);
    let query = PersistentQuery {
        id: replaced.map_or_else(|| planner.catalog.next_query_id(&prefix), |replaced| replaced.id.clone()),
        kind: QueryKind::CreateAs,
        target: name.name.clone(),
        statement: text.to_owned(),
        plan,
        paused: replaced.is_some_and(|replaced| replaced.paused),
    };
    if let Some(message) = message {
        let mut next = query;
        next.plan.assign_state_ids(crate::Cut::AtRepartitions);
        return Ok(Outcome { create_topic, ..Outcome::new(message, [Change::PutNextVersion(Arc::new(next))]) });
    }
    let mut outcome = Outcome { create_topic, ..started(Some(target.clone()), query) };
    outcome.changes.extend(followers(planner.catalog, &target));
    Ok(outcome)
}

fn derived_source(
    planner: &Planner,
    name: &Ident,
    result: &Persistent,
    properties: &Properties,
    text: &str,
) -> Result<Source> {
    let shape = &result.plan.result().output;
    let first_source = result.plan.sources().next().expect("a query reads at least one source");
    let key_encoding = if shape.key.is_empty() {
        if properties.has("KEY_FORMAT") && properties.format(Side::Key)? != Some(Format::None) {
            return Err(properties.error("KEY_FORMAT", "KEY_FORMAT is given, but the result has no key columns"));
        }
        let had_no_key = first_source.key_fields().is_empty();
        if had_no_key { first_source.key_encoding.clone() } else { Encoding::new(Format::None) }
    } else {
        let mut encodings = result.plan.sources().map(|source| &source.key_encoding);
        let inherited = encodings.find(|encoding| encoding.format != Format::None).cloned();
        let inherited = inherited.unwrap_or(Encoding::new(planner.defaults.key_format));
        // KAFKA holds one column. ksqlDB refuses more, but has neither of these steps.
        let widens_key = |step: &Step| {
            matches!(step.operation, Operation::TopN(_)) || (step.inputs.len() == 2 && step.output.key.len() > 1)
        };
        let needs_json = shape.key.len() > 1 && result.plan.steps.iter().any(widens_key);
        if needs_json && inherited.format == Format::Kafka { Encoding::new(Format::Json) } else { inherited }
    };
    let is_no_header = |column: &&Column| matches!(column.role, Role::Key | Role::Value);
    let default_topic = || format!("{}{}", planner.defaults.output_topic_prefix, name.name);
    let mut source = Source {
        name: name.name.clone(),
        kind: shape.kind,
        columns: result.columns.clone(),
        topic: properties.text("KAFKA_TOPIC")?.unwrap_or_else(default_topic),
        key_encoding,
        value_encoding: first_source.value_encoding.clone(),
        window: shape.window,
        timestamp: properties.timestamp(&Vec::from_iter(result.columns.iter().filter(is_no_header).cloned()))?,
        max_ahead: properties.duration("TIMESTAMP_MAX_AHEAD")?,
        dead_letter_topic: None,
        origin: Origin::Derived,
        statement: text.to_owned(),
    };
    let used_topics = result.plan.sources().map(|read| &read.topic).chain([&source.topic]);
    source.dead_letter_topic = topic::dead_letter_topic(planner, properties, used_topics)?;
    create_source::choose_encodings(planner, &mut source, properties).map_err(|error| error.or_at(name.span))?;
    Ok(source)
}

pub(super) fn add_write(plan: &mut QueryPlan, input: StepId, target: &Arc<Source>, partitions: u32) {
    plan.then(input, Operation::Write { target: target.clone() }, |shape| shape.partitions = partitions);
}

pub(super) fn started(target: Option<Arc<Source>>, query: PersistentQuery) -> Outcome {
    let message = format!("Created query with ID {}", query.id);
    Outcome::new(message, target.map(Change::PutSource).into_iter().chain([Change::put_query(query)]))
}
