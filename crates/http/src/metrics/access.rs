//! Who may read which page of metrics.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use leveret_config::MetricsAccess;

use super::Endpoint;
use crate::{Api, Caller, Error, Peer, Role};

pub(super) async fn admit(api: &Api, endpoint: &Endpoint, request: &mut Parts) -> Result<(), Error> {
    let is_local = matches!(request.extensions.get(), Some(Peer::Network(peer)) if peer.ip().is_loopback());
    let needs_login = match api.handle().config().metrics.access {
        MetricsAccess::Open => false,
        MetricsAccess::LoginForNames => !is_local && !matches!(endpoint, Endpoint::Aggregated),
        MetricsAccess::LoginForAll => true,
    };
    if needs_login {
        Caller::from_request_parts(request, api).await?.require(Role::Monitoring)?;
    }
    Ok(())
}
