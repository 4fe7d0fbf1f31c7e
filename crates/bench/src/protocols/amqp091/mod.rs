//! AMQP 0-9-1, with one channel on each connection.

mod admin;
mod calls;
mod connection;
mod decoder;
mod publisher;
mod subscriber;

use anyhow::Result;

pub use self::decoder::{Delivery, Event};
use super::{Admin, Driver, Publisher, Subscriber};
use crate::message::Envelope;
use crate::plan::Plan;
use crate::routes::Routes;
use crate::session::Session;

pub type Connection = crate::client::Connection<decoder::Amqp091Decoder>;

const CHANNEL: u16 = 1;
const FRAME_MAX: u32 = 128 << 10;

pub struct Amqp091;

impl Driver for Amqp091 {
    fn envelopes(&self, session: &Session, plan: &Plan, routes: &Routes) -> Result<Vec<Envelope>> {
        publisher::envelopes(session, plan, routes)
    }

    fn admin(&self, session: &Session) -> Result<Box<dyn Admin>> {
        Ok(Box::new(Connection::open(session)?))
    }

    fn publisher(&self, session: &Session, plan: &Plan, index: u32) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(publisher::Amqp091Publisher::connect(session, plan, index)?))
    }

    fn subscriber(
        &self,
        session: &Session,
        plan: &Plan,
        index: usize,
        has_backlog: bool,
    ) -> Result<Box<dyn Subscriber>> {
        Ok(Box::new(subscriber::Amqp091Subscriber::connect(session, plan, index, has_backlog)?))
    }
}
