//! Why a request may not go to the engine.

use freshet_settings::Settings;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// The caller lacks the role, for this `statement` of a script if one is named.
    Forbidden {
        message: String,
        statement: Option<String>,
    },
    TooLarge(String),
}

impl Denial {
    pub fn request_too_large(what: &str, settings: &Settings) -> Denial {
        let limit = settings.limits.request_bytes;
        Denial::TooLarge(format!("{what} is larger than the limit of {limit} bytes (freshet.limit.request.bytes)"))
    }
}
