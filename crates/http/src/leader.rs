//! In a cluster only the leader has an engine, so the other nodes proxy requests to it.

use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Version};
use axum::response::Response;
use hyper::client::conn::http1::handshake;
use hyper_util::rt::TokioIo;
use leveret_node::Handle;
use leveret_replication::{ClusterHandle, LeaderRoute, ProxyStream};
use serde::Deserialize;
use serde_json::Value;

use crate::{Api, Error, Peer, sessions};

/// How long to wait for the answer of a leader that has stepped down. It still answers the request that made
/// it do so.
const LINGER: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// Marks a request that another node has proxied. It is never proxied a second time.
#[derive(Clone, Copy)]
pub(crate) struct Proxied;

/// Which node of a cluster answers a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ServedBy {
    Leader,
    /// The leader, or without one the node that was asked. Such a route takes no body.
    LeaderIfAny,
    /// As `Leader`, but a node that is drained answers with 503.
    LeaderUnlessDrained,
    ThisNode,
}

pub(crate) enum Routed {
    Answered(Response),
    /// This node is to answer it.
    Local(Request),
}

impl ServedBy {
    pub async fn route_request(self, handle: &Handle, request: Request) -> Result<Routed, Error> {
        let is_own = request.extensions().get::<Proxied>().is_none();
        if is_own && self == Self::LeaderUnlessDrained && handle.is_drained() {
            return Err(Error::unavailable("this node is drained for maintenance"));
        }
        let Some(cluster) = handle.cluster().filter(|_| is_own) else {
            return Ok(Routed::Local(request));
        };
        match self {
            Self::Leader | Self::LeaderUnlessDrained => match cluster.await_leader_route().await {
                LeaderRoute::Local => Ok(Routed::Local(request)),
                LeaderRoute::Remote { .. } => proxy_to_leader(&cluster, request).await.map(Routed::Answered),
                LeaderRoute::Unavailable(reason) => Err(Error::unavailable(reason)),
            },
            Self::LeaderIfAny if matches!(cluster.leader_route(), LeaderRoute::Remote { .. }) => {
                let bare = request.map(drop);
                let answer = proxy_to_leader(&cluster, bare.clone().map(|()| Body::empty())).await;
                Ok(answer.map_or_else(|_| Routed::Local(bare.map(|()| Body::empty())), Routed::Answered))
            }
            Self::LeaderIfAny | Self::ThisNode => Ok(Routed::Local(request)),
        }
    }
}

async fn proxy_to_leader(cluster: &ClusterHandle, mut request: Request) -> Result<Response, Error> {
    let peer = match request.extensions().get().ok_or_else(Error::login_failed)? {
        Peer::Network(address) => Some(*address),
        Peer::Owner => None,
    };
    let ProxyStream { socket, ended } = cluster.proxy(peer).await.map_err(Error::unavailable)?;
    let (mut sender, connection) =
        handshake(TokioIo::new(socket)).await.map_err(|_| Error::leader_changed())?;
    tokio::spawn(async move {
        tokio::select! {
            _ = connection => {}
            () = async { ended.await; tokio::time::sleep(LINGER).await } => {}
        }
    });
    // Hop-by-hop details concern only the client's own connection.
    *request.version_mut() = Version::HTTP_11;
    for name in [CONNECTION, EXPECT] {
        request.headers_mut().remove(name);
    }
    let mut response = sender.send_request(request).await.map_err(|_| Error::leader_changed())?;
    response.headers_mut().remove(CONNECTION);
    Ok(response.map(Body::new))
}

/// A user whom the leader has admitted.
#[derive(Deserialize)]
pub(crate) struct Identity {
    pub name: String,
    pub tags: Vec<String>,
}

/// Has the leader check a request's login, since any other node's copy of the accounts may be stale. Returns
/// `None` if this node's own accounts are the ones that count.
pub(crate) async fn log_in(api: &Api, parts: &Parts) -> Result<Option<Identity>, Error> {
    if api.handle().config().cluster.is_none() {
        return Ok(None);
    }
    let cluster = api.handle().cluster().ok_or(leveret_node::Stopped)?;
    let route = match cluster.leader_route() {
        _ if cluster.has_lease() => return Ok(None),
        LeaderRoute::Local => cluster.await_leader_route().await,
        route => route,
    };
    match route {
        LeaderRoute::Local => return Ok(None),
        LeaderRoute::Unavailable(reason) => return Err(Error::unavailable(reason)),
        LeaderRoute::Remote { .. } if parts.extensions.get::<Proxied>().is_some() => {
            return Err(Error::leader_changed());
        }
        LeaderRoute::Remote { .. } => {}
    }
    let mut request =
        Request::builder().uri("/api/whoami").body(Body::empty()).map_err(Error::bad_request)?;
    request.extensions_mut().insert(*parts.extensions.get::<Peer>().ok_or_else(Error::login_failed)?);
    request.headers_mut().clone_from(&parts.headers);
    for name in [CONTENT_LENGTH, TRANSFER_ENCODING] {
        request.headers_mut().remove(name);
    }
    let has_session = sessions::is_asked_for(&parts.headers);
    // Only the leader knows the token that a session needs for a change.
    if has_session && !parts.method.is_safe() {
        return Err(Error::no_session("on a node that does not lead, this needs a user name and a password"));
    }
    match read_answer(proxy_to_leader(&cluster, request).await?).await {
        Ok(answer) => Ok(Some(serde_json::from_value(answer)?)),
        Err(error) if error.status() != StatusCode::UNAUTHORIZED => Err(error),
        Err(error) if has_session => Err(Error::no_session(error)),
        Err(_) => Err(Error::login_failed()),
    }
}

/// Sends the leader a request of this node's own, with the rights of the control socket. `path` is below
/// `/api`.
pub(crate) async fn ask(
    cluster: &ClusterHandle,
    method: Method,
    path: &str,
    body: Bytes,
) -> Result<Value, Error> {
    let request = Request::builder().method(method).uri(format!("/api{path}")).extension(Peer::Owner);
    read_answer(proxy_to_leader(cluster, request.body(body.into()).map_err(Error::bad_request)?).await?).await
}

async fn read_answer(response: Response) -> Result<Value, Error> {
    let status = response.status();
    let bytes =
        to_bytes(response.into_body(), MAX_ANSWER_BYTES).await.map_err(|_| Error::leader_changed())?;
    let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    match answer["reason"].as_str() {
        _ if status.is_success() => Ok(answer),
        reason => Err(Error::new(status, "refused_by_leader", reason.unwrap_or(status.as_str()))),
    }
}
