//! One arrival of a message: it gets an id, enters its queues, and goes to the cache and the journal.

use leveret_model::{Envelope, MessageId, PublishRun, QueueId};

use crate::queue::table::Queues;
use crate::queue::{Queue, arrival};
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
        schedule(queue, cx);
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

/// As `insert_into`, for messages that are encoded already. `arrival::takes_run` must have agreed.
pub(crate) fn insert_run(
    queues: &mut Queues,
    cx: &mut Context,
    target: QueueId,
    run: &mut PublishRun,
    stored: bool,
) {
    let first = queues.last_sequence() + 1;
    queues.reserve_sequence(queues.last_sequence() + run.messages().len() as u64);
    let queue = &mut queues[target];
    for (sequence, message) in (first..).zip(run.messages()) {
        let (id, envelope) = (MessageId::new(sequence, stored), message.envelope());
        cx.counts.message_size_bytes.observe(envelope.body.len() as u64, 1);
        arrival::add(queue, cx, id, &envelope);
        if stored {
            cx.storage.journal.write_message(id, message.clone());
        }
    }
    cx.storage.cache.insert_run(MessageId::new(first, stored), run.take_messages());
    schedule(queue, cx);
}

#[inline]
fn schedule(queue: &Queue, cx: &mut Context) {
    if queue.rules().expires_messages(queue.contents()) {
        cx.scheduler.hurry();
    }
    cx.scheduler.schedule(queue.id());
}

/// Puts a message without stamps into this queue, however full.
pub(super) fn insert_regardless(
    state: &mut State,
    cx: &mut Context,
    queue: QueueId,
    envelope: &Envelope<'_>,
) {
    let stored = state.queues[queue].stores(&cx.storage.journal, envelope);
    insert_into(&mut state.queues, cx, &[queue], envelope, stored, IfFull::Accept);
}
