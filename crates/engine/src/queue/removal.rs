//! How messages leave a queue. One that has a dead letter, a receipt or an index row to come stays among the
//! finalizing messages until those are written, for which its body must be in memory.

use leveret_model::{DeathReason, Message, MessageState, Outcome};

use super::Queue;
use super::level::Position;
use super::outstanding::Copied;
use super::stamp::Stamp;
use crate::journal::action::PendingAction;
use crate::journal::batches::PendingBatches;
use crate::journal::record::{MessageFlags, QueueEvent};
use crate::runtime::counts::DeadLetterStrategy;
use crate::runtime::scheduler::Scheduler;
use crate::storage::Storage;

/// The message leaves for good. Returns it if it leaves the cache too.
#[inline(always)]
pub(crate) fn remove(
    queue: &mut Queue,
    storage: &mut Storage,
    position: Position,
    size: u32,
    outcome: Outcome,
) -> Option<Message> {
    if queue.reports_outcomes() || (outcome.opens_window() && queue.deduplicator().keeps_key(position.id)) {
        leave_with(queue, &mut storage.journal, position, size, PendingAction::Report(outcome));
        None
    } else {
        remove_unreported(queue, storage, position, size)
    }
}

#[inline(always)]
pub(crate) fn remove_unreported(
    queue: &mut Queue,
    storage: &mut Storage,
    position: Position,
    size: u32,
) -> Option<Message> {
    queue.record(&mut storage.journal, position.id, QueueEvent::Left { level: position.level, size });
    storage.cache.release(position.id, size)
}

fn leave_with(
    queue: &mut Queue,
    journal: &mut PendingBatches,
    position: Position,
    size: u32,
    action: PendingAction,
) {
    queue.record(journal, position.id, QueueEvent::LeftWithAction { level: position.level, size, action });
}

#[inline]
pub(crate) fn schedule_if_finalizing(queue: &Queue, scheduler: &mut Scheduler) {
    if !queue.contents.finalizing().is_empty() {
        scheduler.schedule(queue.id());
    }
}

/// A consumer has acked the message, after publishing this copy of it.
#[cold]
pub(super) fn remove_copied(
    queue: &mut Queue,
    storage: &mut Storage,
    position: Position,
    size: u32,
    copied: Copied,
) {
    let outcome = copied.outcome();
    if queue.reports_outcomes() {
        queue.outstanding.get_or_insert_default().note_error_queue(position.id, copied);
    }
    remove(queue, storage, position, size, outcome);
}

/// A consumer has published a copy of the delivery with this stamp. Returns false if the outcome of the
/// original has been reported already.
pub(crate) fn note_copy(
    queue: &mut Queue,
    journal: &mut PendingBatches,
    original: &Stamp,
    copied: &Copied,
) -> bool {
    let id = original.message;
    let is_held = queue.outstanding.as_mut().is_some_and(|it| it.note_copy(original, copied));
    if is_held || queue.contents.locate(id).is_some() {
        return true;
    }
    let action = queue.contents.finalizing().action_for(id);
    if action == Some(PendingAction::Report(Outcome::Acked)) {
        queue.outstanding.get_or_insert_default().note_error_queue(id, copied.clone());
        queue.record(journal, id, QueueEvent::Amended(PendingAction::Report(copied.outcome())));
    }
    action.is_some()
}

/// The message leaves, as a dead letter if the queue has a place for those.
pub(crate) fn discard(
    queue: &mut Queue,
    storage: &mut Storage,
    position: Position,
    size: u32,
    reason: DeathReason,
) {
    count_death(queue, reason);
    match action_at_death(queue, reason, MessageFlags::NONE) {
        Some(action) => {
            if matches!(reason, DeathReason::Rejected | DeathReason::DeliveryLimit) {
                queue.dead_letters.note_given_up(position.id);
            }
            leave_with(queue, &mut storage.journal, position, size, action);
        }
        // A late ack may still come, and will need to know its key.
        None if queue.timed_out.contains(position.id) => {
            leave_with(
                queue,
                &mut storage.journal,
                position,
                size,
                PendingAction::Report(Outcome::Died(reason)),
            );
        }
        None => drop(remove(queue, storage, position, size, Outcome::Died(reason))),
    }
}

/// The message cannot be delivered. It leaves as a dead letter, even if the queue has no place for those.
#[cold]
pub(super) fn give_up(queue: &mut Queue, journal: &mut PendingBatches, position: Position, size: u32) {
    let reason = DeathReason::Rejected;
    count_death(queue, reason);
    queue.dead_letters.note_given_up(position.id);
    let action = action_at_death(queue, reason, MessageFlags::NONE);
    leave_with(queue, journal, position, size, action.unwrap_or(PendingAction::DeadLetter(reason)));
}

/// What is to be done for a message that dies here, unless it is to be dropped.
pub(super) fn action_at_death(
    queue: &Queue,
    reason: DeathReason,
    flags: MessageFlags,
) -> Option<PendingAction> {
    let rules = &queue.rules;
    let is_guarded = rules.is_guarded() || (queue.contents.flags() | flags).has(MessageFlags::OWES_RECEIPT);
    // Without a dead-letter exchange, only what nobody has asked to drop is kept.
    let has_fallback = match reason {
        _ if rules.dead_letters.is_some() => is_guarded,
        DeathReason::DeliveryLimit => rules.retry_delays.is_some() || (is_guarded && !rules.has_chosen_limit),
        DeathReason::Rejected if rules.retry_delays.is_some() => true,
        DeathReason::Rejected | DeathReason::Expired | DeathReason::MaxLength => return None,
    };
    Some(if has_fallback {
        PendingAction::GuardedDeadLetter(reason)
    } else {
        PendingAction::DeadLetter(reason)
    })
}

pub(super) fn count_death(queue: &mut Queue, reason: DeathReason) {
    let action = action_at_death(queue, reason, MessageFlags::NONE);
    let strategy = match &queue.rules.dead_letters {
        _ if matches!(action, Some(PendingAction::GuardedDeadLetter(_))) => DeadLetterStrategy::AtLeastOnce,
        None => DeadLetterStrategy::Disabled,
        Some(target) if target.at_least_once => DeadLetterStrategy::AtLeastOnce,
        Some(_) => DeadLetterStrategy::AtMostOnce,
    };
    queue.counts.dead_letters()[strategy as usize][reason as usize] += 1;
}

/// The queue is about to be deleted, so the deliveries under way count as lost.
pub(crate) fn write_off_deliveries(queue: &mut Queue, journal: &mut PendingBatches) {
    for Position { id, .. } in queue.contents.positions_after(MessageState::Unacked, None).collect::<Vec<_>>()
    {
        queue.record(journal, id, QueueEvent::Lost { count: queue.contents.loss_count(id) + 1 });
    }
}
