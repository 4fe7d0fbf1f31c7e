//! Who is asking, and what their tags let them see. This is the one place where a request is authenticated.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_config::BackendKind;
use leveret_engine::{Engine, ExchangeView, Identity, LoginRefusal};
use leveret_model::{
    Actor, AuditEvent, Authorization, Command, ConnectionIdentity, Decision, ExternalConsoleLogin,
    ExternalUser, KeptPassword, Name, PasswordHash, Requester, User, shown_login_name,
};
use tracing::warn;

use crate::origin::origin;
use crate::{Api, Error, leader, sessions};

/// A body that takes longer than this to arrive has a backend check its sender again.
const EXTERNAL_LOGIN_HOLDS: Duration = Duration::from_secs(1);

/// Where a request came from. Whoever serves the router inserts it as an extension of each request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Network(SocketAddr),
    /// The local socket that only the broker's owner can open: an administrator of every virtual host.
    Owner,
}

/// What a tag allows. An administrator has every role, and each role includes `Management`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Management,
    Policymaker,
    Monitoring,
    Administrator,
}

impl Role {
    const ALL: [Self; 4] = [Self::Management, Self::Policymaker, Self::Monitoring, Self::Administrator];

    pub fn tag(self) -> &'static str {
        match self {
            Self::Management => "management",
            Self::Policymaker => "policymaker",
            Self::Monitoring => "monitoring",
            Self::Administrator => "administrator",
        }
    }

    fn includes(self, other: Self) -> bool {
        self == other || self == Self::Administrator || other == Self::Management
    }
}

/// Someone who has logged in.
#[derive(Clone, Debug)]
pub struct Caller {
    /// `None` for the owner.
    user: Option<String>,
    tags: Vec<String>,
    /// The user's password hash at the time of the login.
    password: PasswordHash,
    /// For a user whom a backend has let in: its rights in this request, and how the console would keep its login.
    external: Option<(Authorization, ExternalConsoleLogin)>,
}

impl Caller {
    pub(crate) fn owner() -> Self {
        Self { user: None, tags: vec![Role::Administrator.tag().into()], ..Self::nobody() }
    }

    /// For routes without a login. No user has the empty name, so it has no permission anywhere.
    pub(crate) fn nobody() -> Self {
        Self {
            user: Some(String::new()),
            tags: Vec::new(),
            password: PasswordHash::default(),
            external: None,
        }
    }

    pub(crate) fn external(
        api: &Api,
        user: ExternalUser,
        peer: SocketAddr,
        login: ExternalConsoleLogin,
    ) -> Self {
        let (name, mut tags) = (user.name.clone(), user.tags.clone());
        let authorization = Authorization::new(user, peer.ip());
        if !authorization.decides() {
            let own = api.handle().account(&name).map(|account| account.tags).unwrap_or_default();
            tags.retain(|tag| !own.contains(tag));
            tags.extend(own);
        }
        Self { user: Some(name.to_string()), tags, external: Some((authorization, login)), ..Self::nobody() }
    }

    pub(crate) fn is_external(&self) -> bool {
        self.external.is_some()
    }

    /// The user as a token has described it, if the login was by one.
    pub(crate) fn token_user(&self) -> Option<&ExternalUser> {
        if let Some((_, ExternalConsoleLogin::Token(user))) = &self.external { Some(user) } else { None }
    }

    pub(crate) fn authorization(&self) -> Option<&Authorization> {
        self.external.as_ref().map(|(authorization, _)| authorization)
    }

    /// Has its backend answer what checks have lacked. Returns whether they are worth making again.
    pub(crate) async fn answer_questions(&self, api: &Api) -> bool {
        match self.authorization() {
            Some(authorization) => api.handle().answer_questions(authorization).await,
            None => false,
        }
    }

    /// What stands behind a cookie of the console: the hash of its password, or else its external login.
    pub(crate) fn console_proof(&self) -> (PasswordHash, Option<Box<ExternalConsoleLogin>>) {
        (self.password.clone(), self.external.as_ref().map(|(_, login)| login.clone().into()))
    }

