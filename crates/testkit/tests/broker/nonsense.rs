//! No sequence of methods, however senseless, and no damaged frame may make the engine panic, spin, break
//! an invariant or write a journal that it cannot replay.

use fastrand::Rng;
use leveret_amqp091::frame;
use leveret_model::{Actor, ArrayBuf, Command};

use crate::harness::*;
use crate::model::policy;

const QUEUES: &[&str] = &["a", "a", "b", "b", "c", "c", "a.dead", "", "amq.rabbitmq.reply-to"];
const EXCHANGES: &[&str] = &["", "", "x", "y", "amq.fanout", "amq.topic", "amq.headers"];
const LEASE_EXCHANGE: &[u8] = b"amq.leveret.lease";
const DURATIONS: &[&str] = &[
    "x-cache-ttl",
    "x-consumer-timeout",
    "x-consumer-timeout-max",
    "x-deduplication-window",
    "x-deduplication-window",
    "x-delayed-retry-intervals",
    "x-delayed-retry-max",
    "x-delayed-retry-min",
    "x-ledger-ttl",
    "x-ledger-ttl",
];
const WORDS: &[(&str, &[&str])] = &[
    ("x-consumer-timeout-action", &["requeue", "requeue", "close"]),
    ("x-deduplication-header", &["key", "x-death"]),
    ("x-delayed-retry-intervals", &["1ms,2s", "0ms", ","]),
    ("x-delayed-retry-type", &["all", "disabled"]),
    ("x-group-by", &["routing-key", "header:key", "header:CC"]),
    ("x-on-unroutable", &["ack", "nack"]),
];
const KEYS: &[&str] = &["a", "b", "c", "", "#", "*.a"];

struct Dice(Rng);

