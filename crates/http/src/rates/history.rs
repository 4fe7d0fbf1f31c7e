//! The series of every object, within one budget of memory.

use std::any::TypeId;
use std::collections::HashMap;

use leveret_model::Time;

use super::series::{Retention, Series};
use super::{INTERVAL_SECONDS, Measure, Subject};

const BUDGET_BYTES: usize = 16 << 20;
const OF_OBJECTS: Retention = &[(605, 5), (3660, 60)];
const OF_TOTALS: Retention = &[(605, 5), (3660, 60), (29_400, 600), (86_400, 1800)];

#[derive(Default)]
pub(crate) struct History {
    series: HashMap<(Subject, TypeId), Entry>,
    /// When the first and the two newest rounds of sampling were.
    pub first: Time,
    pub previous: Time,
    pub latest: Time,
}

#[derive(Default)]
struct Entry {
    series: Series,
    seen: Time,
}

impl History {
    pub fn record<M: Measure>(&mut self, now: Time, subject: Subject, measure: M) {
        let key = (subject, TypeId::of::<M>());
        if measure != M::default() || self.series.contains_key(&key) {
            let entry = self.series.entry(key).or_default();
            entry.series.record(now, &measure.values());
            entry.seen = now;
        }
    }

    pub fn series<M: Measure>(&self, subject: Subject) -> Option<&Series> {
        self.series.get(&(subject, TypeId::of::<M>())).map(|entry| &entry.series)
    }

    /// As it was so many seconds before the newest round, or as far back as is known.
    pub fn ago<M: Measure>(&self, subject: Subject, seconds: u64) -> M {
        let series = self.series::<M>(subject);
        let earliest = self.first.max(series.map(|series| series.known_since).unwrap_or_default());
        let (time, mut indexes) = (Time(self.latest.0.saturating_sub(seconds * 1000)).max(earliest), 0..);
        M::from_values(|| series.zip(indexes.next()).map_or(0, |(series, index)| series.at(time, index)))
    }

    /// For each second, over the newest interval.
    pub fn rate<M: Measure>(&self, subject: Subject, count: impl Fn(M) -> u64) -> f64 {
        let [new, old] = [0, INTERVAL_SECONDS.into()].map(|seconds| count(self.ago(subject, seconds)));
        new.saturating_sub(old) as f64 / f64::from(INTERVAL_SECONDS)
    }

    /// Ends a round that recorded every object: what it did not see is gone.
    pub fn forget_unseen(&mut self, now: Time) {
        self.series.retain(|_, entry| entry.seen == now);
        self.series.shrink_to(2 * self.series.len());
    }

    pub fn is_over_budget(&self) -> bool {
        self.series.values().map(|entry| entry.series.bytes()).sum::<usize>() > BUDGET_BYTES
    }

    /// Past the budget, the objects with the longest histories lose their oldest points.
    pub fn thin(&mut self, now: Time) {
        let share = if self.is_over_budget() { BUDGET_BYTES / self.series.len() } else { usize::MAX };
        for ((subject, _), entry) in &mut self.series {
            match subject {
                Subject::Broker => entry.series.thin(now, OF_TOTALS, usize::MAX),
                Subject::Vhost(_) => entry.series.thin(now, OF_TOTALS, share),
                _ => entry.series.thin(now, OF_OBJECTS, share),
            }
        }
    }

    pub fn end_round(&mut self, now: Time) {
        if self.first == Time::default() {
            (self.first, self.latest) = (now, now);
        }
        self.previous = std::mem::replace(&mut self.latest, now);
    }
}
