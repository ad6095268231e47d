//! Which stored rows a pull query's `WHERE` can match. The condition is still applied to each row that is found, so
//! every bound here is inclusive and may be wider than it must.

use std::ops::RangeInclusive;

use freshet_sql::{CompareOp, Error, Expr, ExprKind, Literal, Result};
use freshet_types::{Field, SqlType, Timestamp, Value, key_codec};

use crate::query_plan::{column_name, conjuncts};
use crate::statement::row_literal;
use crate::{Planner, WINDOWEND, WINDOWSTART};

/// More keys than this are found faster by a scan.
const MAX_BRANCHES: usize = 100_000;
/// Sorts after the tag that begins any value of a key.
const ABOVE_ALL: u8 = u8::MAX;

/// One read of a table's state.
#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    pub keys: Keys,
    pub window_starts: RangeInclusive<Timestamp>,
    pub window_ends: RangeInclusive<Timestamp>,
}

/// In the bytes of [`key_codec`].
#[derive(Clone, Debug, PartialEq)]
pub enum Keys {
    One(Vec<u8>),
    Range { from: Vec<u8>, until: Vec<u8> },
}

/// For each key column, the values that one branch of a condition allows.
type Branch = Vec<Bounds>;

/// Encoded values, which sort as the values do.
#[derive(Clone, Default)]
struct Bounds {
    low: Option<Vec<u8>>,
    high: Option<Vec<u8>>,
}

impl Lookup {
    /// In every window.
    pub fn of(keys: Keys) -> Lookup {
        let always = Timestamp::MIN..=Timestamp::MAX;
        Lookup { keys, window_starts: always.clone(), window_ends: always }
    }

    /// The ends that a window may have, if none before `oldest` is kept.
    pub fn ends_from(&self, oldest: Timestamp) -> RangeInclusive<Timestamp> {
        oldest.max(*self.window_starts.start()).max(*self.window_ends.start())..=*self.window_ends.end()
    }
}

impl Keys {
    pub fn all() -> Keys {
        Keys::Range { from: Vec::new(), until: vec![ABOVE_ALL] }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        match self {
            Keys::One(only) => key == only,
            Keys::Range { from, until } => (&from[..]..&until[..]).contains(&key),
        }
    }

    /// The leading columns that have one value each, and then the bounds of the next.
    fn of_branch(branch: Branch) -> Keys {
        let mut prefix = Vec::new();
        for Bounds { low, high } in branch {
            match low {
                Some(only) if Some(&only) == high.as_ref() => prefix.extend(only),
                _ => {
                    let until = [&prefix[..], &high.unwrap_or_default(), &[ABOVE_ALL]].concat();
                    return Keys::Range { from: [prefix, low.unwrap_or_default()].concat(), until };
                }
            }
        }
        key_codec::write_key(&[], &mut prefix);
        Keys::One(prefix)
    }

    fn first(&self) -> &[u8] {
        let (Keys::One(first) | Keys::Range { from: first, .. }) = self;
        first
    }
}

/// In order of key, and no row is in two of them.
pub(super) fn lookups(planner: &Planner, condition: Option<&Expr>, key: &[Field]) -> Result<Vec<Lookup>> {
    let Some(condition) = condition else { return Ok(vec![Lookup::of(Keys::all())]) };
    let mut wanted: Vec<Keys> = branches(planner, condition, key)?.into_iter().map(Keys::of_branch).collect();
    wanted.retain(|keys| !matches!(keys, Keys::Range { from, until } if from >= until));
    wanted.sort_by(|a, b| a.first().cmp(b.first()));
    wanted.dedup_by(|next, kept| match (next, kept) {
        (Keys::One(key), Keys::Range { until, .. }) => key < until,
        (Keys::Range { from, until: further }, Keys::Range { until, .. }) if *from <= *until => {
            *until = further.clone().max(until.clone());
            true
        }
        (next, kept) => next == kept,
    });
    let [starts, ends] = [WINDOWSTART, WINDOWEND].map(|bound| times(planner, condition, bound));
    let lookup = |keys| Lookup { keys, window_starts: starts.clone(), window_ends: ends.clone() };
    Ok(wanted.into_iter().map(lookup).collect())
}

