//! Replaying the messages that frameworks have given up.

use super::*;

fn spring<'a>(exchange: &'a str, key: &'a str) -> [(&'a str, Value<'a>); 4] {
    [
        ("x-original-exchange", text(exchange)),
        ("x-original-routingKey", text(key)),
        ("x-exception-message", text("declined")),
        ("tenant", text("a")),
    ]
}

fn start(queues: &[&str]) -> (Node, Client) {
    let node = Node::start();
    let client = node.connect();
    queues.iter().for_each(|queue| client.declare(queue));
    (node, client)
}

/// The exchange, the routing key and the names of the headers of the queue's only message.
fn only_message(node: &Node, queue: &str) -> [String; 3] {
    let [peeked] = &peek_ready(node, queue)[..] else { panic!("{queue} has no message, or several") };
    let envelope = peeked.message.envelope();
    let headers: Vec<_> =
        envelope.headers().entries().chain(envelope.death_headers().entries()).map(|it| it.name).collect();
    [envelope.exchange, envelope.routing_key, &headers.join(&b' ')]
        .map(|it| String::from_utf8_lossy(it).into())
}

#[test]
fn springs_message_goes_back_without_its_error_headers() {
    let (node, client) = start(&["work", "errors"]);
    client.bind("work", "amq.topic", "order.*");
    send_with(&client, "", "errors", "m", &spring("amq.topic", "order.paid"));
    assert_eq!(replay_all(&node, "errors").done, 1);
    assert_eq!(only_message(&node, "work"), ["amq.topic", "order.paid", "tenant"]);
}

#[test]
fn only_the_group_that_has_failed_gets_the_message_again() {
    let (node, client) = start(&["orders.billing", "orders.mail", "orders.billing.dlq", "shared", "errors"]);
    ["orders.billing", "orders.mail"].into_iter().for_each(|queue| client.bind(queue, "amq.topic", "#"));
    client.bind("shared", "amq.direct", "orders.mail");
    send_with(&client, "", "orders.billing.dlq", "by the queue's name", &spring("amq.topic", "paid"));
    send_with(&client, "amq.direct", "orders.mail", "by the key", &spring("amq.topic", "paid"));
    send_with(&client, "", "errors", "unknown", &spring("amq.topic", "paid"));
    let [_, _, unknown] = ["orders.billing.dlq", "shared", "errors"].map(|queue| replay_all(&node, queue));
    assert_eq!(client.drain("orders.billing"), ["by the queue's name"]);
    assert_eq!(client.drain("orders.mail"), ["by the key"]);
    assert!(unknown.skipped.keys().any(|reason| reason.contains("several queues")), "{unknown:?}");

    run_repair(&node, Repair::new("/", "errors", RepairAction::Replay(Some(Target::queue("orders.mail")))));
    assert_eq!(only_message(&node, "orders.mail"), ["amq.topic", "paid", "tenant"]);
}

#[test]
fn a_stamp_says_which_queue_has_failed_and_its_key_does_not_drop_the_replay() {
    let (node, client) = start(&["mail", "errors"]);
    client.declare_with("billing", &[("x-deduplication-window", text("1h"))]);
    ["billing", "mail"].into_iter().for_each(|queue| client.bind(queue, "amq.fanout", ""));
    send_with(&client, "amq.fanout", "", "m", &[]);
    let delivery = client.get("billing").unwrap();
    republish(&client, &delivery, "errors", &spring("amq.fanout", ""));
    client.ack(delivery.tag());
    assert_eq!(replay_all(&node, "errors").done, 1);
    assert_eq!([client.count("billing"), client.count("mail")], [1, 1]);
}

#[test]
fn masstransit_and_nservicebus_name_their_queues_in_their_own_ways() {
    let (node, client) = start(&["submit", "submit_error", "Sales", "error"]);
    let fault =
        [("MT-Reason", text("fault")), ("MT-Fault-Message", text("no")), ("MT-Activity-Id", text("1"))];
    send_with(&client, "", "submit_error", "m", &fault);
    let failed = [
        ("NServiceBus.FailedQ", text("Sales")),
        ("NServiceBus.Retries", text("3")),
        ("NServiceBus.MessageId", text("n")),
    ];
    send_with(&client, "", "error", "n", &failed);
    assert_eq!(["submit_error", "error"].map(|queue| replay_all(&node, queue).done), [1, 1]);
    assert_eq!(only_message(&node, "submit")[2], "MT-Activity-Id");
    assert_eq!(only_message(&node, "Sales")[2], "NServiceBus.MessageId");
}

#[test]
fn a_parking_lots_messages_go_to_the_work_queue_and_not_to_the_waiting_one() {
    for is_rejected in [true, false] {
        let (node, client) = start(&["parked"]);
        client.declare_with("work", &dead_letters_to("wait", &[]));
        client.declare_with("wait", &dead_letters_to("work", &[("x-message-ttl", Value::Integer(1000))]));
        send(&client, "work", "m");
        let first = client.get("work").unwrap();
        if is_rejected {
            client.reject(first.tag());
        } else {
            republish(&client, &first, "wait", &[]);
            client.ack(first.tag());
        }
        node.advance(1000);
        let second = client.get("work").unwrap();
        republish(&client, &second, "parked", &[]);
        client.ack(second.tag());
        assert_eq!(Vec::from_iter(replay_all(&node, "parked").by_queue), [("work".into(), 1)]);
        assert_eq!(only_message(&node, "work")[2], "");
    }
}

#[test]
fn error_headers_reach_only_a_queue_that_their_publisher_could() {
    let (node, client) = start(&["own", "payments", "errors"]);
    client.bind("errors", "amq.direct", "error");
    let app = add_user(&node, "app", ["", "^amq.direct$", "^own$"]);
    for queue in ["own", "payments"] {
        send_with(&app, "amq.direct", "error", queue, &spring("", queue));
        send_with(&app, "amq.direct", "error", queue, &[("NServiceBus.FailedQ", text(queue))]);
    }
    let outcome = replay_all(&node, "errors");
    let refusal = "its error headers are from user 'app', who may not reach queue 'payments'";
    assert_eq!(Vec::from_iter(outcome.skipped), [(refusal.into(), 2)]);
    assert_eq!([client.count("own"), client.count("payments")], [2, 0]);
}
