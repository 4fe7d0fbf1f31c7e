//! Moves messages. One thread drives every connection, so the generator takes at most one core.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow};
use rustix::event::{PollFlags, poll};
use rustix::io::Errno;

use super::Source;
use super::producer::Producer;
use super::receipts::Receipts;
use crate::checker::{Checker, Deliveries};
use crate::latency::{Latency, Schedule};
use crate::message::Messages;
use crate::plan::Plan;
use crate::protocols::Subscriber;
use crate::report::Report;
use crate::session::Session;

const LONGEST_WAIT: Duration = Duration::from_millis(10);
/// RabbitMQ's quorum queues keep the last messages of a channel that closes right after its acks.
const QUORUM_ACK_DELAY: Duration = Duration::from_millis(300);

/// All counted in deliveries. A stage that is not in use holds nothing up.
#[derive(Clone, Copy, PartialEq)]
pub struct Totals {
    pub sent: u64,
    pub confirmed: u64,
    pub delivered: u64,
    pub receipted: u64,
}

pub struct Engine<'a> {
    pub start: Instant,
    plan: &'a Plan,
    schedule: Option<Schedule>,
    messages: Messages,
    checker: Checker,
    producers: Vec<Producer>,
    consumers: Vec<Box<dyn Subscriber>>,
    receipts: Option<Receipts>,
    send_latency: Latency,
    confirm_latency: Latency,
    deliver_latency: Latency,
}

impl<'a> Engine<'a> {
    pub fn connect(session: &Session, plan: &'a Plan, source: Source, warmup: Duration) -> Result<Self> {
        let (messages, mut checker) = (Messages::new(session, plan)?, Checker::new(plan)?);
        let (mut producers, mut consumers) = (Vec::new(), Vec::new());
        for index in 0..plan.producers {
            session.advance("connecting producers", index as u64)?;
            match source {
                Source::Producers => producers.push(Producer::connect(session, plan, index)?),
                Source::Backlog => checker.tallies[index].sent = plan.count.unwrap_or(0),
            }
        }
        for index in 0..plan.consumers {
            session.advance("connecting consumers", index as u64)?;
            let mut consumer =
                plan.protocol.driver().subscriber(session, plan, index, source == Source::Backlog)?;
            consumer.transport().stop_blocking()?;
            consumers.push(consumer);
        }
        let schedule = plan.rate.filter(|_| source == Source::Producers).map(|rate| Schedule { rate });
        Ok(Self {
            plan,
            schedule,
            messages,
            checker,
            producers,
            consumers,
            receipts: (plan.receipts && plan.consumers > 0)
                .then(|| Receipts::connect(session, plan))
                .transpose()?,
            send_latency: Latency::new(schedule, warmup),
            confirm_latency: Latency::new(schedule, warmup),
            deliver_latency: Latency::new(schedule, warmup),
            start: Instant::now(),
        })
    }

    pub fn totals(&self) -> Totals {
        let (tallies, copies) = (&self.checker.tallies, self.plan.copies() as u64);
        let sent = tallies.iter().map(|tally| tally.sent).sum::<u64>() * copies;
        let unconfirmed: u64 = self.producers.iter().map(|producer| producer.unconfirmed.count()).sum();
        let delivered = tallies.iter().map(|tally| tally.delivered).sum();
        Totals {
            sent,
            confirmed: sent - unconfirmed * copies,
            delivered: if self.consumers.is_empty() { sent } else { delivered },
            receipted: self.receipts.as_ref().map_or(sent, |receipts| receipts.received),
        }
    }

    pub fn has_sent(&self, limit: u64) -> bool {
        self.producers.iter().all(|producer| producer.sent >= limit && !producer.is_writing)
    }

    pub fn is_writing(&self) -> bool {
        !self.has_sent(0)
    }

