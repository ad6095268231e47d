//! Kafka Connect's REST API.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use freshet_sql::ConnectorKind;
use freshet_types::root_cause;
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::secrets::Secrets;
use crate::{CLASS, Config, Connector, Plugin, Status, jdbc};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Client {
    http: reqwest::blocking::Client,
    url: Url,
    credentials: Option<Credentials>,
    timeout: Duration,
}

#[derive(Clone)]
pub struct Credentials {
    user: String,
    password: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// No Connect worker answered.
    Unreachable(String),
    /// The same request may succeed later.
    Unavailable(String),
    /// The request or the credentials are wrong.
    Refused(String),
    NotFound(String),
}

/// One entry of `GET /connectors?expand=...`. A connector that was only just created has no status.
#[derive(Deserialize)]
struct Expanded {
    info: Option<Info>,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Info {
    name: String,
    config: BTreeMap<String, Option<String>>,
    #[serde(rename = "type", default)]
    kind: Option<String>,
}

impl Credentials {
    /// From a `.properties` file with `username` and `password`.
    pub fn read(file: &Path) -> Result<Credentials, String> {
        let mut properties = Config::from_iter(freshet_properties::read(file)?);
        let mut take = |name| properties.remove(name).ok_or_else(|| format!("{} has no {name}", file.display()));
        Ok(Credentials { user: take("username")?, password: take("password")? })
    }
}

impl Client {
    /// `timeout` bounds each request, and the wait for a rebalance to end.
    pub fn new(
        url: &str,
        credentials: Option<Credentials>,
        timeout: Duration,
        truststore: Option<&Path>,
    ) -> Result<Client, String> {
        let url = Client::check_url(url)?;
        // A redirect would take a connector's secrets elsewhere.
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let http = match truststore {
            Some(file) => freshet_tls::TrustStore::read(file, "")?.apply_to(http)?,
            None => http,
        };
        Ok(Client {
            http: reqwest::blocking::ClientBuilder::from(http)
                .timeout(timeout)
                .build()
                .map_err(|error| error.to_string())?,
            url,
            credentials,
            timeout,
        })
    }

