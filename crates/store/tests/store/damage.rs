//! Flipped bits, and files that are cut or missing.

use std::path::{Path, PathBuf};

use leveret_store::{Error, Found, SegmentSet, SimulatedDisk};
use roaring::RoaringTreemap;

use crate::harness::{JournalPosition, body, one_stream, simulated};

const SIZE: usize = 700;

fn flip(disk: &SimulatedDisk, path: &Path, offset: usize) {
    disk.alter(path, |bytes| bytes[offset] ^= 1 << (offset % 8)).unwrap();
}

/// A high-water file is only a name.
fn has_bytes((bytes, _): &(Vec<u8>, PathBuf)) -> bool {
    !bytes.is_empty()
}

/// A cleanly stopped store with a file of every kind, and its live keys.
fn lived_in() -> (SimulatedDisk, JournalPosition, RoaringTreemap) {
    let (disk, place) = simulated(1);
    let live = RoaringTreemap::from_iter((0..300).step_by(20).chain(300..620));
    let mut opened = place.open();
    opened.fill(0..500, SIZE);
    opened.checkpoint("older");
    opened.fill(500..600, SIZE);
    opened.checkpoint("newer");
    opened.store.maintenance.prepare().unwrap();
    let streams = one_stream((0..300).step_by(40));
    opened.reclaim_with_streams(SegmentSet::Journal, &live, &streams, 599);
    opened.fill(600..620, SIZE);
    opened.store.journal.write_sync_marker().unwrap();
    for kind in ["format", "journal-", "packed-", "stream-", "table-", "checkpoint-", "spare-"] {
        assert!(!place.files(kind).is_empty(), "{kind}");
    }
    (disk, place, live)
}

/// Returns whether the store started. Whatever it has lost, it must have said so.
fn starts_honestly(place: &JournalPosition, live: &RoaringTreemap) -> bool {
    let before = place.snapshot();
    let mut opened = match place.try_open() {
        Ok(opened) => opened,
        Err(Error::Damaged { .. } | Error::NewerFormat { .. }) => {
            assert!(place.snapshot() == before, "a refused directory was changed");
            return false;
        }
        Err(error) => panic!("{error}"),
    };
    let has_warned = !opened.store.recovery.damage.is_empty();
    assert!(opened.store.journal.last_index().0 == 62 || has_warned);
    assert!(matches!(opened.checkpoint.as_deref(), Some(b"older" | b"newer")));
    assert!(opened.records.iter().all(|records| records == b"fill"));
    let keys: Vec<_> = live.iter().collect();
    for (key, found) in opened.store.reader.read(SegmentSet::Journal, &keys, usize::MAX).unwrap() {
        match found {
            Found::Body(bytes) => assert!(bytes == body(key, SIZE)),
            Found::Missing => assert!(has_warned, "body {key} went missing in silence"),
            Found::Damaged(_) => {}
        }
    }
    opened.publish(620..621, SIZE, "more");
    opened.tidy(&(live | RoaringTreemap::from_iter([620])), 620);
    drop(opened);
    place.open().expect_bodies(SegmentSet::Journal, [620], SIZE);
    true
}

#[test]
fn a_flipped_bit_is_never_good_data() {
    let mut random = fastrand::Rng::with_seed(1);
    for (bytes, path) in lived_in().1.snapshot().into_iter().filter(has_bytes) {
        let headers = [8, 16, 4096, 4104, 4150, 4160, 4165, 4170].map(|offset| offset % bytes.len());
        for offset in headers.into_iter().chain((0..6).map(|_| random.usize(..bytes.len()))) {
            println!("{path:?} at {offset}");
            let (disk, place, live) = lived_in();
            flip(&disk, &path, offset);
            starts_honestly(&place, &live);
        }
    }
}

#[test]
fn a_cut_file_stops_the_start_if_it_may_have_held_entries_to_replay() {
    let place = lived_in().1;
    let (end_of_journal, _) = place.locate("journal-", &body(619, SIZE));
    let (first_replayed, _) = place.locate("journal-", &body(600, SIZE));
    for (bytes, path) in place.snapshot().into_iter().filter(has_bytes) {
        for size in [0, 10, 4096, 4100, 5000, bytes.len() / 2, bytes.len() - 1] {
            println!("{path:?} to {size}");
            let (disk, place, live) = lived_in();
            disk.alter(&path, |bytes| bytes.truncate(size)).unwrap();
            let has_started = starts_honestly(&place, &live);
            if path == end_of_journal {
                assert!(!has_started && place.refusal().to_string().contains("--repair"));
            } else {
                // Without its first header, a spare cannot show that it was never used.
                let may_be_last =
                    path > end_of_journal && path.to_string_lossy().contains("journal-") && size < 5000;
                assert!(has_started || path == first_replayed || may_be_last);
            }
        }
    }
}

