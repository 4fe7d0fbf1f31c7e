//! Staying awake for work that is about to come.
//!
//! Waking a sleeping thread takes 30 to 50 µs on a virtual machine, a third of a fast disk's sync, and
//! a confirm needs two such hand-offs. So a thread first watches for a moment, yielding to any other that
//! can run. It stops doing so while that does not pay, as with a slow disk, a quiet broker or a
//! busy machine.

use std::time::{Duration, Instant};

const LONGEST_WATCH: Duration = Duration::from_micros(250);
const MOST_SKIPPED: u32 = 1024;

#[derive(Debug, Default)]
pub(crate) struct Vigil {
    /// How many watches to skip now, and after the next one that is in vain.
    skip: u32,
    penalty: u32,
}

impl Vigil {
    /// Returns whether `has_come` came true.
    pub fn watch(&mut self, mut has_come: impl FnMut() -> bool) -> bool {
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        let began = Instant::now();
        while began.elapsed() < LONGEST_WATCH {
            if has_come() {
                self.penalty /= 2;
                return true;
            }
            std::thread::yield_now();
        }
        self.skip = self.penalty;
        self.penalty = (2 * self.penalty + 1).min(MOST_SKIPPED);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn watches_ever_more_rarely_while_nothing_comes() {
        let (mut vigil, mut watched) = (Vigil::default(), 0);
        for _ in 0..5000 {
            watched += u32::from(vigil.skip == 0);
            assert!(!vigil.watch(|| false));
        }
        assert!((10..20).contains(&watched), "it watched {watched} times");
    }
}
