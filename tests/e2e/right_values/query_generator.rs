//! Random queries that mean the same to Freshet and to PostgreSQL. Each gives the columns of the tables that it reads,
//! the numbers `k`, `g` and `v` and the text `s`, so any can be a part of another.
//!
//! The differences in `docs/sql.md` are avoided: no comparison is negated or selected, a sum of nothing becomes 0, and
//! a descending order says where its nulls go.

use crate::harness::Random;

pub const TABLES: [&str; 3] = ["held", "plain", "flowing"];

pub struct QueryGenerator {
    random: Random,
    aliases: usize,
}

/// The aliases whose columns an expression may use, the innermost query's last.
type Scope<'s> = &'s [String];

impl QueryGenerator {
    pub fn new(random: Random) -> QueryGenerator {
        QueryGenerator { random, aliases: 0 }
    }

    /// A query, and whether it gives its rows in a fixed order.
    pub fn statement(&mut self) -> (String, bool) {
        self.aliases = 0;
        match self.below(6) {
            0 => (self.query(2) + &self.order_and_page(), true),
            1 => (
                format!("WITH w AS ({}) SELECT x.k, y.g, x.v, y.s FROM w x JOIN w y ON x.g = y.k", self.query(1)),
                false,
            ),
            _ => (self.query(2), false),
        }
    }

    fn below(&mut self, bound: u64) -> u64 {
        self.random.below(bound)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }

    fn query(&mut self, depth: u32) -> String {
        match self.below(8) {
            0 if depth > 0 => {
                let first = self.select(depth - 1);
                (0..=self.below(2)).fold(first, |so_far, _| {
                    format!("{so_far} {} {}", self.pick(&["UNION", "UNION ALL"]), self.select(depth - 1))
                })
            }
            _ => self.select(depth),
        }
    }

    fn select(&mut self, depth: u32) -> String {
        let (from, scope) = self.from(&[], depth);
        let mut rest = String::new();
        let [k, g, v, s] = match self.below(7) {
            0 | 1 => {
                let (key, text) = (self.number(&scope, 0), self.text(&scope));
                let by = self.pick(&[format!("CAST({key} AS BIGINT), {text}"), "1, 4".to_owned()]);
                rest = format!(" GROUP BY {by}");
                if self.below(3) == 0 {
                    rest += &format!(" HAVING {} > {}", self.aggregate(&scope, ""), self.below(4));
                }
                [key, self.aggregate(&scope, ""), self.aggregate(&scope, ""), text]
            }
            2 => {
                let text = self.text(&scope);
                let joined = self
                    .pick(&[format!("MAX({text})"), format!("SUBSTR(STRING_AGG({text}, '' ORDER BY {text}), 1, 30)")]);
                [self.aggregate(&scope, ""), self.aggregate(&scope, ""), "COUNT(*)".to_owned(), joined]
            }
            3 | 4 => [self.column(&scope), self.over_ties(&scope), self.over_rows(&scope), self.text(&scope)],
            _ => [self.number(&scope, 0), self.number(&scope, depth), self.number(&scope, 0), self.text(&scope)],
        };
        let distinct = self.pick(&["", "", "", "DISTINCT "]);
        format!(
            "SELECT {distinct}CAST({k} AS BIGINT) AS k, CAST({g} AS BIGINT) AS g, CAST({v} AS BIGINT) AS v, {s} AS s FROM {from}{rest}"
        )
    }

    /// With its `WHERE`, which may use the `outer` aliases too. Also gives its own aliases.
    fn from(&mut self, outer: Scope, depth: u32) -> (String, Vec<String>) {
        let (mut own, mut terms, mut has_comma) = (Vec::new(), Vec::new(), false);
        let mut from = self.relation(&mut own, depth);
        for _ in 0..self.pick(&[0, 0, 1, 1, 2]) {
            let kinds = ["JOIN", "LEFT JOIN", "CROSS JOIN", ",", "RIGHT JOIN", "FULL JOIN"];
            // After a comma, PostgreSQL's ON does not see the relations before it.
            let kind = if has_comma { "," } else { self.pick(&kinds[..if outer.is_empty() { 6 } else { 4 }]) };
            let left = self.column(&own);
            from += &format!(" {kind} {}", self.relation(&mut own, depth));
            let right = self.column(&own[own.len() - 1..]);
            // PostgreSQL has no FULL JOIN without an equality.
            let mut on =
                format!("{left} {} {right}", if kind == "FULL JOIN" { "=" } else { self.pick(&["=", "=", "=", "<"]) });
            if self.below(3) == 0 {
                on += &format!(" AND {}", self.condition(&own, 0));
            }
            has_comma |= kind == ",";
            if matches!(kind, "," | "CROSS JOIN") { terms.push(on) } else { from += &format!(" ON {on}") }
        }
        if !outer.is_empty() && self.below(4) > 0 {
            terms.push(format!("{} {} {}", self.column(&own), self.pick(&["=", "=", ">"]), self.column(outer)));
        }
        terms.extend((0..self.below(2)).map(|_| self.condition(&[outer, &own].concat(), depth)));
        (if terms.is_empty() { from } else { format!("{from} WHERE {}", terms.join(" AND ")) }, own)
    }

    fn relation(&mut self, scope: &mut Vec<String>, depth: u32) -> String {
        let relation = match self.below(6) {
            0 if depth > 0 => format!("({})", self.query(depth - 1)),
            1 if depth > 0 => format!("({}{})", self.query(depth - 1), self.order_and_page()),
            _ => self.pick(&TABLES).to_owned(),
        };
        self.aliases += 1;
        scope.push(format!("t{}", self.aliases));
        format!("{relation} t{}", self.aliases)
    }

