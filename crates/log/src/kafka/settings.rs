//! Client settings under the names of Kafka's Java client, and what they mean to librdkafka.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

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
    (PRODUCER, "message.max.bytes", "1048576"),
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
    // So that added partitions are noticed.
    (GROUP, "topic.metadata.refresh.interval.ms", "30000"),
];

enum Meaning {
    Same,
    Renamed(&'static str),
    /// Its value is rewritten, by `translate`.
    Translated,
}

const SETTINGS: &[(&str, &[Role], Meaning)] = {
    use Meaning::*;
    &[
        ("bootstrap.servers", ALL, Same),
        ("client.id", ALL, Same),
        ("client.rack", ALL, Same),
        ("client.dns.lookup", ALL, Same),
        ("connections.max.idle.ms", ALL, Same),
        ("metadata.max.age.ms", ALL, Renamed("topic.metadata.refresh.interval.ms")),
        ("receive.buffer.bytes", ALL, Translated),
        ("send.buffer.bytes", ALL, Translated),
        ("reconnect.backoff.ms", ALL, Same),
        ("reconnect.backoff.max.ms", ALL, Same),
        ("retry.backoff.ms", ALL, Same),
        ("retry.backoff.max.ms", ALL, Same),
        ("socket.connection.setup.timeout.ms", ALL, Same),
        ("security.protocol", ALL, Same),
        ("sasl.mechanism", ALL, Same),
        ("sasl.jaas.config", ALL, Translated),
        ("ssl.endpoint.identification.algorithm", ALL, Translated),
        ("ssl.truststore.location", ALL, Translated),
        ("ssl.truststore.certificates", ALL, Translated),
        ("ssl.keystore.location", ALL, Translated),
        ("ssl.keystore.password", ALL, Same),
        ("ssl.keystore.certificate.chain", ALL, Translated),
        ("ssl.keystore.key", ALL, Translated),
        ("ssl.key.password", ALL, Same),
        ("batch.size", PRODUCER, Same),
        ("buffer.memory", PRODUCER, Translated),
        ("compression.type", PRODUCER, Same),
        ("linger.ms", PRODUCER, Same),
        ("max.in.flight.requests.per.connection", PRODUCER, Same),
        ("max.request.size", PRODUCER, Renamed("message.max.bytes")),
        ("request.timeout.ms", PRODUCER, Same),
        ("transaction.timeout.ms", PRODUCER, Same),
        ("check.crcs", READER, Same),
        ("fetch.max.bytes", READER, Same),
        ("fetch.max.wait.ms", READER, Renamed("fetch.wait.max.ms")),
        ("fetch.min.bytes", READER, Same),
        ("max.partition.fetch.bytes", READER, Same),
        ("heartbeat.interval.ms", GROUP, Same),
        ("max.poll.interval.ms", GROUP, Same),
        ("session.timeout.ms", GROUP, Same),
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
    "sasl.client.callback.handler.class",
    "sasl.kerberos.service.name",
    "sasl.login.callback.handler.class",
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
    given: BTreeMap<String, Native>,
}

fn split_prefix(name: &str) -> (Option<&'static [Role]>, &str) {
    PREFIXES.iter().find_map(|(prefix, roles)| Some((Some(*roles), name.strip_prefix(prefix)?))).unwrap_or((None, name))
}

impl KafkaSettings {
    pub fn new(bootstrap_servers: &str) -> KafkaSettings {
        let servers = vec![("bootstrap.servers", bootstrap_servers.to_owned())];
        KafkaSettings { given: BTreeMap::from([("bootstrap.servers".to_owned(), servers)]) }
    }

    /// A name prefixed with `consumer.`, `producer.` or `admin.` applies to those clients only, and wins there.
    pub fn set(&mut self, java_name: &str, value: &str) -> Result<Understood> {
        let (scope, name) = split_prefix(java_name);
        let Some((name, roles, meaning)) = SETTINGS.iter().find(|setting| setting.0 == name) else {
            return Ok(match name {
                _ if IMPLIED.contains(&name) => Understood::Applied,
                _ if NO_EFFECT.contains(&name) => Understood::NoEffect,
                _ => Understood::Unknown,
            });
        };
        if scope.is_some_and(|scope| !scope.iter().any(|role| roles.contains(role))) {
            return Ok(Understood::NoEffect);
        }
        let invalid = |reason| Error::InvalidSetting { name: java_name.into(), reason };
        let native = match meaning {
            Meaning::Same => vec![(*name, value.to_owned())],
            Meaning::Renamed(native_name) => vec![(*native_name, value.to_owned())],
            Meaning::Translated => translate(name, value).map_err(invalid)?,
        };
        let config: ClientConfig = native.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        config.create_native_config().map_err(|error| invalid(reason_of(error)))?;
        self.given.insert(java_name.into(), native);
        Ok(Understood::Applied)
    }

    /// Every name that [`KafkaSettings::set`] knows, with no prefix.
    pub fn names() -> Vec<&'static str> {
        let applied = SETTINGS.iter().map(|setting| setting.0);
        let mut names: Vec<_> = applied.chain(IMPLIED.iter().chain(NO_EFFECT).copied()).collect();
        names.sort_unstable();
        names
    }

    pub(super) fn config(&self, role: Role) -> Result<ClientConfig> {
        let mut config = ClientConfig::new();
        for (_, name, value) in DEFAULTS.iter().filter(|default| default.0.contains(&role)) {
            config.set(*name, *value);
        }
        for prefixed in [false, true] {
            for (java_name, native) in &self.given {
                let (scope, name) = split_prefix(java_name);
                let applies = SETTINGS.iter().any(|setting| setting.0 == name && setting.1.contains(&role));
                if applies && scope.is_some() == prefixed && scope.unwrap_or(ALL).contains(&role) {
                    config.extend(native.iter().map(|(name, value)| (name.to_string(), value.clone())));
                }
            }
        }
        let number = |name| config.get(name).and_then(|text| text.trim().parse::<u64>().ok());
        // The largest record that may be sent must fit in the queue.
        if let Some((queue, record)) = number("queue.buffering.max.kbytes").zip(number("message.max.bytes")) {
            config.set("queue.buffering.max.kbytes", queue.max(record.div_ceil(1024)).to_string());
        }
        if config.get("bootstrap.servers").is_none_or(|servers| servers.trim().is_empty()) {
            let reason = "it is empty; write host:port".into();
            return Err(Error::InvalidSetting { name: "bootstrap.servers".into(), reason });
        }
        Ok(config)
    }

    pub(super) fn duration(&self, role: Role, name: &str) -> Result<Option<Duration>> {
        Ok(self.config(role)?.get(name).and_then(|millis| millis.trim().parse().ok()).map(Duration::from_millis))
    }

    pub(super) fn session_timeout(&self) -> Result<Duration> {
        Ok(self.duration(Role::Group, "session.timeout.ms")?.unwrap_or(super::PATIENCE))
    }
}

/// Without the value, which may be a secret.
pub(super) fn reason_of(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, ..) => reason,
        _ => "it contains a NUL character".into(),
    }
}

