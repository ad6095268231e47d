//! Plans, on a draft, the statements that make the service match a file. It changes nothing.

use std::collections::BTreeSet;
use std::fmt;

use freshet_plan::swap_versions;
use freshet_plan::{Catalog, Change, PersistentQuery, Planner, QueryKind, changes_nothing, connector_config};
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::{CreateAs, DropSource, Ident, QueryAction, QueryTarget, Span, Statement, parse_statement};
use freshet_types::QueryId;

use super::declaration::{declaration, source_kind};
use super::object::Object;
use crate::commands::Service;
use crate::connectors::ConnectorChange;
use crate::{Draft, Error, Parsed, Refusal, Result, check_fits_file, put_query};

#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ApplyOptions {
    pub dry_run: bool,
    /// Drops what the file does not have.
    pub prune: bool,
}

/// One step, as it is reported.
#[derive(serde::Serialize)]
pub struct Applied {
    /// `create`, `replace`, `backfill` or `drop`
    pub action: &'static str,
    pub object: String,
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.action, self.object)
    }
}

pub(crate) struct Step {
    pub applied: Applied,
    pub statement: Statement,
    pub text: String,
    pub session: Session,
    /// The backfills that must be over before it.
    pub awaits: Vec<QueryId>,
}

/// A statement of the file.
struct Wanted<'s> {
    parsed: Parsed<'s>,
    span: Span,
    session: Session,
    /// `None` for an `INSERT` that does not run yet.
    object: Option<Object>,
}

struct Comparison<'a> {
    draft: Draft<'a>,
    service: &'a Service,
    settings: &'a Settings,
    steps: Vec<Step>,
    /// The draft has them as swapped, each with the stream or table that it fills.
    backfills: Vec<(QueryId, String)>,
}

pub(crate) fn steps<'a>(
    script: &str,
    draft: Draft<'a>,
    service: &'a Service,
    settings: &'a Settings,
    options: ApplyOptions,
) -> Result<Vec<Step>> {
    let mut comparison = Comparison { draft, service, settings, steps: Vec::new(), backfills: Vec::new() };
    let file = comparison.read(script)?;
    let named = BTreeSet::from_iter(file.iter().filter_map(|wanted| wanted.object.clone()));
    let others =
        Vec::from_iter(Object::all(&service.catalog, settings).into_iter().rev().filter(|one| !named.contains(one)));
    // A query may call a function until the file has replaced it.
    let (last, first): (Vec<_>, Vec<_>) =
        others.iter().filter(|_| options.prune).partition(|object| matches!(object, Object::Function(_)));
    first.into_iter().try_for_each(|object| comparison.drop(object))?;
    for wanted in &file {
        comparison.take(wanted, &others).map_err(|refusal| match refusal {
            Refusal::Sql(error) => {
                wanted.parsed.error(error.or_at(Span::new(0, wanted.span.range().len().min(6))).into())
            }
            Refusal::Other(error) => error,
        })?;
    }
    last.into_iter().try_for_each(|object| comparison.drop(object))?;
    Ok(comparison.steps)
}