impl Dice {
    fn name(&mut self, names: &[&'static str]) -> &'static [u8] {
        names[self.0.usize(..names.len())].as_bytes()
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.0.u32(..count) == 0
    }

    fn duration(&mut self) -> Value<'static> {
        match self.0.bool() {
            true => Value::Integer(self.0.choice([0, 1, 1, 200, 200, 9000, i64::MAX]).unwrap()),
            false => Value::Text(self.name(&["1ms", "300ms", "2s", "2s", "3650d", "soon"])),
        }
    }

    fn arguments(&mut self) -> TableBuf {
        let keys: ArrayBuf = [Value::Text(self.name(KEYS)), Value::Void].into_iter().collect();
        let mut table = TableBuf::default();
        for _ in 0..self.0.u8(0..5) {
            let count = Value::Integer(self.0.choice([0, 1, 1, 2, 3, 200, 9000, i64::MAX]).unwrap());
            let (name, value) = match self.0.u8(0..30) {
                0..3 => ("x-dead-letter-exchange", Value::Text(self.name(EXCHANGES))),
                3 => ("x-dead-letter-routing-key", Value::Text(self.name(KEYS))),
                4 => ("x-dead-letter-strategy", Value::text("at-least-once")),
                5 => ("x-overflow", Value::Text(self.name(&["reject-publish", "reject-publish-dlx"]))),
                6 => ("x-queue-type", Value::text("quorum")),
                7 => ("x-single-active-consumer", Value::Bool(true)),
                8 => ("alternate-exchange", Value::Text(self.name(EXCHANGES))),
                9 => (self.0.choice(["CC", "BCC", "x-death"]).unwrap(), keys.as_value()),
                10 => (self.0.choice(["x-expires", "x-consumer-timeout", "x-priority"]).unwrap(), count),
                11 => ("x-message-ttl", count),
                12 => ("x-max-priority", count),
                13 => ("x-delivery-limit", count),
                14 => ("x-max-length-bytes", count),
                15..17 => ("x-max-length", count),
                17..23 => (*self.0.choice(DURATIONS).unwrap(), self.duration()),
                23 => ("x-delayed-retry-multiplier", count),
                24 => ("x-message-deduplication", Value::Bool(true)),
                _ => {
                    let &(name, words) = self.0.choice(WORDS).unwrap();
                    (name, Value::Text(self.name(words)))
                }
            };
            table.push(name, value);
        }
        table
    }

    fn method(&mut self, out: &mut Vec<u8>, channel: u16, newest_tag: u64) {
        let (queue, exchange, routing_key) = (self.name(QUEUES), self.name(EXCHANGES), self.name(KEYS));
        let (source, destination, consumer_tag) = (exchange, self.name(EXCHANGES), self.name(&["", "", "t"]));
        let mut kind = self.name(&["direct", "fanout", "topic", "headers"]);
        let (mut table, ticket) = (self.arguments(), 0);
        if self.one_in(3) {
            table.push("x-delayed-type", Value::Text(std::mem::replace(&mut kind, b"x-delayed-message")));
        }
        let (arguments, no_wait) = (table.as_table(), self.one_in(4));
        let [passive, exclusive, auto_delete, internal, if_unused, if_empty] =
            [8; 6].map(|odds| self.one_in(odds));
        let (durable, no_ack, multiple, requeue) =
            (!self.one_in(4), self.one_in(4), self.0.bool(), self.0.bool());
        let delivery_tag = if multiple { 0 } else { newest_tag };
        macro_rules! method {
            ($name:ident $($fields:tt)*) => { Method::$name($name $($fields)*) };
        }
        let method = match self.0.u8(0..48) {
            0..8 => method!(QueueDeclare {
                ticket,
                queue,
                passive,
                durable,
                exclusive,
                auto_delete,
                no_wait,
                arguments
            }),
            8..12 => method!(QueueBind { ticket, queue, exchange, routing_key, no_wait, arguments }),
            12 => method!(QueueUnbind { ticket, queue, exchange, routing_key, arguments }),
            13 => method!(QueuePurge { ticket, queue, no_wait }),
            14 => method!(QueueDelete { ticket, queue, if_unused, if_empty, no_wait }),
            15..17 => method!(ExchangeDeclare {
                ticket,
                exchange,
                kind,
                passive,
                durable,
                auto_delete,
                internal,
                no_wait,
                arguments
            }),
            17 => method!(ExchangeDelete { ticket, exchange, if_unused, no_wait }),
            18 => method!(ExchangeBind { ticket, destination, source, routing_key, no_wait, arguments }),
            19 => method!(ExchangeUnbind { ticket, destination, source, routing_key, no_wait, arguments }),
            20..22 => {
                method!(BasicQos { prefetch_size: 0, prefetch_count: self.0.u16(0..3), global: multiple })
            }
            22..26 => method!(BasicConsume {
                ticket,
                queue,
                consumer_tag,
                no_local: false,
                no_ack,
                exclusive,
                no_wait,
                arguments
            }),
            26 => method!(BasicCancel { consumer_tag, no_wait }),
            27..32 => method!(BasicGet { ticket, queue, no_ack }),
            32..34 => method!(BasicAck { delivery_tag, multiple }),
            34..39 => method!(BasicNack { delivery_tag, multiple, requeue }),
            39 => method!(BasicRecover { requeue: !passive }),
            40 => method!(ConfirmSelect { no_wait }),
            41 => method!(TxSelect {}),
            42..45 => method!(TxCommit {}),
            45 => method!(TxRollback {}),
            46 => method!(ChannelClose::default()),
            _ => self
                .0
                .choice([
                    method!(ChannelOpen::default()),
                    method!(ChannelCloseOk {}),
                    method!(ChannelFlow { active: requeue }),
                    method!(ConnectionClose::default()),
                    method!(ConnectionCloseOk {}),
                    method!(ConnectionStartOk::default()),
                    method!(ConnectionTuneOk::default()),
                    method!(ConnectionOpen::default()),
                    method!(BasicDeliver::default()),
                ])
                .unwrap(),
        };
        method.write(out, channel);
    }

    fn message(&mut self, out: &mut Vec<u8>, channel: u16) {
        let is_renewal = self.one_in(12);
        let (exchange, routing_key) = match is_renewal {
            true => (LEASE_EXCHANGE, self.name(&["*", "*", "1", "2", "0", "a"])),
            false => (self.name(EXCHANGES), self.name(KEYS)),
        };
        BasicPublish { exchange, routing_key, mandatory: self.0.bool(), ..Default::default() }
            .write(out, channel);
        let mut headers = self.arguments();
        let (key, receipt_to) = (Value::Text(self.name(KEYS)), Value::Text(self.name(QUEUES)));
        for (name, value) in [("key", key), ("x-receipt-to", receipt_to), ("x-delay", self.duration())] {
            if self.0.bool() {
                headers.push(name, if self.one_in(30) { Value::Bool(true) } else { value });
            }
        }
        let properties = Properties {
            headers: Some(headers.as_table()),
            delivery_mode: Some(self.0.u8(1..3)),
            priority: Some(self.0.u8(0..4)),
            message_id: self.0.bool().then(|| self.name(KEYS)),
            expiration: self.one_in(4).then(|| self.name(&["0", "1", "500"])),
            reply_to: self.one_in(30).then_some(b"amq.rabbitmq.reply-to"),
            ..Default::default()
        };
        let size = self.0.choice([0, 1, 100, 100, 9000, 100_000]).unwrap();
        let body = padded("", if is_renewal { size % 2 } else { size });
        frame::write_content_header(out, channel, &properties.encode(), body.len());
        frame::write_body(out, channel, &body, 64 << 10);
    }

    fn damage(&mut self, bytes: &mut Vec<u8>) {
        let at = self.0.usize(..bytes.len().min(150));
        match self.0.u8(0..6) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, self.0.u8(..)),
            _ => bytes[at] ^= 1 << self.0.u8(0..8),
        }
    }
}

