//! The steps of single sign-on that the console asks for.

use std::collections::BTreeMap;

use leveret_auth::{SignOnAttempt, SignOnError, Tokens};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::session::{self, Login, WithCookies, address, require_header};
use crate::reply::Whole;
use crate::request::Request;
use crate::sign_on::{Kept, Stage, allows_passwords};
use crate::{Error, Role, sessions};

#[derive(Serialize, JsonSchema)]
struct Offer {
    id: String,
    label: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct LoginMethods {
    oauth_enabled: bool,
    /// Whether the console takes no name and password.
    oauth_disable_basic_auth: bool,
    /// By their ids.
    oauth_resource_servers: BTreeMap<String, Offer>,
}

pub(crate) async fn login_methods(request: Request) -> Result<Whole<LoginMethods>, Error> {
    let config = request.api.handle().config();
    let options = config.single_sign_on.iter().flat_map(|sign_on| &sign_on.options);
    let offers = options.map(|it| Offer { id: it.resource_server.clone(), label: it.label.clone() });
    Ok(Whole(LoginMethods {
        oauth_enabled: config.single_sign_on.is_some(),
        oauth_disable_basic_auth: !allows_passwords(config),
        oauth_resource_servers: offers.map(|offer| (offer.id.clone(), offer)).collect(),
    }))
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Choice {
    resource_server: String,
    /// The console's address in the browser, with a slash at its end.
    console_url: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Destination {
    /// The provider's page that the browser is to go to, if there is one.
    url: Option<String>,
}

pub(crate) async fn authorize(
    request: Request,
    choice: Choice,
) -> Result<WithCookies<Whole<Destination>>, Error> {
    let (Choice { resource_server, console_url }, secret) = (choice, sessions::secret()?);
    let mut options = request.api.handle().config().single_sign_on.iter().flat_map(|it| &it.options);
    if let Some(option) = options.find(|it| it.resource_server == resource_server && it.client.is_none()) {
        return Ok(WithCookies(Whole(Destination { url: option.provider.issuer.clone() }), Vec::new()));
    }
    let kept = Kept { resource_server, console_url, secret: Some(secret.clone()), id_token: None };
    kept.console_path()
        .ok_or_else(|| Error::bad_request("console_url must be an http or https URL that ends in /"))?;
    let attempt = SignOnAttempt { secret: &secret, console_url: &kept.console_url };
    let url = Some(request.api.sign_on.get(&kept.resource_server)?.authorization_url(&attempt).await?);
    Ok(WithCookies(Whole(Destination { url }), vec![kept.cookie(Stage::Begun, &request.headers)]))
}

/// What the provider has sent the browser back with.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Callback {
    code: String,
    state: String,
    iss: Option<String>,
}

pub(crate) async fn finish(request: Request, given: Callback) -> Result<WithCookies<Whole<Login>>, Error> {
    let (api, headers, peer) = (&request.api, &request.headers, address(&request)?);
    let unknown = || Error::forbidden("this browser has begun no login");
    let kept = Kept::read(Stage::Begun, headers).ok_or_else(unknown)?;
    let attempt =
        SignOnAttempt { secret: kept.secret.as_ref().ok_or_else(unknown)?, console_url: &kept.console_url };
    let redeemed = api.sign_on.get(&kept.resource_server)?.redeem(
        &attempt,
        &given.code,
        &given.state,
        given.iss.as_deref(),
    );
    // Anyone can get this far, and have the broker call the provider.
    let allowance = api.handle().begin_sign_on(peer.ip());
    allowance.map_err(|refusal| api.refuse_login(b"", peer, headers, &refusal))?;
    let Tokens { access, refresh, id } = redeemed.await.map_err(|error| match error {
        SignOnError::Refused(cause) => {
            api.refuse_login(b"", peer, headers, &api.handle().fail_sign_on(peer.ip(), &cause));
            Error::forbidden(cause)
        }
        outage => outage.into(),
    })?;
    let (login, mut cookie) = session::log_in(api, "", &access, peer, headers).await?;
    cookie.set_path(format!("{}api", kept.console_path().unwrap_or("/")));
    let kept = Kept { secret: refresh, id_token: id, ..kept }.cookie(Stage::SignedOn, headers);
    Ok(WithCookies(Whole(login), vec![cookie, kept, Stage::Begun.removal(headers)]))
}

/// The session keeps its cookie and its own end, and gets the tags, the scopes and the expiry of a new token.
pub(crate) async fn renew(request: Request) -> Result<WithCookies<Whole<Login>>, Error> {
    let (api, headers, peer) = (&request.api, &request.headers, address(&request)?);
    let (before, session) = api.resume_session(headers, peer).await?;
    session.check_token(headers)?;
    let lacking = || Error::forbidden("this session has no refresh token");
    let kept =
        Kept::read(Stage::SignedOn, headers).filter(|_| before.token_user().is_some()).ok_or_else(lacking)?;
    let refresh_token = kept.secret.as_ref().ok_or_else(lacking)?;
    let tokens = api.sign_on.get(&kept.resource_server)?.renew(refresh_token, &kept.console_url).await?;
    let refused = |_| Error::forbidden("the new token is refused; the broker's log has the cause");
    let caller = api.log_in(b"", tokens.access.as_bytes(), peer, headers).await.map_err(refused)?;
    let user = caller.token_user().filter(|_| caller.name() == before.name());
    api.renew_session(user.ok_or_else(|| Error::forbidden("the new token is another user's"))?, headers)
        .await?;
    caller.require(Role::Management)?;
    let kept = Kept { secret: tokens.refresh.or(kept.secret), id_token: tokens.id.or(kept.id_token), ..kept };
    Ok(WithCookies(Whole(Login::new(api, &caller, session)), vec![kept.cookie(Stage::SignedOn, headers)]))
}

/// The broker's session ends whatever becomes of the provider's.
pub(crate) async fn log_out(request: Request) -> Result<WithCookies<Whole<Destination>>, Error> {
    let (api, headers) = (&request.api, &request.headers);
    require_header(&request)?;
    api.end_session(headers).await?;
    let mut url = None;
    if let Some(kept) = Kept::read(Stage::SignedOn, headers)
        && let Ok(client) = api.sign_on.get(&kept.resource_server)
    {
        url = client.logout_url(kept.id_token.as_deref(), &kept.console_url).await.ok().flatten();
    }
    Ok(WithCookies(Whole(Destination { url }), vec![Stage::SignedOn.removal(headers)]))
}
