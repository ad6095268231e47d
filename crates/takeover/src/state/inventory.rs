//! Pairs the steps of ksqlDB's plan with those of Freshet's, and lays out the rows of each internal topic.

use std::collections::BTreeSet;

use freshet_formats::{Encoding, Formats, Side};
use freshet_plan::{Column, JoinKind, Kind, Operation, Origin, QueryPlan, Role, Shape, Source, StepId, column_name};
use freshet_sql::Expr;
use freshet_types::{Field, SqlType};

use super::aggregates::{mentions, name_of};
use super::{Feed, FeedReader, Function, Holds, Inventory};
use crate::ksqldb::{self, Selected, Step};
use crate::{Obstacle, Query};

const MISMATCH: &str = "ksqlDB's plan has other steps than Freshet's";

struct Pairing<'a> {
    query: &'a Query,
    plan: &'a QueryPlan,
    /// Those of this query that exist, without the group's name in front.
    topics: BTreeSet<&'a str>,
    inventory: Inventory,
    /// The first reason why some state cannot be imported.
    obstacle: Option<Obstacle>,
}

impl Inventory {
    /// `topics` are all that the cluster has.
    pub(crate) fn of(query: &Query, topics: &BTreeSet<String>, formats: &Formats) -> Inventory {
        let (plan, prefix) = (&query.planned.plan, format!("{}-", query.group));
        let topics = topics.range(prefix.clone()..).map_while(|name| name.strip_prefix(&prefix)).collect();
        let mut pairing = Pairing { query, plan, topics, inventory: Inventory::default(), obstacle: None };
        if plan.steps.iter().any(|step| step.inputs.len() == 2 || step.operation.holds_table()) {
            let paired = query.steps.as_ref().map_err(Clone::clone).and_then(|steps| pairing.pair(&steps.all()));
            pairing.note(paired);
        }
        let unreadable = pairing.inventory.feeds.iter().find_map(|feed| {
            FeedReader::new(feed, formats).err().map(|error| format!("{} cannot be read: {error}", feed.topic()))
        });
        let Pairing { mut inventory, obstacle, topics, .. } = pairing;
        if let Some(obstacle) = obstacle.or(unreadable) {
            // The rebuilt state has the rows on their way to an aggregate. Only their results are still to be written.
            let is_before_aggregate = |feed: &Feed| {
                plan.consumer(feed.step)
                    .is_some_and(|(next, _)| matches!(plan.steps[next].operation, Operation::Aggregate { .. }))
            };
            let is_readable = |feed: &Feed| FeedReader::new(feed, formats).is_ok();
            inventory.feeds.retain(|feed| feed.is_in_flight() && is_before_aggregate(feed) && is_readable(feed));
            inventory.reread = steps_of(plan, |operation, _| matches!(operation, Operation::Read { .. }));
            inventory.rebuilt_because = Some(obstacle);
        }
        let others = topics.iter().filter(|name| !name.ends_with("-changelog")).map(|name| format!("{prefix}{name}"));
        inventory.must_be_drained = others.filter(|name| inventory.feeds.iter().all(|it| it.topic() != name)).collect();
        inventory
    }
}

fn steps_of(plan: &QueryPlan, is_wanted: impl Fn(&Operation, usize) -> bool) -> Vec<StepId> {
    (0..plan.steps.len()).filter(|&id| is_wanted(&plan.steps[id].operation, plan.steps[id].inputs.len())).collect()
}

/// Both plans have their sources from left to right, and their joins from first to last.
fn zipped<'s>(ours: Vec<StepId>, theirs: &[&'s Step], suffix: &str) -> Result<Vec<(StepId, &'s Step)>, Obstacle> {
    let theirs = Vec::from_iter(theirs.iter().copied().filter(|step| step.kind().ends_with(suffix)));
    if ours.len() == theirs.len() { Ok(ours.into_iter().zip(theirs).collect()) } else { Err(MISMATCH.to_owned()) }
}

