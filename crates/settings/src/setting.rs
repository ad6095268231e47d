//! What one setting is: its name, its default, and how its text is applied.

use crate::{Settings, unprefixed};

pub(crate) struct Setting {
    pub name: &'static str,
    pub scope: Scope,
    pub default: Option<&'static str>,
    pub description: &'static str,
    pub apply: fn(&mut Settings, &str) -> Result<(), String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Server,
    /// ksqlDB lets a request set it, so here a request may, to no effect.
    ServerTuning,
    Query,
}

impl Setting {
    pub fn has_name(&self, name: &str) -> bool {
        // With the prefix, it is for the Kafka clients alone.
        if self.name.starts_with("ssl.") {
            return name == self.name;
        }
        let name = match unprefixed(name) {
            "statestore.cache.max.bytes" => "cache.max.bytes.buffering",
            "consumer.auto.offset.reset" => "auto.offset.reset",
            other => other,
        };
        name == unprefixed(self.name)
    }
}

/// Sets one field from what `$parse` makes of the text.
macro_rules! sets {
    ($($field:ident).+, $parse:expr) => {
        |settings, text| $parse(text).map(|value| settings.$($field).+ = value)
    };
}
pub(crate) use sets;

pub(crate) const fn setting(
    name: &'static str,
    scope: Scope,
    default: Option<&'static str>,
    apply: fn(&mut Settings, &str) -> Result<(), String>,
    description: &'static str,
) -> Setting {
    Setting { name, scope, default, description, apply }
}
