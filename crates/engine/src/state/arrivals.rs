//! Roughly when each message arrived, so that a queue can tell its oldest's age without reading it.

use leveret_model::{MessageId, Time};

use crate::journal::record::Change;

const MAX_SAMPLES: usize = 4096;
/// Thinning leaves no gap that is longer than its age divided by this. A year of samples then takes under 2,000.
const PRECISION: u64 = 64;

/// Pairs of a sequence number and the time from which it and those after it arrived. The numbers rise. The times
/// are a second apart at first.
#[derive(Debug, Default)]
pub(crate) struct Arrivals(Vec<(u64, Time)>);

impl Arrivals {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// It replaces a sample that no message has followed.
    pub fn sample(&mut self, next_sequence: u64, now: Time) {
        self.0.truncate(self.0.partition_point(|&(sequence, _)| sequence < next_sequence));
        if self.0.len() == MAX_SAMPLES {
            self.thin(now);
        }
        self.0.push((next_sequence, now));
    }

    fn thin(&mut self, now: Time) {
        let mut kept: Vec<(u64, Time)> = Vec::with_capacity(MAX_SAMPLES);
        for &(sequence, time) in &self.0 {
            if let [.., (_, before), _] = kept[..]
                && time.0.abs_diff(before.0) < now.0.abs_diff(time.0) / PRECISION
            {
                kept.pop();
            }
            kept.push((sequence, time));
        }
        // A clock that jumps about may leave too little to thin.
        kept.drain(..kept.len().saturating_sub(MAX_SAMPLES * 3 / 4));
        self.0 = kept;
    }

    /// A message from before all samples gets the time of the first.
    pub fn time_of(&self, id: MessageId) -> Option<Time> {
        let later = self.0.partition_point(|&(sequence, _)| sequence <= id.sequence());
        self.0.get(later.saturating_sub(1)).map(|&(_, time)| time)
    }

    pub fn as_changes(&self) -> impl Iterator<Item = Change> {
        self.0.iter().map(|&(sequence, time)| Change::ArrivalSampled(sequence, time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_each_age_within_two_percent_also_across_a_pause() {
        const COUNT: u64 = 200_000;
        let time_of =
            |sequence: u64| sequence * 1000 + if sequence > COUNT / 2 { 30 * 86_400_000 } else { 0 };
        let mut arrivals = Arrivals::default();
        (1..=COUNT).for_each(|sequence| arrivals.sample(sequence, Time(time_of(sequence))));
        assert!(arrivals.0.len() <= MAX_SAMPLES);
        for sequence in 1..=COUNT {
            let error = time_of(sequence) - arrivals.time_of(MessageId::new(sequence, true)).unwrap().0;
            assert!(error <= (time_of(COUNT) - time_of(sequence)) / 50, "{error} ms for {sequence}");
        }
    }

    #[test]
    fn a_clock_that_jumps_about_cannot_make_it_grow() {
        let mut arrivals = Arrivals::default();
        (0..10_000).for_each(|sequence| arrivals.sample(sequence, Time(sequence % 3 * (u64::MAX / 2))));
        assert!(arrivals.0.len() <= MAX_SAMPLES);
    }
}
