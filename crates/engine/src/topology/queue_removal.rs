//! The step that deletes one queue, which deleting an exchange needs as well.

use leveret_model::QueueId;

use crate::journal::record::Change;
use crate::meter::REQUEST_STEPS;
use crate::queue::removal;
use crate::runtime::Context;
use crate::runtime::timers::Timer;
use crate::state::State;

/// The queue has no consumer. If it `keeps_messages`, the persistent ones are kept as undelivered.
pub(super) fn remove_queue(state: &mut State, cx: &mut Context, id: QueueId, keeps_messages: bool) {
    let queue = &mut state.queues[id];
    cx.counts.keep_counts_of(queue.definition(), *queue.counts());
    cx.counts.churn.queues_deleted += 1;
    if keeps_messages || queue.reports_outcomes() {
        removal::write_off_deliveries(queue, &mut cx.storage.journal);
        state.commit(cx, Change::Abandoned(id, keeps_messages));
    }
    state.commit(cx, Change::QueueDeleted(id));
    if state.queues.is_live_or_deleted(id) {
        cx.scheduler.schedule(id);
    }
    cx.scheduler.timers.cancel(Timer::QueueExpiry(id));
    cx.scheduler.timers.cancel(Timer::Messages(id));
    cx.scheduler.retry_gets();
    cx.meter.add(REQUEST_STEPS);
}
