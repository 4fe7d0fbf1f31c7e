//! Random histories of several clients, with power cuts, checkpoints and compaction, against a plain
//! reference.
//!
//! This model has plain queues and a slow disk, and `exact` has every guarantee. The crate `simulation` has
//! the guarantees with a slow disk.

mod actions;
mod exact;
mod findings;
mod history;
mod looks;
mod reference;

use leveret_model::{ApplyTo, Pattern, Policy, PolicyKind};

use self::history::History;
use crate::harness::{TableBuf, for_each_seed};

/// A policy for all whose name begins with a match of its own.
pub fn policy(name: &str, definition: &TableBuf) -> Policy {
    Policy {
        vhost: "/".into(),
        kind: PolicyKind::Ordinary,
        name: name.into(),
        pattern: Pattern::new(&format!("^{name}")).unwrap(),
        apply_to: ApplyTo::All,
        priority: 0,
        definition: definition.as_table().into(),
    }
}

fn play(history: &mut History) {
    (0..250).for_each(|_| actions::act(history));
}

#[test]
fn the_broker_agrees_with_the_reference() {
    for_each_seed(0..24, |seed| play(&mut History::new(seed)));
}

#[test]
#[should_panic(expected = "the queues are as at no moment")]
fn a_disk_that_ignores_syncs_is_noticed() {
    let mut history = History::new(5);
    history.node.disk.ignore_file_syncs();
    play(&mut history);
}
