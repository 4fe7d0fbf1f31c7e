//! The audit trail, over HTTP and on the command line.

use serde_json::{Value, json};

use super::ACK;
use crate::support::{Broker, assert_has, column};

#[test]
fn it_tells_who_has_changed_seen_and_exported_what_and_outlasts_a_crash() {
    let mut broker = Broker::start();
    let api = broker.api();
    let ana = api.add_user("ana", "administrator", ".*");
    ana.declare("orders", json!({}));
    ana.publish("orders", "o-1");
    for length in [5, 9] {
        let policy = json!({"pattern": "^orders$", "definition": {"max-length": length}});
        ana.send_bytes(
            "PUT",
            "policies/%2F/cap",
            &[("x-forwarded-for", "203.0.113.9")],
            policy.to_string().as_bytes(),
        )
        .json();
    }
    ana.get("queues/%2F/orders/messages?truncate=0");
    ana.get("queues/%2F/orders/messages");
    ana.take("orders", 1, ACK);
    ana.get("definitions");
    ana.send("POST", "definitions", json!({"users": [{"name": "bo", "password": "s3cret", "tags": ""}, {"name": "guest", "password": "guest", "tags": "administrator"}]})).json();
    broker
        .fetch("POST", "/api/session", &[], r#"{"username": "ana", "password": "s3cret"}"#)
        .refuses(401, "failed");
    broker.says("add_vhost shop");
    broker.kill();
    broker.start_again();

    let api = broker.api();
    let entries = api.get("audit?user=ana")["entries"].clone();
    let expected = json!([
        "user.authentication.failure",
        "user.password.changed",
        "user.created",
        "definitions.exported",
        "messages.taken",
        "messages.viewed",
        "policy.set",
        "policy.set",
        "queue.created",
    ]);
    assert_eq!(column(&entries, "action"), expected);
    assert_has(&entries[5], json!({"name": "orders", "messages": 1, "details": {"ids": ["o-1"]}}));
    assert_has(
        &entries[6],
        json!({"via": "http", "vhost": "/", "name": "cap", "forwarded_for": "203.0.113.9"}),
    );
    let lengths = ["before", "after"].map(|side| entries[6][side]["definition"]["max-length"].clone());
    assert_eq!(lengths, [5, 9]);
    assert!(entries[8]["address"].as_str().unwrap().starts_with("127.0.0.1:"));
    assert!(!api.ask("GET", "audit/export").text.contains("s3cret"));

    let table = broker.run("audit --action vhost.created --name shop", "").succeeds();
    assert!(table.lines().count() == 2 && table.contains("(owner)  socket"), "{table}");
}

#[test]
fn it_is_filtered_and_exported_for_administrators_alone() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("%3DSUM(A1)", json!({}));
    api.add_user("watcher", "monitoring", ".*").ask("GET", "audit").refuses(401, "administrator");
    api.ask("GET", "audit?usr=ana").refuses(400, "usr");
    api.ask("GET", "audit?since=soon").refuses(400, "since");
    let count =
        |filter: &str| api.get(&format!("audit?action=queue&{filter}"))["entries"].as_array().unwrap().len();
    assert_eq!(
        ["since=1h", "until=2020-01-01", "address=127.0.0.1", "address=192.0.2.1", "vhost=other"].map(count),
        [1, 0, 1, 0, 0]
    );

    let rows = broker.run("audit --export csv --action queue", "").succeeds();
    assert!(rows.starts_with("\u{feff}id,time,user,") && rows.contains(",queue,'=SUM(A1),"), "{rows}");
    let lines = broker.run("audit --export jsonl", "").succeeds();
    let last: Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_has(&last, json!({"action": "audit.exported", "details": {"action": "queue", "entries": 1}}));
}
