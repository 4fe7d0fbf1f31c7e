//! Which directories the store takes as its own.

use leveret_store::{Access, Error, SegmentSet, back_up};

use crate::harness::{JournalPosition, as_bodies, bodies, simulated};

fn put(place: &JournalPosition, name: &str, text: &str) {
    place.disk.create_directory(&place.path).unwrap();
    place
        .disk
        .create(&place.path.join(name), Access::Buffered)
        .unwrap()
        .write_at(text.as_bytes(), 0)
        .unwrap();
}

#[test]
fn a_fresh_directory_gets_one_small_file() {
    let (_, place) = simulated(1);
    place.disk.create_directory(&place.path.join("lost+found")).unwrap();
    let _opened = place.open();
    assert_eq!(place.files(""), [place.path.join("format"), place.path.join("lost+found")]);
}

#[test]
fn a_foreign_directory_is_refused_untouched() {
    for name in ["notes.txt", "format"] {
        let (_, place) = simulated(1);
        put(&place, name, "mine");
        let before = place.snapshot();
        assert!(matches!(place.refusal(), Error::Foreign { example, .. } if example == name));
        assert_eq!(place.snapshot(), before);
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let (_, place) = simulated(1);
    place.open().publish(0..1, 1, "");
    put(&place, "format", "Leveret data format 3\nand more\n");
    let before = place.snapshot();
    assert!(matches!(place.refusal(), Error::NewerFormat { found: 3, known: 2, .. }));
    assert!(place.snapshot() == before);
}

#[test]
fn an_older_format_is_raised_by_a_start_and_by_nothing_else() {
    let (_, place) = simulated(1);
    place.open().publish(0..1, 1, "old");
    put(&place, "format", "Leveret data format 1\n");
    let format_of = |place: &JournalPosition| place.contents(&place.path.join("format"));
    let backup = JournalPosition { path: place.path.with_file_name("backup"), ..place.clone() };
    back_up(place.disk.clone(), &place.path, &backup.path, &mut |_, _| ()).unwrap();
    assert_eq!(place.inspect().findings.corruptions, []);
    assert_eq!([&place, &backup].map(format_of), [b"Leveret data format 1\n"; 2]);

    assert_eq!(place.open().replayed(), ["old"]);
    assert_eq!(format_of(&place), b"Leveret data format 2\n");
}

#[test]
fn other_files_may_lie_beside_ours() {
    let (_, place) = simulated(1);
    drop(place.open());
    put(&place, "journal-notes", "mine");
    drop(place.open());
    assert_eq!(place.contents(&place.path.join("journal-notes")), b"mine");
}

#[test]
fn a_start_deletes_the_spill() {
    let (_, place) = simulated(1);
    let mut opened = place.open();
    for start in (0..200).step_by(10) {
        opened.store.spill.write(as_bodies(&bodies(start..start + 10, 1000))).unwrap();
    }
    opened.expect_bodies(SegmentSet::Spill, 0..200, 1000);
    drop(opened);
    drop(place.open());
    assert_eq!(place.files(""), [place.path.join("format")]);
}

#[test]
fn a_first_start_that_is_killed_at_any_point_leaves_a_usable_directory() {
    for seed in 0..200 {
        let (disk, place) = simulated(seed);
        disk.stop_after(seed % 12);
        drop(place.try_open());
        disk.resume();
        place.open().store.spill.write(as_bodies(&bodies(0..1, 1))).unwrap();
        disk.power_cut();
        place.open();
    }
}
