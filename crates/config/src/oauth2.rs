//! The settings of logins by OAuth 2 tokens: who signs them, and how their claims are read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::value::Value;
use crate::{ClientTls, Error, InvalidValue};

const PREFIX: &str = "auth_oauth2";
const DISCOVERY_PATH: &str = ".well-known/openid-configuration";
const ALGORITHMS: [&str; 12] = [
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA", "HS256", "HS384",
    "HS512",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OAuth2 {
    /// Their ids differ.
    pub resource_servers: Vec<ResourceServer>,
    /// Those that a resource server uses.
    pub providers: Vec<OAuthProvider>,
    pub verifies_audience: bool,
    pub key_refresh_seconds: u32,
}

impl Default for OAuth2 {
    fn default() -> Self {
        Self {
            resource_servers: Vec::new(),
            providers: Vec::new(),
            verifies_audience: true,
            key_refresh_seconds: 300,
        }
    }
}

/// An audience that the broker answers to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceServer {
    pub id: String,
    /// An index into `OAuth2::providers`.
    pub provider: usize,
    pub scope_prefix: String,
    /// The `type` of the Rich Authorization Requests that count.
    pub request_type: Option<String>,
    /// Each is a path of claims with dots between them.
    pub additional_scopes_keys: Vec<String>,
    pub scope_aliases: BTreeMap<String, Vec<String>>,
    pub preferred_username_claims: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OAuthProvider {
    /// What its keys begin with, for messages.
    pub prefix: String,
    pub issuer: Option<String>,
    /// Further values that a token's `iss` may have.
    pub accepted_issuers: Vec<String>,
    pub discovery_path: String,
    pub discovery_params: Vec<(String, String)>,
    pub jwks_uri: Option<String>,
    pub endpoints: OAuthEndpoints,
    /// By key id.
    pub signing_keys: Vec<(String, PathBuf)>,
    pub default_key: Option<String>,
    /// Empty for all that suit a key.
    pub algorithms: Vec<String>,
    pub tls: ClientTls,
}

/// Those that are set take the place of what discovery says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OAuthEndpoints {
    pub authorization: Option<String>,
    pub token: Option<String>,
    pub end_session: Option<String>,
}

#[derive(Default)]
struct ResourceServerDraft {
    id: Option<String>,
    provider: Option<String>,
    scope_prefix: Option<String>,
    request_type: Option<String>,
    additional_scopes_key: Option<String>,
    /// Each alias and its scopes, by the word in their keys.
    aliases: BTreeMap<String, (Option<String>, Option<String>)>,
    /// By the number in their keys, and then by its text.
    username_claims: BTreeMap<(Option<u64>, String), String>,
}

#[derive(Default)]
pub(crate) struct OAuth2Draft {
    /// The keys without a name in them are under `None`.
    resource_servers: BTreeMap<Option<String>, ResourceServerDraft>,
    providers: BTreeMap<Option<String>, OAuthProvider>,
    /// `jwks_url`, the older name of `jwks_uri`.
    jwks_url: Option<String>,
}

/// Splits a key `PREFIX.GROUP.NAME.REST` or `PREFIX.REST` into the name, and the rest as the table spells it.
pub(crate) fn name_and_option<'a>(value: &Value<'a>, group: &str) -> (Option<String>, &'a str) {
    let (_, rest) = value.key.split_once('.').unwrap_or_default();
    match rest.strip_prefix(group).and_then(|rest| rest.strip_prefix(".*.")) {
        Some(option) => (value.words.get(2).cloned(), option),
        None => (None, rest),
    }
}

pub(crate) fn url(value: &Value, schemes: &[&str]) -> Result<String, InvalidValue> {
    let text = value.text.trim();
    let is_valid = text.split_once("://").is_some_and(|(scheme, rest)| {
        let host = rest.split(['/', '?']).next().unwrap_or_default();
        schemes.contains(&scheme) && !host.is_empty() && !host.contains('@')
    });
    (is_valid && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| text.into()).ok_or_else(|| {
        InvalidValue::expected(format!("an {} URL without a user or a password", schemes.join(" or ")))
    })
}

impl OAuth2Draft {
    pub fn set_resource_server(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let (name, option) = name_and_option(value, "resource_servers");
        let (server, text) = (self.resource_servers.entry(name).or_default(), Some(value.text.to_owned()));
        match option {
            "resource_server_id" | "id" => server.id = Some(value.short_text()?),
            "default_oauth_provider" | "oauth_provider_id" => server.provider = text,
            "scope_prefix" => server.scope_prefix = text,
            "resource_server_type" => server.request_type = text,
            "additional_scopes_key" => server.additional_scopes_key = text,
            "preferred_username_claims.*" => {
                server
                    .username_claims
                    .insert((value.name.parse().ok(), value.name.into()), value.text.into());
            }
            "scope_aliases.*.alias" => server.aliases.entry(value.name.into()).or_default().0 = text,
            "scope_aliases.*.scope" => server.aliases.entry(value.name.into()).or_default().1 = text,
            // The space keeps it apart from a pair of keys with the same word.
            _ => drop(server.aliases.insert(format!(" {}", value.name), (Some(value.name.into()), text))),
        }
        Ok(())
    }

