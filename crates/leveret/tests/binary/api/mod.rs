//! The guarantees as an operator sees them: over HTTP, and through the commands that use it.

mod attention;
mod audit;
mod commands;
mod console_files;
mod delays;
mod get;
mod ledger;
mod message_files;
mod overrides;
mod peek;
mod preconditions;
mod previews;
mod reconcile;
mod repairs;
mod replay;
mod routing;
mod search;
mod sessions;
mod streams;
mod undelivered;

use serde_json::json;

use crate::support::{Api, Broker, assert_has};

const ACK: &str = "ack_requeue_false";
const REJECT: &str = "reject_requeue_false";
const REQUEUE: &str = "reject_requeue_true";

/// In `work`, the id `done` was acked and sent again, `dead` is in `work.dead`, and `late` waits for a retry.
pub fn a_days_work(api: &Api) {
    let arguments =
        json!({"x-ledger-ttl": "1h", "x-deduplication-window": "1h", "x-delayed-retry-intervals": ["1h"]});
    api.declare("work", arguments);
    for (id, answer) in [("done", ACK), ("dead", REJECT), ("late", REQUEUE)] {
        api.publish("work", id);
        api.take("work", 1, answer);
    }
    api.publish("work", "done");
    api.wait_for_messages("work.dead", 1);
}

#[test]
fn waiting_messages_count_in_every_total() {
    let broker = Broker::configured(&[crate::metrics::LISTENER]);
    let api = broker.api();
    a_days_work(&api);
    api.declare("ordered", json!({"x-group-by": "routing-key"}));
    ["a", "b", "c"].into_iter().for_each(|id| api.publish("ordered", id));

    let queue = api.get("queues/%2F/work");
    assert_has(
        &queue,
        json!({"messages": 1, "messages_ready": 0, "messages_waiting": 1, "message_bytes": 4}),
    );
    assert_has(&queue["guarantee_stats"], json!({"retries": 1, "duplicates": 1, "sent_to_dead_queue": 1}));
    assert!(queue["next_retry_at"].as_str() > queue["ledger_kept_since"].as_str(), "{queue}");
    assert_has(&api.get("queues/%2F/ordered"), json!({"groups": 1, "messages_blocked": 2}));
    for totals in [&api.get("overview")["queue_totals"], &api.get("vhosts/%2F")] {
        assert_has(totals, json!({"messages": 5, "messages_waiting": 1}));
    }

    let page = crate::metrics::Page::scrape(&broker, "/metrics");
    for (series, expected) in [
        ("rabbitmq_queue_messages", 5.0),
        ("leveret_queue_messages_waiting", 1.0),
        ("leveret_queue_messages_blocked", 2.0),
        ("leveret_retries_total", 1.0),
        ("leveret_duplicates_total", 1.0),
        ("leveret_publishes_without_receipt_queue_total", 0.0),
    ] {
        assert_eq!(page.value(series), expected, "{series}");
    }
    let page = crate::metrics::Page::scrape(&broker, "/metrics/per-object");
    assert_eq!(page.value(r#"leveret_queue_retries_total{vhost="/",queue="work"}"#), 1.0);
    assert!(page.value("leveret_index_bytes") >= 0.0);
}

#[test]
fn looking_and_repairing_need_the_permission_to_read() {
    let broker = Broker::start();
    let api = broker.api();
    a_days_work(&api);
    delays::declare(&api);
    let outsider = api.add_user("outsider", "administrator", "^other$");
    for (method, path) in [
        ("GET", "queues/%2F/work/ledger"),
        ("GET", "queues/%2F/work/messages"),
        ("POST", "queues/%2F/work.dead/replay"),
        ("GET", "exchanges/%2F/later/messages"),
        ("DELETE", "exchanges/%2F/later/messages"),
    ] {
        outsider.ask(method, path).refuses(401, "refused for user 'outsider'");
        assert_eq!(api.ask(method, &path.replace("%2F", "nowhere")).status, 404);
    }
    assert_eq!(outsider.ask("GET", "trace/%2F/done").status, 404);
    assert!(api.get("openapi.json")["paths"]["/api/trace/{vhost}/{id}"]["get"].is_object());
}

#[test]
fn definitions_carry_the_guarantees_to_another_broker() {
    let (old, new) = (Broker::start(), Broker::start());
    let (old, new) = (old.api(), new.api());
    delays::declare(&old);
    let arguments = json!({"x-delayed-retry-intervals": [500, "1m"], "x-queue-type": "classic"});
    old.declare("listed", arguments.clone());
    old.declare("formula", json!({"x-delayed-retry-min": "1s", "x-delayed-retry-multiplier": 1.5}));
    let definition = json!({
        "delayed-retry-min": "2s", "delayed-retry-multiplier": 2.5, "deduplication-window": "7d",
        "group-by": "header:account", "ledger-ttl": 60_000, "consumer-timeout-action": "requeue",
        "on-unroutable": "nack", "max-priority": 5,
    });
    old.send("PUT", "policies/%2F/all", json!({"pattern": "^due$", "definition": definition})).json();

    let exported = old.get("definitions/%2F");
    assert_eq!(new.send("POST", "definitions/%2F", exported.clone()).status, 204);
    assert_eq!(new.get("definitions/%2F"), exported);
    assert_eq!(new.get("queues/%2F/listed")["arguments"], arguments);
    assert_eq!(new.get("policies/%2F/all")["definition"], definition);
    assert_eq!(new.get("exchanges/%2F/later")["type"], "x-delayed-message");
    new.send("PUT", "queues/%2F/bad", json!({"arguments": {"x-ledger-ttl": "soon"}}))
        .refuses(400, "x-ledger-ttl");
}
