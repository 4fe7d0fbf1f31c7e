//! Traces and ledgers, and what a restart leaves of them.

use serde_json::{Value, json};

use super::a_days_work;
use crate::support::{Api, Broker, assert_has, column, persistent};

/// Its entries, by id.
fn ledger(api: &Api, queue: &str) -> Value {
    let answer = api.ask("GET", &format!("queues/%2F/{queue}/ledger"));
    let mut lines: Vec<Value> = answer.text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (opening, entries) = (lines.remove(0), lines.len() as u64 - 1);
    assert_has(&opening, json!({"queue": queue}));
    let estimate = opening["entries_estimate"].as_u64().unwrap();
    assert!(estimate.abs_diff(entries) <= entries / 3, "{estimate} for {entries}");
    assert_eq!(lines.pop().unwrap(), json!({"end": true, "count": lines.len()}));
    lines.sort_by_key(|line| line["message_id"].to_string());
    lines.into()
}

#[test]
fn a_trace_tells_each_step() {
    let broker = Broker::start();
    let api = broker.api();
    a_days_work(&api);
    let events = |id: &str| api.get(&format!("trace/%2F/{id}"))["events"].take();
    let (done, late) = (events("done"), events("late"));
    assert_eq!(column(&done, "event"), json!(["published", "delivered", "acked", "duplicate"]));
    assert_has(&done[0], json!({"queue": "work", "exchange": "", "routing_key": "work"}));
    assert_has(&done[1], json!({"attempt": 1, "user": "guest"}));
    assert_eq!(done[3]["first"], "acked");
    assert_has(&late[2], json!({"event": "failed", "attempt": 1, "cause": "requeued"}));
    assert!(late[2]["retry_at"].as_str() > late[2]["at"].as_str());

    api.send("POST", "queues/%2F/work.dead/replay", json!({})).json();
    let dead = events("dead");
    assert_eq!(column(&dead, "event"), json!(["published", "delivered", "rejected", "published"]));
    assert_eq!(column(&dead, "dead_letter_queues"), json!([null, null, ["work.dead"], null]));
    assert_eq!(column(&dead, "arrived_by"), json!([null, null, null, "replay"]));
    assert_eq!(dead[3]["from"], "work.dead");

    api.publish("work", "a/b ü");
    assert_eq!(api.get("trace/%2F/a%2Fb%20%C3%BC")["message_id"], "a/b ü");
    assert_eq!(api.ask("GET", "trace/%2F/unknown").status, 404);
    api.ask("GET", "queues/%2F/work.dead/ledger").refuses(400, "x-ledger-ttl");
}

#[test]
fn a_correlation_id_leads_to_the_messages_that_are_done_where_the_user_may_read() {
    let broker = Broker::start();
    let api = broker.api();
    for queue in ["open", "secret"] {
        api.declare(queue, json!({"x-ledger-ttl": "1h"}));
        assert!(api.route(
            "amq.default",
            queue,
            "",
            json!({"message_id": queue, "correlation_id": "order-7"})
        ));
        api.take(queue, 1, super::ACK);
    }
    let expected = json!({"message_id": "order-7", "events": [], "correlated_ids": ["secret", "open"]});
    assert_eq!(api.get("trace/%2F/order-7"), expected);
    let narrow = api.add_user("narrow", "management", "^open$");
    assert_eq!(narrow.get("trace/%2F/order-7")["correlated_ids"], json!(["open"]));
    assert_eq!(api.add_user("outsider", "management", "^$").ask("GET", "trace/%2F/order-7").status, 404);
}

#[test]
fn keys_and_the_ledger_outlast_a_crash_and_a_restart() {
    let mut broker = Broker::start();
    a_days_work(&broker.api());
    let before = ledger(&broker.api(), "work");
    assert_eq!(column(&before, "message_id"), json!(["dead", "done", "late"]));
    assert_eq!(column(&before, "state"), json!(["dead", "done", "pending"]));
    assert_eq!(column(&before, "outcome"), json!(["rejected", "acked", null]));

    let crash: fn(&mut Broker) = |broker| {
        broker.kill();
        broker.start_again();
    };
    for interrupt in [crash, Broker::restart, crash] {
        let trace = broker.api().get("trace/%2F/done");
        interrupt(&mut broker);
        let api = broker.api();
        assert_eq!(api.get("trace/%2F/done"), trace);
        api.publish("work", "done");
        api.publish("work", "late");
        assert_has(&api.get("queues/%2F/work"), json!({"messages": 1, "messages_waiting": 1}));
        assert_eq!(ledger(&api, "work"), before);
    }
    broker.api().publish("work", "dead");
    assert_eq!(broker.api().get("queues/%2F/work")["messages_ready"], 1);
}

#[tokio::test]
async fn a_long_ledger_comes_whole() {
    const COUNT: usize = 2000;
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect().await);
    api.declare("work", json!({"x-ledger-ttl": "1h"}));
    for number in 1..COUNT {
        client.send("work", "", persistent().with_message_id(number.to_string().into())).await.unwrap();
    }
    client.publish("work", persistent().with_message_id("last".into()), [""]).await;
    // More often than there are turns, each of which must come back.
    for _ in 0..5 {
        assert_eq!(ledger(&api, "work").as_array().unwrap().len(), COUNT);
    }
}
