//! Latency, from when a message was due to be sent.
//!
//! Timing from the actual send would count a stall once, against the message that met it. Timing
//! from the schedule counts it against every message that it delayed.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::report::Report;

const NANOSECONDS_PER_SECOND: u128 = 1_000_000_000;

/// When each message of a producer is due, counted from the start of the run.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub rate: u64,
}

impl Schedule {
    #[inline]
    pub fn due(self, number: u64) -> Duration {
        Duration::from_nanos((u128::from(number) * NANOSECONDS_PER_SECOND).div_ceil(self.rate.into()) as u64)
    }

    pub fn count_due_by(self, time: Duration) -> u64 {
        (time.as_nanos() * u128::from(self.rate) / NANOSECONDS_PER_SECOND) as u64 + 1
    }
}

/// Times, from a nanosecond to a day.
pub struct Percentiles(Histogram<u64>);

impl Percentiles {
    pub fn new() -> Self {
        const DAY_NANOSECONDS: u64 = 86_400 * 1_000_000_000;
        Self(Histogram::new_with_max(DAY_NANOSECONDS, 3).expect("the bounds are valid"))
    }

    #[inline]
    pub fn record(&mut self, time: Duration) {
        self.0.saturating_record(time.as_nanos() as u64);
    }

    /// `span` names the two ends of the time.
    pub fn add_to(&self, mut report: Report, key: &str, span: &str) -> Report {
        for (name, quantile) in [("p50", 0.5), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)] {
            let nanoseconds = (!self.0.is_empty()).then(|| self.0.value_at_quantile(quantile));
            let label = format!("µs from {span}, {}", name.replace("p999", "p99.9"));
            report =
                report.with(&format!("{key}_{name}_us"), &label, nanoseconds.map(|time| time as f64 / 1e3));
        }
        report
    }
}

pub struct Latency {
    /// Without one, nothing is recorded.
    schedule: Option<Schedule>,
    warmup: Duration,
    times: Percentiles,
}

impl Latency {
    pub fn new(schedule: Option<Schedule>, warmup: Duration) -> Self {
        Self { schedule, warmup, times: Percentiles::new() }
    }

    #[inline]
    pub fn record(&mut self, number: u64, now: Duration) {
        if let Some(due) =
            self.schedule.map(|schedule| schedule.due(number)).filter(|&due| due >= self.warmup)
        {
            self.times.record(now.saturating_sub(due));
        }
    }

    pub fn add_to(&self, report: Report, key: &str, until: &str) -> Report {
        self.times.add_to(report, key, &format!("due to {until}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_counts_against_every_message_that_it_delays() {
        let schedule = Schedule { rate: 1000 };
        let mut latency = Latency::new(Some(schedule), Duration::from_secs(1));
        // Nothing moves for the first 1.1 seconds, of which one is warm-up.
        for number in 0..2000 {
            latency.record(number, schedule.due(number).max(Duration::from_millis(1100)));
        }
        let milliseconds = |quantile| latency.times.0.value_at_quantile(quantile) / 1_000_000;
        assert_eq!([0.5, 0.95, 1.0].map(milliseconds), [0, 50, 100]);
    }

    #[test]
    fn a_message_counts_as_due_from_its_due_time_on() {
        let schedule = Schedule { rate: 3 };
        for number in 1..10 {
            assert_eq!(schedule.count_due_by(schedule.due(number)), number + 1);
            assert_eq!(schedule.count_due_by(schedule.due(number) - Duration::from_nanos(1)), number);
        }
    }
}
