//! A connection as a cluster's checkpoints and followers have it: all that another leader needs to resume it.
//!
//! Field numbers never change.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use leveret_model::{
    Arguments, ConnectionId, ConsumerId, Credit, DeliveryTag, ExternalUser, GatewayId, Grant, Name,
    Negotiated, Protocol, QueueId, RequestProgress, Time, TlsDetails, VhostId,
};
use minicbor::{Decode, Encode};

use super::event_log::UnreceivedEvents;
use crate::journal::record::LinkKey;
use crate::queue::level::Position;
use crate::queue::outstanding::Tracking;
use crate::queue::settlement::Settlement;
use crate::queue::timed_out::DeadMessage;
use crate::stream::cursor::CursorImage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub(crate) enum Phase {
    /// The socket is there, and the client has said nothing yet.
    #[n(0)]
    Accepted,
    #[n(1)]
    Greeted,
    #[n(2)]
    LoggedIn,
    #[n(3)]
    Open,
    /// It has given up all that it had, and its socket is still open.
    #[n(4)]
    Closing,
    #[n(5)]
    Closed,
}

/// What a connection's handshake has settled, and what it has sent.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct ConnectionDetails {
    #[n(0)]
    pub connected_at: Time,
    #[n(1)]
    pub tls: Option<Box<TlsDetails>>,
    #[n(2)]
    pub mechanism: String,
    #[n(3)]
    pub client_name: Option<Name>,
    #[n(4)]
    pub client_properties: Arguments,
    #[n(5)]
    pub negotiated: Negotiated,
    #[n(6)]
    pub received_bytes: u64,
    #[n(7)]
    pub sent_bytes: u64,
    #[cbor(n(8), default)]
    pub protocol: Protocol,
    /// Set once it has an MQTT session.
    #[n(9)]
    pub client_id: Option<Name>,
    #[cbor(n(10), default)]
    pub has_certificate_login: bool,
}

/// Who has a connection's socket, and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Origin {
    #[n(0)]
    pub gateway: GatewayId,
    #[n(1)]
    pub connection: ConnectionId,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct ConnectionImage {
    #[n(0)]
    pub id: ConnectionId,
    #[n(1)]
    pub origin: Origin,
    #[n(2)]
    pub peer: SocketAddr,
    #[n(3)]
    pub local: SocketAddr,
    #[n(4)]
    pub phase: Phase,
    #[n(5)]
    pub user: Name,
    #[n(6)]
    pub vhost: VhostId,
    #[n(7)]
    pub details: ConnectionDetails,
    #[n(8)]
    pub is_blocked: bool,
    /// By session number. An entry outlasts its session.
    #[n(9)]
    pub requests: BTreeMap<u16, RequestProgress>,
    #[n(10)]
    pub events: UnreceivedEvents,
    #[n(11)]
    pub sessions: BTreeMap<u16, SessionImage>,
    #[n(12)]
    pub external: Option<Box<ExternalUser>>,
    #[n(13)]
    pub link: Option<LinkKey>,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct SessionImage {
    #[n(0)]
    pub settings: SessionSettings,
    /// The publishes that have been confirmed or refused.
    #[n(1)]
    pub published: u64,
    #[n(2)]
    pub last_tag: DeliveryTag,
    #[n(3)]
    pub consumers: BTreeMap<ConsumerId, ConsumerImage>,
    #[n(4)]
    pub held: BTreeMap<DeliveryTag, HeldImage>,
    /// For the consumers of streams.
    #[cbor(n(5), default)]
    pub cursors: BTreeMap<ConsumerId, CursorImage>,
}

impl SessionImage {
    pub fn use_grants(&mut self, consumer: Option<ConsumerId>, count: u64) {
        if let Some(granted) = consumer.and_then(|id| self.consumers.get_mut(&id)?.granted.as_mut()) {
            granted.used = granted.used.saturating_add(count);
        }
    }
}

/// The parts of a session that seldom change.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct SessionSettings {
    #[n(0)]
    pub is_closed: bool,
    #[n(1)]
    pub has_confirms: bool,
    #[n(2)]
    pub has_transactions: bool,
    #[n(3)]
    pub consumer_credit: Credit,
    #[n(4)]
    pub credit: Credit,
    #[n(5)]
    pub last_declared_queue: Option<Name>,
    #[n(6)]
    pub reply_consumer: Option<ReplyConsumer>,
    #[cbor(n(7), default)]
    pub publishers: BTreeMap<u8, StreamPublisher>,
    #[cbor(n(8), default)]
    pub is_refusing: bool,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct StreamPublisher {
    #[n(0)]
    pub stream: QueueId,
    #[n(1)]
    pub reference: Option<Name>,
    /// Only for operators. It starts again with each leader.
    #[cbor(skip)]
    pub published: u64,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct ReplyConsumer {
    #[n(0)]
    pub tag: Name,
    #[n(1)]
    pub address: Name,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct ConsumerImage {
    #[n(0)]
    pub tag: Name,
    #[n(1)]
    pub queue: QueueId,
    #[n(2)]
    pub no_ack: bool,
    #[n(3)]
    pub exclusive: bool,
    #[n(4)]
    pub credit: Credit,
    #[n(5)]
    pub arguments: Arguments,
    /// Its number, if it is a subscription of the stream protocol.
    #[n(6)]
    pub subscription: Option<u8>,
    #[n(7)]
    pub granted: Option<Granted>,
}

/// A consumer's latest grant, and how much of it is used.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub(crate) struct Granted {
    #[n(0)]
    pub grant: Grant,
    #[n(1)]
    pub used: u64,
}

/// A delivery that has not been settled.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct HeldImage {
    #[n(0)]
    pub queue: QueueId,
    #[n(1)]
    pub position: Position,
    #[n(2)]
    pub size: u32,
    #[n(3)]
    pub consumer: Option<ConsumerId>,
    #[n(4)]
    pub is_late: bool,
    /// What the open transaction is to do with it.
    #[n(5)]
    pub staged: Option<Settlement>,
    #[n(6)]
    pub tracking: Option<Box<Tracking>>,
    #[n(7)]
    pub dead: Option<Box<DeadMessage>>,
    /// Set if its consumer has ended, and had this name in a stream.
    #[n(8)]
    pub tracked_name: Option<Name>,
}

impl HeldImage {
    pub fn new(queue: QueueId, position: Position, size: u32, consumer: Option<ConsumerId>) -> Self {
        let (is_late, staged, tracking, dead, tracked_name) = Default::default();
        Self { queue, position, size, consumer, is_late, staged, tracking, dead, tracked_name }
    }
}
