//! Expressions.

use freshet_types::Millis;

use super::{Callee, Ident, Query, SortKey, TypeName};
use crate::Span;

/// The parser bounds an expression's depth, so passes over it may recurse.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Literal(Literal),
    /// `name` or `source.name`
    Column {
        source: Option<Ident>,
        name: Ident,
    },
    /// `base->name`
    Field {
        base: Box<Expr>,
        name: Ident,
    },
    /// `base[index]`
    Subscript {
        base: Box<Expr>,
        index: Box<Expr>,
    },
    /// `COUNT(*)` has no arguments.
    Call {
        name: Callee,
        args: Vec<Expr>,
    },
    /// `name(args) OVER (PARTITION BY .. ORDER BY .. frame)`
    Over {
        name: Callee,
        args: Vec<Expr>,
        partition_by: Vec<Expr>,
        order_by: Vec<SortKey>,
        frame: Option<Frame>,
    },
    /// The argument of `COUNT(DISTINCT x)`.
    Distinct(Box<Expr>),
    /// The `ORDER BY` of `STRING_AGG(x, ',' ORDER BY y)`, as an argument after the call's own.
    Ordered(Vec<SortKey>),
    /// The condition of `FILTER (WHERE ...)`, as the call's last argument.
    Filtered(Box<Expr>),
    /// `INTERVAL '10' MINUTE`, which can only be added to a time or taken from it.
    Interval(Interval),
    /// Its query is none of its children, since that has names of its own.
    Subquery {
        taking: SubqueryResult,
        query: Box<Query>,
    },
    /// `operand [NOT] IN (query)`
    InSubquery {
        operand: Box<Expr>,
        query: Box<Query>,
        negated: bool,
    },
    /// `(x, y) => body`, as an argument of a call.
    Lambda {
        parameters: Vec<Ident>,
        body: Box<Expr>,
    },
    /// A parameter of an enclosing lambda.
    LambdaParameter(Ident),
    /// The first argument of `TIMESTAMPADD` and its relatives.
    TimeUnit(TimeUnit),
    Unary {
        op: UnaryOp,
        operand: Box<Expr>,
    },
    Arithmetic {
        op: ArithmeticOp,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    /// `left || right`
    Concat {
        left: Box<Expr>,
        right: Box<Expr>,
    },
    Compare {
        op: CompareOp,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    /// Two or more operands: a long chain is a list, not a deep tree.
    And(Vec<Expr>),
    /// Two or more operands.
    Or(Vec<Expr>),
    IsNull {
        operand: Box<Expr>,
        negated: bool,
    },
    Between {
        operand: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
        negated: bool,
    },
    In {
        operand: Box<Expr>,
        list: Vec<Expr>,
        negated: bool,
    },
    Like {
        operand: Box<Expr>,
        pattern: Box<Expr>,
        escape: Option<char>,
        negated: bool,
    },
    /// `CASE [operand] WHEN .. THEN .. [ELSE otherwise] END`
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Cast {
        operand: Box<Expr>,
        ty: TypeName,
    },
    /// Gives NULL where `Cast` fails.
    TryCast {
        operand: Box<Expr>,
        ty: TypeName,
    },
    /// `ARRAY[a, b]`
    Array(Vec<Expr>),
    /// `MAP(key := value)`
    Map(Vec<(Expr, Expr)>),
    /// `STRUCT(name := value)`
    Struct(Vec<(Ident, Expr)>),
}

/// What an expression takes from the rows of a subquery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubqueryResult {
    /// `(query)`
    Value,
    /// `EXISTS (query)`
    Exists,
    /// `ARRAY(query)`
    Array,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub length: Millis,
}

/// The rows of its partition that a row's `OVER` covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// `ROWS n PRECEDING`
    Rows(u64),
    /// `RANGE INTERVAL .. PRECEDING`
    Time(Millis),
    /// `RANGE n PRECEDING`
    Values(u64),
    /// `ROWS UNBOUNDED PRECEDING`
    EarlierRows,
    /// `RANGE UNBOUNDED PRECEDING`, which takes in the rows that tie with this one.
    EarlierValues,
    /// `BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING`
    Whole,
}

/// A minus sign directly before a number is part of its literal.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Boolean(bool),
    Int(i32),
    /// A whole number beyond the range of `Int`.
    BigInt(i64),
    /// A number with a point and no exponent, in plain notation, such as `-1.50`.
    Decimal(String),
    /// A number with an exponent. Always finite.
    Double(f64),
    String(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Plus,
    Minus,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArithmeticOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompareOp {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    IsDistinctFrom,
    IsNotDistinctFrom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Milliseconds,
    Seconds,
    Minutes,
    Hours,
    Days,
}

impl TimeUnit {
    /// From the shortest to the longest.
    pub const ALL: [TimeUnit; 5] =
        [TimeUnit::Milliseconds, TimeUnit::Seconds, TimeUnit::Minutes, TimeUnit::Hours, TimeUnit::Days];

    pub fn length(self) -> Millis {
        Millis(match self {
            TimeUnit::Milliseconds => 1,
            TimeUnit::Seconds => 1_000,
            TimeUnit::Minutes => 60_000,
            TimeUnit::Hours => 3_600_000,
            TimeUnit::Days => 86_400_000,
        })
    }

    pub fn plural(self) -> &'static str {
        match self {
            TimeUnit::Milliseconds => "MILLISECONDS",
            TimeUnit::Seconds => "SECONDS",
            TimeUnit::Minutes => "MINUTES",
            TimeUnit::Hours => "HOURS",
            TimeUnit::Days => "DAYS",
        }
    }

    /// From a singular or plural word in upper case.
    pub fn from_word(word: &str) -> Option<TimeUnit> {
        TimeUnit::ALL.into_iter().find(|unit| unit.plural() == word || unit.plural().strip_suffix('S') == Some(word))
    }
}

