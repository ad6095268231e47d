//! The standing job that watches each new version catch up, and on the assignor swaps one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::Waker;
use parking_lot::Mutex;

use super::differences::{Differences, Ends};
use super::lap::Lap;
use super::progress::Meter;
use super::steps::{Director, Swap, layers_of};
use super::{BackfillProgress, Directive, Limit};
use crate::Result;
use crate::dataflow::Dataflow;
use crate::error::isolated;
use crate::pool::{Job, NextTurn};
use crate::upstream::{Pipeline, Versions};
use crate::wakers::Bell;

const INTERVAL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);
/// A new version has caught up once each round of a lap is this quick. Each lap that is not makes this a quarter longer.
const QUICK_ROUND: Duration = Duration::from_millis(600);

/// What the swapper has found out, by the names of the new versions.
#[derive(Default)]
pub(crate) struct Backfills {
    pub bell: Bell,
    pub(super) progress: Mutex<BTreeMap<String, BackfillProgress>>,
    pub(super) caught_up: Mutex<BTreeSet<String>>,
}

pub(crate) struct Swapper {
    flow: Arc<Dataflow>,
    waker: Waker,
    meters: BTreeMap<String, Meter>,
    /// The rest is only for the assignor.
    director: Option<Director>,
    builds: BTreeMap<String, Build>,
    swap: Option<Swap>,
    retry_at: Instant,
}

struct Build {
    /// With when it must be over to count as quick.
    lap: Option<(Lap, Instant)>,
    quick_round: Duration,
    has_caught_up: bool,
    /// For a table, with where its topics ended after the last lap. It must get there within the next.
    table: Option<(Differences, Option<Ends>)>,
}

impl Swapper {
    pub fn new(flow: Arc<Dataflow>, waker: Waker) -> Swapper {
        flow.backfills.bell.attach(waker.clone());
        let (retry_at, (meters, builds)) = (flow.jobs.clock.now(), Default::default());
        Swapper { flow, waker, meters, director: None, builds, swap: None, retry_at }
    }

    fn work(&mut self) -> Result<NextTurn> {
        let (flow, pipeline) = (self.flow.clone(), self.flow.pipeline.get());
        let is_open = |name: &String| pipeline.unswapped.iter().any(|versions| versions.new.name == *name);
        self.meters.retain(|name, _| is_open(name));
        self.builds.extract_if(.., |name, _| !is_open(name)).for_each(|(_, build)| build.end());
        flow.backfills.progress.lock().retain(|name, _| is_open(name));
        let is_needed = !pipeline.unswapped.is_empty() || !flow.checkpoints.held_for_a_while().is_empty();
        let has_more = match is_needed && flow.is_assignor.load(std::sync::atomic::Ordering::Acquire) {
            true => self.direct(&pipeline)?,
            false => {
                (self.director, self.swap) = (None, None);
                std::mem::take(&mut self.builds).into_values().for_each(Build::end);
                false
            }
        };
        let caught_up = self.builds.iter().filter(|(_, build)| build.has_caught_up).map(|(name, _)| name.clone());
        *flow.backfills.caught_up.lock() = caught_up.collect();
        for Versions { new, .. } in pipeline.unswapped.iter().filter(|_| self.swap.is_none()) {
            match self.meters.entry(new.name.clone()).or_default().measure(new, &flow) {
                Ok(progress) => flow.backfills.progress.lock().extend(progress.map(|it| (new.name.clone(), it))),
                Err(error) => flow.warn_once("cannot tell how far a backfill has come", &error),
            }
        }
        Ok(match is_needed {
            true if has_more => NextTurn::Now,
            true => NextTurn::At(flow.jobs.clock.now() + INTERVAL),
            false => NextTurn::WhenWoken,
        })
    }

