//! The same bytes at a real connection and engine. No order of frames may cause a panic, break an invariant, or
//! leave records that a restart refuses.

use std::net::Ipv4Addr;

use leveret_amqp091::method::{ChannelOpen, ConnectionOpen, ConnectionStartOk, ConnectionTuneOk};
use leveret_amqp091::{LongString, Settings, WriteMethod};
use leveret_engine::{DurableState, Engine};
use leveret_model::Time;
use leveret_testkit::Socket;

use super::LIMITS;

const START: Time = Time(1_800_000_000_000);
/// The least that a client may ask for.
const FRAME_MAX: u32 = 8192;
/// Longer than the usual timeouts.
const HOUR_MS: u64 = 3_600_000;
/// Dead letters in a circle could keep the engine busy, so only this many steps follow a read.
const MAX_STEPS: usize = 20;

/// Once as all that a client sends, and once after a handshake, which few mutations would leave intact.
pub fn check(stream: &[u8], read_sizes: [usize; 4]) {
    for prefix in [Vec::new(), handshake()] {
        let mut broker = Broker::start();
        broker.read(&prefix, true);
        let mut rest = stream;
        for size in read_sizes.into_iter().cycle() {
            let Some(read) = rest.split_off(..size.min(rest.len())).filter(|it| !it.is_empty()) else {
                break;
            };
            // Otherwise the next requests run ahead of the replies.
            broker.read(read, size % 2 == 1);
        }
        broker.finish();
    }
}

/// It opens the channels 1 and 2.
pub fn handshake() -> Vec<u8> {
    let (mut out, response) = (Vec::new(), LongString(b"\0guest\0guest"));
    ConnectionStartOk { mechanism: b"PLAIN", response, ..Default::default() }.write(&mut out, 0);
    ConnectionTuneOk { frame_max: FRAME_MAX, ..Default::default() }.write(&mut out, 0);
    ConnectionOpen { virtual_host: b"/", ..Default::default() }.write(&mut out, 0);
    (1..=2).for_each(|channel| ChannelOpen::default().write(&mut out, channel));
    out
}

struct Broker {
    engine: Engine,
    socket: Socket,
    /// What a restart would find.
    recovered: DurableState,
}

impl Broker {
    fn start() -> Self {
        let settings = Settings {
            frame_max: FRAME_MAX,
            max_message_size: LIMITS.max_message_size,
            ..Settings::default()
        };
        let engine_settings = leveret_engine::Settings {
            max_properties_bytes: settings.max_properties_bytes(),
            max_message_size: settings.max_message_size,
            ..Default::default()
        };
        let mut engine = Engine::start(DurableState::default(), engine_settings, START, [0; 32]);
        let socket = Socket::connect(&mut engine, (Ipv4Addr::LOCALHOST, 50_000).into(), settings);
        Self { engine, socket, recovered: DurableState::default() }
    }

    fn read(&mut self, bytes: &[u8], is_synced: bool) {
        self.socket.input.extend_from_slice(bytes);
        self.engine.set_time(self.engine.now().plus_ms(1));
        for _ in 0..MAX_STEPS {
            if !self.step(is_synced) {
                break;
            }
        }
    }

    /// Returns whether another step may have something to do.
    fn step(&mut self, is_synced: bool) -> bool {
        let Self { engine, socket, recovered } = self;
        let has_read = socket.submit(engine);
        if is_synced {
            let mut batches = Vec::new();
            engine.disk().take_batches(&mut batches);
            batches.iter().for_each(|batch| recovered.replay(&batch.records).unwrap());
            engine.disk().synced(&mut batches);
            // Without a checkpoint, the index on disk is empty.
            engine.disk().take_lookup().into_iter().for_each(|lookup| engine.disk().looked_up(lookup));
        }
        engine.work();
        engine.check_invariants();
        engine.take_outputs(|_, output| socket.take(output));
        socket.flush(engine) || has_read || engine.next_deadline() == Some(engine.now())
    }

