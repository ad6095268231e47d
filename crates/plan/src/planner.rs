//! What planning needs to know, and what it gives back.

use std::collections::BTreeMap;

use freshet_formats::{Format, Formats};
use freshet_sql::{Error, Result, Statement, TypeName};
use freshet_types::SqlType;

use crate::{Catalog, Change, CollectLimits, Start};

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
        match statement {
            Statement::CreateSource(create) => self.create_source(create, text),
            Statement::CreateAs(create) => self.create_as(create, text),
            Statement::InsertSelect(insert) => self.insert_select(insert, text),
            Statement::InsertBranches(insert) => self.insert_branches(insert, text),
            Statement::Alter { kind, name, add_columns } => self.alter((*kind).into(), name, add_columns),
            Statement::Drop(drop) => self.drop_source(drop),
            Statement::CreateType { name, ty, if_not_exists } => self.create_type(name, ty, *if_not_exists),
            Statement::DropType { name, if_exists } => self.drop_type(name, *if_exists),
            Statement::CreateFunction(create) => self.create_function(create),
            Statement::DropFunction { name, if_exists } => self.drop_function(name, *if_exists),
            Statement::CreateConnector(create) => self.create_connector(create),
            Statement::DropConnector { name, if_exists } => self.drop_connector(name, *if_exists),
            Statement::Terminate(target) => self.change_queries(target, "terminated", Change::RemoveQuery),
            Statement::Pause(target) => self.change_queries(target, "paused", Change::Pause),
            Statement::Resume(target) => self.change_queries(target, "resumed", Change::Resume),
            _ => Err(Error::new("this statement creates no stream, table or query")),
        }
    }

    pub(crate) fn resolve_type(&self, ty: &TypeName) -> Result<SqlType> {
        ty.resolve(&|name| self.catalog.types().get(name).cloned())
    }
}
