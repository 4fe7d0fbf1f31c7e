//! What happened to message X?

use leveret_engine::StatusKind::{Dead, Done, Pending};
use leveret_model::{LocalKind, TargetPlace};

use super::*;

const LEDGER: (&str, Value<'_>) = ("x-ledger-ttl", Value::Text(b"1h"));

fn events(node: &Node, id: &str) -> Vec<String> {
    node.trace(id).iter().map(|event| format!("{} {}", event.queue, event.event)).collect()
}

#[test]
fn a_trace_follows_a_message_through_its_queues_and_a_crash() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("dead", &[LEDGER]);
    client
        .declare_with("orders", &dead_letters_to("dead", &[LEDGER, ("x-deduplication-window", text("1h"))]));
    send(&client, "orders", "m");
    client.requeue(client.get("orders").unwrap().tag());
    node.checkpoint();
    send(&client, "orders", "m");
    client.reject(client.get("orders").unwrap().tag());
    node.power_cut();
    let in_orders = ["published", "delivered", "failed", "duplicate", "delivered", "rejected"];
    let expected: Vec<_> =
        in_orders.iter().map(|it| format!("orders {it}")).chain(["dead published".into()]).collect();
    assert_eq!(events(&node, "m"), expected);
    let second = &node.trace("m")[4];
    assert_eq!(
        (second.attempt, second.recipient.as_ref().unwrap().user.to_string()),
        (Some(2), "guest".into())
    );
}

#[test]
fn a_history_keeps_its_order_when_the_clock_is_set_back() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &[LEDGER]);
    send(&client, "orders", "m");
    node.restart_earlier(60_000);
    node.connect().drain("orders");
    assert_eq!(events(&node, "m"), ["orders published", "orders delivered", "orders acked"]);
    assert_eq!(node.statuses("orders"), [("m".into(), Done)].into());
}

#[test]
fn a_history_lasts_as_long_as_its_message_and_the_ttl_and_then_frees_the_disk() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &[LEDGER]);
    send(&client, "orders", "m");
    for _ in 0..2 {
        node.advance(7_200_000);
        node.reclaim();
    }
    client.drain("orders");
    node.advance(3_599_999);
    node.reclaim();
    assert_eq!(events(&node, "m"), ["orders published", "orders delivered", "orders acked"]);
    node.advance(1);
    assert!(events(&node, "m").is_empty());
    node.reclaim();
    assert!(!node.files().iter().any(|file| file.to_string_lossy().contains("index-")));
}

#[test]
fn a_ledger_scan_joins_the_disk_and_memory() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    send(&client, "orders", "before the ledger");
    set_policy(&node, &[("ledger-ttl", LEDGER.1)]);
    ["done", "dead", "again", "pending"].into_iter().for_each(|id| send(&client, "orders", id));
    node.checkpoint();
    (0..4).for_each(|_| drop(client.get("orders")));
    [3, 4].into_iter().for_each(|tag| client.reject(tag));
    client.ack_all();
    send(&client, "orders", "again");
    let expected = [("done", Done), ("dead", Dead), ("again", Pending), ("pending", Pending)];
    assert_eq!(node.statuses("orders"), expected.map(|(id, kind)| (id.into(), kind)).into());
}

#[test]
fn a_longer_ttl_does_not_bring_back_what_has_expired() {
    let node = Node::start();
    node.connect().declare("orders");
    set_policy(&node, &[("ledger-ttl", text("1s"))]);
    node.advance(9000);
    let kept_since = node.now();
    node.advance(1000);
    set_policy(&node, &[("ledger-ttl", LEDGER.1)]);
    node.power_cut();
    let view = node
        .act(|broker| broker.topology().queue_view(broker.topology().queue_id("/", "orders").unwrap()))
        .unwrap();
    assert_eq!(view.ledger_kept_since, Some(kept_since));
}

#[test]
fn a_message_that_spins_has_a_history_of_bounded_length() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &[LEDGER]);
    send(&client, "orders", "m");
    (0..150).for_each(|_| client.requeue(client.get("orders").unwrap().tag()));
    client.drain("orders");
    let events = events(&node, "m");
    assert_eq!((events.len(), events.last().unwrap().as_str()), (202, "orders acked"));
}

#[test]
fn webhooks_and_http_gets_wait_for_the_index_on_a_full_disk() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &[("x-ledger-ttl", text("1h"))]);
    ["a", "b"].into_iter().for_each(|id| send(&client, "orders", id));
    let (http, webhook) = (node.open_local(LocalKind::Http), node.open_local(LocalKind::Webhook));
    let delivered = || (http.delivered().len(), webhook.delivered().len());

    node.call(|broker| broker.disk().set_room(0));
    http.get("orders");
    webhook.consume("orders");
    assert_eq!(delivered(), (0, 0));

    node.call(|broker| broker.disk().set_room(u64::MAX));
    assert_eq!(delivered(), (1, 1));
}

