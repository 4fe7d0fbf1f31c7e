//! The end of a history. A message that is there must also come out, so consumers now take everything.

use leveret_model::{RepairOutcome, UNDELIVERED};

use crate::clients::Clients;
use crate::findings::Findings;
use crate::lanes::{self, Lane, VHOST};
use crate::process::Process;
use crate::promises;
use crate::world::World;

/// Longer than any delay or pause, even one that began before the clock jumped back.
const LONG_WAIT_MS: u64 = 24 * 3_600_000;
/// Nothing is heard while a body is read or a group waits for its sync.
const QUIET_TURNS: u8 = 3;

pub fn drain(world: &World) {
    world.advance(LONG_WAIT_MS);
    let process = Process::start(&world.disk, world.now.get(), &mut world.random()).unwrap();
    process.come_to_rest();
    if process.engine.borrow().topology().queue_id(VHOST, lanes::RECEIPTS).is_some() {
        lanes::restore_routes(&mut process.engine.borrow_mut());
        Lane::ALL
            .into_iter()
            .for_each(|lane| lanes::set_paused(&mut process.engine.borrow_mut(), lane, false));
        let replay: RepairOutcome = process.complete(lanes::replay(UNDELIVERED)).unwrap();
        world.tally.borrow_mut().add("undelivered messages", "replayed at the end", replay.done);
    }
    let mut clients = Clients::draining(&mut process.engine.borrow_mut(), &world.memory.borrow());
    let mut quiet_turns = 0;
    while quiet_turns < QUIET_TURNS {
        quiet_turns = if clients.exchange(&process, world) { 0 } else { quiet_turns + 1 };
        process.come_to_rest();
    }

    let taken = world.memory.borrow().devices.check_complete();
    world.tally.borrow_mut().add("MQTT messages", "taken exactly once", taken);
    let findings = Findings::of(&process);
    for (place, messages) in findings.ready.iter().chain(&findings.waiting) {
        promise!(
            messages.is_empty() || place.lane == Lane::Results,
            "{place:?} does not give up its messages"
        );
    }
    promises::check(&mut world.memory.borrow_mut(), &findings);
}
