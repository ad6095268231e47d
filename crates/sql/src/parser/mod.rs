//! A recursive-descent parser. This file is its cursor over the tokens, and its syntax errors.

mod expr;
mod function;
mod over;
mod pattern;
mod query;
mod relation;
mod statement;
mod time;
mod type_name;
mod window;

pub(crate) use expr::{Precedence, takes_time_unit};
use freshet_types::{Millis, nearest_name};
pub(crate) use time::is_calendar_unit;

use freshet_types::limits::{SQL_HEIGHT, SQL_NESTING};

use crate::token::{Token, TokenKind, is_reserved, tokenize};
use crate::{ColumnDef, Error, Expr, Ident, Result, Span, Statement, TimeUnit, TypeName};

/// Exactly one statement. Its `;` may be left out.
pub fn parse_statement(text: &str) -> Result<Statement> {
    Parser::new(text)?.whole(|parser| {
        let statement = statement::statement(parser)?;
        parser.eat(";");
        Ok(statement)
    })
}

/// What may follow `start`, the beginning of a statement: keywords, symbols, and descriptions such as `a name`.
/// Operators and rare clauses are left out, as they are from errors. `None` if `start` is wrong already.
pub fn expected_after(start: &str) -> Option<Vec<&'static str>> {
    let mut parser = Parser::new(start).ok()?;
    let _ = statement::statement(&mut parser);
    parser.at_end().then_some(parser.expected)
}

pub fn parse_expr(text: &str) -> Result<Expr> {
    Parser::new(text)?.whole(expr::expr)
}

/// A schema, such as `` `ID` INT KEY, V ARRAY<INT> ``.
pub fn parse_columns(text: &str) -> Result<Vec<ColumnDef>> {
    Parser::new(text)?.whole(|parser| if parser.at_end() { Ok(Vec::new()) } else { parser.list(type_name::column_def) })
}

pub fn parse_type(text: &str) -> Result<TypeName> {
    Parser::new(text)?.whole(type_name::type_name)
}

