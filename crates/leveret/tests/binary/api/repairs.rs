//! Moving, copying, deleting and editing messages, pausing a queue, and forgetting a key.

use serde_json::{Value, json};

use super::{ACK, REJECT};
use crate::support::{Api, Broker, Cluster, assert_has, column, wait_until};

fn ids(api: &Api, queue: &str) -> Value {
    column(&api.get(&format!("queues/%2F/{queue}/messages"))["messages"], "message_id")
}

fn three_messages(api: &Api) {
    ["from", "to"].into_iter().for_each(|queue| api.declare(queue, json!({})));
    for (id, tenant) in [("a", 1), ("b", 2), ("c", 1)] {
        api.route(
            "amq.default",
            "from",
            id,
            json!({"message_id": id, "delivery_mode": 2, "headers": {"tenant": tenant}}),
        );
    }
}

#[test]
fn a_request_that_could_mean_more_than_its_sender_thinks_is_refused() {
    let broker = Broker::start();
    let (api, to) = (broker.api(), json!({"queue": "to"}));
    three_messages(&api);
    for (action, body, cause) in [
        ("delete", json!({}), "say which messages"),
        ("delete", json!({"id": null}), "say which messages"),
        ("delete", json!({"headers": {}}), "from 1 to 16"),
        ("delete", json!({"header": {"tenant": 1}}), "header"),
        ("delete", json!({"older_than": "30"}), "with a unit"),
        ("delete", json!({"reason": "timeout"}), "is no reason"),
        ("delete", json!({"state": "unacked"}), "belongs to its consumer"),
        ("delete", json!({"all": true, "to": to}), "takes no to"),
        ("move", json!({"all": true}), "to is missing"),
        ("move", json!({"all": true, "to": {"queue": "typo"}}), "the target does not exist"),
        ("move", json!({"all": true, "to": {"queue": "to", "exchange": "amq.direct"}}), "either a queue"),
        ("move", json!({"all": true, "to": to, "rate": 0}), "rate"),
        ("edit", json!({"id": "a", "properties": {"headers": {"typo": null}}}), "no header 'typo'"),
        ("edit", json!({"id": "a", "properties": {"expiration": "soon"}}), "expiration"),
        ("edit", json!({"id": "a", "properties": {"headers": {"x-receipt-to": "to"}}}), "cannot be edited"),
    ] {
        api.send("POST", &format!("queues/%2F/from/messages/{action}"), body).refuses(400, cause);
    }
    assert_eq!(api.send("POST", "queues/%2F/from/messages/delete", json!({"ids": []})).json()["messages"], 0);
    assert_eq!(ids(&api, "from"), json!(["a", "b", "c"]));
}

#[test]
fn the_commands_say_what_they_have_done() {
    let broker = Broker::start();
    let api = broker.api();
    three_messages(&api);
    let run = |line| broker.run(line, "");
    run("move from --to to").fails(2, "--all");
    assert!(
        run("move from --to to --all --dry-run")
            .succeeds()
            .starts_with("Would move 3 messages from \"from\"\n")
    );
    assert_eq!(run("copy from --to to --id b").succeeds(), "Copied 1 message from \"from\"\n  1  to to\n");
    run("move from --to to --header tenant=1").succeeds();
    run("delete from --id gone").fails(1, "no ready or waiting message in \"from\" matches the id \"gone\"");
    run("delete from --id b --id typo --dry-run").fails(1, "matches the id \"typo\"");
    assert_eq!(run("delete from --newer-than 1h").succeeds(), "Deleted 1 message from \"from\"\n");
    run("edit to --id b --body mended --set-header tenant:=3 --set content_type=text/plain").succeeds();
    assert_eq!((ids(&api, "from"), ids(&api, "to")), (json!([]), json!(["a", "c", "b"])));
    let edited = &api.get("queues/%2F/to/messages")["messages"][2];
    assert_eq!(edited["payload"], "mended");
    assert_has(
        &edited["properties"],
        json!({"content_type": "text/plain", "delivery_mode": 2, "headers": {"tenant": 3}}),
    );

    api.declare("small", json!({"x-max-length": 1}));
    let stopped = run("move to --to small --all");
    assert!(stopped.code == 1 && stopped.output.contains("Stopped: queue 'small' is full"), "{stopped:?}");
}

