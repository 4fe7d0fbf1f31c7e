//! The clients of streams: one of AMQP 0-9-1, and one that makes the requests of the stream protocol.

use std::collections::VecDeque;

use fastrand::Rng;
use leveret_amqp091::Method;
use leveret_amqp091::method::{BasicAck, BasicConsume, BasicQos, BasicReject, ConfirmSelect};
use leveret_engine::Engine;
use leveret_model::{
    Actor, ChunkBuilder, EntryContent, Event, LocalKind, OffsetSpec, SessionRequest, StreamRequest, TableBuf,
    Time, Value,
};
use leveret_testkit::{LocalSession, Received};

use super::Client;
use super::connection::Connection;
use crate::lanes::VHOST;
use crate::memory::Memory;
use crate::streams::{CONSUMER, EXCHANGE, Entry, LOG, StreamMemory, TAIL};

/// It publishes singly and in runs, and reads `LOG` under a name.
#[derive(Default)]
pub struct StreamUser {
    unconfirmed: VecDeque<Entry>,
    confirmed: u64,
    /// Each tag, with its offset.
    held: Vec<(u64, u64)>,
}

impl StreamUser {
    pub fn new(connection: &mut Connection) -> Self {
        let arguments = TableBuf::of([
            ("x-stream-offset", Value::text("first")),
            ("x-stream-consumer-name", Value::text(CONSUMER)),
        ]);
        connection.send(ConfirmSelect::default());
        connection.send(BasicQos { prefetch_count: 7, ..Default::default() });
        connection.send(BasicConsume {
            queue: LOG.as_bytes(),
            arguments: arguments.as_table(),
            ..Default::default()
        });
        Self::default()
    }
}

impl Client for StreamUser {
    fn act(&mut self, connection: &mut Connection, Memory { streams, .. }: &mut Memory, random: &mut Rng) {
        for _ in 0..random.choice([0, 1, 1, 5]).unwrap() {
            streams.published += 1;
            self.unconfirmed.push_back(Entry::Published(streams.published));
            connection.publish_bytes(EXCHANGE, "", &[0, 0], &Entry::Published(streams.published).body());
        }
        for (delivery_tag, offset) in self.held.extract_if(.., |_| random.u8(..5) > 0).collect::<Vec<_>>() {
            if random.u8(..8) == 0 {
                connection.send(BasicReject { delivery_tag, requeue: true });
            } else {
                streams.acked.insert(offset);
                connection.send(BasicAck { delivery_tag, multiple: false });
            }
        }
    }

    fn hear(&mut self, _: &mut Connection, Memory { streams, .. }: &mut Memory, received: &Received) {
        match received.method() {
            Method::BasicAck(BasicAck { delivery_tag, .. }) => {
                let count = delivery_tag - std::mem::replace(&mut self.confirmed, delivery_tag);
                streams.confirmed.extend(self.unconfirmed.drain(..count as usize));
            }
            Method::BasicDeliver(_) => {
                let offset = received.header("x-stream-offset").and_then(Value::as_integer).unwrap() as u64;
                streams.see(LOG, offset, Entry::of(&received.body));
                self.held.push((received.tag(), offset));
            }
            _ => {}
        }
    }
}

/// It appends to `LOG` with deduplication, and sends again what no earlier run has confirmed. It reads `TAIL`.
pub struct Appender {
    pub session: LocalSession,
    sent: u64,
    /// The last sequence of each chunk.
    unconfirmed: VecDeque<u64>,
}

impl Appender {
    pub fn new(engine: &mut Engine, memory: &StreamMemory) -> Self {
        let session = LocalSession::open(engine, LocalKind::Http, Actor::Operator, VHOST).unwrap();
        session.ask(engine, SessionRequest::EnableConfirms);
        let (reference, start, properties) = (Some("appender".into()), OffsetSpec::First, Default::default());
        for request in [
            StreamRequest::DeclarePublisher { publisher: 0, reference, stream: LOG.into() },
            StreamRequest::Subscribe { subscription: 0, stream: TAIL.into(), start, credit: 1, properties },
        ] {
            session.ask(engine, SessionRequest::Stream(request.into()));
        }
        Self { session, sent: memory.appended, unconfirmed: VecDeque::new() }
    }

    pub fn act(&mut self, engine: &mut Engine, random: &mut Rng) {
        let sequences: Vec<_> = (self.sent + 1..=self.sent + random.u64(1..4)).collect();
        self.sent += sequences.len() as u64;
        self.unconfirmed.push_back(self.sent);
        let mut builder = ChunkBuilder::default();
        sequences
            .iter()
            .for_each(|&it| builder.push(EntryContent::Amqp10(&Entry::Appended(it).body()), None));
        for request in [
            StreamRequest::Append { publisher: 0, chunk: builder.finish(b"", b"", Time(0)), sequences },
            StreamRequest::Credit { subscription: 0, credit: random.u16(..6) },
        ] {
            self.session.ask(engine, SessionRequest::Stream(request.into()));
        }
    }

    pub fn listen(&mut self, engine: &mut Engine, memory: &mut StreamMemory) {
        self.session.flush(engine);
        for event in self.session.events.drain(..) {
            match event {
                Event::Confirm { count, outcome, .. } => {
                    assert!(outcome.is_accepted());
                    let last = self.unconfirmed.drain(..count as usize).next_back().unwrap();
                    memory.confirmed.extend((memory.appended + 1..=last).map(Entry::Appended));
                    memory.appended = last;
                }
                Event::StreamDelivery { delivery, .. } => {
                    Entry::all_in(&delivery.slice)
                        .for_each(|(offset, entry)| memory.see(TAIL, offset, entry));
                }
                _ => {}
            }
        }
    }
}
