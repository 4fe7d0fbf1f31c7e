//! The operating system's file system, and real threads.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use leveret_store::{Error, Found, RealDisk, SegmentSet, Store, Streams};
use roaring::RoaringTreemap;
use tempfile::TempDir;

use crate::harness::{JournalPosition, as_bodies, bodies, body, small};

pub fn real() -> (TempDir, JournalPosition) {
    let parent = TempDir::new().unwrap();
    let path = parent.path().join("new/data");
    (parent, JournalPosition { disk: Arc::new(RealDisk), path, options: small() })
}

#[test]
fn the_directory_is_private_and_locked_until_the_last_handle_drops() {
    let (_parent, place) = real();
    let Store { journal, maintenance, reader, spill, .. } = place.open().store;
    assert_eq!(fs::metadata(&place.path).unwrap().permissions().mode() & 0o777, 0o700);
    drop((journal, maintenance, spill));
    assert!(matches!(place.refusal(), Error::Locked { .. }));
    drop(reader);
    place.open();
}

/// On NFS, this is all that another host sees of the lock.
#[test]
fn a_regular_file_is_locked_with_the_directory() {
    let (_parent, place) = real();
    let opened = place.open();
    let other_host = fs::File::open(place.path.join("lock")).unwrap();
    assert!(matches!(other_host.try_lock(), Err(fs::TryLockError::WouldBlock)));
    drop(opened);
    other_host.try_lock().unwrap();
    assert!(matches!(place.refusal(), Error::Locked { .. }));
    assert!(matches!(place.try_inspect().map(drop), Err(Error::Locked { .. })));
    drop(other_host);
    place.open();
}

#[test]
fn a_foreign_directory_gets_no_lock_file() {
    let (parent, mut place) = real();
    place.path = parent.path().into();
    fs::write(place.path.join("notes.txt"), "mine").unwrap();
    assert!(matches!(place.refusal(), Error::Foreign { .. }));
    assert!(!place.path.join("lock").exists());
}

#[test]
fn a_file_in_place_of_the_directory_is_named_in_the_error() {
    let (parent, mut place) = real();
    place.path = parent.path().join("file");
    fs::write(&place.path, "mine").unwrap();
    assert!(place.refusal().to_string().contains(place.path.to_str().unwrap()));
}

#[test]
fn a_directory_can_change_between_direct_and_buffered_io() {
    let (_parent, mut place) = real();
    let mut live = RoaringTreemap::new();
    for (round, start) in (0..1200).step_by(300).enumerate() {
        place.options.direct_io = round % 2 == 0;
        let mut opened = place.open();
        assert!(place.options.direct_io || !opened.store.recovery.direct_io);
        opened.expect_bodies(SegmentSet::Journal, &live, 999);
        opened.store.maintenance.prepare().unwrap();
        opened.fill(start..start + 290, 999);
        live.extend((start..start + 300).step_by(7));
        opened.tidy(&live, start + 289);
        opened.fill(start + 290..start + 300, 999);
    }
    assert!(!place.files("packed-").is_empty());
}

#[test]
fn a_reader_outruns_reuse_and_compaction() {
    const KEYS: u64 = 6000;
    let (_parent, place) = real();
    let Store { mut journal, mut maintenance, mut reader, .. } = place.open().store;
    let (synced, (sender, receiver)) = (&AtomicU64::new(0), mpsc::sync_channel(1));
    thread::scope(|scope| {
        let writer = scope.spawn(move || {
            for end in (20..=KEYS).step_by(20) {
                let index = journal.append(as_bodies(&bodies(end - 20..end, 1000)), b"").unwrap();
                journal.sync().unwrap();
                synced.store(end, Ordering::Release);
                if end % 100 == 0 {
                    sender.send((index, end)).unwrap();
                }
            }
        });
        scope.spawn(move || {
            for (index, end) in receiver {
                maintenance.checkpoint(index, b"").unwrap();
                let live = RoaringTreemap::from_iter((0..end).step_by(10));
                while maintenance
                    .reclaim(SegmentSet::Journal, &live, &Streams::default(), end - 1)
                    .unwrap()
                    .more
                {}
                maintenance.prepare().unwrap();
            }
        });
        while !writer.is_finished() {
            let end = synced.load(Ordering::Acquire);
            let keys: Vec<_> = (end.saturating_sub(600)..end).step_by(10).collect();
            for (key, found) in reader.read(SegmentSet::Journal, &keys, usize::MAX).unwrap() {
                assert_eq!(found, Found::Body(body(key, 1000).into()));
            }
        }
    });
    drop(reader);
    place.open().expect_bodies(SegmentSet::Journal, (0..KEYS).step_by(10), 1000);
}

#[test]
#[ignore = "needs 3 GiB of memory"]
fn an_entry_of_a_gibibyte_comes_back() {
    let (_parent, place) = real();
    place.open().publish(0..1, 1 << 30, "huge");
    let mut opened = place.open();
    assert_eq!(opened.replayed(), ["huge"]);
    assert!(opened.read(SegmentSet::Journal, 0) == Found::Body(body(0, 1 << 30).into()));
}
