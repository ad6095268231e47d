//! The values that arrived first or last.

use freshet_sql::Result;
use freshet_types::{Arena, Value};

use super::{Accumulator, Input, Setup, items};
use crate::error::Eval;
use crate::output::{array, collect};
use crate::registry::{FunctionInfo, aggregate};

const ONE: &str = "value T, const ignore_nulls BOOLEAN = TRUE -> T";
const MANY: &str = "value T, const count INT, const ignore_nulls BOOLEAN = TRUE -> ARRAY<T>";

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        aggregate("EARLIEST_BY_OFFSET")
            .describe("The first value to arrive, or an array of the first `count`.")
            .example_over("NULL, 4, 9, 2", "EARLIEST_BY_OFFSET(x)", "4")
            .example_over("NULL, 4, 9, 2", "EARLIEST_BY_OFFSET(x, 2, FALSE)", "ARRAY[NULL, 4]")
            .accumulator(ONE, |setup| ByOffset::make(End::Earliest, setup))
            .accumulator(MANY, |setup| ByOffset::make(End::Earliest, setup)),
        aggregate("LATEST_BY_OFFSET")
            .describe("The last value to arrive, or an array of the last `count`, oldest first.")
            .example_over("4, 9, 2, NULL", "LATEST_BY_OFFSET(x)", "2")
            .example_over("4, 9, 2, NULL", "LATEST_BY_OFFSET(x, 2)", "ARRAY[9, 2]")
            .accumulator(ONE, |setup| ByOffset::make(End::Latest, setup))
            .accumulator(MANY, |setup| ByOffset::make(End::Latest, setup)),
    ]
}

#[derive(Clone, Copy)]
enum End {
    Earliest,
    Latest,
}

/// The state is an array of arrival, value, arrival, value and so on, oldest first.
struct ByOffset {
    end: End,
    /// `None` for one value that is not in an array.
    count: Option<usize>,
    ignore_nulls: bool,
}

impl ByOffset {
    fn make(end: End, setup: &Setup) -> Result<Box<dyn Accumulator>> {
        let count = (setup.constants.len() == 2).then(|| setup.count(0)).transpose()?;
        Ok(Box::new(ByOffset { end, count, ignore_nulls: setup.constants.last() == Some(&Value::Boolean(true)) }))
    }

    fn keep<'a>(&self, all: &'a [Value<'a>]) -> Value<'a> {
        let length = all.len().min(2 * self.count.unwrap_or(1));
        Value::Array(match self.end {
            End::Earliest => &all[..length],
            End::Latest => &all[all.len() - length..],
        })
    }
}

impl Accumulator for ByOffset {
    fn initial(&self) -> Value<'static> {
        Value::Array(&[])
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let value = input.arguments[0];
        if self.ignore_nulls && value.is_null() {
            return Ok(state);
        }
        Ok(self.keep(collect(items(state)?.iter().copied().chain([Value::BigInt(input.arrival), value]), arena)?))
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let all = collect(items(a)?.iter().chain(items(b)?).copied(), arena)?;
        all.as_chunks_mut().0.sort_by(|[a, _], [b, _]| a.compare(b));
        Ok(self.keep(all))
    }

    fn result<'a>(&self, state: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let mut values = items(state)?.iter().copied().skip(1).step_by(2);
        if self.count.is_some() { array(values, arena) } else { Ok(values.next().unwrap_or_default()) }
    }
}
