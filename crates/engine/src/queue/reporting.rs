//! Putting the outcome of a message that has left into its queue's deduplication keys and ledger. Each function
//! returns the receipt that is then due, which goes to another queue.

use std::ops::RangeInclusive;

use leveret_model::{DeathReason, Envelope, Message, MessageId, Name, Outcome, QueueId, ReceiptRequest};

use super::Queue;
use super::deduplication::Duplicate;
use super::ledger::line::{Ending, Moment};
use super::stamp::Stamp;
use super::timed_out::DeadMessage;
use crate::journal::action::PendingAction;
use crate::journal::record::QueueEvent;
use crate::runtime::Context;
use crate::storage::Storage;

/// A receipt that a queue owes to a producer.
pub(crate) struct DueReceipt {
    pub request: ReceiptRequest,
    pub message_id: Option<Name>,
    pub outcome: Outcome,
    pub set_aside_in: Option<Name>,
    /// It corrects an earlier receipt.
    pub is_late: bool,
}

pub(crate) fn next_to_finalize(queue: &mut Queue) -> Option<(MessageId, PendingAction)> {
    queue.dead_letters.next_among(queue.contents.finalizing())
}

/// The deliveries of a message that has left.
pub(crate) fn attempts(queue: &Queue, id: MessageId, outcome: Outcome) -> u32 {
    let was_delivered = matches!(
        outcome,
        Outcome::Acked
            | Outcome::Retried
            | Outcome::RetriedLater
            | Outcome::SetAside
            | Outcome::Died(DeathReason::Rejected)
    );
    queue.contents.redelivery_count(id).saturating_add(was_delivered.into())
}

/// Ends a finalizing message, whose dead letter, if it has one, is in the same batch.
pub(crate) fn finalize(
    queue: &mut Queue,
    cx: &mut Context,
    id: MessageId,
    message: &Message,
    action: PendingAction,
    moment: Moment,
    dead_letter_queues: Vec<Name>,
) -> Option<DueReceipt> {
    let (storage, envelope, outcome) = (&mut cx.storage, message.envelope(), action.outcome());
    let deduplicator = queue.deduplicator();
    if deduplicator.keeps_key(id) {
        if outcome.opens_window() {
            if let Some(keys) = deduplicator.keys_of(storage, id, &envelope) {
                deduplicator.open_window(storage, id, &keys, outcome, cx.now);
            }
        } else if outcome.is_failure() && queue.identities().original_of(storage, &envelope).is_some() {
            deduplicator.close_window(storage, id, &envelope, cx.now);
        }
    }
    let outstanding = queue.outstanding.as_mut().filter(|_| outcome == Outcome::SetAside);
    let set_aside_in = outstanding.and_then(|it| it.take_error_queue(id));
    if let Some(ledger) = &mut queue.ledger {
        let ending = Ending { outcome, set_aside_in: set_aside_in.clone(), dead_letter_queues };
        ledger.left(storage, id, &envelope, ending, moment);
    }
    let attempts = (envelope.owes_receipt && outcome.is_final()).then(|| attempts(queue, id, outcome));
    queue.record(&mut storage.journal, id, QueueEvent::Finalized(action));
    storage.cache.release(id, envelope.body.len() as u32);
    let request = ReceiptRequest::of(&envelope, message.arrival(), attempts?)?;
    Some(DueReceipt {
        request,
        message_id: message_id(queue, &envelope),
        outcome,
        set_aside_in,
        is_late: false,
    })
}

/// What the queue's ledger and receipts call the message.
pub(crate) fn message_id(queue: &Queue, envelope: &Envelope<'_>) -> Option<Name> {
    queue.rules.ids.of(envelope).as_deref().map(Name::from)
}

pub(crate) fn report_duplicate(
    queue: &mut Queue,
    cx: &mut Context,
    envelope: &Envelope<'_>,
    duplicate: Duplicate,
) {
    queue.counts.guarantees().duplicates += 1;
    if let Some(ledger) = &mut queue.ledger {
        ledger.duplicate(&mut cx.storage, envelope, duplicate, cx.now);
    }
}

/// The outcome of the delivery with this stamp has been reported, and a copy of its message shows it to be wrong.
pub(crate) fn correct(
    queue: &mut Queue,
    cx: &mut Context,
    original: &Stamp,
    copy: &Envelope<'_>,
    ending: Ending,
) -> Option<DueReceipt> {
    if ending.outcome.is_failure() {
        queue.deduplicator().close_window(&mut cx.storage, original.message, copy, cx.now);
    }
    let request = original.receipt.clone().filter(|_| ending.outcome.is_final());
    report_correction(queue, cx, original.message, message_id(queue, copy), ending, request)
}

/// The message has died, and its last consumer may still ack it. Notes what that ack will need.
pub(crate) fn await_late_ack(
    queue: &mut Queue,
    storage: &Storage,
    id: MessageId,
    message: &Message,
    dead_letters: RangeInclusive<u64>,
    queues: &[QueueId],
) {
    if queue.timed_out.contains(id) {
        let envelope = message.envelope();
        queue.timed_out.note_death(DeadMessage {
            id,
            message_id: message_id(queue, &envelope),
            keys: queue.deduplicator().keys_of(storage, id, &envelope),
            receipt: ReceiptRequest::of(&envelope, message.arrival(), queue.contents.redelivery_count(id)),
            dead_letters,
            queues: queues.to_vec(),
        });
    }
}

/// The message has been acked after it died.
pub(crate) fn report_late_ack(queue: &mut Queue, cx: &mut Context, dead: DeadMessage) -> Option<DueReceipt> {
    if let Some(keys) = &dead.keys {
        queue.deduplicator().open_window(&mut cx.storage, dead.id, keys, Outcome::Acked, cx.now);
    }
    report_correction(queue, cx, dead.id, dead.message_id, Outcome::Acked.into(), dead.receipt)
}

fn report_correction(
    queue: &mut Queue,
    cx: &mut Context,
    id: MessageId,
    message_id: Option<Name>,
    ending: Ending,
    request: Option<ReceiptRequest>,
) -> Option<DueReceipt> {
    let (outcome, set_aside_in) = (ending.outcome, ending.set_aside_in.clone());
    if let Some((ledger, message_id)) = queue.ledger.as_mut().zip(message_id.as_deref()) {
        ledger.corrected(&mut cx.storage, id, message_id, ending, cx.now);
    }
    Some(DueReceipt { request: request?, message_id, outcome, set_aside_in, is_late: true })
}
