//! The settings that say who may use the server, and as what.

use std::path::PathBuf;
use std::time::Duration;

use crate::setting::Scope::Server;
use crate::setting::{Setting, sets, setting};
use crate::tls::TlsSettings;
use crate::values::{items, optional, parse, period};

#[derive(Clone, Default)]
pub struct AuthSettings {
    pub password_file: Option<PathBuf>,
    pub realm: String,
    /// By a certificate's common name, or `*`.
    pub certificate_roles: Vec<(String, String)>,
    pub oidc: OidcSettings,
    demands_passwords: bool,
}

#[derive(Clone, Default)]
pub struct OidcSettings {
    pub issuer: Option<String>,
    pub audience: Option<String>,
    pub roles_claim: String,
    pub roles_prefix: String,
    pub roles_map: Vec<(String, String)>,
    pub truststore: Option<PathBuf>,
    pub refresh_interval: Duration,
}

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "freshet.auth.password.file",
        Server,
        None,
        sets!(auth.password_file, optional),
        "Turns HTTP Basic authentication on. `freshet password` writes the file's lines.",
    ),
    setting(
        "authentication.method",
        Server,
        None,
        sets!(auth.demands_passwords, method),
        "`BASIC` stops a server that has no `freshet.auth.password.file`. `NONE` changes nothing.",
    ),
    setting(
        "authentication.realm",
        Server,
        Some("Freshet"),
        sets!(auth.realm, realm),
        "The realm that a request for a password names.",
    ),
    setting(
        "authentication.roles",
        Server,
        None,
        |_, text| match text {
            "**" => Ok(()),
            _ => Err("only ** is supported: give each user the role reader, writer or admin".to_owned()),
        },
        "Accepts only `**`. Freshet's roles are always `reader`, `writer` and `admin`.",
    ),
    setting(
        "freshet.auth.certificate.roles",
        Server,
        None,
        sets!(auth.certificate_roles, roles_by_name),
        "Roles by the common name of a client's certificate, such as `ops=admin,*=reader`.",
    ),
    setting(
        "freshet.auth.oidc.issuer",
        Server,
        None,
        sets!(auth.oidc.issuer, optional),
        "Turns bearer tokens on: the issuer's URL, exactly as its tokens have it in `iss`.",
    ),
    setting(
        "freshet.auth.oidc.audience",
        Server,
        None,
        sets!(auth.oidc.audience, optional),
        "What a token must have in `aud`, or in `client_id` if it has no `aud`. Required with an issuer.",
    ),
    setting(
        "freshet.auth.oidc.roles.claim",
        Server,
        Some("roles"),
        sets!(auth.oidc.roles_claim, parse),
        "The claim that lists roles, such as `scope`, or a path such as `realm_access.roles`.",
    ),
    setting(
        "freshet.auth.oidc.roles.prefix",
        Server,
        Some(""),
        sets!(auth.oidc.roles_prefix, parse),
        "What comes before a role's name in the roles claim, such as `freshet:`.",
    ),
    setting(
        "freshet.auth.oidc.roles.map",
        Server,
        None,
        sets!(auth.oidc.roles_map, roles_by_name),
        "Maps names in the roles claim to roles, such as `platform=admin,analysts=reader`. A name that the map lacks \
         gives no role.",
    ),
    setting(
        "freshet.auth.oidc.truststore.location",
        Server,
        None,
        sets!(auth.oidc.truststore, optional),
        "A PEM file of authorities to trust for the issuer, in place of the system's.",
    ),
    setting(
        "freshet.auth.oidc.refresh.ms",
        Server,
        Some("300000"),
        sets!(auth.oidc.refresh_interval, period),
        "How often the issuer's keys are fetched, and so how long a withdrawn key still works.",
    ),
];

/// The beginnings of ksqlDB's settings that restrict who may use a server.
pub(crate) const PROTECTIVE: &[&str] = &[
    "authentication.",
    "ksql.access.validator.",
    "ksql.authentication.",
    "ksql.internal.ssl.",
    "ksql.security.",
    "ksql.ssl.",
    "oauthbearer.",
    "ssl.client.auth",
    "ssl.keystore.alias",
];

fn method(text: &str) -> Result<bool, String> {
    match text.to_uppercase().as_str() {
        "BASIC" => Ok(true),
        "NONE" => Ok(false),
        _ => Err("use BASIC or NONE; for bearer tokens, set freshet.auth.oidc.issuer".to_owned()),
    }
}

/// It goes between quotes in a header.
fn realm(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|c| c == ' ' || (c.is_ascii_graphic() && !"\"\\".contains(c)));
    is_plain.then(|| text.to_owned()).ok_or_else(|| "use ASCII, with no quote or backslash".to_owned())
}

fn roles_by_name(text: &str) -> Result<Vec<(String, String)>, String> {
    let pair = |item: &str| {
        let (name, role) = item.rsplit_once('=').ok_or("write NAME=ROLE, separated by commas")?;
        Ok((name.trim().to_owned(), role.trim().to_owned()))
    };
    items(text).map(pair).collect()
}

impl AuthSettings {
    pub(crate) fn check(&self, tls: &TlsSettings) -> Result<(), &'static str> {
        if self.demands_passwords && self.password_file.is_none() {
            Err("authentication.method=BASIC through JAAS is not supported: set freshet.auth.password.file")
        } else if self.oidc.issuer.is_some() != self.oidc.audience.is_some() {
            Err("freshet.auth.oidc.issuer and freshet.auth.oidc.audience need each other")
        } else if !self.certificate_roles.is_empty() && !tls.asks_for_certificates() {
            Err("freshet.auth.certificate.roles needs ssl.client.authentication=REQUIRED or REQUESTED")
        } else {
            Ok(())
        }
    }
}
