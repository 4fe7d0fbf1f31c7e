use leveret_model::{ProtocolConnection, Value as Argument};

use super::*;

/// The queue `q` has these messages, and link 0 receives from it.
fn receiving(bodies: &[&str]) -> Client {
    let mut client = Client::new();
    client.fill("q", bodies);
    client.attach(attach_receiver(0, source("/queues/q")));
    client
}

fn modified(has_failed: bool, is_undeliverable: bool) -> Data {
    outcome("modified").with(0, has_failed).with(1, is_undeliverable)
}

#[test]
fn credit_counts_from_what_the_client_had_seen_and_settling_gives_none() {
    let mut client = receiving(&["a", "b", "c", "d"]);
    assert_eq!(client.send([flow(0, 0, 2)]), ["transfer 0 id=0 a", "transfer 0 id=1 b"]);
    assert_eq!(client.send([disposition(0, 1, outcome("accepted"))]), NOTHING);
    assert_eq!(client.send([flow(0, 1, 2)]), ["transfer 0 id=2 c"]);
    assert_eq!(client.counts("q"), Some((1, 1)));
}

#[test]
fn a_drain_uses_up_the_credit_and_an_echo_reports_it() {
    let mut client = receiving(&["a"]);
    assert_eq!(client.send([flow(0, 0, 0).with(9, true)]), ["flow 0 count=0 credit=0"]);
    assert_eq!(client.frames[0].performative.at(7).text(), "1");
    assert_eq!(
        client.send([flow(0, 0, 5).with(8, true)]),
        ["transfer 0 id=0 a", "flow 0 count=5 credit=0 drained"]
    );
    assert_eq!(client.fill("q", &["b", "c"]), NOTHING);
    assert_eq!(
        client.send([flow(0, 5, 1).with(8, true)]),
        ["transfer 0 id=1 b", "flow 0 count=6 credit=0 drained"]
    );
    assert_eq!(client.send([session_flow(2, 9).with(9, true)]), ["flow"]);
}

#[test]
fn a_drain_may_come_before_the_attach_is_answered() {
    let frames = [attach_receiver(0, source("/queues/q")), flow(0, 0, 3).with(8, true)];
    assert_eq!(Client::new().send(frames), ["attach 0", "flow 0 count=3 credit=0 drained"]);
}

#[test]
fn each_outcome_has_its_effect() {
    let mut client = Client::new();
    client.declare("dead", &[]);
    let dead_letters = [
        ("x-dead-letter-exchange", Argument::text("")),
        ("x-dead-letter-routing-key", Argument::text("dead")),
    ];
    client.declare("work", &[dead_letters[0], dead_letters[1], ("x-queue-type", Argument::text("quorum"))]);
    client.fill("work", &["a", "b", "c", "d", "e", "f"]);
    client.attach(attach_receiver(0, source("/queues/work")));
    client.send([flow(0, 0, 6)]);
    let annotated = modified(true, false).with(2, Data::map(Data::Symbol, [("x-opt-why", "busy".into())]));
    let outcomes = [
        outcome("accepted"),
        outcome("rejected"),
        modified(true, true),
        outcome("released"),
        annotated,
        Data::Null,
    ];
    client.send((0..).zip(outcomes).map(|(id, outcome)| disposition(id, id, outcome)));
    assert_eq!([client.counts("work"), client.counts("dead")], [Some((3, 0)), Some((2, 0))]);
    assert_eq!(client.send([flow(0, 6, 3)]), ["transfer 0 id=6 d", "transfer 0 id=7 e", "transfer 0 id=8 f"]);
    assert_eq!([0, 1].map(|frame| client.section(frame, 0x70).at(4).text() == "1"), [false, true]);
    assert_eq!(client.section(1, 0x72).get("x-opt-why").text(), "busy");
}

#[test]
fn a_range_settles_only_what_it_names() {
    let mut client = receiving(&["a", "b", "c", "d", "e"]);
    client.send([flow(0, 0, 5), disposition(0, 9, outcome("accepted"))]);
    assert_eq!(client.counts("q"), Some((0, 5)), "they had not been sent yet");
    client.send([disposition(1, 2, outcome("accepted")), disposition(4, 3, outcome("accepted"))]);
    assert_eq!(client.counts("q"), Some((0, 3)));
    client.send([disposition(3, 3, outcome("accepted")), disposition(0, 2, outcome("released"))]);
    assert_eq!(client.counts("q"), Some((1, 1)));
    assert_eq!(client.send([flow(0, 5, 1)]), ["transfer 0 id=5 a"]);
}

#[test]
fn a_receiver_that_settles_second_hears_once_its_outcome_is_durable() {
    let mut client = receiving(&["a", "b"]);
    client.send([flow(0, 0, 2)]);
    client.broker.send(&disposition(0, 1, outcome("accepted")).with(3, false).frame(0, &[]), false);
    assert_eq!(client.take(), NOTHING);
    assert_eq!(client.send([]), ["disposition 0-1 accepted"]);
}

