//! Which partition a row goes to. A running query and an import of its state must agree on that.

use freshet_expr::Compiled;
use freshet_formats::{Formats, Layout, Side};
use freshet_log::partition_for;
use freshet_operators::Row;
use freshet_plan::{Operation, Placement, Step};
use freshet_types::{Arena, PartitionId, key_codec};

use crate::record_encoder::SideEncoder;
use crate::{Rejected, Result};

/// The bytes whose hash gives a row's partition.
pub(super) enum Placer {
    EncodedKey(SideEncoder),
    InternalKey,
    Values(Vec<Compiled>, Arena),
}

impl Placer {
    /// For the rows that the repartition step `step` sends through `topic`.
    pub fn of_repartition(step: &Step, topic: &str, formats: &Formats) -> Result<Placer> {
        match &step.operation {
            Operation::Repartition { placement: Placement::Encoded(encoding) } => {
                Placer::of_encoded_key(Layout { topic, side: Side::Key, encoding, columns: &step.output.key }, formats)
            }
            Operation::Repartition { placement: Placement::By(values) } => {
                let compiled = values.iter().map(|expr| freshet_expr::compile(expr, &step.output.columns));
                Ok(Placer::Values(compiled.collect::<Result<_, _>>()?, Arena::new()))
            }
            _ => Ok(Placer::InternalKey),
        }
    }

    pub fn of_encoded_key(layout: Layout, formats: &Formats) -> Result<Placer> {
        Ok(Placer::EncodedKey(SideEncoder::new(formats.encoder(layout)?, Side::Key)))
    }

    /// `None` for a row with no key. It overwrites `scratch`.
    #[inline]
    pub fn place(
        &mut self,
        row: &Row,
        partitions: u32,
        scratch: &mut Vec<u8>,
    ) -> Result<Option<PartitionId>, Rejected> {
        scratch.clear();
        let key = match self {
            Placer::EncodedKey(encoder) => encoder.encode(row.key)?,
            Placer::InternalKey => row.key.map(|key| {
                key_codec::write_key(key, scratch);
                &scratch[..]
            }),
            Placer::Values(expressions, arena) => row.values.map(|values| {
                arena.reset();
                // The operator that gets the row computes them again, and reports a failure.
                let by = expressions.iter().map(|expr| expr.eval(values, arena).unwrap_or_default());
                key_codec::write_key(arena.alloc_slice_fill_iter(by), scratch);
                &scratch[..]
            }),
        };
        Ok(key.map(|key| partition_for(key, partitions)))
    }
}
