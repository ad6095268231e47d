//! What a compound pull reads: streams and tables, supplied rows, and other queries.

use std::collections::HashSet;
use std::sync::Arc;

use freshet_expr::{FunctionKind, common_type, compile, compile_table_function};
use freshet_sql::{Error, Expr, Ident, Query, RelationKind, Result, SelectItem};
use freshet_types::{Field, SqlType};

use super::names::{Named, Names, Visibility};
use super::select::Selected;
use super::{Builder, PullRules, PullStep, Scan, ScanOf, SuppliedTable, With, access, rewrite, scan};
use crate::query_plan::column_name;
use crate::select::window::closed_field;
use crate::select::{all_of, is_call_of};
use crate::statement::row_literal;
use crate::*;

/// Beyond this many keys, telling whether a change is wanted costs more than keeping it.
const MAX_KEYS_TO_REBUILD: usize = 64;

/// What becomes a [`Scan`], once the whole plan shows which columns are used.
pub(super) enum Input {
    Supplied(Arc<SuppliedTable>),
    Source(Box<Read>),
}

pub(super) struct Read {
    pub source: Arc<Source>,
    /// As it is written.
    relation: freshet_sql::Relation,
    /// The plan's columns, and the source's name for each.
    pub fields: Vec<Field>,
    pub declared: Vec<String>,
    pub filters: Vec<Expr>,
}

/// A relation in `FROM`, before it is joined.
pub(super) enum Leaf {
    Step(StepId),
    /// It has no step yet, since its scan may still get a filter, or become a look-up.
    Source(Box<Read>),
    /// The call of a table function, and its column.
    Unnest(Expr, Field),
}