    fn finish(mut self) {
        self.read(&[], true);
        self.engine.set_time(self.engine.now().plus_ms(HOUR_MS));
        self.read(&[], true);
        self.socket.close(&mut self.engine);
        self.read(&[], true);
        assert_eq!(self.engine.status().client_memory_bytes(), 0, "a closed connection holds memory");
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use leveret_amqp091::Method;
    use leveret_amqp091::method::*;
    use leveret_model::{DIRECT_REPLY_TO, Properties, TableBuf, Value};
    use leveret_testkit::for_each_seed;

    use super::super::{bare_methods, method_frame, write_message};
    use super::{Broker, check, handshake};

    const ARGUMENTS: [(&str, Value<'static>); 12] = [
        ("x-queue-type", Value::Text(b"quorum")),
        ("x-dead-letter-exchange", Value::Text(b"a")),
        ("x-delayed-type", Value::Text(b"fanout")),
        ("x-max-length", Value::Integer(1)),
        ("x-message-ttl", Value::Integer(0)),
        ("x-expires", Value::Integer(5)),
        ("x-priority", Value::Integer(1)),
        ("x-single-active-consumer", Value::Bool(true)),
        ("x-consumer-timeout", Value::Text(b"1s")),
        ("x-deduplication-window", Value::Text(b"1h")),
        ("x-group-by", Value::Text(b"header:x-delay")),
        ("x-delayed-retry-intervals", Value::Text(b"0ms,5ms")),
    ];

    /// Few names are in use, so that requests meet each other's queues and consumers.
    fn write_any(out: &mut Vec<u8>, bare: &[Vec<u8>], random: &mut Rng) {
        let channel = if random.u8(..200) == 0 { random.u16(..4) } else { random.u16(1..3) };
        let [queue, exchange, consumer_tag] = [(); 3].map(|()| match random.u8(..30) {
            0 => DIRECT_REPLY_TO.as_bytes(),
            1..4 => b"",
            4..10 => b"b",
            _ => b"a",
        });
        let [no_wait, no_ack, exclusive, auto_delete, multiple, global] =
            [(); 6].map(|()| random.u8(..4) == 0);
        let (delivery_tag, requeue, durable) = (random.u64(..4), random.bool(), !exclusive && !auto_delete);
        let chosen = ARGUMENTS.iter().filter(|_| random.u8(..12) == 0);
        let table = chosen.fold(TableBuf::default(), |table, (name, value)| table.with(name, *value));
        let (arguments, routing_key, ticket) = (table.as_table(), queue, 0);
        let method = match random.u8(..100) {
            0..10 => Method::QueueDeclare(QueueDeclare {
                queue,
                durable,
                exclusive,
                auto_delete,
                no_wait,
                arguments,
                ..Default::default()
            }),
            10..14 => {
                let kind = random.choice(["fanout", "topic", "x-delayed-message"]).unwrap().as_bytes();
                Method::ExchangeDeclare(ExchangeDeclare {
                    exchange,
                    kind,
                    durable,
                    auto_delete,
                    arguments,
                    ..Default::default()
                })
            }
            14..17 => {
                Method::QueueBind(QueueBind { ticket, queue, exchange, routing_key, no_wait, arguments })
            }
            17 => Method::QueueUnbind(QueueUnbind { ticket, queue, exchange, routing_key, arguments }),
            18 => Method::ExchangeDelete(ExchangeDelete { exchange, no_wait, ..Default::default() }),
            19..21 => Method::QueueDelete(QueueDelete { queue, no_wait, ..Default::default() }),
            21 => Method::QueuePurge(QueuePurge { ticket, queue, no_wait }),
            22..30 => Method::BasicConsume(BasicConsume {
                queue,
                consumer_tag,
                no_ack,
                exclusive,
                no_wait,
                arguments,
                ..Default::default()
            }),
            30..33 => Method::BasicCancel(BasicCancel { consumer_tag, no_wait }),
            33..38 => Method::BasicGet(BasicGet { ticket, queue, no_ack }),
            38..41 => Method::BasicAck(BasicAck { delivery_tag, multiple }),
            41..44 => Method::BasicNack(BasicNack { delivery_tag: 0, multiple: true, requeue }),
            44..46 => Method::BasicReject(BasicReject { delivery_tag, requeue }),
            46..48 => {
                Method::BasicQos(BasicQos { prefetch_size: 0, prefetch_count: random.u16(..3), global })
            }
            48 => Method::BasicRecover(BasicRecover { requeue: true }),
            49..51 => Method::ConfirmSelect(ConfirmSelect { no_wait }),
            51..53 => Method::TxSelect(TxSelect {}),
            53..57 => Method::TxCommit(TxCommit {}),
            57 => Method::TxRollback(TxRollback {}),
            58 => return out.extend(method_frame(random.u16(..2), &bare[random.usize(..bare.len())])),
            // It reopens the channel whether or not the broker has closed it.
            59..72 => {
                ChannelClose::default().write(out, channel);
                ChannelCloseOk {}.write(out, channel);
                Method::ChannelOpen(ChannelOpen::default())
            }
            _ => {
                let (headers, id) = (
                    TableBuf::default().with("x-delay", Value::Integer(random.i64(0..3))),
                    [random.u8(b'0'..b'4')],
                );
                let properties = Properties {
                    delivery_mode: random.bool().then_some(Properties::PERSISTENT),
                    message_id: Some(&id),
                    reply_to: (random.u8(..20) == 0).then_some(DIRECT_REPLY_TO.as_bytes()),
                    headers: Some(headers.as_table()),
                    ..Properties::default()
                };
                let exchange = if random.u8(..4) == 0 { exchange } else { b"" };
                let publish =
                    BasicPublish { exchange, routing_key, mandatory: random.bool(), ..Default::default() };
                return write_message(out, channel, publish, &properties.encode(), b"body");
            }
        };
        method.write(out, channel);
    }

    #[test]
    fn the_handshake_opens_both_channels() {
        let mut broker = Broker::start();
        broker.read(&handshake(), true);
        assert_eq!(broker.socket.inbox.iter().filter(|it| it.name() == "channel.open-ok").count(), 2);
    }

    #[test]
    fn no_order_of_methods_causes_a_panic() {
        let bare: Vec<_> = bare_methods().collect();
        for_each_seed(0..500, |seed| {
            let (mut random, mut stream) = (Rng::with_seed(seed), Vec::new());
            (0..100).for_each(|_| write_any(&mut stream, &bare, &mut random));
            check(&stream, [(); 4].map(|()| random.usize(1..=256)));
        });
    }
}
