//! The clock, and the parts of a time.

use freshet_types::{Timestamp, Value};

use crate::error::Eval;
use crate::registry::{FunctionInfo, Prepared, scalar, typed};
use crate::time::{DAY, Part};

/// A `BIGINT` is milliseconds since 1970, as `ROWTIME` is.
const TIMES: &[&str] = &["TIMESTAMP", "DATE", "BIGINT"];

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
scalar("NOW").describe("The wall clock's time, which is read again for each row.")
.example("NOW() > '2025-01-01'", "TRUE")
.overload("-> TIMESTAMP", typed!(|| Value::Timestamp(Timestamp::now().0))).volatile(),
scalar("DATE_TRUNC")
.describe("The start of the `millisecond`, `second`, `minute`, `hour`, `day`, `week`, `month`, `quarter` or `year` \
                 that holds `time`, in UTC. A week starts on Monday. A BIGINT is milliseconds since 1970.")
.example("DATE_TRUNC('month', TIMESTAMP '2024-07-19T12:30')", "'2024-07-01T00:00'")
.overloads(TIMES, "part STRING, time # -> TIMESTAMP", typed!(|part: Prepared<Part>, time: Value| of(time, |time| part.start(time).map(Value::Timestamp)))),
scalar("DATE_PART")
.describe("A part of `time` in UTC, also written `EXTRACT(part FROM time)`: a unit of `DATE_TRUNC`, `dow` (from \
                 Sunday, 0), `isodow` (from Monday, 1), `doy`, or `epoch` (whole seconds since 1970). Weeks are ISO's.")
.example("EXTRACT(HOUR FROM TIMESTAMP '2024-07-19T12:30')", "12")
.overloads(TIMES, "part STRING, time # -> BIGINT", typed!(|part: Prepared<Part>, time: Value| of(time, |time| part.of(time)))),
scalar("TIMESTAMPDIFF")
.describe("The whole units from `start` to `end`. The unit is one of `DATE_TRUNC`, and needs no quotes.")
.example("TIMESTAMPDIFF(MONTH, DATE '2024-01-31', DATE '2024-07-30')", "5")
.overloads(TIMES, "part STRING, start #, end # -> BIGINT", typed!(|part: Prepared<Part>, start: Value, end: Value| {
millis(start).zip(millis(end)).map(|(start, end)| part.between(start, end))
})),
]
}

fn millis(time: Value) -> Option<i64> {
    match time {
        Value::Timestamp(millis) | Value::BigInt(millis) => Some(millis),
        Value::Date(days) => Some(i64::from(days) * DAY),
        _ => None,
    }
}

fn of<T>(time: Value, compute: impl FnOnce(i64) -> Eval<T>) -> Option<Eval<T>> {
    millis(time).map(compute)
}
