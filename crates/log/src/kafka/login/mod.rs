//! Logging in to Kafka with SASL, from the settings of Kafka's Java client.

mod iam;
mod jaas;
mod kerberos;

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_oauth::{ClientCredentials, Tokens};

use self::iam::Iam;
use self::jaas::Jaas;
use self::kerberos::{Keytab, Renewals};

/// The Java settings that [`Login::of`] reads, beside the protocol and the brokers.
pub(super) const SETTINGS: &[&str] = &[
    "sasl.client.callback.handler.class",
    "sasl.jaas.config",
    "sasl.kerberos.kinit.cmd",
    "sasl.kerberos.min.time.before.relogin",
    "sasl.kerberos.service.name",
    "sasl.login.callback.handler.class",
    "sasl.mechanism",
    "sasl.oauthbearer.client.credentials.client.id",
    "sasl.oauthbearer.client.credentials.client.secret",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.token.endpoint.url",
];

const MECHANISMS: [&str; 6] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM", "GSSAPI"];
const MODULES: [&str; 5] =
    ["PlainLoginModule", "ScramLoginModule", "OAuthBearerLoginModule", "IAMLoginModule", "Krb5LoginModule"];
const IAM_OPTIONS: [&str; 6] =
    ["awsProfileName", "awsRoleArn", "awsRoleSessionName", "awsRoleExternalId", "awsDebugCreds", "awsStsRegion"];

#[derive(Clone, PartialEq)]
pub(super) enum Login {
    Password {
        mechanism: String,
        user: String,
        password: String,
    },
    OAuth {
        credentials: ClientCredentials,
        extensions: Vec<(String, String)>,
    },
    Iam(Iam),
    /// With no keytab, someone else keeps a ticket in the cache.
    Kerberos {
        service: String,
        keytab: Option<Keytab>,
    },
}

/// A login that has been made, which any number of clients share.
#[derive(Default)]
pub(super) struct Credentials {
    /// librdkafka's settings.
    pub native: Vec<(&'static str, String)>,
    pub tokens: Option<Tokens>,
    /// Sent to the broker with each token.
    pub extensions: Vec<(String, String)>,
    _renewals: Option<Renewals>,
}

/// What can be told of one setting alone. It never quotes the value.
pub(super) fn check(name: &str, value: &str) -> Result<(), String> {
    match name {
        "sasl.mechanism" if !MECHANISMS.contains(&value.trim()) => Err(format!("use {}", MECHANISMS.join(", "))),
        "sasl.jaas.config" if !MODULES.contains(&Jaas::parse(value).module) => {
            Err(format!("its module must be one of {}", MODULES.join(", ")))
        }
        "sasl.kerberos.min.time.before.relogin" if value.trim().parse::<u32>().is_err() => {
            Err("give a number of milliseconds".to_owned())
        }
        _ => Ok(()),
    }
}

impl Login {
    /// `given` has the settings of one kind of client, which have passed [`check`].
    pub fn of(given: &BTreeMap<&str, &str>) -> Result<Option<Login>, String> {
        let setting = |name: &str| given.get(name).map(|value| value.trim().to_owned());
        if !setting("security.protocol").is_some_and(|protocol| protocol.to_uppercase().starts_with("SASL_")) {
            return Ok(None);
        }
        let jaas = given.get("sasl.jaas.config").map(|entry| Jaas::parse(entry)).unwrap_or_default();
        let mechanism = setting("sasl.mechanism").unwrap_or("GSSAPI".to_owned());
        let is_iam = |name| setting(name).is_some_and(|class| class.starts_with("software.amazon.msk.auth.iam."));
        Ok(Some(match mechanism.as_str() {
            "AWS_MSK_IAM" => iam(&jaas, setting)?,
            "OAUTHBEARER" if is_iam("sasl.login.callback.handler.class") => iam(&jaas, setting)?,
            "OAUTHBEARER" if is_iam("sasl.client.callback.handler.class") => iam(&jaas, setting)?,
            "OAUTHBEARER" => oauth(&jaas, setting)?,
            "GSSAPI" => kerberos(&jaas, setting)?,
            _ => Login::Password { mechanism, user: jaas.required("username")?, password: jaas.required("password")? },
        }))
    }

