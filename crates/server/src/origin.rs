//! Keeps web pages from driving a server that asks for no password.
//!
//! A browser names the page behind a cross-site request in `Origin`. A page that points its own domain at 127.0.0.1
//! is not cross-site, but then `Host` is that domain.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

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

pub(crate) async fn check(State(app): State<App>, request: Request, next: Next) -> Result<Response, ApiError> {
    admit(&app, &request)?;
    Ok(next.run(request).await)
}

fn admit(app: &App, request: &Request) -> Result<(), ApiError> {
    let header = |name| request.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    // HTTP/2 has no Host header.
    let host = header(header::HOST).or_else(|| request.uri().authority().map(Authority::to_string));
    let refuse = |message: String| Err(ApiError::new(StatusCode::FORBIDDEN, message));

    if let Some(host) = &host
        && app.exposure == Exposure::Loopback
        && !is_local(host, &app.engine.settings().listen)
    {
        return refuse(format!("this server listens on loopback, and does not answer to {host}: use localhost"));
    }
    if let Some(origin) = header(header::ORIGIN)
        && !origin.split_once("://").zip(host).is_some_and(|((_, site), host)| site.eq_ignore_ascii_case(&host))
    {
        return refuse(format!("pages from {origin} may not call this server"));
    }
    Ok(())
}

fn is_local(host: &str, listen: &str) -> bool {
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
    fn only_names_of_this_machine_are_local() {
        let is_local = |host| super::is_local(host, "devbox:8088");
        for host in ["localhost", "LOCALHOST:1", "127.0.0.1:8088", "[::1]:8088", "devbox:8088"] {
            assert!(is_local(host), "{host}");
        }
        for host in ["example.test", "localhost.example.test", "127.0.0.1.example.test:8088", ""] {
            assert!(!is_local(host), "{host}");
        }
    }
}