    fn direction(&mut self) -> &'static str {
        self.pick(&["", " DESC NULLS LAST", " DESC NULLS FIRST", " NULLS FIRST"])
    }

    fn order_and_page(&mut self) -> String {
        let keys =
            self.pick(&[["1", "2", "3", "4"], ["v", "s", "g", "k"]]).map(|key| format!("{key}{}", self.direction()));
        format!(" ORDER BY {}{}", keys.join(", "), self.pick(&["", " LIMIT 1", " LIMIT 5", " LIMIT 4 OFFSET 3"]))
    }

    fn column(&mut self, scope: Scope) -> String {
        format!("{}.{}", self.pick(scope), self.pick(&["k", "g", "v"]))
    }

    fn text(&mut self, scope: Scope) -> String {
        let column = format!("{}.s", self.pick(scope));
        self.pick(&[
            column.clone(),
            column.clone(),
            format!("LOWER({column} || 'X')"),
            format!("COALESCE({column}, 'none')"),
        ])
    }

    fn number(&mut self, scope: Scope, depth: u32) -> String {
        let column = self.column(scope);
        match self.below(8) {
            0 => format!("({column} + {})", self.column(scope)),
            1 => format!("({column} % 3)"),
            2 => format!("CASE WHEN {} THEN {column} ELSE -1 END", self.condition(scope, depth)),
            3 | 4 if depth > 0 => {
                let (from, own) = self.from(scope, depth - 1);
                match self.below(2) {
                    0 => format!("(SELECT {} FROM {from})", self.aggregate(&own, "")),
                    _ => format!(
                        "(SELECT {} + {column} FROM {from} ORDER BY 1{} LIMIT 1)",
                        self.column(&own),
                        self.direction()
                    ),
                }
            }
            _ => column,
        }
    }

    fn condition(&mut self, scope: Scope, depth: u32) -> String {
        let column = self.column(scope);
        match self.below(if depth > 0 { 10 } else { 6 }) {
            0 => format!("{column} {} {}", self.pick(&["=", "<", ">=", "<>"]), self.below(6)),
            1 => format!("{column} {} {}", self.pick(&["<=", "<>", "IS DISTINCT FROM"]), self.column(scope)),
            2 => format!("{column} IS {}NULL", self.pick(&["", "NOT ", "NOT "])),
            3 => format!("{column} IN (1, 2, {})", self.below(9)),
            4 => format!("{} ILIKE '%{}%'", self.text(scope), self.pick(&["A", "e"])),
            5 => format!("({} OR {})", self.condition(scope, 0), self.condition(scope, depth.saturating_sub(1))),
            6 | 7 => format!("{}EXISTS (SELECT 1 FROM {})", self.pick(&["", "NOT "]), self.from(scope, depth - 1).0),
            _ => {
                let (from, own) = self.from(scope, depth - 1);
                format!("{column} IN (SELECT {} FROM {from})", self.column(&own))
            }
        }
    }

    fn aggregate(&mut self, scope: Scope, over: &str) -> String {
        let value = self.number(scope, 0);
        let filter =
            if self.below(4) == 0 { format!(" FILTER (WHERE {})", self.condition(scope, 0)) } else { String::new() };
        match self.below(6) {
            0 => format!("COUNT(*){filter}{over}"),
            1 if over.is_empty() => format!("COUNT(DISTINCT {value}){filter}"),
            2 => format!("COALESCE(SUM({value}){filter}{over}, 0)"),
            3 => format!("CASE WHEN BOOL_OR({value} IS NULL){filter}{over} THEN 1 ELSE 0 END"),
            _ => format!("{}({value}){filter}{over}", self.pick(&["MIN", "MAX", "COUNT"])),
        }
    }

    fn partition(&mut self, scope: Scope) -> String {
        if self.below(3) == 0 { String::new() } else { format!("PARTITION BY {} ", self.column(scope)) }
    }

    /// A value that is the same for rows that tie.
    fn over_ties(&mut self, scope: Scope) -> String {
        let (partition, order) =
            (self.partition(scope), format!("ORDER BY {}{}", self.column(scope), self.direction()));
        let frames = [
            "",
            "RANGE BETWEEN 2 PRECEDING AND CURRENT ROW",
            "RANGE CURRENT ROW",
            "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
        ];
        let over = format!(" OVER ({partition}{order} {})", self.pick(&frames));
        match self.below(5) {
            0 => format!("{}() OVER ({partition}{order})", self.pick(&["RANK", "DENSE_RANK"])),
            1 => self.aggregate(scope, &format!(" OVER ({partition})")),
            _ => self.aggregate(scope, &over),
        }
    }

    /// A value that tells rows apart, which are sorted by all their columns for it.
    fn over_rows(&mut self, scope: Scope) -> String {
        let keys = scope.iter().flat_map(|alias| ["g", "v", "k", "s"].map(|column| format!("{alias}.{column}")));
        let order = Vec::from_iter(keys.map(|key| key + self.direction())).join(", ");
        let window = format!("{}ORDER BY {order}", self.partition(scope));
        let over = format!(" OVER ({window} ROWS {} PRECEDING)", self.pick(&["1", "3", "UNBOUNDED"]));
        match self.below(5) {
            0 => format!("ROW_NUMBER() OVER ({window})"),
            1 => format!("{}({}, {}) OVER ({window})", self.pick(&["LAG", "LEAD"]), self.column(scope), self.below(3)),
            2 => format!("{}({}){over}", self.pick(&["FIRST_VALUE", "LAST_VALUE"]), self.column(scope)),
            _ => self.aggregate(scope, &over),
        }
    }
}
