//! The commands of `ALTER QUERY` that change no catalog: what they say, only a server can find out.

use freshet_cluster::Cluster;
use freshet_log::{Edge, Log, TopicPartition, offsets_at};
use freshet_plan::{Kind, Operation, PersistentQuery, Source};
use freshet_runtime::Services;
use freshet_sql::{Ident, SeekTo, StartAt};
use freshet_types::{Offset, PartitionId, Timestamp};

use crate::commands::Command;
use crate::reconciler::Snapshot;
use crate::{Error, Refusal, Result};

/// Names the record that the query has stopped at on each server, in any of its versions.
pub(super) fn skip(query: &PersistentQuery, now: &Snapshot, cluster: &Cluster, text: &str) -> Result<Command> {
    let hosts =
        now.all_local().into_iter().filter(|local| local.query.id == query.id).flat_map(|it| cluster.hosts_of(it));
    let (ids, places): (Vec<_>, Vec<_>) = hosts.filter_map(|host| host.stopped_at).map(|it| (it.id, it.place)).unzip();
    if ids.is_empty() {
        return Err(Error::invalid(format!("{} has not stopped at a record, so there is nothing to skip", query.id)));
    }
    let mut command = saying(text, format!("Query goes on without the record at {}.", places.join("; and at ")));
    command.skip = Some((query.id.clone(), ids));
    Ok(command)
}

pub(super) fn seek(
    query: &PersistentQuery,
    (named, to): (Option<&Ident>, SeekTo),
    services: &Services,
    text: &str,
) -> Result<Command, Refusal> {
    let (log, mut offsets, mut places) = (&*services.log, Vec::new(), Vec::new());
    let sources = sources_to_move(query, named)?;
    for source in &sources {
        let (topic, count) = (&source.topic, services.partitions.of(log.partition_count(&source.topic)?));
        let found = match to {
            SeekTo::Offset { .. } if sources.len() > 1 => {
                let example = format!("SEEK {} TO OFFSET", source.name);
                return Err(Error::invalid(format!("{} reads several topics, so name one: {example}", query.id)).into());
            }
            SeekTo::Offset { offset, partition } => {
                let at = TopicPartition::new(topic, PartitionId(partition.try_into().unwrap_or(u32::MAX)));
                vec![(at.partition, kept_offset(log, &at, Offset(offset.try_into().unwrap_or(i64::MAX)), count)?)]
            }
            SeekTo::Time(start) => {
                let found = match start.time(Timestamp::now()) {
                    Some(time) => offsets_at(log, topic, count, time)?,
                    None => {
                        log.edges(topic, count, if start == StartAt::Earliest { Edge::Start } else { Edge::StableEnd })?
                    }
                };
                (0..).map(PartitionId).zip(found).collect()
            }
        };
        let shown =
            Vec::from_iter(found.iter().map(|(partition, offset)| format!("offset {offset} of partition {partition}")));
        places.push(format!("{} in topic {topic}", shown.join(", ")));
        offsets.extend(found.into_iter().map(|(partition, offset)| (topic.clone(), partition, offset)));
    }
    let mut command = saying(text, format!("Once resumed, the query goes on at {}.", places.join("; and at ")));
    command.seek = Some((query.id.clone(), offsets));
    Ok(command)
}

/// A table that is joined to a stream is left alone, unless it is named.
fn sources_to_move<'q>(query: &'q PersistentQuery, named: Option<&Ident>) -> freshet_sql::Result<Vec<&'q Source>> {
    let mut sources = Vec::<&Source>::new();
    for step in &query.plan.steps {
        if let Operation::Read { source, .. } = &step.operation
            && sources.iter().all(|known| known.name != source.name)
        {
            sources.push(source);
        }
    }
    let reads_stream = sources.iter().any(|source| source.kind == Kind::Stream);
    sources.retain(|it| named.map_or(it.kind == Kind::Stream || !reads_stream, |named| it.name == named.name));
    match named.filter(|_| sources.is_empty()) {
        Some(named) => {
            Err(freshet_sql::Error::at(named.span, format!("{} has no offsets in {}", query.id, named.name)))
        }
        None => Ok(sources),
    }
}

fn kept_offset(log: &dyn Log, at: &TopicPartition, offset: Offset, partitions: u32) -> Result<Offset> {
    if at.partition.0 >= partitions {
        return Err(Error::invalid(format!("there is no {at}, whose last is {}", partitions - 1)));
    }
    let kept = log.bounds(at)?;
    match (kept.start..=kept.end).contains(&offset) {
        true => Ok(offset),
        false => {
            Err(Error::invalid(format!("{at} goes from offset {} to {}, and has no {offset}", kept.start, kept.end)))
        }
    }
}

fn saying(text: &str, message: String) -> Command {
    Command::new(text, &Default::default(), Vec::new(), None, message)
}
