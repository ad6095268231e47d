//! The server's routes.

use std::time::Duration;

use freshet_tls::{KeyStore, TrustStore};
use freshet_types::root_cause;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, Response, Url};
use serde_json::Value;

use crate::{Error, Extent, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    credentials: Option<Credentials>,
}

/// How a client proves who it is, and whom it trusts.
#[derive(Default)]
pub struct Login {
    pub credentials: Option<Credentials>,
    /// In place of the system's authorities.
    pub trusted: Option<TrustStore>,
    pub certificate: Option<KeyStore>,
    /// The server's certificate may be for another name.
    pub accepts_any_host: bool,
    /// Sent with every request.
    pub headers: Vec<(String, String)>,
}

#[derive(Clone)]
pub enum Credentials {
    Password { user: String, password: String },
    Token(String),
}

/// How one line of text stands for one record.
#[derive(Clone, Debug, Default)]
pub struct LineLayout {
    /// What comes between key and value. Without it, a line is a value alone.
    pub key_separator: Option<String>,
    /// The text that stands for a null key or value.
    pub null_marker: Option<String>,
}

/// A reply that is read as it arrives.
pub(crate) struct Lines<'a> {
    client: &'a Client,
    response: Response,
    unfinished: Vec<u8>,
}

pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

impl Login {
    fn header_map(&self) -> Result<HeaderMap> {
        let header = |(name, value): &(String, String)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            header
                .ok_or_else(|| Error::Input(format!("HTTP does not allow the name or the value of the header {name}")))
        };
        self.headers.iter().map(header).collect()
    }
}

impl Client {
    /// `url` may be a bare `host:port`.
    pub fn new(url: &str) -> Result<Client> {
        Client::with_login(url, Login::default())
    }

