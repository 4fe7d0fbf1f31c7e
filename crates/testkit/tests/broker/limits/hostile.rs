//! Random hostile topologies and messages. No step may take more than a fixed amount of work or memory.

use fastrand::Rng;
use leveret_engine::TURN_STEPS;

use super::*;

const ROUNDS: usize = 60;
const MIB: usize = 1 << 20;
const QUOTAS: Quotas = Quotas {
    cluster_queue_limit: Some(150),
    cluster_exchange_limit: Some(150),
    cluster_binding_limit: Some(3000),
    cluster_consumer_limit: Some(1000),
    consumer_max_per_channel: Some(800),
    max_arguments: 200,
    max_cc_keys: 1000,
    max_copies: 100,
    max_routing_steps: 30_000,
    topology_memory_bytes: 3 << 20,
};
/// A step has a turn for the connection, one for the queues within its last method, one for the timers and
/// one for the queues. The last thing in a turn may run over; a commit, which routes twice, runs longest.
const MAX_STEP_WORK: u64 = 4 * TURN_STEPS + 2 * 21 * QUOTAS.max_routing_steps as u64;
/// This counts the simulated disk and the client's inbox too.
const MAX_STEP_HEAP_BYTES: u64 = 48 << 20;
const MAX_STEPS_TO_REST: usize = 5000;
const KINDS: [&str; 6] = ["direct", "fanout", "topic", "headers", "x-consistent-hash", "x-random"];

struct Attack {
    node: Node,
    client: Client,
    random: Rng,
    /// Exchange `N` is of type `KINDS[N % 6]`, and queue `N` has the same name.
    queues: usize,
    exchanges: usize,
}

impl Attack {
    /// Small more often than large.
    fn up_to(&mut self, most: usize) -> usize {
        let bound = self.random.choice([most / 50, most / 5, most]).unwrap();
        self.random.usize(1..=bound.max(1))
    }

    fn any_queue(&mut self) -> String {
        self.random.usize(..self.queues.max(1)).to_string()
    }

    fn any_exchange(&mut self) -> usize {
        self.random.usize(..self.exchanges.max(1))
    }

    fn key(&mut self) -> String {
        let words: &[_] =
            self.random.choice([&["1"][..], &["", "1"], &["#", "1", "*"], &["#"], &["1", "2", "3"]]).unwrap();
        let count = self.up_to(128);
        (0..count).map(|_| *self.random.choice(words).unwrap()).collect::<Vec<_>>().join(".")
    }

    fn declare_queues(&mut self) {
        for _ in 0..self.up_to(100) {
            let target = self.any_exchange().to_string();
            let choices = [
                ("x-dead-letter-exchange", Value::text(&target)),
                ("x-message-ttl", Value::Integer(self.random.choice([0, 0, 500]).unwrap())),
                ("x-max-length", Value::Integer(self.random.i64(0..3))),
                ("x-single-active-consumer", Value::Bool(true)),
                ("x-queue-type", Value::text("quorum")),
                ("x-group-by", Value::text("header:7")),
                ("padding", Value::Bytes(&[0; 2000])),
            ];
            let table =
                arguments(&choices.into_iter().filter(|_| self.random.u8(..3) == 0).collect::<Vec<_>>());
            self.client
                .write(QueueDeclare { arguments: table.as_table(), ..queue(&self.queues.to_string()) });
            self.queues = (self.queues + 1).min(150);
        }
    }

    fn declare_exchanges(&mut self) {
        for _ in 0..self.up_to(100) {
            let (kind, alternate) = (KINDS[self.exchanges % KINDS.len()], self.any_exchange().to_string());
            let table = arguments(&[
                ("x-delayed-type", Value::text(kind)),
                ("alternate-exchange", Value::text(&alternate)),
            ]);
            let kind = if self.random.u8(..8) == 0 { "x-delayed-message" } else { kind };
            self.client.write(ExchangeDeclare {
                arguments: table.as_table(),
                ..exchange(&self.exchanges.to_string(), kind)
            });
            self.exchanges = (self.exchanges + 1).min(143);
        }
    }

    fn bind(&mut self) {
        let (hub, is_dense) = (self.any_exchange(), self.random.bool());
        for _ in 0..self.up_to(1000) {
            let source = if is_dense { hub } else { self.any_exchange() };
            let (key, table) = match KINDS[source % KINDS.len()] {
                "topic" => (self.key(), entries(0)),
                "headers" => (String::new(), entries(self.up_to(200))),
                _ => ("1".into(), entries(0)),
            };
            let (source, arguments) = (source.to_string(), table.as_table());
            if self.random.bool() {
                let queue = self.any_queue();
                self.client.write(QueueBind { arguments, ..binding(&queue, &source, &key) });
            } else {
                let destination = self.any_exchange().to_string();
                self.client
                    .write(ExchangeBind { arguments, ..exchange_binding(&source, &destination, &key) });
            }
        }
    }

