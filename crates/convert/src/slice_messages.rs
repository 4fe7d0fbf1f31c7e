//! The messages of a stream's slice in the terms of AMQP 0-9-1, whatever its entries hold. The engine has given out a
//! tag for each, so a message that cannot be converted is given as its raw bytes.

use std::borrow::Cow;
use std::fmt::Display;

use leveret_model::{EntryContent, Envelope, Properties, StreamDelivery, StreamRecipient, TableBuf, Value};

use crate::open_batches::{BatchKey, OpenBatches};
use crate::{batch, to_amqp091};

/// The header that says why a message comes as raw bytes.
const CONVERSION_ERROR: &str = "x-conversion-error";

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
    let StreamDelivery { recipient, chunk_id, slice } = delivery;
    let StreamRecipient::Consumer { tag, .. } = recipient else { return };
    let chunk = slice.chunk.envelope();
    let end_offset = slice.first_offset + u64::from(slice.count);
    let mut out = Walk { consumer, next_offset: slice.first_offset, end_offset, chunk };
    let mut skip = slice.skip as usize;
    for entry in slice.entries() {
        match entry.content {
            EntryContent::Amqp091 { properties, body } => {
                let message = Envelope { properties, body, ..chunk };
                out.deliver(&message.properties_with_deaths(), &message);
            }
            EntryContent::Amqp10(message) => out.convert(message),
            EntryContent::Batch { count: 0, .. } => {}
            EntryContent::Batch { compression, count, uncompressed_bytes, data } => {
                let skipped = std::mem::take(&mut skip);
                let key = BatchKey {
                    session,
                    consumer_tag: tag.clone(),
                    chunk: *chunk_id,
                    offset: out.next_offset,
                };
                let kept = if skipped > 0 { open.take(&key) } else { None };
                let unpacked =
                    kept.unwrap_or_else(|| batch::unpack(compression, count, uncompressed_bytes, data));
                let unsent = usize::from(count).saturating_sub(skipped);
                let wanted = unsent.min(out.remaining());
                match &unpacked {
                    Ok(bytes) => {
                        batch::messages(bytes).skip(skipped).take(wanted).for_each(|it| out.convert(it))
                    }
                    // Only the first has the bytes, or a megabyte could be sent 65,535 times.
                    Err(cause) => (skipped..skipped + wanted)
                        .for_each(|n| out.raw(if n == 0 { data } else { &[] }, cause)),
                }
                if wanted < unsent && compression != 0 {
                    open.keep(BatchKey { offset: out.next_offset, ..key }, unpacked.map(Cow::into_owned));
                }
            }
        }
    }
    while out.remaining() > 0 {
        out.raw(&[], &"the chunk has fewer entries than it states");
    }
}

struct Walk<'a, C> {
    consumer: &'a mut C,
    next_offset: u64,
    end_offset: u64,
    chunk: Envelope<'a>,
}

impl<'a, C: SliceConsumer> Walk<'a, C> {
    fn remaining(&self) -> usize {
        (self.end_offset - self.next_offset) as usize
    }

    #[inline]
    fn deliver(&mut self, properties: &[u8], message: &Envelope<'_>) {
        self.consumer.deliver(properties, message);
        self.next_offset += 1;
    }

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
        self.deliver(&converted.properties, &message);
    }

    #[cold]
    fn raw(&mut self, body: &[u8], cause: &dyn Display) {
        let headers = TableBuf::of([(CONVERSION_ERROR, Value::text(&cause.to_string()))]);
        let properties = Properties { headers: Some(headers.as_table()), ..Properties::default() };
        self.deliver(&properties.encode(), &self.with_body(body));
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
