//! Connectors. The built-in ones are in the catalog, and Kafka Connect is asked about the rest.

mod kafka_connect;
mod statements;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_connect::{BuiltIn, Host, Instance, Runner, Worker};
use freshet_plan::{BuiltInConnector, Catalog, Change};
use freshet_runtime::Services;
use freshet_settings::Settings;
use parking_lot::Mutex;

use self::kafka_connect::KafkaConnect;
pub use self::statements::ConnectorChange;
use crate::shutdown::Shutdown;
use crate::{Error, Result};

/// What runs on this server for connectors.
pub(crate) struct Connectors {
    settings: Arc<Settings>,
    host: Host,
    /// By journal.
    runners: Mutex<BTreeMap<String, Runner>>,
    connect: KafkaConnect,
}

impl Connectors {
    pub fn start(settings: Arc<Settings>, services: &Services, shutdown: Shutdown) -> Result<Connectors> {
        let files_dir = settings.connect.files_dir.clone();
        let host = Host { log: services.log.clone(), node_id: services.node.id(), files_dir };
        let connect = KafkaConnect::start(settings.clone(), shutdown)?;
        Ok(Connectors { settings, host, runners: Mutex::default(), connect })
    }

    /// Starts and stops built-in connectors, until those of `catalog` run.
    pub fn follow(&self, catalog: &Catalog) {
        let mut wanted: Vec<Instance> = catalog.connectors().map(|connector| self.instance(connector)).collect();
        let runners = &mut *self.runners.lock();
        runners.retain(|journal, _| wanted.iter().any(|instance| instance.journal == *journal));
        wanted.retain(|instance| !runners.contains_key(&instance.journal));
        for instance in wanted {
            match Runner::start(instance.clone(), self.host.clone()) {
                Ok(runner) => drop(runners.insert(instance.journal, runner)),
                Err(error) => tracing::error!(connector = ?instance.name, "cannot start: {error}"),
            }
        }
    }

    pub fn stop(&self) {
        self.runners.lock().clear();
        self.connect.worker.iter().for_each(Worker::stop);
    }

    /// Whether the built-in connector that `change` creates, if any, can use its file.
    pub fn check_file(&self, change: &Change) -> Result<()> {
        let Change::PutConnector(connector) = change else { return Ok(()) };
        let parsed = BuiltIn::parse(connector.kind, &connector.config);
        let checked = parsed.and_then(|built_in| built_in.check_file(self.settings.connect.files_dir.as_deref()));
        checked.map_err(|cause| Error::invalid(format!("the connector {}: {cause}", connector.name)))
    }

    pub fn instance(&self, BuiltInConnector { name, kind, config, tag }: &BuiltInConnector) -> Instance {
        let legal: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(100).collect();
        let journal = format!("{}-connector-{legal}-{tag}", self.settings.internal_prefix());
        Instance { name: name.clone(), kind: *kind, config: config.clone(), journal }
    }
}
