//! What the statements that failed would have made, so that one fault is not reported again at each later use.
//!
//! This goes by a statement's words, since one that fails may have no syntax tree.

use std::collections::BTreeMap;

use freshet_plan::Catalog;

#[derive(Default)]
pub(crate) struct Unplanned {
    /// Each stream, table, type or function, with the name at which its trouble began.
    origins: BTreeMap<String, String>,
    has_queries: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Create,
    CreateOrReplace,
    Alter,
    Drop,
}

impl Unplanned {
    pub fn has(&self, name: &str) -> bool {
        self.origins.contains_key(name)
    }

    pub fn has_queries(&self) -> bool {
        self.has_queries
    }

    /// Where the trouble began for the first unplanned thing that `statement` names.
    pub fn needed_by(&self, statement: &str, catalog: &Catalog) -> Option<String> {
        let words = words(statement);
        // A second try at creating something does not need the first.
        let created = subject(&words).filter(|&(verb, name)| verb.creates() && !exists(name, catalog));
        let mut used = words.iter().filter(|word| created.is_none_or(|(_, name)| name != *word));
        used.find_map(|word| self.origins.get(word)).cloned()
    }

    pub fn note_failure(&mut self, statement: &str, origin: Option<String>, catalog: &Catalog) {
        let words = words(statement);
        let is_lasting = words.first().is_some_and(|verb| verb == "CREATE" || verb == "INSERT");
        self.has_queries |= is_lasting && words.iter().any(|word| word == "SELECT");
        if let Some((verb, name)) = subject(&words)
            && if exists(name, catalog) { verb != Verb::Create } else { verb.creates() }
        {
            self.origins.insert(name.to_owned(), origin.unwrap_or_else(|| name.to_owned()));
        }
    }

    pub fn note_success(&mut self, statement: &str) {
        if let Some((_, name)) = subject(&words(statement)).filter(|(verb, _)| *verb != Verb::Alter) {
            self.origins.remove(name);
        }
    }
}

impl Verb {
    fn creates(self) -> bool {
        matches!(self, Verb::Create | Verb::CreateOrReplace)
    }
}

fn exists(name: &str, catalog: &Catalog) -> bool {
    catalog.find_source(name).is_some() || catalog.types().contains_key(name) || catalog.find_function(name).is_some()
}

/// Keywords and names, as the catalog would spell them.
fn words(statement: &str) -> Vec<String> {
    freshet_sql::words(statement).filter_map(|word| word.name()).collect()
}

/// What the statement does, and to what.
fn subject(words: &[String]) -> Option<(Verb, &str)> {
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let (verb, rest) = match &words[..] {
        ["CREATE", "OR", "REPLACE", rest @ ..] => (Verb::CreateOrReplace, rest),
        ["CREATE", rest @ ..] => (Verb::Create, rest),
        ["ALTER", rest @ ..] => (Verb::Alter, rest),
        ["DROP", rest @ ..] => (Verb::Drop, rest),
        _ => return None,
    };
    let rest = match rest {
        ["SOURCE" | "GLOBAL", "STREAM" | "TABLE", rest @ ..]
        | ["AGGREGATE" | "TABLE", "FUNCTION", rest @ ..]
        | ["STREAM" | "TABLE" | "TYPE" | "FUNCTION", rest @ ..] => rest,
        _ => return None,
    };
    match rest {
        ["IF", "NOT", "EXISTS", name, ..] | ["IF", "EXISTS", name, ..] | [name, ..] => Some((verb, *name)),
        [] => None,
    }
}
