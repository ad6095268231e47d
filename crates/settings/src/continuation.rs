//! The settings that make a push query resumable.

use freshet_runtime::Continuation;

use crate::setting::Scope::Query;
use crate::setting::{Setting, sets, setting};
use crate::values::boolean;

/// ksqlDB's clients send it among their `requestProperties`.
pub const CONTINUATION_TOKEN: &str = "request.ksql.query.push.continuation.token";

#[derive(Clone, Default)]
pub struct ContinuationSettings {
    pub sends_tokens: bool,
    pub resumes_from: Option<Continuation>,
}

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "ksql.query.push.v2.continuation.tokens.enabled",
        Query,
        Some("false"),
        sets!(continuation.sends_tokens, boolean),
        "Makes a push query with no state send tokens from which it can be resumed.",
    ),
    setting(CONTINUATION_TOKEN, Query, None, sets!(continuation.resumes_from, token), "The token to resume from."),
];

fn token(text: &str) -> Result<Option<Continuation>, String> {
    let parse = || Continuation::parse(text).ok_or_else(|| "it is not a token that Freshet has sent".to_owned());
    (!text.is_empty()).then(parse).transpose()
}
