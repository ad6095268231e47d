//! A pull query on a table that is spread over servers. Each filters and projects its partitions, and the one that was
//! asked groups, sorts and limits the rows.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_operators::{Output, Stop};
use freshet_plan::Lookup;
use freshet_runtime::{Error, PartitionRead, Pull, Result, Role, RunningQuery, Skips, TaskStatus};
use freshet_types::PartitionId;

use crate::Cluster;
use crate::peer::{PeerLink, Question, Unanswered, read_answer, shape};

/// How long a pull query waits for a partition that is starting or moving.
pub const TABLE_PATIENCE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(50);
/// A server that did not answer is asked last for this long.
const SUSPICION: Duration = Duration::from_secs(5);
/// Keeps a request for a long `IN` list small.
const READS_IN_A_REQUEST: usize = 4096;

/// How to ask for the rows of a table that is not all here.
pub struct Spread {
    pub question: Question,
    /// How far behind a standby may be. `None` when none may answer.
    pub max_lag: Option<u64>,
}

impl Cluster {
    /// Reads a table from whichever servers hold its partitions. It waits for one only while `may_wait` says so.
    pub fn scan(
        &self,
        (pull, holder): (&Pull, &RunningQuery),
        lookups: &[Lookup],
        Spread { question, max_lag }: &Spread,
        (link, may_wait): (Option<&dyn PeerLink>, &dyn Fn() -> bool),
        output: &mut dyn Output,
        skips: &mut Skips,
    ) -> Result<()> {
        let gathering = Gathering {
            cluster: self,
            pull,
            holder,
            question,
            max_lag: *max_lag,
            link,
            may_wait,
            skips: Default::default(),
        };
        let gathered = gathering.run(lookups, output);
        skips.merge(gathering.skips.take());
        gathered
    }
}

struct Gathering<'a> {
    cluster: &'a Cluster,
    pull: &'a Pull,
    holder: &'a RunningQuery,
    question: &'a Question,
    max_lag: Option<u64>,
    link: Option<&'a dyn PeerLink>,
    may_wait: &'a dyn Fn() -> bool,
    /// What the other servers have left out.
    skips: RefCell<Skips>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Here,
    Peer { id: String, url: String },
}

