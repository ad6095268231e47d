//! `SELECT` and its clauses.

use super::Parser;
use crate::token::TokenKind;
use crate::{
    Emit, Error, Expr, Ident, Join, JoinKind, Query, Relation, Result, SelectItem, WindowClause, WindowKind, Within,
};

impl Parser<'_> {
    pub(super) fn query(&mut self) -> Result<Box<Query>> {
        let start = self.span();
        self.expect("SELECT")?;
        if self.spelling(0) == "DISTINCT" {
            return Err(Error::at(self.span(), "ksqlDB's SQL has no SELECT DISTINCT").hint("use GROUP BY"));
        }
        let select = self.list(Self::select_item)?;
        self.expect("FROM")?;
        let from = self.relation()?;
        let joins = std::iter::from_fn(|| self.join().transpose()).collect::<Result<_>>()?;
        let query = Query {
            select,
            from,
            joins,
            window: self.after("WINDOW", Self::window)?,
            filter: self.after("WHERE", Self::expr)?,
            group_by: self.after("GROUP BY", Self::keys)?.unwrap_or_default(),
            partition_by: self.after("PARTITION BY", Self::keys)?.unwrap_or_default(),
            having: self.after("HAVING", Self::expr)?,
            emit: self.after("EMIT", |parser| parser.one_of(&[("CHANGES", Emit::Changes), ("FINAL", Emit::Final)]))?,
            limit: self.after("LIMIT", Self::whole_number)?,
            span: self.since(start),
        };
        if (self.spelling(0), self.spelling(1)) == ("ORDER", "BY") {
            return Err(Error::at(self.span(), "ksqlDB's SQL has no ORDER BY").hint("sort the rows in the client"));
        }
        Ok(Box::new(query))
    }

    fn select_item(&mut self) -> Result<SelectItem> {
        let start = self.span();
        if self.skip("*") {
            return Ok(SelectItem::AllColumns { source: None, span: start });
        }
        if (self.spelling(1), self.spelling(2)) == (".", "*") {
            let source = Some(self.name()?);
            self.advance();
            self.advance();
            return Ok(SelectItem::AllColumns { source, span: self.since(start) });
        }
        let expr = self.expr()?;
        if self.skip("->") {
            self.expect("*")?;
            return Ok(SelectItem::AllFields { base: expr });
        }
        Ok(SelectItem::Expr { expr, alias: self.alias()? })
    }

    fn alias(&mut self) -> Result<Option<Ident>> {
        if self.skip("AS") {
            return self.name().map(Some);
        }
        // Words that are not reserved start a clause when the next word says so.
        let starts_clause = self.spelling(1) == "BY" || (self.spelling(0) == "EMIT" && self.is_name(1));
        if !self.is_name(0) || starts_clause {
            return Ok(None);
        }
        self.bare_alias = Some(self.position);
        self.name().map(Some)
    }

    fn relation(&mut self) -> Result<Relation> {
        if (self.spelling(0), self.spelling(1)) == ("(", "SELECT") {
            return Err(Error::at(self.span(), "ksqlDB's SQL has no subqueries")
                .hint("give the inner query a name with CREATE STREAM or CREATE TABLE"));
        }
        Ok(Relation { name: self.name()?, alias: self.alias()? })
    }

    fn join(&mut self) -> Result<Option<Join>> {
        let start = self.span();
        let kinds = [
            ("INNER", JoinKind::Inner),
            ("LEFT", JoinKind::Left),
            ("RIGHT", JoinKind::Right),
            ("FULL", JoinKind::Full),
        ];
        let kind = kinds.into_iter().find(|(word, _)| self.skip(word)).map(|(_, kind)| kind);
        if kind.is_some_and(|kind| kind != JoinKind::Inner) {
            self.eat("OUTER");
        }
        if !self.eat("JOIN") {
            return if kind.is_some() { Err(self.unexpected()) } else { Ok(None) };
        }
        let right = self.relation()?;
        let within = self.after("WITHIN", Self::within)?;
        self.expect("ON")?;
        let on = self.expr()?;
        Ok(Some(Join { kind: kind.unwrap_or(JoinKind::Inner), right, within, on, span: self.since(start) }))
    }

    fn within(&mut self) -> Result<Within> {
        let start = self.span();
        let two_sided = self.eat("(");
        let before = self.duration()?;
        let mut after = before;
        if two_sided {
            self.expect(",")?;
            after = self.duration()?;
            self.expect(")")?;
        }
        Ok(Within { before, after, grace: self.after("GRACE PERIOD", Self::duration)?, span: self.since(start) })
    }

    fn window(&mut self) -> Result<WindowClause> {
        // ksqlDB accepts a name for the window, and never uses it.
        if self.is_name(0) && matches!(self.spelling(1), "TUMBLING" | "HOPPING" | "SESSION") {
            self.advance();
        }
        let start = self.span();
        let kind = if self.eat_phrase("TUMBLING ( SIZE")? {
            WindowKind::Tumbling { size: self.duration()? }
        } else if self.eat_phrase("HOPPING ( SIZE")? {
            let size = self.duration()?;
            [",", "ADVANCE", "BY"].into_iter().try_for_each(|word| self.expect(word))?;
            WindowKind::Hopping { size, advance: self.duration()? }
        } else if self.eat_phrase("SESSION (")? {
            WindowKind::Session { gap: self.duration()? }
        } else {
            self.expected = vec!["TUMBLING", "HOPPING", "SESSION"];
            return Err(self.unexpected());
        };
        let (mut retention, mut grace) = (None, None);
        while (retention.is_none() || grace.is_none()) && self.eat(",") {
            if retention.is_none() && self.eat("RETENTION") {
                retention = Some(self.duration()?);
            } else if grace.is_none() && self.eat_phrase("GRACE PERIOD")? {
                grace = Some(self.duration()?);
            } else {
                return Err(self.unexpected());
            }
        }
        self.expect(")")?;
        Ok(WindowClause { kind, retention, grace, span: self.since(start) })
    }

    /// The list after `GROUP BY` or `PARTITION BY`, which may be in parentheses as a whole.
    fn keys(&mut self) -> Result<Vec<Expr>> {
        if self.at_parenthesized_list() {
            return self.parenthesized(|parser| parser.list(Self::value_expr));
        }
        self.list(Self::value_expr)
    }

    fn at_parenthesized_list(&self) -> bool {
        let mut depth = 0;
        for token in &self.tokens[self.position..] {
            match token.kind {
                TokenKind::Symbol("(" | "[") => depth += 1,
                TokenKind::Symbol(")" | "]") => depth -= 1,
                TokenKind::Symbol(",") if depth == 1 => return true,
                _ => {}
            }
            if depth <= 0 {
                break;
            }
        }
        false
    }
}
