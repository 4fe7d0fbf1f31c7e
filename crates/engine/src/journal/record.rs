//! The records of the journal. Each states an outcome, so replay needs no routing, clock or rule.
//!
//! A record begins with a tag byte. Tag 0 is followed by a `Change` in CBOR, tag 253 by a length (u32,
//! little-endian) and a `ConnectionChange` in CBOR, and tag 255 by a `Row`. The
//! others happen once or more for each message, so they are written by hand: a queue id, a message id, a
//! byte, a number and, from tag 10 on, a second number. Tag 17, an `Append`, has two more. The ids and the numbers
//! are varints.

use leveret_model::{
    Arguments, Binding, Cluster, ConsoleLogin, Envelope, ExchangeDefinition, ExchangeId, Message, MessageId,
    MigrationProgress, Name, Parameter, Permission, Policy, PolicyKind, QueueDefinition, QueueId, SourceId,
    Time, TopicPermission, User, VhostDefinition, VhostId,
};
use minicbor::data::Type;
use minicbor::{Decode, Decoder, Encode, decode};

use super::action::PendingAction;
use super::features::Features;
use super::id_set::IdSet;
use super::import_step::ImportStep;
use super::mqtt_session::MqttSessionChange;
use super::row::Row;
use super::varint;

/// No run counts this far, and adding to a number below it cannot overflow.
pub(crate) const MAX_COUNTER: u64 = 1 << 62;
pub(crate) const TOO_LARGE: &str = "a number is too large to be true";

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
    Purged(#[n(0)] QueueId, #[n(1)] KeptByPurge),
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
    /// Comes before the deletion of a queue whose messages are to be reported as deleted. With the flag, they
    /// are also to be kept as undelivered.
    #[n(22)]
    Abandoned(#[n(0)] QueueId, #[cbor(n(1), default)] bool),
    #[n(23)]
    FeaturesSet(#[n(0)] QueueId, #[n(1)] Features),
    #[n(24)]
    OverridesSet(#[n(0)] QueueId, #[n(1)] Arguments),
    /// More steps of a large import. None has been taken yet.
    #[n(25)]
    ImportStaged(#[n(0)] Vec<ImportStep>),
    /// So many of the staged steps have been taken, by the records in the same entry.
    #[n(26)]
    ImportAdvanced(#[n(0)] u64),
    #[n(27)]
    ConsoleLoginBegun(#[n(0)] ConsoleLogin),
    /// By the digests of their cookies.
    #[n(28)]
    ConsoleLoginsEnded(#[n(0)] Vec<Name>),
    #[n(29)]
    PauseSet(#[n(0)] QueueId, #[n(1)] bool),
    /// The messages from this sequence number on have arrived at about this time, up to the next such record.
    #[n(30)]
    ArrivalSampled(#[n(0)] u64, #[n(1)] Time),
    #[n(31)]
    Stream(#[n(0)] QueueId, #[n(1)] StreamChange),
    /// These are now all the headers that consumers have added to the message in this queue.
    #[n(32)]
    Annotated(#[n(0)] QueueId, #[n(1)] MessageId, #[n(2)] Arguments),
    /// By client id.
    #[n(33)]
    MqttSession(#[n(0)] VhostId, #[n(1)] Name, #[n(2)] MqttSessionChange),
    /// By topic. Without a message, it is cleared.
    #[n(34)]
    Retained(#[n(0)] VhostId, #[n(1)] Name, #[n(2)] Option<Message>),
    /// Only the queues of an MQTT session get new arguments, for a new expiry.
    #[n(35)]
    ArgumentsSet(#[n(0)] QueueId, #[n(1)] Arguments),
    /// A link has brought the messages with these ids. Unless this is a checkpoint, they are in the same entry.
    #[n(36)]
    LinkForwarded(#[n(0)] LinkKey, #[n(1)] Vec<SourceId>),
    #[n(37)]
    LinkForgot(#[n(0)] LinkKey, #[n(1)] Vec<SourceId>),
    /// An `x-recent-history` exchange forgets so many of its oldest messages, and remembers this one.
    #[n(40)]
    HistoryAdvanced(#[n(0)] ExchangeId, #[n(1)] u64, #[n(2)] Option<Message>),
    /// It is in the entry of the messages that it counts, and describes those that may have been copied before.
    #[n(38)]
    Migrated(#[n(0)] QueueId, #[n(1)] MigrationProgress, #[n(2)] Vec<Name>),
}

/// A salted hash of a link's virtual host, user and name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub(crate) struct LinkKey(#[n(0)] pub u64);

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum StreamChange {
    /// Retention has dropped the blocks before this offset.
    #[n(0)]
    Truncated(#[n(0)] u64),
    /// The offset at which the consumers of this name go on.
    #[n(1)]
    OffsetSet(#[n(0)] Name, #[n(1)] Option<u64>),
    /// The highest publishing id under this name.
    #[n(2)]
    SequenceSet(#[n(0)] Name, #[n(1)] u64),
}

/// A chunk has entered a stream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Append {
    pub id: MessageId,
    pub first_offset: u64,
    pub count: u32,
    pub bytes: u64,
    pub time: Time,
    pub starts_block: bool,
    /// The chunk before it was not yet synced, so nobody has waited for a confirm between the two.
    pub is_pipelined: bool,
}

/// What a purge leaves: the messages that were unacked. Replay cannot tell those from the ready ones.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct KeptByPurge {
    #[n(0)]
    pub by_level: Vec<(u8, IdSet)>,
    #[n(1)]
    pub stored_bytes: u64,
    /// Whether the others are to be reported as purged.
    #[cbor(n(2), default)]
    pub is_reported: bool,
}

/// What a queue must know of a message without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode)]
#[cbor(transparent)]
pub(crate) struct MessageFlags(#[n(0)] u8);

impl MessageFlags {
    pub const NONE: Self = Self(0);
    pub const HAS_TTL: Self = Self(1);
    pub const OWES_RECEIPT: Self = Self(2);
    pub const IS_RECEIPT: Self = Self(4);
    /// It is a consumer's copy, whose failure is also its original's.
    pub const IS_RETRY: Self = Self(8);

    #[inline]
    pub fn of(message: &Envelope<'_>) -> Self {
        Self::HAS_TTL.when(message.ttl_ms.is_some())
            | Self::OWES_RECEIPT.when(message.owes_receipt)
            | Self::IS_RECEIPT.when(message.is_receipt)
            | Self::IS_RETRY.when(message.is_waiting_retry())
    }

    #[inline]
    pub fn when(self, holds: bool) -> Self {
        if holds { self } else { Self::NONE }
    }

    #[inline]
    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl std::ops::BitOr for MessageFlags {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A checkpoint may hold a flag instead, which stands for `HAS_TTL`.
impl<C> Decode<'_, C> for MessageFlags {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        Ok(Self(if decoder.datatype()? == Type::Bool { decoder.bool()?.into() } else { decoder.u8()? }))
    }
}

/// What happened to one message in one queue. `size` is that of its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueEvent {
    Arrived {
        level: u8,
        size: u32,
        flags: MessageFlags,
    },
    /// It left, and nothing more is to be done for it.
    Left {
        level: u8,
        size: u32,
    },
    /// It left, and is to be finalized as soon as its body is in memory.
    LeftWithAction {
        level: u8,
        size: u32,
        action: PendingAction,
    },
    /// It is to be finalized, although it is not in the queue.
    RejectedOnArrival(PendingAction),
    /// Its dead letter, its receipt and its rows are in the same entry.
    Finalized(PendingAction),
    /// It has now failed this many times.
    Failed {
        count: u32,
    },
    /// It has now been lost with a channel this many times.
    Lost {
        count: u32,
    },
    /// No message of this level with a higher id has been delivered.
    Marked {
        level: u8,
    },
    Postponed {
        level: u8,
        size: u32,
        until: Time,
    },
    /// It was the first of the waiting messages to fall due, and is ready.
    Woke {
        level: u8,
        size: u32,
    },
    /// It expires sooner than a message before it.
    Expires {
        size: u32,
        at: Time,
    },
    /// It is undelivered, and counts for this source with its body and two to the power of `overhead_log2` bytes.
    Charged {
        source: u64,
        size: u32,
        overhead_log2: u8,
    },
    /// It is a dead letter whose consumer has acked after all.
    FinishedLate,
    /// It is finalizing, and is now to be finalized in this way.
    Amended(PendingAction),
}

#[derive(Clone, Debug)]
pub(crate) enum Record<'a> {
    Change(Change),
    Message {
        queue: QueueId,
        id: MessageId,
        event: QueueEvent,
    },
    Append(QueueId, Append),
    Row(Row<'a>),
    /// A `ConnectionChange`, which only a cluster writes.
    Connection(&'a [u8]),
    OfCluster,
}

const CHANGE: u8 = 0;
const ARRIVED: u8 = 1;
const ARRIVED_WITH_TTL: u8 = 2;
const LEFT: u8 = 3;
const REJECTED_ON_ARRIVAL: u8 = 4;
const FINALIZED: u8 = 5;
const FAILED: u8 = 6;
const MARKED: u8 = 7;
const LOST: u8 = 8;
const WOKE: u8 = 9;
const FIRST_WITH_TWO_NUMBERS: u8 = 10;
const ARRIVED_WITH_FLAGS: u8 = 10;
const LEFT_WITH_ACTION: u8 = 11;
const POSTPONED: u8 = 12;
const EXPIRES: u8 = 13;
const CHARGED: u8 = 14;
const FINISHED_LATE: u8 = 15;
const AMENDED: u8 = 16;
const APPEND: u8 = 17;
const CONNECTION: u8 = 253;
/// The rest of its entry is for the cluster, and says nothing to the engine.
pub const CLUSTER_RECORD: u8 = 254;
pub(crate) const ROW: u8 = 255;

impl Change {
    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(CHANGE);
        minicbor::encode(self, out).expect("a vector takes any number of bytes");
    }
}

pub(super) fn write_connection_change(change: &impl Encode<()>, out: &mut Vec<u8>) {
    out.extend_from_slice(&[CONNECTION, 0, 0, 0, 0]);
    let start = out.len();
    minicbor::encode(change, &mut *out).expect("a vector takes any number of bytes");
    let length = (out.len() - start) as u32;
    out[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
}

fn take_counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(bytes.split_off(..size_of::<u32>())?.try_into().ok()?);
    bytes.split_off(..length as usize)
}

impl QueueEvent {
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>, queue: QueueId, id: MessageId) {
        let (tag, byte, number, second) = match self {
            Self::Arrived { level, size, flags: MessageFlags::NONE } => (ARRIVED, level, size, 0),
            Self::Arrived { level, size, flags: MessageFlags::HAS_TTL } => (ARRIVED_WITH_TTL, level, size, 0),
            Self::Arrived { level, size, flags } => (ARRIVED_WITH_FLAGS, level, size, flags.0.into()),
            Self::Left { level, size } => (LEFT, level, size, 0),
            Self::LeftWithAction { level, size, action } => {
                (LEFT_WITH_ACTION, level, size, action.code().into())
            }
            Self::RejectedOnArrival(action) => (REJECTED_ON_ARRIVAL, action.code(), 0, 0),
            Self::Finalized(action) => (FINALIZED, action.code(), 0, 0),
            Self::Failed { count } => (FAILED, 0, count, 0),
            Self::Lost { count } => (LOST, 0, count, 0),
            Self::Marked { level } => (MARKED, level, 0, 0),
            Self::Postponed { level, size, until } => (POSTPONED, level, size, until.0),
            Self::Woke { level, size } => (WOKE, level, size, 0),
            Self::Expires { size, at } => (EXPIRES, 0, size, at.0),
            Self::Charged { source, size, overhead_log2 } => (CHARGED, overhead_log2, size, source),
            Self::FinishedLate => (FINISHED_LATE, 0, 0, 0),
            Self::Amended(action) => (AMENDED, action.code(), 0, 0),
        };
        out.push(tag);
        varint::write(out, queue.0);
        varint::write(out, id.0);
        out.push(byte);
        varint::write(out, number.into());
        if tag >= FIRST_WITH_TWO_NUMBERS {
            varint::write(out, second);
        }
    }
}

impl Append {
    #[inline]
    pub fn write(self, out: &mut Vec<u8>, stream: QueueId) {
        out.push(APPEND);
        varint::write(out, stream.0);
        varint::write(out, self.id.0);
        out.push(u8::from(self.starts_block) | u8::from(self.is_pipelined) << 1);
        for number in [self.count.into(), self.first_offset, self.bytes, self.time.0] {
            varint::write(out, number);
        }
    }
}

impl<'a> Record<'a> {
    /// Takes one record from the front of `bytes`.
    pub fn read(bytes: &mut &'a [u8]) -> Result<Self, String> {
        match bytes.split_off_first() {
            Some(&CHANGE) => {
                let mut decoder = Decoder::new(bytes);
                let change = decoder.decode().map_err(|error| format!("a record is malformed: {error}"))?;
                *bytes = &bytes[decoder.position()..];
                Ok(Self::Change(change))
            }
            Some(&CONNECTION) => {
                take_counted(bytes).map(Self::Connection).ok_or_else(|| "a record is cut short".into())
            }
            Some(&CLUSTER_RECORD) => {
                *bytes = &[];
                Ok(Self::OfCluster)
            }
            Some(&ROW) => Row::read(bytes).map(Self::Row).ok_or_else(|| "a row is malformed".into()),
            Some(&tag) => {
                Self::read_event(tag, bytes).ok_or_else(|| format!("a record with tag {tag} is malformed"))
            }
            None => Err("a record is empty".into()),
        }
    }

    fn read_event(tag: u8, bytes: &mut &[u8]) -> Option<Self> {
        let (queue, id) = (QueueId(varint::read(bytes)?), MessageId(varint::read(bytes)?));
        let (byte, number) = (*bytes.split_off_first()?, u32::try_from(varint::read(bytes)?).ok()?);
        let second = if tag >= FIRST_WITH_TWO_NUMBERS { varint::read(bytes)? } else { 0 };
        let (level, size) = (byte, number);
        let event = match tag {
            ARRIVED => QueueEvent::Arrived { level, size, flags: MessageFlags::NONE },
            ARRIVED_WITH_TTL => QueueEvent::Arrived { level, size, flags: MessageFlags::HAS_TTL },
            ARRIVED_WITH_FLAGS => {
                QueueEvent::Arrived { level, size, flags: MessageFlags(second.try_into().ok()?) }
            }
            LEFT => QueueEvent::Left { level, size },
            LEFT_WITH_ACTION => QueueEvent::LeftWithAction {
                level,
                size,
                action: PendingAction::with_code(second.try_into().ok()?)?,
            },
            REJECTED_ON_ARRIVAL => QueueEvent::RejectedOnArrival(PendingAction::with_code(byte)?),
            FINALIZED => QueueEvent::Finalized(PendingAction::with_code(byte)?),
            FAILED => QueueEvent::Failed { count: number },
            LOST => QueueEvent::Lost { count: number },
            MARKED => QueueEvent::Marked { level },
            POSTPONED => QueueEvent::Postponed { level, size, until: Time(second) },
            WOKE => QueueEvent::Woke { level, size },
            EXPIRES => QueueEvent::Expires { size, at: Time(second) },
            CHARGED => QueueEvent::Charged { source: second, size, overhead_log2: byte },
            FINISHED_LATE => QueueEvent::FinishedLate,
            AMENDED => QueueEvent::Amended(PendingAction::with_code(byte)?),
            APPEND => {
                let (first_offset, count, starts_block, is_pipelined) =
                    (second, number, byte & 1 != 0, byte & 2 != 0);
                let (bytes, time) = (varint::read(bytes)?, Time(varint::read(bytes)?));
                let append = Append { id, first_offset, count, bytes, time, starts_block, is_pipelined };
                return Some(Self::Append(queue, append));
            }
            _ => return None,
        };
        Some(Self::Message { queue, id, event })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use leveret_store::{Inspection, RealDisk, Recovered};

    use super::*;

    /// A tag, and for a change the number of its variant.
    type Kind = (u8, Option<u8>);

    /// Found by asking the decoder, so that a new kind cannot be forgotten here.
    fn readable_kinds() -> BTreeSet<Kind> {
        let is_tag = |tag: &u8| Record::read(&mut &[&[*tag][..], &[0; 32]].concat()[..]).is_ok();
        let is_variant = |number: &u8| {
            let decoded = minicbor::decode::<Change>(&minicbor::to_vec((number, [0; 0])).unwrap());
            !decoded.is_err_and(|error| error.is_unknown_variant())
        };
        let changes = (0..=u8::MAX).filter(is_variant).map(|number| (CHANGE, Some(number)));
        (1..=u8::MAX).filter(is_tag).map(|tag| (tag, None)).chain(changes).collect()
    }

    fn kind_of(record: &[u8]) -> Kind {
        let mut decoder = Decoder::new(&record[1..]);
        (record[0], (record[0] == CHANGE).then(|| decoder.array().and_then(|_| decoder.u8()).unwrap()))
    }

    /// `docs/internals/format.md` says what to do for a new kind.
    #[test]
    fn a_start_replays_each_kind_of_record_from_some_kept_directory() {
        let mut kinds = BTreeSet::new();
        let mut note = |found: Recovered<'_>| {
            let Recovered::Records(mut records) = found else { return Ok(()) };
            while !records.is_empty() {
                kinds.insert(kind_of(records));
                Record::read(&mut records)?;
            }
            Ok(())
        };
        for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kept")).unwrap() {
            Inspection::run(Arc::new(RealDisk), &entry.unwrap().path(), &mut note, &mut |_, _| ()).unwrap();
        }
        // The cluster keeps directories of its own.
        kinds.extend([(CLUSTER_RECORD, None), (CONNECTION, None)]);
        assert_eq!(kinds, readable_kinds());
    }
}
