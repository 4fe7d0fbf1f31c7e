//! One consuming connection of the stream protocol, which reads each of its streams from the first offset.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::latency::Latency;
use crate::checker::{Checker, Fault};
use crate::client::{Connection, Start, StreamEvent};
use crate::plan::Plan;
use crate::session::Session;

struct Subscription {
    /// As the checker counts them.
    number: usize,
    next_offset: u64,
    /// The chunks in the current read.
    used_credit: u16,
}

pub struct StreamConsumer {
    pub connection: Connection,
    /// By their id on this connection.
    subscriptions: Vec<Subscription>,
    credit: u16,
}

impl StreamConsumer {
    pub fn connect(session: &Session, plan: &Plan, index: usize, has_backlog: bool) -> Result<Self> {
        let (mut connection, mut subscriptions) = (Connection::open(session)?, Vec::new());
        for (id, number) in (0..=u8::MAX).zip((index..plan.subscriptions()).step_by(plan.consumers)) {
            connection.subscribe(id, &session.queue(number % plan.queues), Start::First, plan.credit);
            if !has_backlog {
                connection.await_subscription()?;
            }
            subscriptions.push(Subscription { number, next_offset: 0, used_credit: 0 });
        }
        connection.stop_blocking()?;
        Ok(Self { connection, subscriptions, credit: plan.credit })
    }

    /// Gives back the credit of each chunk that it has checked.
    pub fn read_deliveries(
        &mut self,
        checker: &mut Checker,
        latency: &mut Latency,
        start: Instant,
    ) -> Result<()> {
        self.connection.fill()?;
        let now = start.elapsed();
        while let Some(event) = self.connection.inbox.next_stream_event()? {
            let chunk = match event {
                StreamEvent::Chunk(chunk) => chunk,
                StreamEvent::Response { code, .. } => {
                    code.check()?;
                    continue;
                }
                other => return Err(other.unexpected()),
            };
            let Some(subscription) = self.subscriptions.get_mut(usize::from(chunk.subscription)) else {
                return Err(Fault("a chunk has an unknown subscription".into()).into());
            };
            ensure!(
                subscription.used_credit < self.credit,
                Fault("more chunks arrived than the credit allows".into())
            );
            let (due, offset) = (subscription.next_offset, chunk.first_offset);
            ensure!(
                offset >= due,
                Fault(format!("duplicated: a chunk has the offset {offset}, and {due} was due"))
            );
            subscription.used_credit += 1;
            subscription.next_offset = offset + u64::from(chunk.messages);
            for body in chunk.bodies() {
                latency.record(checker.check(subscription.number, body?)?.number, now);
            }
        }
        for (id, subscription) in (0..=u8::MAX).zip(&mut self.subscriptions) {
            if subscription.used_credit > 0 {
                self.connection.grant_credit(id, std::mem::take(&mut subscription.used_credit));
            }
        }
        self.connection.flush()
    }
}
