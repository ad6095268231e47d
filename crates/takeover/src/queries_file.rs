//! A headless ksqlDB's queries. It numbers them in the order of its file, and stores nothing about them.

use std::path::Path;
use std::sync::Arc;

use freshet_engine::{Draft, check_fits_file, put_query};
use freshet_plan::{Kind, Operation, PersistentQuery};
use freshet_sql::{CreateSource, Statement};
use freshet_types::QueryId;

use crate::fold::{Groups, Query, Service};
use crate::ksqldb::assumed_steps;
use crate::{Error, Result};

pub(crate) fn read(path: &Path, draft: &mut Draft, groups: &Groups) -> Result<Service> {
    let in_file = |cause: &dyn std::fmt::Display| Error::invalid(format!("{}: {cause}", path.display()));
    let script = std::fs::read_to_string(path).map_err(|error| in_file(&error))?;
    let (script, mut service) = (script.trim_start_matches('\u{feff}'), Service::default());
    for span in freshet_sql::split(script) {
        let parsed = draft.parse(script, span).map_err(|error| in_file(&error))?;
        let statement = &parsed.statement;
        let outcome =
            check_fits_file(statement).map_err(Into::into).and_then(|()| draft.take(statement, &parsed.shown()));
        let outcome = outcome.map_err(|refusal| parsed.error(refusal));
        let Some(id) = id_of(statement, service.queries.len()) else {
            outcome.map_err(|error| in_file(&error))?;
            continue;
        };
        let query = outcome.map_err(|error| error.message).and_then(|outcome| {
            let outcome = outcome.unwrap_or_default();
            if let Some(topic) = &outcome.create_topic {
                return Err(format!("its topic {} does not exist", topic.name));
            }
            let planned = put_query(&outcome.changes).ok_or("its statement starts no query")?;
            if let Some(step) = planned.plan.steps.iter().find(|step| !is_ksqldbs(&step.operation)) {
                return Err(format!("ksqlDB cannot have run it, since it has no step like {}", step.operation.name()));
            }
            Ok(Query {
                planned: Arc::new(PersistentQuery { id: QueryId(id.clone()), ..planned.clone() }),
                group: groups.of(&id),
                properties: draft.session.properties.clone(),
                notes: freshet_check::different_results(statement, &planned.plan),
                statement: statement.clone(),
                created: None,
                steps: assumed_steps(&planned.plan),
                earlier: Vec::new(),
            })
        });
        service.queries.push((id, query));
    }
    service.catalog = std::mem::take(&mut draft.catalog);
    Ok(service)
}

fn is_ksqldbs(operation: &Operation) -> bool {
    use Operation::*;
    matches!(
        operation,
        Read { .. }
            | Materialize { .. }
            | MaterializeWindows { .. }
            | Filter { .. }
            | Project { .. }
            | Explode { .. }
            | Rekey { .. }
            | GroupBy { .. }
            | Repartition { .. }
            | Aggregate { .. }
            | StreamStreamJoin { .. }
            | StreamTableJoin { as_of: None, .. }
            | TableTableJoin { .. }
            | ForeignKeySubscribe { .. }
            | ForeignKeyJoin { .. }
            | ForeignKeyResolve
            | Write { .. }
    )
}

/// `None` for a statement that starts no query.
fn id_of(statement: &Statement, number: usize) -> Option<String> {
    Some(match statement {
        Statement::CreateAs(create) if Kind::from(create.kind) == Kind::Stream => {
            format!("CSAS_{}_{number}", create.name.name)
        }
        Statement::CreateAs(create) => format!("CTAS_{}_{number}", create.name.name),
        Statement::CreateSource(CreateSource { read_only: true, kind, name, .. })
            if Kind::from(*kind) == Kind::Table =>
        {
            format!("CST_{}_{number}", name.name)
        }
        Statement::InsertSelect(insert) => match insert.properties.iter().find(|it| it.name.name == "QUERY_ID") {
            Some(given) => given.value.to_string().trim_matches('\'').to_uppercase(),
            None => format!("INSERTQUERY_{number}"),
        },
        _ => return None,
    })
}
