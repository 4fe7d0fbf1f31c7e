//! The file `progress`: how far this node and the others are known to have got. It shows that a node has
//! gone back, as one does that starts from an older copy of its directory.
//!
//! The file is written in place and never synced, since an older one, or none, claims nothing false.

use std::collections::BTreeMap;

use leveret_store::Access;
use serde::{Deserialize, Serialize};

use super::files::{Directory, decode_checksummed, encode_checksummed};
use crate::Error;
use crate::types::{LogId, NodeId, term_of};

const NAME: &str = "progress";
const MAX_TERMS: usize = 32;

/// How far a node has got. Neither number can fall, unless the node has lost data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// Random, and new at each start.
    pub run: u64,
    /// The term of its vote.
    pub term: u64,
    /// How many entries its log has, counting those that a checkpoint covers.
    pub entries: u64,
}

impl Progress {
    pub fn is_behind(self, other: Self) -> bool {
        self.term < other.term || self.entries < other.entries
    }
}

/// Another node's progress in the last two of its runs that were seen, the newer one first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Runs([Option<Progress>; 2]);

impl Runs {
    fn note(&mut self, seen: Progress) {
        match self.0.iter_mut().flatten().find(|known| known.run == seen.run) {
            Some(known) => {
                (known.term, known.entries) = (known.term.max(seen.term), known.entries.max(seen.entries))
            }
            None => self.0 = [Some(seen), self.0[0]],
        }
    }

    /// The progress of the run before, if the node has begun this one with less.
    pub fn lost_by(self, start: Progress) -> Option<Progress> {
        self.0
            .into_iter()
            .flatten()
            .find(|known| known.run != start.run)
            .filter(|&known| start.is_behind(known))
    }
}

/// An entry as its term and its index, which sort as Raft's ids do.
pub type Position = (u64, u64);

pub fn position(id: LogId) -> Position {
    (term_of(&id), id.index)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownProgress {
    owner: NodeId,
    /// The newest entry that this node has synced and knows to be committed.
    committed: Option<Position>,
    /// The first entry that this node has applied of each of the last terms.
    term_starts: Vec<Position>,
    pub peers: BTreeMap<NodeId, Runs>,
}

impl KnownProgress {
    pub fn load(directory: &Directory, owner: NodeId) -> Self {
        let bytes = directory.read(NAME).ok().flatten().unwrap_or_default();
        let stored = decode_checksummed::<Self>(bytes.split(|&byte| byte == 0).next().unwrap_or_default());
        stored.filter(|stored| stored.owner == owner).unwrap_or(Self { owner, ..Self::default() })
    }

    /// What is left of a longer file is overwritten with zeros. Emptying it first would leave nothing after a kill.
    pub fn save(&self, Directory { disk, path }: &Directory) -> Result<(), Error> {
        let (path, mut bytes) = (path.join(NAME), encode_checksummed(self));
        let file = disk.open(&path, Access::Buffered).or_else(|_| disk.create(&path, Access::Buffered));
        let written = file.and_then(|file| {
            bytes.resize(bytes.len().max(file.size()? as usize), 0);
            file.write_at(&bytes, 0)
        });
        written.map_err(Error::file("write", &path))
    }

    pub fn committed_entries(&self) -> u64 {
        self.committed.map_or(0, |(_, index)| index + 1)
    }

    /// Forgets what this node knew to be committed, when its log no longer has those entries.
    pub fn forget_own(&mut self) {
        (self.committed, self.term_starts) = (None, Vec::new());
    }

    pub fn note_committed(&mut self, id: Option<LogId>) {
        self.committed = self.committed.max(id.map(position));
    }

    pub fn note_applied(&mut self, id: LogId) {
        self.note_committed(Some(id));
        if self.term_starts.last().is_none_or(|&(term, _)| term < term_of(&id)) {
            self.term_starts.push(position(id));
            self.term_starts.drain(..self.term_starts.len().saturating_sub(MAX_TERMS));
        }
    }

    pub fn note_peer(&mut self, id: NodeId, seen: Progress) {
        self.peers.entry(id).or_default().note(seen);
    }

    pub fn term_starts(&self) -> Vec<Position> {
        self.term_starts.clone()
    }

    /// Whether a log with this entry must lack one that this node knows to be committed. Terms never fall
    /// along a log.
    pub fn is_contradicted_by(&self, (term, index): Position) -> bool {
        self.committed.is_some_and(|(own_term, own_index)| {
            (index <= own_index && term > own_term) || (index >= own_index && term < own_term)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::log_id;

    #[test]
    fn a_start_is_compared_with_the_run_before_it_however_far_it_has_got_since() {
        let (mut runs, at) = (Runs::default(), |run, term, entries| Progress { run, term, entries });
        [at(1, 3, 90), at(1, 3, 100), at(2, 4, 500)].into_iter().for_each(|seen| runs.note(seen));
        assert_eq!(runs.lost_by(at(2, 3, 100)), None);
        assert_eq!(runs.lost_by(at(2, 3, 99)), Some(at(1, 3, 100)));
        assert_eq!(runs.lost_by(at(2, 2, 100)), Some(at(1, 3, 100)));
        assert_eq!(runs.lost_by(at(3, 4, 499)), Some(at(2, 4, 500)));
    }

    #[test]
    fn only_a_log_that_cannot_hold_the_committed_entry_contradicts_it() {
        let mut known = KnownProgress::default();
        known.note_applied(log_id(3, 100));
        let contradicts = |entry| known.is_contradicted_by(entry);
        assert_eq!([(2, 99), (3, 50), (3, 100), (3, 200), (4, 101)].map(contradicts), [false; 5]);
        assert_eq!([(4, 100), (4, 20), (2, 100), (2, 150)].map(contradicts), [true; 4]);
    }
}
