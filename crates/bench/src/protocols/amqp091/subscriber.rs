//! One consuming connection, with a subscription to each of its queues.

use anyhow::{Result, ensure};
use leveret_amqp091::Method;
use leveret_amqp091::method::BasicAck;

use super::{Connection, Delivery, Event};
use crate::checker::{Deliveries, Fault, Unacked};
use crate::client::Transport;
use crate::plan::Plan;
use crate::protocols::Subscriber;
use crate::protocols::stream::Start;
use crate::session::Session;

pub struct Amqp091Subscriber {
    connection: Connection,
    unacked: Unacked,
    /// A queue that groups holds back each key until its ack, so a batch of acks might never fill. Nor
    /// would the last receipts come.
    acks_every_read: bool,
}

impl Amqp091Subscriber {
    pub fn connect(session: &Session, plan: &Plan, index: usize, has_backlog: bool) -> Result<Self> {
        let (mut connection, mut prefetch) = (Connection::open(session)?, 0);
        connection.set_prefetch(plan.prefetch)?;
        for (subscription, queue) in plan.subscriptions_of(index) {
            let queue = session.queue(queue);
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
        let acks_every_read = plan.group_by().is_some() || plan.receipts;
        Ok(Self { connection, unacked: Unacked::new(plan.acks, prefetch), acks_every_read })
    }
}

impl Subscriber for Amqp091Subscriber {
    fn transport(&mut self) -> &mut Transport {
        &mut self.connection.transport
    }

    fn read(&mut self, deliveries: &mut Deliveries<'_>) -> Result<()> {
        while let Some(event) = self.connection.next_event()? {
            let (Delivery { subscription, tag }, body) = match event {
                Event::Message(delivery, body) => (delivery, body),
                Event::Method(Method::BasicConsumeOk(_)) => continue,
                Event::Method(_) => return Err(event.unexpected()),
            };
            deliveries.accept(subscription, body)?;
            let (is_batch_full, received) = (self.unacked.add(), self.unacked.received());
            ensure!(tag == received, Fault(format!("delivery {received} has the tag {tag}")));
            if is_batch_full {
                self.ack_rest();
            }
        }
        if self.acks_every_read {
            self.ack_rest();
        }
        Ok(self.unacked.check_prefetch()?)
    }

    #[inline]
    fn ack_rest(&mut self) {
        if let count @ 1.. = self.unacked.take() {
            self.connection.send(&BasicAck { delivery_tag: self.unacked.received(), multiple: count > 1 });
        }
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}