/// Every matching row is in one of these.
fn branches(planner: &Planner, condition: &Expr, key: &[Field]) -> Result<Vec<Branch>> {
    let any_key = || vec![Bounds::default(); key.len()];
    let bounded = |column: &Expr, low: Option<&Expr>, high: Option<&Expr>| {
        let mut branch = any_key();
        if let Some(position) = key.iter().position(|field| column_name(column) == Some(&field.name)) {
            let [low, high] =
                [(low, -0.0), (high, 0.0)].map(|(bound, zero)| encoded(planner, bound?, &key[position].ty, zero));
            branch[position] = Bounds { low, high };
        }
        branch
    };
    Ok(match &condition.kind {
        ExprKind::In { operand, list, negated: false } => {
            if let Some(field) = key.iter().find(|field| column_name(operand) == Some(&field.name)) {
                list.iter().try_for_each(|value| check_listed_key(planner, value, field))?;
            }
            list.iter().map(|value| bounded(operand, Some(value), Some(value))).collect()
        }
        ExprKind::Or(choices) => {
            choices.iter().map(|choice| branches(planner, choice, key)).collect::<Result<Vec<_>>>()?.concat()
        }
        ExprKind::And(terms) => terms.iter().try_fold(vec![any_key()], |so_far, term| {
            let more = branches(planner, term, key)?;
            if so_far.len() * more.len() > MAX_BRANCHES {
                return Ok::<_, Error>(so_far);
            }
            let both = |a: &Branch, b: &Branch| a.iter().zip(b).map(|(a, b)| a.and(b)).collect();
            Ok(so_far.iter().flat_map(|a| more.iter().map(move |b| both(a, b))).collect())
        })?,
        _ => vec![comparison(condition).map_or_else(any_key, |(column, low, high)| bounded(column, low, high))],
    })
}

/// ksqlDB is stricter about `IN` on a key than on other columns.
fn check_listed_key(planner: &Planner, value: &Expr, key: &Field) -> Result<()> {
    match &value.kind {
        ExprKind::Literal(Literal::Null) => {
            Err(Error::at(value.span, format!("the key column {} is never NULL", key.name)))
        }
        ExprKind::Literal(Literal::String(_)) => row_literal::constant(planner, value, &key.ty).map(drop),
        _ => Ok(()),
    }
}

/// The two zeros of a DOUBLE are different keys, so a bound of either becomes `zero`.
fn encoded(planner: &Planner, value: &Expr, ty: &SqlType, zero: f64) -> Option<Vec<u8>> {
    let (constant, mut bytes) = (row_literal::constant(planner, value, ty).ok()?, Vec::new());
    let value = if matches!(constant.get(), Value::Double(0.0)) { Value::Double(zero) } else { constant.get() };
    key_codec::write_key(&[value], &mut bytes);
    // Without the byte that ends a key, since other columns may follow.
    bytes.pop();
    Some(bytes)
}

/// The values of `ROWTIME`, `WINDOWSTART` or `WINDOWEND` that all of `condition` allows.
pub(super) fn times(planner: &Planner, condition: &Expr, bound: &str) -> RangeInclusive<Timestamp> {
    let time = |value: Option<&Expr>| match &value?.kind {
        ExprKind::Literal(Literal::String(text)) => freshet_expr::parse_timestamp(text).ok().map(Timestamp),
        _ => match [SqlType::BigInt, SqlType::Timestamp]
            .iter()
            .find_map(|ty| row_literal::constant(planner, value?, ty).ok())?
            .get()
        {
            Value::BigInt(millis) | Value::Timestamp(millis) => Some(Timestamp(millis)),
            _ => None,
        },
    };
    let (mut earliest, mut latest) = (Timestamp::MIN, Timestamp::MAX);
    for (column, low, high) in conjuncts(condition).into_iter().filter_map(comparison) {
        if column_name(column) == Some(bound) {
            earliest = earliest.max(time(low).unwrap_or(earliest));
            latest = latest.min(time(high).unwrap_or(latest));
        }
    }
    earliest..=latest
}

impl Bounds {
    fn and(&self, other: &Bounds) -> Bounds {
        Bounds {
            low: self.low.iter().chain(&other.low).max().cloned(),
            high: self.high.iter().chain(&other.high).min().cloned(),
        }
    }
}

/// What is compared, and the lowest and the highest value that it may have.
fn comparison(condition: &Expr) -> Option<(&Expr, Option<&Expr>, Option<&Expr>)> {
    match &condition.kind {
        ExprKind::Between { operand, low, high, negated: false } => Some((operand, Some(low), Some(high))),
        ExprKind::Compare { op, left, right } => {
            let is_mirrored = column_name(left).is_none();
            let (column, value) = if is_mirrored { (&**right, Some(&**left)) } else { (&**left, Some(&**right)) };
            let (low, high) = match op {
                CompareOp::Eq => (value, value),
                CompareOp::Gt | CompareOp::GtEq => (value, None),
                CompareOp::Lt | CompareOp::LtEq => (None, value),
                _ => return None,
            };
            Some(if is_mirrored { (column, high, low) } else { (column, low, high) })
        }
        _ => None,
    }
}
