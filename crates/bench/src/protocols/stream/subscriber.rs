//! One consuming connection of the stream protocol, which reads each of its streams from the first offset.

use anyhow::{Result, ensure};

use super::{Connection, Start, StreamEvent};
use crate::checker::{Deliveries, Fault};
use crate::client::Transport;
use crate::plan::Plan;
use crate::protocols::Subscriber;
use crate::session::Session;

struct Subscription {
    /// As the checker counts them.
    number: usize,
    next_offset: u64,
    /// The chunks in the current read.
    used_credit: u16,
}

pub struct StreamSubscriber {
    connection: Connection,
    /// By their id on this connection.
    subscriptions: Vec<Subscription>,
    credit: u16,
}

impl StreamSubscriber {
    pub fn connect(session: &Session, plan: &Plan, index: usize, has_backlog: bool) -> Result<Self> {
        let (mut connection, mut subscriptions) = (Connection::open(session)?, Vec::new());
        for (id, (number, stream)) in (0..=u8::MAX).zip(plan.subscriptions_of(index)) {
            connection.subscribe(id, &session.queue(stream), Start::First, plan.credit);
            if !has_backlog {
                connection.await_subscription()?;
            }
            subscriptions.push(Subscription { number, next_offset: 0, used_credit: 0 });
        }
        Ok(Self { connection, subscriptions, credit: plan.credit })
    }
}

impl Subscriber for StreamSubscriber {
    fn transport(&mut self) -> &mut Transport {
        &mut self.connection.transport
    }

    /// Gives back the credit of each chunk that it has checked.
    fn read(&mut self, deliveries: &mut Deliveries<'_>) -> Result<()> {
        while let Some(event) = self.connection.next_event()? {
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
                deliveries.accept(subscription.number, body?)?;
            }
        }
        for (id, subscription) in (0..=u8::MAX).zip(&mut self.subscriptions) {
            if subscription.used_credit > 0 {
                self.connection.grant_credit(id, std::mem::take(&mut subscription.used_credit));
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}
