//! The steps of one swap.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Edge, OutputId, Receipts, Record, Writer};
use freshet_types::Offset;

use super::differences::{Differences, Ends};
use super::lap::{Lap, Standing, edges_of_inputs, is_source};
use super::{Cut, Directive, Limit};
use crate::Result;
use crate::dataflow::Dataflow;
use crate::upstream::{Pipeline, Query, Versions};

/// A step that takes longer has met a failure. The queries that it holds then go on, and the swap is tried again.
const PATIENCE: Duration = Duration::from_secs(20);

/// The one writer of directives. It has fenced that of the assignor before.
pub(super) struct Director {
    writer: Box<dyn Writer>,
    checkpoints: OutputId,
    /// The end of all that it or an earlier one has written.
    pub written_until: Offset,
}

pub(super) struct Swap {
    pub versions: Versions,
    /// The queries that have yet to reach their cut, from those that read only producers' topics to the two versions.
    layers: Vec<Vec<Arc<Query>>>,
    /// Every query that it may give a directive.
    members: Vec<Arc<Query>>,
    step: Step,
    deadline: Instant,
}

enum Step {
    HoldingOldTable,
    /// The new table passes the old one, so that no row goes back to an earlier value.
    Overtaking(Lap),
    HoldingNewTable,
    Comparing(Ends),
    Writing(OutputId),
    HoldingStreams,
    /// The first layer reads up to `cut`. Producers' topics end where they did at one moment.
    Cutting {
        cut: Cut,
        of_producers: Cut,
    },
    Over,
}

impl Director {
    pub fn open(flow: &Dataflow) -> Result<Director> {
        let topic = &flow.checkpoints.topic;
        let mut writer = topic.log.writer(topic.name())?;
        let checkpoints = writer.open_output(topic.name(), Receipts::EndOffsets)?;
        Ok(Director { writer, checkpoints, written_until: topic.end()? })
    }

    /// Commits them with what has been sent so far.
    pub fn direct<'q>(&mut self, all: impl IntoIterator<Item = (&'q str, Directive)>, flow: &Dataflow) -> Result<()> {
        for (query, mut directive) in all {
            directive.follows_mixed_keys |=
                flow.checkpoints.directive(query).is_some_and(|(it, _)| it.follows_mixed_keys);
            let (key, value) = (Directive::key(query), directive.to_bytes());
            let record = Record { key: Some(key.as_bytes()), value: Some(&value), ..Record::default() };
            self.writer.send(self.checkpoints, flow.checkpoints.topic.partition.partition, &record)?;
        }
        self.written_until = self.writer.commit()?.iter().map(|&(_, _, end)| end).fold(self.written_until, Offset::max);
        Ok(())
    }
}

/// The queries that a swap of streams stops, each layer after those that feed it. Where time matters, a row that is
/// still on its way through an earlier query could belong before one that the cut lets go. So those queries stop too.
pub(super) fn layers_of(versions: &Versions, pipeline: &Pipeline) -> Vec<Vec<Arc<Query>>> {
    let mut layers = vec![vec![versions.old.clone(), versions.new.clone()]];
    if !versions.old.follows_time && !versions.new.follows_time {
        return layers;
    }
    loop {
        let writers = layers[0].iter().flat_map(|reader| {
            let writers = reader.sources.iter().flat_map(|topic| pipeline.writers_for(&reader.name, topic));
            writers.filter(|writer| writer.id != versions.old.id).map(|writer| (writer.name.clone(), writer.clone()))
        });
        let earlier = BTreeMap::from_iter(writers);
        if earlier.is_empty() {
            break;
        }
        layers.iter_mut().for_each(|layer| layer.retain(|query| !earlier.contains_key(&query.name)));
        layers.insert(0, earlier.into_values().collect());
    }
    layers.retain(|layer| !layer.is_empty());
    layers
}

impl Swap {
    pub fn begin(versions: &Versions, pipeline: &Pipeline, director: &mut Director, flow: &Dataflow) -> Result<Swap> {
        let (layers, step) = match versions.new.writes_table {
            true => (vec![vec![versions.old.clone(), versions.new.clone()]], Step::HoldingOldTable),
            false => (layers_of(versions, pipeline), Step::HoldingStreams),
        };
        let (members, deadline) = (layers.concat(), flow.jobs.clock.now() + PATIENCE);
        let swap = Swap { versions: versions.clone(), layers, members, step, deadline };
        let held = if versions.new.writes_table { &swap.members[..1] } else { &swap.members };
        swap.limit(held, Limit::Held, director, flow).map(|()| swap)
    }