fn translate(name: &str, value: &str) -> std::result::Result<Native, String> {
    let number = || value.trim().parse::<i64>().map_err(|_| format!("'{value}' is not a whole number"));
    let one = |name, value: &str| Ok(vec![(name, value.to_owned())]);
    match name {
        "receive.buffer.bytes" => one("socket.receive.buffer.bytes", &number()?.max(0).to_string()),
        "send.buffer.bytes" => one("socket.send.buffer.bytes", &number()?.max(0).to_string()),
        "buffer.memory" => one("queue.buffering.max.kbytes", &(number()? / 1024).to_string()),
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
        "sasl.jaas.config" => {
            let module = value.split_whitespace().next().unwrap_or_default();
            if !module.ends_with("PlainLoginModule") && !module.ends_with("ScramLoginModule") {
                return Err("only PlainLoginModule and ScramLoginModule are supported".into());
            }
            let mut options = jaas_options(value);
            let mut option = |name| options.remove(name).ok_or_else(|| format!("it has no {name}=\"...\""));
            Ok(vec![("sasl.username", option("username")?), ("sasl.password", option("password")?)])
        }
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

/// The `name="value"` pairs of a JAAS entry. Values may be in either kind of quotes, or in none.
fn jaas_options(mut entry: &str) -> BTreeMap<&str, String> {
    let mut options = BTreeMap::new();
    while let Some((before, after)) = entry.split_once('=') {
        let mut characters = after.trim_start().chars();
        let quote = characters.clone().next().filter(|first| matches!(first, '"' | '\''));
        if quote.is_some() {
            characters.next();
        }
        let mut value = String::new();
        while let Some(character) = characters.next() {
            match character {
                _ if quote.map_or(character == ';' || character.is_whitespace(), |quote| character == quote) => break,
                '\\' => value.extend(characters.next()),
                _ => value.push(character),
            }
        }
        options.insert(before.split_whitespace().last().unwrap_or_default(), value);
        entry = characters.as_str();
    }
    options
}

impl fmt::Debug for KafkaSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.given.iter().map(|(name, native)| {
            let secret = ["password", "jaas.config", "keystore.key"].iter().any(|ending| name.ends_with(ending));
            (name, if secret { "[hidden]" } else { native[0].1.as_str() })
        });
        f.debug_map().entries(shown).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let get = |role, name| settings.config(role).unwrap().get(name).map(str::to_owned);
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
        let settings =
            settings(&[("security.protocol", "SASL_SSL"), ("sasl.jaas.config", jaas), ("ssl.key.password", "s3")]);
        let config = settings.config(Role::Admin).unwrap();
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
    fn stores_are_told_by_their_content() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_str().unwrap();
        std::fs::write(path, [0xFE, 0xED, 0xFE, 0xED, 0]).unwrap();
        assert!(settings(&[]).set("ssl.keystore.location", path).unwrap_err().to_string().contains("keytool"));
        std::fs::write(path, "-----BEGIN CERTIFICATE-----").unwrap();
        let config = settings(&[("ssl.truststore.location", path)]).config(Role::Reader).unwrap();
        assert_eq!(config.get("ssl.ca.location"), Some(path));
        assert_eq!(
            restore_pem_lines("-----BEGIN X----- ab cd -----END X-----"),
            "-----BEGIN X-----\nab\ncd\n-----END X-----\n"
        );
    }
}
