//! Queries that another one reads: subqueries, `WITH` and `UNION ALL`. Each gets a source that no catalog holds.

use std::rc::Rc;
use std::sync::Arc;

use freshet_formats::{Encoding, Format};
use freshet_sql::{Error, Expr, ExprKind, Ident, NamedQuery, Query, Result};
use freshet_types::Field;

use super::projection::{GeneratedNames, Item};
use super::{Context, Rows, Select, Spread, check_size, output};
use crate::query_plan::column_name;
use crate::*;

pub(super) struct Subquery {
    /// It ends in the value columns of `source`.
    pub plan: QueryPlan,
    pub source: Arc<Source>,
    /// The rows of one key are on one partition.
    pub is_together: bool,
}

/// One `SELECT` of a subquery, all but its projection.
struct Branch<'a> {
    select: Select<'a>,
    rows: Rows,
    items: Vec<Item>,
}

impl Subquery {
    /// Its changes, as the stream `source`.
    pub fn changes(&self, source: Arc<Source>) -> Subquery {
        let mut plan = self.plan.clone();
        plan.then(plan.steps.len() - 1, Operation::Changes, |shape| shape.kind = Kind::Stream);
        Subquery { plan, source, is_together: self.is_together }
    }

    /// The source that it reads, if each row keeps the key and the partition that it has there.
    pub fn source_in_place(&self) -> Option<&Source> {
        use Operation::*;
        let (Step { operation: Read { source, .. }, .. }, rest) = self.plan.steps.split_first()? else { return None };
        let keeps_place = |step: &Step| {
            matches!(step.operation, Changes | Subquery | Materialize { .. } | Filter { .. } | Project { .. })
        };
        rest.iter().all(keeps_place).then_some(source)
    }
}

impl Context<'_> {
    /// Each of `queries` can read those before it.
    pub(super) fn name_queries(&mut self, queries: &[NamedQuery]) -> Result<()> {
        for (position, NamedQuery { name, query }) in queries.iter().enumerate() {
            if queries[..position].iter().any(|earlier| earlier.name.name == name.name) {
                return Err(Error::at(name.span, format!("WITH names two queries {}", name.name)));
            }
            self.named.push(Rc::new(self.subquery(name, std::slice::from_ref(query))?));
        }
        Ok(())
    }

    /// A view does not see what `WITH` has named around it.
    pub(super) fn view(&self, name: &Ident) -> Result<Option<Subquery>> {
        let plan =
            |query: &Query| Context { named: Vec::new(), ..self.clone() }.subquery(name, std::slice::from_ref(query));
        self.planner.catalog.find_view(&name.name).map(|view| view.plan(name.span, plan)).transpose()
    }

    pub(super) fn subquery(&self, name: &Ident, queries: &[Query]) -> Result<Subquery> {
        let (context, mut branches) = (Context { is_nested: true, ..self.clone() }, Vec::new());
        for query in queries {
            branches.push(Branch::new(Select::new(context.clone(), query)?)?);
            check_size(branches.iter().map(|branch| branch.select.plan.steps.len()).sum(), query.span)?;
        }
        if branches.len() > 1 {
            match_columns(&mut branches)?;
        }
        let key_of = |branch: &Branch| branch.key_items().map(|positions| (positions, branch.shape().window));
        let key =
            key_of(&branches[0]).filter(|first| branches.iter().all(|branch| key_of(branch).as_ref() == Some(first)));
        let mut is_together = key.is_some() && branches[0].rows.spread == Spread::ByKey;

        let (mut plan, mut ends, mut columns) = (QueryPlan::default(), Vec::new(), None);
        let mut can_stay = true;
        for branch in branches {
            let (steps, branch_columns) = branch.finish(key.as_ref().map(|(positions, _)| &positions[..]))?;
            // A stage must not come to read its own repartition topic, through a topic that two branches share.
            let moves = |step: &Step| step.inputs.len() > 1 || matches!(step.operation, Operation::Repartition { .. });
            can_stay &= !steps.steps.iter().any(moves);
            ends.push(plan.splice(&steps));
            columns.get_or_insert(branch_columns);
        }
        if ends.len() > 1 {
            let partitions = ends.iter().map(|&end| plan.shape(end).partitions).max().unwrap_or(1);
            can_stay &= ends.iter().all(|&end| plan.shape(end).partitions == partitions);
            for end in ends.iter_mut().filter(|_| !can_stay) {
                let repartition = Operation::Repartition { placement: Placement::Internal };
                *end = plan.then(*end, repartition, |shape| shape.partitions = partitions);
            }
            plan.push(&ends, Operation::Union, plan.shape(ends[0]).clone());
            is_together = key.is_some() && !can_stay;
        }
        let Shape { kind, window, .. } = plan.result().output;
        Ok(Subquery {
            plan,
            source: unstored_source(&name.name, kind, columns.unwrap_or_default(), window),
            is_together,
        })
    }
}

