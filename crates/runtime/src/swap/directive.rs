//! What the assignor tells the tasks of one query during a swap.
//!
//! This is a stored format: a record of the checkpoints' topic, with the key `<query's name>/directive`, and JSON whose first
//! field is its version. A task reads that topic to its end before it starts, so none can miss a directive. Its next
//! checkpoint names the one that it obeys.

use std::collections::BTreeMap;

use freshet_types::Offset;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const SUFFIX: &str = "/directive";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Directive {
    version: u32,
    pub limit: Limit,
    /// It wins over [`QuerySpec::is_silent`](crate::QuerySpec::is_silent), which may be out of date.
    pub is_silent: bool,
    /// The version before it may have mixed the rows of a key in their topic, which its checkpoints say from now on.
    pub follows_mixed_keys: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Limit {
    None,
    Held,
    /// Its sources end there, as if their producers had stopped.
    UpTo(Cut),
    /// It is held for good.
    Ended,
}

/// For each topic, an offset in each partition.
pub(crate) type Cut = BTreeMap<String, Vec<Offset>>;

impl Directive {
    pub fn new(limit: Limit, is_silent: bool) -> Directive {
        Directive { version: VERSION, limit, is_silent, follows_mixed_keys: false }
    }

    /// Whether the query may read nothing, for now or for good.
    pub fn is_held(&self) -> bool {
        matches!(self.limit, Limit::Held | Limit::Ended)
    }

    pub fn key(query: &str) -> String {
        format!("{query}{SUFFIX}")
    }

    /// The query that a record is a directive for.
    pub fn query_of(key: &[u8]) -> Option<&str> {
        str::from_utf8(key.strip_suffix(SUFFIX.as_bytes())?).ok()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it is plain data")
    }

    /// An error is the cause.
    pub fn from_bytes(bytes: &[u8]) -> Result<Directive, String> {
        match serde_json::from_slice(bytes).map_err(|error| error.to_string())? {
            read @ Directive { version: VERSION, .. } => Ok(read),
            Directive { version, .. } => {
                Err(format!("it has format version {version}, and this Freshet reads up to {VERSION}"))
            }
        }
    }

    /// It must be lifted if its swap is not finished.
    pub fn is_for_a_while(&self) -> bool {
        matches!(self.limit, Limit::Held | Limit::UpTo(_))
    }
}
