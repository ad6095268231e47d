//! Finds the secrets in a script, which need not be valid SQL: the values of a connector's settings, and of variables
//! and settings that are named like secrets or hold a URL with a password.

use std::collections::BTreeMap;

use freshet_types::secret::{self, is_secret};

use crate::variables::{is_name, references};
use crate::words::solid_words;
use crate::{Error, Result, Span, Statement, split};

/// The secret variables that a statement refers to.
pub struct SecretVariables(Vec<Reference>);

struct Reference {
    name: String,
    value: String,
    span: Span,
}

impl SecretVariables {
    /// `written` is the statement before its variables are replaced.
    pub fn of(written: &str, variables: &BTreeMap<String, String>) -> SecretVariables {
        let secret = |(name, span): (&str, Span)| {
            let (name, value) = variables.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
            is_secret(name, value).then(|| Reference { name: name.clone(), value: value.clone(), span })
        };
        SecretVariables(references(written).filter_map(secret).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Refuses one as a literal in a query or a function whose text and plan every reader can see.
    pub fn check_stay_private(&self, written: &str, statement: &Statement) -> Result<()> {
        use Statement::*;
        let is_listed = match statement {
            Query(query) => query.emit.is_some(),
            other => matches!(other, CreateAs(_) | InsertSelect(_) | InsertBranches(_) | CreateFunction(_)),
        };
        let body = solid_words(written).skip_while(|word| !word.is("SELECT") && !word.is("RETURN"));
        for word in body.take_while(|_| is_listed && !self.is_empty()) {
            let is_literal = |one: &&Reference| {
                word.span().range().contains(&one.span.start)
                    && (word.text.starts_with('\'') || (word.text == "$" && !is_name(&one.value)))
            };
            if let Some(Reference { name, span, .. }) = self.0.iter().find(is_literal) {
                let message =
                    format!("the variable {name} is a secret, and every reader can see this query's literals");
                return Err(Error::at(*span, message).hint("if it is no secret, write its value here"));
            }
        }
        Ok(())
    }

    /// `text` with a star for each byte of their values, so that a place in it stays where it was.
    pub fn mask(&self, text: &str) -> String {
        let mut forms: Vec<_> =
            self.0.iter().flat_map(|one| [one.value.replace('\'', "''"), one.value.clone()]).collect();
        forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
        let stars = |form: &str| "*".repeat(form.len());
        forms.iter().fold(text.to_owned(), |text, form| secret::replace(&text, form, &stars(form)))
    }
}

/// `script` with `'[string]'` for each secret, as ksqlDB shows it.
pub fn mask_secrets(script: &str) -> String {
    replace(script, |_| "'[string]'".to_owned())
}

impl Error {
    /// As [`Error::render`], with stars for the secrets in the excerpt, and none in the message.
    pub fn render_masked(mut self, script: &str) -> String {
        if secrets(script).iter().any(|secret| secret.start < self.span.end && self.span.start < secret.end) {
            // These are the ways in which a message quotes the text.
            for (quoting, instead) in [(", but ", ""), ("unexpected ", "unexpected text")] {
                if let Some(at) = self.message.find(quoting) {
                    self.message.replace_range(at.., instead);
                }
            }
        }
        self.render(&replace(script, |secret| {
            secret.bytes().map(|byte| if byte == b'\n' { '\n' } else { '*' }).collect()
        }))
    }
}

fn replace(script: &str, mask: impl Fn(&str) -> String) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for secret in secrets(script) {
        masked.push_str(&script[copied..secret.start]);
        masked.push_str(&mask(&script[secret.range()]));
        copied = secret.end;
    }
    masked + &script[copied..]
}

fn secrets(script: &str) -> Vec<Span> {
    let mut secrets = Vec::new();
    for statement in split(script) {
        let text = &script[statement.range()];
        let pieces = pieces(text);
        let word = |at: usize| pieces.get(at).map_or("", |piece| &text[piece.range()]);
        let is = |at: usize, keyword: &str| word(at).eq_ignore_ascii_case(keyword);
        let is_any = |at: usize, keywords: &[&str]| keywords.iter().any(|keyword| is(at, keyword));
        let start = (0..pieces.len()).find(|&at| is(0, "EXPLAIN") && is(at, "CREATE")).unwrap_or(0);
        let names_secret =
            |at: usize| pieces.get(at).is_some_and(|name| is_secret(word(at).trim_matches('\''), &text[name.end..]));
        // One of the words before CONNECTOR may be misspelt.
        let is_connector = (start + 1..start + 4).filter(|&at| is(at, "CONNECTOR")).any(|at| {
            is_any(at - 1, &["SOURCE", "SINK"])
                || (is(start, "CREATE") && !is_any(at - 1, &["STREAM", "TABLE", "TYPE", "FUNCTION"]))
        });
        let first = match (start..pieces.len()).find(|&at| is_connector && (is(at, "WITH") || word(at) == "(")) {
            Some(opening) => opening + 1,
            None if is_any(0, &["DEFINE", "SET"]) && names_secret(1) => 2,
            None if is(0, "ALTER") && is(1, "SYSTEM") && names_secret(2) => 3,
            None => continue,
        };
        // Whatever is not plainly a setting's name is hidden, since a missing quote turns the text inside out.
        let is_name = |at: usize| matches!(word(at - 1), "(" | ",") && word(at + 1) == "=";
        let is_class =
            |at: usize| word(at - 1) == "=" && word(at - 2).trim_matches(['\'', '"', '`']) == "connector.class";
        let is_shown =
            |at: usize| is_name(at) || (is_class(at) && matches!(word(at + 1), "," | ")")) || is_punctuation(word(at));
        secrets.extend((first..pieces.len()).filter(|&at| !is_shown(at)).map(|at| pieces[at].shifted(statement.start)));
    }
    secrets
}

fn is_punctuation(piece: &str) -> bool {
    matches!(piece, "(" | ")" | "," | "=" | ";")
}

/// Punctuation, and what lies between it and space. Quoted text is never cut.
fn pieces(text: &str) -> Vec<Span> {
    let mut pieces: Vec<Span> = Vec::new();
    for word in solid_words(text) {
        match pieces.last_mut() {
            Some(last)
                if last.end == word.start && !is_punctuation(&text[last.range()]) && !is_punctuation(word.text) =>
            {
                last.end = word.span().end;
            }
            _ => pieces.push(word.span()),
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_connectors_values_and_secret_variables_are_masked() {
        let script = "DEFINE db_password = 'a'; DEFINE topic = 'b'; CREATE STREAM connector WITH (x='c');
            INSERT INTO connector (x) VALUES ('d');
            CREATE SINK CONNECTOR c WITH ('connector.class'='C', \"p\" = 'it''s', n=-1);";
        let expected = script.replace("'a'", "'[string]'").replace("'it''s'", "'[string]'").replace("-1", "'[string]'");
        assert_eq!(mask_secrets(script), expected);
    }

    #[test]
    fn secret_settings_logins_in_urls_and_explained_connectors_are_masked() {
        for script in [
            "SET 'ssl.key.password' = 'hunter2';",
            "ALTER SYSTEM 'sasl.jaas.config' = 'hunter2';",
            "DEFINE db = 'postgres://ann:hunter2@db/shop';",
            "DEFINE db = 'jdbc:postgresql://db/shop?password=hunter2';",
            "EXPLAIN (FORMAT JSON) CREATE SINK CONNECTOR c WITH ('p'='hunter2');",
        ] {
            assert!(
                mask_secrets(script).contains("'[string]'") && !mask_secrets(script).contains("hunter2"),
                "{script}"
            );
        }
        let plain = "SET 'ksql.query.push.v2.continuation.tokens.enabled' = 'true'; DEFINE db = 'http://db/shop';";
        assert_eq!(mask_secrets(plain), plain);
    }

    #[test]
    fn a_syntax_error_shows_no_secret() {
        for settings in [
            "'p' 'hunter2')",
            "'p'=hunter2)",
            "'p'='hunter2)",
            "'u'='x, 'p'='hunter2')",
            "'p'=\"hunter2\")",
            "'p'='hunter2',)",
        ] {
            let script = format!("CREATE SOURCE CONNECTOR c WITH ({settings};");
            let shown = crate::parse_statement(&script).unwrap_err().render_masked(&script) + &mask_secrets(&script);
            assert!(shown.contains("(line 1, column ") && !shown.to_lowercase().contains("hunter2"), "{shown}");
        }
    }
}
