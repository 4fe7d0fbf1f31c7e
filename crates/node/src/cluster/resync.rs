//! Recovery from disk damage in a cluster: the node resyncs, which means taking a whole copy from the leader.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, Handle};

/// The least time between resyncs. The leader's copy can have the same damage, and must not be fetched in a
/// loop.
const INTERVAL: Duration = Duration::from_secs(3600);

pub(crate) struct ResyncPolicy {
    is_member: bool,
    last: Mutex<Option<Instant>>,
}

impl ResyncPolicy {
    pub fn new(is_member: bool) -> Self {
        Self { is_member, last: Mutex::default() }
    }

    pub fn is_allowed(&self) -> bool {
        self.is_member && self.last.lock().is_none_or(|last| last.elapsed() >= INTERVAL)
    }
}

/// What to do between stopping a damaged node and starting it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecoveryAction {
    /// Call [`Handle::schedule_resync`].
    Resync,
    /// Keep the files, since the majority needs this node. The stop makes another node the leader, whose copy
    /// is then used.
    StepDown,
}

impl Handle {
    /// Decides how to recover from `failure`. `None` means that it must end the process.
    pub fn begin_recovery(&self, failure: &Error) -> Option<RecoveryAction> {
        let resync_policy = &self.context().resync_policy;
        let cluster = self.cluster().filter(|_| failure.is_damage() && resync_policy.is_allowed())?;
        *resync_policy.last.lock() = Some(Instant::now());
        let has_diverged = matches!(failure, Error::Cluster(leveret_replication::Error::Diverged(_)));
        Some(if has_diverged || cluster.status().spare_voters() > 0 {
            RecoveryAction::Resync
        } else {
            RecoveryAction::StepDown
        })
    }

    /// Makes the next start set the files aside and fetch the data from the leader. The broker must be
    /// stopped.
    pub fn schedule_resync(&self) -> Result<(), Error> {
        Ok(leveret_replication::schedule_resync(&self.config().data_dir)?)
    }
}
