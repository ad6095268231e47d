//! Keeps web pages from driving a server that asks for no password, unless its settings allow them.
//!
//! A browser names the page behind a cross-site request in `Origin`. A page that points its own domain at 127.0.0.1
//! is not cross-site, but then `Host` is that domain.

use std::net::{IpAddr, SocketAddr};

use axum::http::uri::Authority;
use axum::http::{HeaderName, Method, Request, StatusCode, header};
use freshet_settings::Cors;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use crate::app::App;
use crate::error::ApiError;

/// Who can reach the listener.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Loopback,
    /// Other machines, under names that we cannot know.
    Network,
}

impl Exposure {
    pub fn of(address: SocketAddr) -> Exposure {
        if address.ip().to_canonical().is_loopback() { Exposure::Loopback } else { Exposure::Network }
    }
}

pub(crate) fn admit<B>(app: &App, request: &Request<B>) -> Result<(), ApiError> {
    let header = |name| request.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    // HTTP/2 has no Host header.
    let host = header(header::HOST).or_else(|| request.uri().authority().map(|name| name.as_str().into()));
    let refuse = |message: String| Err(ApiError::new(StatusCode::FORBIDDEN, message));

    // Under TLS the browser has checked the name against our certificate.
    if let Some(host) = &host
        && !app.engine.settings().tls.is_on
        && app.authenticator.is_none()
        && app.exposure() == Exposure::Loopback
        && !is_local(host, &app.engine.settings().listen)
    {
        return refuse(format!("this server listens on loopback, and does not answer to {host}: use localhost"));
    }
    if let Some(origin) = header(header::ORIGIN)
        && !is_allowed(&origin, &app.engine.settings().cors.origins)
        && !origin.split_once("://").zip(host).is_some_and(|((_, site), host)| site.eq_ignore_ascii_case(&host))
    {
        return refuse(format!("pages from {origin} may not call this server: see access.control.allow.origin"));
    }
    Ok(())
}

/// The headers that let a browser show our replies to the pages of allowed origins. `None` if there are none.
pub(crate) fn cors(Cors { origins, methods, headers }: &Cors) -> Option<CorsLayer> {
    let has_any = |list: &[String]| list.iter().any(|item| item == "*");
    let methods = match has_any(methods) {
        true => AllowMethods::mirror_request(),
        false => AllowMethods::list(methods.iter().filter_map(|name| name.to_uppercase().parse::<Method>().ok())),
    };
    let headers = match has_any(headers) {
        true => AllowHeaders::mirror_request(),
        false => AllowHeaders::list(headers.iter().filter_map(|name| name.parse::<HeaderName>().ok())),
    };
    let patterns = origins.clone();
    let allowed =
        AllowOrigin::predicate(move |origin, _| origin.to_str().is_ok_and(|origin| is_allowed(origin, &patterns)));
    // A page that nobody named must not act with its visitor's credentials.
    let layer = CorsLayer::new().allow_origin(allowed).allow_credentials(!has_any(origins));
    (!origins.is_empty()).then(|| layer.allow_methods(methods).allow_headers(headers))
}

fn is_allowed(origin: &str, patterns: &[String]) -> bool {
    let origin = origin.to_ascii_lowercase();
    patterns.iter().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => origin.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => origin == *pattern,
    })
}

fn is_local(host: &str, listen: &str) -> bool {
    // Nearly every request is one of these, and parsing an address allocates.
    let (name, port) = host.split_once(':').unwrap_or((host, ""));
    if matches!(name, "localhost" | "127.0.0.1") && port.bytes().all(|byte| byte.is_ascii_digit()) {
        return true;
    }
    let name_of = |address: &str| address.parse::<Authority>().ok().map(|address| address.host().to_ascii_lowercase());
    let Some(name) = name_of(host) else { return false };
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name == "localhost"
        || address.is_ok_and(|address| address.to_canonical().is_loopback() || address.is_unspecified())
        || Some(name) == name_of(listen)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_origin_must_match_a_pattern_whole() {
        let patterns = ["http://localhost:3000", "https://*.example.test"].map(str::to_owned);
        for origin in ["http://LOCALHOST:3000", "https://a.b.example.test"] {
            assert!(super::is_allowed(origin, &patterns), "{origin}");
        }
        for origin in ["http://localhost:30001", "https://badexample.test", "https://a.example.test.bad", "null"] {
            assert!(!super::is_allowed(origin, &patterns), "{origin}");
        }
    }

    #[test]
    fn only_names_of_this_machine_are_local() {
        let is_local = |host| super::is_local(host, "devbox:8088");
        for host in ["localhost", "LOCALHOST:1", "127.0.0.1:8088", "[::1]:8088", "devbox:8088"] {
            assert!(is_local(host), "{host}");
        }
        for host in ["example.test", "localhost.example.test", "127.0.0.1.example.test:8088", "localhost:1@a.test", ""]
        {
            assert!(!is_local(host), "{host}");
        }
    }
}
