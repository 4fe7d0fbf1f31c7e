//! The corners of the protocol that other brokers have got wrong.

use leveret_model::Table;

use crate::harness::*;

#[test]
fn confirms_come_once_and_in_order_and_no_ack_covers_a_nack() {
    let node = Node::start();
    let client = node.connect();
    client.declare("roomy");
    client.declare_with(
        "full",
        &[("x-max-length", Value::Integer(0)), ("x-overflow", Value::text("reject-publish"))],
    );
    client.call(ConfirmSelect::default());
    for key in ["roomy", "roomy", "full", "nowhere", "roomy", "full"] {
        let publish = BasicPublish { routing_key: key.as_bytes(), mandatory: true, ..Default::default() };
        client.write_message(publish, &PERSISTENT.encode(), key.as_bytes());
    }
    node.run();

    let (mut verdicts, mut is_returned) = (Vec::new(), false);
    for received in client.take(|_| true) {
        let (tag, multiple, is_taken) = match received.method() {
            Method::BasicAck(ack) => (ack.delivery_tag as usize, ack.multiple, true),
            Method::BasicNack(nack) => (nack.delivery_tag as usize, nack.multiple, false),
            _ => {
                is_returned = received.text() == "nowhere" && verdicts.len() < 4;
                continue;
            }
        };
        assert!(tag == verdicts.len() + 1 || (multiple && tag > verdicts.len()), "{received:?}");
        verdicts.resize(tag, is_taken);
    }
    assert_eq!((verdicts, is_returned), (vec![true, true, false, true, true, false], true));
}

#[test]
fn odd_properties_are_carried_byte_for_byte_through_the_disk() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    let headers =
        Table::parse(b"\x01zs\xff\xfe\x01aU\x00\x01\x01aL\x00\x00\x00\x00\x00\x00\x00\x07").unwrap();
    let odd = Properties {
        headers: Some(headers),
        timestamp: Some(1_800_000_000_000),
        content_type: Some(b"\xff\x00"),
        ..*PERSISTENT
    };
    client.publish_all("", "orders", odd, ["odd"]);
    node.power_cut();
    let message = node.connect().get("orders").unwrap();
    assert_eq!((message.header("z"), &message.properties), (Some(Value::Integer(-2)), &odd.encode()));
}

#[test]
fn bodies_from_empty_to_large_are_cut_to_the_consumers_frame_size() {
    let node = Node::start();
    let (publisher, consumer) =
        (node.connect(), node.log_in(Login { frame_max: 4096, ..Login::default() }).unwrap());
    publisher.declare("orders");
    consumer.consume("orders");
    let bodies =
        [0, 1, 4088, 4089, 8191, 8192, 300_000].map(|size| (0..size).map(|at| at as u8).collect::<Vec<_>>());
    publisher.publish_all("", "orders", *PERSISTENT, &bodies);
    assert!(consumer.deliveries().into_iter().map(|delivery| delivery.body).eq(bodies));
}

#[test]
fn frames_that_cross_a_channel_close_are_dropped() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.write(BasicGet { queue: b"missing", ..Default::default() });
    client.write(QueueDelete { queue: b"orders", ..Default::default() });
    client.ack(7);
    client.publish("orders", "crossed");
    assert_eq!(client.heard(), ["channel.close"]);
    client.send(ChannelCloseOk {});
    assert_eq!(client.open_channel(1).count("orders"), 0);
}

#[test]
fn a_cancelled_consumer_gets_no_more_and_may_still_ack() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.publish("orders", "one");
    client.write(BasicConsume { queue: b"orders", consumer_tag: b"tag", ..Default::default() });
    client.write(BasicCancel { consumer_tag: b"tag", no_wait: false });
    client.publish("orders", "two");
    assert_eq!(client.heard(), ["basic.consume-ok", "basic.deliver", "basic.cancel-ok"]);
    client.ack(1);
    client.call(ChannelClose::default());
    assert_eq!(node.connect().drain("orders"), ["two"]);
}

#[test]
fn deleting_what_does_not_exist_succeeds() {
    let client = Node::start().connect();
    client.write(QueueDelete { queue: b"missing", ..Default::default() });
    client.write(ExchangeDelete { exchange: b"missing", ..Default::default() });
    client.send(QueueUnbind { queue: b"missing", exchange: b"missing", ..Default::default() });
    assert_eq!(client.heard(), ["queue.delete-ok", "exchange.delete-ok", "queue.unbind-ok"]);
}

