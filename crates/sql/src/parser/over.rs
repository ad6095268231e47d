//! What may follow a call: `FILTER` and `OVER`.

use super::{Parser, expr, query, time};
use crate::{Error, Expr, ExprKind, Frame, Ident, Result};

pub(super) fn after_call(parser: &mut Parser, name: Ident, mut args: Vec<Expr>) -> Result<ExprKind> {
    let start = parser.span();
    if parser.spelling(1) == "(" && parser.skip("FILTER") {
        let condition = parser.parenthesized(|parser| parser.expect("WHERE").and_then(|()| expr::expr(parser)))?;
        args.push(expr::node(parser, start, ExprKind::Filtered(Box::new(condition)))?);
    }
    if parser.spelling(1) != "(" || !parser.skip("OVER") {
        return Ok(ExprKind::Call { name: name.into(), args });
    }
    parser.parenthesized(|parser| {
        let partition_by = parser.after("PARTITION BY", query::keys)?.unwrap_or_default();
        let (order_by, frame) = (query::order_by(parser)?, frame(parser)?);
        Ok(ExprKind::Over { name: name.into(), args, partition_by, order_by, frame })
    })
}

fn frame(parser: &mut Parser) -> Result<Option<Frame>> {
    let Some(counts_rows) = parser.eat_one_of(&[("ROWS", true), ("RANGE", false)]) else { return Ok(None) };
    let (has_end, counted) = (parser.eat("BETWEEN"), if counts_rows { Frame::Rows } else { Frame::Values });
    let frame = if parser.eat_phrase("CURRENT ROW")? {
        counted(0)
    } else if parser.eat_phrase("UNBOUNDED PRECEDING")? {
        if counts_rows { Frame::EarlierRows } else { Frame::EarlierValues }
    } else {
        let is_time = !counts_rows && time::at_interval(parser);
        let frame = if is_time { Frame::Time(time::length(parser)?) } else { counted(parser.whole_number()?) };
        parser.expect("PRECEDING")?;
        frame
    };
    if !has_end {
        return Ok(Some(frame));
    }
    parser.expect("AND")?;
    if matches!(frame, Frame::EarlierRows | Frame::EarlierValues) && parser.eat_phrase("UNBOUNDED FOLLOWING")? {
        return Ok(Some(Frame::Whole));
    }
    match parser.eat_phrase("CURRENT ROW")? {
        true => Ok(Some(frame)),
        false => Err(Error::at(parser.span(), "a frame ends at the CURRENT ROW, unless it is the whole partition")),
    }
}
