//! All connections and consumers, and the way to send them events.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};

use bytes::BytesMut;
use leveret_model::{
    BatchNumber, ConnectionId, ConsumerId, Envelope, Event, IdMap, Map, Message, Name, Output,
    PublishOutcome, SessionId, Time,
};

use super::backlog::Wait;
use super::clock::Clock;
use super::connection::Connection;
use super::consumer::{Consumer, ConsumerStatus};
use super::forwarded::Forwarded;
use super::gate::{Gate, Outbox};
use super::journal_share::JournalShare;
use super::session_state::{PublishMode, Session};
use super::unacked::Held;
use super::usage::Usage;
use super::waitlist::Waitlist;
use crate::catalog::logins::Logins;
use crate::journal::record::LinkKey;
use crate::runtime::Context;
use crate::state::connections::event_log::SentEvent;
use crate::state::connections::image::Origin;
use crate::state::connections::{ConnectionChange, SessionChange};
use crate::state::mqtt_sessions::MqttClient;

/// The other modules of `session` change it. The rest of the engine goes through their functions.
#[derive(Debug, Default)]
pub(crate) struct Clients {
    pub(super) connections: IdMap<ConnectionId, Box<Connection>>,
    pub(super) consumers: IdMap<ConsumerId, Consumer>,
    pub(super) gate: Gate,
    pub(super) usage: Usage,
    pub(super) waitlist: Waitlist,
    pub(super) journal_share: JournalShare,
    /// In a cell, so that a login to the management API is only a read, which waits for no disk.
    logins: RefCell<Logins>,
    /// Outputs that report on nothing, and so need not pass the gate.
    pub(super) signals: Vec<(ConnectionId, Output)>,
    /// The sessions that wait for direct replies.
    pub(super) reply_addresses: Map<Name, SessionId>,
    /// The connections, and with a number the sessions, that have room and more blocked consumers to wake.
    pub(super) unblocking: BTreeSet<(ConnectionId, Option<u16>)>,
    /// The MQTT sessions that have a connection.
    pub(super) mqtt_connections: Map<MqttClient, ConnectionId>,
    /// The connections that have claimed a link.
    pub(super) link_connections: Map<LinkKey, ConnectionId>,
    /// The consumers whose grant is to be drained.
    pub(super) draining: BTreeSet<ConsumerId>,
    /// The connections that come through gateways, and those of them that are being sent events again.
    pub(super) by_origin: BTreeMap<Origin, ConnectionId>,
    pub(super) resending: BTreeSet<ConnectionId>,
    /// The `held_bytes` and the `object_bytes` of all connections.
    pub(super) held_bytes: usize,
    pub(super) object_bytes: usize,
    /// Empty between requests. It is kept for its memory.
    pub(super) settle_buffer: Vec<Held>,
    last_id: u64,
    /// Rises with each delivery to a consumer, to tell who was served last.
    deliveries: u64,
}

/// A consumer that has credit for a message, with all that a delivery to it changes.
pub(super) struct ReadyConsumer<'a> {
    pub consumer: &'a mut Consumer,
    pub session: &'a mut Session,
    pub outbox: &'a mut Outbox,
    pub gate: &'a mut Gate,
    pub forwarded: Option<&'a mut Forwarded>,
    /// `None` for a local client, which has no ack timeouts.
    pub connection_clock: Option<Clock>,
}

impl Clients {
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// No later connection or consumer gets this id.
    pub(super) fn reserve_id(&mut self, id: u64) {
        self.last_id = self.last_id.max(id);
    }

    /// Journals the change, if the connection is replicated.
    #[inline]
    pub(super) fn record(&self, cx: &mut Context, id: ConnectionId, change: ConnectionChange) {
        if cx.settings.is_clustered
            && let Some(forwarded) = &self.connections[&id].forwarded
        {
            forwarded.record(&mut cx.storage.journal, &change);
        }
    }

    #[inline]
    pub(super) fn record_in(
        &self,
        cx: &mut Context,
        at: SessionId,
        changes: impl IntoIterator<Item = SessionChange>,
    ) {
        if cx.settings.is_clustered {
            for change in changes {
                self.record(cx, at.connection, ConnectionChange::Session(at.number, change));
            }
        }
    }

    /// Journals the settings of the session, if it is there and is replicated.
    pub(super) fn record_settings(&self, cx: &mut Context, at: SessionId) {
        if cx.settings.is_clustered
            && let Some(session) = self.connections[&at.connection].sessions.get(&at.number)
        {
            self.record(cx, at.connection, ConnectionChange::SessionSet(at.number, session.settings()));
        }
    }

