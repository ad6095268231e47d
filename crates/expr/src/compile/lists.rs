//! Expressions whose parts must share a type: `IN`, `CASE` and the constructors.

use freshet_sql::{Error, Expr, Ident, Result, Span};
use freshet_types::{Field, OwnedValue, SqlType, Value};

use super::literal::Wanted;
use super::operators::predicate;
use super::{Compiled, Compiler, mismatch, untyped_null};
use crate::node::Node;
use crate::widen::{common_type, find_field, is_container};

/// From this many constants on, `IN` uses a binary search.
const SORTED_IN: usize = 8;

/// The first item that is not NULL settles what kind of type the list has, and later ones may widen it.
fn list<'e>(
    compiler: &mut Compiler,
    items: impl IntoIterator<Item = &'e Expr>,
    wanted: Option<Wanted>,
) -> Result<(Vec<Node>, Option<SqlType>)> {
    let mut common: Option<SqlType> = None;
    let mut compiled = Vec::new();
    for item in items {
        let next = compiler.expr_for(item, wanted.or(common.as_ref().map(Wanted::Like)))?;
        common = widened(common, item, &next)?;
        compiled.push((next, item.span));
    }
    let common = common.or(wanted.map(|wanted| wanted.ty().clone()));
    Ok((cast_all(compiled, common.as_ref())?, common))
}

pub(super) fn is_in(compiler: &mut Compiler, operand: &Expr, items: &[Expr], negated: bool) -> Result<Compiled> {
    let (mut list, ty) = list(compiler, [operand].into_iter().chain(items), None)?;
    let operand = Box::new(list.remove(0));
    // Doubles and containers have an equality that their order does not give.
    let is_sortable = list.len() >= SORTED_IN && ty.is_some_and(|ty| ty != SqlType::Double && !is_container(&ty));
    let constants: Option<Vec<Value>> = list.iter().map(Node::as_constant).collect();
    let node = match constants.filter(|_| is_sortable) {
        Some(mut constants) => {
            constants.retain(|constant| !constant.is_null());
            constants.sort_by(Value::compare);
            Node::InSorted(operand, OwnedValue::new(Value::Array(&constants)))
        }
        None => Node::In(operand, list),
    };
    Ok(predicate(node, negated))
}

pub(super) fn case(
    compiler: &mut Compiler,
    operand: Option<&Expr>,
    branches: &[(Expr, Expr)],
    otherwise: Option<&Expr>,
) -> Result<Compiled> {
    let whens = branches.iter().map(|(when, _)| when);
    let (operand, whens) = match operand {
        Some(operand) => {
            let (mut whens, _) = list(compiler, [operand].into_iter().chain(whens), None)?;
            (Some(Box::new(whens.remove(0))), whens)
        }
        None => (None, whens.map(|when| compiler.operand_of_type(when, &SqlType::Boolean)).collect::<Result<_>>()?),
    };
    let mut common = None;
    let mut results = Vec::new();
    for result in branches.iter().map(|(_, then)| then).chain(otherwise) {
        let next = compiler.expr(result)?;
        common = widened(common, result, &next)?;
        results.push((next, result.span));
    }
    let ty = common.ok_or_else(|| Error::new("every result of this CASE is NULL").hint("write CAST(NULL AS type)"))?;
    let mut results = cast_all(results, Some(&ty))?.into_iter();
    let branches = whens.into_iter().zip(&mut results).collect();
    let otherwise = Box::new(results.next().unwrap_or(Compiled::null().node));
    Ok(Compiled::new(Node::Case { operand, branches, otherwise }, ty))
}

pub(super) fn array(compiler: &mut Compiler, elements: &[Expr], wanted: Option<Wanted>) -> Result<Compiled> {
    let element = wanted.and_then(|wanted| wanted.part(|ty| if let SqlType::Array(ty) = ty { Some(ty) } else { None }));
    let (elements, ty) = list(compiler, elements, element)?;
    let ty = ty.ok_or_else(|| no_type("an ARRAY", "element"))?;
    Ok(Compiled::new(Node::Array(elements), SqlType::array(ty)))
}

pub(super) fn map(compiler: &mut Compiler, entries: &[(Expr, Expr)], wanted: Option<Wanted>) -> Result<Compiled> {
    let key = wanted.and_then(|wanted| wanted.part(|ty| if let SqlType::Map(key, _) = ty { Some(key) } else { None }));
    let value = wanted.and_then(|wanted| wanted.part(|ty| if let SqlType::Map(_, ty) = ty { Some(ty) } else { None }));
    let (keys, key) = list(compiler, entries.iter().map(|(key, _)| key), key)?;
    let (values, value) = list(compiler, entries.iter().map(|(_, value)| value), value)?;
    let ty = SqlType::map(key.ok_or_else(|| no_type("a MAP", "key"))?, value.ok_or_else(|| no_type("a MAP", "value"))?);
    Ok(Compiled::new(Node::Map(keys.into_iter().zip(values).collect()), ty))
}

pub(super) fn structure(compiler: &mut Compiler, given: &[(Ident, Expr)], wanted: Option<Wanted>) -> Result<Compiled> {
    let (mut nodes, mut fields) = (Vec::new(), Vec::new());
    for (Ident { name, span }, value) in given {
        if find_field(&fields, name).is_some() {
            return Err(Error::at(*span, format!("the struct has two fields named {name}")));
        }
        let wanted = wanted.and_then(|wanted| {
            wanted.part(|ty| if let SqlType::Struct(fields) = ty { Some(find_field(fields, name)?.1) } else { None })
        });
        let Compiled { node, ty } = compiler.expr_for(value, wanted)?;
        let ty = ty.or(wanted.map(|wanted| wanted.ty().clone())).ok_or_else(|| untyped_null(value.span))?;
        nodes.push(node);
        fields.push(Field::new(name, ty));
    }
    Ok(Compiled::new(Node::Struct(nodes), SqlType::Struct(fields)))
}

fn widened(common: Option<SqlType>, expr: &Expr, next: &Compiled) -> Result<Option<SqlType>> {
    match (common, next.ty()) {
        (Some(common), Some(ty)) => match common_type(&common, ty) {
            None => Err(mismatch(&format!("{common}, like the values before it"), expr, next)),
            wider => Ok(wider),
        },
        (common, ty) => Ok(common.or(ty.cloned())),
    }
}

fn cast_all(items: Vec<(Compiled, Span)>, ty: Option<&SqlType>) -> Result<Vec<Node>> {
    let cast = |(item, span): (Compiled, Span)| Ok(if let Some(ty) = ty { item.cast(ty, span)? } else { item }.node);
    items.into_iter().map(cast).collect()
}

fn no_type(container: &str, part: &str) -> Error {
    Error::new(format!("{container} needs at least one {part} that is not NULL, to tell its type"))
        .hint("write CAST(NULL AS type)")
}
