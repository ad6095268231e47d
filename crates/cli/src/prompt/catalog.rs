//! The names that the server knows, asked for when completion first needs them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::Client;
use crate::reply::items;

/// The keyboard is dead while we wait.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Listing {
    /// Each with its `fields`.
    Sources,
    Functions,
    Queries,
    Topics,
    Properties,
}

pub(super) trait Catalog {
    /// The objects of the REST API. None if the server does not answer.
    fn list(&self, listing: Listing) -> Rc<[Value]>;
}

pub(super) struct ServerCatalog {
    client: Client,
    runtime: Rc<Runtime>,
    known: RefCell<HashMap<Listing, Rc<[Value]>>>,
}

impl ServerCatalog {
    pub fn new(client: Client, runtime: Rc<Runtime>) -> ServerCatalog {
        ServerCatalog { client, runtime, known: RefCell::default() }
    }

    fn ask(&self, listing: Listing) -> Rc<[Value]> {
        let (sql, field) = match listing {
            Listing::Sources => ("DESCRIBE STREAMS; DESCRIBE TABLES;", "sourceDescriptions"),
            Listing::Functions => ("SHOW FUNCTIONS;", "functions"),
            Listing::Queries => ("SHOW QUERIES;", "queries"),
            Listing::Topics => ("SHOW TOPICS;", "topics"),
            Listing::Properties => ("SHOW PROPERTIES;", "properties"),
        };
        let request = json!({"ksql": sql});
        let replies =
            self.runtime.block_on(async { tokio::time::timeout(PATIENCE, self.client.statement(&request)).await });
        let replies = replies.ok().and_then(Result::ok).unwrap_or_default();
        items(&replies).iter().flat_map(|reply| items(&reply[field])).cloned().collect()
    }
}

impl Catalog for ServerCatalog {
    fn list(&self, listing: Listing) -> Rc<[Value]> {
        self.known.borrow_mut().entry(listing).or_insert_with(|| self.ask(listing)).clone()
    }
}
