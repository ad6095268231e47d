//! Random expressions, each written for Freshet and for PostgreSQL.
//!
//! The two texts differ only where the manual lists a known difference. Leaves are columns, since PostgreSQL fails on a
//! constant even in a branch that is not taken.

use freshet_types::{Field, SqlType};

use crate::harness::Random;

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Int,
    BigInt,
    Decimal,
    Double,
    Boolean,
    Text,
}
use Type::*;

pub const TYPES: [Type; 6] = [Int, BigInt, Decimal, Double, Boolean, Text];
pub const COLUMNS_OF_A_TYPE: u64 = 3;

/// The shortest number that reads back as a double. PostgreSQL's own text is longer if that lies halfway between two.
pub const SHORTEST: &str = "CREATE FUNCTION shortest(x float8) RETURNS numeric LANGUAGE sql STRICT AS $$
    SELECT COALESCE(
      (SELECT text FROM generate_series(1, 15) AS n, to_char(x, '9.' || repeat('9', n) || 'EEEE') AS text
       WHERE text::float8 = x ORDER BY n LIMIT 1),
      x::text)::numeric $$;";

impl Type {
    /// In Freshet and in PostgreSQL.
    pub fn names(self) -> [&'static str; 2] {
        match self {
            Int => ["INT", "int"],
            BigInt => ["BIGINT", "bigint"],
            Decimal => ["DECIMAL(22, 2)", "numeric(22, 2)"],
            Double => ["DOUBLE", "float8"],
            Boolean => ["BOOLEAN", "boolean"],
            Text => ["STRING", "text"],
        }
    }

    /// As text that both cast to this type.
    pub fn values(self) -> &'static [&'static str] {
        match self {
            Int => &["0", "1", "-1", "2", "-7", "46341", "2147483647", "-2147483648"],
            BigInt => {
                &["0", "1", "-1", "3", "2147483648", "-3037000500", "9223372036854775807", "-9223372036854775808"]
            }
            Decimal => &[
                "0",
                "0.01",
                "-1",
                "2.5",
                "-2.5",
                "2147483647.99",
                "99999999999999999999.99",
                "-99999999999999999999.99",
            ],
            Double => &[
                "0",
                "0.1",
                "-1",
                "2.5",
                "2147483648",
                "9223372036854775808",
                "1.7976931348623157e308",
                "-1e200",
                "5e-324",
            ],
            Boolean => &["true", "false"],
            Text => &["", "a", "A%", "blå", "_😀", "null"],
        }
    }

    pub fn column(self, number: u64) -> String {
        format!("C{}_{number}", self as u8)
    }
}

pub struct Generator<'a> {
    pub random: &'a mut Random,
    pub columns: &'a [Field],
}

/// For Freshet, and for PostgreSQL.
pub type Texts = [String; 2];

/// Puts the `parts` where each of `forms` has `$0`, `$1` and so on.
fn written(forms: [&str; 2], parts: &[&Texts]) -> Texts {
    let filled = |side: usize| {
        parts
            .iter()
            .zip(0..)
            .fold(forms[side].to_owned(), |form, (part, n)| form.replace(&format!("${n}"), &part[side]))
    };
    [0, 1].map(|side| format!("({})", filled(side)))
}

fn same(form: &str, parts: &[&Texts]) -> Texts {
    written([form; 2], parts)
}

