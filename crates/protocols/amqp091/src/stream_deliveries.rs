//! The frames for a slice of a stream: one `basic.deliver` for each of its messages, whatever its entries hold.
//! The engine has given out that many tags, so a message that cannot be converted is delivered as its raw bytes.

use std::borrow::Cow;
use std::fmt::Display;

use leveret_convert::{batch, to_amqp091};
use leveret_model::{
    EntryContent, Envelope, Properties, RECEIPT_TO, STREAM_OFFSET, StreamDelivery, StreamRecipient, Table,
    TableBuf, Value,
};

use crate::events::ChannelWriter;
use crate::frame;
use crate::method::BasicDeliver;
use crate::open_batches::{BatchKey, OpenBatches};

/// The header that says why a message comes as raw bytes.
const CONVERSION_ERROR: &str = "x-conversion-error";
/// The flags of the properties up to the headers, which are the third.
const CONTENT_TYPE_FLAG: u8 = 0x80;
const CONTENT_ENCODING_FLAG: u8 = 0x40;
const HEADERS_FLAG: u8 = 0x20;
/// The name's length, the name, the type's letter and the number.
const OFFSET_HEADER_BYTES: usize = 1 + STREAM_OFFSET.len() + 1 + size_of::<u64>();

pub(crate) fn deliver_slice(writer: ChannelWriter<'_>, delivery: &StreamDelivery, open: &mut OpenBatches) {
    let StreamDelivery { recipient, chunk_id, slice } = delivery;
    let StreamRecipient::Consumer { tag, first_tag, redelivered } = recipient else { return };
    let (chunk, channel) = (slice.chunk.envelope(), writer.channel);
    let mut out = SliceWriter {
        max_properties_bytes: writer.frame_max as usize - frame::CONTENT_HEADER_OVERHEAD,
        writer,
        consumer_tag: tag,
        next_tag: first_tag.0,
        redelivered: *redelivered,
        next_offset: slice.first_offset,
        end_offset: slice.first_offset + u64::from(slice.count),
        chunk,
        properties: Vec::new(),
    };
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
                    channel,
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

struct SliceWriter<'a> {
    writer: ChannelWriter<'a>,
    max_properties_bytes: usize,
    consumer_tag: &'a [u8],
    next_tag: u64,
    redelivered: bool,
    next_offset: u64,
    end_offset: u64,
    chunk: Envelope<'a>,
    /// A buffer for the properties of each delivery in turn.
    properties: Vec<u8>,
}

impl SliceWriter<'_> {
    fn remaining(&self) -> usize {
        (self.end_offset - self.next_offset) as usize
    }

    /// Like a queue's own headers, the offset is left out if the frame has no room for it.
    #[inline]
    fn deliver(&mut self, properties: &[u8], message: &Envelope<'_>) {
        let Self { consumer_tag, next_tag: delivery_tag, redelivered, .. } = *self;
        let Envelope { exchange, routing_key, .. } = *message;
        self.writer.method(BasicDeliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key });
        set_offset(properties, Some(self.next_offset), &mut self.properties);
        if self.properties.len() > self.max_properties_bytes {
            set_offset(properties, None, &mut self.properties);
        }
        self.writer.content(&self.properties, message);
        self.next_tag += 1;
        self.next_offset += 1;
    }

    #[inline]
    fn convert(&mut self, encoded: &[u8]) {
        let converted = match to_amqp091(encoded) {
            Ok(converted) => converted,
            Err(cause) => return self.raw(encoded, &format_args!("the message is not AMQP 1.0: {cause}")),
        };
        // A client would close its connection at this offset each time that it came to it.
        let (bytes, room) = (converted.properties.len(), self.max_properties_bytes);
        if bytes + size_of::<u32>() + OFFSET_HEADER_BYTES > room {
            let frame_max = self.writer.frame_max;
            return self
                .raw(encoded, &format_args!("{bytes} bytes of properties do not fit frame_max {frame_max}"));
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
}

impl<'a> SliceWriter<'a> {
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

/// Fills `out` with `properties`, in which the offset replaces the publisher's, and a request for a receipt is left
/// out. It copies all else as bytes.
#[inline]
fn set_offset(properties: &[u8], offset: Option<u64>, out: &mut Vec<u8>) {
    let (flags, before, headers, after) = split_at_headers(properties).unwrap_or_default();
    out.clear();
    out.extend_from_slice(&[flags[0] | HEADERS_FLAG, flags[1]]);
    out.extend_from_slice(before);
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    for header in Table::trusted(headers).entries() {
        if header.name != STREAM_OFFSET.as_bytes() && header.name != RECEIPT_TO.as_bytes() {
            out.extend_from_slice(header.as_bytes());
        }
    }
    if let Some(offset) = offset {
        out.push(STREAM_OFFSET.len() as u8);
        out.extend_from_slice(STREAM_OFFSET.as_bytes());
        out.push(b'l');
        out.extend_from_slice(&offset.to_be_bytes());
    }
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    out.extend_from_slice(after);
}

/// The flags, the properties before the headers, the headers' entries, and the properties after them.
type SplitProperties<'a> = ([u8; 2], &'a [u8], &'a [u8], &'a [u8]);

#[inline]
fn split_at_headers(properties: &[u8]) -> Option<SplitProperties<'_>> {
    let (&flags, values) = properties.split_first_chunk()?;
    let mut leading_bytes = 0;
    for flag in [CONTENT_TYPE_FLAG, CONTENT_ENCODING_FLAG] {
        if flags[0] & flag != 0 {
            leading_bytes += 1 + usize::from(*values.get(leading_bytes)?);
        }
    }
    let (before, rest) = values.split_at_checked(leading_bytes)?;
    if flags[0] & HEADERS_FLAG == 0 {
        return Some((flags, before, &[], rest));
    }
    let (&length, rest) = rest.split_first_chunk()?;
    let (headers, after) = rest.split_at_checked(u32::from_be_bytes(length) as usize)?;
    Some((flags, before, headers, after))
}
