//! What the command topic would say: which queries there are, which are paused, and how far a change of one has come.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use freshet_runtime::{QuerySpec, Replacement};

use crate::world::World;

const LOOK: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Statements {
    /// How many of the world's queries have been created.
    pub created: usize,
    pub paused: BTreeSet<usize>,
    /// The position of a query that begins as another version, and that version.
    pub change: Option<(usize, QuerySpec, Progress)>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Progress {
    NotBegun,
    Building,
    Final,
    Over,
}

impl Statements {
    /// Each with whether it is paused.
    pub fn to_run(&self, queries: &[QuerySpec]) -> (Vec<(QuerySpec, bool)>, Vec<Replacement>) {
        let (mut running, mut replacements) = (Vec::new(), Vec::new());
        for (position, query) in queries[..self.created].iter().enumerate() {
            let (paused, change) = (self.paused.contains(&position), self.change.as_ref());
            let Some((_, old, progress)) = change.filter(|(at, _, it)| *at == position && *it != Progress::Over) else {
                running.push((query.clone(), paused));
                continue;
            };
            running.push((old.clone(), paused));
            if *progress > Progress::NotBegun {
                running.push((QuerySpec { is_silent: true, ..query.clone() }, paused));
                let is_final = *progress == Progress::Final;
                replacements.push(Replacement { old: old.name.clone(), new: query.name.clone(), is_final });
            }
        }
        (running, replacements)
    }

    pub fn is_changing(&self) -> bool {
        self.change
            .as_ref()
            .is_some_and(|(position, _, progress)| *position < self.created && *progress != Progress::Over)
    }
}

impl World {
    /// Does what the engine's thread for backfills would, until the change is over.
    pub fn see_change_through(self: &Arc<Self>) {
        let Statements { created, change: Some((position, old, progress)), .. } = self.statements() else { return };
        let (new, servers) = (&self.queries[position], self.servers());
        let next = match progress {
            Progress::NotBegun if position < created => Progress::Building,
            Progress::Building if servers.iter().any(|it| it.runtime.has_caught_up(&new.name)) => Progress::Final,
            Progress::Final if servers.iter().any(|it| it.runtime.has_been_replaced(&old.name)) => {
                let staging = servers[0].runtime.staging_topic(&new.name, &new.plan);
                staging.into_iter().for_each(|topic| self.log.delete_topic(&topic.name).unwrap());
                Progress::Over
            }
            Progress::Over => return,
            unchanged => unchanged,
        };
        if next != progress {
            self.state(|statements| statements.change = Some((position, old, next)));
        }
        self.after(LOOK, |world| world.see_change_through());
    }
}
