//! Paging through a queue.

use serde_json::json;

use crate::support::{Broker, assert_has, column, persistent};

#[tokio::test]
async fn pages_come_from_disk_in_order_and_change_nothing() {
    let mut broker = Broker::start();
    let bodies: Vec<_> = (0..250).map(|number| number.to_string()).collect();
    broker.api().declare("work", json!({}));
    broker.connect().await.publish("work", persistent(), &bodies).await;
    broker.restart();

    let (api, mut seen, mut after) = (broker.api(), Vec::new(), Some(String::new()));
    while let Some(cursor) = after {
        let page = api.get(&format!("queues/%2F/work/messages?after={cursor}"));
        seen.push(column(&page["messages"], "payload"));
        after = page["next"].as_str().map(String::from);
    }
    assert_eq!(json!(seen), json!(Vec::from_iter(bodies.chunks(100))));
    assert_eq!(broker.connect().await.drain("work").await, bodies);
    for (query, field) in
        [("state=gone", "state"), ("limit=0", "limit"), ("limit=1001", "limit"), ("after=x", "cursor")]
    {
        api.ask("GET", &format!("queues/%2F/work/messages?{query}")).refuses(400, field);
    }
}

#[tokio::test]
async fn each_state_shows_what_belongs_to_it() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect().await);
    super::a_days_work(&api);
    api.publish("work", "held");
    client.publish("work", persistent(), [[0xff]]).await;
    client.channel.basic_get("work".into(), Default::default()).await.unwrap().unwrap();

    let first =
        |state: &str| api.get(&format!("queues/%2F/work/messages?state={state}"))["messages"][0].take();
    let expected = json!({
        "state": "ready", "message_id": null, "exchange": "", "routing_key": "work", "payload": "/w==",
        "payload_encoding": "base64", "payload_bytes": 1, "properties": {"delivery_mode": 2}, "priority": 0,
        "redelivered": false, "delivery_count": 0, "blocked": false,
    });
    assert_has(&first("ready"), expected);
    assert_has(&first("waiting"), json!({"message_id": "late", "delivery_count": 1, "redelivered": true}));
    assert!(first("waiting")["due_at"].is_string());
    assert_has(&first("unacked")["holder"], json!({"channel": 1, "consumer_tag": null}));
}

#[test]
fn a_payload_is_cut_between_characters_and_depth_is_told_by_priority() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("ranked", json!({"x-max-priority": 5, "x-delayed-retry-intervals": "1h"}));
    for priority in [9, 5, 1] {
        assert!(api.route("amq.default", "ranked", "中文", json!({"priority": priority})));
    }
    api.take("ranked", 1, super::REQUEUE);
    for (bytes, payload) in [(0, ""), (4, "中"), (u32::MAX, "中文")] {
        let page = api.get(&format!("queues/%2F/ranked/messages?truncate={bytes}"));
        assert_has(&page["messages"][0], json!({"payload": payload, "payload_bytes": 6}));
    }
    let levels = json!([
        {"priority": 5, "ready": 1, "waiting": 1, "unacked": 0},
        {"priority": 1, "ready": 1, "waiting": 0, "unacked": 0},
    ]);
    assert_eq!(api.get("queues/%2F/ranked")["priority_levels"], levels);
}

#[test]
fn a_message_that_was_only_looked_at_is_a_duplicate_if_it_is_published() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("work", json!({"x-deduplication-window": "1h"}));
    api.publish("work", "m");
    let look = json!({"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"});
    let seen = api.send("POST", "queues/%2F/work/get", look).json();
    api.send("POST", "exchanges/%2F/amq.default/publish", seen[0].clone()).json();
    assert_eq!(api.get("queues/%2F/work")["messages"], 1);
}
