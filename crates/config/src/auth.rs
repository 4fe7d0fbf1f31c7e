//! The chain of auth backends, and the settings of the HTTP backend and of the cache.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::value::Value;
use crate::{Error, InvalidValue, Secret};

const MAX_TIMEOUT_MS: u64 = 600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BackendKind {
    Internal,
    /// As `Internal`, for clients on the broker's own machine only.
    InternalLoopback,
    OAuth2,
    Ldap,
    Http,
}

impl BackendKind {
    const ALL: [Self; 5] = [Self::Internal, Self::InternalLoopback, Self::OAuth2, Self::Ldap, Self::Http];

    pub fn name(self) -> &'static str {
        ["internal", "internal_loopback", "oauth2", "ldap", "http"][self as usize]
    }

    pub fn is_internal(self) -> bool {
        matches!(self, Self::Internal | Self::InternalLoopback)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BackendChoice {
    pub kind: BackendKind,
    /// Never for the broker's own accounts, which are in memory anyway.
    pub is_cached: bool,
}

/// One place in a chain: who checks the secret, and who then decides what the user may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChainEntry {
    pub authn: BackendChoice,
    pub authz: BackendChoice,
}

impl ChainEntry {
    pub const INTERNAL: Self = {
        let internal = BackendChoice { kind: BackendKind::Internal, is_cached: false };
        Self { authn: internal, authz: internal }
    };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Auth {
    /// For the messaging protocols. Never empty.
    pub chain: Vec<ChainEntry>,
    /// For the management API and the metrics. Never empty.
    pub api_chain: Vec<ChainEntry>,
    pub http: AuthHttp,
    pub cache: AuthCache,
}

impl Default for Auth {
    fn default() -> Self {
        let (chain, http, cache) = (vec![ChainEntry::INTERNAL], AuthHttp::default(), AuthCache::default());
        Self { api_chain: chain.clone(), chain, http, cache }
    }
}

impl Auth {
    /// Those of both chains, with repetitions.
    pub fn backends(&self) -> impl Iterator<Item = BackendChoice> {
        self.chain.iter().chain(&self.api_chain).flat_map(|entry| [entry.authn, entry.authz])
    }

