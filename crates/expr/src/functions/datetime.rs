//! Dates, times and timestamps.

use freshet_types::{Timestamp, Value};

use crate::error::Eval;
use crate::registry::{FunctionInfo, Prepared, scalar, typed};
use crate::time::{DAY, TimePattern, Zone, checked_date, checked_timestamp, days};

type Pattern<'a> = Prepared<'a, TimePattern>;

pub(super) fn functions() -> Vec<FunctionInfo> {
    let format_timestamp = typed!(arena, |millis: i64, pattern: Pattern, zone: Prepared<Zone>| pattern
        .format_timestamp(millis, &zone, arena));
    let format_date = typed!(arena, |days: i32, pattern: Pattern| pattern.format_date(days, arena));
    vec![
        scalar("CONVERT_TZ")
            .describe("Takes `time` as what the clocks show in zone `from`, and gives what they show in zone `to`.")
            .example("CONVERT_TZ('2024-07-01T12:00', 'UTC', 'Europe/Oslo')", "'2024-07-01T14:00'")
            .overload(
                "time TIMESTAMP, from STRING, to STRING -> TIMESTAMP",
                typed!(|time: i64, from: Prepared<Zone>, to: Prepared<Zone>| {
                    checked_timestamp(from.to_utc(time).and_then(|utc| to.to_local(utc))).map(Value::Timestamp)
                }),
            ),
        scalar("FORMAT_TIMESTAMP")
            .describe("The timestamp as text in a Java time pattern, as seen in `zone`.")
            .example(
                "FORMAT_TIMESTAMP('2024-07-01T12:00', 'd MMM yyyy, HH:mm z', 'Europe/Oslo')",
                "'1 Jul 2024, 14:00 CEST'",
            )
            .overload("time TIMESTAMP, pattern STRING, zone STRING = 'GMT' -> STRING", format_timestamp),
        scalar("FORMAT_DATE")
            .describe("The date as text in a Java time pattern.")
            .example("FORMAT_DATE('2024-07-01', 'EEEE d/M')", "'Monday 1/7'")
            .overload("date DATE, pattern STRING -> STRING", format_date),
        scalar("FORMAT_TIME")
            .describe("The time of day as text in a Java time pattern.")
            .example("FORMAT_TIME('14:05', 'h:mm a')", "'2:05 PM'")
            .overload(
                "time TIME, pattern STRING -> STRING",
                typed!(arena, |time: i32, pattern: Pattern| pattern.format_time(time, arena)),
            ),
        scalar("PARSE_TIMESTAMP")
            .describe("The timestamp that `text` gives in a Java time pattern. `zone` applies when the text has none.")
            .example("PARSE_TIMESTAMP('01.07.2024 14:00', 'dd.MM.yyyy HH:mm', 'Europe/Oslo')", "'2024-07-01T12:00'")
            .overload(
                "text STRING, pattern STRING, zone STRING = 'GMT' -> TIMESTAMP",
                typed!(|text: &str, pattern: Pattern, zone: Prepared<Zone>| {
                    pattern.parse_timestamp(text, &zone).map(Value::Timestamp)
                }),
            ),
        scalar("PARSE_DATE")
            .describe("The date that `text` gives in a Java time pattern.")
            .example("PARSE_DATE('20240701', 'yyyyMMdd')", "'2024-07-01'")
            .overload(
                "text STRING, pattern STRING -> DATE",
                typed!(|text: &str, pattern: Pattern| pattern.parse_date(text).map(Value::Date)),
            ),
        scalar("PARSE_TIME")
            .describe("The time of day that `text` gives in a Java time pattern.")
            .example("PARSE_TIME('2:05 pm', 'h:mm a')", "'14:05'")
            .overload(
                "text STRING, pattern STRING -> TIME",
                typed!(|text: &str, pattern: Pattern| pattern.parse_time(text).map(Value::Time)),
            ),
        scalar("FROM_DAYS")
            .describe("The date that is `days` after 1970-01-01.")
            .example("FROM_DAYS(31)", "'1970-02-01'")
            .overload("days INT -> DATE", typed!(|days: i32| checked_date(days.into()).map(Value::Date))),
        scalar("FROM_UNIXTIME")
            .describe("The timestamp that is `milliseconds` after 1970-01-01 UTC.")
            .example("FROM_UNIXTIME(90000)", "'1970-01-01T00:01:30'")
            .overload(
                "milliseconds BIGINT -> TIMESTAMP",
                typed!(|millis: i64| checked_timestamp(Some(millis)).map(Value::Timestamp)),
            ),
        scalar("UNIX_DATE")
            .describe("The days from 1970-01-01 to `date`, or to today in UTC.")
            .example("UNIX_DATE('1970-02-01')", "31")
            .overload("date DATE -> INT", typed!(|days: i32| days))
            .overload("-> INT", typed!(|| days(Timestamp::now().0)))
            .volatile(),
        scalar("UNIX_TIMESTAMP")
            .describe("The milliseconds from 1970-01-01 UTC to `time`, or to now.")
            .example("UNIX_TIMESTAMP('1970-01-01T00:01:30')", "90000")
            .overload("time TIMESTAMP -> BIGINT", typed!(|millis: i64| millis))
            .overload("-> BIGINT", typed!(|| Timestamp::now().0))
            .volatile(),
        scalar("TIMESTAMPADD")
            .describe("The timestamp that is `count` units later.")
            .example("TIMESTAMPADD(HOURS, 13, '2024-07-01T12:00')", "'2024-07-02T01:00'")
            .overload(
                "unit UNIT, count INT, time TIMESTAMP -> TIMESTAMP",
                typed!(|unit: i64, count: i32, time: Value| shift(time, unit, count)),
            ),
        scalar("TIMESTAMPSUB")
            .describe("The timestamp that is `count` units earlier.")
            .example("TIMESTAMPSUB(DAYS, 1, '2024-07-01T12:00')", "'2024-06-30T12:00'")
            .overload(
                "unit UNIT, count INT, time TIMESTAMP -> TIMESTAMP",
                typed!(|unit: i64, count: i32, time: Value| shift(time, -unit, count)),
            ),
        scalar("DATEADD")
            .describe("The date that is `count` units later. A part of a day is dropped.")
            .example("DATEADD(DAYS, 2, '2024-02-28')", "'2024-03-01'")
            .overload(
                "unit UNIT, count INT, date DATE -> DATE",
                typed!(|unit: i64, count: i32, date: Value| shift(date, unit, count)),
            ),
        scalar("DATESUB")
            .describe("The date that is `count` units earlier. A part of a day is dropped.")
            .example("DATESUB(HOURS, 48, '2024-03-01')", "'2024-02-28'")
            .overload(
                "unit UNIT, count INT, date DATE -> DATE",
                typed!(|unit: i64, count: i32, date: Value| shift(date, -unit, count)),
            ),
        scalar("TIMEADD")
            .describe("The time of day that is `count` units later, going round midnight.")
            .example("TIMEADD(MINUTES, 45, '23:30')", "'00:15'")
            .overload(
                "unit UNIT, count INT, time TIME -> TIME",
                typed!(|unit: i64, count: i32, time: Value| shift(time, unit, count)),
            ),
        scalar("TIMESUB")
            .describe("The time of day that is `count` units earlier, going round midnight.")
            .example("TIMESUB(MINUTES, 45, '00:15')", "'23:30'")
            .overload(
                "unit UNIT, count INT, time TIME -> TIME",
                typed!(|unit: i64, count: i32, time: Value| shift(time, -unit, count)),
            ),
        scalar("TIMESTAMPTOSTRING")
            .describe("Milliseconds since 1970 as text in a Java time pattern. Deprecated: use `FORMAT_TIMESTAMP`.")
            .example("TIMESTAMPTOSTRING(90000, 'yyyy-MM-dd HH:mm:ss')", "'1970-01-01 00:01:30'")
            .overload("milliseconds BIGINT, pattern STRING, zone STRING = 'UTC' -> STRING", format_timestamp),
        scalar("STRINGTOTIMESTAMP")
            .describe(
                "The milliseconds since 1970 that `text` gives in a Java time pattern. Deprecated: use \
                 `PARSE_TIMESTAMP`.",
            )
            .example("STRINGTOTIMESTAMP('1970-01-01 00:01:30', 'yyyy-MM-dd HH:mm:ss')", "90000")
            .overload(
                "text STRING, pattern STRING, zone STRING = 'UTC' -> BIGINT",
                typed!(|text: &str, pattern: Pattern, zone: Prepared<Zone>| pattern.parse_timestamp(text, &zone)),
            ),
        scalar("DATETOSTRING")
            .describe("Days since 1970 as text in a Java time pattern. Deprecated: use `FORMAT_DATE`.")
            .example("DATETOSTRING(31, 'yyyy-MM-dd')", "'1970-02-01'")
            .overload("days INT, pattern STRING -> STRING", format_date),
        scalar("STRINGTODATE")
            .describe("The days since 1970 that `text` gives in a Java time pattern. Deprecated: use `PARSE_DATE`.")
            .example("STRINGTODATE('1970-02-01', 'yyyy-MM-dd')", "31")
            .overload(
                "text STRING, pattern STRING -> INT",
                typed!(|text: &str, pattern: Pattern| pattern.parse_day(text)),
            ),
    ]
}

fn shift(time: Value, unit_millis: i64, count: i32) -> Eval<Value<'static>> {
    let millis = unit_millis * i64::from(count);
    match time {
        Value::Timestamp(time) => checked_timestamp(time.checked_add(millis)).map(Value::Timestamp),
        Value::Date(date) => checked_date(i64::from(date) + millis / DAY).map(Value::Date),
        Value::Time(time) => Ok(Value::Time((i64::from(time) + millis).rem_euclid(DAY) as i32)),
        _ => Ok(Value::Null),
    }
}
