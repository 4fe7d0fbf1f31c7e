//! One consumer: a session's subscription to a queue.

use leveret_model::{Arguments, Credit, Name, QueueId, SessionId};

use crate::queue::consumers::ConsumerKind;
use crate::queue::ledger::line::Recipient;
use crate::state::connections::image::{ConsumerImage, Granted};

pub(super) const PRIORITY: &str = "x-priority";
/// An upper estimate, with its entries in the tables that list it.
const CONSUMER_BYTES: usize = 900;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ConsumerStatus {
    /// It is among its queue's ready consumers.
    Ready,
    /// It waits until it settles a delivery.
    NoCredit,
    /// It is on its session's or its connection's list, and waits for that to have room.
    Blocked,
    /// It waits to become the single active consumer, or is that and must finish before another takes over.
    Inactive,
}

#[derive(Debug)]
pub(super) struct Consumer {
    pub tag: Name,
    pub session: SessionId,
    pub queue: QueueId,
    pub kind: ConsumerKind,
    pub no_ack: bool,
    pub priority: i64,
    pub timeout_ms: Option<u64>,
    pub credit: Credit,
    pub unsettled: u32,
    pub status: ConsumerStatus,
    /// Orders the consumers by their last delivery.
    pub last_served: u64,
    pub arguments: Arguments,
    pub recipient: Recipient,
    /// Its number, if it is a subscription of the stream protocol.
    pub subscription: Option<u8>,
    /// Set if it gets only what it is granted.
    pub granted: Option<Granted>,
}

impl Consumer {
    pub fn image(&self) -> ConsumerImage {
        ConsumerImage {
            tag: self.tag.clone(),
            queue: self.queue,
            no_ack: self.no_ack,
            exclusive: self.kind == ConsumerKind::Exclusive,
            credit: self.credit,
            arguments: self.arguments.clone(),
            subscription: self.subscription,
            granted: self.granted,
        }
    }

    pub fn bytes(&self) -> usize {
        CONSUMER_BYTES + self.tag.len() + self.arguments.len()
    }

    #[inline]
    pub fn has_credit(&self) -> bool {
        self.credit_left() > 0
    }

    #[inline]
    pub fn credit_left(&self) -> usize {
        self.grants_left().min(self.credit.0.saturating_sub(self.unsettled) as usize)
    }

    #[inline]
    pub fn grants_left(&self) -> usize {
        self.granted.map_or(usize::MAX, |it| it.grant.limit.saturating_sub(it.used) as usize)
    }

    /// Counts deliveries that `credit_left` has allowed.
    #[inline]
    pub fn use_credit(&mut self, count: u32) {
        self.unsettled += if self.no_ack { 0 } else { count };
        self.granted.iter_mut().for_each(|granted| granted.used += u64::from(count));
    }
}
