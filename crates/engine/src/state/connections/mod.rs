//! The connections of a cluster's clients, as replicated state.
//!
//! The leader journals each change of a connection in the batch that has its effect on the queues. So at the end
//! of any batch the images say exactly which requests are done, which events were caused, and who holds what.

pub(crate) mod event_log;
pub(crate) mod image;

use std::collections::BTreeMap;

use leveret_model::{
    ConnectionId, ConsumerId, DeliveryTag, Event, ExternalUser, MessageId, Name, RequestProgress,
};
use minicbor::{Decode, Encode};

use self::event_log::SentEvent;
use self::image::{ConnectionImage, ConsumerImage, HeldImage, Phase, SessionImage, SessionSettings};
use crate::journal::batches::PendingBatches;
use crate::journal::record::LinkKey;
use crate::queue::Queue;
use crate::queue::outstanding::{Stamped, Tracking};
use crate::queue::settlement::{self, Settlement};
use crate::queue::timed_out::DeadMessage;
use crate::runtime::scheduler::SLICE;
use crate::stream::cursor::CursorImage;

/// A record is the connection's id and one of these. Field numbers never change.
#[derive(Debug, Encode, Decode)]
pub(crate) enum ConnectionChange {
    #[n(0)]
    Opened(#[n(0)] Box<ConnectionImage>),
    #[n(1)]
    PhaseSet(#[n(0)] Phase),
    #[n(2)]
    Disconnected,
    #[n(3)]
    Progressed(#[n(0)] u16, #[n(1)] RequestProgress),
    /// A delivery that needs an ack is also held from now on.
    #[n(4)]
    Sent(#[n(0)] SentEvent),
    /// The gateway has received events of this weight.
    #[n(5)]
    Received(#[n(0)] u64),
    /// See `UnreceivedEvents::withdraw`.
    #[n(6)]
    Withdrawn(#[n(0)] usize),
    /// It opens the session, if there is none of that number.
    #[n(7)]
    SessionSet(#[n(0)] u16, #[n(1)] SessionSettings),
    #[n(8)]
    SessionClosed(#[n(0)] u16),
    #[n(9)]
    Session(#[n(0)] u16, #[n(1)] SessionChange),
    /// See `UnreceivedEvents::readdress`.
    #[n(10)]
    Readdressed(#[n(0)] ConsumerId, #[n(1)] Name),
    #[n(11)]
    ClientIdSet(#[n(0)] Name),
    #[n(12)]
    LinkClaimed(#[n(0)] LinkKey),
    #[n(42)]
    Renewed(#[n(0)] Option<Box<ExternalUser>>),
}

#[derive(Debug, Encode, Decode)]
pub(crate) enum SessionChange {
    #[n(0)]
    ConsumerSet(#[n(0)] ConsumerId, #[n(1)] ConsumerImage),
    #[n(1)]
    ConsumerEnded(#[n(0)] ConsumerId),
    #[n(2)]
    Settled(#[n(0)] DeliveryTag),
    #[n(3)]
    Staged(#[n(0)] DeliveryTag, #[n(1)] Settlement),
    #[n(4)]
    RolledBack,
    #[n(5)]
    TimedOut(#[n(0)] DeliveryTag),
    #[n(6)]
    Tracked(#[n(0)] DeliveryTag, #[n(1)] Box<Tracking>),
    /// The message of a delivery that has timed out has died.
    #[n(7)]
    Died(#[n(0)] DeliveryTag, #[n(1)] Box<DeadMessage>),
    #[n(8)]
    CursorSet(#[n(0)] ConsumerId, #[n(1)] CursorImage),
    /// A stream's consumer has ended, and the acks of what it still holds count for this name.
    #[n(9)]
    NameKept(#[n(0)] ConsumerId, #[n(1)] Name),
}

impl ConnectionChange {
    pub fn write(&self, journal: &mut PendingBatches, id: ConnectionId) {
        journal.write_connection_change(&(id, self));
    }
}

/// In a cluster, journals what the queue knows of the message's latest delivery.
pub(crate) fn record_tracking(journal: &mut PendingBatches, queue: &Queue, id: MessageId) {
    let latest = queue.outstanding().filter(|_| journal.takes_transient()).and_then(|it| it.latest(id));
    if let Some(Stamped { session, tag, tracking }) = latest {
        let change = SessionChange::Tracked(*tag, tracking.clone().into());
        ConnectionChange::Session(session.number, change).write(journal, session.connection);
    }
}

/// In a cluster, journals what a late ack of the dead message will need.
pub(crate) fn record_death(journal: &mut PendingBatches, queue: &Queue, id: MessageId) {
    if let Some(((session, tag), dead)) =
        settlement::dead_message(queue, id).filter(|_| journal.takes_transient())
    {
        let change = SessionChange::Died(tag, dead.clone().into());
        ConnectionChange::Session(session.number, change).write(journal, session.connection);
    }
}

#[derive(Debug, Default)]
pub(crate) struct ConnectionImages(BTreeMap<ConnectionId, ConnectionImage>);

impl FromIterator<ConnectionImage> for ConnectionImages {
    fn from_iter<I: IntoIterator<Item = ConnectionImage>>(images: I) -> Self {
        Self(images.into_iter().map(|image| (image.id, image)).collect())
    }
}

impl ConnectionImages {
    pub fn to_vec(&self) -> Vec<ConnectionImage> {
        self.0.values().cloned().collect()
    }

    pub fn into_images(self) -> impl Iterator<Item = ConnectionImage> {
        self.0.into_values()
    }

    /// A record of an unknown connection is passed over: a repair drops all images, and local clients have none.
    pub fn replay(&mut self, record: &[u8]) -> Result<(), String> {
        match minicbor::decode(record).map_err(|error| format!("a record is malformed: {error}"))? {
            (_, ConnectionChange::Opened(image)) => drop(self.0.insert(image.id, *image)),
            (id, ConnectionChange::Disconnected) => drop(self.0.remove(&id)),
            (id, change) => drop(self.0.get_mut(&id).and_then(|connection| apply(connection, change))),
        }
        Ok(())
    }
}

fn apply(connection: &mut ConnectionImage, change: ConnectionChange) -> Option<()> {
    let ConnectionImage { requests, events, sessions, .. } = connection;
    match change {
        ConnectionChange::Opened(_) | ConnectionChange::Disconnected => {}
        ConnectionChange::PhaseSet(phase) => connection.phase = phase,
        ConnectionChange::ClientIdSet(id) => connection.details.client_id = Some(id),
        ConnectionChange::LinkClaimed(link) => connection.link = Some(link),
        ConnectionChange::Renewed(user) => connection.external = user,
        ConnectionChange::Progressed(number, progress) => _ = requests.insert(number, progress),
        ConnectionChange::Sent(event) => {
            follow(connection, &event);
            connection.events.push(event);
        }
        ConnectionChange::Received(received) => {
            events.set_received(received);
            while events.pop_received().is_some() {}
        }
        ConnectionChange::Withdrawn(from_end) => _ = events.withdraw(from_end),
        ConnectionChange::Readdressed(consumer, tag) => _ = events.readdress(consumer, &tag),
        ConnectionChange::SessionSet(number, settings) => {
            sessions.entry(number).or_default().settings = settings
        }
        ConnectionChange::SessionClosed(number) => drop(sessions.remove(&number)),
        ConnectionChange::Session(number, change) => apply_to_session(sessions.get_mut(&number)?, change)?,
    }
    Some(())
}

/// Makes the changes that an event implies, which have no record of their own.
fn follow(connection: &mut ConnectionImage, event: &SentEvent) -> Option<()> {
    let sessions = &mut connection.sessions;
    match event {
        SentEvent::Delivery(sent) => {
            let session = sessions.get_mut(&sent.session)?;
            session.last_tag = sent.tag;
            session.use_grants(sent.consumer(), 1);
            if !sent.no_ack {
                let held = HeldImage::new(sent.queue, sent.position, sent.size, sent.consumer());
                session.held.insert(sent.tag, held);
            }
        }
        SentEvent::Slice(sent) => {
            let session = sessions.get_mut(&sent.session)?;
            for (tag, position) in sent.held().take(SLICE) {
                session.held.insert(tag, HeldImage::new(sent.stream, position, 0, Some(sent.consumer)));
                session.last_tag = tag;
                session.use_grants(Some(sent.consumer), 1);
            }
        }
        SentEvent::Other(Event::Deliver { session, delivery, .. }) => {
            sessions.get_mut(session)?.last_tag = delivery.tag
        }
        SentEvent::Other(Event::Confirm { session, last, .. }) => {
            sessions.get_mut(session)?.published = *last
        }
        SentEvent::Other(Event::Blocked(_)) => connection.is_blocked = true,
        SentEvent::Other(Event::Unblocked) => connection.is_blocked = false,
        SentEvent::Other(_) => {}
    }
    Some(())
}

fn apply_to_session(
    SessionImage { consumers, held, cursors, .. }: &mut SessionImage,
    change: SessionChange,
) -> Option<()> {
    match change {
        SessionChange::ConsumerSet(id, consumer) => drop(consumers.insert(id, consumer)),
        SessionChange::ConsumerEnded(id) => drop((consumers.remove(&id), cursors.remove(&id))),
        SessionChange::CursorSet(id, cursor) => _ = cursors.insert(id, cursor),
        SessionChange::NameKept(id, name) => {
            let own = held.values_mut().filter(|delivery| delivery.consumer == Some(id));
            own.for_each(|delivery| delivery.tracked_name = Some(name.clone()));
        }
        SessionChange::Settled(tag) => drop(held.remove(&tag)),
        SessionChange::Staged(tag, settlement) => held.get_mut(&tag)?.staged = Some(settlement),
        SessionChange::RolledBack => held.values_mut().for_each(|delivery| delivery.staged = None),
        SessionChange::TimedOut(tag) => held.get_mut(&tag)?.is_late = true,
        SessionChange::Tracked(tag, tracking) => held.get_mut(&tag)?.tracking = Some(tracking),
        SessionChange::Died(tag, dead) => held.get_mut(&tag)?.dead = Some(dead),
    }
    Some(())
}
