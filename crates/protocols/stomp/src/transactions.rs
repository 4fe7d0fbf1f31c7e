//! A connection's open transactions. The engine hears of one only when it is committed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bytes::BytesMut;
use leveret_model::{Name, Publish, QueueDeclaration, StoredPublish, Transaction, text};

use crate::answers::ReceiptId;
use crate::error::ErrorFrame;
use crate::subscriptions::SubscriptionNumber;
use crate::unacked::Ack;

const MAX_ARENA_BYTES: usize = 64 << 10;

#[derive(Debug, Default)]
pub(crate) struct OpenTransaction {
    pub publishes: Vec<StoredPublish>,
    /// A SEND's receipt is its confirm, so it waits for the commit.
    pub receipts: Vec<ReceiptId>,
    /// The `/queue` destinations of the publishes.
    pub queues: BTreeMap<Name, QueueDeclaration>,
    /// What they cover is settled at the commit. Until then, those deliveries count as unacked.
    pub acks: Vec<Ack>,
    /// One of its frames was refused, so it would not be whole.
    pub has_failed: bool,
    arena: BytesMut,
    bytes: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Transactions {
    by_name: BTreeMap<Name, Box<OpenTransaction>>,
    /// Of all together. That is what `Transaction::MAX_BYTES` limits.
    bytes: usize,
    /// How many of their acks are for each subscription.
    ack_counts: BTreeMap<SubscriptionNumber, usize>,
}

fn bad(detail: String) -> ErrorFrame {
    ErrorFrame::new("Bad transaction", detail)
}

fn unknown(name: &[u8]) -> ErrorFrame {
    bad(format!("Invalid transaction identifier: \"{}\"\n", text(name)))
}

pub(crate) fn too_large() -> ErrorFrame {
    let detail = format!("Open transactions may hold {} bytes; commit more often", Transaction::MAX_BYTES);
    ErrorFrame::new("Transaction too large", detail).closing()
}

pub(crate) fn failed(name: &[u8]) -> ErrorFrame {
    bad(format!(
        "A frame of the transaction \"{}\" was refused, so nothing of it was committed\n",
        text(name)
    ))
}

impl Transactions {
    pub fn begin(&mut self, name: &[u8]) -> Result<(), ErrorFrame> {
        if self.by_name.contains_key(name) {
            return Err(bad(format!("The transaction \"{}\" has already begun\n", text(name))));
        }
        self.by_name.insert(name.into(), Box::default());
        self.grow(name, 2 * size_of::<OpenTransaction>() + name.len(), Transaction::MAX_BYTES).map(drop)
    }

    pub fn check_open(&self, name: &[u8]) -> Result<(), ErrorFrame> {
        if self.by_name.contains_key(name) { Ok(()) } else { Err(unknown(name)) }
    }

    pub fn add_publish(
        &mut self,
        name: &[u8],
        publish: &Publish<'_>,
        receipt: Option<&[u8]>,
        queue: Option<&QueueDeclaration>,
    ) -> Result<(), ErrorFrame> {
        let open = self.by_name.get(name).ok_or_else(|| unknown(name))?;
        let queue = queue.filter(|queue| !open.queues.contains_key(&queue.name));
        let bytes = Transaction::OVERHEAD_BYTES
            + publish.envelope.bytes_beside_body()
            + publish.envelope.body.len()
            + receipt.map_or(0, <[u8]>::len)
            + queue.map_or(0, |queue| Transaction::OVERHEAD_BYTES + queue.arguments.len());
        // Its first message may be of any size that the broker takes.
        let max_bytes = Transaction::MAX_BYTES + if open.publishes.is_empty() { bytes } else { 0 };
        let open = self.grow(name, bytes, max_bytes)?;
        if open.arena.capacity() < publish.envelope.arena_bytes() {
            let room = open.bytes.min(MAX_ARENA_BYTES).max(publish.envelope.arena_bytes());
            open.arena = BytesMut::with_capacity(room);
        }
        open.publishes.push(StoredPublish::new(publish, &mut open.arena));
        open.receipts.extend(receipt.map(ReceiptId::from_slice));
        open.queues.extend(queue.map(|queue| (queue.name.clone(), queue.clone())));
        Ok(())
    }

    pub fn add_ack(&mut self, name: &[u8], ack: Ack) -> Result<(), ErrorFrame> {
        self.grow(name, Transaction::OVERHEAD_BYTES, Transaction::MAX_BYTES)?.acks.push(ack);
        *self.ack_counts.entry(ack.subscription).or_default() += 1;
        Ok(())
    }

    fn grow(
        &mut self,
        name: &[u8],
        bytes: usize,
        max_bytes: usize,
    ) -> Result<&mut OpenTransaction, ErrorFrame> {
        let open = self.by_name.get_mut(name).ok_or_else(|| unknown(name))?;
        if self.bytes + bytes > max_bytes {
            return Err(too_large());
        }
        self.bytes += bytes;
        open.bytes += bytes;
        Ok(open)
    }

    pub fn mark_failed(&mut self, name: &[u8]) {
        if let Some(open) = self.by_name.get_mut(name) {
            open.has_failed = true;
        }
    }

    pub fn remove(&mut self, name: &[u8]) -> Result<OpenTransaction, ErrorFrame> {
        let open = self.by_name.remove(name).ok_or_else(|| unknown(name))?;
        self.bytes -= open.bytes;
        for ack in &open.acks {
            if let Entry::Occupied(mut count) = self.ack_counts.entry(ack.subscription) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
        Ok(*open)
    }

    pub fn has_acks_for(&self, subscription: SubscriptionNumber) -> bool {
        self.ack_counts.contains_key(&subscription)
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes
    }
}
