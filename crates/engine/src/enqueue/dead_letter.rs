//! Finding a queue for a dead letter: behind its queue's dead-letter exchange, or else its queue's `.dead`
//! queue, or else the queue of undelivered messages.

use leveret_model::{
    DEATH_TRAIL, DeathReason, Envelope, FIRST_SEQUENCE, Message, MessageId, Outcome, QueueDefinition,
    QueueId, Undelivered, UndeliveredReason, VhostId,
};

use super::death::Death;
use super::insert::IfFull;
use super::put::{enqueue_regardless, keep_as_undelivered};
use super::targets::{MakeRoom, Targets, waits_for_alarm};
use super::{copies, duplicates, fallback, put, recent_history, targets, undelivered};
use crate::queue::rules::DeadLetterTarget;
use crate::queue::table::Queues;
use crate::queue::{failures, reporting};
use crate::routing::router::QueueIds;
use crate::routing::unroutable::OnUnroutable;
use crate::runtime::Context;
use crate::runtime::log_event::{DeadLetterFallback, LogEvent};
use crate::runtime::scheduler::SLICE;
use crate::state::State;

/// How many queues a message may expire from or overflow in a row, with no consumer's doing.
const MAX_DEATHS_IN_A_ROW: usize = 100;
/// The first of those deaths may multiply a message to 2¹⁶ copies, and any later one to 2¹⁰.
const MAX_COPIES_LOG2: [u8; 2] = [16, 10];

#[derive(Debug)]
pub(super) enum DeadLetterResult {
    /// With the queues that may have got it.
    Done(QueueIds),
    /// No queue took it, and it stays until one does.
    Unroutable,
    /// The disk is behind, the index is being asked, or an alarm is set.
    Wait,
}

/// What the dead-letter exchange has made of a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Routed {
    Taken,
    /// Some queue did not take it, or there is none.
    NotTaken(UndeliveredReason),
    /// There is no queue, and the exchange is set to drop such messages.
    Unwanted,
    /// As `NotTaken`, for one that goes to all its queues or to none.
    Held,
    Wait,
    /// The index is being asked whether it is a duplicate.
    AwaitsKeys,
}

/// A finalizing message that has died in its queue.
pub(super) struct Dying<'a> {
    pub queue: QueueId,
    pub id: MessageId,
    pub message: &'a Message,
    pub reason: DeathReason,
    /// It goes to its queue's `.dead` queue if no other takes it.
    pub is_guarded: bool,
}

pub(super) fn dead_letter(
    state: &mut State,
    cx: &mut Context,
    dying: &Dying<'_>,
    make_room: MakeRoom<'_>,
) -> DeadLetterResult {
    let &Dying { queue: from, id, reason, is_guarded, .. } = dying;
    let queue = &state.queues[from];
    let (vhost, name, target) = (queue.vhost(), queue.name().clone(), queue.rules().dead_letters.clone());
    let attempts =
        queue.rules().counts_failures.then(|| reporting::attempts(queue, id, Outcome::Died(reason)));
    let message = dying.message.envelope();
    let message = Envelope { persistent: message.persistent || id.is_stored(), ..message };
    let added = queue.contents().added_headers().and_then(|added| added.of(id)).cloned().unwrap_or_default();
    let death = Death { message, added: added.table(), id, queue: &name, reason, time: cx.now, attempts };
    if death.is_automatic() && waits_for_alarm(&cx.alarms, &message, 1) {
        return DeadLetterResult::Wait;
    }
    let (routed, mut queues) = match target {
        Some(to) => {
            // Nobody could see or remove the dead letters of a deleted queue, so they do not wait for a route.
            let all_or_none = to.at_least_once && state.queues.is_live(from) && !is_guarded;
            route_to_exchange(state, cx, vhost, &death, &to, all_or_none, make_room)
        }
        None if reason == DeathReason::DeliveryLimit => {
            (Routed::NotTaken(UndeliveredReason::DeliveryLimit), QueueIds::new())
        }
        None if reason == DeathReason::Rejected && !is_guarded => {
            (Routed::NotTaken(UndeliveredReason::Undeliverable), QueueIds::new())
        }
        None => (Routed::NotTaken(UndeliveredReason::DeadLetterUnroutable), QueueIds::new()),
    };
    let (result, fallback) = match routed {
        Routed::Wait => return DeadLetterResult::Wait,
        Routed::AwaitsKeys => {
            prefetch_keys(&state.queues, cx, from, &queues);
            return DeadLetterResult::Wait;
        }
        Routed::Taken => (DeadLetterResult::Done(queues), None),
        Routed::Held => (DeadLetterResult::Unroutable, Some(DeadLetterFallback::Waits)),
        Routed::NotTaken(_) | Routed::Unwanted => {
            // `send_to_targets` has ended a retry that it offered to some queue.
            if message.is_waiting_retry() && routed != Routed::NotTaken(UndeliveredReason::DeadLetterRefused)
            {
                copies::end_waiting_retry(state, cx, &message, Outcome::Died(reason));
            }
            let has_fallback = is_guarded && routed != Routed::NotTaken(UndeliveredReason::TooManyCopies);
            let kept_in = has_fallback.then(|| send_to_fallback(state, cx, from, &death)).flatten();
            let kept_in = kept_in.or_else(|| keep_or_drop(state, cx, from, &death, routed));
            queues.extend(kept_in);
            let fallback = kept_in.map(|id| DeadLetterFallback::KeptIn(state.queues[id].name().clone()));
            (DeadLetterResult::Done(queues), fallback.or(Some(DeadLetterFallback::Dropped)))
        }
    };
    if state.queues[from].dead_letters_mut().note_routing(fallback.is_some())
        && let Some(action) = fallback
    {
        let vhost = state.catalog[vhost].name().clone();
        cx.log.push(LogEvent::UnroutableDeadLetters { vhost, queue: name.clone(), reason, fallback: action });
    }
    result
}

