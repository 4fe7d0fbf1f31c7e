//! Leveret's choices among openraft's types.

use std::fmt;

use bytes::{BufMut, Bytes};
use leveret_model::FeatureLevel;
use leveret_store::{Body, EntryIndex};
use openraft::impls::leader_id_std::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf, VoteOf};
use serde::{Deserialize, Serialize};

use crate::feature_level::json;
use crate::runtime::SeededRuntime;

openraft::declare_raft_types!(
    pub(crate) Types: D = Proposal, R = (), Node = Member, LeaderId = LeaderId<u64, NodeId>,
    AsyncRuntime = SeededRuntime
);

/// Random, and new with each data directory. A node that has lost its disk is thus a new node to Raft, and
/// none of its old votes or entries is counted on.
pub type NodeId = u64;

pub(crate) type Raft = openraft::Raft<Types, crate::replica::StateMachine>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;
pub(crate) type Entry = EntryOf<Types>;
pub(crate) type LogId = LogIdOf<Types>;
pub(crate) type Vote = VoteOf<Types>;
pub(crate) type Membership = openraft::Membership<NodeId, Member>;
pub(crate) type StoredMembership = StoredMembershipOf<Types>;
/// An entry, and the members at that entry.
pub(crate) type Applied = SnapshotMetaOf<Types>;

pub(crate) fn log_id(term: u64, index: u64) -> LogId {
    LogId::new(term.into(), index)
}

pub(crate) fn term_of(id: &LogId) -> u64 {
    id.leader_id.term
}

/// Raft counts from 0, and the journal from 1.
pub(crate) fn in_journal(index: u64) -> EntryIndex {
    EntryIndex(index + 1)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub name: String,
    pub address: String,
    /// The cluster's level, which this member must support. All members have the same.
    #[serde(default = "json::first", with = "json", skip_serializing_if = "json::is_first")]
    pub feature_level: FeatureLevel,
}

impl Member {
    /// As the configuration lists it. The level is set when it founds or joins a cluster.
    pub fn new(name: &str, address: &str) -> Self {
        Self { name: name.into(), address: address.into(), feature_level: FeatureLevel::FIRST }
    }
}

/// One batch of the engine: the length of its records (u32), the records, and for each body its key (u64),
/// its length (u32) and its bytes. It travels beside the message that carries its entry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Proposal {
    #[serde(skip)]
    pub bytes: Bytes,
}

impl Proposal {
    /// `None` if a part has 4 GiB, which no entry can hold.
    pub fn new<'a>(bodies: impl Iterator<Item = Body<'a>> + Clone, records: &[u8]) -> Option<Self> {
        let length = |body: Body<'_>| body.parts[0].len() + body.parts[1].len();
        let size = 4 + records.len() + bodies.clone().map(|body| 12 + length(body)).sum::<usize>();
        u32::try_from(size).ok()?;
        let mut bytes = Vec::with_capacity(size);
        bytes.put_u32_le(records.len() as u32);
        bytes.extend_from_slice(records);
        for body in bodies {
            bytes.put_u64_le(body.key);
            bytes.put_u32_le(length(body) as u32);
            body.parts.iter().for_each(|part| bytes.extend_from_slice(part));
        }
        Some(Self { bytes: bytes.into() })
    }

    pub fn records(&self) -> &[u8] {
        take_counted(&mut &self.bytes[..]).unwrap_or_default()
    }

    pub fn bodies(&self) -> impl Iterator<Item = Body<'_>> {
        let mut rest = &self.bytes[..];
        take_counted(&mut rest);
        std::iter::from_fn(move || {
            let key = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
            Some(Body { key, parts: [take_counted(&mut rest)?, &[]] })
        })
    }
}

fn take_counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
    bytes.split_off(..length as usize)
}

impl fmt::Display for Proposal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} bytes", self.bytes.len())
    }
}

/// Shows only the size, so that message bodies stay out of the process's log.
impl fmt::Debug for Proposal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
