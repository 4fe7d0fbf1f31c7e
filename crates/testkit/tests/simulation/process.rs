//! One process of the broker. Each method is a step that one of the server's threads would take.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use leveret_engine::{Batch, Engine, Execution, LogEvent, Settings, Snapshot, Urgency};
use leveret_model::{Actor, BatchNumber, Command, FromAnswer, Time};
use leveret_persistence::{
    Checkpointer, EngineAccess, Indexer, LiveSet, Pager, StoreHandles, recover, write_batches,
};
use leveret_store::{Error, Journal, Options, SimulatedDisk};

use crate::others::pause;

pub const DATA_DIRECTORY: &str = "/data";

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Recovery,
    Journal,
    Paging,
    Checkpoint,
    Compaction,
    Spares,
    Merge,
}

impl Task {
    pub fn name(self) -> &'static str {
        ["recovery", "the journal", "paging", "a checkpoint", "compaction", "making spares", "an index merge"]
            [self as usize]
    }
}

/// How far the checkpoint thread has come.
enum Round {
    Idle,
    Taken(Snapshot),
    Stored(LiveSet),
}

/// A thread's own state is borrowed while it is in a step, and is `None` once it has failed.
type Thread<T> = RefCell<Option<T>>;

pub struct Process {
    pub engine: RefCell<Engine>,
    pub indexer: Arc<Indexer>,
    /// Takes the gate away.
    pub tells_before_writing: bool,
    /// Every error that a task has met.
    pub errors: RefCell<Vec<(Task, Error)>>,
    journal: Thread<Journal>,
    checkpointer: Thread<(Checkpointer, Round)>,
    pager: Thread<Pager>,
    merger: Thread<()>,
    /// An add and a merge share a lock that is held across I/O, so neither can step on top of the other.
    may_hold_index: Cell<bool>,
}

impl EngineAccess for Process {
    fn with_engine<T>(&self, act: impl FnOnce(&mut Engine) -> T) -> T {
        pause();
        let result = act(&mut self.engine.borrow_mut());
        pause();
        result
    }

    fn await_durable(&self, batch: BatchNumber) -> bool {
        if self.durable() < batch {
            self.sync();
        }
        self.durable() >= batch
    }
}

impl Process {
    /// Segments and caches are tiny, so that a few messages fill them.
    pub fn start(disk: &SimulatedDisk, now: Time, random: &mut Rng) -> Result<Self, Error> {
        let options = Options {
            segment_bytes: random.u64(16 << 10..=48 << 10),
            spare_segments: random.usize(..=3),
            table_cache_bytes: if random.bool() { 0 } else { 1 << 20 },
            open_segments: random.usize(1..=16),
            ..Options::default()
        };
        let message_memory_bytes = random.choice([0, 4 << 10, 1 << 20]).unwrap();
        let settings = Settings { message_memory_bytes, ..Settings::default() };
        let (state, StoreHandles { mut journal, checkpointer, pager, indexer, found, .. }) =
            recover(Arc::new(disk.clone()), Path::new(DATA_DIRECTORY), options)?;
        let (full_disk, mut retries) = (disk.clone(), random.fork());
        journal.on_full_disk(move |_| {
            full_disk.set_capacity(full_disk.used_bytes() + retries.u64(..8 << 10));
            retries.bool()
        });
        // A full disk has no room for the copy of a torn tail, and the broker says so.
        let damage = found.damage.iter().find(|damage| !damage.starts_with("a torn tail was not kept"));
        promise!(damage.is_none(), "a crash is taken for damage: {damage:?}");
        Ok(Self {
            engine: Engine::start(state, settings, now, std::array::from_fn(|_| random.u8(..))).into(),
            indexer,
            tells_before_writing: false,
            errors: RefCell::default(),
            journal: Some(journal).into(),
            checkpointer: Some((checkpointer, Round::Idle)).into(),
            pager: Some(pager).into(),
            merger: Some(()).into(),
            may_hold_index: false.into(),
        })
    }

    pub fn durable(&self) -> BatchNumber {
        self.engine.borrow().status().durable()
    }

    /// Does nothing if the thread is in a step already, or has failed.
    fn step<T>(&self, thread: &Thread<T>, take: impl FnOnce(&mut T) -> Result<(), (Task, Error)>) {
        let Ok(mut thread) = thread.try_borrow_mut() else { return };
        let Some(Err((task, error))) = thread.as_mut().map(take) else { return };
        if task == Task::Journal || !error.is_disk_full() {
            *thread = None;
        }
        self.errors.borrow_mut().push((task, error));
    }

    pub fn sync(&self) {
        self.step(&self.journal, |journal| {
            self.write_journal(journal).map_err(|error| (Task::Journal, error))
        });
    }