#[test]
fn a_repair_in_the_background_is_watched_and_stopped_by_those_who_may() {
    let broker = Broker::start();
    let api = broker.api();
    three_messages(&api);
    (0..60).for_each(|_| api.publish("from", "more"));
    let (own, other) = (api.add_user("own", "management", ".*"), api.add_user("other", "management", ".*"));
    let request = json!({"all": true, "to": {"queue": "to"}, "rate": 1, "background": true});
    let started = own.send("POST", "queues/%2F/from/messages/move", request);
    assert_eq!(started.status, 202);
    let path = format!("repairs/%2F/{}", started.json()["id"].as_str().unwrap());
    wait_until("a message has moved", || own.get(&path)["messages"] != 0);
    assert_has(
        &own.get(&path),
        json!({"action": "move", "name": "from", "user": "own", "total": 63, "ended_at": null}),
    );
    assert_eq!((other.get("repairs"), other.ask("DELETE", &path).status), (json!([]), 404));
    api.ask("DELETE", &path).json();
    wait_until("it has stopped", || own.get(&path)["stopped"] == "guest has stopped it");
    assert_eq!(own.get(&path)["messages"], api.get("queues/%2F/to")["messages"]);
}

#[test]
fn one_delayed_message_is_taken_out_by_its_cursor_and_found_by_a_search() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("to", json!({}));
    let delayed = json!({"type": "x-delayed-message", "arguments": {"x-delayed-type": "fanout"}});
    api.send("PUT", "exchanges/%2F/later", delayed).json();
    for body in ["first", "second"] {
        api.route(
            "later",
            "",
            body,
            json!({"message_id": "same", "headers": {"x-delay": 3_600_000, "body": body}}),
        );
    }
    let found = &api.get("search/%2F?text=second")["found"][0];
    assert_has(
        found,
        json!({"queue": null, "delayed_in": "later", "matched": "header", "matched_header": "body"}),
    );
    let request = json!({"cursors": [found["cursor"]], "to": {"queue": "to"}});
    api.send("POST", "exchanges/%2F/later/messages/move", request).json();
    assert_eq!(column(&api.get("exchanges/%2F/later/messages")["messages"], "payload"), json!(["first"]));
    assert_eq!(column(&api.get("queues/%2F/to/messages")["messages"], "payload"), json!(["second"]));
}

#[test]
fn a_forgotten_key_lets_its_message_in_again() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("work", json!({"x-deduplication-window": "1h"}));
    api.publish("work", "t-1");
    broker.run("forget work t-1", "").fails(2, "still has the message");
    api.take("work", 1, ACK);
    broker.run("forget work t-1", "").succeeds();
    broker.run("forget work t-1", "").fails(1, "does not hold the key 't-1'");
    api.publish("work", "t-1");
    api.take("work", 1, REJECT);
}

#[test]
fn a_pause_a_move_and_their_trail_outlast_the_leader() {
    let mut cluster = Cluster::start(&[]);
    let api = cluster[1].api();
    three_messages(&api);
    api.send("POST", "queues/%2F/from/messages/move", json!({"id": "b", "to": {"queue": "to"}})).json();
    cluster[1].run("pause to", "").succeeds();
    cluster[0].kill();
    cluster.await_voters(1, 2);
    assert_has(&api.get("queues/%2F/to"), json!({"paused": true, "messages": 1}));
    assert_eq!(api.send("POST", "queues/%2F/to/get", json!({"count": 1, "ackmode": ACK})).json(), json!([]));
    let entries = &api.get("audit?limit=2")["entries"];
    assert_has(&entries[0], json!({"action": "queue.paused", "user": "(owner)", "via": "socket"}));
    assert_has(
        &entries[1],
        json!({"action": "messages.moved", "user": "guest", "via": "http", "messages": 1}),
    );
    api.ask("POST", "queues/%2F/to/resume").json();
    api.take("to", 1, ACK);
}
