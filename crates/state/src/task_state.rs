//! Everything one task remembers, changed in memory and saved as a whole.

use freshet_types::Offset;
use freshet_types::codec::{read_signed, write_signed};

use crate::keyspace::CHANGELOG_VERSION;
use crate::{KeyedStore, Keyspace, OrderedStore, Result, SharedStore, SharedView};

const REGISTERS_STORE: u16 = 0;

/// Which stores and registers a task has. Their numbers are stored with what they hold.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    keyed: Vec<u16>,
    ordered: Vec<u16>,
    registers: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct KeyedId {
    position: u16,
    pub(crate) number: u16,
}

#[derive(Clone, Copy, Debug)]
pub struct OrderedId {
    position: u16,
    pub(crate) number: u16,
}

/// One remembered number, such as a stream time. It starts as `i64::MIN`.
#[derive(Clone, Copy, Debug)]
pub struct RegisterId(usize);

/// Each store needs a number of its own, from 1.
impl Layout {
    pub fn add_keyed(&mut self, number: u16) -> KeyedId {
        self.keyed.push(number);
        KeyedId { position: self.keyed.len() as u16 - 1, number }
    }

    pub fn add_ordered(&mut self, number: u16) -> OrderedId {
        self.ordered.push(number);
        OrderedId { position: self.ordered.len() as u16 - 1, number }
    }

    pub fn add_register(&mut self, number: u32) -> RegisterId {
        self.registers = self.registers.max(number as usize + 1);
        RegisterId(number as usize)
    }

    pub fn has_store(&self, number: u16) -> bool {
        self.keyed.contains(&number) || self.ordered.contains(&number)
    }

    pub fn is_empty(&self) -> bool {
        self.keyed.is_empty() && self.ordered.is_empty() && self.registers == 0
    }
}

pub struct TaskState {
    keyspace: Keyspace,
    layout: Layout,
    keyed: Vec<KeyedStore>,
    ordered: Vec<OrderedStore>,
    shared: Vec<SharedView>,
    registers: Vec<i64>,
    saved_registers: Vec<i64>,
    accounted_bytes: usize,
}

impl TaskState {
    pub fn open(layout: &Layout, keyspace: Keyspace) -> Result<TaskState> {
        let saved = if layout.registers == 0 { None } else { keyspace.store(REGISTERS_STORE).get(b"")? };
        let mut saved = saved.as_deref().unwrap_or_default();
        let registers = (0..layout.registers)
            .map(|_| if saved.is_empty() { Ok(i64::MIN) } else { read_signed(&mut saved) })
            .collect::<Result<Vec<_>, _>>()?;
        Ok(TaskState {
            keyed: layout.keyed.iter().map(|&number| KeyedStore::new(keyspace.store(number))).collect(),
            layout: layout.clone(),
            ordered: layout.ordered.iter().map(|&number| OrderedStore::new(keyspace.store(number))).collect(),
            shared: Vec::new(),
            saved_registers: registers.clone(),
            registers,
            keyspace,
            accounted_bytes: 0,
        })
    }

    /// As [`TaskState::open`], for the one task that writes `keyspace`, with the stores that it only reads.
    pub fn resume(layout: &Layout, keyspace: Keyspace, shared: Vec<SharedStore>) -> Result<TaskState> {
        let mut state = TaskState::open(layout, keyspace)?;
        state.keyed.iter_mut().try_for_each(KeyedStore::find_frontier)?;
        state.ordered.iter_mut().try_for_each(OrderedStore::find_frontier)?;
        state.shared = shared.into_iter().map(SharedView::new).collect();
        Ok(state)
    }

    /// `position` is among the stores given to [`TaskState::resume`].
    #[inline]
    pub fn shared(&mut self, position: usize) -> &mut SharedView {
        &mut self.shared[position]
    }

    #[inline]
    pub fn keyed(&mut self, id: KeyedId) -> &mut KeyedStore {
        &mut self.keyed[usize::from(id.position)]
    }

