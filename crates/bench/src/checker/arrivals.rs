//! Which of a producer's messages have arrived.

use std::collections::VecDeque;

/// One bit for each number from the oldest that is missing, so it stays small however long the run.
#[derive(Clone, Default)]
pub struct Arrivals {
    full_words: u64,
    words: VecDeque<u64>,
}

impl Arrivals {
    /// Says whether `number` is new.
    #[inline]
    pub fn insert(&mut self, number: u64) -> bool {
        let Some(index) = (number / 64).checked_sub(self.full_words) else { return false };
        let (index, bit) = (index as usize, 1 << (number % 64));
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        let new = self.words[index] & bit == 0;
        self.words[index] |= bit;
        while self.words.front() == Some(&u64::MAX) {
            self.words.pop_front();
            self.full_words += 1;
        }
        new
    }

    pub fn first_missing(&self) -> u64 {
        self.full_words * 64 + self.words.front().map_or(0, |word| word.trailing_ones().into())
    }
}
