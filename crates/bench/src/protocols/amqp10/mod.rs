//! AMQP 1.0, with one session on each connection, and RabbitMQ's addresses and management links.

mod connection;
mod frames;
mod management;
mod publisher;
mod subscriber;

use anyhow::Result;

pub use self::publisher::data_section_prefix;
use super::{Admin, Driver, Publisher, Subscriber};
use crate::message::Envelope;
use crate::plan::Plan;
use crate::routes::Routes;
use crate::session::Session;

type Connection = crate::client::Connection<frames::Amqp10Decoder>;

const FRAME_MAX: u32 = 128 << 10;

pub struct Amqp10;

impl Driver for Amqp10 {
    fn envelopes(&self, _: &Session, plan: &Plan, routes: &Routes) -> Result<Vec<Envelope>> {
        Ok(vec![publisher::envelope(plan); routes.cycle.len()])
    }

    fn admin(&self, session: &Session) -> Result<Box<dyn Admin>> {
        Ok(Box::new(management::Management::connect(session)?))
    }

    fn publisher(&self, session: &Session, plan: &Plan, index: u32) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(publisher::Amqp10Publisher::connect(session, plan, index)?))
    }

    fn subscriber(
        &self,
        session: &Session,
        plan: &Plan,
        index: usize,
        has_backlog: bool,
    ) -> Result<Box<dyn Subscriber>> {
        Ok(Box::new(subscriber::Amqp10Subscriber::connect(session, plan, index, has_backlog)?))
    }
}

/// A run's names need no percent-encoding.
fn address(session: &Session, queue: usize) -> String {
    format!("/queues/{}", session.queue(queue))
}
