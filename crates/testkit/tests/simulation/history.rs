//! One data directory, through many starts and faults.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use leveret_check::Checkup;
use leveret_store::{Error, SimulatedDisk};

use crate::findings::Findings;
use crate::process::{DATA_DIRECTORY, Process, Task};
use crate::run::Run;
use crate::tally::Tally;
use crate::world::{Population, Sabotage, World};
use crate::{drain, promises};

const RUNS: usize = 25;

/// What strikes the disk during a run.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// The run ends between two steps.
    None,
    /// The run ends at some disk operation.
    Halt,
    IoError,
    FullDisk,
}

impl Fault {
    fn arm(self, world: &World, random: &mut Rng) {
        let scale = random.u32(1..7);
        let operations = random.u64(..1 << scale);
        match self {
            Self::None => {}
            Self::Halt => world.disk.stop_after(operations),
            Self::IoError => world.disk.fail_after(operations),
            Self::FullDisk => world.disk.set_capacity(world.disk.used_bytes() + (operations << 10)),
        }
    }

    fn explains(self, error: &Error) -> bool {
        match error {
            _ if error.is_disk_full() => self == Self::FullDisk,
            Error::Io { cause, .. } => self != Self::None && cause.to_string().contains("simulated"),
            Error::Failed { .. } => self != Self::None,
            _ => false,
        }
    }
}

pub fn play(seed: u64, population: Population, sabotage: Option<Sabotage>) -> Tally {
    let world = Rc::new(World::new(seed, population, sabotage));
    for _ in 0..RUNS {
        let mut random = world.random();
        let fault = match random.u8(..20) {
            0..2 => Fault::None,
            2..16 => Fault::Halt,
            16..18 => Fault::IoError,
            _ => Fault::FullDisk,
        };
        let errors = run(&world, fault, &mut random);
        for (task, error) in &errors {
            promise!(fault.explains(error), "{} fails without cause: {error}", task.name());
        }
        let struck = errors.first().map(|(task, _)| task.name());
        match (fault, struck) {
            (Fault::IoError, Some(task)) => world.count("I/O errors in", task),
            (Fault::FullDisk, Some(task)) => world.count("full disks in", task),
            _ => {}
        }

        let is_power_cut = random.u8(..5) > 0;
        let moment = struck.filter(|_| fault == Fault::Halt).unwrap_or("no operation");
        world.count(if is_power_cut { "power cuts in" } else { "kills in" }, moment);
        if is_power_cut {
            world.disk.power_cut()
        } else {
            world.disk.resume()
        }
        world.disk.set_capacity(u64::MAX);
        world.let_time_pass();
        world.memory.borrow_mut().note_fault();
        inspect(&world, is_power_cut);
    }
    drain::drain(&world);
    world.count("histories", "played");
    world.tally.borrow_mut().add("disk operations", "asked for", world.disk.operations());
    world.tally.take()
}

/// Starts a process, and lets it live until the fault. Returns the errors that it met.
fn run(world: &Rc<World>, fault: Fault, random: &mut Rng) -> Vec<(Task, Error)> {
    let strikes_at_start = random.u8(..5) == 0;
    if strikes_at_start {
        fault.arm(world, random);
    }
    let run = match Process::start(&world.disk, world.now.get(), random) {
        Ok(process) => Run::new(Rc::clone(world), process),
        Err(error) => return vec![(Task::Recovery, error)],
    };
    if !strikes_at_start {
        let scale = random.u32(4..9);
        run.live(random.u64(..1 << scale));
        fault.arm(world, random);
    }
    if random.u8(..12) == 0 {
        run.stop();
    } else if fault != Fault::None {
        run.await_fault();
    }
    run.process.errors.take()
}

/// Starts a copy of the disk, so that the next run still finds all as the fault left it.
fn inspect(world: &World, is_power_cut: bool) {
    let (disk, mut random) = (world.disk.fork(), world.random());
    if !is_power_cut && random.bool() {
        disk.power_cut();
    }
    if random.u8(..4) == 0 {
        check(world, &disk);
    }
    let process = Process::start(&disk, world.now.get(), &mut random);
    promise!(process.is_ok(), "the broker does not start: {}", process.as_ref().err().unwrap());
    let process = process.unwrap();
    let findings = Findings::of(&process);
    let mut memory = world.memory.borrow_mut();
    if is_power_cut {
        // All that is left is durable, so doubts end here: what is there must stay, and what is not may not come.
        promises::check(&mut memory, &findings);
        memory.streams.check(&process);
    } else {
        promises::check(&mut memory.clone(), &findings);
        memory.streams.clone().check(&process);
    }
}

/// `leveret check` must not take the traces of a crash for damage.
fn check(world: &World, disk: &SimulatedDisk) {
    match Checkup::run(Arc::new(disk.clone()), Path::new(DATA_DIRECTORY), &mut |_, _| ()) {
        // The very first start has not got far enough.
        Err(Error::NoData { .. }) => promise!(world.memory.borrow().records.is_empty(), "the data are gone"),
        Err(error) => promise!(false, "the check fails: {error}"),
        Ok(checkup) => {
            promise!(checkup.is_sound(), "the check finds damage: {:?}", checkup.findings().corruptions)
        }
    }
    world.count("directories", "checked");
}
