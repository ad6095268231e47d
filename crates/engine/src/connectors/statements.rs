//! `CREATE`, `DROP`, `SHOW` and `DESCRIBE`, for both kinds of connector. A name is looked for among the built-in first.

use freshet_connect::{BuiltIn, Client, Config, Connector};
use freshet_plan::{Catalog, connector_config};
use freshet_sql::{ConnectorKind, CreateConnector, Ident, Statement};

use super::Connectors;
use super::kafka_connect::no_connect;
use crate::headless::check_is_interactive;
use crate::statement::Planning;
use crate::{Error, Refusal, Reply, Result};

#[derive(Clone, Copy)]
pub enum ConnectorChange<'s> {
    Create(&'s CreateConnector),
    Drop { name: &'s Ident, if_exists: bool },
}

impl ConnectorChange<'_> {
    /// Whether it changes the catalog. Fails if a built-in connector's settings are wrong.
    pub fn is_built_in(self, catalog: &Catalog) -> freshet_sql::Result<bool> {
        Ok(match self {
            ConnectorChange::Create(create) => {
                built_in(create)?.is_some() || catalog.find_connector(&create.name.name).is_some()
            }
            ConnectorChange::Drop { name, .. } => catalog.find_connector(&name.name).is_some(),
        })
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

impl Connectors {
    /// `commit` makes the statement a command, which it is only for a built-in connector.
    pub fn change(
        &self,
        change: ConnectorChange,
        text: &str,
        catalog: &Catalog,
        commit: impl FnOnce() -> Result<Reply, Refusal>,
    ) -> Result<Reply, Refusal> {
        check_is_interactive(&self.settings)?;
        let (name, if_exists) = match change {
            ConnectorChange::Create(create) => return self.create(create, text, catalog, commit),
            ConnectorChange::Drop { name, if_exists } => (name, if_exists),
        };
        if change.is_built_in(catalog)? {
            commit()?;
        } else if self.connect.ask(|connect| connect.delete(&name.name))? != Some(true) {
            return match if_exists {
                true => Ok(Reply::Warning(format!("Connector '{}' does not exist.", name.name))),
                false => Err(self.no_connector(name, catalog)),
            };
        }
        Ok(Reply::ConnectorDropped(name.name.clone()))
    }

    fn create(
        &self,
        create: &CreateConnector,
        text: &str,
        catalog: &Catalog,
        commit: impl FnOnce() -> Result<Reply, Refusal>,
    ) -> Result<Reply, Refusal> {
        let (Ident { name, span }, config) = (&create.name, connector_config(create)?);
        let exists = || match create.if_not_exists {
            true => Ok(Reply::Warning(format!("Connector {name} already exists"))),
            false => Err(freshet_sql::Error::at(*span, format!("the connector {name} exists already")).into()),
        };
        let built_in = built_in(create)?;
        if catalog.find_connector(name).is_some() {
            return exists();
        }
        let Some(built_in) = built_in else {
            self.prepare_for_connect(create.kind, &config)?;
            let created =
                self.connect.ask(|connect| connect.create(name, create.kind, &config))?.ok_or_else(no_connect)?;
            return created.map_or_else(exists, |connector| Ok(Reply::ConnectorCreated(connector)));
        };
        // A built-in connector does not depend on Connect being up.
        if self.connect.ask(Client::names).is_ok_and(|names| names.is_some_and(|names| names.contains(name))) {
            return exists();
        }
        // Planned first, because checking a sink's file creates it.
        let statement = Statement::CreateConnector(create.clone());
        Planning::new(&*self.host.log, catalog, &self.settings).run(|planner| planner.change(&statement, text))?;
        built_in.check_file(self.settings.connect.files_dir.as_deref()).map_err(Error::invalid)?;
        match commit()? {
            Reply::Command(status) if !status.changed => exists(),
            _ => Ok(Reply::ConnectorCreated(Connector::unassigned(name, create.kind, config))),
        }
    }

    /// For a queries file: creates the connector, or gives one that exists these settings.
    pub fn put_in_connect(&self, create: &CreateConnector) -> Result<(), Refusal> {
        let (name, config) = (&create.name.name, connector_config(create)?);
        self.prepare_for_connect(create.kind, &config)?;
        let put = |connect: &Client| match connect.create(name, create.kind, &config)? {
            None if !create.if_not_exists => connect.reconfigure(name, create.kind, &config),
            _ => Ok(()),
        };
        Ok(self.connect.ask(put)?.ok_or_else(no_connect)?)
    }

    fn prepare_for_connect(&self, kind: ConnectorKind, config: &Config) -> freshet_sql::Result<()> {
        self.connect.worker.iter().for_each(|worker| worker.hide(config));
        // Each plugin has its own settings. These are the ones that commonly name the topic that it writes.
        let written = ["topic", "kafka.topic"].into_iter().filter(|_| kind == ConnectorKind::Source);
        written.filter_map(|name| config.get(name)).try_for_each(|topic| self.settings.topics.check_write(topic.trim()))
    }

    /// The connector, and the topics that it reads or writes.
    pub fn describe(&self, name: &Ident, catalog: &Catalog) -> Result<(Connector, Vec<String>), Refusal> {
        if let Some(instance) = catalog.find_connector(&name.name).map(|found| self.instance(found)) {
            return Ok((instance.describe(&*self.host.log), instance.topics()));
        }
        let found = self.connect.ask(|connect| connect.describe(&name.name))?;
        found.flatten().ok_or_else(|| self.no_connector(name, catalog))
    }

    pub fn show(&self, kind: Option<ConnectorKind>, catalog: &Catalog) -> Result<Reply> {
        let describe = |connector: &std::sync::Arc<_>| self.instance(connector).describe(&*self.host.log);
        let mut connectors: Vec<Connector> = catalog.connectors().map(describe).collect();
        let warning = match self.connect.ask(Client::connectors) {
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

    pub fn show_plugins(&self) -> Reply {
        let (mut plugins, others) = (BuiltIn::plugins(), self.connect.ask(Client::plugins));
        let warning =
            others.map(|others| plugins.extend(others.into_iter().flatten())).err().map(|error| error.message);
        Reply::ConnectorPlugins { plugins, warning }
    }

    fn no_connector(&self, Ident { name, span }: &Ident, catalog: &Catalog) -> Refusal {
        let mut names = self.connect.ask(Client::names).ok().flatten().unwrap_or_default();
        names.extend(catalog.connectors().map(|connector| connector.name.clone()));
        let error = freshet_sql::Error::at(*span, format!("there is no connector named {name}"));
        Refusal::Sql(match names.iter().find(|known| known.eq_ignore_ascii_case(name)) {
            Some(known) => error.hint(format!("did you mean {}?", Ident::new(known))),
            None => error.suggest(name, names.iter().map(String::as_str)),
        })
    }
}
