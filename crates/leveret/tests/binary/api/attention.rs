//! What needs attention. The rules that take long to apply are tested beside their code.

use serde_json::{Value, json};

use super::{ACK, REJECT, REQUEUE};
use crate::support::{Api, Broker, assert_has, column, wait_until};

/// There must be just one.
#[track_caller]
fn finding(api: &Api, queue: &str, kind: &str) -> Value {
    let all = api.get(&format!("queues/%2F/{queue}/attention"));
    let found: Vec<_> = all.as_array().unwrap().iter().filter(|finding| finding["kind"] == kind).collect();
    assert_eq!(found.len(), 1, "{kind} in {all}");
    found[0].clone()
}

#[test]
fn losses_come_first_and_a_healthy_queue_not_at_all() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("calm", json!({}));
    for answer in [ACK, REJECT] {
        api.publish("calm", "m");
        api.take("calm", 1, answer);
    }
    assert_eq!(api.get("attention"), json!([]));

    api.declare("full", json!({"x-max-length": 1, "x-overflow": "reject-publish"}));
    api.publish("full", "m");
    api.declare("leaky", json!({"x-dead-letter-exchange": "nowhere"}));
    api.declare("guarded", json!({"x-delayed-retry-intervals": "1h"}));
    for queue in ["leaky", "guarded"] {
        // A persistent dead letter would be kept as undelivered.
        assert!(api.route("amq.default", queue, "m", json!({})));
        api.take(queue, 1, REJECT);
    }
    api.wait_for_messages("guarded.dead", 1);
    assert!(!api.route("amq.topic", "typo", "m", json!({})));

    let found = api.get("attention");
    let expected = [
        json!({"severity": "critical", "name": "amq.topic", "kind": "unroutable", "routing_keys": ["typo"]}),
        json!({"severity": "critical", "name": "full", "kind": "full", "messages": 1}),
        json!({"severity": "critical", "name": "leaky", "kind": "dead_letters_dropped", "count": 1}),
        json!({"severity": "warning", "name": "full", "kind": "no_consumer", "ready": 1, "arrived": 1}),
        json!({"severity": "warning", "name": "guarded.dead", "kind": "dead_letters", "arrived": 1}),
    ];
    assert_eq!(found.as_array().unwrap().len(), expected.len(), "{found}");
    expected.into_iter().enumerate().for_each(|(index, expected)| assert_has(&found[index], expected));
    assert_eq!(api.get("attention/%2F?page=2&page_size=4")["items"], json!([found[4]]));
    assert_eq!(api.get("queues/%2F/guarded.dead")["guarantee_stats"]["dead_letters_received"], 1);
    assert_eq!(api.ask("GET", "queues/%2F/none/attention").status, 404);
}

#[test]
fn a_user_sees_findings_where_it_has_a_permission_and_ids_where_it_may_read() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("poisoned", json!({"x-delivery-limit": 9}));
    api.declare("looping", json!({}));
    api.declare("grouped", json!({"x-group-by": "routing-key", "x-delayed-retry-intervals": "1h"}));
    for (queue, failures) in [("poisoned", 3), ("looping", 11), ("grouped", 1)] {
        api.publish(queue, "secret");
        (0..failures).for_each(|_| api.take(queue, 1, REQUEUE));
    }
    api.publish("grouped", "next");
    assert_eq!(finding(&api, "looping", "redelivering")["count"], 10);
    let onlooker = api.add_user("onlooker", "management", "^$");
    for (user, id, group) in [(&api, Some("secret"), Some("grouped")), (&onlooker, None, None)] {
        assert_has(&finding(user, "poisoned", "failing"), json!({"failures": 3, "message_id": id}));
        let blocked = finding(user, "grouped", "blocked_group");
        assert_has(&blocked, json!({"blocked": 1, "group": group, "message_id": id, "client": null}));
    }

    assert!(!api.route("amq.topic", "typo", "m", json!({})));
    api.ask("DELETE", "permissions/%2F/onlooker").json();
    assert_eq!(onlooker.get("attention"), json!([]));
    for path in [
        "attention/%2F",
        "queues/%2F/grouped/attention",
        "queues/%2F/grouped/settings",
        "overview/%2F",
        "routing/%2F",
        "search/%2F?text=secret",
    ] {
        onlooker.ask("GET", path).refuses(401, "no permission");
        assert_eq!(api.ask("GET", &path.replace("%2F", "nowhere")).status, 404);
    }
    onlooker.ask("POST", "exchanges/%2F/amq.topic/route").refuses(401, "no permission");
}

#[test]
fn every_user_learns_of_an_alarm() {
    let broker = Broker::configured(&["disk_free_limit.absolute = 900PB"]);
    let found = broker.api().add_user("onlooker", "management", "^$").get("attention");
    assert_eq!((column(&found, "kind"), column(&found, "resource")), (json!(["alarm"]), json!(["disk"])));
}

#[tokio::test(flavor = "multi_thread")]
async fn times_run_on_while_the_broker_is_idle() {
    let broker = Broker::start();
    let (api, client) = (broker.api(), broker.connect().await);
    api.declare("slow", json!({"x-consumer-timeout": "1s", "x-consumer-timeout-action": "requeue"}));
    api.publish("slow", "m");
    let age = || api.get("queues/%2F/slow")["oldest_ready_age_ms"].as_u64().unwrap();
    let first = age();
    wait_until("the message is older", || age() > first);

    // Each timeout brings a new delivery, and so another chance to see this.
    let (options, arguments) = Default::default();
    let _consumer = client.channel.basic_consume("slow".into(), "tag".into(), options, arguments).await;
    let mut last = None;
    wait_until("less time is left", || {
        let found = &api.get("attention")[0];
        let left = found["time_left_ms"].as_u64().filter(|_| found["client"]["consumer_tag"] == "tag");
        left.zip(std::mem::replace(&mut last, left)).is_some_and(|(left, last)| left < last)
    });
}

#[test]
fn routing_keys_and_parameters_take_a_permission() {
    let broker = Broker::start();
    let api = broker.api();
    assert!(!api.route("amq.topic", "iban.DE89", "m", json!({})));
    api.send("PUT", "parameters/billing/%2F/db", json!({"value": "secret"})).json();
    let keys_for = |api: &crate::support::Api| {
        let latest = &api.get("exchanges/%2F/amq.topic")["unroutable"]["latest"];
        [api.get("attention")[0]["routing_keys"].clone(), column(latest, "routing_key")]
    };
    assert_eq!(
        keys_for(&api.add_user("reader", "management", ".*")),
        [json!(["iban.DE89"]), json!(["iban.DE89"])]
    );
    let watcher = api.add_user("watcher", "monitoring,policymaker", "");
    assert_eq!(keys_for(&watcher), [json!([]), json!([])]);
    api.ask("DELETE", "permissions/%2F/watcher").json();
    assert_eq!(watcher.get("parameters"), json!([]));
    assert_eq!(watcher.ask("GET", "parameters/billing/%2F/db").status, 401);
}

#[test]
fn of_one_severity_the_finding_with_most_messages_comes_first() {
    let broker = Broker::start();
    let api = broker.api();
    for (queue, count) in [("a", 1), ("b", 3), ("c", 2), ("d", 2)] {
        api.declare(queue, json!({}));
        (0..count).for_each(|_| api.publish(queue, "m"));
    }
    assert_eq!(column(&api.get("attention"), "name"), json!(["b", "c", "d", "a"]));
}
