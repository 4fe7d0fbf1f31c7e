//! The copies that consumers publish of what they were delivered: to retry, to give up, or to pass it on.
//!
//! A copy in the same queue, or on a delayed way back to it, takes the place of its original, with its key and
//! its receipt. A copy with error headers in another queue makes the original's ack count as `set_aside`.

use leveret_model::{
    Envelope, Outcome, QueueId, RECEIPT_REQUEST, Role, STAMPS, SessionId, TableBuf, Undelivered,
    UndeliveredOrigin, UndeliveredReason, Value, WAITING_RETRY, receipt_queue_of,
};

use super::insert::{IfFull, insert_into};
use super::round_trip::way_back;
use super::targets::Targets;
use super::{death, receipts};
use crate::queue::ledger::line::Ending;
use crate::queue::outstanding::Copied;
use crate::queue::stamp::{Stamp, Stamps};
use crate::queue::table::Queues;
use crate::queue::{removal, reporting, stamp};
use crate::routing::router::QueueIds;
use crate::runtime::Context;
use crate::state::{State, connections};
use crate::storage::Storage;

/// A copy that asks for a receipt elsewhere cannot take over its original's.
fn shares_receipt(original: &Stamp, copy: &Envelope<'_>) -> bool {
    let asked = receipt_queue_of(copy);
    asked.is_empty() || original.receipt.as_ref().is_none_or(|request| *request.to == *asked)
}

/// The annotations of `copy`, with these stamps and this request for a receipt in the place of its own.
fn annotations_of(copy: &Envelope<'_>, stamps: &str, request: Option<&[u8]>, is_waiting: bool) -> TableBuf {
    let is_replaced = |name: &[u8]| {
        name == STAMPS.as_bytes()
            || name == WAITING_RETRY.as_bytes()
            || (name == RECEIPT_REQUEST.as_bytes() && request.is_some())
    };
    let mut annotations: TableBuf = copy.annotations.entries().filter(|it| !is_replaced(it.name)).collect();
    annotations.push(STAMPS, Value::text(stamps));
    request.into_iter().for_each(|request| annotations.push(RECEIPT_REQUEST, Value::Bytes(request)));
    if is_waiting {
        annotations.push(WAITING_RETRY, Value::Bool(true));
    }
    annotations
}

/// Whether the message, which is on its way to `target`, is a copy of the delivery with this stamp.
fn is_copy_of(
    queues: &Queues,
    storage: &Storage,
    stamp: &Stamp,
    message: &Envelope<'_>,
    target: QueueId,
) -> bool {
    queues.get(stamp.queue).is_some_and(|queue| {
        queue.vhost() == queues[target].vhost()
            && queue.identities().identity(storage, message).0 == stamp.identity
    })
}

/// The stamps for a publish that has the id of a message which its session holds, and no stamp to say so.
/// `held_from` are the queues that have sent the session stamped deliveries.
#[inline(never)]
pub(crate) fn stamps_of_held_original(
    queues: &Queues,
    storage: &Storage,
    session: SessionId,
    mut held_from: impl Iterator<Item = QueueId>,
    publish: &Envelope<'_>,
) -> Option<String> {
    let mut stamps = Stamps::of(publish, storage.salt);
    // The session may also hold the same message from another queue.
    if stamps.latest().is_some_and(|it| it.is_new && is_copy_of(queues, storage, it, publish, it.queue)) {
        return None;
    }
    let held = held_from.find_map(|id| {
        let queue = queues.get(id)?;
        let (identity, has_id) = queue.identities().identity(storage, publish);
        let is_known = stamps.of_queue(id).is_some_and(|stamp| stamp.identity == identity);
        queue.outstanding()?.held_by(session, identity).filter(|_| has_id && !is_known)
    })?;
    stamps.push(held.clone());
    Some(stamps.text(storage.salt))
}

/// Whether a client's publish is a copy of a stored message that it has just been delivered. Frameworks drop
/// the delivery mode from such a copy, and it may be all that is left after the ack.
#[inline(never)]
pub(crate) fn is_copy_of_stored(queues: &Queues, storage: &Storage, publish: &Envelope<'_>) -> bool {
    let is_copy = |it: &Stamp| {
        it.is_new && it.message.is_stored() && is_copy_of(queues, storage, it, publish, it.queue)
    };
    Stamps::of(publish, storage.salt).latest().is_some_and(is_copy)
}

