//! Putting a message into the queues that have been found for it. Every arrival that may be a consumer's copy
//! goes through here.

use leveret_model::{
    Envelope, ExchangeId, Outcome, QueueId, Receipt, ReceiptRequest, Undelivered, UndeliveredOrigin,
    UndeliveredReason, VhostId,
};

use super::insert::{IfFull, insert_into};
use super::targets::Targets;
use super::{copies, receipts, targets, undelivered};
use crate::routing::unroutable::OnUnroutable;
use crate::runtime::Context;
use crate::state::State;

#[inline]
pub(crate) fn enqueue(
    state: &mut State,
    cx: &mut Context,
    queues: &[QueueId],
    envelope: &Envelope<'_>,
    stored: bool,
    if_full: IfFull,
) {
    if envelope.is_stamped {
        copies::enqueue_copy(state, cx, queues, envelope, stored, if_full);
    } else {
        insert_into(&mut state.queues, cx, queues, envelope, stored, if_full);
    }
    if envelope.owes_receipt {
        receipts::send_for_streams(state, cx, queues, envelope);
    }
}

/// Puts the message into this queue, however full.
pub(super) fn enqueue_regardless(
    state: &mut State,
    cx: &mut Context,
    queue: QueueId,
    envelope: &Envelope<'_>,
) {
    let stored = state.queues[queue].stores(&cx.storage.journal, envelope);
    enqueue(state, cx, &[queue], envelope, stored, IfFull::Accept);
}

#[cold]
pub(crate) fn keep_as_undelivered(
    state: &mut State,
    cx: &mut Context,
    vhost: VhostId,
    message: &Envelope<'_>,
    why: &Undelivered,
) {
    undelivered::keep_with(state, cx, vhost, message, why, enqueue_regardless);
}

/// Full queues are about to refuse a publish whose session has no confirms. If it is a consumer's copy, the
/// consumer will ack the original all the same, so the copy is kept.
#[cold]
pub(crate) fn keep_refused_copy(
    state: &mut State,
    cx: &mut Context,
    vhost: VhostId,
    targets: &Targets,
    copy: &Envelope<'_>,
) {
    let queues = targets.queues.iter().map(|&id| &state.queues[id]);
    let full = queues.filter(|it| it.length_limits().refuse_outright(copy.body.len() as u64));
    let names: Vec<_> = full.map(|queue| queue.name().clone()).collect();
    if !names.is_empty() && copies::is_copy_of_stored(&state.queues, &cx.storage, copy) {
        let why =
            Undelivered { reason: UndeliveredReason::CopyRefused, origin: UndeliveredOrigin::Queues(names) };
        keep_as_undelivered(state, cx, vhost, copy, &why);
    }
}

/// A client's message has reached no queue. `is_told` says whether the client hears of that, by a return or a
/// nack. Returns whether the message is kept as undelivered.
#[cold]
pub(crate) fn end_unroutable(
    state: &mut State,
    cx: &mut Context,
    exchange: ExchangeId,
    envelope: &Envelope<'_>,
    is_told: bool,
) -> bool {
    state.exchanges[exchange].count_unroutable(envelope.routing_key, cx.now);
    let vhost = state.exchanges[exchange].definition().vhost;
    let is_kept = envelope.persistent
        && !is_told
        && targets::on_unroutable(&state.exchanges, cx, exchange) != OnUnroutable::Drop;
    if is_kept {
        let why = Undelivered::at_exchange(UndeliveredReason::Unroutable, envelope.exchange);
        keep_as_undelivered(state, cx, vhost, envelope, &why);
    }
    if let Some(request) = ReceiptRequest::of(envelope, cx.now, 0) {
        let (message_id, outcome) = (envelope.message_id(), Outcome::Unroutable.name());
        receipts::send(state, cx, vhost, &request, &Receipt { message_id, outcome, ..Receipt::default() });
    }
    is_kept
}
