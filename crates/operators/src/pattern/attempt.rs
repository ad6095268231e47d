//! Partial matches, and their stored form.

use freshet_types::codec::Corrupt;
use freshet_types::{Arena, ArenaVec, Timestamp, Value};

/// The search for a match that begins at one row. Rows are known by their arrival.
pub(super) struct Attempt<'a> {
    pub first_row: i64,
    pub deadline: Timestamp,
    /// The best match so far, which any of `threads` would be preferred to.
    pub found: Option<Thread<'a>>,
    /// The preferred one first.
    pub threads: ArenaVec<'a, Thread<'a>>,
}

/// One way to give an attempt's rows to the pattern's variables.
#[derive(Clone, Copy)]
pub(super) struct Thread<'a> {
    /// That of its last row.
    pub place: usize,
    /// If it were the match, the next could begin at this row.
    pub resume_at: i64,
    /// Of each term.
    pub states: &'a [Value<'a>],
}

impl<'a> Attempt<'a> {
    pub fn write(&self, arena: &'a Arena) -> Value<'a> {
        let mut values = ArenaVec::with_capacity_in(3 + self.threads.len(), arena);
        values.extend([
            Value::BigInt(self.first_row),
            Value::BigInt(self.deadline.0),
            self.found.map_or(Value::Null, |found| found.write(arena)),
        ]);
        values.extend(self.threads.iter().map(|thread| thread.write(arena)));
        Value::Struct(values.into_bump_slice())
    }

    pub fn read(stored: &Value<'a>, arena: &'a Arena) -> Result<Attempt<'a>, Corrupt> {
        let Value::Struct(&[Value::BigInt(first_row), Value::BigInt(deadline), found, ref written @ ..]) = *stored
        else {
            return Err(Corrupt);
        };
        let mut threads = ArenaVec::with_capacity_in(written.len(), arena);
        for &thread in written {
            threads.push(Thread::read(thread)?);
        }
        Ok(Attempt {
            first_row,
            deadline: Timestamp(deadline),
            found: (!found.is_null()).then(|| Thread::read(found)).transpose()?,
            threads,
        })
    }
}

impl<'a> Thread<'a> {
    fn write(self, arena: &'a Arena) -> Value<'a> {
        Value::Struct(arena.alloc([
            Value::BigInt(self.place as i64),
            Value::BigInt(self.resume_at),
            Value::Struct(self.states),
        ]))
    }

    fn read(stored: Value<'a>) -> Result<Thread<'a>, Corrupt> {
        let Value::Struct(&[Value::BigInt(place), Value::BigInt(resume_at), Value::Struct(states)]) = stored else {
            return Err(Corrupt);
        };
        Ok(Thread { place: place as usize, resume_at, states })
    }
}
