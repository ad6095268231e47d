//! A key's bytes decide its partition, and in a registry's format they hold the id of the producer's schema.

use std::sync::Arc;

use freshet_formats::registry::SchemaId;
use freshet_formats::{Formats, Side};
use freshet_plan::{Operation, QueryPlan, Source, StepId};
use freshet_types::{Arena, Value};

use crate::reading::Reading;
use crate::{Error, Result};

/// `plan`, in which each source whose partitions have state encodes its keys as its topic has them.
pub(crate) fn with_producers_key_schemas(
    plan: &QueryPlan,
    formats: &Formats,
    reading: &mut Reading,
) -> Result<QueryPlan> {
    let mut placed = plan.clone();
    for (id, step) in placed.steps.iter_mut().enumerate() {
        if let Operation::Read { source, .. } = &mut step.operation
            && source.key_encoding.format.uses_registry()
            && step.output.partitions > 1
            && has_state_in_place(plan, id)
        {
            pin_key_schema(Arc::make_mut(source), formats, reading)?;
        }
    }
    Ok(placed)
}

fn has_state_in_place(plan: &QueryPlan, read: StepId) -> bool {
    std::iter::successors(plan.consumer(read), |&(step, _)| plan.consumer(step))
        .map(|(step, _)| &plan.steps[step])
        .take_while(|step| !matches!(step.operation, Operation::Repartition { .. }))
        .any(|step| {
            step.inputs.len() == 2
                || step.operation.holds_table()
                || matches!(step.operation, Operation::ForeignKeySubscribe { .. })
        })
}

fn pin_key_schema(source: &mut Source, formats: &Formats, reading: &mut Reading) -> Result<()> {
    let (fields, mut samples) = (source.key_fields(), Vec::new());
    reading.read_first(reading.kept(&source.topic)?, &mut |_, _, record| {
        let plain = record.key.and_then(|key| source.window.map_or(Some(key), |it| Some(it.split_key(key)?.0)));
        samples.extend(plain.map(<[u8]>::to_vec));
        Ok(())
    })?;
    source.key_encoding.schema_id = match samples.first().map(Vec::as_slice) {
        Some(&[0, a, b, c, d, ..]) => Some(SchemaId(u32::from_be_bytes([a, b, c, d]))),
        _ => formats.latest_fitting(source.layout(Side::Key, &fields))?,
    };
    let (layout, arena) = (source.layout(Side::Key, &fields), Arena::new());
    let (mut decoder, mut encoder) = (formats.decoder(layout, &vec![true; fields.len()])?, formats.encoder(layout)?);
    for sample in &samples {
        let (key, mut bytes) = (arena.alloc_slice_fill_copy(fields.len(), Value::Null), Vec::new());
        if decoder.decode(sample, &arena, key).and_then(|_| encoder.encode(key, &mut bytes)).is_err()
            || bytes != *sample
        {
            return Err(Error::invalid(format!(
                "the keys of {} are not all written with one schema, so the partition of a key's state is not known",
                source.topic
            )));
        }
    }
    Ok(())
}