/// For rows that are in no topic.
pub(super) fn unstored_source(name: &str, kind: Kind, columns: Vec<Column>, window: Option<WindowType>) -> Arc<Source> {
    Arc::new(Source {
        name: name.to_owned(),
        kind,
        columns,
        topic: String::new(),
        key_encoding: Encoding::new(Format::None),
        value_encoding: Encoding::new(Format::None),
        window,
        timestamp: None,
        max_ahead: None,
        dead_letter_topic: None,
        origin: Origin::Derived,
        statement: String::new(),
    })
}

impl<'a> Branch<'a> {
    /// A table cannot do without its key, so that is selected for it.
    fn new(mut select: Select<'a>) -> Result<Branch<'a>> {
        let (rows, mut outputs) = select.up_to_projection(&[])?;
        outputs.add_implied();
        let mut items = outputs.items;
        for names in rows.key_names.iter().filter(|_| select.plan.shape(rows.step).kind == Kind::Table) {
            if items.iter().all(|item| !names.contains(&item.expr)) {
                let name = GeneratedNames::beside(&items).unique(column_name(&names[0]).unwrap_or("ROWKEY"));
                items.push(Item { name, expr: names[0].clone() });
            }
        }
        Ok(Branch { select, rows, items })
    }

    fn shape(&self) -> &Shape {
        self.select.plan.shape(self.rows.step)
    }

    /// For each key column, the item that selects it, if each has one.
    fn key_items(&self) -> Option<Vec<usize>> {
        let position =
            |names: &Vec<Expr>| names.iter().find_map(|name| self.items.iter().position(|item| item.expr == *name));
        self.rows.key_names.iter().map(position).collect()
    }

    /// With no `key_items`, the rows lose their key.
    fn finish(mut self, key_items: Option<&[usize]>) -> Result<(QueryPlan, Vec<Column>)> {
        let fields = output::fields(&self.select, self.rows.step, &self.items)?;
        if key_items.is_none() {
            self.rows.step = self.select.rekey(self.rows.step, Vec::new())?;
        }
        let key_items = key_items.unwrap_or_default();
        let column = |field: &Field, role| Column { field: field.clone(), role };
        let mut columns: Vec<Column> = key_items.iter().map(|&position| column(&fields[position], Role::Key)).collect();
        let (mut values, is_windowed) = (Vec::new(), self.shape().window.is_some());
        for (position, item) in self.items.into_iter().enumerate() {
            let is_key = key_items.contains(&position);
            match item.name.as_str() {
                // Every source has these.
                ROWTIME if !is_key => {}
                WINDOWSTART | WINDOWEND if !is_key && is_windowed => {}
                _ if is_key => item.check_name()?,
                _ => {
                    item.check_name()?;
                    columns.push(column(&fields[position], Role::Value));
                    values.push(item);
                }
            }
        }
        let projected = output::project(&mut self.select, self.rows.step, values)?;
        output::throttle(&mut self.select, projected)?;
        Ok((self.select.plan, columns))
    }
}

/// Gives the items of every branch the first one's names, and at each position a type that all of them fit.
fn match_columns(branches: &mut [Branch]) -> Result<()> {
    let names: Vec<String> = branches[0].items.iter().map(|item| item.name.clone()).collect();
    for branch in branches.iter() {
        let span = branch.select.query.span;
        if branch.shape().kind == Kind::Table {
            return Err(Error::at(span, "UNION ALL needs streams, and this query gives a table")
                .hint("CHANGES(table) is a stream"));
        }
        if branch.items.len() != names.len() {
            let (expected, found) = (names.len(), branch.items.len());
            return Err(Error::at(
                span,
                format!("UNION ALL begins with {expected} columns, and this query has {found}"),
            ));
        }
    }
    for (position, name) in names.into_iter().enumerate() {
        let compile = |branch: &Branch| freshet_expr::compile(&branch.items[position].expr, &branch.shape().columns);
        let types = branches.iter().map(|branch| Ok(compile(branch)?.ty().cloned())).collect::<Result<Vec<_>>>()?;
        let fits = |branch: &Branch, ty| {
            freshet_expr::compile_as(&branch.items[position].expr, &branch.shape().columns, ty).is_ok()
        };
        let Some(common) = types.iter().flatten().find(|ty| branches.iter().all(|branch| fits(branch, ty))) else {
            let listed: Vec<String> =
                types.iter().map(|ty| ty.as_ref().map_or("NULL".into(), ToString::to_string)).collect();
            let span = branches[branches.len() - 1].items[position].expr.span;
            let error =
                Error::at(span, format!("the column {name} of UNION ALL has the types {}", listed.join(" and ")));
            return Err(error.hint("CAST them to one type"));
        };
        for (branch, ty) in branches.iter_mut().zip(&types) {
            let item = &mut branch.items[position];
            item.name.clone_from(&name);
            if ty.as_ref() != Some(common) {
                item.expr.kind = ExprKind::Cast { operand: Box::new(item.expr.clone()), ty: common.into() };
            }
        }
    }
    Ok(())
}