impl Builder<'_> {
    /// Adds the relation's columns to `names`. `earlier` are those of the relations before it.
    pub(super) fn relation(
        &mut self,
        relation: &freshet_sql::Relation,
        with: With,
        names: &mut Names,
        earlier: &[Field],
    ) -> Result<Leaf> {
        let (name, alias) = (&relation.name, relation.alias.as_ref().unwrap_or(&relation.name));
        if names.own().any(|named| named.relation == alias.name) {
            let error = Error::at(alias.span, format!("{} stands twice in this join", alias.name));
            return Err(error.hint("give each side its own alias"));
        }
        let of_query = |selected: Selected| {
            (
                Leaf::Step(selected.step),
                selected.columns.into_iter().map(|column| (column.name, column.field)).collect(),
            )
        };
        let (leaf, columns): (Leaf, Vec<(String, Field)>) = match &relation.kind {
            RelationKind::Subquery(queries) => of_query(self.union(queries, with)?),
            RelationKind::Match(clause) => of_query(self.matches(clause, with)?),
            RelationKind::Nothing => (Leaf::Step(self.one_row()), Vec::new()),
            RelationKind::Values(rows) => self.supply(Arc::new(values(self.planner, rows, name)?), "VALUES"),
            RelationKind::Unnest(array) => {
                let array = names.resolve(self.planner, array)?;
                let call =
                    if is_call_of(&array, FunctionKind::Table) { array } else { Expr::call("EXPLODE", vec![array]) };
                let field = self.new_column(&alias.name, compile_table_function(&call, earlier)?.ty().clone());
                (Leaf::Unnest(call, field.clone()), vec![(alias.name.clone(), field)])
            }
            RelationKind::Changes | RelationKind::AllChanges => {
                return Err(Error::at(name.span, "a pull query cannot read CHANGES")
                    .hint("add EMIT CHANGES to make it a push query"));
            }
            RelationKind::Named => match with.iter().rposition(|named| named.name.name == name.name) {
                Some(position) => of_query(self.query(&with[position].query, &with[..position], None)?),
                None => match ((self.supplied)(&name.name), self.planner.catalog.find_view(&name.name)) {
                    (Some(table), _) => self.supply(table, &name.name),
                    (None, Some(view)) => of_query(view.plan(name.span, |query| {
                        super::check_all_clauses(query).and_then(|()| self.query(query, &[], None))
                    })?),
                    (None, None) => self.source(relation)?,
                },
            },
        };
        let mut new_names = relation.columns.iter();
        for (name, field) in columns {
            let is_listed = !matches!(&leaf, Leaf::Source(read) if read.is_unlisted(&name));
            let name = is_listed.then(|| new_names.next()).flatten().map_or(name, |new| new.name.clone());
            let (value, visibility) =
                (Expr::column(field.name), if is_listed { Visibility::Listed } else { Visibility::Unlisted });
            names.all.push(Named { relation: alias.name.clone(), name, value, visibility, depth: names.depth });
        }
        match new_names.next() {
            Some(excess) => {
                Err(Error::at(excess.span, format!("{} has no column left to be named {}", alias.name, excess.name)))
            }
            None => Ok(leaf),
        }
    }

    pub(super) fn one_row(&mut self) -> StepId {
        self.scan_step(
            Input::Supplied(Arc::new(SuppliedTable { columns: Vec::new(), rows: vec![Vec::new()] })),
            "one row",
            Vec::new(),
        )
    }

    fn supply(&mut self, table: Arc<SuppliedTable>, description: &str) -> (Leaf, Vec<(String, Field)>) {
        let columns = Vec::from_iter(
            table.columns.iter().map(|column| (column.name.clone(), self.new_column(&column.name, column.ty.clone()))),
        );
        let fields = columns.iter().map(|(_, field)| field.clone()).collect();
        (Leaf::Step(self.scan_step(Input::Supplied(table), description, fields)), columns)
    }

    fn source(&mut self, relation: &freshet_sql::Relation) -> Result<(Leaf, Vec<(String, Field)>)> {
        let source = self.planner.catalog.source(&relation.name)?.clone();
        let system = &source.row_fields()[..source.system_column_count()];
        let others = source.columns.iter().filter(|column| column.role != Role::Key).map(|column| column.field.clone());
        let others = Vec::from_iter(others.chain(closed_field(self.planner, &source)));
        let all = [&source.key_fields(), &system[3..], &others, &system[..1]].concat();
        let fields = Vec::from_iter(all.iter().map(|field| self.new_column(&field.name, field.ty.clone())));
        let declared = Vec::from_iter(all.into_iter().map(|field| field.name));
        let columns = declared.iter().cloned().zip(fields.clone()).collect();
        let relation = freshet_sql::Relation { alias: None, columns: Vec::new(), ..relation.clone() };
        Ok((Leaf::Source(Box::new(Read { source, relation, fields, declared, filters: Vec::new() })), columns))
    }

    /// The rows of a source that pass its filters.
    pub(super) fn read(&mut self, mut read: Box<Read>) -> Result<StepId> {
        let fields = read.fields.clone();
        if !scan::must_be_rebuilt(self.planner, &read.source) {
            return Ok(self.scan_step(Input::Source(read), "", fields));
        }
        // A change that fails the filter must still replace the row before it.
        let condition = all_of(std::mem::take(&mut read.filters));
        let lookups = access::lookups(self.planner, condition.as_ref(), &fields[..read.source.key_fields().len()])?;
        let keys = if lookups.len() > MAX_KEYS_TO_REBUILD {
            vec![Keys::all()]
        } else {
            lookups.into_iter().map(|lookup| lookup.keys).collect()
        };
        let changes = self.scan_step(Input::Source(read), "", fields);
        let rows = self.then(changes, PullStep::Latest { keys });
        self.filter(rows, condition, "WHERE")
    }

    pub(super) fn add_input(&mut self, input: Input, description: &str) -> ScanOf {
        let source = if let Input::Source(read) = &input { Some(read.source.clone()) } else { None };
        self.inputs.push(input);
        ScanOf { number: self.inputs.len() - 1, source, description: description.to_owned() }
    }

    fn scan_step(&mut self, input: Input, description: &str, fields: Vec<Field>) -> StepId {
        let scan = self.add_input(input, description);
        self.push(&[], Operation::Pull(PullStep::Scan(scan)), fields)
    }

    /// Plans each input of the finished plan.
    pub(super) fn scans(&mut self, rules: PullRules) -> Result<Vec<Scan>> {
        let expressions = self.plan.steps.iter().flat_map(|step| step.operation.expressions());
        let used: HashSet<&str> = expressions.flat_map(Expr::descendants).filter_map(column_name).collect();
        let scan = |input| match input {
            Input::Supplied(table) => Ok(Scan::Supplied(table)),
            Input::Source(read) => read.into_scan(self.planner, &used, rules),
        };
        let scans = std::mem::take(&mut self.inputs).into_iter().map(scan).collect::<Result<Vec<_>>>()?;
        for step in &mut self.plan.steps {
            if let Operation::Pull(PullStep::Scan(scan) | PullStep::Join { look_up: Some(scan), .. }) =
                &mut step.operation
                && let Scan::Source { text, .. } = &scans[scan.number]
            {
                scan.description.clone_from(text);
            }
        }
        Ok(scans)
    }
}

