//! Finds a quota of operations from the journal's stalls, and spaces its syncs to stay within it.
//!
//! A *period* here is the time from the end of one stall to the end of the next. A quota shows as periods of the
//! same length with the same number of syncs, which the stalls of a disk that is merely busy do not have.

use std::ops::RangeInclusive;
use std::time::Duration;

/// A stall is a sync that takes this long, and so many times as long as usual.
const MIN_STALL: Duration = Duration::from_millis(5);
const STALL_MULTIPLE: u32 = 8;
/// So many periods in a row must be alike, and this close to each other.
const PERIODS_ALIKE: u32 = 3;
const TOLERANCE: f64 = 0.2;
const PERIOD_LENGTHS: RangeInclusive<Duration> = Duration::from_millis(15)..=Duration::from_secs(2);
/// A quota that stalls a smaller share of the time costs less than spacing the syncs would.
const MIN_STALLED_SHARE: f64 = 0.1;
/// Larger syncs run into a quota of bytes first, against which fewer syncs do not help.
const MAX_BYTES_PER_SYNC: u64 = 32 << 10;
/// Syncs get this share of the rate that was found. The rest is for background work.
const SHARE_OF_QUOTA: f64 = 0.9;
/// This bounds what a wrong finding can add to a confirm.
const MAX_INTERVAL: Duration = Duration::from_millis(2);
/// A finding holds for the first of these, and twice as long each time that it is made again.
const HOLD_TIMES: RangeInclusive<Duration> = Duration::from_secs(30)..=Duration::from_secs(960);

#[derive(Clone, Copy, Debug, Default)]
struct Period {
    began: Duration,
    length: Duration,
    syncs: u32,
    bytes: u64,
}

impl Period {
    fn may_be_of_a_quota(&self, stall: Duration) -> bool {
        PERIOD_LENGTHS.contains(&self.length)
            && stall >= self.length.mul_f64(MIN_STALLED_SHARE)
            && self.bytes <= u64::from(self.syncs) * MAX_BYTES_PER_SYNC
    }

    fn is_like(&self, other: &Self) -> bool {
        let ratios =
            [self.length.div_duration_f64(other.length), f64::from(self.syncs) / f64::from(other.syncs)];
        ratios.iter().all(|ratio| (ratio - 1.0).abs() <= TOLERANCE)
    }
}

/// It does no I/O, and is told the time.
#[derive(Debug, Default)]
pub struct SyncPacer {
    usual_latency: Duration,
    current: Period,
    previous: Period,
    periods_alike: u32,
    /// The least time from the start of one sync to that of the next, until `holds_until`.
    interval: Duration,
    holds_until: Duration,
    hold_time: Duration,
    next_sync: Duration,
}

impl SyncPacer {
    /// How long to wait before the next sync.
    pub fn delay(&self, now: Duration) -> Duration {
        self.next_sync.saturating_sub(now)
    }

    /// Returns the new interval between syncs, if this one has shown a quota.
    pub fn synced(&mut self, began: Duration, ended: Duration, bytes: u64) -> Option<Duration> {
        if began < self.holds_until {
            // A sleep ends a little late, which the next one makes up for.
            self.next_sync = self.next_sync.max(began.saturating_sub(self.interval / 2)) + self.interval;
        }
        self.current.syncs = self.current.syncs.saturating_add(1);
        self.current.bytes += bytes;
        let latency = ended - began;
        let is_stall = latency >= MIN_STALL.max(self.usual_latency * STALL_MULTIPLE);
        self.usual_latency = (self.usual_latency * 15 + latency.min(MIN_STALL)) / 16;
        if is_stall { self.end_period(ended, latency) } else { None }
    }

    fn end_period(&mut self, now: Duration, stall: Duration) -> Option<Duration> {
        let period = Period { length: now - self.current.began, ..self.current };
        self.periods_alike = match period.may_be_of_a_quota(stall) {
            true if period.is_like(&self.previous) => self.periods_alike + 1,
            may_be => may_be.into(),
        };
        (self.previous, self.current) = (period, Period { began: now, ..Period::default() });
        let interval = period.length.div_f64(f64::from(period.syncs) * SHARE_OF_QUOTA);
        if self.periods_alike < PERIODS_ALIKE || interval > MAX_INTERVAL {
            return None;
        }
        self.hold_time = (self.hold_time * 2).clamp(*HOLD_TIMES.start(), *HOLD_TIMES.end());
        (self.interval, self.holds_until, self.periods_alike) = (interval, now + self.hold_time, 0);
        Some(interval)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNC: Duration = Duration::from_micros(200);

    /// Has the pacer see runs of so many quick syncs, each followed by a stall of so many milliseconds.
    fn findings(runs: impl IntoIterator<Item = (u32, u64)>, bytes: u64) -> Vec<Duration> {
        let (mut pacer, mut now, mut found) = (SyncPacer::default(), Duration::ZERO, Vec::new());
        for (syncs, stall_ms) in runs {
            for latency in (0..syncs).map(|_| SYNC).chain([Duration::from_millis(stall_ms)]) {
                found.extend(pacer.synced(now, now + latency, bytes));
                now += latency;
            }
        }
        found
    }

    #[test]
    fn three_like_periods_show_a_quota() {
        assert_eq!(findings([(150, 70); 2], 4096), []);
        let [interval] = findings([(150, 70); 3], 4096)[..] else { panic!("no single finding") };
        assert_eq!(interval.as_micros(), 735);
    }

    #[test]
    fn other_stalls_do_not() {
        assert_eq!(findings([(150, 70), (400, 70), (90, 20), (150, 70), (30, 9)].repeat(9), 4096), []);
        assert_eq!(findings([(1000, 10); 9], 4096), [], "the stalls are a small share of the time");
        assert_eq!(findings([(150, 70); 9], 100 << 10), [], "the quota is of bytes");
        assert_eq!(findings([(20, 90); 9], 4096), [], "the syncs would be too far apart");
    }
}
