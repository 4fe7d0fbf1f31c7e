//! The index: the versions of its rows, its space, and what it does about damage.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use leveret_store::{Disk, Error, Index, Row};
use roaring::RoaringTreemap;

use crate::harness::{JournalPosition, simulated};

const SCOPE: u64 = 7;

pub fn hash(number: u64) -> u64 {
    fastrand::Rng::with_seed(number).u64(..)
}

fn row(owner: u64, until: Option<u64>, value: &[u8]) -> Row<'_> {
    Row { key: hash(owner), scope: SCOPE, owner, until, value }
}

fn add(index: &Index, owners: Range<u64>, until: Option<u64>) {
    index.add(owners.map(|owner| row(owner, until, b""))).unwrap();
}

fn count(index: &Index, owners: Range<u64>) -> Result<usize, Error> {
    let mut count = 0;
    index.find(&owners.map(hash).collect::<Vec<_>>(), |_| count += 1)?;
    Ok(count)
}

fn versions(index: &Index, owner: u64) -> Vec<(Option<u64>, Vec<u8>)> {
    let mut rows = Vec::new();
    index.find(&[hash(owner)], |row| rows.push((row.until, row.value.to_vec()))).unwrap();
    rows.sort();
    rows
}

/// Merges until there is nothing to do, with all owners up to `last_dead` dead. Returns the number of merges.
fn settle(index: &Index, now_ms: u64, last_dead: u64) -> usize {
    let merge = || index.merge(now_ms, &RoaringTreemap::new(), last_dead, || true).unwrap();
    (0..100).position(|_| !merge()).expect("merging never ends")
}

fn open(place: &JournalPosition) -> Index {
    place.open().store.index
}

#[test]
fn open_rows_take_the_latest_until_and_repeats_collapse() {
    let index = open(&simulated(1).1);
    let rows = [row(1, Some(9), b"b"), row(1, None, b"a"), row(1, Some(5), b"c"), row(1, None, b"b")];
    index.add(rows.into_iter().chain(rows)).unwrap();
    assert_eq!(versions(&index, 1), [(Some(5), b"c".into()), (Some(9), b"a".into()), (Some(9), b"b".into())]);
}

#[test]
fn no_rows_make_no_file() {
    let (_, place) = simulated(1);
    add(&open(&place), 0..0, None);
    assert!(place.files("index").is_empty());
}

#[test]
fn a_merge_of_some_runs_keeps_the_open_rows_of_dead_owners() {
    let (_, place) = simulated(1);
    let index = open(&place);
    (1..5).for_each(|owner| add(&index, owner..owner + 1, None));
    add(&index, 1..20_000, Some(100));
    add(&index, 20_000..20_001, Some(100));
    assert_eq!(settle(&index, 0, 9), 1);
    assert_eq!(versions(&index, 1), [(None, vec![]), (Some(100), vec![])]);
}

#[test]
fn a_large_run_finds_all_its_keys_and_reads_little_for_others() {
    let (disk, place) = simulated(1);
    add(&open(&place), 0..140_000, None);
    let index = open(&place);
    assert_eq!(count(&index, 0..140_000).unwrap(), 140_000);
    let before = disk.operations();
    assert_eq!(count(&index, 140_000..160_000).unwrap(), 0);
    index.scan(SCOPE + 1, |_| false).unwrap();
    assert!(disk.operations() - before < 50);
    let mut keys = Vec::new();
    let visit = |row: Row| {
        keys.push(row.key);
        keys.len() < 100_000
    };
    index.scan(SCOPE, visit).unwrap();
    assert!(keys.len() == 100_000 && keys.is_sorted());
}

#[test]
fn expiry_gives_space_back_down_to_no_file() {
    let (disk, place) = simulated(1);
    let index = open(&place);
    let empty = disk.used_bytes();
    add(&index, 1..2001, None);
    add(&index, 2001..4001, Some(200));
    add(&index, 4001..12_001, Some(100));
    let (full, before) = (index.bytes(), disk.operations());
    assert_eq!((settle(&index, 99, 0), disk.operations()), (0, before));

    assert_eq!(settle(&index, 100, 0), 1);
    assert!(index.bytes() < full / 2);
    assert_eq!(count(&index, 1..12_001).unwrap(), 4000);

    assert_eq!(settle(&index, 200, 2000), 1);
    assert_eq!((index.bytes(), disk.used_bytes()), (0, empty));
    add(&index, 1..2, None);
    disk.power_cut();
    assert_eq!(count(&open(&place), 1..12_001).unwrap(), 1);
}

