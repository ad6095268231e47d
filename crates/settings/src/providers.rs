//! Kafka's `config.providers`: a value such as `${file:/etc/secrets.properties:password}` is looked up at start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::unprefixed;
use crate::values::items;

const SETTING: &str = "config.providers";

/// `${provider:key}` or `${provider:path:key}`
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}:]*):(?:([^}:]*):)?([^}]*)\}").expect("it is valid"));

/// By the names that references use.
pub(crate) struct Providers(BTreeMap<String, Provider>);

enum Provider {
    /// A key of a `.properties` file.
    File(Allowed),
    /// A file in a directory, whole.
    Directory(Allowed),
    /// A variable whose name matches.
    Environment(Regex),
}

/// The files and directories that may be read. Empty for all.
struct Allowed(Vec<PathBuf>);

pub(crate) fn is_about_providers(name: &str) -> bool {
    unprefixed(name).strip_prefix(SETTING).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Providers {
    pub fn declared_in(given: &[(String, String)]) -> Result<Providers, String> {
        let last =
            |name: String| given.iter().rfind(|(known, _)| unprefixed(known) == name).map(|(_, value)| value.trim());
        let provider = |name: &str| {
            let part = |part: &str| last(format!("{SETTING}.{name}.{part}"));
            let allowed = || Allowed(items(part("param.allowed.paths").unwrap_or_default()).map(Into::into).collect());
            let provider = match part("class").and_then(|class| class.rsplit('.').next()).unwrap_or(name) {
                "FileConfigProvider" | "file" => Provider::File(allowed()),
                "DirectoryConfigProvider" | "dir" => Provider::Directory(allowed()),
                "EnvVarConfigProvider" | "env" => {
                    let pattern = Regex::new(&format!("^(?:{})$", part("param.allowlist.pattern").unwrap_or(".*")));
                    Provider::Environment(pattern.map_err(|error| format!("{SETTING}.{name}: {error}"))?)
                }
                _ => {
                    return Err(format!(
                        "{SETTING}.{name}.class must be Kafka's FileConfigProvider, DirectoryConfigProvider or \
                         EnvVarConfigProvider"
                    ));
                }
            };
            Ok((name.to_owned(), provider))
        };
        items(last(SETTING.to_owned()).unwrap_or_default()).map(provider).collect::<Result<_, _>>().map(Providers)
    }

    /// As in Kafka, a reference to a provider that is not declared is plain text.
    pub fn resolve(&self, value: &str) -> Result<String, String> {
        let (mut resolved, mut copied) = (String::new(), 0);
        for found in REFERENCE.captures_iter(value) {
            let Some(provider) = self.0.get(&found[1]) else { continue };
            let (whole, path) = (found.get_match(), found.get(2).map_or("", |path| path.as_str()));
            resolved += &value[copied..whole.start()];
            resolved += &provider.look_up(Path::new(path), &found[3]).map_err(|why| format!("{}: {why}", &found[0]))?;
            copied = whole.end();
        }
        Ok(resolved + &value[copied..])
    }
}

impl Provider {
    fn look_up(&self, path: &Path, key: &str) -> Result<String, String> {
        match self {
            Provider::File(allowed) => {
                let pairs = freshet_properties::read(&allowed.check(path)?)?;
                let pair = pairs.into_iter().rfind(|(name, _)| name == key);
                pair.map(|(_, value)| value).ok_or_else(|| "the file has no such key".to_owned())
            }
            Provider::Directory(allowed) => {
                std::fs::read_to_string(allowed.check(&path.join(key))?).map_err(|error| error.to_string())
            }
            Provider::Environment(allowed) if !allowed.is_match(key) => {
                Err("allowlist.pattern leaves it out".to_owned())
            }
            Provider::Environment(_) => {
                std::env::var(key).map_err(|_| "the variable is not set, or is not text".to_owned())
            }
        }
    }
}

impl Allowed {
    fn check(&self, file: &Path) -> Result<PathBuf, String> {
        let real = file.canonicalize().map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        let is_within = |allowed: &PathBuf| allowed.canonicalize().is_ok_and(|allowed| real.starts_with(allowed));
        if self.0.is_empty() || self.0.iter().any(is_within) {
            Ok(real)
        } else {
            Err("allowed.paths leaves it out".to_owned())
        }
    }
}
