use leveret_model::{Error, TableBuf, Value};

use super::*;

const DURABLE_QUEUE: &str = "stomp-subscription-4nVvzVGvGXmuH5JXuuSbkA";

fn cancelled(id: &str) -> Event {
    Event::Cancelled { session: 1, consumer_tag: format!("T_{id}").as_str().into() }
}

#[test]
fn acks_in_a_row_are_one_request() {
    let mut client = Client::connected();
    client.subscribe("s", "client-individual");
    client.tell(&(1..=7).map(|tag| delivery("s", tag)).collect::<Vec<_>>());
    let nack = client.settlement("NACK", "s", 3, "");
    let frames = [
        client.ack("s", 1),
        client.ack("s", 2),
        nack,
        client.ack("s", 5),
        client.ack("s", 4),
        client.ack("s", 6),
    ];
    assert_eq!(client.send(frames.concat()), ["Accepted ..2", "Failed ..3", "Accepted 5", "Accepted ..6"]);
    let reject = client.settlement("NACK", "s", 7, "requeue:false\nreceipt:r\n");
    assert_eq!(client.send(reject), ["Rejected ..7", "awaitdurable"]);
    assert_eq!(client.answer(), receipts(&["r"]));
}

#[test]
fn a_cumulative_ack_spares_other_subscriptions() {
    let mut client = Client::connected();
    client.subscribe("a", "client");
    client.subscribe("b@@1", "client");
    client.tell(&[delivery("a", 1), delivery("b@@1", 2), delivery("a", 3), delivery("b@@1", 4)]);
    assert_eq!(client.send(client.ack("b@@1", 4)), ["Accepted 2", "Accepted 4"]);
    assert_eq!(client.send(client.ack("a", 3)), ["Accepted ..3"]);
}

#[test]
fn an_ack_must_name_an_unacked_message_of_its_subscription() {
    for (id, tag) in [("a", 2), ("a", 9), ("auto", 3)] {
        let mut client = Client::connected();
        [("a", "client"), ("b", "client"), ("auto", "auto")]
            .iter()
            .for_each(|it| client.subscribe(it.0, it.1));
        client.tell(&[delivery("a", 1), delivery("b", 2), delivery("auto", 3)]);
        assert_eq!(client.error_for(client.ack(id, tag)), ("precondition_failed".into(), true));
    }
}

#[test]
fn deliveries_that_cross_an_unsubscribe_belong_to_the_old_subscription() {
    let mut client = Client::connected();
    client.subscribe("s", "client");
    client.tell(&[delivery("s", 1)]);
    let asked = client.send("UNSUBSCRIBE\nid:s\n\n\0SUBSCRIBE\nid:s\ndestination:/amq/queue/other\n\n\0");
    assert_eq!(asked, ["cancel", "Released ..1", "subscribe other"]);
    let events = [vec![delivery("s", 2), cancelled("s")], client.replies(), vec![delivery("s", 3)]];
    let frames = client.tell(&events.concat());
    assert!(frames.matches('\0').count() == 1 && frames.contains("@@3\n") && !frames.contains("\nack:"));
    assert_eq!(client.asked(), ["Released ..2"]);
}

#[test]
fn a_delivery_that_needs_no_ack_is_not_dropped_by_an_unsubscribe() {
    let mut client = Client::connected();
    client.subscribe("s", "auto");
    client.send("UNSUBSCRIBE\nid:s\nreceipt:r\n\n\0");
    let frames = client.tell(&[vec![delivery("s", 1)], client.replies()].concat());
    assert!(frames.starts_with("MESSAGE\n") && frames.ends_with(&receipts(&["r"])));
    assert_eq!(client.connection.held_bytes(), 0);
}

#[test]
fn the_broker_can_end_a_subscription() {
    let mut client = Client::connected();
    client.subscribe("s", "client");
    assert!(client.tell(&[delivery("s", 1), cancelled("s")]).contains("\nsubscription:s\ncontent-length"));
    assert_eq!(client.asked(), ["Released ..1"]);
    assert_eq!(client.error_for(client.ack("s", 1)), ("Subscription not found".into(), false));
}

#[test]
fn each_subscription_has_its_own_prefetch() {
    let mut client = Client::connected();
    let frames = [(1, "prefetch-count:5\n"), (2, "prefetch-count:5\n"), (3, "")]
        .map(|(id, more)| format!("SUBSCRIBE\nid:{id}\ndestination:/amq/queue/q\n{more}\n\0"));
    let subscribe = "subscribe q";
    assert_eq!(client.send(frames.concat()), ["prefetch 5", subscribe, subscribe, "prefetch 0", subscribe]);
}

#[test]
fn a_durable_subscription_has_rabbitmqs_name_and_is_bound_before_it_is_read() {
    let mut client = Client::connected();
    let asked = client.send("SUBSCRIBE\nid:reader\ndestination:/topic/news\ndurable:true\n\n\0");
    let about = |verb| format!("{verb} {DURABLE_QUEUE}");
    assert_eq!(asked, [about("declare"), "bind amq.topic/news".into(), about("subscribe")]);
    assert_eq!(client.send("UNSUBSCRIBE\nid:reader\ndurable:true\n\n\0"), ["cancel".into(), about("delete")]);
}

#[test]
fn a_subscription_that_fails_takes_its_new_queue_along() {
    let mut client = Client::connected();
    client.send("SUBSCRIBE\nid:1\ndestination:/topic/t\nx-queue-name:mine\nreceipt:r\n\n\0");
    let failure =
        Event::SessionClosed { session: 1, token: client.requests[1].0.token, error: Error::invalid("no") };
    assert!(client.tell(&[client.replies().remove(0), failure]).contains("\nreceipt-id:r\n"));
    assert_eq!(client.asked(), ["close", "open", "delete mine", "hangup"]);
}

#[test]
fn a_streams_offset_has_its_type() {
    let cases = [
        ("first", Value::text("first")),
        ("offset=7", Value::Integer(7)),
        ("7", Value::Integer(7)),
        ("timestamp=7", Value::Timestamp(7)),
        ("1h", Value::text("1h")),
    ];
    for (header, value) in cases {
        let mut client = Client::connected();
        client.send(format!("SUBSCRIBE\nid:1\ndestination:/amq/queue/s\nx-stream-offset:{header}\n\n\0"));
        let Asked::Session(SessionRequest::Subscribe(it)) = &client.requests[0].1 else { panic!() };
        assert_eq!(it.arguments.table(), TableBuf::of([("x-stream-offset", value)]).as_table());
    }
}
