//! Reads partitions, each through a queue of its own. The client belongs to no group.
//!
//! librdkafka names every partition in every fetch, many times a second. So a reader with many inputs hands the idle
//! ones down to clients whose fetches wait longer. A record ends such a wait at once, and brings its input back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_types::Offset;

use super::KafkaSettings;
use super::admin::Admin;
use super::failure::{explain, find_partition, is_unknown_topic};
use super::native::{Client, Code, Failure, Fetcher, Notice, Outcome, Topic};
use super::settings::Role;
use crate::inputs::Inputs;
use crate::{Batch, Error, Fetched, InputId, Reader, Result, TopicIdentity, TopicPartition, Waker, check_topic_name};

const MANY_INPUTS: usize = 64;
const IDLE_AFTER: Duration = Duration::from_secs(2);
/// Of each further client. A handover takes up to two waits of the next, which would be too long for the first client.
const LONGER_WAITS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(10)];
/// Bounds the time that [`Reader::tend`] takes.
const HANDED_OVER_AT_ONCE: usize = 1000;

pub(super) struct KafkaReader {
    inputs: Inputs<Input>,
    client: Client,
    /// One for each of [`LONGER_WAITS`], once there are many inputs.
    idle_clients: Vec<Client>,
    /// As `client` has heard of them, or soon will.
    topics: BTreeMap<String, TopicIdentity>,
    admin: Arc<Admin>,
    settings: KafkaSettings,
    waker: Waker,
}

struct Input {
    fetcher: Fetcher,
    /// How many clients it has been handed down.
    idleness: usize,
    /// From then on it may be handed down.
    idle_from: Instant,
    /// That of the next client, which may be in the middle of a long wait. So both fetch until it has had an answer.
    handover: Option<Fetcher>,
    /// Keeps the first client from forgetting the topic's leaders while the input is idle.
    _topic: Topic,
    waker: Waker,
    position: Offset,
    /// Where the broker last said that nothing readable follows.
    end: Option<Offset>,
    /// Until the broker has answered, what the client remembers of this partition may be from an earlier fetcher.
    answered: bool,
    watermark: Option<Offset>,
    failure: Option<Failure>,
}

fn client_that_waits(wait: Duration, settings: &KafkaSettings) -> Result<Client> {
    let mut config = settings.config(Role::Reader)?;
    config.native.set("fetch.wait.max.ms", wait.as_millis().to_string()).set("fetch.min.bytes", "1");
    Client::consumer(&config)
}

impl KafkaReader {
    pub fn new(settings: &KafkaSettings, admin: &Arc<Admin>, waker: Waker) -> Result<KafkaReader> {
        Ok(KafkaReader::on(Client::consumer(&settings.config(Role::Reader)?)?, settings, admin, waker))
    }

    /// With one input, nothing waits behind a long fetch.
    pub fn for_one_input(settings: &KafkaSettings, admin: &Arc<Admin>, waker: Waker) -> Result<KafkaReader> {
        Ok(KafkaReader::on(client_that_waits(LONGER_WAITS[0], settings)?, settings, admin, waker))
    }

    fn on(client: Client, settings: &KafkaSettings, admin: &Arc<Admin>, waker: Waker) -> KafkaReader {
        let (topics, admin, settings) = (BTreeMap::new(), admin.clone(), settings.clone());
        KafkaReader { inputs: Inputs::new(), client, idle_clients: Vec::new(), topics, admin, settings, waker }
    }

    /// A question through `client` would wait behind its fetch, so that is left to find a topic's leaders by itself. It does
    /// so at once only if it is connected and has not known the topic as something else.
    fn find_partition(&mut self, at: &TopicPartition) -> Result<Topic> {
        check_topic_name(&at.topic).map_err(|_| Error::UnknownTopic(at.topic.clone()))?;
        let recent = self.admin.recent_topics.lock().get(&at.topic).filter(|it| at.partition.0 < it.partitions);
        let identity = match recent.filter(|_| self.inputs.count() >= MANY_INPUTS) {
            None => self.admin.identify_topics(&[&at.topic])?.pop().flatten(),
            recent => recent,
        };
        let identity = identity.ok_or_else(|| Error::UnknownTopic(at.topic.clone()))?;
        let has_changed = self.topics.get(&at.topic).is_some_and(|known| *known != identity);
        let topic = match has_changed || self.inputs.count() == 0 || at.partition.0 >= identity.partitions {
            true => find_partition(&self.client, at)?,
            false => self
                .client
                .topic(&at.topic)
                .map_err(|failure| explain(&self.client, format_args!("read {at}"), failure))?,
        };
        self.topics.insert(at.topic.clone(), identity);
        Ok(topic)
    }
}

fn start(client: &Client, at: &TopicPartition, from: Offset, waker: &Waker) -> Outcome<Fetcher> {
    Fetcher::start(client.topic(&at.topic)?, at, from, waker.clone())
}