    pub fn set_provider(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let (name, option) = name_and_option(value, "oauth_providers");
        let provider = self.providers.entry(name).or_default();
        let (https, name, text) = (|| url(value, &["https"]).map(Some), value.name.into(), value.text.into());
        match option {
            "issuer" => provider.issuer = https()?,
            "accepted_issuers.*" => provider.accepted_issuers.push(text),
            "discovery_endpoint_path" => provider.discovery_path = text,
            "discovery_endpoint_params.*" => provider.discovery_params.push((name, text)),
            "jwks_uri" => provider.jwks_uri = https()?,
            "jwks_url" => self.jwks_url = https()?,
            "authorization_endpoint" => provider.endpoints.authorization = https()?,
            "token_endpoint" => provider.endpoints.token = https()?,
            "end_session_endpoint" => provider.endpoints.end_session = https()?,
            "signing_keys.*" => provider.signing_keys.push((name, value.existing_path()?)),
            "default_key" => provider.default_key = Some(text),
            "algorithms.*" => provider.algorithms.push(value.choice(&ALGORITHMS.map(|it| (it, it)))?.into()),
            _ => provider.tls.set(value)?,
        }
        Ok(())
    }

    /// `tls` is that of the provider without a name.
    pub fn finish(mut self, settings: &mut OAuth2, tls: &ClientTls) -> Result<(), Error> {
        let root = self.resource_servers.remove(&None).unwrap_or_default();
        let root_provider = self.providers.entry(None).or_default();
        root_provider.tls = tls.clone();
        root_provider.jwks_uri = root_provider.jwks_uri.take().or(self.jwks_url);
        let named = self.resource_servers.iter().map(|(name, server)| (name.as_ref(), server));
        for (name, server) in named.chain([(None, &root)]) {
            let Some(id) = server.id.as_ref().or(name) else { continue };
            let place = name.map_or(PREFIX.into(), |name| format!("{PREFIX}.resource_servers.{name}"));
            let fault = |problem| Error::new(&place, problem);
            if settings.resource_servers.iter().any(|other| other.id == *id) {
                return Err(fault(format!("two resource servers have the id {id}")));
            }
            let provider =
                finish_provider(&self.providers, server.provider.clone().or(root.provider.clone()));
            let provider = provider.map_err(fault)?;
            let index = settings.providers.iter().position(|known| *known == provider).unwrap_or_else(|| {
                settings.providers.push(provider);
                settings.providers.len() - 1
            });
            settings.resource_servers.push(server.finish(&root, id, index).map_err(fault)?);
        }
        Ok(())
    }
}

fn finish_provider(
    providers: &BTreeMap<Option<String>, OAuthProvider>,
    name: Option<String>,
) -> Result<OAuthProvider, String> {
    let prefix = name.as_ref().map_or(PREFIX.into(), |name| format!("{PREFIX}.oauth_providers.{name}"));
    let has_keys =
        |it: &&OAuthProvider| it.issuer.is_some() || it.jwks_uri.is_some() || !it.signing_keys.is_empty();
    let Some(mut provider) = providers.get(&name).filter(has_keys).cloned() else {
        return Err(format!("no token could be checked: set {prefix}.issuer, .jwks_uri or .signing_keys"));
    };
    if provider.discovery_path.is_empty() {
        provider.discovery_path = DISCOVERY_PATH.into();
    }
    Ok(OAuthProvider { prefix, ..provider })
}

impl ResourceServerDraft {
    /// What it does not set, it takes from `root`.
    fn finish(&self, root: &Self, id: &str, provider: usize) -> Result<ResourceServer, String> {
        let inherited = |option: fn(&Self) -> &Option<String>| option(self).clone().or(option(root).clone());
        let words = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        let aliases = if self.aliases.is_empty() { &root.aliases } else { &self.aliases };
        let claims =
            if self.username_claims.is_empty() { &root.username_claims } else { &self.username_claims };
        let scope_aliases = aliases.iter().map(|(word, pair)| match pair {
            (Some(alias), Some(scopes)) => Ok((alias.clone(), words(scopes))),
            _ => Err(format!("scope_aliases.{word} needs both .alias and .scope")),
        });
        Ok(ResourceServer {
            id: id.into(),
            provider,
            scope_prefix: inherited(|it| &it.scope_prefix).unwrap_or_else(|| format!("{id}.")),
            request_type: inherited(|it| &it.request_type).filter(|it| !it.is_empty()),
            additional_scopes_keys: words(&inherited(|it| &it.additional_scopes_key).unwrap_or_default()),
            scope_aliases: scope_aliases.collect::<Result<_, _>>()?,
            preferred_username_claims: claims.values().cloned().collect(),
        })
    }
}
