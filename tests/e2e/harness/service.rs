//! Several servers with one service id.

use std::collections::{BTreeMap, BTreeSet};

use freshet_log::{KafkaLog, KafkaSettings};
use serde_json::Value;

use super::{Log, Server, kafka_tools, wait_until};

pub struct Service {
    settings: Vec<String>,
}

impl Service {
    /// On the broker that tests share, unless `settings` name another.
    pub fn new(id: &str, settings: &[&str]) -> Service {
        let has_broker = settings.iter().any(|setting| setting.starts_with("bootstrap.servers="));
        let broker = (!has_broker).then(|| format!("bootstrap.servers={}", kafka_tools::broker()));
        let given = settings.iter().map(|setting| setting.to_string());
        Service { settings: broker.into_iter().chain([format!("ksql.service.id={id}")]).chain(given).collect() }
    }

    pub fn flags(&self) -> Vec<String> {
        self.settings.iter().map(|setting| format!("--set={setting}")).collect()
    }

    pub fn start_server(&self) -> Server {
        self.start_server_with(&[])
    }

    pub fn start_server_with(&self, flags: &[&str]) -> Server {
        Server::start_with(Log::Embedded, |command| _ = command.args(self.flags()).args(flags))
    }
}

pub fn connect(bootstrap_servers: &str) -> KafkaLog {
    KafkaLog::connect(&KafkaSettings::new(bootstrap_servers)).unwrap()
}

impl Server {
    pub fn host(&self) -> &str {
        self.url.rsplit("://").next().unwrap()
    }

    /// What `SHOW QUERIES EXTENDED` says of the query that writes `target`.
    pub fn query(&self, target: &str) -> Value {
        let reply = self.ksql("SHOW QUERIES EXTENDED;");
        let mut queries = reply[0]["queryDescriptions"].as_array().unwrap().iter();
        queries.find(|query| query["sinks"][0] == target).cloned().unwrap_or_default()
    }

    /// For each stage and partition of that query, the hosts that have it in `role`, with nothing to restore.
    pub fn holders(&self, target: &str, role: &str) -> BTreeMap<(u64, u64), Vec<String>> {
        let mut holders = BTreeMap::<_, Vec<_>>::new();
        for host in self.query(target)["hosts"].as_array().into_iter().flatten() {
            for task in host["tasks"].as_array().unwrap() {
                if task["role"] == role && task["changelog"]["lag"].as_u64().unwrap_or(0) == 0 {
                    let id = (task["stage"].as_u64().unwrap(), task["partition"].as_u64().unwrap());
                    holders.entry(id).or_default().push(host["host"].as_str().unwrap().to_owned());
                }
            }
        }
        holders
    }

    /// Waits until each of the query's `tasks` has one owner, and each of `servers` has its even share of the
    /// partitions. Partitions move one by one, so with uneven shares a move is still to come.
    pub fn wait_for_spread(&self, target: &str, tasks: usize, servers: usize) -> BTreeMap<(u64, u64), Vec<String>> {
        let mut owners = BTreeMap::new();
        wait_until("the tasks are spread", || {
            owners = self.holders(target, "ACTIVE");
            let mut shares = BTreeMap::<_, BTreeSet<_>>::new();
            for ((_, partition), hosts) in &owners {
                shares.entry(&hosts[0]).or_default().insert(partition);
            }
            let is_even = shares.values().all(|one| shares.values().all(|other| one.len() <= other.len() + 1));
            owners.len() == tasks && owners.values().all(|hosts| hosts.len() == 1) && shares.len() == servers && is_even
        });
        owners
    }

    /// Whether that query has failed with a message that has `part` in it.
    pub fn has_failed(&self, target: &str, part: &str) -> bool {
        let query = self.query(target);
        query["state"] == "ERROR" && query["hosts"][0]["error"].as_str().is_some_and(|error| error.contains(part))
    }

    pub fn wait_for_failure(&self, target: &str, part: &str) {
        wait_until(&format!("{target} fails with: {part}"), || self.has_failed(target, part));
    }
}
