//! How long a new consumer waits for its first message, from a random offset or time of a long stream.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use leveret_amqp091::Method;
use leveret_amqp091::method::BasicCancel;

use super::replay::with_filled_stream;
use crate::checker::Fault;
use crate::latency::Percentiles;
use crate::message::Bodies;
use crate::plan::{Acks, Plan};
use crate::protocols::Protocol;
use crate::protocols::amqp091::{self, Event};
use crate::protocols::stream::{self, Start, StreamEvent};
use crate::report::Report;
use crate::session::Session;

/// Of each kind.
const SEEKS: usize = 200;

pub fn run(session: &Session, plan: &Plan) -> Result<Report> {
    with_filled_stream(session, plan, || {
        let (mut seeker, count) = (Seeker::connect(session, plan)?, plan.count.unwrap_or(1));
        let (stream, mut random) = (session.queue(0), Rng::with_seed(getrandom::u64()?));
        let (mut by_offset, mut by_time, mut known) = (Percentiles::new(), Percentiles::new(), Vec::new());
        for offset in [0, count - 1].into_iter().chain((2..SEEKS).map(|_| random.u64(..count))) {
            session.advance("seeking offsets", known.len() as u64)?;
            let found = seeker.seek(&stream, Start::Offset(offset))?;
            ensure!(found.number == offset, Fault(format!("offset {offset} gave message {}", found.number)));
            by_offset.record(found.waited);
            known.push(found);
        }
        // Only the stream protocol tells when a message arrived, and so which times lie within the stream.
        if let (Some(first), Some(last)) = (known[0].arrival_ms, known[1].arrival_ms) {
            for done in 0..SEEKS {
                session.advance("seeking times", done as u64)?;
                let time = random.i64(first..=last.max(first));
                let found = seeker.seek(&stream, Start::TimeMs(time))?;
                let skips = |other: &Found| other.arrival_ms > Some(time) && other.number < found.number;
                let is_right = found.arrival_ms >= Some(time) && !known.iter().any(skips);
                ensure!(
                    is_right,
                    Fault(format!("the time {time} gave message {}, of another time", found.number))
                );
                by_time.record(found.waited);
            }
        }
        seeker.close()?;
        let report = by_offset.add_to(Report::default(), "offset", "subscribing at an offset to its message");
        Ok(by_time.add_to(report, "time", "subscribing at a time to its message"))
    })
}

pub struct Found {
    /// The number in the body of the first message. With one producer, it is the offset.
    number: u64,
    arrival_ms: Option<i64>,
    waited: Duration,
}

/// The two protocols that can start at an offset.
enum Connection {
    Amqp091(amqp091::Connection),
    Stream(stream::Connection),
}

pub struct Seeker {
    connection: Connection,
    bodies: Bodies,
}

impl Seeker {
    pub fn connect(session: &Session, plan: &Plan) -> Result<Self> {
        let connection = if plan.protocol == Protocol::Stream {
            Connection::Stream(stream::Connection::open(session)?)
        } else {
            let mut connection = amqp091::Connection::open(session)?;
            connection.set_prefetch(1)?;
            Connection::Amqp091(connection)
        };
        Ok(Self { connection, bodies: Bodies::new(plan.size) })
    }

    pub fn close(self) -> Result<()> {
        match self.connection {
            Connection::Amqp091(connection) => connection.close(),
            Connection::Stream(connection) => connection.close(),
        }
    }

    /// Subscribes, takes the first message, and unsubscribes.
    pub fn seek(&mut self, stream: &str, start: Start) -> Result<Found> {
        let (Self { connection, bodies }, began) = (self, Instant::now());
        let found = |body: Option<&[u8]>, arrival_ms| {
            let (waited, stamp) = (began.elapsed(), body.and_then(|body| bodies.verify(body)));
            let stamp =
                stamp.ok_or_else(|| Fault(format!("{start:?} of {stream} gave no message that was sent")))?;
            Ok(Found { number: stamp.number, arrival_ms, waited })
        };
        let nothing = || format!("no message at {start:?} of {stream}");
        match connection {
            Connection::Amqp091(connection) => {
                connection.consume_stream(stream, 0, Acks::Every(1), start);
                connection.await_consumer()?;
                let first = connection.wait(|event| match event {
                    Event::Message(_, body) => found(Some(body), None),
                    Event::Method(_) => Err(event.unexpected()),
                });
                let first = first.with_context(nothing)?;
                connection.send(&BasicCancel { consumer_tag: b"0", no_wait: false });
                connection.expect(|method| matches!(method, Method::BasicCancelOk(_)).then_some(first))
            }
            Connection::Stream(connection) => {
                connection.subscribe(0, stream, start, 1);
                connection.await_subscription()?;
                let first = connection.wait(|event| {
                    let StreamEvent::Chunk(chunk) = event else { return Err(event.unexpected()) };
                    // A chunk may begin before the offset.
                    let skipped = if let Start::Offset(offset) = start {
                        offset.saturating_sub(chunk.first_offset)
                    } else {
                        0
                    };
                    found(chunk.bodies().nth(skipped as usize).transpose()?, Some(chunk.timestamp_ms))
                });
                let first = first.with_context(nothing)?;
                connection.unsubscribe(0).map(|()| first)
            }
        }
    }
}