/// A planner may wrap what the user wrote, and what it stored must always be readable, so the limits are looser
/// than any setting.
pub(crate) fn parse_stored_expr(text: &str) -> Result<Expr> {
    Parser { max_nesting: 2 * SQL_NESTING.ceiling + 8, max_height: SQL_HEIGHT.ceiling + 8, ..Parser::new(text)? }
        .whole(expr::expr)
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    position: usize,
    /// What has been looked for, and not found, at this position.
    expected: Vec<&'static str>,
    /// The position of the last alias that had no `AS`: it may be a misspelt keyword.
    bare_alias: Option<usize>,
    lambda_parameters: Vec<String>,
    /// Within `MATCH_RECOGNIZE`, where `COUNT(variable.*)` counts the rows of a variable.
    in_pattern: bool,
    nesting: usize,
    max_nesting: usize,
    /// The parentheses that are open in the expression being parsed.
    groups: usize,
    /// The height of the tallest operand so far of the expression being parsed.
    height: usize,
    max_height: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Result<Parser<'a>> {
        Ok(Parser {
            text,
            tokens: tokenize(text)?,
            position: 0,
            expected: Vec::new(),
            bare_alias: None,
            lambda_parameters: Vec::new(),
            in_pattern: false,
            nesting: 0,
            max_nesting: SQL_NESTING.get(),
            groups: 0,
            height: 0,
            max_height: SQL_HEIGHT.get(),
        })
    }

    fn whole<T>(mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = parse(&mut self)?;
        if self.at_end() { Ok(parsed) } else { Err(self.unexpected()) }
    }

    fn peek(&self, ahead: usize) -> &TokenKind {
        self.tokens.get(self.position + ahead).map_or(&TokenKind::End, |token| &token.kind)
    }

    /// The word or symbol that far ahead, or "" for any other token.
    fn spelling(&self, ahead: usize) -> &str {
        match self.peek(ahead) {
            TokenKind::Word(word) => word,
            TokenKind::Symbol(symbol) => symbol,
            _ => "",
        }
    }

    fn span(&self) -> Span {
        self.tokens[self.position].span
    }

    /// From `start` to the last token taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.position.saturating_sub(1)].span)
    }

    fn written(&self) -> &'a str {
        &self.text[self.span().range()]
    }

    fn at_end(&self) -> bool {
        *self.peek(0) == TokenKind::End
    }

    fn ends_statement(&self, ahead: usize) -> bool {
        matches!(self.peek(ahead), TokenKind::End | TokenKind::Symbol(";"))
    }

    fn advance(&mut self) {
        self.position = (self.position + 1).min(self.tokens.len() - 1);
        self.expected.clear();
    }

    /// Takes a keyword or symbol, without offering it in an error.
    fn skip(&mut self, spelling: &str) -> bool {
        let found = self.spelling(0) == spelling;
        if found {
            self.advance();
        }
        found
    }

    /// Takes a keyword or symbol, if it is next.
    fn eat(&mut self, spelling: &'static str) -> bool {
        self.skip(spelling) || {
            self.expected.push(spelling);
            false
        }
    }

    fn expect(&mut self, spelling: &'static str) -> Result<()> {
        if self.eat(spelling) { Ok(()) } else { Err(self.unexpected()) }
    }

    /// Takes a phrase such as `GROUP BY`, whose first word settles that the rest must follow.
    fn eat_phrase(&mut self, phrase: &'static str) -> Result<bool> {
        let mut words = phrase.split(' ');
        if !words.next().is_some_and(|first| self.skip(first)) {
            self.expected.push(phrase);
            return Ok(false);
        }
        words.try_for_each(|word| self.expect(word))?;
        Ok(true)
    }

    fn eat_one_of<T: Copy>(&mut self, choices: &[(&'static str, T)]) -> Option<T> {
        choices.iter().find(|(spelling, _)| self.eat(spelling)).map(|&(_, choice)| choice)
    }

    fn one_of<T: Copy>(&mut self, choices: &[(&'static str, T)]) -> Result<T> {
        self.eat_one_of(choices).ok_or_else(|| self.unexpected())
    }

    /// Parses what follows `phrase`, if that is next.
    fn after<T>(&mut self, phrase: &'static str, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.eat_phrase(phrase)? { parse(self).map(Some) } else { Ok(None) }
    }

    /// One or more items, with commas between.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items, and then `close`.
    fn list_until<T>(&mut self, close: &'static str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = if self.spelling(0) == close { Vec::new() } else { self.list(item)? };
        self.expect(close)?;
        Ok(items)
    }

    fn parenthesized<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let parsed = parse(self)?;
        self.expect(")")?;
        Ok(parsed)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == self.max_nesting {
            let message = format!("this is nested more than {} levels deep {SQL_NESTING}", self.max_nesting);
            return Err(Error::at(self.span(), message));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn is_name(&self, ahead: usize) -> bool {
        match self.peek(ahead) {
            TokenKind::Word(word) => !is_reserved(word),
            other => matches!(other, TokenKind::QuotedName(_)),
        }
    }

    fn name(&mut self) -> Result<Ident> {
        if self.is_name(0) {
            return self.any_word();
        }
        let error = self.missing("a name");
        match self.peek(0) {
            TokenKind::Word(word) => Err(error.hint(format!("{word} is reserved: as a name, write `{word}`"))),
            _ => Err(error),
        }
    }

    /// A name where no keyword can stand, so that reserved words are names too.
    fn any_word(&mut self) -> Result<Ident> {
        let span = self.span();
        match self.peek(0).clone() {
            TokenKind::QuotedName(name) if name.is_empty() => Err(Error::at(span, "a name cannot be empty")),
            TokenKind::Word(name) | TokenKind::QuotedName(name) => {
                self.advance();
                Ok(Ident { name, span })
            }
            _ => Err(self.missing("a name")),
        }
    }

    fn string(&mut self) -> Result<String> {
        let TokenKind::String(text) = self.peek(0).clone() else { return Err(self.missing("text in single quotes")) };
        self.advance();
        Ok(text)
    }

    fn whole_number(&mut self) -> Result<u64> {
        let number = self.written().parse().map_err(|_| self.missing("a whole number"))?;
        self.advance();
        Ok(number)
    }

    /// Such as `30 SECONDS`.
    fn duration(&mut self) -> Result<Millis> {
        let start = self.span();
        let count = self.whole_number()?;
        let Some(unit) = TimeUnit::from_word(self.spelling(0)) else {
            self.expected.extend(TimeUnit::ALL.map(TimeUnit::plural));
            return Err(self.unexpected());
        };
        self.advance();
        let millis = i64::try_from(count).ok().and_then(|count| count.checked_mul(unit.length().0));
        millis.map(Millis).ok_or_else(|| Error::at(self.since(start), "this length of time is too long"))
    }

    fn missing(&mut self, what: &'static str) -> Error {
        self.expected.push(what);
        self.unexpected()
    }

    fn unexpected(&self) -> Error {
        let keywords = || self.expected.iter().filter_map(|phrase| phrase.split(' ').next()).filter(is_keyword);
        if let Some(alias) = self.bare_alias.filter(|alias| alias + 1 == self.position).map(|at| &self.tokens[at])
            && let TokenKind::Word(word) = &alias.kind
            && let Some(keyword) = nearest_name(word, keywords()).filter(|keyword| keyword != word)
        {
            return Error::at(alias.span, format!("unexpected {word}")).hint(format!("did you mean {keyword}?"));
        }

        let found = match self.peek(0) {
            TokenKind::End => "the end of the statement".to_owned(),
            TokenKind::Symbol(symbol) => format!("'{symbol}'"),
            _ => self.written().chars().take(40).collect(),
        };
        let mut choices: Vec<String> = Vec::new();
        for &expected in &self.expected {
            let choice =
                if expected.len() <= 2 && !is_keyword(&expected) { format!("'{expected}'") } else { expected.into() };
            if !choices.contains(&choice) {
                choices.push(choice);
            }
        }
        let message = match &choices[..] {
            [] => format!("unexpected {found}"),
            [only] => format!("expected {only}, but found {found}"),
            [others @ .., last] => format!("expected {} or {last}, but found {found}", others.join(", ")),
        };
        let error = Error::at(self.span(), message);
        match self.peek(0) {
            TokenKind::Word(word) => error.suggest(word, keywords()),
            _ => error,
        }
    }
}

fn is_keyword(spelling: &&str) -> bool {
    spelling.bytes().all(|byte| byte.is_ascii_uppercase())
}
