//! Client settings under the names of Kafka's Java client, and what they mean to librdkafka.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use super::login::{self, Credentials, Login};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Understood {
    Applied,
    /// A Java client's setting that means nothing here, or that Freshet must choose itself.
    NoEffect,
    Unknown,
}

/// What a client is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Admin,
    Producer,
    /// A producer with no transactions.
    Appender,
    Reader,
    Group,
}

const ALL: &[Role] = &[Role::Admin, Role::Producer, Role::Appender, Role::Reader, Role::Group];
const PRODUCER: &[Role] = &[Role::Producer, Role::Appender];
const READER: &[Role] = &[Role::Reader];
const GROUP: &[Role] = &[Role::Group];
const CONSUMERS: &[Role] = &[Role::Reader, Role::Group];

const PREFIXES: [(&str, &[Role]); 3] = [("admin.", &[Role::Admin]), ("producer.", PRODUCER), ("consumer.", CONSUMERS)];

const DEFAULTS: &[(&[Role], &str, &str)] = &[
    (ALL, "client.id", "freshet"),
    (ALL, "allow.auto.create.topics", "false"),
    (ALL, "enable.metrics.push", "false"),
    (ALL, "socket.keepalive.enable", "true"),
    // A transaction that follows another closely is told to try again.
    (ALL, "retry.backoff.ms", "10"),
    // Half of this also passes before a new client's second connection.
    (ALL, "reconnect.backoff.ms", "20"),
    (ALL, "reconnect.backoff.max.ms", "1000"),
    // A deleted topic is taken for a new one that is still spreading, for this long.
    (ALL, "topic.metadata.propagation.max.ms", "2000"),
    (PRODUCER, "enable.idempotence", "true"),
    (PRODUCER, "transaction.timeout.ms", "10000"),
    // Longer than a transaction, whose commit does not wait for it. librdkafka's thread spins while a record whose
    // linger is over waits behind an unanswered request.
    (&[Role::Producer], "linger.ms", "250"),
    (&[Role::Appender], "linger.ms", "20"),
    (PRODUCER, "batch.size", "262144"),
    // What fits a broker's request. Each topic has its own limit below that.
    (PRODUCER, "message.max.bytes", "100000000"),
    (PRODUCER, "queue.buffering.max.kbytes", "4096"),
    (PRODUCER, "queue.buffering.max.messages", "20000"),
    (CONSUMERS, "enable.auto.commit", "false"),
    (CONSUMERS, "enable.auto.offset.store", "false"),
    (CONSUMERS, "isolation.level", "read_committed"),
    (READER, "auto.offset.reset", "error"),
    (READER, "enable.partition.eof", "true"),
    // For each input. It holds two fetches, so that one is under way while the other is read.
    (READER, "queued.min.messages", "10000"),
    (READER, "queued.max.messages.kbytes", "1024"),
    (READER, "max.partition.fetch.bytes", "524288"),
    // A full queue is looked at again soon, since it is small.
    (READER, "fetch.queue.backoff.ms", "5"),
    // A broker serves one fetch at a time, so a busy or new input waits this long behind idle ones, and its queue must
    // last that long. Shorter, a trickle of records would cost more fetches.
    (READER, "fetch.wait.max.ms", "40"),
    (READER, "fetch.error.backoff.ms", "100"),
    (GROUP, "partition.assignment.strategy", "range"),
    (GROUP, "session.timeout.ms", "10000"),
];

