//! `amq.leveret.undelivered`: keeping the messages that have no other place, within an age and a size.

use leveret_model::{
    Envelope, QueueDefinition, QueueId, QueueType, Role, SourceKind, UNDELIVERED, Undelivered, VhostId,
};

use super::insert::next_message_id;
use crate::catalog::vhost::Vhost;
use crate::journal::record::{Change, QueueEvent};
use crate::queue::features;
use crate::runtime::Context;
use crate::runtime::log_event::Dropped;
use crate::state::State;

/// The least that a message counts for beside its body, which bounds how many are kept.
const MIN_OVERHEAD_BYTES: usize = 256;

/// Declares the virtual host's queue unless it has one, and gives it the node's time to live.
pub(crate) fn provide(state: &mut State, cx: &mut Context, vhost: VhostId) {
    if state.catalog[vhost].undelivered().is_none() {
        let (id, name) = (QueueId(state.next_object()), UNDELIVERED.into());
        let definition = QueueDefinition::internal(id, vhost, name, QueueType::Classic, Role::Undelivered);
        state.commit(cx, Change::QueueDeclared(definition));
    }
    let id = queue_of(&state.catalog[vhost]);
    features::set_message_ttl(&mut state.queues[id], cx.settings.undelivered_ttl_ms);
}

pub(crate) fn queue_of(vhost: &Vhost) -> QueueId {
    vhost.undelivered().expect("a start and a new virtual host declare it")
}

/// Keeps the message, in the open batch. `enqueue` puts it into the queue.
pub(super) fn keep_with(
    state: &mut State,
    cx: &mut Context,
    vhost: VhostId,
    message: &Envelope<'_>,
    why: &Undelivered,
    enqueue: fn(&mut State, &mut Context, QueueId, &Envelope<'_>),
) {
    let (id, annotations) = (queue_of(&state.catalog[vhost]), why.added_to(message));
    let kept = Envelope { annotations: annotations.as_table(), ttl_ms: None, persistent: true, ..*message };
    // Taken first, because a consumer's copy may cause a receipt, which gets the id after it.
    let message_id = next_message_id(&state.queues, true);
    enqueue(state, cx, id, &kept);
    let (kind, name) = why.source(message.routing_key);
    let source = cx.storage.salt.hash(kind as u64, name).0 << 1 | u64::from(kind == SourceKind::RoutingKey);
    let overhead = kept.bytes_beside_body().max(MIN_OVERHEAD_BYTES).next_power_of_two();
    let (size, overhead_log2) = (kept.body.len() as u32, overhead.ilog2() as u8);
    let queue = &mut state.queues[id];
    let is_new = queue.contents().sources().is_none_or(|sources| sources.is_new(source));
    queue.record(&mut cx.storage.journal, message_id, QueueEvent::Charged { source, size, overhead_log2 });
    if is_new {
        cx.log.count_drops(state.catalog[vhost].name(), Dropped::Kept(why.reason), name, 1, cx.now);
    }
}
