//! Everything that statements have defined. It changes only through [`Change`]s, which the command topic stores.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_expr::{UserBody, UserFunction};
use freshet_sql::{Error, Expr, ExprKind, Ident, Result, TypeName};
use freshet_types::{QueryId, SqlType};
use serde::{Deserialize, Serialize};

use crate::{BuiltInConnector, QueryPlan, Source, View};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    sources: BTreeMap<String, Arc<Source>>,
    views: BTreeMap<String, Arc<View>>,
    types: BTreeMap<String, SqlType>,
    functions: BTreeMap<String, Arc<UserFunction>>,
    connectors: BTreeMap<String, Arc<BuiltInConnector>>,
    queries: BTreeMap<QueryId, Arc<PersistentQuery>>,
    /// Each is being built by a backfill, beside the query with its id.
    next_versions: BTreeMap<QueryId, Arc<PersistentQuery>>,
    queries_ever_created: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PersistentQuery {
    pub id: QueryId,
    pub kind: QueryKind,
    /// The stream or table that it fills. With branches, the first of [`QueryPlan::targets`].
    pub target: String,
    pub statement: String,
    pub plan: QueryPlan,
    pub paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueryKind {
    CreateAs,
    InsertInto,
    /// Keeps a `SOURCE` or `GLOBAL` table queryable.
    SourceTable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    PutSource(Arc<Source>),
    RemoveSource(String),
    /// With the id of a running query, this replaces its plan and keeps its state.
    PutQuery(Arc<PersistentQuery>),
    RemoveQuery(QueryId),
    Pause(QueryId),
    Resume(QueryId),
    PutType(String, SqlType),
    RemoveType(String),
    PutFunction(Arc<UserFunction>),
    RemoveFunction(String),
    PutConnector(Arc<BuiltInConnector>),
    RemoveConnector(String),
    PutView(Arc<View>),
    RemoveView(String),
    /// Has the id of the query that it is to replace.
    PutNextVersion(Arc<PersistentQuery>),
    RemoveNextVersion(QueryId),
    /// The next version becomes the query.
    SwapVersions(QueryId),
}

impl Change {
    /// The stream or table that it defines, now or after a backfill.
    pub fn defined_source(&self) -> Option<&Arc<Source>> {
        match self {
            Change::PutSource(source) => Some(source),
            Change::PutNextVersion(query) => query.plan.targets().next(),
            _ => None,
        }
    }

    pub(crate) fn put_query(mut query: PersistentQuery) -> Change {
        query.plan.assign_state_ids(crate::Cut::AtRepartitions);
        Change::PutQuery(Arc::new(query))
    }
}

impl Catalog {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::PutSource(source) => drop(self.sources.insert(source.name.clone(), source)),
            Change::RemoveSource(name) => drop(self.sources.remove(&name)),
            Change::PutQuery(query) => {
                let replaced = self.queries.insert(query.id.clone(), self.linked(query));
                self.queries_ever_created += u64::from(replaced.is_none());
            }
            Change::RemoveQuery(id) => drop((self.queries.remove(&id), self.next_versions.remove(&id))),
            Change::PutNextVersion(query) => drop(self.next_versions.insert(query.id.clone(), self.linked(query))),
            Change::RemoveNextVersion(id) => drop(self.next_versions.remove(&id)),
            Change::SwapVersions(id) => self.queries.extend(self.next_versions.remove_entry(&id)),
            Change::Pause(id) => self.set_paused(&id, true),
            Change::Resume(id) => self.set_paused(&id, false),
            Change::PutType(name, ty) => drop(self.types.insert(name, ty)),
            Change::RemoveType(name) => drop(self.types.remove(&name)),
            Change::PutView(view) => drop(self.views.insert(view.name.clone(), view)),
            Change::RemoveView(name) => drop(self.views.remove(&name)),
            Change::PutFunction(mut function) => {
                if let UserBody::Sql(body) = &mut Arc::make_mut(&mut function).body {
                    self.link(body);
                }
                self.functions.insert(function.name.clone(), function);
            }
            Change::RemoveFunction(name) => drop(self.functions.remove(&name)),
            Change::PutConnector(connector) => drop(self.connectors.insert(connector.name.clone(), connector)),
            Change::RemoveConnector(name) => drop(self.connectors.remove(&name)),
        }
    }

    fn linked(&self, mut query: Arc<PersistentQuery>) -> Arc<PersistentQuery> {
        let plan = &mut Arc::make_mut(&mut query).plan;
        plan.assign_state_ids(crate::Cut::AtRepartitions);
        for step in &mut plan.steps {
            step.operation.expressions_mut().into_iter().for_each(|expr| self.link(expr));
        }
        query
    }

    /// Gives each call of a user's function its definition. Stored expressions hold only the name.
    pub(crate) fn link(&self, expr: &mut Expr) {
        if let ExprKind::Call { name, .. } | ExprKind::Over { name, .. } = &mut expr.kind
            && let Some(function) = self.functions.get(&name.name)
        {
            name.definition = Some(function.clone());
        }
        expr.children_mut().for_each(|child| self.link(child));
    }

    fn set_paused(&mut self, id: &QueryId, paused: bool) {
        for query in self.queries.get_mut(id).into_iter().chain(self.next_versions.get_mut(id)) {
            Arc::make_mut(query).paused = paused;
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.sources.values()
    }

    pub fn find_source(&self, name: &str) -> Option<&Arc<Source>> {
        self.sources.get(name)
    }

    pub fn source(&self, name: &Ident) -> Result<&Arc<Source>> {
        self.find_source(&name.name).ok_or_else(|| {
            if self.views.contains_key(&name.name) {
                return Error::at(name.span, format!("{name} is a view, which can only be selected from"))
                    .hint(format!("SHOW CREATE {name} gives its query"));
            }
            Error::at(name.span, format!("there is no stream or table named {}", name.name))
                .suggest_identifier(&name.name, self.sources.keys().chain(self.views.keys()).map(String::as_str))
        })
    }

    pub fn views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.views.values()
    }

    pub fn find_view(&self, name: &str) -> Option<&Arc<View>> {
        self.views.get(name)
    }

    pub fn types(&self) -> &BTreeMap<String, SqlType> {
        &self.types
    }

    pub fn resolve_type(&self, ty: &TypeName) -> Result<SqlType> {
        ty.resolve(&|name| self.types.get(name).cloned())
    }

    pub fn functions(&self) -> impl Iterator<Item = &Arc<UserFunction>> {
        self.functions.values()
    }

    pub fn find_function(&self, name: &str) -> Option<&Arc<UserFunction>> {
        self.functions.get(name)
    }

    pub fn connectors(&self) -> impl Iterator<Item = &Arc<BuiltInConnector>> {
        self.connectors.values()
    }

    pub fn find_connector(&self, name: &str) -> Option<&Arc<BuiltInConnector>> {
        self.connectors.get(name)
    }

    pub fn queries(&self) -> impl Iterator<Item = &Arc<PersistentQuery>> {
        self.queries.values()
    }

    pub fn find_query(&self, id: &QueryId) -> Option<&Arc<PersistentQuery>> {
        self.queries.get(id)
    }

    pub fn next_version(&self, id: &QueryId) -> Option<&Arc<PersistentQuery>> {
        self.next_versions.get(id)
    }

    pub fn next_versions(&self) -> impl Iterator<Item = &Arc<PersistentQuery>> {
        self.next_versions.values()
    }

    /// The queries, and then their next versions.
    pub(crate) fn all_versions(&self) -> impl Iterator<Item = &Arc<PersistentQuery>> {
        self.queries().chain(self.next_versions())
    }

    pub fn query(&self, id: &Ident) -> Result<&Arc<PersistentQuery>> {
        self.queries().find(|query| query.id.0.eq_ignore_ascii_case(&id.name)).ok_or_else(|| {
            Error::at(id.span, format!("there is no query with the id {}", id.name))
                .hint("SHOW QUERIES lists them")
                .suggest(&id.name, self.queries.keys().map(|id| id.0.as_str()))
        })
    }

    pub fn readers_of(&self, source: &str) -> impl Iterator<Item = &Arc<PersistentQuery>> {
        let reads = move |query: &PersistentQuery| query.plan.sources().any(|read| read.name == source);
        self.queries().filter(move |query| query.kind != QueryKind::SourceTable && reads(query))
    }

    pub fn writers_of(&self, source: &str) -> impl Iterator<Item = &Arc<PersistentQuery>> {
        let writes = move |query: &PersistentQuery| query.plan.targets().any(|target| target.name == source);
        self.queries().filter(move |query| query.target == source || writes(query))
    }

    /// The query that was created together with `source`, if it still runs.
    pub(crate) fn creator_of(&self, source: &str) -> Option<&Arc<PersistentQuery>> {
        self.writers_of(source).find(|query| query.kind != QueryKind::InsertInto)
    }

    /// An id that no query has. Those that were taken over from ksqlDB may have any number.
    pub(crate) fn next_query_id(&self, prefix: &str) -> QueryId {
        let mut ids = (self.queries_ever_created..).map(|number| QueryId(format!("{prefix}_{number}")));
        ids.find(|id| !self.queries.contains_key(id)).expect("there are more numbers than queries")
    }
}
