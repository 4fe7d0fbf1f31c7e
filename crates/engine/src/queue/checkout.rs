//! A message leaves the ready ones for a client. Every kind of consumer gets its messages through `checkout`.

use leveret_model::{
    BatchNumber, DeathReason, Delivery, DeliveryAnnotations, DeliveryTag, Envelope, Message, MessageId,
    MessageState, Outcome, REDELIVERED, SessionId, Time,
};

use super::ledger::MAX_RECORDED_ATTEMPTS;
use super::ledger::line::Recipient;
use super::level::Position;
use super::outstanding::Tracking;
use super::stamp::Stamps;
use super::{Queue, order, paging, removal};
use crate::journal::batches::PendingBatches;
use crate::journal::record::QueueEvent;
use crate::runtime::Context;
use crate::runtime::scheduler::SLICE;
use crate::runtime::timers::Timer;
use crate::storage::Storage;

/// How many arrivals the journalled delivery mark runs ahead of the deliveries. A longer lead saves syncs; a
/// shorter one flags fewer messages as redelivered for nothing after a crash.
const MARK_LEAD: u64 = 1 << 16;

/// Who takes a message, and how.
pub(crate) struct Taker<'a> {
    pub session: SessionId,
    pub tag: DeliveryTag,
    pub no_ack: bool,
    /// The message stays in the queue, unacked. With `no_ack`, that is so only until a gateway has received it.
    pub holds: bool,
    /// It asks for one message, and is not a consumer.
    pub is_get: bool,
    pub recipient: &'a Recipient,
    /// A larger message must wait for sockets to take their output. `None` if any must.
    pub max_body_bytes: Option<usize>,
}

pub(crate) struct Checkout {
    pub delivery: Delivery,
    /// That of the body.
    pub size: u32,
    /// The batch that must be durable before the client gets the message.
    pub durable_after: BatchNumber,
    /// Whether the queue must hear of copies that the session publishes while it holds the message.
    pub is_tracked: bool,
}

/// Why a queue does not give out its next message now. It will be served again by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// A whole word, or each `Result` with it has the message copied at odd offsets, which stalls the processor.
#[repr(u64)]
pub(crate) enum Unavailable {
    /// The message is being read from disk.
    Reading,
    /// The message had expired, and has been discarded. The next one may be available.
    Expired,
    /// The index is behind, or sockets are with their output.
    Backpressure,
}

/// `position` is what `order::next` has given.
#[inline(always)]
pub(crate) fn checkout(
    queue: &mut Queue,
    cx: &mut Context,
    position: Position,
    taker: &Taker<'_>,
) -> Result<Checkout, Unavailable> {
    // Each delivery adds a row to the ledger.
    if queue.ledger.is_some() && cx.storage.memtable.is_behind() {
        cx.scheduler.await_capacity(queue.id());
        return Err(Unavailable::Backpressure);
    }
    let message =
        paging::load(queue, &cx.storage.cache, &mut cx.scheduler, position.id).ok_or(Unavailable::Reading)?;
    let envelope = message.envelope();
    let size = envelope.body.len() as u32;
    if queue.rules.deadline(message, envelope.ttl_ms) < cx.now {
        removal::discard(queue, &mut cx.storage, position, size, DeathReason::Expired);
        cx.scheduler.schedule(queue.id());
        return Err(Unavailable::Expired);
    }
    if Some(envelope.body.len()) > taker.max_body_bytes {
        cx.scheduler.await_output(queue.id(), cx.now);
        return Err(Unavailable::Backpressure);
    }
    let (redelivered, durable_after) = mark_delivered(queue, &mut cx.storage.journal, position);
    let redelivered =
        redelivered || (!envelope.annotations.is_empty() && envelope.annotations.get(REDELIVERED).is_some());
    let is_counted = redelivered && queue.rules.counts_failures;
    let failure_count = if is_counted { queue.contents.failure_count(position.id) } else { 0 };
    let has_added = queue.contents.added_headers().is_some_and(|added| added.of(position.id).is_some());
    let is_annotated =
        failure_count > 0 || has_added || needs_annotations(&envelope) || queue.rules.tracks_messages();
    let is_tracked = is_annotated && !taker.no_ack && queue.identities().are_stamped(&envelope);
    let annotations = is_annotated.then(|| annotate(queue, cx, taker, position.id, failure_count));
    queue.counts.deliveries.count(taker.is_get, taker.no_ack, redelivered);
    // Taking the cache's own reference saves two atomic operations.
    let mut released = None;
    if !taker.holds {
        released = removal::remove(queue, &mut cx.storage, position, size, Outcome::Acked);
        removal::schedule_if_finalizing(queue, &mut cx.scheduler);
    } else {
        queue.contents.hold(position, size);
        queue.groups.iter_mut().for_each(|groups| groups.take(position));
    }
    let message = released.unwrap_or_else(|| loaded(&cx.storage, position.id));
    let delivery = Delivery { tag: taker.tag, message_id: position.id, message, redelivered, annotations };
    Ok(Checkout { delivery, size, durable_after, is_tracked })
}

