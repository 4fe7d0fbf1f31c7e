//! The messages of a stream's slice in the terms of AMQP 0-9-1, whatever its entries hold. The engine has given out a
//! tag for each, so a message that cannot be converted is given as its raw bytes.

use std::fmt::Display;

use leveret_model::{Envelope, Properties, StreamDelivery, TableBuf, Value};

use crate::names::CONVERSION_ERROR;
use crate::open_batches::{OpenBatches, StreamMessage};
use crate::to_amqp091;

/// What writes a consumer's deliveries.
pub trait SliceConsumer {
    /// Says why the client cannot take a converted message with so many bytes of properties, if it cannot.
    fn refusal(&self, _properties_bytes: usize) -> Option<String> {
        None
    }

    /// Called once for each offset, in order. `properties` replaces the message's own. They may still have a publisher's
    /// `x-stream-offset` and its request for a receipt.
    fn deliver(&mut self, properties: &[u8], message: &Envelope<'_>);
}

#[inline]
pub fn deliver_slice(
    session: u16,
    delivery: &StreamDelivery,
    open: &mut OpenBatches,
    consumer: &mut impl SliceConsumer,
) {
    let mut out = Walk { consumer, chunk: delivery.slice.chunk.envelope() };
    open.read_slice(session, delivery, |_, message| match message {
        StreamMessage::Stored(message) => out.consumer.deliver(&message.properties_with_deaths(), &message),
        StreamMessage::Amqp10(message) => out.convert(message),
        StreamMessage::Unreadable { bytes, cause } => out.raw(bytes, cause),
    });
}

struct Walk<'a, C> {
    consumer: &'a mut C,
    chunk: Envelope<'a>,
}

impl<'a, C: SliceConsumer> Walk<'a, C> {
    #[inline]
    fn convert(&mut self, encoded: &[u8]) {
        let converted = match to_amqp091(encoded) {
            Ok(converted) => converted,
            Err(cause) => return self.raw(encoded, &format_args!("the message is not AMQP 1.0: {cause}")),
        };
        if let Some(cause) = self.consumer.refusal(converted.properties.len()) {
            return self.raw(encoded, &cause);
        }
        let message = Envelope {
            exchange: converted.exchange.unwrap_or(self.chunk.exchange),
            routing_key: converted.routing_key.unwrap_or(self.chunk.routing_key),
            ..self.with_body(&converted.body)
        };
        self.consumer.deliver(&converted.properties, &message);
    }

    #[cold]
    fn raw(&mut self, body: &[u8], cause: &dyn Display) {
        let headers = TableBuf::of([(CONVERSION_ERROR, Value::text(&cause.to_string()))]);
        let properties = Properties { headers: Some(headers.as_table()), ..Properties::default() };
        let message = self.with_body(body);
        self.consumer.deliver(&properties.encode(), &message);
    }

    /// The chunk's route with this body. The socket can share a large body only if it lies in the chunk.
    #[inline]
    fn with_body<'b>(&self, body: &'b [u8]) -> Envelope<'b>
    where
        'a: 'b,
    {
        let is_in_chunk = self.chunk.body.as_ptr_range().contains(&body.as_ptr());
        Envelope { body, body_owner: self.chunk.body_owner.filter(|_| is_in_chunk), ..self.chunk }
    }
}
