//! Aggregates that need every value of their group: `COUNT(DISTINCT x)`, and `MIN` and `MAX` where rows are taken
//! back. The values are entries of a store, so a row costs the same however many there are.

use freshet_plan::TallyOf;
use freshet_state::OrderedId;
use freshet_types::codec::{Corrupt, read_row, read_unsigned, write_row, write_unsigned};
use freshet_types::key_codec::write_sorted;
use freshet_types::{Arena, Value};

use super::Usage;
use crate::paging::Entries;
use crate::row::joined;
use crate::{Result, Task};

/// An entry's key sorts the wanted value first. It holds how many rows have the value, and for an extreme the value.
pub(super) struct Tally {
    pub of: TallyOf,
    pub usage: Usage,
    pub store: OrderedId,
    /// Among the query's calls.
    pub number: u32,
}

impl Tally {
    pub fn initial(&self) -> Value<'static> {
        if self.of == TallyOf::Distinct { Value::BigInt(0) } else { Value::Null }
    }

    pub fn add<'a>(
        &self,
        group: &[u8],
        result: Value<'a>,
        value: Value<'a>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<Value<'a>> {
        if value.is_null() || self.count(group, value, 1, arena, task)? > 0 {
            return Ok(result);
        }
        Ok(match (self.of, result) {
            (TallyOf::Distinct, Value::BigInt(count)) => Value::BigInt(count + 1),
            (TallyOf::Distinct, _) => return Err(Corrupt.into()),
            (TallyOf::Min, _) if !result.is_null() && result.compare(&value).is_le() => result,
            (TallyOf::Max, _) if !result.is_null() && result.compare(&value).is_ge() => result,
            _ => value,
        })
    }

    pub fn retract<'a>(
        &self,
        group: &[u8],
        result: Value<'a>,
        value: Value<'a>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<Value<'a>> {
        if value.is_null() || self.count(group, value, -1, arena, task)? != 1 {
            return Ok(result);
        }
        match (self.of, result) {
            (TallyOf::Distinct, Value::BigInt(count)) => Ok(Value::BigInt(count - 1)),
            (TallyOf::Distinct, _) => Err(Corrupt.into()),
            _ if result.compare(&value).is_ne() => Ok(result),
            _ => {
                let first = Entries::all(self.store, self.prefix(group, arena)).first(1, arena, task)?;
                let [(_, stored)] = first else { return Ok(Value::Null) };
                read_unsigned(stored)?;
                Ok(read_row(stored, arena)?.first().copied().ok_or(Corrupt)?)
            }
        }
    }

    /// False if the task had no room to delete every value.
    pub fn forget(&self, group: &[u8], arena: &Arena, task: &mut Task) -> Result<bool> {
        Entries::all(self.store, self.prefix(group, arena)).delete_all(arena, task)
    }

    /// Changes the number of rows with `value`, and returns what it was.
    fn count(&self, group: &[u8], value: Value, change: i64, arena: &Arena, task: &mut Task) -> Result<u64> {
        let (key, stored) = (&mut task.buffers.key, &mut task.buffers.value);
        key.clear();
        write_sorted(&value, self.of == TallyOf::Max, key);
        let mut entries = task.state.ordered(self.store).group(self.prefix(group, arena));
        let before = entries.get(key, |mut stored| read_unsigned(&mut stored))?.transpose()?.unwrap_or(0);
        let after = before.saturating_add_signed(change);
        stored.clear();
        write_unsigned(after, stored);
        if self.of != TallyOf::Distinct {
            write_row(&[value], stored);
        }
        match (before, after) {
            (0, 0) => {}
            (0, _) => entries.insert(key, stored),
            (_, 0) => entries.delete(key),
            // Where no row is taken back, being there is all that counts.
            _ if self.usage == Usage::Adds => {}
            _ => entries.put(key, stored),
        }
        Ok(before)
    }

    fn prefix<'a>(&self, group: &[u8], arena: &'a Arena) -> &'a [u8] {
        joined(group, &self.number.to_be_bytes(), arena)
    }
}
