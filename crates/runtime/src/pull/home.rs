//! The partition where a table's key most likely is.

use freshet_formats::{Formats, Side};
use freshet_log::partition_for;
use freshet_plan::Operation;
use freshet_types::{Arena, PartitionId, key_codec};

use crate::persistent::HeldTable;
use crate::record_encoder::SideEncoder;

/// Where a repartition or a Java producer puts `key`, which is in its stored form. It is only a guess: whoever writes
/// a source topic may choose otherwise.
pub(super) fn likely_partition(table: &HeldTable, key: &[u8], formats: &Formats, arena: &Arena) -> Option<PartitionId> {
    let (entry, count) = (&table.plan.steps[table.stage.entries.first()?.step], table.partitions.len() as u32);
    let [entry_types, table_types] =
        [entry, table.plan.result()].map(|step| step.output.key.iter().map(|field| &field.ty));
    match &entry.operation {
        _ if count == 1 || entry_types.ne(table_types) => None,
        // Writing a key in a registry format could wait for the registry.
        Operation::Read { source, .. } if !source.key_encoding.format.uses_registry() => {
            let encoder = formats.encoder(source.layout(Side::Key, &source.key_fields())).ok()?;
            let values = key_codec::read_key(&mut &*key, arena).ok()?;
            Some(partition_for(SideEncoder::new(encoder, Side::Key).encode(Some(values)).ok()??, count))
        }
        _ => Some(partition_for(key, count)),
    }
}
