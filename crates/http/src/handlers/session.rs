//! Logging in to the console, and out of it.

use std::net::SocketAddr;

use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{AppendHeaders, IntoResponse, Response};
use cookie::Cookie;
use leveret_model::{Actor, Origin, Requester, Via};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use tracing::info;

use crate::origin::origin;
use crate::query::Query;
use crate::reply::{Done, Outcome, Reply, Whole};
use crate::request::Request;
use crate::sessions::{self, Session};
use crate::{Api, Caller, Error, Peer, Role, lenient, sign_on};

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
    /// How long its OAuth token has left, if the login was by one.
    expires_in_ms: Option<u64>,
}

impl Login {
    pub(super) fn new(api: &Api, caller: &Caller, session: Session) -> Self {
        let expiry = caller.token_user().and_then(|user| user.expires_at);
        let expires_in_ms =
            expiry.and_then(|at| api.handle().read(|engine| at.0.saturating_sub(engine.now().0)).ok());
        Self {
            name: caller.name().into(),
            tags: caller.tags().into(),
            csrf_token: session.token,
            expires_in_ms,
        }
    }
}

pub(crate) struct WithCookies<R>(pub R, pub Vec<Cookie<'static>>);

impl<R: Reply> Reply for WithCookies<R> {
    fn outcomes(schemas: &mut SchemaGenerator) -> Vec<Outcome> {
        R::outcomes(schemas)
    }

    fn render(self, query: &Query) -> Result<Response, Error> {
        let cookies = self.1.iter().map(|cookie| (SET_COOKIE, cookie.to_string()));
        Ok((AppendHeaders(cookies), self.0.render(query)?).into_response())
    }
}

pub(super) fn address(request: &Request) -> Result<SocketAddr, Error> {
    match request.peer {
        Some(Peer::Network(address)) => Ok(address),
        _ => Err(Error::bad_request("the local socket needs no session")),
    }
}

pub(crate) async fn begin(request: Request, given: Credentials) -> Result<WithCookies<Whole<Login>>, Error> {
    if !sign_on::allows_passwords(request.api.handle().config()) {
        return Err(Error::forbidden("the console takes no password: basic auth is disabled"));
    }
    let (peer, password) = (address(&request)?, given.password.unwrap_or_default());
    let (login, cookie) = log_in(&request.api, &given.username, &password, peer, &request.headers).await?;
    Ok(WithCookies(Whole(login), vec![cookie]))
}

/// A token is the password of the empty name.
pub(crate) async fn log_in(
    api: &Api,
    user: &str,
    password: &str,
    peer: SocketAddr,
    headers: &HeaderMap,
) -> Result<(Login, Cookie<'static>), Error> {
    let caller = api.log_in(user.as_bytes(), password.as_bytes(), peer, headers).await;
    let caller = caller.map_err(Error::without_challenge)?;
    caller.require(Role::Management)?;
    let origin = origin(Some(caller.name().as_bytes()), Some(Peer::Network(peer)), headers);
    let by = Requester {
        actor: Actor::Operator,
        origin: Origin { via: Via::Console, backend: caller.backend().cloned(), ..origin },
    };
    let (session, cookie) = api.begin_session(&caller, by, headers).await?;
    info!(%peer, user = caller.name(), "logged in to the console");
    Ok((Login::new(api, &caller, session), cookie))
}

pub(crate) async fn show(request: Request) -> Result<Whole<Login>, Error> {
    require_header(&request)?;
    let (caller, session) = request.api.resume_session(&request.headers, address(&request)?).await?;
    caller.require(Role::Management)?;
    Ok(Whole(Login::new(&request.api, &caller, session)))
}

pub(crate) async fn end(request: Request) -> Result<WithCookies<Done>, Error> {
    require_header(&request)?;
    Ok(WithCookies(Done, vec![request.api.end_session(&request.headers).await?]))
}

pub(super) fn require_header(request: &Request) -> Result<(), Error> {
    let refusal = || Error::no_session("a session's cookie counts only beside the header X-CSRF-Token");
    sessions::is_asked_for(&request.headers).then_some(()).ok_or_else(refusal)
}
