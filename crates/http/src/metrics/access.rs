//! Who may read which page of metrics.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use leveret_config::MetricsAccess;

use super::Endpoint;
use crate::{Api, Caller, Error, Peer, Role};

pub(super) enum Admitted {
    ToAll,
    /// To the node's own metrics, which name no queue.
    ToNode,
}

pub(super) async fn admit(api: &Api, endpoint: &Endpoint, request: &mut Parts) -> Result<Admitted, Error> {
    let is_local = matches!(request.extensions.get(), Some(Peer::Network(peer)) if peer.ip().is_loopback());
    let lacks_leader = || api.handle().cluster().is_some_and(|cluster| cluster.status().leader.is_none());
    match api.handle().config().metrics.access {
        MetricsAccess::Open => {}
        MetricsAccess::LoginForNames if is_local || matches!(endpoint, Endpoint::Aggregated) => {}
        // Only a leader can check a login, and a scrape must be able to tell that there is none.
        MetricsAccess::LoginForNames if lacks_leader() => return Ok(Admitted::ToNode),
        MetricsAccess::LoginForNames | MetricsAccess::LoginForAll => {
            Caller::from_request_parts(request, api).await?.require(Role::Monitoring)?;
        }
    }
    Ok(Admitted::ToAll)
}
