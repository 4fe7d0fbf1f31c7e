//! The stamped deliveries that a queue's consumers have not settled, and the copies that they have published.

use std::collections::BTreeSet;

use leveret_model::{DeliveryTag, Map, MessageId, Name, Outcome, QueueId, SessionId};
use minicbor::{Decode, Encode};

use super::stamp::Stamp;

const IDLE_CAPACITY: usize = 1024;

/// Where a consumer has sent a copy of the message that it holds.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Copied {
    /// To the same queue.
    #[n(0)]
    Retried,
    /// To this queue, where it waits and then comes back.
    #[n(1)]
    RetriedLater(#[n(0)] QueueId),
    /// To this error queue.
    #[n(2)]
    SetAside(#[n(0)] Name),
}

impl Copied {
    /// What the ack of the original counts as.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Retried => Outcome::Retried,
            Self::RetriedLater(_) => Outcome::RetriedLater,
            Self::SetAside(_) => Outcome::SetAside,
        }
    }

    pub fn error_queue(self) -> Option<Name> {
        if let Self::SetAside(name) = self { Some(name) } else { None }
    }
}

/// What a queue knows of one delivery.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Tracking {
    #[n(0)]
    pub stamp: Stamp,
    #[n(1)]
    pub copied: Option<Copied>,
}

#[derive(Debug)]
pub(crate) struct Stamped {
    pub session: SessionId,
    pub tag: DeliveryTag,
    pub tracking: Tracking,
}

/// After a restart, each of the messages is delivered again under a new stamp. A cluster journals a delivery's
/// tracking with its connection.
#[derive(Debug, Default)]
pub(crate) struct Outstanding {
    stamps_given: u64,
    /// The latest delivery of each message.
    by_message: Map<MessageId, Stamped>,
    by_identity: BTreeSet<(SessionId, u64, MessageId)>,
    /// The error queues of acked messages, until their outcome is reported.
    set_aside_in: Map<MessageId, Name>,
}

impl Outstanding {
    pub fn next_delivery(&mut self, run: u64) -> u64 {
        self.stamps_given += 1;
        run.wrapping_add(self.stamps_given)
    }

    pub fn insert(&mut self, session: SessionId, tag: DeliveryTag, tracking: Tracking) {
        let (id, identity) = (tracking.stamp.message, tracking.stamp.identity);
        if let Some(earlier) = self.by_message.insert(id, Stamped { session, tag, tracking }) {
            self.by_identity.remove(&(earlier.session, earlier.tracking.stamp.identity, id));
        }
        self.by_identity.insert((session, identity, id));
    }

    /// The latest delivery of the message.
    pub fn latest(&self, id: MessageId) -> Option<&Stamped> {
        self.by_message.get(&id)
    }

    /// The stamp of the newest message with this identity that the session holds.
    pub fn held_by(&self, session: SessionId, identity: u64) -> Option<&Stamp> {
        let all = (session, identity, MessageId(0))..=(session, identity, MessageId(u64::MAX));
        self.by_identity.range(all).next_back().map(|(.., id)| &self.by_message[id].tracking.stamp)
    }

    /// Returns false if that delivery is over. A retry outweighs a copy in an error queue.
    pub fn note_copy(&mut self, stamp: &Stamp, copied: &Copied) -> bool {
        let found = self.by_message.get_mut(&stamp.message).map(|it| &mut it.tracking);
        let found = found.filter(|it| it.stamp.delivery == stamp.delivery);
        let Some(delivered) = found else { return false };
        if delivered.copied.as_ref().is_none_or(|earlier| earlier.outcome().is_final()) {
            delivered.copied = Some(copied.clone());
        }
        true
    }

    pub(super) fn note_error_queue(&mut self, id: MessageId, copied: Copied) {
        self.set_aside_in.extend(copied.error_queue().map(|name| (id, name)));
    }

    pub(super) fn take_error_queue(&mut self, id: MessageId) -> Option<Name> {
        self.set_aside_in.remove(&id)
    }

    /// The session has settled a delivery, which need not be the message's latest.
    pub fn settle(&mut self, id: MessageId, session: SessionId, tag: DeliveryTag) -> Option<Copied> {
        self.by_message.get(&id).filter(|it| (it.session, it.tag) == (session, tag))?;
        let delivered = self.by_message.remove(&id)?;
        self.by_identity.remove(&(session, delivered.tracking.stamp.identity, id));
        if self.by_message.is_empty() {
            self.by_message.shrink_to(IDLE_CAPACITY);
        }
        delivered.tracking.copied
    }
}
