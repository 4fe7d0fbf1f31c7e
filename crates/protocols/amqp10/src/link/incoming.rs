//! A link on which a client sends: its credit, and the message that it has sent in part.

use bytes::Bytes;
use leveret_model::Name;

use crate::fault::{Fault, INVALID_FIELD, NOT_IMPLEMENTED, TRANSFER_LIMIT_EXCEEDED};
use crate::session::LinkFlow;
use crate::wire::performative::{Attach, SenderSettles, Transfer};
use crate::wire::state::TransactionId;

/// How many messages may be on their way, or wait for their confirms. It is not what bounds memory: the socket is not
/// read while the engine is behind.
const CREDIT: u32 = 16 << 10;
const MAX_TAG_BYTES: usize = 32;

#[derive(Debug)]
pub(crate) enum Target {
    /// Its address is not known yet, so it has no credit.
    Unknown,
    Queue(Name),
    /// Without a key, each message's `subject` is its routing key.
    Exchange {
        name: Name,
        key: Option<Name>,
    },
    /// Each message's `to` has its route.
    Anonymous,
    Coordinator,
    /// With the name that it shares with the link for the responses.
    Management(Name),
}

/// What the frames of a delivery have said of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    pub delivery_id: u32,
    pub is_settled: bool,
    pub settles_second: bool,
    pub transaction: Option<TransactionId>,
    tag: ([u8; MAX_TAG_BYTES], u8),
}

impl Head {
    pub fn tag(&self) -> &[u8] {
        &self.tag.0[..self.tag.1.into()]
    }
}

#[derive(Debug)]
pub(crate) enum Received {
    Part,
    Aborted,
    /// The message is the frame's payload, unless it has come in several and is joined here.
    Message(Head, Option<Bytes>),
}

#[derive(Debug)]
pub(crate) struct Incoming {
    pub target: Target,
    sender_settles: Option<SenderSettles>,
    settles_second: bool,
    /// The delivery count, the same without the messages that have no outcome yet, and where the credit ends.
    count: u32,
    finished: u32,
    limit: u32,
    partial: Option<Box<(Head, Vec<u8>)>>,
}

impl Incoming {
    pub fn new(attach: &Attach<'_>) -> Self {
        let count = attach.initial_delivery_count;
        Self {
            target: Target::Unknown,
            sender_settles: attach.sender_settles,
            settles_second: attach.settles_second,
            count,
            finished: count,
            limit: count.wrapping_add(CREDIT),
            partial: None,
        }
    }

    /// An error is the link's. `held_bytes` follows the parts that are kept.
    #[inline]
    pub fn receive(
        &mut self,
        transfer: &Transfer<'_>,
        max_bytes: u64,
        held_bytes: &mut usize,
    ) -> Result<Received, Fault> {
        let (mut head, mut joined) = match self.take_partial(held_bytes) {
            Some(partial) => *partial,
            None => (self.begin(transfer)?, Vec::new()),
        };
        if let Some(other) = transfer.delivery_id.filter(|&id| id != head.delivery_id) {
            let first = head.delivery_id;
            return Err(Fault::new(
                INVALID_FIELD,
                format!(
                    "delivery-id of continuation transfer ({other}) differs from delivery-id on first transfer ({first})"
                ),
            ));
        }
        if transfer.is_aborted {
            return Ok(Received::Aborted);
        }
        head.is_settled |= transfer.is_settled;
        head.transaction = transfer.transaction.map(TransactionId::of).or(head.transaction);
        let bytes = joined.len() + transfer.payload.len();
        if bytes as u64 > max_bytes {
            return Err(Fault::message_too_large(bytes, max_bytes));
        }
        if transfer.has_more {
            joined.extend_from_slice(transfer.payload);
            *held_bytes += joined.capacity();
            self.partial = Some((head, joined).into());
            return Ok(Received::Part);
        }
        self.check_settled(head.is_settled)?;
        if joined.is_empty() {
            return Ok(Received::Message(head, None));
        }
        joined.reserve_exact(transfer.payload.len());
        joined.extend_from_slice(transfer.payload);
        Ok(Received::Message(head, Some(joined.into_boxed_slice().into())))
    }

    #[inline]
    pub fn partial_transaction(&self) -> Option<TransactionId> {
        self.partial.as_ref()?.0.transaction
    }

    #[inline]
    pub fn take_partial(&mut self, held_bytes: &mut usize) -> Option<Box<(Head, Vec<u8>)>> {
        self.partial.take().inspect(|partial| *held_bytes -= partial.1.capacity())
    }

    #[inline]
    fn begin(&mut self, transfer: &Transfer<'_>) -> Result<Head, Fault> {
        if self.count == self.limit || matches!(self.target, Target::Unknown) {
            return Err(Fault::new(TRANSFER_LIMIT_EXCEEDED, "the link has no credit"));
        }
        if transfer.message_format != 0 {
            let format = transfer.message_format;
            return Err(Fault::new(NOT_IMPLEMENTED, format!("message-format {format} is not supported")));
        }
        let no_id = || Fault::new(INVALID_FIELD, "the first transfer of a delivery has no delivery-id");
        let delivery_id = transfer.delivery_id.ok_or_else(no_id)?;
        self.count = self.count.wrapping_add(1);
        let mut tag = ([0; MAX_TAG_BYTES], transfer.delivery_tag.len() as u8);
        tag.0[..transfer.delivery_tag.len()].copy_from_slice(transfer.delivery_tag);
        let settles_second = self.settles_second && transfer.settles_second.unwrap_or(true);
        Ok(Head { delivery_id, is_settled: false, settles_second, transaction: None, tag })
    }

    #[inline]
    fn check_settled(&self, is_settled: bool) -> Result<(), Fault> {
        let mode = match (self.sender_settles, is_settled) {
            (Some(SenderSettles::Never), true) => "unsettled",
            (Some(SenderSettles::Always), false) => "settled",
            _ => return Ok(()),
        };
        let description = format!(
            "sender settle mode is '{mode}' but transfer settled flag is interpreted as being '{is_settled}'"
        );
        Err(Fault::new(INVALID_FIELD, description))
    }

    /// One more message has its outcome. Returns whether the client is due more credit.
    #[inline]
    pub fn finish(&mut self) -> bool {
        self.finished = self.finished.wrapping_add(1);
        self.limit.wrapping_sub(self.finished) == CREDIT - CREDIT / 4
    }

    /// Gives the client all the credit that it may have.
    pub fn replenish(&mut self, handle: u32) -> LinkFlow {
        self.limit = self.finished.wrapping_add(CREDIT);
        let credit = self.limit.wrapping_sub(self.count);
        LinkFlow { handle, delivery_count: self.count, credit, available: None, is_drained: false }
    }
}