enum Meaning {
    Same,
    /// A number, under librdkafka's name. Java allows more than librdkafka's range, whose ends then stand in.
    Number(&'static str, RangeInclusive<i64>),
    /// Its value is rewritten, by `translate`.
    Translated,
}

const HOUR: i64 = 3_600_000;
const INT: i64 = i32::MAX as i64;

const SETTINGS: &[(&str, &[Role], Meaning)] = {
    use Meaning::*;
    &[
        ("bootstrap.servers", ALL, Same),
        ("client.id", ALL, Same),
        ("client.rack", ALL, Same),
        ("client.dns.lookup", ALL, Same),
        // For never, Java has -1 and librdkafka 0.
        ("connections.max.idle.ms", ALL, Number("connections.max.idle.ms", 0..=INT)),
        ("metadata.max.age.ms", ALL, Number("topic.metadata.refresh.interval.ms", 1000..=HOUR)),
        ("receive.buffer.bytes", ALL, Number("socket.receive.buffer.bytes", 0..=100_000_000)),
        ("send.buffer.bytes", ALL, Number("socket.send.buffer.bytes", 0..=100_000_000)),
        ("reconnect.backoff.ms", ALL, Number("reconnect.backoff.ms", 0..=HOUR)),
        ("reconnect.backoff.max.ms", ALL, Number("reconnect.backoff.max.ms", 0..=HOUR)),
        ("retry.backoff.ms", ALL, Number("retry.backoff.ms", 1..=300_000)),
        ("retry.backoff.max.ms", ALL, Number("retry.backoff.max.ms", 1..=300_000)),
        ("socket.connection.setup.timeout.ms", ALL, Number("socket.connection.setup.timeout.ms", 1000..=INT)),
        ("security.protocol", ALL, Same),
        ("ssl.endpoint.identification.algorithm", ALL, Translated),
        ("ssl.truststore.location", ALL, Translated),
        ("ssl.truststore.certificates", ALL, Translated),
        ("ssl.keystore.location", ALL, Translated),
        ("ssl.keystore.password", ALL, Same),
        ("ssl.keystore.certificate.chain", ALL, Translated),
        ("ssl.keystore.key", ALL, Translated),
        ("ssl.key.password", ALL, Same),
        ("batch.size", PRODUCER, Number("batch.size", 1..=INT)),
        ("buffer.memory", PRODUCER, Translated),
        ("compression.type", PRODUCER, Same),
        ("linger.ms", PRODUCER, Number("linger.ms", 0..=900_000)),
        // Idempotence allows no more.
        ("max.in.flight.requests.per.connection", PRODUCER, Number("max.in.flight", 1..=5)),
        ("max.request.size", PRODUCER, Number("message.max.bytes", 1000..=1_000_000_000)),
        ("request.timeout.ms", PRODUCER, Number("request.timeout.ms", 1..=900_000)),
        ("transaction.timeout.ms", PRODUCER, Number("transaction.timeout.ms", 1000..=INT)),
        ("check.crcs", READER, Same),
        ("fetch.max.bytes", READER, Number("fetch.max.bytes", 1000..=INT - 512)),
        ("fetch.max.wait.ms", READER, Number("fetch.wait.max.ms", 0..=300_000)),
        ("fetch.min.bytes", READER, Number("fetch.min.bytes", 1..=100_000_000)),
        ("max.partition.fetch.bytes", READER, Number("max.partition.fetch.bytes", 1..=1_000_000_000)),
        ("heartbeat.interval.ms", GROUP, Number("heartbeat.interval.ms", 1..=HOUR)),
        ("max.poll.interval.ms", GROUP, Number("max.poll.interval.ms", 1..=24 * HOUR)),
        ("session.timeout.ms", GROUP, Number("session.timeout.ms", 1..=HOUR)),
    ]
};

/// The kind of a store is told from its content, so its type is accepted and not needed.
const IMPLIED: &[&str] = &["ssl.keystore.type", "ssl.truststore.type"];

const NO_EFFECT: &[&str] = &[
    "acks",
    "allow.auto.create.topics",
    "auto.commit.interval.ms",
    "default.api.timeout.ms",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.metrics.push",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "interceptor.classes",
    "isolation.level",
    "max.block.ms",
    "max.poll.records",
    "metric.reporters",
    "partition.assignment.strategy",
    "partitioner.class",
    "retries",
    "ssl.cipher.suites",
    "ssl.enabled.protocols",
    "ssl.protocol",
    "ssl.truststore.password",
    "transactional.id",
];

/// librdkafka's names and values.
type Native = Vec<(&'static str, String)>;

#[derive(Clone)]
pub struct KafkaSettings {
    /// By the name given, prefix included.
    given: BTreeMap<String, Given>,
    /// Empty until [`KafkaSettings::logged_in`].
    logins: Vec<(Role, Login, Arc<Credentials>)>,
}

#[derive(Clone)]
struct Given {
    value: String,
    roles: &'static [Role],
    /// Empty for the settings of a login, which mean something only together.
    native: Native,
}

/// All that one client is made from.
#[derive(Clone)]
pub(super) struct Config {
    pub native: ClientConfig,
    pub credentials: Option<Arc<Credentials>>,
    /// How much a producer may hold. librdkafka's own bound is higher, since the largest record must fit it.
    pub buffer_bytes: usize,
}

fn split_prefix(name: &str) -> (Option<&'static [Role]>, &str) {
    PREFIXES.iter().find_map(|(prefix, roles)| Some((Some(*roles), name.strip_prefix(prefix)?))).unwrap_or((None, name))
}

impl KafkaSettings {
    pub fn new(bootstrap_servers: &str) -> KafkaSettings {
        let (name, value) = ("bootstrap.servers", bootstrap_servers.to_owned());
        let servers = Given { native: vec![(name, value.clone())], value, roles: ALL };
        KafkaSettings { given: BTreeMap::from([(name.to_owned(), servers)]), logins: Vec::new() }
    }

    /// A name prefixed with `consumer.`, `producer.` or `admin.` applies to those clients only, and wins there.
    pub fn set(&mut self, java_name: &str, value: &str) -> Result<Understood> {
        let (scope, name) = split_prefix(java_name);
        let (roles, native) = match SETTINGS.iter().find(|setting| setting.0 == name) {
            Some((_, roles, _)) if scope.is_some_and(|scope| !scope.iter().any(|role| roles.contains(role))) => {
                return Ok(Understood::NoEffect);
            }
            Some((name, roles, meaning)) => (*roles, meaning.native(name, value)),
            None if login::SETTINGS.contains(&name) => (ALL, login::check(name, value).map(|()| Vec::new())),
            None if IMPLIED.contains(&name) => return Ok(Understood::Applied),
            None if NO_EFFECT.contains(&name) => return Ok(Understood::NoEffect),
            None => return Ok(Understood::Unknown),
        };
        let invalid = |reason| Error::InvalidSetting { name: java_name.into(), reason };
        let native = native.map_err(invalid)?;
        let config: ClientConfig = native.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        config.create_native_config().map_err(|error| invalid(reason_of(error)))?;
        self.given.insert(java_name.into(), Given { value: value.to_owned(), roles, native });
        Ok(Understood::Applied)
    }

    /// Every name that [`KafkaSettings::set`] knows, with no prefix.
    pub fn names() -> Vec<&'static str> {
        let applied = SETTINGS.iter().map(|setting| setting.0);
        let mut names: Vec<_> = applied.chain([login::SETTINGS, IMPLIED, NO_EFFECT].concat()).collect();
        names.sort_unstable();
        names
    }

    /// By their names with no prefix.
    fn given_for(&self, role: Role) -> BTreeMap<&str, &Given> {
        let mut all: Vec<_> = self.given.iter().map(|(name, given)| (split_prefix(name), given)).collect();
        all.retain(|((scope, _), given)| given.roles.contains(&role) && scope.unwrap_or(ALL).contains(&role));
        all.sort_by_key(|((scope, _), _)| scope.is_some());
        all.into_iter().map(|((_, name), given)| (name, given)).collect()
    }

    /// These settings, with a first token or ticket for each login that they describe.
    pub(super) fn logged_in(&self) -> Result<KafkaSettings> {
        let (failed, mut logins) = (|cause| Error::Kafka { action: "log in to Kafka".into(), cause }, Vec::new());
        for &role in ALL {
            let given = self.given_for(role).into_iter().map(|(name, given)| (name, given.value.as_str())).collect();
            let Some(login) = Login::of(&given).map_err(failed)? else { continue };
            let credentials = match logins.iter().find(|(_, known, _)| *known == login) {
                Some((.., credentials)) => Arc::clone(credentials),
                None => Arc::new(login.clone().make().map_err(failed)?),
            };
            logins.push((role, login, credentials));
        }
        Ok(KafkaSettings { given: self.given.clone(), logins })
    }

    pub(super) fn config(&self, role: Role) -> Result<Config> {
        let credentials = self.logins.iter().find(|(of, ..)| *of == role).map(|(.., credentials)| credentials.clone());
        let mut native = ClientConfig::new();
        for (_, name, value) in DEFAULTS.iter().filter(|default| default.0.contains(&role)) {
            native.set(*name, *value);
        }
        let given = self.given_for(role).into_values().flat_map(|given| &given.native);
        for (name, value) in given.chain(credentials.iter().flat_map(|credentials| &credentials.native)) {
            native.set(*name, value);
        }
        let buffer_kbytes = native.get("queue.buffering.max.kbytes").and_then(|text| text.parse().ok());
        let buffer_bytes = buffer_kbytes.unwrap_or(usize::MAX).saturating_mul(1024);
        reconcile(&mut native);
        if native.get("bootstrap.servers").is_none_or(|servers| servers.trim().is_empty()) {
            let reason = "it is empty; write host:port".into();
            return Err(Error::InvalidSetting { name: "bootstrap.servers".into(), reason });
        }
        Ok(Config { native, credentials, buffer_bytes })
    }

    pub(super) fn duration(&self, role: Role, name: &str) -> Result<Option<Duration>> {
        Ok(self.config(role)?.native.get(name).and_then(|millis| millis.trim().parse().ok()).map(Duration::from_millis))
    }

    pub(super) fn session_timeout(&self) -> Result<Duration> {
        Ok(self.duration(Role::Group, "session.timeout.ms")?.unwrap_or(super::PATIENCE))
    }
}

/// librdkafka demands an order of some pairs of settings, where Java takes any.
fn reconcile(config: &mut ClientConfig) {
    let mut follow = |name, leader, adjust: fn(Option<u64>, u64) -> u64| {
        let number = |name| config.get(name).and_then(|text| text.parse().ok());
        if let Some(value) = number(leader).map(|leader| adjust(number(name), leader)) {
            config.set(name, value.to_string());
        }
    };
    // The largest record that may be sent must fit in the queue.
    follow("queue.buffering.max.kbytes", "message.max.bytes", |own, record| {
        own.unwrap_or(0).max(record.div_ceil(1024))
    });
    // A fetch still brings one record that is larger.
    follow("message.max.bytes", "fetch.max.bytes", |_, fetch| fetch.min(1_000_000));
    follow("max.poll.interval.ms", "session.timeout.ms", |own, session| own.unwrap_or(300_000).max(session));
    follow("reconnect.backoff.max.ms", "reconnect.backoff.ms", |own, first| own.unwrap_or(0).max(first));
    follow("linger.ms", "transaction.timeout.ms", |own, timeout| own.unwrap_or(0).min(timeout / 2));
}

/// Without the value, which may be a secret.
pub(super) fn reason_of(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, ..) => reason,
        _ => "it contains a NUL character".into(),
    }
}

