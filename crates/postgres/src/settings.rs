//! Postgres's run-time parameters, which drivers `SET` and `SHOW`. A name with a dot is a setting of Freshet's.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::Statement;
use pgwire::messages::startup::ParameterStatus;

use crate::error::{Error, Result, code};

/// The release of PostgreSQL whose protocol and catalog clients may expect.
pub(crate) const VERSION: &str = "15.0";
const MAX_VALUE_BYTES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// Any value is kept.
    Free,
    /// Any value is accepted, and it stays as it is.
    Fixed,
    /// Another value would change what the client takes the bytes to mean. Each is a beginning, in lower case.
    OneOf(&'static [&'static str]),
}

struct Known {
    name: &'static str,
    default: &'static str,
    rule: Rule,
    /// The client is told its value when it connects.
    is_reported: bool,
}

const fn reported(name: &'static str, default: &'static str, rule: Rule) -> Known {
    Known { name, default, rule, is_reported: true }
}

const fn quiet(name: &'static str, default: &'static str, rule: Rule) -> Known {
    Known { name, default, rule, is_reported: false }
}

const KNOWN: &[Known] = &[
    reported("application_name", "", Rule::Free),
    reported("client_encoding", "UTF8", Rule::OneOf(&["utf8", "utf-8", "unicode", "sql_ascii"])),
    reported("DateStyle", "ISO, MDY", Rule::OneOf(&["iso"])),
    reported("integer_datetimes", "on", Rule::Fixed),
    reported("IntervalStyle", "postgres", Rule::Fixed),
    reported("server_encoding", "UTF8", Rule::Fixed),
    reported("server_version", VERSION, Rule::Fixed),
    reported("standard_conforming_strings", "on", Rule::OneOf(&["on", "true"])),
    reported("TimeZone", "UTC", Rule::Fixed),
    quiet("bytea_output", "hex", Rule::OneOf(&["hex"])),
    quiet("client_min_messages", "notice", Rule::Free),
    quiet("default_table_access_method", "freshet", Rule::Fixed),
    quiet("default_transaction_isolation", "read committed", Rule::Fixed),
    quiet("default_transaction_read_only", "off", Rule::Free),
    quiet("extra_float_digits", "1", Rule::Free),
    quiet("max_identifier_length", "63", Rule::Fixed),
    quiet("search_path", "public", Rule::Fixed),
    quiet("server_version_num", "150000", Rule::Fixed),
    quiet("statement_timeout", "0", Rule::Free),
    quiet("transaction_isolation", "read committed", Rule::Fixed),
];

#[derive(Clone)]
pub(crate) struct PgSettings {
    pub user: String,
    /// Any name is the same service.
    pub database: String,
    values: BTreeMap<&'static str, String>,
    /// What each was before a `SET LOCAL`.
    outside_transaction: BTreeMap<&'static str, Option<String>>,
}

/// How long a `SET` holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Session,
    Transaction,
}

impl PgSettings {
    pub fn new(user: &str, database: &str) -> PgSettings {
        let (values, outside_transaction) = Default::default();
        PgSettings { user: user.to_owned(), database: database.to_owned(), values, outside_transaction }
    }

    pub fn is_known(name: &str) -> bool {
        known(name).is_some()
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        let known = known(name).ok_or_else(|| Error::new(code::UNKNOWN_OBJECT, format!("unknown parameter {name}")))?;
        Ok(self.values.get(known.name).map_or(known.default, String::as_str))
    }

    /// `None` is the default. Returns whether the parameter now has that value.
    pub fn set(&mut self, name: &str, value: Option<&str>, scope: Scope) -> Result<bool> {
        let Some(known) = known(name) else { return Ok(false) };
        let given = value.unwrap_or(known.default);
        let invalid = |why: &str| Err(Error::new(code::INVALID_PARAMETER_VALUE, format!("{} {why}", known.name)));
        match known.rule {
            _ if given.len() > MAX_VALUE_BYTES => return invalid("is too long"),
            Rule::Free if known.name == "statement_timeout" && duration(given).is_none() => {
                return invalid("is a number of milliseconds, or a time such as '5s'");
            }
            Rule::Free => {}
            Rule::Fixed => return Ok(given.eq_ignore_ascii_case(known.default)),
            Rule::OneOf(starts) => {
                let given = given.trim_matches('\'').to_lowercase();
                let is_allowed = starts.iter().any(|start| given.starts_with(start));
                return if is_allowed { Ok(true) } else { invalid(&format!("can only be {}", known.default)) };
            }
        }
        let before = self.values.insert(known.name, given.to_owned());
        match scope {
            Scope::Transaction => _ = self.outside_transaction.entry(known.name).or_insert(before),
            Scope::Session => _ = self.outside_transaction.remove(known.name),
        }
        Ok(true)
    }

    pub fn end_transaction(&mut self) {
        for (name, before) in std::mem::take(&mut self.outside_transaction) {
            self.values.remove(name);
            self.values.extend(before.map(|value| (name, value)));
        }
    }

    pub fn reported(&self) -> impl Iterator<Item = ParameterStatus> {
        let value = |known: &Known| self.values.get(known.name).map_or(known.default, String::as_str).to_owned();
        let reported = KNOWN.iter().filter(|known| known.is_reported);
        reported.map(move |known| ParameterStatus::new(known.name.to_owned(), value(known)))
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        duration(self.values.get("statement_timeout")?).filter(|timeout| !timeout.is_zero())
    }

    pub fn is_read_only(&self) -> bool {
        let value = self.values.get("default_transaction_read_only");
        value.is_some_and(|value| freshet_types::text::boolean(value) == Ok(true))
    }

    pub fn wants_notices(&self) -> bool {
        let level = self.values.get("client_min_messages");
        !level.is_some_and(|level| level.eq_ignore_ascii_case("warning") || level.eq_ignore_ascii_case("error"))
    }
}

/// `SET a.b = 'c'` is `SET 'a.b' = 'c'`.
pub(crate) fn set_property(name: &str, value: Option<&str>, session: &mut Session, server: &Settings) -> Result<()> {
    let name = name.to_owned();
    let statement = match value {
        Some(value) => Statement::Set { name, value: value.to_owned() },
        None => Statement::Unset { name },
    };
    session.follow(&statement, server).map_err(|error| Error::new(code::INVALID_PARAMETER_VALUE, error))
}

/// `given` are those of the startup message, where `options` may hold more, each as `-c name=value`.
pub(crate) fn set_at_startup(
    given: Vec<(String, String)>,
    settings: &mut PgSettings,
    session: &mut Session,
    server: &Settings,
) -> Result<()> {
    let mut set = |name: &str, value: &str| match name.contains('.') {
        true => set_property(name, Some(value), session, server),
        false => settings.set(name, Some(value), Scope::Session).map(drop),
    };
    for (name, value) in &given {
        if name != "options" {
            set(name, value)?;
            continue;
        }
        for (name, value) in value.split_whitespace().filter_map(|option| option.split_once('=')) {
            set(name.strip_prefix("-c").unwrap_or(name).trim_start_matches('-'), value)?;
        }
    }
    Ok(())
}

fn known(name: &str) -> Option<&'static Known> {
    KNOWN.iter().find(|known| known.name.eq_ignore_ascii_case(name))
}

fn duration(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units = [("", 1), ("ms", 1), ("s", 1000), ("min", 60_000), ("h", 3_600_000)];
    let (_, millis) = units.into_iter().find(|(name, _)| *name == unit.trim())?;
    Some(Duration::from_millis(u64::from(count.parse::<u32>().ok()?) * millis))
}
