//! `SELECT` and its clauses.

use super::Parser;
use crate::token::TokenKind;
use crate::{
    Deduplicate, Emit, Error, Expr, Ident, Join, JoinKind, NamedQuery, Query, Relation, RelationKind, Result,
    SelectItem, SortKey, Span, Within,
};

const NAMELESS_SUBQUERY: &str = "SUBQUERY";

impl Parser<'_> {
    pub(super) fn at_query(&self) -> bool {
        self.spelling(0) == "SELECT" || (self.spelling(0) == "WITH" && self.spelling(1) != "(")
    }

    pub(super) fn query(&mut self) -> Result<Box<Query>> {
        let start = self.span();
        let with = self.with()?;
        let branches = self.union()?;
        self.finish_query(with, branches, start)
    }

    fn with(&mut self) -> Result<Vec<NamedQuery>> {
        if !self.skip("WITH") {
            return Ok(Vec::new());
        }
        self.list(|parser| {
            let name = parser.name()?;
            parser.expect("AS")?;
            Ok(NamedQuery { name, query: *parser.nested_query(Self::query)? })
        })
    }

    /// A query takes much more stack than an expression, so it counts as several levels.
    fn nested_query<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.nested(|parser| parser.nested(|parser| parser.nested(|parser| parser.parenthesized(parse))))
    }

    fn union(&mut self) -> Result<Vec<Query>> {
        let mut branches = vec![self.select()?];
        while self.skip("UNION") {
            self.expect("ALL").map_err(|error| error.hint("DEDUPLICATE BY removes repeated rows"))?;
            branches.push(self.select()?);
        }
        Ok(branches)
    }

    /// Parses the clauses that apply to all `branches` together.
    fn finish_query(&mut self, with: Vec<NamedQuery>, branches: Vec<Query>, start: Span) -> Result<Box<Query>> {
        let mut query = Box::new(match <[Query; 1]>::try_from(branches) {
            Ok([only]) => only,
            Err(branches) => {
                let all = SelectItem::AllColumns { source: None, span: start };
                Query::new(vec![all], subquery(branches, None, self.since(start)), start)
            }
        });
        query.with = with;
        query.order_by = self.order_by()?;
        query.emit = self.after("EMIT", Self::emit)?;
        query.limit = self.after("LIMIT", Self::whole_number)?;
        query.offset = self.after("OFFSET", Self::whole_number)?;
        query.span = self.since(start);
        Ok(query)
    }

    fn select(&mut self) -> Result<Query> {
        let start = self.span();
        self.expect("SELECT")?;
        if self.spelling(0) == "DISTINCT" {
            return Err(Error::at(self.span(), "there is no SELECT DISTINCT").hint("use GROUP BY or DEDUPLICATE BY"));
        }
        let select = self.list(Self::select_item)?;
        self.expect("FROM")?;
        let mut query = Query::new(select, self.relation()?, start);
        query.joins = std::iter::from_fn(|| self.join().transpose()).collect::<Result<_>>()?;
        query.window = self.after("WINDOW", Self::window)?;
        query.filter = self.after("WHERE", Self::expr)?;
        query.deduplicate = self.after("DEDUPLICATE BY", Self::deduplicate)?;
        query.group_by = self.after("GROUP BY", Self::keys)?.unwrap_or_default();
        query.partition_by = self.after("PARTITION BY", Self::keys)?.unwrap_or_default();
        query.having = self.after("HAVING", Self::expr)?;
        query.qualify = self.after("QUALIFY", Self::expr)?;
        query.span = self.since(start);
        Ok(query)
    }

    fn deduplicate(&mut self) -> Result<Deduplicate> {
        let by = self.keys()?;
        self.expect("WITHIN")?;
        Ok(Deduplicate { by, within: self.duration()?, grace: self.after("GRACE PERIOD", Self::duration)? })
    }

    pub(super) fn order_by(&mut self) -> Result<Vec<SortKey>> {
        let sort_key = |parser: &mut Self| {
            let expr = parser.expr()?;
            Ok(SortKey { expr, descending: parser.eat_one_of(&[("ASC", false), ("DESC", true)]).unwrap_or_default() })
        };
        Ok(self.after("ORDER BY", |parser| parser.list(sort_key))?.unwrap_or_default())
    }

    fn emit(&mut self) -> Result<Emit> {
        match self.one_of(&[("CHANGES", Emit::Changes), ("FINAL", Emit::Final)])? {
            Emit::Changes if self.eat("EVERY") => self.duration().map(Emit::ChangesEvery),
            emit => Ok(emit),
        }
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
        if !self.is_name(0) || self.starts_clause(0) {
            return Ok(None);
        }
        self.bare_alias = Some(self.position);
        self.name().map(Some)
    }

    /// Words that are not reserved start a clause when what follows says so.
    fn starts_clause(&self, ahead: usize) -> bool {
        let next = self.spelling(ahead + 1);
        match self.spelling(ahead) {
            _ if next == "BY" => true,
            "EMIT" => self.is_name(ahead + 1),
            "UNION" => matches!(next, "ALL" | "SELECT"),
            "OFFSET" => *self.peek(ahead + 1) == TokenKind::Number,
            "QUALIFY" if ahead == 0 => {
                (self.is_name(1) && !self.starts_clause(1))
                    || *self.peek(1) == TokenKind::Number
                    || matches!(next, "(" | "-" | "NOT" | "CASE" | "CAST")
            }
            _ => false,
        }
    }

    fn relation(&mut self) -> Result<Relation> {
        let start = self.span();
        if self.spelling(0) == "(" {
            let branches = self.nested_query(Self::subquery_branches)?;
            let span = self.since(start);
            return Ok(subquery(branches, self.alias()?, span));
        }
        let (name, kind) = match self.spelling(1) == "(" && self.skip("CHANGES") {
            true => (self.parenthesized(Self::name)?, RelationKind::Changes),
            false => (self.name()?, RelationKind::Named),
        };
        Ok(Relation { name, alias: self.alias()?, kind })
    }

    fn subquery_branches(&mut self) -> Result<Vec<Query>> {
        let start = self.span();
        let (with, branches) = (self.with()?, self.union()?);
        if with.is_empty() && self.spelling(0) == ")" {
            return Ok(branches);
        }
        Ok(vec![*self.finish_query(with, branches, start)?])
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

    /// The list after `GROUP BY` or `PARTITION BY`, which may be in parentheses as a whole.
    pub(super) fn keys(&mut self) -> Result<Vec<Expr>> {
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

fn subquery(branches: Vec<Query>, alias: Option<Ident>, span: Span) -> Relation {
    let name = alias.clone().unwrap_or(Ident { name: NAMELESS_SUBQUERY.to_owned(), span });
    Relation { name, alias, kind: RelationKind::Subquery(branches) }
}
