//! `DROP STREAM`, `DROP TABLE`, `TERMINATE`, `PAUSE` and `RESUME`.

use std::sync::Arc;

use freshet_sql::{DropSource, Error, Ident, QueryTarget, Result};
use freshet_types::QueryId;

use crate::{Change, Kind, Origin, Outcome, Planner, QueryKind, Source};

pub(super) fn source_of_kind<'p>(planner: &'p Planner, name: &Ident, kind: Kind) -> Result<&'p Arc<Source>> {
    let source = planner.catalog.source(name)?;
    if source.kind != kind {
        return Err(Error::at(name.span, format!("{} is a {}, not a {}", name.name, source.kind.noun(), kind.noun())));
    }
    Ok(source)
}

pub(crate) fn drop_source(planner: &Planner, drop: &DropSource) -> Result<Outcome> {
    let name = &drop.name.name;
    if drop.if_exists && planner.catalog.find_source(name).is_none() {
        return Ok(Outcome::new(format!("Source `{name}` does not exist."), []));
    }
    let source = source_of_kind(planner, &drop.name, drop.kind.into())?;
    let refuse = |message: String| Error::at(drop.name.span, message);

    let inserters = planner.catalog.writers_of(name).filter(|query| query.kind == QueryKind::InsertInto);
    let users: Vec<&str> = planner.catalog.readers_of(name).chain(inserters).map(|query| query.id.0.as_str()).collect();
    if !users.is_empty() {
        let error = refuse(format!("{name} cannot be dropped while queries use it: {}", users.join(", ")));
        return Err(error.hint("TERMINATE them, or DROP what they write"));
    }
    if drop.delete_topic {
        if source.origin == Origin::ReadOnly {
            return Err(refuse(format!("{name} is a read-only SOURCE, so its topic cannot be deleted")));
        }
        if let Some(other) = planner.catalog.sources().find(|other| other.topic == source.topic && other.name != *name)
        {
            return Err(refuse(format!("the topic {} cannot be deleted: {} uses it too", source.topic, other.name)));
        }
    }
    let creator = planner.catalog.creator_of(name).map(|query| Change::RemoveQuery(query.id.clone()));
    let message = format!("Source `{name}` (topic: {}) was dropped.", source.topic);
    Ok(Outcome {
        delete_topic: drop.delete_topic.then(|| source.topic.clone()),
        ..Outcome::new(message, creator.into_iter().chain([Change::RemoveSource(name.clone())]))
    })
}

/// `done` is the verb for the reply.
pub(crate) fn change_queries(
    planner: &Planner,
    target: &QueryTarget,
    done: &str,
    change: fn(QueryId) -> Change,
) -> Result<Outcome> {
    let QueryTarget::Id(id) = target else {
        let queries = planner.catalog.queries().filter(|query| query.kind != QueryKind::SourceTable);
        return Ok(Outcome::new(format!("Query {done}."), queries.map(|query| change(query.id.clone()))));
    };
    let query = planner.catalog.query(id)?;
    let change = change(query.id.clone());
    if query.kind == QueryKind::SourceTable && matches!(change, Change::RemoveQuery(_)) {
        let error = Error::at(id.span, format!("{} belongs to the table {}", query.id, query.target));
        return Err(error.hint("DROP the table instead"));
    }
    Ok(Outcome::new(format!("Query {done}."), [change]))
}