    /// True if it may get further at once.
    fn direct(&mut self, pipeline: &Pipeline) -> Result<bool> {
        let flow = &*self.flow;
        let director = match &mut self.director {
            Some(director) => director,
            none => none.insert(Director::open(flow)?),
        };
        if !flow.checkpoints.topic.has_reached(director.written_until, &self.waker) {
            return Ok(false);
        } else if flow.pipeline.get().version != pipeline.version {
            // The last assignor may have finished a swap that `pipeline` still has.
            return Ok(true);
        }
        let is_wanted = |swap: &Swap| self.builds.contains_key(&swap.versions.new.name);
        if let Some(ended) =
            self.swap.take_if(|swap| !is_wanted(swap) || !swap.goes_on(pipeline, flow.jobs.clock.now()))
        {
            self.builds.entry(ended.versions.new.name.clone()).and_modify(|build| build.has_caught_up = false);
        }
        if let Some(swap) = &mut self.swap {
            flow.checkpoints.topic.wake_on_news(&self.waker);
            let build = self.builds.get_mut(&swap.versions.new.name);
            let mut table = build.and_then(|build| build.table.as_mut()).map(|(table, _)| table);
            let has_more = table.as_mut().map_or(Ok(false), |table| table.read())?;
            return Ok(swap.step(table, director, flow)? || has_more);
        }
        let held = flow.checkpoints.held_for_a_while();
        if !held.is_empty() {
            tracing::info!("a swap of versions was cut short, and its queries go on");
            let lifted = held.iter().map(|(name, it)| (&name[..], Directive::new(Limit::None, it.is_silent)));
            return director.direct(lifted, flow).map(|()| true);
        }
        let mut has_more = false;
        for versions in &pipeline.unswapped {
            let build = self.builds.entry(versions.new.name.clone()).or_insert_with(Build::new);
            match build.follow(versions, pipeline, flow, &self.waker) {
                Ok(_) if versions.is_final && build.has_caught_up => {
                    self.swap = Some(Swap::begin(versions, pipeline, director, flow)?);
                    return Ok(true);
                }
                Ok(more) => has_more |= more,
                Err(error) => flow.warn_once("a backfill cannot be followed", &error),
            }
        }
        Ok(has_more)
    }
}

impl Build {
    fn new() -> Build {
        Build { lap: None, quick_round: QUICK_ROUND, has_caught_up: false, table: None }
    }

    fn end(self) {
        self.table.into_iter().for_each(|(table, _)| table.delete());
    }

    /// True if it may get further at once.
    fn follow(&mut self, versions: &Versions, pipeline: &Pipeline, flow: &Dataflow, waker: &Waker) -> Result<bool> {
        let (new, mut has_more) = (&versions.new, false);
        if new.writes_table {
            let had_caught_up = std::mem::take(&mut self.has_caught_up);
            let open = || Differences::open(&new.name, &new.targets[0], flow, waker.clone()).map(|table| (table, None));
            // After an error it is not put back.
            let (mut table, ends) = self.table.take().map_or_else(open, Ok)?;
            has_more = table.read()?;
            (self.table, self.has_caught_up) = (Some((table, ends)), had_caught_up);
        }
        let now = flow.jobs.clock.now();
        let (lap, quick_until) = self.lap.get_or_insert_with(|| {
            let lap =
                Lap::new(if new.writes_table { vec![new.clone()] } else { layers_of(versions, pipeline).concat() });
            let quick_until = now + self.quick_round * lap.rounds_left() as u32;
            (lap, quick_until)
        });
        self.has_caught_up &= now <= *quick_until;
        if lap.is_over(flow)? {
            (self.has_caught_up, self.lap) = (now <= *quick_until, None);
            self.quick_round = self.quick_round.mul_f32(if self.has_caught_up { 1.0 } else { 1.25 });
            if let Some((table, ends)) = &mut self.table {
                let is_near = ends.iter().any(|ends| table.has_reached(ends));
                (self.has_caught_up, *ends) = (self.has_caught_up && is_near, Some(table.ends(flow)?));
            }
        }
        Ok(has_more)
    }
}

impl Job for Swapper {
    fn turn(&mut self) -> NextTurn {
        if self.flow.jobs.clock.now() < self.retry_at {
            return NextTurn::At(self.retry_at);
        }
        isolated(|| self.work()).unwrap_or_else(|error| {
            self.flow.warn_once("a swap of versions begins again", &error);
            // Its comparison may take rows for published that were not committed.
            self.swap.take().inspect(|swap| drop(self.builds.remove(&swap.versions.new.name)));
            (self.director, self.retry_at) = (None, self.flow.jobs.clock.now() + RETRY);
            NextTurn::At(self.retry_at)
        })
    }
}
