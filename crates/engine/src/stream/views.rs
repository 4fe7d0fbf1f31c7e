//! Copies of what the engine knows of streams, to be shown once its lock is released.

use leveret_model::{ConsumerId, Name, OffsetRange, Time};

use super::Stream;
use super::cursor::Activity;
use super::index::{Extent, Index};
use super::misses::Misses;
use super::retention::Retention;

#[derive(Clone, Debug)]
pub struct StreamView {
    /// `None` while it has no message.
    pub range: Option<OffsetRange>,
    pub next_offset: u64,
    pub messages: u64,
    pub bytes: u64,
    pub blocks: usize,
    /// The arrivals of its oldest and its newest message.
    pub times: Option<(Time, Time)>,
    pub max_bytes: Option<u64>,
    pub max_age_ms: Option<u64>,
    pub misses: Option<Misses>,
}

/// How far a reader is behind the end of its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lag {
    /// The first offset that it has not had.
    pub next_offset: u64,
    /// Of what the stream still has.
    pub messages: u64,
    pub bytes: u64,
    /// The oldest of those arrived at about this time, and not before it.
    pub since: Option<Time>,
    /// The messages that retention has dropped before it got them.
    pub missed: u64,
}

/// What a consumer has because its queue is a stream.
#[derive(Clone, Debug)]
pub struct CursorView {
    pub name: Option<Name>,
    pub is_single_active: bool,
    pub is_active: bool,
    /// Only for a subscription of the stream protocol.
    pub subscription: Option<u8>,
    pub credit: Option<u32>,
    /// The stream's position in the super stream that the subscription has named.
    pub partition: Option<usize>,
    pub delivered: u64,
    /// The first offset of the chunk that it has had last, or else where it starts.
    pub chunk_offset: u64,
    /// From there to the first offset of the stream's last chunk.
    pub chunk_lag: u64,
    pub lag: Lag,
}

#[derive(Clone, Debug)]
pub struct StoredOffsetView {
    pub name: Name,
    pub lag: Lag,
}

#[derive(Clone, Debug)]
pub struct PublisherView {
    pub number: u8,
    pub stream: Name,
    pub reference: Option<Name>,
    /// The highest publishing id under its reference.
    pub sequence: Option<u64>,
    pub published: u64,
}

impl Lag {
    fn at(index: &Index, offset: u64, missed: u64) -> Self {
        let Extent { messages, bytes } = index.extent_from(offset);
        let (since, dropped) = (
            index.blocks_from(offset).next().map(|it| it.first_time),
            index.first_offset().saturating_sub(offset),
        );
        Self { next_offset: offset, messages, bytes, since, missed: missed + dropped }
    }
}

impl StreamView {
    pub(crate) fn of(stream: &Stream, retention: &Retention) -> Self {
        let index = stream.log.index();
        let (Extent { messages, bytes }, ends) =
            (index.extent(), index.blocks().next().zip(index.last_block()));
        Self {
            range: index.range(),
            next_offset: index.end_offset(),
            messages,
            bytes,
            blocks: index.blocks().len(),
            times: ends.map(|(first, last)| (first.first_time, last.last_time)),
            max_bytes: retention.max_bytes,
            max_age_ms: retention.max_age_ms,
            misses: stream.misses.clone(),
        }
    }
}

impl CursorView {
    /// A subscription on standby has no position: it says where it starts once it is activated.
    pub fn has_position(&self) -> bool {
        self.is_active || self.subscription.is_none()
    }

    pub(crate) fn of(stream: &Stream, id: ConsumerId, subscription: Option<u8>) -> Self {
        let (cursor, scan) = (stream.readers.cursor(id), stream.readers.scan(id));
        let (index, offset) = (stream.log.index(), scan.place.offset);
        let last_had =
            offset.checked_sub(1).filter(|_| cursor.delivered > 0).and_then(|it| index.chunk_from(it));
        let chunk_offset = last_had.map_or(offset, |chunk| chunk.first_offset.min(offset));
        Self {
            name: cursor.options.name.clone(),
            is_single_active: cursor.options.is_single_active,
            is_active: cursor.activity == Activity::Active,
            subscription,
            credit: cursor.credit,
            partition: cursor.partition,
            delivered: cursor.delivered,
            chunk_offset,
            chunk_lag: index.range().map_or(0, |range| range.last_chunk.saturating_sub(chunk_offset)),
            lag: Lag::at(index, offset, scan.missed),
        }
    }
}

impl StoredOffsetView {
    pub(crate) fn all_of(stream: &Stream) -> impl Iterator<Item = Self> {
        let view = |(name, offset): (&Name, _)| Self {
            name: name.clone(),
            lag: Lag::at(stream.log.index(), offset, 0),
        };
        stream.log.references().next_offsets().map(view)
    }
}
