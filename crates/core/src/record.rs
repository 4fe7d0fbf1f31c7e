//! The records of the journal. Each states an outcome, so replay needs no routing, clock or rule.
//!
//! A record begins with a tag byte. Tag 0 is followed by a `Change` in CBOR. The others happen once or
//! more for each message, so they are written by hand: a queue id, a message id, a byte and a number,
//! the ids and the number as varints.

use minicbor::{Decode, Encode};

use crate::accounts::{Permission, TopicPermission, User};
use crate::definitions::{Binding, Cluster, ExchangeDefinition, Parameter, QueueDefinition, VhostDefinition};
use crate::id_set::IdSet;
use crate::ids::{ExchangeId, MessageId, QueueId, VhostId};
use crate::name::Name;
use crate::policy::{Policy, PolicyKind};
use crate::varint;

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Change {
    /// No message will be given a sequence number up to this one again.
    #[n(0)]
    SequenceReserved(#[n(0)] u64),
    #[n(1)]
    VhostSet(#[n(0)] VhostDefinition),
    #[n(2)]
    UserSet(#[n(0)] User),
    #[n(3)]
    ExchangeDeclared(#[n(0)] ExchangeDefinition),
    /// Its bindings go with it, in both directions.
    #[n(4)]
    ExchangeDeleted(#[n(0)] ExchangeId),
    #[n(5)]
    QueueDeclared(#[n(0)] QueueDefinition),
    /// Its bindings and its messages go with it.
    #[n(6)]
    QueueDeleted(#[n(0)] QueueId),
    #[n(7)]
    Bound(#[n(0)] Binding),
    #[n(8)]
    Unbound(#[n(0)] Binding),
    #[n(9)]
    Purged(#[n(0)] QueueId, #[n(1)] Spared),
    /// Its queues have been deleted before. All else goes with it, their dead letters too.
    #[n(10)]
    VhostDeleted(#[n(0)] VhostId),
    /// Its permissions go with it.
    #[n(11)]
    UserDeleted(#[n(0)] Name),
    #[n(12)]
    PermissionSet(#[n(0)] Permission),
    #[n(13)]
    PermissionCleared {
        #[n(0)]
        vhost: Name,
        #[n(1)]
        user: Name,
    },
    #[n(14)]
    TopicPermissionSet(#[n(0)] TopicPermission),
    #[n(15)]
    TopicPermissionCleared {
        #[n(0)]
        vhost: Name,
        #[n(1)]
        user: Name,
        #[n(2)]
        exchange: Name,
    },
    #[n(16)]
    PolicySet(#[n(0)] Policy),
    #[n(17)]
    PolicyCleared {
        #[n(0)]
        vhost: Name,
        #[n(1)]
        kind: PolicyKind,
        #[n(2)]
        name: Name,
    },
    #[n(18)]
    ParameterSet(#[n(0)] Parameter),
    #[n(19)]
    ParameterCleared {
        #[n(0)]
        vhost: Name,
        #[n(1)]
        component: String,
        #[n(2)]
        name: String,
    },
    /// Without a value, it is cleared.
    #[n(20)]
    GlobalParameterSet(#[n(0)] String, #[n(1)] Option<String>),
    #[n(21)]
    ClusterSet(#[n(0)] Cluster),
}

/// What a purge leaves: the messages that were unacked. Replay cannot tell those from the ready ones.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Spared {
    #[n(0)]
    pub by_level: Vec<(u8, IdSet)>,
    #[n(1)]
    pub stored_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum DeathReason {
    #[n(0)]
    Rejected = 0,
    #[n(1)]
    Expired = 1,
    #[n(2)]
    MaxLength = 2,
    #[n(3)]
    DeliveryLimit = 3,
}

impl DeathReason {
    pub const ALL: [Self; 4] = [Self::Rejected, Self::Expired, Self::MaxLength, Self::DeliveryLimit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

/// What happened to one message in one queue. `size` is that of its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Arrived {
        level: u8,
        size: u32,
        has_ttl: bool,
    },
    Left {
        level: u8,
        size: u32,
    },
    /// It is to be dead-lettered, as soon as its body is in memory.
    Condemned(DeathReason),
    /// It was dead-lettered. The letter's arrivals are in the same entry.
    Buried(DeathReason),
    /// It has now failed this many times.
    Failed {
        count: u32,
    },
    /// No message of this level with a higher id has been delivered.
    Marked {
        level: u8,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Record {
    Change(Change),
    Message { queue: QueueId, id: MessageId, event: Event },
}

const CHANGE: u8 = 0;
const ARRIVED: u8 = 1;
const ARRIVED_WITH_TTL: u8 = 2;
const LEFT: u8 = 3;
const CONDEMNED: u8 = 4;
const BURIED: u8 = 5;
const FAILED: u8 = 6;
const MARKED: u8 = 7;

impl Change {
    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(CHANGE);
        minicbor::encode(self, out).expect("a vector takes any number of bytes");
    }
}

impl Event {
    #[inline]
    pub fn write(self, out: &mut Vec<u8>, queue: QueueId, id: MessageId) {
        let (tag, byte, number) = match self {
            Self::Arrived { level, size, has_ttl: false } => (ARRIVED, level, size),
            Self::Arrived { level, size, has_ttl: true } => (ARRIVED_WITH_TTL, level, size),
            Self::Left { level, size } => (LEFT, level, size),
            Self::Condemned(reason) => (CONDEMNED, reason as u8, 0),
            Self::Buried(reason) => (BURIED, reason as u8, 0),
            Self::Failed { count } => (FAILED, 0, count),
            Self::Marked { level } => (MARKED, level, 0),
        };
        out.push(tag);
        varint::write(out, queue.0);
        varint::write(out, id.0);
        out.push(byte);
        varint::write(out, number.into());
    }
}

impl Record {
    /// Takes one record from the front of `bytes`.
    pub fn read(bytes: &mut &[u8]) -> Result<Self, String> {
        match bytes.split_off_first() {
            Some(&CHANGE) => {
                let mut decoder = minicbor::Decoder::new(bytes);
                let change = decoder.decode().map_err(|error| format!("a record is malformed: {error}"))?;
                *bytes = &bytes[decoder.position()..];
                Ok(Self::Change(change))
            }
            Some(&tag) => {
                Self::read_event(tag, bytes).ok_or_else(|| format!("a record with tag {tag} is malformed"))
            }
            None => Err("a record is empty".into()),
        }
    }

    fn read_event(tag: u8, bytes: &mut &[u8]) -> Option<Self> {
        let (queue, id) = (QueueId(varint::read(bytes)?), MessageId(varint::read(bytes)?));
        let (byte, number) = (*bytes.split_off_first()?, u32::try_from(varint::read(bytes)?).ok()?);
        let reason = || DeathReason::ALL.get(usize::from(byte)).copied();
        let event = match tag {
            ARRIVED => Event::Arrived { level: byte, size: number, has_ttl: false },
            ARRIVED_WITH_TTL => Event::Arrived { level: byte, size: number, has_ttl: true },
            LEFT => Event::Left { level: byte, size: number },
            CONDEMNED => Event::Condemned(reason()?),
            BURIED => Event::Buried(reason()?),
            FAILED => Event::Failed { count: number },
            MARKED => Event::Marked { level: byte },
            _ => return None,
        };
        Some(Self::Message { queue, id, event })
    }
}
