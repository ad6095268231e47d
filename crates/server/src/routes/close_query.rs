//! `POST /close-query`: ends a push query.

use axum::extract::State;
use freshet_session::Role;
use serde::Deserialize;

use crate::app::App;
use crate::auth::Login;
use crate::error::ApiError;
use crate::request::{WholeBody, parse_json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Body {
    query_id: String,
}

pub(super) async fn post(
    State(app): State<App>,
    Login { caller, .. }: Login,
    WholeBody(body): WholeBody,
) -> Result<(), ApiError> {
    let Body { query_id } = parse_json(&body, r#"{"queryId": "transient_CLICKS_1"}"#)?;
    if app.open_queries.is_another_callers(&query_id, &caller) {
        caller.must_be(Role::Admin, "closing another user's query")?;
    }
    app.blocking(move |engine| match engine.close_query(&query_id) {
        true => Ok(()),
        false => Err(ApiError::bad_request(format!("this server runs no push query with the id {query_id}"))),
    })
    .await
}
