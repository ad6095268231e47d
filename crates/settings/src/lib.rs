//! Settings, parsed once into a typed struct. Each file lists one family, with its defaults and descriptions.
//!
//! ```
//! use freshet_settings::Settings;
//!
//! let given = [("ksql.service.id", "shop"), ("ksql.servce.id", "typo")];
//! let (settings, warnings) = Settings::load(given.map(|(name, value)| (name.to_owned(), value.to_owned())))?;
//! assert_eq!(settings.command_topic(), "_freshet-shop_command_topic");
//! assert_eq!(warnings, ["unknown setting ksql.servce.id; did you mean ksql.service.id?"]);
//! # Ok::<(), freshet_settings::Error>(())
//! ```

mod auth;
mod cluster;
mod connect;
mod continuation;
mod embedded;
mod error;
mod http;
mod known;
mod limits;
mod own_topics;
mod postgres;
mod processing_log;
mod providers;
mod registry;
mod setting;
mod tls;
mod topics;
mod values;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use freshet_formats::registry::ClientSettings;
use freshet_log::{KafkaSettings, Understood};
use freshet_plan::{Defaults, PullRules};
use freshet_runtime::Tuning;
use freshet_types::{nearest_name, secret};

use self::auth::{AuthSettings, PROTECTIVE};
use self::cluster::ClusterSettings;
use self::connect::ConnectSettings;
pub use self::continuation::CONTINUATION_TOKEN;
pub use self::continuation::ContinuationSettings;
use self::embedded::EmbeddedSettings;
pub use self::error::{Error, Result};
use self::known::NO_EFFECT;
use self::limits::Limits;
pub use self::own_topics::{OwnTopics, Replicas, TopicWishes};
use self::processing_log::ProcessingLogSettings;
use self::providers::{Providers, is_about_providers};
use self::setting::{Scope, Setting};
use self::tls::TlsSettings;
use self::topics::TopicRules;

/// ksqlDB takes Kafka Streams' and Kafka clients' settings with this prefix and without it.
const STREAMS_PREFIX: &str = "ksql.streams.";

/// What the names of every service's own topics and groups begin with.
pub const INTERNAL_PREFIX: &str = "_freshet-";

#[derive(Clone)]
pub struct Settings {
    pub service_id: String,
    /// `host:port`
    pub listen: String,
    /// `host:port`, or `None` if the Postgres protocol is off.
    pub postgres_listen: Option<String>,
    pub data_dir: PathBuf,
    pub queries_file: Option<PathBuf>,
    pub cors: Cors,
    pub tls: TlsSettings,
    pub auth: AuthSettings,
    pub limits: Limits,
    pub topics: TopicRules,
    pub connect: ConnectSettings,
    /// How long a query waits for a client that reads nothing.
    pub stall_timeout: Duration,
    pub cluster: ClusterSettings,
    pub processing_log: ProcessingLogSettings,
    pub continuation: ContinuationSettings,
    pub streams_deletes: bool,
    pub pull_rules: PullRules,
    pub assert_topic_timeout: Duration,
    pub assert_schema_timeout: Duration,
    state_dir: Option<PathBuf>,
    pub bootstrap_servers: Option<String>,
    pub registry: ClientSettings,
    pub workers: usize,
    pub memory_limit: usize,
    pub own_topics: OwnTopics,
    pub defaults: Defaults,
    pub tuning: Tuning,
    embedded: EmbeddedSettings,
    /// As they were given, under their settings' own names where they have one.
    given: BTreeMap<String, String>,
    /// By its value, how each setting that a provider has filled in was written. That is what is shown.
    references: BTreeMap<String, String>,
    /// The Kafka clients' settings, with no `ksql.streams.` in front.
    kafka_clients: BTreeMap<String, String>,
}

/// What pages of other origins may send.
#[derive(Clone, Default)]
pub struct Cors {
    /// Each may have one `*`, which stands for any text.
    pub origins: Vec<String>,
    pub methods: Vec<String>,
    pub headers: Vec<String>,
}

