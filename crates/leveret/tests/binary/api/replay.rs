//! Sending dead letters back.

use serde_json::{Value, json};

use crate::support::{Broker, assert_has, column, persistent};

#[tokio::test]
async fn a_replay_of_many_steps_moves_what_was_asked_for() {
    const REPLAY: &str = "queues/%2F/dead/replay";
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect().await);
    api.declare("dead", json!({}));
    api.declare("work", json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}));
    client.publish("work", persistent(), (0..2500).map(|number| number.to_string())).await;
    api.publish("work", "last");
    api.take("work", 2501, super::REJECT);
    api.publish("dead", "stray");
    api.wait_for_messages("dead", 2502);

    api.send("POST", REPLAY, json!({"dryrun": true})).refuses(400, "dryrun");
    api.send("POST", REPLAY, json!({"id": ""})).refuses(400, "id is empty");
    api.send("POST", REPLAY, json!({"limit": -1})).refuses(400, "limit");
    api.ask("POST", &format!("{REPLAY}?dry_run=true")).refuses(400, "dry_run");

    let replay = |choice| api.send("POST", REPLAY, choice).json();
    let expected = json!({
        "dry_run": true, "replayed": 2501, "duplicates": 0, "skipped": 1,
        "by_queue": {"work": 2501}, "skipped_reasons": {"it has no x-death header": 1},
    });
    assert_has(&replay(json!({"dry_run": true})), expected);
    assert_eq!(replay(json!({"id": "last"}))["replayed"], 1);
    assert_eq!(replay(json!({"limit": 10}))["replayed"], 10);
    assert_has(&replay(Value::Null), json!({"dry_run": false, "replayed": 2490, "skipped": 1}));
    assert_eq!((client.count("work").await, client.count("dead").await), (2501, 1));
    assert!(broker.wait_for_log("count=2490").contains("guest"));
}

#[test]
fn cursors_choose_among_letters_with_one_id() {
    const REPLAY: &str = "queues/%2F/work.dead/replay";
    let broker = Broker::start();
    let api = broker.api();
    api.declare("work", json!({"x-delayed-retry-intervals": "1h"}));
    (0..3).for_each(|_| api.publish("work", "same"));
    api.take("work", 3, super::REJECT);
    api.wait_for_messages("work.dead", 3);
    let cursors = || column(&api.get("queues/%2F/work.dead/messages")["messages"], "cursor");
    let all = cursors();
    api.send("POST", REPLAY, json!({"cursors": [all[0], "first"]})).refuses(400, "'first'");
    assert_eq!(api.send("POST", REPLAY, json!({"cursors": []})).json()["replayed"], 0);
    assert_eq!(api.send("POST", REPLAY, json!({"cursors": [all[2], all[0]]})).json()["replayed"], 2);
    assert_eq!(cursors(), json!([all[1]]));
}

#[test]
fn a_replay_pushes_no_message_out_and_its_dry_run_says_so() {
    const REPLAY: &str = "queues/%2F/work.dead/replay";
    let broker = Broker::start();
    let api = broker.api();
    api.declare("work", json!({"x-delayed-retry-intervals": "1h", "x-max-length": 3}));
    (0..3).for_each(|_| api.publish("work", "dead"));
    api.take("work", 3, super::REJECT);
    api.wait_for_messages("work.dead", 3);
    assert_eq!(api.get("queues/%2F/work.dead/messages")["messages"][0]["attempts_before_death"], 1);
    api.publish("work", "live");
    for dry_run in [true, false] {
        let outcome = api.send("POST", REPLAY, json!({"dry_run": dry_run})).json();
        assert_eq!(outcome["replayed"], 2);
        assert_eq!(outcome["skipped_reasons"], json!({"queue 'work' is full": 1}));
    }
    let ids = column(&api.get("queues/%2F/work/messages")["messages"], "message_id");
    assert_eq!(ids, json!(["live", "dead", "dead"]));
}