/// As `events`, with where the message came from and where its dead letter went.
fn way(node: &Node, id: &str) -> Vec<String> {
    let describe = |event: &leveret_engine::TraceEvent| match &event.transfer {
        Some(it) => {
            format!("{} {} from {}", event.queue, it.repair.clone().unwrap_or("dead".into()), it.from)
        }
        None => {
            let onward: String = event.dead_letter_queues.iter().map(|it| format!(" to {it}")).collect();
            format!("{} {}{onward}", event.queue, event.event)
        }
    };
    node.trace(id).iter().filter(|event| event.event != "delivered").map(describe).collect()
}

#[test]
fn a_trace_tells_deaths_and_repairs_from_publishes() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("dead", &[LEDGER]);
    client.declare_with("orders", &dead_letters_to("dead", &[LEDGER]));
    send(&client, "orders", "m");
    client.reject(client.get("orders").unwrap().tag());
    replay_all(&node, "dead");
    run_repair(&node, moving("orders", "orders"));
    client.reject(client.get("orders").unwrap().tag());
    send_with(&client, "", "orders", "m", &[("x-last-death-queue", text("forged"))]);
    node.restart();
    let expected = [
        "orders published",
        "orders rejected to dead",
        "dead dead from orders",
        "dead acked",
        "orders replay from dead",
        "orders moved",
        "orders move from orders",
        "orders rejected to dead",
        "dead dead from orders",
        "orders published",
    ];
    assert_eq!(way(&node, "m"), expected);
}

#[test]
fn a_trace_shows_a_move_that_has_waited_in_a_delayed_exchange() {
    let node = Node::start();
    let client = node.connect();
    client.declare("parked");
    client.declare_with("orders", &[LEDGER]);
    declare_exchange(&client, "later", "x-delayed-message", &[("x-delayed-type", text("fanout"))]);
    client.bind("orders", "later", "");
    send_with(&client, "", "parked", "m", &[("x-delay", Value::Integer(1000))]);
    let place = TargetPlace::Exchange { name: "later".into(), routing_key: None };
    run_repair(&node, Repair::new("/", "parked", RepairAction::Move(Target { vhost: None, place })));
    assert_eq!(client.count("orders"), 0);
    node.advance(1000);
    assert_eq!(way(&node, "m"), ["orders move from parked"]);
}

#[test]
fn two_messages_with_one_id_each_leave_at_the_time_of_their_own_move() {
    let node = Node::start();
    let client = node.connect();
    ["from", "to"].into_iter().for_each(|queue| client.declare_with(queue, &[LEDGER]));
    (0..2).for_each(|_| send(&client, "from", "m"));
    let times = [(); 2].map(|()| {
        node.advance(10_000);
        run_repair(&node, Repair { limit: Some(1), ..moving("from", "to") });
        node.now()
    });
    let departures = node.trace("m").into_iter().filter(|it| it.event == "moved");
    assert_eq!(departures.map(|it| it.at).collect::<Vec<_>>(), times);
}

#[test]
fn a_death_names_the_queue_that_took_its_dead_letter_then() {
    let node = Node::start();
    let client = node.connect();
    client
        .declare_with("full", &[("x-max-length", Value::Integer(0)), ("x-overflow", text("reject-publish"))]);
    client.declare_with(
        "orders",
        &dead_letters_to("full", &[LEDGER, ("x-delayed-retry-intervals", text("1h"))]),
    );
    send(&client, "orders", "m");
    client.reject(client.get("orders").unwrap().tag());
    client.delete("orders.dead");
    assert_eq!(way(&node, "m"), ["orders published", "orders rejected to orders.dead"]);
}

#[test]
fn a_correlation_id_is_known_for_as_long_as_the_history_of_its_message() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &[LEDGER]);
    let finish = |id: &str| {
        let properties =
            Properties { message_id: Some(id.as_bytes()), correlation_id: Some(b"c"), ..*PERSISTENT };
        client.publish_all("", "orders", properties, [id]);
        client.drain("orders");
    };
    ["first", "c"].into_iter().for_each(finish);
    node.checkpoint();
    node.advance(1_800_000);
    ["second", "second"].into_iter().for_each(finish);
    node.power_cut();
    assert_eq!(node.traced("c").correlated_ids, ["second".into(), "first".into()]);
    assert_eq!((node.trace("c").len(), node.statuses("orders").len()), (3, 3));
    node.advance(1_800_000);
    assert_eq!(node.traced("c").correlated_ids, ["second".into()]);
}
