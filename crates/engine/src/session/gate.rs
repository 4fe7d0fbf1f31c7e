//! The gate: each event waits here until the batch that it depends on is durable.
//!
//! A connection's events leave in order, so nothing overtakes a reply that is waiting for a sync.

use std::collections::VecDeque;

use leveret_model::{BatchNumber, ConnectionId, ConsumerId, Delivery, Event, Events, Output, PublishOutcome};

use super::consumer::Consumer;
use crate::settings::Settings;

/// Deliveries to a connection pause while it has this much output that its socket has not taken.
const WINDOW_BYTES: usize = 2 << 20;
/// While all connections together have this much, each gets only the small window.
const SHARED_WINDOW_BYTES: usize = 16 << 20;
const SMALL_WINDOW_BYTES: usize = 16 << 10;
/// Events are given out, encoded and reported as sent in groups of about this size.
const GROUP_BYTES: usize = 240 << 10;
const SPARE_GROUPS: usize = 16;

/// A larger delivery waits sooner for output memory, so that small ones go on while large ones are stuck.
const SMALL_DELIVERY_BYTES: usize = 128 << 10;

/// The largest body that may be delivered while so much output is unsent. `None` if none may.
#[inline]
pub(super) fn max_body_bytes(settings: &Settings, unsent_bytes: usize) -> Option<usize> {
    if unsent_bytes < settings.client_memory_bytes / 4 {
        return Some(usize::MAX);
    }
    (unsent_bytes < settings.client_memory_bytes / 2).then_some(SMALL_DELIVERY_BYTES)
}

/// One connection's side of the gate.
#[derive(Debug)]
pub(super) struct Outbox {
    connection: ConnectionId,
    /// Each with the batch that it waits for. Those rise.
    groups: VecDeque<(BatchNumber, Events)>,
    /// What is here, and what has left and is not yet reported as sent.
    unsent_bytes: usize,
    /// Set if the newest event is a delivery to it.
    last_consumer: Option<ConsumerId>,
    closes: bool,
    is_listed: bool,
    /// Its gateway is away, or lacks earlier events. Its consumers get nothing meanwhile.
    pub is_paused: bool,
}

impl Outbox {
    pub fn new(connection: ConnectionId) -> Self {
        Self {
            connection,
            groups: VecDeque::new(),
            unsent_bytes: 0,
            last_consumer: None,
            closes: false,
            is_listed: false,
            is_paused: false,
        }
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    /// Lets out what is durable. Returns whether anything is left.
    pub fn release(&mut self, durable: BatchNumber, mut emit: impl FnMut(Output)) -> bool {
        while let Some((_, events)) = self.groups.pop_front_if(|(batch, _)| *batch <= durable) {
            emit(Output::Events(events));
        }
        self.is_listed = !self.groups.is_empty();
        if !self.is_listed && std::mem::take(&mut self.closes) {
            emit(Output::Close);
        }
        self.is_listed
    }
}

#[derive(Debug, Default)]
pub(super) struct Gate {
    /// The connections that have something in their outbox.
    listed: Vec<ConnectionId>,
    spares: Vec<Vec<Event>>,
    unsent_bytes: usize,
}

impl Gate {
    /// The event leaves once `batch` is durable. Batch 0 always is.
    #[inline(always)]
    pub fn push(&mut self, outbox: &mut Outbox, batch: BatchNumber, event: Event) {
        self.open_group(outbox, batch);
        outbox.last_consumer = None;
        self.append(outbox, event.bytes(), event);
    }

    /// As `push`. Of a run of deliveries to one consumer, only the first has its tag.
    #[inline(always)]
    pub fn deliver(
        &mut self,
        outbox: &mut Outbox,
        batch: BatchNumber,
        id: ConsumerId,
        to: &Consumer,
        delivery: Delivery,
    ) {
        self.open_group(outbox, batch);
        let consumer_tag = (outbox.last_consumer.replace(id) != Some(id)).then(|| to.tag.clone());
        let bytes = size_of::<Event>() + to.tag.len() + delivery.bytes();
        self.append(outbox, bytes, Event::Deliver { session: to.session.number, consumer_tag, delivery });
    }

    /// The bytes of deliveries that may join the newest group, whatever their sizes. The last may go beyond them.
    pub fn room_in_group(&self, outbox: &Outbox, settings: &Settings) -> usize {
        let in_group = outbox.groups.back().map_or(0, |(_, group)| GROUP_BYTES.saturating_sub(group.bytes));
        let room = in_group.min(self.window_bytes().saturating_sub(outbox.unsent_bytes));
        if max_body_bytes(settings, self.unsent_bytes + room) == Some(usize::MAX) { room } else { 0 }
    }

