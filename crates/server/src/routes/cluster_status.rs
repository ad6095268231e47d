//! `GET /clusterStatus`: this server, and the partitions that it works on. Servers do not know of one another.

use axum::Json;
use axum::extract::State;
use freshet_types::Timestamp;
use serde_json::{Map, Value, json};

use crate::app::App;
use crate::error::ApiError;

pub(super) async fn get(State(app): State<App>) -> Result<Json<Value>, ApiError> {
    let held = app.blocking(|engine| Ok(engine.held_partitions()?)).await?;
    let queries = held.into_iter().map(|(id, partitions)| {
        let active: Value =
            partitions.iter().map(|at| json!({"topic": at.topic, "partition": at.partition.0})).collect();
        (id.0, json!({"activeStores": [], "activePartitions": active, "standByStores": [], "standByPartitions": []}))
    });
    let now = Timestamp::now().0;
    Ok(Json(json!({"clusterStatus": {app.address.to_string(): {
        "hostAlive": true,
        "lastStatusUpdateMs": now,
        "activeStandbyPerQuery": queries.collect::<Map<_, _>>(),
        "hostStoreLags": {"stateStoreLags": {}, "updateTimeMs": now},
    }}})))
}
