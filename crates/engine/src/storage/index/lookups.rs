//! Questions to the index on disk about deduplication keys, and its answers.
//!
//! An answer and the rows in memory together give the whole truth about a key, however old the answer
//! is: rows that leave memory are added to it.

use leveret_model::{Map, Time};

use super::key::{Claim, Key};
use super::memtable::Generation;
use crate::journal::row::Row;

/// Most answers go when their key is taken. Beyond this many, the others go too.
const MAX_ANSWERS: usize = 1 << 16;
/// How long a large transaction has to use its answers.
const GRACE_MS: u64 = 1000;

/// Keys for the index to find. Each row that it has under one of them is passed to `found`.
#[derive(Debug)]
pub struct KeyLookup {
    keys: Vec<Key>,
    found: Vec<(Key, Claim)>,
}

impl KeyLookup {
    pub fn keys(&self) -> Vec<u64> {
        self.keys.iter().map(|key| key.0).collect()
    }

    pub fn found(&mut self, row: Row<'_>) {
        self.found.extend(Claim::of(&row));
    }
}

#[derive(Debug, Default)]
struct Answer {
    claim: Claim,
    has_come: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Lookups {
    unasked: Vec<Key>,
    answers: Map<Key, Answer>,
    kept_until: Time,
}

impl Lookups {
    /// What the disk has. `None` until it has said.
    #[inline]
    pub fn claim(&mut self, key: Key) -> Option<&mut Claim> {
        let answer = self.answers.entry(key).or_insert_with(|| {
            self.unasked.push(key);
            Answer::default()
        });
        answer.has_come.then_some(&mut answer.claim)
    }

    #[inline]
    pub fn forget(&mut self, key: Key) {
        if let Some(awaited) = self.answers.remove(&key).filter(|answer| !answer.has_come) {
            self.answers.insert(key, awaited);
        }
    }

    pub fn has_questions(&self) -> bool {
        !self.unasked.is_empty()
    }

    pub fn take(&mut self) -> Option<KeyLookup> {
        self.has_questions().then(|| KeyLookup { keys: std::mem::take(&mut self.unasked), found: Vec::new() })
    }

    pub fn answer(&mut self, lookup: KeyLookup, now: Time) {
        if self.answers.capacity() > 2 * MAX_ANSWERS && now > self.kept_until {
            self.answers.retain(|_, answer| !answer.has_come);
            self.answers.shrink_to_fit();
        }
        if lookup.keys.len() > MAX_ANSWERS / 2 {
            self.kept_until = now.plus_ms(GRACE_MS);
        }
        for (key, claim) in lookup.found {
            self.answers.entry(key).and_modify(|answer| answer.claim.absorb(&claim));
        }
        for key in lookup.keys {
            self.answers.entry(key).and_modify(|answer| answer.has_come = true);
        }
    }

    /// The generation is leaving memory, and may have reached the disk after an answer was read.
    pub fn absorb(&mut self, generation: &Generation) {
        for (key, answer) in &mut self.answers {
            generation.claims.get(key).into_iter().for_each(|claim| answer.claim.absorb(claim));
        }
    }
}
