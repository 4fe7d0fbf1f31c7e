//! Requests that carry what their sender has seen.

use serde_json::{Value, json};

use super::delays;
use crate::support::{Answer, Api, Broker};

fn send_if(api: &Api, method: &str, path: &str, header: (&str, &str), body: &Value) -> Answer {
    api.send_bytes(method, path, &[header], body.to_string().as_bytes())
}

fn tag_of(api: &Api, path: &str) -> String {
    api.ask("GET", path).header("etag").unwrap().into()
}

#[test]
fn a_change_with_an_old_tag_is_refused_and_brings_nothing_back() {
    let broker = Broker::start();
    let api = broker.api();
    let policy = |limit| json!({"pattern": "", "definition": {"max-length": limit}});
    let permission = |read| json!({"configure": "", "write": "", "read": read, "exchange": "amq.topic"});
    for (path, first, second) in [
        ("policies/%2F/p", policy(1), policy(2)),
        ("operator-policies/%2F/p", policy(1), policy(2)),
        ("users/ana", json!({"password": "one", "tags": ""}), json!({"password": "two", "tags": ""})),
        ("vhosts/other", json!({"description": "one"}), json!({"description": "two"})),
        ("permissions/%2F/ben", permission("one"), permission("two")),
        ("topic-permissions/%2F/ben", permission("one"), permission("two")),
        ("parameters/notes/%2F/n", json!({"value": 1}), json!({"value": 2})),
    ] {
        api.send("PUT", "users/ben", json!({"tags": ""})).json();
        assert_eq!(send_if(&api, "PUT", path, ("if-none-match", "*"), &first).status, 201, "{path}");
        send_if(&api, "PUT", path, ("if-none-match", "*"), &second).refuses(412, "exists already");
        let old = tag_of(&api, path);
        let through_proxy = format!("\"other\", W/{}-gzip\"", old.trim_end_matches('"'));
        send_if(&api, "PUT", path, ("if-match", &through_proxy), &second).json();

        let new = tag_of(&api, path);
        for method in ["PUT", "DELETE"] {
            send_if(&api, method, path, ("if-match", &old), &first).refuses(412, "has changed");
        }
        assert_eq!(tag_of(&api, path), new);
        send_if(&api, "DELETE", path, ("if-match", &new), &Value::Null).json();
        send_if(&api, "PUT", path, ("if-match", &new), &first).refuses(412, "no longer exists");
        assert_eq!(api.ask("GET", path).status, 404);
    }
}

#[test]
fn a_queues_tag_changes_with_its_overrides_and_not_with_its_messages() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("jobs", json!({}));
    let tag = tag_of(&api, "queues/%2F/jobs");
    api.publish("jobs", "a");
    let set = |limit| {
        send_if(&api, "PUT", "queues/%2F/jobs/overrides", ("if-match", &tag), &json!({"max-length": limit}))
    };
    set(5).json();
    set(6).refuses(412, "queue 'jobs' in vhost '/' has changed");
    assert_eq!(api.get("queues/%2F/jobs")["overrides"], json!({"max-length": 5}));
}

#[test]
fn a_request_removes_no_more_messages_than_it_allows() {
    let limit = json!({"max-length": 0});
    for (method, path, body, count) in [
        ("DELETE", "queues/%2F/due/contents", Value::Null, 2),
        ("DELETE", "queues/%2F/due", Value::Null, 2),
        ("PUT", "queues/%2F/due/overrides", limit.clone(), 2),
        ("PUT", "policies/%2F/p", json!({"pattern": "", "definition": limit}), 2),
        (
            "POST",
            "definitions/%2F",
            json!({"policies": [{"name": "p", "pattern": "", "definition": limit}]}),
            2,
        ),
        ("DELETE", "exchanges/%2F/later/messages", Value::Null, 1),
        ("DELETE", "exchanges/%2F/later", Value::Null, 1),
        ("DELETE", "bindings/%2F/e/later/q/due/key", Value::Null, 1),
        ("DELETE", "vhosts/%2F", Value::Null, 3),
    ] {
        let broker = Broker::start();
        let api = broker.api();
        delays::declare(&api);
        ["a", "b"].into_iter().for_each(|id| api.publish("due", id));
        api.route("later", "key", "c", json!({"headers": {"x-delay": "1h"}}));
        let send = |most: u64| api.send(method, &format!("{path}?max-messages={most}"), body.clone());
        send(count - 1).refuses(412, &format!("the number of messages at risk is {count},"));
        assert_eq!(api.get("vhosts/%2F")["messages_in_all"], 3, "{path}");
        send(count).json();
    }
}

#[test]
fn a_precondition_that_cannot_be_checked_is_refused() {
    let broker = Broker::start();
    let api = broker.api();
    delays::declare(&api);
    api.publish("due", "a");
    for query in ["max-messages=", "max-messages=-1", "max_messages=0", "max-messages=9&max-messages=0"] {
        api.ask("DELETE", &format!("queues/%2F/due?{query}")).refuses(400, "max");
    }
    api.ask("DELETE", "exchanges/%2F/later/messages?id=a&max-messages=1")
        .refuses(400, "no limit on messages");
    api.ask("POST", "queues/%2F/due/pause?max-messages=1").refuses(400, "is not known here");
    for (path, header, status) in [
        ("queues/%2F/due/contents", ("if-match", "*"), 400),
        ("queues/%2F/due", ("if-none-match", "\"1\""), 400),
        ("queues/%2F/due", ("if-match", ""), 412),
        ("queues/%2F/due", ("if-match", "nonsense"), 412),
    ] {
        assert_eq!(send_if(&api, "DELETE", path, header, &Value::Null).status, status, "{header:?}");
    }
    assert_eq!(api.get("queues/%2F/due")["messages"], 1);
}
