//! Reports what this server holds, and reads what the others report.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Batch, InputId, NewTopic, Reader, Record, TopicPartition};
use freshet_runtime::TaskStatus;
use freshet_types::{Millis, PartitionId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::status::QueryReport;
use crate::{Cluster, LocalQuery};

const VERSION: u32 = 1;

const TICK: Duration = Duration::from_millis(100);
/// Each tick looks at every query, so a server with hundreds ticks less often.
const TICK_FOR_EACH_QUERY: Duration = Duration::from_millis(2);
const RETRY: Duration = Duration::from_secs(1);
/// A change of role is reported at once, and one of offsets alone after this.
const OFFSETS_INTERVAL: Duration = Duration::from_secs(1);
/// The topic keeps reports this long, so they are repeated well within it.
const MEMORY: Millis = Millis(3_600_000);
const REPEAT: Duration = Duration::from_secs(600);

/// A record's value. Its key is the server's id and the query's name.
#[derive(Serialize, Deserialize)]
struct Report {
    version: u32,
    server: String,
    /// `None` when the server has shut down.
    url: Option<String>,
    query: Option<(String, QueryReport)>,
}

impl Report {
    /// A newer server's report may not be readable, and then no pull query goes to it.
    fn read(bytes: &[u8]) -> Option<Report> {
        serde_json::from_slice(bytes).ok().filter(|report: &Report| report.version == VERSION)
    }
}

struct Joined {
    name: String,
    id: String,
    reader: Box<dyn Reader>,
    input: InputId,
    batch: Batch,
    /// By query. The empty name is for the server itself.
    reported: BTreeMap<String, (QueryReport, Instant)>,
}

/// This server's part in the servers' reports. Its owner gives it turns until the server shuts down.
#[derive(Default)]
pub struct Presence {
    joined: Option<Joined>,
    last_error: Option<freshet_log::Error>,
}

impl Presence {
    /// Reads the others' reports, and reports `queries`. Returns how long to wait for the next turn.
    pub fn turn(
        &mut self,
        cluster: &Cluster,
        queries: &[LocalQuery],
        create_if_missing: impl FnOnce(NewTopic) -> freshet_log::Result<()>,
    ) -> Duration {
        // A server whose id another has too takes a new one.
        let joined = self.joined.take().filter(|joined| joined.id == cluster.runtime.services().node.id());
        let joined = joined.map_or_else(|| Joined::new(cluster, create_if_missing), Ok);
        let turn = |mut joined: Joined| joined.turn(cluster, queries).map(|()| self.joined = Some(joined));
        let error = joined.and_then(turn).err();
        if let Some(new) = error.as_ref().filter(|_| error != self.last_error) {
            tracing::warn!("cannot exchange reports with the other servers: {new}");
        }
        self.last_error = error;
        self.joined.as_ref().map_or(RETRY, |joined| TICK + TICK_FOR_EACH_QUERY * joined.reported.len() as u32)
    }

    pub fn leave(self, cluster: &Cluster) {
        if let Some(Err(error)) = self.joined.map(|joined| joined.leave(cluster)) {
            tracing::warn!("the other servers will miss this one only after the session timeout: {error}");
        }
    }
}

impl Joined {
    fn new(
        cluster: &Cluster,
        create_if_missing: impl FnOnce(NewTopic) -> freshet_log::Result<()>,
    ) -> freshet_log::Result<Joined> {
        let (log, name, id) =
            (&cluster.runtime.services().log, cluster.settings.reports_topic(), cluster.runtime.services().node.id());
        let (memory, segment) = (MEMORY.0.to_string(), REPEAT.as_millis().to_string());
        let settings = [("cleanup.policy", "compact,delete"), ("retention.ms", &memory), ("segment.ms", &segment)];
        create_if_missing(NewTopic::new(&name, 1).with_settings(&settings))?;
        let partition = TopicPartition::new(&name, PartitionId(0));
        let (reader, input) = log.follow(&partition, log.bounds(&partition)?.start, Arc::new(|| {}))?;
        let (batch, reported) = Default::default();
        Ok(Joined { name, id, reader, input, batch, reported })
    }

    fn turn(&mut self, cluster: &Cluster, queries: &[LocalQuery]) -> freshet_log::Result<()> {
        self.read_reports(cluster)?;
        let (alive, now) = (cluster.alive(), Timestamp::now());
        cluster.peers.write().retain(|id, peer| alive.contains(id) || now < peer.heard_at + MEMORY);
        cluster.silent.lock().retain(|id, _| alive.contains(id));
        self.report(cluster, queries)
    }

    fn read_reports(&mut self, cluster: &Cluster) -> freshet_log::Result<()> {
        loop {
            self.reader.fetch(self.input, &mut self.batch)?;
            if self.batch.is_empty() {
                return Ok(());
            }
            let mut peers = cluster.peers.write();
            for (_, record) in self.batch.iter() {
                let Some(Report { server, url, query, .. }) = Report::read(record.value.unwrap_or_default()) else {
                    continue;
                };
                match url.filter(|_| server != self.id) {
                    None => drop(peers.remove(&server)),
                    Some(url) => {
                        let peer = peers.entry(server).or_default();
                        (peer.url, peer.heard_at) = (url, record.timestamp.unwrap_or_default());
                        peer.queries.extend(query);
                    }
                }
            }
        }
    }

    fn report(&mut self, cluster: &Cluster, queries: &[LocalQuery]) -> freshet_log::Result<()> {
        let Some(url) = cluster.url.get() else { return Ok(()) };
        let queries = queries.iter().map(|query| (query.group.to_owned(), query.report()));
        let (mut earlier, mut reports) = (std::mem::take(&mut self.reported), Vec::new());
        for (name, current) in [(String::new(), QueryReport::default())].into_iter().chain(queries) {
            let still_holds = earlier.remove(&name).filter(|(old, at)| {
                at.elapsed() < if *old == current { REPEAT } else { OFFSETS_INTERVAL } && has_same_roles(old, &current)
            });
            if still_holds.is_none() {
                let query = (!name.is_empty()).then(|| (name.clone(), current.clone()));
                reports.push(Report { version: VERSION, server: self.id.clone(), url: Some(url.clone()), query });
            }
            self.reported.insert(name, still_holds.unwrap_or((current, Instant::now())));
        }
        if !earlier.is_empty() {
            let mut peers = cluster.peers.write();
            peers.values_mut().for_each(|peer| peer.queries.retain(|name, _| !earlier.contains_key(name)));
        }
        write(cluster, &self.name, &reports)
    }

    fn leave(self, cluster: &Cluster) -> freshet_log::Result<()> {
        write(cluster, &self.name, &[Report { version: VERSION, server: self.id, url: None, query: None }])
    }
}

fn has_same_roles(a: &QueryReport, b: &QueryReport) -> bool {
    let role = |task: &TaskStatus| (task.stage, task.partition, task.role, task.is_warm);
    a.failure == b.failure && a.tasks.iter().map(role).eq(b.tasks.iter().map(role))
}

fn write(cluster: &Cluster, topic: &str, reports: &[Report]) -> freshet_log::Result<()> {
    let encode = |report: &Report| {
        let key = format!("{}/{}", report.server, report.query.as_ref().map_or("", |(name, _)| name));
        (key, serde_json::to_vec(report).expect("a report is plain data"))
    };
    let encoded: Vec<_> = reports.iter().map(encode).collect();
    let records = encoded.iter().map(|(key, value)| {
        (PartitionId(0), Record { key: Some(key.as_bytes()), value: Some(value), ..Record::default() })
    });
    if reports.is_empty() { Ok(()) } else { cluster.runtime.services().log.append(topic, &records.collect::<Vec<_>>()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_report_is_passed_over() {
        let read = |version| Report::read(format!(r#"{{"version":{version},"server":"a","url":"u"}}"#).as_bytes());
        assert_eq!(read(VERSION).unwrap().server, "a");
        assert!(read(VERSION + 1).is_none());
    }
}
