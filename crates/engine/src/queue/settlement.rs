//! What becomes of a message in its queue when a delivery of it is settled.

use leveret_model::{
    DeathReason, DeliveryTag, Disposition, MessageId, MessageState, Outcome, SessionId, Time,
};
use minicbor::{Decode, Encode};

use super::level::Position;
use super::retry::RedeliveryCause;
use super::timed_out::DeadMessage;
use super::{Queue, removal};
use crate::journal::action::PendingAction;
use crate::journal::batches::PendingBatches;
use crate::journal::record::QueueEvent;
use crate::runtime::Context;
use crate::storage::Storage;

/// How often a message in a queue with retry delays may be lost with its session.
const LOSS_LIMIT: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Settlement {
    #[n(0)]
    Ack,
    #[n(1)]
    Reject,
    #[n(2)]
    Requeue(#[n(0)] RedeliveryCause),
    /// It is requeued, and no failure is counted.
    #[n(3)]
    Release,
    /// As `Reject`, but no client has asked to drop it.
    #[n(4)]
    Undeliverable,
}

impl From<Disposition> for Settlement {
    #[inline]
    fn from(disposition: Disposition) -> Self {
        match disposition {
            Disposition::Accepted => Self::Ack,
            Disposition::Rejected => Self::Reject,
            Disposition::Failed => Self::Requeue(RedeliveryCause::Requeued),
            Disposition::Released => Self::Release,
            Disposition::Undeliverable => Self::Undeliverable,
        }
    }
}

/// One delivery, as its queue knows it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Delivered {
    pub session: SessionId,
    pub tag: DeliveryTag,
    pub position: Position,
    pub size: u32,
}

/// `is_late` says that the delivery has timed out. Returns what is to be corrected if this acks a message that
/// has died since.
#[inline]
pub(crate) fn settle(
    queue: &mut Queue,
    cx: &mut Context,
    delivered: Delivered,
    settlement: Settlement,
    is_late: bool,
) -> Option<Box<DeadMessage>> {
    let (Delivered { session, tag, position, size }, storage) = (delivered, &mut cx.storage);
    let copied = queue.outstanding.as_mut().and_then(|it| it.settle(position.id, session, tag));
    if is_late && let Err(dead) = settle_late(queue, &mut storage.journal, delivered, settlement) {
        return dead.filter(|_| copied.is_none());
    }
    match (settlement, copied) {
        (Settlement::Ack, None) => drop(removal::remove(queue, storage, position, size, Outcome::Acked)),
        (Settlement::Ack, Some(copied)) => removal::remove_copied(queue, storage, position, size, copied),
        (Settlement::Reject, _) => removal::discard(queue, storage, position, size, DeathReason::Rejected),
        (Settlement::Undeliverable, _) => removal::give_up(queue, &mut storage.journal, position, size),
        (Settlement::Requeue(cause), _) => fail(queue, storage, position, size, cause, cx.now),
        (Settlement::Release, _) => release(queue, storage, position, size),
    }
    None
}

/// Runs `settle` with the retry delays that a webhook's queue has by default.
pub(crate) fn with_webhook_rules<T>(queue: &mut Queue, settle: impl FnOnce(&mut Queue) -> T) -> T {
    let for_webhook = queue.rules.for_webhook();
    let own = std::mem::replace(&mut queue.rules, for_webhook.into());
    let result = settle(queue);
    queue.rules = own;
    result
}

/// The delivery's time is over. Its message goes back, and its session may still settle it.
pub(crate) fn time_out(queue: &mut Queue, cx: &mut Context, delivered: Delivered) {
    queue.timed_out.insert(delivered.position.id, (delivered.session, delivered.tag));
    fail(queue, &mut cx.storage, delivered.position, delivered.size, RedeliveryCause::TimedOut, cx.now);
    cx.scheduler.schedule(queue.id());
}

/// For a delivery that has timed out under an earlier leader. Its ack counts, unless somebody else holds the message.
pub(crate) fn await_late(queue: &mut Queue, delivered: Delivered, dead: Option<Box<DeadMessage>>) {
    let id = delivered.position.id;
    let is_waiting = queue.contents.locate(id).is_some_and(|(_, state)| state != MessageState::Unacked);
    if dead.is_some() || is_waiting || queue.contents.finalizing().action_for(id).is_some() {
        queue.timed_out.insert(id, (delivered.session, delivered.tag));
        dead.into_iter().for_each(|dead| queue.timed_out.note_death(*dead));
    }
}

