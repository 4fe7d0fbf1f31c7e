//! Random histories of the index, with faults, against a plain model: a set of rows for each run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use fastrand::Rng;
use leveret_store::{Index, Row, SimulatedDisk};
use roaring::RoaringTreemap;

use crate::harness::{JournalPosition, simulated};
use crate::index::hash;

const KEYS: u64 = 40;
const SCOPES: u64 = 2;

/// Key, scope and owner; until; value.
type Owned = ((u64, u64, u64), Option<u64>, Vec<u8>);

fn owned(row: Row<'_>) -> Owned {
    ((row.key, row.scope, row.owner), row.until, row.value.to_vec())
}

fn meet(rows: Vec<Owned>) -> BTreeSet<Owned> {
    let mut latest = BTreeMap::new();
    for (row_id, until, _) in &rows {
        let entry = latest.entry(*row_id).or_insert(None);
        *entry = (*entry).max(*until);
    }
    rows.into_iter().map(|(row_id, until, value)| (row_id, until.or(latest[&row_id]), value)).collect()
}

/// With the lowest and the highest, and two that differ in the last bit only.
fn key(number: u64) -> u64 {
    [0, 1, u64::MAX].get(number as usize).copied().unwrap_or(hash(number))
}

struct History {
    random: Rng,
    disk: SimulatedDisk,
    place: JournalPosition,
    /// By the name of their file.
    runs: BTreeMap<String, BTreeSet<Owned>>,
    now_ms: u64,
    live: RoaringTreemap,
    last_owner: u64,
}

fn adds_in(name: &str) -> RangeInclusive<u64> {
    let numbers: Vec<u64> = name.split('-').skip(2).map(|number| number.parse().unwrap()).collect();
    numbers[0]..=numbers[1]
}

impl History {
    fn files(&self) -> BTreeSet<String> {
        self.place
            .files("index")
            .iter()
            .map(|path| path.file_name().unwrap().to_str().unwrap().into())
            .collect()
    }

    fn new_file(&self) -> Option<String> {
        self.files().into_iter().find(|name| !self.runs.contains_key(name))
    }

    fn random_row(&mut self) -> Owned {
        let random = &mut self.random;
        let row_id = (key(random.u64(..KEYS)), hash(random.u64(..SCOPES)), self.last_owner + random.u64(..3));
        let size = [0, 0, 1, 30, 1000][random.usize(..5)];
        (row_id, random.bool().then(|| self.now_ms + random.u64(..30)), vec![random.u8(..2); size])
    }

    fn arm_fault(&mut self) {
        match self.random.u8(..10) {
            0..2 => self.disk.stop_after(self.random.u64(..30)),
            2 => self.disk.fail_after(self.random.u64(..30)),
            3 => self.disk.set_capacity(self.disk.used_bytes() + self.random.u64(..20_000)),
            _ => {}
        }
    }

    /// Ends all faults. After a failure, and now and then without one, it crashes and starts again.
    fn recover(&mut self, index: Index, failed: bool) -> Index {
        self.disk.resume();
        self.disk.set_capacity(u64::MAX);
        if !failed && self.random.u8(..8) > 0 {
            return index;
        }
        drop(index);
        for stop in [self.random.u64(..40), 1 << 32] {
            if self.random.bool() {
                self.disk.power_cut();
            }
            self.disk.stop_after(stop);
            let opened = self.place.try_open();
            self.disk.resume();
            match opened {
                Ok(opened) => return opened.store.index,
                Err(error) => assert!(stop < 40, "{error}"),
            }
        }
        unreachable!()
    }

    fn add(&mut self, index: Index) -> Index {
        let rows: Vec<_> = (0..self.random.usize(1..60)).map(|_| self.random_row()).collect();
        self.arm_fault();
        let result = index.add(rows.iter().map(|&((key, scope, owner), until, ref value)| Row {
            key,
            scope,
            owner,
            until,
            value,
        }));
        let index = self.recover(index, result.as_ref().is_err_and(|error| !error.is_disk_full()));
        match self.new_file() {
            Some(name) => _ = self.runs.insert(name, meet(rows)),
            None => assert!(result.is_err(), "an add was lost"),
        }
        index
    }

    fn merge(&mut self, index: Index) -> Index {
        self.arm_fault();
        let result = index.merge(self.now_ms, &self.live, self.last_owner, || true);
        let index = self.recover(index, result.as_ref().is_err_and(|error| !error.is_disk_full()));
        let (output, count) = (self.new_file(), self.runs.len());
        if output.is_none() && !self.files().is_empty() {
            assert!(!matches!(result, Ok(true)), "a merge was lost");
            return index;
        }
        let adds = output.as_deref().map_or(0..=u64::MAX, adds_in);
        let inputs = self.runs.extract_if(.., |name, _| adds.contains(adds_in(name).start()));
        let inputs: Vec<_> = inputs.map(|(_, rows)| rows).collect();
        let is_full = inputs.len() == count;
        let mut rows = meet(inputs.into_iter().flatten().collect());
        rows.retain(|((_, _, owner), until, _)| match until {
            Some(until) => *until > self.now_ms,
            None => !is_full || *owner > self.last_owner || self.live.contains(*owner),
        });
        match output {
            Some(name) => _ = self.runs.insert(name, rows),
            None => assert!(rows.is_empty(), "rows were lost with the last file"),
        }
        index
    }

    fn check(&mut self, index: &Index) {
        assert!(self.files().iter().eq(self.runs.keys()));
        let expected = |wanted: &dyn Fn(&Owned) -> bool| {
            let mut rows: Vec<_> = self.runs.values().flatten().filter(|row| wanted(row)).cloned().collect();
            rows.sort();
            rows
        };
        let keys: Vec<_> = (0..self.random.usize(..50)).map(|_| key(self.random.u64(..KEYS + 9))).collect();
        let mut found = Vec::new();
        index.find(&keys, |row| found.push(owned(row))).unwrap();
        found.sort();
        assert!(found == expected(&|row| keys.contains(&row.0.0)), "find differs");

        let (scope, mut found) = (hash(self.random.u64(..SCOPES)), Vec::new());
        let visit = |row: Row| {
            found.push(owned(row));
            true
        };
        index.scan(scope, visit).unwrap();
        assert!(found.is_sorted_by_key(|row| row.0));
        found.sort();
        assert!(found == expected(&|row| row.0.1 == scope), "scan differs");
    }
}

#[test]
fn the_index_matches_a_model_through_crashes() {
    for seed in 0..60 {
        println!("seed {seed}");
        let (disk, place) = simulated(seed);
        let mut index = place.open().store.index;
        let (random, runs, live) = (Rng::with_seed(seed), BTreeMap::new(), RoaringTreemap::new());
        let mut history = History { random, disk, place, runs, now_ms: 0, live, last_owner: 0 };
        for _ in 0..80 {
            match history.random.u8(..21) {
                0..9 => index = history.add(index),
                9..16 => index = history.merge(index),
                16..18 => history.now_ms += history.random.u64(..10),
                18..20 => {
                    history.last_owner += 1;
                    history.live.insert(history.last_owner);
                    history.live.remove(history.random.u64(..=history.last_owner));
                }
                _ => {
                    history.live.clear();
                    (history.now_ms, history.last_owner) = (history.now_ms + 30, history.last_owner + 3);
                }
            }
            history.check(&index);
        }
    }
}