impl Meaning {
    fn native(&self, name: &'static str, value: &str) -> std::result::Result<Native, String> {
        match self {
            Meaning::Same => Ok(vec![(name, value.to_owned())]),
            Meaning::Number(name, range) => {
                Ok(vec![(name, number(value)?.clamp(*range.start(), *range.end()).to_string())])
            }
            Meaning::Translated => translate(name, value),
        }
    }
}

/// No Java setting takes less than -1.
fn number(value: &str) -> std::result::Result<i64, String> {
    value.trim().parse().ok().filter(|&number| number >= -1).ok_or_else(|| "give a whole number, from 0 up".to_owned())
}

fn translate(name: &str, value: &str) -> std::result::Result<Native, String> {
    let one = |name, value: &str| Ok(vec![(name, value.to_owned())]);
    match name {
        "buffer.memory" => one("queue.buffering.max.kbytes", &(number(value)? / 1024).clamp(1, INT).to_string()),
        "ssl.endpoint.identification.algorithm" => {
            one("ssl.endpoint.identification.algorithm", if value.is_empty() { "none" } else { value })
        }
        "ssl.truststore.certificates" => one("ssl.ca.pem", &restore_pem_lines(value)),
        "ssl.keystore.certificate.chain" => one("ssl.certificate.pem", &restore_pem_lines(value)),
        "ssl.keystore.key" => one("ssl.key.pem", &restore_pem_lines(value)),
        "ssl.truststore.location" => match store_kind(value)? {
            StoreKind::Pem => one("ssl.ca.location", value),
            _ => Err(format!("a trust store must be PEM. Convert it: keytool -list -rfc -keystore {value} > ca.pem")),
        },
        "ssl.keystore.location" => match store_kind(value)? {
            StoreKind::Pem => Ok(vec![("ssl.certificate.location", value.into()), ("ssl.key.location", value.into())]),
            StoreKind::Pkcs12 => one("ssl.keystore.location", value),
            StoreKind::Jks => Err(format!(
                "a key store must be PEM or PKCS12. Convert it: \
                 keytool -importkeystore -srckeystore {value} -destkeystore keystore.p12 -deststoretype PKCS12"
            )),
        },
        _ => unreachable!("{name} is listed as translated"),
    }
}