    /// Puts events behind the newest one, to wait for the same batch, and returns them. They count for `bytes`.
    #[inline(always)]
    pub fn extend_group<'a>(
        &mut self,
        outbox: &'a mut Outbox,
        bytes: usize,
        events: impl Iterator<Item = Event>,
    ) -> &'a mut [Event] {
        let (_, group) = outbox.groups.back_mut().expect("a group has been opened");
        group.bytes += bytes;
        outbox.unsent_bytes += bytes;
        self.unsent_bytes += bytes;
        let before = group.events.len();
        group.events.extend(events);
        &mut group.events[before..]
    }

    #[inline(always)]
    fn append(&mut self, outbox: &mut Outbox, bytes: usize, event: Event) {
        let (_, group) = outbox.groups.back_mut().expect("a group has been opened");
        group.bytes += bytes;
        group.events.push(event);
        outbox.unsent_bytes += bytes;
        self.unsent_bytes += bytes;
    }

    /// Acks in a row become one event.
    #[inline]
    pub fn confirm(
        &mut self,
        outbox: &mut Outbox,
        batch: BatchNumber,
        session: u16,
        last: u64,
        count: u64,
        outcome: PublishOutcome,
    ) {
        match self.open_group(outbox, batch).events.last_mut() {
            Some(Event::Confirm { session: same, last: end, count: total, outcome: before })
                if (*same, *before) == (session, outcome) && outcome.is_accepted() =>
            {
                (*end, *total) = (last, *total + count);
            }
            _ => self.push(outbox, batch, Event::Confirm { session, last, count, outcome }),
        }
    }

    #[inline]
    fn open_group<'a>(&mut self, outbox: &'a mut Outbox, batch: BatchNumber) -> &'a mut Events {
        if outbox.groups.back().is_none_or(|(newest, group)| *newest < batch || group.bytes >= GROUP_BYTES) {
            self.add_group(outbox, batch);
        }
        &mut outbox.groups.back_mut().expect("there is a group by now").1
    }

    #[inline(never)]
    fn add_group(&mut self, outbox: &mut Outbox, batch: BatchNumber) {
        let batch = outbox.groups.back().map_or(batch, |&(newest, _)| newest.max(batch));
        // Most connections never have a second, and would keep room for four.
        outbox.groups.reserve_exact(usize::from(outbox.groups.is_empty()));
        outbox.groups.push_back((batch, Events { events: self.spares.pop().unwrap_or_default(), bytes: 0 }));
        outbox.last_consumer = None;
        self.list(outbox);
    }

    /// Has the socket closed once all that is in the outbox has left. For a paused one, call it again later.
    pub fn close(&mut self, outbox: &mut Outbox) {
        outbox.closes = !outbox.is_paused;
        self.list(outbox);
    }

    fn list(&mut self, outbox: &mut Outbox) {
        if !std::mem::replace(&mut outbox.is_listed, true) {
            self.listed.push(outbox.connection);
        }
    }

    #[inline]
    pub fn has_room(&self, outbox: &Outbox) -> bool {
        !outbox.is_paused && self.is_within_window(outbox)
    }

    #[inline]
    pub fn is_within_window(&self, outbox: &Outbox) -> bool {
        outbox.unsent_bytes < self.window_bytes()
    }

    #[inline]
    fn window_bytes(&self) -> usize {
        if self.unsent_bytes < SHARED_WINDOW_BYTES { WINDOW_BYTES } else { SMALL_WINDOW_BYTES }
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    pub fn holds_events(&self) -> bool {
        !self.listed.is_empty()
    }

    /// Keeps the connections for which `release` says that something is left.
    pub fn retain_listed(&mut self, release: impl FnMut(&ConnectionId) -> bool) {
        self.listed.retain(release);
    }

    pub fn sent(&mut self, outbox: &mut Outbox, bytes: usize) {
        outbox.unsent_bytes -= bytes;
        self.unsent_bytes -= bytes;
    }

    /// Takes back an emptied list of events, to use its memory again.
    pub fn recycle(&mut self, events: Vec<Event>) {
        if self.spares.len() < SPARE_GROUPS && events.is_empty() {
            self.spares.push(events);
        }
    }

    /// Drops what waits, and pauses the outbox. `unsent_bytes` is what has left and may yet be reported as sent.
    pub fn reset(&mut self, outbox: &mut Outbox, unsent_bytes: usize) {
        self.unsent_bytes = self.unsent_bytes - outbox.unsent_bytes + unsent_bytes;
        *outbox = Outbox {
            unsent_bytes,
            is_listed: outbox.is_listed,
            is_paused: true,
            ..Outbox::new(outbox.connection)
        };
    }

    pub fn forget(&mut self, outbox: &Outbox) {
        self.unsent_bytes -= outbox.unsent_bytes;
    }
}
