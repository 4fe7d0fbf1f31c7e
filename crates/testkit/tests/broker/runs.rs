//! Messages that are published or delivered in runs fare exactly as they would one by one.

use fastrand::Rng;
use leveret_amqp091::Method;

use crate::harness::*;

const EXCHANGES: [&str; 5] = ["", "amq.direct", "amq.topic", "amq.fanout", "amq.headers"];

/// One of two brokers that get the same requests.
struct Twin {
    node: Node,
    client: Client,
    allows_runs: bool,
    random: Rng,
    /// All that the client has been told, but for what names a consumer.
    heard: Vec<String>,
    held: Vec<u64>,
    published: u32,
}

impl Twin {
    fn start(seed: u64, allows_runs: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let node = Node::with_message_memory(if random.bool() { 64 << 10 } else { 32 << 20 });
        let (client, number) = (node.connect(), Value::Integer);
        let choices: [&[_]; 8] = [
            &[],
            &[],
            &[("x-max-priority", number(3))],
            &[("x-message-ttl", number(30))],
            &[("x-max-length", number(50))],
            &[("x-max-length", number(50)), ("x-overflow", Value::text("reject-publish"))],
            &[("x-max-length-bytes", number(9000)), ("x-overflow", Value::text("reject-publish"))],
            &[("x-delivery-limit", number(2))],
        ];
        client.declare_with("q", choices[random.usize(..choices.len())]);
        client.declare("other");
        ["amq.direct", "amq.topic", "amq.fanout"]
            .into_iter()
            .for_each(|exchange| client.bind("q", exchange, "q"));
        client.bind("other", "amq.fanout", "");
        let wanted = arguments(&[("colour", Value::text("red"))]);
        let arguments = wanted.as_table();
        client.call(QueueBind { queue: b"q", exchange: b"amq.headers", arguments, ..Default::default() });
        client.call(ConfirmSelect::default());
        let prefetch_count = [0, 1, 7, 100][random.usize(..4)];
        client.call(BasicQos { prefetch_count, global: true, ..Default::default() });
        Self { node, client, allows_runs, random, heard: Vec::new(), held: Vec::new(), published: 0 }
    }

    /// Two consumers take turns, so neither gets a run.
    fn consume(&mut self, no_ack: bool) {
        for consumer_tag in [b"a", b"b"].into_iter().take(if self.allows_runs { 1 } else { 2 }) {
            self.client.write(BasicConsume {
                queue: b"q",
                consumer_tag,
                no_ack,
                no_wait: true,
                ..Default::default()
            });
        }
        self.node.run();
    }

    fn publish(&mut self) {
        let random = &mut self.random;
        let (exchange, mandatory) = (EXCHANGES[random.usize(..EXCHANGES.len())].as_bytes(), random.bool());
        let routing_key: &[u8] = if random.u8(..8) == 0 { b"nowhere" } else { b"q" };
        let (usual_mode, oddness) = (random.u8(1..=2), [1000, 20][random.usize(..2)]);
        for index in 0..random.u16(1..90) {
            let mut is_odd = || random.u32(..oddness) == 0;
            let headers = arguments(&[("colour", Value::text(if is_odd() { "blue" } else { "red" }))]);
            let properties = Properties {
                headers: Some(headers.as_table()),
                delivery_mode: Some(if is_odd() { 3 - usual_mode } else { usual_mode }),
                priority: is_odd().then_some(2),
                expiration: is_odd().then_some(b"20"),
                user_id: is_odd().then_some(b"guest"),
                ..Properties::default()
            };
            let size = if is_odd() { 9000 } else { random.usize(8..400) };
            // Only the same method frame again makes a run.
            let ticket = if self.allows_runs { 0 } else { index };
            let publish = BasicPublish { ticket, exchange, routing_key, mandatory, immediate: false };
            self.published += 1;
            self.client.write_message(publish, &properties.encode(), &padded(self.published, size));
        }
        self.node.run();
    }

    fn settle(&mut self) {
        if self.held.is_empty() {
            return;
        }
        let delivery_tag = self.held.drain(..=self.random.usize(..self.held.len())).next_back().unwrap();
        if self.random.u8(..3) == 0 {
            self.client.send(BasicNack { delivery_tag, multiple: true, requeue: true });
        } else {
            self.client.send(BasicAck { delivery_tag, multiple: true });
        }
    }

    fn listen(&mut self, holds_deliveries: bool) {
        for received in self.client.take(|_| true) {
            let method = match received.method() {
                Method::BasicDeliver(deliver) => {
                    self.held.extend(holds_deliveries.then_some(deliver.delivery_tag));
                    Method::BasicDeliver(BasicDeliver { consumer_tag: b"", ..deliver })
                }
                other => other,
            };
            self.heard.push(format!("{method:?} {:?} {}", received.properties, received.text()));
        }
    }

