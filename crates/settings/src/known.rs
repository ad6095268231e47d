//! The settings of the service and of its queries.

use freshet_plan::Start;
use freshet_runtime::{Guarantee, OnBadRecord};
use freshet_types::Millis;

use crate::setting::Scope::{Query, Server, ServerTuning};
use crate::setting::{Setting, sets, setting};
use crate::values::{boolean, bytes, count_within, interval, optional, parse};

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "bootstrap.servers",
        Server,
        None,
        sets!(bootstrap_servers, optional),
        "Kafka's brokers, as `host:port,...`. Without it, the server uses its embedded log.",
    ),
    setting(
        "ksql.service.id",
        Server,
        Some("default_"),
        sets!(service_id, service_id),
        "Servers with the same id form one service, and run the same statements. Internal topics and groups begin \
         with `_freshet-` and this id.",
    ),
    setting(
        "ksql.queries.file",
        Server,
        None,
        sets!(queries_file, optional),
        "Runs headless: this file holds every statement, and no request can change them.",
    ),
    setting(
        "freshet.data.dir",
        Server,
        Some("freshet-data"),
        sets!(data_dir, parse),
        "Holds the embedded log in `log`, and local state in `state`.",
    ),
    setting("ksql.streams.state.dir", Server, None, sets!(state_dir, optional), "Another place for local state."),
    setting(
        "freshet.memory.limit",
        Server,
        Some("256MB"),
        sets!(memory_limit, memory_limit),
        "The memory that all queries share for cached state, in bytes or with `KB`, `MB` or `GB`.",
    ),
    setting(
        "ksql.streams.num.stream.threads",
        ServerTuning,
        None,
        sets!(workers, |text| count_within(text, 1..=1024)),
        "The worker threads that run all queries. By default, one for each core.",
    ),
    setting(
        "ksql.streams.auto.offset.reset",
        Query,
        None,
        sets!(defaults.start, start),
        "Where a new query starts: `earliest` or `latest`. By default, tables at the earliest record and streams at \
         the latest.",
    ),
    setting(
        "freshet.start.at",
        Query,
        None,
        sets!(defaults.start_at, |text: &str| text.parse().map(Some)),
        "[Where a new query starts](changing-a-pipeline.md#where-a-query-starts): `EARLIEST`, `LATEST`, a time such as \
         `2026-03-02T09:00:00`, or `2 HOURS AGO`. It wins over `auto.offset.reset`.",
    ),
    setting(
        "ksql.streams.commit.interval.ms",
        Query,
        Some("100"),
        sets!(tuning.commit_interval, interval),
        "The least time between two commits. Results become visible at a commit. Keep it below \
         `transaction.timeout.ms`.",
    ),
    setting(
        "ksql.streams.cache.max.bytes.buffering",
        Query,
        Some("0"),
        sets!(tuning.coalesce_bytes, bytes),
        "Above 0, a query gives only the last update of each key of a table in each commit interval.",
    ),
    setting(
        "freshet.transaction.max.bytes",
        Query,
        Some("8MB"),
        sets!(tuning.transaction_bytes, bytes),
        "A query commits once its results and changed state reach this size, or sooner if the log has lately been \
         slow.",
    ),
    setting(
        "freshet.idle.timeout.ms",
        Query,
        None,
        sets!(tuning.idle_timeout, |text| interval(text).map(|timeout| Some(timeout).filter(|time| !time.is_zero()))),
        "After this long with no input, `EMIT FINAL` windows and outer joins close by the wall clock. 0, or no value, \
         turns this off.",
    ),
    setting(
        "freshet.dead.letters.include.dropped",
        Query,
        Some("false"),
        sets!(tuning.keeps_dropped_rows, boolean),
        "Also writes late rows, and rows that are dropped for a null key, to the `DEAD_LETTER_TOPIC`.",
    ),
    setting(
        "freshet.watermark.max.ahead.ms",
        Query,
        Some("86400000"),
        sets!(tuning.max_ahead, |text| parse::<i64>(text).map(|millis| (millis >= 0).then_some(Millis(millis)))),
        "A row whose event time is further ahead of the wall clock than this is processed, but closes no window and makes \
         no other row late. -1 lifts the limit, for data such as forecasts.",
    ),
    setting(
        "ksql.streams.processing.guarantee",
        Query,
        Some("exactly_once_v2"),
        sets!(tuning.guarantee, guarantee),
        "Under `at_least_once`, results are visible without waiting for a commit, and a failure may repeat them.",
    ),
    setting(
        "freshet.fail.on.lost.records",
        Query,
        Some("true"),
        sets!(tuning.on_lost_records, fails),
        "Stops a query whose next record has been deleted, instead of going on from the oldest record that the topic \
         still has.",
    ),
    setting(
        "ksql.fail.on.deserialization.error",
        Query,
        Some("false"),
        sets!(tuning.on_undecodable, fails),
        "Stops a query at a record that cannot be decoded, instead of skipping it.",
    ),
    setting(
        "ksql.fail.on.production.error",
        Query,
        Some("true"),
        sets!(tuning.on_unencodable, fails),
        "Stops a query at a row that its topic's format or schema cannot hold, instead of skipping it.",
    ),
    setting(
        "ksql.timestamp.throw.on.invalid",
        Query,
        Some("false"),
        sets!(tuning.on_bad_timestamp, fails),
        "Stops a query at a record with no usable timestamp, instead of skipping it.",
    ),
    setting(
        "ksql.persistence.default.format.key",
        Query,
        Some("KAFKA"),
        sets!(defaults.key_format, parse),
        "The key format when a statement names none.",
    ),
    setting(
        "ksql.persistence.default.format.value",
        Query,
        None,
        sets!(defaults.value_format, optional),
        "The value format when a statement names none.",
    ),
    setting(
        "ksql.persistence.wrap.single.values",
        Query,
        None,
        sets!(defaults.wrap_single_values, |text| boolean(text).map(Some)),
        "`WRAP_SINGLE_VALUE` when a statement does not give it.",
    ),
    setting(
        "ksql.output.topic.name.prefix",
        Query,
        Some(""),
        sets!(defaults.output_topic_prefix, parse),
        "Goes before the name of a topic that `CREATE ... AS SELECT` names after its stream or table.",
    ),
    setting(
        "ksql.functions.collect_list.limit",
        Query,
        None,
        sets!(defaults.collect_limits.list, optional),
        "The most entries that `COLLECT_LIST` keeps for a group. By default, all.",
    ),
    setting(
        "ksql.functions.collect_set.limit",
        Query,
        None,
        sets!(defaults.collect_limits.set, optional),
        "The most entries that `COLLECT_SET` keeps for a group. By default, all.",
    ),
    setting(
        "ksql.new.query.planner.enabled",
        Query,
        Some("false"),
        sets!(defaults.key_is_optional, boolean),
        "Lets `CREATE STREAM ... AS SELECT` leave the key out, which gives a stream with no key.",
    ),
    setting(
        "freshet.query.stream.deletes",
        Query,
        Some("false"),
        sets!(streams_deletes, boolean),
        "Makes a push query on `/query-stream` send a table's deleted rows.",
    ),
    setting(
        "ksql.pull.queries.enable",
        Server,
        Some("true"),
        sets!(pull_rules.run, boolean),
        "`false` refuses every pull query.",
    ),
    setting(
        "ksql.query.pull.stream.enabled",
        Query,
        Some("true"),
        sets!(pull_rules.read_streams, boolean),
        "`false` refuses pull queries on streams.",
    ),
    setting(
        "ksql.query.pull.table.scan.enabled",
        Query,
        Some("true"),
        sets!(pull_rules.scan_tables, boolean),
        "`false` refuses a pull query on a table unless it gives each key column with `=` or `IN`.",
    ),
    setting(
        "ksql.query.pull.range.scan.enabled",
        Query,
        Some("true"),
        sets!(pull_rules.scan_ranges, boolean),
        "When table scans are turned off, still allows a pull query with one bound on the key, such as `id > 5`. The \
         table must have one key column and no window.",
    ),
    setting(
        "ksql.query.pull.limit.clause.enabled",
        Query,
        Some("true"),
        sets!(pull_rules.limit, boolean),
        "`false` refuses `LIMIT` in a pull query.",
    ),
    setting(
        "ksql.assert.topic.default.timeout.ms",
        Query,
        Some("1000"),
        sets!(assert_topic_timeout, interval),
        "How long `ASSERT TOPIC` waits when it has no `TIMEOUT`.",
    ),
    setting(
        "ksql.assert.schema.default.timeout.ms",
        Query,
        Some("1000"),
        sets!(assert_schema_timeout, interval),
        "How long `ASSERT SCHEMA` waits when it has no `TIMEOUT`.",
    ),
];