/// A setting as `SHOW PROPERTIES` lists it.
pub struct Property {
    pub name: String,
    /// Masked when it is a secret.
    pub value: Option<String>,
    pub origin: PropertyOrigin,
    /// A request may set it.
    pub per_query: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PropertyOrigin {
    Default,
    Server,
    Request,
}

enum Meaning {
    Ours(&'static Setting),
    KafkaClient,
    OwnTopic,
    NoEffect,
    Unknown,
}

impl Default for Settings {
    fn default() -> Settings {
        let mut settings = Settings {
            service_id: String::new(),
            listen: String::new(),
            postgres_listen: None,
            data_dir: PathBuf::new(),
            queries_file: None,
            cors: Cors::default(),
            tls: TlsSettings::default(),
            auth: AuthSettings::default(),
            limits: Limits::default(),
            topics: TopicRules::default(),
            connect: ConnectSettings::default(),
            stall_timeout: Duration::ZERO,
            cluster: ClusterSettings::default(),
            processing_log: ProcessingLogSettings::default(),
            continuation: ContinuationSettings::default(),
            streams_deletes: false,
            pull_rules: PullRules::ALL,
            assert_topic_timeout: Duration::ZERO,
            assert_schema_timeout: Duration::ZERO,
            state_dir: None,
            bootstrap_servers: None,
            registry: ClientSettings::default(),
            workers: std::thread::available_parallelism().map_or(1, usize::from),
            memory_limit: 0,
            own_topics: OwnTopics::default(),
            defaults: Defaults::default(),
            tuning: Tuning::default(),
            embedded: EmbeddedSettings::default(),
            given: BTreeMap::new(),
            references: BTreeMap::new(),
            kafka_clients: BTreeMap::new(),
        };
        for setting in all() {
            setting
                .default
                .iter()
                .for_each(|value| (setting.apply)(&mut settings, value).expect("the default is valid"));
        }
        settings
    }
}

impl Settings {
    /// Applies a server's settings in order, so that later ones win. Also returns one warning for each that is ignored.
    pub fn load(given: impl IntoIterator<Item = (String, String)>) -> Result<(Settings, Vec<String>)> {
        let (mut settings, mut warnings) = (Settings::default(), BTreeMap::new());
        let given = Vec::from_iter(given);
        let providers = Providers::declared_in(&given).map_err(Error::invalid)?;
        for (name, written) in given.into_iter().filter(|(name, _)| !is_about_providers(name)) {
            let value = providers.resolve(&written);
            let value = value.map_err(|cause| Error::invalid(format!("cannot resolve {name}: {cause}")))?;
            if value != written {
                settings.references.insert(value.clone(), written);
            } else if written.contains("${file:") || written.contains("${env:") {
                let warning =
                    format!("{name} is taken as it is written, since config.providers does not name its provider");
                warnings.insert(name.clone(), warning);
            }
            match meaning(&name, &value)? {
                Meaning::Ours(setting) => settings.apply(setting, &value)?,
                Meaning::KafkaClient => drop(settings.kafka_clients.insert(unprefixed(&name).to_owned(), value)),
                Meaning::OwnTopic => settings.own_topics.set(&name, &value),
                Meaning::NoEffect => {
                    drop(warnings.insert(name.clone(), format!("the setting {name} has no effect in Freshet")))
                }
                // Ignoring one of these would leave a server open that its owner believes to be closed.
                Meaning::Unknown if PROTECTIVE.iter().any(|prefix| name.starts_with(prefix)) => {
                    return Err(Error::invalid(format!("the setting {name} is not supported yet")));
                }
                Meaning::Unknown if name.starts_with("freshet.") => return Err(Error::invalid(unknown(&name))),
                Meaning::Unknown => drop(warnings.insert(name.clone(), unknown(&name))),
            }
        }
        settings.check_tls().and_then(|()| settings.auth.check(&settings.tls)).map_err(Error::invalid)?;
        settings.share_stores();
        settings.connect.worker_config.iter().for_each(|file| settings.topics.add_those_of_worker(file));
        Ok((settings, warnings.into_values().collect()))
    }

    /// The setting that an environment variable such as `KSQL_BOOTSTRAP_SERVERS` stands for, as in ksqlDB's image.
    pub fn name_of_variable(variable: &str) -> Option<String> {
        let name = variable.strip_prefix("KSQL_")?.to_lowercase();
        Some(name.replace("___", "-").replace("__", "\0").replace('_', ".").replace('\0', "_"))
    }