#[test]
fn detaching_gives_back_what_the_link_holds_and_no_more() {
    let mut client = receiving(&["a", "b", "c"]);
    client.attach(attach_receiver(1, source("/queues/q")));
    client.send([flow(1, 0, 1)]);
    client.send([flow(0, 0, 1)]);
    assert_eq!(client.send([flow(0, 0, 9).with(9, true), detach(0)]), ["detach 0"]);
    assert_eq!(client.counts("q"), Some((2, 1)));
}

#[test]
fn a_shut_window_holds_transfers_and_their_flows_in_order() {
    let mut client = Client::with(Settings::default(), open(), 1);
    client.fill("q", &["a", "b", "c"]);
    client.attach(settled(attach_receiver(0, source("/queues/q"))));
    assert_eq!(client.send([flow(0, 0, 9).with(1, 1).with(8, true)]), ["transfer 0 id=0 settled a"]);
    assert_eq!(client.counts("q"), Some((0, 2)));
    assert_eq!(client.send([session_flow(1, 1)]), ["transfer 0 id=1 settled b"]);
    assert_eq!(
        client.send([session_flow(2, 1)]),
        ["transfer 0 id=2 settled c", "flow 0 count=9 credit=0 drained"]
    );
    assert_eq!(client.counts("q"), Some((0, 0)));
}

#[test]
fn a_shut_window_stops_the_engine_and_loses_nothing() {
    let mut client = Client::with(Settings::default(), open(), 0);
    client.attach(settled(attach_receiver(0, source("/queues/q"))));
    client.send([flow(0, 0, 100).with(1, 0)]);
    client.fill("q", &[&"x".repeat(5000)]);
    client.fill("q", &["b", "c"]);
    assert_eq!(client.counts("q"), Some((2, 1)));
    assert!(client.broker.protocol.held_bytes() > 5000);
    assert_eq!(client.send([detach(0)]), ["detach 0"]);
    assert_eq!(client.counts("q"), Some((3, 0)));
    client.attach(attach_receiver(0, source("/queues/q")));
    assert_eq!(client.send([flow(0, 0, 3)])[2], "transfer 0 id=2 c");
}

#[test]
fn a_large_message_is_cut_to_the_clients_frames_and_window() {
    let (mut client, body) = (Client::with(Settings::default(), open().with(2, 512), 0), "x".repeat(20_000));
    client.fill("q", &[&body]);
    client.attach(attach_receiver(0, source("/queues/q")));
    assert_eq!(client.send([flow(0, 0, 1).with(1, 10)]).len(), 10);
    let mut all = client.frames.clone();
    client.send([session_flow(10, 100)]);
    all.append(&mut client.frames);
    assert!(all.iter().all(|frame| frame.bytes <= 512 && frame.performative.at(1).text() == "0"));
    assert_eq!(all.iter().position(|frame| frame.performative.at(5).text() == "false"), Some(all.len() - 1));
    let joined: Vec<_> = all.into_iter().flat_map(|frame| frame.payload).collect();
    assert_eq!(sections(&joined).pop().unwrap().undescribed().text(), body);
}

#[test]
fn a_message_that_is_too_large_for_the_receiver_stays_in_its_queue() {
    let mut client = Client::new();
    client.fill("q", &[&"x".repeat(500), "b"]);
    client.attach(settled(attach_receiver(0, source("/queues/q"))).with(10, Value::ULong(200)));
    assert_eq!(client.send([flow(0, 0, 5)]), ["detach 0 amqp:link:message-size-exceeded"]);
    assert_eq!(client.counts("q"), Some((2, 0)));
}

#[test]
fn a_receiver_with_a_higher_priority_is_served_first() {
    let mut client = receiving(&[]);
    let priority = Data::map(Data::Symbol, [("rabbitmq:priority", Value::Int(5).into())]);
    client.attach(attach_receiver(1, source("/queues/q")).with(13, priority));
    client.send([flow(0, 0, 5), flow(1, 0, 2)]);
    assert_eq!(
        client.fill("q", &["a", "b", "c"]),
        ["transfer 1 id=0 a", "transfer 1 id=1 b", "transfer 0 id=2 c"]
    );
}

#[test]
fn a_lease_is_renewed_by_its_delivery_tag_and_ends_the_session_when_it_runs_out() {
    let mut client = Client::new();
    client.fill("q", &["a"]);
    let timeout = Data::map(Data::Symbol, [("x-consumer-timeout", "10s".into())]);
    client.attach(attach_receiver(0, source("/queues/q")).with(13, timeout));
    client.send([flow(0, 0, 1)]);
    assert_eq!(*client.frames[0].performative.at(2), Data::Binary(1_u64.to_be_bytes().into()));
    client.attach(attach_sender(1, target("/exchanges/amq.leveret.lease/1")));
    client.broker.advance(8000);
    let empty = Data::described(Value::ULong(0x75), Value::Binary(b"")).encode();
    assert_eq!(client.publish(1, &empty), ["disposition 1 accepted"]);
    client.broker.advance(8000);
    assert_eq!(client.take(), NOTHING);
    client.broker.advance(4000);
    assert_eq!(client.take(), ["end amqp:precondition-failed"]);
    assert_eq!(client.counts("q"), Some((1, 0)));
}