#[test]
fn damage_to_an_entry_with_a_sync_marker_refuses_the_start() {
    for offset in 4096..4096 + 64 + 16 + 10 + 4 {
        let (disk, place) = simulated(1);
        let mut opened = place.open();
        opened.publish(0..1, 10, "only");
        opened.store.journal.write_sync_marker().unwrap();
        drop(opened);
        let path = &place.files("journal-")[0];
        flip(&disk, path, offset);
        let text = place.refusal().to_string();
        assert!(text.contains(&format!("{}: damage at offset 4096: entry 1", path.display())), "{text}");
    }
}

#[test]
fn a_bad_last_entry_without_a_sync_marker_is_cut_and_kept() {
    for offset in [0, 9, 70, 85] {
        let (disk, place) = simulated(1);
        let mut opened = place.open();
        opened.store.maintenance.prepare().unwrap();
        opened.publish(0..1, 10, "first");
        opened.publish(1..2, 10, "second");
        drop(opened);
        flip(&disk, &place.files("journal-")[0], 8192 + offset);
        let opened = place.open();
        assert_eq!(opened.replayed(), ["first"]);
        assert_eq!(opened.store.recovery.torn_files, [place.locate("torn-", b"second").0]);
    }
}

#[test]
fn a_damaged_sync_marker_hides_no_entry() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    opened.store.maintenance.prepare().unwrap();
    opened.publish(0..1, 10, "first");
    opened.store.journal.write_sync_marker().unwrap();
    opened.publish(1..2, 10, "second");
    drop(opened);
    flip(&disk, &place.files("journal-")[0], 8192 + 20);
    let opened = place.open();
    assert_eq!(opened.replayed(), ["first", "second"]);
    assert_eq!(opened.store.recovery.damage.len(), 1);
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_older_one() {
    let (disk, place, live) = lived_in();
    flip(&disk, &place.files("checkpoint-")[1], 30);
    let mut opened = place.open();
    assert!(opened.store.recovery.used_older_checkpoint);
    assert_eq!((opened.checkpoint.as_deref(), opened.records.len()), (Some(&b"older"[..]), 12));
    assert_eq!(place.files("damaged-checkpoint-").len(), 1);
    opened.expect_bodies(SegmentSet::Journal, &live, SIZE);
}

#[test]
fn losing_both_checkpoints_or_a_replayed_segment_refuses_the_start() {
    let (disk, place, _) = lived_in();
    place.files("checkpoint-").iter().for_each(|path| flip(&disk, path, 30));
    assert!(matches!(place.refusal(), Error::Damaged { .. }));

    let (_, place, _) = lived_in();
    place.files("checkpoint-").iter().for_each(|path| place.disk.remove(path).unwrap());
    assert!(matches!(place.refusal(), Error::Damaged { .. }));

    let (_, place, _) = lived_in();
    place.disk.remove(&place.locate("journal-", &body(600, SIZE)).0).unwrap();
    assert!(matches!(place.refusal(), Error::Damaged { .. }));
}

#[test]
fn losing_the_newest_segment_refuses_the_start_although_no_checkpoint_names_it() {
    let (_, place, _) = lived_in();
    place.open().fill(620..800, SIZE);
    place.disk.remove(&place.locate("journal-", &body(799, SIZE)).0).unwrap();
    assert!(place.refusal().to_string().contains("its newest segment is lost"));
}

#[test]
fn missing_tables_are_rebuilt() {
    let (_, place, live) = lived_in();
    let tables: Vec<_> =
        place.files("table-").into_iter().map(|path| (place.contents(&path), path)).collect();
    tables.iter().for_each(|(_, path)| place.disk.remove(path).unwrap());
    place.open().expect_bodies(SegmentSet::Journal, &live, SIZE);
    assert!(tables.iter().all(|(bytes, path)| place.contents(path) == *bytes));
}

#[test]
fn a_damaged_body_is_set_aside_and_stays_damaged_through_compaction() {
    let (disk, place, _) = lived_in();
    let (path, offset) = place.locate("journal-", &body(400, SIZE));
    flip(&disk, &path, offset + 5);
    let mut opened = place.open();
    let Found::Damaged(text) = opened.read(SegmentSet::Journal, 400) else { panic!("the damage was missed") };
    let copy = &place.files("damaged-")[0];
    assert!(text.contains(&format!("offset {} of {}", offset - 16, path.display())), "{text}");
    assert!(text.contains(copy.to_str().unwrap()) && place.contents(copy).len() == 16 + SIZE);

    opened.tidy(&RoaringTreemap::from_iter((300..620).step_by(10).chain([401])), 619);
    assert!(!place.files("journal-").contains(&path));
    assert!(matches!(opened.read(SegmentSet::Journal, 400), Found::Damaged(_)));
    opened.expect_bodies(SegmentSet::Journal, [390, 401], SIZE);
}
