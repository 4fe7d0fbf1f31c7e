//! Whole runs against a broker with known faults.

mod relay;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::mpsc;

use clap::{Args, Command, FromArgMatches};
use leveret_bench::Arguments;
use leveret_model::Properties;

/// Sends 300 messages. However the run ends, it must leave no queue.
fn run(flags: &str, fault: impl FnMut(u64, &[u8], &mut Vec<u8>) -> usize + Send + 'static) -> ExitCode {
    let relay = relay::start(Box::new(fault));
    let line =
        format!("bench --json -C 300 --queue-type classic --url {} {flags}", relay.lock().unwrap().url);
    let matches = Arguments::augment_args(Command::new("bench")).get_matches_from(line.split_whitespace());
    let status = leveret_bench::run(Arguments::from_arg_matches(&matches).unwrap()).unwrap();
    assert_eq!(relay.lock().unwrap().queues, 0);
    status
}

#[test]
fn an_honest_broker_passes() {
    for flags in ["reliable", "transient", "sync-confirm-1", "latency-confirm", "priority", "-s 140000"] {
        assert_eq!(run(flags, |_, _, _| 1), ExitCode::SUCCESS, "{flags}");
    }
}

#[test]
fn a_loss_fails() {
    assert_eq!(run("--patience 2", |number, _, _| usize::from(number != 77)), ExitCode::FAILURE);
}

#[test]
fn a_duplicate_fails_even_of_the_last_message() {
    for doubled in [77, 300] {
        assert_eq!(run("", move |number, _, _| 1 + usize::from(number == doubled)), ExitCode::FAILURE);
    }
}

#[test]
fn one_flipped_bit_fails() {
    let status = run("", |number, _, body| {
        body[1000] ^= u8::from(number == 77);
        1
    });
    assert_eq!(status, ExitCode::FAILURE);
}

#[test]
fn ids_are_unique_and_keys_take_as_many_values_as_asked() {
    let (sender, receiver) = mpsc::channel();
    let status = run("--message-ids --keys 20 -x 2", move |_, properties, _| {
        let properties = Properties::parse(properties).unwrap();
        let key = properties.headers.unwrap().get("key").unwrap().to_string();
        sender.send((properties.message_id.unwrap().to_vec(), key)).unwrap();
        1
    });
    let (ids, keys): (BTreeSet<_>, BTreeSet<_>) = receiver.try_iter().unzip();
    assert_eq!((status, ids.len(), keys.len()), (ExitCode::SUCCESS, 600, 20));
}
