//! `DROP STREAM`, `DROP TABLE`, `TERMINATE`, `PAUSE` and `RESUME`.

use std::sync::Arc;

use freshet_sql::{DropSource, Error, Ident, QueryAction, QueryTarget, Result};
use freshet_types::QueryId;

use crate::{Catalog, Change, Kind, Origin, Outcome, PersistentQuery, Planner, QueryKind, Source};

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

    let users: Vec<&str> = users_of(planner.catalog, name).map(|query| query.id.0.as_str()).collect();
    if !users.is_empty() && !drop.cascade {
        let error = refuse(format!("{name} cannot be dropped while queries use it: {}", users.join(", ")));
        return Err(error.hint("TERMINATE them, DROP what they write, or add CASCADE"));
    }
    let (queries, sources) = with_dependants(planner.catalog, name);
    let reads_one = |next: &&Arc<PersistentQuery>| next.plan.sources().any(|read| sources.contains(&read.name));
    if let Some(next) = planner.catalog.next_versions().filter(reads_one).find(|next| !queries.contains(&next.id)) {
        return Err(refuse(format!("{name} cannot be dropped while the next version of {} needs it", next.id))
            .hint(format!("ALTER QUERY {} CANCEL BACKFILL", next.id)));
    }
    let views = super::view::views_over(planner.catalog, &sources);
    if !views.is_empty() && !drop.cascade {
        return Err(refuse(format!("{name} cannot be dropped while views read it: {}", views.join(", ")))
            .hint("DROP them, or add CASCADE"));
    }
    if drop.delete_topic {
        if source.origin == Origin::ReadOnly {
            return Err(refuse(format!("{name} is a read-only SOURCE, so its topic cannot be deleted")));
        }
        let shares_it = |other: &&Arc<Source>| other.topic == source.topic && !sources.contains(&other.name);
        if let Some(other) = planner.catalog.sources().find(shares_it) {
            return Err(refuse(format!("the topic {} cannot be deleted: {} uses it too", source.topic, other.name)));
        }
    }
    let mut message = format!("Source `{name}` (topic: {}) was dropped.", source.topic);
    if sources.len() + views.len() > 1 {
        let names = Vec::from_iter(sources[1..].iter().chain(&views).map(|name| format!("`{name}`")));
        message += &format!(" Also dropped: {}.", names.join(", "));
    }
    if drop.cascade && !queries.is_empty() {
        message += &format!(" Terminated: {}.", Vec::from_iter(queries.iter().map(|id| id.0.as_str())).join(", "));
    }
    // The one that was named comes last, which tells whose topic is to be deleted.
    let changes = queries
        .into_iter()
        .map(Change::RemoveQuery)
        .chain(views.into_iter().map(Change::RemoveView))
        .chain(sources.into_iter().rev().map(Change::RemoveSource));
    Ok(Outcome { delete_topic: drop.delete_topic.then(|| source.topic.clone()), ..Outcome::new(message, changes) })
}

/// The queries that read a source, or insert into it.
fn users_of<'c>(catalog: &'c Catalog, name: &'c str) -> impl Iterator<Item = &'c Arc<PersistentQuery>> {
    catalog.readers_of(name).chain(catalog.writers_of(name).filter(|query| query.kind == QueryKind::InsertInto))
}

/// The queries that cannot outlast a source; and that source, followed by those that these queries have made.
fn with_dependants(catalog: &Catalog, name: &str) -> (Vec<QueryId>, Vec<String>) {
    let (mut queries, mut sources, mut visited) = (Vec::new(), vec![name.to_owned()], 0);
    while let Some(name) = sources.get(visited).cloned() {
        for query in catalog.creator_of(&name).into_iter().chain(users_of(catalog, &name)) {
            if !queries.contains(&query.id) {
                queries.push(query.id.clone());
            }
            if query.kind == QueryKind::CreateAs && !sources.contains(&query.target) {
                sources.push(query.target.clone());
            }
        }
        visited += 1;
    }
    (queries, sources)
}

/// Which record to skip, and which offsets to seek, only the servers can tell.
pub(crate) fn alter_query(planner: &Planner, id: &Ident, action: &QueryAction) -> Result<Outcome> {
    let query = planner.catalog.query(id)?;
    let (refuse, is_changing) = (
        |problem| Error::at(id.span, format!("{} {problem}", query.id)),
        planner.catalog.next_version(&query.id).is_some(),
    );
    match action {
        QueryAction::CancelBackfill if is_changing => {
            Ok(Outcome::new("Backfill cancelled.", [Change::RemoveNextVersion(query.id.clone())]))
        }
        QueryAction::CancelBackfill => Err(refuse("has no backfill, or is already being swapped")),
        QueryAction::Seek { .. } if is_changing => Err(refuse("cannot be moved during a backfill")),
        QueryAction::Seek { .. } if !query.paused => Err(refuse("is not paused").hint(format!("PAUSE {}", query.id))),
        QueryAction::Seek { .. } | QueryAction::Skip => Ok(Outcome::default()),
    }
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