impl Comparison<'_> {
    fn read<'s>(&mut self, script: &'s str) -> Result<Vec<Wanted<'s>>> {
        let (mut file, mut named) = (Vec::new(), BTreeSet::new());
        let inserts = self.service.catalog.queries().filter(|query| query.kind == QueryKind::InsertInto);
        let mut unmatched = Vec::from_iter(inserts.map(|query| (&query.id, parse_statement(&query.statement).ok())));
        for span in freshet_sql::split(script) {
            let refuse = |message: String| Error::invalid(freshet_sql::Error::at(span, message).render_masked(script));
            let mut parsed = Parsed::new(script, span, &self.draft.session)?;
            check_fits_file(&parsed.statement).map_err(|_| refuse(ONLY_DEFINITIONS.to_owned()))?;
            parsed.statement = reworded(parsed.statement, false);
            let parsed = parsed.with_module(&self.draft.catalog, self.settings)?;
            let object = match &parsed.statement {
                Statement::CreateSource(create) => Some(Object::Source(create.name.name.clone())),
                Statement::CreateAs(create) => Some(Object::Source(create.name.name.clone())),
                Statement::CreateView { name, .. } => Some(Object::View(name.name.clone())),
                Statement::CreateType { name, .. } => Some(Object::Type(name.name.clone())),
                Statement::CreateFunction(create) => Some(Object::Function(create.name.name.clone())),
                Statement::CreateConnector(create) => Some(Object::Connector(create.name.name.clone())),
                insert @ (Statement::InsertSelect(_) | Statement::InsertBranches(_)) => {
                    let position = unmatched.iter().position(|(_, running)| running.as_ref() == Some(insert));
                    position.map(|position| Object::Insert(unmatched.remove(position).0.clone()))
                }
                other => {
                    self.draft.session.follow(other, self.settings).map_err(|error| refuse(error.to_string()))?;
                    continue;
                }
            };
            if let Some(object) = object.as_ref().filter(|&object| !named.insert(object.clone())) {
                return Err(refuse(format!("the file defines {} twice", object.name())));
            }
            file.push(Wanted { parsed, span, session: self.draft.session.clone(), object });
        }
        Ok(file)
    }

    /// `others` are what the service has, and the file does not.
    fn take(&mut self, wanted: &Wanted, others: &[Object]) -> Result<(), Refusal> {
        self.draft.session = wanted.session.clone();
        let (statement, text, catalog) = (&wanted.parsed.statement, wanted.parsed.shown(), self.draft.catalog.clone());
        let exists = match (statement, &wanted.object) {
            (_, Some(Object::Insert(_))) => return Ok(()),
            (Statement::CreateType { name, ty, .. }, _) => {
                if let Some(existing) = catalog.types().get(&name.name) {
                    if catalog.resolve_type(ty)? == *existing {
                        return Ok(());
                    }
                    self.drop(&Object::Type(name.name.clone()))?;
                }
                false
            }
            (Statement::CreateConnector(create), _) => {
                let refuse = |problem| Err(freshet_sql::Error::at(create.name.span, problem).into());
                match catalog.find_connector(&create.name.name) {
                    Some(old) if (old.kind, &old.config) == (create.kind, &connector_config(create)?) => return Ok(()),
                    Some(_) => return refuse("a connector cannot go on with other settings: DROP it first"),
                    None if ConnectorChange::Create(create).is_built_in(&catalog)? => false,
                    None => return refuse("Kafka Connect keeps this connector, and apply manages only built-in ones"),
                }
            }
            (_, Some(Object::View(name))) => catalog.find_view(name).is_some(),
            (_, Some(Object::Function(name))) => catalog.find_function(name).is_some(),
            (_, Some(Object::Source(name))) => catalog.find_source(name).is_some(),
            _ => false,
        };
        let next = wanted.object.as_ref().and_then(|object| catalog.next_version(&object.query(&catalog)?.id));
        if exists && self.is_as_written(wanted, &text)? {
            if let Some(next) = next {
                let cancel = Statement::AlterQuery(Ident::new(&next.id.0), QueryAction::CancelBackfill);
                self.draft.take(&cancel, "")?;
                self.add(
                    Applied { action: "drop", object: format!("the backfill of {}", next.target) },
                    cancel.clone(),
                    cancel.to_string(),
                );
            }
            return Ok(());
        }
        let statement = reworded(statement.clone(), exists);
        let Some(outcome) = self.draft.take(&statement, &text)? else { return Ok(()) };
        let query = put_query(&outcome.changes);
        if changes_nothing(&outcome, &catalog) && query.is_none_or(|query| self.is_tuned(query)) {
            // The statements after it must see the catalog that the service will have.
            self.draft.catalog = catalog;
            query.into_iter().for_each(|query| self.assume_swap(query));
            return Ok(());
        }
        let object = match (&wanted.object, query) {
            (Some(object), _) => object.clone(),
            (None, Some(insert)) => {
                self.check_is_no_edit(insert, others)?;
                Object::Insert(insert.id.clone())
            }
            (None, None) => return Ok(()),
        };
        let action = match outcome.changes[0] {
            Change::PutNextVersion(_) => "backfill",
            _ if exists => "replace",
            _ => "create",
        };
        self.add(Applied { action, object: object.described(&self.draft.catalog).to_string() }, statement, text);
        query.into_iter().for_each(|query| self.assume_swap(query));
        Ok(())
    }

    /// A step may count on a backfill before it, if it reads that one's result or takes away what the old version reads.
    fn add(&mut self, applied: Applied, statement: Statement, text: String) {
        let reads = statement.query().map(|query| query.free_names());
        let may_count_on = |target: &String| match &reads {
            Some(names) => names.iter().any(|name| name == target || self.draft.catalog.find_view(name).is_some()),
            None => applied.action != "create",
        };
        let awaits =
            self.backfills.iter().filter(|(_, target)| may_count_on(target)).map(|(id, _)| id.clone()).collect();
        self.steps.push(Step { applied, statement, text, session: self.draft.session.clone(), awaits });
    }

    /// If `query` is a next version, the statements after it see it as the query.
    fn assume_swap(&mut self, query: &PersistentQuery) {
        let changes = swap_versions(&self.draft.catalog, &query.id);
        self.backfills.extend((!changes.is_empty()).then(|| (query.id.clone(), query.target.clone())));
        changes.into_iter().for_each(|change| self.draft.catalog.apply(change));
    }

    /// Whether a source that exists needs no planning: a stored plan goes on running, whatever a new one would be.
    fn is_as_written(&self, wanted: &Wanted, text: &str) -> Result<bool, Refusal> {
        let (catalog, statement) = (&self.draft.catalog, &wanted.parsed.statement);
        let Some(object @ Object::Source(name)) = &wanted.object else { return Ok(false) };
        let Some(source) = catalog.find_source(name) else { return Ok(false) };
        match (statement, object.query(catalog)) {
            (Statement::CreateSource(create), None) => Ok(*create
                == declaration(source, catalog, &self.settings.defaults)
                || ((create.read_only || create.global)
                    && self.draft.with_planner(|planner| planner.describe_declaration(create))?.is_alike(source))),
            (Statement::CreateSource(create), Some(query)) => {
                let error = freshet_sql::Error::at(create.name.span, format!("the query {} fills {name}", query.id));
                Err(error.hint("TERMINATE it first").into())
            }
            (_, Some(query)) => {
                let is_same =
                    parse_statement(&query.statement).is_ok_and(|stored| reworded(stored, false) == *statement);
                let columns = |catalog: &Catalog, name| catalog.find_source(name).map(|source| source.columns.clone());
                let reads_new_columns = query
                    .plan
                    .sources()
                    .any(|read| columns(catalog, &read.name) != columns(&self.service.catalog, &read.name));
                Ok(is_same
                    && self.is_tuned(query)
                    && !(reads_new_columns && self.would_widen(query, statement, text)?))
            }
            (_, None) => Ok(false),
        }
    }

    /// Whether the same statement would now give other columns, as with `SELECT *`.
    fn would_widen(&self, query: &PersistentQuery, statement: &Statement, text: &str) -> Result<bool, Refusal> {
        let mut without = self.draft.catalog.clone();
        without.apply(Change::RemoveQuery(query.id.clone()));
        without.apply(Change::RemoveSource(query.target.clone()));
        let outcome =
            self.draft.with_planner(|planner| Planner { catalog: &without, ..*planner }.change(statement, text))?;
        let target = put_query(&outcome.changes).and_then(|anew| anew.plan.targets().next());
        Ok(target.map(|target| &target.columns) != query.plan.targets().next().map(|target| &target.columns))
    }

    fn is_tuned(&self, query: &PersistentQuery) -> bool {
        self.service.is_tuned_by(&query.id, &self.draft.session.properties, self.settings)
    }

    /// Beside its old version an edited `INSERT` would write each row twice, and in its place it would miss some.
    fn check_is_no_edit(&self, new: &PersistentQuery, others: &[Object]) -> freshet_sql::Result<()> {
        let ends = |query: &PersistentQuery| {
            BTreeSet::from_iter(query.plan.sources().chain(query.plan.targets()).map(|source| source.name.clone()))
        };
        let mut running = others.iter().filter_map(|object| object.query(&self.service.catalog));
        match running
            .find(|old| old.kind == QueryKind::InsertInto && old.target == new.target && ends(old) == ends(new))
        {
            Some(old) => {
                Err(freshet_sql::Error::new(format!("this would change {}, and an INSERT cannot be replaced", old.id))
                    .hint(format!("TERMINATE {} first", old.id)))
            }
            None => Ok(()),
        }
    }

    /// It never deletes a topic.
    fn drop(&mut self, object: &Object) -> Result<()> {
        let (name, if_exists, catalog) = (Ident::new(object.name()), false, &self.draft.catalog);
        let statement = match object {
            Object::View(_) => Statement::DropView { name, if_exists },
            Object::Type(_) => Statement::DropType { name, if_exists },
            Object::Function(_) => Statement::DropFunction { name, if_exists },
            Object::Connector(_) => Statement::DropConnector { name, if_exists },
            Object::Insert(_) => Statement::Terminate(QueryTarget::Id(name)),
            Object::Source(_) => {
                let kind = source_kind(catalog.source(&name).map_err(|error| Error::invalid(error.message))?.kind);
                Statement::Drop(DropSource { kind, name, if_exists, delete_topic: false, cascade: false })
            }
        };
        let (applied, text) =
            (Applied { action: "drop", object: object.described(catalog).to_string() }, statement.to_string());
        if let Err(refusal) = self.draft.take(&statement, &text) {
            let Error { kind, message } = Error::from_refusal(refusal);
            return Err(Error { kind, message: format!("cannot {applied}, which is not in the file: {message}") });
        }
        self.add(applied, statement, text);
        Ok(())
    }
}

const ONLY_DEFINITIONS: &str = "apply takes only CREATE, INSERT ... SELECT, SET and DEFINE";

/// The file says what there should be, so its own `OR REPLACE` and `IF NOT EXISTS` mean nothing.
fn reworded(mut statement: Statement, replaces: bool) -> Statement {
    match &mut statement {
        Statement::CreateSource(create) => (create.or_replace, create.if_not_exists) = (replaces, false),
        Statement::CreateAs(CreateAs { or_replace, if_not_exists, .. })
        | Statement::CreateView { or_replace, if_not_exists, .. } => (*or_replace, *if_not_exists) = (replaces, false),
        Statement::CreateFunction(create) => (create.or_replace, create.if_not_exists) = (replaces, false),
        _ => {}
    }
    statement
}
