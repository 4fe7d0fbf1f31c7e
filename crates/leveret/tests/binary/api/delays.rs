//! Exchanges: delayed messages, and those that no queue takes.

use serde_json::json;

use crate::metrics::{LISTENER, Page};
use crate::support::{Api, Broker, column, wait_until};

/// The exchange `later`, which routes the key `key` to the queue `due`.
pub fn declare(api: &Api) {
    let exchange = json!({"type": "x-delayed-message", "arguments": {"x-delayed-type": "direct"}});
    api.send("PUT", "exchanges/%2F/later", exchange).json();
    api.declare("due", json!({}));
    api.send("POST", "bindings/%2F/e/later/q/due", json!({"routing_key": "key"})).json();
}

#[test]
fn delayed_messages_are_listed_and_cancelled() {
    const MESSAGES: &str = "exchanges/%2F/later/messages";
    let broker = Broker::start();
    let api = broker.api();
    declare(&api);
    for id in ["a", "b", "c"] {
        assert!(api.route("later", "key", id, json!({"message_id": id, "headers": {"x-delay": "1h"}})));
    }
    assert_eq!(api.get("exchanges/%2F/later")["messages_delayed"], 3);
    let first = &api.get(MESSAGES)["messages"][0];
    assert!(first["state"] == "waiting" && first["due_at"].as_str() > first["published_at"].as_str());

    for (query, fault) in [("id=", "empty"), ("id", "empty"), ("ID=b", "not known"), ("id=a&id=b", "twice")] {
        api.ask("DELETE", &format!("{MESSAGES}?{query}")).refuses(400, fault);
    }
    assert_eq!(api.ask("DELETE", &format!("{MESSAGES}?id=b")).json(), json!({"cancelled": 1}));
    assert_eq!(column(&api.get(MESSAGES)["messages"], "payload"), json!(["a", "c"]));
    assert_eq!(api.ask("DELETE", MESSAGES).json(), json!({"cancelled": 2}));
    assert!(broker.wait_for_log("count=2").contains("guest"));
    api.ask("GET", "exchanges/%2F/amq.direct/messages").refuses(400, "x-delayed-message");
}

#[test]
fn what_no_queue_takes_is_shown_by_exchange() {
    let broker = Broker::configured(&[LISTENER]);
    let api = broker.api();
    declare(&api);
    api.send(
        "PUT",
        "exchanges/%2F/strict",
        json!({"type": "direct", "arguments": {"x-on-unroutable": "nack"}}),
    )
    .json();
    for key in ["one", "two", "two"] {
        assert!(!api.route("strict", key, "", json!({})));
    }
    let unroutable = &api.get("exchanges/%2F/strict")["unroutable"];
    assert_eq!(unroutable["count"], 3);
    assert_eq!(column(&unroutable["latest"], "routing_key"), json!(["two", "one"]));

    api.route("later", "unbound", "", json!({"headers": {"x-delay": 1}}));
    wait_until("the delay is dropped", || api.get("exchanges/%2F/later")["delays_dropped"] == 1);
    let page = Page::scrape(&broker, "/metrics/per-object");
    assert_eq!(page.value(r#"leveret_exchange_unroutable_total{vhost="/",exchange="strict"}"#), 3.0);
    assert_eq!(page.value("leveret_delays_dropped_total"), 1.0);
}
