//! One turn of a stream. Reading removes nothing, so it goes on by offset, and is exact.

use std::time::{Duration, Instant};

use leveret_client::Connection;
use leveret_model::{MigrationStep, Name};

use super::batches::{BATCH_BYTES, Batches, READING_BYTES, ReadingSize, Refusal};
use super::context::{Context, Status, Transfer};
use super::message::Taken;
use super::position::{Fingerprint, Position};
use crate::error::Error;
use crate::rabbitmq::connections::Slot;
use crate::rabbitmq::reading::{Manner, Reading, ack_through, depth};
use crate::rabbitmq::stream_protocol::StreamConnection;

/// How often stored offsets are carried over while there is a backlog. Without one, they are in each turn.
const TRACKING_INTERVAL: Duration = Duration::from_secs(2);
/// Their names may have 255 bytes, and a request is limited.
const TRACKED_AT_ONCE: usize = 1024;
/// Longer than RabbitMQ takes to count a new stream's messages, before which a reading may end early.
const SILENCE_PATIENCE: Duration = Duration::from_secs(15);

type Numbers = Vec<(Name, u64)>;

#[derive(Default)]
pub(super) struct StreamReader {
    size: ReadingSize,
    /// Since when readings through AMQP have not even brought the last copy.
    silent_since: Option<Instant>,
    tracked_at: Option<Instant>,
    /// The consumers and the publishers, as Leveret was last told.
    tracked: (Numbers, Numbers),
}

/// The entries of one turn, on their way to Leveret.
struct Copies<'a, 'b> {
    batches: &'a mut Batches<'b>,
    pending: Vec<Taken>,
    pending_bytes: usize,
    bytes: usize,
    /// The last offset that is stored or pending.
    newest: Option<u64>,
    /// The last copy, with which each turn begins, until it has been compared.
    expected: Option<Fingerprint>,
}

fn declared_anew() -> Error {
    Error::Refused(
        "RabbitMQ's stream is not the one that was copied, so it must have been declared anew. \
         To copy the new one, delete the stream in Leveret, and run this again"
            .into(),
    )
}

impl StreamReader {
    /// Also returns whether it has reached the end.
    pub async fn turn(
        &mut self,
        cx: &Context,
        transfer: &Transfer,
        slot: &mut Slot,
        batches: &mut Batches<'_>,
    ) -> Result<(Status, bool), Error> {
        let listed = transfer.listed.borrow().messages();
        batches.position.at_start = batches.position.at_start.or((listed > 0).then_some(listed));
        let (newest, expected) = (batches.position.offsets.last(), batches.position.last_copy);
        if let Some(last) = expected.filter(|it| it.is_stream_entry != cx.connections.has_stream_protocol()) {
            let how =
                if last.is_stream_entry { "the stream protocol" } else { "AMQP, as with `--stream none`" };
            return Err(Error::Refused(format!(
                "its copy was begun through {how}, and can go on only in that way"
            )));
        }
        let copies = Copies { batches, pending: Vec::new(), pending_bytes: 0, bytes: 0, newest, expected };
        let is_at_end = match slot.stream_connection().await? {
            Some(connection) => Self::copy_chunks(&transfer.name.name, connection, copies).await?,
            None => self.copy_deliveries(transfer, slot.connection().await?, copies).await?,
        };
        transfer.left.set(if is_at_end { 0 } else { listed.saturating_sub(transfer.moved.get()) });
        if is_at_end || self.tracked_at.is_none_or(|at| at.elapsed() > TRACKING_INTERVAL) {
            self.track(cx, transfer, batches).await?;
        }
        Ok((if is_at_end { Status::Empty } else { Status::Moving }, is_at_end))
    }

    /// Returns whether it has reached what was the end when it began.
    async fn copy_chunks(
        stream: &str,
        connection: &mut StreamConnection,
        mut copies: Copies<'_, '_>,
    ) -> Result<bool, Error> {
        let (end, mut reached) = (connection.last_chunk(stream).await?, None);
        if end.is_none() {
            return if copies.newest.is_some() { Err(declared_anew()) } else { Ok(true) };
        }
        // A chunk that is known to exist, so that one comes.
        connection.subscribe(stream, copies.newest.min(end)).await?;
        let begun_after = copies.newest;
        let mut is_subscribed = true;
        while let Some(chunk) = connection.next_chunk().await? {
            reached = Some(chunk.first_offset);
            let entries = Taken::of_chunk(stream, &chunk);
            let malformed =
                || Error::Refused(format!("the chunk at offset {} is malformed", chunk.first_offset));
            copies.add(chunk.first_offset, entries.ok_or_else(malformed)?).await?;
            let has_enough = copies.bytes as u64 >= READING_BYTES && copies.newest > begun_after;
            if is_subscribed && reached < end && !has_enough {
                connection.grant_chunk();
            } else if std::mem::take(&mut is_subscribed) {
                connection.unsubscribe();
            }
        }
        copies.store().await?;
        Ok(reached >= end)
    }

