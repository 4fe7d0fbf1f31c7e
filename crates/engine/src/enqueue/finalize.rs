//! Finalizing the messages that have left a queue. A message's dead letter, its receipt, its index rows and the
//! record that all this is done are in one batch, so no crash loses or doubles any of them.

use std::ops::RangeInclusive;

use leveret_model::{Envelope, Message, MessageId, Name, Outcome, QueueId, Undelivered, UndeliveredReason};

use super::dead_letter::{DeadLetterResult, Dying, dead_letter};
use super::death;
use super::put::keep_as_undelivered;
use super::targets::MakeRoom;
use super::{copies, receipts};
use crate::journal::action::PendingAction;
use crate::journal::record::QueueEvent;
use crate::queue::ledger::line::Moment;
use crate::queue::timed_out::DeadMessage;
use crate::queue::{features, paging, reporting};
use crate::routing::router::QueueIds;
use crate::runtime::Context;
use crate::runtime::scheduler::SLICE;
use crate::runtime::timers::Timer;
use crate::state::{State, connections};

/// How often a dead letter that must not be dropped looks for a queue again.
const RETRY_MS: u64 = 1000;
/// The ledger names no more of the queues that took one dead letter.
const MAX_NAMED_QUEUES: usize = 16;

/// Finalizes one slice of the queue's messages, and returns how many. The queue may have been deleted.
pub(crate) fn run(state: &mut State, cx: &mut Context, id: QueueId, make_room: MakeRoom<'_>) -> usize {
    let is_live = state.queues.is_live(id);
    for done in 0..SLICE {
        let queue = &mut state.queues[id];
        let Some((message_id, action)) = reporting::next_to_finalize(queue) else {
            if features::has_drained_ledger(queue) {
                state.update_features(cx, id);
            }
            state.queues.forget_deleted(id);
            return done;
        };
        // To read a stuck dead letter at every visit could push the queue's head out of memory, again and again.
        let retry_at = queue.dead_letters_mut().retry_at().filter(|&at| cx.now < at && is_live);
        if let (PendingAction::DeadLetter(_), Some(at)) = (action, retry_at) {
            cx.scheduler.timers.fire_by(Timer::Messages(id), at);
            return done;
        }
        let Some(message) = paging::load(queue, &cx.storage.cache, &mut cx.scheduler, message_id).cloned()
        else {
            return done;
        };
        match finalize_one(state, cx, id, message_id, &message, action, make_room) {
            DeadLetterResult::Done(_) => {}
            DeadLetterResult::Unroutable => {
                let at = cx.now.plus_ms(RETRY_MS);
                state.queues[id].dead_letters_mut().retry_later(at);
                cx.scheduler.timers.fire_by(Timer::Messages(id), at);
                return done;
            }
            DeadLetterResult::Wait => {
                cx.scheduler.await_capacity(id);
                return done;
            }
        }
        cx.storage.journal.seal_if_full();
        if cx.meter.is_slice_over() {
            break;
        }
    }
    cx.scheduler.schedule(id);
    SLICE
}

fn finalize_one(
    state: &mut State,
    cx: &mut Context,
    queue: QueueId,
    id: MessageId,
    message: &Message,
    action: PendingAction,
    make_room: MakeRoom<'_>,
) -> DeadLetterResult {
    // Taken now, so that the ledger has a death before its dead letter's arrival.
    let moment = Moment::next(&mut cx.storage, cx.now);
    let (envelope, first_sequence) = (message.envelope(), state.queues.last_sequence() + 1);
    cx.meter.add_rewrite(envelope.properties);
    cx.meter.add_rewrite(envelope.death_headers().as_bytes());
    let dying = |reason, is_guarded| Dying { queue, id, message, reason, is_guarded };
    let result = match action {
        _ if cx.storage.is_far_behind() => DeadLetterResult::Wait,
        PendingAction::Report(_) => DeadLetterResult::Done(QueueIds::new()),
        PendingAction::KeepAsUndelivered => {
            keep_from_deleted(state, cx, queue, id, &envelope);
            DeadLetterResult::Done(QueueIds::new())
        }
        PendingAction::DeadLetter(reason) => dead_letter(state, cx, &dying(reason, false), make_room),
        PendingAction::GuardedDeadLetter(reason) => dead_letter(state, cx, &dying(reason, true), make_room),
    };
    let DeadLetterResult::Done(targets) = &result else { return result };
    let dead_letters = first_sequence..=state.queues.last_sequence();
    let has_ledger = state.queues[queue].ledger().is_some();
    let taken_by = if has_ledger { holders_among(state, targets, &dead_letters) } else { Vec::new() };
    if let (Outcome::Died(_), Some(live)) = (action.outcome(), state.queues.get_mut(queue)) {
        reporting::await_late_ack(live, &cx.storage, id, message, dead_letters, targets);
        connections::record_death(&mut cx.storage.journal, live, id);
    }
    let due = reporting::finalize(&mut state.queues[queue], cx, id, message, action, moment, taken_by);
    receipts::send_due(state, cx, queue, due);
    if matches!(action, PendingAction::Report(_) | PendingAction::KeepAsUndelivered)
        && envelope.is_waiting_retry()
    {
        copies::end_waiting_retry(state, cx, &envelope, action.outcome());
    }
    result
}

fn ids_of(sequences: &RangeInclusive<u64>) -> impl Iterator<Item = MessageId> + use<> {
    sequences.clone().flat_map(|it| [true, false].map(|stored| MessageId::new(it, stored)))
}

/// Some of the queues that a dead letter was offered to may have refused it.
fn holders_among(state: &State, queues: &[QueueId], dead_letters: &RangeInclusive<u64>) -> Vec<Name> {
    let queues =
        queues.iter().filter_map(|&id| state.queues.get(id)).filter(|it| !it.definition().holds_delays());
    let holders = queues.filter(|queue| ids_of(dead_letters).any(|id| queue.contents().locate(id).is_some()));
    holders.take(MAX_NAMED_QUEUES).map(|queue| queue.name().clone()).collect()
}

/// The message was waiting in a delayed exchange, or was a dead letter of a temporary queue.
fn keep_from_deleted(
    state: &mut State,
    cx: &mut Context,
    queue: QueueId,
    id: MessageId,
    message: &Envelope<'_>,
) {
    let definition = state.queues[queue].definition();
    let why = if definition.holds_delays() {
        Undelivered::at_exchange(UndeliveredReason::ExchangeDeleted, &definition.name)
    } else {
        Undelivered::at_queue(
            UndeliveredReason::QueueDeleted,
            death::last_queue(message).unwrap_or(&definition.name),
        )
    };
    if message.persistent || id.is_stored() {
        keep_as_undelivered(state, cx, definition.vhost, message, &why);
        state.queues.guarantee_counts(queue, &mut cx.counts).sent_to_undelivered += 1;
    }
}

/// An ack has come after its message timed out and died. The work was done, so the dead letters are marked, and
/// the ledger and the producer are told.
#[cold]
pub(crate) fn finish_late(state: &mut State, cx: &mut Context, from: QueueId, dead: DeadMessage) {
    for &target in &dead.queues {
        let Some(queue) = state.queues.get_mut(target) else { continue };
        for id in ids_of(&dead.dead_letters) {
            if queue.contents().locate(id).is_some() {
                queue.record(&mut cx.storage.journal, id, QueueEvent::FinishedLate);
            }
        }
    }
    let due = reporting::report_late_ack(&mut state.queues[from], cx, dead);
    receipts::send_due(state, cx, from, due);
}