    /// For when the body of a request has arrived, which its client can hold back to outlast its login.
    pub(crate) async fn checked_again(
        self,
        api: &Api,
        parts: &mut Parts,
        logged_in: Instant,
    ) -> Result<Self, Error> {
        let is_follower = api.handle().cluster().is_some_and(|cluster| !cluster.has_lease());
        if is_follower || (self.is_external() && logged_in.elapsed() > EXTERNAL_LOGIN_HOLDS) {
            Self::from_request_parts(parts, api).await
        } else if self.is_external() {
            Ok(self)
        } else {
            self.refreshed(api)
        }
    }

    /// The same caller with the tags that it has now, unless it has been deleted or has a new password.
    pub(crate) fn refreshed(self, api: &Api) -> Result<Self, Error> {
        let Some(name) = self.user() else { return Ok(self) };
        let look = |engine: &Engine| {
            // A caller for whom another leader has vouched has no hash, and is not a user without a password.
            let is_same = |it: &&User| it.password == self.password && !it.password.salted.is_empty();
            engine.catalog().user(name).filter(is_same).map(Self::from)
        };
        // A stopped node has nothing newer than what the login was checked against.
        api.handle().read(look).unwrap_or(Some(self)).ok_or_else(Error::login_failed)
    }

    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// For the log.
    pub(crate) fn name(&self) -> &str {
        self.user().unwrap_or("(owner)")
    }

    pub fn tags(&self) -> &[String] {
        &self.tags
    }

    /// The broker's own user whose permissions it has. An external user of the same name is somebody else.
    pub(crate) fn account(&self) -> Option<&str> {
        self.user().filter(|_| !self.authorization().is_some_and(Authorization::decides))
    }

    pub fn actor(&self) -> Actor {
        match self.authorization() {
            Some(authorization) => Actor::External(authorization.clone()),
            None => self.user().map_or(Actor::Operator, |name| Actor::User(name.into())),
        }
    }

    pub fn has(&self, role: Role) -> bool {
        Role::ALL.iter().any(|own| own.includes(role) && self.tags.iter().any(|tag| tag == own.tag()))
    }

    pub fn require(&self, role: Role) -> Result<(), Error> {
        self.has(role)
            .then_some(())
            .ok_or_else(|| Error::not_authorised(format_args!("Not {} user", role.tag())))
    }

    pub fn require_administrator(&self) -> Result<(), Error> {
        self.require(Role::Administrator)
    }

    /// Whether it has a permission in the virtual host, or a role that needs none.
    pub fn reaches(&self, engine: &Engine, vhost: &[u8], everywhere: Role) -> bool {
        let names = str::from_utf8(vhost).ok().zip(self.account());
        self.has(everywhere)
            || self.authorization().is_some_and(|it| it.decide_vhost(vhost.into(), None) == Decision::Allowed)
            || names.is_some_and(|(vhost, user)| engine.catalog().permission(vhost, user).is_some())
    }

    pub fn sees(&self, engine: &Engine, vhost: &[u8]) -> bool {
        self.reaches(engine, vhost, Role::Monitoring)
    }

    /// Routing keys may tell what a message is about, so they take the permission to read, if there are any.
    pub(crate) fn sees_routing_keys(&self, engine: &Engine, exchange: &ExchangeView) -> bool {
        exchange.unroutable.latest.is_empty()
            || self.has(Role::Administrator)
            || engine.catalog().may_read_exchange(
                &self.actor(),
                &exchange.vhost.to_string(),
                &exchange.definition.name,
            )
    }

    /// What has let it in, unless it is one of the broker's own users.
    pub(crate) fn backend(&self) -> Option<&Name> {
        self.authorization()?.backend()
    }

    /// What belongs to another user takes a role. A namesake whom another backend has let in is another user.
    pub fn require_own(&self, user: &[u8], backend: Option<&Name>, otherwise: Role) -> Result<(), Error> {
        let is_own = self.user().is_some_and(|own| own.as_bytes() == user) && self.backend() == backend;
        if is_own { Ok(()) } else { self.require(otherwise) }
    }

    /// The name that a client gave its connection, if the caller may see that connection.
    pub(crate) fn client_name(&self, connection: &ConnectionIdentity) -> Option<String> {
        self.require_own(&connection.user, connection.backend.as_ref(), Role::Monitoring).ok()?;
        connection.client_name.as_ref().map(Name::to_string)
    }
}