    /// For a RabbitMQ without the stream protocol. Returns whether it has reached the end.
    async fn copy_deliveries(
        &mut self,
        transfer: &Transfer,
        connection: &mut Connection,
        mut copies: Copies<'_, '_>,
    ) -> Result<bool, Error> {
        // It begins with the last copy, so that a first delivery comes even if there is nothing new.
        let (stream, count) = (&transfer.name.name, self.size.get(transfer).max(2));
        let mut reading = Reading::begin(connection, stream, Manner::Stream(copies.newest), count).await?;
        let (mut seen, mut last_tag) = (0, None);
        loop {
            let deliveries = match reading.next().await {
                Ok(Some(deliveries)) => deliveries,
                Ok(None) => break,
                // RabbitMQ answers, but sends nothing for an offset beyond the stream's end.
                Err(leveret_client::Error::TimedOut(_)) if copies.expected.is_some() => {
                    depth(connection, stream).await?;
                    return Err(declared_anew());
                }
                Err(error) => return Err(error.into()),
            };
            (seen, last_tag) = (seen + deliveries.len(), deliveries.last().map(|it| it.tag).or(last_tag));
            let entries: Option<Vec<_>> = deliveries.iter().map(Taken::of_stream).collect();
            let entries =
                entries.ok_or_else(|| Error::Refused("a message has come without its offset".into()))?;
            if let Some(first) = entries.first() {
                copies.add(first.offset, entries).await?;
            }
        }
        if copies.expected.is_some() {
            let is_overdue = self.silent_since.get_or_insert_with(Instant::now).elapsed() > SILENCE_PATIENCE;
            return if is_overdue { Err(declared_anew()) } else { Ok(false) };
        }
        self.silent_since = None;
        copies.store().await?;
        if let Some(tag) = last_tag {
            ack_through(connection, stream, tag).await?;
        }
        self.size.adapt(seen, copies.bytes);
        Ok(seen < count && (copies.newest.is_some() || transfer.listed.borrow().messages() == 0))
    }

    async fn track(
        &mut self,
        cx: &Context,
        transfer: &Transfer,
        batches: &mut Batches<'_>,
    ) -> Result<(), Error> {
        let (tracking, offsets) = (cx.management.tracking(&transfer.name).await?, &batches.position.offsets);
        let consumed =
            tracking.offsets.iter().map(|(name, &last)| (name.as_str().into(), offsets.count_through(last)));
        let sequences = tracking.sequences.iter().map(|(name, &sequence)| (name.as_str().into(), sequence));
        let now: (Numbers, Numbers) = (consumed.collect(), sequences.collect());
        if now != self.tracked {
            for some in now.0.chunks(TRACKED_AT_ONCE) {
                batches.take(MigrationStep::Track { consumed: some.into(), sequences: Vec::new() }).await?;
            }
            for some in now.1.chunks(TRACKED_AT_ONCE) {
                batches.take(MigrationStep::Track { consumed: Vec::new(), sequences: some.into() }).await?;
            }
        }
        (self.tracked, self.tracked_at) = (now, Some(Instant::now()));
        Ok(())
    }
}

impl Copies<'_, '_> {
    /// Passes over those that have been copied. They are of a chunk, or of deliveries, that begin at `first_offset`.
    async fn add(&mut self, first_offset: u64, entries: Vec<Taken>) -> Result<(), Error> {
        // If retention has removed the last copy, all that is left comes after it, and nothing is passed over.
        if let Some(expected) = self.expected.take().filter(|it| it.offset >= first_offset)
            && entries.iter().find(|it| it.offset == expected.offset).map(Taken::fingerprint)
                != Some(expected)
        {
            return Err(declared_anew());
        }
        for taken in entries {
            self.bytes += taken.bytes();
            let last = taken.offsets().end.checked_sub(1);
            if last > self.newest {
                if Some(taken.offset) <= self.newest {
                    return Err(declared_anew());
                }
                (self.newest, self.pending_bytes) = (last, self.pending_bytes + taken.bytes());
                self.pending.push(taken);
            }
        }
        if self.pending_bytes >= BATCH_BYTES { self.store().await } else { Ok(()) }
    }

    async fn store(&mut self) -> Result<(), Error> {
        let advance = |position: &mut Position, batch: &[Taken]| {
            batch.iter().for_each(|taken| position.offsets.push(taken.offsets()));
            position.last_copy = batch.last().map(Taken::fingerprint);
        };
        self.pending_bytes = 0;
        match self.batches.store(&mut self.pending, advance).await? {
            None => Ok(()),
            Some(Refusal::Invalid(cause)) => Err(Error::Refused(cause)),
            Some(Refusal::Full(_)) => Err(Error::Refused("Leveret's queue of that name is full".into())),
        }
    }
}
