//! `sqlparser`'s tokens, narrowed to ksqlDB's and placed by byte.

use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{self, Location, Tokenizer};

use crate::script::{Region, is_space, regions};
use crate::{Error, Result, Span};

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub kind: TokenKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TokenKind {
    /// A keyword or an unquoted name, in upper case.
    Word(String),
    QuotedName(String),
    String(String),
    Number,
    Symbol(&'static str),
    End,
}

const SYMBOLS: [&str; 28] = [
    "(", ")", "[", "]", ",", ".", ";", "+", "-", "*", "/", "%", "=", "<>", "!=", "<", "<=", ">", ">=", "||", "->",
    "=>", ":=", "::", "?", "{", "}", "|",
];

/// Words that are a name only within quotes. ksqlDB reserves all of these, and more that no rule here needs.
#[rustfmt::skip]
const RESERVED: [&str; 40] = [
    "AND", "AS", "BETWEEN", "BY", "CASE", "CAST", "CREATE", "DISTINCT", "DROP", "ELSE", "END", "EXISTS", "FALSE",
    "FROM", "FULL", "GROUP", "HAVING", "IN", "INNER", "INSERT", "INTO", "IS", "JOIN", "LEFT", "LIKE", "LIMIT", "NOT",
    "NULL", "ON", "OR", "OUTER", "RIGHT", "SELECT", "THEN", "TRUE", "WHEN", "WHERE", "WINDOW", "WITH", "WITHIN",
];

pub(crate) fn is_reserved(word: &str) -> bool {
    RESERVED.contains(&word)
}

#[derive(Debug)]
struct KsqlDialect;

impl Dialect for KsqlDialect {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_' || c == '@'
    }

    fn supports_numeric_prefix(&self) -> bool {
        true
    }
}

/// The tokens of `text`, without space and comments. The last one is `End`.
pub(crate) fn tokenize(text: &str) -> Result<Vec<Token>> {
    check_quotes(text)?;
    let mut offsets = Offsets { text, offset: 0, location: Location::new(1, 1) };
    let raw = Tokenizer::new(&KsqlDialect, text).tokenize_with_location().map_err(|error| {
        let at = offsets.advance_to(error.location);
        Error::at(Span::new(at, at + 1), error.message)
    })?;
    let mut tokens = Vec::new();
    for raw in raw {
        let span = Span::new(offsets.advance_to(raw.span.start), offsets.advance_to(raw.span.end));
        let written = &text[span.range()];
        let kind = match raw.token {
            tokenizer::Token::Whitespace(_) => continue,
            tokenizer::Token::Char(c) if is_space(c) => continue,
            tokenizer::Token::Word(word) if word.quote_style.is_some() => TokenKind::QuotedName(word.value),
            tokenizer::Token::Word(word) if !written.contains('.') => TokenKind::Word(word.value.to_uppercase()),
            tokenizer::Token::SingleQuotedString(text) => TokenKind::String(text),
            tokenizer::Token::Number(..) => TokenKind::Number,
            // ksqlDB has no shift operator: this is the end of `ARRAY<ARRAY<INT>>`.
            tokenizer::Token::ShiftRight => {
                let halves = [span.start, span.start + 1].map(|at| Span::new(at, at + 1));
                tokens.extend(halves.map(|span| Token { kind: TokenKind::Symbol(">"), span }));
                continue;
            }
            _ => match SYMBOLS.iter().find(|&&symbol| symbol == written) {
                Some(symbol) => TokenKind::Symbol(symbol),
                None => return Err(unknown_symbol(written, span)),
            },
        };
        tokens.push(Token { kind, span });
    }
    let end = tokens.last().map_or(0, |last| last.span.end);
    tokens.push(Token { kind: TokenKind::End, span: Span::new(end, end) });
    Ok(tokens)
}

/// Runs first because one wrong quote turns the rest of the text inside out.
fn check_quotes(text: &str) -> Result<()> {
    for (region, start, part) in regions(text) {
        let curly = || part.char_indices().find(|(_, c)| matches!(c, '‘' | '’' | '‚' | '“' | '”' | '„'));
        match region {
            Region::Code | Region::Unclosed if !part.starts_with("/*") && curly().is_some() => {
                let (at, quote) = curly().unwrap_or_default();
                let span = Span::new(start + at, start + at + quote.len_utf8());
                return Err(Error::at(span, format!("{quote} is a curly quote, which SQL does not accept"))
                    .hint("use a straight ' around text, or ` around a name"));
            }
            Region::Unclosed => {
                let (what, close) = if part.starts_with("/*") { ("comment", "*/") } else { ("quote", &part[..1]) };
                let span = Span::new(start, start + close.len());
                return Err(
                    Error::at(span, format!("this {what} is never closed")).hint(format!("end it with {close}"))
                );
            }
            _ => {}
        }
    }
    Ok(())
}

fn unknown_symbol(written: &str, span: Span) -> Error {
    let shown: String = written.chars().take(20).flat_map(char::escape_debug).collect();
    let error = Error::at(span, format!("unexpected {shown}"));
    match written {
        "==" => error.hint("use ="),
        "&&" => error.hint("use AND"),
        "!" => error.hint("use NOT"),

        ":" => error.hint("did you mean :=?"),
        "$" => error.hint("a ${variable} needs a DEFINE before it"),
        _ => error,
    }
}

/// Turns the tokenizer's lines and columns, which must come in order, into byte offsets.
struct Offsets<'a> {
    text: &'a str,
    offset: usize,
    location: Location,
}

impl Offsets<'_> {
    fn advance_to(&mut self, target: Location) -> usize {
        for c in self.text[self.offset..].chars() {
            if self.location >= target {
                break;
            }
            let Location { line, column } = self.location;
            self.location = if c == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
            self.offset += c.len_utf8();
        }
        self.offset
    }
}
