//! Sending receipts.

use leveret_model::{
    Envelope, Properties, QueueId, Receipt, ReceiptRequest, Undelivered, UndeliveredReason, VhostId,
    receipt_queue_of,
};

use super::insert::insert_regardless;
use super::undelivered;
use crate::catalog::vhost::Vhost;
use crate::queue::reporting::DueReceipt;
use crate::runtime::Context;
use crate::state::State;

const TYPE: &[u8] = b"leveret.receipt";

/// Whether the publish asks for a receipt that could not be given.
#[inline]
pub(crate) fn lacks_queue(vhost: &Vhost, message: &Envelope<'_>) -> bool {
    message.owes_receipt && vhost.queue(receipt_queue_of(message)).is_none()
}

pub(super) fn send_due(state: &mut State, cx: &mut Context, from: QueueId, due: Option<DueReceipt>) {
    let Some(DueReceipt { request, message_id, outcome, set_aside_in, is_late }) = due else { return };
    let (message_id, set_aside_in) = (message_id.as_deref(), set_aside_in.as_deref());
    let receipt =
        Receipt { message_id, outcome: outcome.name(), set_aside_in, is_late, ..Receipt::default() };
    send_from(state, cx, from, &request, receipt);
}

/// No consumer takes a message out of a stream, so its receipt says that it is there.
#[cold]
pub(super) fn send_for_streams(
    state: &mut State,
    cx: &mut Context,
    queues: &[QueueId],
    message: &Envelope<'_>,
) {
    let Some(request) = ReceiptRequest::of(message, cx.now, 0) else { return };
    for &id in queues {
        if state.queues[id].is_stream() {
            let receipt =
                Receipt { message_id: message.message_id(), outcome: "appended", ..Receipt::default() };
            send_from(state, cx, id, &request, receipt);
        }
    }
}

/// As `send`, for a message of this queue, which the receipt names.
pub(super) fn send_from(
    state: &mut State,
    cx: &mut Context,
    from: QueueId,
    request: &ReceiptRequest,
    receipt: Receipt<'_>,
) {
    let queue = state.queues[from].definition();
    let (vhost, name) = (queue.vhost, (!queue.holds_delays()).then(|| queue.name.clone()));
    let is_sent = send(state, cx, vhost, request, &Receipt { queue: name.as_deref(), ..receipt });
    state.queues.guarantee_counts(from, &mut cx.counts).count_receipt(is_sent);
}

/// Puts the receipt in the open batch. Returns false if its queue is gone, and it is kept as undelivered.
pub(super) fn send(
    state: &mut State,
    cx: &mut Context,
    vhost: VhostId,
    request: &ReceiptRequest,
    receipt: &Receipt<'_>,
) -> bool {
    let mut writer = std::mem::take(&mut cx.receipts);
    let properties = Properties {
        content_type: Some(b"application/json"),
        delivery_mode: Some(Properties::PERSISTENT),
        correlation_id: receipt.message_id,
        kind: Some(TYPE),
        ..Properties::default()
    };
    let envelope = Envelope {
        routing_key: &request.to,
        properties: &properties.encode(),
        body: writer.write(request, receipt, cx.now),
        persistent: true,
        is_receipt: true,
        ..Envelope::default()
    };
    let target = state.catalog[vhost].queue(&request.to);
    match target {
        Some(target) => insert_regardless(state, cx, target, &envelope),
        None => {
            let why = Undelivered::at_exchange(UndeliveredReason::NoReceiptQueue, b"");
            undelivered::keep_with(state, cx, vhost, &envelope, &why, insert_regardless);
        }
    }
    cx.receipts = writer;
    target.is_some()
}