impl From<&User> for Caller {
    fn from(user: &User) -> Self {
        Self {
            user: Some(user.name.to_string()),
            tags: user.tags.clone(),
            password: user.password.clone(),
            external: None,
        }
    }
}

impl Api {
    /// A `Bearer` token is the password of the empty name.
    pub(crate) async fn log_in(
        &self,
        user: &[u8],
        password: &[u8],
        peer: SocketAddr,
        headers: &HeaderMap,
    ) -> Result<Caller, Error> {
        match self.handle().authenticate(user, password, peer.ip()).await {
            Ok(Identity::Account(account)) => Ok(Caller::from(&account)),
            Ok(Identity::External(external)) => {
                let login = if external.expires_at.is_some() && external.kept_password().is_none() {
                    ExternalConsoleLogin::Token(external.clone())
                } else {
                    ExternalConsoleLogin::Password(user.into(), KeptPassword::new(password))
                };
                Ok(Caller::external(self, external, peer, login))
            }
            Err(refusal) => Err(self.refuse_login(user, peer, headers, &refusal)),
        }
    }

    pub(crate) fn refuse_login(
        &self,
        user: &[u8],
        peer: SocketAddr,
        headers: &HeaderMap,
        refusal: &LoginRefusal,
    ) -> Error {
        if *refusal == LoginRefusal::TooManyFailures {
            return Error::new(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", refusal.reason());
        }
        let user = shown_login_name(&user[..user.len().min(u8::MAX.into())]);
        let by = Requester {
            actor: Actor::Operator,
            origin: origin(Some(user), Some(Peer::Network(peer)), headers),
        };
        self.handle()
            .execute_unawaited(by, Command::Audit(AuditEvent::failed_login(user, refusal.reason()).into()));
        let user = String::from_utf8_lossy(user);
        warn!(%peer, ?user, reason = refusal.reason(), "HTTP login refused");
        if refusal.is_outage() {
            return Error::auth_backend_unavailable();
        }
        Error::login_failed()
    }
}

impl FromRequestParts<Api> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, Error> {
        match *parts.extensions.get().ok_or_else(Error::login_failed)? {
            Peer::Owner => Ok(Self::owner()),
            Peer::Network(_)
                if let Some(leader::Identity { name, tags }) = leader::log_in(api, parts).await? =>
            {
                Ok(Self { user: Some(name), tags, ..Self::nobody() })
            }
            Peer::Network(peer) if sessions::is_asked_for(&parts.headers) => {
                let (caller, session) = api.resume_session(&parts.headers, peer).await?;
                if !parts.method.is_safe() {
                    session.check_token(&parts.headers)?;
                }
                Ok(caller)
            }
            Peer::Network(peer) => {
                let (user, password) = match credentials(api, parts) {
                    given
                        if api.handle().config().disables_basic_auth
                            && given.as_ref().is_none_or(|it| !it.0.is_empty()) =>
                    {
                        return Err(Error::not_authorised("basic auth is disabled: send a Bearer token"));
                    }
                    given => given.ok_or_else(Error::login_failed)?,
                };
                api.log_in(&user, &password, peer, &parts.headers).await
            }
        }
    }
}

fn credentials(api: &Api, parts: &Parts) -> Option<(Vec<u8>, Vec<u8>)> {
    let (scheme, encoded) = parts.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") && api.handle().config().auth.uses(BackendKind::OAuth2) {
        return Some((Vec::new(), encoded.trim().into()));
    }
    let decoded =
        BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = decoded.iter().position(|&byte| byte == b':')?;
    Some((decoded[..colon].into(), decoded[colon + 1..].into()))
}

/// A browser sends the credentials that it remembers along with another site's form. It names the
/// site in `Sec-Fetch-Site` only over TLS and on loopback, and elsewhere in `Origin`.
pub(crate) fn refuse_other_sites(parts: &Parts) -> Result<(), Error> {
    let header = |name| parts.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_foreign = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != header("host"),
        (None, None) => false,
    };
    if is_foreign && !parts.method.is_safe() {
        return Err(Error::forbidden("a page of another site may change nothing"));
    }
    Ok(())
}
