//! Works on several queries at once. Most of a query's time goes on waiting for a broker, and all of it adds to the pause.

use freshet_engine::STACK_SIZE;

use crate::transfer::Tools;
use crate::{Error, Result};

/// Each has a reader and a writer of its own.
pub(crate) const MOST_LANES: usize = 6;

/// Each item stays with the tools of one lane.
pub(crate) struct Lanes<'t, T>(Vec<(Tools<'t>, Vec<T>)>);

impl<'t, T: Send> Lanes<'t, T> {
    pub fn new(tools: Vec<Tools<'t>>, items: impl IntoIterator<Item = T>) -> Lanes<'t, T> {
        let mut lanes = Vec::from_iter(tools.into_iter().map(|tools| (tools, Vec::new())));
        let count = lanes.len();
        items.into_iter().enumerate().for_each(|(number, item)| lanes[number % count].1.push(item));
        Lanes(lanes)
    }

    /// The results come lane by lane.
    pub fn each<R: Send>(&mut self, work: impl Fn(&mut T, &mut Tools) -> Result<R> + Sync) -> Result<Vec<R>> {
        Ok(self.by_lane(work)?.into_iter().flatten().collect())
    }

    pub fn map<R: Send>(mut self, work: impl Fn(&mut T, &mut Tools) -> Result<R> + Sync) -> Result<Lanes<'t, R>> {
        let results = self.by_lane(work)?;
        Ok(Lanes(self.0.into_iter().map(|(tools, _)| tools).zip(results).collect()))
    }

    fn by_lane<R: Send>(&mut self, work: impl Fn(&mut T, &mut Tools) -> Result<R> + Sync) -> Result<Vec<Vec<R>>> {
        std::thread::scope(|scope| {
            let threads = self.0.iter_mut().map(|(tools, items)| {
                let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
                thread.spawn_scoped(scope, || items.iter_mut().map(|item| work(item, tools)).collect())
            });
            let outcomes = Vec::from_iter(threads).into_iter().map(|thread| {
                thread.map_err(Error::invalid)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            outcomes.collect()
        })
    }
}
