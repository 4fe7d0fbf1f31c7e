//! Checking and repairing a directory. `crates/testkit/tests/broker/directory` does so with a broker's records.

use std::collections::BTreeSet;

use fastrand::Rng;
use leveret_store::{Error, Inspection, Row, SegmentSet, SimulatedDisk};
use roaring::RoaringTreemap;

use crate::harness::{JournalPosition, Opened, as_bodies, bodies, body, one_stream, simulated};
use crate::index::hash;

const SIZE: usize = 700;

impl JournalPosition {
    pub fn try_inspect(&self) -> Result<Inspection, Error> {
        Inspection::run(self.disk.clone(), &self.path, &mut |_| Ok(()), &mut |_, _| ())
    }

    pub fn inspect(&self) -> Inspection {
        self.try_inspect().unwrap()
    }

    fn corruptions(&self) -> Vec<String> {
        self.inspect().findings.corruptions.iter().map(ToString::to_string).collect()
    }

    /// Returns the bodies that it has saved.
    fn repair(&self) -> RoaringTreemap {
        let inspection = self.inspect();
        let saved = inspection.bodies();
        inspection.repair("report", b"repaired", &saved, std::iter::empty()).unwrap();
        assert_eq!(self.corruptions(), [""; 0]);
        saved
    }
}

fn row(owner: u64) -> Row<'static> {
    Row { key: hash(owner), scope: 7, owner, until: None, value: b"value" }
}

fn owners(opened: &Opened) -> BTreeSet<u64> {
    let mut owners = BTreeSet::new();
    let visit = |found: Row<'_>| found == row(found.owner) && owners.insert(found.owner);
    opened.store.index.scan(7, visit).unwrap();
    owners
}

/// Writes files of every kind, until the disk stops.
fn work(place: &JournalPosition, random: &mut Rng, next_key: &mut u64) -> Result<(), Error> {
    let mut store = place.try_open()?.store;
    loop {
        let first_key = *next_key;
        for _ in 0..random.u8(1..4) {
            let keys = *next_key..*next_key + random.u64(0..12);
            *next_key = keys.end;
            store.journal.append(as_bodies(&bodies(keys, random.usize(..4000))), b"records")?;
        }
        store.journal.sync()?;
        let live = (0..*next_key).step_by(9).collect();
        let streams = one_stream((0..*next_key).step_by(18));
        match random.u8(..8) {
            0 => store.journal.write_sync_marker()?,
            1 => store.maintenance.prepare()?,
            2 => store.index.add((first_key..*next_key).map(row))?,
            3 => _ = store.index.merge(0, &live, *next_key, || true)?,
            4 | 5 => {
                store.maintenance.checkpoint(store.journal.last_index(), b"state")?;
                store.maintenance.reclaim(
                    SegmentSet::Journal,
                    &live,
                    &streams,
                    next_key.saturating_sub(1),
                )?;
            }
            _ => {}
        }
    }
}

#[test]
fn what_a_power_cut_leaves_is_no_damage() {
    let mut torn_tails = 0;
    // Seed 75 tears a write that makes its segment longer.
    for seed in (0..seeds(24)).chain([75]) {
        let ((disk, mut place), mut random, mut next_key) = (simulated(seed), Rng::with_seed(seed), 0);
        place.options.direct_io = random.bool();
        place.open();
        for round in 0..6 {
            disk.stop_after(random.u64(..150));
            assert!(work(&place, &mut random, &mut next_key).is_err() && disk.is_stopped(), "seed {seed}");
            disk.power_cut();
            let findings = place.inspect().findings;
            assert!(
                findings.corruptions.is_empty() && !findings.lacks_records(),
                "{seed}, {round}: {findings:?}"
            );
            torn_tails += u32::from(findings.torn_bytes > 0);
        }
    }
    assert!(torn_tails > 0);
}

