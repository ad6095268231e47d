//! The streams, tables and views, and their columns, as one query on the catalog sees them.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use freshet_engine::Reply;
use freshet_plan::{Catalog, Kind, Role, Source, View, WINDOWEND, WINDOWSTART};
use freshet_session::Session;
use freshet_sql::{Ident, parse_statement};
use freshet_types::{Field, SqlType};

use crate::columns::{shown_fields, shown_name};
use crate::statement::{Context, is_relation};
use crate::types::{Definition, PgType};

/// Postgres keeps the numbers below for its own objects.
const FIRST_USER_OID: u32 = 16_384;

pub(super) struct Snapshot<'s> {
    pub relations: Vec<Relation<'s>>,
    pub context: &'s Context,
}

pub(super) struct Relation<'s> {
    pub oid: i32,
    pub name: String,
    origin: Origin<'s>,
}

enum Origin<'s> {
    Source(&'s Source),
    /// With its columns, once a query has needed them.
    View(&'s View, OnceCell<Vec<Field>>),
}

pub(super) struct Attribute<'s> {
    pub relation: &'s Relation<'s>,
    pub field: Field,
    pub number: i32,
    pub is_primary_key: bool,
}

impl<'s> Snapshot<'s> {
    pub fn new(catalog: &'s Catalog, context: &'s Context) -> Snapshot<'s> {
        let sources = catalog.sources().map(|source| (&source.name, Origin::Source(source)));
        let views = catalog.views().map(|view| (&view.name, Origin::View(view, OnceCell::new())));
        let mut taken = BTreeSet::new();
        let relation = |(name, origin): (&String, _)| {
            // A client asks by number in its next query, so that comes from the name and not from a position.
            let hash = name.bytes().fold(0u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619));
            let oid =
                (FIRST_USER_OID + hash % (1 << 30)..).find(|&oid| taken.insert(oid)).expect("some number is free");
            let shown = Some(shown_name(name)).filter(|shown| !is_relation(shown, catalog));
            Relation { oid: oid as i32, name: shown.unwrap_or_else(|| name.clone()), origin }
        };
        Snapshot { relations: sources.chain(views).map(relation).collect(), context }
    }

    /// Those of relations and of their columns, as they are shown.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let columns = self.attributes().map(|attribute| attribute.field.name);
        self.relations.iter().map(|relation| relation.name.clone()).chain(columns)
    }

    /// Each with its query.
    pub fn views(&self) -> impl Iterator<Item = (&Relation<'s>, String)> {
        let query = |view: &View| Some(parse_statement(&view.statement).ok()?.query()?.to_string());
        self.relations.iter().filter_map(move |relation| Some((relation, query(relation.view()?)?)))
    }

    pub fn attributes(&self) -> impl Iterator<Item = Attribute<'_>> {
        self.relations.iter().flat_map(|relation| {
            let (fields, key_width) = match &relation.origin {
                Origin::Source(source) => columns_of(source),
                Origin::View(view, columns) => (columns.get_or_init(|| self.plan_columns(view)).clone(), 0),
            };
            let attribute = move |(position, field)| Attribute {
                relation,
                field,
                number: position as i32 + 1,
                is_primary_key: position < key_width,
            };
            shown_fields(&fields).into_iter().enumerate().map(attribute)
        })
    }

    /// Only a plan knows them. One view that no longer has a plan must not hide the columns of all the rest.
    fn plan_columns(&self, view: &View) -> Vec<Field> {
        let explain = |ending: &str| {
            let statement = format!("EXPLAIN SELECT * FROM {}{ending}", Ident::new(&view.name));
            match self.context.gate.engine().execute(&statement, &mut Session::default()).ok()?.pop()?.reply {
                Reply::Explanation(description) => Some(description.columns),
                _ => None,
            }
        };
        explain("").or_else(|| explain(" EMIT CHANGES")).unwrap_or_default()
    }
}

/// As `SELECT *` gives them, and how many of the first are the primary key.
fn columns_of(source: &Source) -> (Vec<Field>, usize) {
    let keys = source.columns.iter().filter(|column| column.role == Role::Key).count();
    let mut fields: Vec<_> = source.listed_columns().map(|column| column.field.clone()).collect();
    let bounds = source.window.iter().flat_map(|_| [WINDOWSTART, WINDOWEND]);
    fields.splice(keys..keys, bounds.map(|name| Field::new(name, SqlType::BigInt)));
    (fields, if source.kind == Kind::Table { keys + usize::from(source.window.is_some()) } else { 0 })
}

impl Relation<'_> {
    pub fn view(&self) -> Option<&View> {
        if let Origin::View(view, _) = self.origin { Some(view) } else { None }
    }
}

impl Attribute<'_> {
    pub fn ty(&self) -> PgType {
        PgType::of(&self.field.ty)
    }

    pub fn base(&self) -> &'static Definition {
        self.ty().base.definition()
    }
}
