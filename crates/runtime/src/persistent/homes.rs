//! Which of this server's workers runs a partition of a query: the one that reads its sources already.

use std::collections::BTreeMap;

use freshet_types::PartitionId;

pub(super) struct Homes {
    /// For each worker, how many partitions of queries it runs.
    load: Vec<usize>,
    /// For each partition of a topic, its worker and how many queries read it.
    readers: BTreeMap<(String, PartitionId), (usize, usize)>,
}

/// Give it back to [`Homes::leave`].
pub(super) struct Home {
    pub worker: usize,
    sources: Vec<(String, PartitionId)>,
}

impl Homes {
    pub fn new(workers: usize) -> Homes {
        Homes { load: vec![0; workers], readers: BTreeMap::new() }
    }

    /// For each worker, how many of these are on it.
    pub fn shares_of<'h>(&self, homes: impl Iterator<Item = &'h Home>) -> Vec<usize> {
        let mut shares = vec![0; self.load.len()];
        homes.for_each(|home| shares[home.worker] += 1);
        shares
    }

    /// `shares` are those of the query's other partitions, and count this one too afterwards.
    pub fn choose(&mut self, topics: &[String], partition: PartitionId, shares: &mut [usize]) -> Home {
        let sources = Vec::from_iter(topics.iter().map(|topic| (topic.clone(), partition)));
        let reading = sources.iter().filter_map(|source| self.readers.get(source)).max_by_key(|(_, queries)| queries);
        let emptiest = || (0..self.load.len()).min_by_key(|&worker| (shares[worker], self.load[worker])).unwrap_or(0);
        let worker = reading.map_or_else(emptiest, |&(worker, _)| worker);
        sources.iter().for_each(|source| self.readers.entry(source.clone()).or_insert((worker, 0)).1 += 1);
        self.load[worker] += 1;
        shares[worker] += 1;
        Home { worker, sources }
    }

    pub fn leave(&mut self, Home { worker, sources }: Home) {
        self.load[worker] -= 1;
        for source in sources {
            match self.readers.get_mut(&source) {
                Some((_, queries @ 2..)) => *queries -= 1,
                _ => drop(self.readers.remove(&source)),
            }
        }
    }
}