enum StoreKind {
    Pem,
    Pkcs12,
    Jks,
}

fn store_kind(path: &str) -> std::result::Result<StoreKind, String> {
    let content = std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    Ok(match content.as_slice() {
        [0xFE, 0xED, 0xFE, 0xED, ..] => StoreKind::Jks,
        _ if content.windows(10).any(|window| window == b"-----BEGIN") => StoreKind::Pem,
        _ => StoreKind::Pkcs12,
    })
}

/// A properties file joins the lines of a PEM text. Java reads it anyway, and OpenSSL does not.
fn restore_pem_lines(pem: &str) -> String {
    let parts = pem.split("-----").enumerate().map(|(index, part)| match index % 2 {
        0 => part.split_whitespace().map(|line| format!("{line}\n")).collect(),
        _ => format!("-----{part}-----\n"),
    });
    parts.collect()
}

impl fmt::Debug for KafkaSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.given.iter().map(|(name, given)| (name, freshet_types::secret::shown(name, &given.value)));
        f.debug_map().entries(shown).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::native::Client;

    fn settings(pairs: &[(&str, &str)]) -> KafkaSettings {
        let mut settings = KafkaSettings::new("127.0.0.1:9092");
        for (name, value) in pairs {
            assert_eq!(settings.set(name, value), Ok(Understood::Applied), "{name}");
        }
        settings
    }

    #[test]
    fn a_prefixed_setting_wins_for_its_clients_only() {
        let settings =
            settings(&[("consumer.client.id", "reads"), ("client.id", "any"), ("max.request.size", "2000000")]);
        let get = |role, name| settings.config(role).unwrap().native.get(name).map(str::to_owned);
        assert_eq!(get(Role::Reader, "client.id").unwrap(), "reads");
        assert_eq!(get(Role::Appender, "message.max.bytes").unwrap(), "2000000");
        assert_eq!(get(Role::Producer, "client.id").unwrap(), "any");
        assert_eq!(get(Role::Producer, "message.max.bytes").unwrap(), "2000000");
        assert_eq!(get(Role::Reader, "message.max.bytes"), None);
    }

    #[test]
    fn jaas_gives_credentials_that_are_never_shown() {
        let jaas =
            r#"org.apache.kafka.common.security.scram.ScramLoginModule required username=ann password = "s3=\"c; r";"#;
        let settings = settings(&[
            ("security.protocol", "SASL_SSL"),
            ("sasl.mechanism", "SCRAM-SHA-256"),
            ("sasl.jaas.config", jaas),
            ("ssl.key.password", "s3"),
        ]);
        let config = settings.logged_in().unwrap().config(Role::Admin).unwrap().native;
        assert_eq!((config.get("sasl.username"), config.get("sasl.password")), (Some("ann"), Some("s3=\"c; r")));
        let shown = format!("{settings:?}");
        assert!(shown.contains("SASL_SSL") && !shown.contains("s3") && !shown.contains("ann"), "{shown}");
    }

    #[test]
    fn names_are_sorted_into_applied_idle_and_unknown() {
        let mut settings = settings(&[]);
        assert_eq!(settings.set("producer.acks", "1"), Ok(Understood::NoEffect));
        assert_eq!(settings.set("consumer.linger.ms", "1"), Ok(Understood::NoEffect));
        assert_eq!(settings.set("lingr.ms", "1"), Ok(Understood::Unknown));
        assert!(settings.set("compression.type", "zip").unwrap_err().to_string().contains("compression.type"));
        for name in KafkaSettings::names() {
            let outcome = settings.set(name, "2048");
            assert!(outcome != Ok(Understood::Unknown) && !format!("{outcome:?}").contains("No such conf"), "{name}");
        }
    }

    #[test]
    fn each_number_makes_a_client_at_both_ends_of_javas_range() {
        let numbers = SETTINGS.iter().filter(|setting| matches!(setting.2, Meaning::Number(..)));
        for ((name, roles, _), value) in numbers.flat_map(|setting| [(setting, "0"), (setting, "2147483647")]) {
            for &role in *roles {
                let mut config = settings(&[(name, value)]).config(role).unwrap();
                // So that it connects to nothing.
                config.native.remove("bootstrap.servers");
                let made = match role {
                    Role::Reader | Role::Group => Client::consumer(&config),
                    _ => Client::producer(&config),
                };
                assert_eq!(made.err(), None, "{name}={value}");
            }
        }
    }

    #[test]
    fn stores_are_told_by_their_content() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_str().unwrap();
        std::fs::write(path, [0xFE, 0xED, 0xFE, 0xED, 0]).unwrap();
        assert!(settings(&[]).set("ssl.keystore.location", path).unwrap_err().to_string().contains("keytool"));
        std::fs::write(path, "-----BEGIN CERTIFICATE-----").unwrap();
        let config = settings(&[("ssl.truststore.location", path)]).config(Role::Reader).unwrap().native;
        assert_eq!(config.get("ssl.ca.location"), Some(path));
        assert_eq!(
            restore_pem_lines("-----BEGIN X----- ab cd -----END X-----"),
            "-----BEGIN X-----\nab\ncd\n-----END X-----\n"
        );
    }
}
