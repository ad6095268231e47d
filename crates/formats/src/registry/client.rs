//! A client of the Schema Registry REST API. It blocks, so it must not be called on an async thread.

use std::error::Error;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fmt, fs, thread};

use foldhash::HashMap;
use freshet_oauth::{ClientCredentials, Tokens};
use freshet_tls::Reloading;
use freshet_types::root_cause;
use parking_lot::Mutex;
use reqwest::blocking::Client;
use reqwest::{Certificate, Identity, Method, Url, header};
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Registry, Schema, SchemaId, SchemaName};
use crate::FormatError;
use crate::error::excerpt;

/// A worker thread waits out these attempts. Longer outages are for the query's own back-off.
const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";

/// The registry's codes for a missing subject, version and schema, and for a subject that is deleted already. A bare
/// 404 may come from a proxy, and must not make a record look bad.
const NOT_FOUND: std::ops::RangeInclusive<i64> = 40401..=40404;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct ClientSettings {
    /// One or more, separated by commas.
    pub urls: String,
    /// When unset, those in the URL are used.
    pub credentials: Option<Credentials>,
    /// PEM certificates to trust in place of the system's.
    pub truststore: Option<PathBuf>,
    /// The client's certificate and key: PEM, or else PKCS #12.
    pub keystore: Option<PathBuf>,
    pub keystore_password: String,
    /// Whether tokens come from `oauth`, in place of any `credentials`.
    pub uses_oauth: bool,
    pub oauth: ClientCredentials,
    /// Confluent Cloud needs these two beside a token.
    pub logical_cluster: Option<String>,
    pub identity_pool: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Credentials {
    /// `user:password`
    Basic(String),
    Bearer(String),
}

/// Shows no secret.
impl fmt::Debug for ClientSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientSettings").finish_non_exhaustive()
    }
}

pub struct RegistryClient {
    http: Reloading<Client>,
    urls: Vec<Url>,
    /// Counts failures, and so picks the URL to try.
    failures: AtomicUsize,
    credentials: Option<Credentials>,
    tokens: Option<Tokens>,
    /// What an id means to a subject never changes. What a subject holds does, so that is always asked.
    schemas: Mutex<HashMap<(SchemaName, Option<String>), Schema>>,
}

/// Shows no secret.
impl fmt::Debug for RegistryClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegistryClient").finish_non_exhaustive()
    }
}

impl RegistryClient {
    /// Reads the TLS files, but sends nothing.
    pub fn new(settings: &ClientSettings) -> Result<RegistryClient, FormatError> {
        let parse = |url: &str| Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let urls = settings.urls.split(',').map(parse).collect::<Option<_>>().ok_or_else(|| {
            FormatError::Invalid("each Schema Registry URL must be valid, and start with http:// or https://".into())
        })?;
        let (files, own) = (settings.truststore.iter().chain(&settings.keystore).cloned().collect(), settings.clone());
        let unusable = |cause| format!("cannot set up the client of Schema Registry: {cause}");
        let http = Reloading::new(files, move || http_client(&own).map_err(|error| unusable(root_cause(&*error))));
        let oauth = ClientCredentials { truststore: settings.truststore.clone(), ..settings.oauth.clone() };
        let tokens = settings.uses_oauth.then(|| oauth.tokens()).transpose();
        Ok(RegistryClient {
            http: http.map_err(FormatError::Invalid)?,
            urls,
            failures: AtomicUsize::new(0),
            credentials: settings.credentials.clone(),
            tokens: tokens.map_err(|cause| FormatError::Invalid(unusable(cause)))?,
            schemas: Mutex::default(),
        })
    }