#[inline(always)]
fn needs_annotations(envelope: &Envelope<'_>) -> bool {
    envelope.owes_receipt || envelope.is_stamped || !envelope.annotations.is_empty()
}

/// A message that `checkout_followers` has taken.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Follower {
    pub id: MessageId,
    /// That of the body.
    pub size: u32,
}

/// Goes on after a `checkout` of `first`, which was not a redelivery, for the same consumer. It takes the messages
/// that wait for the same batch as `first` and need nothing but to be marked as delivered. `wants_more` is told the
/// encoded length of each. With `no_ack`, the caller must release them from the cache.
#[inline(always)]
pub(crate) fn checkout_followers(
    queue: &mut Queue,
    storage: &mut Storage,
    first: Position,
    no_ack: bool,
    followers: &mut Vec<Follower>,
    mut wants_more: impl FnMut(usize) -> bool,
) {
    let has_features = queue.groups.is_some()
        || queue.rules.tracks_messages()
        || queue.rules.expires_messages(&queue.contents)
        || queue.contents.added_headers().is_some()
        || queue.reports_outcomes();
    if has_features || queue.contents.levels().len() > 1 {
        return;
    }
    let last = last_follower(queue, &storage.journal, first);
    while let Some(id) = queue.contents.level(first.level).ready.first()
        && (id <= last && id.is_stored() == first.id.is_stored())
        && let Some(message) = storage.cache.get(id)
        && let envelope = message.envelope()
        && !needs_annotations(&envelope)
    {
        let size = envelope.body.len() as u32;
        if no_ack {
            queue.record(&mut storage.journal, id, QueueEvent::Left { level: first.level, size });
        } else {
            queue.contents.hold(Position { id, ..first }, size);
        }
        followers.push(Follower { id, size });
        if !wants_more(message.encoded_len()) {
            break;
        }
    }
    queue.contents.level(first.level).delivered = followers.last().map_or(first.id, |last| last.id);
    queue.counts.deliveries.count_consumed(followers.len() as u64, no_ack);
    if queue.rules.has_two_priorities {
        queue.round.advance(followers.len() as u64);
    }
}

/// A later message needs a delivery mark, waits for another batch, or starts a read.
fn last_follower(queue: &mut Queue, journal: &PendingBatches, first: Position) -> MessageId {
    let mut last = queue.paging.read_ahead_at.filter(|at| *at > first.id).map_or(u64::MAX, |at| at.0 - 1);
    if first.id.is_stored() && queue.definition.is_journalled() {
        last = last.min(queue.contents.level(first.level).mark.0).min(journal.last_synced_with(first.id).0);
    }
    MessageId(last)
}

#[inline]
pub(crate) fn loaded(storage: &Storage, id: MessageId) -> Message {
    storage.cache.get(id).expect("nothing is evicted during a checkout").clone()
}

/// Returns whether it is a redelivery, and the batch that it waits for. That covers the delivery mark as
/// well as the message, so that no crash can bring the message back as new.
#[inline]
fn mark_delivered(
    queue: &mut Queue,
    journal: &mut PendingBatches,
    position: Position,
) -> (bool, BatchNumber) {
    let Position { id, level: priority } = position;
    if queue.rules.has_two_priorities {
        queue.round.advance(1);
    }
    let level = queue.contents.level(priority);
    let (mut redelivered, mark) = (id <= level.delivered, level.mark);
    level.delivered = level.delivered.max(id);
    let mut durable_after = BatchNumber::default();
    if id.is_stored() && queue.definition.is_journalled() {
        if id > mark {
            // A cluster journals each delivery anyway, so its mark can be exact.
            let lead = if journal.takes_transient() { 0 } else { MARK_LEAD };
            let ahead = MessageId::new(id.sequence() + lead, true);
            queue.record(journal, ahead, QueueEvent::Marked { level: priority });
            queue.mark_batch = journal.await_all();
        }
        durable_after = journal.await_message(id).max(queue.mark_batch);
    }
    queue.timed_out.forget(id);
    if let Some(groups) = &queue.groups {
        (durable_after, redelivered) = (durable_after.max(groups.awaited_by(id)), groups.has_returned(id));
    }
    (redelivered || queue.contents.was_restored(id), durable_after)
}

