//! OpenID Connect Discovery: what a provider says about itself.

use std::time::Duration;

use leveret_config::{ClientTls, OAuthEndpoints, OAuthProvider};

use super::https;
use super::refreshed::Refreshed;

/// Each URL in it is `https`, since a browser may be sent there.
pub(super) struct Metadata {
    pub issuer: Option<String>,
    pub jwks_uri: Option<String>,
    pub endpoints: OAuthEndpoints,
}

/// Where the provider's document is, if it has an issuer.
pub(super) fn url_of(provider: &OAuthProvider) -> Option<String> {
    let issuer = provider.issuer.as_deref()?;
    let (base, query) = issuer.split_at(issuer.find('?').unwrap_or(issuer.len()));
    let url =
        format!("{}/{}{query}", base.trim_end_matches('/'), provider.discovery_path.trim_start_matches('/'));
    Some(https::with_query(&url, provider.discovery_params.iter().map(|(name, value)| (&**name, &**value))))
}

pub(super) fn watch(url: String, tls: &ClientTls, interval: Duration) -> Result<Refreshed<Metadata>, String> {
    https::check(&url, tls)?;
    let tls = tls.clone();
    Ok(Refreshed::spawn("discovery document", interval, move || fetch(url.clone(), tls.clone())))
}

async fn fetch(url: String, tls: ClientTls) -> Result<Metadata, String> {
    let document = https::get(&url, &tls).await?;
    let text = |name: &str| document[name].as_str().map(String::from);
    let endpoint = |name| text(name).filter(|it| https::parse_url(it).is_ok());
    let endpoints = OAuthEndpoints {
        authorization: endpoint("authorization_endpoint"),
        token: endpoint("token_endpoint"),
        end_session: endpoint("end_session_endpoint"),
    };
    let jwks_uri = endpoint("jwks_uri");
    if jwks_uri.is_none() && endpoints.token.is_none() {
        return Err(format!(
            "{}: the answer has no jwks_uri or token_endpoint with https",
            https::shown(&url)
        ));
    }
    Ok(Metadata { issuer: text("issuer"), jwks_uri, endpoints })
}
