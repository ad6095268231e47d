//! `BACKFILL`: a new version of a query that builds its own state from history, and then takes the running one's place.

use std::sync::Arc;

use freshet_sql::{CreateAs, Error, Ident, Literal, Property, Result, Span, Statement, parse_statement};
use freshet_types::{Millis, QueryId, Timestamp};

use super::columns::Losses;
use super::followers::followers;
use super::properties::Properties;
use super::replace::{Replacing, check_source_replacement};
use crate::{Catalog, Change, Kind, Operation, QueryKind, QueryPlan, Source, Start};

const NAME: &str = "BACKFILL";

/// How much of its streams a new version reads. It reads its tables whole.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum History {
    All,
    Last(Millis),
    None,
}

impl History {
    pub fn of(properties: &Properties) -> Result<Option<History>> {
        Ok(match properties.text(NAME)?.map(|text| text.trim().to_uppercase()).as_deref() {
            None => None,
            Some("ALL") => Some(History::All),
            Some("NONE") => Some(History::None),
            Some(_) => {
                let length = properties
                    .duration(NAME)
                    .map_err(|error| error.hint("use 'ALL', 'NONE', or a length such as '7 DAYS'"));
                length?.map(History::Last)
            }
        })
    }

    pub fn begin(self, plan: &mut QueryPlan) {
        for step in &mut plan.steps {
            if let Operation::Read { source, start } = &mut step.operation {
                *start =
                    if self == History::All || source.kind == Kind::Table { Start::Earliest } else { Start::Latest };
            }
        }
        plan.start_time = if let History::Last(length) = self { Some(Timestamp::now() - length) } else { None };
    }
}

/// The `BACKFILL` of a stored statement, in upper case.
pub fn asks_for_backfill(statement: &str) -> Option<String> {
    let Ok(Statement::CreateAs(create)) = parse_statement(statement) else { return None };
    create.properties.iter().find(|it| is_backfill(it)).map(|property| property.value.to_string().to_uppercase())
}

/// The statement that replaces the query of `create` from its whole history.
pub fn with_backfill(create: &CreateAs) -> Statement {
    let mut create = CreateAs { or_replace: true, if_not_exists: false, ..create.clone() };
    create.properties.retain(|property| !is_backfill(property));
    let (name, value) = (Ident::new(NAME), Literal::String("ALL".to_owned()));
    create.properties.push(Property { name, value, value_span: Span::default() });
    Statement::CreateAs(create)
}

fn is_backfill(property: &Property) -> bool {
    property.name.name.eq_ignore_ascii_case(NAME)
}

/// Fails unless the rows of `new` can take the place of those of `old` in its topic.
pub fn check_backfill(old: &Source, new: &Source) -> Result<()> {
    check_source_replacement(old, new, Replacing::ByBackfill)
}

/// The queries that read a table follow a change of its windows by a backfill of their own, which an `INSERT` cannot have.
pub(super) fn check_readers(catalog: &Catalog, old: &Source, new: &Source) -> Result<()> {
    let is_session = |source: &Source| source.window == Some(crate::WindowType::Session);
    let is_stuck = |kind| is_session(old) != is_session(new) || kind != QueryKind::CreateAs;
    match catalog.readers_of(&old.name).find(|reader| old.window != new.window && is_stuck(reader.kind)) {
        Some(reader) => Err(Error::new(format!(
            "{} cannot be replaced: the query {} could not read its new windows",
            old.name, reader.id
        ))),
        None => Losses::between(old, new).check_are_unused(old, catalog),
    }
}

/// A query must not begin to use a column that a backfill is about to take away.
pub(crate) fn check_outlasts_swaps(catalog: &Catalog, changes: &[Change]) -> Result<()> {
    for next in catalog.next_versions() {
        let (Some(old), Some(new)) = (catalog.find_source(&next.target), next.plan.targets().next()) else { continue };
        for change in changes {
            if let Change::PutQuery(query) | Change::PutNextVersion(query) = change {
                let checked = Losses::between(old, new).check_plan(old, &query.plan, &query.id.0, query.id == next.id);
                checked.map_err(|error| {
                    Error::new(format!("a backfill is replacing {}, and then {}", old.name, error.message))
                })?;
            }
        }
    }
    Ok(())
}

/// What makes the next version of a query the one that counts.
pub fn swap_versions(catalog: &Catalog, id: &QueryId) -> Vec<Change> {
    let Some(target) = catalog.next_version(id).and_then(|next| next.plan.targets().next()) else { return Vec::new() };
    let own = [Change::PutSource(Arc::clone(target)), Change::SwapVersions(id.clone())];
    own.into_iter().chain(followers(catalog, target)).collect()
}
