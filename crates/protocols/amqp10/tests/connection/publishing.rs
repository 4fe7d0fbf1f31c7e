use leveret_model::{ProtocolConnection, Value as Argument};

use super::*;

fn sending_to(target: Data) -> Client {
    let mut client =
        Client::with(Settings { max_message_size: 100_000, ..Settings::default() }, open(), 1 << 30);
    client.attach(attach_sender(0, target));
    client
}

#[test]
fn messages_are_accepted_in_one_range_and_only_after_the_sync() {
    let mut client = sending_to(target("/queues/q"));
    client
        .broker
        .send(&(0..6).flat_map(|id| transfer(0, id).frame(0, &text("a"))).collect::<Vec<_>>(), false);
    assert_eq!(client.take(), NOTHING);
    assert_eq!(client.send([]), ["disposition 0-5 accepted"]);
    assert_eq!(client.counts("q"), Some((6, 0)));
}

#[test]
fn a_range_leaves_out_what_was_sent_settled() {
    let mut client = sending_to(target("/queues/q"));
    let bytes: Vec<_> = (0..4).flat_map(|id| transfer(0, id).with(4, id == 2).frame(0, &text("a"))).collect();
    assert_eq!(client.send_bytes(&bytes), ["disposition 0-1 accepted", "disposition 3 accepted"]);
}

#[test]
fn credit_comes_back_as_messages_are_confirmed_and_may_not_be_exceeded() {
    let mut client = sending_to(target("/queues/q"));
    let settled = |count| transfer(0, 0).with(4, true).frame(0, &text("a")).repeat(count);
    assert_eq!(client.send_bytes(&settled(4095)), NOTHING);
    assert_eq!(client.send_bytes(&settled(1)), ["flow 0 count=4096 credit=16384"]);
    assert_eq!(client.send_bytes(&settled(16_385)), ["detach 0 amqp:link:transfer-limit-exceeded"]);
    assert_eq!(client.counts("q"), Some((4096 + 16_384, 0)));
}

#[test]
fn an_unroutable_message_is_released_or_else_kept_as_undelivered() {
    let mut client = sending_to(target("/exchanges/amq.direct/nobody"));
    assert_eq!(client.publish(0, &text("a")), ["disposition 0 released"]);
    assert_eq!(client.counts(UNDELIVERED).unwrap_or_default(), (0, 0));
    assert_eq!(client.send_bytes(&transfer(0, 1).with(4, true).frame(0, &text("b"))), NOTHING);
    assert_eq!(client.counts(UNDELIVERED), Some((1, 0)));
}

#[test]
fn a_full_queue_rejects() {
    let mut client = Client::new();
    client.declare(
        "short",
        &[("x-max-length", Argument::Integer(1)), ("x-overflow", Argument::text("reject-publish"))],
    );
    client.attach(attach_sender(0, target("/queues/short")));
    assert_eq!(client.publish(0, &text("a")), ["disposition 0 accepted"]);
    assert_eq!(client.publish(0, &text("b")), ["disposition 1 rejected amqp:resource-limit-exceeded"]);
}

#[test]
fn the_anonymous_relay_rejects_one_message_or_names_its_tag() {
    let mut client = sending_to(Data::composite("target"));
    let to = |address| message(properties().with(2, address), "a");
    assert_eq!(client.publish(0, &text("a")), ["disposition 0 rejected amqp:precondition-failed"]);
    assert_eq!(client.publish(0, &to("q")), ["disposition 1 rejected amqp:precondition-failed"]);
    assert_eq!(client.publish(0, &to("/exchanges/none")), ["disposition 2 rejected amqp:not-found"]);
    assert_eq!(client.publish(0, &to("/queues/q")), ["disposition 3 accepted"]);
    let settled = transfer(0, 4).with(4, true).frame(0, &to("/exchanges/none"));
    assert_eq!(client.send_bytes(&settled), ["detach 0 amqp:not-found"]);
    assert_eq!(client.frames[0].performative.at(2).at(2).get("delivery-tag").text(), "tag");
}

#[test]
fn the_subject_is_the_routing_key_where_the_address_has_none() {
    let mut client = sending_to(target("/queue"));
    assert_eq!(client.publish(0, &message(properties().with(3, "q"), "a")), ["disposition 0 accepted"]);
    assert_eq!(client.counts("q"), Some((1, 0)));
}

