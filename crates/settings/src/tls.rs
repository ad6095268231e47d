//! The `ssl.*` settings. As in ksqlDB, a name with no prefix serves the listener and the clients of Kafka and of Schema
//! Registry, and a client's own prefix overrides it for that client.

use std::path::PathBuf;

use crate::Settings;
use crate::setting::Scope::Server;
use crate::setting::{Setting, sets, setting};
use crate::values::{boolean, items, optional, parse};

#[derive(Clone, Default)]
pub struct TlsSettings {
    /// Whether the listener is `https`.
    pub is_on: bool,
    pub keystore: Option<PathBuf>,
    pub keystore_password: String,
    pub key_password: String,
    pub truststore: Option<PathBuf>,
    pub truststore_password: String,
    client_certificates: ClientCertificates,
    /// Empty for all of them.
    pub protocols: Vec<String>,
    /// Under IANA's names. Empty for the defaults.
    pub cipher_suites: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum ClientCertificates {
    #[default]
    None,
    Requested,
    Required,
}

impl TlsSettings {
    pub fn asks_for_certificates(&self) -> bool {
        self.client_certificates != ClientCertificates::None
    }

    pub fn requires_certificates(&self) -> bool {
        self.client_certificates == ClientCertificates::Required
    }
}

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "ssl.keystore.location",
        Server,
        None,
        sets!(tls.keystore, optional),
        "The server's key and certificate chain, in one PEM or PKCS #12 file.",
    ),
    setting(
        "ssl.keystore.password",
        Server,
        None,
        sets!(tls.keystore_password, parse),
        "The password of a PKCS #12 key store.",
    ),
    setting("ssl.key.password", Server, None, sets!(tls.key_password, parse), "The password of an encrypted PEM key."),
    setting(
        "ssl.truststore.location",
        Server,
        None,
        sets!(tls.truststore, optional),
        "The authorities that sign the certificates of clients and of other servers, as PEM or PKCS #12.",
    ),
    setting(
        "ssl.truststore.password",
        Server,
        None,
        sets!(tls.truststore_password, parse),
        "The password of a PKCS #12 trust store.",
    ),
    setting(
        "ssl.client.authentication",
        Server,
        Some("NONE"),
        sets!(tls.client_certificates, client_certificates),
        "Whether clients show a certificate: `NONE`, `REQUESTED` or `REQUIRED`.",
    ),
    setting(
        "ssl.client.auth",
        Server,
        None,
        |settings, text| {
            if boolean(text)? {
                settings.tls.client_certificates = ClientCertificates::Required;
            }
            Ok(())
        },
        "`true` is the older way to write `ssl.client.authentication=REQUIRED`.",
    ),
    setting(
        "ssl.enabled.protocols",
        Server,
        None,
        sets!(tls.protocols, names),
        "The listener's protocols: `TLSv1.2`, `TLSv1.3` or, by default, both.",
    ),
    setting(
        "ssl.cipher.suites",
        Server,
        None,
        sets!(tls.cipher_suites, names),
        "The listener's cipher suites, under IANA's names. By default, Mozilla's intermediate set.",
    ),
];

fn names(text: &str) -> Result<Vec<String>, String> {
    Ok(items(text).map(str::to_owned).collect())
}

fn client_certificates(text: &str) -> Result<ClientCertificates, String> {
    match text.to_uppercase().as_str() {
        "NONE" => Ok(ClientCertificates::None),
        "REQUESTED" => Ok(ClientCertificates::Requested),
        "REQUIRED" => Ok(ClientCertificates::Required),
        _ => Err("use NONE, REQUESTED or REQUIRED".to_owned()),
    }
}

impl Settings {
    /// Gives the stores to each client that speaks TLS and has none of its own.
    pub(crate) fn share_stores(&mut self) {
        let is_tls = |(name, value): (&String, &String)| {
            name.ends_with("security.protocol") && value.to_uppercase().contains("SSL")
        };
        if self.kafka_clients.iter().any(is_tls) {
            for name in
                ["ssl.keystore.location", "ssl.keystore.password", "ssl.key.password", "ssl.truststore.location"]
            {
                if let Some(value) = self.given.get(name).filter(|value| !value.is_empty()) {
                    self.kafka_clients.entry(name.to_owned()).or_insert_with(|| value.clone());
                }
            }
        }
        let (registry, tls) = (&mut self.registry, &self.tls);
        if registry.urls.contains("https://") {
            registry.truststore = registry.truststore.take().or_else(|| tls.truststore.clone());
            if registry.keystore.is_none() {
                (registry.keystore, registry.keystore_password) = (tls.keystore.clone(), tls.keystore_password.clone());
            }
        }
    }

    pub(crate) fn check_tls(&self) -> Result<(), &'static str> {
        let asks_clients = self.tls.asks_for_certificates();
        match &self.tls {
            TlsSettings { is_on: true, keystore: None, .. } => Err("an https listener needs ssl.keystore.location"),
            TlsSettings { is_on: false, .. } if asks_clients => {
                Err("ssl.client.authentication needs TLS: write listeners=https://HOST:PORT")
            }
            TlsSettings { truststore: None, .. } if asks_clients => {
                Err("ssl.client.authentication needs ssl.truststore.location, to say whose certificates are good")
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Settings;

    fn load(given: &[(&str, &str)]) -> Settings {
        Settings::load(given.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()))).unwrap().0
    }

    #[test]
    fn kafka_shares_the_stores_unless_it_has_its_own_or_speaks_no_tls() {
        let given = [
            ("ksql.streams.ssl.key.password", "kafka's"),
            ("ssl.key.password", "shared"),
            ("ssl.truststore.location", "ca.pem"),
            ("security.protocol", "SASL_SSL"),
        ];
        let settings = load(&given);
        assert_eq!(settings.tls.key_password, "shared");
        assert_eq!(settings.kafka_clients["ssl.key.password"], "kafka's");
        assert_eq!(settings.kafka_clients["ssl.truststore.location"], "ca.pem");
        assert!(!load(&given[..3]).kafka_clients.contains_key("ssl.truststore.location"));
    }
}
