//! The estimates that the memory limits go by, held against the allocator.

use super::*;

const COUNT: u32 = 1800;

/// `add` makes one more thing of a kind. The estimate must cover the things and a checkpoint of them.
fn assert_estimated(kind: &str, add: impl Fn(&Client, &str)) {
    let node = Node::unaudited();
    let client = node.connect();
    client.declare("jobs");
    client.send(exchange("hash", "x-consistent-hash"));
    // Or the simulated disk would count as well.
    node.set_syncing(false);
    let estimate =
        || node.act(|broker| broker.status().topology_bytes() + broker.status().connection_bytes() as u64);
    let before = estimate();
    // Written first, so that the socket's buffer does not count.
    numbers(1..COUNT + 1).iter().for_each(|name| add(&client, name));
    let mut heap = allocation_counter::measure(|| node.run()).bytes_current;
    heap += allocation_counter::measure(|| node.act(|broker| broker.disk().take_batches(&mut Vec::new())))
        .bytes_current;
    let checkpoint =
        allocation_counter::measure(|| _ = node.act(|broker| broker.disk().snapshot().encode())).bytes_max;
    let [estimated, actual] = [estimate() - before, heap as u64 + checkpoint].map(|it| it / u64::from(COUNT));
    println!("{kind}: {actual} bytes each, estimated as {estimated}");
    assert!(actual <= estimated, "{kind}: {actual} bytes each, estimated as {estimated}");
}

#[test]
fn queues_and_exchanges_take_no_more_than_is_counted() {
    let intervals = ["1"; 500].join(",");
    let intervals = arguments(&[("x-delayed-retry-intervals", Value::text(&intervals))]);
    assert_estimated("queue", |client, name| client.write(queue(name)));
    assert_estimated("queue with a long name", |client, name| client.write(queue(&format!("{name:>255}"))));
    assert_estimated("queue with intervals", |client, name| {
        client.write(QueueDeclare { arguments: intervals.as_table(), ..queue(name) });
    });
    assert_estimated("exchange", |client, name| client.write(exchange(name, "topic")));
    for kind in ["direct", "topic", "headers", "x-consistent-hash"] {
        assert_estimated(&format!("{kind} exchange with its queue"), |client, name| {
            client.write(queue(name));
            client.write(exchange(name, kind));
            client.write(binding(name, name, "1"));
        });
    }
}

#[test]
fn bindings_take_no_more_than_is_counted() {
    for source in ["amq.direct", "amq.fanout", "amq.topic", "hash"] {
        assert_estimated(source, |client, key| client.write(binding("jobs", source, key)));
    }
    assert_estimated("amq.headers", |client, name| {
        let table = entries(100).with(name, Value::Void);
        client.write(QueueBind { arguments: table.as_table(), ..binding("jobs", "amq.headers", "") });
    });
    assert_estimated("topic binding of dots", |client, name| {
        client.write(binding("jobs", "amq.topic", &format!("{name:.<255}")));
    });
    assert_estimated("topic binding that branches", |client, name| {
        let bits = format!("{:011b}", name.parse::<u32>().unwrap()).replace('0', "a.").replace('1', "b.");
        client.write(binding("jobs", "amq.topic", &format!("{bits:x<255}")));
    });
}

#[test]
fn consumers_and_channels_take_no_more_than_is_counted() {
    assert_estimated("consumer", |client, name| {
        let table = arguments(&[("x-priority", Value::Integer(name.parse().unwrap()))]);
        client.write(BasicConsume { arguments: table.as_table(), ..consumer("jobs") });
    });
    assert_estimated("channel", |client, name| {
        client.on(name.parse::<u16>().unwrap() + 1).write(ChannelOpen::default())
    });
}

#[test]
fn an_exchange_gives_back_the_memory_of_its_bindings() {
    let node = Node::start();
    let client = node.connect();
    let fill_and_empty = |kind: &str, name: &str| {
        client.write(ExchangeDeclare { durable: false, ..exchange(name, kind) });
        ["stays", "goes"]
            .iter()
            .for_each(|name| client.write(QueueDeclare { durable: false, ..queue(name) }));
        client.write(binding("stays", name, "key"));
        numbers(0..3000).iter().for_each(|key| client.write(binding("goes", name, key)));
        client.delete("goes");
    };
    for kind in ["direct", "topic"] {
        fill_and_empty(kind, &format!("{kind} 1"));
        let heap = allocation_counter::measure(|| fill_and_empty(kind, &format!("{kind} 2")));
        assert!(heap.bytes_current < 10_000, "{kind}: {heap:?}");
    }
}
