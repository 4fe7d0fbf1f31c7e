//! A disk without room.

use leveret_store::{Found, SegmentSet};
use roaring::RoaringTreemap;

use crate::harness::{SEGMENT_BYTES, as_bodies, bodies, simulated};

#[test]
fn a_failed_preallocation_leaves_no_file_and_stops_nothing() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    disk.set_capacity(SEGMENT_BYTES / 2);
    let error = opened.store.maintenance.prepare().unwrap_err();
    assert!(error.is_disk_full() && error.to_string().contains("free some space"));
    assert_eq!(place.files("").len(), 1);
    (0..4).for_each(|key| opened.publish(key..key + 1, 10, "small segments still fit"));
    disk.set_capacity(u64::MAX);
    opened.store.maintenance.prepare().unwrap();
    assert!(!opened.store.journal.wants_spare());
}

#[test]
fn spares_leave_room_for_a_start_acks_and_the_checkpoints_that_free_the_disk() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    opened.fill(0..2000, 1000);
    opened.store.maintenance.prepare().unwrap();
    let full = disk.used_bytes();
    disk.set_capacity(full);
    disk.power_cut();

    let mut opened = place.open();
    opened.expect_bodies(SegmentSet::Journal, 0..2000, 1000);
    (0..10).for_each(|_| opened.publish(0..0, 0, "acks"));
    opened.tidy(&RoaringTreemap::from_iter((0..2000).step_by(100)), 1999);
    assert!(disk.used_bytes() < full / 3);
    opened.expect_bodies(SegmentSet::Journal, (0..2000).step_by(100), 1000);
}

#[test]
fn a_failed_spill_can_be_repeated() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    for start in (0..300).step_by(10) {
        let bodies = bodies(start..start + 10, 1000);
        disk.set_capacity(disk.used_bytes() + start % 30 * 200);
        assert!(opened.store.spill.write(as_bodies(&bodies)).unwrap_err().is_disk_full());
        assert_eq!(opened.read(SegmentSet::Spill, start), Found::Missing);
        disk.set_capacity(u64::MAX);
        opened.store.spill.write(as_bodies(&bodies)).unwrap();
    }
    opened.expect_bodies(SegmentSet::Spill, 0..300, 1000);
}
