//! Which rows are no longer needed, and a sample of each run to tell how many of its bytes those are.

use roaring::RoaringTreemap;

/// A sample is thinned to half when it gets so large.
const MAX_SAMPLE: usize = 256;

/// The fields of a row that decide how long it is kept.
#[derive(Clone, Copy)]
pub struct Retention {
    pub owner: u64,
    pub until: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Garbage<'a> {
    pub now_ms: u64,
    pub live: &'a RoaringTreemap,
    /// Later owners are live without being in the set. `None` keeps all open rows.
    pub last_owner: Option<u64>,
}

impl Garbage<'_> {
    #[inline]
    pub fn includes(&self, Retention { owner, until }: Retention) -> bool {
        match until {
            Some(until) => until <= self.now_ms,
            None => Some(owner) <= self.last_owner && !self.live.contains(owner),
        }
    }

    /// How many of the `bytes` that `sample` stands for are still needed.
    pub fn kept_bytes(&self, sample: &[Retention], bytes: u64) -> u64 {
        let kept = sample.iter().filter(|retention| !self.includes(**retention)).count();
        bytes * kept as u64 / sample.len().max(1) as u64
    }
}

/// Picks the rows at evenly spread bytes of a run whose size is not yet known.
pub struct Sampler {
    pub sample: Vec<Retention>,
    stride_bytes: u64,
    next_byte: u64,
    random: fastrand::Rng,
}

impl Sampler {
    pub fn new() -> Self {
        Self { sample: Vec::new(), stride_bytes: 8, next_byte: 0, random: fastrand::Rng::with_seed(0) }
    }

    /// `end` counts the bytes of all rows so far, with this one.
    #[inline]
    pub fn offer(&mut self, retention: Retention, end: u64) {
        while self.next_byte < end {
            self.sample.push(retention);
            if self.sample.len() == MAX_SAMPLE {
                self.sample = self.sample.iter().copied().step_by(2).collect();
                self.stride_bytes *= 2;
            }
            // A fixed stride could hit the same version of every row.
            self.next_byte += self.stride_bytes / 2 + self.random.u64(..=self.stride_bytes);
        }
    }
}
