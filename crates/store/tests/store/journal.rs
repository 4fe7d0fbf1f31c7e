//! Appending, syncing, checkpoints and starting again.

use std::iter;

use leveret_store::{Body, EntryIndex, Error, Found, SegmentSet, Store};

use crate::harness::{SEGMENT_BYTES, as_bodies, bodies, simulated};

#[test]
fn a_start_gets_the_newest_checkpoint_and_the_entries_after_it() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    opened.publish(1..3, 100, "one");
    opened.checkpoint("old");
    opened.publish(3..5, 100, "two");
    opened.publish(5..6, 100, "three");
    opened.store.maintenance.checkpoint(EntryIndex(2), b"new").unwrap();
    disk.power_cut();

    let mut opened = place.open();
    assert_eq!(opened.checkpoint.as_deref(), Some(&b"new"[..]));
    assert_eq!(opened.replayed(), ["three"]);
    assert_eq!(opened.store.journal.last_index(), EntryIndex(3));
    assert!(opened.store.journal.bytes_written() > 0);
    opened.expect_bodies(SegmentSet::Journal, 1..6, 100);
}

#[test]
fn a_checkpoint_may_come_before_any_entry() {
    let (disk, place) = simulated(1);
    place.open().checkpoint("empty");
    place.open().publish(0..1, 0, "");
    disk.power_cut();
    let mut opened = place.open();
    assert_eq!((opened.checkpoint.is_some(), opened.replayed()), (true, vec![""]));
    opened.expect_bodies(SegmentSet::Journal, [0], 0);
}

#[test]
fn a_second_crash_finds_what_was_written_after_a_torn_tail() {
    let mut torn = 0;
    for seed in 0..60 {
        let (disk, place) = simulated(seed);
        let mut opened = place.open();
        opened.store.maintenance.prepare().unwrap();
        opened.publish(0..1, 4016, "first");
        for key in 1..5 {
            // Each fills a block, so that a stale one lies just where the next would go.
            opened.store.journal.append(as_bodies(&bodies(key..key + 1, 4008)), b"unsure").unwrap();
        }
        disk.stop_after(1);
        opened.store.journal.sync().unwrap_err();
        disk.power_cut();

        let mut opened = place.open();
        let (kept, recovery) = (opened.records.len(), &opened.store.recovery);
        assert_eq!(recovery.torn_files.is_empty(), recovery.torn_bytes == 0);
        torn += recovery.torn_files.len();
        opened.publish(9..10, 4008, "second");
        disk.power_cut();

        let mut opened = place.open();
        assert_eq!(opened.replayed()[kept..], ["second"], "seed {seed}");
        assert_eq!(opened.store.recovery.torn_bytes, 0);
        opened.expect_bodies(SegmentSet::Journal, [9], 4008);
    }
    assert!(torn > 0);
}

#[test]
fn a_sync_is_one_write_and_one_sync_that_leave_synced_blocks_alone() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    opened.store.maintenance.prepare().unwrap();
    opened.publish(0..1, 10, "first");
    let path = &place.files("journal-")[0];
    let (before, operations) = (place.contents(path), disk.operations());
    opened.store.journal.append(iter::empty(), b"second").unwrap();
    opened.publish(1..9, 10, "third");
    assert_eq!(disk.operations() - operations, 2);
    assert_eq!(place.contents(path)[..8192], before[..8192]);
    assert_eq!(opened.store.journal.bytes_written(), 8192);
}

#[test]
fn bodies_are_readable_only_once_synced() {
    let (_, place) = simulated(1);
    let mut opened = place.open();
    opened.store.journal.append(as_bodies(&bodies(1..2, 5)), b"").unwrap();
    assert_eq!(opened.read(SegmentSet::Journal, 1), Found::Missing);
    opened.store.journal.sync().unwrap();
    opened.expect_bodies(SegmentSet::Journal, [1], 5);
}

#[test]
fn after_a_failed_sync_every_call_fails() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    opened.publish(0..1, 10, "first");
    let journal = &mut opened.store.journal;
    journal.append(iter::empty(), b"second").unwrap();
    disk.fail_after(1);
    assert!(journal.sync().unwrap_err().to_string().contains("cannot sync /data/journal-"));
    assert!(matches!(journal.sync(), Err(Error::Failed { .. })));
    assert!(matches!(journal.write_sync_marker(), Err(Error::Failed { .. })));
    assert!(matches!(journal.append(iter::empty(), b""), Err(Error::Failed { .. })));
}

