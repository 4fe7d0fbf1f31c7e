//! The map of the routing, and trying a message on it.

use serde_json::{Value, json};

use crate::support::{Api, Broker, assert_has, column};

/// `in` and `loop` are bound to each other, and what `in` cannot route goes to `rest`.
fn declare(api: &Api) {
    for (name, kind, arguments) in [
        ("in", "topic", json!({"alternate-exchange": "rest"})),
        ("loop", "direct", json!({})),
        ("tags", "headers", json!({})),
        ("rest", "fanout", json!({})),
        ("graves", "direct", json!({})),
        ("later", "x-delayed-message", json!({"x-delayed-type": "fanout"})),
    ] {
        api.send("PUT", &format!("exchanges/%2F/{name}"), json!({"type": kind, "arguments": arguments}))
            .json();
    }
    api.declare("orders", json!({"x-dead-letter-exchange": "graves"}));
    api.declare("red", json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "buried"}));
    api.declare("due", json!({"x-dead-letter-exchange": "missing"}));
    ["looped", "strays", "buried"].into_iter().for_each(|queue| api.declare(queue, json!({})));
    for (path, key) in [
        ("in/q/orders", "order"),
        ("in/q/orders", "order.*"),
        ("in/e/loop", "round"),
        ("loop/e/in", "round"),
        ("loop/q/looped", "round"),
        ("in/e/tags", "*.tagged"),
        ("in/e/later", "slow"),
        ("later/q/due", ""),
        ("rest/q/strays", ""),
        ("graves/q/buried", "order"),
    ] {
        api.send("POST", &format!("bindings/%2F/e/{path}"), json!({"routing_key": key})).json();
    }
    api.send("POST", "bindings/%2F/e/tags/q/red", json!({"arguments": {"colour": "red"}})).json();
}

fn arrows(links: &Value) -> Vec<String> {
    let name = |place: &Value| place["name"].as_str().unwrap().to_owned();
    let links = links.as_array().unwrap().iter();
    let mut arrows: Vec<_> = links.map(|link| [name(&link["from"]), name(&link["to"])].join(">")).collect();
    arrows.sort();
    arrows
}

fn try_route(api: &Api, exchange: &str, key: &str, headers: &Value) -> Value {
    let message = json!({"routing_key": key, "properties": {"headers": headers}});
    api.send("POST", &format!("exchanges/%2F/{exchange}/route"), message).json()
}

