//! What one query knows of the topics that other queries write, and when its prober goes out for more.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use freshet_log::{TopicPartition, Waker};
use freshet_types::{Millis, Offset, QueryId, Timestamp};

use super::pipeline::CurrentPipeline;
use super::points::Point;
use super::prober::Prober;
use crate::errand::Errand;
use crate::merge::Ancestry;
use crate::persistent::Checkpoints;
use crate::pool::{Jobs, Kind};
use crate::wakers::Waiters;
use crate::{Result, Runtime, Tuning};

const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// A query that has not passed a probe in this time is named as the cause.
const SLOW: Duration = Duration::from_secs(1);

/// For one query on one server.
pub(crate) struct Probes {
    pub(super) jobs: Jobs,
    pub(super) checkpoints: Arc<Checkpoints>,
    current: Arc<CurrentPipeline>,
    /// Empty for a push query.
    reader: String,
    /// Those that it needs watermarks for, with their numbers of partitions.
    topics: Vec<(String, u32)>,
    pipeline_version: u64,
    /// Grows whenever the topics of `written` change, or what is known of their order.
    version: u64,
    written: Vec<WrittenTopic>,
    /// See [`Prober::copiers`].
    copiers: BTreeSet<String>,
    /// One of those has been seen to.
    has_mixed_keys: bool,
    awaited: Vec<(QueryId, Instant)>,
    round: Round,
    wanted: Timestamp,
    news: Arc<News>,
    /// Raises `news`.
    on_checkpoint: Waker,
    interval: Duration,
    next_round: Instant,
}

/// One of the reader's topics that queries write.
pub(super) struct WrittenTopic {
    topic: String,
    pub keeps_order: bool,
    is_table: bool,
    /// A time, and the ends of the partitions that hold every row before it.
    latest: Option<(Timestamp, Vec<Offset>)>,
}

enum Round {
    Over(Prober),
    Going(Errand<(Prober, Result<()>)>),
}

#[derive(Default)]
struct News {
    /// Another round may find more than the last.
    is_there: AtomicBool,
    waiters: Waiters,
}

impl Probes {
    pub fn new(runtime: &Runtime, reader: &str, topics: Vec<(String, u32)>, tuning: &Tuning) -> Probes {
        let (flow, news) = (&runtime.flow, Arc::<News>::default());
        let raised = news.clone();
        Probes {
            jobs: flow.jobs.clone(),
            checkpoints: flow.checkpoints.clone(),
            current: flow.pipeline.clone(),
            reader: reader.to_owned(),
            topics,
            pipeline_version: 0,
            version: 0,
            written: Vec::new(),
            copiers: BTreeSet::new(),
            has_mixed_keys: false,
            awaited: Vec::new(),
            round: Round::Over(Prober::default()),
            wanted: Timestamp::MIN,
            news,
            on_checkpoint: Arc::new(move || {
                raised.is_there.store(true, Ordering::SeqCst);
                raised.waiters.wake_all();
            }),
            interval: (tuning.commit_interval / 2).min(Duration::from_millis(50)),
            next_round: flow.jobs.clock.now(),
        }
    }

    /// Follows a change of the service's queries, and returns the version that it now has.
    pub(super) fn refresh(&mut self) -> u64 {
        let Some(pipeline) = (!self.topics.is_empty()).then(|| self.current.get()) else { return self.version };
        if std::mem::replace(&mut self.pipeline_version, pipeline.version) != pipeline.version {
            let prober = Prober::new(&pipeline, &self.reader, &self.topics);
            let written = prober.written().map(|(topic, latest)| WrittenTopic {
                topic: topic.to_owned(),
                keeps_order: pipeline.keeps_order(&self.reader, topic)
                    && (pipeline.is_table(topic) || !self.has_mixed_keys),
                is_table: pipeline.is_table(topic),
                latest,
            });
            (self.written, self.copiers, self.awaited) = (written.collect(), prober.copiers(), Vec::new());
            (self.round, self.version) = (Round::Over(prober), self.version + 1);
            (self.on_checkpoint)();
        }
        self.version
    }

