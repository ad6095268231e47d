//! The statements that start a persistent query: `CREATE ... AS SELECT` and `INSERT INTO ... SELECT`.

use std::sync::Arc;

use freshet_formats::{Encoding, Format, Side};
use freshet_sql::{CreateAs, Error, ExprKind, Ident, InsertSelect, Query, Result, SelectItem};
use freshet_types::{QueryId, SqlType};

use super::properties::Properties;
use super::replace::{check_plan_replacement, check_source_replacement};
use crate::select::Persistent;
use crate::*;

impl Planner<'_> {
    pub(crate) fn create_as(&self, create: &CreateAs, text: &str) -> Result<Outcome> {
        let (kind, name) = (Kind::from(create.kind), &create.name);
        let properties = Properties::of_derived_source(&create.properties)?;
        if let Some(nothing_to_do) = self.check_name_is_free(name, create.or_replace, create.if_not_exists)? {
            return Ok(nothing_to_do);
        }
        let result = self.persistent_select(&create.query)?;
        let shape = &result.plan.result().output;
        if shape.kind != kind {
            let message = format!("the result of this query is a {}, not a {}", shape.kind.noun(), kind.noun());
            return Err(Error::at(name.span, message).hint(format!("use CREATE {} ... AS SELECT", shape.kind)));
        }
        if result.plan.sources().any(|source| source.name == name.name) {
            return Err(Error::at(name.span, format!("{} cannot be defined by a query that reads it", name.name)));
        }
        let target = Arc::new(self.derived_source(name, &result, &properties, text)?);
        let replaced = self.catalog.creator_of(&name.name);
        if let Some(existing) = self.catalog.find_source(&name.name) {
            check_source_replacement(existing, &target).map_err(|error| error.or_at(name.span))?;
        }

        let first_source = result.plan.sources().next().expect("a query reads at least one source");
        let (partitions, mut create_topic) =
            self.topic_of(&target, &properties, Some(self.topic_size(first_source)?))?;
        if let (Some(topic), Some(retention)) =
            (&mut create_topic, create.query.window.as_ref().and_then(|w| w.retention))
        {
            topic.settings.entry("retention.ms".to_owned()).or_insert(retention.0.to_string());
        }
        let plan = ending_in_write(result.plan, &target, partitions);
        if let Some(replaced) = replaced {
            check_plan_replacement(&replaced.plan, &plan).map_err(|error| error.or_at(name.span))?;
        }
        let prefix = format!("C{}AS_{}", if kind == Kind::Stream { 'S' } else { 'T' }, name.name);
        let query = PersistentQuery {
            id: replaced.map_or_else(|| self.catalog.next_query_id(&prefix), |replaced| replaced.id.clone()),
            kind: QueryKind::CreateAs,
            target: name.name.clone(),
            statement: text.to_owned(),
            plan,
            paused: replaced.is_some_and(|replaced| replaced.paused),
        };
        Ok(Outcome { create_topic, ..started(Some(target), query) })
    }

    fn derived_source(&self, name: &Ident, result: &Persistent, properties: &Properties, text: &str) -> Result<Source> {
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
            inherited.unwrap_or(Encoding::new(self.defaults.key_format))
        };
        let default_topic = || format!("{}{}", self.defaults.output_topic_prefix, name.name);
        let mut source = Source {
            name: name.name.clone(),
            kind: shape.kind,
            columns: result.columns.clone(),
            topic: properties.text("KAFKA_TOPIC")?.unwrap_or_else(default_topic),
            key_encoding,
            value_encoding: first_source.value_encoding.clone(),
            window: shape.window,
            timestamp: properties.timestamp(&result.columns)?,
            origin: Origin::Derived,
            statement: text.to_owned(),
        };
        self.choose_encodings(&mut source, properties).map_err(|error| error.or_at(name.span))?;
        Ok(source)
    }

    pub(crate) fn insert_select(&self, insert: &InsertSelect, text: &str) -> Result<Outcome> {
        let properties = Properties::new(&insert.properties, &["QUERY_ID"])?;
        let target = self.writable_source(&insert.target)?;
        let refuse = |problem: String| Err(Error::at(insert.target.span, format!("{} {problem}", target.name)));
        if target.kind == Kind::Table {
            return refuse("is a table, and INSERT INTO ... SELECT writes only to streams".to_owned());
        }
        if target.header_columns().next().is_some() {
            return refuse("has header columns, which INSERT INTO cannot write".to_owned());
        }
        let result = self.persistent_select(&self.with_decimal_literals_fitted(&insert.query, target))?;
        let shape = &result.plan.result().output;
        if shape.kind == Kind::Table {
            return refuse("is a stream, but the result of this query is a table".to_owned());
        }
        if !target.listed_columns().eq(&result.columns) || shape.window != target.window {
            let describe = |columns: Vec<String>, window: Option<WindowType>| {
                columns.join(", ") + &window.map(|window| format!(", in {} windows", window.name())).unwrap_or_default()
            };
            let expected = describe(target.listed_columns().map(Column::to_string).collect(), target.window);
            let found = describe(result.columns.iter().map(Column::to_string).collect(), shape.window);
            return refuse(format!("has the columns ({expected}), but the query gives ({found})"));
        }
        let id = match properties.text("QUERY_ID")? {
            Some(id) => self.custom_query_id(&id).map_err(|problem| properties.error("QUERY_ID", problem))?,
            None => self.catalog.next_query_id("INSERTQUERY"),
        };
        let plan = ending_in_write(result.plan, target, self.topic_size(target)?.partitions);
        let (target, statement) = (target.name.clone(), text.to_owned());
        Ok(started(None, PersistentQuery { id, kind: QueryKind::InsertInto, target, statement, plan, paused: false }))
    }

    /// As in ksqlDB, a number literal takes the type of the DECIMAL column that it is named after, if it fits.
    fn with_decimal_literals_fitted(&self, query: &Query, target: &Source) -> Query {
        let mut query = query.clone();
        for item in &mut query.select {
            if let SelectItem::Expr { expr, alias: Some(alias) } = item
                && let Some(Column { field, .. }) = target.columns.iter().find(|column| column.field.name == alias.name)
                && matches!((&expr.kind, &field.ty), (ExprKind::Literal(_), SqlType::Decimal { .. }))
                && self.constant(expr, &field.ty).is_ok()
            {
                expr.kind = ExprKind::Cast { operand: Box::new(expr.clone()), ty: (&field.ty).into() };
            }
        }
        query
    }

    fn custom_query_id(&self, id: &str) -> Result<QueryId, String> {
        const GENERATED: [&str; 5] = ["CSAS_", "CTAS_", "CST_", "INSERTQUERY_", "TRANSIENT_"];
        let id = QueryId(id.to_uppercase());
        if id.0.is_empty() || !id.0.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            Err("a QUERY_ID has only letters, digits and underscores".to_owned())
        } else if let Some(prefix) = GENERATED.iter().find(|prefix| id.0.starts_with(**prefix)) {
            Err(format!("ids that start with {prefix} are reserved for generated ones"))
        } else if self.catalog.find_query(&id).is_some() {
            Err(format!("a query with the id {id} exists already"))
        } else {
            Ok(id)
        }
    }

    pub fn writable_source(&self, name: &Ident) -> Result<&Arc<Source>> {
        let source = self.catalog.source(name)?;
        if source.origin == Origin::ReadOnly {
            return Err(Error::at(name.span, format!("{} is a read-only SOURCE {}", name.name, source.kind.noun())));
        }
        Ok(source)
    }

    pub(crate) fn topic_size(&self, source: &Source) -> Result<TopicSize> {
        let missing = || Error::new(format!("the topic {} of {} no longer exists", source.topic, source.name));
        (self.topics)(&source.topic)?.ok_or_else(missing)
    }
}

fn ending_in_write(mut plan: QueryPlan, target: &Arc<Source>, partitions: u32) -> QueryPlan {
    plan.then(plan.steps.len() - 1, Operation::Write { target: target.clone() }, |shape| shape.partitions = partitions);
    plan
}

fn started(target: Option<Arc<Source>>, query: PersistentQuery) -> Outcome {
    let message = format!("Created query with ID {}", query.id);
    Outcome::new(message, target.map(Change::PutSource).into_iter().chain([Change::PutQuery(Arc::new(query))]))
}
