//! `GET /metrics`: what this server has done for each persistent query since it started, for Prometheus.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use freshet_cluster::QueryStatus;
use freshet_engine::{BackfillProgress, QueryDescription, TaskRole, TaskStatus};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use crate::app::App;
use crate::error::ApiError;

type Labels = Vec<(&'static str, String)>;

/// Its name after `freshet_query_`, its type, its help, and one query's samples.
type Metric = (&'static str, MetricType, &'static str, fn(&QueryDescription) -> Vec<(Labels, f64)>);

const METRICS: [Metric; 15] = [
    ("state", Gauge, "1 for the state that the query is in on this server.", |query| {
        let is_in = |state| query.hosts.first().is_some_and(|host| host.status == state);
        let states = [QueryStatus::Running, QueryStatus::Paused, QueryStatus::Error];
        states.map(|state| (vec![("state", state.name().to_owned())], f64::from(is_in(state)))).into()
    }),
    ("records_read", Counter, "Records read from streams and tables.", |query| one(query.activity.records_read)),
    ("records_written", Counter, "Results committed.", |query| one(query.activity.records_written)),
    (
        "bad_records",
        Counter,
        "Records that were late, skipped or dropped, or in which an expression failed.",
        |query| {
            let sample = |&(cause, count): &(freshet_engine::Cause, u64)| {
                (vec![("cause", cause.name().to_owned())], count as f64)
            };
            query.activity.skipped.iter().map(sample).collect()
        },
    ),
    ("lag_records", Gauge, "Offsets between the committed position and the end of an input partition.", |query| {
        let inputs =
            tasks(query).flat_map(|(task, topics)| topics.iter().zip(&task.inputs).map(move |input| (task, input)));
        let labels = |task: &TaskStatus, topic: &String| {
            vec![("topic", topic.clone()), ("partition", task.partition.to_string())]
        };
        inputs.map(|(task, (topic, input))| (labels(task, topic), input.lag() as f64)).collect()
    }),
    ("restore_lag_records", Gauge, "Changelog offsets that tasks must still restore before they run.", |query| {
        one(changelog_lag(query, TaskRole::Restoring))
    }),
    ("standby_lag_records", Gauge, "Changelog offsets that standbys are behind.", |query| {
        one(changelog_lag(query, TaskRole::Standby))
    }),
    ("state_bytes", Gauge, "Local state that has reached the disk.", |query| one(query.activity.state_bytes)),
    ("commits", Counter, "Transactions committed.", |query| one(query.activity.commits)),
    ("commit_seconds", Counter, "Time spent in those commits.", |query| {
        vec![(Vec::new(), query.activity.commit_time.as_secs_f64())]
    }),
    ("restarts", Counter, "Failures, after each of which a part of the query starts again.", |query| {
        one(query.activity.restarts)
    }),
    ("backfill_read_records", Gauge, "Offsets of its sources that a new version has read.", |query| {
        backfill(query).map_or(Vec::new(), |progress| one(progress.read))
    }),
    ("backfill_left_records", Gauge, "Offsets of its sources that a new version has yet to read.", |query| {
        backfill(query).map_or(Vec::new(), |progress| one(progress.left))
    }),
    ("backfill_left_seconds", Gauge, "How long a new version will take to catch up, at its recent rate.", |query| {
        backfill(query).and_then(|progress| progress.time_left).map_or(Vec::new(), |time| one(time.as_secs()))
    }),
    ("event_time_seconds", Gauge, "The latest event time read.", |query| {
        query.activity.latest_time.iter().map(|time| (Vec::new(), time.0 as f64 / 1000.0)).collect()
    }),
];

struct Queries(Vec<QueryDescription>);

pub(super) async fn get(State(app): State<App>) -> Result<impl IntoResponse, ApiError> {
    let queries = app.blocking(|engine| Ok(engine.inspect().persistent_queries())).await?;
    let (mut registry, mut body) = (Registry::with_prefix("freshet_query"), String::new());
    registry.register_collector(Box::new(Queries(queries)));
    text::encode(&mut body, &registry).map_err(|error| ApiError::internal(error.to_string()))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body))
}

impl Collector for Queries {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        for (name, kind, help, samples) in METRICS {
            let mut metric = encoder.encode_descriptor(name, help, None, kind)?;
            for (query, (mut labels, value)) in
                self.0.iter().flat_map(|query| samples(query).into_iter().map(move |sample| (query, sample)))
            {
                labels.insert(0, ("query", query.id.0.clone()));
                let mut series = metric.encode_family(&labels)?;
                match kind {
                    Counter => series.encode_counter::<Labels, _, f64>(&value, None)?,
                    _ => series.encode_gauge(&value)?,
                }
            }
        }
        Ok(())
    }
}

impl std::fmt::Debug for Queries {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} queries", self.0.len())
    }
}

fn backfill(query: &QueryDescription) -> Option<BackfillProgress> {
    query.backfill.as_ref()?.progress
}

fn one(value: u64) -> Vec<(Labels, f64)> {
    vec![(Vec::new(), value as f64)]
}

/// This server's.
fn tasks(query: &QueryDescription) -> impl Iterator<Item = &(TaskStatus, Vec<String>)> {
    query.hosts.first().into_iter().flat_map(|host| &host.tasks)
}

fn changelog_lag(query: &QueryDescription, role: TaskRole) -> u64 {
    tasks(query).filter(|(task, _)| task.role == role).filter_map(|(task, _)| task.changelog).map(|log| log.lag()).sum()
}
