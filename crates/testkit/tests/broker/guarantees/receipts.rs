//! The producer learns the outcome.

use std::collections::BTreeSet;

use leveret_engine::{Dropped, LogEvent};
use leveret_model::UndeliveredReason;
use serde_json::json;

use super::*;

fn ask(client: &Client, queue: &str, id: &str) {
    send_with(client, "", queue, id, &[("x-receipt-to", text("receipts"))]);
}

fn receipts(client: &Client) -> Vec<serde_json::Value> {
    client.drain("receipts").iter().map(|body| serde_json::from_str(body).unwrap()).collect()
}

fn outcomes(client: &Client) -> Vec<String> {
    receipts(client)
        .iter()
        .map(|it| format!("{} {}", it["outcome"].as_str().unwrap(), it["attempts"]))
        .collect()
}

fn start(entries: &[(&str, Value<'_>)]) -> (Node, Client) {
    let node = Node::with_message_memory(64 << 10);
    let client = node.connect();
    client.declare("receipts");
    client.declare_with("transfers", entries);
    (node, client)
}

#[test]
fn a_receipt_names_the_message_its_outcome_and_its_times() {
    let (node, client) = start(&[]);
    ask(&client, "transfers", "t-\"42");
    client.requeue(client.get("transfers").unwrap().tag());
    let tag = client.get("transfers").unwrap().tag();
    crowd_memory(&client);
    node.advance(1500);
    client.ack(tag);
    let receipt = client.get("receipts").unwrap();
    let Properties { kind, correlation_id, delivery_mode, .. } = Properties::trusted(&receipt.properties);
    assert_eq!(
        (kind, correlation_id, delivery_mode),
        (Some(&b"leveret.receipt"[..]), Some(&b"t-\"42"[..]), Some(2))
    );
    let expected = json!({"message_id": "t-\"42", "queue": "transfers", "outcome": "acked", "attempts": 2,
        "published_at": "2027-01-15T08:00:00.000Z", "settled_at": "2027-01-15T08:00:01.500Z"});
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&receipt.body).unwrap(), expected);
}

#[test]
fn every_way_to_leave_has_its_outcome() {
    let one = Value::Integer(1);
    let (node, client) =
        start(&[("x-max-length", one), ("x-message-ttl", Value::Integer(50)), ("x-delivery-limit", one)]);
    let get = || client.get("transfers").unwrap().tag();
    let endings: [(&str, &dyn Fn()); 6] = [
        ("rejected 1", &|| client.reject(get())),
        ("delivery_limit 2", &|| (0..2).for_each(|_| client.requeue(get()))),
        ("expired 0", &|| node.advance(50)),
        ("purged 0", &|| client.purge("transfers")),
        ("maxlen 0", &|| (send(&client, "transfers", "next"), client.purge("transfers")).1),
        ("deleted 1", &|| (get(), client.delete("transfers")).1),
    ];
    for (expected, ending) in endings {
        ask(&client, "transfers", "m");
        ending();
        assert_eq!(outcomes(&client), [expected]);
    }
    ask(&client, "transfers", "m");
    let unroutable = &receipts(&client)[0];
    assert_eq!((&unroutable["outcome"], unroutable.get("queue")), (&json!("unroutable"), None));
}

#[test]
fn a_duplicate_says_what_became_of_the_first_copy() {
    let (_, client) = start(&[("x-deduplication-window", text("1h"))]);
    send(&client, "transfers", "m");
    ask(&client, "transfers", "m");
    client.drain("transfers");
    ask(&client, "transfers", "m");
    let firsts: Vec<_> = receipts(&client).iter().map(|it| json!([it["outcome"], it["first"]])).collect();
    assert_eq!(firsts, [json!(["duplicate", "pending"]), json!(["duplicate", "acked"])]);
}

#[test]
fn an_ack_and_its_receipt_survive_a_power_cut_together_or_not_at_all() {
    let mut survivors = BTreeSet::new();
    for operations in 0..8 {
        let (node, client) = start(&[]);
        ask(&client, "transfers", "m");
        let tag = client.get("transfers").unwrap().tag();
        (operations % 2 == 0).then(|| crowd_memory(&client));
        node.set_paging(false);
        node.set_syncing(false);
        client.ack(tag);
        node.power_cut_after(operations);
        let client = node.connect();
        survivors.insert((client.count("transfers"), client.count("receipts")));
    }
    assert_eq!(survivors, [(1, 0), (0, 1)].into());
}

#[test]
fn a_purge_resumes_after_a_crash() {
    let (node, client) = start(&[]);
    let headers = arguments(&[("x-receipt-to", text("receipts"))]);
    let properties = Properties { headers: Some(headers.as_table()), ..*PERSISTENT };
    client.publish_all("", "transfers", properties, numbered(0..1500, 100));
    client.get("transfers").unwrap();
    node.set_paging(false);
    client.purge("transfers");
    assert!(client.count("receipts") < 1499);
    node.power_cut();
    let client = node.connect();
    assert_eq!((client.count("transfers"), client.count("receipts")), (1, 1499));
}

#[test]
fn a_consumer_does_not_see_where_the_receipt_goes() {
    let (node, client) = start(&[]);
    client.declare("next");
    ask(&client, "transfers", "m");
    let worker = node.connect();
    let delivery = worker.get("transfers").unwrap();
    assert_eq!(delivery.header("x-receipt-to"), None);
    republish(&worker, &delivery, "next", &[]);
    worker.ack(delivery.tag());
    assert_eq!(client.drain("next"), ["m"]);
    assert_eq!(outcomes(&client), ["acked 1"]);
}

#[test]
fn a_publish_that_cannot_be_nacked_is_not_dropped_for_want_of_its_receipt_queue() {
    let (_, client) = start(&[]);
    client.delete("receipts");
    ask(&client, "transfers", "m");
    assert_eq!(client.drain("transfers"), ["m"]);
}

#[test]
fn receipts_ignore_length_limits() {
    for overflow in ["drop-head", "reject-publish"] {
        let (_, client) = start(&[]);
        client.delete("receipts");
        client
            .declare_with("receipts", &[("x-max-length", Value::Integer(1)), ("x-overflow", text(overflow))]);
        ["a", "b", "c"].into_iter().for_each(|id| ask(&client, "transfers", id));
        client.drain("transfers");
        assert_eq!(receipts(&client).len(), 3);
    }
}

#[test]
fn without_its_queue_a_publish_is_nacked_and_a_receipt_is_logged() {
    let (node, client) = start(&[]);
    ask(&client, "transfers", "early");
    client.delete("receipts");
    client.call(ConfirmSelect::default());
    ask(&client, "transfers", "late");
    assert_eq!(client.heard(), ["basic.nack"]);
    assert_eq!(client.drain("transfers"), ["early"]);
    node.advance(1000);
    let dropped =
        |event| if let LogEvent::Dropped { what, count, .. } = event { Some((what, count)) } else { None };
    let drops: Vec<_> = node.log_events().into_iter().filter_map(dropped).collect();
    assert_eq!(drops, [(Dropped::Publish, 1), (Dropped::Kept(UndeliveredReason::NoReceiptQueue), 1)]);
}
