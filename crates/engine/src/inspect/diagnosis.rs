//! Answers "why is my query producing nothing?", for `DESCRIBE ... EXTENDED`.

use std::collections::BTreeSet;

use freshet_cluster::{QueryHost, QueryStatus};
use freshet_plan::{Operation, PersistentQuery, QueryPlan};
use freshet_runtime::{Role, date_time};
use freshet_types::Timestamp;

use super::sample::Samples;
use super::{joins, null_columns};
use crate::QueryDescription;
use crate::commands::Launch;

/// As seconds, these are the years 1973 to 5138. As milliseconds, they end in March 1973.
const PLAUSIBLE_SECONDS: std::ops::Range<i64> = 100_000_000..100_000_000_000;

/// One finding to a line. Those that begin with `warning:` are likely to be the answer.
pub(super) fn diagnose(query: &PersistentQuery, launch: &Launch, now: &QueryDescription) -> Vec<String> {
    let mut lines = starts(query, launch, now);
    if now.status == Some(QueryStatus::Paused) {
        lines.push(format!("warning: it is paused: RESUME {}", query.id));
    }
    let failed = now.hosts.iter().filter_map(|host| Some((&host.host, host.failure.as_ref()?)));
    lines.extend(failed.map(|(host, failure)| format!("warning: it has failed on {host}: {failure}")));

    let tasks = || now.hosts.iter().flat_map(|host| &host.tasks).map(|(task, _)| task);
    let restoring = tasks().filter(|task| task.role == Role::Restoring).filter_map(|task| task.changelog);
    if let left @ 1.. = restoring.map(|changelog| changelog.lag()).sum::<u64>() {
        lines.push(format!("it is restoring its state, with {left} changelog records to go"));
    }
    let holders = BTreeSet::from_iter(tasks().filter_map(|task| task.held_back_by.as_ref()));
    lines.extend(holders.into_iter().map(|holder| {
        format!("warning: its windows and joins wait for query {holder}, which has records to read: EXPLAIN {holder}")
    }));
    let waiting = tasks().filter_map(|task| Some((task.waiting?, task.partition)));
    if let Some((waiting, partition)) = waiting.min_by_key(|(waiting, _)| waiting.until) {
        let (until, reached) = (date_time(waiting.until), waiting.stream_time);
        let reached =
            if reached == Timestamp::MIN { "has not started".to_owned() } else { format!("is {}", date_time(reached)) };
        lines.push(format!(
            "its next result waits for stream time {until} on partition {partition}, whose stream time {reached}: \
                 only a later record moves it, or freshet.idle.timeout.ms"
        ));
    }
    if let Some(latest) = now.activity.latest_time {
        lines.push(format!("the latest event time that it has read is {}", date_time(latest)));
        lines.extend(unit_warning(latest));
    }
    lines
}

/// The findings that take a look at the latest records of the query's sources.
pub(super) fn diagnose_records(plan: &QueryPlan, hosts: &[QueryHost], samples: &mut Samples) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let sources = plan.sources().filter(|source| seen.insert(&source.name));
    let mut lines = Vec::from_iter(sources.filter_map(|source| null_columns::warning(source, samples)));
    lines.extend((0..plan.steps.len()).filter_map(|step| joins::warning(hosts, plan, step, samples)));
    lines
}

fn starts(query: &PersistentQuery, launch: &Launch, now: &QueryDescription) -> Vec<String> {
    let mut lines = Vec::new();
    for step in &query.plan.steps {
        let Operation::Read { source, .. } = &step.operation else { continue };
        let line = match launch.start_offsets.get(&source.topic) {
            None => format!("it started at the beginning of topic {}", source.topic),
            Some(offsets) => {
                let shown: Vec<_> = offsets.iter().map(ToString::to_string).collect();
                let place = query.plan.start_time.map_or("the end of".to_owned(), |time| date_time(time) + " in");
                let started = format!("it started at {place} topic {} (offsets {})", source.topic, shown.join(", "));
                let has_read = now.hosts.iter().flat_map(|host| &host.tasks).any(|(task, topics)| {
                    let start = offsets.get(task.partition.0 as usize).copied().unwrap_or_default();
                    topics
                        .iter()
                        .zip(&task.inputs)
                        .any(|(topic, input)| *topic == source.topic && input.position > start)
                });
                match has_read || now.activity.records_read > 0 || offsets.iter().all(|offset| offset.0 == 0) {
                    true => started,
                    false => format!(
                        "warning: {started}, and nothing has come since: to read the earlier records, create it anew \
                         after SET 'auto.offset.reset' = 'earliest'"
                    ),
                }
            }
        };
        lines.extend(Some(line).filter(|line| !lines.contains(line)));
    }
    lines
}

fn unit_warning(latest: Timestamp) -> Option<String> {
    let units = [(1, "seconds"), (1_000_000, "microseconds"), (1_000_000_000, "nanoseconds")];
    let (_, unit) = units.into_iter().find(|(in_a_second, _)| PLAUSIBLE_SECONDS.contains(&(latest.0 / in_a_second)))?;
    Some(format!("warning: the timestamp {} looks like {unit}, and is read as milliseconds", latest.0))
}
