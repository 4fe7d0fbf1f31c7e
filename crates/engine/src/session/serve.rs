//! Serving the queues that the scheduler has: deliveries, expiry, delayed messages and dead letters.

use leveret_model::{Name, QueueId, Role, UNDELIVERED};

use super::checkout::dispatch;
use super::clients::Clients;
use super::streams;
use crate::enqueue::{delays, finalize};
use crate::meter::MESSAGE_STEPS;
use crate::queue::expiry;
use crate::runtime::Context;
use crate::runtime::log_event::Dropped;
use crate::runtime::scheduler::SLICE;
use crate::state::State;

/// How many messages one round deals with, over all queues.
const ROUND: usize = 8 * SLICE;

pub(crate) fn run_ready(clients: &mut Clients, state: &mut State, cx: &mut Context) {
    let mut done = 0;
    cx.meter.begin_slice();
    while done < ROUND
        && !cx.meter.is_slice_over()
        && let Some(id) = cx.scheduler.next_ready()
    {
        let Some(queue) = state.queues.live_or_deleted(id) else { continue };
        let (role, is_finalizing) = (queue.definition().role, !queue.contents().finalizing().is_empty());
        let (is_stream, is_live) = (queue.is_stream(), state.queues.is_live(id));
        done += match role {
            _ if !is_live => 0,
            _ if is_stream => 1 + streams::deliver::serve(clients, state, cx, id),
            Role::Delays(exchange) => 1 + delays::release(state, cx, id, exchange),
            Role::Undelivered => 1 + serve_undelivered(clients, state, cx, id),
            Role::AuditTrail => 1 + serve_audit_trail(state, cx, id),
            Role::Staging(_) | Role::Holding(_) => 1,
            Role::Ordinary | Role::Fallback | Role::TemporaryFallback(_) => {
                1 + dispatch(clients, state, cx, id)
            }
        };
        if is_finalizing || !is_live {
            done +=
                finalize::run(state, cx, id, &mut |state, cx, full| _ = dispatch(clients, state, cx, full));
        }
        cx.storage.journal.seal_if_full();
    }
    cx.meter.add(MESSAGE_STEPS * done as u64);
}

/// As `dispatch`, and then drops one slice of what is over the size.
fn serve_undelivered(clients: &mut Clients, state: &mut State, cx: &mut Context, id: QueueId) -> usize {
    let dropped_before = state.queues[id].deaths();
    let max_bytes = cx.settings.undelivered_max_bytes;
    let done = dispatch(clients, state, cx, id) + expiry::drop_excess(&mut state.queues[id], cx, max_bytes);
    if let count @ 1.. = state.queues[id].deaths() - dropped_before {
        cx.log.count_drops(
            state.vhost_of(id).name(),
            Dropped::Undelivered,
            UNDELIVERED.as_bytes(),
            count,
            cx.now,
        );
    }
    done
}

/// Drops one slice of the entries that are too old, and one of what is over the size.
fn serve_audit_trail(state: &mut State, cx: &mut Context, id: QueueId) -> usize {
    let (queue, max_bytes) = (&mut state.queues[id], cx.settings.audit.max_bytes);
    let (expired, dropped) = (expiry::expire(queue, cx), expiry::drop_excess(queue, cx, max_bytes));
    if dropped > 0 {
        cx.log.count_drops(&Name::default(), Dropped::AuditEntry, b"", dropped as u64, cx.now);
    }
    expired + dropped
}
