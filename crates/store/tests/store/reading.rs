//! What a read answers, and what it costs.

use leveret_store::{Found, SegmentSet};
use roaring::RoaringTreemap;

use crate::harness::{body, simulated};

#[test]
fn keys_are_answered_in_their_own_order() {
    let (_, place) = simulated(1);
    let mut opened = place.open();
    opened.fill(10..200, 1000);
    opened.fill(300..400, 1000);
    let keys = [399, 10, 5, 11, 11, 250, 300, 199, 12, 400, u64::MAX];
    let expected = keys.map(|key| match key {
        10..200 | 300..400 => (key, Found::Body(body(key, 1000).into())),
        _ => (key, Found::Missing),
    });
    assert_eq!(opened.store.reader.read(SegmentSet::Journal, &keys, usize::MAX).unwrap(), expected);
    assert_eq!(opened.store.reader.read(SegmentSet::Journal, &[], 0).unwrap(), []);
    assert_eq!(opened.read(SegmentSet::Spill, 10), Found::Missing);
}

#[test]
fn a_read_stops_at_its_budget_but_answers_one_key() {
    let (_, place) = simulated(1);
    let mut opened = place.open();
    opened.fill(0..200, 1000);
    let keys: Vec<_> = (0..200).collect();
    for (budget, count) in [(0, 1), (1000, 1), (1001, 2), (150_000, 150)] {
        assert_eq!(opened.store.reader.read(SegmentSet::Journal, &keys, budget).unwrap().len(), count);
    }
}

#[test]
fn neighbours_share_a_read_and_a_sparse_read_skips_what_lies_between() {
    let (disk, mut place) = simulated(1);
    place.options.segment_bytes = 4 << 20;
    let mut opened = place.open();
    opened.publish(0..10_000, 256, "");
    opened.expect_bodies(SegmentSet::Journal, [0], 256);

    let operations = disk.operations();
    opened.expect_bodies(SegmentSet::Journal, 0..3000, 256);
    assert_eq!(disk.operations() - operations, 1);

    let bytes = disk.bytes_read();
    opened.expect_bodies(SegmentSet::Journal, (0..10_000).step_by(1000), 256);
    assert!(disk.bytes_read() - bytes <= 10 * 8192);
}

#[test]
fn a_start_does_no_more_for_a_longer_backlog() {
    let cost = |count: u64| {
        let (disk, place) = simulated(1);
        let mut opened = place.open();
        opened.fill(0..count, 1000);
        opened.tidy(&RoaringTreemap::from_iter(0..count), count);
        drop(opened);
        let operations = disk.operations();
        let mut opened = place.open();
        let cost = disk.operations() - operations;
        opened.expect_bodies(SegmentSet::Journal, 0..count, 1000);
        cost
    };
    assert_eq!(cost(500), cost(5000));
}
