//! One connection: who the client is, its sessions, and what the broker holds on its behalf.

use std::net::SocketAddr;

use leveret_model::{
    Authorization, ConnectionId, ConnectionIdentity, Flow, IdMap, LocalKind, Name, Origin, Protocol, Time,
    VhostId, Via,
};

use super::backlog::{Backlog, Wait};
use super::clock::Clock;
use super::forwarded::Forwarded;
use super::gate::Outbox;
use super::journal_share::Lately;
use super::permission_cache::PermissionCache;
use super::session_state::Session;
use super::waiting_consumers::WaitingConsumers;
use crate::catalog::Catalog;
use crate::catalog::logins::LoginRefusal;
use crate::enqueue::firehose::TracedClient;
use crate::journal::record::LinkKey;
use crate::queue::ledger::line::Recipient;
use crate::settings::Settings;
use crate::state::connections::image::{ConnectionDetails, Phase};
use crate::state::mqtt_sessions::MqttClient;
use crate::topology::caller::Caller;

/// A connection is not read while this much output, beyond two of the largest messages, waits for it. Deliveries
/// stop far earlier, so only replies and returns that nobody reads can come to this.
const UNREAD_BYTES: u64 = 16 << 20;

/// Who has logged in. One of the broker's own users has no authorization.
pub(super) type CheckedLogin = Result<(Name, Option<Authorization>), LoginRefusal>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Endpoint {
    Network { peer: SocketAddr, local: SocketAddr },
    Local(LocalKind),
}

#[derive(Debug)]
pub(super) struct Connection {
    pub id: ConnectionId,
    pub endpoint: Endpoint,
    pub phase: Phase,
    /// `None` before the login, and for the operator.
    pub user: Option<Name>,
    /// Of a user whom a backend has let in.
    pub authorization: Option<Authorization>,
    /// What the backends have said of the login that waits.
    pub checked_login: Option<Box<CheckedLogin>>,
    pub vhost: VhostId,
    pub details: ConnectionDetails,
    /// What the ledger says of a delivery by `Get`.
    pub recipient: Recipient,
    /// Why it may not open a virtual host.
    pub refusal: Option<Box<str>>,
    pub permissions: PermissionCache,
    /// The shovel or federation link of which it is one end.
    pub link: Option<LinkKey>,
    pub sessions: IdMap<u16, Box<Session>>,
    pub outbox: Outbox,
    /// In a cluster.
    pub forwarded: Option<Box<Forwarded>>,
    /// The consumers that wait for the socket to take what it was given.
    pub blocked_consumers: WaitingConsumers,
    /// There while any request waits, or the next must.
    pub backlog: Option<Box<Backlog>>,
    /// What its owner was last told.
    pub flow: Flow,
    /// The client has been told that an alarm blocks it.
    pub is_blocked: bool,
    /// The client sends no more, so its owner waits for the backlog to empty.
    pub has_ended_input: bool,
    pub clock: Clock,
    pub last_heard: Time,
    pub bulk_publish: Lately,
    /// What its socket's owner holds of its input.
    pub input_bytes: usize,
    /// What its backlog was last counted as.
    pub backlog_bytes: usize,
    /// What its sessions, its consumers and its properties take.
    pub object_bytes: usize,
    /// It is closed for the memory that it holds, which is as good as free.
    pub is_shed: bool,
}

impl Connection {
    /// Whether so much output waits for it that its requests must wait too.
    #[inline]
    pub fn does_not_read(&self, settings: &Settings) -> bool {
        self.outbox.unsent_bytes() as u64 > UNREAD_BYTES + 2 * settings.max_message_size
            && self.phase == Phase::Open
    }

    pub fn new(id: ConnectionId, endpoint: Endpoint, now: Time) -> Self {
        Self {
            id,
            endpoint,
            phase: Phase::Accepted,
            user: None,
            authorization: None,
            checked_login: None,
            vhost: VhostId::default(),
            details: ConnectionDetails { connected_at: now, ..ConnectionDetails::default() },
            recipient: Recipient::default(),
            refusal: None,
            permissions: PermissionCache::default(),
            link: None,
            sessions: IdMap::default(),
            outbox: Outbox::new(id),
            forwarded: None,
            blocked_consumers: WaitingConsumers::default(),
            backlog: None,
            flow: Flow::Open,
            is_blocked: false,
            has_ended_input: false,
            clock: Clock::default(),
            last_heard: now,
            input_bytes: 0,
            backlog_bytes: 0,
            bulk_publish: Lately::default(),
            object_bytes: 0,
            is_shed: false,
        }
    }

