use leveret_model::{ProtocolConnection, Value as Argument};

use super::*;

const COORDINATOR: u32 = 9;

/// Transaction 1 is open. Link 0 has got two messages from `q`, and link 1 sends to `out`, which takes two.
fn transacting() -> Client {
    let mut client = Client::new();
    client.declare(
        "out",
        &[("x-max-length", Argument::Integer(2)), ("x-overflow", Argument::text("reject-publish"))],
    );
    client.fill("q", &["a", "b"]);
    client.attach(attach_receiver(0, source("/queues/q")));
    client.send([flow(0, 0, 2)]);
    client.attach(attach_sender(1, target("/queues/out")));
    assert_eq!(
        client.attach(attach_sender(COORDINATOR, Data::composite("coordinator"))).at(6).name(),
        "coordinator"
    );
    assert_eq!(client.publish(COORDINATOR, &declare()), ["disposition 2 declared"]);
    client
}

fn send_within(client: &mut Client, id: u64, count: usize) -> Vec<String> {
    let frame = |_| client.transfer(1).with(7, in_transaction(id)).frame(0, &text("c"));
    let bytes: Vec<_> = (0..count).flat_map(frame).collect();
    client.send_bytes(&bytes)
}

fn accept_within(delivery_id: u32) -> Data {
    disposition(delivery_id, delivery_id, in_transaction(1).with(1, outcome("accepted")))
}

fn counts(client: &Client) -> [(u64, u64); 2] {
    ["q", "out"].map(|queue| client.counts(queue).unwrap())
}

#[test]
fn nothing_happens_until_the_commit() {
    let mut client = transacting();
    assert_eq!(send_within(&mut client, 1, 2), ["disposition 3-4 transactional-state accepted"]);
    client.send([accept_within(0).with(3, false), disposition(1, 1, outcome("accepted"))]);
    assert_eq!(counts(&client), [(0, 1), (0, 0)]);
    assert_eq!(
        client.publish(COORDINATOR, &discharge(1, false)),
        ["disposition 5 accepted", "disposition 0 accepted"]
    );
    assert_eq!(counts(&client), [(0, 0), (2, 0)]);
    assert_eq!(
        client.publish(COORDINATOR, &discharge(1, false)),
        ["disposition 6 rejected amqp:transaction:unknown-id"]
    );
    assert_eq!(send_within(&mut client, 1, 1), ["disposition 7 rejected amqp:transaction:unknown-id"]);
}

#[test]
fn a_rollback_requeues_what_was_settled_and_leaves_the_rest_with_the_client() {
    let mut client = transacting();
    send_within(&mut client, 1, 1);
    client.send([accept_within(0), accept_within(1).with(3, false)]);
    assert_eq!(client.publish(COORDINATOR, &discharge(1, true)), ["disposition 4 accepted"]);
    assert_eq!(counts(&client), [(1, 1), (0, 0)]);
    client.send([disposition(1, 1, outcome("accepted"))]);
    assert_eq!(client.send([flow(0, 2, 5)]), ["transfer 0 id=2 a"]);
}

#[test]
fn a_commit_that_a_queue_refuses_changes_nothing() {
    let mut client = transacting();
    send_within(&mut client, 1, 3);
    client.send([accept_within(0)]);
    assert_eq!(
        client.publish(COORDINATOR, &discharge(1, false)),
        ["disposition 6 rejected amqp:transaction:rollback"]
    );
    assert_eq!(counts(&client), [(1, 1), (0, 0)]);
}

#[test]
fn a_transaction_with_a_refused_message_cannot_commit() {
    let mut client = transacting();
    send_within(&mut client, 1, 1);
    client.send_bytes(&transfer(1, 50).with(7, in_transaction(1)).frame(0, b"garbage"));
    assert_eq!(
        client.publish(COORDINATOR, &discharge(1, false)),
        ["disposition 4 rejected amqp:transaction:rollback"]
    );
    assert_eq!(counts(&client), [(0, 2), (0, 0)]);
}

#[test]
fn a_transaction_with_a_message_that_was_refused_by_its_frames_cannot_commit() {
    let mut client = transacting();
    send_within(&mut client, 1, 1);
    client.send_bytes(&transfer(1, 50).with(3, 7).with(7, in_transaction(1)).frame(0, &text("c")));
    assert_eq!(
        client.publish(COORDINATOR, &discharge(1, false)),
        ["disposition 4 rejected amqp:transaction:rollback"]
    );
}

#[test]
fn a_transaction_has_a_limit() {
    let (mut client, large) = (transacting(), text(&"x".repeat(100_000)));
    let frames = (3..400).flat_map(|id| transfer(1, id).with(7, in_transaction(1)).frame(0, &large));
    assert!(client.send_bytes(&frames.collect::<Vec<_>>())[1].ends_with("transactional-state rejected"));
    assert!(client.broker.protocol.held_bytes() < 33 << 20);
    assert_eq!(
        client.publish(COORDINATOR, &discharge(1, false)),
        ["disposition 3 rejected amqp:transaction:rollback"]
    );
    assert!(client.broker.protocol.held_bytes() < 10_000);
}

