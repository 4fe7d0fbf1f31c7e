//! DNS rebinding: a web site points its own name at 127.0.0.1, and its scripts then reach the broker on a
//! visitor's machine as the same origin, from loopback, where `guest` has a well-known password.

use axum::http::HeaderMap;
use axum::http::header::{ACCEPT_LANGUAGE, HOST};
use axum::http::uri::Authority;

/// Nobody can register a name under these.
const PRIVATE_DOMAINS: [&str; 7] = ["localhost", "localdomain", "local", "internal", "lan", "test", "arpa"];

/// Whether a browser has asked for a name that a stranger could own. A script can neither change `Host`
/// nor keep the browser from sending `Accept-Language`.
pub(crate) fn is_possible(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(HOST).filter(|_| headers.contains_key(ACCEPT_LANGUAGE)) else {
        return false;
    };
    Authority::try_from(host.as_bytes()).map_or(true, |authority| is_public(authority.host()))
}

fn is_public(host: &str) -> bool {
    let is_address = host.starts_with('[') || host.parse::<std::net::Ipv4Addr>().is_ok();
    let domain = host.trim_end_matches('.').rsplit_once('.').map(|(_, domain)| domain.to_ascii_lowercase());
    !is_address && domain.is_some_and(|domain| !PRIVATE_DOMAINS.contains(&domain.as_str()))
}
