//! One file for each route.

mod consume;
mod healthcheck;
mod info;
mod ksql;
mod produce;
mod query;

use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{get, post};
use axum::{Router, middleware};

use crate::app::App;
use crate::error::ApiError;
use crate::origin;
use crate::request::MAX_BODY_BYTES;

pub(crate) fn all(app: App) -> Router {
    Router::new()
        .route("/", get(info::get))
        .route("/info", get(info::get))
        .route("/healthcheck", get(healthcheck::get))
        .route("/ksql", post(ksql::post))
        .route("/query", post(query::post))
        .route("/freshet/v1/topics/{topic}/records", get(consume::get).post(produce::post))
        .fallback(async |uri: Uri| ApiError::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(app.clone(), origin::check))
        .with_state(app)
}
