//! A blocking client of the management API, over the network or the broker's own socket.

mod error;
mod route;
mod socket;
mod target;
mod tls;

use std::io::{ErrorKind, Read};
use std::path::PathBuf;

use serde_json::Value;
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE};
use ureq::http::{Request, Response, StatusCode};
use ureq::{Agent, AsSendBody, Body, SendBody};

pub use error::Error;
pub use route::Route;
pub use target::Target;
pub use ureq::http::Method;

const MAX_ANSWER_BYTES: u64 = 1 << 30;

pub struct Client {
    agent: Agent,
    place: Place,
}

enum Place {
    Socket(PathBuf),
    Network { host: String, base: String, authorization: String },
}

impl Client {
    pub fn get(&self, route: &Route) -> Result<Value, Error> {
        self.send(Method::GET, route, &Value::Null)
    }

    /// Null stands for no body, in the request and in the answer.
    pub fn send(&self, method: Method, route: &Route, body: &Value) -> Result<Value, Error> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        parse_answer(&self.send_bytes(method, route, body.as_bytes())?)
    }

    pub fn send_bytes(&self, method: Method, route: &Route, json: &[u8]) -> Result<Vec<u8>, Error> {
        self.read_whole(self.request(method, route, json)?)
    }

    /// An answer of any size, to be read as it arrives.
    pub(crate) fn stream(&self, route: &Route) -> Result<impl Read + use<>, Error> {
        Ok(self.request(Method::GET, route, &[][..])?.into_body().into_reader())
    }

    /// As `stream`, for a request with a body.
    pub(crate) fn download(&self, route: &Route, body: &Value) -> Result<impl Read + use<>, Error> {
        Ok(self.request(Method::POST, route, body.to_string())?.into_body().into_reader())
    }

    /// Sends a body of any size, as it is read.
    pub(crate) fn upload(&self, route: &Route, body: &mut dyn Read) -> Result<Value, Error> {
        parse_answer(&self.read_whole(self.request(Method::POST, route, SendBody::from_reader(body))?)?)
    }

    fn request(&self, method: Method, route: &Route, json: impl AsSendBody) -> Result<Response<Body>, Error> {
        let path = route.path_and_query()?;
        let mut request = match &self.place {
            Place::Socket(_) => Request::builder().uri(format!("http://localhost{path}")),
            Place::Network { base, authorization, .. } => {
                Request::builder().uri(format!("{base}{path}")).header(AUTHORIZATION, authorization)
            }
        };
        for (name, value) in &route.headers {
            request = request.header(*name, value.as_bytes());
        }
        let request = request.method(method).header(CONTENT_TYPE, "application/json").body(json);
        let request = request.map_err(|cause| Error::Request(format!("cannot form the request: {cause}")))?;
        let response = self.agent.run(request).map_err(|error| self.explain(error))?;
        let status = response.status();
        if status.is_success() { Ok(response) } else { Err(refusal(status, &self.read_whole(response)?)) }
    }

    fn read_whole(&self, mut response: Response<Body>) -> Result<Vec<u8>, Error> {
        let answer = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        answer.map_err(|error| self.explain(error))
    }

    /// The socket's path, or the URL without its login.
    pub fn place(&self) -> String {
        match &self.place {
            Place::Socket(path) => path.display().to_string(),
            Place::Network { base, .. } => base.clone(),
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.place, Place::Socket(_))
    }

    pub fn host(&self) -> &str {
        match &self.place {
            Place::Socket(_) => "localhost",
            Place::Network { host, .. } => host,
        }
    }

    fn explain(&self, error: ureq::Error) -> Error {
        let cause = match error {
            ureq::Error::Timeout(_) => return Error::Timeout(self.place()),
            other => other.into_io(),
        };
        match (&self.place, cause.kind()) {
            (Place::Socket(path), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                Error::NoSocket(path.clone())
            }
            (Place::Socket(path), ErrorKind::PermissionDenied) => Error::NotOwner(path.clone()),
            _ => Error::Unreachable { place: self.place(), cause: cause.to_string() },
        }
    }
}

pub(crate) fn parse_answer(answer: &[u8]) -> Result<Value, Error> {
    if answer.is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_slice(answer).map_err(|cause| Error::Answer(cause.to_string()))
}

fn refusal(status: StatusCode, answer: &[u8]) -> Error {
    let answer = parse_answer(answer).unwrap_or_default();
    let reason = match (status, answer["reason"].as_str()) {
        (StatusCode::UNAUTHORIZED, Some(reason)) if answer["error"] == "not_authorised" => {
            format!("the broker refused access: {reason}")
        }
        (StatusCode::UNAUTHORIZED, reason) => format!(
            "the broker refused access ({}): check the user and password in the URL, and the user's tags",
            reason.unwrap_or("401")
        ),
        (_, Some(reason)) => reason.trim_end().to_owned(),
        _ if status.is_redirection() => format!("the answer is a redirect ({status}), which is not followed"),
        _ => format!("the answer is {status}"),
    };
    Error::Refused { status: status.as_u16(), reason }
}
