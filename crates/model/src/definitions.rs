//! What clients and operators declare. These types are journalled, so their field numbers never change.

use minicbor::{Decode, Encode};

use crate::accounts::Limits;
use crate::ids::{ConnectionId, ExchangeId, QueueId, VhostId};
use crate::imported_files::ImportedFiles;
use crate::name::{Arguments, Name};
use crate::specs::DestinationKind;
use crate::table::{Table, Value};

/// The argument of a delayed exchange that names the type by which it routes.
pub const DELAYED_TYPE: &str = "x-delayed-type";

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct VhostDefinition {
    #[n(0)]
    pub id: VhostId,
    #[n(1)]
    pub name: Name,
    #[cbor(n(2), default)]
    pub description: String,
    #[cbor(n(3), default)]
    pub tags: Vec<String>,
    /// Without one, the node's holds.
    #[n(4)]
    pub default_queue_type: Option<QueueType>,
    #[cbor(n(5), default)]
    pub tracing: bool,
    #[cbor(n(6), default)]
    pub protected_from_deletion: bool,
    #[cbor(n(7), default)]
    pub limits: Limits,
    /// Its name is free again, and its queues and exchanges are being deleted in slices.
    #[cbor(n(8), default)]
    pub is_deleted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Cluster {
    /// Empty until the first start.
    #[n(0)]
    pub id: String,
    #[n(1)]
    pub name: Option<String>,
    /// Salt for hashing index keys; 0 until the first start picks one.
    #[cbor(n(2), default)]
    pub salt: (u64, u64),
    #[cbor(n(3), default)]
    pub imported_files: ImportedFiles,
}

/// A runtime parameter. Its value means nothing to the broker, and may hold a secret.
#[derive(Clone, PartialEq, Encode, Decode)]
pub struct Parameter {
    #[n(0)]
    pub vhost: Name,
    #[n(1)]
    pub component: String,
    #[n(2)]
    pub name: String,
    #[n(3)]
    pub value: String,
}

impl std::fmt::Debug for Parameter {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Parameter").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum ExchangeKind {
    #[n(0)]
    Direct,
    #[n(1)]
    Fanout,
    #[n(2)]
    Topic,
    #[n(3)]
    Headers,
    #[n(4)]
    ConsistentHash,
    #[n(5)]
    Delayed,
    #[n(6)]
    Random,
    #[n(7)]
    LocalRandom,
    #[n(8)]
    ModulusHash,
    #[n(9)]
    RecentHistory,
    #[n(10)]
    FederationUpstream,
}

impl ExchangeKind {
    pub const ALL: [Self; 11] = [
        Self::Direct,
        Self::Fanout,
        Self::Topic,
        Self::Headers,
        Self::ConsistentHash,
        Self::Delayed,
        Self::Random,
        Self::LocalRandom,
        Self::ModulusHash,
        Self::RecentHistory,
        Self::FederationUpstream,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
            Self::ConsistentHash => "x-consistent-hash",
            Self::Delayed => "x-delayed-message",
            Self::Random => "x-random",
            Self::LocalRandom => "x-local-random",
            Self::ModulusHash => "x-modulus-hash",
            Self::RecentHistory => "x-recent-history",
            Self::FederationUpstream => "x-federation-upstream",
        }
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().as_bytes() == name)
    }

    /// The type by which an exchange with these arguments routes. `Delayed` only if they fail to name one.
    pub fn routes_as(self, arguments: Table<'_>) -> Self {
        let named = || Self::named(arguments.get(DELAYED_TYPE).and_then(Value::as_text)?);
        (self == Self::Delayed).then(named).flatten().unwrap_or(self)
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct ExchangeDefinition {
    #[n(0)]
    pub id: ExchangeId,
    #[n(1)]
    pub vhost: VhostId,
    #[n(2)]
    pub name: Name,
    #[n(3)]
    pub kind: ExchangeKind,
    #[n(4)]
    pub durable: bool,
    #[n(5)]
    pub auto_delete: bool,
    #[n(6)]
    pub internal: bool,
    #[n(7)]
    pub arguments: Arguments,
    /// A cluster has declared it, so it is journalled even if it is not durable.
    #[cbor(n(8), default)]
    pub is_replicated: bool,
}

impl ExchangeDefinition {
    pub fn is_journalled(&self) -> bool {
        self.durable || self.is_replicated
    }

    pub fn routes_as(&self) -> ExchangeKind {
        self.kind.routes_as(self.arguments.table())
    }
}

/// Who has made a queue, and what for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Role {
    #[default]
    #[n(0)]
    Ordinary,
    /// A `.dead` queue that the broker has declared. No policy or default drops anything from it.
    #[n(1)]
    Fallback,
    /// It holds the messages that wait in this exchange, and no client can name it.
    #[n(2)]
    Delays(#[n(0)] ExchangeId),
    /// Its virtual host's `amq.leveret.undelivered`, which is in no listing and takes no publish.
    #[n(3)]
    Undelivered,
    /// As `Fallback`, for this temporary queue. It is deleted with that.
    #[n(4)]
    TemporaryFallback(#[n(0)] QueueId),
    /// Its messages are the entries of the audit trail.
    #[n(5)]
    AuditTrail,
    /// It holds the messages of an import into this queue. It is paused until the import is committed.
    #[n(6)]
    Staging(#[n(0)] QueueId),
    /// It holds back what is sent to this queue while older messages are migrated into that.
    #[n(7)]
    Holding(#[n(0)] QueueId),
}

impl Role {
    pub fn is_fallback(self) -> bool {
        matches!(self, Self::Fallback | Self::TemporaryFallback(_))
    }
}

/// `Classic` and `Quorum` are the same queue, and only choose defaults that clients can see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum QueueType {
    #[default]
    #[n(0)]
    Classic,
    #[n(1)]
    Quorum,
    #[n(2)]
    Stream,
}

impl QueueType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
        }
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        [Self::Classic, Self::Quorum, Self::Stream].into_iter().find(|kind| kind.name().as_bytes() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct QueueDefinition {
    #[n(0)]
    pub id: QueueId,
    #[n(1)]
    pub vhost: VhostId,
    #[n(2)]
    pub name: Name,
    #[n(3)]
    pub kind: QueueType,
    #[n(4)]
    pub durable: bool,
    #[n(5)]
    pub auto_delete: bool,
    #[n(6)]
    pub exclusive: bool,
    #[n(7)]
    pub arguments: Arguments,
    #[cbor(n(8), default)]
    pub role: Role,
    /// Policy keys that an operator has set on this queue alone. A redeclaration is not compared with them.
    #[cbor(n(9), default)]
    pub overrides: Arguments,
    /// A cluster has declared it, so it is journalled even if it is not durable.
    #[cbor(n(10), default)]
    pub is_replicated: bool,
    /// The connection of an exclusive queue.
    #[n(11)]
    pub owner: Option<ConnectionId>,
    /// It gives out no message.
    #[cbor(n(12), default)]
    pub is_paused: bool,
}

impl QueueDefinition {
    /// A durable queue that the broker declares for itself.
    pub fn internal(id: QueueId, vhost: VhostId, name: Name, kind: QueueType, role: Role) -> Self {
        let (arguments, overrides) = Default::default();
        Self {
            id,
            vhost,
            name,
            kind,
            durable: true,
            auto_delete: false,
            exclusive: false,
            arguments,
            role,
            overrides,
            is_replicated: false,
            owner: None,
            is_paused: false,
        }
    }

    /// Whether it holds the waiting messages of a delayed exchange.
    #[inline]
    pub fn holds_delays(&self) -> bool {
        matches!(self.role, Role::Delays(_))
    }

    /// An exclusive queue ends with its connection, so no restart can find it.
    pub fn survives_restart(&self) -> bool {
        self.durable && !self.exclusive
    }

    #[inline]
    pub fn is_journalled(&self) -> bool {
        self.survives_restart() || self.is_replicated
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Destination {
    #[n(0)]
    Queue(#[n(0)] QueueId),
    #[n(1)]
    Exchange(#[n(0)] ExchangeId),
}

impl Destination {
    pub fn kind(self) -> DestinationKind {
        match self {
            Self::Queue(_) => DestinationKind::Queue,
            Self::Exchange(_) => DestinationKind::Exchange,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Binding {
    #[n(0)]
    pub source: ExchangeId,
    #[n(1)]
    pub destination: Destination,
    #[n(2)]
    pub routing_key: Name,
    /// Sorted by name, with integers of one width, so that equal arguments are equal bytes.
    #[n(3)]
    pub arguments: Arguments,
}