/// Lists the direct children once, for both shared and mutable borrows.
macro_rules! children {
    ($kind:expr, $iter:ident) => {{
        let mut children: Vec<_> = Vec::new();
        match $kind {
            ExprKind::Literal(_) | ExprKind::Column { .. } | ExprKind::LambdaParameter(_) | ExprKind::TimeUnit(_) => {}
            ExprKind::Interval(_) | ExprKind::Subquery { .. } => {}
            ExprKind::Ordered(keys) => children.extend(keys.$iter().map(|SortKey { expr, .. }| expr)),
            ExprKind::Field { base: only, .. }
            | ExprKind::Distinct(only)
            | ExprKind::Filtered(only)
            | ExprKind::InSubquery { operand: only, .. }
            | ExprKind::TryCast { operand: only, .. }
            | ExprKind::Lambda { body: only, .. }
            | ExprKind::Unary { operand: only, .. }
            | ExprKind::IsNull { operand: only, .. }
            | ExprKind::Cast { operand: only, .. } => children.push(only.unboxed()),
            ExprKind::Subscript { base: left, index: right }
            | ExprKind::Arithmetic { left, right, .. }
            | ExprKind::Concat { left, right }
            | ExprKind::Compare { left, right, .. }
            | ExprKind::Like { operand: left, pattern: right, .. } => {
                children.extend([left.unboxed(), right.unboxed()]);
            }
            ExprKind::Call { args: list, .. } | ExprKind::And(list) | ExprKind::Or(list) | ExprKind::Array(list) => {
                children.extend(list);
            }
            ExprKind::Over { args, partition_by, order_by, .. } => {
                children.extend(args);
                children.extend(partition_by);
                children.extend(order_by.$iter().map(|SortKey { expr, .. }| expr));
            }
            ExprKind::Between { operand, low, high, .. } => {
                children.extend([operand.unboxed(), low.unboxed(), high.unboxed()]);
            }
            ExprKind::In { operand, list, .. } => {
                children.push(operand.unboxed());
                children.extend(list);
            }
            ExprKind::Case { operand, branches, otherwise } => {
                children.extend(operand.$iter().map(Unbox::unboxed));
                children.extend(branches.$iter().flat_map(|(when, then)| [when, then]));
                children.extend(otherwise.$iter().map(Unbox::unboxed));
            }
            ExprKind::Map(entries) => children.extend(entries.$iter().flat_map(|(key, value)| [key, value])),
            ExprKind::Struct(fields) => children.extend(fields.$iter().map(|(_, value)| value)),
        }
        children.into_iter()
    }};
}

trait Unbox {
    type Borrow;
    fn unboxed(self) -> Self::Borrow;
}

impl<'a> Unbox for &'a Box<Expr> {
    type Borrow = &'a Expr;
    fn unboxed(self) -> &'a Expr {
        self
    }
}

impl<'a> Unbox for &'a mut Box<Expr> {
    type Borrow = &'a mut Expr;
    fn unboxed(self) -> &'a mut Expr {
        self
    }
}

impl Expr {
    pub fn new(kind: ExprKind) -> Expr {
        Expr { kind, span: Span::default() }
    }

    pub fn column(name: impl Into<String>) -> Expr {
        Expr::new(ExprKind::Column { source: None, name: Ident::new(name) })
    }

    pub fn literal(literal: Literal) -> Expr {
        Expr::new(ExprKind::Literal(literal))
    }

    pub fn call(name: &str, args: Vec<Expr>) -> Expr {
        let span = args.first().map(|first| first.span).unwrap_or_default();
        Expr { kind: ExprKind::Call { name: Callee::new(name), args }, span }
    }

    pub fn compare(op: CompareOp, left: Expr, right: Expr) -> Expr {
        Expr { span: left.span, kind: ExprKind::Compare { op, left: Box::new(left), right: Box::new(right) } }
    }

    pub fn cast(self, ty: impl Into<TypeName>) -> Expr {
        Expr { span: self.span, kind: ExprKind::Cast { operand: Box::new(self), ty: ty.into() } }
    }

    /// The query of a subquery, of `EXISTS` or of `IN`.
    pub fn subquery(&self) -> Option<&Query> {
        match &self.kind {
            ExprKind::Subquery { query, .. } | ExprKind::InSubquery { query, .. } => Some(query),
            _ => None,
        }
    }

    /// The direct children, in the order that they are written.
    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        children!(&self.kind, iter)
    }

    pub fn children_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        children!(&mut self.kind, iter_mut)
    }

    /// This expression and all within it, parents first, in the order that they are written.
    pub fn descendants(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            let first_child = pending.len();
            pending.extend(next.children());
            pending[first_child..].reverse();
            Some(next)
        })
    }
}