#[test]
fn a_trial_publishes_nothing_and_agrees_with_a_publish() {
    let broker = Broker::start();
    let api = broker.api();
    declare(&api);
    let filled = || {
        let queues = api.get("queues");
        let filled = queues.as_array().unwrap().iter().filter(|queue| queue["messages"] != 0);
        filled.map(|queue| queue["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    for (exchange, key, headers, steps) in [
        ("in", "order.new", json!({}), "in>orders"),
        ("in", "order.tagged", json!({"colour": "red"}), "in>orders in>tags tags>red"),
        ("in", "a.tagged", json!({"colour": "blue"}), "in>tags"),
        ("in", "round", json!({}), "in>loop loop>in loop>looped"),
        ("in", "typo", json!({}), "in>rest rest>strays"),
        ("in", "typo", json!({"BCC": ["order"]}), "in>orders"),
        ("in", "slow", json!({}), "in>later later>due"),
        ("in", "slow", json!({"x-delay": "1h"}), "in>later"),
        ("loop", "typo", json!({}), ""),
        ("amq.default", "red", json!({"CC": ["due"]}), ">due >red"),
    ] {
        let before = api.get("exchanges?columns=unroutable,messages_delayed,message_stats.publish_in");
        let trial = try_route(&api, exchange, key, &headers);
        assert_eq!(arrows(&trial["steps"]).join(" "), steps);
        assert_eq!(api.get("exchanges?columns=unroutable,messages_delayed,message_stats.publish_in"), before);
        assert!(filled().is_empty());
        let is_delayed = headers.get("x-delay").is_some();
        assert_eq!(trial["delayed_in"], json!(Vec::from_iter(is_delayed.then_some("later"))));
        api.route(exchange, key, "m", json!({"headers": headers}));
        assert_eq!(trial["queues"], json!(filled()), "{steps}");
        filled().iter().for_each(|name| drop(api.ask("DELETE", &format!("queues/%2F/{name}/contents"))));
    }
    assert_eq!(api.get("exchanges/%2F/later")["messages_delayed"], 1);

    const ROUTE: &str = "exchanges/%2F/in/route";
    api.send("POST", ROUTE, json!({"routing_key": "k".repeat(256)})).refuses(400, "routing key");
    api.send("POST", ROUTE, json!({"properties": {"type": "t".repeat(256)}})).refuses(400, "255");
    api.send("POST", ROUTE, json!({"properties": {"headers": {"CC": 1}}})).refuses(400, "CC");
    api.ask("POST", "exchanges/%2F/none/route").refuses(404, "none");
}

#[test]
fn the_map_has_every_path_and_a_focus_only_those_through_it() {
    let broker = Broker::start();
    let api = broker.api();
    declare(&api);
    api.publish("orders", "m");
    let map = api.get("routing/%2F");
    let of_path = |path: &str| {
        let links = map["links"].as_array().unwrap().iter();
        arrows(&links.filter(|link| link["path"] == path).cloned().collect())
    };
    assert_eq!(of_path("alternate"), ["in>rest"]);
    assert_eq!(of_path("dead_letter"), ["orders>graves", "red>buried"]);
    assert_eq!((of_path("binding").len(), map["nodes"].as_array().unwrap().len()), (10, 12));

    let near = api.get("routing/%2F?queue=orders");
    assert_eq!(column(&near["nodes"], "name"), json!(["graves", "in", "loop", "buried", "orders"]));
    assert_has(&near["nodes"][4], json!({"kind": "queue", "messages": 1, "consumers": 0}));
    assert_has(&near["links"][2], json!({"keys": ["order", "order.*"], "key_count": 2}));
    assert_eq!(column(&api.get("routing/%2F?exchange=amq.default")["nodes"], "name"), json!([""]));
    assert_eq!(api.ask("GET", "routing/%2F?exchange=orders").status, 404);

    for (queue, expected) in [("orders", json!(["buried"])), ("red", json!(["buried"])), ("due", json!([]))] {
        assert_eq!(api.get(&format!("queues/%2F/{queue}"))["dead_letter_queues"], expected);
    }
    super::a_days_work(&api);
    assert_eq!(arrows(&api.get("routing/%2F?queue=work")["links"]), ["work>work.dead"]);
    let expected = json!({"dead_letter_queues": ["work.dead"], "holds_dead_letters": false});
    assert_has(&api.get("queues/%2F/work"), expected);
    assert_eq!(api.get("queues/%2F/work.dead")["holds_dead_letters"], true);
}

#[test]
fn a_large_virtual_host_shows_its_fullest_queues_and_has_totals_of_its_own() {
    let broker = Broker::start();
    let api = broker.api();
    let queues: Vec<_> = (0..100).map(|number| json!({"name": format!("q{number:02}")})).collect();
    api.send("POST", "definitions/%2F", json!({"queues": queues})).json();
    api.publish("q98", "m");
    let map = api.get("routing/%2F");
    assert_eq!((&map["nodes"][79]["name"], &map["nodes_left_out"]), (&json!("q98"), &json!(20)));
    for (field, first) in [
        ("messages", "q98"),
        ("message_bytes", "q98"),
        ("message_stats.publish", "q98"),
        ("consumers", "q99"),
        ("name", "q99"),
    ] {
        let page = api.get(&format!("queues?sort={field}&sort_reverse=true&page=1&page_size=1"));
        assert_eq!(page["items"][0]["name"], first, "{field}");
    }

    api.ask("PUT", "vhosts/other").json();
    api.ask("PUT", "queues/other/q").json();
    for (path, queues, messages) in [("overview", 101, 1), ("overview/%2F", 100, 1), ("overview/other", 1, 0)]
    {
        let overview = api.get(path);
        assert_eq!(overview["object_totals"]["queues"], queues, "{path}");
        assert_eq!(overview["queue_totals"]["messages"], messages, "{path}");
    }
}

#[test]
fn a_trial_names_the_keys_that_match_and_what_would_keep_a_message_from_its_queue() {
    let broker = Broker::start();
    let api = broker.api();
    let bind = |source: &str, key: &str| json!({"source": source, "destination": "q", "destination_type": "queue", "routing_key": key});
    let definitions = json!({
        "queues": [{"name": "q"}],
        "exchanges": [
            {"name": "later", "type": "x-delayed-message", "arguments": {"x-delayed-type": "direct"}},
            {"name": "inner", "type": "fanout", "internal": true},
            {"name": "dice", "type": "x-random"},
        ],
        "bindings": [
            bind("amq.topic", "a.*"), bind("amq.topic", "b.*"), bind("amq.topic", "#.new"), bind("amq.direct", "b.new"),
            bind("later", "due"), bind("inner", ""), bind("dice", ""),
        ],
    });
    api.send("POST", "definitions/%2F", definitions).json();
    let (none, delay) = (json!({}), json!({"x-delay": 1000}));
    let trial = try_route(&api, "amq.topic", "b.new", &none);
    assert_eq!(column(&trial["steps"], "keys"), json!([["#.new", "b.*"]]));
    assert_has(&trial, json!({"internal": false, "random": false, "queues_after_delay": []}));

    let trial = try_route(&api, "later", "due", &delay);
    assert_has(&trial, json!({"queues": [], "delayed_in": ["later"], "queues_after_delay": ["q"]}));
    assert_eq!(column(&trial["steps_after_delay"], "keys"), json!([["due"]]));
    assert_has(
        &try_route(&api, "later", "typo", &delay),
        json!({"delayed_in": ["later"], "queues_after_delay": []}),
    );
    assert_eq!(try_route(&api, "inner", "", &none)["internal"], true);
    assert_eq!(try_route(&api, "dice", "", &none)["random"], true);

    let message = json!({"properties": {"priority": 300}});
    let refusal = "properties: priority must be a whole number from 0 to 255, not 300";
    api.send("POST", "exchanges/%2F/dice/route", message).refuses(400, refusal);
}
