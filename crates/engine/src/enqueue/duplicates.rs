//! Keeping duplicates out of queues. A message waits until the index has said whether it knows the key.

use leveret_model::{
    Envelope, ExchangeId, FAILED_SEQUENCES, FIRST_SEQUENCE, QueueId, Receipt, ReceiptRequest, Undelivered,
    UndeliveredOrigin, UndeliveredReason, Value,
};

use super::put::keep_as_undelivered;
use super::targets::Targets;
use super::{copies, death, receipts, targets};
use crate::queue::deduplication::{Duplicate, IndexAsked};
use crate::queue::stamp::Stamps;
use crate::queue::table::Queues;
use crate::queue::{failures, reporting, stamp};
use crate::runtime::Context;
use crate::state::State;
use crate::storage::Storage;

/// Moves the queues that hold the message's key to `targets.duplicates`. Fails while some answer is still to
/// come. The keys that are unknown then count as free.
pub(crate) fn filter(
    state: &State,
    cx: &mut Context,
    targets: &mut Targets,
    envelope: &Envelope<'_>,
) -> Result<(), IndexAsked> {
    let (mut outcome, mut own_checksum) = (Ok(()), None);
    let stamps = Stamps::of(envelope, cx.storage.salt);
    let delivered_elsewhere = stamps.latest().filter(|it| it.is_new && !targets.queues.contains(&it.queue));
    targets.queues.retain(|&mut id| {
        let (queue, storage) = (&state.queues[id], &mut cx.storage);
        let holder = queue.deduplicator().holder_for(storage, envelope, cx.now);
        outcome = outcome.and(holder.map(drop));
        let Ok(Some((first, owner))) = holder else { return true };
        // An error queue must have each queue's failure, also after an earlier one has been dealt with.
        if delivered_elsewhere.is_some_and(|stamp| stamp.is_set_aside_by(envelope, queue.name())) {
            let is_held = queue.deduplicator().holds_failure(storage, envelope, cx.now);
            outcome = outcome.and(is_held.map(drop));
            if !matches!(is_held, Ok(true)) {
                return true;
            }
        }
        let differs =
            |checksum| checksum != *own_checksum.get_or_insert_with(|| crc32fast::hash(envelope.body));
        let body_differs = owner.checksum.is_some_and(differs);
        targets
            .duplicates
            .push((id, Duplicate { first, original: owner.sequence, published: owner.first, body_differs }));
        false
    });
    if targets.duplicates.iter().any(|(_, it)| failures::is_checksum(it.published)) {
        admit_other_failure(state, &cx.storage, targets, envelope);
    }
    if envelope.is_stamped && !targets.duplicates.is_empty() {
        admit_waiting_retry(state, cx, targets, envelope);
    }
    outcome
}

/// A message is no duplicate of one that has failed in other queues than it has. That is not so in a queue
/// which it only passes on its way back to one that it has failed in.
#[cold]
fn admit_other_failure(state: &State, storage: &Storage, targets: &mut Targets, message: &Envelope<'_>) {
    let vhost = state.vhost_of(targets.duplicates[0].0);
    let mut homes = failures::delivered_by(message, storage.salt);
    homes.extend(failures::died_in(message).filter_map(|name| vhost.queue(name)));
    homes.retain(|id| targets.queues.contains(id) || targets.duplicates.iter().any(|it| it.0 == *id));
    let differs = |&mut (id, duplicate): &mut (QueueId, Duplicate)| {
        let queue = &state.queues[id];
        homes.iter().all(|&home| home == id)
            && queue.identities().original_of(storage, message).is_none()
            && failures::checksum(message, queue.definition(), storage.salt)
                .is_some_and(|it| failures::differ(it, duplicate.published))
    };
    targets.queues.extend(targets.duplicates.extract_if(.., differs).map(|(id, _)| id));
}

/// Retries from several queues may share a delay queue. Each is checked when it is back in its own queue.
#[cold]
fn admit_waiting_retry(state: &State, cx: &Context, targets: &mut Targets, copy: &Envelope<'_>) {
    let holders: Vec<_> = targets.duplicates.iter().map(|(id, _)| *id).collect();
    if let Some(delay_queue) = copies::delay_queue_among(state, cx, &holders, copy) {
        targets.duplicates.retain(|(id, _)| *id != delay_queue);
        targets.queues.push(delay_queue);
    }
}

