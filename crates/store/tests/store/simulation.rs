//! Random histories with power cuts, kills, I/O errors and a full disk, against a plain model.
//!
//! `LEVERET_STORE_SEEDS=0..100000` chooses other seeds than the usual ones.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use leveret_store::{EntryIndex, Error, Found, Options, SegmentSet, SimulatedDisk, Stream, Streams};
use roaring::RoaringTreemap;

use crate::harness::{JournalPosition, Opened, as_bodies, body, simulated};

const LIVES: usize = 12;
const STREAMS: usize = 4;

/// The size of each live body, and the number that its bytes are made from. A key that is used again after
/// a crash gets other bytes.
type Bodies = BTreeMap<u64, (usize, u64)>;

#[derive(Clone, Default)]
struct State {
    live: Bodies,
    /// The keys of each stream. A key that leaves the last of its streams may stay live for a queue.
    streams: [RoaringTreemap; STREAMS],
    last_key: u64,
    records: Vec<u8>,
}

enum Stop {
    Store(Error),
    Wrong(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

fn ensure(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), Stop> {
    if holds { Ok(()) } else { Err(Stop::Wrong(complaint())) }
}

struct World {
    random: Rng,
    disk: SimulatedDisk,
    place: JournalPosition,
    /// The state after each entry, by index.
    history: Vec<State>,
    synced: usize,
    checkpoint: usize,
    spilled: State,
    /// The share of bodies that die young, in hundredths.
    mortality: u8,
    /// The share of bodies that each stream gets, in hundredths, and how many it keeps.
    streams: [(u8, u64); STREAMS],
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (disk, mut place) = simulated(random.u64(..));
        if random.bool() {
            disk.refuse_direct_io();
        }
        place.options = Options {
            segment_bytes: random.u64(16..64) << 10,
            spare_segments: random.usize(..5),
            table_cache_bytes: random.usize(..2000),
            open_segments: random.usize(..4),
            direct_io: true,
            cuts_torn_tail: true,
        };
        let (history, mortality) = (vec![State::default()], random.u8(30..100));
        let has_streams = random.u8(..4) > 0;
        let streams = [(); STREAMS].map(|()| (random.u8(..20) * u8::from(has_streams), 1 << random.u8(1..9)));
        Self {
            random,
            disk,
            place,
            history,
            synced: 0,
            checkpoint: 0,
            spilled: State::default(),
            mortality,
            streams,
        }
    }

    fn run(&mut self) -> Result<(), String> {
        for life in 0..=LIVES {
            let is_faulty = life < LIVES && self.plan_fault();
            match self.live() {
                Err(Stop::Wrong(complaint)) => return Err(complaint),
                Err(Stop::Store(Error::Io { .. })) if is_faulty => {}
                Err(Stop::Store(error)) => return Err(error.to_string()),
                Ok(()) => {}
            }
            self.disk.set_capacity(u64::MAX);
            if self.random.u8(..3) == 0 { self.disk.resume() } else { self.disk.power_cut() }
        }
        Ok(())
    }

    fn plan_fault(&mut self) -> bool {
        // The short horizon falls within recovery.
        let horizon = [60, 400][self.random.usize(..2)];
        match self.random.u8(..8) {
            0 => return false,
            1 | 2 => self.disk.fail_after(self.random.u64(..horizon)),
            3 => self.disk.set_capacity(self.disk.used_bytes() + self.random.u64(..200_000)),
            _ => self.disk.stop_after(self.random.u64(..horizon)),
        }
        true
    }

    fn live(&mut self) -> Result<(), Stop> {
        let mut opened = self.place.try_open()?;
        self.check_recovery(&opened)?;
        self.check_bodies(&mut opened, SegmentSet::Journal, 1)?;
        for _ in 0..self.random.usize(..120) {
            match self.step(&mut opened) {
                // A broker outlives a full disk, unless its journal meets it.
                Err(Stop::Store(error)) if error.is_disk_full() && opened.store.journal.sync().is_ok() => {}
                result => result?,
            }
        }
        Ok(())
    }

    fn check_recovery(&mut self, opened: &Opened) -> Result<(), Stop> {
        let recovery = &opened.store.recovery;
        let at = recovery.checkpoint.map_or(0, |at| at.0 as usize);
        let last = opened.store.journal.last_index().0 as usize;
        ensure(recovery.damage.iter().all(|note| note.contains("torn tail")), || format!("{recovery:?}"))?;
        ensure(at >= self.checkpoint, || format!("checkpoint {} is lost", self.checkpoint))?;
        ensure(last >= self.synced, || format!("entry {} was synced, and is lost", self.synced))?;
        ensure(last < self.history.len(), || format!("entry {last} is invented"))?;
        let state = opened.checkpoint.as_deref().unwrap_or_default();
        ensure(state == self.history[at].records, || format!("checkpoint {at} is altered"))?;
        let expected = self.history[at + 1..=last].iter().map(|state| &state.records);
        ensure(opened.records.iter().eq(expected), || "the records are altered".into())?;
        // What a start has shown must stay.
        self.history.truncate(last + 1);
        (self.synced, self.checkpoint, self.spilled) = (last, at, State::default());
        Ok(())
    }

    fn check_bodies(&mut self, opened: &mut Opened, set: SegmentSet, one_in: u8) -> Result<(), Stop> {
        let state = if set == SegmentSet::Spill { &self.spilled } else { &self.history[self.synced] };
        let keys: Vec<_> = state.live.keys().copied().filter(|_| self.random.u8(..one_in) == 0).collect();
        let mut rest = keys.as_slice();
        while !rest.is_empty() {
            for (key, found) in opened.store.reader.read(set, rest, self.random.usize(..50_000))? {
                let (size, pattern) = state.live[&key];
                let is_right =
                    rest.split_off_first() == Some(&key) && found == Found::Body(body(pattern, size).into());
                ensure(is_right, || format!("body {key} is {found:?}"))?;
            }
        }
        Ok(())
    }

    fn step(&mut self, opened: &mut Opened) -> Result<(), Stop> {
        let store = &mut opened.store;
        match self.random.u8(..24) {
            0..8 => {
                let (state, bodies) = self.next_state(self.history[self.history.len() - 1].clone());
                let index = store.journal.append(as_bodies(&bodies), &state.records)?;
                ensure(index.0 as usize == self.history.len(), || format!("index {index} is out of turn"))?;
                self.history.push(state);
            }
            step @ 8..14 => {
                if step == 8 {
                    store.journal.write_sync_marker()?
                } else {
                    store.journal.sync()?
                }
                self.synced = self.history.len() - 1;
            }
            14..16 => {
                let at = self.random.usize(self.checkpoint..=self.synced).max(self.synced.saturating_sub(3));
                store.maintenance.checkpoint(EntryIndex(at as u64), &self.history[at].records)?;
                self.checkpoint = at;
            }
            step @ 16..19 => {
                let (set, state) = match step {
                    16 => (SegmentSet::Spill, &self.spilled),
                    _ => (SegmentSet::Journal, &self.history[self.checkpoint]),
                };
                let stream = |(id, keys)| Stream { id, keys, is_truncated: id % 2 == 0 };
                store.maintenance.reclaim(
                    set,
                    &RoaringTreemap::from_iter(state.live.keys()),
                    &Streams::from_iter((0..).zip(state.streams.clone()).map(stream)),
                    state.last_key,
                )?;
            }
            19 => store.maintenance.prepare()?,
            20 => self.check_bodies(opened, SegmentSet::Journal, 8)?,
            21 => self.check_bodies(opened, SegmentSet::Spill, 2)?,
            _ => {
                let (state, bodies) = self.next_state(self.spilled.clone());
                // A failed write leaves the spill usable.
                if store.spill.write(as_bodies(&bodies)).is_ok() {
                    self.spilled = state;
                }
            }
        }
        Ok(())
    }

    fn next_state(&mut self, mut state: State) -> (State, Vec<(u64, Vec<u8>)>) {
        let (random, young) = (&mut self.random, state.last_key.saturating_sub(3));
        for (keys, (_, limit)) in state.streams.iter_mut().zip(self.streams) {
            if let Some(first_kept) = keys.select(limit / 2).filter(|_| keys.len() > limit) {
                keys.remove_range(..first_kept);
            }
        }
        state.live.retain(|key, _| {
            state.streams.iter().any(|keys| keys.contains(*key))
                || random.u8(..100) >= if *key > young { self.mortality } else { 2 }
        });
        // Entries of one size make old and new ones line up, which is when they can be mistaken.
        let is_regular = random.bool();
        let mut bodies = Vec::new();
        for _ in 0..if is_regular { 2 } else { random.usize(..6) } {
            let limit = [10, 500, 3000, 3000, 30_000][random.usize(..5)];
            let (size, pattern) = (if is_regular { 1996 } else { random.usize(..limit) }, random.u64(..));
            state.last_key += if is_regular { 1 } else { random.u64(1..3) };
            state.live.insert(state.last_key, (size, pattern));
            for (keys, (share, _)) in state.streams.iter_mut().zip(self.streams) {
                keys.extend((random.u8(..100) < share).then_some(state.last_key));
            }
            bodies.push((state.last_key, body(pattern, size)));
        }
        state.records = body(random.u64(..), if is_regular { 8 } else { random.usize(..700) });
        (state, bodies)
    }
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("LEVERET_STORE_SEEDS") else { return 0..150 };
    let (start, end) = text.split_once("..").expect("seeds are given as START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn nothing_synced_is_lost_altered_or_invented() {
    for seed in seeds() {
        if let Err(complaint) = World::new(seed).run() {
            panic!("seed {seed}: {complaint}");
        }
    }
}

fn is_caught(sabotage: fn(&SimulatedDisk)) -> bool {
    (0..20).any(|seed| {
        let mut world = World::new(seed);
        sabotage(&world.disk);
        world.run().is_err()
    })
}

#[test]
fn missing_syncs_are_caught() {
    assert!(is_caught(SimulatedDisk::ignore_file_syncs));
    assert!(is_caught(SimulatedDisk::ignore_directory_syncs));
}

#[test]
fn a_seed_replays_the_same_history() {
    let outcome = || {
        let mut world = World::new(3);
        world.run().unwrap();
        (world.disk.operations(), world.place.snapshot())
    };
    assert!(outcome() == outcome());
}
