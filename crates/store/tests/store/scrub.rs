//! Finding damage in old segments, and healing it with bodies from elsewhere.

use std::collections::BTreeMap;

use leveret_store::{Disk, Scrubbed, SegmentSet};
use roaring::RoaringTreemap;

use crate::harness::{Opened, body, simulated};

const SIZE: usize = 1000;
const LAST_KEY: u64 = 400;

/// Reads until a pass ends, or finds something.
fn scrub(opened: &mut Opened) -> Scrubbed {
    std::iter::repeat_with(|| opened.store.maintenance.scrub())
        .find(|it| !matches!(it, Scrubbed::Sound(_)))
        .unwrap()
}

fn heal(opened: &mut Opened, keys: &[u64]) -> bool {
    let bodies: BTreeMap<_, _> = keys.iter().map(|&key| (key, body(key, SIZE).into())).collect();
    opened.store.maintenance.heal(&bodies).unwrap()
}

fn all() -> RoaringTreemap {
    (1..=LAST_KEY).collect()
}

#[test]
fn only_the_live_bodies_that_are_damaged_are_asked_for() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    opened.fill(1..LAST_KEY + 1, SIZE);
    opened.tidy(&all(), LAST_KEY);
    assert_eq!(scrub(&mut opened), Scrubbed::Finished);

    for key in [12, 13, 30] {
        let (path, offset) = place.locate("journal", &body(key, 16));
        disk.alter(&path, |bytes| bytes[offset + 100] ^= 1).unwrap();
    }
    let live = all() - RoaringTreemap::from([13]);
    for (offered, is_healed) in [(&[12][..], false), (&[12, 30], true)] {
        assert!(matches!(scrub(&mut opened), Scrubbed::Damaged(_)));
        assert_eq!(opened.store.maintenance.lost_keys(&live, LAST_KEY), Some(vec![12, 30]));
        assert_eq!(heal(&mut opened, offered), is_healed);
        assert_eq!(scrub(&mut opened), Scrubbed::Finished);
    }
    assert_eq!(scrub(&mut opened), Scrubbed::Finished);
    drop(opened);
    disk.power_cut();
    place.open().expect_bodies(SegmentSet::Journal, &live, SIZE);
}

#[test]
fn a_segment_that_is_gone_is_made_again() {
    let (disk, place) = simulated(2);
    let mut opened = place.open();
    opened.fill(1..LAST_KEY + 1, SIZE);
    opened.tidy(&all(), LAST_KEY);
    drop(opened);
    let mut opened = place.open();
    disk.remove(&place.locate("journal", &body(1, 16)).0).unwrap();

    assert!(matches!(scrub(&mut opened), Scrubbed::Damaged(_)));
    let lost = opened.store.maintenance.lost_keys(&all(), LAST_KEY).unwrap();
    assert!(heal(&mut opened, &lost));
    drop(opened);
    place.open().expect_bodies(SegmentSet::Journal, all(), SIZE);
}

#[test]
fn a_segment_of_the_log_waits_until_the_log_is_cut() {
    let (disk, place) = simulated(3);
    let mut opened = place.open();
    opened.store.entries.keep_from(opened.store.entries.tail);
    opened.fill(1..LAST_KEY + 1, SIZE);
    opened.tidy(&all(), LAST_KEY);
    let (path, offset) = place.locate("journal", &body(12, 16));
    disk.alter(&path, |bytes| bytes[offset] ^= 1).unwrap();
    assert_eq!(
        [scrub(&mut opened), scrub(&mut opened)],
        [Scrubbed::DamagedAndKept, Scrubbed::DamagedAndKept]
    );
}
