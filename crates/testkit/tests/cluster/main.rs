//! Three and five real nodes in a seeded simulation: Raft, the stores, the engine and the gateways, on simulated
//! disks, clocks and wires. `docs/internals/testing.md` describes it.
//!
//! A seed takes forty times as long without optimisation. With `LEVERET_LOG` set, it prints the faults and the
//! nodes' logs.

mod client;
mod faults;
mod history;
mod host;
mod links;
mod machine;
mod network;
mod node;
mod promises;
mod roles;
mod streams;
mod world;

use std::panic::catch_unwind;

use leveret_testkit::for_each_seed;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::history::Tally;
use self::node::Sabotage;

fn play(seed: u64, sabotage: Sabotage) -> Tally {
    let mut tally = Tally::default();
    history::run(seed, sabotage, &mut tally);
    tally
}

#[test]
#[ignore = "needs --profile search"]
fn no_fault_breaks_a_promise() {
    if std::env::var_os("LEVERET_LOG").is_some() {
        let only_ours = Targets::new()
            .with_targets(["cluster", "leveret_replication", "leveret_store"].map(|it| (it, Level::DEBUG)));
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().without_time().with_target(false))
            .with(only_ours)
            .init();
    }
    let mut tally = Tally::default();
    for_each_seed(0..120, |seed| history::run(seed, Sabotage::None, &mut tally));
    println!("{} faults: {tally:#?}", tally.fault_count());
}

#[test]
#[ignore = "needs --profile search"]
fn a_delivery_is_sent_again_although_the_leaders_journal_lacks_it() {
    (0..12).for_each(history::resend_while_the_disk_hangs);
}

#[test]
#[ignore = "needs --profile search"]
fn a_whole_copy_does_not_spread_the_leaders_damage() {
    (0..3).for_each(history::copy_from_a_damaged_leader);
}

/// Tokio takes a seed only with this setting, which `.cargo/config.toml` has.
#[cfg(tokio_unstable)]
#[test]
#[ignore = "needs --profile search"]
fn a_seed_replays_the_same_history() {
    assert_eq!(play(1, Sabotage::None).digest, play(1, Sabotage::None).digest);
}

/// A defect can break other promises first, so the seeds are searched for this one.
fn expect_broken<T>(promise: &str, history: fn(u64) -> T) {
    let breaks = |seed| {
        let panic = catch_unwind(|| history(seed)).err();
        panic.and_then(|it| it.downcast::<String>().ok()).is_some_and(|message| message.contains(promise))
    };
    assert!((0..100).any(breaks));
}

#[test]
#[ignore = "needs --profile search"]
fn disks_that_ignore_syncs_are_caught() {
    // The nodes find the damage themselves, and refuse to go on.
    expect_broken("is stuck", |seed| play(seed, Sabotage::DisksIgnoreSyncs));
}

#[test]
#[ignore = "needs --profile search"]
fn a_confirm_before_its_commit_is_caught() {
    // A lost message shows first in the stream, where another takes its offset.
    expect_broken("is used twice", |seed| play(seed, Sabotage::GateSkipsCommits));
}

#[test]
#[ignore = "needs --profile search"]
fn a_gateway_that_outstays_its_time_is_caught() {
    (0..3).for_each(|seed| history::cut_off_past_the_timeout(seed, Sabotage::None));
    expect_broken("is held by two consumers", |seed| {
        history::cut_off_past_the_timeout(seed, Sabotage::GatewaysNeverGiveUp)
    });
}
