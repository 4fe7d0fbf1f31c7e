//! The headers that consumers have added to a queue's messages as they gave them back. A body is shared with other
//! queues and never rewritten, so they are kept beside the ids.

use std::collections::BTreeMap;

use leveret_model::{Arguments, Error, MessageId, Table, TableBuf};
use minicbor::{Decode, Encode};

/// They stay in memory, and are a part of each checkpoint.
const MAX_MESSAGE_BYTES: usize = 16 << 10;
const MAX_QUEUE_BYTES: usize = 16 << 20;
const OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct AddedHeaders {
    #[n(0)]
    by_message: BTreeMap<MessageId, Arguments>,
    #[cbor(skip)]
    bytes: usize,
}

fn bytes_of(headers: &Arguments) -> usize {
    OVERHEAD_BYTES + headers.len()
}

impl AddedHeaders {
    pub fn is_empty(&self) -> bool {
        self.by_message.is_empty()
    }

    pub fn of(&self, id: MessageId) -> Option<&Arguments> {
        self.by_message.get(&id)
    }

    /// What the message would have with `more`, if there is room for that.
    pub fn merged(&self, id: MessageId, more: Table<'_>) -> Result<Arguments, Error> {
        let earlier = self.of(id).map(Arguments::table).unwrap_or_default();
        let refusal =
            |whose, max| Error::invalid(format!("the annotations of {whose} may have at most {max} bytes"));
        if more.as_bytes().len() > MAX_MESSAGE_BYTES {
            return Err(refusal("a message", MAX_MESSAGE_BYTES));
        }
        let by_name: BTreeMap<_, _> =
            earlier.entries().chain(more.entries()).map(|it| (it.name, it)).collect();
        let merged: Arguments = by_name.into_values().collect::<TableBuf>().as_table().into();
        if merged.len() > MAX_MESSAGE_BYTES {
            return Err(refusal("a message", MAX_MESSAGE_BYTES));
        }
        if self.bytes + bytes_of(&merged) > MAX_QUEUE_BYTES + self.of(id).map_or(0, bytes_of) {
            return Err(refusal("a queue's messages", MAX_QUEUE_BYTES));
        }
        Ok(merged)
    }

    pub fn set(&mut self, id: MessageId, headers: Arguments) {
        self.bytes += bytes_of(&headers);
        self.bytes -= self.by_message.insert(id, headers).as_ref().map_or(0, bytes_of);
    }

    pub fn forget(&mut self, id: MessageId) {
        self.bytes -= self.by_message.remove(&id).as_ref().map_or(0, bytes_of);
    }

    /// It also counts the bytes anew, which a checkpoint does not have.
    pub fn retain(&mut self, is_kept: impl Fn(MessageId) -> bool) {
        self.by_message.retain(|&id, _| is_kept(id));
        self.bytes = self.by_message.values().map(bytes_of).sum();
    }
}