    pub fn check_url(url: &str) -> Result<Url, String> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| "give a URL such as http://localhost:8083".to_owned())
    }

    pub fn plugins(&self) -> Result<Vec<Plugin>, Failure> {
        self.get(&["connector-plugins"])
    }

    pub fn connectors(&self) -> Result<Vec<Connector>, Failure> {
        let mut url = self.url_of(&["connectors"]);
        url.set_query(Some("expand=info&expand=status"));
        let all: BTreeMap<String, Expanded> = self.send(Method::GET, url, None, &Secrets::default())?;
        Ok(all.into_values().filter_map(|Expanded { info, status }| Some(masked(info?, status, &[]))).collect())
    }

    pub fn names(&self) -> Result<Vec<String>, Failure> {
        self.get(&["connectors"])
    }

    fn exists(&self, name: &str) -> Result<bool, Failure> {
        Ok(self.names()?.iter().any(|known| known == name))
    }

    /// With the topics that it has used.
    pub fn describe(&self, name: &str) -> Result<Option<(Connector, Vec<String>)>, Failure> {
        if !self.exists(name)? {
            return Ok(None);
        }
        let info: Info = self.get(&["connectors", name])?;
        let status = match self.get(&["connectors", name, "status"]) {
            Err(Failure::NotFound(_)) => None,
            status => Some(status?),
        };
        // Older workers lack these two, and a worker may have topic tracking turned off.
        let class = info.config.get(CLASS).cloned().flatten().unwrap_or_default();
        let definitions: Vec<Value> = self.get(&["connector-plugins", &class, "config"]).unwrap_or_default();
        let mut used: Value = self.get(&["connectors", name, "topics"]).unwrap_or_default();
        let topics = used.get_mut(name).and_then(|used| used.get_mut("topics")).map(Value::take);
        let mut topics: Vec<String> = topics.and_then(|topics| serde_json::from_value(topics).ok()).unwrap_or_default();
        topics.sort();
        Ok(Some((masked(info, status, &passwords(&definitions)), topics)))
    }

    /// Has Connect validate the settings first, so that the error names each one that is wrong. `None` if the name is
    /// taken.
    pub fn create(&self, name: &str, kind: ConnectorKind, config: &Config) -> Result<Option<Connector>, Failure> {
        if self.exists(name)? {
            return Ok(None);
        }
        let config = as_sent(name, config);
        let declared = self.validate(kind, &config)?;
        let declared: Vec<&str> = declared.iter().map(String::as_str).collect();
        let body = json!({"name": name, "config": config});
        match self.send(Method::POST, self.url_of(&["connectors"]), Some(&body), &Secrets::of(&config, &declared)) {
            Err(Failure::Refused(_)) if self.exists(name)? => Ok(None),
            info => Ok(Some(masked(info?, None, &declared))),
        }
    }

    /// Leaves a connector that has these settings alone, since Connect restarts one that it is sent any for.
    pub fn reconfigure(&self, name: &str, kind: ConnectorKind, config: &Config) -> Result<(), Failure> {
        let (config, url) = (as_sent(name, config), self.url_of(&["connectors", name, "config"]));
        if self.send::<Value>(Method::GET, url.clone(), None, &Secrets::default())? == json!(config) {
            return Ok(());
        }
        let declared = self.validate(kind, &config)?;
        let secrets = Secrets::of(&config, &declared.iter().map(String::as_str).collect::<Vec<_>>());
        self.send::<Value>(Method::PUT, url, Some(&json!(config)), &secrets).map(drop)
    }

    /// Returns the names of the settings that the connector calls passwords.
    fn validate(&self, kind: ConnectorKind, config: &Config) -> Result<Vec<String>, Failure> {
        let url = self.url_of(&["connector-plugins", self.class_of(kind, config)?, "config", "validate"]);
        let report: Value = self.send(Method::PUT, url, Some(&json!(config)), &Secrets::of(config, &[]))?;
        let settings = report["configs"].as_array().map_or(&[][..], Vec::as_slice);
        let declared = passwords(settings.iter().map(|setting| &setting["definition"]));
        let secrets = Secrets::of(config, &declared);
        let errors: Vec<String> = settings.iter().flat_map(|setting| errors_of(&setting["value"], &secrets)).collect();
        if !errors.is_empty() {
            return Err(Failure::Refused(format!("Kafka Connect refuses these settings:\n{}", errors.join("\n"))));
        }
        Ok(declared.into_iter().map(str::to_owned).collect())
    }

    /// False if there is none with this name.
    pub fn delete(&self, name: &str) -> Result<bool, Failure> {
        if !self.exists(name)? {
            return Ok(false);
        }
        self.send::<Value>(Method::DELETE, self.url_of(&["connectors", name]), None, &Secrets::default()).map(|_| true)
    }

    /// Connect's own error for an unknown class is a page long, and it does not know which kind the statement named.
    fn class_of<'c>(&self, kind: ConnectorKind, config: &'c Config) -> Result<&'c str, Failure> {
        let class = config.get(CLASS).ok_or_else(|| Failure::Refused(format!("a connector needs '{CLASS}'")))?;
        let plugins = self.plugins()?;
        let is_meant = |plugin: &&Plugin| {
            let simple = plugin.class.rsplit('.').next().unwrap_or_default();
            [Some(plugin.class.as_str()), Some(simple), simple.strip_suffix("Connector")].contains(&Some(class))
        };
        match plugins.iter().find(is_meant).map(|plugin| plugin.kind.to_uppercase()) {
            Some(actual) if actual != kind.to_string() && actual != "UNKNOWN" => {
                Err(Failure::Refused(format!("{class} is a {}: use CREATE {actual} CONNECTOR", actual.to_lowercase())))
            }
            Some(_) => Ok(class),
            None => {
                let classes: Vec<&str> = plugins.iter().map(|plugin| plugin.class.as_str()).collect();
                Err(Failure::Refused(format!("Kafka Connect has no plugin {class}; it has {}", classes.join(", "))))
            }
        }
    }

    fn url_of(&self, segments: &[&str]) -> Url {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(segments);
        url
    }

    fn get<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<T, Failure> {
        self.send(Method::GET, self.url_of(segments), None, &Secrets::default())
    }

    fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
        secrets: &Secrets,
    ) -> Result<T, Failure> {
        let (started, mut pause, place) = (Instant::now(), FIRST_PAUSE, self.url.origin().ascii_serialization());
        loop {
            let (status, reply) = self.send_once(method.clone(), url.clone(), body).map_err(|error| {
                let message = format!("cannot reach Kafka Connect at {place}: {}", root_cause(&error));
                if error.is_connect() { Failure::Unreachable(message) } else { Failure::Unavailable(message) }
            })?;
            let said = reply["message"].as_str().unwrap_or_default();
            // Connect answers 409 both during a rebalance and to a name that is taken.
            let is_rebalancing = status == StatusCode::CONFLICT && !said.ends_with("already exists");
            if is_rebalancing && started.elapsed() + pause < self.timeout {
                std::thread::sleep(pause);
                pause = LONGEST_PAUSE.min(pause * 2);
                continue;
            }
            let message = format!("Kafka Connect at {place} answered {status}: {}", secrets.mask(said));
            let message = message.trim_end_matches([':', ' ']).to_owned();
            return match status.as_u16() {
                200..300 => serde_json::from_value(reply)
                    .map_err(|_| Failure::Refused(format!("what answers at {place} is not Kafka Connect"))),
                401 | 403 => Err(Failure::Refused(format!("{message}; see ksql.connect.basic.auth.credentials.file"))),
                404 => Err(Failure::NotFound(message)),
                409 if !is_rebalancing => Err(Failure::Refused(message)),
                409 | 500.. => Err(Failure::Unavailable(message)),
                _ => Err(Failure::Refused(message)),
            };
        }
    }

    /// A body that is not JSON is read as null.
    fn send_once(&self, method: Method, url: Url, body: Option<&Value>) -> reqwest::Result<(StatusCode, Value)> {
        let mut request = self.http.request(method, url);
        if let Some(Credentials { user, password }) = &self.credentials {
            request = request.basic_auth(user, Some(password));
        }
        let response = body.into_iter().fold(request, |request, body| request.json(body)).send();
        let response = response.map_err(reqwest::Error::without_url)?;
        Ok((response.status(), serde_json::from_slice(&response.bytes()?).unwrap_or_default()))
    }
}