impl Gathering<'_> {
    fn run(&self, lookups: &[Lookup], output: &mut dyn Output) -> Result<()> {
        let (_, partitions) = self.holder.table_tasks().ok_or(Error::TableNotReady(0))?;
        for lookups in lookups.chunks((READS_IN_A_REQUEST / partitions as usize).max(1)) {
            let home = |lookup| self.cluster.runtime.likely_partition(self.pull, self.holder, lookup);
            let homes: Vec<_> = lookups.iter().map(|lookup| (lookup, home(lookup))).collect();
            let at_home: Vec<_> = homes.iter().filter_map(|&(lookup, home)| Some((lookup, home?))).collect();
            let mut found = self.read(&at_home, output)?.into_iter();
            let missing = homes.iter().filter(|(_, home)| home.is_none() || found.next() == Some(false));
            let elsewhere = missing.flat_map(|&(lookup, home)| {
                let others = (0..partitions).map(PartitionId).filter(move |&other| Some(other) != home);
                others.map(move |other| (lookup, other))
            });
            self.read(&elsewhere.collect::<Vec<_>>(), output)?;
        }
        Ok(())
    }

    /// Says for each of `reads` whether it found a row.
    fn read(&self, reads: &[PartitionRead], output: &mut dyn Output) -> Result<Vec<bool>> {
        let mut found: Vec<Option<bool>> = vec![None; reads.len()];
        let (mut refused, mut problem, mut deadline) = (Vec::new(), None, Instant::now() + TABLE_PATIENCE);
        while let Some(first) = found.iter().position(Option::is_none) {
            if Instant::now() > deadline || !(self.may_wait)() {
                return Err(self.unavailable(reads[first].1, problem));
            }
            let places = self.best_places(&refused);
            let Some(place) = places.get(&reads[first].1) else {
                refused.clear();
                std::thread::sleep(RETRY);
                continue;
            };
            let is_there = |&index: &usize| found[index].is_none() && places.get(&reads[index].1) == Some(place);
            let chosen: Vec<usize> = (first..reads.len()).filter(is_there).collect();
            match self.read_at(place, &chosen.iter().map(|&index| reads[index]).collect::<Vec<_>>(), output) {
                Ok(answers) => {
                    chosen.into_iter().zip(answers).for_each(|(index, answer)| found[index] = Some(answer));
                    deadline = Instant::now() + TABLE_PATIENCE;
                }
                Err(Unanswered::Midway(stop)) => return Err(stop.into()),
                Err(Unanswered::Cleanly(why)) => {
                    refused.push(place.clone());
                    problem = Some(why);
                }
            }
        }
        Ok(found.into_iter().flatten().collect())
    }

    /// For each partition, its owner, or else the standby that is least behind.
    fn best_places(&self, refused: &[Place]) -> BTreeMap<PartitionId, Place> {
        let (stage, cluster) = (self.holder.table_tasks().map(|(stage, _)| stage), self.cluster);
        let mut candidates = Vec::new();
        let mut consider = |place: Place, is_suspect: bool, tasks: &[TaskStatus]| {
            for task in tasks.iter().filter(|task| Some(task.stage) == stage && !refused.contains(&place)) {
                let rank = task.pull_lag(self.max_lag).map(|lag| (is_suspect, task.role != Role::Active, lag));
                candidates.extend(rank.map(|rank| (rank, place.clone(), task.partition)));
            }
        };
        consider(Place::Here, false, &self.holder.tasks());
        let (alive, silent) = (cluster.alive(), cluster.silent.lock().clone());
        for (id, peer) in cluster.peers.read().iter().filter(|(id, _)| alive.contains(*id)) {
            let tasks = peer.queries.get(self.holder.name()).map_or(&[][..], |report| &report.tasks);
            let is_suspect = silent.get(id).is_some_and(|since| since.elapsed() < SUSPICION);
            consider(Place::Peer { id: id.clone(), url: peer.url.clone() }, is_suspect, tasks);
        }
        // The best comes last, and replaces the others.
        candidates.sort_by(|a, b| b.cmp(a));
        candidates.into_iter().map(|(_, place, partition)| (partition, place)).collect()
    }

    fn read_at(
        &self,
        place: &Place,
        reads: &[PartitionRead],
        output: &mut dyn Output,
    ) -> Result<Vec<bool>, Unanswered> {
        let Place::Peer { id, url } = place else {
            let read = self.cluster.runtime.read_partitions(self.pull, self.holder, reads, self.max_lag, output);
            return read.map_err(|error| match error {
                Error::TableNotReady(_) => Unanswered::Cleanly(error.to_string()),
                Error::Task(stop) => Unanswered::Midway(stop),
                other => Unanswered::Midway(Stop::Failed(other.into())),
            });
        };
        let link = self.link.ok_or_else(|| Unanswered::Cleanly(format!("it is on {url}")))?;
        let request = self.question.request(id, shape(self.pull, self.holder), self.max_lag, reads);
        let answer = link.ask(url, request).map_err(|error| {
            self.cluster.silent.lock().insert(id.clone(), Instant::now());
            Unanswered::Cleanly(error.to_string())
        });
        let read = |answer| read_answer(answer, reads.len(), output, &mut self.skips.borrow_mut());
        answer.and_then(read).map_err(|unanswered| match unanswered {
            Unanswered::Cleanly(why) => Unanswered::Cleanly(format!("{url}: {why}")),
            midway => midway,
        })
    }

    fn unavailable(&self, partition: PartitionId, problem: Option<String>) -> Error {
        let standbys = match self.max_lag {
            None => "ksql.query.pull.enable.standby.reads lets a standby answer",
            Some(_) => "no standby is within ksql.query.pull.max.allowed.offset.lag",
        };
        let cause = problem.unwrap_or_else(|| "it is being restored, or its query has failed".to_owned());
        Stop::Failed(format!("no server answers for partition {partition} of the table ({cause}); {standbys}").into())
            .into()
    }
}
