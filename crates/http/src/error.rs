//! A refusal, as a status and RabbitMQ's JSON of `error` and `reason`.

use std::fmt::{self, Display};

use axum::Json;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use leveret_model::ErrorKind;
use leveret_node::{SessionError, Stopped};
use schemars::JsonSchema;
use serde::Serialize;

const LOGIN_FAILED: &str = "not_authorized";

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Problem {
    error: &'static str,
    reason: String,
}

#[derive(Debug)]
pub struct Error {
    status: StatusCode,
    problem: Problem,
}

impl Error {
    pub fn new(status: StatusCode, kind: &'static str, reason: impl Display) -> Self {
        Self { status, problem: Problem { error: kind, reason: reason.to_string() } }
    }

    pub fn bad_request(reason: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", reason)
    }

    /// It does not say which part was wrong.
    pub fn login_failed() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, LOGIN_FAILED, "Not_Authorized")
    }

    /// It has no challenge, which would make a browser put up its own login box.
    pub(crate) fn no_session(reason: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "no_session", reason)
    }

    pub(crate) fn without_challenge(self) -> Self {
        if self.problem.error == LOGIN_FAILED { Self::no_session("the login failed") } else { self }
    }

    pub(crate) fn forbidden(reason: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", reason)
    }

    pub fn not_authorised(reason: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "not_authorised", reason)
    }

    /// Tools compare this body word for word.
    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "Object Not Found", "Not Found")
    }

    pub fn unavailable(reason: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "service_unavailable", reason)
    }

    pub(crate) fn auth_backend_unavailable() -> Self {
        let reason =
            "an auth backend is unavailable, or would have to be asked too much; see the broker's log";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "auth_backend_unavailable", reason)
    }

    pub(crate) fn leader_changed() -> Self {
        Self::unavailable("the cluster's leader has changed; a change may or may not have been made")
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE && self.problem.reason == Stopped.to_string()
    }

    /// For where RabbitMQ takes any refusal, even for something missing, as a fault of the request. A
    /// precondition that does not hold is still 412.
    pub(crate) fn invalid(refusal: leveret_model::Error) -> Self {
        if refusal.kind == ErrorKind::NotAllowed { refusal.into() } else { Self::bad_request(refusal.reason) }
    }

    /// Says which part of a larger request it concerns.
    pub(crate) fn within(mut self, part: impl Display) -> Self {
        self.problem.reason = format!("{part}: {self}");
        self
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.problem.reason)
    }
}

impl std::error::Error for Error {}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Self {
        Self::unavailable(stopped)
    }
}

impl From<leveret_model::Error> for Error {
    fn from(leveret_model::Error { kind, reason }: leveret_model::Error) -> Self {
        match kind {
            ErrorKind::NotFound => Self::new(StatusCode::NOT_FOUND, "not_found", reason),
            ErrorKind::AccessRefused => Self::not_authorised(reason),
            ErrorKind::NotAllowed => {
                Self::new(StatusCode::PRECONDITION_FAILED, "precondition_failed", reason)
            }
            ErrorKind::ResourceExhausted => Self::unavailable(reason),
            _ => Self::bad_request(reason),
        }
    }
}

impl From<SessionError> for Error {
    fn from(error: SessionError) -> Self {
        match error {
            SessionError::Closed(error) => error.into(),
            SessionError::Stopped(stopped) => stopped.into(),
            SessionError::TimedOut => Self::unavailable(error),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::bad_request(error)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self.problem)).into_response();
        if self.problem.error == LOGIN_FAILED {
            let challenge = HeaderValue::from_static(r#"Basic realm="Leveret", charset="UTF-8""#);
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
