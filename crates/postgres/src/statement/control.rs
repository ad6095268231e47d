//! The statements that concern only the connection: transactions, Postgres's parameters, and cursors.

use freshet_sql::WordKind;

use super::text::Text;
use crate::error::{Error, Result};
use crate::settings::{PgSettings, Scope};

pub(crate) enum Control {
    Begin {
        is_read_only: Option<bool>,
    },
    SetTransaction {
        is_read_only: Option<bool>,
    },
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    /// With no value, to its default.
    Set {
        name: String,
        value: Option<String>,
        scope: Scope,
    },
    ResetAll,
    DiscardAll,
    Show(String),
    /// With no count, every row.
    Fetch {
        cursor: String,
        count: Option<u64>,
    },
    /// With no name, all of them.
    Close(Option<String>),
    Deallocate(Option<String>),
}

impl Control {
    /// `None` for any other statement.
    pub fn read(text: &mut Text) -> Result<Option<Control>> {
        let name_or_all = |text: &mut Text| if text.eat("ALL") { Ok(None) } else { text.name().map(Some) };
        let control = if text.eat_any(&["BEGIN", "START TRANSACTION"]) {
            text.eat_any(&["WORK", "TRANSACTION"]);
            Control::Begin { is_read_only: modes(text) }
        } else if text.eat_any(&["COMMIT", "END"]) {
            text.eat_any(&["WORK", "TRANSACTION"]);
            Control::Commit
        } else if text.eat_any(&["ROLLBACK", "ABORT"]) {
            text.eat_any(&["WORK", "TRANSACTION"]);
            if text.eat_any(&["TO SAVEPOINT", "TO"]) { Control::RollbackTo(text.name()?) } else { Control::Rollback }
        } else if text.eat("SAVEPOINT") {
            Control::Savepoint(text.name()?)
        } else if text.eat_any(&["RELEASE SAVEPOINT", "RELEASE"]) {
            Control::Release(text.name()?)
        } else if text.kind(1) != Some(WordKind::Text) && text.eat("SET") {
            set(text)?
        } else if text.eat("RESET ALL") {
            Control::ResetAll
        } else if text.eat("RESET") {
            Control::Set { name: parameter(text)?, value: None, scope: Scope::Session }
        } else if text.eat("DISCARD ALL") {
            Control::DiscardAll
        } else if shows_parameter(text) && text.eat("SHOW") {
            Control::Show(parameter(text)?)
        } else if text.eat("FETCH") {
            fetch(text)?
        } else if text.eat("CLOSE") {
            Control::Close(name_or_all(text)?)
        } else if text.eat_any(&["DEALLOCATE PREPARE", "DEALLOCATE"]) {
            Control::Deallocate(name_or_all(text)?)
        } else {
            return Ok(None);
        };
        text.expect_end().map(|()| Some(control))
    }
}

/// Whether they say `READ ONLY`, if they say.
fn modes(text: &mut Text) -> Option<bool> {
    const WITHOUT_EFFECT: [&str; 8] = [
        ",",
        "ISOLATION LEVEL",
        "SERIALIZABLE",
        "REPEATABLE READ",
        "READ COMMITTED",
        "READ UNCOMMITTED",
        "NOT DEFERRABLE",
        "DEFERRABLE",
    ];
    let mut is_read_only = None;
    loop {
        if text.eat_any(&["READ ONLY", "READ WRITE"]) {
            is_read_only = Some(text.is(text.at - 1, "ONLY"));
        } else if !text.eat_any(&WITHOUT_EFFECT) {
            return is_read_only;
        }
    }
}

fn set(text: &mut Text) -> Result<Control> {
    if text.eat("SESSION CHARACTERISTICS AS TRANSACTION") {
        let (name, scope) = ("default_transaction_read_only".to_owned(), Scope::Session);
        return Ok(match modes(text) {
            Some(is_read_only) => Control::Set { name, value: is_read_only.then(|| "on".to_owned()), scope },
            None => Control::SetTransaction { is_read_only: None },
        });
    }
    if text.eat("TRANSACTION") {
        return Ok(Control::SetTransaction { is_read_only: modes(text) });
    }
    let scope = if text.eat("LOCAL") { Scope::Transaction } else { Scope::Session };
    text.eat("SESSION");
    let name = parameter(text)?;
    if name == "role" || name == "authorization" {
        return Err(
            text.error_at(text.at - 1, Error::unsupported("a connection keeps the role that it logged in with"))
        );
    }
    text.eat_any(&["=", "TO"]);
    if text.eat("DEFAULT") {
        return Ok(Control::Set { name, value: None, scope });
    }
    if text.has_ended() {
        return Err(text.expected("a value"));
    }
    let mut value = String::new();
    while let Some(&word) = text.words.get(text.at) {
        let unquoted = text.string().unwrap_or_else(|| {
            text.at += 1;
            word.text.to_owned()
        });
        value += &unquoted;
    }
    Ok(Control::Set { name, value: Some(value), scope })
}

fn shows_parameter(text: &Text) -> bool {
    let is_known = || text.name_at(1).is_some_and(|name| PgSettings::is_known(&name));
    text.is(0, "SHOW") && (text.is_any(1, &["TIME", "TRANSACTION"]) || is_known())
}

fn parameter(text: &mut Text) -> Result<String> {
    let phrases = [
        ("TIME ZONE", "TimeZone"),
        ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
        ("NAMES", "client_encoding"),
    ];
    if let Some((_, name)) = phrases.into_iter().find(|(phrase, _)| text.eat(phrase)) {
        return Ok(name.to_owned());
    }
    let mut name = text.name()?;
    while text.eat(".") {
        name = format!("{name}.{}", text.name()?);
    }
    Ok(name)
}

fn fetch(text: &mut Text) -> Result<Control> {
    if text.is_any(text.at, &["PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE", "BACKWARD", "-", "0"]) {
        return Err(text.error_at(text.at, Error::unsupported("a cursor only goes forward, by one row or more")));
    }
    text.eat_any(&["NEXT", "FORWARD"]);
    let count = match text.words.get(text.at).and_then(|word| word.text.parse().ok()) {
        Some(count) => {
            text.at += 1;
            Some(count)
        }
        None => (!text.eat("ALL")).then_some(1),
    };
    text.eat_any(&["FROM", "IN"]);
    Ok(Control::Fetch { cursor: text.name()?, count })
}
