//! Requests that a reverse proxy has passed on. They arrive from the proxy's address, but are anyone's.

use std::net::{Ipv4Addr, SocketAddr};

use axum::extract::{Request, State};
use leveret_model::PROXY_HEADERS;

use crate::{Api, Peer, rebinding};

/// Where the proxy's own address would give a privilege, the request counts as from `0.0.0.0`. What the headers
/// say is never believed, since the client may have written them.
pub(crate) async fn remove_privilege(State(api): State<Api>, mut request: Request) -> Request {
    let is_proxied = PROXY_HEADERS.iter().any(|name| request.headers().contains_key(*name));
    if (is_proxied || rebinding::is_possible(request.headers()))
        && let Some(peer) = request.extensions_mut().get_mut::<Peer>()
    {
        let port = match *peer {
            Peer::Network(address) if !api.handle().loopback_users().is_privileged(address.ip()) => {
                return request;
            }
            Peer::Network(address) => address.port(),
            Peer::Owner => 0,
        };
        *peer = Peer::Network(SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), port));
    }
    request
}