    /// Gets a first token or ticket, so that a failure is told at once and with its cause.
    pub fn make(self) -> Result<Credentials, String> {
        let with_tokens = |tokens: Tokens, extensions| {
            tokens.current()?;
            let native = vec![("sasl.mechanism", "OAUTHBEARER".to_owned())];
            Ok(Credentials { native, tokens: Some(tokens), extensions, _renewals: None })
        };
        match self {
            Login::Password { mechanism, user, password } => {
                let native = vec![("sasl.mechanism", mechanism), ("sasl.username", user), ("sasl.password", password)];
                Ok(Credentials { native, ..Credentials::default() })
            }
            Login::OAuth { credentials, extensions } => with_tokens(credentials.tokens()?, extensions),
            // MSK takes the same signature under either mechanism, and librdkafka has only this one.
            Login::Iam(iam) => with_tokens(Tokens::new(move || iam.token()), Vec::new()),
            Login::Kerberos { service, keytab } => {
                let native = vec![
                    ("sasl.mechanism", "GSSAPI".to_owned()),
                    ("sasl.kerberos.service.name", service),
                    ("sasl.kerberos.min.time.before.relogin", "0".to_owned()),
                ];
                Ok(Credentials { native, _renewals: keytab.map(Keytab::log_in).transpose()?, ..Credentials::default() })
            }
        }
    }
}

fn oauth(jaas: &Jaas, setting: impl Fn(&str) -> Option<String>) -> Result<Login, String> {
    let either =
        |name: &str, option| setting(&format!("sasl.oauthbearer.{name}")).map_or_else(|| jaas.required(option), Ok);
    let no_endpoint =
        "OAUTHBEARER needs sasl.oauthbearer.token.endpoint.url, since a Java callback handler cannot run here";
    let credentials = ClientCredentials {
        endpoint: setting("sasl.oauthbearer.token.endpoint.url").ok_or(no_endpoint)?,
        client_id: either("client.credentials.client.id", "clientId")?,
        secret: either("client.credentials.client.secret", "clientSecret")?,
        scope: either("scope", "scope").unwrap_or_default(),
        truststore: jaas.optional("ssl.truststore.location").map(Into::into),
        truststore_password: jaas.optional("ssl.truststore.password").unwrap_or_default(),
    };
    let extension =
        |(name, value): (&&str, &String)| Some((name.strip_prefix("extension_")?.to_owned(), value.clone()));
    Ok(Login::OAuth { credentials, extensions: jaas.options.iter().filter_map(extension).collect() })
}

fn iam(jaas: &Jaas, setting: impl Fn(&str) -> Option<String>) -> Result<Login, String> {
    // Passing over an option could sign in as someone else.
    if jaas.options.keys().any(|name| !IAM_OPTIONS.contains(name)) {
        return Err(format!("for IAM, sasl.jaas.config may have only {}", IAM_OPTIONS.join(", ")));
    }
    Ok(Login::Iam(Iam {
        region: setting("bootstrap.servers").as_deref().and_then(iam::region_of),
        profile: jaas.optional("awsProfileName"),
        role: jaas.optional("awsRoleArn"),
        session_name: jaas.optional("awsRoleSessionName"),
        external_id: jaas.optional("awsRoleExternalId"),
    }))
}

fn kerberos(jaas: &Jaas, setting: impl Fn(&str) -> Option<String>) -> Result<Login, String> {
    if !matches!(jaas.module, "" | "Krb5LoginModule") {
        return Err(format!("{} does not go with GSSAPI, which is the default: set sasl.mechanism", jaas.module));
    }
    let service = setting("sasl.kerberos.service.name").or(jaas.optional("serviceName"));
    let service = service.ok_or("GSSAPI needs sasl.kerberos.service.name, which is usually kafka")?;
    let millis = setting("sasl.kerberos.min.time.before.relogin").and_then(|millis| millis.parse().ok());
    let keytab = match jaas.optional("useKeyTab").is_some_and(|uses| uses.eq_ignore_ascii_case("true")) {
        true => Some(Keytab {
            file: jaas.required("keyTab")?,
            principal: jaas.required("principal")?,
            kinit: setting("sasl.kerberos.kinit.cmd").unwrap_or("kinit".to_owned()),
            renewal_interval: Duration::from_millis(millis.unwrap_or(60_000).max(1000)),
        }),
        false => None,
    };
    Ok(Login::Kerberos { service, keytab })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login(pairs: &[(&str, &str)]) -> Result<Option<Login>, String> {
        Login::of(&[("security.protocol", "SASL_SSL")].iter().chain(pairs).copied().collect())
    }

    #[test]
    fn the_region_is_that_of_the_brokers() {
        for servers in
            ["b-1.a.c2.kafka.eu-west-1.amazonaws.com:9098,b", "boot.c1.kafka-serverless.eu-west-1.amazonaws.com"]
        {
            let found = login(&[("sasl.mechanism", "AWS_MSK_IAM"), ("bootstrap.servers", servers)]);
            assert!(matches!(found, Ok(Some(Login::Iam(iam))) if iam.region.as_deref() == Some("eu-west-1")));
        }
    }

    #[test]
    fn a_login_that_lacks_something_says_what() {
        let cases = [
            ("OAUTHBEARER", "a.OAuthBearerLoginModule required;", "token.endpoint.url"),
            ("GSSAPI", "a.PlainLoginModule required;", "set sasl.mechanism"),
            ("GSSAPI", "a.Krb5LoginModule required useKeyTab=true serviceName=kafka;", "no keyTab"),
            ("AWS_MSK_IAM", "a.IAMLoginModule required awsRoleAccessKeyId=\"a\";", "may have only"),
            ("PLAIN", "a.PlainLoginModule required username=a;", "no password"),
        ];
        for (mechanism, jaas, expected) in cases {
            let refusal = login(&[("sasl.mechanism", mechanism), ("sasl.jaas.config", jaas)]).err().unwrap();
            assert!(refusal.contains(expected), "{refusal}");
        }
    }
}
