//! The queue that holds back a migrating queue's other arrivals.

use leveret_model::{
    DEATH_TRAIL, Envelope, Error, ErrorKind, MessageState, Outcome, QueueDefinition, QueueId, QueueType, Role,
};

use crate::admin::slice::Step;
use crate::admin::walk::visit;
use crate::catalog::SYSTEM_VHOST;
use crate::enqueue::targets::Targets;
use crate::enqueue::{duplicates, insert};
use crate::journal::record::Change;
use crate::queue::{expiry, removal};
use crate::runtime::Context;
use crate::runtime::scheduler::SLICE;
use crate::state::State;

pub(super) fn begin(state: &mut State, cx: &mut Context, target: QueueId) {
    if state.queues[target].holding_queue().is_none() {
        let id = QueueId(state.next_object());
        let (name, role) = (format!("held {}", id.0).as_str().into(), Role::Holding(target));
        let definition = QueueDefinition::internal(id, SYSTEM_VHOST, name, QueueType::Classic, role);
        state.commit(cx, Change::QueueDeclared(definition));
        state.queues[target].set_holding_queue(Some(id));
    }
}

/// The holding queue is empty.
pub(super) fn end(state: &mut State, cx: &mut Context, target: QueueId) {
    if let Some(id) = state.queues[target].holding_queue() {
        state.queues[target].set_holding_queue(None);
        state.commit(cx, Change::QueueDeleted(id));
        expiry::touch(&mut state.queues[target], cx);
    }
}

/// For a start, before anything arrives. What was held for a transient queue has gone with that.
pub(crate) fn reattach_all(state: &mut State, cx: &mut Context) {
    let mut ids: Vec<_> = state.catalog[SYSTEM_VHOST].queues().values().copied().collect();
    ids.sort_unstable();
    for id in ids {
        let Role::Holding(target) = state.queues[id].definition().role else { continue };
        match state.queues.get_mut(target) {
            Some(queue) => queue.set_holding_queue(Some(id)),
            None => state.commit(cx, Change::QueueDeleted(id)),
        }
    }
}

/// Moves one slice of the held messages up to this sequence number into their queue. Each enters it in the entry in
/// which it leaves the holding queue. They have been confirmed, so no length limit refuses them, and it fails
/// at the first that would push another message out.
pub(super) fn release(
    state: &mut State,
    cx: &mut Context,
    target: QueueId,
    through: u64,
) -> Result<Step<()>, Error> {
    let Some(holding) = state.queues[target].holding_queue() else { return Ok(Step::Done(())) };
    // Not `is_half_behind`, or publishers could fill the holding queue faster than this empties it.
    let is_behind = |cx: &Context| cx.storage.is_far_behind() || cx.storage.cache.is_behind();
    if is_behind(cx) {
        return Ok(Step::Wait);
    }
    let held = state.queues[holding].contents().positions_after(MessageState::Ready, None);
    let due: Vec<_> = held.take_while(|it| it.id.sequence() <= through).take(4 * SLICE + 1).collect();
    let (found, step) = visit(&mut state.queues[holding], cx, &due, 4 * SLICE);
    for (index, (position, message)) in found.iter().enumerate() {
        let (envelope, mut targets) = (message.envelope(), Targets::only(target));
        if state.queues[target].length_limits().push_out_for(envelope.body.len() as u64) {
            return Err(ErrorKind::ResourceExhausted.because(
                "the queue is at its length limit, and has no room for the messages that are held back",
            ));
        }
        if is_from_publisher(&envelope) && duplicates::filter(state, cx, &mut targets, &envelope).is_err() {
            for (_, message) in &found[index..] {
                duplicates::prefetch_in(&state.queues, cx, &[target], &message.envelope());
            }
            return Ok(Step::Wait);
        }
        if targets.queues.is_empty() {
            duplicates::drop_all(state, cx, &targets, &envelope);
        } else {
            let stored =
                position.id.is_stored() || state.queues[target].stores(&cx.storage.journal, &envelope);
            insert::insert_past_holding(&mut state.queues, cx, target, &envelope, stored);
        }
        let size = envelope.body.len() as u32;
        removal::remove(&mut state.queues[holding], &mut cx.storage, *position, size, Outcome::Moved);
        if cx.storage.journal.is_batch_full() || is_behind(cx) {
            return Ok(Step::Continue);
        }
    }
    Ok(step)
}

/// A held message has taken no deduplication key yet. Dead letters and consumers' copies have rules of their own,
/// which they passed when they were held.
fn is_from_publisher(message: &Envelope<'_>) -> bool {
    !message.is_stamped && message.array_annotation(DEATH_TRAIL).is_none()
}
