//! A refusal, as a status and RabbitMQ's JSON of `error` and `reason`.

use std::fmt::{self, Display};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use leveret_server::Stopped;
use serde_json::json;

#[derive(Debug)]
pub struct Error {
    status: StatusCode,
    kind: &'static str,
    reason: String,
}

impl Error {
    pub fn new(status: StatusCode, kind: &'static str, reason: impl Display) -> Self {
        Self { status, kind, reason: reason.to_string() }
    }

    pub fn bad_request(reason: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", reason)
    }

    pub fn not_authorised(reason: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "not_authorised", reason)
    }

    /// Tools compare this body word for word.
    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "Object Not Found", "Not Found")
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.reason)
    }
}

impl std::error::Error for Error {}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "service_unavailable", stopped)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": self.kind, "reason": self.reason}))).into_response()
    }
}
