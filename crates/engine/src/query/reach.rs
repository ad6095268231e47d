//! Where the rows of a pull query's streams and tables are, and how they are read from there.

use std::sync::Arc;

use freshet_cluster::{PeerLink, Spread};
use freshet_operators::Output;
use freshet_plan::Lookup;
use freshet_runtime::{Pull, PullFrom, Result, RunningQuery, Scans, Skips, Tuning, WholeTable};
use freshet_types::QueryId;

use crate::Engine;

/// A look-up costs about as much as scanning ten rows, and one on another server as much as a thousand.
const MAX_LOOK_UPS_HERE: u64 = 100_000;
const MAX_LOOK_UPS_ELSEWHERE: u64 = 500;

pub(super) enum Reach {
    Here(Arc<RunningQuery>, WholeTable),
    Spread(Arc<RunningQuery>, Spread),
    Topic(Tuning),
}

/// The scans of one request.
pub(super) struct Reader<'a> {
    pub engine: &'a Engine,
    pub id: &'a QueryId,
    /// For each scan. `None` where the rows are supplied.
    pub reaches: &'a [Option<Reach>],
    pub link: Option<&'a dyn PeerLink>,
}

impl Reader<'_> {
    pub fn read(
        &self,
        reach: &Reach,
        pull: &Pull,
        lookups: &[Lookup],
        output: &mut dyn Output,
        skips: &mut Skips,
    ) -> Result<()> {
        let (runtime, may_wait) = (self.engine.runtime(), &|| !self.engine.0.shutdown.has_begun());
        match reach {
            Reach::Here(holder, table) => runtime.scan(pull, PullFrom::Table(holder, table, lookups), output, skips),
            Reach::Spread(holder, spread) => {
                self.engine.cluster().scan((pull, holder), lookups, spread, (self.link, may_wait), output, skips)
            }
            Reach::Topic(tuning) => runtime.scan(pull, PullFrom::Topic(self.id, tuning), output, skips),
        }
    }
}

impl Scans for Reader<'_> {
    fn scan(
        &self,
        number: usize,
        pull: &Pull,
        lookups: &[Lookup],
        output: &mut dyn Output,
        skips: &mut Skips,
    ) -> Result<()> {
        self.read(self.reaches[number].as_ref().expect("each source has been found"), pull, lookups, output, skips)
    }

    fn max_look_ups(&self, number: usize) -> u64 {
        if matches!(self.reaches[number], Some(Reach::Here(..))) { MAX_LOOK_UPS_HERE } else { MAX_LOOK_UPS_ELSEWHERE }
    }
}
