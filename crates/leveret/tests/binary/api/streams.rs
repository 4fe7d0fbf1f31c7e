//! Streams over HTTP, in the metrics and in the findings.

use serde_json::{Value, json};

use crate::metrics::{LISTENER, Page};
use crate::support::*;

const LOG: &str = "queues/%2F/log";

/// The stream `log` has the messages `m0`, `m1` and so on.
fn with_stream(count: usize, mut arguments: Value) -> (Broker, Api) {
    let broker = Broker::configured(&[STREAM_LISTENER, LISTENER]);
    let api = broker.api();
    arguments["x-queue-type"] = "stream".into();
    api.declare("log", arguments);
    (0..count).for_each(|number| api.publish("log", &format!("m{number}")));
    (broker, api)
}

fn offsets(api: &Api, query: &str) -> Value {
    column(&api.get(&format!("{LOG}/stream/messages?{query}"))["messages"], "offset")
}

fn set_offset(api: &Api, name: &str, place: Value) -> Answer {
    api.send("PUT", &format!("{LOG}/stream/offsets/{name}"), json!({"next_offset": place}))
}

#[test]
fn a_stream_shows_its_range_size_and_retention_and_is_no_backlog() {
    let (broker, api) = with_stream(3, json!({"x-max-age": "1h", "x-max-length-bytes": 1_000_000}));
    let queue = api.get(LOG);
    assert_has(&queue, json!({"type": "stream", "messages": 3, "segments": 1, "members": [queue["leader"]]}));
    let expected = json!({"first_offset": 0, "last_offset": 2, "next_offset": 3, "max_bytes": 1_000_000, "max_age_ms": 3_600_000});
    assert_has(&queue["stream"], expected);
    assert_eq!(api.get("attention"), json!([]));
    assert_eq!(api.get("overview")["messages_in_streams"], 3);
    assert_has(&api.get("search/%2F?text=m1"), json!({"found": [], "unfinished": []}));

    set_offset(&api, "billing", json!(1)).json();
    let [all, each] = ["/metrics", "/metrics/per-object"].map(|path| Page::scrape(&broker, path));
    assert_eq!(all.value("leveret_stream_messages"), 3.0);
    assert_eq!(all.value("leveret_stream_bytes"), queue["stream"]["bytes"].as_f64().unwrap());
    assert!(!all.text().contains("billing") && all.text().contains("rabbit_stream_queue"));
    assert_eq!(each.value(r#"leveret_stream_next_offset{vhost="/",queue="log"}"#), 3.0);
    assert_eq!(each.value(r#"leveret_stream_stored_offset_lag{vhost="/",queue="log",name="billing"}"#), 2.0);
}

#[test]
fn a_stream_is_read_in_pages_from_any_offset_or_time() {
    let (broker, api) = with_stream(3, json!({}));
    let mut client = broker.stream_client();
    client.declare_publisher("", "log");
    client.publish(1, &[data_message("native"), b"junk".to_vec()]);

    let page = api.get(&format!("{LOG}/stream/messages?from=2&limit=2"));
    assert_eq!(column(&page["messages"], "payload"), json!(["m2", "native"]));
    assert_has(&page, json!({"next_offset": 4, "has_more": true}));
    let last = api.get(&format!("{LOG}/stream/messages?from=4"));
    assert_has(&last, json!({"next_offset": 5, "has_more": false}));
    assert!(last["messages"][0]["conversion_error"].is_string(), "{last}");
    for (from, expected) in [
        ("first", json!([0, 1, 2, 3, 4])),
        ("1h", json!([0, 1, 2, 3, 4])),
        ("-99", json!([0, 1, 2, 3, 4])),
        ("-2", json!([3, 4])),
        ("next", json!([])),
        ("99999999999999999999999", json!([])),
        ("2999-01-01T00:00:00Z", json!([])),
    ] {
        assert_eq!(offsets(&api, &format!("from={from}")), expected, "{from}");
    }
    let all = api.get(&format!("{LOG}/stream/messages"))["messages"].take();
    let time = all[3]["published_at"].as_str().unwrap();
    let since = all.as_array().unwrap().iter().filter(|it| it["published_at"].as_str() >= Some(time));
    assert_eq!(
        offsets(&api, &format!("from={time}")),
        Value::from_iter(since.map(|it| it["offset"].clone()))
    );
    assert!(api.get("audit?action=messages.viewed").to_string().contains("m2"));

    api.ask("GET", &format!("{LOG}/stream/messages?from=soon")).refuses(400, "no place in a stream");
    api.declare("plain", json!({}));
    api.ask("GET", "queues/%2F/plain/stream/messages").refuses(400, "is not a stream");
    let outsider = api.add_user("ann", "management", "^$");
    outsider.ask("GET", &format!("{LOG}/stream/messages")).refuses(401, "refused");
    set_offset(&outsider, "billing", json!(0)).refuses(401, "refused");
}

#[test]
fn a_stored_offset_is_set_listed_and_forgotten() {
    let (broker, api) = with_stream(4, json!({}));
    assert_eq!(set_offset(&api, "billing", json!("-1")).json(), json!({"next_offset": 3}));
    assert_eq!(broker.stream_client().query(0x0b, "billing", "log"), Ok(2));
    assert_eq!(api.get("stream/%2F/log/tracking"), json!({"offsets": {"billing": 2}, "writers": {}}));
    let listed = api.get(&format!("{LOG}/stream/offsets"));
    assert_has(
        &listed[0],
        json!({"name": "billing", "next_offset": 3, "lag": 1, "missed": 0, "consumers": 0}),
    );
    set_offset(&api, "billing", json!(5)).refuses(400, "no offset 5");
    set_offset(&api, "billing", json!(true)).refuses(400, "expected an offset");
    api.ask("DELETE", &format!("{LOG}/stream/offsets/billing")).json();
    api.ask("DELETE", &format!("{LOG}/stream/offsets/billing")).refuses(404, "billing");
}

#[test]
fn what_only_a_queue_has_is_refused_by_name() {
    let (_broker, api) = with_stream(1, json!({}));
    api.declare("other", json!({}));
    for (method, below, body) in [
        ("POST", "get", json!({"count": 1, "ackmode": "ack_requeue_true"})),
        ("DELETE", "contents", Value::Null),
        ("GET", "messages", Value::Null),
        ("GET", "ledger", Value::Null),
        ("POST", "messages/move", json!({"all": true, "to": {"queue": "other"}})),
        ("POST", "messages/export", json!({"all": true})),
    ] {
        api.send(method, &format!("{LOG}/{below}"), body).refuses(400, "stream");
    }
    let value = |queue| json!({"queue": queue, "url": "http://localhost/", "secret": "0123456789abcdef0123456789abcdef"});
    api.send("PUT", "parameters/webhook/%2F/hook", json!({"value": value("log")}))
        .refuses(400, "no webhooks");
    let definitions = json!({
        "queues": [{"vhost": "/", "name": "new", "durable": true, "arguments": {"x-queue-type": "stream"}}],
        "parameters": [{"vhost": "/", "component": "webhook", "name": "hook", "value": value("new")}],
    });
    api.send("POST", "definitions", definitions).refuses(400, "no webhooks");
}

#[test]
fn a_stream_takes_an_import_and_can_be_paused() {
    let (broker, api) = with_stream(0, json!({}));
    api.declare("source", json!({}));
    api.publish("source", "imported");
    let file = broker.run("export source --all", "").succeeds();
    broker.run("import log -", &file).succeeds();
    assert_eq!(api.get(&format!("{LOG}/stream/messages"))["messages"][0]["message_id"], "imported");
    api.ask("POST", &format!("{LOG}/pause")).json();
    assert_eq!(column(&api.get(&format!("{LOG}/attention")), "kind"), json!(["paused"]));
}

#[test]
fn definitions_carry_streams_super_streams_and_the_default_type() {
    let (_broker, api) = with_stream(0, json!({"x-max-age": "7D"}));
    api.send("PUT", "vhosts/logs", json!({"default_queue_type": "stream"})).json();
    let keyed = json!({"binding-keys": "eu, us", "arguments": {"max-length-bytes": "5000"}});
    api.send("PUT", "stream/super-streams/%2F/bills", keyed.clone()).json();
    api.send("PUT", "stream/super-streams/%2F/bills", keyed).refuses(400, "exists already");
    api.send("PUT", "stream/super-streams/%2F/huge", json!({"partitions": u32::MAX}))
        .refuses(400, "1 to 1024");

    let other = Broker::start();
    let copy = other.api();
    assert_eq!(copy.send("POST", "definitions", api.get("definitions")).status, 204);
    assert_eq!(copy.get(LOG)["stream"]["max_age_ms"], 7 * 86_400_000);
    assert_eq!(copy.get("queues/%2F/bills-us")["stream"]["max_bytes"], 5000);
    copy.send("PUT", "queues/logs/any", json!({"durable": true})).json();
    assert_eq!(copy.get("queues/logs/any")["type"], "stream");
    copy.ask("DELETE", "stream/super-streams/%2F/bills").json();
    assert_eq!(column(&copy.get("queues/%2F"), "name"), json!(["log"]));
}

#[test]
fn a_stream_client_has_no_channel_and_is_shown_only_to_its_user_and_to_monitors() {
    let (broker, api) = with_stream(0, json!({}));
    let mut client = broker.stream_client();
    client.declare_publisher("writer", "log");
    (1..=3).for_each(|id| client.publish(id, &[data_message("m")]));
    client.subscribe("log", 1);
    client.receive(0x08);

    let connection = api.get("stream/connections/%2F")[0].take();
    assert_has(&connection, json!({"protocol": "stream", "channels": 0, "subscriptions": 1}));
    assert_eq!(
        (api.get("channels"), api.get("overview")["object_totals"]["channels"].take()),
        (json!([]), json!(0))
    );
    assert_has(&api.get("consumers")[0]["channel_details"], json!({"name": "", "number": 0}));
    let consumer = api.get("stream/consumers")[0].take();
    assert_has(
        &consumer,
        json!({"subscription_id": 1, "consumed": 1, "credits": 0, "offset": 1, "offset_lag": 1}),
    );
    assert_has(&consumer["stream"], json!({"next_offset": 2, "lag": 1}));
    assert_eq!(Page::scrape(&broker, "/metrics").value("leveret_stream_consumer_lag"), 1.0);
    assert_has(&api.get("stream/publishers/%2F/log")[0], json!({"reference": "writer", "confirmed": 3}));

    let name = connection["name"].as_str().unwrap().replace(' ', "%20").replace('>', "%3E");
    let (route, outsider) =
        (format!("stream/connections/%2F/{name}"), api.add_user("ann", "management", ".*"));
    for kind in ["connections", "consumers", "publishers"] {
        assert_eq!(outsider.get(&format!("stream/{kind}")), json!([]));
    }
    assert_eq!(outsider.ask("GET", &format!("{route}/consumers")).status, 401);
    assert_eq!(api.add_user("eye", "monitoring", ".*").ask("DELETE", &route).status, 401);
    api.send("PUT", "vhosts/other", json!({})).json();
    assert_eq!(api.ask("GET", &format!("stream/connections/other/{name}")).status, 404);
    assert_eq!(outsider.ask("GET", "stream/other/log/tracking").status, 401);
    api.ask("DELETE", &route).json();
    wait_until("the connection has gone", || api.get("stream/connections") == json!([]));
}

#[test]
fn retention_threatens_a_stored_offset_and_then_overtakes_it_until_a_restart_forgets_that() {
    let (mut broker, api) =
        with_stream(0, json!({"x-max-length-bytes": 10_000, "x-stream-max-segment-size-bytes": 1}));
    let publish = |count| {
        (0..count).for_each(|_| assert!(api.route("amq.default", "log", &"x".repeat(1000), json!({}))))
    };
    set_offset(&api, "billing", json!("first")).json();
    publish(5);
    assert_eq!(api.get("attention"), json!([]));
    publish(4);
    let near = api.get("attention")[0].take();
    assert_has(&near, json!({"kind": "near_retention", "severity": "warning", "name": "log", "lag": 9}));
    assert_has(&near["reader"], json!({"name": "billing", "connection": null}));

    publish(6);
    let first = api.get(LOG)["stream"]["first_offset"].take();
    wait_until("it is overtaken", || column(&api.get("attention"), "kind") == json!(["overtaken"]));
    assert_has(&api.get("attention")[0], json!({"severity": "critical", "missed": first}));
    broker.restart();
    assert_eq!(broker.api().get("attention"), json!([]));
}
