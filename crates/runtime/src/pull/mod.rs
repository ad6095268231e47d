//! Pull queries that run on their caller's thread: all but those that only filter and project a stream.
//!
//! ```text
//! scan:      table's state, or topic ─▶ filter, project ─▶ offset, limit ─▶ client
//! compound:  scans ─▶ one stage of operators ⇄ scratch state ─▶ offset, limit ─▶ client
//! ```

mod compound;
mod home;
mod pace;
mod results;
mod scratch;
mod table;

use std::sync::OnceLock;

use freshet_operators::{Output, Stage, Topology};
use freshet_plan::{Cut, Kind, Lookup, PullPlan};
use freshet_types::{PartitionId, QueryId};

pub use self::compound::{Compound, Scans};
use self::home::Homes;
pub(crate) use self::pace::Allowance;
use self::pace::Pace;
use self::results::Results;
use self::table::TableReader;
use super::stats;
use super::transient;
use crate::error::isolated;
use crate::task::Context;
use crate::{End, Page, Result, RowSink, RunningQuery, Runtime, Skips, Tuning, WholeTable};

/// A compiled pull query, which any number of requests can run at once.
pub struct Pull {
    pub plan: PullPlan,
    /// The text of its columns, which the first request that needs it writes.
    pub schema: OnceLock<String>,
    stage: Stage,
    homes: Homes,
}

/// Where a pull query's rows are.
pub enum PullFrom<'a> {
    Table(&'a RunningQuery, &'a WholeTable, &'a [Lookup]),

    Topic(&'a QueryId, &'a Tuning),
}

pub type PartitionRead<'a> = (&'a Lookup, PartitionId);

impl Pull {
    pub fn compile(plan: PullPlan) -> Result<Pull> {
        let mut stage = Topology::compile(&plan.plan, Cut::Never)?.stages.remove(0);
        // A table's key may have changes on several partitions of its topic, and the latest must come last.
        stage.follows_time |= plan.holder.is_none() && plan.plan.result().output.kind == Kind::Table;
        Ok(Pull { stage, plan, schema: OnceLock::new(), homes: Homes::default() })
    }
}

/// Sends `sink` the first `width` columns of the rows that `produce` writes, and then the query's end.
fn deliver(
    page: Page,
    width: usize,
    pace: Pace,
    sink: &mut dyn RowSink,
    produce: impl FnOnce(&mut Results, &mut Skips) -> Result<()>,
) {
    let end = isolated(|| {
        let (mut results, mut skips) = (Results::new(page, width, pace, sink), Skips::default());
        let outcome = page.check_limit().map_err(Into::into).and_then(|()| produce(&mut results, &mut skips));
        Ok(results.finish(outcome, skips))
    });
    sink.finish(end.unwrap_or_else(|error| End::Failed(error.to_string())));
}

impl Runtime {
    /// Blocks until `sink` has taken every row that `scan` writes, or wants no more.
    pub fn pull(
        &self,
        pull: &Pull,
        sink: &mut dyn RowSink,
        scan: impl FnOnce(&mut dyn Output, &mut Skips) -> Result<()>,
    ) {
        let page = Page::new(pull.plan.offset, pull.plan.limit);
        deliver(page, pull.plan.columns.len(), self.pull_allowance.pace(), sink, |results, skips| scan(results, skips));
    }

    /// Writes the filtered and projected rows to `output`, and adds what it leaves out to `skips`.
    pub fn scan(&self, pull: &Pull, from: PullFrom, output: &mut dyn Output, skips: &mut Skips) -> Result<()> {
        match from {
            PullFrom::Table(holder, table, lookups) => self.read_table(pull, holder, table, lookups, output),

            PullFrom::Topic(id, tuning) => {
                let (plan, stats) = (&pull.plan.plan, &stats::new_stats(self, id.clone(), &pull.plan.plan));
                let read = transient::read_to_end(self, id, plan, &Context::alone(&pull.stage, stats, tuning), output);
                skips.merge(Skips::of(stats));
                read
            }
        }
    }

    /// The partition to try first for a lookup of one key. If that has a row, no other needs to be read.
    pub fn likely_partition(&self, pull: &Pull, holder: &RunningQuery, lookup: &Lookup) -> Option<PartitionId> {
        pull.homes.likely_partition(holder.table_stage().ok()?, lookup, &self.services.formats)
    }

    /// Filters and projects the rows that `reads` find, and says for each whether it found any. If a partition cannot
    /// be read here, it fails before any row. See [`crate::TaskStatus::pull_lag`] for `max_lag`.
    pub fn read_partitions(
        &self,
        pull: &Pull,
        holder: &RunningQuery,
        reads: &[PartitionRead],
        max_lag: Option<u64>,
        output: &mut dyn Output,
    ) -> Result<Vec<bool>> {
        let keyspaces = reads.iter().map(|&(_, partition)| holder.table_partition(partition, max_lag));
        let keyspaces = keyspaces.collect::<Result<Vec<_>>>()?;
        let Some(any) = keyspaces.first() else { return Ok(Vec::new()) };
        isolated(|| {
            let mut reader =
                TableReader::new(holder.table_stage()?, &pull.stage, any, output, self.pull_allowance.pace())?;
            let reads = reads.iter().zip(&keyspaces);
            reads.map(|(&(lookup, partition), keyspace)| reader.read(lookup, partition, keyspace)).collect()
        })
    }

    fn read_table(
        &self,
        pull: &Pull,
        holder: &RunningQuery,
        WholeTable(keyspaces): &WholeTable,
        lookups: &[Lookup],
        output: &mut dyn Output,
    ) -> Result<()> {
        let table = holder.table_stage()?;
        let mut reader = TableReader::new(table, &pull.stage, &keyspaces[0], output, self.pull_allowance.pace())?;
        for lookup in lookups {
            let home = pull.homes.likely_partition(table, lookup, &self.services.formats);
            let others = (0..keyspaces.len() as u32).map(PartitionId).filter(|&other| Some(other) != home);
            for partition in home.into_iter().chain(others) {
                if reader.read(lookup, partition, &keyspaces[partition.0 as usize])? && Some(partition) == home {
                    break;
                }
            }
        }
        Ok(())
    }
}