/// ksqlDB's and Kafka Streams' settings that mean nothing here. A `*` at the end matches any rest.
pub(crate) const NO_EFFECT: &[&str] = &[
    "__emit.interval.ms.*",
    "acceptable.recovery.lag",
    "buffered.records.per.partition",
    "confluent.*",
    "default.deserialization.exception.handler",
    "default.production.exception.handler",
    "heap.opts",
    "host.name",
    "jmx.*",
    "jvm.performance.opts",
    "ksql.create.or.replace.enabled",
    "ksql.functions.substring.legacy.args",
    "ksql.heartbeat.*",
    "ksql.lag.reporting.*",
    "ksql.logging.*",
    "ksql.metrics.*",
    "ksql.query.pull.*",
    "ksql.query.push.*",
    "ksql.query.retry.*",
    "ksql.runtime.feature.shared.enabled",
    "ksql.server.*",
    "ksql.suppress.*",
    "ksql.udf*",
    "ksql.variable.substitution.enable",
    "ksql.windowed.session.key.legacy",
    "log4j.*",
    "max.task.idle.ms",
    "max.warmup.replicas",
    "opts",
    "poll.ms",
    "rocksdb.config.setter",
    "task.timeout.ms",
    "topology.optimization",
];

fn fails(text: &str) -> Result<OnBadRecord, String> {
    Ok(if boolean(text)? { OnBadRecord::Fail } else { OnBadRecord::Skip })
}

fn memory_limit(text: &str) -> Result<usize, String> {
    Some(bytes(text)?).filter(|&limit| limit >= 8 << 20).ok_or_else(|| "give at least 8MB".to_owned())
}

fn start(text: &str) -> Result<Option<Start>, String> {
    match text.to_lowercase().as_str() {
        "earliest" => Ok(Some(Start::Earliest)),
        "latest" => Ok(Some(Start::Latest)),
        _ => Err("use earliest or latest".to_owned()),
    }
}

fn guarantee(text: &str) -> Result<Guarantee, String> {
    match text {
        "exactly_once_v2" | "exactly_once" | "exactly_once_beta" => Ok(Guarantee::ExactlyOnce),
        "at_least_once" => Ok(Guarantee::AtLeastOnce),
        _ => Err("use exactly_once_v2 or at_least_once".to_owned()),
    }
}

fn service_id(text: &str) -> Result<String, String> {
    let is_legal = text.len() <= 100 && freshet_log::check_topic_name(text).is_ok();
    is_legal.then(|| text.to_owned()).ok_or_else(|| "use up to 100 letters, digits, '.', '_' and '-'".to_owned())
}
