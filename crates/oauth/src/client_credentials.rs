//! OAuth 2.0's grant for client credentials (RFC 6749, section 4.4).

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use freshet_tls::TrustStore;
use freshet_types::root_cause;
use reqwest::Url;
use reqwest::blocking::Client;
use serde_json::Value;

use crate::{Token, Tokens};

const TIMEOUT: Duration = Duration::from_secs(10);
/// For a reply that does not say.
const ASSUMED_SECONDS: u32 = 60;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct ClientCredentials {
    /// The issuer's token endpoint.
    pub endpoint: String,
    pub client_id: String,
    pub secret: String,
    /// Empty for none.
    pub scope: String,
    /// The authorities to trust for the issuer, in place of the system's.
    pub truststore: Option<PathBuf>,
    pub truststore_password: String,
}

impl ClientCredentials {
    /// Sends nothing yet.
    pub fn tokens(self) -> Result<Tokens, String> {
        let url = Url::parse(&self.endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the token endpoint must be a URL that starts with https:// or http://")?;
        if self.client_id.is_empty() || self.secret.is_empty() {
            return Err("OAuth needs a client's id and its secret".to_owned());
        }
        // A redirect would take the secret elsewhere.
        let mut http = reqwest::ClientBuilder::new().redirect(reqwest::redirect::Policy::none());
        if url.scheme() == "http" {
            // A proxy could read the secret.
            http = http.no_proxy();
        }
        if let Some(file) = &self.truststore {
            http = TrustStore::read(file, &self.truststore_password)?.apply_to(http)?;
        }
        let http = reqwest::blocking::ClientBuilder::from(http).timeout(TIMEOUT).build();
        let http = http.map_err(|error| format!("cannot set up a client for the token endpoint: {error}"))?;
        // The origin leaves out any password.
        let at = url.origin().ascii_serialization();
        Ok(Tokens::new(move || self.fetch(&http, &url).map_err(|why| format!("cannot get a token from {at}: {why}"))))
    }

    fn fetch(&self, http: &Client, url: &Url) -> Result<Token, String> {
        let form = [("grant_type", "client_credentials"), ("scope", &self.scope)];
        let form: Vec<_> = form.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        let (asked_at, request) = (SystemTime::now(), http.post(url.clone()).form(&form));
        let response = request.basic_auth(&self.client_id, Some(&self.secret)).send();
        let response = response.map_err(|error| root_cause(&error.without_url()))?;
        let (status, reply) = (response.status(), response.json::<Value>().unwrap_or_default());
        let Some(token) = reply["access_token"].as_str().filter(|_| status.is_success()) else {
            // Its description might quote the request.
            let code: String = reply["error"].as_str().unwrap_or("no access_token").chars().take(100).collect();
            return Err(format!("it answers {status}, with {}", code.escape_debug()));
        };
        // Microsoft Entra's first version gives it as a string.
        let seconds = reply["expires_in"].to_string().trim_matches('"').parse().unwrap_or(ASSUMED_SECONDS);
        Ok(Token { value: token.to_owned(), expires_at: asked_at + Duration::from_secs(seconds.into()) })
    }
}
