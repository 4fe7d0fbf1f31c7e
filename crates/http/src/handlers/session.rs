//! Logging in to the console, and out of it.

use std::net::SocketAddr;

use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Response};
use cookie::Cookie;
use leveret_model::{Actor, Origin, Requester, Via};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use tracing::info;

use crate::query::Query;
use crate::reply::{Done, Outcome, Reply, Whole};
use crate::request::Request;
use crate::sessions::{self, Session};
use crate::{Caller, Error, Peer, Role, lenient};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Credentials {
    username: String,
    #[serde(deserialize_with = "lenient::secret")]
    password: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Login {
    name: String,
    tags: Vec<String>,
    /// To be sent as `X-CSRF-Token`, along with the cookie.
    csrf_token: String,
}

impl Login {
    fn new(caller: &Caller, session: Session) -> Self {
        Self { name: caller.name().into(), tags: caller.tags().into(), csrf_token: session.token }
    }
}

pub(crate) struct WithCookie<R>(R, Cookie<'static>);

impl<R: Reply> Reply for WithCookie<R> {
    fn outcomes(schemas: &mut SchemaGenerator) -> Vec<Outcome> {
        R::outcomes(schemas)
    }

    fn render(self, query: &Query) -> Result<Response, Error> {
        Ok(([(SET_COOKIE, self.1.to_string())], self.0.render(query)?).into_response())
    }
}

fn address(request: &Request) -> Result<SocketAddr, Error> {
    match request.peer {
        Some(Peer::Network(address)) => Ok(address),
        _ => Err(Error::bad_request("the local socket needs no session")),
    }
}

pub(crate) async fn begin(request: Request, given: Credentials) -> Result<WithCookie<Whole<Login>>, Error> {
    let (peer, password) = (address(&request)?, given.password.unwrap_or_default());
    let login = request.api.log_in(given.username.as_bytes(), password.as_bytes(), peer, &request.headers);
    let caller = login.await.map_err(Error::without_challenge)?;
    caller.require(Role::Management)?;
    let origin = Origin { via: Via::Console, user: Some(caller.name().into()), ..request.origin() };
    let by = Requester { actor: Actor::Operator, origin };
    let (session, cookie) = request.api.begin_session(&caller, by, &request.headers).await?;
    info!(%peer, user = caller.name(), "logged in to the console");
    Ok(WithCookie(Whole(Login::new(&caller, session)), cookie))
}

pub(crate) async fn show(request: Request) -> Result<Whole<Login>, Error> {
    require_header(&request)?;
    let (caller, session) = request.api.resume_session(&request.headers, address(&request)?).await?;
    caller.require(Role::Management)?;
    Ok(Whole(Login::new(&caller, session)))
}

pub(crate) async fn end(request: Request) -> Result<WithCookie<Done>, Error> {
    require_header(&request)?;
    Ok(WithCookie(Done, request.api.end_session(&request.headers).await?))
}

fn require_header(request: &Request) -> Result<(), Error> {
    let refusal = || Error::no_session("a session's cookie counts only beside the header X-CSRF-Token");
    sessions::is_asked_for(&request.headers).then_some(()).ok_or_else(refusal)
}
