//! The settings of logging in to the console through an identity provider.

use std::collections::BTreeMap;

use crate::oauth2::{name_and_option, url};
use crate::value::Value;
use crate::{BackendKind, Config, Error, InvalidValue, OAuthProvider, Secret};

const DEFAULT_SCOPES: &str = "openid profile";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SingleSignOn {
    /// Never empty.
    pub options: Vec<SignOnOption>,
    /// Whether the console also takes a name and a password.
    pub allows_passwords: bool,
}

/// One way to sign on, which ends in a token for one resource server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignOnOption {
    pub resource_server: String,
    pub label: Option<String>,
    /// The resource server's, with the `issuer` that the console is to use.
    pub provider: OAuthProvider,
    /// `None` if the provider begins the login, and posts a token to the broker.
    pub client: Option<OAuthClient>,
}

/// The console, as a provider knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OAuthClient {
    pub id: String,
    pub secret: Option<Secret>,
    pub scopes: String,
    /// In the place of the provider's discovery document.
    pub metadata_url: Option<String>,
    pub authorization_params: Vec<(String, String)>,
    pub token_params: Vec<(String, String)>,
}

#[derive(Clone, Default)]
struct OptionDraft {
    id: Option<String>,
    label: Option<String>,
    is_disabled: bool,
    provider_url: Option<String>,
    metadata_url: Option<String>,
    client_id: Option<String>,
    client_secret: Option<Secret>,
    scopes: Option<String>,
    begins_at_provider: Option<bool>,
    authorization_params: Option<Vec<(String, String)>>,
    token_params: Option<Vec<(String, String)>>,
}

#[derive(Default)]
pub(crate) struct SingleSignOnDraft {
    pub is_enabled: bool,
    pub allows_passwords: bool,
    /// The keys without a name in them are under `None`.
    options: BTreeMap<Option<String>, OptionDraft>,
}

impl SingleSignOnDraft {
    pub fn set(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let (name, key) = name_and_option(value, "oauth_resource_servers");
        let (option, text) = (self.options.entry(name).or_default(), Some(value.text.to_owned()));
        let param = (value.name.into(), value.text.into());
        match key {
            "id" => option.id = text,
            "label" => option.label = text,
            "disabled" => option.is_disabled = value.boolean()?,
            "oauth_provider_url" => option.provider_url = Some(url(value, &["http", "https"])?),
            "oauth_metadata_url" => option.metadata_url = Some(url(value, &["https"])?),
            "oauth_client_id" => option.client_id = Some(value.short_text()?),
            "oauth_client_secret" => option.client_secret = Some(value.secret()?),
            "oauth_scopes" => option.scopes = text,
            "oauth_initiated_logon_type" => {
                option.begins_at_provider =
                    Some(value.choice(&[("sp_initiated", false), ("idp_initiated", true)])?);
            }
            "oauth_authorization_endpoint_params.*" => {
                option.authorization_params.get_or_insert_default().push(param)
            }
            _ => option.token_params.get_or_insert_default().push(param),
        }
        Ok(())
    }

    pub fn finish(mut self, Config { auth, oauth2, .. }: &Config) -> Result<Option<SingleSignOn>, Error> {
        if !self.is_enabled {
            return Ok(None);
        }
        let fault = |problem: &str| Error::new("management.oauth_enabled", problem);
        if auth.api_chain.iter().all(|entry| entry.authn.kind != BackendKind::OAuth2) {
            return Err(fault("the management API's auth_backends must have oauth2"));
        }
        let root = self.options.remove(&None).unwrap_or_default();
        let mut named: BTreeMap<_, _> =
            self.options.into_iter().map(|(name, option)| (option.id.clone().or(name), option)).collect();
        let mut options = Vec::new();
        for server in &oauth2.resource_servers {
            let own = named.remove(&Some(server.id.clone())).unwrap_or_default();
            let option = own.finish(root.clone(), &server.id, &oauth2.providers[server.provider]);
            options.extend(option.map_err(fault)?);
        }
        if let Some(id) = named.into_keys().flatten().next() {
            return Err(fault(&format!(
                "oauth_resource_servers has {id}, which is no resource server of auth_oauth2"
            )));
        }
        if options.is_empty() {
            return Err(fault(
                "nobody could sign on: set auth_oauth2.resource_server_id, auth_oauth2.issuer and \
                 management.oauth_client_id",
            ));
        }
        Ok(Some(SingleSignOn { options, allows_passwords: self.allows_passwords }))
    }
}

impl OptionDraft {
    /// What it does not set, it takes from `root`. `None` is a resource server that is not for the console.
    fn finish(
        self,
        root: Self,
        id: &str,
        provider: &OAuthProvider,
    ) -> Result<Option<SignOnOption>, &'static str> {
        let issuer = self.provider_url.or(root.provider_url).or(provider.issuer.clone());
        let Some(issuer) = issuer.filter(|_| !self.is_disabled) else { return Ok(None) };
        let metadata_url = self.metadata_url.or(root.metadata_url);
        let client = match self.client_id.or(root.client_id) {
            _ if self.begins_at_provider.or(root.begins_at_provider) == Some(true) => None,
            None => return Ok(None),
            Some(_) if metadata_url.is_none() && !issuer.starts_with("https:") => {
                return Err("oauth_provider_url must be an https URL, since the broker gets tokens from it");
            }
            Some(id) => Some(OAuthClient {
                id,
                secret: self.client_secret.or(root.client_secret),
                scopes: self.scopes.or(root.scopes).unwrap_or(DEFAULT_SCOPES.into()),
                metadata_url,
                authorization_params: self
                    .authorization_params
                    .or(root.authorization_params)
                    .unwrap_or_default(),
                token_params: self.token_params.or(root.token_params).unwrap_or_default(),
            }),
        };
        let provider = OAuthProvider { issuer: Some(issuer), ..provider.clone() };
        Ok(Some(SignOnOption { resource_server: id.into(), label: self.label, provider, client }))
    }
}