    pub fn with_login(url: &str, login: Login) -> Result<Client> {
        let without_password = url.rsplit('@').next().unwrap_or_default();
        let mut base = Url::parse(&if url.contains("://") { url.to_owned() } else { format!("http://{url}") })
            .ok()
            .filter(|base| matches!(base.scheme(), "http" | "https"))
            .ok_or_else(|| {
                Error::Input(format!("'{without_password}' is not a server's URL, such as http://127.0.0.1:8088"))
            })?;
        // No idle connections: one could be stale after a long wait for input.
        let mut http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).pool_max_idle_per_host(0);
        if matches!(base.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            http = http.no_proxy();
        }
        http = http.tls_danger_accept_invalid_hostnames(login.accepts_any_host).default_headers(login.header_map()?);
        if let Some(trusted) = &login.trusted {
            http = trusted.apply_to(http).map_err(Error::Input)?;
        }
        if let Some(certificate) = &login.certificate {
            http = certificate.apply_to(http).map_err(Error::Input)?;
        }
        if let Some(Credentials::Token(token)) = &login.credentials
            && !token.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(Error::Input("a token is ASCII, with no space or line break".to_owned()));
        }
        if login.credentials.is_some() {
            // Otherwise those of the URL would be sent too. An HTTP URL has a host, so this cannot fail.
            let _ = base.set_username("").and(base.set_password(None));
        }
        let http = http.build().map_err(|error| Error::Input(format!("cannot set up HTTP: {}", root_cause(&error))))?;
        Ok(Client { http, base, credentials: login.credentials })
    }

    /// Without any credentials that it holds.
    pub(crate) fn url(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// The server's `version` and `ksqlServiceId`, among others.
    pub(crate) async fn info(&self) -> Result<Value> {
        let reply = self.json(self.http.get(self.route(&["info"])).timeout(CONNECT_TIMEOUT)).await?;
        reply.get("KsqlServerInfo").cloned().ok_or_else(|| self.not_understood())
    }

    /// Fails on ksqlDB, which has none of Freshet's own routes.
    pub(crate) async fn freshet_service_id(&self) -> Result<String> {
        let id = self.info().await?["ksqlServiceId"].as_str().ok_or_else(|| self.not_understood())?.to_owned();
        match self.json(self.http.get(self.route(&["freshet", "v1", "caller"]))).await {
            Err(Error::Refused(cause)) => {
                Err(Error::Refused(format!("{} is not a Freshet server ({cause}): give --url", self.url())))
            }
            answer => answer.map(|_| id),
        }
    }

    pub(crate) async fn statement(&self, request: &Value) -> Result<Value> {
        self.json(self.http.post(self.route(&["ksql"])).json(request)).await
    }

    pub(crate) async fn apply(&self, request: &Value, dry_run: bool, prune: bool) -> Result<Value> {
        let post = self.http.post(self.route(&["freshet", "v1", "apply"]));
        self.json(post.query(&[("dryRun", dry_run), ("prune", prune)]).json(request)).await
    }

    pub(crate) async fn check(&self, request: &Value) -> Result<Value> {
        self.json(self.http.post(self.route(&["freshet", "v1", "check"])).json(request)).await
    }

    pub(crate) async fn query(&self, request: &Value) -> Result<Lines<'_>> {
        self.lines(self.http.post(self.route(&["query"])).json(request)).await
    }

    pub(crate) async fn produce(&self, topic: &str, layout: &LineLayout, lines: Vec<u8>) -> Result<()> {
        let request = self.http.post(self.records(topic, layout)).header(CONTENT_TYPE, "application/octet-stream");
        self.json(request.body(lines)).await.map(drop)
    }

    pub(crate) async fn consume(&self, topic: &str, layout: &LineLayout, extent: Extent) -> Result<Lines<'_>> {
        self.lines(self.http.get(self.records(topic, layout)).query(&[("follow", extent == Extent::Follow)])).await
    }

    fn route(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(segments);
        url
    }

    fn records(&self, topic: &str, layout: &LineLayout) -> Url {
        let mut url = self.route(&["freshet", "v1", "topics", topic, "records"]);
        let given = [("keySeparator", &layout.key_separator), ("nullMarker", &layout.null_marker)];
        url.query_pairs_mut().extend_pairs(given.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
        url
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let request = match &self.credentials {
            Some(Credentials::Password { user, password }) => request.basic_auth(user, Some(password)),
            Some(Credentials::Token(token)) => request.bearer_auth(token),
            None => request,
        };
        let response = request.send().await.map_err(|error| self.failure(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body: Value = response.json().await.unwrap_or_default();
        Err(Error::Refused(match body["message"].as_str() {
            Some(message) => message.to_owned(),
            None => format!("the server at {} answered {status}", self.url()),
        }))
    }

    async fn json(&self, request: RequestBuilder) -> Result<Value> {
        let body = self.send(request).await?.bytes().await.map_err(|error| self.failure(&error))?;
        serde_json::from_slice(&body).map_err(|_| self.not_understood())
    }

    async fn lines(&self, request: RequestBuilder) -> Result<Lines<'_>> {
        Ok(Lines { client: self, response: self.send(request).await?, unfinished: Vec::new() })
    }

    pub(crate) fn not_understood(&self) -> Error {
        Error::Refused(format!("the reply from {} is not one that Freshet or ksqlDB would give", self.url()))
    }

    fn failure(&self, error: &reqwest::Error) -> Error {
        let (url, cause) = (self.url(), root_cause(error));
        if cause.contains("SSL routines") {
            return Error::Tls { url, cause };
        }
        if error.is_connect() { Error::Unreachable { url, cause } } else { Error::Disconnected { url, cause } }
    }
}

impl Lines<'_> {
    /// The whole lines that have arrived, or `None` at the end. Only the last line of a reply may lack its newline.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        while let Some(chunk) = self.response.chunk().await.map_err(|error| self.client.failure(&error))? {
            let Some(last) = memchr::memrchr(b'\n', &chunk) else {
                self.unfinished.extend_from_slice(&chunk);
                continue;
            };
            let mut lines = std::mem::replace(&mut self.unfinished, chunk[last + 1..].to_vec());
            lines.extend_from_slice(&chunk[..=last]);
            return Ok(Some(lines));
        }
        Ok(Some(std::mem::take(&mut self.unfinished)).filter(|rest| !rest.is_empty()))
    }
}