    /// False once it is over, or must be given up.
    pub fn goes_on(&self, pipeline: &Pipeline, now: Instant) -> bool {
        !matches!(self.step, Step::Over) && now < self.deadline && self.members.iter().all(|it| pipeline.has(&it.name))
    }

    /// Takes the next step if its time has come, and says so. The director's writes must have been read.
    pub fn step(&mut self, table: Option<&mut Differences>, director: &mut Director, flow: &Dataflow) -> Result<bool> {
        let Versions { old, new, .. } = self.versions.clone();
        self.step = match (&mut self.step, table) {
            (Step::HoldingOldTable, _) if obey(&[old], flow)? => Step::Overtaking(Lap::new(vec![new])),
            (Step::Overtaking(lap), _) => {
                if !lap.is_over(flow)? {
                    return Ok(false);
                }
                self.limit(&[new], Limit::Held, director, flow).map(|()| Step::HoldingNewTable)?
            }
            (Step::HoldingNewTable, Some(table)) if obey(&self.members, flow)? => Step::Comparing(table.ends(flow)?),
            (Step::Comparing(ends), Some(table)) if table.has_reached(ends) => {
                Step::Writing(director.writer.open_output(&new.targets[0], Receipts::None)?)
            }
            (&mut Step::Writing(target), Some(table)) => match table.send(&mut *director.writer, target)? {
                true => self.finish(director, flow)?,
                false => director.direct([], flow).map(|()| Step::Writing(target))?,
            },
            (Step::HoldingStreams, _) if obey(&self.members, flow)? => {
                let mut ends = edges_of_inputs(self.members.iter().map(|it| &**it), is_source, Edge::StableEnd, flow)?;
                ends.retain(|topic, _| self.members.iter().all(|query| !query.targets.contains(topic)));
                self.cut_first_layer(ends, director, flow)?
            }
            (Step::Cutting { cut, of_producers }, _) => {
                for query in &self.layers[0] {
                    if !Standing::of(query, flow)?.has_finished(cut, flow)? {
                        return Ok(false);
                    }
                }
                let of_producers = std::mem::take(of_producers);
                self.layers.remove(0);
                match self.layers.is_empty() {
                    true => self.finish(director, flow)?,
                    false => self.cut_first_layer(of_producers, director, flow)?,
                }
            }
            _ => return Ok(false),
        };
        self.deadline = flow.jobs.clock.now() + PATIENCE;
        Ok(true)
    }

    fn cut_first_layer(&self, of_producers: Cut, director: &mut Director, flow: &Dataflow) -> Result<Step> {
        let mut cut = edges_of_inputs(self.layers[0].iter().map(|it| &**it), is_source, Edge::End, flow)?;
        cut.iter_mut().for_each(|(topic, ends)| of_producers.get(topic).into_iter().for_each(|it| ends.clone_from(it)));
        self.limit(&self.layers[0], Limit::UpTo(cut.clone()), director, flow)?;
        Ok(Step::Cutting { cut, of_producers })
    }

    fn limit(&self, queries: &[Arc<Query>], limit: Limit, director: &mut Director, flow: &Dataflow) -> Result<()> {
        let directive = |query: &Query| Directive::new(limit.clone(), query.name == self.versions.new.name);
        director.direct(queries.iter().map(|query| (&query.name[..], directive(query))), flow)
    }

    /// The old version ends last, so that a reader of the result always has a writer to wait for.
    fn finish(&self, director: &mut Director, flow: &Dataflow) -> Result<Step> {
        let Versions { old, new, .. } = &self.versions;
        let has_mixed_keys = !old.keeps_keys || old.sources != new.sources || flow.checkpoints.mixes_keys(&old.name);
        let old = &old.name;
        let freed = self.members.iter().filter(|query| query.name != *old).map(|query| (&query.name[..], Limit::None));
        let all = freed.chain([(&old[..], Limit::Ended)]).map(|(name, limit)| {
            let mut directive = Directive::new(limit, false);
            directive.follows_mixed_keys = name == new.name && has_mixed_keys;
            (name, directive)
        });
        director.direct(all, flow).map(|()| Step::Over)
    }
}

/// Whether every task of `queries` has committed all that it did before its query's last directive.
fn obey(queries: &[Arc<Query>], flow: &Dataflow) -> Result<bool> {
    queries.iter().try_fold(true, |so_far, query| {
        let directive = flow.checkpoints.directive(&query.name).map_or(Offset(i64::MAX), |(_, offset)| offset);
        Ok(so_far && Standing::of(query, flow)?.obeys(directive))
    })
}
