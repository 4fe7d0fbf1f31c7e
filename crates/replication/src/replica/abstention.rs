//! The empty file `catching-up`. While it is there, this node may have lost entries that it had acknowledged,
//! so its vote could elect a leader without them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::files::private_file;
use super::identity::sync_directory;
use crate::Error;
use crate::types::{LogId, Vote, term_of};

const NAME: &str = "catching-up";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Voting,
    AwaitingLeader,
    /// What a leader had committed when this node first heard from it.
    CatchingUpTo(LogId),
}

pub struct Abstention {
    directory: PathBuf,
    stage: Mutex<Stage>,
    /// Locked while the file changes.
    is_stored: Mutex<bool>,
}

impl Abstention {
    pub fn load(directory: &Path) -> Self {
        let is_stored = directory.join(NAME).exists();
        let stage = if is_stored { Stage::AwaitingLeader } else { Stage::Voting };
        Self { directory: directory.into(), stage: stage.into(), is_stored: is_stored.into() }
    }

    pub fn is_active(&self) -> bool {
        *self.stage.lock() != Stage::Voting
    }

    pub fn begin(&self) {
        *self.stage.lock() = Stage::AwaitingLeader;
    }

    /// Lets the node vote again. Returns whether it was abstaining.
    pub fn end(&self) -> bool {
        std::mem::replace(&mut *self.stage.lock(), Stage::Voting) != Stage::Voting
    }

    /// Whether a log that matches the leader's up to `matched` has all that was committed before this start.
    pub fn has_caught_up(&self, leader: &Vote, committed: Option<LogId>, matched: Option<LogId>) -> bool {
        let mut stage = self.stage.lock();
        // Until a leader has committed an entry of its own, it does not know what its predecessors committed.
        if let Some(committed) = committed.filter(|id| term_of(id) == leader.leader_id.term)
            && *stage == Stage::AwaitingLeader
        {
            *stage = Stage::CatchingUpTo(committed);
        }
        matches!(*stage, Stage::CatchingUpTo(goal) if matched >= Some(goal))
    }

    /// Makes the last `begin` or `end` durable. It blocks.
    pub fn save(&self) -> Result<(), Error> {
        let mut is_stored = self.is_stored.lock();
        let (is_active, path) = (self.is_active(), self.directory.join(NAME));
        if is_active == *is_stored {
            return Ok(());
        }
        match if is_active { private_file().open(&path).map(drop) } else { fs::remove_file(&path) } {
            Err(error) if error.kind() == ErrorKind::NotFound && !is_active => {}
            changed => changed.map_err(Error::file("write", &path))?,
        }
        sync_directory(&self.directory)?;
        *is_stored = is_active;
        Ok(())
    }
}
