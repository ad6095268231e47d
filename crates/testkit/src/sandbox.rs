//! A fresh engine for one run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_engine::{Engine, ErrorKind, Extent, Partitions, Reply};
use freshet_log::{Batch, NewTopic, Record, partition_for};
use freshet_plan::{Origin, Source};
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::{Literal, Query, Statement};
use freshet_types::{Offset, PartitionId};

use crate::Inputs;
use crate::http::{Pending, Served};
use crate::responses::{Response, RowOrder};

const DEFAULT_PARTITIONS: u32 = 4;

pub(crate) struct Sandbox {
    pub engine: Engine,
    pub inputs: Inputs,
    /// Topics that the test reads. Like input topics, they exist unless their statement gives `PARTITIONS`.
    pub named_topics: Vec<String>,
    /// What has come through HTTP.
    pub responses: Vec<(Response, RowOrder)>,
    served: Option<Served>,
    session: Session,
    /// Every source that has existed, dropped ones too, in order of creation.
    sources: Vec<Arc<Source>>,
}

/// Why a step of a run did not succeed.
pub(crate) enum Fault {
    /// The statement is invalid.
    Refused {
        status: u16,
        message: String,
    },
    /// A query started, and then failed on an input.
    QueryFailed(String),
    Assertion(String),
    Other(String),
}

impl From<freshet_engine::Error> for Fault {
    fn from(error: freshet_engine::Error) -> Fault {
        if error.kind == ErrorKind::Invalid {
            Fault::Refused { status: 400, message: error.message }
        } else {
            Fault::Other(error.message)
        }
    }
}

impl From<freshet_log::Error> for Fault {
    fn from(error: freshet_log::Error) -> Fault {
        Fault::Other(error.to_string())
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Fault {
        Fault::Other(message)
    }
}

impl Fault {
    pub fn into_message(self) -> String {
        match self {
            Fault::Refused { message, .. } => format!("a statement was refused: {message}"),
            Fault::QueryFailed(message) => format!("a query failed: {message}"),
            Fault::Assertion(message) | Fault::Other(message) => message,
        }
    }
}

impl Sandbox {
    /// Queries begin at `start`, `earliest` or `latest`, and nothing is coalesced, whatever `properties` say.
    pub fn new(properties: BTreeMap<String, String>, start: &str, inputs: Inputs) -> Result<Sandbox, Fault> {
        let fixed = [
            ("auto.offset.reset", start),
            ("commit.interval.ms", "0"),
            ("cache.max.bytes.buffering", "0"),
            ("num.stream.threads", "1"),
        ];
        let fixed = fixed.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let (settings, _) = Settings::load(properties.into_iter().chain(fixed)).map_err(|error| error.message)?;
        let partitions = if inputs == Inputs::SpreadByKey { Partitions::All } else { Partitions::FirstOnly };
        Ok(Sandbox {
            engine: Engine::in_memory(settings, partitions)?,
            inputs,
            session: Session::default(),
            sources: Vec::new(),
            named_topics: Vec::new(),
            responses: Vec::new(),
            served: None,
        })
    }

    /// From now on, statements go through the server's routes.
    pub fn serve(&mut self) -> Result<(), Fault> {
        self.served =
            Some(Served::start(self.engine.clone()).map_err(|error| format!("cannot start a server: {error}"))?);
        Ok(())
    }

    /// `None` unless `text` is a `SELECT`.
    pub fn parse_query(&self, text: &str) -> Option<Box<Query>> {
        if let Statement::Query(query) = self.parse(text)? { Some(query) } else { None }
    }

    pub fn open_query(&self, text: &str, accept: &str) -> Result<Pending, Fault> {
        let served = self.served.as_ref().ok_or("a test with a query needs `responses`".to_owned())?;
        served.post("/query", accept, text, &self.session)
    }

    fn parse(&self, text: &str) -> Option<Statement> {
        freshet_sql::parse_statement(&freshet_sql::substitute(text, &self.session.variables).ok()?).ok()
    }

