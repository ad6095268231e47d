//! Counting distinct values in bounded space.

use freshet_types::{Arena, Value};

use super::{Accumulator, Input, corrupt};
use crate::error::Eval;
use crate::hash::hash;
use crate::output::collect;
use crate::registry::{FunctionInfo, aggregate};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        aggregate("COUNT_DISTINCT")
            .describe(
                "The number of distinct values that are not NULL. Exact up to 511, and then a HyperLogLog estimate \
                 with a standard error of about 2%.",
            )
            .example_over("4, 9, NULL, 4", "COUNT_DISTINCT(x)", "2")
            .accumulator("value ANY -> BIGINT", |_| Ok(Box::new(CountDistinct))),
    ]
}

const INDEX_BITS: u32 = 12;
const REGISTERS: usize = 1 << INDEX_BITS;

/// The state is bytes: the sorted big-endian hashes while they are shorter than the registers, and then the registers.
struct CountDistinct;

fn bytes(state: Value<'_>) -> Eval<&[u8]> {
    if let Value::Bytes(bytes) = state { Ok(bytes) } else { Err(corrupt()) }
}

/// The register that a hash belongs to, and the least that the register must hold.
fn observation(hash: [u8; 8]) -> (usize, u8) {
    let hash = u64::from_be_bytes(hash);
    ((hash >> (64 - INDEX_BITS)) as usize, (hash << INDEX_BITS).leading_zeros().min(64 - INDEX_BITS) as u8 + 1)
}

fn registers<'a>(state: &[u8], arena: &'a Arena) -> &'a mut [u8] {
    if state.len() == REGISTERS { arena.alloc_slice_copy(state) } else { registers_of_hashes(state, arena) }
}

fn registers_of_hashes<'a>(hashes: &[u8], arena: &'a Arena) -> &'a mut [u8] {
    let registers = arena.alloc_slice_fill_copy(REGISTERS, 0);
    for (index, rank) in hashes.as_chunks().0.iter().copied().map(observation) {
        registers[index] = registers[index].max(rank);
    }
    registers
}

fn from_hashes<'a>(hashes: &'a [[u8; 8]], arena: &'a Arena) -> Value<'a> {
    let hashes = hashes.as_flattened();
    Value::Bytes(if hashes.len() < REGISTERS { hashes } else { registers_of_hashes(hashes, arena) })
}

fn estimate(registers: &[u8]) -> f64 {
    let size = REGISTERS as f64;
    let empty = registers.iter().filter(|&&rank| rank == 0).count() as f64;
    // 2 to the power -rank, built from its exponent bits.
    let harmonic_sum: f64 = registers.iter().map(|&rank| f64::from_bits((1023 - u64::from(rank)) << 52)).sum();
    let raw = 0.7213 / (1.0 + 1.079 / size) * size * size / harmonic_sum;
    // While many registers are empty, their share is the better estimate.
    if raw <= 2.5 * size && empty > 0.0 { size * (size / empty).ln() } else { raw }
}

impl Accumulator for CountDistinct {
    fn initial(&self) -> Value<'static> {
        Value::Bytes(&[])
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let (known, value) = (bytes(state)?, input.arguments[0]);
        if value.is_null() {
            return Ok(state);
        }
        let hash = hash(&value, 0).to_be_bytes();
        if known.len() == REGISTERS {
            let (index, rank) = observation(hash);
            if known[index] >= rank {
                return Ok(state);
            }
            let raised = registers(known, arena);
            raised[index] = rank;
            return Ok(Value::Bytes(raised));
        }
        let hashes = known.as_chunks().0;
        let Err(index) = hashes.binary_search(&hash) else { return Ok(state) };
        Ok(from_hashes(collect(hashes[..index].iter().chain([&hash]).chain(&hashes[index..]).copied(), arena)?, arena))
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let (a, b) = (bytes(a)?, bytes(b)?);
        if a.len().max(b.len()) < REGISTERS {
            let mut hashes = [a.as_chunks().0, b.as_chunks().0].concat();
            hashes.sort_unstable();
            hashes.dedup();
            return Ok(from_hashes(arena.alloc_slice_copy(&hashes), arena));
        }
        let merged = registers(a, arena);
        merged.iter_mut().zip(registers(b, arena)).for_each(|(a, b)| *a = (*a).max(*b));
        Ok(Value::Bytes(merged))
    }

    fn result<'a>(&self, state: Value<'a>, _: &'a Arena) -> Eval<Value<'a>> {
        let state = bytes(state)?;
        let exact = state.len() as i64 / 8;
        Ok(Value::BigInt(if state.len() == REGISTERS { exact.max(estimate(state).round() as i64) } else { exact }))
    }
}
