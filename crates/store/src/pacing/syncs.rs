//! Finds a disk's quota from the journal's stalls, and spaces its syncs to stay within it.
//!
//! A *period* here is the time from the end of one stall to the end of the next. A quota shows as periods of the
//! same length with the same number of syncs or of bytes, which the stalls of a disk that is merely busy do not have.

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
/// Smaller syncs run into a cloud volume's quota of operations first, and larger ones into that of bytes.
const SMALL_SYNC_BYTES: u64 = 32 << 10;
/// The journal's shares of the rates that were found. The rest is for background work.
const SHARE_OF_SYNCS: f64 = 0.9;
const SHARE_OF_BYTES: f64 = 0.96;
/// These bound what a wrong finding can add to a confirm.
const MIN_SYNCS_PER_SECOND: f64 = 500.0;
const MIN_BYTES_PER_SECOND: f64 = 20e6;
const MAX_DELAY: Duration = Duration::from_millis(100);
/// If stalls outlast so many findings, no quota causes them, and spacing the syncs ends.
const MAX_FINDINGS: u32 = 3;
/// Findings hold for the first of these times, and twice as long whenever the quota is found again.
const HOLD_TIMES: RangeInclusive<Duration> = Duration::from_secs(30)..=Duration::from_secs(960);

/// What the journal allows itself in a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates {
    pub syncs: Option<f64>,
    pub bytes: Option<f64>,
}

impl Rates {
    fn time_for_sync_of(self, bytes: u64) -> Duration {
        let seconds =
            self.syncs.map_or(0.0, f64::recip).max(self.bytes.map_or(0.0, |rate| bytes as f64 / rate));
        Duration::from_secs_f64(seconds).min(MAX_DELAY)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Period {
    began: Duration,
    length: Duration,
    syncs: u64,
    bytes: u64,
}

impl Period {
    fn has_small_syncs(&self) -> bool {
        self.bytes <= self.syncs * SMALL_SYNC_BYTES
    }

    fn is_like(&self, other: &Self) -> bool {
        let work = |period: &Self| if self.has_small_syncs() { period.syncs } else { period.bytes } as f64;
        let ratios = [self.length.div_duration_f64(other.length), work(self) / work(other)];
        ratios.iter().all(|ratio| (ratio - 1.0).abs() <= TOLERANCE)
    }

    /// `rates` with the one that this period shows, unless that is too low to be a quota.
    fn added_to(&self, rates: Rates) -> Option<Rates> {
        let per_second = |count: u64| count as f64 / self.length.as_secs_f64();
        if self.has_small_syncs() {
            let syncs = per_second(self.syncs) * SHARE_OF_SYNCS;
            (syncs >= MIN_SYNCS_PER_SECOND).then_some(Rates { syncs: Some(syncs), ..rates })
        } else {
            let bytes = per_second(self.bytes) * SHARE_OF_BYTES;
            (bytes >= MIN_BYTES_PER_SECOND).then_some(Rates { bytes: Some(bytes), ..rates })
        }
    }
}

/// It does no I/O, and is told the time.
#[derive(Debug, Default)]
pub struct SyncPacer {
    usual_latency: Duration,
    current: Period,
    /// The latest periods that were alike, together, and the last of them.
    alike: Period,
    previous: Period,
    periods_alike: u32,
    rates: Rates,
    findings: u32,
    holds_until: Duration,
    hold_time: Duration,
    next_sync: Duration,
}

impl SyncPacer {
    /// How long to wait before the next sync.
    pub fn delay(&self, now: Duration) -> Duration {
        self.next_sync.saturating_sub(now)
    }

    /// Returns the new rates, if this sync has changed them.
    pub fn synced(&mut self, began: Duration, ended: Duration, bytes: u64) -> Option<Rates> {
        if began >= self.holds_until {
            (self.rates, self.findings) = Default::default();
        }
        // A sleep ends a little late, which the next one makes up for.
        let time = self.rates.time_for_sync_of(bytes);
        self.next_sync = (self.next_sync.max(began.saturating_sub(time / 2)) + time).min(began + MAX_DELAY);
        self.current.syncs += 1;
        self.current.bytes += bytes;
        let latency = ended - began;
        let is_stall = latency >= MIN_STALL.max(self.usual_latency * STALL_MULTIPLE);
        self.usual_latency = (self.usual_latency * 15 + latency.min(MIN_STALL)) / 16;
        if is_stall && self.end_period(ended, latency) { self.find_quota(ended) } else { None }
    }

    /// Returns whether enough periods have been alike.
    fn end_period(&mut self, now: Duration, stall: Duration) -> bool {
        let period = Period { length: now - self.current.began, ..self.current };
        let may_be_of_a_quota =
            PERIOD_LENGTHS.contains(&period.length) && stall >= period.length.mul_f64(MIN_STALLED_SHARE);
        if !(may_be_of_a_quota && period.is_like(&self.previous)) || self.periods_alike == PERIODS_ALIKE {
            (self.alike, self.periods_alike) = Default::default();
        }
        if may_be_of_a_quota {
            self.alike.length += period.length;
            self.alike.syncs += period.syncs;
            self.alike.bytes += period.bytes;
            self.periods_alike += 1;
        }
        (self.previous, self.current) = (period, Period { began: now, ..Period::default() });
        self.periods_alike == PERIODS_ALIKE
    }

    fn find_quota(&mut self, now: Duration) -> Option<Rates> {
        let found = self.alike.added_to(self.rates).filter(|_| self.findings <= MAX_FINDINGS)?;
        if self.findings == 0 {
            self.hold_time = (self.hold_time * 2).clamp(*HOLD_TIMES.start(), *HOLD_TIMES.end());
            self.holds_until = now + self.hold_time;
        }
        self.findings += 1;
        self.rates = if self.findings <= MAX_FINDINGS { found } else { Rates::default() };
        Some(self.rates)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNC: Duration = Duration::from_micros(200);

    /// Has the pacer see runs of so many quick syncs, each followed by a stall of so many milliseconds.
    fn findings(runs: impl IntoIterator<Item = (u32, u64)>, bytes: u64) -> Vec<[Option<u64>; 2]> {
        let (mut pacer, mut now, mut found) = (SyncPacer::default(), Duration::ZERO, Vec::new());
        for (syncs, stall_ms) in runs {
            for latency in (0..syncs).map(|_| SYNC).chain([Duration::from_millis(stall_ms) + SYNC]) {
                found.extend(pacer.synced(now, now + latency, bytes));
                now += latency;
            }
        }
        found.iter().map(|rates| [rates.syncs, rates.bytes].map(|rate| Some(rate? as u64))).collect()
    }

    #[test]
    fn three_like_periods_show_a_quota_of_syncs_or_of_bytes() {
        assert!(findings([(150, 70); 2], 4096).is_empty());
        assert_eq!(findings([(150, 70); 3], 4096), [[Some(1356), None]]);
        assert_eq!(findings([(49, 90); 3], 250_000), [[None, Some(120_000_000)]]);
    }

    #[test]
    fn other_stalls_do_not() {
        assert!(findings([(150, 70), (400, 70), (90, 20), (150, 70), (30, 9)].repeat(9), 4096).is_empty());
        assert!(findings([(1000, 10); 9], 4096).is_empty(), "the stalls are a small share of the time");
        assert!(findings([(20, 90); 9], 4096).is_empty(), "the syncs would be too far apart");
    }

    #[test]
    fn spacing_ends_if_the_stalls_go_on() {
        let found = findings([(150, 70); 60], 4096);
        assert_eq!((found.len(), found[3]), (4, [None, None]));
    }
}
