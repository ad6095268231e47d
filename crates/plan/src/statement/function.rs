//! `CREATE FUNCTION` and `DROP FUNCTION`.

use std::sync::Arc;

use freshet_expr::{UserBody, UserFunction, WasmBody};
use freshet_sql::{CreateFunction, Error, FunctionBody, Ident, ModuleSource, Result};
use freshet_types::Field;
use freshet_wasm::PackedModule;

use crate::select::scope;
use crate::{Change, Outcome, Planner};

/// Calls that the parser or `OVER` gives a meaning, and the registry does not have.
const SPECIAL_CALLS: [&str; 7] = ["DENSE_RANK", "LAG", "LEAD", "MAP", "RANK", "ROW_NUMBER", "STRUCT"];

pub(crate) fn create_function(planner: &Planner, create: &CreateFunction) -> Result<Outcome> {
    let Ident { name, span } = &create.name;
    if freshet_expr::function(name).is_some() || SPECIAL_CALLS.contains(&name.as_str()) {
        return Err(Error::at(*span, format!("{name} is a built-in function")).hint("choose another name"));
    }
    let existing = planner.catalog.find_function(name);
    if existing.is_some() && create.if_not_exists {
        return Ok(Outcome::new(format!("Nothing to do: the function {name} exists already"), []));
    }
    if existing.is_some() && !create.or_replace {
        return Err(Error::at(*span, format!("the function {name} exists already")).hint("use CREATE OR REPLACE"));
    }
    let function = define_function(planner, create)?;
    if existing.is_some_and(|old| **old == UserFunction { statement: old.statement.clone(), ..function.clone() }) {
        return Ok(Outcome::new(format!("Nothing to do: the function {name} is unchanged"), []));
    }
    check_function_is_unused(planner, &create.name, "replaced")?;
    Ok(Outcome::new(format!("Function {name} was created."), [Change::PutFunction(Arc::new(function))]))
}

fn define_function(planner: &Planner, create: &CreateFunction) -> Result<UserFunction> {
    let (name, kind, result) = (create.name.name.clone(), create.kind, planner.catalog.resolve_type(&create.result)?);
    let mut parameters: Vec<Field> = Vec::new();
    for (parameter, ty) in &create.parameters {
        if parameters.iter().any(|earlier| earlier.name == parameter.name) {
            return Err(Error::at(parameter.span, format!("{name} has two parameters named {parameter}")));
        }
        parameters.push(Field::new(&parameter.name, planner.catalog.resolve_type(ty)?));
    }
    let body = match &create.body {
        FunctionBody::Sql(body) => {
            let mut body = body.clone();
            scope::resolve_names(planner, &mut body)?;
            if UserFunction::called_by(&body).any(|called| called.name == name) {
                return Err(Error::at(body.span, format!("{name} cannot call itself")));
            }
            UserBody::Sql(body)
        }
        FunctionBody::Wasm { module, span, export } => {
            let module = match module {
                ModuleSource::Base64(text) => PackedModule::from_base64(text),
                ModuleSource::File { content: Some(wasm), .. } => PackedModule::new(wasm),
                ModuleSource::File { name, .. } => Err(format!("{name} has not been read")),
            };
            let (module, export) = (module.map_err(|cause| Error::at(*span, cause))?, export.as_ref().unwrap_or(&name));
            let body = WasmBody::new(module, export, planner.defaults.wasm_limits, kind, &parameters, &result);
            UserBody::Wasm(body.map_err(|error| error.or_at(*span))?)
        }
    };
    let statement = format!("{};", create.without_module_bytes());
    let function = UserFunction { name, kind, parameters, result, body, statement };
    function.check().map(|()| function)
}

pub(crate) fn drop_function(planner: &Planner, function: &Ident, if_exists: bool) -> Result<Outcome> {
    let Ident { name, span } = function;
    if planner.catalog.find_function(name).is_some() {
        check_function_is_unused(planner, function, "dropped")?;
        Ok(Outcome::new(format!("Function {name} was dropped."), [Change::RemoveFunction(name.clone())]))
    } else if freshet_expr::function(name).is_some() {
        Err(Error::at(*span, format!("{name} is a built-in function, which cannot be dropped")))
    } else if if_exists {
        Ok(Outcome::new(format!("Function {name} does not exist."), []))
    } else {
        Err(Error::at(*span, format!("there is no function named {name}"))
            .suggest(name, planner.catalog.functions().map(|function| function.name.as_str())))
    }
}

/// Stored plans and bodies name the functions that they call, so those must stay as they are.
fn check_function_is_unused(planner: &Planner, Ident { name, span }: &Ident, done: &str) -> Result<()> {
    let calls_it = |expr| UserFunction::called_by(expr).any(|called| called.name == *name);
    let queries = planner
        .catalog
        .all_versions()
        .filter(|query| query.plan.steps.iter().any(|step| step.operation.expressions().into_iter().any(calls_it)));
    let functions = planner.catalog.functions().filter(|function| function.sql_body().is_some_and(calls_it));
    let queries = queries.map(|query| format!("the query {}", query.id));
    let views = planner.catalog.views().filter(|view| view.calls(name)).map(|view| format!("the view {}", view.name));
    let users: Vec<String> =
        queries.chain(views).chain(functions.map(|other| format!("the function {}", other.name))).collect();
    match users.is_empty() {
        true => Ok(()),
        false => Err(Error::at(*span, format!("{name} cannot be {done} while it is used by {}", users.join(", ")))
            .hint("TERMINATE or DROP them first")),
    }
}
