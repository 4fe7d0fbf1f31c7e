//! What is still to be done for a message that has left its queue.

use leveret_model::{DeathReason, Outcome};
use minicbor::encode::Write;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

/// Messages are finalized in this order, because only an unguarded dead letter can get stuck.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PendingAction {
    /// Its outcome is to be reported.
    Report(Outcome),
    /// Its queue was deleted without a request for that, so the message is also to be kept as undelivered.
    KeepAsUndelivered,
    /// As `DeadLetter`, but it goes to the fallback queue if no other takes it.
    GuardedDeadLetter(DeathReason),
    /// It is also to be dead-lettered.
    DeadLetter(DeathReason),
}

impl PendingAction {
    /// The journal and the checkpoints hold an action as its position here.
    const BY_CODE: [Self; 22] = {
        use DeathReason::{DeliveryLimit, Expired, MaxLength, Rejected};
        [
            Self::DeadLetter(Rejected),
            Self::DeadLetter(Expired),
            Self::DeadLetter(MaxLength),
            Self::DeadLetter(DeliveryLimit),
            Self::Report(Outcome::Acked),
            Self::Report(Outcome::Died(Rejected)),
            Self::Report(Outcome::Died(Expired)),
            Self::Report(Outcome::Died(MaxLength)),
            Self::Report(Outcome::Died(DeliveryLimit)),
            Self::Report(Outcome::Purged),
            Self::Report(Outcome::Deleted),
            Self::Report(Outcome::Unroutable),
            Self::Report(Outcome::Replayed),
            Self::GuardedDeadLetter(Rejected),
            Self::GuardedDeadLetter(Expired),
            Self::GuardedDeadLetter(MaxLength),
            Self::GuardedDeadLetter(DeliveryLimit),
            Self::Report(Outcome::Retried),
            Self::Report(Outcome::RetriedLater),
            Self::Report(Outcome::SetAside),
            Self::KeepAsUndelivered,
            Self::Report(Outcome::Moved),
        ]
    };

    pub fn code(self) -> u8 {
        Self::BY_CODE.iter().position(|&action| action == self).expect("every action has a code") as u8
    }

    pub fn with_code(code: u8) -> Option<Self> {
        Self::BY_CODE.get(usize::from(code)).copied()
    }

    pub fn outcome(self) -> Outcome {
        match self {
            Self::Report(outcome) => outcome,
            Self::KeepAsUndelivered => Outcome::Deleted,
            Self::GuardedDeadLetter(reason) | Self::DeadLetter(reason) => Outcome::Died(reason),
        }
    }
}

impl<C> Encode<C> for PendingAction {
    fn encode<W: Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        encoder.u8(self.code())?.ok()
    }
}

impl<C> Decode<'_, C> for PendingAction {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        Self::with_code(decoder.u8()?).ok_or_else(|| decode::Error::message("an unknown pending action"))
    }
}
