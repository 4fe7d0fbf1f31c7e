//! The single messages of a stream's slice, whatever its entries hold. The engine has given out a tag for each offset,
//! so there is a message for each, even if it cannot be read.

use std::borrow::Cow;
use std::fmt::Display;

use leveret_model::{
    EntryContent, Envelope, MAX_BATCH_BYTES, MessageId, Name, StreamDelivery, StreamRecipient,
};

use crate::batch::{self, BatchError};

const MAX_OPEN_BATCHES: usize = 64;

#[derive(Clone, Copy)]
pub(crate) enum StreamMessage<'a> {
    /// It was published as to a queue.
    Stored(Envelope<'a>),
    /// It is from the stream protocol. Nobody has checked that it is well-formed.
    Amqp10(&'a [u8]),
    Unreadable {
        bytes: &'a [u8],
        cause: &'a dyn Display,
    },
}

/// A compressed batch of which a consumer has had only a part. With little credit a batch comes in many slices, and
/// would otherwise be decompressed for each.
#[derive(Debug)]
struct OpenBatch {
    consumer: (u16, Name),
    /// The chunk and the offset of the slice that would go on with it.
    next: (MessageId, u64),
    unpacked: Result<Vec<u8>, BatchError>,
}

/// Those of all the consumers of a connection.
#[derive(Debug, Default)]
pub struct OpenBatches {
    /// The oldest first. Together they hold no more than the largest batch may.
    open: Vec<OpenBatch>,
}

impl OpenBatches {
    /// Calls `each` with every offset of a consumer's slice, in order.
    #[inline]
    pub(crate) fn read_slice(
        &mut self,
        session: u16,
        delivery: &StreamDelivery,
        mut each: impl FnMut(u64, StreamMessage<'_>),
    ) {
        let StreamDelivery { recipient, chunk_id, slice } = delivery;
        let StreamRecipient::Consumer { tag, .. } = recipient else { return };
        let (chunk, mut skip) = (slice.chunk.envelope(), slice.skip as usize);
        let mut offsets = slice.first_offset..slice.first_offset + u64::from(slice.count);
        for entry in slice.entries() {
            let message = match entry.content {
                EntryContent::Amqp091 { properties, body } => {
                    StreamMessage::Stored(Envelope { properties, body, ..chunk })
                }
                EntryContent::Amqp10(message) => StreamMessage::Amqp10(message),
                EntryContent::Batch { count: 0, .. } => continue,
                EntryContent::Batch { compression, count, uncompressed_bytes, data } => {
                    let skipped = std::mem::take(&mut skip);
                    let kept =
                        if skipped > 0 { self.take(session, tag, (*chunk_id, offsets.start)) } else { None };
                    let unpacked =
                        kept.unwrap_or_else(|| batch::unpack(compression, count, uncompressed_bytes, data));
                    let mut messages = batch::messages(unpacked.as_deref().unwrap_or_default()).skip(skipped);
                    let mut sent = skipped;
                    for (index, offset) in (skipped..count.into()).zip(&mut offsets) {
                        each(
                            offset,
                            match &unpacked {
                                Ok(_) => StreamMessage::Amqp10(messages.next().unwrap_or_default()),
                                // Only the first has the bytes, or a megabyte could be sent 65,535 times.
                                Err(cause) => StreamMessage::Unreadable {
                                    bytes: if index == 0 { data } else { &[] },
                                    cause,
                                },
                            },
                        );
                        sent += 1;
                    }
                    drop(messages);
                    if sent < count.into() && compression != 0 {
                        let (consumer, next) = ((session, tag.clone()), (*chunk_id, offsets.start));
                        self.keep(OpenBatch { consumer, next, unpacked: unpacked.map(Cow::into_owned) });
                    }
                    continue;
                }
            };
            offsets.next().into_iter().for_each(|offset| each(offset, message));
        }
        let cause = &"the chunk has fewer entries than it states";
        offsets.for_each(|offset| each(offset, StreamMessage::Unreadable { bytes: &[], cause }));
    }

    fn take(
        &mut self,
        session: u16,
        tag: &Name,
        next: (MessageId, u64),
    ) -> Option<Result<Cow<'static, [u8]>, BatchError>> {
        let index = self.open.iter().position(|it| it.next == next && it.is_for(session, tag))?;
        Some(self.open.remove(index).unpacked.map(Cow::Owned))
    }

    fn keep(&mut self, mut batch: OpenBatch) {
        self.forget_consumer(batch.consumer.0, &batch.consumer.1);
        batch.unpacked.iter_mut().for_each(Vec::shrink_to_fit);
        self.open.push(batch);
        let bytes = |open: &[OpenBatch]| open.iter().flat_map(|it| &it.unpacked).map(Vec::len).sum::<usize>();
        while self.open.len() > MAX_OPEN_BATCHES || bytes(&self.open) > MAX_BATCH_BYTES as usize {
            self.open.drain(..1);
        }
    }

    pub fn forget_consumer(&mut self, session: u16, tag: &Name) {
        self.open.retain(|batch| !batch.is_for(session, tag));
    }

    pub fn forget_session(&mut self, session: u16) {
        self.open.retain(|batch| batch.consumer.0 != session);
    }
}

impl OpenBatch {
    fn is_for(&self, session: u16, tag: &Name) -> bool {
        (self.consumer.0, &self.consumer.1) == (session, tag)
    }
}
