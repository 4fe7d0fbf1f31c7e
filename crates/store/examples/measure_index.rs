//! Measures the index on a real disk, with 10 million keys:
//! `cargo run --release -p leveret-store --example measure_index -- PARENT_DIRECTORY dedup|history ROWS_PER_ADD`.
//! History needs 4 GB there.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs};

use leveret_store::{Index, Options, RealDisk, Row, Store};
use roaring::RoaringTreemap;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const KEYS: u64 = 10_000_000;
const START_MS: u64 = 1_800_000_000_000;

fn hash(number: u64) -> u64 {
    fastrand::Rng::with_seed(number).u64(..)
}

fn main() -> Outcome {
    let [parent, kind, rows_per_add] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("name a directory, dedup or history, and the rows of one add".into());
    };
    let values: &[&[u8]] = if kind == "history" { &[&[1; 80], &[2; 20], &[3; 50]] } else { &[&[], &[]] };
    let rows_per_key = values.len() as u64;
    let versions = |owner| {
        values.iter().zip(1..).map(move |(value, number)| {
            let until = (number == rows_per_key).then_some(START_MS + owner / 100);
            Row { key: hash(owner), scope: 7, owner, until, value }
        })
    };
    let (directory, live) = (tempfile::tempdir_in(parent)?, RoaringTreemap::new());
    let index = open(directory.path())?;
    let (keys_per_add, mut adding, mut merging) = (rows_per_add.parse::<u64>()? / rows_per_key, 0.0, 0.0);
    let mut most_runs = 0;
    for start in (0..KEYS).step_by(keys_per_add as usize) {
        adding += cpu_ns(|| Ok(index.add((start..KEYS.min(start + keys_per_add)).flat_map(versions))?))?;
        most_runs = most_runs.max(fs::read_dir(directory.path())?.count() - 1);
        merging += cpu_ns(|| {
            while index.merge(0, &live, 0, || true)? {}
            Ok(())
        })?;
    }
    let rows = (KEYS * rows_per_key) as f64;
    println!("add: {:.0} ns a row; all merges: {:.0} ns a row added", adding / rows, merging / rows);
    let runs = fs::read_dir(directory.path())?.count() - 1;
    println!("{} MiB in {runs} runs; at most {most_runs} runs", index.bytes() >> 20);

    drop(index);
    let started = Instant::now();
    let index = open(directory.path())?;
    println!("open: {:.0?}", started.elapsed());
    find(&index, "absent", KEYS, 4_000_000)?;
    find(&index, "present", 0, 100_000)?;
    let scanning = cpu_ns(|| Ok(index.scan(7, |_| true)?))?;
    println!("scan: {:.0} ns a key", scanning / KEYS as f64);
    let merging = cpu_ns(|| Ok(_ = index.merge(START_MS + KEYS / 160, &live, 0, || true)?))?;
    println!("merge of all runs: {:.0} ns a key, leaving {} MiB", merging / KEYS as f64, index.bytes() >> 20);
    let status = fs::read_to_string("/proc/self/status")?;
    status.lines().filter(|line| line.starts_with("VmHWM")).for_each(|line| println!("{line}"));
    Ok(())
}

fn open(path: &Path) -> Outcome<Index> {
    Ok(Store::open(Arc::new(RealDisk), path, Options::default(), &mut |_| Ok(()))?.index)
}

fn find(index: &Index, name: &str, first: u64, count: u64) -> Outcome {
    let finding = cpu_ns(|| {
        for start in (first..first + count).step_by(1000) {
            index.find(&(start..start + 1000).map(hash).collect::<Vec<_>>(), |_| {})?;
        }
        Ok(())
    })?;
    println!("find: {:.0} ns for each {name} key", finding / count as f64);
    Ok(())
}

/// The processor time that `work` takes, in this thread and in the kernel.
fn cpu_ns(work: impl FnOnce() -> Outcome) -> Outcome<f64> {
    let read = || -> Outcome<f64> {
        Ok(fs::read_to_string("/proc/thread-self/schedstat")?.split(' ').next().unwrap_or("").parse()?)
    };
    let before = read()?;
    work()?;
    Ok(read()? - before)
}
