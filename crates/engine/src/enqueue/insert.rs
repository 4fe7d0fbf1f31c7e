//! One arrival of a message: it gets an id, enters its queues, and goes to the cache and the journal.

use leveret_model::{Envelope, MessageId, QueueId};

use crate::queue::arrival;
use crate::queue::table::Queues;
use crate::runtime::Context;
use crate::state::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfFull {
    Refuse,
    /// The limits have been checked before, or are not for this message.
    Accept,
}

/// The id that the next arrival gets.
#[inline]
pub(super) fn next_message_id(queues: &Queues, stored: bool) -> MessageId {
    MessageId::new(queues.last_sequence() + 1, stored)
}

/// Ignores stamps, which `put::enqueue` deals with.
#[inline]
pub(super) fn insert_into(
    queues: &mut Queues,
    cx: &mut Context,
    targets: &[QueueId],
    envelope: &Envelope<'_>,
    stored: bool,
    if_full: IfFull,
) {
    let (id, mut holders) = (next_message_id(queues, stored), 0);
    for &target in targets {
        let queue = &mut queues[target];
        if if_full == IfFull::Accept || !queue.length_limits().refuse(1, envelope.body.len() as u64) {
            arrival::add(queue, cx, id, envelope);
        } else if !arrival::refuse(queue, cx, id, envelope) {
            continue;
        }
        holders += 1;
        if queue.rules().expires_messages(queue.contents()) {
            cx.scheduler.hurry();
        }
        cx.scheduler.schedule(target);
    }
    if holders == 0 {
        return;
    }
    queues.reserve_sequence(id.sequence());
    let multiplied;
    let envelope = if holders == 1 {
        envelope
    } else {
        multiplied = Envelope { copies_log2: envelope.copies_log2_in(holders as usize), ..*envelope };
        &multiplied
    };
    let message = cx.storage.cache.insert(id, envelope, cx.now, holders);
    if stored {
        cx.storage.journal.write_message(id, message.clone());
    }
}

/// Puts a message without stamps into this queue, however full.
pub(super) fn insert_regardless(
    state: &mut State,
    cx: &mut Context,
    queue: QueueId,
    envelope: &Envelope<'_>,
) {
    let stored = state.queues[queue].stores(envelope);
    insert_into(&mut state.queues, cx, &[queue], envelope, stored, IfFull::Accept);
}
