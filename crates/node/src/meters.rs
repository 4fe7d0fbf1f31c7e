//! What the journal and the engine's lock have done since the process started.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, Default)]
pub struct Latencies {
    /// For each bound, the count at or below it and above the previous one. The last count is of those above
    /// all bounds.
    pub counts: [u64; Self::BOUNDS_MICROS.len() + 1],
    pub sum: Duration,
}

impl Latencies {
    pub const BOUNDS_MICROS: [u64; 15] = [
        100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
        2_500_000, 10_000_000,
    ];

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    fn record(&mut self, latency: Duration) {
        let bucket = Self::BOUNDS_MICROS.partition_point(|&bound| Duration::from_micros(bound) < latency);
        self.counts[bucket] += 1;
        self.sum += latency;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct JournalTotals {
    pub bytes: u64,
    /// The write and the `fdatasync` together. Its count is the number of syncs.
    pub sync_latency: Latencies,
    pub latest_sync: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Meters {
    pub journal: Mutex<JournalTotals>,
    /// The size of the newest checkpoint.
    pub checkpoint_bytes: AtomicU64,
    pub lock_busy_nanos: Arc<AtomicU64>,
}

impl Meters {
    pub fn lock_busy(&self) -> Duration {
        Duration::from_nanos(self.lock_busy_nanos.load(Ordering::Relaxed))
    }

    pub fn synced(&self, latency: Duration, bytes: u64) {
        let mut totals = self.journal.lock();
        totals.bytes += bytes;
        totals.latest_sync = latency;
        totals.sync_latency.record(latency);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_on_a_bound_belongs_below_it() {
        let mut latencies = Latencies::default();
        latencies.record(Duration::from_micros(100));
        latencies.record(Duration::from_micros(101));
        latencies.record(Duration::from_secs(11));
        assert_eq!((&latencies.counts[..3], latencies.counts.last()), (&[1, 1, 0][..], Some(&1)));
        assert_eq!((latencies.count(), latencies.sum), (3, Duration::from_micros(11_000_201)));
    }
}
