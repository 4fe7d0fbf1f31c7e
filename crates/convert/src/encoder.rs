//! From the engine's deliveries to what a client of AMQP 1.0 receives.

use std::fmt::Display;

use leveret_model::{
    Delivery, Envelope, Name, Properties, StreamDelivery, StreamRecipient, TableBuf, Value as Field,
};

use crate::amqp10::{Section, Sections, Value, Writer};
use crate::annotations::{Header, Occasion, Published, write_annotations};
use crate::names::{CONVERSION_ERROR, DEATHS_ANNOTATION, EXCHANGE, ROUTING_KEY};
use crate::open_batches::{OpenBatches, StreamMessage};
use crate::payload::{Payload, Pieces, Sink};
use crate::to_amqp10::write_message;

/// A consumer's tag alone names its open batch here. Should two sessions have the same, one only decompresses again.
const ANY_SESSION: u16 = 0;

/// Encodes one delivery after another, in the same buffers.
#[derive(Debug, Default)]
pub struct Amqp10Encoder {
    pieces: Pieces,
    batches: OpenBatches,
}

impl Amqp10Encoder {
    #[inline]
    pub fn delivery<'a>(&'a mut self, delivery: &'a Delivery) -> Payload<'a> {
        let (message, annotations) = (delivery.message.envelope(), delivery.annotations.as_deref());
        let occasion = Occasion { redelivered: delivery.redelivered, annotations, stream_offset: None };
        let mut out = self.pieces.build(message.body_owner);
        write_message(&message, occasion, &mut out);
        out.finish()
    }

    /// Calls `each` once for every message of the slice, in order. One that cannot be read comes as its raw bytes.
    pub fn stream_delivery(&mut self, delivery: &StreamDelivery, mut each: impl FnMut(Payload<'_>)) {
        let redelivered = matches!(delivery.recipient, StreamRecipient::Consumer { redelivered: true, .. });
        let chunk = delivery.slice.chunk.envelope();
        self.batches.read_slice(ANY_SESSION, delivery, |offset, message| {
            let occasion = Occasion { redelivered, annotations: None, stream_offset: Some(offset) };
            let mut out = self.pieces.build(chunk.body_owner);
            match message {
                StreamMessage::Stored(message) => write_message(&message, occasion, &mut out),
                StreamMessage::Amqp10(bytes) => match Sections::parse(bytes) {
                    Ok(sections) => write_entry(&chunk, &sections, occasion, &mut out),
                    Err(cause) => {
                        let cause = format_args!("the message is not AMQP 1.0: {cause}");
                        write_raw(&chunk, bytes, &cause, occasion, &mut out);
                    }
                },
                StreamMessage::Unreadable { bytes, cause } => {
                    write_raw(&chunk, bytes, cause, occasion, &mut out)
                }
            }
            each(out.finish());
        });
    }

    /// The memory that [`Self::release_buffers`] would free.
    pub fn capacity(&self) -> usize {
        self.pieces.capacity()
    }

    /// It keeps the compressed batches that consumers are in the middle of.
    pub fn release_buffers(&mut self) {
        self.pieces = Pieces::default();
    }

    /// For a consumer of a stream that has ended.
    pub fn forget_consumer(&mut self, tag: &Name) {
        self.batches.forget_consumer(ANY_SESSION, tag);
    }
}

/// A message from the stream protocol. The route in its annotations, if it has one, counts before its chunk's.
fn write_entry(chunk: &Envelope<'_>, sections: &Sections<'_>, occasion: Occasion<'_>, out: &mut impl Sink) {
    let (annotations, [durable, priority, ttl]) = (sections.message_annotations, sections.header.fields());
    let given = |name| annotations.get(name).and_then(Value::as_text);
    let route = Envelope {
        exchange: given(EXCHANGE).unwrap_or(chunk.exchange),
        routing_key: given(ROUTING_KEY).unwrap_or(chunk.routing_key),
        ..Envelope::default()
    };
    let (header, writer) =
        (Header { durable: durable == Value::Bool(true), priority, ttl }, &mut Writer::new(out.bytes()));
    header.write(occasion, annotations.get(DEATHS_ANNOTATION).is_some(), writer);
    write_annotations(&route, Published::Native(annotations, None), occasion, writer);
    out.bytes().extend_from_slice(sections.encoded(Section::Properties));
    out.bytes().extend_from_slice(sections.encoded(Section::ApplicationProperties));
    out.body(sections.body_and_footer);
}

#[cold]
fn write_raw(
    chunk: &Envelope<'_>,
    body: &[u8],
    cause: &dyn Display,
    occasion: Occasion<'_>,
    out: &mut impl Sink,
) {
    let headers = TableBuf::of([(CONVERSION_ERROR, Field::text(&cause.to_string()))]);
    let properties = &Properties { headers: Some(headers.as_table()), ..Properties::default() }.encode();
    write_message(&Envelope { properties, body, ..*chunk }, occasion, out);
}
