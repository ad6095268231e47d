//! Checks that records lie on their key's partition. Clients built on librdkafka place keys by another hash than Java's,
//! others at random, and topics gain partitions.

use freshet_formats::{Decoder, Format, Formats, Presence, Side};
use freshet_log::{Batch, Record, partition_for};
use freshet_plan::{Operation, QueryPlan, StepId, WindowType};
use freshet_types::{Arena, PartitionId, Value};

use crate::Result;
use crate::record_encoder::SideEncoder;

pub(crate) struct KeyPlacement {
    partitions: u32,
    window: Option<WindowType>,
    /// Records with no key belong together too.
    gathers_null_keys: bool,
    respelling: Option<Respelling>,
}

/// For a format in which one key can be written in several ways, as `10` and `"10"` in JSON. Ours is the one that counts.
struct Respelling {
    decoder: Box<dyn Decoder>,
    encoder: SideEncoder,
    columns: usize,
    arena: Arena,
}

impl KeyPlacement {
    /// For the source of the step `read`.
    pub fn new(plan: &QueryPlan, read: StepId, formats: &Formats) -> Result<KeyPlacement> {
        let Operation::Read { source, .. } = &plan.steps[read].operation else {
            unreachable!("only a source is checked")
        };
        let keys = source.key_fields();
        let respelling = matches!(source.key_encoding.format, Format::Json | Format::Delimited).then(|| {
            Ok::<_, crate::Error>(Respelling {
                decoder: formats.decoder(source.layout(Side::Key, &keys), &vec![true; keys.len()])?,
                encoder: SideEncoder::new(formats.encoder(source.layout(Side::Key, &keys))?, Side::Key),
                columns: keys.len(),
                arena: Arena::new(),
            })
        });
        Ok(KeyPlacement {
            partitions: plan.shape(read).partitions,
            window: source.window,
            gathers_null_keys: plan.steps.iter().any(|step| matches!(step.operation, Operation::Running { .. })),
            respelling: respelling.transpose()?,
        })
    }

    /// Where a record that lies on `present` belongs.
    #[inline]
    pub fn home(&mut self, record: &Record, present: PartitionId) -> PartitionId {
        let Some(key) = record.key else {
            return if self.gathers_null_keys { PartitionId(0) } else { PartitionId(present.0 % self.partitions) };
        };
        let key = self.window.and_then(|window| window.split_key(key)).map_or(key, |(key, _)| key);
        let respelled = self.respelling.as_mut().and_then(|respelling| respelling.of(key));
        partition_for(respelled.unwrap_or(key), self.partitions)
    }

    pub fn finds_misplaced(&mut self, batch: &Batch, present: PartitionId) -> bool {
        batch.iter().any(|(_, record)| self.home(&record, present) != present)
    }
}

impl Respelling {
    /// `None` for a key that cannot be read. Its task reports that.
    fn of(&mut self, key: &[u8]) -> Option<&[u8]> {
        self.arena.reset();
        let values = self.arena.alloc_slice_fill_copy(self.columns, Value::Null);
        let presence = self.decoder.decode(key, &self.arena, values).ok()?;
        self.encoder.encode((presence == Presence::Row).then_some(values)).ok()?
    }
}
