//! Evaluates the operand of an equality once for all the filters that compare it, each with a constant of its own.

use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use freshet_expr::Equality;
use freshet_operators::Row;
use freshet_types::{Arena, Timestamp, Value};

/// A filter on yet another operand evaluates it by itself.
const OPERANDS: usize = 4;

/// Values with different fingerprints are not equal.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Fingerprint(NonZeroU64);

/// A row's time and the fingerprint of its operand. `None` for a row that has no values, or on which the operand fails.
pub(crate) type Fingerprinted = Option<(Timestamp, Fingerprint)>;

/// Of one batch, by the operand's name.
#[derive(Default)]
pub(super) struct Fingerprints([OnceLock<(Arc<str>, Vec<Fingerprinted>)>; OPERANDS]);

impl Fingerprint {
    /// For the types that an [`Equality`] compares.
    #[inline]
    pub fn of(value: Value) -> Fingerprint {
        let hash = match value {
            Value::Boolean(value) => value.into(),
            Value::Int(number) => number as u64,
            Value::BigInt(number) => number as u64,
            Value::String(text) => FixedState::default().hash_one(text),
            _ => u64::MAX,
        };
        Fingerprint(NonZeroU64::MIN | (hash << 1))
    }
}

impl Fingerprints {
    /// Empty if there is no room for the operand.
    pub fn of(&self, equality: &Equality, rows: &[Option<Row>]) -> &[Fingerprinted] {
        let evaluate = || {
            let mut arena = Arena::new();
            let of_row = |row: &Option<Row>| {
                arena.reset();
                let row = row.as_ref()?;
                Some((row.time, Fingerprint::of(equality.operand(row.values?, &arena)?)))
            };
            (equality.operand_name.clone(), rows.iter().map(of_row).collect())
        };
        let mut known = self.0.iter().map(|slot| slot.get_or_init(evaluate));
        known.find(|(name, _)| *name == equality.operand_name).map_or(&[], |(_, all)| all)
    }
}
