//! What planning needs to know, and what it gives back.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_formats::{Format, Formats};
use freshet_sql::{CreateSource, Error, Expr, Ident, Query, Result, RowValues, StartAt, Statement};

use crate::statement::connector;
use crate::statement::create_as;
use crate::statement::create_source;
use crate::statement::custom_type;
use crate::statement::function;
use crate::statement::insert_select;
use crate::statement::lifecycle;
use crate::statement::{row_literal, view};
use crate::{
    Catalog, Change, CollectLimits, Origin, PlannedPull, PullRules, RowLiteral, Source, Start, SuppliedTables, pull,
};

pub struct Planner<'a> {
    pub catalog: &'a Catalog,
    /// Looks a topic up.
    pub topics: &'a dyn Fn(&str) -> Result<Option<TopicSize>>,
    pub defaults: &'a Defaults,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicSize {
    pub partitions: u32,
    pub replicas: u16,
}

/// The settings that decide what a statement leaves unsaid.
#[derive(Clone, Debug)]
pub struct Defaults {
    pub key_format: Format,
    pub value_format: Option<Format>,
    pub wrap_single_values: Option<bool>,
    pub output_topic_prefix: String,
    /// When unset, streams start at the latest record and tables at the earliest.
    pub start: Option<Start>,
    /// Wins over `start`.
    pub start_at: Option<StartAt>,
    pub collect_limits: CollectLimits,
    /// Its registry gives the columns that a statement does not list.
    pub formats: Formats,
    /// A stream whose `SELECT` list leaves the key out has no key, and is not refused.
    pub key_is_optional: bool,
    /// What a WASM function that is created now may use.
    pub wasm_limits: freshet_wasm::Limits,
}

impl Default for Defaults {
    fn default() -> Defaults {
        let (value_format, wrap_single_values, output_topic_prefix, start, collect_limits, key_is_optional) =
            Default::default();
        Defaults {
            key_format: Format::Kafka,
            formats: Formats::default(),
            value_format,
            wrap_single_values,
            output_topic_prefix,
            start,
            start_at: None,
            collect_limits,
            key_is_optional,
            wasm_limits: freshet_wasm::Limits::default(),
        }
    }
}

/// What carrying out a statement takes.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Empty when the statement has nothing to do, as with `IF NOT EXISTS`.
    pub changes: Vec<Change>,
    pub create_topic: Option<TopicRequest>,
    pub delete_topic: Option<String>,
    pub message: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct TopicRequest {
    pub name: String,
    pub partitions: u32,
    pub replicas: Option<u16>,
    pub settings: BTreeMap<String, String>,
}

impl Outcome {
    pub(crate) fn new(message: impl Into<String>, changes: impl IntoIterator<Item = Change>) -> Outcome {
        Outcome { message: message.into(), changes: changes.into_iter().collect(), ..Outcome::default() }
    }
}

impl Planner<'_> {
    /// Plans a statement that changes the catalog. `text` is kept with what it creates.
    pub fn change(&self, statement: &Statement, text: &str) -> Result<Outcome> {
        let outcome = self.outcome_of(statement, text)?;
        crate::statement::backfill::check_outlasts_swaps(self.catalog, &outcome.changes).map(|()| outcome)
    }

    fn outcome_of(&self, statement: &Statement, text: &str) -> Result<Outcome> {
        match statement {
            Statement::CreateSource(create) => create_source::create_source(self, create, text),
            Statement::CreateAs(create) => create_as::create_as(self, create, text),
            Statement::InsertSelect(insert) => insert_select::insert_select(self, insert, text),
            Statement::InsertBranches(insert) => insert_select::insert_branches(self, insert, text),
            Statement::Alter { kind, name, add_columns } => {
                create_source::alter(self, (*kind).into(), name, add_columns)
            }
            Statement::Drop(drop) => lifecycle::drop_source(self, drop),
            Statement::CreateType { name, or_replace, ty, if_not_exists } => {
                custom_type::create_type(self, name, ty, *or_replace, *if_not_exists)
            }
            Statement::CreateView { name, or_replace, if_not_exists, query } => {
                view::create_view(self, name, query, *or_replace, *if_not_exists)
            }
            Statement::DropView { name, if_exists } => view::drop_view(self, name, *if_exists),
            Statement::DropType { name, if_exists } => custom_type::drop_type(self, name, *if_exists),
            Statement::CreateFunction(create) => function::create_function(self, create),
            Statement::DropFunction { name, if_exists } => function::drop_function(self, name, *if_exists),
            Statement::CreateConnector(create) => connector::create_connector(self, create),
            Statement::DropConnector { name, if_exists } => connector::drop_connector(self, name, *if_exists),
            Statement::Terminate(target) => lifecycle::change_queries(self, target, "terminated", Change::RemoveQuery),
            Statement::Pause(target) => lifecycle::change_queries(self, target, "paused", Change::Pause),
            Statement::Resume(target) => lifecycle::change_queries(self, target, "resumed", Change::Resume),
            Statement::AlterQuery(id, action) => lifecycle::alter_query(self, id, action),
            _ => Err(Error::new("this statement creates no stream, table or query")),
        }
    }

    pub fn pull(&self, query: &Query, rules: PullRules) -> Result<PlannedPull> {
        self.pull_over(query, rules, &|_| None)
    }

    /// A table that is `supplied` hides a stream or table of its name.
    pub fn pull_over(&self, query: &Query, rules: PullRules, supplied: SuppliedTables) -> Result<PlannedPull> {
        pull::plan(self, query, rules, supplied)
    }

    pub fn row_literal(&self, row: &RowValues) -> Result<RowLiteral> {
        row_literal::row_literal(self, row)
    }

    pub fn deleted_key(&self, table: &Ident, condition: &Expr) -> Result<RowValues> {
        row_literal::deleted_key(self, table, condition)
    }

    pub fn describe_declaration(&self, create: &CreateSource) -> Result<Source> {
        create_source::describe_declaration(self, create)
    }

    pub fn writable_source(&self, name: &Ident) -> Result<&Arc<Source>> {
        let source = self.catalog.source(name)?;
        if source.origin == Origin::ReadOnly {
            return Err(Error::at(name.span, format!("{} is a read-only SOURCE {}", name.name, source.kind.noun())));
        }
        Ok(source)
    }
}
