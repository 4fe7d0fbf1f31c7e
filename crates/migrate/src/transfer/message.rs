//! A message as RabbitMQ has delivered it, without what RabbitMQ added for that delivery.

use std::ops::Range;

use leveret_client::Delivery;
use leveret_convert::amqp10::Sections;
use leveret_model::{
    DeliveryTag, EntryContent, Envelope, FILTER_VALUE, MigratedMessage, Properties, STREAM_OFFSET, TableBuf,
    text,
};
use ring::digest::{Context, SHA256};

use super::position::Fingerprint;
use crate::rabbitmq::stream_protocol::Chunk;

const DELIVERY_COUNT: &str = "x-delivery-count";

pub(super) struct Taken {
    pub tag: DeliveryTag,
    pub message: MigratedMessage,
    /// Only in a stream.
    pub offset: u64,
    /// Only through the stream protocol.
    written_at_ms: u64,
    /// It may have been copied before.
    pub is_doubtful: bool,
}

/// The properties without this header, and its value.
fn without(header: &str, properties: &[u8]) -> (Vec<u8>, Option<u64>) {
    let parsed = Properties::trusted(properties);
    let Some(value) = parsed.headers.and_then(|headers| headers.get(header)) else {
        return (properties.into(), None);
    };
    let others =
        parsed.headers.into_iter().flat_map(|it| it.entries()).filter(|it| it.name != header.as_bytes());
    let others: TableBuf = others.collect();
    let headers = Some(others.as_table()).filter(|headers| !headers.is_empty());
    (Properties { headers, ..parsed }.encode(), value.as_integer().and_then(|it| it.try_into().ok()))
}

impl Taken {
    fn new(delivery: &Delivery, properties: impl FnOnce(&[u8]) -> Vec<u8>) -> Self {
        let envelope @ Envelope { exchange, routing_key, body, .. } = delivery.message.envelope();
        let message = MigratedMessage {
            exchange: exchange.into(),
            routing_key: routing_key.into(),
            properties: properties(envelope.properties),
            body: body.into(),
            redelivered: delivery.redelivered,
            ..MigratedMessage::default()
        };
        Self { tag: delivery.tag, message, offset: 0, written_at_ms: 0, is_doubtful: false }
    }

    pub fn of_classic_queue(delivery: &Delivery) -> Self {
        Self::new(delivery, <[u8]>::to_vec)
    }

    /// `interruptions` of its deliveries may have been to a migration, and so were no failures.
    pub fn of_quorum_queue(delivery: &Delivery, interruptions: u32) -> Self {
        let (properties, count) = without(DELIVERY_COUNT, delivery.message.envelope().properties);
        let mut taken = Self::new(delivery, |_| properties);
        // On a first delivery, the header is one that a publisher has copied from an earlier message.
        let count = count.filter(|_| delivery.redelivered).map_or(0, |it| it.try_into().unwrap_or(u32::MAX));
        taken.message.delivery_count = count.saturating_sub(interruptions);
        taken
    }

    /// `None` if it lacks its offset.
    pub fn of_stream(delivery: &Delivery) -> Option<Self> {
        let (properties, offset) = without(STREAM_OFFSET, delivery.message.envelope().properties);
        Some(Self { offset: offset?, ..Self::new(delivery, |_| properties) })
    }

    /// Each of its entries as it is. `None` if it is malformed.
    pub fn of_chunk(stream: &str, chunk: &Chunk) -> Option<Vec<Self>> {
        let (mut entries, mut rest, mut offset) = (Vec::new(), &chunk.entries[..], chunk.first_offset);
        while !rest.is_empty() {
            let (before, content) = (rest, EntryContent::read(&mut rest)?);
            // RabbitMQ keeps only a hash of a filter value, unless that came as a header.
            let filter_value = match content {
                EntryContent::Amqp10(message) => Sections::leading(message)
                    .message_annotations
                    .get(FILTER_VALUE.as_bytes())
                    .and_then(|it| it.as_text()),
                _ => None,
            };
            let message = MigratedMessage {
                routing_key: stream.into(),
                body: before[..before.len() - rest.len()].into(),
                is_stream_entry: true,
                filter_value: filter_value.map(Into::into),
                ..MigratedMessage::default()
            };
            entries.push(Self {
                tag: DeliveryTag::default(),
                message,
                offset,
                written_at_ms: chunk.written_at_ms,
                is_doubtful: false,
            });
            offset = offset.checked_add(content.count().into()).filter(|_| content.has_sound_count())?;
        }
        Some(entries)
    }

    pub fn offsets(&self) -> Range<u64> {
        self.offset..self.offset + self.message.count()
    }

    pub fn bytes(&self) -> usize {
        let MigratedMessage { exchange, routing_key, properties, body, .. } = &self.message;
        exchange.len()
            + routing_key.len()
            + properties.len()
            + body.len()
            + self.message.filter_value.as_ref().map_or(0, |it| it.len())
    }

    pub fn has_priority(&self) -> bool {
        Properties::trusted(&self.message.properties).priority.is_some_and(|priority| priority > 0)
    }

    /// The same for each delivery of the message.
    pub fn digest(&self) -> u64 {
        let MigratedMessage { exchange, routing_key, properties, body, .. } = &self.message;
        let mut head = [&[exchange.len() as u8, routing_key.len() as u8][..], exchange, routing_key].concat();
        // RabbitMQ sorts the headers when it adds one of its own.
        let parsed = Properties::trusted(properties);
        if let Some(headers) = parsed.headers {
            let mut entries: Vec<_> = headers.entries().collect();
            entries.sort_by_key(|entry| entry.name);
            entries.dedup_by_key(|entry| entry.name);
            let sorted: TableBuf = entries.into_iter().collect();
            let headers = Some(sorted.as_table()).filter(|headers| !headers.is_empty());
            head.extend(Properties { headers, ..parsed }.encode());
        } else {
            head.extend_from_slice(properties);
        }
        let mut context = Context::new(&SHA256);
        context.update(&head);
        context.update(body);
        u64::from_be_bytes(*context.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let (offset, written_at_ms) = (self.offset, self.written_at_ms);
        Fingerprint {
            offset,
            written_at_ms,
            digest: self.digest(),
            is_stream_entry: self.message.is_stream_entry,
        }
    }

    /// What lets an operator find it, without showing its content.
    pub fn describe(&self) -> String {
        let MigratedMessage { routing_key, properties, body, is_stream_entry, .. } = &self.message;
        if *is_stream_entry {
            return format!("offset {}", self.offset);
        }
        let Properties { message_id, correlation_id, .. } = Properties::trusted(properties);
        // Invalid bytes grow threefold as text, and Leveret keeps only short descriptions.
        let quoted = |bytes| text(bytes).replace(char::REPLACEMENT_CHARACTER, "?");
        match (message_id, correlation_id) {
            (Some(id), _) => format!("message_id '{}'", quoted(id)),
            (_, Some(id)) => format!("correlation_id '{}'", quoted(id)),
            _ => {
                let digest = ring::digest::digest(&SHA256, body);
                let hex: String = digest.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
                format!(
                    "routing key '{}', {} bytes, SHA-256 of the body {hex}",
                    quoted(routing_key),
                    body.len()
                )
            }
        }
    }
}
