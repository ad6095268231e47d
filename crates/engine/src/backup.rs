//! Copies the command topic to text and back.
//!
//! This is a stored format: a line of JSON whose first field is its version, and then a line for each command.

use std::io::{BufRead, Write};
use std::sync::Arc;

use freshet_formats::Formats;
use freshet_runtime::{Node, Partitions, Services};
use freshet_settings::Settings;
use freshet_state::Database;
use serde::{Deserialize, Serialize};

use crate::commands::{Command, CommandTopic, Proposal, outrun};
use crate::engine::{open_log, open_replica};
use crate::shutdown::Shutdown;
use crate::{Error, ErrorKind, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    topic: String,
    cluster: String,
}

/// Returns the number of commands.
pub fn back_up(settings: &Settings, mut out: impl Write) -> Result<usize> {
    let (log, topic) = (open_log(settings)?, settings.command_topic());
    let header = Header { version: VERSION, topic: topic.clone(), cluster: log.cluster_id().to_owned() };
    let mut entries = Vec::new();
    CommandTopic::open(log, topic, &Arc::default())?.read_to_end(&mut entries)?;

    let mut lines = vec![serde_json::to_vec(&header).expect("a header is plain data")];
    // Only a record that we did not write has a line break. It stays, as a line that `restore` will point to.
    let on_one_line =
        |record: Vec<u8>| record.into_iter().map(|byte| if byte == b'\n' { b' ' } else { byte }).collect();
    lines.extend(entries.into_iter().map(|(_, record)| on_one_line(record)));
    let written = lines.iter().try_for_each(|line| out.write_all(line).and_then(|()| out.write_all(b"\n")));
    written.and_then(|()| out.flush()).map_err(|error| Error::new(ErrorKind::Internal, error))?;
    Ok(lines.len() - 1)
}

/// Fills a command topic that is missing or empty, in one transaction. Returns the number of commands.
pub fn restore(mut settings: Settings, backup: impl BufRead) -> Result<usize> {
    let (header, mut commands) = parse(backup)?;
    let topic = settings.command_topic();
    if header.topic != topic {
        let hint = "give the same ksql.service.id, and a queries file if the service is headless";
        return Err(Error::invalid(format!("the backup is of {}, not of {topic}: {hint}", header.topic)));
    }
    let (log, state, formats) = (open_log(&settings)?, Database::in_memory()?, Formats::without_registry());
    if header.cluster != log.cluster_id() {
        // Another cluster's offsets mean nothing here, so the queries read from the beginning.
        for command in &mut commands {
            command.launch.iter_mut().for_each(|launch| (launch.start_offsets, launch.beginnings) = Default::default());
            command.seek = None;
        }
    }
    settings.connect.worker_config = None;
    let services = Services { log, state, formats, node: Node::new("restore"), partitions: Partitions::All };
    let is_new_cluster = header.cluster != services.log.cluster_id();
    let (_, replica) = open_replica(settings, services, &Arc::default(), &Shutdown::default())?;
    let empty = replica.snapshot();
    if empty.sequence.is_some() || empty.degraded.is_some() {
        return Err(Error::invalid(format!("{topic} is not empty: stop the servers and delete it first")));
    }
    if !commands.is_empty() {
        let proposal = Proposal::of(&commands)?;
        replica
            .write(|turn| if turn.before.sequence.is_none() { turn.append(&proposal, &[]) } else { Err(outrun()) })?;
    }
    // Where a query has read, its changelog must not be replaced by an empty one.
    if is_new_cluster {
        replica.reconciler.create_internal_topics(&replica.snapshot())?;
    }
    Ok(commands.len())
}

fn parse(backup: impl BufRead) -> Result<(Header, Vec<Command>)> {
    let at = |number: usize, cause: &dyn std::fmt::Display| Error::invalid(format!("line {number}: {cause}"));
    let mut lines = (1..).zip(backup.split(b'\n')).map(|(number, line)| match line {
        Ok(line) => Ok((number, line)),
        Err(error) => Err(at(number, &error)),
    });
    let (_, first) = lines.next().transpose()?.unwrap_or_default();
    let header: Header = serde_json::from_slice(&first).map_err(|_| at(1, &"this is not a backup of Freshet's"))?;
    if header.version != VERSION {
        return Err(at(
            1,
            &format!("it has format version {}, and this Freshet reads up to {VERSION}", header.version),
        ));
    }
    let command = |line: Result<(usize, Vec<u8>)>| {
        let (number, line) = line?;
        Command::from_bytes(&line).map_err(|cause| at(number, &format!("the command cannot be read: {cause}")))
    };
    Ok((header, lines.map(command).collect::<Result<_>>()?))
}
