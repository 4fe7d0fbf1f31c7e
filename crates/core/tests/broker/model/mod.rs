//! Random histories of several clients, with power cuts, checkpoints and compaction, against a plain
//! reference. To add a feature, give `reference` its rule and `actions` a row.

mod actions;
mod history;
mod reference;

use self::history::History;
use crate::harness::for_each_seed;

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
    let mut history = History::new(0);
    history.node.disk.ignore_file_syncs();
    play(&mut history);
}
