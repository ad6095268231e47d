//! The ids by which clients know commands.

use freshet_plan::Kind;
use freshet_sql::{Ident, QueryAction, QueryTarget, SourceKind, Statement};

/// As ksqlDB forms them: ``stream/`CLICKS`/create``. `None` for a statement that is no command.
pub(crate) fn command_id(statement: &Statement) -> Option<String> {
    let of_source =
        |kind: SourceKind, name: &Ident, action: &str| format!("{}/`{}`/{action}", Kind::from(kind).noun(), name.name);
    let of_query = |verb: &str, target: &QueryTarget| match target {
        QueryTarget::All => format!("{verb}/ALL/execute"),
        QueryTarget::Id(id) => format!("{verb}/{}/execute", id.name),
    };
    Some(match statement {
        Statement::CreateSource(create) => of_source(create.kind, &create.name, "create"),
        Statement::CreateAs(create) => of_source(create.kind, &create.name, "create"),
        Statement::InsertSelect(insert) => of_source(SourceKind::Stream, &insert.target, "create"),
        Statement::InsertBranches(insert) => of_source(SourceKind::Stream, &insert.branches[0].1, "create"),
        Statement::Alter { kind, name, .. } => of_source(*kind, name, "alter"),
        Statement::Drop(drop) => of_source(drop.kind, &drop.name, "drop"),
        Statement::CreateView { name, .. } => format!("view/`{}`/create", name.name),
        Statement::DropView { name, .. } => format!("view/`{}`/drop", name.name),
        Statement::CreateType { name, .. } => format!("type/{}/create", name.name),
        Statement::DropType { name, .. } => format!("type/{}/drop", name.name),
        Statement::CreateFunction(create) => format!("function/{}/create", create.name.name),
        Statement::DropFunction { name, .. } => format!("function/{}/drop", name.name),
        Statement::CreateConnector(create) => format!("connector/{}/create", create.name.name),
        Statement::DropConnector { name, .. } => format!("connector/{}/drop", name.name),
        Statement::Pause(target) => of_query("pause", target),
        Statement::Resume(target) => of_query("resume", target),
        Statement::AlterQuery(id, QueryAction::Skip) => of_query("skip", &QueryTarget::Id(id.clone())),
        Statement::AlterQuery(id, _) => of_query("alter", &QueryTarget::Id(id.clone())),
        Statement::Terminate(target) => of_query("terminate", target),
        _ => return None,
    })
}
