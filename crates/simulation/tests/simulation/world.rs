//! Servers, Kafka and the clock, on one thread. Each step gives one job of one server a turn.
//!
//! A call that is slow runs the world from inside itself, so no lock here is held across a step.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::Log;
use freshet_runtime::{Clock, QuerySpec};
use freshet_simulation::{Kafka, PerfectNetwork};
use freshet_state::Database;
use freshet_types::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use rand::Rng;
use rand::rngs::StdRng;

use crate::faults::Weather;
use crate::server::{Disk, Server};
use crate::statements::Statements;

const TURN: Duration = Duration::from_micros(200);

pub struct World {
    pub clock: Clock,
    pub kafka: Kafka,
    /// The test's own connection.
    pub log: Box<dyn Log>,
    pub queries: Vec<QuerySpec>,
    pub weather: Mutex<Weather>,
    pub slots: Vec<Mutex<Slot>>,
    statements: Mutex<Statements>,
    random: Mutex<StdRng>,
    /// With the number of events so far, which is the second part of each key.
    agenda: Mutex<(Agenda, usize)>,
}

type Agenda = BTreeMap<(Instant, usize), Event>;
type Event = Box<dyn FnOnce(&Arc<World>) + Send>;

/// A machine.
pub struct Slot {
    pub disk: Disk,
    pub server: Option<Arc<Server>>,
    /// It loses its state before the next start, and with `true` its id too.
    pub wipe: Option<bool>,
}

impl World {
    pub fn new(
        mut random: StdRng,
        machines: usize,
        plan: impl FnOnce(&dyn Log, &mut StdRng) -> Vec<QuerySpec>,
    ) -> Arc<World> {
        let clock = Clock::simulated(Timestamp(1_700_000_000_000));
        let kafka = Kafka::new({
            let clock = clock.clone();
            move || clock.now()
        });
        let log = Box::new(kafka.connect(Arc::new(PerfectNetwork)));
        let slot = |number| {
            let disk = Disk { node: format!("n{number}"), state: Database::in_memory().unwrap() };
            Mutex::new(Slot { disk, server: None, wipe: None })
        };
        let (queries, slots) = (plan(&*log, &mut random), (0..machines).map(slot).collect());
        let (weather, statements, agenda) = Default::default();
        Arc::new(World { clock, kafka, log, queries, weather, slots, statements, random: random.into(), agenda })
    }

    /// Starts so many servers, and creates the internal topics.
    pub fn start(self: &Arc<Self>, servers: usize) {
        (0..servers).for_each(|slot| self.start_server(slot));
        let runtime = &self.servers()[0].runtime;
        let (changed, old) = self.statements().change.map(|(position, old, _)| (&self.queries[position], old)).unzip();
        let of_queries =
            self.queries.iter().chain(&old).flat_map(|it| runtime.internal_topics(&it.name, &it.plan).unwrap());
        of_queries
            .chain(changed.and_then(|it| runtime.staging_topic(&it.name, &it.plan)))
            .chain(runtime.service_topics())
            .for_each(|topic| self.log.create_topic(&topic).unwrap());
    }

