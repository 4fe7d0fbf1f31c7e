use leveret_config::{BackendChoice, ChainEntry};

use crate::{assert_has, config, error};

fn names(chain: &[ChainEntry]) -> Vec<String> {
    let name = |it: BackendChoice| format!("{}{}", it.kind.name(), if it.is_cached { "*" } else { "" });
    chain.iter().map(|entry| format!("{}/{}", name(entry.authn), name(entry.authz))).collect()
}

const HTTP: &str = "auth_http.user_path = http://auth/user\nauth_http.http_method = post\n";

#[test]
fn a_chain_is_in_the_order_of_its_numbers_and_serves_the_api_too() {
    let auth = config(format!(
        "{HTTP}auth_backends.10 = rabbit_auth_backend_internal_loopback\nauth_backends.2.authn = http\n\
         auth_backends.2.authz = internal\nauth_backends.3.authz = rabbit_auth_backend_http"
    ))
    .auth;
    assert_eq!(names(&auth.chain), ["http/internal", "http/http", "internal_loopback/internal_loopback"]);
    assert_eq!(auth.api_chain, auth.chain);
}

#[test]
fn the_cache_stands_for_its_backends_and_the_api_may_have_its_own_chain() {
    let auth = config(format!(
        "{HTTP}auth_backends.1 = cache\nauth_cache.cached_backend.authn = http\n\
         auth_cache.cached_backend.authz = internal\nhttp_dispatch.auth_backends.1 = internal"
    ))
    .auth;
    assert_eq!(
        (names(&auth.chain), &*auth.api_chain),
        (vec!["http*/internal".into()], &[ChainEntry::INTERNAL][..])
    );
}

#[test]
fn a_chain_that_cannot_work_stops_the_start() {
    for (text, problem) in [
        ("auth_backends.1 = dummy", "one of: internal"),
        ("auth_backends.first = internal", "must be a number"),
        ("auth_backends.1 = internal\nauth_backends.1.authz = http", "another line"),
        ("auth_backends.1 = cache", "needs auth_cache.cached_backend"),
        ("auth_backends.1 = cache\nauth_cache.cached_backend = cache", "cannot cache itself"),
        ("auth_backends.1 = http", "auth_http.user_path: it is missing"),
        ("auth_http.allowed_networks_of_some_kind = x", "unknown security setting"),
    ] {
        assert_has(&error(text), problem);
    }
}
