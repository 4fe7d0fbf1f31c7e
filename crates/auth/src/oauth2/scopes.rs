//! Finds a token's scopes, in all the places where providers put them.

use std::collections::{BTreeMap, BTreeSet};

use leveret_config::ResourceServer;
use serde_json::Value;

use super::jwt::{Claims, words};
use super::rights;

/// Each is tried for each check of a permission, and a cluster journals them with the connection.
const MAX_SCOPES: usize = 1000;
/// Where Keycloak's requesting party tokens have them.
const UMA_PATH: &str = "authorization.permissions.scopes";
const TAG_ACTIONS: [&str; 4] = ["administrator", "monitoring", "policymaker", "management"];
const ACCESS_ACTIONS: [&str; 3] = ["configure", "write", "read"];

/// Those that are for the resource server, without its prefix.
pub(super) fn gather(claims: &Claims, server: &ResourceServer) -> Result<BTreeSet<String>, String> {
    let mut found = BTreeSet::from_iter(claims.words("scope").into_iter().map(String::from));
    for path in server.additional_scopes_keys.iter().map(String::as_str).chain([UMA_PATH]) {
        // Auth0 names its custom claims by URLs, which have dots in them.
        let (first, rest) = if claims.0.contains_key(path) { (path, "") } else { split(path) };
        claims.0.get(first).into_iter().for_each(|value| collect(value, rest, &server.id, &mut found));
    }
    let aliased = Vec::from_iter(found.iter().filter_map(|scope| server.scope_aliases.get(scope)).flatten());
    found.extend(aliased.into_iter().cloned());
    let details = claims.0.get("authorization_details").and_then(Value::as_array).into_iter().flatten();
    for detail in details.filter(|it| server.request_type.as_ref().is_some_and(|own| it["type"] == **own)) {
        found.extend(requested(detail, &server.id));
    }
    let own = found.iter().filter_map(|scope| scope.strip_prefix(&server.scope_prefix));
    let own = BTreeSet::from_iter(own.filter(|scope| rights::has_known_kind(scope)).map(String::from));
    if own.len() > MAX_SCOPES { Err(format!("has more than {MAX_SCOPES} scopes")) } else { Ok(own) }
}

fn split(path: &str) -> (&str, &str) {
    path.split_once('.').unwrap_or((path, ""))
}

/// Follows the path through objects and lists of them. An object at its end has scopes by resource server.
fn collect(value: &Value, path: &str, server_id: &str, found: &mut BTreeSet<String>) {
    match (value, split(path)) {
        (Value::Object(by_server), ("", "")) => {
            let scopes = by_server.get(server_id).map(words).unwrap_or_default();
            found.extend(scopes.into_iter().map(|scope| format!("{server_id}.{scope}")));
        }
        (_, ("", "")) => found.extend(words(value).into_iter().map(String::from)),
        (Value::Array(items), _) => items.iter().for_each(|item| collect(item, path, server_id, found)),
        (_, (name, rest)) => collect(&value[name], rest, server_id, found),
    }
}

/// The scopes that one entry of a Rich Authorization Request (RFC 9396) stands for.
fn requested(detail: &Value, server_id: &str) -> Vec<String> {
    let texts = |name: &str| detail[name].as_str().map_or_else(|| words(&detail[name]), |text| vec![text]);
    let actions = texts("actions");
    let mut scopes = Vec::new();
    for path in texts("locations").into_iter().filter_map(|location| path_of(location, server_id)) {
        let given = |action: &&&str| actions.contains(action);
        scopes.extend(TAG_ACTIONS.iter().filter(given).map(|tag| format!("{server_id}.tag:{tag}")));
        scopes
            .extend(ACCESS_ACTIONS.iter().filter(given).map(|access| format!("{server_id}.{access}:{path}")));
    }
    scopes
}

/// Turns `cluster:C/vhost:V/queue:Q/routing-key:K` into `V/Q/K`, if `C` matches the resource server.
fn path_of(location: &str, server_id: &str) -> Option<String> {
    let parts = BTreeMap::from_iter(location.split('/').filter_map(|part| part.split_once(':')));
    let is_own = rights::wildcard(parts.get("cluster")?, None)?.matches(server_id.as_bytes(), b"");
    let name = match (parts.get("queue"), parts.get("exchange")) {
        (Some(queue), Some(exchange)) if queue != exchange => return None,
        (queue, exchange) => queue.or(exchange),
    };
    let path = [parts.get("vhost"), name, parts.get("routing-key")].map(|part| *part.unwrap_or(&"*"));
    is_own.then(|| path.join("/"))
}
