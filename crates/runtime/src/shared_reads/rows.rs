//! Decodes a batch once for all the tasks that read it as one stream or table, with the columns that any of them uses.

use std::sync::Arc;

use freshet_expr::Equality;
use freshet_formats::Formats;
use freshet_log::Batch;
use freshet_operators::Row;
use freshet_plan::Source;
use freshet_types::{Arena, PartitionId};
use self_cell::{MutBorrow, self_cell};

use super::fetch::Kept;
use super::fingerprints::{Fingerprinted, Fingerprints};
use crate::RecordDecoder;

/// How a task reads a partition's records.
pub(crate) struct Reading {
    pub source: Arc<Source>,
    /// See [`RecordDecoder::new`].
    pub wanted: Vec<bool>,
    /// It needs each row before that row's turn, as a join does to find the time in a `TIMESTAMP` column.
    pub looks_ahead: bool,
}

type Rows<'a> = Vec<Option<Row<'a>>>;

self_cell!(
    struct BorrowedRows {
        owner: (Arc<Batch>, MutBorrow<Arena>),
        #[covariant]
        dependent: Rows,
    }
);

pub(crate) struct DecodedRows {
    rows: BorrowedRows,
    fingerprints: Fingerprints,
}

impl DecodedRows {
    /// `None` for a record that gave no row. Each task decodes that one itself, to learn why.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&Row<'_>> {
        self.rows.borrow_dependent().get(index)?.as_ref()
    }

    /// For each row, or for none.
    pub fn fingerprints(&self, equality: &Equality) -> &[Fingerprinted] {
        self.fingerprints.of(equality, self.rows.borrow_dependent())
    }
}

/// Those of one partition.
pub(super) struct Decodings {
    formats: Formats,
    all: Vec<Decoding>,
    last_id: u64,
}

struct Decoding {
    reading: Reading,
    readers: usize,
    /// Changes with the columns.
    id: u64,
    decoder: Option<RecordDecoder>,
    /// What a record of the last batch took.
    arena_bytes: usize,
}

impl Decodings {
    pub fn new(formats: Formats) -> Decodings {
        Decodings { formats, all: Vec::new(), last_id: 0 }
    }

    /// Returns the decoding's position.
    pub fn add_reader(&mut self, reading: Reading) -> usize {
        self.last_id += 1;
        let Some(position) = self.all.iter().position(|it| it.readers > 0 && it.reading.source == reading.source)
        else {
            let position = self.all.iter().position(|it| it.readers == 0).unwrap_or(self.all.len());
            let new = Decoding { reading, readers: 1, id: self.last_id, decoder: None, arena_bytes: 0 };
            self.all.splice(position..self.all.len().min(position + 1), [new]);
            return position;
        };
        let decoding = &mut self.all[position];
        decoding.readers += 1;
        decoding.reading.looks_ahead |= reading.looks_ahead;
        for (known, _) in decoding.reading.wanted.iter_mut().zip(reading.wanted).filter(|(known, new)| *new && !**known)
        {
            (*known, decoding.id, decoding.decoder) = (true, self.last_id, None);
        }
        position
    }

    pub fn remove_reader(&mut self, position: usize) {
        self.all[position].readers -= 1;
    }

    /// `None` if each row is needed only once. `is_shared` says that other cursors take the same batches.
    pub fn rows(
        &mut self,
        position: usize,
        kept: &mut Kept,
        is_shared: bool,
        partition: PartitionId,
    ) -> Option<Arc<DecodedRows>> {
        let Decoding { reading, id, decoder, arena_bytes, .. } =
            self.all.get_mut(position).filter(|it| it.reading.looks_ahead || (is_shared && it.readers > 1))?;
        if let Some((_, rows)) = kept.rows.iter().find(|(made_by, _)| made_by == id) {
            return Some(rows.clone());
        }
        let decoder = match decoder {
            Some(decoder) => decoder,
            none => none.insert(RecordDecoder::new(&reading.source, &reading.wanted, &self.formats).ok()?),
        };
        let arena = Arena::with_capacity(*arena_bytes * kept.batch.len());
        let rows = BorrowedRows::new((kept.batch.clone(), MutBorrow::new(arena)), |(batch, arena)| {
            let (arena, mut rows): (&Arena, _) = (arena.borrow_mut(), Vec::with_capacity(batch.len()));
            for (offset, record) in batch.iter() {
                match decoder.decode(&record, partition, offset, arena) {
                    // The registry is at fault, and would be asked again for each record.
                    Err(rejected) if rejected.cause.is_none() => break,
                    outcome => rows.push(outcome.ok()),
                }
            }
            *arena_bytes = (arena.allocated_bytes() - arena.chunk_capacity()) / batch.len() + 8;
            rows
        });
        let rows = Arc::new(DecodedRows { rows, fingerprints: Fingerprints::default() });
        kept.rows.push((*id, rows.clone()));
        Some(rows)
    }
}
