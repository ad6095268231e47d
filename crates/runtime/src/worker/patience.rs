//! How a worker asks a question in the middle of a record, as of the schema registry, without waiting long for it.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use freshet_formats::registry::{Registry, Schema, SchemaId, SchemaName};
use freshet_formats::{FormatError, Formats};
use parking_lot::Mutex;

use crate::pool::{Jobs, Kind};

const LONGEST_WAIT: Duration = Duration::from_millis(100);
const ANSWERS_KEPT: Duration = Duration::from_secs(600);

/// One worker's. Once it has given up, the query at hand must drop its uncommitted work and go to a spare worker, whose
/// patience has no end.
pub(crate) struct Patience {
    /// `None` on a spare worker.
    jobs: Option<Jobs>,
    is_asking: Arc<AtomicBool>,
    has_given_up: AtomicBool,
}

impl Patience {
    pub fn new(jobs: &Jobs, is_spare: bool) -> Arc<Patience> {
        let jobs = (!is_spare && !jobs.clock.is_simulated()).then(|| jobs.clone());
        Arc::new(Patience { jobs, is_asking: Arc::default(), has_given_up: false.into() })
    }

    /// `None` if it gives up. It does so at once while an earlier question is unanswered.
    pub fn ask<T: Send + 'static>(&self, question: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let Some(jobs) = &self.jobs else { return Some(question()) };
        let (answered, answer) = mpsc::channel();
        if !self.is_asking.swap(true, Ordering::AcqRel) {
            let is_asking = self.is_asking.clone();
            jobs.do_later(Kind::Waiting, move || {
                let outcome = crate::error::isolated(|| Ok(question()));
                is_asking.store(false, Ordering::Release);
                // Nobody waits any more if this fails.
                outcome.into_iter().for_each(|outcome| drop(answered.send(outcome)));
            });
        } else {
            drop(answered);
        }
        answer.recv_timeout(LONGEST_WAIT).inspect_err(|_| self.has_given_up.store(true, Ordering::Relaxed)).ok()
    }

    /// Whether it has given up since the last call.
    pub fn take_stall(&self) -> bool {
        self.has_given_up.swap(false, Ordering::Relaxed)
    }

    /// As `formats`, with a registry that is asked through this.
    pub fn formats(self: &Arc<Self>, formats: &Formats, recent: &Arc<RecentAnswers>) -> Formats {
        Formats::new(WorkersRegistry { formats: formats.clone(), patience: self.clone(), recent: recent.clone() })
    }
}

/// What spare workers have learned and the registry's client does not keep, so that a query that comes back from one
/// need not stall again.
#[derive(Default)]
pub(crate) struct RecentAnswers {
    registered: Recent<(String, Schema), SchemaId>,
    referenced: Recent<(String, i32), Option<Schema>>,
}

type Recent<Question, Answer> = Mutex<HashMap<Question, (Answer, Instant)>>;

struct WorkersRegistry {
    formats: Formats,
    patience: Arc<Patience>,
    recent: Arc<RecentAnswers>,
}

impl WorkersRegistry {
    fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&dyn Registry) -> Result<T, FormatError> + Send + 'static,
    ) -> Result<T, FormatError> {
        let formats = self.formats.clone();
        let answer = self.patience.ask(move || question(formats.registry()?));
        answer.unwrap_or_else(|| Err(FormatError::Unavailable("Schema Registry has not answered yet".to_owned())))
    }

    fn ask_unless_recent<Q, A>(
        &self,
        recent: &Recent<Q, A>,
        question: Q,
        ask: fn(&dyn Registry, &Q) -> Result<A, FormatError>,
    ) -> Result<A, FormatError>
    where
        Q: Clone + Eq + std::hash::Hash + Send + 'static,
        A: Clone + Send + 'static,
    {
        let is_spare = self.patience.jobs.is_none();
        let known = recent.lock().get(&question).filter(|(_, at)| !is_spare && at.elapsed() < ANSWERS_KEPT).cloned();
        if let Some((answer, _)) = known {
            return Ok(answer);
        }
        let asked = question.clone();
        let answer = self.ask(move |registry| ask(registry, &asked))?;
        if is_spare {
            let mut recent = recent.lock();
            recent.retain(|_, (_, at)| at.elapsed() < ANSWERS_KEPT);
            recent.insert(question, (answer.clone(), Instant::now()));
        }
        Ok(answer)
    }
}

impl Registry for WorkersRegistry {
    fn schema(&self, id: SchemaId) -> Result<Option<Schema>, FormatError> {
        self.ask(move |registry| registry.schema(id))
    }

    fn schema_of_record(&self, name: SchemaName, subject: &str) -> Result<Option<Schema>, FormatError> {
        let subject = subject.to_owned();
        self.ask(move |registry| registry.schema_of_record(name, &subject))
    }

    fn referenced(&self, subject: &str, version: i32) -> Result<Option<Schema>, FormatError> {
        let question = (subject.to_owned(), version);
        self.ask_unless_recent(&self.recent.referenced, question, |registry, it| registry.referenced(&it.0, it.1))
    }

    fn version(&self, subject: &str, version: Option<i32>) -> Result<Option<(SchemaId, Schema)>, FormatError> {
        let subject = subject.to_owned();
        self.ask(move |registry| registry.version(&subject, version))
    }

    fn register(&self, subject: &str, schema: &Schema, id: Option<SchemaId>) -> Result<SchemaId, FormatError> {
        let question = (subject.to_owned(), schema.clone());
        match id {
            None => self.ask_unless_recent(&self.recent.registered, question, |registry, it| {
                registry.register(&it.0, &it.1, None)
            }),
            Some(_) => self.ask(move |registry| registry.register(&question.0, &question.1, id)),
        }
    }

    fn delete_subject(&self, subject: &str) -> Result<(), FormatError> {
        let subject = subject.to_owned();
        self.ask(move |registry| registry.delete_subject(&subject))
    }
}

impl fmt::Debug for WorkersRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.formats.fmt(f)
    }
}
