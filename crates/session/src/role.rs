//! The three roles, and which statements each may run.

use std::fmt;
use std::str::FromStr;

use freshet_sql::{GraphSubject, Statement};

/// Each may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Reader,
    Writer,
    Admin,
}

impl Role {
    pub(crate) fn needed_for(statement: &Statement) -> Role {
        use Statement::*;
        match statement {
            Query(_) | Print(_) | Show(_) | ShowCreate(_) | ExplainQuery(_) => Role::Reader,
            ExplainGraph { subject: GraphSubject::Service | GraphSubject::Query(_), .. } => Role::Reader,
            // Explaining another kind of statement might read a file, or load code.
            Explain(inner) | ExplainGraph { subject: GraphSubject::Statement(inner), .. }
                if matches!(**inner, Query(_) | CreateAs(_) | InsertSelect(_) | InsertBranches(_)) =>
            {
                Role::Reader
            }
            Describe { .. } | DescribeAll { .. } | DescribeFunction(_) => Role::Reader,
            Set { .. } | Unset { .. } | Define { .. } | Undefine { .. } => Role::Reader,
            InsertValues(_) | Delete { .. } => Role::Writer,
            Explain(_) | ExplainGraph { .. } | RunScript { .. } | AlterSystem { .. } => Role::Admin,
            CreateSource(_) | CreateAs(_) | InsertSelect(_) | InsertBranches(_) | Alter { .. } | Drop(_) => Role::Admin,
            CreateType { .. } | DropType { .. } | CreateFunction(_) | DropFunction { .. } => Role::Admin,
            CreateView { .. } | DropView { .. } => Role::Admin,
            CreateConnector(_) | DropConnector { .. } | DescribeConnector(_) => Role::Admin,
            Terminate(_) | Pause(_) | Resume(_) | AlterQuery(..) => Role::Admin,
            AssertTopic(_) | AssertSchema(_) | AssertValues(_) | AssertTombstone(_) | AssertSource { .. } => {
                Role::Admin
            }
        }
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Role, &'static str> {
        match text {
            "reader" => Ok(Role::Reader),
            "writer" => Ok(Role::Writer),
            "admin" => Ok(Role::Admin),
            _ => Err("a role is reader, writer or admin"),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Role::Reader => "reader",
            Role::Writer => "writer",
            Role::Admin => "admin",
        })
    }
}
