//! The things that a pipeline is made of, and the order in which they can be created.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use freshet_expr::UserFunction;
use freshet_plan::{Catalog, PersistentQuery, QueryKind};
use freshet_settings::Settings;
use freshet_sql::Ident;
use freshet_types::QueryId;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Object {
    Type(String),
    Function(String),
    Connector(String),
    /// With the query that made it.
    Source(String),
    View(String),
    Insert(QueryId),
}

impl Object {
    /// Each after those that it needs. The processing log's stream is left out, since the server declares it.
    pub fn all(catalog: &Catalog, settings: &Settings) -> Vec<Object> {
        let connectors = |writes: bool| {
            let chosen = catalog.connectors().filter(move |one| one.config.contains_key("topic") == writes);
            chosen.map(|one| Object::Connector(one.name.clone()))
        };
        let inserts = catalog.queries().filter(|query| query.kind == QueryKind::InsertInto);
        let unordered = (catalog.types().keys().cloned().map(Object::Type))
            .chain(catalog.functions().map(|function| Object::Function(function.name.clone())))
            .chain(connectors(true))
            .chain(catalog.sources().map(|source| Object::Source(source.name.clone())))
            .chain(catalog.views().map(|view| Object::View(view.name.clone())))
            .chain(inserts.map(|query| Object::Insert(query.id.clone())))
            .chain(connectors(false));
        let log = &settings.processing_log;
        let mut seen =
            BTreeSet::from_iter(log.creates_stream.then(|| Object::Source(Ident::as_written(&log.stream).name)));
        // The flag says that its needs have been put above it.
        let (mut stack, mut ordered) = (Vec::from_iter(unordered.map(|object| (object, false))), Vec::new());
        stack.reverse();
        while let Some((object, is_ready)) = stack.pop() {
            if is_ready {
                ordered.push(object);
            } else if seen.insert(object.clone()) {
                let needs = object.needs(catalog);
                stack.push((object, true));
                stack.extend(needs.into_iter().rev().map(|need| (need, false)));
            }
        }
        ordered
    }

    /// Only among its own kind, since the kinds come in order. Sources and views count as one.
    fn needs(&self, catalog: &Catalog) -> Vec<Object> {
        let named = |name: String| {
            if catalog.find_view(&name).is_some() {
                Some(Object::View(name))
            } else {
                catalog.find_source(&name).map(|_| Object::Source(name))
            }
        };
        match self {
            Object::View(name) => {
                catalog.find_view(name).into_iter().flat_map(|view| view.reads()).filter_map(named).collect()
            }
            Object::Function(name) => {
                let body = catalog.find_function(name).and_then(|function| function.sql_body());
                body.into_iter()
                    .flat_map(UserFunction::called_by)
                    .map(|one| Object::Function(one.name.clone()))
                    .collect()
            }
            Object::Source(name) => match self.query(catalog) {
                Some(query) => {
                    query.plan.sources().map(|read| read.name.clone()).chain(query.reads()).filter_map(named).collect()
                }
                // A query may have created the topic that it is declared on.
                None => {
                    let topic = catalog.find_source(name).map(|source| &source.topic);
                    let sharing = catalog.sources().filter(|other| Some(&other.topic) == topic);
                    let sharing = sharing.map(|other| Object::Source(other.name.clone()));
                    sharing.filter(|other| other.query(catalog).is_some()).collect()
                }
            },
            Object::Type(_) | Object::Connector(_) | Object::Insert(_) => Vec::new(),
        }
    }

    /// The `SELECT` that defines it.
    pub fn query<'c>(&self, catalog: &'c Catalog) -> Option<&'c Arc<PersistentQuery>> {
        match self {
            Object::Source(name) => catalog.writers_of(name).find(|query| query.kind == QueryKind::CreateAs),
            Object::Insert(id) => catalog.find_query(id),
            _ => None,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Object::Type(name)
            | Object::Function(name)
            | Object::Connector(name)
            | Object::Source(name)
            | Object::View(name) => name,
            Object::Insert(id) => &id.0,
        }
    }

    /// Such as `stream ORDERS`.
    pub fn described(&self, catalog: &Catalog) -> impl fmt::Display + use<> {
        let noun = match self {
            Object::Type(_) => "type",
            Object::View(_) => "view",
            Object::Function(_) => "function",
            Object::Connector(_) => "connector",
            Object::Source(name) => catalog.find_source(name).map_or("source", |source| source.kind.noun()),
            Object::Insert(_) => "query",
        };
        match self.query(catalog).filter(|query| query.kind == QueryKind::InsertInto) {
            Some(query) => format!("{noun} {}, which inserts into {}", self.name(), query.target),
            None => format!("{noun} {}", self.name()),
        }
    }
}
