//! What a connection holds by name, within a bound on its memory.

use std::collections::HashMap;

use crate::error::{Error, Result, code};

/// Counted for each, so that small ones are bounded too.
const OVERHEAD_BYTES: usize = 1024;

pub(super) struct Held<T> {
    /// Each with its size.
    items: HashMap<String, (T, usize)>,
    total: usize,
    limit: usize,
    what: &'static str,
}

impl<T> Held<T> {
    pub fn new(what: &'static str, limit: usize) -> Held<T> {
        Held { items: HashMap::new(), total: 0, limit, what }
    }

    pub fn get(&mut self, name: &str) -> Option<&mut T> {
        self.items.get_mut(name).map(|(item, _)| item)
    }

    /// Replaces one of that name. The limit is on those that are held before it.
    pub fn add(&mut self, name: String, item: T, size: usize) -> Result<()> {
        self.remove(&name);
        if self.total > self.limit {
            let message = format!("this connection has too many {} (freshet.limit.request.bytes)", self.what);
            return Err(Error::new(code::LIMIT_REACHED, message).hint("close some"));
        }
        self.put_back(name, item, size);
        Ok(())
    }

    /// For one that was removed while it was in use.
    pub fn put_back(&mut self, name: String, item: T, size: usize) {
        self.remove(&name);
        let size = size + name.len() + OVERHEAD_BYTES;
        self.total += size;
        self.items.insert(name, (item, size));
    }

    pub fn remove(&mut self, name: &str) -> Option<T> {
        let (item, size) = self.items.remove(name)?;
        self.total -= size;
        Some(item)
    }

    pub fn retain(&mut self, keeps: impl Fn(&T) -> bool) {
        self.total -= self.items.extract_if(|_, (item, _)| !keeps(item)).map(|(_, (_, size))| size).sum::<usize>();
    }
}
