//! A queue's settings and overrides.

use serde_json::{Value, json};

use crate::support::{Api, Broker, column};

const OVERRIDES: &str = "queues/%2F/jobs/overrides";

fn setting(api: &Api, key: &str) -> Value {
    let settings = api.get("queues/%2F/jobs/settings");
    settings.as_array().unwrap().iter().find(|setting| setting["key"] == key).cloned().unwrap_or_default()
}

#[test]
fn settings_name_the_source_that_holds_and_those_that_do_not() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("jobs", json!({"x-max-length": 5, "x-delayed-retry-intervals": "1s"}));
    let policy = |definition| json!({"pattern": "", "definition": definition});
    api.send("PUT", "policies/%2F/p", policy(json!({"max-length": 7, "message-ttl": 9}))).json();
    api.send("PUT", "operator-policies/%2F/o", policy(json!({"max-length": 8}))).json();
    api.send("PUT", OVERRIDES, json!({"max-length": 9, "message-ttl": null, "delayed-retry-min": "2s"}))
        .json();

    let asked = [("override", 9), ("argument", 5), ("operator_policy", 8), ("policy", 7)];
    let asked = asked.map(|(source, value)| json!({"source": source, "value": value}));
    assert_eq!(setting(&api, "max-length")["asked"], json!(asked));
    for (key, expected) in [
        ("max-length", json!([8, "operator_policy"])),
        ("message-ttl", json!([null, "override"])),
        ("delayed-retry-min", json!(["2s", "override"])),
        ("delayed-retry-intervals", json!([null, null])),
        ("consumer-timeout", json!([1_800_000, "default"])),
    ] {
        let found = setting(&api, key);
        assert_eq!((&found["key"], json!([found["value"], found["source"]])), (&json!(key), expected));
    }
    assert_eq!(setting(&api, "expires"), Value::Null);
}

#[test]
fn overrides_outlast_a_crash_and_travel_with_the_definitions() {
    let (mut old, new) = (Broker::start(), Broker::start());
    let (arguments, overrides) = (json!({"x-message-ttl": 1}), json!({"max-length": 1, "message-ttl": null}));
    old.api().declare("jobs", arguments.clone());
    old.api().send("PUT", OVERRIDES, overrides.clone()).json();
    old.kill();
    old.start_again();
    old.api().declare("jobs", arguments);
    let mut exported = old.api().get("definitions");
    assert_eq!(column(&exported["queues"], "overrides"), json!([overrides]));

    let new = new.api();
    exported["queues"][0]["overrides"] = json!({"max-length": "many"});
    new.send("POST", "definitions", exported.clone()).refuses(400, "max-length");
    assert_eq!(new.get("queues"), json!([]));
    exported["queues"][0]["overrides"] = overrides;
    new.send("POST", "definitions", exported.clone()).json();
    ["a", "b"].into_iter().for_each(|id| new.publish("jobs", id));
    assert_eq!(column(&new.get("queues/%2F/jobs/messages")["messages"], "payload"), json!(["b"]));

    new.send("PUT", OVERRIDES, json!({})).json();
    new.send("POST", "definitions", exported).json();
    assert_eq!(new.get("queues/%2F/jobs").get("overrides"), None);
}

#[test]
fn overrides_and_their_preview_need_the_tag_and_the_permissions() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("jobs", json!({}));
    let (onlooker, maker) = (api.add_user("o", "monitoring", ".*"), api.add_user("m", "policymaker", "^$"));
    let outsider = api.add_user("x", "policymaker", ".*");
    api.send("PUT", "permissions/%2F/x", json!({"configure": "^$", "write": ".*", "read": ".*"})).json();
    for (method, path) in [("PUT", OVERRIDES), ("POST", &format!("{OVERRIDES}/preview"))] {
        onlooker.send(method, path, json!({})).refuses(401, "policymaker");
        outsider.send(method, path, json!({})).refuses(401, "configure access");
        maker.send(method, path, json!({"dead-letter-exchange": "amq.fanout"})).refuses(401, "read access");
        maker.send(method, path, json!({"x-max-length": 1})).refuses(400, "x-max-length");
        maker.send(method, &path.replace("jobs", "none"), json!({})).refuses(404, "none");
        maker.send(method, path, json!({"max-length": 1})).json();
    }
    assert_eq!(setting(&onlooker, "max-length")["value"], 1);
}
