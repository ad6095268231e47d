//! Makes a dry run on each service that a real ksqlDB has stored, in the folder that `FRESHET_KSQLDB_PLANS` names.
//! `make conformance` runs it.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_formats::{Encoding, Formats};
use freshet_log::{EmbeddedLog, Log, NewTopic, Record, TopicPartition};
use freshet_plan::Source;
use freshet_settings::Settings;
use freshet_takeover::{Holds, Inventory, Options, Survey};
use freshet_types::{Offset, PartitionId};
use serde_json::{Value, json};

const SERVICE_ID: &str = "some.ksql.service.id";
const EXPECTED: &str = include_str!("../../../tests/conformance/not-taken-over.txt");

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// With the run's topics and commands, and offsets in the group of each query.
fn log_of(run: &Value) -> Arc<dyn Log> {
    let (log, commands) = (EmbeddedLog::in_memory().unwrap(), format!("_confluent-ksql-{SERVICE_ID}_command_topic"));
    let declared = BTreeSet::from_iter(list(&run["plans"]).filter_map(|plan| plan["ddlCommand"]["topicName"].as_str()));
    let names = BTreeSet::from_iter(list(&run["topics"]).map(|topic| text(&topic["name"])).chain(declared.clone()));
    names.iter().for_each(|name| log.create_topic(&NewTopic::new(*name, 4)).unwrap());
    log.create_topic(&NewTopic::new(&commands, 1)).unwrap();
    let offsets = Vec::from_iter(declared.iter().map(|topic| (TopicPartition::new(*topic, PartitionId(0)), Offset(0))));
    for plan in list(&run["plans"]) {
        let command = json!({"statement": plan["statementText"], "plan": plan, "version": 18}).to_string();
        log.append(&commands, &[(PartitionId(0), Record { value: Some(command.as_bytes()), ..Record::default() })])
            .unwrap();
        if let Some(id) = plan["queryPlan"]["queryId"].as_str() {
            log.set_committed(&format!("_confluent-ksql-{SERVICE_ID}query_{id}"), &offsets, "").unwrap();
        }
    }
    Arc::new(log)
}

fn schema_of(source: &Source) -> String {
    Vec::from_iter(source.columns.iter().map(ToString::to_string)).join(", ")
}

/// Against what the run says of the topic, which is not what the fold has read.
fn check_formats(source: &Source, run: &Value) -> Result<(), String> {
    let Some(topic) = list(&run["topics"]).find(|topic| topic["name"] == source.topic) else { return Ok(()) };
    let fits = |encoding: &Encoding, stated: &Value| {
        let is_bare = list(&stated["features"]).any(|feature| feature == "UNWRAP_SINGLES");
        stated["format"] == encoding.format.name()
            && (is_bare == encoding.unwrapped || !encoding.format.supports_wrapping())
    };
    match fits(&source.key_encoding, &topic["keyFormat"]) && fits(&source.value_encoding, &topic["valueFormat"]) {
        true => Ok(()),
        false => {
            Err(format!("{} has {:?} and {:?}, not {topic}", source.topic, source.key_encoding, source.value_encoding))
        }
    }
}

/// An Avro topic's own schema shows whose rows it has, as which side of a join.
fn check_registered_fields(layout: &Source, run: &Value) -> Result<(), String> {
    let topic = list(&run["topics"]).find(|it| it["name"] == layout.topic && it["valueFormat"]["format"] == "AVRO");
    let fields =
        Vec::from_iter(topic.into_iter().flat_map(|it| list(&it["valueSchema"]["fields"])).map(|it| text(&it["name"])));
    match fields.is_empty() || layout.value_fields().iter().map(|field| &*field.name).eq(fields.iter().copied()) {
        true => Ok(()),
        false => Err(format!("{} is read as ({}), and has the fields {fields:?}", layout.name, schema_of(layout))),
    }
}

/// Each topic that is read must have the columns that ksqlDB states, and none that holds state may be passed over.
fn check_inventory(id: &str, group: &str, inventory: &Inventory, run: &Value) -> Result<(), String> {
    // A run states them for its last query only.
    let stated = run["schemas"].as_object().into_iter().flatten().filter(|(name, _)| name.starts_with(id));
    let stated = Vec::from_iter(stated.map(|(_, step)| text(&step["schema"])));
    for feed in inventory.feeds.iter().filter(|feed| !matches!(feed.holds, Holds::Unmatched { .. })) {
        let ours = schema_of(&feed.layout);
        // ksqlDB lists a header column once more, after the value's.
        let is_same =
            |theirs: &&str| theirs.strip_prefix(&ours).is_some_and(|rest| rest.is_empty() || rest.contains(" HEADER"));
        if !stated.is_empty() && !stated.iter().any(is_same) {
            return Err(format!("{} is read as ({ours}), which is none of {stated:#?}", feed.layout.name));
        }
        check_formats(&feed.layout, run)?;
        check_registered_fields(&feed.layout, run)?;
    }
    // These hold what follows from the tables that are imported.
    let is_derived = |name: &str| {
        let is_kept_again =
            name.contains("-Reduce-") && inventory.feeds.iter().any(|it| it.topic().contains("SourceKeyed"));
        name.contains("-Last-") || name.contains("KTABLE-FK-JOIN") || is_kept_again
    };
    let own =
        list(&run["topics"]).map(|topic| text(&topic["name"])).filter(|name| name.starts_with(&format!("{group}-")));
    let mut unread = own.filter(|name| !is_derived(name) && inventory.feeds.iter().all(|feed| feed.topic() != *name));
    match unread.next().filter(|_| inventory.rebuilt_because.is_none()) {
        Some(topic) => Err(format!("{topic} is not read")),
        None => Ok(()),
    }
}

