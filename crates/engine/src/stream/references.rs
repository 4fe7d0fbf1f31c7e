//! What a stream remembers by name: its consumers' offsets, and its publishers' sequences.

use std::collections::BTreeMap;

use leveret_model::{Error, Name};
use minicbor::{Decode, Encode};

/// Of each kind. They are in memory and in every checkpoint.
const MAX_REFERENCES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, Encode, Decode)]
struct Published {
    #[n(0)]
    sequence: u64,
    /// The end of the stream at that time, which tells who has been silent longest.
    #[n(1)]
    end_offset: u64,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct References {
    /// The offset at which each consumer goes on, which is one more than clients store.
    #[n(0)]
    offsets: BTreeMap<Name, u64>,
    #[n(1)]
    sequences: BTreeMap<Name, Published>,
}

impl References {
    pub fn next_offset(&self, name: &[u8]) -> Option<u64> {
        self.offsets.get(name).copied()
    }

    pub fn next_offsets(&self) -> impl Iterator<Item = (&Name, u64)> {
        self.offsets.iter().map(|(name, &offset)| (name, offset))
    }

    pub fn check_room_for_offset(&self, name: &Name) -> Result<(), Error> {
        if self.offsets.len() < MAX_REFERENCES || self.offsets.contains_key(name) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "cannot store an offset for '{name}': the stream has {MAX_REFERENCES} names"
        )))
    }

    pub(super) fn set_next_offset(&mut self, name: Name, offset: Option<u64>) {
        match offset {
            Some(offset) => self.offsets.insert(name, offset),
            None => self.offsets.remove(&name),
        };
    }

    pub fn sequence(&self, name: &[u8]) -> Option<u64> {
        self.sequences.get(name).map(|it| it.sequence)
    }

    pub fn sequences(&self) -> impl Iterator<Item = (&Name, u64)> {
        self.sequences.iter().map(|(name, it)| (name, it.sequence))
    }

    /// Beyond the limit, it forgets the eighth of the publishers that have been silent longest.
    pub(super) fn set_sequence(&mut self, name: Name, sequence: u64, end_offset: u64) {
        self.sequences.insert(name, Published { sequence, end_offset });
        if self.sequences.len() > MAX_REFERENCES {
            let mut ends: Vec<_> = self.sequences.values().map(|it| it.end_offset).collect();
            let oldest_kept = *ends.select_nth_unstable(MAX_REFERENCES / 8).1;
            self.sequences.retain(|_, it| it.end_offset >= oldest_kept);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_publishers_that_have_been_silent_longest_make_room() {
        let mut references = References::default();
        for number in 0..=MAX_REFERENCES as u64 {
            references.set_sequence(number.to_string().as_str().into(), 7, 2 * number);
            references.set_sequence("busy".into(), number, 2 * number + 1);
        }
        assert!(references.sequences().count() <= MAX_REFERENCES);
        let last = MAX_REFERENCES.to_string();
        let remembered = ["0", &last, "busy"].map(|name| references.sequence(name.as_bytes()));
        assert_eq!(remembered, [None, Some(7), Some(MAX_REFERENCES as u64)]);
    }
}