fn seeds(usual: u64) -> u64 {
    std::env::var("LEVERET_CHECK_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

fn with_one_entry() -> (SimulatedDisk, JournalPosition) {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    opened.publish(0..3, 8, "records");
    opened.store.journal.write_sync_marker().unwrap();
    (disk, place)
}

#[test]
fn one_bit_of_an_entry_is_always_found_and_costs_one_body_at_most() {
    for offset in 0..64 + 3 * (16 + 8) + "records".len() {
        let (disk, place) = with_one_entry();
        disk.alter(&place.files("journal-")[0], |bytes| bytes[4096 + offset] ^= 1 << (offset % 8)).unwrap();
        let findings = place.inspect().findings;
        assert!(!findings.corruptions.is_empty(), "{offset}");
        assert_eq!(findings.lacks_records(), offset >= 64 + 3 * 24, "{offset}");
        let saved = place.repair();
        assert_eq!(saved.len(), if (64..64 + 3 * 24).contains(&offset) { 2 } else { 3 }, "{offset}");
        place.open().expect_bodies(SegmentSet::Journal, &saved, 8);
        assert_eq!(place.files("damaged-journal-").len(), 1);
    }
}

#[test]
fn bodies_are_found_again_behind_a_header_that_is_gone() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    opened.fill(0..200, SIZE);
    opened.tidy(&(0..200).collect(), 199);
    drop(opened);
    let (path, offset) = place.locate("journal-", &body(10, SIZE));
    disk.alter(&path, |bytes| bytes[offset - 80..offset + 10].fill(0)).unwrap();
    assert!(place.corruptions()[0].contains("bodies"), "{:?}", place.corruptions());
    let saved = place.repair();
    assert_eq!(saved, (0..200).filter(|key| *key != 10).collect());
    place.open().expect_bodies(SegmentSet::Journal, &saved, SIZE);
}

#[test]
fn a_bad_table_is_found_although_a_lost_checkpoint_puts_its_segment_in_the_tail() {
    let (disk, place) = simulated(1);
    let mut opened = place.open();
    opened.fill(0..200, SIZE);
    opened.tidy(&(0..200).collect(), 199);
    drop(opened);
    for path in place.files("checkpoint-").iter().chain(&place.files("table-")[..1]) {
        disk.alter(path, |bytes| bytes[20] ^= 1).unwrap();
    }
    assert_eq!(place.corruptions().len(), 3);
    assert_eq!(place.repair(), (0..200).collect());
}

#[test]
fn damage_anywhere_in_a_run_is_found_and_costs_one_page_at_most() {
    const ROWS: u64 = 2000;
    let indexed = || {
        let (disk, place) = simulated(1);
        place.open().store.index.add((0..ROWS).map(row)).unwrap();
        let run = place.files("index-").remove(0);
        (disk, place, run)
    };
    let (_, place, run) = indexed();
    let size = place.contents(&run).len();
    for offset in (0..size).step_by(size / 23).chain([size - 1, size - 9]) {
        let (disk, place, run) = indexed();
        disk.alter(&run, |bytes| bytes[offset] ^= 16).unwrap();
        assert!(place.inspect().findings.lacks_rows, "{offset}");
        place.repair();
        let kept = owners(&place.open()).len() as u64;
        assert!((ROWS - 300..=ROWS).contains(&kept), "{kept} rows are left after damage at {offset}");
    }
}

#[test]
fn a_missing_run_costs_only_its_own_rows() {
    for missing in 0..3 {
        let (_, place) = simulated(1);
        (0..3).for_each(|owner| place.open().store.index.add([row(owner)].into_iter()).unwrap());
        place.disk.remove(&place.files("index-")[missing as usize]).unwrap();
        assert_eq!(place.corruptions(), [format!("index-…-{0}-{0}: the file is missing", missing + 1)]);
        place.repair();
        assert_eq!(owners(&place.open()), (0..3).filter(|owner| *owner != missing).collect());
    }
}

#[test]
fn only_a_data_directory_that_is_not_in_use_is_inspected() {
    let (_, place) = simulated(1);
    place.disk.create_directory(&place.path).unwrap();
    assert!(matches!(place.try_inspect(), Err(Error::NoData { .. })));
    assert!(place.files("").is_empty());
    let _opened = place.open();
    assert!(matches!(place.try_inspect(), Err(Error::Locked { .. })));
}
