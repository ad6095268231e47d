//! The bounds on what a client or a record can ask of the server.

use std::time::Duration;

use freshet_types::limits::{FUNCTION_OUTPUT, HOPPING_WINDOWS, RECORD_NESTING, SQL_HEIGHT, SQL_NESTING};

use crate::setting::Scope::Server;
use crate::setting::{Setting, sets, setting};
use crate::values::{count_within, size_within};

#[derive(Clone, Default)]
pub struct Limits {
    pub request_bytes: usize,
    pub statement_bytes: usize,
    pub record_bytes: usize,
    pub open_queries: usize,
    pub connections: usize,
    pub idle_connection: Duration,
    sql_nesting: usize,
    sql_height: usize,
    record_nesting: usize,
    function_output: usize,
    hopping_windows: usize,
}

impl Limits {
    /// Refuses a client's record whose key, value and headers have `size` bytes, if that is too many.
    pub fn check_record_size(&self, size: usize) -> crate::Result<()> {
        match self.record_bytes {
            limit if size <= limit => Ok(()),
            limit => Err(crate::Error::invalid(format!(
                "a record of {size} bytes is too large: the limit is {limit} (freshet.limit.record.bytes)"
            ))),
        }
    }

    /// Sets those of [`freshet_types::limits`], for every engine of this process.
    pub fn apply_to_process(&self) {
        SQL_NESTING.set(self.sql_nesting);
        SQL_HEIGHT.set(self.sql_height);
        RECORD_NESTING.set(self.record_nesting);
        FUNCTION_OUTPUT.set(self.function_output);
        HOPPING_WINDOWS.set(self.hopping_windows);
    }
}

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "freshet.limit.request.bytes",
        Server,
        Some("16MB"),
        sets!(limits.request_bytes, |text| size_within(text, 1 << 10..=1 << 30)),
        "The largest body of a request, and the longest line of `/inserts-stream`.",
    ),
    setting(
        "freshet.limit.statement.bytes",
        Server,
        Some("1MB"),
        sets!(limits.statement_bytes, |text| size_within(text, 1 << 10..=64 << 20)),
        "The longest statement, with its variables' values.",
    ),
    setting(
        "freshet.limit.record.bytes",
        Server,
        Some("1MB"),
        sets!(limits.record_bytes, |text| size_within(text, 1 << 10..=256 << 20)),
        "The largest record that a client may insert or produce.",
    ),
    setting(
        "freshet.limit.open.queries",
        Server,
        Some("10000"),
        sets!(limits.open_queries, |text| count_within(text, 1..=1_000_000)),
        "The most push queries, pull queries and readers of topics that are open at once on this server.",
    ),
    setting(
        "freshet.limit.connections",
        Server,
        Some("20000"),
        sets!(limits.connections, |text| count_within(text, 1..=1_000_000)),
        "The most connections that are open at once.",
    ),
    setting(
        "ksql.idle.connection.timeout.seconds",
        Server,
        Some("600"),
        sets!(limits.idle_connection, |text| count_within(text, 1..=31_536_000)
            .map(|seconds| Duration::from_secs(seconds as u64))),
        "How long a connection may wait between two requests. One that carries a query is not idle.",
    ),
    setting(
        "freshet.limit.sql.nesting",
        Server,
        Some("64"),
        sets!(limits.sql_nesting, |text| count_within(text, 8..=SQL_NESTING.ceiling)),
        "How many calls, `CASE`s or types a statement may have inside one another. A subquery counts as three.",
    ),
    setting(
        "freshet.limit.sql.operations",
        Server,
        Some("200"),
        sets!(limits.sql_height, |text| count_within(text, 8..=SQL_HEIGHT.ceiling)),
        "The longest chain of operations in an expression, as in `a + b + ...`, and the most parentheses around one.",
    ),
    setting(
        "freshet.limit.record.nesting",
        Server,
        Some("1000"),
        sets!(limits.record_nesting, |text| count_within(text, 1..=RECORD_NESTING.ceiling)),
        "How many levels of arrays and objects a JSON record may have, beyond those that its columns declare.",
    ),
    setting(
        "freshet.limit.function.output.bytes",
        Server,
        Some("16MB"),
        sets!(limits.function_output, |text| size_within(text, 1 << 10..=FUNCTION_OUTPUT.ceiling)),
        "The most that one call of a function may return.",
    ),
    setting(
        "freshet.limit.hopping.windows",
        Server,
        Some("100000"),
        sets!(limits.hopping_windows, |text| count_within(text, 1..=HOPPING_WINDOWS.ceiling)),
        "How many hopping windows a new query may put one record in.",
    ),
];
