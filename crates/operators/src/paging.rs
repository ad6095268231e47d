//! Walks through a group of any size while the task goes on changing its state.

use std::ops::ControlFlow;

use freshet_state::OrderedId;
use freshet_types::{Arena, ArenaVec};

use crate::{Result, Task};

/// How many entries are taken from a store before they are handled.
pub(crate) const PAGE: usize = 256;

/// The entries of one group with `from <= key < until`. An empty `until` is no bound.
#[derive(Clone, Copy)]
pub(crate) struct Entries<'k> {
    pub store: OrderedId,
    pub prefix: &'k [u8],
    pub from: &'k [u8],
    pub until: &'k [u8],
}

impl<'k> Entries<'k> {
    pub fn all(store: OrderedId, prefix: &'k [u8]) -> Entries<'k> {
        Entries { store, prefix, from: b"", until: b"" }
    }

    /// Copies the first `limit` of them.
    #[inline]
    pub fn first<'a>(self, limit: usize, arena: &'a Arena, task: &mut Task) -> Result<&'a mut [(&'a [u8], &'a [u8])]> {
        let mut found = ArenaVec::new_in(arena);
        task.state.ordered(self.store).group(self.prefix).scan(self.from, self.until, &mut |key, value| {
            found.push((&*arena.alloc_slice_copy(key), &*arena.alloc_slice_copy(value)));
            if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(found.into_bump_slice_mut())
    }

    /// Passes `visit` each key and value, with memory that does not grow with their number. It stops where the task has
    /// no more room, after at least one, and returns the key to go on from.
    #[inline]
    pub fn for_each(
        self,
        arena: &Arena,
        task: &mut Task,
        mut visit: impl for<'a> FnMut(&'a [u8], &'a [u8], &'a Arena, &mut Task) -> Result<()>,
    ) -> Result<Option<Vec<u8>>> {
        let mut is_first = true;
        // Breaks with the result, or continues with the key that begins the next page.
        let mut visit_page = |entries: Entries, arena: &Arena, task: &mut Task| -> Result<ControlFlow<_, Vec<u8>>> {
            for (position, (key, value)) in entries.first(PAGE + 1, arena, task)?.iter().enumerate() {
                if position == PAGE {
                    return Ok(ControlFlow::Continue(key.to_vec()));
                }
                if !std::mem::take(&mut is_first) && !task.has_room() {
                    return Ok(ControlFlow::Break(Some(key.to_vec())));
                }
                visit(key, value, arena, task)?;
            }
            Ok(ControlFlow::Break(None))
        };
        let (mut flow, mut later_pages) = (visit_page(self, arena, task)?, Arena::new());
        loop {
            later_pages.reset();
            flow = match flow {
                ControlFlow::Continue(from) => visit_page(Entries { from: &from, ..self }, &later_pages, task)?,
                ControlFlow::Break(rest) => return Ok(rest),
            };
        }
    }

    /// False if the task had no room to delete them all.
    pub fn delete_all(self, arena: &Arena, task: &mut Task) -> Result<bool> {
        let rest = self.for_each(arena, task, |key, _, _, task| {
            task.state.ordered(self.store).group(self.prefix).delete(key);
            Ok(())
        });
        rest.map(|rest| rest.is_none())
    }

    /// For a pull query, which is never short of room. It pauses before each entry.
    pub fn visit_all(
        self,
        task: &mut Task,
        mut visit: impl for<'a> FnMut(&'a [u8], &'a [u8], &'a Arena, &mut Task) -> Result<()>,
    ) -> Result<()> {
        let mut arena = std::mem::take(&mut task.buffers.spare_arena);
        arena.reset();
        let outcome = self.for_each(&arena, task, |key, value, arena, task| {
            task.pause().and_then(|()| visit(key, value, arena, task))
        });
        task.buffers.spare_arena = arena;
        outcome.map(drop)
    }

    /// Deletes the first `limit` of them, and returns their number.
    pub fn delete(self, limit: usize, arena: &Arena, task: &mut Task) -> Result<usize> {
        let found = self.first(limit, arena, task)?;
        let mut group = task.state.ordered(self.store).group(self.prefix);
        found.iter().for_each(|(key, _)| group.delete(key));
        Ok(found.len())
    }
}
