//! Which changes to the columns of a stream or table its records and its readers can bear.

use freshet_formats::Format;
use freshet_sql::{Error, Expr, ExprKind, Result};
use freshet_types::{Field, SqlType};

use crate::{Catalog, Column, Operation, QueryPlan, Role, Source};

/// A column, and the fields of structs within it.
type Path<'s> = Vec<&'s str>;

/// What the values of a source lose when it is replaced.
#[derive(Default)]
pub(super) struct Losses<'s> {
    pub dropped: Vec<Path<'s>>,
    /// To another type, or to another part of the record.
    pub changed: Vec<Path<'s>>,
    pub moved: Vec<Path<'s>>,
}

impl<'s> Losses<'s> {
    pub fn between(old: &'s Source, new: &Source) -> Losses<'s> {
        let is_value = |column: &&Column| column.role != Role::Key;
        let mut losses = Losses::default();
        let (before, after) = (old.columns.iter().filter(is_value), new.columns.iter().filter(is_value));
        let has_other_role =
            |old: &&Column| after.clone().any(|it| it.field.name == old.field.name && it.role != old.role);
        losses.changed.extend(before.clone().filter(has_other_role).map(|column| vec![&column.field.name[..]]));
        losses.of_fields(&[], before.map(|it| &it.field), &Vec::from_iter(after.map(|it| &it.field)));
        losses
    }

    fn of_fields(&mut self, within: &[&'s str], old: impl Iterator<Item = &'s Field>, new: &[&Field]) {
        let mut last = 0;
        for field in old {
            let path = [within, &[&field.name[..]]].concat();
            let Some(position) = new.iter().position(|it| it.name == field.name) else {
                self.dropped.push(path);
                continue;
            };
            self.of_types(&path, &field.ty, &new[position].ty);
            self.moved.extend((position < std::mem::replace(&mut last, position)).then_some(path));
        }
    }

    fn of_types(&mut self, path: &[&'s str], old: &'s SqlType, new: &SqlType) {
        match (old, new) {
            (SqlType::Struct(old), SqlType::Struct(new)) => self.of_fields(path, old.iter(), &Vec::from_iter(new)),
            (SqlType::Array(old), SqlType::Array(new)) => self.of_types(path, old, new),
            (SqlType::Map(old_key, old), SqlType::Map(new_key, new)) if old_key == new_key => {
                self.of_types(path, old, new)
            }
            _ => self.changed.extend((old != new).then(|| path.to_vec())),
        }
    }

    /// Fails if a query or a view uses what is dropped or changed.
    pub fn check_are_unused(&self, source: &Source, catalog: &Catalog) -> Result<()> {
        catalog.all_versions().try_for_each(|query| {
            self.check_plan(
                source,
                &query.plan,
                &query.id.0,
                query.target == source.name && query.kind != crate::QueryKind::InsertInto,
            )
        })?;
        for view in catalog.views().filter(|view| view.reads().contains(&source.name)) {
            let names = |part: &Expr, lost: &str| matches!(&part.kind, ExprKind::Column { name, .. } | ExprKind::Field { name, .. } if name.name == lost);
            if let Some(path) = self.gone().find(|path| view.has_part(|part| names(part, path[path.len() - 1]))) {
                return Err(in_use(source, path, &format!("the view {}", view.name)));
            }
        }
        Ok(())
    }

    /// As [`Losses::check_are_unused`], for one plan. One that `is_creator` of the source writes it in its own way.
    pub fn check_plan(&self, source: &Source, plan: &QueryPlan, id: &str, is_creator: bool) -> Result<()> {
        let inserts = !is_creator && plan.targets().any(|target| target.name == source.name);
        let reads = plan.sources().any(|read| read.name == source.name);
        match self.gone().find(|path| inserts || (reads && is_used(path, source, plan))) {
            Some(path) => Err(in_use(source, path, &format!("the query {id}"))),
            None => Ok(()),
        }
    }

    fn gone(&self) -> impl Iterator<Item = &Path<'s>> {
        self.dropped.iter().chain(&self.changed)
    }
}

/// Whether a record's columns are found by their names, and not by their places.
pub(super) fn names_its_columns(source: &Source) -> bool {
    let format = source.value_encoding.format;
    let is_own_protobuf = format == Format::Protobuf && source.origin == crate::Origin::Derived;
    !(matches!(format, Format::Delimited | Format::Kafka | Format::ProtobufNoSr) || is_own_protobuf)
}

pub(super) fn shown(paths: &[&Path]) -> String {
    Vec::from_iter(paths.iter().map(|path| path.join("->"))).join(", ")
}

fn in_use(source: &Source, path: &Path, user: &str) -> Error {
    Error::new(format!(
        "{} cannot be replaced: {user} uses {}, which would be dropped or changed",
        source.name,
        shown(&[path])
    ))
    .hint("replace that first")
}

/// A struct that is used whole uses all its fields.
fn is_used(path: &[&str], source: &Source, plan: &QueryPlan) -> bool {
    let position = |read: &Source| read.row_fields().iter().position(|field| field.name == path[0]);
    plan.steps.iter().any(|step| {
        // A step names the columns of its source in its own way, and those of a joined table come last.
        let column = match &step.operation {
            Operation::Read { source: read, .. } | Operation::GlobalJoin { table: read, .. }
                if read.name == source.name =>
            {
                position(read).and_then(|at| step.output.columns.iter().rev().nth(read.row_fields().len() - 1 - at))
            }
            _ => None,
        };
        let mut expressions = plan.steps.iter().flat_map(|step| step.operation.expressions());
        column.is_some_and(|column| expressions.any(|expr| reaches(expr, &column.name, &path[1..], &[])))
    })
}

/// `taken` are the fields that the expressions around `expr` take out of it.
fn reaches(expr: &Expr, column: &str, fields: &[&str], taken: &[&str]) -> bool {
    match &expr.kind {
        ExprKind::Column { name, .. } => {
            name.name == column && fields.iter().zip(taken).all(|(lost, taken)| lost == taken)
        }
        ExprKind::Field { base, name } => reaches(base, column, fields, &[&[&name.name[..]], taken].concat()),
        _ => expr.children().any(|child| reaches(child, column, fields, &[])),
    }
}
