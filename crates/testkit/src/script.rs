//! SQL test scripts: sections that begin with `--@test:`, of statements and `ASSERT`s.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use freshet_plan::{Column, Defaults, Planner, ROWTIME, Source};
use freshet_runtime::RecordDecoder;
use freshet_sql::{CreateSource, RowValues, Statement};
use freshet_types::{Arena, PartitionId, Value};

use crate::catalog_check::same;
use crate::discover::{Run, read_text};
use crate::sandbox::{Fault, Sandbox};
use crate::{Inputs, NOT_REFUSED, Test};

const MAX_SCRIPT_NESTING: usize = 16;

struct Script {
    text: String,
    /// Where `RUN SCRIPT` looks for its file.
    folder: PathBuf,
    expected_error: Option<String>,
}

/// A file with no `--@test:` line is one test.
pub(crate) fn runs(file: &Path, text: &str) -> Vec<Run> {
    let mut sections: Vec<(String, String)> = Vec::new();
    for line in text.lines() {
        match (directive(line, "test"), sections.last_mut()) {
            (Some(name), _) => sections.push((name.to_owned(), String::new())),
            (None, Some((_, body))) => body.extend([line, "\n"]),
            (None, None) => {}
        }
    }
    if sections.is_empty() {
        sections.push((file.file_stem().unwrap_or_default().to_string_lossy().into_owned(), text.to_owned()));
    }
    let run = |(name, text): (String, String)| {
        let expected_error = text.lines().find_map(|line| directive(line, "expected.error")).map(str::to_owned);
        let script = Script { text, folder: file.parent().unwrap_or(file).to_owned(), expected_error };
        Run { file: file.to_owned(), name, variant: String::new(), test: Box::new(script) }
    };
    sections.into_iter().map(run).collect()
}

fn directive<'l>(line: &'l str, name: &str) -> Option<&'l str> {
    Some(line.trim().strip_prefix("--@")?.strip_prefix(name)?.strip_prefix(':')?.trim())
}

impl Test for Script {
    fn run(&self, _: Inputs) -> Result<(), String> {
        // As in ksqlDB's tester, a query sees only what is inserted after it.
        let player = Sandbox::new(BTreeMap::new(), "latest", Inputs::OnOnePartition).map(|sandbox| Player {
            sandbox,
            folder: &self.folder,
            asserted: HashMap::new(),
        });
        let expects_assertion = self.expected_error.is_some() && !self.expects_refusal();
        match player.and_then(|mut player| player.play(&self.text, 0)) {
            Err(Fault::Refused { .. }) if self.expects_refusal() => Ok(()),
            Err(Fault::Assertion(_)) if expects_assertion => Ok(()),
            Err(fault) => Err(fault.into_message()),
            Ok(()) if self.expects_refusal() => Err(NOT_REFUSED.to_owned()),
            Ok(()) if expects_assertion => Err("expected an ASSERT to fail, but none did".to_owned()),
            Ok(()) => Ok(()),
        }
    }

    fn expects_refusal(&self) -> bool {
        self.expected_error.as_ref().is_some_and(|kind| !kind.ends_with("AssertionError"))
    }
}

struct Player<'a> {
    sandbox: Sandbox,
    folder: &'a Path,
    /// How many records of each topic have been asserted.
    asserted: HashMap<String, usize>,
}

#[derive(PartialEq)]
enum Expecting {
    Values,
    Tombstone,
}

