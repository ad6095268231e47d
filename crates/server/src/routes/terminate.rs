//! `POST /ksql/terminate`: deletes the service, and stops this server.

use axum::Json;
use axum::extract::State;
use freshet_engine::{CommandStatus, Executed, Reply};
use serde::Deserialize;
use serde_json::Value;

use crate::app::App;
use crate::entities;
use crate::error::ApiError;
use crate::request::{WholeBody, parse_json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
struct Body {
    delete_topic_list: Option<Vec<String>>,
}

pub(super) async fn post(State(app): State<App>, WholeBody(body): WholeBody) -> Result<Json<Vec<Value>>, ApiError> {
    let Body { delete_topic_list } = parse_json(&body, r#"{"deleteTopicList": ["TOTALS", "REPORT_.*"]}"#)?;
    let shared = app.clone();
    app.blocking(move |engine| {
        let outcome = freshet_engine::terminate_service(engine, &delete_topic_list.unwrap_or_default());
        // Even if a topic could not be deleted, or the client has gone: the engine runs nothing any more.
        if engine.check_is_running().is_err() {
            shared.stop_request.notify_one();
        }
        Ok(outcome?)
    })
    .await?;
    let (id, message) = ("cluster/TerminateCluster/terminate".to_owned(), "Cluster terminated.".to_owned());
    let reply =
        Reply::Command(CommandStatus { id, sequence: -1, message, query_id: None, changed: true, warning: None });
    Ok(Json(entities::of(vec![Executed { statement: "TERMINATE CLUSTER;".to_owned(), reply }])))
}