    pub fn uses(&self, kind: BackendKind) -> bool {
        self.backends().any(|backend| backend.kind == kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuthHttp {
    /// Whether the form goes into the URL, password and all.
    pub uses_get: bool,
    /// URLs, which may have a password in them.
    pub user_path: Option<Secret>,
    pub vhost_path: Option<Secret>,
    pub resource_path: Option<Secret>,
    pub topic_path: Option<Secret>,
    pub request_timeout: Duration,
    pub connection_timeout: Option<Duration>,
}

impl Default for AuthHttp {
    fn default() -> Self {
        let (user_path, vhost_path, resource_path, topic_path, connection_timeout) = Default::default();
        // Well within `handshake_timeout`, so that the next backend of a chain is still in time.
        let request_timeout = Duration::from_secs(5);
        Self {
            uses_get: false,
            user_path,
            vhost_path,
            resource_path,
            topic_path,
            request_timeout,
            connection_timeout,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AuthCache {
    pub ttl: Duration,
    pub keeps_refusals: bool,
}

impl Default for AuthCache {
    fn default() -> Self {
        Self { ttl: Duration::from_secs(15), keeps_refusals: false }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Named {
    Backend(BackendKind),
    Cache,
}

impl Named {
    fn parse(value: &Value) -> Result<Self, InvalidValue> {
        let name = value.text.trim().to_lowercase();
        let name = name.strip_prefix("rabbit_auth_backend_").unwrap_or(&name);
        match BackendKind::ALL.into_iter().find(|kind| kind.name() == name) {
            Some(kind) => Ok(Self::Backend(kind)),
            None if name == "oauth" => Ok(Self::Backend(BackendKind::OAuth2)),
            None if name == "cache" => Ok(Self::Cache),
            None => {
                Err(InvalidValue::expected("one of: internal, internal_loopback, oauth2, ldap, http, cache"))
            }
        }
    }
}

#[derive(Default)]
struct EntryDraft {
    place: String,
    authn: Option<Named>,
    authz: Option<Named>,
}

impl EntryDraft {
    fn set(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let named = Named::parse(value)?;
        self.place = value.place.into();
        for (role, other) in [(&mut self.authn, "authz"), (&mut self.authz, "authn")] {
            if value.last_word() != other && role.replace(named).is_some() {
                return Err(InvalidValue::because(
                    "another line gives this place in the chain a backend too",
                ));
            }
        }
        Ok(())
    }

    /// As in RabbitMQ, a backend that is given one role has the other too.
    fn roles(&self) -> Option<(Named, Named)> {
        self.authn.or(self.authz).zip(self.authz.or(self.authn))
    }
}

#[derive(Default)]
pub(crate) struct AuthDraft {
    auth: Auth,
    chain: BTreeMap<u32, EntryDraft>,
    api_chain: BTreeMap<u32, EntryDraft>,
    cached: EntryDraft,
    has_http_method: bool,
}

impl AuthDraft {
    pub fn set_backend(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let position = value
            .name
            .parse()
            .map_err(|_| InvalidValue::because("the place in the chain must be a number"))?;
        let chain = if value.first_word() == "http_dispatch" { &mut self.api_chain } else { &mut self.chain };
        chain.entry(position).or_default().set(value)
    }

    pub fn set_cache(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let cache = &mut self.auth.cache;
        match value.last_word() {
            "cache_ttl" => value.integer(0..=u32::MAX.into()).map(|ms| cache.ttl = Duration::from_millis(ms)),
            "cache_refusals" => value.boolean().map(|keeps| cache.keeps_refusals = keeps),
            _ => self.cached.set(value),
        }
    }

    pub fn set_http(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let (http, timeout) =
            (&mut self.auth.http, || value.integer(1..=MAX_TIMEOUT_MS).map(Duration::from_millis));
        let url = || Some(Secret::new(value.text.trim()));
        match value.last_word() {
            "http_method" => {
                (http.uses_get, self.has_http_method) =
                    (value.choice(&[("post", false), ("get", true)])?, true)
            }
            "request_timeout" => http.request_timeout = timeout()?,
            "connection_timeout" => http.connection_timeout = Some(timeout()?),
            "user_path" => http.user_path = url(),
            "vhost_path" => http.vhost_path = url(),
            "resource_path" => http.resource_path = url(),
            _ => http.topic_path = url(),
        }
        Ok(())
    }

    /// `None` if it has no entry.
    fn finish_chain(&self, drafts: &BTreeMap<u32, EntryDraft>) -> Result<Option<Vec<ChainEntry>>, Error> {
        let entry = |draft: &EntryDraft| {
            let choose = |named, cached: Option<Named>| match (named, cached) {
                (Named::Backend(kind), _) => Ok(BackendChoice { kind, is_cached: false }),
                (Named::Cache, Some(Named::Backend(kind))) => {
                    Ok(BackendChoice { kind, is_cached: !kind.is_internal() })
                }
                (Named::Cache, Some(Named::Cache)) => {
                    Err(Error::new(&self.cached.place, "the cache cannot cache itself"))
                }
                (Named::Cache, None) => {
                    Err(Error::new(&draft.place, "the cache needs auth_cache.cached_backend"))
                }
            };
            let ((authn, authz), cached) =
                (draft.roles().expect("a line has made it"), self.cached.roles().unzip());
            Ok(ChainEntry { authn: choose(authn, cached.0)?, authz: choose(authz, cached.1)? })
        };
        (!drafts.is_empty()).then(|| drafts.values().map(entry).collect()).transpose()
    }

    pub fn finish(self, warnings: &mut Vec<String>) -> Result<Auth, Error> {
        let chain = self.finish_chain(&self.chain)?.unwrap_or_else(|| vec![ChainEntry::INTERNAL]);
        let api_chain = self.finish_chain(&self.api_chain)?.unwrap_or_else(|| chain.clone());
        let auth = Auth { chain, api_chain, ..self.auth };
        if auth.uses(BackendKind::Http) && auth.http.user_path.is_none() {
            return Err(Error::new("auth_http.user_path", "it is missing, and the backend http needs it"));
        }
        if auth.uses(BackendKind::Http) && !self.has_http_method {
            warnings.push(
                "auth_http.http_method is not set. Leveret uses post, which keeps passwords out of URLs; if the server \
                 takes only RabbitMQ's default, set it to get"
                    .into(),
            );
        }
        Ok(auth)
    }
}
