//! The settings of the embedded log, which stand where a broker's would.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_log::EmbeddedLog;

use crate::Settings;
use crate::setting::Scope::Server;
use crate::setting::{Setting, sets, setting};
use crate::values::{bytes, parse, period};

#[derive(Clone, Default)]
pub(crate) struct EmbeddedSettings {
    retention_millis: i64,
    retention_bytes: i64,
    compaction_lag_millis: u64,
    cleanup_interval: Duration,
}

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "freshet.log.retention.ms",
        Server,
        Some("-1"),
        sets!(embedded.retention_millis, parse),
        "How long the embedded log keeps a stream's records after they are written, where a topic has no `RETENTION_MS`. -1 is for ever.",
    ),
    setting(
        "freshet.log.retention.bytes",
        Server,
        Some("-1"),
        sets!(embedded.retention_bytes, size_or_none),
        "How much of each partition of a stream the embedded log keeps. -1 is all.",
    ),
    setting(
        "freshet.log.compaction.lag.ms",
        Server,
        Some("3600000"),
        sets!(embedded.compaction_lag_millis, parse),
        "How long the embedded log keeps every change of a table, before it keeps only each key's last.",
    ),
    setting(
        "freshet.log.cleanup.interval.ms",
        Server,
        Some("60000"),
        sets!(embedded.cleanup_interval, period),
        "How often the embedded log applies retention and compaction.",
    ),
];

fn size_or_none(text: &str) -> Result<i64, String> {
    if text == "-1" { Ok(-1) } else { bytes(text).map(|size| size.try_into().unwrap_or(i64::MAX)) }
}

impl Settings {
    pub fn open_embedded_log(&self) -> freshet_log::Result<EmbeddedLog> {
        let mut defaults = BTreeMap::from([
            ("retention.ms".to_owned(), self.embedded.retention_millis.to_string()),
            ("retention.bytes".to_owned(), self.embedded.retention_bytes.to_string()),
            ("min.compaction.lag.ms".to_owned(), self.embedded.compaction_lag_millis.to_string()),
        ]);
        // A limit below Kafka's default binds clients alone: commands and state must still fit.
        if self.limits.record_bytes > 1 << 20 {
            defaults.insert("max.message.bytes".to_owned(), self.limits.record_bytes.to_string());
        }
        EmbeddedLog::open_cleaned(&self.data_dir.join("log"), defaults, self.embedded.cleanup_interval)
    }
}
