//! The past of a few numbers that are sampled together. Only changes are kept, so idleness is free.

use leveret_model::Time;

/// Up to which age there is a point how often, both in seconds.
pub(crate) type Retention = &'static [(u64, u64)];

#[derive(Debug, Default)]
pub(crate) struct Series {
    /// Oldest first; each point is a time and then the values.
    points: Vec<u64>,
    stride: usize,
    /// What came before has been given up to save memory.
    pub known_since: Time,
}

impl Series {
    pub fn bytes(&self) -> usize {
        self.points.capacity() * size_of::<u64>()
    }

    pub fn record(&mut self, now: Time, values: &[u64]) {
        if !self.points.ends_with(values) {
            self.stride = 1 + values.len();
            self.points.reserve_exact(self.stride);
            self.points.push(now.0);
            self.points.extend(values);
        }
    }

    /// Whatever was not yet there at that time had counted nothing.
    pub fn at(&self, time: Time, index: usize) -> u64 {
        let mut newest_first = self.points.rchunks(self.stride.max(1));
        newest_first.find(|point| point[0] <= time.0).map_or(0, |point| point[1 + index])
    }

    /// Keeps the last point of each interval. One point stays of all that is older than the retention,
    /// as it says where the rest began.
    pub fn thin(&mut self, now: Time, retention: Retention, most_bytes: usize) {
        let stride = self.stride.max(1);
        let interval = |time: u64| {
            let age = now.0.saturating_sub(time) / 1000;
            let tier = retention.iter().find(|&&(oldest, _)| age <= oldest);
            tier.map(|&(_, every)| (every, time.div_ceil(every * 1000)))
        };
        let points: Vec<_> = self.points.chunks(stride).collect();
        let runs = points.chunk_by(|a, b| interval(a[0]) == interval(b[0]));
        let kept: Vec<_> = runs.filter_map(|run| run.last().copied()).collect();
        // Two points make a rate.
        let room = (most_bytes / (stride * size_of::<u64>())).max(2);
        let cut = kept.len().saturating_sub(room);
        if cut > 0 {
            self.known_since = Time(kept[cut][0]);
        }
        self.points = kept[cut..].concat();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RETENTION: Retention = &[(60, 5), (600, 60)];

    fn seconds(seconds: u64) -> Time {
        Time(seconds * 1000)
    }

    fn busy_for_an_hour(most_bytes: usize) -> Series {
        let mut series = Series::default();
        for now in (5..=3600).step_by(5) {
            series.record(seconds(now), &[now, 7]);
            series.thin(seconds(now), RETENTION, most_bytes);
        }
        series
    }

    #[test]
    fn what_does_not_change_is_one_point_however_old() {
        let mut series = Series::default();
        (1..1000).for_each(|tick| series.record(seconds(5 * tick), &[3, 4]));
        series.thin(seconds(5000), RETENTION, usize::MAX);
        assert_eq!((series.bytes(), series.at(seconds(5000), 1), series.at(seconds(0), 1)), (24, 4, 0));
    }

    #[test]
    fn the_recent_past_is_fine_and_the_distant_past_coarse() {
        let series = busy_for_an_hour(usize::MAX);
        assert_eq!([3595, 3300, 3330].map(|time| series.at(seconds(time), 0)), [3595, 3300, 3300]);
        assert!(series.bytes() <= 25 * 24);
    }

    #[test]
    fn a_tight_budget_still_gives_a_rate() {
        let series = busy_for_an_hour(0);
        assert_eq!((series.bytes(), series.at(seconds(3595), 0)), (48, 3595));
        assert_eq!(series.known_since, seconds(3595));
    }
}
