//! The frames for a slice of a stream: one `basic.deliver` for each of its messages.

use leveret_convert::{OpenBatches, SliceConsumer};
use leveret_model::{
    Envelope, Message, RECEIPT_TO, STREAM_OFFSET, SourceId, StreamDelivery, StreamRecipient, Table,
};

use crate::events::{ChannelWriter, short_key};
use crate::frame;
use crate::method::{BasicDeliver, LinkSourceId};

/// The flags of the properties up to the headers, which are the third.
const CONTENT_TYPE_FLAG: u8 = 0x80;
const CONTENT_ENCODING_FLAG: u8 = 0x40;
const HEADERS_FLAG: u8 = 0x20;
/// The name's length, the name, the type's letter and the number.
const OFFSET_HEADER_BYTES: usize = 1 + STREAM_OFFSET.len() + 1 + size_of::<u64>();

pub(crate) fn deliver_slice(
    writer: ChannelWriter<'_>,
    delivery: &StreamDelivery,
    open: &mut OpenBatches,
    is_for_link: bool,
) {
    let StreamRecipient::Consumer { tag, first_tag, redelivered } = &delivery.recipient else { return };
    let channel = writer.channel;
    let mut out = SliceWriter {
        max_properties_bytes: writer.frame_max as usize - frame::CONTENT_HEADER_OVERHEAD,
        writer,
        consumer_tag: tag,
        next_tag: first_tag.0,
        redelivered: *redelivered,
        next_offset: delivery.slice.first_offset,
        chunk: is_for_link.then_some(&delivery.slice.chunk),
        properties: Vec::new(),
    };
    leveret_convert::deliver_slice(channel, delivery, open, &mut out);
}

struct SliceWriter<'a> {
    writer: ChannelWriter<'a>,
    max_properties_bytes: usize,
    consumer_tag: &'a [u8],
    next_tag: u64,
    redelivered: bool,
    next_offset: u64,
    /// Only for a link, which is told the id of each message.
    chunk: Option<&'a Message>,
    /// A buffer for the properties of each delivery in turn.
    properties: Vec<u8>,
}

impl SliceConsumer for SliceWriter<'_> {
    /// A client would close its connection at this offset each time that it came to it.
    #[inline]
    fn refusal(&self, bytes: usize) -> Option<String> {
        (bytes + size_of::<u32>() + OFFSET_HEADER_BYTES > self.max_properties_bytes)
            .then(|| format!("{bytes} bytes of properties do not fit frame_max {}", self.writer.frame_max))
    }

    /// Like a queue's own headers, the offset is left out if the frame has no room for it.
    #[inline]
    fn deliver(&mut self, properties: &[u8], message: &Envelope<'_>) {
        let Self { consumer_tag, next_tag: delivery_tag, redelivered, .. } = *self;
        let (exchange, routing_key) = (message.exchange, short_key(message.routing_key));
        if let Some(chunk) = self.chunk {
            self.writer.method(LinkSourceId::from(SourceId::of(chunk, self.next_offset)));
        }
        self.writer.method(BasicDeliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key });
        set_offset(properties, Some(self.next_offset), &mut self.properties);
        if self.properties.len() > self.max_properties_bytes {
            set_offset(properties, None, &mut self.properties);
        }
        self.writer.content(&self.properties, message);
        self.next_tag += 1;
        self.next_offset += 1;
    }
}

/// Fills `out` with `properties`, in which the offset replaces the publisher's, and a request for a receipt is left
/// out. It copies all else as bytes.
#[inline]
pub fn set_offset(properties: &[u8], offset: Option<u64>, out: &mut Vec<u8>) {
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