    pub fn random(&self) -> MutexGuard<'_, StdRng> {
        self.random.lock()
    }

    /// As likely below a tenth of `longest` as above.
    pub fn some_time(&self, longest: Duration) -> Duration {
        longest.mul_f64(0.01f64.powf(self.random().random()))
    }

    pub fn after(&self, delay: Duration, event: impl FnOnce(&Arc<World>) + Send + 'static) {
        let (events, count) = &mut *self.agenda.lock();
        *count += 1;
        events.insert((self.clock.now() + delay, *count), Box::new(event));
    }

    pub fn statements(&self) -> Statements {
        self.statements.lock().clone()
    }

    pub fn create_queries(&self, count: usize) {
        self.state(|statements| statements.created = count);
    }

    /// Each server hears of it in its own time.
    pub fn state(&self, statement: impl FnOnce(&mut Statements)) {
        statement(&mut self.statements.lock());
        for slot in 0..self.slots.len() {
            self.after(self.some_time(Duration::from_secs(1)), move |world| world.tell_of_statements(slot));
        }
    }

    fn tell_of_statements(&self, slot: usize) {
        match self.server(slot) {
            Some(server) if server.health().calls > 0 => self.after(TURN * 500, move |it| it.tell_of_statements(slot)),
            Some(server) => self.without_faults(&server, || server.follow_statements(self)),
            None => {}
        }
    }

    /// For the work of the engine, which is not simulated.
    fn without_faults(&self, server: &Server, work: impl FnOnce()) {
        let (weather, health) =
            (std::mem::take(&mut *self.weather.lock()), std::mem::take(&mut *server.connection.health.lock()));
        server.connection.health.lock().is_shutting_down = health.is_shutting_down;
        work();
        (*self.weather.lock(), *server.connection.health.lock()) = (weather, health);
    }

    pub fn server(&self, slot: usize) -> Option<Arc<Server>> {
        self.slots[slot].lock().server.clone()
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        (0..self.slots.len()).filter_map(|slot| self.server(slot)).collect()
    }

    pub fn start_server(self: &Arc<Self>, number: usize) {
        let run = self.random().random::<u32>();
        let workers = self.random().random_range(1..=2);
        let mut slot = self.slots[number].lock();
        if let Some(loses_id) = slot.wipe.take() {
            slot.disk.state.simulate_full_disk(false);
            slot.disk.state.remove_owners(|_| true).unwrap();
            slot.disk.node = if loses_id { format!("n{run:x}") } else { slot.disk.node.clone() };
        }
        let server = Arc::new(Server::start(self, number, slot.disk.clone(), &format!("{run:x}"), workers));
        slot.server = Some(server.clone());
        drop(slot);
        self.without_faults(&server, || server.follow_statements(self));
    }

    pub fn run_for(self: &Arc<Self>, duration: Duration) {
        let until = self.clock.now() + duration;
        while self.clock.now() < until {
            let due =
                self.agenda.lock().0.first_entry().filter(|it| it.key().0 <= self.clock.now()).map(|it| it.remove());
            if let Some(event) = due {
                event(self);
                continue;
            }
            let kafkas_alarm = self.kafka.next_alarm();
            let mut servers = self.servers();
            servers.retain(|server| !self.has_ended(server) && server.health().pauses == 0 && !server.health().is_dead);
            let first = self.random().random_range(0..servers.len().max(1));
            servers.rotate_left(first);
            if servers.iter().any(|server| self.step(server)) {
                self.clock.advance(TURN);
                continue;
            }
            let own_alarm = self.agenda.lock().0.keys().next().map(|&(at, _)| at);
            let alarms = servers.iter().map(|server| server.runtime.next_alarm()).chain([kafkas_alarm, own_alarm]);
            let next = alarms.flatten().fold(until, Instant::min);
            self.clock.advance(next.saturating_duration_since(self.clock.now()).max(TURN));
        }
    }

    fn step(&self, server: &Server) -> bool {
        server.runtime.step(|ready| self.random().random_range(0..ready))
    }

    /// Removes a server that is dead or has stopped its queries, once it is in no call. It starts again later.
    fn has_ended(&self, server: &Server) -> bool {
        let (health, slot) = (server.health(), server.connection.slot);
        let has_stopped = || health.is_shutting_down && server.queries.lock().iter().all(|query| query.has_stopped());
        if health.calls > 0 || !(health.is_dead || has_stopped()) {
            return false;
        }
        self.slots[slot].lock().server = None;
        if !health.is_dead {
            server.runtime.shut_down();
        }
        server.connection.health.lock().is_dead = true;
        self.after(self.some_time(Duration::from_secs(20)), move |world| world.start_server(slot));
        true
    }
}
