//! The one rule for what is a secret, in settings, variables, statements and logs.

pub const HIDDEN: &str = "[hidden]";

/// Whether a setting or a variable must not be shown: it is named like a secret, or its value has a login in it.
pub fn is_secret(name: &str, value: &str) -> bool {
    is_secret_name(name) || holds_login(value)
}

/// The value of a setting or a variable, unless it is a secret.
pub fn shown<'v>(name: &str, value: &'v str) -> &'v str {
    if is_secret(name, value) { HIDDEN } else { value }
}

pub fn is_secret_name(name: &str) -> bool {
    const PARTS: [&str; 15] = [
        "accesskey",
        "accountkey",
        "apikey",
        "authorization",
        "credential",
        "jaas",
        "keyfile",
        "keystorekey",
        "passphrase",
        "passw",
        "privatekey",
        "pwd",
        "secret",
        "token",
        "userinfo",
    ];
    // Such a setting says where a secret comes from, or whether it is sent.
    const ABOUT_SECRETS: [&str; 5] =
        [".credentials.file", ".credentials.source", ".endpoint.url", ".password.file", ".tokens.enabled"];
    let letters: String = name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    PARTS.iter().any(|part| letters.contains(part)) && !ABOUT_SECRETS.iter().any(|end| name.ends_with(end))
}

/// A URL with a user, which may lack its scheme if it has a password, or a `password=...` as in JDBC's URLs.
fn holds_login(value: &str) -> bool {
    let is_name_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | '-');
    let mut names =
        value.rsplit('=').skip(1).filter_map(|before| before.trim_end().rsplit(|c| !is_name_part(c)).next());
    value.rsplit_once('@').is_some_and(|(before, _)| before.contains(':')) || names.any(is_secret_name)
}

/// `text` with `instead` for each `secret`. A very short secret is replaced only as a whole word. Elsewhere the gaps
/// would spell it out, and spoil the text.
pub fn replace(text: &str, secret: &str, instead: &str) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(secret).filter(|_| !secret.is_empty()) {
        let end = at + secret.len();
        let is_in_word = text[..at].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() > 4 || !is_in_word {
            masked.extend([&text[copied..at], instead]);
            copied = end;
        }
    }
    masked + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_by_its_name_or_by_a_login_in_its_value() {
        for name in ["ssl.key.password", "sasl.jaas.config", "ssl.keystore.key", "basic.auth.user.info", "API_KEY"] {
            assert!(is_secret(name, "x"), "{name}");
        }
        for value in ["https://t0ken@host", "ann:pw@host", "jdbc:postgresql://db?user=u&password=p", "Uid=u;Pwd = p"] {
            assert!(is_secret("db", value), "{value}");
        }
        for (name, value) in [
            ("sasl.oauthbearer.token.endpoint.url", "https://issuer/token?realm=shop"),
            ("ksql.schema.registry.basic.auth.credentials.source", "USER_INFO"),
            ("freshet.auth.password.file", "/etc/passwords"),
            ("owner", "ann@example.com"),
        ] {
            assert_eq!(shown(name, value), value);
        }
    }
}
