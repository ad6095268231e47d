//! This server's place among those of its service, and which of them each partition goes to.

use freshet_log::{partition_for, team_of};
use freshet_types::PartitionId;
use parking_lot::RwLock;

pub struct Node {
    id: RwLock<String>,
    servers: RwLock<Vec<String>>,
}

impl Node {
    /// `id` tells this server's group members from those of others. It survives a restart.
    pub fn new(id: impl Into<String>) -> Node {
        Node { id: RwLock::new(id.into()), servers: RwLock::default() }
    }

    pub fn id(&self) -> String {
        self.id.read().clone()
    }

    /// For a server whose id another has too. Each query takes the new one when it next joins its group.
    pub fn rename(&self, id: String) {
        *self.id.write() = id;
    }

    /// The ids of the servers that are alive.
    pub fn set_servers(&self, ids: Vec<String>) {
        *self.servers.write() = ids;
    }

    /// How many servers would have to be lost, each the owner in its turn, for this one to own `partition`.
    pub(crate) fn place_in_line(&self, query: &str, partition: PartitionId, partitions: u32) -> Option<usize> {
        let mut instance_ids: Vec<_> = self.servers.read().iter().map(|server| instance_id(query, server)).collect();
        instance_ids.sort();
        let (own, count) = (instance_id(query, &self.id()), instance_ids.len());
        (0..count).position(|_| instance_ids.remove(team_of(partition, partitions, instance_ids.len())) == own)
    }
}

/// A server's id in the group of a query. The first in order get any odd partitions, so each query has its own order.
pub(crate) fn instance_id(query: &str, server: &str) -> String {
    let rank = partition_for(format!("{query}{server}").as_bytes(), 1 << 16).0;
    format!("{query}-{rank:04x}-{server}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(servers: &[&str], partition: u32, partitions: u32) -> Vec<Option<usize>> {
        let place = |id: &&str| {
            let node = Node::new(*id);
            node.set_servers(servers.iter().map(|id| id.to_string()).collect());
            node.place_in_line("query", PartitionId(partition), partitions)
        };
        servers.iter().map(place).collect()
    }

    #[test]
    fn the_first_standby_is_the_owner_once_the_owner_is_gone() {
        let servers = ["a", "b", "c", "d"];
        for partitions in 1..12 {
            for partition in 0..partitions {
                let before = places(&servers, partition, partitions);
                let server_at = |place| servers[before.iter().position(|&found| found == Some(place)).unwrap()];
                let rest: Vec<_> = servers.into_iter().filter(|&server| server != server_at(0)).collect();
                let after = places(&rest, partition, partitions);
                assert_eq!(rest[after.iter().position(|&place| place == Some(0)).unwrap()], server_at(1));
            }
        }
    }
}
