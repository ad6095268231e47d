//! Replaces `${name}` with what `DEFINE` gave it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use crate::script::{Region, regions};
use crate::token::{TokenKind, tokenize};
use crate::{Error, Result, Span, Statement};

/// Carries out a `DEFINE` or an `UNDEFINE`, and says whether `statement` is one.
pub fn follow_definition(statement: &Statement, variables: &mut BTreeMap<String, String>) -> bool {
    match statement {
        Statement::Define { name, value } => set_variable(name, Some(value), variables),
        Statement::Undefine { name } => set_variable(name, None, variables),
        _ => return false,
    }
    true
}

/// Replaces what `name` had in any letter case.
pub fn set_variable(name: &str, value: Option<&str>, variables: &mut BTreeMap<String, String>) {
    variables.retain(|known, _| !known.eq_ignore_ascii_case(name));
    variables.extend(value.map(|value| (name.to_owned(), value.to_owned())));
}

/// Replaces each `${name}`, in any letter case, outside comments. `$${name}` stands for the text `${name}`.
///
/// A value never changes the shape of the statement: within quotes it is escaped, and outside them it must be one name
/// or one literal. As in ksqlDB, an undefined variable within quotes stays as it is.
pub fn substitute<'a>(text: &'a str, variables: &BTreeMap<String, String>) -> Result<Cow<'a, str>> {
    if !text.contains("${") {
        return Ok(Cow::Borrowed(text));
    }
    let mut out = String::new();
    for (region, start, mut rest) in regions(text) {
        let end = start + rest.len();
        while let Some((before, name, after)) = next_reference(rest).filter(|_| region != Region::Comment) {
            let span = Span::new(end - rest.len() + before.len(), end - after.len());
            let written = &text[span.range()];
            let value = variables.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value);
            out.push_str(before);
            match (region, value) {
                _ if before.ends_with('$') => out.push_str(&written[1..]),
                (Region::Code, Some(value)) if is_name_or_literal(value) => {
                    // Two minus signs together would make a comment of the rest of the line.
                    if out.ends_with('-') && value.starts_with('-') {
                        out.push(' ');
                    }
                    out.push_str(value);
                }
                (Region::Code, Some(value)) => {
                    let message =
                        format!("outside quotes a variable must be one name or literal, but {name} is {value}");
                    return Err(Error::at(span, message).hint(format!("for text, write '{written}'")));
                }
                (Region::Code, None) => {
                    return Err(Error::at(span, format!("the variable {name} is not defined"))
                        .hint(format!("define it with DEFINE {name} = '...';"))
                        .suggest(name, variables.keys().map(String::as_str)));
                }
                (Region::Quoted(quote), Some(value)) => out.push_str(&value.replace(quote, &format!("{quote}{quote}"))),
                _ => out.push_str(written),
            }
            rest = after;
        }
        out.push_str(rest);
    }
    Ok(Cow::Owned(out))
}

/// The size of `text` and of the value for each reference in it. A limit is checked on this, before [`substitute`]
/// builds a text that may be huge.
pub fn size_with_values(text: &str, variables: &BTreeMap<String, String>) -> usize {
    if !text.contains("${") {
        return text.len();
    }
    let mut lengths = HashMap::new();
    for (name, value) in variables {
        lengths.entry(name.to_ascii_lowercase()).or_insert(value.len());
    }
    let references = std::iter::successors(next_reference(text), |(_, _, after)| next_reference(after));
    text.len() + references.filter_map(|(_, name, _)| lengths.get(&name.to_ascii_lowercase())).sum::<usize>()
}

/// The name and the place of each reference that [`substitute`] would replace.
pub(crate) fn references(text: &str) -> impl Iterator<Item = (&str, Span)> {
    let all = std::iter::successors(next_reference(text), |(_, _, after)| next_reference(after));
    all.filter(|(before, ..)| !before.ends_with('$')).map(|(_, name, after)| {
        let end = text.len() - after.len();
        (name, Span::new(end - name.len() - "${}".len(), end))
    })
}

/// `text`, written so that [`substitute`] gives it back as it is.
pub fn escape_references(mut text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    while let Some((before, name, after)) = next_reference(text) {
        escaped.extend([before, "$${", name, "}"]);
        text = after;
    }
    escaped + text
}

pub(crate) fn is_name(value: &str) -> bool {
    tokenize(value).is_ok_and(|tokens| matches!(tokens[0].kind, TokenKind::Word(_) | TokenKind::QuotedName(_)))
}

/// The text before the first reference, its name, and the text after it.
fn next_reference(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices("${").find_map(|(at, _)| {
        let inside = &text[at + 2..];
        let (name, after) = inside.split_at(inside.find(|c: char| !c.is_alphanumeric() && c != '_')?);
        Some((&text[..at], name, after.strip_prefix('}')?))
    })
}

fn is_name_or_literal(value: &str) -> bool {
    let Ok(tokens) = tokenize(value) else { return false };
    let kinds: Vec<_> = tokens.iter().map(|token| &token.kind).collect();
    let has_comment = regions(value).any(|(region, ..)| region == Region::Comment);
    !has_comment
        && matches!(
            kinds[..],
            [TokenKind::Word(_) | TokenKind::QuotedName(_) | TokenKind::String(_) | TokenKind::Number, TokenKind::End]
                | [TokenKind::Symbol("-"), TokenKind::Number, TokenKind::End]
        )
}
