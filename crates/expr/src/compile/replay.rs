//! Evaluating a table's old row again, to learn what it once brought to a filter, a group or an aggregate.

use freshet_sql::{Expr, Result};
use freshet_types::{Arena, Field, OwnedValue, Value};
use serde::{Deserialize, Serialize};

use super::{Compiled, Compiler};
use crate::node::Node;

/// The rules under which a query began to build its state. The command topic stores it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rules {
    /// An operator failed on NULL, `+` wrote it as `null`, `||` left it out, and `STDDEV_SAMP` was the variance.
    Release0_1,
    #[default]
    Release0_2,
}

/// Expressions as they were when a row that nothing was noted for came in.
pub struct Replay {
    expressions: Vec<Compiled>,
    is_exact: bool,
}

impl Replay {
    pub fn of(expressions: &[Expr], columns: &[Field], rules: Rules) -> Result<Replay> {
        Replay::by(columns, rules, |compiler| expressions.iter().map(|expr| compiler.expr(expr)).collect())
    }

    pub(crate) fn by(
        columns: &[Field],
        rules: Rules,
        compile: impl FnOnce(&mut Compiler) -> Result<Vec<Compiled>>,
    ) -> Result<Replay> {
        let mut compiler = Compiler { rules, ..Compiler::new(columns) };
        Ok(Replay { expressions: compile(&mut compiler)?, is_exact: !compiler.is_volatile && !compiler.may_differ })
    }

    /// Whether it always gives what the expressions give today. If not, their results must be noted.
    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// A failure is NULL. It was reported when the row came.
    #[inline]
    pub fn eval<'a>(&'a self, row: &[Value<'a>], arena: &'a Arena) -> &'a [Value<'a>] {
        arena.alloc_slice_fill_iter(self.expressions.iter().map(|expr| expr.eval(row, arena).unwrap_or_default()))
    }
}

impl Compiler<'_> {
    /// The operand of an operator. Release 0.1.0 put `stand_in` for a NULL there, or failed if that is `None`.
    pub(super) fn operand(&mut self, node: Node, stand_in: Option<Value>) -> Node {
        let is_never_null = matches!(node, Node::Compare(..) | Node::IsNull(_) | Node::Between(_) | Node::In(..))
            || node.as_constant().is_some_and(|constant| !constant.is_null());
        if self.rules != Rules::Release0_1 || is_never_null {
            return node;
        }
        self.may_differ = true;
        Node::NotNull(Box::new(node), stand_in.map(OwnedValue::new))
    }
}
