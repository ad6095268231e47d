//! The `WINDOW` clause.

use freshet_sql::{Error, Result, WindowClause, WindowKind};
use freshet_types::limits::HOPPING_WINDOWS;
use freshet_types::{Field, Millis, SqlType};

use super::{Purpose, Select};
use crate::*;

pub(crate) const KEPT_WHEN_CLOSED: Millis = Millis::DAY;

pub(super) fn emit(select: &Select) -> Emit {
    if select.query.emit == Some(freshet_sql::Emit::Final) { Emit::Final } else { Emit::Changes }
}

pub(super) fn check_can_be_windowed(select: &Select, input: &Shape) -> Result<()> {
    let Some(clause) = select.query.window.as_ref().filter(|_| input.kind == Kind::Table) else { return Ok(()) };
    match clause.kind {
        _ if input.window.is_none() => {
            Err(Error::at(clause.span, "a WINDOW needs a stream or a windowed table, and this is neither")
                .hint("CHANGES(table) is a stream"))
        }
        WindowKind::Session { .. } | WindowKind::Sliding { .. } => {
            Err(Error::at(clause.span, "a windowed table can be regrouped only into TUMBLING or HOPPING windows"))
        }
        _ => Ok(()),
    }
}

pub(super) fn windowing(select: &Select) -> Result<Option<Windowing>> {
    select.query.window.as_ref().map(|clause| of_clause(clause, emit(select))).transpose()
}

/// What is added to the retention of a table whose windows would otherwise be gone just when they are emitted.
pub(super) fn kept_when_closed(select: &Select) -> Millis {
    let can_be_pulled = select.context.purpose == Purpose::Persistent && !select.context.is_nested;
    let has_default = select.query.window.as_ref().is_some_and(|clause| clause.retention.is_none());
    if can_be_pulled && has_default && emit(select) == Emit::Final { KEPT_WHEN_CLOSED } else { Millis(0) }
}

/// The column that follows the row of `source` in a pull query, if it has one.
pub(crate) fn closed_field(planner: &Planner, source: &Source) -> Option<Field> {
    let is_held = source.kind == Kind::Table && planner.catalog.creator_of(&source.name).is_some();
    let is_free = source.columns.iter().all(|column| column.field.name != WINDOWCLOSED);
    (source.window.is_some() && is_held && is_free).then(|| Field::new(WINDOWCLOSED, SqlType::Boolean))
}

pub(crate) fn of_clause(clause: &WindowClause, emit: Emit) -> Result<Windowing> {
    let refuse = |message: &str| Err(Error::at(clause.span, message));
    let shape = match clause.kind {
        WindowKind::Tumbling { size } => WindowShape::Hopping { size, advance: size },
        WindowKind::Hopping { size, advance } => WindowShape::Hopping { size, advance },
        WindowKind::Session { gap } => WindowShape::Session { gap },
        WindowKind::Sliding { size } => WindowShape::Sliding { size },
        WindowKind::Calendar { count, unit, ref zone } => {
            WindowShape::Calendar(Calendar::new(count, unit, zone).map_err(|cause| Error::at(clause.span, cause))?)
        }
    };
    let length = shape.length();
    let most_windows = HOPPING_WINDOWS.get() as i64;
    match shape {
        _ if length.0 <= 0 => return refuse("a window's length must be above zero"),
        WindowShape::Hopping { size, advance } if advance.0 <= 0 || advance > size => {
            return refuse("ADVANCE BY must be above zero and at most the window's SIZE");
        }
        WindowShape::Hopping { size, advance } if (size.0 - 1) / advance.0 >= most_windows => {
            return refuse(&format!("each record would be in more than {most_windows} windows {HOPPING_WINDOWS}"));
        }
        _ => {}
    }

    // ksqlDB's defaults: a window stays open for a day from its start, but EMIT FINAL does not wait.
    let default_grace = if emit == Emit::Final { Millis(0) } else { Millis((Millis::DAY.0 - length.0).max(0)) };
    let grace = match (clause.grace, clause.retention) {
        (Some(grace), _) => grace,
        (None, Some(retention)) => default_grace.min(Millis((retention.0 - length.0).max(0))),
        (None, None) => default_grace,
    };
    let retention = clause.retention.unwrap_or(length + grace);
    // Users count a calendar's days as 24 hours, and its months as no more than the shortest.
    let (retention, least) = match shape {
        WindowShape::Calendar(_) => (retention.max(length + grace), grace),
        _ => (retention, length + grace),
    };
    if clause.retention.is_some_and(|written| written < least) {
        return refuse("RETENTION must be at least the window's length and its grace period together");
    }
    Ok(Windowing { shape, grace, retention, emit })
}

/// Makes `shape` that of rows in the query's windows, or in none.
pub(super) fn apply_window(select: &Select, window: Option<Windowing>, shape: &mut Shape) {
    let Some((window, clause)) = window.zip(select.query.window.as_ref()) else {
        return (shape.window, shape.open_for) = (None, None);
    };
    shape.open_for = (clause.grace.is_some() || emit(select) == Emit::Final).then(|| window.open_for());
    shape.window = Some(match (window.shape, &clause.kind) {
        (_, &WindowKind::Tumbling { size }) => WindowType::Tumbling { size },
        (WindowShape::Hopping { size, .. } | WindowShape::Sliding { size }, _) => WindowType::Hopping { size },
        (WindowShape::Calendar(calendar), _) => WindowType::Calendar(calendar),
        (WindowShape::Session { .. }, _) => WindowType::Session,
    });
}

pub(super) fn bound_fields() -> [Field; 2] {
    [WINDOWSTART, WINDOWEND].map(|name| Field::new(name, SqlType::BigInt))
}
