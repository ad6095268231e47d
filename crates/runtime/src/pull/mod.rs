//! Pull queries that run on their caller's thread: all those on tables, and those on streams that sort or aggregate.
//!
//! ```text
//! table's state, or stream's topic ─▶ filter, project ─▶ [groups] ─▶ [sorter] ─▶ offset, limit ─▶ client
//! ```

mod groups;
mod home;
mod results;
mod sorter;
mod table;

use std::sync::OnceLock;

use freshet_operators::{Output, Stage, Topology};
use freshet_plan::{Cut, Lookup, PullPlan};
use freshet_types::{PartitionId, QueryId};

use self::home::Homes;
use self::results::Results;
use self::table::TableReader;
use super::stats;
use super::transient;
use crate::error::isolated;
use crate::task::Context;
use crate::{End, Result, RowSink, RunningQuery, Runtime, Skips, Tuning, WholeTable};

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
    /// A table on several servers. The function writes the rows of [`Runtime::read_partitions`] from all of them,
    /// and notes what the others have left out.
    Parts(&'a mut dyn FnMut(&mut dyn Output, &mut Skips) -> Result<()>),
    Stream(&'a QueryId, &'a Tuning),
}

pub type PartitionRead<'a> = (&'a Lookup, PartitionId);

impl Pull {
    pub fn compile(plan: PullPlan) -> Result<Pull> {
        let stage = Topology::compile(&plan.plan, Cut::Never)?.stages.remove(0);
        Ok(Pull { stage, plan, schema: OnceLock::new(), homes: Homes::default() })
    }
}

impl Runtime {
    /// Blocks until `sink` has taken every row, or wants no more.
    pub fn pull(&self, pull: &Pull, from: PullFrom, sink: &mut dyn RowSink) {
        let end = isolated(|| {
            let (mut results, mut in_reading) = (Results::new(&pull.plan, &self.services, sink)?, Skips::default());
            let outcome = results.check_limit().map_err(Into::into).and_then(|()| match from {
                PullFrom::Table(holder, table, lookups) => self.read_table(pull, holder, table, lookups, &mut results),
                PullFrom::Parts(gather) => gather(&mut results, &mut in_reading),
                PullFrom::Stream(id, tuning) => {
                    let (plan, stats) = (&pull.plan.plan, &stats::new_stats(self, id.clone(), &pull.plan.plan));
                    let read = transient::read_to_end(
                        self,
                        id,
                        plan,
                        &Context::alone(&pull.stage, stats, tuning),
                        &mut results,
                    );
                    in_reading = Skips::of(stats);
                    read
                }
            });
            Ok(results.finish(outcome, in_reading))
        });
        sink.finish(end.unwrap_or_else(|error| End::Failed(error.to_string())));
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
            let mut reader = TableReader::new(holder.table_stage()?, &pull.stage, any, output)?;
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
        let mut reader = TableReader::new(table, &pull.stage, &keyspaces[0], output)?;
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
