//! The equality that a condition begins with. Many filters of one topic often differ only in its constant.

use std::cell::Cell;
use std::sync::Arc;

use freshet_sql::{CompareOp, Expr, ExprKind};
use freshet_types::{Arena, Field, OwnedValue, Value};

use super::Compiler;
use crate::calls_user_function;
use crate::node::{Node, Scope};

/// `operand = constant`. Where it does not hold, the whole condition is false, and nothing else of it is evaluated.
pub struct Equality {
    /// Two operands with one name have the same value for each row.
    pub operand_name: Arc<str>,
    operand: Node,
    constant: OwnedValue,
}

impl Equality {
    pub fn leading(condition: &Expr, columns: &[Field]) -> Option<Equality> {
        let (left, right) = match &condition.kind {
            ExprKind::And(operands) => return Equality::leading(operands.first()?, columns),
            ExprKind::Compare { op: CompareOp::Eq, left, right } => (left, right),
            _ => return None,
        };
        let mut compiler = Compiler::new(columns);
        let Node::Compare(_, nodes) = compiler.expr(condition).ok()?.node else { return None };
        let (text, operand, constant) = match *nodes {
            [operand, Node::Constant(constant)] => (left, operand, constant),
            [Node::Constant(constant), operand] => (right, operand, constant),
            _ => return None,
        };
        // The operand has been cast to this. Values of other types can be equal and yet differ, as 0.0 and -0.0 do.
        let ty = match constant.get() {
            Value::Boolean(_) => "BOOLEAN",
            Value::Int(_) => "INT",
            Value::BigInt(_) => "BIGINT",
            Value::String(_) => "STRING",
            _ => return None,
        };
        let names = Vec::from_iter(columns.iter().map(|column| &column.name));
        let operand_name = format!("{text} AS {ty} OF {names:?}").into();
        (!compiler.is_volatile && !calls_user_function(text)).then_some(Equality { operand_name, operand, constant })
    }

    pub fn constant(&self) -> Value<'_> {
        self.constant.get()
    }

    /// `None` if some part of it fails.
    #[inline]
    pub fn operand<'a>(&'a self, row: &[Value<'a>], arena: &'a Arena) -> Option<Value<'a>> {
        let recovered = Cell::new(None);
        let value = self.operand.eval(&Scope { row, locals: &[], arena, recovered: &recovered }).ok();
        value.filter(|_| recovered.into_inner().is_none())
    }
}