impl Generator<'_> {
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.below(choices.len() as u64) as usize]
    }

    pub fn expression(&mut self, ty: Type, depth: u64) -> Texts {
        let Some(depth) = depth.checked_sub(1 + self.random.below(2)) else {
            let column = ty.column(self.random.below(COLUMNS_OF_A_TYPE));
            return [column.clone(), column];
        };
        let (a, b) = (self.expression(ty, depth), self.expression(ty, depth));
        match (self.random.below(8), ty) {
            (0, _) => {
                let form = self.pick(&["CASE WHEN $2 THEN $0 ELSE $1 END", "CASE WHEN $2 THEN $0 END"]);
                same(form, &[&a, &b, &self.expression(Boolean, depth)])
            }
            // NULLIF tells 0.0 from -0.0, as a key does.
            (1, Double | Boolean) => same("COALESCE($0, $1)", &[&a, &b]),
            (1, _) => {
                same(self.pick(&["COALESCE($0, $1)", "NULLIF($0, $1)", "GREATEST($0, $1)", "LEAST($0, $1)"]), &[&a, &b])
            }
            (2..=4, Boolean) => same(self.pick(&["$0 AND $1", "$0 OR $1", "NOT $0"]), &[&a, &b]),
            (_, Boolean) => self.predicate(depth),
            (2, Text) => {
                let from = self.pick(&[Int, BigInt, Boolean]);
                written(["CAST($0 AS STRING)", "$0::text"], &[&self.expression(from, depth)])
            }
            (_, Text) => written([self.pick(&["$0 + $1", "$0 || $1"]), "$0 || $1"], &[&a, &b]),
            (2, _) => same(self.pick(&["- $0", "ABS($0)"]), &[&a]),
            (3, _) => self.cast(ty, depth),
            _ => {
                let narrower = self.pick(&TYPES[..=ty as usize]);
                let other = self.expression(narrower, depth);
                let [a, b] = if self.random.below(2) == 0 { [a, other] } else { [other, a] };
                self.arithmetic(ty, &a, &b)
            }
        }
    }

    fn arithmetic(&mut self, ty: Type, a: &Texts, b: &Texts) -> Texts {
        let operators = ["$0 + $1", "$0 - $1", "$0 * $1", "$0 / $1", "$0 % $1"];
        // PostgreSQL has no remainder of doubles.
        let form = self.pick(&operators[..if ty == Double { 4 } else { 5 }]);
        let texts = same(form, &[a, b]);
        match freshet_expr::compile(&freshet_sql::parse_expr(&texts[0]).unwrap(), self.columns).unwrap().ty() {
            // Each has its own rule for the scale of a quotient.
            Some(SqlType::Decimal { scale, .. }) if form.contains('/') => {
                written([form, &format!("round(round($0::numeric, 900) / $1, {scale})")], &[a, b])
            }
            _ => texts,
        }
    }

    fn cast(&mut self, to: Type, depth: u64) -> Texts {
        let (from, [ours, theirs]) = (self.pick(&TYPES[..4]), to.names());
        let operand = match (from, to) {
            // Freshet cuts the fraction off, where PostgreSQL rounds.
            (Decimal | Double, Int | BigInt) => "trunc($0)",
            // PostgreSQL keeps only 15 digits of a double.
            (Double, Decimal) => "shortest($0)",
            _ => "$0",
        };
        written([&format!("CAST($0 AS {ours})"), &format!("{operand}::{theirs}")], &[&self.expression(from, depth)])
    }

    /// In Freshet a comparison with NULL is false.
    fn predicate(&mut self, depth: u64) -> Texts {
        let ty = self.pick(&[Int, BigInt, Decimal, Double, Text]);
        let other = if ty == Text { Text } else { self.pick(&TYPES[..=ty as usize]) };
        let (a, b, c) = (self.expression(ty, depth), self.expression(other, depth), self.expression(other, depth));
        match self.random.below(7) {
            0 => {
                let any = self.pick(&TYPES);
                same(self.pick(&["$0 IS NULL", "$0 IS NOT NULL"]), &[&self.expression(any, depth)])
            }
            1 => same(self.pick(&["$0 IS DISTINCT FROM $1", "$0 IS NOT DISTINCT FROM $1"]), &[&a, &b]),
            2 => written(
                ["$0 BETWEEN $1 AND $2", "COALESCE($0 >= $1, false) AND COALESCE($0 <= $2, false)"],
                &[&a, &b, &c],
            ),
            3 => written(["$0 IN ($1, $2)", "COALESCE($0 = $1, false) OR COALESCE($0 = $2, false)"], &[&a, &b, &c]),
            4 if ty == Text => same(self.pick(&["$0 LIKE $1", "$0 NOT LIKE $1"]), &[&a, &b]),
            _ => {
                let comparison = self.pick(&["$0 = $1", "$0 <> $1", "$0 < $1", "$0 <= $1", "$0 > $1", "$0 >= $1"]);
                written([comparison, &format!("COALESCE({comparison}, false)")], &[&a, &b])
            }
        }
    }
}