    #[inline]
    pub fn is_local(&self) -> bool {
        matches!(self.endpoint, Endpoint::Local(_))
    }

    /// `None` if its deliveries have no ack timeouts.
    #[inline]
    pub fn timeout_clock(&self) -> Option<Clock> {
        (!self.is_local() && self.link.is_none()).then_some(self.clock)
    }

    pub fn peer(&self) -> Option<SocketAddr> {
        if let Endpoint::Network { peer, .. } = self.endpoint { Some(peer) } else { None }
    }

    pub fn user_name(&self) -> Name {
        self.user.clone().unwrap_or_default()
    }

    /// With the name, it says whose the connection is. `None` for one of the broker's own users.
    pub fn backend(&self) -> Option<&Name> {
        self.authorization.as_ref()?.backend()
    }

    /// The name under which it counts towards a user's limits. It stays the same while the connection lasts.
    pub fn limited_as(&self) -> Name {
        let account = self.authorization.as_ref().and_then(|it| it.user().limited_as.clone());
        account.unwrap_or_else(|| self.user_name())
    }

    /// What the ledger is to say of its deliveries, once it is open.
    pub fn name_recipient(&mut self, peer: SocketAddr) {
        let name = self.details.client_name.clone().unwrap_or_else(|| peer.to_string().as_str().into());
        self.recipient =
            Recipient { consumer_tag: Name::default(), connection: name, user: self.user_name() };
    }

    /// What the audit trail says of its requests.
    pub fn origin(&self) -> Origin {
        let via = match self.details.protocol {
            _ if self.is_local() => Via::Broker,
            Protocol::Amqp091 => Via::Amqp091,
            Protocol::Stream => Via::Stream,
            Protocol::Amqp10 => Via::Amqp10,
            Protocol::Mqtt31 | Protocol::Mqtt311 | Protocol::Mqtt50 => Via::Mqtt,
            Protocol::Stomp => Via::Stomp,
        };
        Origin {
            via,
            user: self.user.clone(),
            peer: self.peer(),
            forwarded_for: None,
            backend: self.backend().cloned(),
        }
    }

    pub fn mqtt_client(&self) -> Option<MqttClient> {
        self.details.client_id.clone().map(|client_id| (self.vhost, client_id))
    }

    pub fn caller(&self) -> Caller {
        Caller {
            vhost: self.vhost,
            user: self.user.clone(),
            connection: Some(self.id),
            client_id: self.details.client_id.clone(),
            authorization: self.authorization.clone(),
        }
    }

    /// `None` unless it is an open connection from the network, which are those that operators see.
    pub fn identity(&self, catalog: &Catalog) -> Option<ConnectionIdentity> {
        let (Endpoint::Network { peer, local }, Phase::Open) = (self.endpoint, self.phase) else {
            return None;
        };
        let (vhost, client_name) = (catalog[self.vhost].name().clone(), self.details.client_name.clone());
        let node = self.forwarded.as_ref().map(|it| it.origin.gateway.node);
        Some(ConnectionIdentity {
            id: self.id,
            protocol: self.details.protocol,
            peer,
            local,
            user: self.user_name(),
            backend: self.backend().cloned(),
            vhost,
            client_name,
            node,
        })
    }

    pub fn traced_as(&self, catalog: &Catalog, session: u16) -> TracedClient {
        let connection_name = self.identity(catalog).map(|it| it.name()).unwrap_or_default();
        TracedClient { vhost: self.vhost, connection_name, session, user: self.user_name() }
    }

    #[inline]
    pub fn session(&mut self, number: u16) -> &mut Session {
        self.sessions.get_mut(&number).expect("the session is open")
    }

    pub fn waits_for(&self, wait: Wait) -> bool {
        self.backlog.as_ref().is_some_and(|backlog| backlog.waits().any(|it| it == wait))
    }

    /// What it has sent that is not yet carried out: unparsed, waiting, or in an open transaction.
    pub fn held_bytes(&self) -> usize {
        let staged = self.sessions.values().filter_map(|session| session.transaction()).map(|it| it.bytes);
        self.input_bytes + self.backlog_bytes + staged.sum::<usize>()
    }
}