impl Read {
    /// Whether `*` leaves the column out.
    fn is_unlisted(&self, name: &str) -> bool {
        [ROWTIME, WINDOWCLOSED].contains(&name) && self.source.columns.iter().all(|column| column.field.name != name)
    }

    fn into_scan(self, planner: &Planner, used: &HashSet<&str>, rules: PullRules) -> Result<Scan> {
        let mut select = Vec::new();
        let columns = self.fields.iter().zip(&self.declared).map(|(field, name)| {
            // A query must select something, and every row has a time.
            (used.contains(field.name.as_str()) || (name == ROWTIME && select.is_empty())).then(|| {
                select.push(SelectItem::Expr { expr: Expr::column(name), alias: None });
                select.len() - 1
            })
        });
        let (columns, mut filter) = (columns.collect(), all_of(self.filters));
        let declared = |planned: &str| {
            self.fields.iter().position(|field| field.name == planned).map(|at| Expr::column(&self.declared[at]))
        };
        filter
            .iter_mut()
            .try_for_each(|filter| rewrite(filter, &mut |part| Ok(column_name(part).and_then(declared))))?;
        let span = self.relation.name.span;
        let query = Query { filter, ..Query::new(select, self.relation, span) };
        Ok(Scan::Source { pull: scan::plan(planner, &query, rules)?, text: query.to_string(), columns })
    }
}

/// The type that holds values of all these, of which `None` is an untyped NULL.
pub(super) fn type_for_all<'t>(
    types: impl Iterator<Item = Option<&'t SqlType>>,
) -> std::result::Result<SqlType, String> {
    let mut types = types.flatten();
    let first = types.next().unwrap_or(&SqlType::String).clone();
    types.try_fold(first, |common, ty| {
        common_type(&common, ty).ok_or_else(|| format!("has the types {common} and {ty}"))
    })
}

fn values(planner: &Planner, rows: &[Vec<Expr>], name: &Ident) -> Result<SuppliedTable> {
    let width = rows[0].len();
    if width == 0 || rows.iter().any(|row| row.len() != width) {
        return Err(Error::at(name.span, "the rows of VALUES need the same number of values, and at least one"));
    }
    let column = |position: usize| {
        let compiled = rows
            .iter()
            .map(|row| compile(&Names::default().resolve(planner, &row[position])?, &[]))
            .collect::<Result<Vec<_>>>()?;
        let (name, span) = (format!("COLUMN{}", position + 1), rows[0][position].span);
        let ty = type_for_all(compiled.iter().map(|value| value.ty()))
            .map_err(|problem| Error::at(span, format!("{name} of VALUES {problem}")))?;
        Ok(Field::new(name, ty))
    };
    let columns = (0..width).map(column).collect::<Result<Vec<_>>>()?;
    let constant =
        |(value, column): (&Expr, &Field)| row_literal::constant(planner, &value.clone().cast(&column.ty), &column.ty);
    let rows = rows.iter().map(|row| row.iter().zip(&columns).map(constant).collect()).collect::<Result<_>>()?;
    Ok(SuppliedTable { columns, rows })
}
