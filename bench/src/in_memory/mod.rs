//! Freshet's queries on records that are already in memory: decoding, operators, state and encoding, and nothing else.
//!
//! A thread takes a batch of each topic through every query that reads it. There is no log, repartition, changelog or
//! transaction, so what Freshet costs beyond this goes to those.

mod flow;

use std::ops::Range;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use freshet_log::Record;
use freshet_state::Database;
use freshet_types::{Offset, Timestamp};
use rustix::time::{ClockId, clock_gettime};

use self::flow::Flow;
use crate::answers::Extent;
use crate::engine::Engine;
use crate::job::Job;
use crate::output::Output;
use crate::results::Sample;
use crate::trial::events_for;
use crate::{Options, Result};

/// The default of `freshet.memory.limit`.
const MEMORY_LIMIT: usize = 256 << 20;
const RECORDS_IN_A_BATCH: u64 = 1000;
/// About what a busy worker takes between two commits.
const BATCHES_IN_A_COMMIT: usize = 50;

/// What the threads share. Each runs the whole input, as if that were its partition.
struct Course<'a> {
    job: &'a Job<'a>,
    database: Database,
    extent: Extent,
    warm_up: u64,
    /// The events of each batch.
    steps: Vec<Range<u64>>,
    /// The threads begin each batch together, so that they are timed while they contend.
    barrier: Barrier,
}

#[derive(Default)]
struct Timing {
    records: u64,
    seconds: f64,
    cpu_seconds: f64,
    /// From the end of the warm-up on, and with the work that is not timed.
    whole_thread: f64,
    whole_process: f64,
}

/// Times `events` on each thread, after the warm-up. Making the input and checking the output are left out.
pub fn measure(options: &Options, job: &Job, events: u64, threads: u32) -> Result<Sample> {
    let (warm_up, step) = (events_for(&job.workload, options.warm_up), events_for(&job.workload, RECORDS_IN_A_BATCH));
    let extent = Extent { events: warm_up + events, keys: options.keys };
    let course = &Course {
        job,
        database: Database::open(&job.scratch().join("state"), MEMORY_LIMIT)?,
        extent,
        warm_up,
        steps: (0..extent.events).step_by(step as usize).map(|first| first..extent.events.min(first + step)).collect(),
        barrier: Barrier::new(threads as usize),
    };
    let timings: Vec<Timing> = std::thread::scope(|scope| {
        let running = Vec::from_iter((0..threads).map(|partition| scope.spawn(move || course.run(partition))));
        running
            .into_iter()
            .map(|thread| thread.join().expect("it does not panic"))
            .collect::<std::result::Result<_, _>>()
    })?;
    let total = |part: fn(&Timing) -> f64| timings.iter().map(part).sum::<f64>();
    // Of the other threads, only RocksDB's have work.
    let background = timings[0].whole_process - total(|one| one.whole_thread);
    Ok(Sample {
        records: timings.iter().map(|one| one.records).sum(),
        cpu_seconds: total(|one| one.cpu_seconds) + background,
        seconds: timings.iter().map(|one| one.seconds).fold(0.0, f64::max),
        peak_memory_bytes: 0,
    })
}

impl Course<'_> {
    fn run(&self, partition: u32) -> std::result::Result<Timing, String> {
        let mut waits = 0;
        let outcome = self.time(partition, || {
            self.barrier.wait();
            waits += 1;
        });
        // The others must not wait for a thread that has failed.
        (waits..=self.steps.len()).for_each(|_| _ = self.barrier.wait());
        outcome.map_err(|error| error.to_string())
    }

    fn time(&self, partition: u32, mut wait_for_others: impl FnMut()) -> Result<Timing> {
        let (workload, mut flow) = (self.job.workload, Flow::start(self.job, &self.database, partition)?);
        let (mut output, mut timing, mut start) = (Output::new(workload, Engine::InMemory), Timing::default(), None);
        let clocks = || [ClockId::ThreadCPUTime, ClockId::ProcessCPUTime].map(cpu_seconds);
        for (number, events) in (1usize..).zip(&self.steps) {
            let records = self.fill(&mut flow, events)?;
            wait_for_others();
            let is_timed = events.start >= self.warm_up;
            start = start.or_else(|| is_timed.then(clocks));
            let (began, cpu_before) = (Instant::now(), cpu_seconds(ClockId::ThreadCPUTime));
            flow.run()?;
            if number.is_multiple_of(BATCHES_IN_A_COMMIT) {
                flow.commit()?;
            }
            if is_timed {
                timing.cpu_seconds += cpu_seconds(ClockId::ThreadCPUTime) - cpu_before;
                timing.seconds += began.elapsed().as_secs_f64();
                timing.records += records;
            }
            for (number, batch) in flow.batches().skip(workload.sources.len()).enumerate() {
                for (_, record) in batch.iter() {
                    output.accept(number, record.key.unwrap_or_default(), record.value)?;
                }
            }
            flow.batches().for_each(|batch| batch.clear());
        }
        wait_for_others();
        let (start, end) = (start.ok_or("no batch was timed")?, clocks());
        (timing.whole_thread, timing.whole_process) = (end[0] - start[0], end[1] - start[1]);
        let right = output.right_digest(self.extent);
        if output.digest(self.extent) == right { Ok(timing) } else { Err(output.complaint(self.extent, right).into()) }
    }

    /// Returns how many records the events are. A table comes whole with the first.
    fn fill(&self, flow: &mut Flow, events: &Range<u64>) -> Result<u64> {
        let mut records = 0;
        for (&source, batch) in self.job.workload.sources.iter().zip(flow.batches()) {
            let events = match source.is_table() {
                true => 0..if events.start == 0 { self.extent.events } else { 0 },
                false => events.clone(),
            };
            self.job.for_each_record(source, events, |key, value, time| {
                let timestamp = Some(Timestamp(time));
                batch.push(Offset(0), &Record { key: Some(key), value: Some(value), timestamp, ..Record::default() });
                records += 1;
                Ok(())
            })?;
        }
        Ok(records)
    }
}

fn cpu_seconds(clock: ClockId) -> f64 {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default().as_secs_f64()
}
