//! The addresses outside the API that a provider sends a browser to. They are those of RabbitMQ's console.
//!
//! Each leads on to the console by a relative address, so that a proxy may put any path before it.

use axum::Router;
use axum::extract::{RawQuery, Request, State};
use axum::http::StatusCode;
use axum::http::header::{LOCATION, SET_COOKIE};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

use crate::body::Payload;
use crate::handlers::session;
use crate::leader::{Routed, ServedBy};
use crate::{Api, Error, Peer};

pub(crate) fn router() -> Router<Api> {
    // After the `#`, the code goes to no server and into no `Referer`.
    let come_back =
        async |RawQuery(query)| Redirect::to(&format!("../../#/signed-on?{}", query.unwrap_or_default()));
    Router::new()
        .route("/js/oidc-oauth/login-callback.html", get(come_back))
        .route("/login", get(async || Redirect::to("./")).post(take_token))
}

/// A login that the provider begins, with a form. No state can tie that to a browser, so any site could log its
/// visitors in under an account of its own. Hence it is off unless `idp_initiated` asks for it.
async fn take_token(State(api): State<Api>, request: Request) -> Result<Response, Error> {
    let config = api.handle().config();
    if !config.single_sign_on.iter().flat_map(|it| &it.options).any(|option| option.client.is_none()) {
        return Err(Error::forbidden("management.oauth_initiated_logon_type is not idp_initiated"));
    }
    let (parts, body) = match ServedBy::Leader.route_request(api.handle(), request).await? {
        Routed::Answered(response) => return Ok(response),
        Routed::Local(request) => request.into_parts(),
    };
    let Some(&Peer::Network(peer)) = parts.extensions.get() else { return Err(Error::login_failed()) };
    let form = Payload::Login.read(body, &parts.headers, config).await?;
    let token =
        form_urlencoded::parse(&form).find(|(name, _)| name == "access_token").map(|(_, token)| token);
    let token = token.ok_or_else(|| Error::bad_request("the form has no field named 'access_token'"))?;
    match session::log_in(&api, "", &token, peer, &parts.headers).await {
        Ok((_, mut cookie)) => {
            cookie.set_path(format!("{}/api", config.http_path_prefix));
            // The request's origin is the other site's, and so says nothing of TLS here.
            let is_behind_tls =
                parts.headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
            cookie.set_secure(is_behind_tls || config.http_listener.is_none());
            Ok((StatusCode::FOUND, [(LOCATION, "./"), (SET_COOKIE, &cookie.to_string())]).into_response())
        }
        Err(error) if error.status() == StatusCode::UNAUTHORIZED => {
            Ok((StatusCode::FOUND, [(LOCATION, "./#/signed-on?error=invalid_token")]).into_response())
        }
        Err(error) => Err(error),
    }
}