    fn send(&mut self, text: &str) -> Result<(), Fault> {
        // A server forgets these with their request, so its clients keep them.
        let is_for_session = matches!(
            self.parse(text),
            Some(
                Statement::Set { .. } | Statement::Unset { .. } | Statement::Define { .. } | Statement::Undefine { .. }
            )
        );
        match self.served.as_ref().filter(|_| !is_for_session) {
            Some(served) => {
                let entities = served.post("/ksql", "application/json", text, &self.session)?.elements()?;
                self.responses.extend(entities.into_iter().map(|entity| (Response::Admin(entity), RowOrder::AsListed)));
            }
            None => drop(self.engine.execute(text, &mut self.session).map_err(|failure| failure.error)?),
        }
        Ok(())
    }

    pub fn create_topic(&self, name: &str, partitions: Option<u32>) -> Result<(), Fault> {
        match self.engine.log().create_topic(&NewTopic::new(name, partitions.unwrap_or(DEFAULT_PARTITIONS))) {
            // A name that is not valid is for the statement that uses it to refuse.
            Ok(()) | Err(freshet_log::Error::TopicExists(_) | freshet_log::Error::InvalidTopic { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Runs each statement of `script`, and all the processing that it causes.
    pub fn execute(&mut self, script: &str) -> Result<(), Fault> {
        for span in freshet_sql::split(script) {
            let text = &script[span.range()];
            if let Some(topic) = self.topic_taken_for_granted(text) {
                self.create_topic(&topic, None)?;
            }
            self.send(text)?;
            let catalog = self.engine.catalog();
            let new: Vec<_> = catalog.sources().filter(|source| !self.sources.contains(source)).cloned().collect();
            self.sources.retain(|known| new.iter().all(|source| source.name != known.name));
            self.sources.extend(new);
            self.settle()?;
        }
        Ok(())
    }

    /// The topic of a `CREATE` that expects it to exist.
    fn topic_taken_for_granted(&self, text: &str) -> Option<String> {
        let (properties, derived) = match self.parse(text)? {
            Statement::CreateSource(create) => (create.properties, None),
            Statement::CreateAs(create) => (create.properties, Some(create.name.name)),
            _ => return None,
        };
        let property = |name: &str| properties.iter().find(|property| property.name.name.eq_ignore_ascii_case(name));
        let topic = match property("KAFKA_TOPIC").map(|property| &property.value) {
            Some(Literal::String(topic)) => topic.clone(),
            _ => derived.clone()?,
        };
        (property("PARTITIONS").is_none() && (derived.is_none() || self.named_topics.contains(&topic))).then_some(topic)
    }

    /// `plain_key` is the record's key without its window.
    pub fn write(&self, topic: &str, record: Record, plain_key: Option<&[u8]>) -> Result<(), Fault> {
        let (log, key) = (self.engine.log(), plain_key.filter(|_| self.inputs == Inputs::SpreadByKey));
        let count = log.partition_count(topic)?;
        log.append(topic, &[(key.map_or(PartitionId(0), |key| partition_for(key, count)), record)])?;
        self.settle()
    }

    fn settle(&self) -> Result<(), Fault> {
        self.engine.wait_until_idle();
        let executed =
            self.engine.execute("SHOW QUERIES;", &mut Session::default()).map_err(|failure| failure.error)?;
        let Some(Reply::Queries { queries, .. }) = executed.first().map(|executed| &executed.reply) else {
            return Ok(());
        };
        match queries.iter().find_map(|query| query.activity.failures.first()) {
            Some(failure) if failure.message.starts_with("internal error") => {
                Err(Fault::Other(failure.message.clone()))
            }
            Some(failure) => Err(Fault::QueryFailed(failure.message.clone())),
            None => Ok(()),
        }
    }

    pub fn read(&self, topic: &str) -> Result<Batch, Fault> {
        let mut reader = self.engine.records().read_topic(topic, Extent::UpToNow).map_err(|error| error.message)?;
        let mut records = Batch::default();
        while reader.read(Duration::ZERO, |record| records.push(Offset(records.len() as i64), &record))? {}
        Ok(records)
    }

    /// The source that says how the records of `topic` are written: the query's that fills it, or else the first.
    pub fn source_of(&self, topic: &str) -> Result<&Source, Fault> {
        let on_topic = || self.sources.iter().filter(|source| source.topic == topic);
        let source = on_topic().find(|source| source.origin == Origin::Derived).or_else(|| on_topic().next());
        Ok(source.ok_or_else(|| format!("no stream or table uses the topic {topic}"))?)
    }
}
