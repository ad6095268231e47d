//! `GET /is_valid_property/{name}`: whether a request may give a setting.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use freshet_settings::Settings;

use crate::error::ApiError;

pub(super) async fn get(name: Result<Path<String>, PathRejection>) -> Result<Json<bool>, ApiError> {
    Settings::check_request_may_set(&name?.0)?;
    Ok(Json(true))
}