#[test]
fn detaching_the_coordinator_rolls_back_but_detaching_the_receiver_does_not() {
    let mut client = transacting();
    client.send([accept_within(0), detach(COORDINATOR)]);
    assert_eq!(counts(&client)[0], (1, 1));

    let mut client = transacting();
    client.send([accept_within(0), detach(0)]);
    assert_eq!(client.publish(COORDINATOR, &discharge(1, false)), ["disposition 3 accepted"]);
    assert_eq!(counts(&client)[0], (1, 0));
}

#[test]
fn a_transaction_spans_sessions_while_they_last() {
    for (ends, answer, left) in [(false, "accepted", 0), (true, "rejected amqp:transaction:rollback", 1)] {
        let mut client = transacting();
        client.fill("q", &["c"]);
        let on_other = |frames: &[Data]| frames.iter().flat_map(|it| it.frame(1, &[])).collect::<Vec<_>>();
        client.send_bytes(&on_other(&[begin(9), attach_receiver(0, source("/queues/q")), flow(0, 0, 1)]));
        client.send_bytes(&on_other(&[accept_within(0), Data::composite("end")][..1 + usize::from(ends)]));
        assert_eq!(client.publish(COORDINATOR, &discharge(1, false)), [format!("disposition 4 {answer}")]);
        assert_eq!(counts(&client)[0], (left, 2));
    }
}

#[test]
fn a_delivery_may_be_settled_after_its_outcome_or_after_the_discharge() {
    let mut client = transacting();
    client.send([accept_within(0).with(3, false), accept_within(0)]);
    client.publish(COORDINATOR, &discharge(1, true));
    assert_eq!(client.send([accept_within(0)]), NOTHING);
    assert_eq!(counts(&client)[0], (1, 1));
}

#[test]
fn an_outcome_for_a_delivery_that_has_gone_back_fails_the_commit() {
    let mut client = transacting();
    send_within(&mut client, 1, 1);
    client.send([detach(0), accept_within(0)]);
    assert_eq!(
        client.publish(COORDINATOR, &discharge(1, false)),
        ["disposition 4 rejected amqp:transaction:rollback"]
    );
    assert_eq!(counts(&client), [(2, 0), (0, 0)]);
}

#[test]
fn a_commit_fails_while_one_of_its_messages_is_half_sent() {
    for (is_finished, answer, sent) in
        [(false, "rejected amqp:transaction:rollback", 0), (true, "accepted", 1)]
    {
        let (mut client, message) = (transacting(), text("c"));
        let transfer = client.transfer(1).with(7, in_transaction(1));
        client.send_bytes(&transfer.clone().with(5, true).frame(0, &message[..3]));
        if is_finished {
            client.send_bytes(&transfer.frame(0, &message[3..]));
        }
        assert_eq!(client.publish(COORDINATOR, &discharge(1, false)), [format!("disposition 4 {answer}")]);
        assert_eq!(counts(&client)[1], (sent, 0));
    }
}

#[test]
fn a_commit_fails_if_a_range_names_a_delivery_that_has_gone_back_with_its_link() {
    let mut client = transacting();
    client.fill("out", &["c"]);
    client.attach(attach_receiver(2, source("/queues/out")));
    client.send([flow(2, 0, 1)]);
    client.send([detach(2), disposition(0, 2, in_transaction(1).with(1, outcome("accepted")))]);
    let lines = client.publish(COORDINATOR, &discharge(1, false));
    assert_eq!(lines, ["disposition 4 rejected amqp:transaction:rollback"]);
    assert_eq!(counts(&client), [(2, 0), (1, 0)]);
}

#[test]
fn an_alarm_leaves_the_window_open_for_the_commit_of_acks() {
    let mut client = transacting();
    client.broker.engine.set_alarm(Some("low on disk".into()));
    assert_eq!(client.send([accept_within(0)]), NOTHING);
    assert_eq!(client.publish(COORDINATOR, &discharge(1, false)), ["disposition 3 accepted"]);
    assert_eq!(counts(&client)[0], (0, 1));
}

#[test]
fn a_delivery_that_has_its_outcome_in_one_transaction_takes_no_other() {
    let mut client = transacting();
    client.publish(COORDINATOR, &declare());
    let in_second = disposition(0, 0, in_transaction(2).with(1, outcome("accepted")));
    client.send([accept_within(0).with(3, false), in_second.with(3, false)]);
    assert_eq!(
        client.send([disposition(0, 1, outcome("accepted")).with(3, false)]),
        ["disposition 1 accepted"]
    );
    let lines = client.publish(COORDINATOR, &discharge(2, false));
    assert_eq!(lines, ["disposition 4 rejected amqp:transaction:rollback"]);
    assert_eq!(counts(&client)[0], (0, 1));
}

#[test]
fn annotations_are_added_only_by_a_commit_that_succeeds() {
    for (sent, note) in [(1, "tried"), (3, "")] {
        let mut client = transacting();
        send_within(&mut client, 1, sent);
        let modified = outcome("modified").with(2, Data::map(Data::Symbol, [("x-note", "tried".into())]));
        client.send([disposition(0, 0, in_transaction(1).with(1, modified))]);
        client.publish(COORDINATOR, &discharge(1, false));
        assert_eq!(client.send([flow(0, 2, 1)]), ["transfer 0 id=2 a"]);
        assert_eq!(client.section(0, 0x72).get("x-note").text(), note);
    }
}
