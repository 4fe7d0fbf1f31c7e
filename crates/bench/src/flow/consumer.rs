//! One consuming connection, with a subscription to each of its queues.

use std::time::Instant;

use anyhow::{Result, ensure};
use leveret_amqp091::Method;
use leveret_amqp091::method::BasicAck;

use super::latency::Latency;
use super::stream_consumer::StreamConsumer;
use crate::address::Protocol;
use crate::checker::{Checker, Fault};
use crate::client::{Connection, Delivery, Event, Start};
use crate::plan::{Acks, Plan};
use crate::session::Session;

pub enum Consumer {
    Amqp091(Amqp091Consumer),
    Stream(StreamConsumer),
}

impl Consumer {
    /// With `has_backlog`, the subscriptions go out with the first read, once the clock runs. Otherwise
    /// they are in place before anything is sent.
    pub fn connect(session: &Session, plan: &Plan, index: usize, has_backlog: bool) -> Result<Self> {
        match plan.protocol {
            Protocol::Amqp091 => {
                Amqp091Consumer::connect(session, plan, index, has_backlog).map(Self::Amqp091)
            }
            Protocol::Stream => StreamConsumer::connect(session, plan, index, has_backlog).map(Self::Stream),
        }
    }

    pub fn connection(&self) -> &Connection {
        match self {
            Self::Amqp091(consumer) => &consumer.connection,
            Self::Stream(consumer) => &consumer.connection,
        }
    }

    pub fn read_deliveries(
        &mut self,
        checker: &mut Checker,
        latency: &mut Latency,
        start: Instant,
    ) -> Result<()> {
        match self {
            Self::Amqp091(consumer) => consumer.read_deliveries(checker, latency, start),
            Self::Stream(consumer) => consumer.read_deliveries(checker, latency, start),
        }
    }

    pub fn send_last_ack(&mut self) -> Result<()> {
        let Self::Amqp091(consumer) = self else { return Ok(()) };
        consumer.ack();
        consumer.connection.flush()
    }

    pub fn close(self) -> Result<()> {
        match self {
            Self::Amqp091(consumer) => consumer.connection.close(),
            Self::Stream(consumer) => consumer.connection.close(),
        }
    }
}

pub struct Amqp091Consumer {
    connection: Connection,
    acks: Acks,
    /// A queue that groups holds back each key until its ack, so a batch of acks might never fill. Nor
    /// would the last receipts come.
    acks_every_read: bool,
    most_unacked: Option<u64>,
    received: u64,
    acked: u64,
}

impl Amqp091Consumer {
    fn connect(session: &Session, plan: &Plan, index: usize, has_backlog: bool) -> Result<Self> {
        let (mut connection, mut prefetch) = (Connection::open(session)?, 0);
        connection.set_prefetch(plan.prefetch)?;
        for subscription in (index..plan.subscriptions()).step_by(plan.consumers) {
            let queue = session.queue(subscription % plan.queues);
            if plan.has_streams() {
                connection.consume_stream(&queue, subscription, plan.acks, Start::First);
            } else {
                connection.consume(&queue, subscription, plan.acks);
            }
            if !has_backlog {
                connection.await_consumer()?;
            }
            prefetch += u64::from(plan.prefetch);
        }
        connection.stop_blocking()?;
        Ok(Self {
            connection,
            acks: plan.acks,
            acks_every_read: plan.group_by().is_some() || plan.receipts,
            most_unacked: (prefetch > 0 && plan.acks != Acks::Automatic).then_some(prefetch),
            received: 0,
            acked: 0,
        })
    }

    fn read_deliveries(
        &mut self,
        checker: &mut Checker,
        latency: &mut Latency,
        start: Instant,
    ) -> Result<()> {
        self.connection.fill()?;
        let (now, acked_before) = (start.elapsed(), self.acked);
        while let Some(event) = self.connection.inbox.next_event()? {
            let (Delivery { subscription, tag }, body) = match event {
                Event::Message(delivery, body) => (delivery, body),
                Event::Method(Method::BasicConsumeOk(_)) => continue,
                Event::Method(_) => return Err(event.unexpected()),
            };
            latency.record(checker.check(subscription, body)?.number, now);
            self.received += 1;
            ensure!(tag == self.received, Fault(format!("delivery {} has the tag {tag}", self.received)));
            if matches!(self.acks, Acks::Every(batch) if tag - self.acked == u64::from(batch)) {
                self.ack();
            }
        }
        let within_prefetch = self.most_unacked.is_none_or(|most| self.received - acked_before <= most);
        ensure!(within_prefetch, Fault("more deliveries arrived than the prefetch allows".into()));
        if self.acks_every_read {
            self.ack();
        }
        self.connection.flush()
    }

    /// Acks all that has arrived.
    #[inline]
    fn ack(&mut self) {
        if self.acks != Acks::Automatic && self.acked < self.received {
            self.connection
                .send(&BasicAck { delivery_tag: self.received, multiple: self.received - self.acked > 1 });
            self.acked = self.received;
        }
    }
}