    /// So many more requests with the session's number are done. No batch may end between their effects and this.
    #[inline]
    pub(super) fn count_requests(&mut self, cx: &mut Context, at: SessionId, count: u64) {
        if cx.settings.is_clustered
            && let Connection { forwarded: Some(forwarded), sessions, .. } = self.connection(at.connection)
        {
            let transaction = sessions.get(&at.number).and_then(|session| session.transaction());
            let has_staged = transaction.is_some_and(|it| !it.publishes.is_empty());
            forwarded.count(&mut cx.storage.journal, at.number, count, has_staged);
        }
    }

    pub fn logins(&self) -> RefMut<'_, Logins> {
        self.logins.borrow_mut()
    }

    #[inline]
    pub(super) fn connection(&mut self, id: ConnectionId) -> &mut Connection {
        self.connections.get_mut(&id).expect("a connection stays until it is disconnected")
    }

    #[inline]
    pub(super) fn session(&mut self, at: SessionId) -> &mut Session {
        self.connection(at.connection).session(at.number)
    }

    pub(super) fn add_object(&mut self, id: ConnectionId, bytes: usize) {
        self.connection(id).object_bytes += bytes;
        self.object_bytes += bytes;
    }

    pub(super) fn remove_object(&mut self, id: ConnectionId, bytes: usize) {
        self.connection(id).object_bytes -= bytes;
        self.object_bytes -= bytes;
    }

    /// Sends the event once `batch` is durable.
    pub(super) fn send(&mut self, cx: &mut Context, id: ConnectionId, batch: BatchNumber, event: Event) {
        let connection = self.connections.get_mut(&id).expect("a connection stays until it is disconnected");
        let gated = match &mut connection.forwarded {
            None => Some(batch),
            Some(forwarded) => forwarded.log(&mut cx.storage.journal, batch, SentEvent::Other(event.clone())),
        };
        if let Some(batch) = gated {
            self.gate.push(&mut connection.outbox, batch, event);
        }
    }

    /// For an event that the connection has logged already.
    pub(super) fn send_logged(&mut self, id: ConnectionId, batch: BatchNumber, event: Event) {
        let connection = self.connections.get_mut(&id).expect("a connection stays until it is disconnected");
        self.gate.push(&mut connection.outbox, batch, event);
    }

    /// For an event that reports on the broker's state.
    pub(super) fn send_when_durable(&mut self, cx: &mut Context, id: ConnectionId, event: Event) {
        let batch = cx.storage.journal.await_all();
        self.send(cx, id, batch, event);
    }

    /// For an event that concerns only the connection, which no restart could take back.
    pub(super) fn send_at_once(&mut self, cx: &mut Context, id: ConnectionId, event: Event) {
        self.send(cx, id, BatchNumber::default(), event);
    }

    /// Answers the next `count` publishes. Does nothing unless the session has confirms.
    #[inline]
    pub(super) fn confirm(
        &mut self,
        cx: &mut Context,
        at: SessionId,
        count: u64,
        outcome: PublishOutcome,
        batch: BatchNumber,
    ) {
        self.confirm_publishes(cx, at, count, true, outcome, batch);
    }

    /// As `confirm`, for messages whose confirms their protocol may keep from the client.
    #[inline]
    pub(super) fn confirm_publishes(
        &mut self,
        cx: &mut Context,
        at: SessionId,
        count: u64,
        are_persistent: bool,
        outcome: PublishOutcome,
        batch: BatchNumber,
    ) {
        let connection = self.connections.get_mut(&at.connection).expect("the connection is open");
        let (protocol, durable) = (connection.details.protocol, cx.storage.journal.committed());
        let is_counted = !connection.is_local() && protocol.answers_publish(are_persistent);
        let session = connection.sessions.get_mut(&at.number).expect("the session is open");
        let PublishMode::Confirmed { published } = &mut session.mode else { return };
        *published += count;
        let last = *published;
        let event = || SentEvent::Other(Event::Confirm { session: at.number, last, count, outcome });
        let gated = match &mut connection.forwarded {
            None => Some(batch),
            Some(forwarded) => forwarded.log(&mut cx.storage.journal, batch, event()),
        };
        if let Some(batch) = gated {
            self.gate.confirm(&mut connection.outbox, batch, at.number, last, count, outcome);
        }
        session.publishes.received_for_confirm += if is_counted { count } else { 0 };
        if is_counted && outcome.is_accepted() {
            session.publishes.confirmed += count;
            if batch > durable {
                cx.counts.await_confirms(batch, cx.now, count);
                session.await_confirms(batch, durable, count);
            }
        } else if is_counted && protocol.resends_after_refusal() {
            self.set_refusing(cx, at, true);
        }
    }

    #[cold]
    pub(super) fn set_refusing(&mut self, cx: &mut Context, at: SessionId, is_refusing: bool) {
        if std::mem::replace(&mut self.session(at).is_refusing, is_refusing) != is_refusing {
            self.record_settings(cx, at);
        }
    }

    #[cold]
    pub(super) fn return_unroutable(&mut self, cx: &mut Context, at: SessionId, envelope: &Envelope<'_>) {
        let message = Message::new(envelope, Time::default(), &mut BytesMut::new());
        self.send_at_once(cx, at.connection, Event::Returned { session: at.number, message });
    }

    /// Returns `None` if the consumer has ended or has no room. Whatever it then waits for marks it ready again.
    #[inline]
    pub(super) fn ready_consumer(&mut self, id: ConsumerId) -> Option<ReadyConsumer<'_>> {
        let consumer = self.consumers.get_mut(&id)?;
        let connection = self.connections.get_mut(&consumer.session.connection)?;
        let connection_clock = connection.timeout_clock();
        let session = connection.sessions.get_mut(&consumer.session.number)?;
        if !consumer.has_credit() {
            consumer.status = ConsumerStatus::NoCredit;
        } else if !session.has_credit() {
            consumer.status = ConsumerStatus::Blocked;
            session.blocked_consumers.insert(id, consumer.last_served);
        } else if !self.gate.has_room(&connection.outbox) {
            consumer.status = ConsumerStatus::Blocked;
            connection.blocked_consumers.insert(id, consumer.last_served);
        } else {
            self.deliveries += 1;
            consumer.last_served = self.deliveries;
            let (outbox, gate) = (&mut connection.outbox, &mut self.gate);
            let forwarded = connection.forwarded.as_deref_mut();
            return Some(ReadyConsumer { consumer, session, outbox, gate, forwarded, connection_clock });
        }
        None
    }

    /// Lets the requests that wait for this be tried again, at the next `requests::resume`.
    pub fn end_wait(&mut self, wait: Wait) {
        self.waitlist.resume_where(|id| {
            let backlog = self.connections.get_mut(&id).and_then(|it| it.backlog.as_mut());
            backlog.is_some_and(|backlog| backlog.end_waits(|it| it == wait))
        });
    }

    /// The others have had their turn, so those that had used up theirs may go on.
    pub fn end_turn(&mut self) {
        if std::mem::take(&mut self.waitlist.awaits_turn) {
            self.end_wait(Wait::Turn);
        }
    }

    /// As `end_wait`, for one connection.
    pub(super) fn end_waits_of(&mut self, id: ConnectionId, is_over: impl Fn(Wait) -> bool) {
        if self.connection(id).backlog.as_mut().is_some_and(|backlog| backlog.end_waits(is_over)) {
            self.waitlist.resume(id);
        }
    }

    /// Whether the next step has something to do for clients, with no further input.
    pub fn has_work(&self) -> bool {
        self.waitlist.has_resumable() || self.waitlist.awaits_turn || !self.unblocking.is_empty()
    }

    /// Whether somebody has lately published a few messages at a time, and so is likely to wait for each.
    pub fn has_light_publisher(&self, now: Time) -> bool {
        self.journal_share.has_light_publisher(now)
    }

    pub fn awaits_sync(&self) -> bool {
        self.gate.holds_events()
    }

    pub fn recycle(&mut self, events: Vec<Event>) {
        self.gate.recycle(events);
    }

    pub fn take_outputs(&mut self, durable: BatchNumber, mut emit: impl FnMut(ConnectionId, Output)) {
        self.signals.drain(..).for_each(|(id, output)| emit(id, output));
        self.gate.retain_listed(|&id| {
            let connection = self.connections.get_mut(&id);
            connection.is_some_and(|it| it.outbox.release(durable, |output| emit(id, output)))
        });
    }

    /// The system's clock has been set, which no timeout follows.
    pub fn shift_time(&mut self, ms: i64) {
        self.logins.get_mut().shift(ms);
        for connection in self.connections.values_mut() {
            connection.clock.shift(ms);
            connection.last_heard = connection.last_heard.shifted(ms);
        }
    }
}
