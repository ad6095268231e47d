//! Asks another server for its part of a pull query.

use std::io::{self, Read};
use std::time::Duration;

use axum::http::header::AUTHORIZATION;
use bytes::{Buf, Bytes};
use freshet_cluster::PeerLink;
use freshet_types::root_cause;
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::app::App;
use crate::auth::Credentials;

pub(crate) const PATH: &str = "/freshet/v1/table-rows";

/// After this, a server is taken to hang, and a standby is asked.
const FIRST_BYTES: Duration = Duration::from_secs(2);
/// A scan may go far between two rows that pass its filter.
const NEXT_BYTES: Duration = Duration::from_secs(300);

/// Its calls block, so they belong on one of tokio's blocking threads.
pub(crate) struct HttpLink {
    client: reqwest::Client,
    credentials: Credentials,
    runtime: Handle,
}

struct Answer<'a> {
    response: reqwest::Response,
    unread: Bytes,
    runtime: &'a Handle,
}

impl HttpLink {
    pub fn new(app: &App, credentials: Credentials) -> HttpLink {
        HttpLink { client: app.tls.current().peer_client, credentials, runtime: Handle::current() }
    }

    async fn begin(&self, url: &str, question: Vec<u8>) -> io::Result<Answer<'_>> {
        let headers = self.credentials.0.iter().map(|value| (AUTHORIZATION, value.clone())).collect();
        let request = self.client.post(format!("{url}{PATH}")).headers(headers).body(question);
        let mut response = request.send().await.map_err(failed)?;
        let (status, unread) = (response.status(), response.chunk().await.map_err(failed)?.unwrap_or_default());
        if status.is_success() {
            return Ok(Answer { response, unread, runtime: &self.runtime });
        }
        let refusal: serde_json::Value = serde_json::from_slice(&unread).unwrap_or_default();
        Err(io::Error::other(refusal["message"].as_str().map_or(status.to_string(), str::to_owned)))
    }
}

impl PeerLink for HttpLink {
    fn ask(&self, url: &str, question: Vec<u8>) -> io::Result<Box<dyn Read + '_>> {
        let begun = self.runtime.block_on(async { timeout(FIRST_BYTES, self.begin(url, question)).await });
        Ok(Box::new(begun.map_err(|_| io::Error::other(format!("no answer in {FIRST_BYTES:?}")))??))
    }
}

impl Read for Answer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.runtime.block_on(async { timeout(NEXT_BYTES, self.response.chunk()).await })? {
                Ok(Some(chunk)) => self.unread = chunk,
                Ok(None) => break,
                Err(error) => return Err(failed(error)),
            }
        }
        (&mut self.unread).reader().read(buffer)
    }
}

fn failed(error: reqwest::Error) -> io::Error {
    io::Error::other(root_cause(&error))
}
