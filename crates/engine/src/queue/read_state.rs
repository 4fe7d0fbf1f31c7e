//! The state of a queue's reads from disk.

use leveret_model::MessageId;

#[derive(Debug, Default)]
pub(crate) struct Paging {
    /// It has asked for a read that has not been answered.
    pub(super) is_reading: bool,
    /// The message whose absence made it ask.
    pub(super) missed: Option<MessageId>,
    /// Messages that are needed out of the order of delivery.
    pub(super) sought: Vec<MessageId>,
    /// Unacked messages that the disk could not give back. They stay, since their ack may still come.
    pub(super) unreadable: Vec<MessageId>,
    /// When this message is delivered, the next read begins.
    pub(super) read_ahead_at: Option<MessageId>,
}

impl Paging {
    pub(super) fn is_unreadable(&self, id: MessageId) -> bool {
        self.unreadable.contains(&id)
    }
}