fn connect(node: &Node) -> Client {
    node.connect().open_channel(2)
}

/// Does what a client must do to stay in business, and returns the newest delivery tag that it has seen.
fn carry_on(node: &Node, client: &mut Client) -> u64 {
    if !client.is_connected() || client.on(0).heard().contains(&"connection.close") {
        client.vanish();
        *client = connect(node).on(client.channel);
    }
    let newest_tag = client.deliveries().last().map_or(1, Received::tag);
    for name in client.heard() {
        if name == "channel.close" {
            client.write(ChannelCloseOk {});
        }
        if name.starts_with("channel.close") {
            client.write(ChannelOpen::default());
        }
    }
    newest_tag
}

fn upset(node: &Node, client: &Client, dice: &mut Dice) {
    match dice.0.u8(0..28) {
        0..8 => node.advance(dice.0.choice([1, 1, 300, 2000]).unwrap()),
        8..11 => node.set_syncing(!dice.one_in(3)),
        11..14 => node.set_paging(!dice.one_in(3)),
        14..17 => client.set_reading(!dice.one_in(3)),
        17..19 => node.call(|broker| broker.set_alarm(dice.one_in(4).then(|| "an alarm".into()))),
        19 => client.vanish(),
        20 => node.reclaim(),
        21 => node.restart(),
        22 => node.power_cut(),
        23..25 => {
            let replay = Command::Repair(replay_of(dice.0.choice(QUEUES).unwrap()).into());
            _ = node.call(|broker| broker.execute(Actor::Operator, replay));
        }
        25..27 => {
            let entries = dice.arguments();
            let keys = entries.as_table().entries().map(|it| (it.name.strip_prefix(b"x-"), it.value));
            let table =
                keys.fold(TableBuf::default(), |table, (key, it)| table.with(key.unwrap_or(b"?"), it));
            _ = node.call(|broker| broker.put_policy(&policy(dice.0.choice(["a", "."]).unwrap(), &table)));
        }
        _ => node.power_cut_after(dice.0.u64(0..30)),
    }
}

fn play(seed: u64) {
    let mut dice = Dice(Rng::with_seed(seed));
    let message_memory_bytes = dice.0.choice([0, 200_000]).unwrap();
    let node = Node::seeded(seed, Settings { message_memory_bytes, ..Settings::default() });
    let mut clients = [(); 3].map(|()| connect(&node));
    for _ in 0..1500 {
        let client = &mut clients[dice.0.usize(..3)];
        client.channel = dice.0.u16(1..3);
        let (newest_tag, mut bytes) = (carry_on(&node, client), Vec::new());
        let channel = if dice.one_in(100) { dice.0.u16(0..4) } else { client.channel };
        if dice.one_in(3) {
            dice.message(&mut bytes, channel);
        } else {
            dice.method(&mut bytes, channel, newest_tag);
        }
        if dice.one_in(40) {
            dice.damage(&mut bytes);
        }
        client.write_bytes(&bytes);
        if dice.one_in(12) {
            upset(&node, client, &mut dice);
        } else if dice.0.bool() {
            node.run();
        }
    }
    let is_lost = |event: &_| matches!(event, leveret_engine::LogEvent::MessageLost { .. });
    assert_eq!(node.log_events().into_iter().find(is_lost).map(|event| format!("{event:?}")), None);
}

#[test]
fn nonsense_harms_nothing() {
    for_each_seed(0..24, play);
}

#[test]
fn a_queue_gets_a_message_from_disk_that_its_read_ahead_overlooks() {
    [160, 641, 802].into_iter().for_each(play);
}
