//! `ALL_CHANGES(table)`. Like a subquery, it gives a source that no catalog holds.

use freshet_sql::{Error, Expr, Ident, Query, Relation, RelationKind, Result};
use freshet_types::{Field, SqlType};

use super::subquery::{Subquery, unstored_source};
use super::{Context, Select, Spread, join};
use crate::{Column, Kind, Operation, Role, Start};

impl Context<'_> {
    pub(super) fn all_changes(&self, name: &Ident) -> Result<Subquery> {
        let table = Relation { name: name.clone(), alias: None, columns: Vec::new(), kind: RelationKind::Named };
        let query = Query::new(Vec::new(), table, name.span);
        // Only the whole table tells an insert from an update.
        let mut select =
            Select::new(Context { is_nested: true, start: Some(Start::Earliest), ..self.clone() }, &query)?;
        let (rows, source) = (join::join_all(&mut select)?, select.scope.relations[0].source.clone());
        if source.kind == Kind::Stream {
            return Err(Error::at(name.span, format!("ALL_CHANGES needs a table, and {} is a stream", name.name)));
        }
        let (key, mut values) = (source.key_fields(), source.value_fields());
        let added =
            [Field::new("ROWCHANGE", SqlType::String), Field::new("ROWBEFORE", SqlType::Struct(values.clone()))];
        if let Some(taken) = key.iter().chain(&values).find(|field| added.iter().any(|new| new.name == field.name)) {
            let message = format!("ALL_CHANGES adds a column {}, and {} has one", taken.name, name.name);
            return Err(Error::at(name.span, message).hint("rename it in a WITH query"));
        }
        let (plan, expressions) = (&mut select.plan, values.iter().map(|field| Expr::column(&field.name)).collect());
        let step = plan.then(rows.step, Operation::Project { expressions }, |shape| shape.columns = values.clone());
        let step = plan.materialize(step);
        values.extend(added);
        plan.then(step, Operation::AllChanges, |shape| (shape.kind, shape.columns) = (Kind::Stream, values.clone()));
        let of_role =
            |fields: Vec<_>, role: Role| fields.into_iter().map(move |field| Column { field, role: role.clone() });
        let columns = of_role(key, Role::Key).chain(of_role(values, Role::Value)).collect();
        Ok(Subquery {
            plan: select.plan,
            source: unstored_source(&name.name, Kind::Stream, columns, source.window),
            is_together: rows.spread == Spread::ByKey,
        })
    }
}
