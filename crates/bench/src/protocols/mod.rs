//! The seam between a run and its protocol.
//!
//! A run decides what is sent and when, and checks what comes back. A protocol turns that into bytes. Every call
//! across the seam handles a whole write or a whole read, so the work for each message is inlined on one side of it.

pub mod amqp091;
mod amqp10;
pub mod mqtt;
mod stomp;
pub mod stream;

use std::fmt;
use std::ops::Range;

use anyhow::Result;

use crate::checker::{Confirmations, Deliveries};
use crate::client::Transport;
use crate::message::{Envelope, Messages};
use crate::plan::Plan;
use crate::routes::Routes;
use crate::session::Session;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Amqp091,
    Amqp10,
    Mqtt,
    Stomp,
    Stream,
}

impl Protocol {
    pub const ALL: [Self; 5] = [Self::Amqp091, Self::Amqp10, Self::Mqtt, Self::Stomp, Self::Stream];

    pub fn driver(self) -> &'static dyn Driver {
        match self {
            Self::Amqp091 => &amqp091::Amqp091,
            Self::Amqp10 => &amqp10::Amqp10,
            Self::Mqtt => &mqtt::Mqtt,
            Self::Stomp => &stomp::Stomp,
            Self::Stream => &stream::Stream,
        }
    }

    /// Without TLS, and with it.
    pub fn schemes(self) -> [&'static str; 2] {
        match self {
            Self::Amqp091 => ["amqp", "amqps"],
            Self::Amqp10 => ["amqp10", "amqp10+tls"],
            Self::Mqtt => ["mqtt", "mqtts"],
            Self::Stomp => ["stomp", "stomp+tls"],
            Self::Stream => ["stream", "stream+tls"],
        }
    }

    /// Without TLS, and with it.
    pub fn default_ports(self) -> [u16; 2] {
        match self {
            Self::Amqp091 | Self::Amqp10 => [5672, 5671],
            Self::Mqtt => [1883, 8883],
            Self::Stomp => [61613, 61614],
            Self::Stream => [5552, 5551],
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Amqp091 => "AMQP 0-9-1",
            Self::Amqp10 => "AMQP 1.0",
            Self::Mqtt => "MQTT",
            Self::Stomp => "STOMP",
            Self::Stream => "the stream protocol",
        })
    }
}

/// Makes the connections of one protocol.
pub trait Driver {
    /// Refuses a plan that the protocol cannot carry out as it is written.
    fn check(&self, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    /// What precedes the body of a message, for each of the routes.
    fn envelopes(&self, session: &Session, plan: &Plan, routes: &Routes) -> Result<Vec<Envelope>>;

    fn admin(&self, session: &Session) -> Result<Box<dyn Admin>>;

    fn publisher(&self, session: &Session, plan: &Plan, index: u32) -> Result<Box<dyn Publisher>>;

    /// With `has_backlog`, the subscriptions go out with the first flush, once the clock runs. Otherwise they are in
    /// place before anything is sent.
    fn subscriber(
        &self,
        session: &Session,
        plan: &Plan,
        index: usize,
        has_backlog: bool,
    ) -> Result<Box<dyn Subscriber>>;
}

/// Makes and removes a run's queues, by their index.
pub trait Admin {
    /// Leaves the queue empty, whatever an earlier run with the same id has left.
    fn create(&mut self, session: &Session, plan: &Plan, queue: usize) -> Result<()>;

    /// It need not exist. Returns how many messages went with it, as far as the protocol tells.
    fn remove(&mut self, session: &Session, plan: &Plan, queue: usize) -> Result<u64>;

    /// `None` if the protocol does not tell.
    fn length(&mut self, _session: &Session, _queue: usize) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Whatever else the plan needs, once its queues exist.
    fn create_routes(&mut self, _session: &Session, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    fn remove_routes(&mut self, _session: &Session, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()>;
}

/// The wire side of a producer. Its caller fills and flushes the transport.
pub trait Publisher {
    fn transport(&mut self) -> &mut Transport;

    /// Writes the messages with these numbers, as far as the broker's credit goes. Returns the next number to write.
    fn write(&mut self, messages: &Messages, numbers: Range<u64>) -> Result<u64>;

    /// Handles all that has been read.
    fn read(&mut self, confirmations: &mut Confirmations<'_>) -> Result<()>;

    /// Why the broker has stopped reading from it, if it has said so.
    fn blocked(&self) -> Option<&str> {
        None
    }

    fn finish(self: Box<Self>) -> Result<()>;
}

/// The wire side of a consumer. Its caller fills and flushes the transport.
pub trait Subscriber {
    fn transport(&mut self) -> &mut Transport;

    /// Handles all that has been read, and writes the acks and the credit that are due.
    fn read(&mut self, deliveries: &mut Deliveries<'_>) -> Result<()>;

    /// Acks the deliveries of a batch that is not full.
    fn ack_rest(&mut self) {}

    /// Fails if anything more arrives first, such as a duplicate of the last message.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// `None` if there is another byte among the digits, or the number is too large.
#[inline]
fn parse_number(digits: &[u8], radix: u32) -> Option<u64> {
    digits.iter().try_fold(0_u64, |number, &digit| {
        number.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}

/// The last number below `sent` that leaves `remainder` when divided by `period`, for ids that wrap around.
#[inline]
fn unwrap_number(remainder: u64, period: u64, sent: u64) -> u64 {
    sent.checked_sub(remainder + 1).map_or(remainder, |behind| sent - 1 - behind % period)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapped_id_stands_for_the_last_message_that_had_it() {
        assert_eq!([0, 3, 4, 9].map(|id| unwrap_number(id, 10, 24)), [20, 23, 14, 19]);
        // A message that was never sent must stay one.
        assert_eq!(unwrap_number(7, 10, 5), 7);
    }
}
