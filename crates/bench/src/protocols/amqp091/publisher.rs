//! Publishes, and reads confirms. A message's delivery tag is its number plus one.

use std::ops::Range;

use anyhow::Result;
use leveret_amqp091::method::BasicPublish;
use leveret_amqp091::{Method, WriteMethod, frame};
use leveret_model::{Properties, TableBuf, Value};

use super::{CHANNEL, Connection, Event};
use crate::checker::Confirmations;
use crate::client::{Decoder, Transport};
use crate::message::{Envelope, ID_PLACEHOLDER, KEY_HEADER, KEY_PLACEHOLDER, Messages, STAMP_SIZE, Stamp};
use crate::plan::{Confirms, Plan, Routing};
use crate::protocols::Publisher;
use crate::routes::{Routes, Topics};
use crate::session::Session;

/// The method and the content header.
pub fn envelopes(session: &Session, plan: &Plan, routes: &Routes) -> Result<Vec<Envelope>> {
    // The random part keeps a broker that deduplicates from knowing the ids of an earlier run.
    let id = [format!("{:016x}", getrandom::u64()?).as_bytes(), ID_PLACEHOLDER].concat();
    let mut headers = TableBuf::default();
    if plan.keys.is_some() {
        headers.push(KEY_HEADER, Value::Text(KEY_PLACEHOLDER));
    }
    if plan.receipts {
        headers.push("x-receipt-to", Value::text(&session.receipt_queue()));
    }
    let envelopes = routes.cycle.iter().enumerate().map(|(index, route)| {
        let (exchange, routing_key) = match (plan.routing, route.queue) {
            (Routing::Topic, _) => (session.exchange(), Topics::new(plan).routing_key(index)),
            (_, Some(queue)) => ("", session.queue(queue)),
            (_, None) => (session.exchange(), String::new()),
        };
        let properties = Properties {
            headers: Some(headers.as_table()).filter(|headers| !headers.is_empty()),
            delivery_mode: Some(if plan.persistent { Properties::PERSISTENT } else { 1 }),
            priority: route.priority,
            message_id: plan.message_ids.then_some(&id),
            ..Properties::default()
        };
        let (exchange, routing_key, mut frames) = (exchange.as_bytes(), routing_key.as_bytes(), Vec::new());
        BasicPublish { exchange, routing_key, ..Default::default() }.write(&mut frames, CHANNEL);
        frame::write_content_header(&mut frames, CHANNEL, &properties.encode(), plan.size);
        Envelope::new(frames)
    });
    Ok(envelopes.collect())
}

impl Connection {
    /// Adds the message to what it will write next.
    #[inline]
    pub fn publish(&mut self, messages: &Messages, stamp: Stamp) {
        let out = &mut self.transport.out;
        messages.write_envelope(out, stamp);
        // All of a frame's overhead but the end marker comes before its payload.
        let body_at = out.len() + frame::OVERHEAD - 1;
        frame::write_body(out, CHANNEL, messages.bodies.noise(stamp), self.decoder.frame_max);
        out[body_at..][..STAMP_SIZE].copy_from_slice(&stamp.encode());
    }
}

pub struct Amqp091Publisher {
    connection: Connection,
    producer: u32,
}

impl Amqp091Publisher {
    pub fn connect(session: &Session, plan: &Plan, producer: u32) -> Result<Self> {
        let mut connection = Connection::open(session)?;
        if plan.confirms != Confirms::Off {
            connection.select_confirms()?;
        }
        Ok(Self { connection, producer })
    }
}

impl Publisher for Amqp091Publisher {
    fn transport(&mut self) -> &mut Transport {
        &mut self.connection.transport
    }

    fn write(&mut self, messages: &Messages, numbers: Range<u64>) -> Result<u64> {
        for number in numbers.clone() {
            self.connection.publish(messages, Stamp { producer: self.producer, number });
        }
        Ok(numbers.end)
    }

    fn read(&mut self, confirmations: &mut Confirmations<'_>) -> Result<()> {
        while let Some(event) = self.connection.next_event()? {
            let Event::Method(Method::BasicAck(ack)) = event else { return Err(event.unexpected()) };
            let number = ack.delivery_tag.wrapping_sub(1);
            if ack.multiple { confirmations.confirm_through(number) } else { confirmations.confirm(number) }?;
        }
        Ok(())
    }

    fn blocked(&self) -> Option<&str> {
        self.connection.decoder.blocked()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}
