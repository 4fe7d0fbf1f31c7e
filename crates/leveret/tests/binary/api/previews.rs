//! What a policy or an override would do, against what it then does.

use serde_json::{Value, json};

use crate::support::{Api, Broker, assert_has, column};

fn of_queues(api: &Api, field: &str) -> Value {
    column(&api.get("queues"), field)
}

#[test]
fn a_policys_preview_tells_what_it_reaches_displaces_and_costs() {
    let broker = Broker::start();
    let api = broker.api();
    ["a.full", "a.kept", "b"].into_iter().for_each(|queue| api.declare(queue, json!({})));
    ["1", "2", "3"].into_iter().for_each(|id| api.publish("a.full", id));
    let put = |name: &str, pattern: &str, priority: u8| {
        let policy = json!({"pattern": pattern, "priority": priority, "definition": {"ledger-ttl": "1h"}});
        api.send("PUT", &format!("policies/%2F/{name}"), policy).json()
    };
    put("old", "full|^b", 0);
    put("high", "kept", 9);

    let policy = json!({"pattern": "^a\\.", "priority": 1, "definition": {"max-length": 1}});
    let before = api.get("definitions");
    let changes = json!([
        {"key": "ledger-ttl", "before": "1h", "after": null},
        {"key": "max-length", "before": null, "after": 1},
    ]);
    let expected = json!({
        "affected": [
            {"name": "a.full", "kind": "queue", "policy_before": "old", "policy_after": "new",
                "changes": changes, "messages_at_risk": 2},
            {"name": "a.kept", "kind": "queue", "policy_before": "high", "policy_after": "high",
                "changes": [], "messages_at_risk": 0},
        ],
        "affected_count": 2, "reached_count": 1, "losing_count": 1, "messages_at_risk": 2,
        "expiring_count": 0, "full_targets": [],
    });
    assert_eq!(api.send("POST", "policies/%2F/new/preview", policy.clone()).json(), expected);
    assert_eq!((api.get("definitions"), of_queues(&api, "messages")), (before, json!([3, 0, 0])));
    api.send("PUT", "policies/%2F/new", policy).json();
    assert_eq!(of_queues(&api, "policy"), json!(["new", "high", "old"]));
    api.wait_for_messages("a.full", 1);

    let narrowed = json!({"pattern": "^none$", "definition": {"max-length": 1}});
    let removal = api.get("policies/%2F/new/preview-removal");
    assert_eq!(api.send("POST", "policies/%2F/new/preview", narrowed).json(), removal);
    assert_has(&removal, json!({"affected_count": 1, "reached_count": 0, "losing_count": 1}));
    assert_has(&removal["affected"][0], json!({"name": "a.full", "policy_after": "old"}));
    api.ask("DELETE", "policies/%2F/new").json();
    assert_eq!(of_queues(&api, "policy"), json!(["old", "high", "old"]));
}

#[test]
fn previews_know_exchanges_operator_policies_and_overrides() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("jobs", json!({"x-max-length": 5}));
    ["1", "2", "3"].into_iter().for_each(|id| api.publish("jobs", id));
    let policy = json!({"pattern": "^$|topic|jobs", "definition": {"alternate-exchange": "other"}});
    let preview = api.send("POST", "policies/%2F/p/preview", policy).json();
    assert_eq!(column(&preview["affected"], "name"), json!(["amq.topic", "jobs"]));
    let change = |key, before: Value, after: Value| json!([{"key": key, "before": before, "after": after}]);
    assert_eq!(preview["affected"][0]["changes"], change("alternate-exchange", Value::Null, json!("other")));

    let preview = api.send("POST", "queues/%2F/jobs/overrides/preview", json!({"max-length": 2})).json();
    assert_has(&preview, json!({"changes": change("max-length", json!(5), json!(2)), "messages_at_risk": 1}));
    api.send("PUT", "queues/%2F/jobs/overrides", json!({"max-length": 4})).json();
    let limit = json!({"pattern": "", "apply-to": "queues", "definition": {"max-length": 1}});
    for (kind, at_risk) in [("policies", 0), ("operator-policies", 2)] {
        let preview = api.send("POST", &format!("{kind}/%2F/p/preview"), limit.clone()).json();
        assert_has(&preview, json!({"reached_count": 1, "messages_at_risk": at_risk}));
        api.send("PUT", &format!("{kind}/%2F/p"), limit.clone()).json();
        api.wait_for_messages("jobs", 3 - at_risk);
    }
    let removal = api.get("operator-policies/%2F/p/preview-removal");
    assert_eq!(removal["affected"][0]["changes"], change("max-length", json!(1), json!(4)));
}

