//! Ends the process of a leader whose engine is stuck, so that the other nodes elect another.
//!
//! Raft's thread would go on sending heartbeats. A thread cannot be stopped from outside, and an orderly stop
//! needs the engine's lock, so this is a broken invariant like any other: a panic.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::Error;
use crate::shard::Shard;

const TICK: Duration = Duration::from_millis(100);

/// Watches the engine until it is dropped.
pub(crate) fn start(shard: &Arc<Shard>, limit: Duration) -> Result<(), Error> {
    let (shard, mut stall) = (Arc::downgrade(shard), Stall::default());
    let watch = move || {
        while let Some(work) = shard.upgrade().map(|shard| shard.current_work()) {
            assert!(
                stall.tick(work) < limit,
                "the engine has made no progress for {} s; this node stops, so that another can lead",
                limit.as_secs()
            );
            thread::sleep(TICK);
        }
    };
    thread::Builder::new()
        .name("watchdog".into())
        .spawn(watch)
        .map(drop)
        .map_err(Error::system("start a thread"))
}

/// Measures a stall in ticks, not by a clock, so that a pause of the whole process does not count as one.
#[derive(Default)]
struct Stall {
    work: Option<u64>,
    length: Duration,
}

impl Stall {
    /// Returns for how long `work` has held the engine.
    fn tick(&mut self, work: Option<u64>) -> Duration {
        let is_same = std::mem::replace(&mut self.work, work) == work && work.is_some();
        self.length = if is_same { self.length + TICK } else { Duration::ZERO };
        self.length
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_piece_of_work_that_keeps_the_engine_is_a_stall() {
        let mut stall = Stall::default();
        let seen = [None, None, Some(1), Some(2), Some(2), Some(2), None, Some(2), Some(3)];
        assert_eq!(seen.map(|work| stall.tick(work)), [0, 0, 0, 0, 1, 2, 0, 0, 0].map(|ticks| ticks * TICK));
    }
}
