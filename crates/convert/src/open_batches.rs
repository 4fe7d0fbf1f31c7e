//! The compressed batches of which a connection's consumers have had only a part. With a small prefetch a batch comes
//! in many slices, and would otherwise be decompressed for each.

use std::borrow::Cow;

use leveret_model::{MAX_BATCH_BYTES, MessageId, Name};

use crate::batch::BatchError;

const MAX_BATCHES: usize = 64;

/// Names the slice that would go on with a batch.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BatchKey {
    pub offset: u64,
    pub chunk: MessageId,
    pub session: u16,
    pub consumer_tag: Name,
}

type Unpacked = Result<Vec<u8>, BatchError>;

/// The oldest first. Together they hold no more than the largest batch may.
#[derive(Debug, Default)]
pub struct OpenBatches(Vec<(BatchKey, Unpacked)>);

impl OpenBatches {
    pub(crate) fn take(&mut self, key: &BatchKey) -> Option<Result<Cow<'static, [u8]>, BatchError>> {
        let index = self.0.iter().position(|(kept, _)| kept == key)?;
        Some(self.0.remove(index).1.map(Cow::Owned))
    }

    pub(crate) fn keep(&mut self, key: BatchKey, mut batch: Unpacked) {
        self.forget_consumer(key.session, &key.consumer_tag);
        if let Ok(bytes) = &mut batch {
            bytes.shrink_to_fit();
        }
        self.0.push((key, batch));
        let bytes = |batches: &Self| batches.0.iter().flat_map(|it| &it.1).map(Vec::len).sum::<usize>();
        while self.0.len() > MAX_BATCHES || bytes(self) > MAX_BATCH_BYTES as usize {
            self.0.drain(..1);
        }
    }

    pub fn forget_consumer(&mut self, session: u16, consumer_tag: &Name) {
        self.0.retain(|(key, _)| (key.session, &key.consumer_tag) != (session, consumer_tag));
    }

    pub fn forget_session(&mut self, session: u16) {
        self.0.retain(|(key, _)| key.session != session);
    }
}