fn as_sent(name: &str, config: &Config) -> Config {
    let mut config = config.clone();
    jdbc::expand_key(&mut config);
    config.insert("name".to_owned(), name.to_owned());
    config
}

fn passwords<'v>(definitions: impl IntoIterator<Item = &'v Value>) -> Vec<&'v str> {
    definitions.into_iter().filter(|one| one["type"] == "PASSWORD").filter_map(|one| one["name"].as_str()).collect()
}

fn errors_of(setting: &Value, secrets: &Secrets) -> Vec<String> {
    let (name, errors) =
        (setting["name"].as_str().unwrap_or_default(), setting["errors"].as_array().into_iter().flatten());
    errors.filter_map(Value::as_str).map(|error| format!("  {name}: {}", secrets.mask(error))).collect()
}

fn masked(Info { name, config, kind }: Info, status: Option<Status>, declared: &[&str]) -> Connector {
    let config: Config = config.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    let mut status = status.unwrap_or_else(|| Status { name, kind: kind.unwrap_or_default(), ..Status::default() });
    let secrets = Secrets::of(&config, declared);
    for state in status.tasks.iter_mut().map(|task| &mut task.state).chain([&mut status.connector]) {
        state.trace = state.trace.as_deref().map(|trace| secrets.mask(trace));
    }
    Connector { config: Secrets::mask_config(&config, declared), status }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// A real worker cannot be made to rebalance on cue. This gives each reply in turn, and returns the request lines.
    fn scripted(
        replies: Vec<(u16, &'static str)>,
        timeout: Duration,
    ) -> (Client, std::thread::JoinHandle<Vec<String>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client =
            Client::new(&format!("http://{}/base/", listener.local_addr().unwrap()), None, timeout, None).unwrap();
        let answer = move |(status, body): (u16, &str)| {
            let (mut stream, _) = listener.accept().unwrap();
            let head: Vec<String> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .unwrap();
            head[0].clone()
        };
        (client, std::thread::spawn(move || replies.into_iter().map(answer).collect()))
    }

    #[test]
    fn a_rebalance_is_waited_out_and_a_name_stays_one_segment() {
        let busy = (409, r#"{"message": "Cannot complete request momentarily due to stale configuration"}"#);
        let (client, requests) =
            scripted(vec![(200, r#"["a/../b?c#d"]"#), busy, busy, (204, "")], Duration::from_secs(60));
        assert_eq!(client.delete("a/../b?c#d"), Ok(true));
        assert_eq!(requests.join().unwrap()[1..], ["DELETE /base/connectors/a%2F..%2Fb%3Fc%23d HTTP/1.1"; 3]);
    }

    #[test]
    fn another_kind_of_server_is_not_taken_for_connect() {
        let (client, _) = scripted(vec![(200, "<html>")], Duration::from_secs(60));
        assert!(
            matches!(client.plugins(), Err(Failure::Refused(message)) if message.ends_with("is not Kafka Connect"))
        );
    }
}