/// A headless service stores no plans. What is assumed in their place must fit the topics that they describe.
fn check_as_headless(run: &Value, stored: &Survey, log: Arc<dyn Log>) -> Result<(), String> {
    let file = format!("{}/queries.sql", env!("CARGO_TARGET_TMPDIR"));
    let statements =
        list(&run["plans"]).map(|plan| format!("{};\n", text(&plan["statementText"]).trim_end_matches(';')));
    std::fs::write(&file, String::from_iter(statements)).unwrap();
    let given = [("ksql.service.id", SERVICE_ID), ("ksql.queries.file", &file)];
    let (settings, _) = Settings::load(given.map(|(name, value)| (name.to_owned(), value.to_owned()))).unwrap();
    // A stored text may name a schema that only ksqlDB's registry had.
    let Ok(assumed) = Survey::new(settings, log, Formats::default(), Options::default()) else { return Ok(()) };
    for (assumed, stored) in assumed.entries.iter().zip(&stored.entries) {
        let (Ok((_, ours)), Ok((_, theirs))) = (&assumed.outcome, &stored.outcome) else { continue };
        for feed in &ours.feeds {
            let Some(real) = theirs.feeds.iter().find(|real| real.topic() == feed.topic()) else { continue };
            let (ours, real) = (&feed.layout, &real.layout);
            let is_state = |name: &str| name.starts_with("KSQL_AGG_VARIABLE_");
            let has_keys = ours.key_encoding.unwrapped || ours.key_fields() == real.key_fields();
            let mut values = ours.value_fields().into_iter().filter(|field| is_state(&field.name));
            if !has_keys || !values.all(|field| real.value_fields().contains(&field)) {
                return Err(format!("headless, {} is ({}), not ({})", ours.name, schema_of(ours), schema_of(real)));
            }
            check_formats(ours, run).map_err(|why| format!("headless, {why}"))?;
        }
    }
    Ok(())
}

/// Returns why each query that is rebuilt is.
fn dry_run(run: &Value) -> Result<Vec<String>, String> {
    let log = log_of(run);
    let (settings, _) = Settings::load([("ksql.service.id".to_owned(), SERVICE_ID.to_owned())]).unwrap();
    let survey = Survey::new(settings, log.clone(), Formats::default(), Options::default()).map_err(|it| it.message)?;
    let mut rebuilt = Vec::new();
    for entry in &survey.entries {
        let (query, inventory) = entry.outcome.as_ref().map_err(|_| entry.to_string())?;
        check_inventory(&entry.name, &query.group, inventory, run)?;
        rebuilt.extend(inventory.rebuilt_because.clone());
    }
    let ids = Vec::from_iter(list(&run["plans"]).filter_map(|plan| plan["queryPlan"]["queryId"].as_str()));
    if !survey.catalog.queries().map(|query| &*query.id.0).eq(BTreeSet::from_iter(ids.clone())) {
        return Err(format!("its queries are not {ids:?}"));
    }
    for source in survey.catalog.sources() {
        let stored = list(&run["plans"]).map(|plan| &plan["ddlCommand"]).filter(|ddl| ddl["sourceName"] == source.name);
        let stored = stored.last().unwrap();
        if schema_of(source) != text(&stored["schema"]).replace("< >", "<>") {
            return Err(format!("{} has ({}), not ({})", source.name, schema_of(source), stored["schema"]));
        }
        if survey.catalog.sources().filter(|other| other.topic == source.topic).count() == 1 {
            check_formats(source, run)?;
        }
    }
    check_as_headless(run, &survey, log).map(|()| rebuilt)
}

#[test]
#[ignore = "needs ksqlDB's stored plans: run `make conformance`"]
fn stored_plans_pass_a_dry_run_but_for_those_that_are_listed() {
    let folder = std::env::var("FRESHET_KSQLDB_PLANS").expect("FRESHET_KSQLDB_PLANS names the folder");
    let mut expected = BTreeSet::from_iter(EXPECTED.lines().filter(|line| !line.is_empty() && !line.starts_with('#')));
    let (mut runs, mut failed, mut rebuilt, mut surprises) = (0, 0, Vec::new(), Vec::new());
    let listed = expected.clone();
    for file in BTreeSet::from_iter(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())) {
        for line in std::fs::read_to_string(&file).unwrap().lines() {
            let run: Value = serde_json::from_str(line).unwrap();
            let name = format!("{}: {}", file.file_name().unwrap().display(), text(&run["case"]));
            runs += 1;
            match dry_run(&run) {
                Ok(reasons) => rebuilt.extend(reasons),
                Err(_) if listed.contains(&*name) => (failed, _) = (failed + 1, expected.remove(&*name)),
                Err(why) => surprises.push(format!("{name}\n    {why}")),
            }
        }
    }
    println!("{} of {runs} services pass a dry run", runs - failed - surprises.len());
    for reason in BTreeSet::from_iter(&rebuilt) {
        println!("{} queries are rebuilt because {reason}", rebuilt.iter().filter(|it| *it == reason).count());
    }
    assert!(surprises.is_empty(), "these are not listed:\n{}", surprises.join("\n"));
    assert!(expected.is_empty(), "these are listed, but pass: {expected:#?}");
}
