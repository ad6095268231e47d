//! One run of one engine: a warm-up, and then either a backlog or a steady flow.

use std::time::{Duration, Instant};

use freshet_bench::process::Process;
use rdkafka::producer::Producer;

use crate::answers::Extent;
use crate::broker::{Broker, PATIENCE};
use crate::engine::Engine;
use crate::input::nexmark::CYCLE;
use crate::input::{FIRST_TIME, PARTITIONS, Source};
use crate::job::Job;
use crate::output::{Digest, Output};
use crate::results::{Latency, Sample};
use crate::workload::Workload;
use crate::{Options, Result, in_memory};

const WATCH_INTERVAL: Duration = Duration::from_millis(25);
const SHORT_SILENCE: Duration = Duration::from_secs(1);
const LONG_SILENCE: Duration = Duration::from_secs(15);
/// The start of a steady flow, while clients wake, is not counted.
const LEAD_IN: Duration = Duration::from_secs(2);

struct Trial<'a> {
    options: &'a Options,
    // Before the job, so that the engine is gone when its topics go.
    process: Process,
    job: Job<'a>,
    output: Output,
    /// The next offsets to read, for each partition of each output.
    positions: Vec<i64>,
    /// Of the outputs, when last asked.
    ends: Vec<i64>,
    warm_up_events: u64,
}

#[derive(Clone, Copy)]
struct Answer {
    extent: Extent,
    digest: Digest,
}

/// How many events hold so many of a workload's records.
pub fn events_for(workload: &Workload, records: u64) -> u64 {
    records * CYCLE / workload.sources.iter().map(|source| source.share()).sum::<u64>()
}

pub fn throughput(options: &Options, broker: &Broker, workload: Workload, engine: Engine) -> Result<Sample> {
    let wanted = if workload.sources == [Source::Visits] { options.keys * 3 / 2 } else { options.records };
    let events = events_for(&workload, wanted);
    if engine.is_in_memory() {
        let threads = if engine == Engine::InMemory { 1 } else { options.threads };
        return in_memory::measure(options, &Job::create(options, broker, workload, engine)?, events, threads);
    }
    let mut trial = Trial::warm_up(options, broker, workload, engine, events)?;
    let backlog = trial.warm_up_events..trial.warm_up_events + events;
    let answer = trial.answer(backlog.end);

    // The engine reads only what is committed, so the whole backlog appears to it at once.
    let producer = broker.open_transaction(&trial.job.name)?;
    let records = trial.job.send_streams(&producer, backlog.clone())?;
    producer.flush(PATIENCE)?;
    let (started, cpu_before) = (Instant::now(), trial.process.cpu_seconds()?);
    producer.commit_transaction(PATIENCE)?;
    let (finished, cpu_after) = trial.wait_for(answer)?;
    if cpu_after <= cpu_before {
        return Err("the run was too short to time; use more records".into());
    }
    Ok(Sample {
        records,
        cpu_seconds: cpu_after - cpu_before,
        seconds: (finished - started).as_secs_f64(),
        peak_memory_bytes: trial.process.peak_memory_bytes()?,
    })
}

/// Times each committed result from when its input was due to be sent, so that a stall hides nothing.
pub fn latency(options: &Options, broker: &Broker, workload: Workload, engine: Engine, rate: u64) -> Result<Latency> {
    let (events_a_second, length) = (events_for(&workload, rate), LEAD_IN.as_secs() + options.latency_seconds);
    let mut trial = Trial::warm_up(options, broker, workload, engine, events_a_second * length)?;
    let (first, end) = (trial.warm_up_events, trial.warm_up_events + events_a_second * length);
    let (producer, reader) = (broker.live_producer()?, broker.reader(&trial.job.output(), &trial.positions)?);

    let (started, mut next, mut millis) = (Instant::now(), first, Vec::new());
    let due =
        |event: u64| started + Duration::from_secs_f64(event.saturating_sub(first) as f64 / events_a_second as f64);
    let mut last_heard = started;
    while next < end || last_heard.elapsed() < trial.commit_interval() + 5 * SHORT_SILENCE {
        let until = end.min(first + (started.elapsed().as_secs_f64() * events_a_second as f64) as u64);
        if next < end {
            if due(next).elapsed() > LEAD_IN {
                return Err(format!("the benchmark could not send {rate} records a second").into());
            }
            last_heard = Instant::now();
        }
        trial.job.send_streams(&producer, std::mem::replace(&mut next, until)..until)?;
        producer.poll(Duration::ZERO);
        let taken = reader.read_some(&mut trial.positions, |key, value| {
            let sent = trial.output.accept(0, key, value)?.map(|time| due(time.saturating_sub(FIRST_TIME)));
            millis
                .extend(sent.filter(|&sent| sent >= started + LEAD_IN).map(|sent| sent.elapsed().as_secs_f64() * 1e3));
            Ok(())
        })?;
        if taken == 0 {
            std::thread::sleep(Duration::from_millis(1));
        } else {
            last_heard = Instant::now();
        }
    }
    // No waiting here: a result that came later would be missing from the percentiles.
    if !trial.has(trial.answer(end)) {
        return Err(format!("at {rate} records a second, the output fell silent while wrong or incomplete").into());
    }
    millis.sort_by(f64::total_cmp);
    let percentile = |rank: usize| millis.get(millis.len() * rank / 100).copied().ok_or("no result was timed");
    Ok(Latency { records_per_second: rate, p50_millis: percentile(50)?, p99_millis: percentile(99)? })
}

