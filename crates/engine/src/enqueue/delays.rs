//! Delayed messages. They wait in a queue that belongs to their exchange, and are routed when they are due.

use leveret_model::{Envelope, ExchangeId, Outcome, QueueId, Undelivered, UndeliveredReason};

use super::insert::IfFull;
use super::put::keep_as_undelivered;
use super::targets::waits_for_alarm;
use super::{duplicates, put, recent_history, targets};
use crate::queue::{paging, removal};
use crate::routing::delay;
use crate::routing::unroutable::OnUnroutable;
use crate::runtime::Context;
use crate::runtime::log_event::Dropped;
use crate::runtime::scheduler::SLICE;
use crate::runtime::timers::Timer;
use crate::state::State;

/// Routes one slice of the messages that are due, and returns how many.
pub(crate) fn release(state: &mut State, cx: &mut Context, id: QueueId, exchange: ExchangeId) -> usize {
    for done in 0..SLICE {
        let queue = &mut state.queues[id];
        let Some(due) = queue.contents().dues().first() else { return done };
        let Some((position, _)) = queue.contents().locate(due.id) else {
            queue.contents_mut().pop_due();
            continue;
        };
        if due.at > cx.now {
            cx.scheduler.timers.fire_by(Timer::Messages(id), due.at);
            return done;
        }
        let Some(message) = paging::load(queue, &cx.storage.cache, &mut cx.scheduler, due.id).cloned() else {
            return done;
        };
        let properties = delay::served(&message.envelope());
        let released = Envelope { properties: &properties, ..message.envelope() };
        cx.meter.add_rewrite(&properties);
        let mut targets = targets::route(state, cx, exchange, &released).unwrap_or_default();
        let are_keys_known = duplicates::filter(state, cx, &mut targets, &released).is_ok();
        if !are_keys_known {
            prefetch_keys(state, cx, id, exchange);
        }
        let stored = targets.any_stores(&state.queues, cx, &released);
        if !are_keys_known
            || cx.storage.is_behind(stored)
            || cx.storage.is_far_behind()
            || waits_for_alarm(&cx.alarms, &released, targets.queues.len())
        {
            cx.scheduler.await_capacity(id);
            return done;
        }
        // It was confirmed long ago, so a full queue cannot refuse it.
        put::enqueue(state, cx, &targets.queues, &released, stored, IfFull::Accept);
        recent_history::remember(state, cx, &targets, &released);
        duplicates::drop_all(state, cx, &targets, &released);
        let queue = &mut state.queues[id];
        if targets.is_unroutable() {
            removal::remove(queue, &mut cx.storage, position, due.size, Outcome::Unroutable);
            removal::schedule_if_finalizing(queue, &mut cx.scheduler);
            keep_or_drop(state, cx, id, exchange, &released, released.persistent || due.id.is_stored());
        } else {
            removal::remove_unreported(queue, &mut cx.storage, position, due.size);
        }
        state.queues[id].contents_mut().pop_due();
        cx.storage.journal.seal_if_full();
        if cx.meter.is_slice_over() {
            break;
        }
    }
    cx.scheduler.schedule(id);
    SLICE
}

fn keep_or_drop(
    state: &mut State,
    cx: &mut Context,
    id: QueueId,
    exchange: ExchangeId,
    message: &Envelope<'_>,
    is_persistent: bool,
) {
    state.exchanges[exchange].count_unroutable(message.routing_key, cx.now);
    let is_kept =
        is_persistent && targets::on_unroutable(&state.exchanges, cx, exchange) != OnUnroutable::Drop;
    let queue = &mut state.queues[id];
    let counts = queue.counts_mut().guarantees();
    counts.delays_dropped += 1;
    counts.sent_to_undelivered += u64::from(is_kept);
    let (vhost, name) = (queue.vhost(), queue.name().clone());
    if is_kept {
        keep_as_undelivered(
            state,
            cx,
            vhost,
            message,
            &Undelivered::at_exchange(UndeliveredReason::Unroutable, &name),
        );
    } else {
        cx.log.count_drops(state.catalog[vhost].name(), Dropped::DelayedMessage, &name, 1, cx.now);
    }
}

/// Asks for the deduplication keys of the due messages, so that one lookup serves them all.
fn prefetch_keys(state: &State, cx: &mut Context, id: QueueId, exchange: ExchangeId) {
    let now = cx.now;
    for due in state.queues[id].contents().dues().upcoming().take_while(|due| due.at <= now).take(SLICE) {
        let Some(message) = cx.storage.cache.get(due.id).cloned().filter(|_| !cx.meter.is_slice_over())
        else {
            break;
        };
        let properties = delay::served(&message.envelope());
        duplicates::prefetch(
            state,
            cx,
            exchange,
            &Envelope { properties: &properties, ..message.envelope() },
        );
    }
}
