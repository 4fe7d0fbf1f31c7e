//! The console as a client of a provider: the authorization code flow with PKCE, renewal and logout.
//!
//! The broker makes the calls, so that no page gets a token or the client's secret. It keeps nothing between them,
//! so that any node can take the next step.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use hyper::header::{CONTENT_TYPE, ORIGIN};
use hyper::{Method, Request};
use leveret_config::{OAuthClient, OAuthEndpoints, OAuthProvider};
use ring::digest::{SHA256, digest};

use super::discovery::{self, Metadata};
use super::https;
use super::jwt::Jwt;
use super::refreshed::Refreshed;
use crate::Throttle;

/// Below the console's address. It is RabbitMQ's, so a provider that knows that console needs no change.
const CALLBACK: &str = "js/oidc-oauth/login-callback.html";
const MAX_CALLS: usize = 16;
/// The console waits 10 s for an answer.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(300);

/// The text is for the log, and holds no code or token.
#[derive(Debug)]
pub enum SignOnError {
    Refused(String),
    Unavailable(String),
}

use SignOnError::{Refused, Unavailable};

/// One login that a browser has begun.
pub struct SignOnAttempt<'a> {
    /// Random, and known only to that browser's cookie. The state, the nonce and PKCE's verifier come from it.
    pub secret: &'a str,
    /// The console's address, with a slash at its end.
    pub console_url: &'a str,
}

fn hashed(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, text.as_bytes()))
}

impl SignOnAttempt<'_> {
    fn derive(&self, purpose: &str) -> String {
        hashed(&format!("{purpose} {}", self.secret))
    }

    fn redirect_uri(&self) -> String {
        format!("{}{CALLBACK}", self.console_url)
    }
}

pub struct Tokens {
    /// It is not verified yet.
    pub access: String,
    pub refresh: Option<String>,
    pub id: Option<String>,
}

pub struct SignOnClient {
    provider: OAuthProvider,
    client: OAuthClient,
    metadata: Refreshed<Metadata>,
    throttle: Throttle,
}

/// The operator's parameters follow, but cannot replace any of the protocol's.
fn joined<'a>(own: &[(&'a str, &'a str)], more: &'a [(String, String)]) -> Vec<(&'a str, &'a str)> {
    let more = more.iter().filter(|(name, _)| own.iter().all(|(taken, _)| taken != name));
    own.iter().copied().chain(more.map(|(name, value)| (&**name, &**value))).collect()
}

impl SignOnClient {
    /// It must be called within a Tokio runtime.
    pub fn new(provider: &OAuthProvider, client: &OAuthClient) -> Result<Self, String> {
        let url = client.metadata_url.clone().or(discovery::url_of(provider)).unwrap_or_default();
        Ok(Self {
            provider: provider.clone(),
            client: client.clone(),
            metadata: discovery::watch(url, &provider.tls, DISCOVERY_INTERVAL)?,
            throttle: Throttle::new(MAX_CALLS, TIME_LIMIT),
        })
    }

    async fn endpoint(
        &self,
        pick: fn(&OAuthEndpoints) -> &Option<String>,
    ) -> Result<Option<String>, SignOnError> {
        match pick(&self.provider.endpoints) {
            Some(url) => Ok(Some(url.clone())),
            None => Ok(pick(&self.metadata.current_or_fetch().await.map_err(Unavailable)?.endpoints).clone()),
        }
    }

    /// Where the browser is to go.
    pub async fn authorization_url(&self, attempt: &SignOnAttempt<'_>) -> Result<String, SignOnError> {
        let endpoint = self.endpoint(|it| &it.authorization).await?;
        let endpoint =
            endpoint.ok_or(Unavailable("the provider has no authorization_endpoint with https".into()))?;
        let own = [
            ("response_type", "code"),
            ("client_id", &self.client.id),
            ("redirect_uri", &attempt.redirect_uri()),
            ("scope", &self.client.scopes),
            ("state", &attempt.derive("state")),
            ("nonce", &attempt.derive("nonce")),
            ("code_challenge", &hashed(&attempt.derive("verifier"))),
            ("code_challenge_method", "S256"),
        ];
        Ok(https::with_query(&endpoint, joined(&own, &self.client.authorization_params)))
    }

