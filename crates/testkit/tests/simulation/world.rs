//! What outlasts a crash: the disk, the clock, and the clients' memory.

use std::cell::{Cell, RefCell};

use fastrand::Rng;
use leveret_model::Time;
use leveret_store::SimulatedDisk;

use crate::memory::Memory;
use crate::others;
use crate::tally::Tally;

const START: Time = Time(1_800_000_000_000);
const MINUTE_MS: u64 = 60_000;

/// A safeguard that is taken away, to show that the simulation notices.
#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    SkipFileSyncs,
    SkipDirectorySyncs,
    BypassGate,
}

/// Which clients a history has. A message of QoS 2 takes many steps, so MQTT also has histories to itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Population {
    Everyone,
    OnlyMqtt,
}

pub struct World {
    pub population: Population,
    pub disk: SimulatedDisk,
    pub now: Cell<Time>,
    pub memory: RefCell<Memory>,
    pub tally: RefCell<Tally>,
    pub sabotage: Option<Sabotage>,
    random: RefCell<Rng>,
}

impl World {
    pub fn new(seed: u64, population: Population, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let disk = SimulatedDisk::new(random.u64(..));
        disk.before_each_operation(others::pause);
        if random.u8(..3) == 0 {
            disk.refuse_direct_io();
        }
        match sabotage {
            Some(Sabotage::SkipFileSyncs) => disk.ignore_file_syncs(),
            Some(Sabotage::SkipDirectorySyncs) => disk.ignore_directory_syncs(),
            Some(Sabotage::BypassGate) | None => {}
        }
        let (memory, tally) = Default::default();
        Self { population, disk, now: START.into(), memory, tally, sabotage, random: random.into() }
    }

    /// A generator of the caller's own, since others draw while it pauses.
    pub fn random(&self) -> Rng {
        self.random.borrow_mut().fork()
    }

    pub fn count(&self, subject: &'static str, detail: &'static str) {
        self.tally.borrow_mut().add(subject, detail, 1);
    }

    pub fn advance(&self, ms: u64) {
        self.now.set(self.now.get().plus_ms(ms));
    }

    /// Mostly a moment. Now and then the clock jumps, either way.
    pub fn let_time_pass(&self) {
        let mut random = self.random();
        match random.u8(..40) {
            0 => {
                self.advance(random.u64(..45 * MINUTE_MS));
                self.count("clock jumps", "forward");
            }
            1 => {
                self.now.set(Time(self.now.get().0 - random.u64(..10 * MINUTE_MS)));
                self.count("clock jumps", "back");
            }
            _ => self.advance(random.u64(1..700)),
        }
    }
}
