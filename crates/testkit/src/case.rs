//! A test of statements, input records, and the output records or the replies that they must give.

use std::collections::BTreeMap;
use std::slice::Iter;

use freshet_plan::{Kind, Source};
use freshet_sql::Query;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::catalog_check::Post;
use crate::compare::Decimals;
use crate::record::TestRecord;
use crate::record_bytes::text_of;
use crate::responses::{self, Response, RowOrder};
use crate::sandbox::{Fault, Sandbox};
use crate::topic::Topic;
use crate::{Inputs, NOT_REFUSED, Test};

/// A property of the test runner's, not of the engine's.
const EXACT_DECIMALS: &str = "use.exact.numeric.comparison";
const KSQL_JSON: &str = "application/vnd.ksql.v1+json";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Case {
    statements: Vec<String>,
    #[serde(default)]
    properties: BTreeMap<String, Json>,
    #[serde(default)]
    topics: Vec<Topic>,
    #[serde(default)]
    inputs: Vec<TestRecord>,
    #[serde(default)]
    outputs: Vec<TestRecord>,
    #[serde(default)]
    post: Post,
    #[serde(alias = "expectedError")]
    expected_exception: Option<ExpectedException>,
    #[serde(default)]
    responses: Vec<Response>,
    #[serde(default)]
    input_conditions: InputConditions,
    /// Each query is asked again, for Protobuf.
    #[serde(default)]
    test_pull_with_proto_format: bool,
    /// Its statements go through the server's routes.
    #[serde(skip)]
    pub is_over_http: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InputConditions {
    wait_for_active_push_query: bool,
}

#[derive(Deserialize)]
struct ExpectedException {
    #[serde(rename = "type", default)]
    kind: String,
    status: Option<u16>,
}

impl Test for Case {
    fn run(&self, inputs: Inputs) -> Result<(), String> {
        let expects_query_failure = self.expected_exception.is_some() && !self.expects_refusal();
        match self.play(inputs) {
            Err(Fault::Refused { status, message }) if self.expects_refusal() => {
                match self.expected_exception.as_ref().and_then(|expected| expected.status) {
                    Some(wanted) if wanted != status => {
                        Err(format!("expected status {wanted}, found {status}: {message}"))
                    }
                    _ => Ok(()),
                }
            }
            Err(Fault::QueryFailed(_)) if expects_query_failure => Ok(()),
            Err(fault) => Err(fault.into_message()),
            Ok(()) if self.expects_refusal() => Err(NOT_REFUSED.to_owned()),
            Ok(()) if expects_query_failure => Err("expected a query to fail, but none did".to_owned()),
            Ok(()) => Ok(()),
        }
    }

    fn expects_refusal(&self) -> bool {
        self.expected_exception.as_ref().is_some_and(|expected| !expected.kind.ends_with("StreamsException"))
    }
}

impl Case {
    fn play(&self, inputs: Inputs) -> Result<(), Fault> {
        let mut properties: BTreeMap<_, _> =
            self.properties.iter().map(|(name, value)| (name.clone(), text_of(value))).collect();
        let is_rough = properties.remove(EXACT_DECIMALS).is_some_and(|exact| exact == "false");
        let decimals = if is_rough { Decimals::Roughly } else { Decimals::ValueAndScale };
        let start = properties.iter().find(|(name, _)| self.is_over_http && name.ends_with("auto.offset.reset"));
        let start = start.map_or("earliest".to_owned(), |(_, start)| start.clone());
        let mut sandbox = Sandbox::new(properties, &start, inputs)?;
        if self.is_over_http {
            sandbox.serve()?;
        }
        sandbox.named_topics = self.outputs.iter().map(|output| output.topic.clone()).collect();
        for topic in self.topics.iter().filter(|topic| !topic.is_sized_by(&self.statements)) {
            sandbox.create_topic(&topic.name, topic.partitions)?;
        }
        // Cases count on schemas being numbered in the order in which the statements name their topics.
        let mut unregistered: Vec<&Topic> = self.topics.iter().collect();
        let (mut inputs, mut queries) = (self.inputs.iter(), Vec::new());
        for statement in &self.statements {
            let registry = sandbox.engine.formats().registry().map_err(|error| error.to_string())?;
            for topic in unregistered.extract_if(.., |topic| topic.is_named_in(statement)) {
                topic.register_schemas(registry).map_err(|error| error.to_string())?;
            }
            match sandbox.parse_query(statement).filter(|_| self.is_over_http) {
                Some(query) => {
                    let order = row_order(&query, &sandbox);
                    queries.push((statement, order));
                    self.ask(statement, order, &mut inputs, &mut sandbox)?;
                }
                None => sandbox.execute(statement)?,
            }
        }
        if self.expects_refusal() {
            return Ok(());
        }
        inputs.try_for_each(|input| input.write(&sandbox))?;
        if self.expected_exception.is_some() {
            return Ok(());
        }
        for (statement, order) in queries.into_iter().filter(|_| self.test_pull_with_proto_format) {
            let messages = sandbox.open_query(statement, "application/vnd.ksql.v1+protobuf")?.elements()?;
            sandbox.responses.push((Response::QueryProto(messages), order));
        }
        responses::check(&self.responses, &sandbox.responses, decimals).map_err(Fault::Assertion)?;
        if !self.outputs.is_empty() || self.responses.is_empty() {
            self.check_outputs(&sandbox, decimals)?;
        }
        self.post.check(&sandbox)
    }

    /// Runs a query, and writes the `inputs` that are left before it, or once it has started.
    fn ask(
        &self,
        query: &str,
        order: RowOrder,
        inputs: &mut Iter<TestRecord>,
        sandbox: &mut Sandbox,
    ) -> Result<(), Fault> {
        if self.expects_refusal() {
            return sandbox.open_query(query, KSQL_JSON).map(drop);
        }
        if !self.input_conditions.wait_for_active_push_query {
            inputs.try_for_each(|input| input.write(sandbox))?;
        }
        let reply = sandbox.open_query(query, KSQL_JSON)?;
        inputs.try_for_each(|input| input.write(sandbox))?;
        sandbox.responses.push((Response::Query(reply.elements()?), order));
        Ok(())
    }

    fn check_outputs(&self, sandbox: &Sandbox, decimals: Decimals) -> Result<(), Fault> {
        let mut by_topic: BTreeMap<String, Vec<&TestRecord>> = BTreeMap::new();
        self.outputs.iter().for_each(|output| by_topic.entry(output.topic.clone()).or_default().push(output));
        if by_topic.is_empty() {
            let catalog = sandbox.engine.catalog();
            let targets = catalog.queries().flat_map(|query| query.plan.targets());
            by_topic.extend(targets.map(|target| (target.topic.clone(), Vec::new())));
        }
        for (topic, expected) in by_topic {
            let (source, records) = (sandbox.source_of(&topic)?, sandbox.read(&topic)?);
            let mut actual = records
                .iter()
                .map(|(_, record)| TestRecord::read(&record, source, sandbox.engine.formats()))
                .collect::<Result<Vec<_>, _>>()?;
            if sandbox.inputs == Inputs::SpreadByKey {
                interleave_like(&expected, &mut actual, source, decimals);
            }
            let agrees = |position: &usize| {
                expected.get(*position).zip(actual.get(*position)).is_some_and(|(e, a)| e.matches(a, source, decimals))
            };
            if let Some(first) = (0..expected.len().max(actual.len())).find(|position| !agrees(position)) {
                let show = |record: Option<&TestRecord>| {
                    record.map_or("nothing".to_owned(), |record| serde_json::to_string(record).unwrap_or_default())
                };
                return Err(Fault::Assertion(format!(
                    "topic {topic} differs at record {} (expected {} records, found {})\n- expected {}\n+ found    {}",
                    first + 1,
                    expected.len(),
                    actual.len(),
                    show(expected.get(first).copied()),
                    show(actual.get(first)),
                )));
            }
        }
        Ok(())
    }
}

/// Puts the records of different keys in the order of `expected`. Those of one key keep theirs, unless the key is null.
fn interleave_like(expected: &[&TestRecord], actual: &mut [TestRecord], source: &Source, decimals: Decimals) {
    for (position, wanted) in expected.iter().enumerate().take(actual.len()) {
        let is_next = |found: &TestRecord| match wanted.has_null_key() {
            true => wanted.matches(found, source, decimals),
            false => wanted.has_key_of(found, source, decimals),
        };
        if let Some(distance) = actual[position..].iter().position(is_next) {
            actual[position..=position + distance].rotate_right(1);
        }
    }
}

fn row_order(query: &Query, sandbox: &Sandbox) -> RowOrder {
    let is_table =
        sandbox.engine.catalog().find_source(&query.from.name.name).is_some_and(|from| from.kind == Kind::Table);
    if is_table && query.emit.is_none() && query.order_by.is_empty() { RowOrder::Any } else { RowOrder::AsListed }
}