#[test]
fn a_preview_refuses_what_the_change_would() {
    let broker = Broker::start();
    let api = broker.api();
    api.ask("PUT", "vhosts/other").json();
    let maker = api.add_user("maker", "policymaker", ".*");
    let policy = |pattern, definition| json!({"pattern": pattern, "definition": definition});
    for (path, policy, status) in [
        ("policies/%2F/p", policy("(", json!({"max-length": 1})), 400),
        ("policies/%2F/p", policy("", json!({})), 400),
        ("policies/%2F/p", policy("", json!({"max-length": "x"})), 400),
        ("policies/none/p", policy("", json!({"max-length": 1})), 404),
        ("policies/other/p", policy("", json!({"max-length": 1})), 401),
        ("operator-policies/%2F/p", policy("", json!({"max-length": 1})), 401),
    ] {
        let refusal = maker.send("PUT", path, policy.clone());
        maker.send("POST", &format!("{path}/preview"), policy).refuses(status, &refusal.text);
    }
    assert_eq!(maker.ask("GET", "policies/%2F/p/preview-removal").status, 404);
    assert_eq!(maker.ask("GET", "policies/other/p/preview-removal").status, 401);
}

#[test]
fn a_preview_has_the_dead_letter_queues_that_would_overflow_whether_or_not_it_matches_them() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("invoices", json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed"}));
    api.declare("failed", json!({"x-max-length": 4}));
    (0..9).for_each(|id| api.publish(if id < 7 { "invoices" } else { "failed" }, &id.to_string()));
    for (pattern, without_room, by_queue) in [("^invoices$", 1, json!([5])), ("", 3, json!([5, 2]))] {
        let policy = json!({"pattern": pattern, "apply-to": "queues", "definition": {"max-length": 2}});
        let preview = api.send("POST", "policies/%2F/p/preview", policy).json();
        let target = json!({
            "name": "failed", "dead_letters": 5, "dead_letters_without_room": without_room, "messages_at_risk": 2,
        });
        assert_has(&preview, json!({"messages_at_risk": 7, "full_targets": [target]}));
        assert_eq!(column(&preview["affected"], "messages_at_risk"), by_queue);
    }
}

#[test]
fn a_queue_and_an_exchange_name_what_depends_on_them() {
    let broker = Broker::start();
    let api = broker.api();
    api.send("PUT", "exchanges/%2F/rest", json!({"type": "fanout"})).json();
    api.send(
        "PUT",
        "exchanges/%2F/front",
        json!({"type": "topic", "arguments": {"alternate-exchange": "rest"}}),
    )
    .json();
    api.declare("work", json!({"x-dead-letter-exchange": "rest"}));
    api.declare("kept", json!({}));
    api.send("POST", "bindings/%2F/e/rest/q/kept", json!({})).json();
    let both = json!([{"kind": "exchange", "name": "front"}, {"kind": "queue", "name": "work"}]);
    assert_eq!(api.get("exchanges/%2F/rest/dependents"), both);
    assert_eq!(api.get("queues/%2F/kept/dependents"), both);
    assert_eq!(api.get("queues/%2F/work/dependents"), json!([]));
    assert_eq!(api.ask("GET", "exchanges/%2F/none/dependents").status, 404);
}
