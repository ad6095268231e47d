//! Walks through a group of any size while the task goes on changing its state.

use std::ops::ControlFlow;

use freshet_state::OrderedId;
use freshet_types::{Arena, ArenaVec};

use crate::{Result, Task};

/// How many entries are taken from a store before they are handled.
const PAGE: usize = 256;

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

    /// Passes `visit` each key and value, with memory that does not grow with their number.
    pub fn for_each(
        self,
        arena: &Arena,
        task: &mut Task,
        mut visit: impl for<'a> FnMut(&'a [u8], &'a [u8], &'a Arena, &mut Task) -> Result<()>,
    ) -> Result<()> {
        let mut visit_page = |entries: Entries, arena: &Arena, task: &mut Task| -> Result<Option<Vec<u8>>> {
            let page = entries.first(PAGE + 1, arena, task)?;
            page.iter().take(PAGE).try_for_each(|(key, value)| visit(key, value, arena, task))?;
            Ok(page.get(PAGE).map(|(rest, _)| rest.to_vec()))
        };
        let (mut rest, mut later_pages) = (visit_page(self, arena, task)?, Arena::new());
        while let Some(from) = rest {
            later_pages.reset();
            rest = visit_page(Entries { from: &from, ..self }, &later_pages, task)?;
        }
        Ok(())
    }

    pub fn delete(self, arena: &Arena, task: &mut Task) -> Result<()> {
        self.for_each(arena, task, |key, _, _, task| {
            task.state.ordered(self.store).group(self.prefix).delete(key);
            Ok(())
        })
    }
}
