//! The last steps of a query: its `SELECT` list, for a topic or for a client.

use freshet_sql::{Error, Result};
use freshet_types::Field;

use super::projection::Item;
use super::{Rows, Select, type_of};
use crate::query_plan::column_name;
use crate::{Column, KeyPart, Kind, Operation, QueryPlan, Role, SYSTEM_COLUMNS, StepId, WINDOWEND, WINDOWSTART};

/// A persistent query, all but its write step.
pub(crate) struct Persistent {
    pub plan: QueryPlan,
    /// Keys first.
    pub columns: Vec<Column>,
}

impl Select<'_> {
    pub(super) fn for_storage(mut self, mut rows: Rows, mut items: Vec<Item>) -> Result<Persistent> {
        let shape = self.plan.shape(rows.step);
        let names_key = |item: &Item| rows.key_names.iter().flatten().any(|name| *name == item.expr);
        if self.planner.defaults.key_is_optional && shape.kind == Kind::Stream && !items.iter().any(names_key) {
            rows = Rows { step: self.rekey(rows.step, Vec::new())?, key_names: Vec::new() };
        }
        self.fields(rows.step, &items)?;
        let mut columns = Vec::new();
        for (position, field) in self.plan.shape(rows.step).key.iter().enumerate() {
            let name = self.take_key_item(&rows, position, &mut items)?.name;
            columns.push(Column { field: Field::new(name, field.ty.clone()), role: Role::Key });
        }
        if let Some(item) = items.iter().find(|item| SYSTEM_COLUMNS.contains(&item.name.as_str())) {
            let error = Error::at(item.expr.span, format!("{} is a reserved column name", item.name));
            return Err(error.hint("give it an alias with AS"));
        }
        if items.is_empty() {
            let error = Error::at(self.query.span, "the SELECT list has only key columns, and needs a value column");
            return Err(error.hint("AS_VALUE(key) copies a key column into the value"));
        }
        let projected = self.project(rows.step, items)?;
        let values = self.plan.shape(projected).columns.iter();
        columns.extend(values.map(|field| Column { field: field.clone(), role: Role::Value }));
        Ok(Persistent { plan: self.plan, columns })
    }

    /// Removes the item that names one column of the key.
    fn take_key_item(&self, rows: &Rows, key_position: usize, items: &mut Vec<Item>) -> Result<Item> {
        let candidates = &rows.key_names[key_position];
        let Some(position) = candidates.iter().find_map(|expr| items.iter().position(|item| item.expr == *expr)) else {
            let written: Vec<String> =
                candidates.iter().filter_map(column_name).map(|name| self.as_written(name)).collect();
            let key = if written.is_empty() { candidates[0].to_string() } else { written.join(" or ") };
            return Err(Error::at(self.query.span, format!("the SELECT list must include the result's key: {key}")));
        };
        let item = items.remove(position);
        match items.iter().find(|other| other.expr == item.expr) {
            Some(other) => Err(Error::at(
                other.expr.span,
                format!("the key column {} is selected again as {}", item.name, other.name),
            )
            .hint("AS_VALUE(key) copies a key column into the value")),
            None => Ok(item),
        }
    }

    fn as_written(&self, planned: &str) -> String {
        let relations = self.scope.relations.iter().filter(|_| self.scope.is_join());
        let mut columns = relations.flat_map(|r| r.planned.iter().zip(&r.declared).map(move |pair| (&r.alias, pair)));
        let found = columns.find(|(_, (field, _))| field.name == planned);
        found.map_or(planned.to_owned(), |(alias, (_, declared))| format!("{alias}.{}", declared.name))
    }

    pub(super) fn for_client(mut self) -> Result<QueryPlan> {
        let (rows, items) = self.up_to_projection()?;
        let key_part = |item: &Item| match column_name(&item.expr) {
            Some(WINDOWSTART) => Some(KeyPart::WindowStart),
            Some(WINDOWEND) => Some(KeyPart::WindowEnd),
            _ => rows.key_names.iter().position(|names| names.contains(&item.expr)).map(KeyPart::Column),
        };
        let from_key = items.iter().map(key_part).collect();
        let projected = self.project(rows.step, items)?;
        self.plan.then(projected, Operation::Deliver { from_key }, |_| {});
        Ok(self.plan)
    }

    fn project(&mut self, input: StepId, items: Vec<Item>) -> Result<StepId> {
        let columns = self.fields(input, &items)?;
        let expressions = items.into_iter().map(|item| item.expr).collect();
        Ok(self.plan.then(input, Operation::Project { expressions }, |shape| shape.columns = columns))
    }

    fn fields(&self, input: StepId, items: &[Item]) -> Result<Vec<Field>> {
        let mut fields: Vec<Field> = Vec::new();
        for Item { name, expr } in items {
            if fields.iter().any(|field| field.name == *name) {
                let error = Error::at(expr.span, format!("the result has two columns named {name}"));
                return Err(error.hint("rename one with AS"));
            }
            fields.push(Field::new(name, type_of(expr, &self.plan.shape(input).columns)?));
        }
        Ok(fields)
    }
}