    fn find(&self, name: SchemaName, subject: Option<&str>) -> Result<Option<Schema>, FormatError> {
        let key = (name, subject.map(str::to_owned));
        if let Some(schema) = self.schemas.lock().get(&key) {
            return Ok(Some(schema.clone()));
        }
        let kind = match name {
            // Ids are Java integers, and the registry answers a larger one with a bare 404.
            SchemaName::Id(id) if i32::try_from(id.0).is_err() => return Ok(None),
            SchemaName::Id(_) => "ids",
            SchemaName::Guid(_) => "guids",
        };
        let (path, query) = (["schemas", kind, &name.to_string()], subject.map(|subject| ("subject", subject)));
        let schema = match self.call(Method::GET, &path, query, None)? {
            Some(reply) => Some(schema_in(&reply)?),
            // The producer may name its subjects in another way.
            None if subject.is_some() => self.find(name, None)?,
            None => None,
        };
        Ok(schema.inspect(|schema| drop(self.schemas.lock().insert(key, schema.clone()))))
    }

    /// `None` when the registry has no such thing.
    fn call(
        &self,
        method: Method,
        path: &[&str],
        query: Option<(&str, &str)>,
        body: Option<&Json>,
    ) -> Result<Option<Json>, FormatError> {
        let attempts = ATTEMPTS.max(self.urls.len() as u32);
        let mut attempt = 1;
        loop {
            let failures = self.failures.load(Ordering::Relaxed);
            let mut url = self.urls[failures % self.urls.len()].clone();
            url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
            if let Some((name, value)) = query {
                url.query_pairs_mut().append_pair(name, value);
            }
            match self.send(method.clone(), url, body) {
                Err(FormatError::Unavailable(_)) if attempt < attempts => {
                    self.failures.store(failures.wrapping_add(1), Ordering::Relaxed);
                    thread::sleep(FIRST_PAUSE * attempt);
                    attempt += 1;
                }
                outcome => return outcome,
            }
        }
    }

    fn send(&self, method: Method, url: Url, body: Option<&Json>) -> Result<Option<Json>, FormatError> {
        // The origin leaves out any password.
        let at = url.origin().ascii_serialization();
        let unavailable = |why: String| FormatError::Unavailable(format!("Schema Registry at {at} {why}"));
        let unreachable =
            |error: reqwest::Error| unavailable(format!("cannot be reached: {}", root_cause(&error.without_url())));

        let token = self.tokens.as_ref().map(Tokens::current).transpose();
        let token = token.map_err(|cause| unavailable(format!("needs a login: {cause}")))?;
        self.http.refresh();
        let mut request = self.http.current().request(method, url).header(header::ACCEPT, CONTENT_TYPE);
        request = match token.map(|token| Credentials::Bearer(token.value)).as_ref().or(self.credentials.as_ref()) {
            Some(Credentials::Basic(info)) => {
                let (user, password) = info.split_once(':').unwrap_or((info, ""));
                request.basic_auth(user, Some(password))
            }
            Some(Credentials::Bearer(token)) => request.bearer_auth(token),
            None => request,
        };
        if let Some(body) = body {
            request = request.header(header::CONTENT_TYPE, CONTENT_TYPE).body(body.to_string());
        }
        let response = request.send().map_err(unreachable)?;
        let status = response.status();
        let text = response.text().map_err(unreachable)?;
        let reply: Json = serde_json::from_str(&text).unwrap_or_default();
        let message = || reply["message"].as_str().map_or_else(|| excerpt(&text), str::to_owned);
        match (status.as_u16(), reply["error_code"].as_i64()) {
            (200..300, _) => Ok(Some(reply)),
            (404, Some(code)) if NOT_FOUND.contains(&code) => Ok(None),
            (409 | 422, _) if body.is_some() => Err(FormatError::Invalid(message())),
            (401 | 403, _) => Err(unavailable(format!("refuses the credentials ({status}): {}", message()))),
            _ => Err(unavailable(format!("answers {status}: {}", message()))),
        }
    }
}

