//! Looking into a queue, and sending dead letters back.

use leveret_model::{MessageState, Peek, PeekedMessage, Repair};

use super::*;

/// In pages of two.
fn peek(node: &Node, state: MessageState) -> Vec<PeekedMessage> {
    let mut all: Vec<PeekedMessage> = Vec::new();
    loop {
        let after = all.last().map(|last| last.cursor.clone());
        let mut page = node
            .peek(Peek { after, ..first_page("/", MessageHolder::Queue("orders".into()), state, 2) })
            .unwrap();
        all.append(&mut page.messages);
        if !page.has_more {
            return all;
        }
    }
}

fn replay(node: &Node, adjust: impl FnOnce(&mut Repair)) -> (u64, u64, u64) {
    let mut replay = replay_of("dead");
    adjust(&mut replay);
    let replay = run_repair(node, replay);
    (replay.by_queue.values().sum(), replay.duplicates, replay.skipped.values().sum())
}

#[test]
fn a_peek_pages_through_each_state_and_changes_nothing() {
    let node = Node::with_message_memory(64 << 10);
    let client = node.connect();
    client.declare_with("orders", &[("x-delayed-retry-intervals", text("1m"))]);
    ["waiting", "unacked", "a", "b", "c"].into_iter().for_each(|id| send(&client, "orders", id));
    client.requeue(client.get("orders").unwrap().tag());
    client.get("orders").unwrap();
    crowd_memory(&client);
    let [ready, waiting, unacked] = MessageState::ALL.map(|state| peek(&node, state));
    assert_eq!(ready.iter().map(|it| it.message.envelope().body).collect::<Vec<_>>(), [b"a", b"b", b"c"]);
    assert_eq!((waiting[0].due_at, waiting[0].failure_count), (Some(node.now().plus_ms(60_000)), 1));
    assert_eq!(unacked[0].held_by.as_ref().unwrap().channel, 1);
    let next = client.get("orders").unwrap();
    assert_eq!((next.text(), next.redelivered()), ("a".into(), false));
}

#[test]
fn a_replay_sends_letters_back_to_their_queue_alone_as_they_were() {
    let node = Node::with_message_memory(64 << 10);
    let client = node.connect();
    ["dead", "audit"].into_iter().for_each(|queue| client.declare(queue));
    let entries = [("x-delivery-limit", Value::Integer(0)), ("x-deduplication-window", text("1h"))];
    client.declare_with("orders", &dead_letters_to("dead", &entries));
    ["orders", "audit"].into_iter().for_each(|queue| client.bind(queue, "amq.direct", "order"));
    for id in ["a", "b", "c", "sent again"] {
        send_with(&client, "amq.direct", "order", id, &[]);
        client.requeue(client.get("orders").unwrap().tag());
    }
    send(&client, "orders", "sent again");
    send(&client, "dead", "never died");
    crowd_memory(&client);
    node.checkpoint();

    assert_eq!(replay(&node, |it| it.is_dry_run = true), (3, 1, 1));
    assert_eq!(replay(&node, |it| it.selection.ids = Some(vec!["c".into()])), (1, 0, 0));
    assert_eq!(replay(&node, |it| it.limit = Some(1)), (1, 0, 0));
    assert_eq!(replay(&node, |_| ()), (1, 1, 1));
    node.power_cut();
    let client = node.connect();
    assert_eq!((client.drain("dead"), client.count("audit")), (vec!["never died".into()], 4));
    assert_eq!(client.get("orders").unwrap().text(), "sent again");
    let first = client.get("orders").unwrap();
    let Method::BasicGetOk(BasicGetOk { exchange, routing_key, .. }) = first.method() else { unreachable!() };
    assert_eq!((exchange, routing_key, first.header("x-death")), (&b"amq.direct"[..], &b"order"[..], None));
    assert_eq!((first.text(), client.drain("orders")), ("c".into(), vec!["a".into(), "b".into()]));
}

#[test]
fn a_letter_is_not_replayed_into_the_queue_that_it_is_in() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("dead", &dead_letters_to("dead", &[("x-deduplication-window", text("1h"))]));
    send(&client, "dead", "m");
    client.reject(client.get("dead").unwrap().tag());
    assert_eq!((replay(&node, |_| ()), client.count("dead")), ((0, 0, 1), 1));
}

#[test]
fn a_replay_by_cursors_takes_just_those_letters_from_any_level_and_from_disk() {
    let node = Node::with_message_memory(64 << 10);
    let client = node.connect();
    client.declare_with("dead", &[("x-max-priority", Value::Integer(1))]);
    client.declare_with("orders", &dead_letters_to("dead", &[]));
    for priority in [0, 1] {
        let properties = Properties { priority: Some(priority), ..*PERSISTENT };
        client.publish_all("", "orders", properties, numbered(0..1000, 100));
    }
    client.consume("orders");
    client.call(BasicCancel { consumer_tag: b"orders", no_wait: false });
    client.send(BasicNack { delivery_tag: 0, multiple: true, requeue: false });
    assert_eq!(client.delivered().len(), 2000);
    crowd_memory(&client);

    let page =
        node.peek(first_page("/", MessageHolder::Queue("dead".into()), MessageState::Ready, 2000)).unwrap();
    let mut cursors: Vec<_> = page.messages[1..1999].iter().rev().map(|it| it.cursor.clone()).collect();
    cursors.extend([cursors[0].clone(), format!("255-{}", u64::MAX), "0-0".into()]);
    assert_eq!(replay(&node, |it| it.selection.cursors = Some(Vec::new())), (0, 0, 0));
    assert_eq!(replay(&node, |it| it.selection.cursors = Some(cursors.clone())), (1998, 0, 0));
    assert_eq!(replay(&node, |it| it.selection.cursors = Some(cursors.clone())), (0, 0, 0));
    assert_eq!((client.drain("dead"), client.count("orders")), (vec!["0".into(), "999".into()], 1998));
}
