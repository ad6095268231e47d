//! Keeps a connector's secrets out of what Kafka Connect says about it.

use std::sync::LazyLock;

use freshet_types::secret::{self, HIDDEN, is_secret, is_secret_name};
use regex::Regex;

use crate::Config;

/// A password within a URL, or after a telling name as in a JDBC URL or a JAAS line. Group 1 is what comes before it.
static EMBEDDED: LazyLock<Regex> = LazyLock::new(|| {
    let named = r#"(?:password|passwd|pwd|secret|token|api_?key)\s*=\s*"#;
    let pattern = format!(r#"(?i)({named})(?:"([^"]*)"|([^\s&;]+))|(://[^/:@\s]*:)([^/\s]+)@"#);
    Regex::new(&pattern).expect("the pattern is valid")
});

/// The values to hide, longest first, so that no part of one is left.
#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// `declared` are the settings that the connector itself calls passwords.
    pub fn of(config: &Config, declared: &[&str]) -> Secrets {
        let mut values = Vec::new();
        for (name, value) in config {
            if is_all_secret(name, value, declared) {
                values.push(value.clone());
            }
            let embedded =
                EMBEDDED.captures_iter(value).filter_map(|found| [2, 3, 5].iter().find_map(|&at| found.get(at)));
            values.extend(embedded.map(|secret| secret.as_str().to_owned()));
        }
        values.retain(|value| !value.is_empty());
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Secrets(values)
    }

    pub fn mask(&self, text: &str) -> String {
        let text = self.0.iter().fold(text.to_owned(), |text, secret| secret::replace(&text, secret, HIDDEN));
        mask_embedded(&text)
    }

    /// A value that only resembles a secret stays, as when the user `postgres` has that password.
    pub fn mask_config(config: &Config, declared: &[&str]) -> Config {
        let masked = |name: &str, value| match is_all_secret(name, value, declared) {
            true => HIDDEN.to_owned(),
            false => mask_embedded(value),
        };
        config.iter().map(|(name, value)| (name.clone(), masked(name, value))).collect()
    }
}

/// Of any other secret, only the password within it is hidden, so that a URL still shows its host.
fn is_all_secret(name: &str, value: &str, declared: &[&str]) -> bool {
    is_secret_name(name) || declared.contains(&name) || (is_secret(name, value) && !EMBEDDED.is_match(value))
}

fn mask_embedded(text: &str) -> String {
    let masked = |found: &regex::Captures| match found.get(1) {
        Some(name) => format!("{}{HIDDEN}", name.as_str()),
        None => format!("{}{HIDDEN}@", &found[4]),
    };
    EMBEDDED.replace_all(text, masked).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_by_name_by_declaration_and_within_urls() {
        let settings = [
            ("database.password", "s1"),
            ("pin", "s2"),
            ("connection.url", "jdbc:postgresql://db/shop?user=u&password=s3&ssl=true"),
            ("uri", "mongodb://u:s4@x@db/shop"),
            ("topic", "orders"),
        ];
        let config: Config = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        assert_eq!(
            Secrets::of(&config, &["pin"]).mask("s1 s2 s3 s4@x orders1"),
            "[hidden] [hidden] [hidden] [hidden] orders1"
        );
        assert_eq!(
            Secrets::mask_config(&config, &["pin"]).into_values().collect::<Vec<_>>(),
            [
                "jdbc:postgresql://db/shop?user=u&password=[hidden]&ssl=true",
                "[hidden]",
                "[hidden]",
                "orders",
                "mongodb://u:[hidden]@db/shop"
            ]
        );
    }
}