    /// These settings with a request's own. A request cannot change brokers, credentials or paths.
    pub fn for_request(&self, properties: &BTreeMap<String, String>) -> Result<Cow<'_, Settings>> {
        let mut settings = Cow::Borrowed(self);
        for (name, value) in properties {
            Settings::check_request_may_set(name)?;
            if let Meaning::Ours(setting @ Setting { scope: Scope::Query, .. }) = meaning(name, value)? {
                settings.to_mut().apply(setting, value)?;
            }
        }
        Ok(settings)
    }

    /// Whether a query runs alike under the settings of two requests.
    pub fn tune_alike(&self, one: &BTreeMap<String, String>, other: &BTreeMap<String, String>) -> bool {
        let tuning = |properties| self.for_request(properties).ok().map(|settings| settings.tuning);
        tuning(one) == tuning(other)
    }

    pub fn check_request_may_set(name: &str) -> Result<()> {
        let is_connection = ["sasl.", "ssl.", "security.", "bootstrap."].iter().any(|part| name.contains(part));
        // Only a Kafka client's setting can fail here, over the value that it lacks.
        match meaning(name, "").unwrap_or(Meaning::KafkaClient) {
            Meaning::Unknown => return Err(Error::invalid(unknown(name))),
            Meaning::Ours(setting) if setting.scope != Scope::Server => return Ok(()),
            Meaning::KafkaClient | Meaning::OwnTopic | Meaning::NoEffect if !is_connection => return Ok(()),
            _ => {}
        }
        Err(Error::invalid(format!("the setting {name} belongs to the server, and a request cannot change it")))
    }

    /// Whether a request that sets it changes anything.
    pub fn applies_to_queries(name: &str) -> bool {
        all().any(|setting| setting.scope == Scope::Query && setting.has_name(name))
    }

    /// Most settings have more than one name.
    pub fn are_one(name: &str, other: &str) -> bool {
        unprefixed(name) == unprefixed(other) || all().any(|setting| setting.has_name(name) && setting.has_name(other))
    }

    /// Whether it is read from a server's configuration.
    pub fn applies_to_servers(name: &str) -> bool {
        is_about_providers(name) || !matches!(meaning(name, ""), Ok(Meaning::NoEffect | Meaning::Unknown))
    }