fn http_client(settings: &ClientSettings) -> Result<Client, Box<dyn Error>> {
    let read = |path: &PathBuf| fs::read(path).map_err(|error| format!("{}: {error}", path.display()));
    let mut builder = Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(REQUEST_TIMEOUT).no_proxy();
    if let Some(path) = &settings.truststore {
        let certificates = Certificate::from_pem_bundle(&read(path)?)?;
        if certificates.is_empty() {
            return Err(format!("{} holds no PEM certificate; convert a JKS file first", path.display()).into());
        }
        builder = builder.tls_certs_only(certificates);
    }
    if let Some(path) = &settings.keystore {
        let bytes = read(path)?;
        builder = builder.identity(match memchr::memmem::find(&bytes, b"-----BEGIN PRIVATE KEY-----") {
            Some(key) => Identity::from_pkcs8_pem(&bytes, &bytes[key..])?,
            None => Identity::from_pkcs12_der(&bytes, &settings.keystore_password)?,
        });
    }
    let routing =
        [("target-sr-cluster", &settings.logical_cluster), ("confluent-identity-pool-id", &settings.identity_pool)];
    let mut headers = header::HeaderMap::new();
    for (name, value) in routing.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
        headers.insert(name, value.parse()?);
    }
    Ok(builder.default_headers(headers).build()?)
}

fn understand<'a, T: Deserialize<'a>>(reply: &'a Json) -> Result<T, FormatError> {
    T::deserialize(reply)
        .map_err(|error| FormatError::Unavailable(format!("Schema Registry sent a strange reply: {error}")))
}

/// A subject in a context is written `:.context:name`, and a reference with no context is in that of its schema.
fn schema_in(reply: &Json) -> Result<Schema, FormatError> {
    let mut schema: Schema = understand(reply)?;
    if let Some((context, _)) =
        reply["subject"].as_str().and_then(|subject| subject.strip_prefix(":.")?.split_once(':'))
    {
        for reference in schema.references.iter_mut().filter(|reference| !reference.subject.starts_with(":.")) {
            reference.subject = format!(":.{context}:{}", reference.subject);
        }
    }
    Ok(schema)
}

impl Registry for RegistryClient {
    fn schema(&self, id: SchemaId) -> Result<Option<Schema>, FormatError> {
        self.find(SchemaName::Id(id), None)
    }

    fn schema_of_record(&self, name: SchemaName, subject: &str) -> Result<Option<Schema>, FormatError> {
        self.find(name, matches!(name, SchemaName::Id(_)).then_some(subject))
    }

    fn referenced(&self, subject: &str, version: i32) -> Result<Option<Schema>, FormatError> {
        let path = ["subjects", subject, "versions", &version.to_string()];
        self.call(Method::GET, &path, Some(("deleted", "true")), None)?.as_ref().map(schema_in).transpose()
    }

    fn version(&self, subject: &str, version: Option<i32>) -> Result<Option<(SchemaId, Schema)>, FormatError> {
        let version = version.map_or_else(|| "latest".to_owned(), |version| version.to_string());
        let reply = self.call(Method::GET, &["subjects", subject, "versions", &version], None, None)?;
        reply.map(|reply| Ok((understand(&reply["id"])?, schema_in(&reply)?))).transpose()
    }

    fn register(&self, subject: &str, schema: &Schema, id: Option<SchemaId>) -> Result<SchemaId, FormatError> {
        let mut body = serde_json::to_value(schema).expect("a schema is plain data");
        if let Some(id) = id {
            body["id"] = id.0.into();
        }
        let refused =
            |cause| FormatError::Invalid(format!("Schema Registry refuses the schema for {subject}: {cause}"));
        match self.call(Method::POST, &["subjects", subject, "versions"], None, Some(&body)) {
            Ok(Some(reply)) => understand(&reply["id"]),
            Ok(None) => Err(refused("a schema that it refers to is missing".to_owned())),
            Err(FormatError::Invalid(cause)) => Err(refused(cause)),
            Err(unavailable) => Err(unavailable),
        }
    }

    fn delete_subject(&self, subject: &str) -> Result<(), FormatError> {
        self.call(Method::DELETE, &["subjects", subject], None, None).map(drop)
    }
}