/// Also puts the delivery in the ledger, as a queue that has one annotates all its deliveries.
#[inline(never)]
fn annotate(
    queue: &mut Queue,
    cx: &mut Context,
    taker: &Taker<'_>,
    id: MessageId,
    failure_count: u32,
) -> Box<DeliveryAnnotations> {
    let message = &loaded(&cx.storage, id);
    let (envelope, storage) = (message.envelope(), &mut cx.storage);
    let (mut stamps, redeliveries) =
        (Stamps::of(&envelope, storage.salt), queue.contents.redelivery_count(id));
    if queue.identities().are_stamped(&envelope) {
        let delivery = queue.outstanding.get_or_insert_default().next_delivery(storage.run());
        let stamp = queue.identities().stamp(storage, id, message, &stamps, delivery, redeliveries);
        if !taker.no_ack {
            queue.outstanding_mut().insert(
                taker.session,
                taker.tag,
                Tracking { stamp: stamp.clone(), copied: None },
            );
        }
        stamps.push(stamp);
    }
    if let Some(ledger) = queue.ledger.as_mut().filter(|_| redeliveries < MAX_RECORDED_ATTEMPTS) {
        ledger.delivered(storage, id, &envelope, taker.recipient.clone(), cx.now);
    }
    let added = queue.contents.added_headers().and_then(|added| added.of(id)).cloned();
    let is_finished_late = queue.contents.is_finished_late(id);
    Box::new(DeliveryAnnotations {
        failure_count,
        is_finished_late,
        stamps: stamps.text(storage.salt),
        added,
    })
}

/// For a delivery that an earlier leader has made. Returns false if the queue has no such ready message.
pub(crate) fn hold_again(queue: &mut Queue, position: Position, size: u32) -> bool {
    let is_ready = queue.contents.locate(position.id) == Some((position, MessageState::Ready));
    if is_ready {
        queue.contents.hold(position, size);
    }
    is_ready
}

/// Makes one slice of the messages deliverable whose group is not yet known or whose retry delay is over.
/// Returns how many.
pub(crate) fn prepare(queue: &mut Queue, cx: &mut Context) -> usize {
    let mut prepared = if order::is_sorting_groups(queue) { sort_groups(queue, cx) } else { 0 };
    if !queue.contents.dues.is_empty() {
        prepared += wake(queue, &mut cx.storage.journal, cx.now);
        if let Some(due) = queue.contents.dues.first() {
            cx.scheduler.timers.fire_by(Timer::Messages(queue.id()), due.at);
        }
    }
    prepared
}

fn sort_groups(queue: &mut Queue, cx: &mut Context) -> usize {
    let Some(groups) = &mut queue.groups else { return 0 };
    groups.restore(&queue.contents, SLICE);
    let Some(last) = groups.sorted_through().filter(|_| !groups.is_restoring()) else {
        cx.scheduler.schedule(queue.definition.id);
        return SLICE;
    };
    let unsorted = queue.contents.arrivals_after(last, SLICE);
    for (done, &(position, state)) in unsorted.iter().enumerate() {
        let is_wanted = groups.covers(position.id) && !queue.paging.is_unreadable(position.id);
        let envelope = cx.storage.cache.get(position.id).filter(|_| is_wanted).map(Message::envelope);
        if is_wanted && envelope.is_none() {
            paging::request_read(queue, &mut cx.scheduler, Some(position.id));
            return done;
        }
        groups.sort(position, state, envelope.as_ref(), &queue.contents);
        cx.scheduler.retry_gets();
    }
    if unsorted.len() < SLICE {
        groups.finish_sorting();
        cx.scheduler.retry_gets();
    } else {
        cx.scheduler.schedule(queue.definition.id);
    }
    unsorted.len()
}

fn wake(queue: &mut Queue, journal: &mut PendingBatches, now: Time) -> usize {
    for done in 0..SLICE {
        let Some(due) = queue.contents.dues.first().filter(|due| due.at <= now) else { return done };
        match queue.contents.locate(due.id) {
            Some((Position { level, .. }, MessageState::Waiting)) => {
                queue.record(journal, due.id, QueueEvent::Woke { level, size: due.size });
            }
            _ => drop(queue.contents.dues.pop()),
        }
    }
    SLICE
}

/// Brings the delivery marks back to what was really delivered, for a start or a clean stop.
pub(crate) fn tighten_marks(queue: &mut Queue, journal: &mut PendingBatches) {
    for index in 0..queue.contents.levels().len() {
        let level = &queue.contents.levels()[index];
        let exact = MessageId::new(level.delivered.sequence(), true);
        if exact < level.mark {
            queue.record(journal, exact, QueueEvent::Marked { level: level.priority });
        }
    }
}
