//! The settings of connectors and of user-defined functions.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use crate::setting::Scope::Server;
use crate::setting::{Setting, sets, setting};
use crate::values::{bytes, one_of, optional, parse, period};

#[derive(Clone, Default)]
pub struct ConnectSettings {
    /// Empty for none at all, and `None` for the default.
    pub url: Option<String>,
    pub credentials_file: Option<PathBuf>,
    pub truststore: Option<PathBuf>,
    pub timeout: Duration,
    pub worker_config: Option<PathBuf>,
    pub worker_command: PathBuf,
    pub files_dir: Option<PathBuf>,
    pub extension_dir: PathBuf,
}

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "ksql.connect.url",
        Server,
        None,
        sets!(connect.url, url),
        "Kafka Connect's REST API. Unset, it is the address of Freshet's own worker, or on Kafka \
         `http://localhost:8083`. Empty means none.",
    ),
    setting(
        "ksql.connect.basic.auth.credentials.file",
        Server,
        None,
        sets!(connect.credentials_file, optional),
        "A `.properties` file with the `username` and `password` for Kafka Connect. It is read for each statement.",
    ),
    setting(
        "ksql.connect.basic.auth.credentials.source",
        Server,
        None,
        |_, text| one_of(text, &["FILE", "NONE"]),
        "`FILE` or `NONE`. The file is used whenever it is set.",
    ),
    setting(
        "freshet.connect.truststore.location",
        Server,
        None,
        sets!(connect.truststore, optional),
        "A PEM file of authorities to trust for Kafka Connect, in place of the system's.",
    ),
    setting(
        "ksql.connect.request.timeout.ms",
        Server,
        Some("60000"),
        sets!(connect.timeout, period),
        "How long a request to Kafka Connect may take, and how long a rebalance is waited for.",
    ),
    setting(
        "ksql.connect.worker.config",
        Server,
        None,
        sets!(connect.worker_config, optional),
        "The settings of a Kafka Connect worker, which Freshet then runs as a child process.",
    ),
    setting(
        "freshet.connect.worker.command",
        Server,
        Some("connect-distributed.sh"),
        sets!(connect.worker_command, parse),
        "The program that Freshet runs as the Kafka Connect worker. Its one argument is the file \
         `ksql.connect.worker.config`.",
    ),
    setting(
        "freshet.connect.files.dir",
        Server,
        None,
        sets!(connect.files_dir, optional),
        "Turns the built-in file connectors on, within this directory.",
    ),
    setting(
        "ksql.extension.dir",
        Server,
        Some("ext"),
        sets!(connect.extension_dir, parse),
        "Where `CREATE FUNCTION ... LANGUAGE WASM FROM` finds its files. JARs there are ignored.",
    ),
    setting(
        "freshet.functions.fuel",
        Server,
        Some("10000000"),
        sets!(defaults.wasm_limits.fuel, |text| parse(text).map(NonZeroU64::get)),
        "About how many instructions one call of a WASM function may run. A function keeps the value that it was \
         created with.",
    ),
    setting(
        "freshet.functions.memory",
        Server,
        Some("16MB"),
        sets!(defaults.wasm_limits.memory_bytes, bytes),
        "The memory of a WASM function, on each thread that calls it. A function keeps the value that it was created \
         with.",
    ),
];

fn url(text: &str) -> Result<Option<String>, String> {
    if !text.is_empty() {
        freshet_connect::Client::check_url(text)?;
    }
    Ok(Some(text.to_owned()))
}
