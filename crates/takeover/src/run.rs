//! The takeover itself: copy while ksqlDB runs, wait for it to stop, copy the rest, compare, and commit.

use std::time::{Duration, Instant};

use freshet_engine::{Adopted, Adoption};
use freshet_state::Database;
use freshet_types::QueryId;

use crate::history::read_commands;
use crate::lanes::{Lanes, MOST_LANES};
use crate::reading::Reading;
use crate::survey::last_offset;
use crate::transfer::{Tools, Transfer};
use crate::{Error, Progress, Query, Result, Survey, Surveyed};

/// A round that reads no more than this leaves little to do once ksqlDB has stopped.
const CAUGHT_UP: u64 = 100_000;
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(200);
const REMINDER_INTERVAL: Duration = Duration::from_secs(15);

/// Returns the number of queries, once the next server would go on with them. After a failure nothing is left.
pub fn take_over(survey: &Survey, progress: Progress) -> Result<usize> {
    let taken = Vec::from_iter(survey.entries.iter().filter(|entry| !entry.is_skipped));
    if taken.iter().any(|entry| entry.outcome.is_err()) {
        return Err(survey.refusal());
    }
    let Survey { settings, log, formats, .. } = survey;
    let ids = Vec::from_iter(survey.entries.iter().map(|entry| QueryId(entry.name.clone())));
    let adoption = Adoption::begin(settings.clone(), log.clone(), formats.clone(), &ids)?;
    let scratch_dir = settings.state_dir().join("takeover");
    // A crash may have left one.
    _ = std::fs::remove_dir_all(&scratch_dir);
    let scratch = Database::open(&scratch_dir, settings.memory_limit / 4)?;
    let adopted = transfer(survey, &taken, (&adoption, &scratch), progress);
    drop(scratch);
    _ = std::fs::remove_dir_all(&scratch_dir);
    match adopted {
        // Nothing is discarded if this fails, since the commands may be there all the same.
        Ok(adopted) => adoption.commit(&survey.catalog, adopted).map(|()| taken.len()),
        Err(error) => {
            adoption.discard(&ids).unwrap_or_else(|left| progress(&format!("The copied state is left behind: {left}")));
            Err(error)
        }
    }
}

fn transfer(
    survey: &Survey,
    taken: &[&Surveyed],
    (adoption, scratch): (&Adoption, &Database),
    progress: Progress,
) -> Result<Vec<Adopted>> {
    let Survey { settings, log, .. } = survey;
    let tools = |lane| {
        let writer = log.writer(&format!("{}takeover-{lane}", settings.servers_prefix()))?;
        Ok(Tools { reading: Reading::new(log.clone())?, writer, progress })
    };
    let tools = (0..taken.len().min(MOST_LANES)).map(tools).collect::<Result<_>>()?;
    let ready = taken.iter().filter_map(|&entry| Some((entry, entry.outcome.as_ref().ok()?)));
    progress("Copying the state");
    let mut lanes = Lanes::new(tools, ready).map(|&mut (entry, ready), tools| {
        let transfer = Transfer::begin(ready, entry.is_trusted, (adoption, settings, scratch), &mut tools.reading);
        let mut transfer = transfer.map_err(of(&ready.0))?;
        let Some(gap) = &entry.gap else { return Ok(transfer) };
        let lost = transfer.catch_up(tools).and_then(|_| transfer.lost_key()).map_err(of(&ready.0))?;
        Err(of(&ready.0)(Error::invalid(lost.map_or(gap.clone(), |lost| format!("{gap}; {lost}")))))
    })?;
    copy_until_stopped(&mut lanes, progress)?;

    progress("ksqlDB has stopped. Copying the rest, and comparing it with the outputs");
    let mut finished = lanes.map(|transfer, tools| {
        let (adopted, in_flight) = transfer.finish(tools).map_err(of(transfer.query))?;
        let left = if in_flight > 0 { format!(", with {in_flight} rows in flight") } else { String::new() };
        progress(&format!("{}: ready{left}", adopted.query.id));
        Ok((transfer.query, adopted))
    })?;
    let adopted = finished.each(|(query, adopted), tools| {
        check_stands_still(query, adopted, &tools.reading).map(|()| adopted.clone()).map_err(of(query))
    })?;
    if let Some((topic, last)) = &survey.commands
        && last_offset(&read_commands(topic, &mut Reading::new(log.clone())?)?) != *last
    {
        return Err(Error::invalid("ksqlDB has taken further statements meanwhile: run this again"));
    }
    Ok(adopted)
}

fn check_stands_still(query: &Query, adopted: &Adopted, reading: &Reading) -> Result<()> {
    let mut has_moved = query.is_running(reading)?;
    for (topic, cut) in &adopted.offsets {
        let now = query.committed(topic, reading)?;
        has_moved |= now.iter().zip(cut).any(|(now, cut)| now.is_some_and(|now| now != *cut));
    }
    if has_moved { Err(Error::invalid("ksqlDB has started it again meanwhile")) } else { Ok(()) }
}

fn copy_until_stopped(lanes: &mut Lanes<Transfer>, progress: Progress) -> Result<()> {
    let (mut last_round, mut asked) = (u64::MAX, None::<Instant>);
    loop {
        let running = lanes.each(|Transfer { query, .. }, tools| {
            Ok(query.is_running(&tools.reading)?.then(|| query.planned.id.0.clone()))
        })?;
        let running = Vec::from_iter(running.into_iter().flatten());
        if running.is_empty() {
            return Ok(());
        }
        let round: u64 = lanes.each(|it, tools| it.catch_up(tools).map_err(of(it.query)))?.into_iter().sum();
        // Once the rounds get no shorter, waiting gains nothing.
        let is_caught_up = round <= CAUGHT_UP || round >= std::mem::replace(&mut last_round, round);
        match asked {
            None if is_caught_up => progress("The state is copied. Stop every ksqlDB server now"),
            Some(at) if at.elapsed() >= REMINDER_INTERVAL => {
                progress(&format!("Waiting until ksqlDB has left the groups of {}", running.join(", ")))
            }
            _ => {
                std::thread::sleep(PAUSE_BETWEEN_ROUNDS);
                continue;
            }
        }
        asked = Some(Instant::now());
    }
}

fn of(query: &Query) -> impl Fn(Error) -> Error {
    |error| Error { message: format!("{} cannot be taken over: {}", query.planned.id, error.message), ..error }
}
