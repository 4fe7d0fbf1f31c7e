//! Copying a directory that is in use.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use leveret_store::{Copied, Error, Progress, SegmentSet, back_up};
use roaring::RoaringTreemap;

use crate::harness::{JournalPosition, Opened, one_stream, simulated};
use crate::real_disk::real;

const SIZE: usize = 2000;

fn beside(place: &JournalPosition, name: &str) -> JournalPosition {
    JournalPosition { path: place.path.with_file_name(name), ..place.clone() }
}

fn copy(from: &JournalPosition, to: &JournalPosition, progress: Progress<'_>) -> Result<Copied, Error> {
    back_up(from.disk.clone(), &from.path, &to.path, progress)
}

/// The newest fifty bodies are live, and one in forty of the others. Half of those are a stream's.
fn live_at(end_key: u64) -> RoaringTreemap {
    (0..end_key).filter(|key| key % 40 == 0 || key + 50 >= end_key).collect()
}

/// Writes fifty bodies, and frees and reuses all that it can.
fn churn(opened: &mut Opened, first_key: u64) -> u64 {
    let end_key = first_key + 50;
    opened.fill(first_key..end_key, SIZE);
    (0..2).for_each(|_| opened.checkpoint("state"));
    let streams = one_stream((0..end_key).step_by(80));
    opened.reclaim_with_streams(SegmentSet::Journal, &live_at(end_key), &streams, end_key - 1);
    opened.store.maintenance.prepare().unwrap();
    end_key
}

/// Returns the key after the last. Each entry has ten.
fn expect_whole(backup: &JournalPosition) -> u64 {
    assert_eq!(backup.inspect().findings.corruptions, []);
    let mut opened = backup.open();
    assert_eq!(opened.store.recovery.damage, [""; 0]);
    let end_key = opened.store.journal.last_index().0 * 10;
    opened.expect_bodies(SegmentSet::Journal, live_at(end_key), SIZE);
    end_key
}

#[test]
fn a_backup_keeps_its_moment_although_every_file_is_replaced_meanwhile() {
    let (_parent, place) = real();
    let (mut opened, backup) = (place.open(), beside(&place, "backup"));
    let moment = (0..4).fold(0, |key, _| churn(&mut opened, key));
    let (mut end_key, mut steps) = (moment, Vec::new());
    let mut meanwhile = |done, total| {
        end_key = churn(&mut opened, end_key);
        steps.push((done, total));
    };
    let Copied { bytes, .. } = copy(&place, &backup, &mut meanwhile).unwrap();
    assert!(steps.len() > 3 && steps.is_sorted() && steps.last() == Some(&(bytes, bytes)), "{steps:?}");
    assert_eq!(expect_whole(&backup), moment);
    opened.expect_bodies(SegmentSet::Journal, live_at(end_key), SIZE);
}

#[test]
fn a_backup_takes_no_table_of_a_segment_that_has_grown_since_its_moment() {
    let (_parent, place) = real();
    let (mut opened, backup) = (place.open(), beside(&place, "backup"));
    opened.fill(0..10, 100);
    let mut end_key = 10;
    let mut meanwhile = |_, _| {
        opened.fill(end_key..end_key + 2000, 100);
        end_key += 2000;
        // Nothing is known to be dead, so the segment is not compacted.
        opened.tidy(&RoaringTreemap::new(), 0);
    };
    copy(&place, &backup, &mut meanwhile).unwrap();
    assert_eq!(backup.inspect().findings.corruptions, []);
    backup.open().expect_bodies(SegmentSet::Journal, 0..10, 100);
}

#[test]
fn a_backup_beside_a_busy_writer_has_all_that_was_synced_before_it() {
    let (_parent, place) = real();
    let mut opened = place.open();
    let (synced, is_done) = (AtomicU64::new(churn(&mut opened, 0)), AtomicBool::new(false));
    let take = |number: u32| {
        let (backup, before) = (beside(&place, &number.to_string()), synced.load(Ordering::SeqCst));
        copy(&place, &backup, &mut |_, _| ()).map(|_| (backup, before))
    };
    let backups: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::SeqCst) {
                synced.store(churn(&mut opened, synced.load(Ordering::SeqCst)), Ordering::SeqCst);
            }
        });
        let backups = (0..12).map(take).collect();
        is_done.store(true, Ordering::SeqCst);
        backups
    });
    for (backup, before) in backups.into_iter().map(Result::unwrap) {
        assert!(expect_whole(&backup) >= before);
    }
}

#[test]
fn a_backup_that_is_cut_short_anywhere_is_whole_or_refused() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    let moment = (0..2).fold(0, |key, _| churn(&mut opened, key));
    drop(opened);
    for operations in 0.. {
        let backup = beside(&place, &operations.to_string());
        disk.stop_after(operations);
        let is_done = copy(&place, &backup, &mut |_, _| ()).is_ok();
        disk.power_cut();
        match backup.try_inspect().map(drop) {
            Ok(()) => assert_eq!(expect_whole(&backup), moment),
            Err(Error::UnfinishedBackup { .. }) => {
                assert!(!is_done && matches!(backup.refusal(), Error::UnfinishedBackup { .. }));
            }
            Err(_) => assert!(!is_done && backup.disk.list(&backup.path).unwrap_or_default().is_empty()),
        }
        if is_done {
            break;
        }
    }
}

#[test]
fn a_backup_writes_over_nothing() {
    let (_, place) = simulated(1);
    let other = beside(&place, "other");
    let _both = (place.open(), other.open());
    let before = other.snapshot();
    assert!(matches!(copy(&place, &other, &mut |_, _| ()), Err(Error::NotEmpty { .. })));
    assert!(other.snapshot() == before);
}
