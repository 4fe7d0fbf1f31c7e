//! Raft's entries and members as the data directory holds them. `docs/internals/format.md` describes this.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use leveret_engine::CLUSTER_RECORD;
use leveret_store::Journal;
use openraft::EntryPayload;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::types::{
    Applied, Entry, LogId, Member, Membership, NodeId, Proposal, StoredMembership, log_id, term_of,
};

#[derive(Serialize, Deserialize)]
struct Members {
    /// One set of voters, or two in a joint configuration.
    voters: Vec<BTreeSet<NodeId>>,
    nodes: BTreeMap<NodeId, Member>,
}

impl Members {
    fn of(membership: &Membership) -> Self {
        let nodes = membership.nodes().map(|(id, member)| (*id, member.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), nodes }
    }

    fn into_membership(self) -> Result<Membership, Error> {
        if self.nodes.is_empty() {
            return Ok(Membership::default());
        }
        Membership::new(self.voters, self.nodes).map_err(|cause| Error::Damaged(cause.to_string()))
    }
}

/// What a cluster's checkpoint has after the engine's state. Entries are given as a term and an index.
#[derive(Serialize, Deserialize)]
struct RaftMetadata {
    entry: Option<(u64, u64)>,
    members_since: Option<(u64, u64)>,
    members: Members,
}

pub fn to_json(value: &impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("all keys are numbers or text");
}

fn from_json<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|cause| Error::Damaged(format!("{what} is malformed: {cause}")))
}

pub fn write_metadata(applied: &Applied, state: &mut Vec<u8>) {
    let pair = |id: &Option<LogId>| id.as_ref().map(|id| (term_of(id), id.index));
    let (entry, members_since) = (pair(&applied.last_log_id), pair(applied.last_membership.log_id()));
    to_json(
        &RaftMetadata { entry, members_since, members: Members::of(applied.last_membership.membership()) },
        state,
    );
}

pub fn read_metadata(bytes: &[u8]) -> Result<Applied, Error> {
    let RaftMetadata { entry, members_since, members } =
        from_json(bytes, "the checkpoint's list of members")?;
    let id = |pair: Option<(u64, u64)>| pair.map(|(term, index)| log_id(term, index));
    let last_membership = StoredMembership::new(id(members_since), members.into_membership()?);
    Ok(Applied { last_log_id: id(entry), last_membership })
}

pub fn append(journal: &mut Journal, entry: &Entry) -> Result<(), leveret_store::Error> {
    let term = term_of(&entry.log_id);
    let appended = match &entry.payload {
        EntryPayload::Blank => journal.append_in_term(term, iter::empty(), &[]),
        EntryPayload::Normal(batch) => journal.append_in_term(term, batch.bodies(), batch.records()),
        EntryPayload::Membership(membership) => {
            let mut records = vec![CLUSTER_RECORD];
            to_json(&Members::of(membership), &mut records);
            journal.append_in_term(term, iter::empty(), &records)
        }
    };
    appended.map(drop)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parts {
    Whole,
    /// Only the records, which is all that applying an entry needs.
    WithoutBodies,
}

pub fn decode(stored: &leveret_store::Entry<'_>, parts: Parts) -> Result<Entry, Error> {
    let payload = match stored.records {
        [] => EntryPayload::Blank,
        [CLUSTER_RECORD, members @ ..] => {
            EntryPayload::Membership(from_json::<Members>(members, "a list of members")?.into_membership()?)
        }
        records => {
            let bodies = stored.bodies.iter().copied().filter(|_| parts == Parts::Whole);
            let too_large = || Error::Damaged(format!("entry {} is too large to send", stored.index));
            EntryPayload::Normal(Proposal::new(bodies, records).ok_or_else(too_large)?)
        }
    };
    Ok(Entry { log_id: log_id(stored.term, stored.index.0 - 1), payload })
}

/// About how many bytes an entry takes in memory or on the wire.
pub fn size_bytes(entry: &Entry) -> usize {
    const OVERHEAD_BYTES: usize = 128;
    match &entry.payload {
        EntryPayload::Normal(batch) => OVERHEAD_BYTES + batch.bytes.len(),
        _ => OVERHEAD_BYTES,
    }
}