impl Player<'_> {
    fn play(&mut self, script: &str, depth: usize) -> Result<(), Fault> {
        for text in freshet_sql::split(script).into_iter().map(|span| &script[span.range()]) {
            match freshet_sql::parse_statement(text) {
                Ok(Statement::AssertValues(row)) => self.assert_record(&row, Expecting::Values, text)?,
                Ok(Statement::AssertTombstone(row)) => self.assert_record(&row, Expecting::Tombstone, text)?,
                Ok(Statement::AssertSource { kind, name, columns, properties }) => {
                    let declared = CreateSource {
                        kind,
                        name,
                        columns,
                        properties,
                        or_replace: false,
                        if_not_exists: false,
                        read_only: false,
                        global: false,
                    };
                    self.assert_source(&declared, text)?;
                }
                Ok(Statement::RunScript { path }) if depth < MAX_SCRIPT_NESTING => {
                    let file = self.folder.join(path.trim_start_matches('/'));
                    self.play(&read_text(&file).map_err(|error| format!("RUN SCRIPT '{path}': {error}"))?, depth + 1)?;
                }
                _ => self.sandbox.execute(text)?,
            }
        }
        Ok(())
    }

    fn plan<T>(&self, text: &str, plan: impl FnOnce(&Planner) -> freshet_sql::Result<T>) -> Result<T, Fault> {
        let planner =
            Planner { catalog: &self.sandbox.engine.catalog(), topics: &|_| Ok(None), defaults: &Defaults::default() };
        plan(&planner).map_err(|error| Fault::Other(error.render(text)))
    }

    /// Compares the next record of the source's topic in the columns that the `ASSERT` names.
    fn assert_record(&mut self, row: &RowValues, expecting: Expecting, text: &str) -> Result<(), Fault> {
        let expected = self.plan(text, |planner| planner.row_literal(row))?;
        let (source, fields) = (&expected.source, expected.source.row_fields());
        let fail = |problem: String| Fault::Assertion(format!("{}\n{problem}", text.trim()));
        let (records, position) =
            (self.sandbox.read(&source.topic)?, self.asserted.entry(source.topic.clone()).or_default());
        let (offset, record) =
            records.iter().nth(*position).ok_or_else(|| fail(format!("{} has no further record", source.name)))?;
        *position += 1;

        let decoder = RecordDecoder::new(source, &vec![true; fields.len()], self.sandbox.engine.formats());
        let arena = Arena::new();
        let actual = decoder.map_err(|error| error.to_string())?.decode(&record, PartitionId(0), offset, &arena);
        let actual = actual.map_err(|rejected| fail(rejected.problem))?;
        if actual.values.is_none() != (expecting == Expecting::Tombstone) {
            return Err(fail(format!(
                "the record is {}a tombstone",
                if actual.values.is_none() { "" } else { "not " }
            )));
        }
        let (keys, values) = (source.key_fields(), source.value_fields());
        let actual_values = actual.values.map_or(&[][..], |columns| &columns[fields.len() - values.len()..]);
        let sides =
            [(&keys, &expected.key, actual.key.unwrap_or_default()), (&values, &expected.values, actual_values)];
        for (fields, expected, actual) in sides {
            for (position, field) in fields.iter().enumerate() {
                if row.columns.is_empty() || row.columns.iter().any(|column| column.name == field.name) {
                    let actual: Value = actual.get(position).copied().unwrap_or_default();
                    same(&field.name, Some(expected[position].get()), actual).map_err(fail)?;
                }
            }
        }
        same(ROWTIME, expected.time.map(Some), record.timestamp).map_err(fail)
    }

    /// A difference counts as a refusal, as it does in ksqlDB.
    fn assert_source(&self, declared: &CreateSource, text: &str) -> Result<(), Fault> {
        let mut expected = self.plan(text, |planner| planner.describe_declaration(declared))?;
        let actual = self.plan(text, |planner| planner.catalog.source(&declared.name).cloned())?;
        if !declared.properties.iter().any(|property| ["FORMAT", "KEY_FORMAT"].contains(&property.name.name.as_str())) {
            expected.key_encoding = actual.key_encoding.clone();
        }
        let columns = |source: &Source| source.listed_columns().map(Column::to_string).collect::<Vec<_>>();
        same("kind", Some(expected.kind), actual.kind)
            .and(same("schema", Some(columns(&expected)), columns(&actual)))
            .and(same("topic", Some(&expected.topic), &actual.topic))
            .and(same("key format", Some(&expected.key_encoding), &actual.key_encoding))
            .and(same("value format", Some(&expected.value_encoding), &actual.value_encoding))
            .and(same("window", Some(expected.window), actual.window))
            .and(same("timestamp", Some(&expected.timestamp), &actual.timestamp))
            .map_err(|difference| Fault::Refused { status: 400, message: format!("{}: {difference}", actual.name) })
    }
}
