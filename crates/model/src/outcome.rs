//! How a message's time in a queue ends.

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
    /// An operator has moved it to another queue, or to the back of its own.
    Moved,
    /// It was acked by a consumer that had published a copy to the same queue, which takes its place.
    Retried,
    /// As `Retried`, but the copy first waits elsewhere.
    RetriedLater,
    /// It was acked by a consumer that had published a copy to an error queue.
    SetAside,
}

impl Outcome {
    /// A replayed, moved or retried message goes on, and has its receipt where it does end.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Replayed | Self::Moved | Self::Retried | Self::RetriedLater)
    }

    pub fn is_failure(self) -> bool {
        self.is_final() && self != Self::Acked
    }

    /// Whether the message's deduplication key is held for the window. A copy that waits elsewhere cannot hold it.
    #[inline]
    pub fn opens_window(self) -> bool {
        matches!(self, Self::Acked | Self::RetriedLater)
    }
    pub fn name(self) -> &'static str {
        match self {
            Self::Acked | Self::Replayed => "acked",
            Self::Died(DeathReason::Rejected) => "rejected",
            Self::Died(DeathReason::Expired) => "expired",
            Self::Died(DeathReason::MaxLength) => "maxlen",
            Self::Died(DeathReason::DeliveryLimit) => "delivery_limit",
            Self::Moved => "moved",
            Self::Purged => "purged",
            Self::Deleted => "deleted",
            Self::Unroutable => "unroutable",
            Self::Retried | Self::RetriedLater => "retried",
            Self::SetAside => "set_aside",
        }
    }
}

/// What has become of the first copy of a duplicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstCopy {
    Pending,
    Acked,
}

impl FirstCopy {
    pub fn name(self) -> &'static str {
        ["pending", "acked"][self as usize]
    }
}
