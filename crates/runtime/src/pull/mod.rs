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

use freshet_operators::{Cut, Stage, Topology};
use freshet_plan::{Lookup, PullPlan};
use freshet_types::QueryId;

use self::results::Results;
use crate::error::isolated;
use crate::{End, Result, RowSink, RunningQuery, Runtime, Tuning};

/// A compiled pull query, which any number of requests can run at once.
pub struct Pull {
    pub plan: PullPlan,
    stage: Stage,
}

/// Where a pull query's rows are.
pub enum PullFrom<'a> {
    Table(&'a RunningQuery, &'a [Lookup]),
    Stream(&'a QueryId, &'a Tuning),
}

impl Pull {
    pub fn compile(plan: PullPlan) -> Result<Pull> {
        Ok(Pull { stage: Topology::compile(&plan.plan, Cut::Never)?.stages.remove(0), plan })
    }
}

impl Runtime {
    /// Blocks until `sink` has taken every row, or wants no more.
    pub fn pull(&self, pull: &Pull, from: PullFrom, sink: &mut dyn RowSink) {
        let end = isolated(|| {
            let mut results = Results::new(&pull.plan, &self.services, sink)?;
            let outcome = results.check_limit().map_err(Into::into).and_then(|()| match from {
                PullFrom::Table(holder, lookups) => {
                    table::read(&holder.table()?, &pull.stage, lookups, &self.services.formats, &mut results)
                }
                PullFrom::Stream(id, tuning) => {
                    self.read_to_end(id, &pull.plan.plan, &pull.stage, tuning, &mut results)
                }
            });
            Ok(results.finish(outcome))
        });
        sink.finish(end.unwrap_or_else(|error| End::Failed(error.to_string())));
    }
}
