//! A node in a cluster need not lose what its own disk has damaged, since the others have it too.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, Handle};

/// A copy that was fetched can have the same damage, and must not be fetched for ever.
const INTERVAL: Duration = Duration::from_secs(3600);

pub(crate) struct Healing {
    is_member: bool,
    last: Mutex<Option<Instant>>,
}

impl Healing {
    pub fn new(is_member: bool) -> Self {
        Self { is_member, last: Mutex::default() }
    }

    pub fn is_possible(&self) -> bool {
        self.is_member && self.last.lock().is_none_or(|last| last.elapsed() >= INTERVAL)
    }
}

/// What to do between stopping a damaged node and starting it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Call [`Handle::give_up_data`].
    FetchAnew,
    /// Nothing: the majority needs this node. The stop makes another the leader, whose copy is then used.
    StepBack,
}

impl Handle {
    /// `None` if the failure must end the process.
    pub fn begin_healing(&self, failure: &Error) -> Option<Remedy> {
        let healing = &self.setting().healing;
        let cluster = self.cluster().filter(|_| failure.is_damage() && healing.is_possible())?;
        *healing.last.lock() = Some(Instant::now());
        let has_diverged = matches!(failure, Error::Cluster(leveret_replication::Error::Diverged(_)));
        Some(if has_diverged || cluster.status().spare_voters() > 0 {
            Remedy::FetchAnew
        } else {
            Remedy::StepBack
        })
    }

    /// The next start sets the files aside. The broker must be stopped.
    pub fn give_up_data(&self) -> Result<(), Error> {
        Ok(leveret_replication::schedule_resync(&self.config().data_dir)?)
    }
}