#[test]
fn a_full_disk_fails_an_add_cleanly_and_puts_off_merges() {
    let (disk, place) = simulated(1);
    let index = open(&place);
    (0..5).for_each(|run| add(&index, run * 1000..(run + 1) * 1000, Some(100)));
    let used = disk.used_bytes();
    disk.set_capacity(used + 8192);
    assert!(index.add((5000..9000).map(|owner| row(owner, None, b""))).unwrap_err().is_disk_full());
    assert_eq!((settle(&index, 0, 0), disk.used_bytes()), (0, used));
    disk.set_capacity(u64::MAX);
    add(&index, 5000..6000, None);
    assert_eq!((settle(&index, 0, 0), count(&index, 0..9000).unwrap()), (1, 6000));
}

#[test]
fn expired_rows_leave_a_disk_that_is_quite_full() {
    let (disk, place) = simulated(1);
    let mut store = place.open().store;
    store.maintenance.prepare().unwrap();
    add(&store.index, 0..1000, Some(100));
    disk.set_capacity(disk.used_bytes());
    assert_eq!((settle(&store.index, 100, 0), store.index.bytes()), (1, 0));
}

#[test]
fn an_abandoned_merge_leaves_no_trace() {
    let (_, place) = simulated(1);
    let index = open(&place);
    (0..5).for_each(|run| add(&index, run * 1000..(run + 1) * 1000, None));
    let (before, polls) = (place.snapshot(), Cell::new(0));
    assert!(!index.merge(0, &RoaringTreemap::new(), 0, || polls.replace(polls.get() + 1) < 3).unwrap());
    assert!(place.snapshot() == before);
}

#[test]
fn a_scan_goes_on_over_runs_that_a_merge_deletes() {
    let index = open(&simulated(1).1);
    add(&index, 0..2000, Some(100));
    let mut seen = 0;
    let visit = |_: Row| {
        seen += 1;
        settle(&index, 100, 0);
        true
    };
    index.scan(SCOPE, visit).unwrap();
    assert_eq!((seen, index.bytes()), (2000, 0));
}

#[test]
fn rows_that_are_added_during_a_merge_are_kept() {
    for until in [100, 200] {
        let (disk, place) = simulated(1);
        let index = open(&place);
        (0..5).for_each(|run| add(&index, run * 1000..(run + 1) * 1000, Some(until)));
        let next = Cell::new(5000);
        let go_on = || {
            add(&index, next.get()..next.get() + 1, None);
            next.set(next.get() + 1);
            true
        };
        assert!(index.merge(100, &RoaringTreemap::new(), 0, go_on).unwrap());
        disk.power_cut();
        assert_eq!(count(&open(&place), 5000..6000).unwrap() as u64, next.get() - 5000);
    }
}

#[test]
fn threads_add_find_and_merge_at_once() {
    let (index, added) = (open(&simulated(1).1), AtomicU64::new(0));
    std::thread::scope(|scope| {
        let adder = scope.spawn(|| {
            for end in (20..=2000).step_by(20) {
                add(&index, end - 20..end, Some(100));
                added.store(end, Ordering::SeqCst);
                settle(&index, 0, 0);
            }
        });
        while !adder.is_finished() {
            let end = added.load(Ordering::SeqCst);
            assert_eq!(count(&index, 0..end).unwrap() as u64, end);
            settle(&index, 0, 0);
        }
    });
}

#[test]
fn damage_anywhere_is_an_error_that_names_the_file() {
    for seed in 0..200 {
        let (disk, place) = simulated(seed);
        add(&open(&place), 0..400, Some(100));
        let (path, mut random) = (place.files("index").remove(0), fastrand::Rng::with_seed(seed));
        let damage = |bytes: &mut Vec<u8>| match (seed % 4, random.usize(..bytes.len()), bytes.len()) {
            (0, at, _) => bytes.truncate(at * (seed as usize % 3) / 2),
            (1, at, size) => bytes[size - 1 - at % 12] ^= 1 << (at % 8),
            (_, at, _) => bytes[at] ^= 1 << (at % 8),
        };
        disk.alter(&path, damage).unwrap();
        let errors = match place.try_open().map(|opened| opened.store.index) {
            Err(error) => vec![error],
            Ok(index) => vec![
                count(&index, 0..400).unwrap_err(),
                index.scan(SCOPE, |_| true).unwrap_err(),
                index.merge(100, &RoaringTreemap::new(), 0, || true).unwrap_err(),
            ],
        };
        assert!(
            errors.iter().all(|error| matches!(error, Error::Damaged { path: named, .. } if *named == path))
        );
        assert!(place.files("partial").is_empty());
    }
}

#[test]
fn a_missing_run_refuses_the_start_untouched() {
    for missing in 0..3 {
        let (disk, place) = simulated(1);
        (0..3).for_each(|owner| add(&open(&place), owner..owner + 1, None));
        disk.remove(&place.files("index")[missing]).unwrap();
        let before = place.snapshot();
        let text = place.refusal().to_string();
        assert!(text.contains(&format!("index-…-{0}-{0}: the file is missing", missing + 1)), "{text}");
        assert!(place.snapshot() == before);
    }
}
