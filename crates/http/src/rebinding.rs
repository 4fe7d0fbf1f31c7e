//! DNS rebinding: a web site points its own name at 127.0.0.1, and its scripts then reach the broker on a
//! visitor's machine as the same origin, from loopback, where `guest` has a well-known password.

use axum::http::HeaderMap;
use axum::http::header::{ACCEPT_LANGUAGE, HOST};
use axum::http::uri::Authority;
use leveret_node::is_public_host;

/// Whether a browser has asked for a name that a stranger could own. A script can neither change `Host`
/// nor keep the browser from sending `Accept-Language`.
pub(crate) fn is_possible(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(HOST).filter(|_| headers.contains_key(ACCEPT_LANGUAGE)) else {
        return false;
    };
    Authority::try_from(host.as_bytes()).map_or(true, |authority| is_public_host(authority.host()))
}