#[test]
fn a_message_in_many_frames_arrives_whole_and_an_aborted_one_not_at_all() {
    let (mut client, body) = (sending_to(target("/queues/q")), "x".repeat(20_000));
    let whole = message(properties(), Data::Binary(body.clone().into()));
    let parts =
        |id| whole.chunks(3000).flat_map(|it| transfer(0, id).with(5, true).frame(0, it)).collect::<Vec<_>>();
    assert_eq!(client.send_bytes(&parts(0)), NOTHING);
    assert!(client.broker.protocol.held_bytes() > 20_000);
    assert_eq!(client.send([transfer(0, 0).with(9, true)]), NOTHING);
    assert!(client.broker.protocol.held_bytes() < 1000);
    client.send_bytes(&parts(1));
    assert_eq!(client.send([Data::composite("transfer").with(0, 0)]), ["disposition 1 accepted"]);
    client.attach(attach_receiver(1, source("/queues/q")));
    assert_eq!(client.send([flow(1, 0, 5)]), [format!("transfer 1 id=0 {body}")]);
}

#[test]
fn a_bad_message_detaches_its_link_and_leaves_the_session() {
    let large = transfer(0, 0).with(5, true).frame(0, &[0; 60_000]).repeat(2);
    let forged = message(properties().with(1, Value::Binary(b"admin")), "a");
    for (bytes, condition) in [
        (large, "amqp:link:message-size-exceeded"),
        (transfer(0, 0).frame(0, b"garbage"), "amqp:decode-error"),
        (transfer(0, 0).frame(0, &forged), "amqp:unauthorized-access"),
        (transfer(0, 0).with(3, 7).frame(0, &text("a")), "amqp:not-implemented"),
    ] {
        let mut client = sending_to(target("/queues/q"));
        assert_eq!(client.send_bytes(&bytes), [format!("detach 0 {condition}")]);
        client.fill("q", &["a"]);
        assert_eq!(client.counts("q"), Some((1, 0)));
    }
}

#[test]
fn the_broker_settles_second_if_the_sender_asks() {
    let mut client = Client::new();
    assert_eq!(
        client.attach(attach_sender(0, target("/queues/q")).with(4, Value::UByte(1))).at(4).text(),
        "1"
    );
    assert_eq!(client.publish(0, &text("a")), ["disposition 0 accepted unsettled"]);
    assert_eq!(client.send([disposition(0, 0, outcome("accepted")).with(0, false)]), NOTHING);
}

#[test]
fn an_alarm_shuts_the_windows_and_the_transfers_on_their_way_hold_up_no_receiver() {
    let mut client = sending_to(target("/queues/q"));
    let window = |client: &Client, field| client.frames[0].performative.at(field).text();
    client.broker.engine.set_alarm(Some("low on disk".into()));
    assert_eq!((client.send([]), window(&client, 1)), (vec!["flow".into()], "0".into()));
    assert_eq!(client.publish(0, &text("on its way")), ["disposition 0 accepted"]);
    assert_eq!(
        (client.send_bytes(&begin(10).frame(1, &[])), window(&client, 2)),
        (vec!["begin".into()], "0".into())
    );

    // A client that ignores its window is soon held up as any other publisher.
    let large = text(&"x".repeat(90_000));
    let taken = (0..1000).take_while(|_| !client.publish(0, &large).is_empty()).count();
    assert!((100..400).contains(&taken), "{taken}");
    client.broker.engine.set_alarm(None);
    assert_eq!(client.send([])[..2], ["flow", "flow"]);
    assert_ne!(window(&client, 1), "0");
    assert_eq!(client.counts("q"), Some((taken as u64 + 2, 0)));
}

#[test]
fn a_body_or_a_footer_that_is_malformed_or_has_too_many_sections_detaches_the_link() {
    let deep = (0..200).fold(Data::Null, |inner, _| Data::List(vec![inner]));
    for bad in [
        Data::described(Value::ULong(0x77), deep).encode(),
        b"\0\x53\x76\xc0\x02\x01\xff".to_vec(),
        b"\0\x53\x75\xa0\0\0\x53\x78\xc1\x03\x02\x40\xff".to_vec(),
        b"\0\x53\x75\x40\0\x53\x75\xa0\x01a".to_vec(),
        b"\0\x53\x76\x45".repeat(65_537),
    ] {
        let mut client = Client::new();
        client.attach(attach_sender(0, target("/queues/q")));
        let transfer = client.transfer(0);
        let parts = bad.chunks(100_000).flat_map(|part| transfer.clone().with(5, true).frame(0, part));
        let lines = client.send_bytes(&parts.chain(transfer.frame(0, &[])).collect::<Vec<_>>());
        assert_eq!(lines, ["detach 0 amqp:decode-error"]);
    }
}