/// As `filter`, for a dead letter, which is a duplicate in two cases. One that has only expired may have been
/// sent twice through a delay queue, unless it may be a retry whose consumer left out the stamp. And while one
/// that has failed has waited to come back, its producer may have sent it again.
pub(super) fn filter_dead_letter(
    state: &State,
    cx: &mut Context,
    targets: &mut Targets,
    dead_letter: &Envelope<'_>,
) -> Result<(), IndexAsked> {
    let (published, homes) =
        (dead_letter.number_annotation(FIRST_SEQUENCE), returns_to(&state.queues, targets, dead_letter));
    if published.is_none() && homes.is_empty() {
        return Ok(());
    }
    filter(state, cx, targets, dead_letter)?;
    let may_be_retry = stamp::is_celery_task(dead_letter.headers())
        || Stamps::of(dead_letter, cx.storage.salt).latest().is_some();
    let is_no_duplicate = |(id, duplicate): &mut (QueueId, Duplicate)| match published {
        Some(published) => published > duplicate.original && !may_be_retry,
        None => homes.iter().any(|&(home, sequence)| home == *id && duplicate.original < sequence),
    };
    targets.queues.extend(targets.duplicates.extract_if(.., is_no_duplicate).map(|(id, _)| id));
    Ok(())
}

/// The targets in which the dead letter had failed before it waited for a TTL, with its sequence number there.
fn returns_to(queues: &Queues, targets: &Targets, dead_letter: &Envelope<'_>) -> Vec<(QueueId, u64)> {
    let failed =
        dead_letter.annotations.get(FAILED_SEQUENCES).filter(|_| death::failed_in(dead_letter).is_none());
    let Some(failed) = failed.and_then(Value::as_table) else { return Vec::new() };
    let sequence_in = |id| failed.get(&**queues[id].name())?.as_integer();
    targets.queues.iter().filter_map(|&id| Some((id, sequence_in(id)?.cast_unsigned()))).collect()
}

/// Accounts for `targets.duplicates`. A message with another body than the first is kept as undelivered, once
/// for all of them. Returns whether it was.
pub(crate) fn drop_all(
    state: &mut State,
    cx: &mut Context,
    targets: &Targets,
    envelope: &Envelope<'_>,
) -> bool {
    let Some(&(first, _)) = targets.duplicates.first() else { return false };
    if envelope.is_stamped && targets.queues.is_empty() {
        copies::note_duplicate(state, cx, envelope, first);
    }
    let mut conflicts = Vec::new();
    for &(id, duplicate) in targets.duplicates.iter().rev() {
        let queue = &mut state.queues[id];
        reporting::report_duplicate(queue, cx, envelope, duplicate);
        if duplicate.body_differs && (envelope.persistent || queue.stores(&cx.storage.journal, envelope)) {
            queue.counts_mut().guarantees().sent_to_undelivered += 1;
            conflicts.push(queue.name().clone());
        }
        if let Some(request) = ReceiptRequest::of(envelope, cx.now, 0) {
            let message_id = queue.rules().ids.of(envelope);
            let receipt = Receipt {
                message_id: message_id.as_deref(),
                outcome: "duplicate",
                first: Some(duplicate.first),
                body_differs: duplicate.body_differs,
                ..Receipt::default()
            };
            receipts::send_from(state, cx, id, &request, receipt);
        }
    }
    let is_kept = !conflicts.is_empty();
    if is_kept {
        let why = Undelivered {
            reason: UndeliveredReason::Duplicate,
            origin: UndeliveredOrigin::Queues(conflicts),
        };
        keep_as_undelivered(state, cx, state.queues[first].vhost(), envelope, &why);
    }
    is_kept
}

/// Asks the index for the key of a message that will come soon, so that one lookup serves many.
pub(crate) fn prefetch(state: &State, cx: &mut Context, exchange: ExchangeId, envelope: &Envelope<'_>) {
    let targets = targets::route(state, cx, exchange, envelope).unwrap_or_default();
    prefetch_in(&state.queues, cx, &targets.queues, envelope);
}

pub(crate) fn prefetch_in(queues: &Queues, cx: &mut Context, targets: &[QueueId], envelope: &Envelope<'_>) {
    for &id in targets {
        _ = queues[id].deduplicator().holder_for(&mut cx.storage, envelope, cx.now);
    }
}
