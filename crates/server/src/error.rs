//! Refusals, with ksqlDB's codes and shapes.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use freshet_engine::ErrorKind;
use freshet_session::Denial;
use serde_json::{Value, json};

const BAD_STATEMENT: u32 = 40001;
const QUERY_ENDPOINT: u32 = 40002;
const COMMAND_TIMEOUT: u32 = 50301;

#[derive(Clone, Debug)]
pub struct ApiError {
    /// The HTTP status and two more digits.
    code: u32,
    pub message: String,
    /// The statement that failed, and the replies of those before it.
    statement: Option<(String, Vec<Value>)>,
    /// How many statements of the request come before that one.
    index: Option<usize>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> ApiError {
        ApiError { code: u32::from(status.as_u16()) * 100, message: message.into(), statement: None, index: None }
    }

    pub fn bad_request(message: impl Into<String>) -> ApiError {
        ApiError::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthorized(message: impl Into<String>) -> ApiError {
        ApiError::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn internal(message: impl Into<String>) -> ApiError {
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn command_timeout(message: String) -> ApiError {
        ApiError { code: COMMAND_TIMEOUT, message, statement: None, index: None }
    }

    pub fn of_statement(error: freshet_engine::Error, statement: String, completed: Vec<Value>) -> ApiError {
        let (kind, general) = (error.kind, ApiError::from(error));
        let code = match kind {
            ErrorKind::Invalid | ErrorKind::NotFound => BAD_STATEMENT,
            ErrorKind::IsQuery => QUERY_ENDPOINT,
            ErrorKind::AssertionFailed | ErrorKind::Unavailable | ErrorKind::Internal => general.code,
        };
        ApiError { code, statement: Some((statement, completed)), ..general }
    }

    pub fn status(&self) -> u16 {
        (self.code / 100) as u16
    }

    pub fn at(self, index: Option<usize>) -> ApiError {
        ApiError { index, ..self }
    }

    pub fn into_json(self) -> Value {
        let mut body = json!({"@type": "generic_error", "error_code": self.code, "message": self.message});
        if let Some((statement, completed)) = self.statement {
            body["@type"] = "statement_error".into();
            body["statementText"] = freshet_sql::mask_secrets(&statement).into();
            body["entities"] = completed.into();
        }
        if let Some(index) = self.index {
            body["statementIndex"] = index.into();
        }
        body
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status()).expect("a code begins with its status");
        (status, Json(self.into_json())).into_response()
    }
}

impl From<freshet_engine::Error> for ApiError {
    fn from(error: freshet_engine::Error) -> ApiError {
        let status = match error.kind {
            ErrorKind::Invalid | ErrorKind::IsQuery => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::AssertionFailed => StatusCode::EXPECTATION_FAILED,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        ApiError::new(status, error.message)
    }
}

impl From<freshet_settings::Error> for ApiError {
    fn from(error: freshet_settings::Error) -> ApiError {
        ApiError::bad_request(error.message)
    }
}

impl From<Denial> for ApiError {
    fn from(denial: Denial) -> ApiError {
        match denial {
            Denial::TooLarge(message) => ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message),
            Denial::Forbidden { message, statement } => {
                let statement = statement.map(|statement| (statement, Vec::new()));
                ApiError { statement, ..ApiError::new(StatusCode::FORBIDDEN, message) }
            }
        }
    }
}

impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> ApiError {
        ApiError::new(rejection.status(), rejection.body_text())
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> ApiError {
        ApiError::new(rejection.status(), rejection.body_text())
    }
}
