//! The settings of a service with several servers.

use crate::setting::Scope::{Query, Server, ServerTuning};
use crate::setting::{Setting, sets, setting};
use crate::values::{boolean, interval, parse};

#[derive(Clone, Default)]
pub struct ClusterSettings {
    pub advertised_url: Option<String>,
    reads_standbys: bool,
    max_lag: Option<u64>,
}

impl ClusterSettings {
    /// How far behind a standby may be and still answer a pull query. `None` when none may.
    pub fn standby_lag(&self) -> Option<u64> {
        self.reads_standbys.then_some(self.max_lag.unwrap_or(u64::MAX))
    }
}

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "ksql.advertised.listener",
        Server,
        None,
        sets!(cluster.advertised_url, url),
        "The URL at which the other servers reach this one. By default, its listener's, with the address that it has \
         towards Kafka for `0.0.0.0`.",
    ),
    setting(
        "ksql.streams.num.standby.replicas",
        ServerTuning,
        Some("0"),
        sets!(tuning.standbys, parse),
        "How many other servers keep a warm copy of each partition's state. Give every server the same value.",
    ),
    setting(
        "ksql.query.pull.enable.standby.reads",
        Query,
        Some("false"),
        sets!(cluster.reads_standbys, boolean),
        "Lets a standby answer a pull query when the owner does not.",
    ),
    setting(
        "ksql.query.pull.max.allowed.offset.lag",
        Query,
        None,
        sets!(cluster.max_lag, |text| parse(text).map(Some)),
        "How many changelog records a standby may be behind, and still answer a pull query. By default, any number.",
    ),
    setting(
        "ksql.streams.state.cleanup.delay.ms",
        ServerTuning,
        Some("600000"),
        sets!(tuning.cleanup_delay, interval),
        "How long a server keeps the state of a partition that has moved to another.",
    ),
];

fn url(text: &str) -> Result<Option<String>, String> {
    let url = text.trim_end_matches('/');
    let site = url.strip_prefix("http://").or(url.strip_prefix("https://"));
    match site.and_then(|site| site.rsplit_once(':')) {
        _ if text.is_empty() => Ok(None),
        Some(("0.0.0.0" | "[::]", _)) => Err("give the address that other servers can reach".to_owned()),
        Some((host, port)) if !host.is_empty() && !host.contains(['/', '@']) && port.parse::<u16>().is_ok() => {
            Ok(Some(url.to_owned()))
        }
        _ => Err("give a URL such as http://host1.example.com:8088".to_owned()),
    }
}
