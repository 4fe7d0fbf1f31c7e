//! One identity provider: whether a token has its signature, and its name as the issuer.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use leveret_config::{ClientTls, OAuthProvider};
use leveret_model::BackendRefusal::{self, Denied, Stale, Unavailable};
use tokio::time::timeout;
use tracing::warn;

use super::discovery::{self, Metadata};
use super::https;
use super::jwt::Jwt;
use super::refreshed::Refreshed;
use super::signing_key::SigningKey;

/// For a login that waits for the provider. It is within the default time for a handshake.
const TIME_LIMIT: Duration = Duration::from_secs(7);
const MAX_KEY_FILE_BYTES: u64 = 1 << 20;
/// Of those that share a token's key id. Each costs a signature check.
const MAX_KEYS_TRIED: usize = 8;

pub(super) struct Provider {
    settings: OAuthProvider,
    own_keys: Vec<SigningKey>,
    metadata: Option<Arc<Refreshed<Metadata>>>,
    published_keys: Option<Refreshed<Vec<SigningKey>>>,
}

impl Provider {
    pub fn new(settings: &OAuthProvider, interval: Duration) -> Result<Self, String> {
        let OAuthProvider { prefix, tls, jwks_uri, .. } = settings;
        let fault = |key: &str, cause| format!("{prefix}.{key}: {cause}");
        let own_keys = settings.signing_keys.iter().map(|(id, path)| {
            read_key(id, path).map_err(|cause| fault(&format!("signing_keys.{id}"), cause))
        });
        let own_keys = own_keys.collect::<Result<Vec<_>, _>>()?;
        let metadata =
            discovery::url_of(settings).map(|url| discovery::watch(url, tls, interval).map(Arc::new));
        let metadata = metadata.transpose().map_err(|cause| fault("issuer", cause))?;
        jwks_uri
            .iter()
            .try_for_each(|url| https::check(url, tls))
            .map_err(|cause| fault("jwks_uri", cause))?;
        let published_keys = (jwks_uri.is_some() || metadata.is_some()).then(|| {
            let source = (jwks_uri.clone(), metadata.clone(), tls.clone());
            Refreshed::spawn("signing keys", interval, move || {
                let (jwks_uri, metadata, tls) = source.clone();
                fetch_keys(jwks_uri, metadata, tls)
            })
        });
        // So that a mistake shows in the log at once, and a follower has the keys before it leads. A broker with
        // keys of its own may have no way to its issuer.
        if let Some(keys) = published_keys.as_ref().filter(|_| own_keys.is_empty() || jwks_uri.is_some()) {
            keys.demand();
        }
        if settings.issuer.is_none() && settings.accepted_issuers.is_empty() {
            warn!("a token from any issuer that has these keys is accepted: set {prefix}.accepted_issuers.1");
        }
        Ok(Self { settings: settings.clone(), own_keys, metadata, published_keys })
    }

    pub async fn verify(&self, jwt: &Jwt<'_>) -> Result<(), BackendRefusal> {
        let verify = async { self.check_signature(jwt).await.map(|()| self.check_issuer(jwt))?.await };
        let late =
            |_| Err(Unavailable(format!("no answer from the provider within {} s", TIME_LIMIT.as_secs())));
        timeout(TIME_LIMIT, verify).await.unwrap_or_else(late)
    }

    async fn check_signature(
        &self,
        Jwt { header, signed, signature, .. }: &Jwt<'_>,
    ) -> Result<(), BackendRefusal> {
        let OAuthProvider { prefix, algorithms, default_key, .. } = &self.settings;
        if header.crit.is_some() {
            return Err(Denied(
                "the token has a critical extension (crit) that Leveret does not know".into(),
            ));
        }
        if !algorithms.is_empty() && !algorithms.contains(&header.alg) {
            return Err(Denied(format!("the token's algorithm is not in {prefix}.algorithms")));
        }
        let id = header.kid.as_ref().or(default_key.as_ref());
        let is_named = |key: &&SigningKey| key.id.as_ref() == id;
        let has_key = |keys: &Vec<SigningKey>| keys.iter().any(|key| is_named(&key));
        let mut published = self.published_keys.as_ref().and_then(Refreshed::current);
        if let Some(keys) = &self.published_keys
            && !has_key(&self.own_keys)
            && !published.as_deref().is_some_and(has_key)
        {
            published = Some(keys.fetch(has_key).await.map_err(Unavailable)?);
        }
        let keys = self.own_keys.iter().chain(published.as_deref().into_iter().flatten());
        let outcomes = keys
            .filter(is_named)
            .take(MAX_KEYS_TRIED)
            .map(|key| key.verifies(&header.alg, signed, signature));
        Err(Denied(match outcomes.max() {
            Some(Some(true)) => return Ok(()),
            Some(Some(false)) => "the token's signature is wrong".into(),
            Some(None) => "the token's algorithm is not one that its key is for".into(),
            None if id.is_none() => {
                format!("the token names no key (kid), and {prefix}.default_key is not set")
            }
            None => "the provider has no usable key with the token's key id (kid)".into(),
        }))
    }

    /// A provider may call itself by another name than the URL at which the broker reaches it, as UAA does, and
    /// Keycloak behind a proxy. Its discovery document has that name.
    async fn check_issuer(&self, jwt: &Jwt<'_>) -> Result<(), BackendRefusal> {
        let OAuthProvider { prefix, issuer, accepted_issuers, .. } = &self.settings;
        let claimed = jwt.claims.text("iss").unwrap_or_default();
        let is_claimed = |name: &String| {
            !claimed.is_empty() && name.trim_end_matches('/') == claimed.trim_end_matches('/')
        };
        let names = Vec::from_iter(issuer.iter().chain(accepted_issuers));
        if names.is_empty() || names.into_iter().any(is_claimed) {
            return Ok(());
        }
        let shown = &claimed[..claimed.floor_char_boundary(200)];
        let cause = format!(
            "the token's issuer (iss) is {shown:?}, which is not {prefix}.issuer or in accepted_issuers"
        );
        let Some(metadata) = &self.metadata else { return Err(Stale(cause)) };
        match metadata.current_or_fetch().await {
            Ok(metadata) if metadata.issuer.as_ref().is_some_and(is_claimed) => Ok(()),
            Ok(_) => Err(Stale(cause)),
            Err(failure) => Err(Unavailable(format!("{cause}, and discovery fails: {failure}"))),
        }
    }
}

fn read_key(id: &str, path: &Path) -> Result<SigningKey, String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_KEY_FILE_BYTES).read_to_string(&mut text))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(SigningKey::from_file(id, &text)?)
}

/// A key set may also have keys for other uses, and of kinds that are new. Those are left out.
async fn fetch_keys(
    jwks_uri: Option<String>,
    metadata: Option<Arc<Refreshed<Metadata>>>,
    tls: ClientTls,
) -> Result<Vec<SigningKey>, String> {
    let url = match (jwks_uri, metadata) {
        (None, Some(metadata)) => metadata.current_or_fetch().await?.jwks_uri.clone(),
        (url, _) => url,
    };
    let url = url.ok_or("the discovery document has no jwks_uri with https")?;
    let set = https::get(&url, &tls).await?;
    let keys = set["keys"]
        .as_array()
        .ok_or_else(|| format!("{}: the answer has no list of keys", https::shown(&url)))?;
    Ok(keys.iter().filter_map(SigningKey::published).collect())
}
