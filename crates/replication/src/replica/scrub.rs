//! The replica's side of scrubbing: it checks and heals its own segments and those of a snapshot, and reads bodies
//! for other nodes.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use leveret_engine::DurableState;
use leveret_persistence::Checkpointer;
use leveret_store::{EntryIndex, Maintenance, Scrubbed, SegmentSet};
use openraft::LogIdOptionExt;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{Replica, maintenance};
use crate::Error;

/// One answer has about this much, unless a single body is larger.
const ANSWER_BYTES: usize = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct LostBodies {
    pub keys: Vec<u64>,
    /// They are from the first so many entries. A node that has not committed those could have other bodies under
    /// the same keys.
    pub entries: u64,
}

impl Replica {
    async fn as_follower<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>, &mut Checkpointer) -> Result<Option<T>, Error> + Send + 'static,
    ) -> Result<Option<T>, Error> {
        if !self.maintenance.is_on() {
            return Ok(None);
        }
        self.block(|replica| {
            replica.maintenance.with_checkpointer(|it| work(replica, it)).unwrap_or(Ok(None))
        })
        .await
    }

    /// `None` unless the node is a follower.
    pub async fn scrub(self: &Arc<Self>) -> Result<Option<Scrubbed>, Error> {
        let scrubbed =
            self.as_follower(|_, checkpointer| Ok(Some(checkpointer.maintenance().scrub()))).await?;
        self.has_damage_in_log.store(scrubbed == Some(Scrubbed::DamagedAndKept), Ordering::Relaxed);
        Ok(scrubbed)
    }

    /// What the segment lacks that `scrub` has just found damaged.
    pub async fn lost_bodies(self: &Arc<Self>) -> Result<Option<LostBodies>, Error> {
        self.as_follower(|replica, checkpointer| {
            let (snapshot, _) = maintenance::checkpoint(replica, checkpointer)?;
            let keys =
                checkpointer.maintenance().lost_keys(&snapshot.live_in_journal(), snapshot.last_sequence);
            Ok(keys.map(|keys| LostBodies { keys, entries: replica.checkpointed().next_index() }))
        })
        .await
    }

    pub async fn heal(self: &Arc<Self>, bodies: BTreeMap<u64, Bytes>) -> Result<bool, Error> {
        let healed =
            self.as_follower(move |_, checkpointer| Ok(Some(checkpointer.maintenance().heal(&bodies)?)));
        Ok(healed.await? == Some(true))
    }

    /// Answers the first of the keys, each with its body if this node has a good one. It blocks.
    pub fn read_bodies(&self, lost: &LostBodies) -> Result<Vec<Option<Bytes>>, Error> {
        let entries = self.entries.read();
        let Some(entries) =
            entries.as_ref().filter(|_| self.progress.lock().committed_entries() >= lost.entries)
        else {
            return Ok(Vec::new());
        };
        let found = entries.reader().read(SegmentSet::Journal, &lost.keys, ANSWER_BYTES)?;
        Ok(found.into_iter().map(|(_, found)| found.into_body()).collect())
    }
}

/// Heals a snapshot that has arrived with the bodies that it is about to replace. Otherwise damage on one leader
/// could spread to every node. What this node lacks too is left to the scrubbing. It blocks.
pub(super) fn heal_snapshot(
    replica: &Replica,
    snapshot: &mut Maintenance,
    checkpoint: &[u8],
) -> Result<(), Error> {
    snapshot.drop_older_checkpoints()?;
    let live = LazyCell::new(|| {
        let mut state = DurableState::default();
        state
            .restore(checkpoint)
            .map(|()| state.snapshot())
            .map(|it| (it.live_in_journal(), it.last_sequence))
    });
    loop {
        let segment = match snapshot.scrub() {
            Scrubbed::Sound(_) => continue,
            Scrubbed::Damaged(segment) => segment,
            Scrubbed::DamagedAndKept | Scrubbed::Finished => return Ok(()),
        };
        let (live, last_key) = live.as_ref().map_err(Error::raft)?;
        let bodies = committed_bodies(replica, &snapshot.lost_keys(live, *last_key).unwrap_or_default())?;
        if snapshot.heal(&bodies)? {
            warn!(
                segment,
                messages = bodies.len(),
                "the leader's copy was damaged, and has been healed; check its disk"
            );
        } else if !bodies.is_empty() {
            return Err(Error::Raft(format!(
                "{segment} in the leader's copy is damaged, and would replace good messages; let another node lead"
            )));
        }
    }
}

/// This node's good bodies for these keys. An entry that is not known to be committed could have another body under
/// the same key, so those are left out. They are kept as `overwritten-…`.
fn committed_bodies(replica: &Replica, mut keys: &[u64]) -> Result<BTreeMap<u64, Bytes>, Error> {
    let mut bodies = BTreeMap::new();
    let entries = replica.entries.read();
    let entries = entries.as_ref().ok_or_else(|| Error::raft("the journal is closed"))?;
    while !keys.is_empty() {
        let found = entries.reader().read(SegmentSet::Journal, keys, ANSWER_BYTES)?;
        keys = &keys[found.len()..];
        bodies.extend(found.into_iter().filter_map(|(key, found)| Some((key, found.into_body()?))));
    }
    if bodies.is_empty() {
        return Ok(bodies);
    }
    let checkpointed = replica.checkpointed().next_index();
    let committed = replica.progress.lock().committed_entries().max(checkpointed);
    let from = replica.log_index.lock().position_before(committed);
    let uncommitted = (EntryIndex(committed + 1), EntryIndex(replica.synced_entries()));
    entries.read(from, uncommitted, |entry| {
        entry.bodies.first().map(|first| bodies.split_off(&first.key)).is_none()
    })?;
    Ok(bodies)
}
