//! Disk use follows the live bodies.

use leveret_store::SegmentSet;
use roaring::RoaringTreemap;

use crate::harness::{SEGMENT_BYTES, as_bodies, bodies, simulated};

#[test]
fn a_few_old_bodies_do_not_pin_their_segments() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    let mut live = RoaringTreemap::new();
    // As in production, a checkpoint follows every third segment, and sixteen segments are the allowance.
    for start in (0..30_000).step_by(150) {
        for start in (start..start + 150).step_by(50) {
            opened.fill(start..start + 50, 1000);
            opened.store.maintenance.prepare().unwrap();
            assert!(disk.used_bytes() < 2 * 1000 * live.len() + 16 * SEGMENT_BYTES);
        }
        live.extend([start, start + 70, start + 140]);
        opened.checkpoint("state");
        opened.reclaim(SegmentSet::Journal, &live, start + 149);
    }
    assert!(place.files("packed-").len() < 30, "{:?}", place.files(""));
    disk.power_cut();
    place.open().expect_bodies(SegmentSet::Journal, &live, 1000);
}

#[test]
fn small_live_bodies_do_not_pin_large_dead_ones() {
    let (disk, mut place) = simulated(1);
    place.options.spare_segments = 0;
    let mut opened = place.open();
    for start in (0..5000).step_by(50) {
        opened.publish(start..start + 49, 10, "small");
        opened.publish(start + 49..start + 50, 15_000, "large");
    }
    let live = RoaringTreemap::from_iter((0..5000).filter(|key| key % 50 != 49));
    opened.tidy(&live, 4999);
    assert!(disk.used_bytes() < 8 * SEGMENT_BYTES);
    opened.expect_bodies(SegmentSet::Journal, &live, 10);
}

#[test]
fn the_journal_stays_back_to_the_older_checkpoint() {
    let (_, place) = simulated(1);
    let mut opened = place.open();
    opened.fill(0..500, 1000);
    let segments = place.files("journal-");
    opened.checkpoint("first");
    opened.reclaim(SegmentSet::Journal, &RoaringTreemap::new(), 499);
    assert_eq!(place.files("journal-"), segments);
    opened.checkpoint("second");
    drop(opened);

    place.open().reclaim(SegmentSet::Journal, &RoaringTreemap::new(), 499);
    assert_eq!(place.files("journal-"), segments[segments.len() - 1..]);
    assert!(place.files("table-").is_empty());
}

#[test]
fn keys_above_the_last_known_one_are_live() {
    let (_, place) = simulated(1);
    let mut opened = place.open();
    opened.fill(0..500, 1000);
    opened.tidy(&RoaringTreemap::new(), 222);
    opened.expect_bodies(SegmentSet::Journal, 223..500, 1000);
}

#[test]
fn dead_segments_are_reused() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    opened.fill(0..500, 1000);
    opened.tidy(&RoaringTreemap::new(), 499);
    let used = disk.used_bytes();
    assert!(opened.store.journal.wants_spare());
    opened.store.maintenance.prepare().unwrap();
    assert!(!opened.store.journal.wants_spare());
    opened.fill(500..700, 1000);
    assert_eq!(disk.used_bytes(), used);
    disk.power_cut();
    assert_eq!(place.open().records.len(), 20);
}

#[test]
fn spares_are_zeroed_only_while_writes_are_small() {
    let operations = |size: usize| {
        let (disk, place) = simulated(1);
        let mut opened = place.open();
        opened.fill(0..100, size);
        let before = disk.operations();
        opened.store.maintenance.prepare().unwrap();
        disk.operations() - before
    };
    assert!(operations(100) > operations(50_000));
}

#[test]
fn the_spill_is_compacted_too() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    for start in (0..3000).step_by(10) {
        opened.store.spill.write(as_bodies(&bodies(start..start + 10, 1000))).unwrap();
    }
    let live = RoaringTreemap::from_iter((0..3000).step_by(50));
    opened.expect_bodies(SegmentSet::Spill, &live, 1000);
    opened.reclaim(SegmentSet::Spill, &live, 2999);
    assert!(disk.used_bytes() < 5 * SEGMENT_BYTES);
    opened.expect_bodies(SegmentSet::Spill, &live, 1000);
}

#[test]
fn a_reused_file_never_comes_back_under_its_old_name() {
    for seed in 0..30 {
        let (disk, place) = simulated(seed);
        let mut opened = place.open();
        opened.fill(0..200, 1000);
        opened.tidy(&RoaringTreemap::new(), 199);
        disk.stop_after(seed % 6);
        opened.store.maintenance.prepare().unwrap_err();
        disk.power_cut();
        for path in place.files("journal-") {
            let in_header = u64::from_le_bytes(place.contents(&path)[8..16].try_into().unwrap());
            assert!(path.ends_with(format!("journal-{in_header:010}")), "seed {seed}");
        }
    }
}