    fn consume(&mut self) {
        let prefetch_count = self.random.u16(1..4);
        self.client.write(BasicQos { prefetch_count, global: true, ..Default::default() });
        for _ in 0..self.up_to(1000) {
            let (queue, table) =
                (self.any_queue(), arguments(&[("x-priority", Value::Integer(self.random.i64(..)))]));
            self.client.write(BasicConsume { arguments: table.as_table(), ..consumer(&queue) });
        }
    }

    fn publish(&mut self) {
        let keys: Vec<_> =
            (0..self.up_to(1100)).map(|at| if at < 50 { self.key() } else { "1".into() }).collect();
        let mut headers = if self.random.bool() { cc(keys) } else { entries(self.up_to(5000)) };
        headers.push("x-delay", Value::Integer(self.random.choice([0, 300]).unwrap()));
        let delivery_mode = Some(self.random.u8(1..=2));
        let properties =
            Properties { headers: Some(headers.as_table()), delivery_mode, ..*TRANSIENT }.encode();
        let is_transaction = self.random.u8(..4) == 0;
        if is_transaction {
            self.client.write(TxSelect {});
        }
        for _ in 0..self.up_to(40) {
            let (exchange, key) = (self.any_exchange().to_string(), self.key());
            let publish = BasicPublish {
                exchange: exchange.as_bytes(),
                routing_key: key.as_bytes(),
                ..Default::default()
            };
            self.client.write_message(publish, &properties, b"body");
        }
        if is_transaction {
            self.client.write(TxCommit {});
        }
    }

    fn act(&mut self) {
        match self.random.u8(..12) {
            0 => self.declare_queues(),
            1 => self.declare_exchanges(),
            2..5 => self.bind(),
            5 => self.consume(),
            6 => {
                self.client.write(BasicNack { delivery_tag: 0, multiple: true, requeue: self.random.bool() })
            }
            7 => self.node.leap(400),
            8 => {
                let name = self.any_queue();
                self.client.write(QueueDelete {
                    queue: name.as_bytes(),
                    no_wait: true,
                    ..Default::default()
                });
                self.client.write(queue(&name));
            }
            _ => self.publish(),
        }
    }

    fn run_within_bounds(&mut self) {
        let (node, mut is_busy) = (&self.node, true);
        for _ in 0..MAX_STEPS_TO_REST {
            let mut work = 0;
            let heap = allocation_counter::measure(|| work = cost(node, || is_busy = node.step()));
            assert!(work <= MAX_STEP_WORK, "a step took {work}");
            assert!(heap.bytes_max <= MAX_STEP_HEAP_BYTES, "{heap:?}");
            node.act(|broker| {
                assert!(broker.status().topology_bytes() <= QUOTAS.topology_memory_bytes);
                assert!(broker.status().connection_bytes() <= 2 * broker.settings().client_memory_bytes);
                assert!(
                    broker.status().message_memory_bytes() <= 32 * MIB,
                    "{}",
                    broker.status().message_memory_bytes()
                );
            });
            if !is_busy {
                break;
            }
        }
        assert!(!is_busy, "the broker never comes to rest");
        let is_closed =
            self.client.heard().contains(&"channel.close") || !self.client.on(0).heard().is_empty();
        if is_closed {
            self.client.vanish();
            self.client = node.connect();
        }
    }
}

#[test]
fn no_step_takes_more_than_its_work_and_memory() {
    for_each_seed(0..3, |seed| {
        let (client_memory_bytes, message_memory_bytes) = (8 * MIB, 4 * MIB);
        let node = Node::seeded(
            seed,
            Settings { quotas: QUOTAS, client_memory_bytes, message_memory_bytes, ..Settings::default() },
        );
        let mut attack =
            Attack { client: node.connect(), node, random: Rng::with_seed(seed), queues: 0, exchanges: 0 };
        attack.declare_exchanges();
        attack.declare_queues();
        for _ in 0..ROUNDS {
            attack.act();
            attack.run_within_bounds();
        }
        attack.node.power_cut();
        attack.client = attack.node.connect();
        attack.node.leap(1000);
        attack.run_within_bounds();
        attack.client.call(BasicQos::default());
    });
}
