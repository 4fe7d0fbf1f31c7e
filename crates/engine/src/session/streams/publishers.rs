//! The publishers of the stream protocol, which append whole chunks.

use leveret_model::{
    Access, BatchNumber, ChunkBuilder, ChunkEntries, ChunkPosition, Envelope, Error, Message, Name,
    PublishOutcome, QueueId, SessionId, StreamRefusal,
};

use crate::enqueue::insert::append_chunk;
use crate::meter::MESSAGE_STEPS;
use crate::queue::Queue;
use crate::queue::table::Queues;
use crate::runtime::Context;
use crate::session::backlog::Wait;
use crate::session::clients::Clients;
use crate::state::State;
use crate::state::connections::image::StreamPublisher;
use crate::stream::options::check_reference;

pub(super) fn declare(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    (at, number): (SessionId, u8),
    reference: &Option<Name>,
    stream: &Name,
) -> Result<(), Error> {
    let stream = clients.connection(at.connection).caller().stream_to(state, Access::Write, stream)?;
    reference.iter().try_for_each(|name| check_reference(name))?;
    let publishers = &mut clients.session(at).publishers;
    let is_namesake =
        |it: &StreamPublisher| reference.is_some() && (it.stream, &it.reference) == (stream, reference);
    if publishers.contains_key(&number) || publishers.values().any(is_namesake) {
        return Err(Error::invalid("the connection already has a publisher with this id or this name"));
    }
    publishers.insert(number, StreamPublisher { stream, reference: reference.clone(), published: 0 });
    state.queues.stream_mut(stream).publishers.insert(at);
    clients.record_settings(cx, at);
    Ok(())
}

pub(super) fn delete(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    at: SessionId,
    number: u8,
) -> Result<(), StreamRefusal> {
    let publishers = &mut clients.session(at).publishers;
    let StreamPublisher { stream, .. } = publishers.remove(&number).ok_or(StreamRefusal::NoPublisher)?;
    if publishers.values().all(|other| other.stream != stream) {
        queues.stream_mut(stream).publishers.remove(&at);
    }
    clients.record_settings(cx, at);
    Ok(())
}

/// Ends the session's publishers on the streams for which `ends` holds. The caller journals its settings.
pub(in crate::session) fn end_where(
    clients: &mut Clients,
    queues: &mut Queues,
    at: SessionId,
    ends: impl Fn(QueueId) -> bool,
) {
    for (_, publisher) in clients.session(at).publishers.extract_if(.., |_, it| ends(it.stream)) {
        if let Some(stream) = queues.get_mut(publisher.stream).and_then(Queue::stream_mut) {
            stream.publishers.remove(&at);
        }
    }
}

pub(super) fn append(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    (at, number): (SessionId, u8),
    chunk: &Message,
    sequences: &[u64],
) -> Result<(), Wait> {
    let Some(StreamPublisher { stream, reference, .. }) =
        clients.session(at).publishers.get(&number).cloned()
    else {
        clients.confirm(cx, at, 1, PublishOutcome::NoPublisher, BatchNumber::default());
        return Ok(());
    };
    if cx.alarms.reason.is_some() {
        return Err(Wait::Alarm);
    } else if cx.storage.is_behind(true) {
        return Err(Wait::Capacity);
    }
    let (received, name) = (chunk.envelope(), queues[stream].name().clone());
    let stored = reference.as_ref().and_then(|it| queues.stream_mut(stream).log.references().sequence(it));
    let highest = sequences.iter().copied().max().max(stored);
    let is_all_new =
        reference.is_none() || stored.iter().chain(sequences).is_sorted_by(|one, next| one < next);
    let rest = if is_all_new { None } else { without_duplicates(&received, sequences, stored) };
    let kept = if is_all_new { Some(received) } else { rest.as_ref().map(Message::envelope) };
    let (count, kept_count) = (received.message_count(), kept.map_or(0, |it| it.message_count()));
    if let Some(kept) = kept.filter(|_| kept_count > 0) {
        append_chunk(queues, cx, stream, &Envelope { exchange: b"", routing_key: &name, ..kept });
        if let Some((reference, highest)) = reference.zip(highest) {
            queues.stream_mut(stream).log.set_sequence(&mut cx.storage.journal, &reference, highest);
        }
        cx.counts
            .message_size_bytes
            .observe(kept.body.len() as u64 / u64::from(kept_count), kept_count.into());
    }
    cx.meter.add(MESSAGE_STEPS + sequences.len() as u64 + chunk.encoded_len() as u64 / 64);
    queues[stream].counts_mut().guarantees().duplicates += u64::from(count - kept_count);
    let session = clients.session(at);
    session.publishes.count(count.into(), 1, false);
    session.publishers.entry(number).and_modify(|publisher| publisher.published += u64::from(count));
    // `confirm` counts the chunk as one.
    session.publishes.received_for_confirm += u64::from(count.saturating_sub(1));
    session.publishes.confirmed += u64::from(count.saturating_sub(1));
    // The confirm of a duplicate vouches for the first copy.
    let batch = cx.storage.journal.await_all();
    clients.confirm(cx, at, 1, PublishOutcome::Routed, batch);
    Ok(())
}

/// The entries whose sequence is above all before it. `None` if there are none.
fn without_duplicates(chunk: &Envelope<'_>, sequences: &[u64], mut highest: Option<u64>) -> Option<Message> {
    let mut builder = ChunkBuilder::default();
    for (entry, &sequence) in ChunkEntries::of(chunk, ChunkPosition::default()).zip(sequences) {
        if Some(sequence) > highest {
            highest = Some(sequence);
            builder.push(entry.content, entry.filter_value());
        }
    }
    (builder.entries() > 0).then(|| builder.finish(b"", b"", Default::default()))
}