    /// The arguments are what the browser has come back with. `issuer` is that of RFC 9207.
    pub async fn redeem(
        &self,
        attempt: &SignOnAttempt<'_>,
        code: &str,
        state: &str,
        issuer: Option<&str>,
    ) -> Result<Tokens, SignOnError> {
        if state != attempt.derive("state") {
            return Err(Refused("the state is not that of the login which this browser has begun".into()));
        }
        if let Some(issuer) = issuer
            && self.provider.issuer.as_deref() != Some(issuer)
            && self.metadata.current_or_fetch().await.map_err(Unavailable)?.issuer.as_deref() != Some(issuer)
        {
            return Err(Refused("the code is from another provider than the one that was asked".into()));
        }
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &attempt.redirect_uri()),
            ("code_verifier", &attempt.derive("verifier")),
        ];
        let tokens = self.ask_for_tokens(&grant, attempt.console_url).await?;
        if self.client.scopes.split(' ').any(|scope| scope == "openid") {
            // It has come straight from the provider over TLS, which OpenID Connect accepts in place of its signature.
            let id = tokens.id.as_ref().and_then(|token| Jwt::parse(token.as_bytes()).ok());
            let claims = id.ok_or(Refused("the provider has given no ID token".into()))?.claims;
            if claims.text("nonce") != Some(&attempt.derive("nonce"))
                || !claims.words("aud").contains(&&*self.client.id)
            {
                return Err(Refused("the ID token has the nonce or the audience of another login".into()));
            }
        }
        Ok(tokens)
    }

    pub async fn renew(&self, refresh_token: &str, console_url: &str) -> Result<Tokens, SignOnError> {
        self.ask_for_tokens(&[("grant_type", "refresh_token"), ("refresh_token", refresh_token)], console_url)
            .await
    }

    /// Where the browser is to go so that the provider ends its own session too, if it can.
    pub async fn logout_url(
        &self,
        id_token: Option<&str>,
        console_url: &str,
    ) -> Result<Option<String>, SignOnError> {
        let params = [("client_id", &*self.client.id), ("post_logout_redirect_uri", console_url)];
        let params = params.into_iter().chain(id_token.map(|token| ("id_token_hint", token)));
        Ok(self.endpoint(|it| &it.end_session).await?.map(|endpoint| https::with_query(&endpoint, params)))
    }

    async fn ask_for_tokens(&self, grant: &[(&str, &str)], console_url: &str) -> Result<Tokens, SignOnError> {
        let url = self.endpoint(|it| &it.token).await?;
        let url = url.ok_or(Unavailable("the provider has no token_endpoint with https".into()))?;
        let mut own = [grant, &[("client_id", &self.client.id)]].concat();
        let mut request =
            Request::builder().method(Method::POST).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        match &self.client.secret {
            Some(secret) => own.push(("client_secret", secret.expose())),
            // Microsoft Entra ID serves a client that is registered as a single-page application only with an origin.
            None => {
                request = request.header(ORIGIN, Vec::from_iter(console_url.split('/').take(3)).join("/"))
            }
        }
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(joined(&own, &self.client.token_params))
            .finish();
        let call = self.throttle.run(https::call(&url, &self.provider.tls, request, form.into()));
        let (status, answer) = call.await.flatten().map_err(Unavailable)?;
        let text = |name: &str| answer[name].as_str().map(String::from);
        // Only the code of an error is passed on, since its description may quote the request.
        let is_code =
            |text: &String| text.len() <= 40 && text.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
        match (text("access_token").filter(|_| status.is_success()), text("error").filter(is_code)) {
            (Some(access), _) => Ok(Tokens { access, refresh: text("refresh_token"), id: text("id_token") }),
            (None, Some(code)) if status.is_client_error() => {
                Err(Refused(format!("the provider answered {code}")))
            }
            _ => Err(Unavailable(format!(
                "{}: the server answered {status}, without a token",
                https::shown(&url)
            ))),
        }
    }
}