    /// `name` is the setting's own.
    pub fn is_given(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    fn as_written<'v>(&'v self, value: &'v str) -> &'v str {
        self.references.get(value).map_or(value, String::as_str)
    }

    fn apply(&mut self, setting: &Setting, value: &str) -> Result<()> {
        let shown = secret::shown(setting.name, self.as_written(value)).to_owned();
        let invalid = |cause| Error::invalid(format!("invalid value '{shown}' for {}: {cause}", setting.name));
        (setting.apply)(self, value.trim()).map_err(invalid)?;
        self.given.insert(setting.name.to_owned(), value.to_owned());
        Ok(())
    }

    /// `None` for the embedded log.
    pub fn kafka(&self) -> freshet_log::Result<Option<KafkaSettings>> {
        let Some(servers) = &self.bootstrap_servers else { return Ok(None) };
        let mut kafka = KafkaSettings::new(servers);
        self.kafka_clients.iter().try_for_each(|(name, value)| kafka.set(name, value).map(drop))?;
        Ok(Some(kafka))
    }

    pub fn state_dir(&self) -> PathBuf {
        self.state_dir.clone().unwrap_or_else(|| self.data_dir.join("state"))
    }

    /// What the names of this service's topics and groups begin with.
    pub fn internal_prefix(&self) -> String {
        format!("{INTERNAL_PREFIX}{}", self.service_id)
    }

    /// A headless service has its own, so that a file never replaces statements that were typed in.
    pub fn command_topic(&self) -> String {
        format!("{}_{}", self.internal_prefix(), if self.queries_file.is_some() { "configs" } else { "command_topic" })
    }

    /// `None` when nothing is written to one.
    pub fn processing_log_topic(&self) -> Option<String> {
        let log = &self.processing_log;
        let is_on = log.creates_topic || log.creates_stream;
        log.topic.clone().or_else(|| is_on.then(|| format!("{}ksql_processing_log", self.service_id)))
    }

    /// What the names of the servers' group and of their shared topics begin with.
    pub fn servers_prefix(&self) -> String {
        format!("{}_{}", self.internal_prefix(), if self.queries_file.is_some() { "headless_" } else { "" })
    }

    /// The topic that the servers report in.
    pub fn reports_topic(&self) -> String {
        format!("{}servers", self.servers_prefix())
    }

    pub fn list(&self, request: &BTreeMap<String, String>) -> Vec<Property> {
        let ours = all().map(|setting| {
            let requested = request.iter().find(|(name, _)| setting.scope == Scope::Query && setting.has_name(name));
            let (value, origin) = match (requested, self.given.get(setting.name)) {
                (Some((_, value)), _) => (Some(value.clone()), PropertyOrigin::Request),
                (None, Some(value)) => (Some(value.clone()), PropertyOrigin::Server),
                (None, None) => (setting.default.map(str::to_owned), PropertyOrigin::Default),
            };
            let value = value.map(|value| secret::shown(setting.name, self.as_written(&value)).to_owned());
            Property { name: setting.name.to_owned(), value, origin, per_query: setting.scope == Scope::Query }
        });
        let kafka = self.kafka_clients.iter().map(|(name, value)| {
            let value = Some(secret::shown(name, self.as_written(value)).to_owned());
            let prefix = if all().any(|setting| setting.name == name) { STREAMS_PREFIX } else { "" };
            Property { name: format!("{prefix}{name}"), value, origin: PropertyOrigin::Server, per_query: false }
        });
        let of_topics = self.own_topics.given().map(|(name, value)| {
            let value = Some(self.as_written(value).to_owned());
            Property { name, value, origin: PropertyOrigin::Server, per_query: false }
        });
        ours.chain(kafka).chain(of_topics).collect()
    }

    /// The table of `docs/settings.md`.
    pub fn reference() -> String {
        let row = |setting: &Setting| {
            let default =
                setting.default.filter(|value| !value.is_empty()).map(|value| format!("`{value}`")).unwrap_or_default();
            let per_query = if setting.scope == Scope::Query { "yes" } else { "" };
            format!("| `{}` | {default} | {per_query} | {} |\n", setting.name, setting.description)
        };
        "| Setting | Default | For each query | Meaning |\n|---|---|---|---|\n".to_owned()
            + &all().map(row).collect::<String>()
    }
}

/// Every setting but those of the Kafka clients.
fn all() -> impl Iterator<Item = &'static Setting> {
    [
        http::SETTINGS,
        postgres::SETTINGS,
        tls::SETTINGS,
        auth::SETTINGS,
        topics::SETTINGS,
        limits::SETTINGS,
        known::SETTINGS,
        own_topics::SETTINGS,
        registry::SETTINGS,
        continuation::SETTINGS,
        embedded::SETTINGS,
        cluster::SETTINGS,
        processing_log::SETTINGS,
        connect::SETTINGS,
    ]
    .into_iter()
    .flatten()
}

fn unprefixed(name: &str) -> &str {
    name.strip_prefix(STREAMS_PREFIX).unwrap_or(name)
}

fn meaning(name: &str, value: &str) -> Result<Meaning> {
    if let Some(setting) = all().find(|setting| setting.has_name(name)) {
        return Ok(Meaning::Ours(setting));
    }
    if let Some(name) = own_topics::topic_setting(name) {
        return Ok(if own_topics::is_fixed(name) { Meaning::NoEffect } else { Meaning::OwnTopic });
    }
    let matches = |pattern: &&str| {
        pattern.strip_suffix('*').map_or(*pattern == unprefixed(name), |stem| unprefixed(name).starts_with(stem))
    };
    if NO_EFFECT.iter().any(matches) {
        return Ok(Meaning::NoEffect);
    }
    Ok(match KafkaSettings::new("").set(unprefixed(name), value)? {
        Understood::Applied => Meaning::KafkaClient,
        Understood::NoEffect => Meaning::NoEffect,
        Understood::Unknown => Meaning::Unknown,
    })
}

fn unknown(name: &str) -> String {
    let ours = all().map(|setting| unprefixed(setting.name)).chain(NO_EFFECT.iter().copied());
    match nearest_name(unprefixed(name), ours.chain(KafkaSettings::names())) {
        Some(nearest) => format!("unknown setting {name}; did you mean {nearest}?"),
        None => format!("unknown setting {name}"),
    }
}