impl Pairing<'_> {
    fn pair(&mut self, theirs: &[&Step]) -> Result<(), Obstacle> {
        let plan = self.plan;
        for (id, step) in
            zipped(steps_of(plan, |it, _| matches!(it, Operation::Aggregate { .. })), theirs, "Aggregate")?
        {
            let paired = self.aggregate(id, step);
            self.note(paired);
        }
        for (id, step) in zipped(steps_of(plan, |it, _| matches!(it, Operation::Read { .. })), theirs, "Source")? {
            let rekeying = theirs.iter().find(|it| it.kind() == "tableSelectKey" && it.source.as_deref() == Some(step));
            self.source(id, step, rekeying.copied())?;
        }
        // Kafka Streams numbers a join's stores in the order in which they were built.
        let number_of = |name: &&str| {
            let rest = name.strip_prefix("KSTREAM-JOINTHIS-").or(name.strip_prefix("KSTREAM-OUTERTHIS-"))?;
            rest.strip_suffix("-store-changelog")?.parse::<u32>().ok()
        };
        let numbers = BTreeSet::from_iter(self.topics.iter().filter_map(number_of));
        let stream_joins = steps_of(plan, |it, _| matches!(it, Operation::StreamStreamJoin { .. }));
        if numbers.len() != stream_joins.len() {
            return Err(format!(
                "it has {} joins of streams, and there are changelogs for {}",
                stream_joins.len(),
                numbers.len()
            ));
        }
        for ((id, step), number) in zipped(stream_joins, theirs, "streamStreamJoin")?.into_iter().zip(numbers) {
            self.stream_join(id, step, number)?;
        }
        let table_joins = steps_of(plan, |it, _| matches!(it, Operation::StreamTableJoin { .. }));
        for (id, step) in zipped(table_joins, theirs, "streamTableJoin")? {
            let (topic, input) = (format!("{}-repartition", step.context()), plan.steps[id].inputs[0]);
            self.add_rows(&topic, (Holds::RowsInFlight, input), input, &step.left_source, &step.internal_formats)?;
        }
        Ok(())
    }

    fn note(&mut self, outcome: Result<(), Obstacle>) {
        self.obstacle = self.obstacle.take().or(outcome.err());
    }

    /// `rekeying` is the step with which ksqlDB sends a table to other partitions, and keeps it there again.
    fn source(&mut self, id: StepId, step: &Step, rekeying: Option<&Step>) -> Result<(), Obstacle> {
        let Operation::Read { source, .. } = &self.plan.steps[id].operation else { unreachable!("it was chosen so") };
        if source.topic != step.topic_name {
            return Err(MISMATCH.to_owned());
        }
        if source.kind == Kind::Stream {
            return Ok(());
        }
        let (topic, names, formats) = match rekeying {
            Some(it) => {
                (format!("{}-Materialize-changelog", it.context()), it.value_names(), it.internal_formats.as_ref())
            }
            None => (
                format!("{}-Reduce-changelog", step.context().trim_end_matches("-Source")),
                step.materialized_names(),
                step.state_store_formats.as_ref().or(step.formats.as_ref()),
            ),
        };
        // Some versions of ksqlDB take the table's own topic for its changelog.
        if !self.topics.contains(topic.as_str()) || source.window.is_some() {
            self.inventory.reread.push(id);
            return Ok(());
        }
        let (fields, keys) = (source.row_fields(), source.key_fields());
        let stored = Vec::from_iter(names.iter().filter_map(|name| fields.iter().find(|it| it.name == *name).cloned()));
        if stored.len() != names.len() {
            return Err(format!("ksqlDB keeps other columns of {} than Freshet has", source.name));
        }
        let layout = self.layout(&topic, formats, &step.key_names(), self.plan.shape(id), stored)?;
        // The row's time and its key come before the values, and win over their copies there.
        let (own, keys_at) = (layout.row_fields(), layout.system_column_count());
        let place = |field: &Field| match keys.iter().position(|key| key == field) {
            Some(position) => Some(keys_at + position),
            None if field.name == freshet_plan::ROWTIME => Some(0),
            None => own.iter().rposition(|it| it == field).filter(|&at| at >= keys_at),
        };
        let columns = Vec::from_iter(fields.iter().map(place));
        let feed = |layout, holds, step| Feed { layout, holds, step, columns: columns.clone(), functions: Vec::new() };
        let moving = rekeying.map(|it| format!("{}-SelectKey-repartition", it.context()));
        if let Some(moving) = moving.filter(|name| self.topics.contains(name.as_str())) {
            let next = self.plan.consumer(id).map(|(next, _)| next);
            let step = next.filter(|&it| matches!(self.plan.steps[it].operation, Operation::Repartition { .. }));
            let layout = Source { topic: self.full_name(&moving), ..layout.clone() };
            self.inventory.feeds.push(feed(layout, Holds::RowsInFlight, step.unwrap_or(id)));
        }
        self.inventory.feeds.push(feed(layout, Holds::TableRows, id));
        Ok(())
    }

    fn aggregate(&mut self, id: StepId, step: &Step) -> Result<(), Obstacle> {
        let Operation::Aggregate { calls, .. } = &self.plan.steps[id].operation else {
            unreachable!("it was chosen so")
        };
        let (before, group_by) = (self.plan.steps[id].inputs[0], step.source.as_deref().ok_or(MISMATCH)?);
        let input = self.plan.shape(before);
        let holds = if input.kind == Kind::Table { Holds::ChangesInFlight } else { Holds::RowsInFlight };
        let topic = format!("{}-repartition", group_by.context());
        self.add_rows(&topic, (holds, before), before, &step.source, &group_by.internal_formats)?;

        let written = self.query.statement.query().map(mentions).unwrap_or_default();
        let distinct = Vec::from_iter((0..written.len()).filter(|&at| !written[..at].contains(&written[at])));
        let names = Vec::from_iter(written.iter().map(|call| name_of(call)));
        let stored_names =
            step.aggregation_functions.as_ref().map(|all| all.iter().filter_map(|it| it.split('(').next()));
        if !distinct.iter().map(|&at| names[at].clone()).eq(calls.iter().map(name_of))
            || stored_names.is_some_and(|stored| !stored.map(str::to_uppercase).eq(names))
        {
            return Err("ksqlDB's plan has other aggregate functions than Freshet's".to_owned());
        }
        let functions = calls.iter().map(|call| Function::of(call, &input.columns)).collect::<Result<Vec<_>, _>>()?;
        let mut stored =
            Vec::from_iter(step.non_aggregate_columns.iter().map(|name| stored_column(name, group_by, input).0));
        let states_at = stored.len();
        for (number, call) in written.iter().enumerate() {
            let own = distinct.iter().position(|&at| written[at] == *call).expect("each has a first mention");
            stored.push(Field::new(format!("KSQL_AGG_VARIABLE_{number}"), functions[own].1.clone()));
        }
        let topic = self.existing(&format!("{}-Materialize-changelog", step.context()))?;
        let layout =
            self.layout(&topic, step.internal_formats.as_ref(), &group_by.key_names(), self.plan.shape(id), stored)?;
        let states_at = states_at + layout.system_column_count() + input.key.len();
        let columns = distinct.iter().map(|number| Some(states_at + number)).collect();
        let functions = functions.into_iter().map(|(function, _)| function).collect();
        self.inventory.feeds.push(Feed { layout, holds: Holds::Groups, step: id, columns, functions });
        Ok(())
    }

    fn stream_join(&mut self, id: StepId, step: &Step, number: u32) -> Result<(), Obstacle> {
        let (operation, inputs) = (&self.plan.steps[id].operation, &self.plan.steps[id].inputs);
        let &Operation::StreamStreamJoin { kind, grace, .. } = operation else { unreachable!("it was chosen so") };
        let store = |name: &str, number: u64| format!("KSTREAM-{name}-{number:010}-store-changelog");
        let (this, other) = match kind {
            JoinKind::Inner => ("JOINTHIS", "JOINOTHER"),
            JoinKind::Left | JoinKind::Right => ("JOINTHIS", "OUTEROTHER"),
            JoinKind::Full => ("OUTERTHIS", "OUTEROTHER"),
        };
        // ksqlDB runs a RIGHT JOIN as a LEFT JOIN with its sides exchanged, and the topics' names follow that.
        let (number, first_is_left) = (u64::from(number), kind != JoinKind::Right);
        let side = |is_left: bool| match is_left {
            true => (inputs[0], &step.left_source, &step.left_internal_formats),
            false => (inputs[1], &step.right_source, &step.right_internal_formats),
        };
        for (is_left, buffer, name) in
            [(first_is_left, store(this, number), "left"), (!first_is_left, store(other, number + 1), "right")]
        {
            let ((input, rows, formats), moving) = (side(is_left), format!("{}-{name}-repartition", step.context()));
            self.add_rows(&self.existing(&buffer)?, (Holds::Buffer { is_left }, id), input, rows, formats)?;
            self.add_rows(&moving, (Holds::RowsInFlight, input), input, rows, formats)?;
        }
        if kind != JoinKind::Inner && grace.is_some() {
            let (topic, (input, rows, formats)) = (self.existing(&store("OUTERSHARED", number))?, side(first_is_left));
            self.add_rows(&topic, (Holds::Unmatched { first_is_left }, id), input, rows, formats)?;
        }
        Ok(())
    }

    /// Adds `topic` if it exists. It has the rows that leave ksqlDB's step `rows`, and Freshet's step `input`.
    fn add_rows(
        &mut self,
        topic: &str,
        (holds, step): (Holds, StepId),
        input: StepId,
        rows: &Option<Box<Step>>,
        formats: &Option<ksqldb::Formats>,
    ) -> Result<(), Obstacle> {
        let (rows, shape) = (rows.as_deref().ok_or(MISMATCH)?, self.plan.shape(input));
        if !self.topics.contains(topic) {
            return Ok(());
        }
        let (stored, ours): (Vec<_>, Vec<_>) =
            rows.value_names().iter().map(|name| stored_column(name, rows, shape)).unzip();
        let layout = self.layout(topic, formats.as_ref(), &rows.key_names(), shape, stored)?;
        let values_at = layout.system_column_count() + shape.key.len();
        let place = |column| ours.iter().position(|&it| it == Some(column)).map(|at| values_at + at);
        let columns = Vec::from_iter((0..shape.columns.len()).map(place));
        let mut lacking = shape.columns.iter().zip(&columns).filter(|(_, place)| place.is_none());
        if let Some((field, _)) = lacking.find(|(field, _)| self.is_used_after(input, &field.name)) {
            return Err(format!("{} lacks the column {}", layout.topic, field.name));
        }
        self.inventory.feeds.push(Feed { layout, holds, step, columns, functions: Vec::new() });
        Ok(())
    }

    fn is_used_after(&self, step: StepId, column: &str) -> bool {
        for (next, _) in std::iter::successors(self.plan.consumer(step), |&(next, _)| self.plan.consumer(next)) {
            let operation = &self.plan.steps[next].operation;
            if operation.expressions().into_iter().flat_map(Expr::descendants).any(|it| column_name(it) == Some(column))
            {
                return true;
            }
            if matches!(operation, Operation::Aggregate { .. } | Operation::Project { .. }) {
                break;
            }
        }
        false
    }

    /// The keys of `topic` are those of `shape`, under ksqlDB's names.
    fn layout(
        &self,
        topic: &str,
        formats: Option<&ksqldb::Formats>,
        key_names: &[String],
        shape: &Shape,
        values: Vec<Field>,
    ) -> Result<Source, Obstacle> {
        let formats = formats.filter(|_| key_names.len() == shape.key.len()).ok_or(MISMATCH)?;
        // Each record names its own schema.
        let encoding = |side| {
            formats.encoding(side, key_names.len()).map(|it| Encoding { schema_id: None, schema_name: None, ..it })
        };
        let keys = key_names.iter().zip(&shape.key).map(|(name, key)| (Field::new(name, key.ty.clone()), Role::Key));
        let columns = keys.chain(values.into_iter().map(|field| (field, Role::Value)));
        Ok(Source {
            name: topic.to_owned(),
            kind: Kind::Stream,
            columns: columns.map(|(field, role)| Column { field, role }).collect(),
            topic: self.full_name(topic),
            key_encoding: encoding(Side::Key)?,
            value_encoding: encoding(Side::Value)?,
            window: shape.window,
            timestamp: None,
            max_ahead: None,
            dead_letter_topic: None,
            origin: Origin::Declared,
            statement: String::new(),
        })
    }

    fn existing(&self, topic: &str) -> Result<String, Obstacle> {
        let missing = || format!("its changelog {} does not exist", self.full_name(topic));
        self.topics.contains(topic).then(|| topic.to_owned()).ok_or_else(missing)
    }

    fn full_name(&self, topic: &str) -> String {
        format!("{}-{topic}", self.query.group)
    }
}

/// A column of the rows that leave ksqlDB's step `rows`, and which column of `shape` it is, if any.
fn stored_column(name: &str, rows: &Step, shape: &Shape) -> (Field, Option<usize>) {
    let position = |name: &str| shape.columns.iter().position(|column| column.name == name);
    let computed =
        || rows.all().into_iter().rev().flat_map(Step::selected).find(|item: &Selected| item.name == name)?.expr;
    let ours = position(name).or_else(|| position(column_name(&computed()?)?));
    let ty = ours.map(|at| shape.columns[at].ty.clone());
    let ty = ty.or_else(|| freshet_expr::compile(&computed()?, &shape.columns).ok()?.ty().cloned());
    // What remains is a copy of a computed key.
    (Field::new(name, ty.or_else(|| Some(shape.key.first()?.ty.clone())).unwrap_or(SqlType::String)), ours)
}
