//! How a message's time in a queue ends.

use minicbor::encode::Write;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeathReason {
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
}

impl DeathReason {
    pub const ALL: [Self; 4] = [Self::Rejected, Self::Expired, Self::MaxLength, Self::DeliveryLimit];

    pub fn name(self) -> &'static str {
        Outcome::Died(self).name()
    }
}

/// What receipts and the ledger report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Acked,
    Died(DeathReason),
    Purged,
    Deleted,
    Unroutable,
    /// A dead letter went back to the queue that it died in. To its own queue that is as good as an ack.
    Replayed,
    /// It was acked by a consumer that had published a copy to the same queue, which takes its place.
    Retried,
    /// As `Retried`, but the copy first waits elsewhere.
    RetriedLater,
    /// It was acked by a consumer that had published a copy to an error queue.
    SetAside,
}

impl Outcome {
    /// A replayed or retried message goes on, and has its receipt where it does end.
    pub(crate) fn is_final(self) -> bool {
        !matches!(self, Self::Replayed | Self::Retried | Self::RetriedLater)
    }

    pub(crate) fn is_failure(self) -> bool {
        self.is_final() && self != Self::Acked
    }

    /// Whether the message's deduplication key is held for the window. A copy that waits elsewhere cannot hold it.
    #[inline]
    pub(crate) fn opens_window(self) -> bool {
        matches!(self, Self::Acked | Self::RetriedLater)
    }
    pub fn name(self) -> &'static str {
        match self {
            Self::Acked | Self::Replayed => "acked",
            Self::Died(DeathReason::Rejected) => "rejected",
            Self::Died(DeathReason::Expired) => "expired",
            Self::Died(DeathReason::MaxLength) => "maxlen",
            Self::Died(DeathReason::DeliveryLimit) => "delivery_limit",
            Self::Purged => "purged",
            Self::Deleted => "deleted",
            Self::Unroutable => "unroutable",
            Self::Retried | Self::RetriedLater => "retried",
            Self::SetAside => "set_aside",
        }
    }
}

/// What is still to be done for a message that has left. They are seen to in this order, because only
/// a plain letter can get stuck.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    /// Its outcome is to be reported.
    Ended(Outcome),
    /// Its queue was deleted by no wish of its own, so it is also to be kept as undelivered.
    Orphaned,
    /// As a letter, but it goes to the queue's refuge if it finds no other place.
    GuardedLetter(DeathReason),
    /// It is also to be dead-lettered.
    Letter(DeathReason),
}

impl Fate {
    /// The journal and the checkpoints hold a fate as its position here.
    const BY_CODE: [Self; 21] = {
        use DeathReason::{DeliveryLimit, Expired, MaxLength, Rejected};
        [
            Self::Letter(Rejected),
            Self::Letter(Expired),
            Self::Letter(MaxLength),
            Self::Letter(DeliveryLimit),
            Self::Ended(Outcome::Acked),
            Self::Ended(Outcome::Died(Rejected)),
            Self::Ended(Outcome::Died(Expired)),
            Self::Ended(Outcome::Died(MaxLength)),
            Self::Ended(Outcome::Died(DeliveryLimit)),
            Self::Ended(Outcome::Purged),
            Self::Ended(Outcome::Deleted),
            Self::Ended(Outcome::Unroutable),
            Self::Ended(Outcome::Replayed),
            Self::GuardedLetter(Rejected),
            Self::GuardedLetter(Expired),
            Self::GuardedLetter(MaxLength),
            Self::GuardedLetter(DeliveryLimit),
            Self::Ended(Outcome::Retried),
            Self::Ended(Outcome::RetriedLater),
            Self::Ended(Outcome::SetAside),
            Self::Orphaned,
        ]
    };

    pub fn code(self) -> u8 {
        Self::BY_CODE.iter().position(|&fate| fate == self).expect("every fate has a code") as u8
    }

    pub fn with_code(code: u8) -> Option<Self> {
        Self::BY_CODE.get(usize::from(code)).copied()
    }

    pub fn outcome(self) -> Outcome {
        match self {
            Self::Ended(outcome) => outcome,
            Self::Orphaned => Outcome::Deleted,
            Self::GuardedLetter(reason) | Self::Letter(reason) => Outcome::Died(reason),
        }
    }
}

impl<C> Encode<C> for Fate {
    fn encode<W: Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        encoder.u8(self.code())?.ok()
    }
}

impl<C> Decode<'_, C> for Fate {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        Self::with_code(decoder.u8()?).ok_or_else(|| decode::Error::message("an unknown fate"))
    }
}