/// Also returns the queues that the dead letter was offered to.
fn route_to_exchange(
    state: &mut State,
    cx: &mut Context,
    vhost: VhostId,
    death: &Death<'_>,
    to: &DeadLetterTarget,
    all_or_none: bool,
    make_room: MakeRoom<'_>,
) -> (Routed, QueueIds) {
    let unroutable =
        if all_or_none { Routed::Held } else { Routed::NotTaken(UndeliveredReason::DeadLetterUnroutable) };
    let Some(exchange) = state.catalog[vhost].exchange(&to.exchange) else {
        return (unroutable, QueueIds::new());
    };
    death.with_dead_letter(
        &to.exchange,
        to.routing_key.as_deref(),
        cx.settings.max_properties_bytes,
        |dead_letter| {
            let Ok(mut targets) = targets::route(state, cx, exchange, dead_letter) else {
                return (Routed::NotTaken(UndeliveredReason::TooManyCopies), QueueIds::new());
            };
            let routed = if !targets.queues.is_empty() {
                send_to_targets(state, cx, &mut targets, dead_letter, death.reason, all_or_none, make_room)
            } else if !all_or_none
                && targets::on_unroutable(&state.exchanges, cx, exchange) == OnUnroutable::Drop
            {
                Routed::Unwanted
            } else {
                unroutable
            };
            if !matches!(routed, Routed::Held | Routed::Wait | Routed::AwaitsKeys) {
                recent_history::remember(state, cx, &targets, dead_letter);
            }
            (routed, targets.queues)
        },
    )
}

