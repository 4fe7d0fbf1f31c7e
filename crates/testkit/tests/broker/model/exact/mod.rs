//! Random histories with every guarantee switched on, against a reference that knows each message's
//! place, state, counts and history. The disk keeps up, so a crash must lose nothing.
//!
//! The clock moves in whole seconds and most durations lie between two, so how soon a timer fires does
//! not matter. The broker is left two choices: which consumer gets a message, and the order of the
//! letters that die together. To add a feature, give `rules` a field, `reference` its rule and `actions`
//! a row.

mod actions;
mod channel;
mod comparison;
mod history;
mod ledger;
mod message;
mod operator;
mod queue;
mod reference;
mod rules;

use self::history::History;
use crate::harness::for_each_seed;

#[test]
fn the_guarantees_agree_with_the_reference() {
    for_each_seed(0..8, |seed| {
        let mut history = History::new(seed);
        (0..400).for_each(|_| actions::act(&mut history));
        history.compare();
        history.compare_ledger();
    });
}