    fn write_journal(&self, journal: &mut Journal) -> Result<(), Error> {
        let mut batches = Vec::new();
        self.with_engine(|engine| engine.disk().take_batches(&mut batches));
        if batches.is_empty() {
            return journal.write_sync_marker();
        }
        if self.tells_before_writing {
            let mut decoys: Vec<_> = batches.iter().map(|_| Batch::default()).collect();
            decoys.iter_mut().zip(&batches).for_each(|(decoy, batch)| decoy.number = batch.number);
            self.with_engine(|engine| engine.disk().synced(&mut decoys));
            return write_batches(journal, &mut batches).map(drop);
        }
        let synced = write_batches(journal, &mut batches)?;
        self.with_engine(|engine| synced.open_gate(engine));
        Ok(())
    }

    pub fn page(&self) {
        if self.engine.borrow().status().wants_paging() {
            self.step(&self.pager, |pager| pager.turn(self).map(drop).map_err(|error| (Task::Paging, error)));
        }
    }

    /// Takes a snapshot, stores it, or frees what it shows to be dead: whichever is next.
    pub fn keep(&self) {
        self.step(&self.checkpointer, |(checkpointer, round)| {
            *round = match std::mem::replace(round, Round::Idle) {
                Round::Idle => {
                    checkpointer.report_room(self);
                    Round::Taken(self.with_engine(|engine| engine.disk().snapshot()))
                }
                Round::Taken(snapshot) if self.would_block(&snapshot) => Round::Taken(snapshot),
                Round::Taken(snapshot) => {
                    let is_stored = self
                        .holding_index(true, || checkpointer.checkpoint(self, &snapshot, snapshot.encode()));
                    if is_stored.as_ref().is_err_and(Error::is_disk_full) {
                        let live_set = checkpointer.live_set_without_checkpoint(&snapshot);
                        checkpointer
                            .reclaim(&live_set, || true)
                            .map_err(|error| (Task::Compaction, error))?;
                    }
                    match is_stored.map_err(|error| (Task::Checkpoint, error))? {
                        true => Round::Stored(checkpointer.live_set(&snapshot, true)),
                        false => Round::Idle,
                    }
                }
                Round::Stored(live_set) => {
                    checkpointer.reclaim(&live_set, || true).map_err(|error| (Task::Compaction, error))?;
                    Round::Idle
                }
            };
            Ok(())
        });
    }

    /// Whether a checkpoint would have to wait for a step that is below it on the stack.
    fn would_block(&self, snapshot: &Snapshot) -> bool {
        self.may_hold_index.get() || (self.durable() < snapshot.batch && self.journal.try_borrow().is_err())
    }

    pub fn prepare_spares(&self) {
        self.step(&self.checkpointer, |(checkpointer, _)| {
            checkpointer.prepare_spares().map_err(|error| (Task::Spares, error))
        });
    }

    pub fn merge(&self) {
        if self.may_hold_index.get() {
            return;
        }
        self.step(&self.merger, |()| {
            let now = self.engine.borrow().now();
            let should_continue = || {
                self.holding_index(false, pause);
                true
            };
            let merged = self.holding_index(true, || self.indexer.merge(now, should_continue));
            merged.map(drop).map_err(|error| (Task::Merge, error))
        });
    }

    fn holding_index<T>(&self, holds: bool, body: impl FnOnce() -> T) -> T {
        let before = self.may_hold_index.replace(holds);
        let result = body();
        self.may_hold_index.set(before);
        result
    }

    /// Lets the engine do what is due, and checks that it has lost no body.
    pub fn work(&self) {
        let (mut engine, mut events) = (self.engine.borrow_mut(), Vec::new());
        engine.work();
        engine.take_log_events(&mut events);
        for event in events {
            promise!(!matches!(event, LogEvent::MessageLost { .. }), "{event:?}");
        }
    }

    /// Carries out an operator's command, with all the disk work that it needs.
    pub fn complete<T: FromAnswer>(&self, command: Command) -> Result<T, leveret_model::Error> {
        let execution = self.engine.borrow_mut().execute(Actor::Operator, command);
        let answer = match execution {
            Execution::Done(answer) => answer,
            Execution::Started(id) => {
                self.come_to_rest();
                let finished = self.engine.borrow_mut().take_finished().into_iter().find(|job| job.id == id);
                finished.expect("a job ends before the broker comes to rest").answer
            }
        };
        answer.map(T::from_answer)
    }

    /// Works, syncs and pages until nothing is left to do. The disk must have no fault.
    pub fn come_to_rest(&self) {
        for _ in 0..10_000 {
            self.work();
            let engine = self.engine.borrow();
            let (wants_sync, wants_paging) =
                (engine.status().urgency() != Urgency::Nothing, engine.status().wants_paging());
            if !wants_sync && !wants_paging && engine.next_deadline().is_none_or(|due| due > engine.now()) {
                return;
            }
            drop(engine);
            if wants_sync {
                self.sync();
            }
            self.page();
            if let Some((task, error)) = self.errors.borrow().first() {
                promise!(false, "{} fails on a sound disk: {error}", task.name());
            }
        }
        promise!(false, "the broker never comes to rest");
    }
}
