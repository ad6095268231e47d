//! URLs, taken apart as RFC 3986 does: nothing is normalized, and a relative reference is valid.

use freshet_types::{Arena, ArenaVec};

use super::bytes::{hex_byte, lossy_utf8};
use crate::error::{Eval, EvalError};
use crate::output::Text;
use crate::registry::{FunctionInfo, scalar, typed};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        scalar("URL_ENCODE_PARAM")
            .describe("The text escaped for a query string, with `+` for a space.")
            .example("URL_ENCODE_PARAM('fish & chips')", "'fish+%26+chips'")
            .overload("text STRING -> STRING", typed!(arena, |text: &str| encode(text, arena))),
        scalar("URL_DECODE_PARAM")
            .describe("Undoes `URL_ENCODE_PARAM`.")
            .example("URL_DECODE_PARAM('fish+%26+chips')", "'fish & chips'")
            .overload("text STRING -> STRING", typed!(arena, |text: &str| decode(text, b' ', arena))),
        scalar("URL_EXTRACT_PROTOCOL")
            .describe("The URL's scheme, or NULL if it has none.")
            .example("URL_EXTRACT_PROTOCOL('https://example.com/a')", "'https'")
            .overload("url STRING -> STRING", typed!(|url: &str| Url::parse(url)?.scheme)),
        scalar("URL_EXTRACT_HOST")
            .describe("The URL's host, or NULL if it has none.")
            .example("URL_EXTRACT_HOST('https://ada@example.com:8443/a')", "'example.com'")
            .overload("url STRING -> STRING", typed!(|url: &str| Url::parse(url)?.server().map(|(host, _)| host))),
        scalar("URL_EXTRACT_PORT")
            .describe("The URL's port, or NULL if it gives none.")
            .example("URL_EXTRACT_PORT('https://example.com:8443/a')", "8443")
            .overload("url STRING -> INT", typed!(|url: &str| Url::parse(url)?.server().map(|(_, port)| port))),
        scalar("URL_EXTRACT_PATH")
            .describe("The URL's path, decoded.")
            .example("URL_EXTRACT_PATH('https://example.com/a%20b?c')", "'/a b'")
            .overload(
                "url STRING -> STRING",
                typed!(arena, |url: &str| Url::parse(url)?.path.map(|path| decode(path, b'+', arena))),
            ),
        scalar("URL_EXTRACT_QUERY")
            .describe("The URL's query string, decoded, or NULL if it has none.")
            .example("URL_EXTRACT_QUERY('https://example.com/?a=1&b=2#c')", "'a=1&b=2'")
            .overload(
                "url STRING -> STRING",
                typed!(arena, |url: &str| Url::parse(url)?.query.map(|query| decode(query, b'+', arena))),
            ),
        scalar("URL_EXTRACT_PARAMETER")
            .describe(
                "The decoded value of the first query parameter called `name`, or NULL if it is absent or has no \
                 value.",
            )
            .example("URL_EXTRACT_PARAMETER('https://example.com/?a=1&b=2', 'b')", "'2'")
            .overload(
                "url STRING, name STRING -> STRING",
                typed!(arena, |url: &str, name: &str| {
                    let pairs = Url::parse(url)?.query.unwrap_or("").split('&');
                    let mut pairs =
                        pairs.map(|pair| pair.split_once('=').map_or((pair, None), |(key, value)| (key, Some(value))));
                    pairs
                        .find(|(key, _)| decode(key, b'+', arena) == Ok(name))
                        .and_then(|(_, value)| Some(decode(value?, b'+', arena)))
                }),
            ),
        scalar("URL_EXTRACT_FRAGMENT")
            .describe("What follows the URL's `#`, decoded, or NULL if it has none.")
            .example("URL_EXTRACT_FRAGMENT('https://example.com/a#top')", "'top'")
            .overload(
                "url STRING -> STRING",
                typed!(arena, |url: &str| Url::parse(url)?.fragment.map(|fragment| decode(fragment, b'+', arena))),
            ),
    ]
}

#[derive(Default)]
struct Url<'a> {
    scheme: Option<&'a str>,
    authority: Option<&'a str>,
    path: Option<&'a str>,
    query: Option<&'a str>,
    fragment: Option<&'a str>,
}

fn cut(text: &str, delimiter: char) -> (&str, Option<&str>) {
    text.split_once(delimiter).map_or((text, None), |(before, after)| (before, Some(after)))
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Eval<Url<'a>> {
        let invalid = || EvalError::invalid(text, "a URL");
        let (mut rest, fragment) = cut(text, '#');
        // Browsers send `|`, `{` and a lone `%` as they are, so those spoil no other part.
        if text.contains(|c: char| c.is_whitespace() || c.is_control() || "\"<>".contains(c)) {
            return Err(invalid());
        }
        let mut url = Url { fragment, ..Url::default() };
        if let Some((scheme, after)) = rest.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '?'])) {
            let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
            if !is_scheme || after.is_empty() {
                return Err(invalid());
            }
            (url.scheme, rest) = (Some(scheme), after);
            // Such as `mailto:ada@example.com`, which has no path or query.
            if !rest.starts_with('/') {
                return Ok(url);
            }
        }
        (rest, url.query) = cut(rest, '?');
        if let Some(after) = rest.strip_prefix("//") {
            let (authority, path) = after.split_at(after.find('/').unwrap_or(after.len()));
            (url.authority, rest) = (Some(authority), path);
        }
        Ok(Url { path: Some(rest), ..url })
    }

    /// The host and port. An authority that is not a well-formed server has neither.
    fn server(&self) -> Option<(&'a str, Option<i32>)> {
        let server = self.authority.filter(|authority| !authority.contains('\\'))?.rsplit('@').next()?;
        let host_length = if server.starts_with('[') { server.find(']')? + 1 } else { cut(server, ':').0.len() };
        let port = match server.split_at(host_length) {
            ("", _) => return None,
            (host, _) if !host.starts_with('[') && !host.chars().all(|c| c.is_alphanumeric() || "-._~".contains(c)) => {
                return None;
            }
            (_, "" | ":") => None,
            (_, port) => Some(port.strip_prefix(':')?.parse().ok().filter(|_| !port.contains(['+', '-']))?),
        };
        Some((&server[..host_length], port))
    }
}

fn encode<'a>(text: &str, arena: &'a Arena) -> Eval<&'a str> {
    let mut out = Text::with_capacity(text.len(), arena);
    for byte in text.bytes() {
        match byte {
            b' ' => out.push('+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.*".contains(&byte) => out.push(byte.into()),
            _ => out.display(format_args!("%{byte:02X}")),
        }
    }
    out.finish()
}

/// `plus` is what a `+` stands for.
fn decode<'a>(text: &'a str, plus: u8, arena: &'a Arena) -> Eval<&'a str> {
    if !text.contains(['%', '+']) {
        return Ok(text);
    }
    let mut decoded = ArenaVec::with_capacity_in(text.len(), arena);
    let mut rest = text.as_bytes();
    while let Some(&byte) = rest.split_off_first() {
        decoded.push(match byte {
            b'+' => plus,
            b'%' => rest.split_off(..2).and_then(hex_byte).ok_or_else(|| EvalError::invalid(text, "URL-encoded"))?,
            _ => byte,
        });
    }
    lossy_utf8(decoded.into_bump_slice(), arena)
}
