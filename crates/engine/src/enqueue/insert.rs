//! One arrival of a message: it gets an id, enters its queues, and goes to the cache and the journal.

use leveret_model::{ChunkBuilder, EntryContent, Envelope, Message, MessageId, PublishRun, QueueId};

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
    let (id, mut holders, mut streams) = (next_message_id(queues, stored), 0, 0);
    for &target in targets {
        let queue = &mut queues[target];
        if let Some(holding) = queue.holding_queue()
            && (if_full == IfFull::Accept || !queue.length_limits().refuse(1, envelope.body.len() as u64))
        {
            hold(&mut queues[holding], cx, id, envelope);
            holders += 1;
            continue;
        }
        if queue.is_stream() {
            arrival::append(queue, cx, id, envelope);
            cx.scheduler.schedule(target);
            streams += 1;
            continue;
        }
        if if_full == IfFull::Accept || !queue.length_limits().refuse(1, envelope.body.len() as u64) {
            arrival::add(queue, cx, id, envelope);
        } else if !arrival::refuse(queue, cx, id, envelope) {
            continue;
        }
        holders += 1;
        schedule(queue, cx);
    }
    if holders + streams == 0 {
        return;
    }
    queues.reserve_sequence(id.sequence());
    if streams > 0 {
        let chunk = cx.storage.chunks.insert(id, envelope, cx.now);
        if holders == 0 {
            cx.storage.journal.write_message(id, chunk.clone());
            return cx.storage.cache.skip();
        }
    }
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

#[cold]
fn hold(holding: &mut Queue, cx: &mut Context, id: MessageId, envelope: &Envelope<'_>) {
    arrival::add(holding, cx, id, envelope);
}

/// Puts the message into this queue, however full, and ahead of what a migration holds back from it.
pub(crate) fn insert_past_holding(
    queues: &mut Queues,
    cx: &mut Context,
    target: QueueId,
    envelope: &Envelope<'_>,
    stored: bool,
) -> MessageId {
    let (id, holding) = (next_message_id(queues, stored), queues[target].holding_queue());
    queues[target].set_holding_queue(None);
    insert_into(queues, cx, &[target], envelope, stored, IfFull::Accept);
    queues[target].set_holding_queue(holding);
    id
}

/// As `insert_into`, for messages that are encoded already. `arrival::takes_run` must have agreed.
pub(crate) fn insert_run(
    queues: &mut Queues,
    cx: &mut Context,
    target: QueueId,
    run: &mut PublishRun,
    stored: bool,
) {
    if queues[target].is_stream() {
        return append_run(queues, cx, target, run);
    }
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

/// A stream takes a run as one chunk.
#[inline(never)]
fn append_run(queues: &mut Queues, cx: &mut Context, stream: QueueId, run: &mut PublishRun) {
    let Some(first) = run.messages().first().map(Message::envelope) else { return };
    let mut builder = ChunkBuilder::with_capacity(run.messages().iter().map(Message::encoded_len).sum());
    for Envelope { properties, body, .. } in run.messages().iter().map(Message::envelope) {
        cx.counts.message_size_bytes.observe(body.len() as u64, 1);
        builder.push(EntryContent::Amqp091 { properties, body }, None);
    }
    let chunk = builder.finish(first.exchange, first.routing_key, cx.now);
    run.take_messages().for_each(drop);
    append_chunk(queues, cx, stream, &chunk.envelope());
}

pub(crate) fn append_chunk(queues: &mut Queues, cx: &mut Context, stream: QueueId, chunk: &Envelope<'_>) {
    insert_into(queues, cx, &[stream], chunk, true, IfFull::Accept);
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
