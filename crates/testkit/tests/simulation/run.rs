//! The life of one process: its threads and its clients take steps in a random order, until a fault ends it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::clients::Clients;
use crate::lanes::{self, RECEIPTS, VHOST};
use crate::process::Process;
use crate::world::{Sabotage, World};
use crate::{others, streams};

/// How long a fault that is due may wait for its operation, and how long threads outlive a failed one.
const LAST_STEPS: usize = 40;

pub struct Run {
    pub process: Process,
    world: Rc<World>,
    clients: RefCell<Clients>,
    /// The chance, in 256, that another step comes in at a pause. Some runs are calm and some are not.
    restlessness: u8,
    steps: Cell<u64>,
}

impl Run {
    pub fn new(world: Rc<World>, mut process: Process) -> Rc<Self> {
        let mut random = world.random();
        process.tells_before_writing = world.sabotage == Some(Sabotage::BypassGate);
        let engine = process.engine.get_mut();
        if engine.topology().queue_id(VHOST, RECEIPTS).is_none() {
            lanes::declare_all(engine);
            streams::declare_all(engine);
        }
        let (clients, restlessness) =
            (Clients::chosen(&mut random).into(), random.choice([0, 16, 64]).unwrap());
        Rc::new(Self { process, world, clients, restlessness, steps: 0.into() })
    }

    /// Takes `steps` steps, those in pauses included.
    pub fn live(self: &Rc<Self>, steps: u64) {
        self.interleaved(|| {
            while self.steps.get() < steps {
                self.step();
            }
        });
    }

    /// Goes on until the fault that is due has struck. It favours one thread, or else the journal's many
    /// operations would draw nearly all faults.
    pub fn await_fault(self: &Rc<Self>) {
        let favourites = [Process::sync, Process::page, Process::keep, Process::keep, Process::merge];
        let favourite = self.world.random().choice(favourites).unwrap();
        self.interleaved(|| {
            for _ in 0..LAST_STEPS {
                if self.world.disk.is_stopped() {
                    return;
                }
                favourite(&self.process);
                self.step();
            }
        });
    }

    /// As on SIGTERM.
    pub fn stop(&self) {
        self.process.engine.borrow_mut().stop();
        self.process.sync();
        (0..3).for_each(|_| self.process.keep());
        self.process.sync();
    }

    fn interleaved(self: &Rc<Self>, body: impl FnOnce()) {
        let run = Rc::clone(self);
        let others = move || {
            while run.world.random().u8(..) < run.restlessness {
                run.step();
            }
        };
        others::during(Rc::new(others), body);
    }

    fn step(&self) {
        self.steps.set(self.steps.get() + 1);
        if self.world.disk.is_stopped() {
            return;
        }
        let mut random = self.world.random();
        match random.u8(..100) {
            0..50 => self.clients.borrow_mut().act(&self.process, &self.world),
            50..67 => self.process.sync(),
            67..77 => self.process.page(),
            77..88 => self.process.keep(),
            88..90 => self.process.prepare_spares(),
            90..93 => self.process.merge(),
            93..99 => self.world.let_time_pass(),
            _ => self.process.engine.borrow_mut().set_alarm(random.bool().then(|| "low on disk".into())),
        }
        // The network's thread is not always the next to run.
        if !self.world.disk.is_stopped() && random.u8(..4) > 0 {
            self.clients.borrow_mut().exchange(&self.process, &self.world);
            if random.u8(..8) == 0 {
                self.process.engine.borrow().check_invariants();
            }
        }
    }
}
