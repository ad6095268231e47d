//! Approximate percentiles, from counts in buckets whose bounds grow by a fixed ratio, as in DDSketch.
//!
//! Counts can be added and taken back in any order, so the result follows from the values alone. The buckets are a
//! stored format.

use freshet_sql::Error;
use freshet_types::{Arena, ArenaVec, Value};

use super::{Accumulator, Input, corrupt};
use crate::error::Eval;
use crate::registry::{FunctionInfo, aggregate};

/// A bucket is a double's exponent and this many bits of its fraction, so it is at most 1/64 of its values wide.
const FRACTION_BITS: u32 = 6;
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - FRACTION_BITS;
/// A bucket's number in two bytes and a half, and its count in the rest.
const COUNT_BITS: u32 = 44;

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
aggregate("APPROX_PERCENTILE")
.describe("The smallest value that at least `fraction` of the values do not exceed, to within 0.8%. Whole numbers up \
                 to 128 are exact. NULL and NaN are left out, and with no values the result is NULL.")
.example_over("4, NULL, 9, 70", "APPROX_PERCENTILE(x, 0.5)", "9")
.accumulator("value DOUBLE, const fraction DOUBLE -> DOUBLE", |setup| match setup.constants[0] {
Value::Double(fraction @ 0.0..=1.0) => Ok(Box::new(Percentile(fraction))),
_ => Err(Error::new("the fraction must be from 0 to 1")),
}).retracts(),
]
}

/// Has the fraction. The state is bytes: an entry of eight for each bucket that has values, the lowest first.
struct Percentile(f64);

fn bucket_of(value: f64) -> i64 {
    let nearest = (value.abs().to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS;
    // The largest doubles would round to infinity.
    let magnitude = if value.is_finite() { nearest.min(f64::MAX.to_bits() >> DROPPED_BITS) } else { nearest } as i64;
    if value < 0.0 { -magnitude } else { magnitude }
}

fn value_of(bucket: i64) -> f64 {
    f64::from_bits(bucket.unsigned_abs() << DROPPED_BITS).copysign(bucket as f64)
}

fn entries(state: Value<'_>) -> Eval<&[[u8; 8]]> {
    if let Value::Bytes(bytes) = state { Ok(bytes.as_chunks().0) } else { Err(corrupt()) }
}

/// The bucket and its count.
fn read(entry: &[u8; 8]) -> (i64, i64) {
    let entry = i64::from_be_bytes(*entry);
    (entry >> COUNT_BITS, entry & ((1 << COUNT_BITS) - 1))
}

fn changed<'a>(state: Value<'a>, changes: impl IntoIterator<Item = (i64, i64)>, arena: &'a Arena) -> Eval<Value<'a>> {
    let mut all = ArenaVec::with_capacity_in(entries(state)?.len() + 1, arena);
    all.extend_from_slice_copy(entries(state)?);
    for (bucket, change) in changes {
        let found = all.binary_search_by_key(&bucket, |entry| read(entry).0);
        let count = found.map_or(0, |at| read(&all[at]).1) + change;
        let entry = (bucket << COUNT_BITS | count).to_be_bytes();
        match (found, count > 0) {
            (Ok(at), true) => all[at] = entry,
            (Ok(at), false) => drop(all.remove(at)),
            (Err(at), true) => all.insert(at, entry),
            (Err(_), false) => {}
        }
    }
    Ok(Value::Bytes(all.into_bump_slice().as_flattened()))
}

fn counted<'a>(state: Value<'a>, value: Value, step: i64, arena: &'a Arena) -> Eval<Value<'a>> {
    match value {
        Value::Double(value) if !value.is_nan() => changed(state, [(bucket_of(value), step)], arena),
        _ => Ok(state),
    }
}

impl Accumulator for Percentile {
    fn initial(&self) -> Value<'static> {
        Value::Bytes(&[])
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        counted(state, input.arguments[0], 1, arena)
    }

    fn retract<'a>(&self, state: Value<'a>, arguments: &[Value<'a>], arena: &'a Arena) -> Eval<Value<'a>> {
        counted(state, arguments[0], -1, arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        changed(a, entries(b)?.iter().map(read), arena)
    }

    fn result<'a>(&self, state: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        let mut buckets = entries(state)?.iter().map(read);
        let mut wanted = (buckets.clone().map(|(_, count)| count).sum::<i64>() as f64 * self.0).ceil() as i64;
        let found = buckets.find(|(_, count)| {
            wanted -= count;
            wanted <= 0
        });
        Ok(found.map_or(Value::Null, |(bucket, _)| Value::Double(value_of(bucket))))
    }
}