#[test]
fn a_sync_marker_is_written_once_and_takes_no_index() {
    let (_, place) = simulated(1);
    let mut opened = place.open();
    opened.store.journal.write_sync_marker().unwrap();
    assert_eq!(opened.store.journal.bytes_written(), 0);
    opened.publish(0..1, 10, "only");
    opened.store.journal.write_sync_marker().unwrap();
    opened.store.journal.write_sync_marker().unwrap();
    assert_eq!(opened.store.journal.bytes_written(), 8192);
    drop(opened);

    let mut journal = place.open().store.journal;
    let before = journal.bytes_written();
    journal.write_sync_marker().unwrap();
    assert_eq!((journal.bytes_written(), journal.last_index()), (before, EntryIndex(1)));
}

#[test]
fn an_entry_may_be_larger_than_a_segment() {
    let (disk, place) = simulated(1);
    let size = 40 * SEGMENT_BYTES as usize;
    let mut opened = place.open();
    opened.store.maintenance.prepare().unwrap();
    opened.publish(0..2, size, "large");
    opened.publish(2..3, 1, "small");
    disk.power_cut();
    let mut opened = place.open();
    assert_eq!(opened.replayed(), ["large", "small"]);
    opened.expect_bodies(SegmentSet::Journal, 0..2, size);
}

#[test]
fn a_body_that_imitates_entries_is_only_a_body() {
    let (_, source) = simulated(1);
    let mut opened = source.open();
    opened.fill(0..50, 10);
    let imitation: Vec<_> = source.files("journal-").iter().flat_map(|path| source.contents(path)).collect();

    for seed in 2..20 {
        let (disk, place) = simulated(seed);
        let mut opened = place.open();
        opened.publish(0..1, 1, "real");
        opened.store.journal.append(iter::once(Body { key: 1, parts: [&imitation, &[]] }), b"real").unwrap();
        disk.stop_after(1);
        opened.store.journal.sync().unwrap_err();
        disk.power_cut();
        assert!(place.open().replayed().iter().all(|records| *records == "real"));
    }
}

#[test]
fn records_that_the_caller_refuses_stop_the_start() {
    let (_, place) = simulated(1);
    place.open().publish(0..0, 0, "odd");
    let error = Store::open(place.disk, &place.path, place.options, &mut |_| Err("unknown record".into()));
    let text = error.err().unwrap().to_string();
    assert!(text.contains("/data/journal-") && text.contains("offset 4096: unknown record"), "{text}");
}

#[test]
#[should_panic(expected = "key 4 does not rise")]
fn a_key_cannot_be_used_twice_even_after_a_start() {
    let (_, place) = simulated(1);
    place.open().publish(4..5, 1, "");
    place.open().publish(4..5, 1, "");
}

#[test]
fn what_a_start_has_replayed_survives_a_power_cut() {
    for seed in 0..80 {
        let (disk, mut place) = simulated(seed);
        place.options.direct_io = seed % 2 == 0;
        let mut opened = place.open();
        opened.store.maintenance.prepare().unwrap();
        opened.publish(0..1, 10, "synced");
        opened.store.journal.append(as_bodies(&bodies(1..9, 999)), b"written").unwrap();
        if seed % 4 < 2 {
            disk.stop_after(1)
        } else {
            disk.fail_after(1)
        }
        opened.store.journal.sync().unwrap_err();
        drop(opened);
        disk.resume();
        let shown = place.open().records;
        disk.power_cut();
        assert_eq!(place.open().records, shown, "seed {seed}");
    }
}

#[test]
fn a_whole_frame_from_an_earlier_write_does_not_complete_a_torn_entry() {
    let written = |content: &[u8]| {
        let (disk, place) = simulated(1);
        let mut journal = place.open().store.journal;
        journal.append(iter::once(Body { key: 1, parts: [content, &[]] }), b"").unwrap();
        journal.sync().unwrap();
        (disk, place)
    };
    let ((_, earlier), (disk, place)) = (written(b"old body"), written(b"new body"));
    let (path, offset) = earlier.locate("journal-", b"old body");
    let frame = offset - 16..offset + 8;
    disk.alter(&path, |bytes| bytes[frame.clone()].copy_from_slice(&earlier.contents(&path)[frame])).unwrap();
    // A write that is torn does not get as far as raising the high-water file.
    place.disk.remove(&place.files("reached-")[0]).unwrap();
    assert!(place.open().records.is_empty());
}
