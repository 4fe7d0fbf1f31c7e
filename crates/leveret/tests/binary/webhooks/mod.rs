//! Webhooks, against a server of the test's own.

mod receiver;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};

use self::receiver::{Post, Receiver};
use crate::metrics::{LISTENER, Page};
use crate::support::{Api, Broker, column, wait_until};

const KEY: &[u8] = b"twenty-four bytes or more of key";

fn value(queue: &str, url: &str) -> Value {
    json!({"queue": queue, "url": url, "secret": format!("whsec_{}", BASE64_STANDARD.encode(KEY))})
}

/// The webhook has the name of its queue.
fn attach(api: &Api, queue: &str, url: &str) {
    api.send("PUT", &format!("parameters/webhook/%2F/{queue}"), json!({"value": value(queue, url)})).json();
}

fn assert_signed(Post { headers, body, .. }: &Post) {
    let signed = format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]);
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, KEY), signed.as_bytes());
    assert_eq!(headers["webhook-signature"], format!("v1,{}", BASE64_STANDARD.encode(signature)));
}

#[test]
fn a_message_is_posted_until_it_is_taken_and_no_redirect_is_followed() {
    let (broker, receiver) = (Broker::configured(&[LISTENER]), Receiver::start());
    let api = broker.api();
    attach(&api, "out", &format!("http://me:p%40ss@{}/hook?token=hush", receiver.address));
    broker.wait_for_log("webhook waits for its queue");
    api.declare("out", json!({"x-delayed-retry-intervals": [1, 1]}));
    api.route("amq.default", "out", "{}", json!({"content_type": "application/json"}));

    let ids = ["500 Sorry", "302 Found\r\nlocation: /elsewhere", "200 OK"].map(|answer| {
        let post = receiver.next_post();
        assert_signed(&post);
        assert_eq!([&post.line, &post.body], ["POST /hook?token=hush HTTP/1.1", "{}"]);
        assert_eq!(post.headers["content-type"], "application/json");
        assert_eq!(post.headers["authorization"], format!("Basic {}", BASE64_STANDARD.encode("me:p@ss")));
        post.answer(answer);
        post.headers["webhook-id"].clone()
    });
    assert!(ids.iter().all(|id| *id == ids[0]));
    api.wait_for_messages("out", 0);
    let page = Page::scrape(&broker, "/metrics");
    let attempts = |result| page.value(&format!(r#"leveret_webhook_attempts_total{{result="{result}"}}"#));
    assert_eq!([attempts("delivered"), attempts("refused")], [1.0, 2.0]);

    api.route("amq.default", "out", "", json!({"content_type": "text/plain\r\nx-injected: 1"}));
    for _ in 0..3 {
        let post = receiver.next_post();
        assert!(!post.headers.contains_key("x-injected") && !post.headers.contains_key("content-type"));
        assert_ne!(post.headers["webhook-id"], ids[0]);
    }
    api.wait_for_messages("out.dead", 1);
    broker.wait_for_log("webhook fails");
    let log = broker.log();
    assert_eq!(log.matches("webhook fails").count(), 1);
    assert!(["hush", "p%40ss", &BASE64_STANDARD.encode(KEY)].iter().all(|secret| !log.contains(secret)));
}

#[test]
fn an_endpoint_that_asks_for_a_pause_costs_no_message_a_retry() {
    let (broker, receiver) = (Broker::configured(&[LISTENER]), Receiver::start());
    let api = broker.api();
    api.declare("out", json!({"x-delivery-limit": 0}));
    attach(&api, "out", &receiver.url());
    api.publish("out", "one");
    for answer in ["429 Slow Down\r\nretry-after: 1", "503 Busy\r\nretry-after: 0", "200 OK"] {
        receiver.next_post().answer(answer);
    }
    broker.wait_for_log("webhook is no longer paused");

    api.publish("out", "two");
    receiver.next_post().answer("410 Gone");
    broker.wait_for_log("status=410");
    api.publish("out", "three");
    wait_until("both messages are ready", || api.get("queues/%2F/out")["messages_ready"] == 2);
    assert_eq!(column(&api.get("queues"), "name"), json!(["out"]));
    let page = Page::scrape(&broker, "/metrics");
    let attempts = |result| page.value(&format!(r#"leveret_webhook_attempts_total{{result="{result}"}}"#));
    assert_eq!(["delivered", "refused", "paused"].map(attempts), [1.0, 0.0, 3.0]);

    attach(&api, "out", &format!("{}/new", receiver.url()));
    (0..2).for_each(|_| receiver.next_post().answer("200 OK"));
    api.wait_for_messages("out", 0);
}

#[test]
fn the_encoding_of_a_body_is_passed_on_without_its_character_set() {
    let (broker, receiver) = (Broker::start(), Receiver::start());
    let api = broker.api();
    api.declare("out", json!({}));
    attach(&api, "out", &receiver.url());
    for (encoding, header) in [
        ("gzip", Some("gzip")),
        ("gzip:UTF-8", Some("gzip")),
        ("deflate, br", Some("deflate, br")),
        ("utf-8", None),
        ("gzip\r\nx-injected: 1", None),
    ] {
        api.route("amq.default", "out", "", json!({"content_encoding": encoding}));
        let post = receiver.next_post();
        assert_eq!(post.headers.get("content-encoding").map(String::as_str), header, "{encoding}");
        post.answer("200 OK");
    }
}

#[test]
fn a_post_that_a_stop_cuts_off_is_made_again_with_its_id() {
    let (mut broker, receiver) = (Broker::start(), Receiver::start());
    let api = broker.api();
    api.declare("out", json!({"x-delayed-retry-intervals": ["1h"]}));
    attach(&api, "out", &receiver.url());
    api.publish("out", "one");
    let first = receiver.next_post();

    api.ask("POST", "control/stop-app").json();
    api.ask("POST", "control/start-app").json();
    let second = receiver.next_post();
    broker.restart();
    let third = receiver.next_post();
    assert!([&second, &third].iter().all(|post| post.headers["webhook-id"] == first.headers["webhook-id"]));
    third.answer("204 No Content");
    broker.api().wait_for_messages("out", 0);
}

#[test]
fn a_slow_endpoint_holds_up_no_other_and_is_heard_out_when_replaced() {
    let (broker, slow, quick) = (Broker::start(), Receiver::start(), Receiver::start());
    let api = broker.api();
    for (queue, receiver) in [("slow", &slow), ("quick", &quick)] {
        api.declare(queue, json!({}));
        attach(&api, queue, &receiver.url());
    }
    (0..17).for_each(|number| api.publish("slow", &number.to_string()));
    let held: Vec<_> = (0..16).map(|_| slow.next_post()).collect();
    api.publish("quick", "passes");
    quick.next_post().answer("200 OK");
    api.wait_for_messages("quick", 0);

    attach(&api, "slow", &quick.url());
    held.iter().for_each(|post| post.answer("200 OK"));
    let last = quick.next_post();
    assert_eq!(last.body, "16");
    last.answer("200 OK");
    api.wait_for_messages("slow", 0);
}

#[test]
fn only_an_administrator_has_to_do_with_webhooks() {
    const HOOK: &str = "parameters/webhook/%2F/out";
    let (broker, receiver) = (Broker::start(), Receiver::start());
    let (api, value) = (broker.api(), value("out", &receiver.url()));
    attach(&api, "out", &receiver.url());
    api.send("PUT", "parameters/other/%2F/plain", json!({"value": 1})).json();
    assert_eq!(api.get(HOOK)["value"], value);

    let user = api.add_user("maker", "policymaker,monitoring", ".*");
    let import =
        json!({"parameters": [{"component": "webhook", "vhost": "/", "name": "new", "value": value}]});
    for (method, path, body) in [
        ("PUT", HOOK, json!({"value": value})),
        ("POST", "definitions", import.clone()),
        ("POST", "definitions/%2F", import),
        ("DELETE", HOOK, Value::Null),
        ("GET", HOOK, Value::Null),
        ("GET", "parameters/webhook", Value::Null),
        ("GET", "definitions/%2F", Value::Null),
    ] {
        user.send(method, path, body).refuses(401, "Not administrator");
    }
    assert_eq!(column(&user.get("parameters"), "name"), json!(["plain"]));
}

#[test]
fn a_bad_value_is_refused_by_its_field_and_not_quoted() {
    let (broker, receiver) = (Broker::start(), Receiver::start());
    let api = broker.api();
    for (field, bad) in [
        ("queue", json!("")),
        ("url", json!("hush")),
        ("url", json!(receiver.url().replace("http://", "ftp://hush@"))),
        ("secret", json!("")),
        ("secret", json!("whsec_hush, this is not in base64")),
        ("secret", json!("hush")),
        ("secret", json!(format!("whsec_{}", BASE64_STANDARD.encode(&KEY[..23])))),
        ("secret", Value::Null),
        ("headers", json!("hush")),
    ] {
        let mut value = value("out", &receiver.url());
        value[field] = bad;
        let import = json!({"parameters": [{"component": "webhook", "name": "out", "value": value}]});
        for answer in [
            api.send("PUT", "parameters/webhook/%2F/out", json!({"value": value})),
            api.send("POST", "definitions/%2F", import),
        ] {
            assert!(!answer.text.contains("hush"), "{answer:?}");
            answer.refuses(400, field);
        }
    }
    assert_eq!(api.get("parameters"), json!([]));
}

#[test]
fn a_queue_with_a_webhook_is_in_use() {
    let (broker, receiver) = (Broker::start(), Receiver::start());
    let api = broker.api();
    api.declare("out", json!({}));
    attach(&api, "out", &receiver.url());
    api.publish("out", "one");
    let _unanswered = receiver.next_post();
    api.ask("DELETE", "queues/%2F/out?if-unused=true").refuses(400, "in use");
}

#[test]
fn a_webhook_is_not_named_as_the_active_consumer_and_its_pause_needs_attention() {
    let (broker, receiver) = (Broker::start(), Receiver::start());
    let api = broker.api();
    api.declare("out", json!({"x-single-active-consumer": true}));
    attach(&api, "out", &receiver.url());
    api.publish("out", "one");
    receiver.next_post().answer("410 Gone");
    wait_until("the backlog is reported", || api.get("attention").to_string().contains("no_consumer"));
    assert_eq!(api.get("queues/%2F/out")["single_active_consumer_tag"], Value::Null);
}

#[test]
fn the_list_of_parameters_tells_how_a_webhook_is_doing_and_an_export_does_not() {
    let (broker, receiver) = (Broker::start(), Receiver::start());
    let api = broker.api();
    let await_status = |state: &str, [delivered, not_delivered, waiting]: [u64; 3], error: Option<&str>| {
        let expected = json!({
            "state": state, "delivered": delivered, "not_delivered": not_delivered, "in_flight": 0, "waiting": waiting,
            "last_error": error,
        });
        wait_until(state, || api.get("parameters/webhook/%2F/out")["status"] == expected);
    };
    attach(&api, "out", &receiver.url());
    await_status("waiting_for_queue", [0, 0, 0], None);
    api.declare("out", json!({"x-delayed-retry-intervals": "1h"}));
    for (answer, state, counts, error) in [
        ("200 OK", "running", [1, 0, 0], None),
        ("500 Sorry", "retrying", [1, 1, 1], Some("the answer was 500 Internal Server Error")),
        ("410 Gone", "paused", [1, 2, 1], Some("the answer was 410 Gone")),
    ] {
        api.publish("out", state);
        receiver.next_post().answer(answer);
        await_status(state, counts, error);
    }
    assert_eq!(api.get("definitions")["parameters"][0].get("status"), None);
}
