//! Spinning briefly for work that is about to come.
//!
//! Waking a sleeping thread takes 30 to 50 µs on a virtual machine, a third of a fast disk's sync, and a
//! confirm needs two such hand-offs. So a thread first spins for a moment, yielding to any other that can
//! run. It backs off while that does not pay, as with a slow disk, a quiet broker or a busy machine.

use std::time::{Duration, Instant};

const LONGEST_SPIN: Duration = Duration::from_micros(250);
const MOST_SKIPPED: u32 = 1024;

#[derive(Debug, Default)]
pub(crate) struct AdaptiveSpin {
    /// How many spins to skip now.
    skip: u32,
    /// How many spins to skip after the next one that times out.
    penalty: u32,
}

impl AdaptiveSpin {
    /// Returns whether `condition` came true. If not, the caller goes on to sleep as usual.
    pub fn spin_until(&mut self, mut condition: impl FnMut() -> bool) -> bool {
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        let began = Instant::now();
        while began.elapsed() < LONGEST_SPIN {
            if condition() {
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
    fn spins_ever_more_rarely_while_nothing_comes() {
        let (mut spin, mut spun) = (AdaptiveSpin::default(), 0);
        for _ in 0..5000 {
            spun += u32::from(spin.skip == 0);
            assert!(!spin.spin_until(|| false));
        }
        assert!((10..20).contains(&spun), "it spun {spun} times");
    }
}