fn send_to_targets(
    state: &mut State,
    cx: &mut Context,
    targets: &mut Targets,
    dead_letter: &Envelope<'_>,
    reason: DeathReason,
    all_or_none: bool,
    make_room: MakeRoom<'_>,
) -> Routed {
    let trail: Vec<_> = dead_letter.array_annotation(DEATH_TRAIL).unwrap_or_default().texts().collect();
    let would_circle = |queue: &QueueDefinition| !queue.holds_delays() && trail.contains(&&*queue.name);
    targets.queues.retain(|&mut id| !would_circle(state.queues[id].definition()));
    if targets.queues.is_empty() {
        return Routed::NotTaken(UndeliveredReason::DeadLetterUnroutable);
    }
    let multiplies = dead_letter.copies_log2 > 0 && targets.queues.len() > 1;
    let max_log2 = MAX_COPIES_LOG2[usize::from(trail.len() > 1)];
    if trail.len() > MAX_DEATHS_IN_A_ROW
        || (multiplies && dead_letter.copies_log2_in(targets.queues.len()) > max_log2)
    {
        return Routed::NotTaken(UndeliveredReason::TooManyCopies);
    }
    if duplicates::filter_dead_letter(state, cx, targets, dead_letter).is_err() {
        return Routed::AwaitsKeys;
    }
    let admission = targets.admission(state, cx, dead_letter, make_room);
    if admission.refused && all_or_none {
        return Routed::Held;
    }
    if cx.storage.is_behind(admission.stored)
        || (!trail.is_empty() && waits_for_alarm(&cx.alarms, dead_letter, targets.queues.len()))
    {
        return Routed::Wait;
    }
    let mut routed = Routed::Taken;
    for &id in &targets.queues {
        let queue = &mut state.queues[id];
        if !queue.length_limits().refuse(1, dead_letter.body.len() as u64) {
            queue.counts_mut().guarantees().dead_letters_received += 1;
        } else if !queue.rules().dead_letters_refusals() {
            routed = Routed::NotTaken(UndeliveredReason::DeadLetterRefused);
        }
    }
    let ends_retry =
        dead_letter.is_waiting_retry() && !copies::retry_goes_on(state, cx, targets, dead_letter);
    put::enqueue(state, cx, &targets.queues, dead_letter, admission.stored, IfFull::Refuse);
    // The message that holds the key may be another queue's copy of the same publish, which is no duplicate.
    let is_other_copy = dead_letter.number_annotation(FIRST_SEQUENCE).is_some_and(|published| {
        let may_be_same = |first| first == published || failures::is_checksum(first);
        dead_letter.copies_log2 > 0 && targets.duplicates.iter().any(|(_, it)| may_be_same(it.published))
    });
    let is_kept = duplicates::drop_all(state, cx, targets, dead_letter);
    if ends_retry {
        copies::end_waiting_retry(state, cx, dead_letter, Outcome::Died(reason));
    }
    if is_other_copy && !is_kept { Routed::NotTaken(UndeliveredReason::DeadLetterRefused) } else { routed }
}

/// Asks these targets for the keys of the queue's next dead letters, so that one lookup serves them all.
fn prefetch_keys(queues: &Queues, cx: &mut Context, from: QueueId, targets: &[QueueId]) {
    for id in queues[from].contents().finalizing().ids().take(SLICE / targets.len().max(1)) {
        let Some(message) = cx.storage.cache.get(id).cloned().filter(|_| !cx.meter.is_slice_over()) else {
            break;
        };
        cx.meter.add_rewrite(message.envelope().properties);
        duplicates::prefetch_in(queues, cx, targets, &message.envelope());
    }
}

/// Returns the `.dead` queue, unless there can be none, or the dead letter has just left it.
fn send_to_fallback(
    state: &mut State,
    cx: &mut Context,
    from: QueueId,
    death: &Death<'_>,
) -> Option<QueueId> {
    let name = fallback::name_for(state, from).filter(|name| !death.has_left(name))?;
    let target = fallback::provide(state, cx, from, &name)?;
    death.with_dead_letter(b"", Some(&name), cx.settings.max_properties_bytes, |dead_letter| {
        enqueue_regardless(state, cx, target, &Envelope { persistent: true, ..*dead_letter });
    });
    state.queues.guarantee_counts(from, &mut cx.counts).sent_to_fallback += 1;
    state.queues.guarantee_counts(target, &mut cx.counts).dead_letters_received += 1;
    Some(target)
}

/// Returns the queue of undelivered messages, unless the dead letter is dropped.
fn keep_or_drop(
    state: &mut State,
    cx: &mut Context,
    from: QueueId,
    death: &Death<'_>,
    routed: Routed,
) -> Option<QueueId> {
    let (Routed::NotTaken(reason), true) = (routed, death.message.persistent) else {
        state.queues.guarantee_counts(from, &mut cx.counts).dead_letters_dropped += 1;
        return None;
    };
    let vhost = state.queues[from].vhost();
    if reason != UndeliveredReason::TooManyCopies || state.queues.keep_once_for_copies(death.id) {
        death.with_dead_letter(
            death.message.exchange,
            None,
            cx.settings.max_properties_bytes,
            |dead_letter| {
                keep_as_undelivered(
                    state,
                    cx,
                    vhost,
                    dead_letter,
                    &Undelivered::at_queue(reason, death.queue),
                );
            },
        );
    }
    state.queues.guarantee_counts(from, &mut cx.counts).sent_to_undelivered += 1;
    Some(undelivered::queue_of(&state.catalog[vhost]))
}