    /// Does all that can be done, waiting a little at most. Each producer may send `limit` in all.
    pub fn step(&mut self, limit: u64) -> Result<()> {
        let now = self.start.elapsed();
        let due = self.schedule.map_or(limit, |schedule| schedule.count_due_by(now));
        let mut timeout = LONGEST_WAIT;
        for (producer, tally) in self.producers.iter_mut().zip(&mut self.checker.tallies) {
            let mut limit = limit.min(due);
            if !self.consumers.is_empty() {
                limit = limit.min(tally.delivered / self.plan.copies() as u64 + self.plan.in_flight);
            }
            if producer.send(&self.messages, limit)? {
                timeout = Duration::ZERO;
            }
            if self.schedule.is_some() {
                (tally.sent..producer.sent).for_each(|number| self.send_latency.record(number, now));
            }
            tally.sent = producer.sent;
        }
        if let Some(schedule) = self.schedule {
            timeout = timeout.min(schedule.due(due).saturating_sub(self.start.elapsed()));
        }
        for (index, events) in self.wait(timeout)? {
            if index == self.producers.len() + self.consumers.len() {
                let delivered = self.totals().delivered;
                self.receipts.iter_mut().try_for_each(|receipts| receipts.read(delivered))?;
            } else if let Some(consumer) = index.checked_sub(self.producers.len()) {
                self.read_deliveries(consumer)?;
            } else if events != PollFlags::OUT {
                self.producers[index].read_confirms(&mut self.confirm_latency, self.start)?;
            }
        }
        Ok(())
    }

    fn read_deliveries(&mut self, index: usize) -> Result<()> {
        let (consumer, checker) = (&mut self.consumers[index], &mut self.checker);
        consumer.transport().fill()?;
        consumer.read(&mut Deliveries {
            checker,
            latency: &mut self.deliver_latency,
            now: self.start.elapsed(),
        })?;
        consumer.transport().flush()
    }

    /// The connections that are ready, numbered in this order: producers, consumers, receipts.
    fn wait(&mut self, timeout: Duration) -> Result<Vec<(usize, PollFlags)>> {
        let producers = self.producers.iter_mut().map(|producer| producer.publisher.transport().interest());
        let consumers = self.consumers.iter_mut().map(|consumer| consumer.transport().interest());
        let receipts = self.receipts.iter().map(|receipts| receipts.connection.transport.interest());
        let mut sockets: Vec<_> = producers.chain(consumers).chain(receipts).collect();
        match poll(&mut sockets, Some(&timeout.try_into()?)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error).context("cannot wait for the sockets"),
        }
        Ok(sockets
            .iter()
            .map(|socket| socket.revents())
            .enumerate()
            .filter(|(_, events)| !events.is_empty())
            .collect())
    }

    /// Says why nothing has moved for `stall_timeout`.
    pub fn explain_stall(&self, stall_timeout: Duration) -> Error {
        if let Some(reason) = self.producers.iter().find_map(|producer| producer.publisher.blocked()) {
            return anyhow!("the broker blocks publishers: {reason}");
        }
        let Totals { sent, confirmed, delivered, receipted } = self.totals();
        let stall = format!("nothing moved for {stall_timeout:?}");
        match self.checker.check_complete() {
            Err(loss) if confirmed == sent && delivered < sent && !self.is_writing() => {
                Error::new(loss).context(stall)
            }
            _ if confirmed.min(delivered) == sent && receipted < sent => {
                anyhow!("{stall}, with {} receipts missing", sent - receipted)
            }
            _ => {
                anyhow!("{stall}, with {} unconfirmed and {} undelivered", sent - confirmed, sent - delivered)
            }
        }
    }

    /// Ends a replay before its stream's end. The connections are dropped, since messages are on their way.
    pub fn abandon(self) -> Result<()> {
        Ok(self.checker.check_no_gaps()?)
    }

    /// Closes every connection, and adds the latencies and the verdict to `report`.
    pub fn finish(mut self, report: Report) -> Result<Report> {
        let report = self.deliver_latency.add_to(report, "deliver", "delivered");
        let report = self.confirm_latency.add_to(report, "confirm", "confirmed");
        let mut report = self.send_latency.add_to(report, "client_lag", "sent");
        if !self.consumers.is_empty() {
            report = report.with_verified(self.totals().delivered);
            for consumer in &mut self.consumers {
                consumer.ack_rest();
                consumer.transport().flush()?;
            }
            // A broker may make quorum queues by default.
            if !matches!(self.plan.queue_arguments.get("x-queue-type"), Some("classic" | "stream")) {
                thread::sleep(QUORUM_ACK_DELAY);
            }
        }
        // Closing also finds a duplicate that trails the last message.
        self.consumers.into_iter().try_for_each(Subscriber::finish)?;
        self.receipts.into_iter().try_for_each(|receipts| receipts.connection.close())?;
        self.producers.into_iter().try_for_each(|producer| producer.publisher.finish())?;
        Ok(report)
    }
}
