//! STOMP 1.2, with RabbitMQ's destinations.

mod connection;
mod frames;
mod publisher;
mod subscriber;

use anyhow::{Context, Result};

use self::frames::Frame;
use super::{Admin, Driver, Publisher, Subscriber};
use crate::message::Envelope;
use crate::plan::Plan;
use crate::routes::Routes;
use crate::session::Session;

type Connection = crate::client::Connection<frames::StompDecoder>;

pub struct Stomp;

impl Driver for Stomp {
    fn envelopes(&self, session: &Session, plan: &Plan, _: &Routes) -> Result<Vec<Envelope>> {
        Ok((0..plan.queues).map(|queue| publisher::envelope(session, plan, queue)).collect())
    }

    fn admin(&self, session: &Session) -> Result<Box<dyn Admin>> {
        Ok(Box::new(Connection::open(session)?))
    }

    fn publisher(&self, session: &Session, _: &Plan, index: u32) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(publisher::StompPublisher::connect(session, index)?))
    }

    fn subscriber(
        &self,
        session: &Session,
        plan: &Plan,
        index: usize,
        has_backlog: bool,
    ) -> Result<Box<dyn Subscriber>> {
        Ok(Box::new(subscriber::StompSubscriber::connect(session, plan, index, has_backlog)?))
    }
}

/// Reaches a queue that exists through the default exchange, as the other protocols do.
fn destination(session: &Session, queue: usize) -> String {
    format!("/amq/queue/{}", session.queue(queue))
}

/// STOMP can delete a queue only if it is that of a durable subscription to a topic, so each queue is declared as one.
/// Nothing is sent to the topic.
impl Admin for Connection {
    fn create(&mut self, session: &Session, plan: &Plan, queue: usize) -> Result<()> {
        let name = session.queue(queue);
        self.remove(session, plan, queue)
            .and_then(|_| self.subscribe_durably(&name, plan))
            .and_then(|()| self.call("UNSUBSCRIBE", &[("id", &name)]))
            .with_context(|| format!("cannot declare the queue {name}"))
    }

    /// The subscription takes one message at most, so that is the most that it can tell of.
    fn remove(&mut self, session: &Session, plan: &Plan, queue: usize) -> Result<u64> {
        let (name, mut left) = (session.queue(queue), 0);
        let mut count_messages = |connection: &mut Self| {
            connection.wait_until(|frame| match frame {
                Frame::Message { .. } => {
                    left += 1;
                    Ok(None)
                }
                Frame::Receipt(_) => Ok(Some(())),
                Frame::Connected => Err(frame.unexpected()),
            })
        };
        self.request_durable_subscription(&name, plan);
        count_messages(self)?;
        self.request("UNSUBSCRIBE", &durable_subscription(&name));
        count_messages(self)?;
        Ok(left)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.close()
    }
}

impl Connection {
    fn subscribe_durably(&mut self, name: &str, plan: &Plan) -> Result<()> {
        self.request_durable_subscription(name, plan);
        self.await_receipt()
    }

    fn request_durable_subscription(&mut self, name: &str, plan: &Plan) {
        let topic = format!("/topic/{name}");
        let mut headers = vec![("destination", &topic[..]), ("ack", "client"), ("prefetch-count", "1")];
        headers.extend(durable_subscription(name).into_iter().chain(plan.queue_arguments.pairs()));
        self.request("SUBSCRIBE", &headers);
    }
}

fn durable_subscription(name: &str) -> [(&str, &str); 4] {
    [("id", name), ("x-queue-name", name), ("durable", "true"), ("auto-delete", "false")]
}
