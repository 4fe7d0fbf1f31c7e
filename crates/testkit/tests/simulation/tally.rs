//! What has happened, and how often. It shows whether the faults fall where they are meant to.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Debug, Default, PartialEq)]
pub struct Tally(BTreeMap<(&'static str, &'static str), u64>);

impl Tally {
    pub fn add(&mut self, subject: &'static str, detail: &'static str, count: u64) {
        *self.0.entry((subject, detail)).or_default() += count;
    }

    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|((subject, detail), count)| self.add(subject, detail, count));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|((subject, detail), count)| writeln!(out, "{count:>12}  {subject}: {detail}"))
    }
}