/// As `insert_into`, for a message with stamps.
#[cold]
pub(super) fn enqueue_copy(
    state: &mut State,
    cx: &mut Context,
    targets: &[QueueId],
    copy: &Envelope<'_>,
    stored: bool,
    if_full: IfFull,
) {
    let size = copy.body.len() as u64;
    let takes =
        |&id: &QueueId| if_full == IfFull::Accept || !state.queues[id].length_limits().refuse(1, size);
    let takers: QueueIds = targets.iter().copied().filter(takes).collect();
    let mut stamps = Stamps::of(copy, cx.storage.salt);
    let inherited = inherited_receipt(&state.queues, &cx.storage, &stamps, copy, &takers);
    let copied = use_latest_stamp(state, cx, &mut stamps, copy, &takers);
    let waits_in = match &copied {
        Some((_, Copied::RetriedLater(queue))) => Some(*queue),
        _ if copy.is_waiting_retry() => next_delay_queue(state, cx, &stamps, copy, targets, &takers),
        _ => None,
    };
    // Only the message that goes on as the retry may report on it, so the other queues get one of their own.
    let is_apart = |id: &QueueId| waits_in == Some(*id) || inherited.as_ref().is_some_and(|it| it.0 == *id);
    let (apart, others): (QueueIds, QueueIds) = targets.iter().copied().partition(is_apart);
    let stamps = stamps.text(cx.storage.salt);
    for &id in &apart {
        let request = inherited.as_ref().filter(|it| it.0 == id).map(|it| &it.1[..]);
        let annotations = annotations_of(copy, &stamps, request, waits_in == Some(id));
        let owes_receipt = copy.owes_receipt || request.is_some();
        let retry = Envelope { annotations: annotations.as_table(), owes_receipt, ..*copy };
        insert_into(&mut state.queues, cx, &[id], &retry, stored, if_full);
    }
    if !others.is_empty() {
        let (annotations, copies_log2) =
            (annotations_of(copy, &stamps, None, false), copy.copies_log2_in(1 + apart.len()));
        let plain = Envelope { annotations: annotations.as_table(), copies_log2, ..*copy };
        insert_into(&mut state.queues, cx, &others, &plain, stored, if_full);
    }
    if let Some((original, copied)) = copied {
        tell_original(state, cx, &original, copy, copied);
    }
}

/// The queue in which the copy takes over its original's request for a receipt, and that request. It is the
/// queue that delivered the original or, for a dead letter that is sent back, the one that it died in.
fn inherited_receipt(
    queues: &Queues,
    storage: &Storage,
    stamps: &Stamps,
    copy: &Envelope<'_>,
    takers: &[QueueId],
) -> Option<(QueueId, Vec<u8>)> {
    let retry = stamps.iter().find(|it| takers.contains(&it.queue)).map(|it| (it, it.queue));
    let sent_back = || {
        // One that has expired may only have waited there, and be sent to wait again.
        let died_in = death::failed_in(copy)?;
        let queue = takers.iter().find(|&&id| **queues[id].name() == *died_in)?;
        Some((stamps.latest().filter(|it| it.is_new)?, *queue))
    };
    let inherits = |&(stamp, queue): &(&Stamp, QueueId)| {
        is_copy_of(queues, storage, stamp, copy, queue) && shares_receipt(stamp, copy)
    };
    let (stamp, queue) = retry.filter(inherits).or_else(|| sent_back().filter(inherits))?;
    Some((queue, stamp.receipt.as_ref()?.encode()))
}

/// Whether a retry that has left a delay queue, and has been routed, is back or still on its way.
#[cold]
pub(super) fn retry_goes_on(state: &State, cx: &Context, targets: &Targets, retry: &Envelope<'_>) -> bool {
    let takes = |&id: &QueueId| !state.queues[id].length_limits().refuse_outright(retry.body.len() as u64);
    let takers: QueueIds = targets.queues.iter().copied().filter(takes).collect();
    let stamps = Stamps::of(retry, cx.storage.salt);
    let is_back = |home: QueueId| takers.contains(&home) || targets.duplicates.iter().any(|it| it.0 == home);
    stamps.latest().is_some_and(|it| is_back(it.queue))
        || (!takers.is_empty()
            && next_delay_queue(state, cx, &stamps, retry, &targets.queues, &takers).is_some())
}

/// Where a retry that has left one delay queue goes on waiting.
fn next_delay_queue(
    state: &State,
    cx: &Context,
    stamps: &Stamps,
    retry: &Envelope<'_>,
    targets: &[QueueId],
    takers: &[QueueId],
) -> Option<QueueId> {
    let home = stamps.latest()?.queue;
    match *targets {
        _ if takers.contains(&home) => None,
        // Spares a chain of many delay queues a search at each. A queue that keeps dead letters is none.
        [only] => {
            let role = state.queues[only].definition().role;
            (role != Role::Undelivered && !role.is_fallback()).then_some(only)
        }
        _ => way_back(state, cx, takers, retry, home),
    }
}

