//! Which neighbouring runs are worth merging for their sizes alone.

use std::ops::Range;

/// A merge should give a run so many times the size of its largest input. A row is then rewritten once for
/// each such growth of the index.
const GROWTH: f64 = 4.0;
/// With more runs than this, the best merge is done even if it gains less.
const MAX_RUNS: usize = 16;
const MAX_INPUTS: usize = 32;
/// Smaller runs count as this large: they cost as much to search, and next to nothing to rewrite.
const MIN_BYTES: u64 = 16 << 10;

pub fn choose(sizes: &[u64]) -> Option<Range<usize>> {
    let mut best = (0.0, 0..0);
    for start in 0..sizes.len() {
        let (mut sum, mut largest) = (0, 0);
        for (last, size) in sizes.iter().enumerate().skip(start).take(MAX_INPUTS) {
            let size = MIN_BYTES.max(*size);
            (sum, largest) = (sum + size, largest.max(size));
            let growth = sum as f64 / largest as f64;
            if growth > best.0 {
                best = (growth, start..last + 1);
            }
        }
    }
    (best.0 >= GROWTH || sizes.len() > MAX_RUNS).then_some(best.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_stay_few_and_rows_are_seldom_rewritten() {
        let patterns: [fn(u64) -> u64; 4] = [
            |_| 1 << 20,
            |add| 1 << (10 + add * 7919 % 15),
            |add| MIN_BYTES << (2 * add.trailing_zeros()),
            |add| (2001 - add) << 10,
        ];
        for pattern in patterns {
            let (mut sizes, mut rewritten) = (Vec::new(), 0);
            for add in 1..=2000 {
                sizes.push(pattern(add));
                while let Some(inputs) = choose(&sizes) {
                    let merged = sizes.drain(inputs.clone()).sum();
                    sizes.insert(inputs.start, merged);
                    rewritten += merged;
                }
                assert!(sizes.len() <= MAX_RUNS);
            }
            assert!(rewritten <= 6 * sizes.iter().sum::<u64>());
        }
    }
}
