//! The step that deletes one queue, which deleting an exchange needs as well.

use leveret_model::{Destination, QueueId, TableBuf, Value};

use crate::audit::{changes, values};
use crate::journal::record::Change;
use crate::meter::REQUEST_STEPS;
use crate::queue::removal;
use crate::runtime::Context;
use crate::runtime::timers::Timer;
use crate::state::State;

/// What becomes of the messages in a queue that is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnDelete {
    /// A client or an operator has asked to delete this very queue.
    DropAsAsked,
    /// It ends as it was declared to, or with its virtual host.
    Drop,
    /// Nobody has asked to delete the queue, so its persistent messages are kept as undelivered.
    Keep,
}

/// The queue has no consumer.
pub(super) fn remove_queue(state: &mut State, cx: &mut Context, id: QueueId, on_delete: OnDelete) {
    audit_deletion(state, cx, id, on_delete);
    if let Some(holding) = state.queues[id].holding_queue() {
        state.queues[id].set_holding_queue(None);
        state.commit(cx, Change::QueueDeleted(holding));
    }
    let keeps_messages = on_delete == OnDelete::Keep;
    let queue = &mut state.queues[id];
    cx.counts.keep_counts_of(queue.definition(), queue.counts());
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

/// The trail also has a temporary queue, if it was durable and a client has deleted it with messages.
fn audit_deletion(state: &mut State, cx: &mut Context, id: QueueId, on_delete: OnDelete) {
    let (queue, count) =
        (state.queues[id].definition(), state.queues[id].message_count() + state.queues.held_for(id));
    if !changes::is_listed(queue) {
        return;
    }
    let is_lasting = changes::is_lasting_queue(queue)
        || (queue.survives_restart() && count > 0 && on_delete == OnDelete::DropAsAsked);
    state.publish_unbound(cx, state.exchanges.bindings_to(Destination::Queue(id)));
    state.audit(cx, is_lasting, |before| {
        let (queue, bindings) =
            (before.queues[id].definition(), before.exchanges.bindings_to(Destination::Queue(id)).count());
        let details = TableBuf::of_present([
            ("bindings", Some(Value::Integer(bindings as i64))),
            ("kept_as_undelivered", (on_delete == OnDelete::Keep).then_some(Value::Bool(true))),
        ]);
        let event =
            before.about_queue("queue.deleted", queue).with_values(Some(values::of_queue(queue)), None);
        [event.with_messages(count).with_details(&details)]
    });
}
