//! `SHOW CREATE`: the statements that would make one object, or the whole service, as it is now.

use freshet_expr::{UserBody, UserFunction};
use freshet_plan::BuiltInConnector;
use freshet_session::{Caller, Role};
use freshet_settings::{CONTINUATION_TOKEN, Settings};
use freshet_sql::{CreateConnector, FunctionBody, Ident, ModuleSource, Statement, mask_secrets, parse_statement};

use super::declaration::{declaration, property};
use super::object::Object;
use crate::commands::Service;
use crate::{CommandStatus, Error, ErrorKind, Refusal, Reply, Result};

struct Dump<'a> {
    service: &'a Service,
    settings: &'a Settings,
    /// Only an admin sees a connector's settings and a function's module.
    sees_secrets: bool,
}

/// The text goes in a command's status, which every client of ksqlDB can read.
pub(crate) fn show_create(
    service: &Service,
    settings: &Settings,
    caller: &Caller,
    name: Option<&Ident>,
) -> Result<Reply, Refusal> {
    let mut objects = Object::all(&service.catalog, settings);
    if let Some(Ident { name, span }) = name {
        let source = service.catalog.find_source(name).map(|_| Object::Source(name.clone()));
        let Some(found) = source.or_else(|| objects.iter().find(|object| object.name() == name).cloned()) else {
            let message = format!(
                "there is no stream, table, view, type, function, built-in connector or INSERT query named {name}"
            );
            let error = freshet_sql::Error::at(*span, message);
            return Err(error.suggest_identifier(name, objects.iter().map(Object::name)).into());
        };
        objects = vec![found];
    }
    let dump = Dump { service, settings, sees_secrets: caller.is(Role::Admin) };
    let message = objects.iter().map(|object| dump.script(object)).collect::<Result<Vec<_>>>()?.join("\n\n");
    let (id, sequence) =
        (format!("stream/`{}`/execute", name.map_or("ALL", |name| &name.name)), service.sequence_number());
    Ok(Reply::Command(CommandStatus { id, sequence, message, query_id: None, changed: false, warning: None }))
}

impl Dump<'_> {
    /// Its statement, within the settings that its query was given.
    fn script(&self, object: &Object) -> Result<String> {
        let deployment = object.query(&self.service.catalog).and_then(|query| self.service.queries.get(&query.id));
        let given = deployment.into_iter().flat_map(|deployment| &deployment.properties);
        let given = given.filter(|(name, _)| Settings::applies_to_queries(name) && *name != CONTINUATION_TOKEN);
        let set =
            given.clone().map(|(name, value)| Statement::Set { name: name.clone(), value: value.clone() }.to_string());
        let unset = given.map(|(name, _)| Statement::Unset { name: name.clone() }.to_string());
        let script = Vec::from_iter(set.chain(self.statement(object)?).chain(unset)).join("\n");
        let script = if self.sees_secrets { script } else { mask_secrets(&script) };
        // Its variables have been replaced once, and must not be again.
        let is_stable = freshet_sql::substitute(&script, &Default::default()).is_ok_and(|text| text == script);
        Ok(if is_stable { script } else { script.replace("${", "$${") })
    }

    fn statement(&self, object: &Object) -> Result<Option<String>> {
        let catalog = &self.service.catalog;
        if let Some(query) = object.query(catalog) {
            return Ok(Some(ended(&query.statement)));
        }
        Ok(match object {
            Object::Type(name) => catalog.types().get(name).map(|ty| {
                Statement::CreateType { name: Ident::new(name), or_replace: false, ty: ty.into(), if_not_exists: false }
                    .to_string()
            }),
            Object::Function(name) => catalog.find_function(name).map(|found| self.function(found)).transpose()?,
            Object::Connector(name) => catalog.find_connector(name).map(|found| connector(found).to_string()),
            Object::Source(name) => catalog.find_source(name).map(|source| {
                let now = Statement::CreateSource(declaration(source, catalog, &self.settings.defaults));
                let is_as_written = parse_statement(&source.statement).is_ok_and(|written| written == now);
                if is_as_written { ended(&source.statement) } else { now.to_string() }
            }),
            Object::View(name) => catalog.find_view(name).map(|view| view.statement.clone()),
            Object::Insert(_) => None,
        })
    }

    /// With its module, since the file that it came from may be gone.
    fn function(&self, function: &UserFunction) -> Result<String> {
        if let UserBody::Wasm(body) = &function.body
            && self.sees_secrets
            && let Ok(Statement::CreateFunction(mut create)) = parse_statement(&function.statement)
            && let FunctionBody::Wasm { module, .. } = &mut create.body
        {
            *module =
                ModuleSource::Base64(body.module.to_base64().map_err(|cause| Error::new(ErrorKind::Internal, cause))?);
            return Ok(format!("{create};"));
        }
        Ok(function.statement.clone())
    }
}

fn connector(connector: &BuiltInConnector) -> Statement {
    let properties = connector.config.iter().map(|(name, value)| property(name, value.clone())).collect();
    let (kind, name) = (connector.kind, Ident::new(&connector.name));
    Statement::CreateConnector(CreateConnector { kind, name, if_not_exists: false, properties })
}

/// The last statement of a request may lack its `;`.
fn ended(statement: &str) -> String {
    if freshet_sql::is_complete(statement) { statement.to_owned() } else { format!("{statement};") }
}
