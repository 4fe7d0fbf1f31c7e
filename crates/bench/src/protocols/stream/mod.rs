//! RabbitMQ's stream protocol.

mod calls;
mod frames;
mod publisher;
mod subscriber;

use anyhow::{Result, ensure};

pub use self::calls::Start;
pub use self::frames::StreamEvent;
use super::{Admin, Driver, Publisher, Subscriber};
use crate::message::Envelope;
use crate::plan::Plan;
use crate::routes::Routes;
use crate::session::Session;

pub type Connection = crate::client::Connection<frames::StreamDecoder>;

/// The publishers and the subscriptions of a connection are numbered in one byte.
const MOST_STREAMS: usize = 256;

pub struct Stream;

impl Driver for Stream {
    fn check(&self, plan: &Plan) -> Result<()> {
        ensure!(plan.has_streams(), "the stream protocol has only streams: leave out --queue-type");
        ensure!(
            plan.queues <= MOST_STREAMS,
            "--queues can be at most {MOST_STREAMS} with the stream protocol"
        );
        Ok(())
    }

    fn envelopes(&self, _: &Session, plan: &Plan, routes: &Routes) -> Result<Vec<Envelope>> {
        Ok(vec![publisher::envelope(plan.size); routes.cycle.len()])
    }

    fn admin(&self, session: &Session) -> Result<Box<dyn Admin>> {
        Ok(Box::new(Connection::open(session)?))
    }

    fn publisher(&self, session: &Session, plan: &Plan, index: u32) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(publisher::StreamPublisher::connect(session, plan, index)?))
    }

    fn subscriber(
        &self,
        session: &Session,
        plan: &Plan,
        index: usize,
        has_backlog: bool,
    ) -> Result<Box<dyn Subscriber>> {
        Ok(Box::new(subscriber::StreamSubscriber::connect(session, plan, index, has_backlog)?))
    }
}

impl Admin for Connection {
    fn create(&mut self, session: &Session, plan: &Plan, queue: usize) -> Result<()> {
        self.remove(session, plan, queue)?;
        self.create_stream(&session.queue(queue), &plan.queue_arguments)
    }

    fn remove(&mut self, session: &Session, _: &Plan, queue: usize) -> Result<u64> {
        self.delete_stream(&session.queue(queue)).map(|()| 0)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.close()
    }
}
