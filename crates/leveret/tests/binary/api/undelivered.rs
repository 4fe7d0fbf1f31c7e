//! `amq.leveret.undelivered` and the findings around it, over HTTP and through the commands.

use serde_json::{Value, json};

use crate::metrics::{LISTENER, Page};
use crate::support::{Broker, assert_has, column, leveret, persistent};

const QUEUE: &str = "queues/%2F/amq.leveret.undelivered";

#[tokio::test]
async fn a_publish_to_a_misspelt_queue_is_found_and_replayed() {
    let broker = Broker::configured(&[LISTENER]);
    let (api, client) = (broker.api(), broker.connect().await);
    let run = |line: &str, code: i32| {
        let ended = leveret().args(line.split(' ')).env("LEVERET_DATA_DIR", broker.data_directory()).output();
        assert_eq!(ended.as_ref().unwrap().status.code(), Some(code), "{line}: {ended:?}");
        String::from_utf8(ended.unwrap().stdout).unwrap()
    };
    assert!(run("peek amq.leveret.undelivered", 0).starts_with("0 ready messages"));
    client.publish("paymnets", persistent().with_message_id("p-1".into()), ["10 EUR"]).await;

    assert!(run("peek amq.leveret.undelivered", 0).contains("unroutable at the default exchange"));
    let page: Value = serde_json::from_str(&run("peek amq.leveret.undelivered --json", 0)).unwrap();
    let why = json!({"reason": "unroutable", "exchange": ""});
    assert_has(
        &page["messages"][0],
        json!({"routing_key": "paymnets", "payload": "10 EUR", "undelivered": why}),
    );
    assert_eq!(column(&api.get("search/%2F?text=p-1")["found"], "queue"), json!(["amq.leveret.undelivered"]));
    assert_eq!(column(&api.get("attention"), "kind"), json!(["unroutable", "undelivered"]));
    assert_eq!((api.get("queues"), api.get(QUEUE)["messages"].clone()), (json!([]), json!(1)));
    assert_eq!(api.get("definitions")["queues"], json!([]));
    let metrics = Page::scrape(&broker, "/metrics");
    assert_eq!(
        ["leveret_undelivered_messages", "rabbitmq_queue_messages"].map(|it| metrics.value(it)),
        [1.0, 0.0]
    );
    broker.wait_for_log("messages are kept in amq.leveret.undelivered");

    let monitor = api.add_user("monitor", "monitoring", ".*");
    monitor.ask("GET", &format!("{QUEUE}/messages")).refuses(401, "it is for administrators");
    monitor.ask("POST", &format!("{QUEUE}/replay")).refuses(401, "it is for administrators");
    assert_eq!(monitor.ask("GET", QUEUE).status, 404);
    assert_eq!(monitor.get("search/%2F?text=p-1")["found"], json!([]));
    assert_eq!(column(&monitor.get("attention"), "kind"), json!(["unroutable"]));

    assert!(run("replay amq.leveret.undelivered", 1).contains("queue 'paymnets' does not exist"));
    api.declare("paymnets", json!({}));
    run("replay amq.leveret.undelivered", 0);
    assert_eq!((client.count("paymnets").await, api.get(QUEUE)["messages"].clone()), (1, json!(0)));
}

#[test]
fn a_publish_says_that_it_was_a_duplicate() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("work", json!({"x-deduplication-window": "1h"}));
    let publish = |payload: &str| {
        let message = json!({"routing_key": "work", "payload": payload, "properties": {"message_id": "m"}});
        api.send("POST", "exchanges/%2F/amq.default/publish", message).json()
    };
    assert_eq!(publish("10 EUR"), json!({"routed": true}));
    assert_eq!(publish("10 EUR"), json!({"routed": true, "duplicate": true}));
    assert_eq!(publish("20 EUR"), json!({"routed": true, "duplicate": true, "undelivered": true}));
    let kept = api.get(&format!("{QUEUE}/messages"));
    assert_eq!(kept["messages"][0]["undelivered"], json!({"reason": "duplicate", "queues": ["work"]}));
}

#[test]
fn findings_name_a_misspelt_argument_and_messages_without_an_id() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("work", json!({"x-deduplication-windw": "1h", "x-ledger-ttl": "1h"}));
    assert!(api.route("amq.default", "work", "task", json!({"headers": {"id": "t-1"}})));
    api.take("work", 1, super::ACK);
    let found = api.get("attention");
    assert_has(&found[0], json!({"kind": "missing_ids", "without_id": 1, "without_key": 0}));
    assert_has(&found[1], json!({"kind": "misspelt_argument", "suggestion": "x-deduplication-window"}));
    broker.wait_for_log("did you mean x-deduplication-window?");
}
