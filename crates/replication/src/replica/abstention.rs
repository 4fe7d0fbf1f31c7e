//! The empty file `catching-up`. While it is there, this node may have lost entries that it had acknowledged,
//! so its vote could elect a leader without them.

use parking_lot::Mutex;

use super::files::Directory;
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
    directory: Directory,
    stage: Mutex<Stage>,
    /// Locked while the file changes.
    is_stored: Mutex<bool>,
}

impl Abstention {
    pub fn load(directory: &Directory) -> Result<Self, Error> {
        let is_stored = directory.has(NAME)?;
        let stage = if is_stored { Stage::AwaitingLeader } else { Stage::Voting };
        Ok(Self { directory: directory.clone(), stage: stage.into(), is_stored: is_stored.into() })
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
        let is_active = self.is_active();
        if is_active == *is_stored {
            return Ok(());
        }
        if is_active {
            self.directory.write(NAME, &[], true)?
        } else {
            self.directory.remove(NAME)?
        }
        self.directory.sync()?;
        *is_stored = is_active;
        Ok(())
    }
}
