//! `amq.rabbitmq.event`.

use super::*;

const EVENTS: &str = "amq.rabbitmq.event";

fn subscribe(node: &Node, key: &str) -> Client {
    let client = node.connect();
    client.declare("events");
    client.bind("events", EVENTS, key);
    client.purge("events");
    client
}

fn keys(node: &Node) -> Vec<String> {
    let key = |peeked: &PeekedMessage| String::from_utf8_lossy(peeked.message.envelope().routing_key).into();
    peek_ready(node, "events").iter().map(key).collect()
}

#[test]
fn a_clients_life_is_told_with_rabbitmqs_keys() {
    let node = Node::start();
    subscribe(&node, "#");
    let client = node.connect();
    client.call(QueueDeclare { queue: b"reply", exclusive: true, ..Default::default() });
    client.bind("reply", "amq.direct", "me");
    client.consume("reply");
    client.vanish();
    node.call(|broker| broker.set_alarm(Some("low on disk".into())));
    node.call(|broker| broker.set_alarm(None));
    assert_eq!(
        keys(&node),
        [
            "queue.purged",
            "user.authentication.success",
            "connection.created",
            "channel.created",
            "queue.created",
            "binding.created",
            "consumer.created",
            "consumer.deleted",
            "channel.closed",
            "binding.deleted",
            "queue.deleted",
            "connection.closed",
            "alarm.set",
            "alarm.cleared",
        ]
    );
}

#[test]
fn an_event_has_its_values_as_headers_and_is_as_durable_as_its_change() {
    let node = Node::start();
    subscribe(&node, "queue.created");
    node.restart();
    node.connect().declare("orders");
    node.power_cut();
    let event = node.connect().get("events").unwrap();
    for (name, value) in [
        ("name", text("orders")),
        ("vhost", text("/")),
        ("user_who_performed_action", text("guest")),
        ("durable", Value::Bool(true)),
        ("type", text("rabbit_classic_queue")),
    ] {
        assert_eq!(event.header(name), Some(value));
    }
    assert!(event.body.is_empty() && event.header("timestamp_in_ms").is_some());
}

#[test]
fn binding_to_it_takes_a_tag_unless_the_operator_has_placed_it() {
    for needs_tag in [true, false] {
        let mut settings = Settings::default();
        settings.event_exchange.needs_tag = needs_tag;
        let node = Node::with(settings);
        let app = add_user(&node, "app", [".*"; 3]);
        app.declare("mine");
        let bind = QueueBind {
            queue: b"mine",
            exchange: EVENTS.as_bytes(),
            routing_key: b"#",
            ..Default::default()
        };
        assert_eq!(app.try_call(bind).err().map(|(code, _)| code), needs_tag.then_some(403));
    }
}

#[test]
fn no_clients_message_passes_for_an_event() {
    let node = Node::start();
    let client = subscribe(&node, "forged");
    declare_exchange(&client, "alternate", "direct", &[("alternate-exchange", text(EVENTS))]);
    declare_exchange(&client, "bound", "fanout", &[]);
    let (source, destination) = (b"bound", EVENTS.as_bytes());
    client.call(ExchangeBind { source, destination, ..Default::default() });
    client.declare_with(
        "forged",
        &[("x-message-ttl", Value::Integer(0)), ("x-dead-letter-exchange", text(EVENTS))],
    );
    ["alternate", "bound", ""]
        .into_iter()
        .for_each(|exchange| send_with(&client, exchange, "forged", "m", &[]));
    node.advance(1000);
    assert_eq!((client.count("forged"), client.count("events")), (0, 0));
}
