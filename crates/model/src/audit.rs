//! The audit trail: who did what to which object. These types are stored, so their field numbers never change.

use std::net::{IpAddr, SocketAddr};

use minicbor::{Decode, Encode};

use crate::name::{Arguments, Name};
use crate::specs::Actor;
use crate::table::{TableBuf, Value};
use crate::time::Time;

/// The way by which a request has reached the broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Via {
    /// The broker has acted by itself, or on its configuration.
    #[default]
    #[n(0)]
    Broker,
    #[n(1)]
    Amqp091,
    #[n(2)]
    Http,
    #[n(3)]
    Console,
    /// The socket that only the owner of the data directory can open.
    #[n(4)]
    ControlSocket,
    #[n(5)]
    Stream,
    #[n(6)]
    Amqp10,
    #[n(7)]
    Mqtt,
    #[n(8)]
    Stomp,
}

impl Via {
    pub fn name(self) -> &'static str {
        ["broker", "amqp091", "http", "console", "socket", "stream", "amqp10", "mqtt", "stomp"][self as usize]
    }

    pub fn is_operator(self) -> bool {
        matches!(self, Self::Http | Self::Console | Self::ControlSocket)
    }
}

/// Who has asked for something, and from where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Origin {
    #[n(0)]
    pub via: Via,
    #[n(1)]
    pub user: Option<Name>,
    #[n(2)]
    pub peer: Option<SocketAddr>,
    /// What a proxy's header says of the client. The client may have written it.
    #[n(3)]
    pub forwarded_for: Option<String>,
    /// What has let the user in, unless it is one of the broker's own.
    #[n(4)]
    pub backend: Option<Name>,
}

impl Origin {
    /// They stand for the owner of the control socket and for the broker itself, so no user may have them.
    pub const RESERVED_NAMES: [&str; 2] = ["(owner)", "(broker)"];

    /// The user, or in brackets what stands for one.
    pub fn who(&self) -> &[u8] {
        let stand_in = Self::RESERVED_NAMES[usize::from(self.via != Via::ControlSocket)];
        self.user.as_deref().unwrap_or(stand_in.as_bytes())
    }
}

/// Whoever gives a command: whose permissions bind it, and what the audit trail says of them.
#[derive(Clone, Debug)]
pub struct Requester {
    pub actor: Actor,
    pub origin: Origin,
}

/// For a command that comes from within the process.
impl From<Actor> for Requester {
    fn from(actor: Actor) -> Self {
        let backend = actor.authorization().and_then(|it| it.backend()).cloned();
        Self { origin: Origin { user: actor.user().cloned(), backend, ..Origin::default() }, actor }
    }
}

/// Something that was done. It must hold no secret and no message's body.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct AuditEvent {
    /// Such as `queue.deleted`. It is also the routing key at `amq.rabbitmq.event`.
    #[n(0)]
    pub action: String,
    #[n(1)]
    pub vhost: Option<Name>,
    /// The kind of object, such as `queue`.
    #[n(2)]
    pub kind: String,
    #[n(3)]
    pub name: Name,
    #[n(4)]
    pub before: Option<Arguments>,
    #[n(5)]
    pub after: Option<Arguments>,
    /// How many messages it has affected.
    #[n(6)]
    pub messages: Option<u64>,
    #[n(7)]
    pub details: Arguments,
}

impl AuditEvent {
    pub fn new(action: impl Into<String>, kind: &str, name: &[u8]) -> Self {
        Self { action: action.into(), kind: kind.into(), name: name.into(), ..Self::default() }
    }

    pub fn failed_login(user: &[u8], reason: &str) -> Self {
        Self::new(Self::FAILED_LOGIN, "user", user)
            .with_details(&TableBuf::default().with("error", Value::text(reason)))
    }

    pub const FAILED_LOGIN: &str = "user.authentication.failure";

    #[must_use]
    pub fn within(self, vhost: &[u8]) -> Self {
        Self { vhost: Some(vhost.into()), ..self }
    }

    #[must_use]
    pub fn with_values(self, before: Option<TableBuf>, after: Option<TableBuf>) -> Self {
        let [before, after] = [before, after].map(|values| values.map(|it| it.as_table().into()));
        Self { before, after, ..self }
    }

    #[must_use]
    pub fn with_messages(self, count: u64) -> Self {
        Self { messages: Some(count), ..self }
    }

    #[must_use]
    pub fn with_details(self, details: &TableBuf) -> Self {
        Self { details: details.as_table().into(), ..self }
    }
}

/// An event as the trail has it.
#[derive(Clone, Debug)]
pub struct AuditEntry {
    /// A later entry has a higher one.
    pub id: u64,
    pub time: Time,
    pub origin: Origin,
    pub event: AuditEvent,
}

/// Asks for one page of the trail. An entry must meet every condition.
#[derive(Clone, Debug, Default)]
pub struct AuditQuery {
    pub user: Option<String>,
    pub vhost: Option<String>,
    /// A part of the object's name.
    pub name: Option<String>,
    /// A whole action, or its first or last words: `queue` and `deleted` both find `queue.deleted`.
    pub action: Option<String>,
    pub address: Option<IpAddr>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub is_oldest_first: bool,
    /// The `next` of the page before.
    pub after: Option<u64>,
    pub limit: usize,
}

impl AuditQuery {
    pub fn matches(&self, AuditEntry { time, origin, event, .. }: &AuditEntry) -> bool {
        let has_words = |words: &str| {
            let action = &event.action;
            action.strip_prefix(words).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                || action.strip_suffix(words).is_some_and(|rest| rest.ends_with('.'))
        };
        let address = origin.peer.map(|peer| peer.ip().to_canonical());
        self.user.as_ref().is_none_or(|user| origin.who() == user.as_bytes())
            && self.vhost.as_ref().is_none_or(|vhost| event.vhost.as_deref() == Some(vhost.as_bytes()))
            && self.name.as_ref().is_none_or(|part| crate::text(&event.name).contains(part))
            && self.action.as_deref().is_none_or(has_words)
            && self.address.is_none_or(|wanted| address == Some(wanted.to_canonical()))
            && self.since.is_none_or(|since| *time >= since)
            && self.until.is_none_or(|until| *time < until)
    }
}

#[derive(Debug, Default)]
pub struct AuditPage {
    pub entries: Vec<AuditEntry>,
    /// There while the trail has more to search, even if this page is not full.
    pub next: Option<u64>,
}
