//! What the audit trail says of where a request came from.

use axum::http::HeaderMap;
use leveret_model::{Origin, Via};

use crate::{Peer, sessions};

const MAX_FORWARDED_BYTES: usize = 200;

pub(crate) fn origin(user: Option<&[u8]>, peer: Option<Peer>, headers: &HeaderMap) -> Origin {
    let (via, peer) = match peer {
        Some(Peer::Network(address)) if sessions::is_asked_for(headers) => (Via::Console, Some(address)),
        Some(Peer::Network(address)) => (Via::Http, Some(address)),
        Some(Peer::Owner) | None => (Via::ControlSocket, None),
    };
    // Each proxy appends, so the end is what the client is least able to make up.
    let claimed = ["x-forwarded-for", "forwarded", "x-real-ip"]
        .iter()
        .find_map(|name| headers.get_all(*name).iter().next_back());
    let claimed = claimed.and_then(|value| value.to_str().ok());
    let forwarded_for = claimed.map(|text| text[text.len().saturating_sub(MAX_FORWARDED_BYTES)..].into());
    Origin { via, user: user.map(Into::into), peer, forwarded_for, backend: None }
}
