//! `GET /freshet/v1/caller`: who the server takes the caller for.

use axum::Json;
use serde_json::{Value, json};

use crate::auth::{Login, NO_SUBJECT};

pub(super) async fn get(Login { caller, .. }: Login) -> Json<Value> {
    let mut body = json!({"name": &*caller.name, "role": caller.role.map(|role| role.to_string())});
    if &*caller.name == NO_SUBJECT {
        body["anonymous"] = true.into();
    }
    Json(body)
}