impl Input {
    fn fill(&mut self, batch: &mut Batch) {
        let notices = self.fetcher.drain_into(batch);
        self.answered |= !batch.is_empty() || !notices.is_empty();
        if let Some((last, _)) = batch.iter().next_back() {
            self.position = last.next();
        }
        for notice in notices {
            match notice {
                Notice::End(offset) => (self.end, self.position) = (Some(offset), self.position.max(offset)),
                Notice::Failed(failure) => self.failure = Some(failure),
            }
        }
        if self.failure.is_none()
            && let Some(past_markers) = self.fetcher.position().filter(|&offset| offset > self.position)
        {
            (self.position, self.answered) = (past_markers, true);
        }
        if self.answered {
            self.watermark = self.fetcher.last_known_end();
        }
    }

    /// The end is announced only after a fetch has waited in vain, and under steady traffic none does. The watermark
    /// that came with the last records tells sooner.
    fn is_caught_up(&self) -> bool {
        self.end == Some(self.position) || (self.answered && self.watermark.is_some_and(|end| self.position >= end))
    }

    fn note_progress(&mut self, at: &TopicPartition, client: &Client) {
        (self.idle_from, self.handover) = (Instant::now() + IDLE_AFTER, None);
        if std::mem::take(&mut self.idleness) > 0 {
            (self.end, self.answered) = (self.is_caught_up().then_some(self.position), false);
            match start(client, at, self.position, &self.waker) {
                Ok(fetcher) => self.fetcher = fetcher,
                Err(failure) => self.failure = Some(failure),
            }
        }
    }

    /// True if it has taken a step towards the next of `idle_clients`.
    fn tend(&mut self, at: &TopicPartition, idle_clients: &[Client], now: Instant) -> bool {
        let Some(mut fetcher) = self.handover.take() else {
            let is_idle = now >= self.idle_from && self.is_caught_up() && self.failure.is_none();
            let Some(client) = idle_clients.get(self.idleness).filter(|_| is_idle) else { return false };
            self.handover = start(client, at, self.position, &self.waker).ok();
            return true;
        };
        let mut batch = Batch::default();
        match fetcher.drain_into(&mut batch)[..] {
            [] if batch.is_empty() => self.handover = Some(fetcher),
            [Notice::End(end)] if batch.is_empty() && end == self.position => {
                (self.fetcher, self.idleness, self.end) = (fetcher, self.idleness + 1, Some(end));
            }
            _ => self.idle_from = now + IDLE_AFTER,
        }
        self.handover.is_none()
    }
}

impl Reader for KafkaReader {
    fn open_input_waking(&mut self, at: &TopicPartition, from: Offset, waker: Option<Waker>) -> Result<InputId> {
        let topic = self.find_partition(at)?;
        let (client, waker) = (&self.client, waker.unwrap_or_else(|| self.waker.clone()));
        self.inputs.open(at, || {
            // librdkafka gives negative offsets meanings, such as "the end".
            if from < Offset(0) {
                return Err(Error::OffsetOutOfRange { partition: at.clone(), offset: from });
            }
            let failed = |failure| explain(client, format_args!("read {at}"), failure);
            Ok(Input {
                _topic: topic,
                fetcher: start(client, at, from, &waker).map_err(failed)?,
                idleness: 0,
                idle_from: Instant::now(),
                handover: None,
                waker,
                position: from,
                end: None,
                answered: false,
                watermark: None,
                failure: None,
            })
        })
    }

    fn close_input(&mut self, input: InputId) -> Result<()> {
        self.inputs.close(input);
        Ok(())
    }

    fn known_end(&mut self, input: InputId) -> Option<Offset> {
        let (_, input) = self.inputs.get(input).ok()?;
        input.watermark.max(input.answered.then(|| input.fetcher.last_known_end()).flatten())
    }

    fn tend(&mut self) {
        // Their reports of connections would pile up.
        self.idle_clients.iter().chain([&self.client]).for_each(|client| client.serve(Duration::ZERO));
        if self.inputs.count() >= MANY_INPUTS && self.idle_clients.is_empty() {
            let clients = LONGER_WAITS.iter().map(|&wait| client_that_waits(wait, &self.settings));
            self.idle_clients = clients.map_while(Result::ok).collect();
        }
        let (clients, now) = (&self.idle_clients, Instant::now());
        let steps = self.inputs.iter_mut().map(|(at, input)| input.tend(at, clients, now));
        steps.filter(|&has_moved| has_moved).take(HANDED_OVER_AT_ONCE).for_each(drop);
    }

    fn fetch(&mut self, input: InputId, batch: &mut Batch) -> Result<Fetched> {
        batch.clear();
        self.client.serve(Duration::ZERO);
        let (at, input) = self.inputs.get(input)?;
        if input.failure.is_none() {
            let before = input.position;
            input.fill(batch);
            if input.position > before {
                input.note_progress(at, &self.client);
            }
        }
        match &input.failure {
            None => Ok(Fetched { position: input.position, caught_up: input.is_caught_up() }),
            // The records before a failure are good.
            Some(_) if !batch.is_empty() => Ok(Fetched { position: input.position, caught_up: false }),
            Some(failure) => Err(match failure.code {
                Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => {
                    Error::OffsetOutOfRange { partition: at.clone(), offset: input.position }
                }
                code if is_unknown_topic(code) => Error::UnknownTopic(at.topic.clone()),
                _ => explain(&self.client, format_args!("read {at}"), failure.clone()),
            }),
        }
    }
}