    pub(super) fn written(&self, topic: &str) -> Option<&WrittenTopic> {
        self.written.iter().find(|written| written.topic == topic)
    }

    pub(super) fn ancestry(&self) -> Ancestry {
        match self.written.iter().all(|written| written.keeps_order) {
            _ if self.written.is_empty() => Ancestry::Producers,
            true => Ancestry::InOrder,
            false => Ancestry::Mixed,
        }
    }

    pub(super) fn latest_point(&self, at: &TopicPartition) -> Option<Point> {
        let (time, ends) = self.written(&at.topic)?.latest.as_ref()?;
        Some(Point { offset: *ends.get(at.partition.0 as usize)?, time: *time })
    }

    /// Tries for points that are past `latest`. If there are none yet, it returns when to call again, or else `waker` is
    /// called when there may be.
    pub(super) fn advance(&mut self, latest: Timestamp, waker: &Waker) -> Result<Option<Instant>> {
        if latest >= self.wanted {
            self.wanted = latest + Millis(1);
            self.news.is_there.store(true, Ordering::SeqCst);
        }
        self.news.waiters.add(waker);
        let now = self.jobs.clock.now();
        self.end_round(now)?;
        let (is_satisfied, Round::Over(prober)) = (self.is_satisfied(), &mut self.round) else { return Ok(None) };
        if is_satisfied || !self.news.is_there.load(Ordering::SeqCst) {
            return Ok(None);
        } else if now < self.next_round {
            return Ok(Some(self.next_round));
        }
        self.news.is_there.store(false, Ordering::SeqCst);
        self.checkpoints.topic.wake_on_news(&self.on_checkpoint);
        let (mut prober, checkpoints, wanted, news) =
            (std::mem::take(prober), self.checkpoints.clone(), self.wanted, self.news.clone());
        let on_end: Waker = Arc::new(move || news.waiters.wake_all());
        self.next_round = now + self.interval;
        self.round = Round::Going(self.jobs.errand(Kind::Errand, &on_end, move || {
            let outcome = prober.round(wanted, &checkpoints, now);
            Ok((prober, outcome))
        }));
        Ok(None)
    }

    fn end_round(&mut self, now: Instant) -> Result<()> {
        let Round::Going(errand) = &self.round else { return Ok(()) };
        // Its prober is lost if it has panicked, and the next refresh makes another.
        let Some((prober, outcome)) = errand.poll().transpose().inspect_err(|_| self.pipeline_version = 0)? else {
            return Ok(());
        };
        self.written.iter_mut().zip(prober.written()).for_each(|(written, (_, latest))| written.latest = latest);

        (self.awaited, self.round) = (prober.awaited(), Round::Over(prober));
        if let Err(error) = outcome {
            tracing::warn!("cannot tell how far the queries before one have come: {error}");
            self.news.is_there.store(true, Ordering::SeqCst);
            self.next_round = now + PAUSE_AFTER_ERROR;
        }
        self.learn_order();
        Ok(())
    }

    pub(super) fn held_back_by(&self) -> Option<QueryId> {
        let slow = self.awaited.iter().find(|(_, since)| self.jobs.clock.now() > *since + SLOW);
        slow.filter(|_| !self.is_satisfied()).map(|(query, _)| query.clone())
    }

    /// From the checkpoints that have been read so far.
    pub(super) fn learn_order(&mut self) {
        if !self.has_mixed_keys && self.copiers.iter().any(|query| self.checkpoints.mixes_keys(query)) {
            (self.has_mixed_keys, self.version) = (true, self.version + 1);
            self.written.iter_mut().for_each(|written| written.keeps_order &= written.is_table);
        }
    }

    /// Whether the next rows of a stream may be the first that a copy has mixed.
    pub(super) fn may_learn_of_mixing(&self) -> bool {
        !self.has_mixed_keys && !self.copiers.is_empty()
    }

    pub(super) fn is_satisfied(&self) -> bool {
        let reach = |written: &WrittenTopic| written.latest.as_ref().map_or(Timestamp::MIN, |(time, _)| *time);
        self.written.iter().all(|written| reach(written) >= self.wanted)
    }
}
