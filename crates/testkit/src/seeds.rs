//! Tests that run once for each of a range of seeds.

use std::ops::Range;

/// Names its seed if the test fails.
struct SeedReporter(u64);

impl Drop for SeedReporter {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("To repeat this failure, set LEVERET_SEEDS={}..{}", self.0, self.0 + 1);
        }
    }
}

/// `LEVERET_SEEDS=FIRST..END` replaces the usual seeds, for a longer search or to repeat a failure.
pub fn for_each_seed(usual: Range<u64>, mut test: impl FnMut(u64)) {
    let seeds = std::env::var("LEVERET_SEEDS").map_or(usual, |seeds| {
        let (first, end) = seeds.split_once("..").expect("LEVERET_SEEDS is like 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    });
    for seed in seeds {
        let _reporter = SeedReporter(seed);
        test(seed);
    }
}
