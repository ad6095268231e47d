//! `--queries-file`: statements that a server runs at every start.
//!
//! They go through the command topic like any others, so a restarted server has them already. Those that the catalog
//! holds unchanged are passed over, and the rest run.

use std::collections::BTreeMap;
use std::path::Path;

use freshet_engine::{Engine, Session};
use freshet_sql::{Statement, parse_statement};

pub fn run(engine: &Engine, file: &Path) -> Result<(), String> {
    let script = std::fs::read_to_string(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let outcome = new_statements(engine, &script)
        .and_then(|script| engine.execute(&script, &mut Session::default()).map_err(|failure| failure.error.message));
    outcome.map(drop).map_err(|message| format!("{}: {message}", file.display()))
}

/// `script` with blanks for the statements that have run before, so that errors keep their lines and columns.
fn new_statements(engine: &Engine, script: &str) -> Result<String, String> {
    let catalog = engine.catalog();
    let texts = catalog.sources().map(|one| &one.statement).chain(catalog.queries().map(|one| &one.statement));
    let known: Vec<Statement> = texts.filter_map(|text| parse_statement(text).ok()).collect();

    let (mut new, mut copied, mut variables) = (String::new(), 0, BTreeMap::new());
    for span in freshet_sql::split(script) {
        let text = &script[span.range()];
        // The engine reports what does not parse.
        let Ok(statement) = freshet_sql::substitute(text, &variables).and_then(|text| parse_statement(&text)) else {
            continue;
        };
        let has_run = match statement {
            Statement::CreateSource(_) | Statement::CreateAs(_) | Statement::InsertSelect(_) => {
                known.contains(&statement)
            }
            Statement::CreateType { name, .. } => catalog.types().contains_key(&name.name),
            Statement::Define { name, value } => {
                variables.insert(name, value);
                false
            }
            Statement::Undefine { name } => {
                variables.remove(&name);
                false
            }
            Statement::Set { .. } | Statement::Unset { .. } => false,
            _ => {
                let problem =
                    "a queries file runs at every start, so it takes only CREATE, INSERT ... SELECT, SET and DEFINE";
                return Err(freshet_sql::Error::at(span, problem).hint("run this with `freshet cli`").render(script));
            }
        };
        if has_run {
            new.push_str(&script[copied..span.start]);
            new.extend(text.chars().map(|c| if c == '\n' { c } else { ' ' }));
            copied = span.end;
        }
    }
    Ok(new + &script[copied..])
}