#[test]
fn a_redeclaration_is_compared_by_value_with_defaults_filled_in() {
    let client = Node::start().connect();
    client.declare_with(
        "orders",
        &[("x-message-ttl", Value::Integer(100)), ("x-overflow", Value::text("drop-head"))],
    );
    let redeclare = |table| {
        let arguments = Table::parse(table).unwrap();
        client.try_call(QueueDeclare { queue: b"orders", durable: true, arguments, ..Default::default() })
    };
    assert!(redeclare(b"\x0dx-message-ttlb\x64\x0cx-queue-typeS\0\0\0\x07classic").is_ok());
    assert_eq!(redeclare(b"\x0dx-message-ttlb\x65").unwrap_err().0, 406);
}

#[test]
fn a_hash_in_a_topic_may_stand_for_no_word() {
    let client = Node::start().connect();
    client.declare("orders");
    client.bind("orders", "amq.topic", "a.#");
    for key in ["a", "a.b.c", "ab", "b.a"] {
        client.publish_all("amq.topic", key, *TRANSIENT, [key]);
    }
    assert_eq!(client.drain("orders"), ["a", "a.b.c"]);
}

#[test]
fn a_requeued_message_returns_to_its_place() {
    let client = Node::start().connect();
    client.declare("orders");
    client.publish_all("", "orders", *PERSISTENT, numbered(0..4, 0));
    let [first, _, third] = [(); 3].map(|()| client.get("orders").unwrap().tag());
    client.requeue(first);
    client.requeue(third);
    assert_eq!(client.drain("orders"), numbers([0, 2, 3]));
}

#[test]
fn a_close_a_delete_and_a_stop_may_come_at_once() {
    let node = Node::start();
    let (owner, other) = (node.connect(), node.connect());
    owner.call(QueueDeclare { queue: b"own", exclusive: true, ..Default::default() });
    owner.call(QueueDeclare { queue: b"shared", durable: true, auto_delete: true, ..Default::default() });
    for queue in ["own", "shared"] {
        owner.consume(queue);
        other.publish(queue, "held");
    }
    node.set_syncing(false);
    owner.on(0).write(ConnectionClose::default());
    other.send(QueueDelete { queue: b"shared", ..Default::default() });
    node.restart();
    assert_eq!(owner.on(0).heard(), ["connection.close-ok"]);
    assert_eq!((other.heard(), other.on(0).heard()), (vec!["queue.delete-ok"], vec!["connection.close"]));
}

#[test]
fn short_lived_reply_queues_leave_nothing_behind() {
    let node = Node::start();
    let server = node.connect();
    let visit = |number: u32| {
        let (client, name) = (node.connect(), format!("reply-{number}"));
        let (durable, exclusive) = (number.is_multiple_of(2), !number.is_multiple_of(2));
        let timers =
            arguments(&[("x-expires", Value::Integer(60_000)), ("x-message-ttl", Value::Integer(60_000))]);
        let (queue, arguments) = (name.as_bytes(), timers.as_table());
        client.call(QueueDeclare {
            queue,
            durable,
            exclusive,
            auto_delete: true,
            arguments,
            ..Default::default()
        });
        client.bind(&name, "amq.topic", &name);
        client.set_prefetch(1);
        client.consume(&name);
        server.publish_all("amq.topic", &name, *PERSISTENT, ["held", "ready"]);
        assert_eq!(client.delivered(), ["held"]);
        client.vanish();
    };
    let footprint = || {
        node.act(|broker| {
            let snapshot = broker.disk().snapshot();
            let live = snapshot.live_in_journal().len() + snapshot.live_in_spill().len();
            (snapshot.encode().len(), live, broker.status().message_memory_bytes(), broker.next_deadline())
        })
    };
    // All that is there at first is the audit trail of the start.
    let (_, live, memory_bytes, deadline) = footprint();
    // From here on the counters in a checkpoint keep their width.
    (0..30).for_each(visit);
    let (checkpoint_bytes, ..) = footprint();
    (30..100).for_each(visit);
    assert_eq!(footprint(), (checkpoint_bytes, live, memory_bytes, deadline));
}
