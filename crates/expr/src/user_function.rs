//! What `CREATE FUNCTION` defines. The command topic stores these types: add, never rename.

use std::sync::{Arc, OnceLock};

use freshet_sql::{Callee, Error, Expr, ExprKind, FunctionKind, Result};
use freshet_types::{Field, SqlType};
use freshet_wasm::{Limits, PackedModule, Program};
use serde::{Deserialize, Serialize};

use crate::EvalError;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserFunction {
    pub name: String,
    pub kind: FunctionKind,
    pub parameters: Vec<Field>,
    /// For a table function, the type of each row.
    pub result: SqlType,
    pub body: UserBody,
    /// With no module's bytes in it.
    pub statement: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum UserBody {
    Sql(Expr),
    Wasm(WasmBody),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WasmBody {
    pub module: PackedModule,
    export: String,
    limits: Limits,
    /// An aggregate that can take a row back.
    pub(crate) retracts: bool,
    #[serde(skip)]
    loaded: Loaded,
}

/// Filled by the first query that needs it, and shared by all.
#[derive(Clone, Default)]
struct Loaded(OnceLock<freshet_wasm::Result<Arc<Program>>>);

impl PartialEq for Loaded {
    fn eq(&self, _: &Loaded) -> bool {
        true
    }
}

impl std::fmt::Debug for Loaded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl WasmBody {
    /// Fails unless the module has this function, with these types.
    pub fn new(
        module: PackedModule,
        export: &str,
        limits: Limits,
        kind: FunctionKind,
        parameters: &[Field],
        result: &SqlType,
    ) -> Result<WasmBody> {
        let types = types_of(parameters);
        let retracts = Program::new(&module, export, limits).and_then(|program| match kind {
            FunctionKind::Scalar => program.check_scalar(&types, result).map(|()| false),
            FunctionKind::Table => program.check_table(&types, result).map(|()| false),
            FunctionKind::Aggregate => program.check_aggregate(&types, result),
        });
        let retracts = retracts.map_err(Error::new)?;
        Ok(WasmBody { module, export: export.to_owned(), limits, retracts, loaded: Loaded::default() })
    }
}

/// A WASM function, ready to be called.
pub(crate) struct Guest {
    name: String,
    pub program: Arc<Program>,
    pub parameters: Vec<SqlType>,
    pub result: SqlType,
}

impl Guest {
    pub fn new(function: &UserFunction, body: &WasmBody) -> Result<Guest> {
        let loaded = body.loaded.0.get_or_init(|| Program::new(&body.module, &body.export, body.limits).map(Arc::new));
        let (name, result) = (function.name.clone(), function.result.clone());
        Ok(Guest {
            program: loaded.clone().map_err(|cause| Error::new(format!("{name}: {cause}")))?,
            parameters: types_of(&function.parameters),
            result: if function.kind == FunctionKind::Table { SqlType::array(result) } else { result },
            name,
        })
    }

    #[cold]
    pub fn failure(&self, cause: String) -> EvalError {
        EvalError::of_one_row(format!("{}: {cause}", self.name))
    }
}

pub fn calls_user_function(expr: &Expr) -> bool {
    expr.descendants()
        .any(|part| matches!(&part.kind, ExprKind::Call { name, .. } if UserFunction::linked_to(name).is_some()))
}

fn types_of(parameters: &[Field]) -> Vec<SqlType> {
    parameters.iter().map(|parameter| parameter.ty.clone()).collect()
}

impl UserFunction {
    pub(crate) fn linked_to(callee: &Callee) -> Option<&UserFunction> {
        callee.definition.as_deref()?.downcast_ref()
    }

    /// The user's functions that `expr` calls itself, with repeats.
    pub fn called_by(expr: &Expr) -> impl Iterator<Item = &UserFunction> {
        expr.descendants().filter_map(|expr| match &expr.kind {
            ExprKind::Call { name, .. } | ExprKind::Over { name, .. } => UserFunction::linked_to(name),
            _ => None,
        })
    }

    pub fn sql_body(&self) -> Option<&Expr> {
        if let UserBody::Sql(body) = &self.body { Some(body) } else { None }
    }
}

/// Of a user's function that is linked, or a built-in one.
pub fn function_kind(callee: &Callee) -> Option<FunctionKind> {
    UserFunction::linked_to(callee).map(|user| user.kind).or_else(|| Some(crate::function(&callee.name)?.kind))
}
