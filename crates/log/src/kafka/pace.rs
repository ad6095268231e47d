//! What a member may cost. It does not fetch while its inputs are idle, takes turns with others when many are behind, and
//! closes its clients while it is idle if there are many.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::KafkaSettings;
use super::admission::{Admission, Backlog, TURN, Ticket};
use super::dormant::Dormant;
use super::lookout::{Lookout, Watch};
use super::reader::KafkaReader;
use super::writer::KafkaWriter;
use crate::{Result, Waker};

const IDLE_AFTER: Duration = Duration::from_secs(3);
/// A reader then looks for itself, so that a fault of the lookout's client can only delay it.
const LONGEST_DOZE: Duration = Duration::from_secs(300);
const PLACES_FOR_EACH_CORE: usize = 8;
/// Connecting delays the first record, and an idle member's seven threads cost little while there are few of them.
const CONNECTED_FOR_EACH_CORE: usize = 8;
/// With this many times as many, their memory counts for more than the cost of connecting often.
const CROWD: usize = 8;

/// What the members of one process share.
pub(super) struct Pacing {
    admission: Arc<Admission>,
    lookout: Arc<Lookout>,
    /// Each member that is connected holds a clone.
    connections: Arc<()>,
    many_connected: usize,
}

pub(super) struct Pace {
    shared: Arc<Pacing>,
    waker: Waker,
    mode: Mode,
    last_news: Instant,
    connection: Option<Arc<()>>,
    /// How long it is idle before it disconnects. That grows when it is soon needed again.
    patience: Duration,
}

enum Mode {
    /// Its inputs are new.
    Unstarted,
    Waiting(Ticket),
    /// It has been behind since `since`, and keeps its place until it has caught up.
    Fetching {
        since: Instant,
        place: Option<Ticket>,
    },
    /// With a watch for each input, in their order.
    Dozing {
        since: Instant,
        watches: Vec<Watch>,
    },
}

impl Pacing {
    pub fn new(settings: &KafkaSettings) -> Pacing {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Pacing {
            admission: Admission::new(PLACES_FOR_EACH_CORE * cores),
            lookout: Lookout::new(settings),
            connections: Arc::default(),
            many_connected: CONNECTED_FOR_EACH_CORE * cores,
        }
    }

    fn connected(&self) -> usize {
        Arc::strong_count(&self.connections) - 1
    }
}

impl Pace {
    pub fn new(shared: Arc<Pacing>, waker: Waker) -> Pace {
        let connection = Some(shared.connections.clone());
        Pace { shared, waker, mode: Mode::Unstarted, last_news: Instant::now(), connection, patience: IDLE_AFTER }
    }

    pub fn note_news(&mut self) {
        self.last_news = Instant::now();
    }

    /// Call it when an input has been opened or closed.
    pub fn note_other_inputs(&mut self, reader: &mut KafkaReader) -> Result<()> {
        self.note_news();
        match self.mode {
            _ if reader.inputs.iter().next().is_none() => self.mode = Mode::Unstarted,
            Mode::Fetching { .. } => reader.start_fetching()?,
            Mode::Dozing { .. } => self.wait(Backlog::Fresh, reader),
            Mode::Unstarted | Mode::Waiting(_) => {}
        }
        Ok(())
    }

    /// Starts or stops the reader's fetching, and closes or opens both clients, as is due.
    pub fn adjust(&mut self, reader: &mut KafkaReader, writer: &mut Dormant<KafkaWriter>) -> Result<()> {
        let now = Instant::now();
        match &mut self.mode {
            Mode::Unstarted => self.wait(Backlog::Fresh, reader),
            Mode::Fetching { since, place } if reader.is_caught_up() => {
                (*since, *place) = (now, None);
                if now > self.last_news + IDLE_AFTER {
                    self.doze(reader, now);
                }
            }
            Mode::Fetching { since, .. } if now > *since + TURN && self.shared.admission.has_waiters() => {
                self.wait(Backlog::Old, reader)
            }
            _ => {}
        }
        if let Mode::Dozing { since, watches } = &self.mode {
            let stirred = watches.iter().position(Watch::has_news);
            if stirred.is_some() || now > *since + LONGEST_DOZE {
                reader.first_to_start = stirred.unwrap_or(0);
                self.wait(Backlog::Fresh, reader);
            } else if now > self.last_news + self.patience
                || self.shared.connected() > CROWD * self.shared.many_connected
            {
                self.disconnect(reader, writer);
            }
        }
        match std::mem::replace(&mut self.mode, Mode::Unstarted) {
            Mode::Waiting(ticket) if ticket.is_admitted(now) && self.connect(reader, writer, now) => {
                // A failure leaves it unstarted, so that the next call meets it too.
                reader.start_fetching()?;
                self.mode = Mode::Fetching { since: now, place: Some(ticket) };
            }
            unchanged => self.mode = unchanged,
        }
        Ok(())
    }

    fn wait(&mut self, backlog: Backlog, reader: &mut KafkaReader) {
        reader.stop_fetching();
        // Until each has answered again, a join must not take one of its inputs for idle.
        reader.forget_ends();
        self.mode = Mode::Waiting(self.shared.admission.apply(backlog, self.waker.clone()));
    }

    /// A writer may have connected by itself meanwhile, to write what the clock has made due.
    fn disconnect(&mut self, reader: &mut KafkaReader, writer: &mut Dormant<KafkaWriter>) {
        let are_many = self.shared.connected() > self.shared.many_connected;
        if (are_many || self.connection.is_none())
            && let Some(successor) = writer.awake().and_then(|writer| writer.successor())
        {
            (*writer, self.connection) = (Dormant::asleep(successor), None);
            reader.disconnect();
        }
    }

    /// False while a client is still connecting.
    fn connect(&mut self, reader: &mut KafkaReader, writer: &mut Dormant<KafkaWriter>, now: Instant) -> bool {
        if self.connection.is_none() {
            self.connection = Some(self.shared.connections.clone());
            let idle_for = now - self.last_news;
            self.patience = if idle_for < LONGEST_DOZE { (self.patience * 4).min(LONGEST_DOZE) } else { IDLE_AFTER };
        }
        reader.client.wake(&self.waker) & writer.wake(&self.waker)
    }

    fn doze(&mut self, reader: &mut KafkaReader, now: Instant) {
        let watch = |(at, position)| self.shared.lookout.watch(at, position, &self.waker);
        let watches: Option<Vec<_>> = reader.positions().map(watch).collect();
        match watches {
            Some(watches) => {
                reader.stop_fetching();
                self.mode = Mode::Dozing { since: now, watches };
            }
            None => self.last_news = now,
        }
    }
}
