//! `CREATE`, `DROP`, `SHOW` and `DESCRIBE`, for both kinds of connector. A name is looked for among the built-in first.

use freshet_connect::{BuiltIn, Client, Connector};
use freshet_plan::{Catalog, connector_config};
use freshet_sql::{ConnectorKind, CreateConnector, Ident, Statement};

use super::instance;
use super::kafka_connect::no_connect;
use crate::error::Refusal;
use crate::{Engine, Error, Reply, Result, Session};

/// Whether a `CREATE` or `DROP CONNECTOR` changes the catalog. Fails if a built-in connector's settings are wrong.
pub(crate) fn is_built_in(statement: &Statement, catalog: &Catalog) -> freshet_sql::Result<bool> {
    match statement {
        Statement::CreateConnector(create) => {
            Ok(built_in(create)?.is_some() || catalog.find_connector(&create.name.name).is_some())
        }
        Statement::DropConnector { name, .. } => Ok(catalog.find_connector(&name.name).is_some()),
        _ => Ok(false),
    }
}

fn built_in(create: &CreateConnector) -> freshet_sql::Result<Option<BuiltIn>> {
    let (config, Ident { name, span }) = (connector_config(create)?, &create.name);
    // Connect would create some of these, and then refuse every URL that names them.
    let is_unfit = |c: char| c.is_control() || matches!(c, '/' | '\\' | '%');
    if matches!(name.as_str(), "." | "..") || name.trim() != name || name.contains(is_unfit) {
        let error = freshet_sql::Error::at(*span, format!("{name:?} cannot be a connector's name"));
        return Err(error.hint("it must fit in a URL's path: no /, \\ or %, and no space at its ends"));
    }
    let parsed = BuiltIn::is_meant_by(&config).then(|| BuiltIn::parse(create.kind, &config));
    parsed.transpose().map_err(|cause| freshet_sql::Error::at(*span, cause))
}

impl Engine {
    pub(crate) fn create_connector(
        &self,
        create: &CreateConnector,
        text: &str,
        session: &Session,
    ) -> Result<Reply, Refusal> {
        self.check_is_interactive()?;
        let (Ident { name, span }, config) = (&create.name, connector_config(create)?);
        let exists = || match create.if_not_exists {
            true => Ok(Reply::Warning(format!("Connector {name} already exists"))),
            false => Err(freshet_sql::Error::at(*span, format!("the connector {name} exists already")).into()),
        };
        let built_in = built_in(create)?;
        if self.catalog().find_connector(name).is_some() {
            return exists();
        }
        let Some(built_in) = built_in else {
            self.0.connectors.worker.iter().for_each(|worker| worker.hide(&config));
            let created =
                self.ask_connect(|connect| connect.create(name, create.kind, &config))?.ok_or_else(no_connect)?;
            return created.map_or_else(exists, |connector| Ok(Reply::ConnectorCreated(connector)));
        };
        // A built-in connector does not depend on Connect being up.
        if self.ask_connect(Client::names).is_ok_and(|names| names.is_some_and(|names| names.contains(name))) {
            return exists();
        }
        // Planned first, because checking a sink's file creates it.
        let statement = Statement::CreateConnector(create.clone());
        self.with_planner(&self.catalog(), self.settings(), |planner| planner.change(&statement, text))?;
        built_in.check_file(self.settings().connect.files_dir.as_deref()).map_err(Error::invalid)?;
        match self.change(&statement, text, session)? {
            Reply::Command(status) if !status.changed => exists(),
            _ => Ok(Reply::ConnectorCreated(Connector::unassigned(name, create.kind, config))),
        }
    }

    pub(crate) fn drop_connector(
        &self,
        name: &Ident,
        if_exists: bool,
        text: &str,
        session: &Session,
    ) -> Result<Reply, Refusal> {
        self.check_is_interactive()?;
        if let Some(connector) = self.catalog().find_connector(&name.name) {
            self.change(&Statement::DropConnector { name: name.clone(), if_exists }, text, session)?;
            instance(connector, self.settings()).forget(self.log());
        } else if self.ask_connect(|connect| connect.delete(&name.name))? != Some(true) {
            return if if_exists {
                Ok(Reply::Warning(format!("Connector '{}' does not exist.", name.name)))
            } else {
                Err(self.no_connector(name))
            };
        }
        Ok(Reply::ConnectorDropped(name.name.clone()))
    }

    pub(crate) fn describe_connector(&self, name: &Ident) -> Result<Reply, Refusal> {
        let catalog = self.catalog();
        let (connector, topics) = match catalog.find_connector(&name.name).map(|found| instance(found, self.settings()))
        {
            Some(instance) => (instance.describe(self.log()), instance.topics()),
            None => self
                .ask_connect(|connect| connect.describe(&name.name))?
                .flatten()
                .ok_or_else(|| self.no_connector(name))?,
        };
        let sources = catalog.sources().filter(|source| topics.contains(&source.topic));
        let sources = sources
            .map(|source| self.describe_source(&self.service(), source.clone(), false))
            .collect::<Result<_>>()?;
        Ok(Reply::Connector { connector, topics, sources })
    }

    pub(crate) fn show_connectors(&self, kind: Option<ConnectorKind>) -> Result<Reply> {
        let describe = |connector: &std::sync::Arc<_>| instance(connector, self.settings()).describe(self.log());
        let mut connectors: Vec<Connector> = self.catalog().connectors().map(describe).collect();
        let warning = match self.ask_connect(Client::connectors) {
            Err(error) if connectors.is_empty() => return Err(error),
            others => {
                others.map(|others| connectors.extend(others.into_iter().flatten())).err().map(|error| error.message)
            }
        };
        connectors
            .retain(|connector| kind.is_none_or(|kind| connector.status.kind.eq_ignore_ascii_case(&kind.to_string())));
        connectors.sort_by(|a, b| a.status.name.cmp(&b.status.name));
        Ok(Reply::Connectors { connectors, warning })
    }

    pub(crate) fn show_connector_plugins(&self) -> Reply {
        let (mut plugins, others) = (BuiltIn::plugins(), self.ask_connect(Client::plugins));
        let warning =
            others.map(|others| plugins.extend(others.into_iter().flatten())).err().map(|error| error.message);
        Reply::ConnectorPlugins { plugins, warning }
    }

    fn no_connector(&self, Ident { name, span }: &Ident) -> Refusal {
        let mut names = self.ask_connect(Client::names).ok().flatten().unwrap_or_default();
        names.extend(self.catalog().connectors().map(|connector| connector.name.clone()));
        let error = freshet_sql::Error::at(*span, format!("there is no connector named {name}"));
        Refusal::Sql(match names.iter().find(|known| known.eq_ignore_ascii_case(name)) {
            Some(known) => error.hint(format!("did you mean {}?", Ident::new(known))),
            None => error.suggest(name, names.iter().map(String::as_str)),
        })
    }
}
