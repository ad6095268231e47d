//! One run of one server: a real runtime, and its connection to the simulated Kafka.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use freshet_formats::Formats;
use freshet_runtime::{Node, Partitions, RunningQuery, Runtime, Services};
use freshet_simulation::{Delivery, Fate, Network, Request};
use freshet_state::Database;
use parking_lot::Mutex;
use rand::Rng;

use crate::world::World;

pub const PREFIX: &str = "_service_";

/// What survives a crash.
#[derive(Clone)]
pub struct Disk {
    pub node: String,
    pub state: Database,
}

pub struct Server {
    pub queries: Mutex<Vec<RunningQuery>>,
    pub runtime: Runtime,
    pub connection: Arc<Connection>,
}

pub struct Connection {
    world: Weak<World>,
    pub slot: usize,
    pub health: Mutex<Health>,
}

#[derive(Clone, Copy, Default)]
pub struct Health {
    /// It may be in the middle of a turn, but nothing that it sends arrives.
    pub is_dead: bool,
    pub is_shutting_down: bool,
    /// How many of its calls are waiting for the simulation to come back to them.
    pub calls: usize,
    /// How many of those hold up the whole process.
    pub pauses: usize,
    pub cut_off_until: Option<Instant>,
    /// Its fetches bring no news, and its other requests work.
    pub lagging_until: Option<Instant>,
}

impl Server {
    pub fn start(world: &Arc<World>, slot: usize, disk: Disk, run: &str, workers: usize) -> Server {
        let connection = Arc::new(Connection { world: Arc::downgrade(world), slot, health: Mutex::default() });
        let services = Services {
            log: Arc::new(world.kafka.connect(connection.clone())),
            state: disk.state,
            formats: Formats::without_registry(),
            node: Node::with_run(disk.node, run),
            partitions: Partitions::All,
        };
        let runtime = Runtime::new(services, workers, PREFIX, world.clock.clone(), None);
        Server { queries: Mutex::default(), runtime, connection }
    }

    pub fn health(&self) -> Health {
        *self.connection.health.lock()
    }

    /// Starts and stops what the statements since the last call have.
    pub fn follow_statements(&self, world: &World) {
        let ((wanted, replacements), queries) = (world.statements().to_run(&world.queries), &mut *self.queries.lock());
        if wanted.is_empty() || self.health().is_shutting_down {
            return;
        }
        self.runtime.set_pipeline(wanted.iter().map(|(spec, _)| (&spec.id, &spec.name[..], &spec.plan)), replacements);
        queries.retain(|query| wanted.iter().any(|(spec, _)| spec.name == query.name()));
        for (spec, paused) in wanted {
            match queries.iter().find(|query| query.name() == spec.name) {
                Some(query) => query.set_paused(paused),
                None => queries.push(self.runtime.start(spec, paused).unwrap()),
            }
        }
    }
}

impl Connection {
    fn is_up(&self, world: &World) -> bool {
        let health = self.health.lock();
        !health.is_dead && health.cut_off_until.is_none_or(|until| until <= world.clock.now())
    }
}

impl Network for Connection {
    fn carry(&self, request: Request) -> Fate {
        let Some(world) = self.world.upgrade().filter(|world| self.is_up(world)) else { return Fate::RequestLost };
        let fate = world.maybe_strike(self, request);
        if self.is_up(&world) { fate } else { Fate::RequestLost }
    }

    fn fetch(&self) -> Delivery {
        let Some(world) = self.world.upgrade().filter(|world| self.is_up(world)) else { return Delivery::Stale };
        if self.health.lock().lagging_until.is_some_and(|until| world.clock.now() < until) {
            return Delivery::Stale;
        }
        match world.random().random_range(0..20) {
            0 => Delivery::Soon,
            few @ 1..10 => Delivery::UpTo(few),
            _ => Delivery::UpTo(1000),
        }
    }

    fn carries_heartbeats(&self) -> bool {
        self.world.upgrade().is_some_and(|world| self.is_up(&world))
    }

    fn marker_delay(&self) -> Duration {
        let Some(world) = self.world.upgrade() else { return Duration::ZERO };
        let longest = if world.random().random_ratio(1, 20) { 300 } else { 3 };
        Duration::from_millis(world.random().random_range(0..longest))
    }
}
