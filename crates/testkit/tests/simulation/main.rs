//! The real protocol, engine, persistence and store, on a simulated disk and clock, with random clients and faults.
//!
//! The clients remember what they were told. After each fault a copy of the disk is started, and what it
//! holds must agree with that memory. A seed decides everything. `docs/internals/testing.md` has
//! the method.

/// Fails the history unless the condition holds. The tests of sabotage look for these words.
macro_rules! promise {
    ($holds:expr, $($complaint:tt)+) => {
        assert!($holds, "broken promise: {}", format_args!($($complaint)+))
    };
}

mod clients;
mod drain;
mod findings;
mod history;
mod lanes;
mod memory;
mod message;
mod mqtt;
mod others;
mod process;
mod promises;
mod run;
mod streams;
mod tally;
mod world;

use leveret_testkit::for_each_seed;

use self::tally::Tally;
use self::world::Population::{Everyone, OnlyMqtt};
use self::world::Sabotage;

#[test]
fn no_fault_breaks_a_promise() {
    let mut tally = Tally::default();
    for_each_seed(0..100, |seed| tally.absorb(history::play(seed, Everyone, None)));
    println!("{tally}");
}

#[test]
fn mqtt_delivers_qos_2_exactly_once() {
    let mut tally = Tally::default();
    for_each_seed(0..30, |seed| tally.absorb(history::play(seed, OnlyMqtt, None)));
    println!("{tally}");
}

#[test]
fn a_seed_replays_the_same_history() {
    assert_eq!(history::play(1, Everyone, None), history::play(1, Everyone, None));
    assert_ne!(history::play(1, Everyone, None), history::play(2, Everyone, None));
}

fn sabotage(sabotage: Sabotage) {
    for seed in 0..10 {
        history::play(seed, Everyone, Some(sabotage));
    }
}

#[test]
#[should_panic(expected = "broken promise")]
fn a_missing_sync_is_caught() {
    sabotage(Sabotage::SkipFileSyncs);
}

#[test]
#[should_panic(expected = "broken promise")]
fn a_missing_directory_sync_is_caught() {
    sabotage(Sabotage::SkipDirectorySyncs);
}

#[test]
#[should_panic(expected = "broken promise")]
fn a_missing_gate_is_caught() {
    sabotage(Sabotage::BypassGate);
}

#[test]
#[should_panic(expected = "broken promise: device")]
fn a_missing_gate_is_caught_by_mqtt_alone() {
    for seed in 0..10 {
        history::play(seed, OnlyMqtt, Some(Sabotage::BypassGate));
    }
}
