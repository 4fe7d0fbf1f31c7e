//! A message enters one queue.

use leveret_model::{DeathReason, Envelope, MessageId, MessageState, PublishRun, Role, Time};

use super::level::Position;
use super::{Queue, removal};
use crate::journal::batches::PendingBatches;
use crate::journal::record::{MessageFlags, QueueEvent};
use crate::routing::delay;
use crate::runtime::Context;
use crate::storage::Storage;

/// A run's messages have the time at which they were encoded as that of their arrival. It may be this far back.
const MAX_RUN_AGE_MS: u64 = 10;

/// Whether each message of the run can simply be given to `add`.
pub(crate) fn takes_run(queue: &Queue, run: &PublishRun, now: Time) -> bool {
    let max_age_ms = if queue.rules.message_ttl_ms.is_some() { 0 } else { MAX_RUN_AGE_MS };
    let is_recent = |arrival: Time| (arrival..=arrival.plus_ms(max_age_ms)).contains(&now);
    if queue.holding_queue().is_some() {
        return false;
    } else if queue.is_stream() {
        // A chunk of several messages has no room for their native parts.
        return run.messages().first().is_some_and(|first| !first.envelope().format.has_native_part());
    }
    run.messages().first().is_some_and(|first| is_recent(first.arrival()))
        && queue.rules.deduplication.is_none()
        && queue.ledger.is_none()
        && !queue.length_limits().refuse(run.messages().len() as u64, run.body_bytes())
}

/// Takes the message, however full the queue is.
#[inline(always)]
pub(crate) fn add(queue: &mut Queue, cx: &mut Context, id: MessageId, envelope: &Envelope<'_>) {
    let (storage, now) = (&mut cx.storage, cx.now);
    match queue.definition.role {
        Role::Delays(_) => return add_delayed(queue, &mut storage.journal, id, envelope, now),
        Role::Undelivered | Role::AuditTrail | Role::Staging(_) | Role::Holding(_) => {
            return add_plain(queue, &mut storage.journal, id, envelope);
        }
        _ => {}
    }
    let (level, size) = (queue.rules.level_of(envelope.priority), envelope.body.len() as u32);
    queue.counts.published += 1;
    let is_retry =
        queue.rules.deduplication.is_some() && queue.identities().original_of(storage, envelope).is_some();
    let flags = MessageFlags::of(envelope) | MessageFlags::IS_RETRY.when(is_retry);
    queue.record(&mut storage.journal, id, QueueEvent::Arrived { level, size, flags });
    let at = envelope.ttl_ms.map_or(Time::NEVER, |ttl_ms| now.plus_ms(ttl_ms));
    if queue.expiry.is_out_of_turn(at, queue.contents.count() == 1) {
        queue.record(&mut storage.journal, id, QueueEvent::Expires { size, at });
    }
    if queue.rules.deduplication.is_some() || queue.groups.is_some() || queue.ledger.is_some() {
        tell_features(queue, storage, Position { id, level }, envelope, now);
    }
}

/// Does nothing unless the queue is a stream.
#[inline(never)]
pub(crate) fn append(queue: &mut Queue, cx: &mut Context, id: MessageId, chunk: &Envelope<'_>) {
    if let Some((stream, retention)) = queue.stream.as_mut().zip(queue.rules.retention.as_ref()) {
        queue.counts.published += u64::from(chunk.message_count());
        stream.log.append(cx, retention, id, chunk);
    }
}

/// The queue is full. Returns whether it dead-letters the message, and so holds it for now.
#[cold]
pub(crate) fn refuse(queue: &mut Queue, cx: &mut Context, id: MessageId, envelope: &Envelope<'_>) -> bool {
    let action = removal::action_at_death(queue, DeathReason::MaxLength, MessageFlags::of(envelope));
    let Some(action) = action.filter(|_| queue.rules.dead_letters_refusals()) else { return false };
    removal::count_death(queue, DeathReason::MaxLength);
    queue.record(&mut cx.storage.journal, id, QueueEvent::RejectedOnArrival(action));
    true
}

/// Apart from `add`, to keep that small for the queues that have none of these.
#[inline(never)]
fn tell_features(
    queue: &mut Queue,
    storage: &mut Storage,
    position: Position,
    envelope: &Envelope<'_>,
    now: Time,
) {
    let lacks_key =
        queue.rules.deduplication.is_some() && !queue.deduplicator().take_key(storage, position.id, envelope);
    if lacks_key {
        queue.counts.guarantees().without_key += 1;
    }
    if let Some(groups) = queue.groups.as_mut().filter(|groups| !groups.is_sorting()) {
        groups.sort(position, MessageState::Ready, Some(envelope), &queue.contents);
    }
    let original = queue.ledger.as_ref().and_then(|_| queue.identities().original_of(storage, envelope));
    if let Some(ledger) = &mut queue.ledger {
        let has_id = ledger.published(storage, position.id, envelope, original, now);
        queue.counts.guarantees().without_id += u64::from(!has_id);
    }
}

/// It has no flags: its priority, its time to live and any receipt are for the queue that it goes on to.
#[inline(never)]
fn add_plain(queue: &mut Queue, journal: &mut PendingBatches, id: MessageId, envelope: &Envelope<'_>) {
    queue.counts.published += 1;
    let size = envelope.body.len() as u32;
    queue.record(journal, id, QueueEvent::Arrived { level: 0, size, flags: MessageFlags::NONE });
}

/// Its time to live begins only when it is routed on.
#[inline(never)]
fn add_delayed(
    queue: &mut Queue,
    journal: &mut PendingBatches,
    id: MessageId,
    envelope: &Envelope<'_>,
    now: Time,
) {
    let (size, until) = (envelope.body.len() as u32, now.plus_ms(delay::requested_ms(envelope)));
    let flags = MessageFlags::OWES_RECEIPT.when(envelope.owes_receipt)
        | MessageFlags::IS_RETRY.when(envelope.is_waiting_retry());
    queue.record(journal, id, QueueEvent::Arrived { level: 0, size, flags });
    queue.record(journal, id, QueueEvent::Postponed { level: 0, size, until });
}
