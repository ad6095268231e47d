//! Errors, with Schema Registry's codes. The first three digits of a code are its HTTP status.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use freshet_formats::FormatError;
use serde_json::json;

#[derive(Clone, Copy)]
pub(crate) enum Code {
    Forbidden = 40301,
    NoRoute = 404,
    NoSubject = 40401,
    NoVersion = 40402,
    NoSchema = 40403,
    InvalidSchema = 42201,
    InvalidVersion = 42202,
    StillReferenced = 42206,
    StoreFailed = 50001,
}

pub(crate) struct Refusal {
    code: Code,
    message: String,
}

impl Code {
    pub fn because(self, message: impl ToString) -> Refusal {
        Refusal { code: self, message: message.to_string() }
    }

    /// This code if the request is at fault.
    pub fn unless_store_failed(self, error: FormatError) -> Refusal {
        if matches!(error, FormatError::Invalid(_)) { self } else { Code::StoreFailed }.because(error)
    }
}

impl From<FormatError> for Refusal {
    fn from(error: FormatError) -> Refusal {
        Code::InvalidSchema.unless_store_failed(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = self.code as u16;
        let status = StatusCode::from_u16(if code < 1000 { code } else { code / 100 }).expect("a code has a status");
        (status, Json(json!({"error_code": code, "message": self.message}))).into_response()
    }
}
