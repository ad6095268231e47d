//! A headless ksqlDB stores no plans. This works out the steps that name its topics, from Freshet's plan.
//!
//! The order of a row's columns is not known then, so it serves only formats that find a column by its name.

use freshet_formats::{Encoding, Format};
use freshet_plan::{Kind, Operation, QueryPlan, Source, StepId};
use freshet_types::Field;

use super::{Expressions, Formats, Step, StepProperties};
use crate::Obstacle;

pub(crate) fn assumed_steps(plan: &QueryPlan) -> Result<Step, Obstacle> {
    let by_place = |encoding: &Encoding| matches!(encoding.format, Format::Delimited | Format::ProtobufNoSr);
    if let Some(source) =
        plan.sources().find(|it| by_place(&it.value_encoding) || it.value_encoding.format == Format::Kafka)
    {
        return Err(format!(
            "a headless ksqlDB does not store the columns of its {} state",
            source.value_encoding.format
        ));
    }
    let key_formats = Vec::from_iter(plan.sources().map(|source| source.key_encoding.format));
    if key_formats.iter().any(|format| *format != key_formats[0] || *format == Format::None) {
        return Err("a headless ksqlDB does not store which key format its state has".to_owned());
    }
    Ok(step(plan, plan.steps.len() - 1, ""))
}

/// `place` is `Left`, `L_Right` and so on below a join, and empty elsewhere.
fn step(plan: &QueryPlan, id: StepId, place: &str) -> Step {
    let (inputs, shape) = (&plan.steps[id].inputs, plan.shape(id));
    let input = || Some(Box::new(step(plan, inputs[0], place)));
    let formats = |id| Some(formats_of(plan, id));
    match &plan.steps[id].operation {
        Operation::Read { source, .. } => read(source, &shape.columns, place, formats_of(plan, id)),
        Operation::GroupBy { key } => {
            let is_table = shape.kind == Kind::Table;
            let group_by = Step {
                source: input(),
                ..named(if is_table { "tableGroupBy" } else { "streamGroupBy" }, "Aggregate/GroupBy")
            };
            Step {
                group_by_expressions: key.iter().map(ToString::to_string).collect(),
                internal_formats: formats(id),
                ..group_by
            }
        }
        Operation::Aggregate { .. } => Step {
            source: input(),
            internal_formats: formats(inputs[0]),
            ..named("streamAggregate", "Aggregate/Aggregate")
        },
        Operation::Rekey { key, .. } => Step {
            source: input(),
            key_expression: Some(Expressions::Several(key.iter().map(ToString::to_string).collect())),
            ..named("streamSelectKey", "")
        },
        operation if inputs.len() == 2 => {
            let own = place.strip_suffix("Left").map_or(String::new(), |outer| format!("{outer}L_"));
            let side = |input, name| Some(Box::new(step(plan, inputs[input], &format!("{own}{name}"))));
            let kind = match operation {
                Operation::StreamStreamJoin { .. } => "streamStreamJoin",
                Operation::StreamTableJoin { .. } => "streamTableJoin",
                _ => "tableTableJoin",
            };
            Step {
                left_source: side(0, "Left"),
                right_source: side(1, "Right"),
                internal_formats: formats(inputs[0]),
                left_internal_formats: formats(inputs[0]),
                right_internal_formats: formats(inputs[1]),
                ..named(kind, &format!("{own}Join"))
            }
        }
        _ => step(plan, inputs[0], place),
    }
}

/// `planned` are its columns as the query names them.
fn read(source: &Source, planned: &[Field], place: &str, formats: Formats) -> Step {
    let context = if place.is_empty() { "KsqlTopic/Source".to_owned() } else { format!("KafkaTopic_{place}/Source") };
    let read = Step {
        topic_name: source.topic.clone(),
        source_schema: Vec::from_iter(source.columns.iter().map(ToString::to_string)).join(", "),
        pseudo_column_version: Some(1),
        state_store_formats: Some(formats),
        ..named(if source.kind == Kind::Table { "tableSource" } else { "streamSource" }, &context)
    };
    let quoted = |field: &Field| format!("`{}`", field.name.replace('`', "``"));
    let items = planned.iter().map(|field| format!("{0} AS {0}", quoted(field)));
    let keys = &planned[source.system_column_count()..][..source.key_fields().len()];
    Step {
        source: Some(Box::new(read)),
        select_expressions: items.collect(),
        key_column_names: Some(keys.iter().map(|field| field.name.clone()).collect()),
        ..named("streamSelect", "")
    }
}

/// ksqlDB keeps the rows that leave `id` in the formats of the first source that they come from.
fn formats_of(plan: &QueryPlan, id: StepId) -> Formats {
    let mut steps = std::iter::successors(Some(&plan.steps[id]), |step| Some(&plan.steps[*step.inputs.first()?]));
    let first =
        steps.find_map(|step| if let Operation::Read { source, .. } = &step.operation { Some(source) } else { None });
    let (key, value) =
        first.map_or((Format::Kafka, Format::Json), |it| (it.key_encoding.format, it.value_encoding.format));
    let stored = |format: Format| super::Format { format: format.name().to_owned(), ..Default::default() };
    let is_bare = plan.shape(id).key.len() == 1 && key.supports_unwrapping();
    Formats {
        key_format: stored(key),
        value_format: stored(value),
        key_features: is_bare.then(|| "UNWRAP_SINGLES".to_owned()).into_iter().collect(),
        ..Formats::default()
    }
}

fn named(kind: &str, context: &str) -> Step {
    Step { kind: kind.to_owned(), properties: StepProperties { query_context: context.to_owned() }, ..Step::default() }
}