    fn story(mut self) -> Vec<String> {
        let (consumes_at, mut holds_deliveries) = (self.random.u32(..8), false);
        for step in 0..20 {
            if step == consumes_at {
                holds_deliveries = self.random.u8(..3) > 0;
                self.consume(!holds_deliveries);
            }
            match self.random.u8(..5) {
                0 | 1 => self.publish(),
                2 | 3 => self.settle(),
                _ => self.node.advance(self.random.u64(..25)),
            }
            self.listen(holds_deliveries);
        }
        let overview = self.node.call(|engine| engine.status().overview());
        let totals = leveret_engine::Totals {
            consumers: 0,
            consumers_by_protocol: Default::default(),
            ..overview.totals
        };
        self.heard.push(format!("{totals:?} {:?}", overview.message_size_bytes));
        self.node.power_cut();
        self.heard.extend(["q", "other"].map(|queue| self.node.connect().drain(queue).join(" ")));
        self.heard
    }
}

#[test]
fn a_client_cannot_tell_whether_its_messages_went_in_runs() {
    for_each_seed(0..60, |seed| {
        let [in_runs, singly] = [true, false].map(|allows_runs| Twin::start(seed, allows_runs).story());
        in_runs.iter().zip(&singly).for_each(|(one, other)| assert_eq!(one, other));
        assert_eq!(in_runs.len(), singly.len());
    });
}

#[test]
fn a_run_is_routed_once() {
    let node = Node::start();
    let client = node.connect();
    client.declare("q");
    (0..100).for_each(|number| client.bind("q", "amq.topic", &format!("#.{number}.#")));
    let key = (0..50).map(|number| number.to_string()).collect::<Vec<_>>().join(".");
    let steps_for = |count| {
        let before = node.call(|engine| engine.status().steps_taken());
        client.publish_all("amq.topic", &key, *PERSISTENT, numbered(0..count, 10));
        node.call(|engine| engine.status().steps_taken()) - before
    };
    assert!(steps_for(100) < 10 * steps_for(1));
    assert_eq!(client.count("q"), 101);
}

#[test]
fn a_run_of_deliveries_ends_where_the_sync_does() {
    let node = Node::start();
    let (publisher, consumer) = (node.connect(), node.connect());
    publisher.declare("q");
    let allow =
        |prefetch_count| consumer.call(BasicQos { prefetch_count, global: true, ..Default::default() });
    allow(1);
    consumer.consume("q");
    publisher.publish_all("", "q", *PERSISTENT, numbered(0..10, 10));
    node.set_syncing(false);
    publisher.publish_all("", "q", *PERSISTENT, numbered(10..20, 10));
    allow(100);
    assert_eq!(consumer.delivered(), numbers(0..10));
    node.sync();
    assert_eq!(consumer.delivered(), numbers(10..20));
}

#[test]
fn a_run_of_deliveries_never_passes_the_delivery_mark() {
    let node = Node::start();
    let client = node.connect();
    client.declare("q");
    for start in (0..70_000).step_by(10_000) {
        client.publish_all("", "q", *PERSISTENT, numbered(start..start + 10_000, 8));
    }
    client.consume("q");
    assert_eq!(client.deliveries().len(), 70_000);
    node.power_cut();
    let client = node.connect();
    client.consume("q");
    assert_eq!(client.deliveries().iter().filter(|it| it.redelivered()).count(), 70_000);
}

#[test]
fn publishes_to_thousands_of_queues_keep_their_order() {
    let node = Node::start();
    let client = node.connect();
    let names: Vec<_> = (0..2100).map(|number| format!("q{number}")).collect();
    for queue in names.iter().map(String::as_bytes) {
        client.write(QueueDeclare { queue, durable: true, no_wait: true, ..Default::default() });
        client.write(BasicConsume { queue, consumer_tag: queue, no_wait: true, ..Default::default() });
    }
    for (number, queue) in names.iter().cycle().take(3 * names.len()).enumerate() {
        let publish = BasicPublish { routing_key: queue.as_bytes(), ..Default::default() };
        client.write_message(publish, &PERSISTENT.encode(), number.to_string().as_bytes());
    }
    node.run();
    let mut next: Vec<_> = (0..names.len()).collect();
    for delivery in client.deliveries() {
        let Method::BasicDeliver(deliver) = delivery.method() else { unreachable!() };
        let queue = names.iter().position(|name| name.as_bytes() == deliver.consumer_tag).unwrap();
        assert_eq!(delivery.text(), next[queue].to_string());
        next[queue] += names.len();
    }
    assert!(next.iter().all(|&number| number >= 3 * names.len()));
}
