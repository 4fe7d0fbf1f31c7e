//! Spreads out the reads and writes that nobody waits for, while the journal is in use.

use std::time::Duration;

/// A quarter of what a basic cloud volume allows.
const MIN_BYTES_PER_SECOND: f64 = 32e6;
/// Background work arises from the journal's writes, so it may take this many times their rate and keep up.
const JOURNAL_MULTIPLE: f64 = 3.0;
/// Each operation counts as at least this, so that small ones do not use up a quota of operations.
const MIN_OPERATION_BYTES: u64 = 128 << 10;
/// The journal's rate is an average over about this long.
const AVERAGING_TIME: Duration = Duration::from_millis(100);
/// A journal that has not written for this long is idle, and nothing gives way to it.
const IDLE_AFTER: Duration = Duration::from_millis(50);

/// It does no I/O, and is told the time.
#[derive(Debug, Default)]
pub struct BackgroundPacer {
    last_journal_write: Option<Duration>,
    journal_bytes_per_second: f64,
    /// When the work that has been allowed so far is paid for.
    paid_at: Duration,
}

impl BackgroundPacer {
    pub fn journal_wrote(&mut self, now: Duration, bytes: u64) {
        let elapsed = now.saturating_sub(self.last_journal_write.replace(now).unwrap_or(now));
        let kept = (-elapsed.div_duration_f64(AVERAGING_TIME)).exp();
        self.journal_bytes_per_second =
            self.journal_bytes_per_second * kept + bytes as f64 / AVERAGING_TIME.as_secs_f64();
    }

    /// How long to wait before an operation on so many bytes.
    pub fn delay(&mut self, now: Duration, bytes: u64) -> Duration {
        if self.last_journal_write.is_none_or(|written| written + IDLE_AFTER <= now) {
            return Duration::ZERO;
        }
        let bytes_per_second = MIN_BYTES_PER_SECOND.max(JOURNAL_MULTIPLE * self.journal_bytes_per_second);
        let start = self.paid_at.max(now);
        self.paid_at =
            start + Duration::from_secs_f64(bytes.max(MIN_OPERATION_BYTES) as f64 / bytes_per_second);
        // A very large body must not keep maintenance from its other work.
        (start - now).min(AVERAGING_TIME)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The megabytes that background work gets in the second second, beside a write to the journal each millisecond.
    fn megabytes_beside(journal_write_bytes: u64, operation_bytes: u64) -> u64 {
        let (mut pacer, mut next, mut bytes) = (BackgroundPacer::default(), Duration::ZERO, 0);
        for now in (0..200_000).map(|step| Duration::from_micros(10 * step)) {
            if now.subsec_micros() % 1000 == 0 {
                pacer.journal_wrote(now, journal_write_bytes);
            }
            if next <= now {
                next = now + pacer.delay(now, operation_bytes);
                bytes += operation_bytes * now.as_secs();
            }
        }
        bytes / 1_000_000
    }

    #[test]
    fn background_work_gets_a_fixed_rate_or_a_multiple_of_the_journals() {
        assert!((31..=32).contains(&megabytes_beside(4096, 256 << 10)));
        assert!((290..=310).contains(&megabytes_beside(100_000, 256 << 10)));
        assert!((1..=2).contains(&megabytes_beside(4096, 8 << 10)));
    }

    #[test]
    fn nothing_waits_for_an_idle_journal() {
        let mut pacer = BackgroundPacer::default();
        pacer.journal_wrote(Duration::ZERO, 4096);
        assert!((0..100).all(|_| pacer.delay(IDLE_AFTER, 1 << 20).is_zero()));
    }
}
