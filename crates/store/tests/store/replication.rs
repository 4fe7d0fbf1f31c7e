//! What a cluster needs: reading entries back, keeping them, and dropping the last ones.

use leveret_store::{EntryIndex, SegmentSet, cut_after, set_aside_after};
use roaring::RoaringTreemap;

use crate::harness::{Opened, body, simulated};

const SIZE: usize = 1000;

/// Entry `n` holds the keys from `10 * (n - 1)`.
fn keys_of_entries(opened: &Opened, first: u64, last: u64) -> Result<Vec<u64>, leveret_store::Error> {
    let (entries, mut keys) = (&opened.store.entries, Vec::new());
    entries.read(entries.tail, (EntryIndex(first), EntryIndex(last)), |entry| {
        assert!(entry.bodies.iter().all(|found| found.parts.concat() == body(found.key, SIZE)));
        keys.extend(entry.bodies.iter().map(|found| found.key));
        true
    })?;
    Ok(keys)
}

#[test]
fn entries_that_are_kept_can_be_read_though_their_bodies_are_dead() {
    let mut opened = simulated(1).1.open();
    opened.store.entries.keep_from(opened.store.entries.tail);
    opened.fill(0..500, SIZE);
    opened.tidy(&RoaringTreemap::new(), 500);
    assert_eq!(keys_of_entries(&opened, 3, 47).unwrap(), Vec::from_iter(20..470));

    opened.store.entries.keep_from(opened.store.journal.last_write().unwrap());
    opened.tidy(&RoaringTreemap::new(), 500);
    assert!(keys_of_entries(&opened, 3, 47).unwrap_err().is_damage());
}

#[test]
fn a_cut_leaves_the_entries_before_it_whenever_the_power_fails() {
    for (seed, last) in (0..240).zip([7, 18, 29].into_iter().cycle()) {
        let (disk, place) = simulated(seed);
        place.open().fill(0..300, SIZE);
        disk.stop_after(seed / 3);
        let cut = || cut_after(place.disk.clone(), &place.path, EntryIndex(last));
        let is_done = cut().is_ok();
        disk.power_cut();

        let reached = place.open().store.journal.last_index().0;
        assert!(reached == last || (reached > last && !is_done), "seed {seed}: {reached}");
        cut().unwrap();
        let mut opened = place.open();
        assert_eq!(opened.store.recovery.damage, [""; 0], "seed {seed}");
        opened.publish(1000..1001, SIZE, "another leader's");
        drop(opened);

        let mut opened = place.open();
        assert_eq!(opened.replayed().len() as u64, last + 1, "seed {seed}");
        opened.expect_bodies(SegmentSet::Journal, (0..last * 10).chain([1000]), SIZE);
    }
}

#[test]
fn the_entries_that_a_cut_would_drop_can_be_set_aside() {
    let (_, place) = simulated(1);
    place.open().fill(0..300, SIZE);
    let set_aside = |last| set_aside_after(place.disk.clone(), &place.path, EntryIndex(last)).unwrap();
    assert_eq!(set_aside(30).len(), 0);
    let kept: Vec<_> = set_aside(7).iter().flat_map(|path| place.contents(path)).collect();
    let is_kept = |key| {
        let body = body(key, SIZE);
        kept.windows(SIZE).any(|window| window == body)
    };
    assert_eq!([69, 70, 180, 299].map(is_kept), [false, true, true, true]);
    assert_eq!(place.open().store.journal.last_index(), EntryIndex(30));
}