/// If the message has died while a late ack may still come: that delivery, and what its ack will need.
pub(crate) fn dead_message(queue: &Queue, id: MessageId) -> Option<((SessionId, DeliveryTag), &DeadMessage)> {
    queue.timed_out.dead(id)
}

/// Whether the message of a timed-out delivery is still here, and has been given to nobody since.
pub(crate) fn accepts_late(queue: &Queue, Delivered { session, tag, position, .. }: Delivered) -> bool {
    queue.timed_out.is_latest(position.id, (session, tag)) && queue.contents.locate(position.id).is_some()
}

/// `Ok` if the delivery has not failed after all, and is to be settled as any other.
#[cold]
fn settle_late(
    queue: &mut Queue,
    journal: &mut PendingBatches,
    delivered: Delivered,
    settlement: Settlement,
) -> Result<(), Option<Box<DeadMessage>>> {
    let id = delivered.position.id;
    let is_in_time =
        accepts_late(queue, delivered) && matches!(settlement, Settlement::Ack | Settlement::Reject);
    let dead = queue.timed_out.take(id, (delivered.session, delivered.tag)).ok_or(None)?;
    let count = queue.contents.failure_count(id).saturating_sub(1);
    if is_in_time {
        queue.record(journal, id, QueueEvent::Failed { count });
        return Ok(());
    }
    if settlement != Settlement::Ack {
        return Err(None);
    }
    // Its dead letter has not been sent yet, and now need not be.
    if queue.contents.finalizing().action_for(id).is_some_and(|it| matches!(it.outcome(), Outcome::Died(_))) {
        queue.record(journal, id, QueueEvent::Failed { count });
        queue.record(journal, id, QueueEvent::Amended(PendingAction::Report(Outcome::Acked)));
    }
    Err(dead)
}

/// An unacked message comes back, at once or after a retry delay, unless that is one failure too many or it has
/// expired meanwhile.
fn fail(
    queue: &mut Queue,
    storage: &mut Storage,
    position: Position,
    size: u32,
    cause: RedeliveryCause,
    now: Time,
) {
    let (id, mut delay_ms, mut is_too_many) = (position.id, 0, false);
    if cause == RedeliveryCause::Lost && queue.rules.retry_delays.is_some() {
        let count = queue.contents.loss_count(id) + 1;
        is_too_many = count > LOSS_LIMIT;
        queue.record(&mut storage.journal, id, QueueEvent::Lost { count });
    } else if queue.rules.counts_failures || queue.reports_outcomes() {
        let count = queue.contents.failure_count(id).saturating_add(1);
        is_too_many = queue.rules.delivery_limit.is_some_and(|limit| u64::from(count) > limit);
        delay_ms = queue.rules.retry_delays.as_ref().map_or(0, |delays| delays.after_ms(count));
        queue.record(&mut storage.journal, id, QueueEvent::Failed { count });
    }
    let is_retried_later = delay_ms > 0 && !is_too_many && !queue.expiry.is_overdue(id);
    let retry_at = is_retried_later.then(|| now.plus_ms(delay_ms));
    if let Some(ledger) = &mut queue.ledger {
        ledger.failed(storage, id, cause, retry_at, now);
    }
    if is_too_many {
        removal::discard(queue, storage, position, size, DeathReason::DeliveryLimit);
    } else if let Some(until) = retry_at {
        queue.counts.guarantees().retries += 1;
        queue.record(&mut storage.journal, id, QueueEvent::Postponed { level: position.level, size, until });
    } else {
        release(queue, storage, position, size);
    }
}

/// An unacked message is ready again in its old position, unless it has expired meanwhile.
fn release(queue: &mut Queue, storage: &mut Storage, position: Position, size: u32) {
    if queue.expiry.is_overdue(position.id) {
        removal::discard(queue, storage, position, size, DeathReason::Expired);
    } else {
        queue.contents.requeue(position, size);
        queue.groups.iter_mut().for_each(|groups| groups.requeue(position));
    }
}
