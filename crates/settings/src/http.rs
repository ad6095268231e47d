//! The settings of the REST API: where it listens, and which pages may call it.

use crate::Settings;
use crate::setting::Scope::Server;
use crate::setting::{Setting, sets, setting};
use crate::values::{interval, items};

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "listeners",
        Server,
        Some("http://127.0.0.1:8088"),
        listener,
        "Where the REST API listens: one `http` or `https` address.",
    ),
    setting(
        "access.control.allow.origin",
        Server,
        None,
        sets!(cors.origins, origins),
        "The origins whose pages may call the server, separated by commas, such as `http://localhost:3000` or \
         `https://*.example.com`. `*` allows every page.",
    ),
    setting(
        "access.control.allow.methods",
        Server,
        Some("GET,POST,HEAD"),
        sets!(cors.methods, tokens),
        "The HTTP methods that pages of the allowed origins may use.",
    ),
    setting(
        "access.control.allow.headers",
        Server,
        Some("X-Requested-With,Content-Type,Accept,Origin"),
        sets!(cors.headers, tokens),
        "The headers that pages of the allowed origins may send.",
    ),
    setting(
        "freshet.client.stall.timeout.ms",
        Server,
        Some("60000"),
        sets!(stall_timeout, interval),
        "How long a query waits for a client that reads nothing, before it ends with an error.",
    ),
];

fn origins(text: &str) -> Result<Vec<String>, String> {
    let origin = |item: &str| {
        let item = item.trim_end_matches('/');
        let is_origin = item.split_once("://").is_some_and(|(_, site)| !site.is_empty() && !site.contains('/'));
        (item == "*" || (is_origin && item.matches('*').count() <= 1)).then(|| item.to_ascii_lowercase())
    };
    items(text)
        .map(origin)
        .collect::<Option<_>>()
        .ok_or_else(|| "give origins such as http://localhost:3000, or *".to_owned())
}

/// The names of HTTP's methods or headers.
fn tokens(text: &str) -> Result<Vec<String>, String> {
    let is_token =
        |item: &str| item == "*" || item.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let token = |item: &str| if is_token(item) { Ok(item.to_owned()) } else { Err(format!("{item} is not a name")) };
    items(text).map(token).collect()
}

/// An address with no scheme keeps the earlier one, so that `--listen` never turns TLS off.
fn listener(settings: &mut Settings, text: &str) -> Result<(), String> {
    let (is_tls, address) = match text.split_once("://") {
        Some(("https", address)) => (true, address),
        Some(("http", address)) => (false, address),
        Some(_) => return Err("use http or https".to_owned()),
        None => (settings.tls.is_on, text),
    };
    if address.contains(',') {
        return Err("give one address".to_owned());
    }
    settings.listen =
        host_and_port(address.trim_end_matches('/')).ok_or("give an address such as http://127.0.0.1:8088")?;
    settings.tls.is_on = is_tls;
    Ok(())
}

/// With no host, it is every address of the machine.
pub(crate) fn host_and_port(address: &str) -> Option<String> {
    let (host, port) = address.rsplit_once(':')?;
    let is_valid = port.parse::<u16>().is_ok() && !host.contains(['@', ',', '/']);
    is_valid.then(|| format!("{}:{port}", if host.is_empty() { "0.0.0.0" } else { host }))
}