/// The one of `queues` in which a consumer's copy would wait as a retry.
pub(crate) fn delay_queue_among(
    state: &State,
    cx: &Context,
    queues: &[QueueId],
    copy: &Envelope<'_>,
) -> Option<QueueId> {
    let home = Stamps::of(copy, cx.storage.salt).latest()?.queue;
    way_back(state, cx, queues, copy, home).filter(|&found| found != home)
}

/// A retry has left its delay queue, and will not come back to its own queue.
#[cold]
pub(super) fn end_waiting_retry(state: &mut State, cx: &mut Context, copy: &Envelope<'_>, outcome: Outcome) {
    let stamps = Stamps::of(copy, cx.storage.salt);
    let is_original =
        |it: &&Stamp| outcome.is_failure() && is_copy_of(&state.queues, &cx.storage, it, copy, it.queue);
    if let Some(original) = stamps.latest().filter(is_original) {
        correct_outcome(state, cx, original, copy, outcome.into());
    }
}

/// The queue drops this copy as a duplicate. If it is an error queue, with a copy from an earlier delivery,
/// the consumer has given up all the same.
#[cold]
pub(super) fn note_duplicate(state: &mut State, cx: &mut Context, copy: &Envelope<'_>, queue: QueueId) {
    let copied = use_latest_stamp(state, cx, &mut Stamps::of(copy, cx.storage.salt), copy, &[queue]);
    if let Some((original, copied @ Copied::SetAside(_))) = copied {
        tell_original(state, cx, &original, copy, copied);
    }
}

/// Marks the latest stamp as used, if it is new. Returns it with what the copy means for that delivery.
fn use_latest_stamp(
    state: &State,
    cx: &Context,
    stamps: &mut Stamps,
    copy: &Envelope<'_>,
    takers: &[QueueId],
) -> Option<(Stamp, Copied)> {
    let (latest, &first) = stamps.latest_mut().filter(|stamp| stamp.is_new).zip(takers.first())?;
    latest.is_new = false;
    if !is_copy_of(&state.queues, &cx.storage, latest, copy, first) {
        return None;
    }
    // Under another id it is a message of its own to the ledger and the producer.
    let takes_over = latest.id == state.queues[latest.queue].identities().id_checksum(copy)
        && shares_receipt(latest, copy);
    let name = state.queues[first].name();
    let copied = if takers.contains(&latest.queue) {
        takes_over.then_some(Copied::Retried)
    } else if latest.is_set_aside_by(copy, name) || is_refused_retry(state, cx, copy, latest.queue) {
        latest.error_route = Some(stamp::route_of(copy));
        Some(Copied::SetAside(name.clone()))
    } else {
        takes_over
            .then(|| way_back(state, cx, takers, copy, latest.queue))
            .flatten()
            .map(Copied::RetriedLater)
    };
    Some((latest.clone(), copied?))
}

/// Whether the copy is being kept as undelivered because `home`, or a delay queue on the way there, was full.
fn is_refused_retry(state: &State, cx: &Context, copy: &Envelope<'_>, home: QueueId) -> bool {
    let Some(Undelivered {
        reason: UndeliveredReason::CopyRefused,
        origin: UndeliveredOrigin::Queues(names),
    }) = Undelivered::of(copy)
    else {
        return false;
    };
    let full: Vec<_> = names.iter().filter_map(|name| state.vhost_of(home).queue(name)).collect();
    full == [home] || way_back(state, cx, &full, copy, home).is_some()
}

/// The ack may have come before the copy. What it reported is then corrected.
fn tell_original(state: &mut State, cx: &mut Context, original: &Stamp, copy: &Envelope<'_>, copied: Copied) {
    let is_in_time =
        removal::note_copy(&mut state.queues[original.queue], &mut cx.storage.journal, original, &copied);
    connections::record_tracking(&mut cx.storage.journal, &state.queues[original.queue], original.message);
    // A retry in the queue has a history of its own, which replaces the original's.
    if !is_in_time && copied != Copied::Retried {
        let outcome = copied.outcome();
        let ending = Ending { set_aside_in: copied.error_queue(), ..outcome.into() };
        correct_outcome(state, cx, original, copy, ending);
    }
}

fn correct_outcome(
    state: &mut State,
    cx: &mut Context,
    original: &Stamp,
    copy: &Envelope<'_>,
    ending: Ending,
) {
    let due = reporting::correct(&mut state.queues[original.queue], cx, original, copy, ending);
    receipts::send_due(state, cx, original.queue, due);
}
