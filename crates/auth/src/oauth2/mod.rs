//! The backend that takes an OAuth 2 access token as the password, and the console's way to get one.
//!
//! A token's audience picks a resource server, whose provider checks the signature and the issuer. Until then,
//! nothing in the token is believed. No refusal quotes a token, or a claim that is not yet verified.

mod discovery;
mod https;
mod jwt;
mod provider;
mod refreshed;
mod rights;
mod scopes;
mod sign_on;
mod signing_key;
#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime};

use leveret_config::{Config, OAuth2, ResourceServer};
use leveret_model::{BackendRefusal, ExternalUser, LoginAttempt, Rights, Time};

use self::jwt::{Claims, Jwt};
use self::provider::Provider;
pub use self::sign_on::{SignOnAttempt, SignOnClient, SignOnError, Tokens};
use crate::{Backend, Pending};

/// How far the provider's clock may be ahead. Some providers set `nbf` to the moment of issue.
const CLOCK_SKEW_MS: u64 = 60_000;
const NAME_CLAIMS: [&str; 2] = ["sub", "client_id"];

pub(crate) struct OAuth2Backend {
    settings: OAuth2,
    /// In the order of the settings.
    providers: Vec<Provider>,
}

impl OAuth2Backend {
    pub fn new(config: &Config) -> Result<Self, String> {
        let settings = config.oauth2.clone();
        if settings.resource_servers.is_empty() {
            return Err("the backend oauth2 needs auth_oauth2.resource_server_id".into());
        }
        let interval = Duration::from_secs(settings.key_refresh_seconds.into());
        let providers = settings.providers.iter().map(|provider| Provider::new(provider, interval));
        Ok(Self { providers: providers.collect::<Result<_, _>>()?, settings })
    }

    fn resource_server(&self, claims: &Claims) -> Result<&ResourceServer, &'static str> {
        let (servers, audiences) = (&self.settings.resource_servers, claims.words("aud"));
        let mut named = servers.iter().filter(|server| audiences.contains(&server.id.as_str()));
        match (named.next(), named.next(), &servers[..]) {
            (Some(server), None, _) => Ok(server),
            (Some(_), Some(_), _) => Err("the token's audience (aud) names several resource servers"),
            (None, _, [only]) if !self.settings.verifies_audience => Ok(only),
            (None, ..) => Err("the token's audience (aud) names no resource server of this broker"),
        }
    }

    async fn check(&self, token: &[u8], now: Time) -> Result<ExternalUser, BackendRefusal> {
        let jwt = Jwt::parse(token).map_err(|cause| BackendRefusal::Unknown(cause.into()))?;
        let server =
            self.resource_server(&jwt.claims).map_err(|cause| BackendRefusal::Denied(cause.into()))?;
        self.providers[server.provider].verify(&jwt).await?;
        // The signature is right, so these are no guesses. A client with a stale token must not lock out its address.
        user_of(&jwt.claims, server, now).map_err(BackendRefusal::Stale)
    }
}

fn user_of(claims: &Claims, server: &ResourceServer, now: Time) -> Result<ExternalUser, String> {
    let preferred = server.preferred_username_claims.iter().map(String::as_str);
    let name = preferred.chain(NAME_CLAIMS).find_map(|claim| claims.text(claim).filter(|it| !it.is_empty()));
    let name = name.ok_or("no claim of the token names its user")?;
    let fault =
        |cause: String| format!("the token of {name:.255} {cause}", name = name.escape_debug().to_string());
    let expires_at = claims.time("exp").map_err(fault)?.ok_or_else(|| fault("has no expiry (exp)".into()))?;
    if expires_at <= now {
        return Err(fault(format!("expired at {expires_at}")));
    }
    if let Some(start) = claims.time("nbf").map_err(fault)?.filter(|it| *it > now.plus_ms(CLOCK_SKEW_MS)) {
        return Err(fault(format!("is not valid before {start}")));
    }
    let (tags, permissions) = rights::read(&scopes::gather(claims, server).map_err(fault)?, claims);
    Ok(ExternalUser::new(name.into(), tags, Some(expires_at), Rights::Scopes(permissions)))
}

impl Backend for OAuth2Backend {
    fn authenticate<'a>(
        &'a self,
        attempt: &'a LoginAttempt,
    ) -> Pending<'a, Result<ExternalUser, BackendRefusal>> {
        let now =
            SystemTime::UNIX_EPOCH.elapsed().map_or(Time::NEVER, |since| Time(since.as_millis() as u64));
        Box::pin(self.check(attempt.password().unwrap_or_default(), now))
    }
}
