//! The replica's side of scrubbing: it checks and heals its own segments, and reads bodies for other nodes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use leveret_persistence::Checkpointer;
use leveret_store::{Found, Scrubbed, SegmentSet};
use openraft::LogIdOptionExt;
use serde::{Deserialize, Serialize};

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
        Ok(found
            .into_iter()
            .map(|(_, found)| if let Found::Body(body) = found { Some(body) } else { None })
            .collect())
    }
}
