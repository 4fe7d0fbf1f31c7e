//! Finding queued messages.

use serde_json::json;

use crate::support::{Broker, assert_has, column, persistent};

#[tokio::test]
async fn a_search_reads_every_state_and_page_of_the_queues_that_the_user_may_read() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect().await);
    api.declare("short", json!({"x-delayed-retry-intervals": "1h"}));
    ["42", "42", "420"].into_iter().for_each(|id| api.publish("short", id));
    api.take("short", 1, super::REQUEUE);
    let _held = client.channel.basic_get("short".into(), Default::default()).await.unwrap();
    api.declare("long", json!({}));
    client.publish("long", persistent().with_correlation_id("common".into()), ["filler"; 1500]).await;
    for properties in [
        json!({"correlation_id": "42"}),
        json!({"headers": {"order": 42}}),
        json!({"headers": {"order": "42"}}),
    ] {
        assert!(api.route("amq.default", "long", &"x".repeat(20_000), properties));
    }

    let search = api.get("search/%2F?text=42");
    assert_has(&search, json!({"searched": 1506, "unfinished": [], "unfinished_count": 0}));
    assert_eq!(column(&search["found"], "queue"), json!(["short", "short", "long", "long", "long"]));
    assert_eq!(column(&search["found"], "state"), json!(["waiting", "unacked", "ready", "ready", "ready"]));
    assert_eq!(search["found"][2]["payload"].as_str().unwrap().len(), 16 << 10);

    let search = api.get("search/%2F?text=common");
    assert_eq!((search["found"].as_array().unwrap().len(), &search["unfinished"]), (50, &json!(["long"])));
    let search = api.add_user("narrow", "administrator", "^short$").get("search/%2F?text=common");
    assert_has(&search, json!({"found": [], "searched": 3, "unfinished": []}));
    api.ask("GET", "search/%2F?text=").refuses(400, "text");
}
