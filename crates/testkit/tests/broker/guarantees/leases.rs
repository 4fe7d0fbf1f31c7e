//! Long jobs: renewals, and timeouts that take back one message.

use super::*;

const REQUEUE: (&str, Value<'_>) = ("x-consumer-timeout-action", Value::Text(b"requeue"));

fn renew(client: &Client, tag: &str) {
    client.publish_all("amq.leveret.lease", tag, *TRANSIENT, [""]);
}

/// The client holds one job, as delivery 1, and has room for no other.
fn start(more: &[(&str, Value<'_>)]) -> (Node, Client) {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("jobs", &[&[("x-consumer-timeout", text("10s"))], more].concat());
    client.set_prefetch(1);
    client.consume("jobs");
    send(&client, "jobs", "job");
    assert_eq!(client.delivered(), ["job"]);
    (node, client)
}

#[test]
fn renewals_keep_a_delivery_up_to_the_maximum_even_in_a_transaction() {
    let (node, client) = start(&[("x-consumer-timeout-max", text("30s"))]);
    client.call(TxSelect {});
    for tag in ["1", "*", "1"] {
        node.advance(9000);
        renew(&client, tag);
    }
    node.advance(3000);
    assert!(client.heard().is_empty());
    node.advance(1000);
    assert_eq!(client.reply().refusal().unwrap().0, 406);
}

#[test]
fn a_renewal_is_confirmed_and_is_returned_if_it_finds_nothing() {
    let (_, client) = start(&[]);
    client.call(ConfirmSelect::default());
    for routing_key in [b"1", b"2"] {
        let publish = BasicPublish {
            exchange: b"amq.leveret.lease",
            routing_key,
            mandatory: true,
            ..Default::default()
        };
        client.write_message(publish, &TRANSIENT.encode(), b"");
        client.count("jobs");
    }
    assert_eq!(client.heard(), ["basic.ack", "basic.return", "basic.ack"]);
    renew(&client, "first");
    assert_eq!(client.reply().refusal().unwrap().0, 406);
}

#[test]
fn timeouts_stand_still_while_the_connection_is_not_read() {
    let (node, client) = start(&[]);
    node.advance(5000);
    node.call(|broker| broker.set_alarm(Some("low on disk".into())));
    send(&client, "amq.nowhere", "blocked");
    node.advance(60_000);
    node.call(|broker| broker.set_alarm(None));
    node.advance(5000);
    assert!(client.heard().is_empty());
    node.advance(1000);
    assert_eq!(client.heard(), ["channel.close"]);
}

#[test]
fn a_late_delivery_keeps_its_slot_and_its_ack_settles_the_message() {
    let (node, client) = start(&[REQUEUE]);
    node.advance(11_000);
    assert_eq!((client.heard(), client.count("jobs")), (vec![], 1));
    client.ack(1);
    assert_eq!((client.heard(), client.count("jobs")), (vec![], 0));
}

#[test]
fn a_late_ack_is_ignored_once_another_has_the_message() {
    let (node, late) = start(&[REQUEUE]);
    node.advance(11_000);
    let other = node.connect();
    let again = other.get("jobs").unwrap();
    assert_eq!(again.header("x-delivery-count"), Some(Value::Integer(1)));
    late.ack(1);
    other.requeue(again.tag());
    assert_eq!(late.delivered(), ["job"]);
}

#[test]
fn a_stale_ack_fails_its_whole_transaction() {
    let (node, late) = start(&[REQUEUE]);
    late.declare("results");
    late.call(TxSelect {});
    node.advance(11_000);
    let other = node.connect();
    other.get("jobs").unwrap();
    send(&late, "results", "result");
    late.ack(1);
    assert_eq!((late.try_call(TxCommit {}).unwrap_err().0, other.count("results")), (406, 0));
}

#[test]
fn a_delivery_from_a_deleted_queue_closes_no_channel() {
    let (node, client) = start(&[REQUEUE]);
    node.connect().delete("jobs");
    node.advance(11_000);
    assert_eq!(client.heard(), ["basic.cancel"]);
}
