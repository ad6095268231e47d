//! Recognizes a pull query by one key from its text, without parsing it.

use freshet_sql::{CompareOp, Expr, ExprKind};
use freshet_types::{Field, SqlType, Value, key_codec};

use crate::query_plan::column_name;
use crate::query_plan::conjuncts;
use crate::{Keys, Lookup};

/// The text of a query whose `WHERE` gives each key column as a plain literal and says nothing else, with a gap for each
/// literal. Such a condition need not be applied to the row that is found.
#[derive(PartialEq)]
pub struct KeyTemplate {
    gaps: Vec<Gap>,
    ending: String,
}

#[derive(PartialEq)]
struct Gap {
    /// The text since the last gap.
    before: String,
    /// A position in the key.
    column: usize,
    ty: SqlType,
}

impl KeyTemplate {
    /// The spans of `condition` are places in `text`.
    pub fn new(text: &str, condition: &Expr, key: &[Field]) -> Option<KeyTemplate> {
        let (mut gaps, mut end) = (Vec::<Gap>::new(), 0);
        for term in conjuncts(condition) {
            let ExprKind::Compare { op: CompareOp::Eq, left, right } = &term.kind else { return None };
            let column = key.iter().position(|field| column_name(left) == Some(&field.name))?;
            let (ty, written) = (key[column].ty.clone(), text.get(right.span.range())?);
            let is_plain =
                matches!(right.kind, ExprKind::Literal(_)) && matches!(read_literal(written, &ty), Some((_, "")));
            if !is_plain || gaps.iter().any(|gap| gap.column == column) {
                return None;
            }
            gaps.push(Gap { before: text.get(end..right.span.start)?.to_owned(), column, ty });
            end = right.span.end;
        }
        (gaps.len() == key.len()).then(|| KeyTemplate { gaps, ending: text[end..].to_owned() })
    }

    /// The key that `text` asks for, if it is this query with a plain literal in each gap.
    pub fn lookup(&self, mut text: &str) -> Option<Lookup> {
        let mut key = Vec::new();
        for Gap { before, column, ty } in &self.gaps {
            let (value, rest) = read_literal(text.strip_prefix(before)?, ty)?;
            key.resize(self.gaps.len(), Value::Null);
            (key[*column], text) = (value, rest);
        }
        (text == self.ending).then(|| {
            let mut bytes = Vec::with_capacity(64);
            key_codec::write_key(&key, &mut bytes);
            Lookup::of(Keys::One(bytes))
        })
    }
}

/// The literal that `text` begins with, and the rest. A doubled quote ends a string here, and the rest then fits no
/// template, since no query has a quote straight after a literal.
fn read_literal<'t>(text: &'t str, ty: &SqlType) -> Option<(Value<'t>, &'t str)> {
    if *ty == SqlType::String {
        let (content, rest) = text.strip_prefix('\'')?.split_once('\'')?;
        return Some((Value::String(content), rest));
    }
    let rest = text.strip_prefix('-').unwrap_or(text).trim_start_matches(|c: char| c.is_ascii_digit());
    let number = &text[..text.len() - rest.len()];
    match ty {
        SqlType::Int => Some((Value::Int(number.parse().ok()?), rest)),
        SqlType::BigInt => Some((Value::BigInt(number.parse().ok()?), rest)),
        _ => None,
    }
}
