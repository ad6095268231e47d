//! Functions.

use freshet_expr::{FunctionInfo, FunctionKind, Parameter, Signature};
use serde_json::{Value, json};

use super::list;

fn kind(function: &FunctionInfo) -> &'static str {
    match function.kind {
        FunctionKind::Scalar => "SCALAR",
        FunctionKind::Aggregate => "AGGREGATE",
        FunctionKind::Table => "TABLE",
    }
}

pub(super) fn summary(function: &FunctionInfo) -> Value {
    json!({"name": function.name, "type": kind(function), "category": function.category})
}

pub(super) fn description(function: &FunctionInfo) -> Value {
    json!({
        "name": function.name,
        "description": function.description,
        "author": "Freshet",
        "version": "",
        "path": "internal",
        "functions": list(&function.signatures, variation),
        "type": kind(function),
    })
}

fn variation(signature: &Signature) -> Value {
    let argument = |one: &Parameter| json!({"name": one.name, "type": one.ty.to_string(), "description": "", "isVariadic": one.is_variadic});
    json!({"arguments": list(&signature.parameters, argument), "returnType": signature.result.to_string(), "description": ""})
}
