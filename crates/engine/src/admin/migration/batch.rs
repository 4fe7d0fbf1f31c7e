//! Storing one batch of a migration. No message of it is routed, deduplicated or refused alone.

use leveret_model::{
    ArrayBuf, ChunkBuilder, DEATH_TRAIL, DEATHS, Envelope, Error, ErrorKind, MAX_CHUNK_ENTRIES,
    MAX_MIGRATED_AT_ONCE, MAX_POSITION_BYTES, MigratedMessage, MigrationBatch, MigrationProgress, Publish,
    QueueId, REDELIVERED, TableBuf, Value,
};

use super::MAX_NAME_BYTES;
use crate::admin::slice::Step;
use crate::catalog::resource::check_short;
use crate::enqueue::insert::insert_past_holding;
use crate::journal::record::{Change, QueueEvent};
use crate::meter::MESSAGE_STEPS;
use crate::routing::more_keys::more_keys;
use crate::runtime::Context;
use crate::state::State;

/// As much as the stream protocol joins into a chunk.
const CHUNK_BYTES: usize = 128 << 10;
/// The longest string of the stream protocol.
const MAX_FILTER_BYTES: usize = i16::MAX as usize;

pub(super) fn store(
    state: &mut State,
    cx: &mut Context,
    id: QueueId,
    batch: &MigrationBatch,
) -> Result<Step<()>, Error> {
    let MigrationBatch { run, number, messages, position, possible_duplicates } = batch;
    let queue = &state.queues[id];
    let Some(last) = queue.migration().map(|it| &it.progress).filter(|it| it.run == Some(*run)) else {
        return Err(
            ErrorKind::NotAllowed.because("another run has taken the queue over, or has ended its migration")
        );
    };
    if (last.batch, &last.position) == (*number, position) {
        return Ok(Step::Done(()));
    } else if last.batch.checked_add(1) != Some(*number) {
        return Err(
            ErrorKind::NotAllowed.because(format!("batch {number} cannot follow batch {}", last.batch))
        );
    } else if cx.storage.is_behind(true) || cx.storage.is_behind(false) || cx.storage.is_far_behind() {
        return Ok(Step::Wait);
    }
    check(cx, batch, queue.is_stream())?;
    let (count, bytes) = (
        messages.iter().map(MigratedMessage::count).sum(),
        messages.iter().map(|it| it.body.len() as u64).sum(),
    );
    if count > 0 && !queue.length_limits().have_room_for(count, bytes) {
        return Err(ErrorKind::ResourceExhausted.because("the queue is at its length limit"));
    }
    let is_leading = queue.stream().is_some_and(|it| it.log.index().end_offset() == last.leading);
    let progress = MigrationProgress {
        source: last.source.clone(),
        run: last.run,
        batch: *number,
        position: position.clone(),
        moved: last.moved + count,
        leading: last.leading + if is_leading { count } else { 0 },
        possible_duplicates: last.possible_duplicates + possible_duplicates.len() as u64,
    };
    if queue.is_stream() {
        append_all(state, cx, id, messages);
    } else {
        messages.iter().for_each(|message| add(state, cx, id, message));
    }
    cx.meter.add(MESSAGE_STEPS * messages.len() as u64);
    state.commit(cx, Change::Migrated(id, progress, possible_duplicates.clone()));
    Ok(Step::Done(()))
}

fn check(cx: &Context, batch: &MigrationBatch, is_stream: bool) -> Result<(), Error> {
    let descriptions = &batch.possible_duplicates;
    if batch.messages.len() > MAX_MIGRATED_AT_ONCE
        || batch.position.len() > MAX_POSITION_BYTES
        || descriptions.len() > MAX_MIGRATED_AT_ONCE
        || descriptions.iter().any(|it| it.len() > MAX_NAME_BYTES)
    {
        return Err(Error::invalid("the batch is too large"));
    }
    batch.messages.iter().try_for_each(|it| {
        if it.is_stream_entry {
            check_entry(cx, it, is_stream)?;
        } else {
            cx.settings.check_message(&it.routing_key, &it.properties, &it.body)?;
        }
        check_short("name of the exchange", &it.exchange)
    })
}

fn check_entry(cx: &Context, entry: &MigratedMessage, is_stream: bool) -> Result<(), Error> {
    let has_short_filter = entry.filter_value.as_ref().is_none_or(|value| value.len() <= MAX_FILTER_BYTES);
    let content = entry.content().filter(|_| is_stream && has_short_filter);
    let (size, max) = (
        content.ok_or_else(|| Error::invalid("it is not an entry for this stream"))?.message_bytes(),
        cx.settings.max_message_size,
    );
    if size as u64 > max {
        return Err(Error::invalid(format!("message size {size} is larger than configured max size {max}")));
    }
    check_short("routing key", &entry.routing_key)
}

fn add(state: &mut State, cx: &mut Context, id: QueueId, message: &MigratedMessage) {
    let MigratedMessage { exchange, routing_key, properties, body, redelivered, delivery_count, .. } =
        message;
    let Publish { envelope, is_plain, .. } = Publish::new(exchange, routing_key, properties, body);
    let mut annotations = if is_plain { TableBuf::default() } else { annotations_of(cx, &envelope) };
    if *redelivered || *delivery_count > 0 {
        annotations.push(REDELIVERED, Value::Bool(true));
    }
    // The source is about to drop its copy, so this one goes to the disk whatever its delivery mode.
    let stored = state.queues[id].stores(&cx.storage.journal, &Envelope { persistent: true, ..envelope });
    let envelope = Envelope { annotations: annotations.as_table(), ..envelope };
    let message_id = insert_past_holding(&mut state.queues, cx, id, &envelope, stored);
    if *delivery_count > 0 {
        state.queues[id].record(
            &mut cx.storage.journal,
            message_id,
            QueueEvent::Failed { count: *delivery_count },
        );
    }
}

/// What makes its next death go as it would have: to the keys in `CC` too, and on top of its `x-death`.
fn annotations_of(cx: &Context, message: &Envelope<'_>) -> TableBuf {
    let headers = message.headers();
    let mut annotations = more_keys(Some(headers), &cx.settings.quotas).ok().flatten().unwrap_or_default();
    if headers.get(DEATHS).and_then(Value::as_array).is_some() {
        annotations.push(DEATH_TRAIL, ArrayBuf::default().as_value());
    }
    annotations
}

/// A chunk has one route and one format, so each change of those ends one.
fn append_all(state: &mut State, cx: &mut Context, id: QueueId, messages: &[MigratedMessage]) {
    let (mut builder, mut count, mut rest) = (ChunkBuilder::default(), 0, messages.iter().peekable());
    while let Some(message) = rest.next() {
        let content = message.content().expect("the batch has been checked");
        builder.push(content, message.filter_value.as_deref().filter(|_| message.is_stream_entry));
        count += u64::from(content.count());
        let can_follow = |next: &&MigratedMessage| {
            (&next.exchange, &next.routing_key, next.is_stream_entry)
                == (&message.exchange, &message.routing_key, message.is_stream_entry)
                && builder.bytes() + next.body.len() <= CHUNK_BYTES
                && count + next.count() <= MAX_CHUNK_ENTRIES as u64
        };
        if !rest.peek().is_some_and(can_follow) {
            let chunk = std::mem::take(&mut builder).finish(&message.exchange, &message.routing_key, cx.now);
            insert_past_holding(&mut state.queues, cx, id, &chunk.envelope(), true);
            count = 0;
        }
    }
}