    #[inline]
    pub fn ordered(&mut self, id: OrderedId) -> &mut OrderedStore {
        &mut self.ordered[usize::from(id.position)]
    }

    #[inline]
    pub fn register(&mut self, id: RegisterId) -> &mut i64 {
        &mut self.registers[id.0]
    }

    /// The saved state, without the changes made since.
    pub fn keyspace(&self) -> &Keyspace {
        &self.keyspace
    }

    pub fn has_changes(&self) -> bool {
        self.changed_bytes() > 0 || self.registers != self.saved_registers
    }

    /// About how much memory the unsaved changes take.
    pub fn changed_bytes(&self) -> usize {
        let keyed = self.keyed.iter().map(KeyedStore::changed_bytes);
        keyed.chain(self.ordered.iter().map(OrderedStore::changed_bytes)).sum()
    }

    /// Passes `send` the key and value of one changelog record for each key changed since the last save.
    pub fn changes<E>(&self, mut send: impl FnMut(&[u8], Option<&[u8]>) -> Result<(), E>) -> Result<(), E> {
        let mut record_key = Vec::new();
        self.each_change(|store, key, value| {
            record_key.clear();
            record_key.push(CHANGELOG_VERSION);
            record_key.extend_from_slice(&store.to_be_bytes());
            record_key.extend_from_slice(key);
            send(&record_key, value)
        })
    }

    /// Writes the changes to disk. Call only when the log has committed them, up to `changelog_end`.
    pub fn save(&mut self, changelog_end: Offset) -> Result<()> {
        self.keyed.iter_mut().for_each(KeyedStore::sort_changes);
        self.ordered.iter_mut().for_each(OrderedStore::sort_changes);
        let mut writer = self.keyspace.writer();
        let Ok(()) = self.each_change(|store, key, value| {
            writer.set(store, key, value);
            Ok::<(), std::convert::Infallible>(())
        });
        writer.finish(changelog_end)?;
        self.keyed.iter_mut().for_each(KeyedStore::mark_saved);
        self.ordered.iter_mut().for_each(OrderedStore::mark_saved);
        self.saved_registers.clone_from(&self.registers);
        self.trim_caches();
        Ok(())
    }

    /// Gives memory back when all caches together are over their budget. Reads fill caches too, so a task that
    /// changes nothing also calls this.
    pub fn trim_caches(&mut self) {
        if self.account_caches() && self.changed_bytes() == 0 {
            self.keyed.iter_mut().for_each(KeyedStore::evict);
            self.ordered.iter_mut().for_each(OrderedStore::evict);
            self.account_caches();
        }
    }

    fn account_caches(&mut self) -> bool {
        let keyed = self.keyed.iter().map(KeyedStore::cached_bytes);
        let bytes = keyed.chain(self.ordered.iter().map(OrderedStore::cached_bytes)).sum();
        self.keyspace.rocks().account_cache(std::mem::replace(&mut self.accounted_bytes, bytes), bytes)
    }

    fn each_change<E>(&self, mut visit: impl FnMut(u16, &[u8], Option<&[u8]>) -> Result<(), E>) -> Result<(), E> {
        for (&number, store) in self.layout.keyed.iter().zip(&self.keyed) {
            store.changes().try_for_each(|(key, value)| visit(number, key, value))?;
        }
        for (&number, store) in self.layout.ordered.iter().zip(&self.ordered) {
            store.each_change(|key, value| visit(number, key, value))?;
        }
        if self.registers != self.saved_registers {
            let mut bytes = Vec::new();
            let used = self.registers.iter().rposition(|&number| number != i64::MIN).map_or(1, |last| last + 1);
            self.registers[..used].iter().for_each(|&number| write_signed(number, &mut bytes));
            visit(REGISTERS_STORE, b"", Some(&bytes))?;
        }
        Ok(())
    }
}

impl Drop for TaskState {
    fn drop(&mut self) {
        // Each pull query opens some, and they would all contend for the counter.
        if self.accounted_bytes > 0 {
            self.keyspace.rocks().account_cache(self.accounted_bytes, 0);
        }
    }
}
