//! The rules for claims, and for fetching. The conformance suite has signatures and providers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_model::Access;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::refreshed::{MIN_GAP, Refreshed};
use super::signing_key::SigningKey;
use super::*;

const NOW: Time = Time(1_000_000);

fn server() -> ResourceServer {
    ResourceServer { id: "mq".into(), scope_prefix: "mq.".into(), ..ResourceServer::default() }
}

fn user(server: &ResourceServer, claims: Value) -> Result<ExternalUser, String> {
    let mut all = json!({"sub": "ana", "exp": 2000}).as_object().unwrap().clone();
    all.extend(claims.as_object().unwrap().clone());
    user_of(&Claims(all), server, NOW)
}

fn may_read(claims: Value, vhost: &str, name: &str) -> bool {
    let Rights::Scopes(scopes) = user(&server(), claims).unwrap().rights else { panic!() };
    scopes.iter().any(|scope| scope.covers(Access::Read, vhost.as_bytes(), name.as_bytes()))
}

#[test]
fn times_are_checked_with_some_allowance_for_the_providers_clock() {
    assert_eq!(
        user(&server(), json!({"exp": 1000.5, "nbf": 1060})).unwrap().expires_at,
        Some(Time(1_000_500))
    );
    for (claims, cause) in [
        (json!({"exp": 1000}), "expired"),
        (json!({"exp": -1e300}), "expired"),
        (json!({"exp": "2000"}), "no number"),
        (json!({"exp": null}), "no number"),
        (json!({"nbf": 1061}), "not valid before"),
        (json!({"sub": 7}), "names its user"),
    ] {
        assert!(user(&server(), claims).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn a_pattern_is_decoded_after_it_is_split() {
    for (pattern, vhost, name, is_allowed) in [
        ("%2F/a%2Fb*", "/", "a/b.c", true),
        ("*/a%2Ab", "/", "axb", false),
        ("*/a+b", "/", "a b", true),
        ("*/q-{vhost}-{sub}", "v", "q-v-ana", true),
        ("*/q-{vhost}-{sub}", "v", "q-w-ana", false),
        ("*/{absent}*", "v", "absent", false),
        ("*/{sub*", "v", "ana", false),
        ("*", "v", "q", false),
        ("*/*/*/*", "v", "q", false),
    ] {
        assert_eq!(
            may_read(json!({"scope": format!("mq.read:{pattern}")}), vhost, name),
            is_allowed,
            "{pattern}"
        );
    }
}

#[test]
fn a_claim_in_a_scope_is_plain_text() {
    for team in ["*", "%2A", "{sub}", ""] {
        let claims = json!({"scope": "mq.read:*/{team}*", "team": team});
        assert!(!may_read(claims.clone(), "/", "ana"), "{team}");
        assert_eq!(may_read(claims, "/", team), !team.is_empty());
    }
}

#[test]
fn scopes_are_found_where_providers_put_them() {
    let server = ResourceServer {
        additional_scopes_keys: ["realm.roles", "https://a.example/roles", "by_server"]
            .map(String::from)
            .into(),
        scope_aliases: [("boss".into(), vec!["mq.tag:aliased".into()])].into(),
        request_type: Some("broker".into()),
        ..server()
    };
    let request = |kind, cluster, action| json!({"type": kind, "locations": [cluster], "actions": action});
    let claims = json!({
        "scope": ["mq.tag:listed", "other.tag:foreign", "tag:bare", 7],
        "realm": [{"roles": ["boss"]}, {"roles": "mq.tag:nested x"}, 7],
        "https://a.example/roles": ["mq.tag:dotted"],
        "by_server": {"mq": "tag:mapped", "other": "tag:foreign"},
        "authorization": {"permissions": [{"scopes": ["mq.tag:uma"]}]},
        "authorization_details": [
            request("broker", "cluster:m*", "monitoring"),
            request("broker", "cluster:other", "administrator"),
            request("broker", "vhost:*", "administrator"),
            request("bank", "cluster:mq", "administrator"),
            7,
        ],
    });
    let tags = user(&server, claims).unwrap().tags;
    assert_eq!(tags, ["aliased", "dotted", "listed", "mapped", "monitoring", "nested", "uma"]);
}

#[test]
fn the_number_of_scopes_has_a_limit() {
    let scopes = |count| json!({"scope": Vec::from_iter((0..count).map(|n: u32| format!("mq.read:*/{n}")))});
    assert!(user(&server(), scopes(1000)).is_ok());
    assert!(user(&server(), scopes(1001)).unwrap_err().contains("more than 1000 scopes"));
}

#[test]
fn a_key_set_cannot_give_a_shared_secret_or_a_weak_key() {
    let bytes = |count| BASE64_URL_SAFE_NO_PAD.encode(vec![0xff; count]);
    let secret = json!({"kty": "oct", "k": bytes(32)});
    assert!(SigningKey::from_file("k", &secret.to_string()).is_ok());
    assert!(SigningKey::published(&json!({"kty": "RSA", "n": bytes(256), "e": "AQAB"})).is_some());
    for jwk in [
        secret,
        json!({"kty": "RSA", "n": bytes(128), "e": "AQAB"}),
        json!({"kty": "RSA", "n": bytes(256), "e": "AQAB", "use": "enc"}),
        json!([]),
    ] {
        assert!(SigningKey::published(&jwk).is_none(), "{jwk}");
    }
}

/// Its document is the number of the fetch, and the third one fails.
fn counting(interval: Duration) -> (Arc<Refreshed<u32>>, Arc<AtomicU32>) {
    let fetches = Arc::new(AtomicU32::new(0));
    let counter = fetches.clone();
    let fetch = move || {
        let number = counter.fetch_add(1, Relaxed) + 1;
        async move {
            sleep(Duration::from_millis(100)).await;
            if number == 3 { Err("down".into()) } else { Ok(number) }
        }
    };
    (Refreshed::spawn("test", interval, fetch).into(), fetches)
}

#[tokio::test(start_paused = true)]
async fn many_demands_share_one_fetch_which_begins_after_them_and_keeps_its_distance() {
    let ((document, fetches), began) = (counting(Duration::from_secs(300)), Instant::now());
    document.demand();
    sleep(Duration::from_millis(50)).await;
    let ask = |document: Arc<Refreshed<u32>>| async move { *document.fetch(|_| false).await.unwrap() };
    let answers = JoinSet::from_iter((0..100).map(|_| ask(document.clone()))).join_all().await;
    assert_eq!((answers, fetches.load(Relaxed)), (vec![2; 100], 2));
    assert!(began.elapsed() >= MIN_GAP);
}

#[tokio::test(start_paused = true)]
async fn the_timer_refreshes_and_a_failure_keeps_the_last_document_until_a_retry() {
    let (document, fetches) = counting(Duration::from_secs(300));
    sleep(Duration::from_secs(1000)).await;
    assert_eq!(*document.current_or_fetch().await.unwrap(), 1);
    sleep(Duration::from_secs(605)).await;
    assert_eq!((*document.current().unwrap(), fetches.load(Relaxed)), (2, 3));
    sleep(Duration::from_secs(15)).await;
    assert_eq!(*document.current().unwrap(), 4);
}