impl<'a> Trial<'a> {
    /// Returns once the engine has rightly answered the first records, with its code compiled and its clients connected.
    fn warm_up(
        options: &'a Options,
        broker: &'a Broker,
        workload: Workload,
        engine: Engine,
        events_to_come: u64,
    ) -> Result<Trial<'a>> {
        let (job, warm_up_events) =
            (Job::create(options, broker, workload, engine)?, events_for(&workload, options.warm_up));
        let producer = broker.open_transaction(&job.name)?;
        job.send_tables(&producer, 0..warm_up_events + events_to_come)?;
        job.send_streams(&producer, 0..warm_up_events)?;
        producer.commit_transaction(PATIENCE)?;
        let process = Process::start(engine.command(options, &job)?)?;
        let (output, positions) =
            (Output::new(workload, engine), vec![0; workload.outputs.len() * PARTITIONS as usize]);
        let mut trial = Trial { options, process, job, output, ends: positions.clone(), positions, warm_up_events };
        trial.wait_for(trial.answer(warm_up_events)).map_err(|error| format!("in the warm-up, {error}"))?;
        Ok(trial)
    }

    fn answer(&self, events: u64) -> Answer {
        let extent = Extent { events, keys: self.options.keys };
        Answer { extent, digest: self.output.right_digest(extent) }
    }

    fn has(&self, answer: Answer) -> bool {
        self.output.digest(answer.extent) == answer.digest
    }

    /// Waits until the output is right. Returns the time and the CPU seconds at its last commit.
    fn wait_for(&mut self, answer: Answer) -> Result<(Instant, f64)> {
        let (broker, topics) = (self.job.broker, self.job.outputs());
        let (mut last_commit, mut is_read) = ((Instant::now(), self.process.cpu_seconds()?), true);
        loop {
            std::thread::sleep(WATCH_INTERVAL);
            self.process.check_is_alive()?;
            let ends = broker.stable_ends(&topics)?;
            let (silence, cpu_seconds) = (last_commit.0.elapsed(), self.process.cpu_seconds()?);
            if ends != self.ends {
                (self.ends, last_commit, is_read) = (ends, (Instant::now(), cpu_seconds), false);
            } else if !is_read && self.seems_done(silence, cpu_seconds - last_commit.1) {
                let bounds = self.positions.chunks_mut(PARTITIONS as usize).zip(ends.chunks(PARTITIONS as usize));
                for (number, (positions, ends)) in bounds.enumerate() {
                    let reader = broker.reader(&topics[number], positions)?;
                    reader
                        .read_until(ends, positions, |key, value| self.output.accept(number, key, value).map(drop))?;
                }
                is_read = true;
                if self.has(answer) {
                    return Ok(last_commit);
                }
            } else if is_read && silence.as_secs() >= self.options.patience_seconds {
                return Err(self.output.complaint(answer.extent, answer.digest).into());
            }
        }
    }

    /// The output is read only then, so that reading takes no core from an engine that is between two slow commits.
    fn seems_done(&self, silence: Duration, cpu_seconds_in_it: f64) -> bool {
        let is_resting = cpu_seconds_in_it < silence.as_secs_f64() / 2.0;
        silence >= self.commit_interval() + if is_resting { SHORT_SILENCE } else { LONG_SILENCE }
    }

    fn commit_interval(&self) -> Duration {
        Duration::from_millis(self.options.commit_interval_ms)
    }
}
