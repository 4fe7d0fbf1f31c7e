//! Taking messages out of a queue because they have expired or because it is too long, and the time at which
//! an unused queue expires itself.

use leveret_model::{DeathReason, MessageId, MessageState, Time};

use super::level::Position;
use super::schedule::{Due, Schedule};
use super::{Queue, paging, removal};
use crate::runtime::Context;
use crate::runtime::scheduler::SLICE;
use crate::runtime::timers::Timer;
use crate::storage::Storage;

/// A message that has expired while it is unacked stays on the schedule, this far ahead, since a restart makes
/// it ready without a record.
const UNACKED_EXPIRY_MS: u64 = 500;

/// The queue has been used, so `x-expires` counts from now.
pub(crate) fn touch(queue: &mut Queue, cx: &mut Context) {
    queue.expiry.last_used = cx.now;
    if let Some(deadline) = unused_deadline(queue) {
        cx.scheduler.timers.fire_by(Timer::QueueExpiry(queue.id()), deadline);
    }
}

/// When the queue is to be deleted, unless it is used again or has a consumer. A pause keeps clients from using it,
/// and during a migration they may still be at the other broker.
pub(crate) fn unused_deadline(queue: &Queue) -> Option<Time> {
    queue
        .rules
        .expires_ms
        .filter(|_| !queue.definition.is_paused && queue.holding_queue().is_none())
        .map(|expires_ms| queue.expiry.last_used.plus_ms(expires_ms))
}

/// Discards one slice of the expired messages, sets the timer for the next, and returns how many it looked at.
pub(crate) fn expire(queue: &mut Queue, cx: &mut Context) -> usize {
    if !queue.rules.expires_messages(&queue.contents) && queue.contents.expiries.is_empty() {
        return 0;
    }
    let (timer, count_before) = (Timer::Messages(queue.id()), queue.contents.count());
    let mut done = expire_out_of_turn(queue, &mut cx.storage, cx.now);
    if let Some(next) = queue.contents.expiries.first() {
        cx.scheduler.timers.fire_by(timer, next.at);
    }
    for (index, state) in
        (0..queue.contents.levels().len()).flat_map(|it| MessageState::IDLE.map(|state| (it, state)))
    {
        while done < SLICE
            && let level = &queue.contents.levels()[index]
            && let Some(position) = level.first(state)
        {
            if let Some(deadline) = level.deadline(state).filter(|&deadline| deadline > cx.now) {
                cx.scheduler.timers.fire_by(timer, deadline);
                break;
            }
            let Some(message) =
                paging::load(queue, &cx.storage.cache, &mut cx.scheduler, position.id).cloned()
            else {
                break;
            };
            let envelope = message.envelope();
            let (deadline, size) =
                (queue.rules.deadline(&message, envelope.ttl_ms), envelope.body.len() as u32);
            queue.contents.level(position.level).set_deadline(state, position.id, deadline);
            if deadline <= cx.now {
                removal::discard(queue, &mut cx.storage, position, size, DeathReason::Expired);
                done += 1;
            }
        }
    }
    if queue.contents.count() < count_before {
        cx.scheduler.schedule(queue.id());
    }
    done
}

/// For the messages that expire sooner than one before them.
fn expire_out_of_turn(queue: &mut Queue, storage: &mut Storage, now: Time) -> usize {
    if queue.contents.count() == 0 {
        queue.contents.expiries = Schedule::default();
    }
    for done in 0..SLICE {
        let Some(due) = queue.contents.expiries.first().filter(|due| due.at <= now) else { return done };
        queue.contents.expiries.pop();
        match queue.contents.locate(due.id) {
            Some((_, MessageState::Unacked)) => {
                queue.expiry.mark_overdue(due.id);
                queue.contents.expiries.push(Due { at: now.plus_ms(UNACKED_EXPIRY_MS), ..due });
            }
            Some((position, _)) => removal::discard(queue, storage, position, due.size, DeathReason::Expired),
            None => {}
        }
    }
    SLICE
}

/// Discards one slice of what is over the length limit, and returns how many.
pub(crate) fn drop_overflow(queue: &mut Queue, cx: &mut Context) -> usize {
    let mut done = 0;
    while done < SLICE
        && queue.length_limits().must_drop_head()
        && let Some(position) = queue.contents.head()
        && let Some(message) = paging::load(queue, &cx.storage.cache, &mut cx.scheduler, position.id).cloned()
    {
        let size = message.envelope().body.len() as u32;
        removal::discard(queue, &mut cx.storage, position, size, DeathReason::MaxLength);
        cx.scheduler.schedule(queue.id());
        done += 1;
    }
    done
}

/// For the undelivered messages and the audit trail: discards one slice of what is over the size, from the source
/// that holds the most. Returns how many.
pub(crate) fn drop_excess(queue: &mut Queue, cx: &mut Context, max_bytes: u64) -> usize {
    for done in 0..SLICE {
        let contents = &queue.contents;
        let excess = contents.sources().filter(|it| it.bytes() > max_bytes);
        let Some(largest) = excess.and_then(|sources| sources.largest()) else { return done };
        let is_ready = |id: &MessageId| matches!(contents.locate(*id), Some((_, MessageState::Ready)));
        let Some(oldest) = largest.iter().find(is_ready) else { return done };
        let Some(message) = cx.storage.cache.get(oldest) else {
            let next = largest.iter().filter(is_ready).take(SLICE).collect();
            paging::seek(queue, &mut cx.scheduler, next);
            return done;
        };
        let size = message.envelope().body.len() as u32;
        removal::discard(
            queue,
            &mut cx.storage,
            Position { id: oldest, level: 0 },
            size,
            DeathReason::MaxLength,
        );
    }
    cx.scheduler.schedule(queue.id());
    SLICE
}
