//! The settings of Schema Registry's client.

use freshet_formats::registry::Credentials;

use crate::Settings;
use crate::setting::Scope::Server;
use crate::setting::{Setting, sets, setting};
use crate::values::{one_of, optional, parse};

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "ksql.schema.registry.url",
        Server,
        None,
        sets!(registry.urls, parse),
        "Schema Registry's URLs, separated by commas. Without one, an embedded server uses its built-in registry.",
    ),
    setting(
        "ksql.schema.registry.basic.auth.credentials.source",
        Server,
        None,
        |_, text| one_of(text, &["URL", "USER_INFO"]),
        "`USER_INFO` or `URL`. With either value, credentials are taken from `basic.auth.user.info` or the URL, \
         whichever has them.",
    ),
    setting(
        "ksql.schema.registry.basic.auth.user.info",
        Server,
        None,
        |settings, text| credentials(settings, text, Credentials::Basic),
        "`user:password`, for basic authentication.",
    ),
    setting(
        "ksql.schema.registry.bearer.auth.credentials.source",
        Server,
        None,
        sets!(registry.uses_oauth, |text| one_of(text, &["STATIC_TOKEN", "OAUTHBEARER"])
            .map(|()| text == "OAUTHBEARER")),
        "`STATIC_TOKEN`, or `OAUTHBEARER` for tokens from an issuer.",
    ),
    setting(
        "ksql.schema.registry.bearer.auth.token",
        Server,
        None,
        |settings, text| credentials(settings, text, Credentials::Bearer),
        "The token, for bearer authentication.",
    ),
    setting(
        "ksql.schema.registry.bearer.auth.issuer.endpoint.url",
        Server,
        None,
        sets!(registry.oauth.endpoint, parse),
        "The issuer's token endpoint, for `OAUTHBEARER`.",
    ),
    setting(
        "ksql.schema.registry.bearer.auth.client.id",
        Server,
        None,
        sets!(registry.oauth.client_id, parse),
        "The client's id at the token issuer, for `OAUTHBEARER`.",
    ),
    setting(
        "ksql.schema.registry.bearer.auth.client.secret",
        Server,
        None,
        sets!(registry.oauth.secret, parse),
        "The client's secret.",
    ),
    setting(
        "ksql.schema.registry.bearer.auth.scope",
        Server,
        None,
        sets!(registry.oauth.scope, parse),
        "The scope to ask for.",
    ),
    setting(
        "ksql.schema.registry.bearer.auth.logical.cluster",
        Server,
        None,
        sets!(registry.logical_cluster, optional),
        "The registry's id in Confluent Cloud.",
    ),
    setting(
        "ksql.schema.registry.bearer.auth.identity.pool.id",
        Server,
        None,
        sets!(registry.identity_pool, optional),
        "The identity pool in Confluent Cloud.",
    ),
    setting(
        "ksql.schema.registry.ssl.truststore.location",
        Server,
        None,
        sets!(registry.truststore, optional),
        "A PEM file of certificates to trust in place of the system's.",
    ),
    setting(
        "ksql.schema.registry.ssl.keystore.location",
        Server,
        None,
        sets!(registry.keystore, optional),
        "The client's certificate and key, as PEM or PKCS #12.",
    ),
    setting(
        "ksql.schema.registry.ssl.keystore.password",
        Server,
        None,
        sets!(registry.keystore_password, parse),
        "The password of a PKCS #12 key store.",
    ),
];

fn credentials(settings: &mut Settings, text: &str, kind: fn(String) -> Credentials) -> Result<(), String> {
    if !text.is_empty() {
        settings.registry.credentials = Some(kind(text.to_owned()));
    }
    Ok(())
}
