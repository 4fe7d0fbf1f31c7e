//! Random damage anywhere in a directory. Nothing is altered or invented, and every loss is told of: by a
//! check, by a repair, and by a broker that starts without either.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use leveret_engine::{LOST_AND_FOUND, LogEvent, SalvagedQueue};
use leveret_persistence::recover;
use leveret_store::{Error, Options};

use super::files::{Files, check};
use super::{Contents, scenario};
use crate::harness::*;

static WHOLE: LazyLock<Files> = LazyLock::new(scenario::tell);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Harm {
    Flip,
    Cut,
    Overwrite,
    Delete,
}

fn harm(files: &mut Files, harm: Harm, random: &mut Rng) {
    // The journal that a start replays has most of the cases.
    let is_wanted = |name: &str, journal_only: bool| !journal_only || name.starts_with("journal-");
    let journal_only = random.bool();
    let names = files.0.iter().filter(|(name, bytes)| !bytes.is_empty() && is_wanted(name, journal_only));
    let name = random.choice(names.map(|(name, _)| name.clone()).collect::<Vec<_>>()).unwrap();
    let bytes = files.0.get_mut(&name).unwrap();
    // Most of a segment is padding, so most harm is aimed at what is not.
    let tries = if random.u8(..8) == 0 { 0 } else { 10_000 };
    let aimed = (0..tries).map(|_| random.usize(..bytes.len())).find(|at| !matches!(bytes[*at], 0 | b' '));
    let at = aimed.unwrap_or_else(|| random.usize(..bytes.len()));
    let at = (at + random.usize(..8)).min(bytes.len() - 1);
    println!("{harm:?} {name} at {at}");
    match harm {
        Harm::Flip => bytes[at] ^= 1 << random.u8(..8),
        Harm::Cut => bytes.truncate(if random.u8(..4) == 0 { at / 4096 * 4096 } else { at }),
        Harm::Overwrite => {
            let size = random.choice([16, 512, 4096]).unwrap();
            let sector = bytes.chunks_mut(size).nth(at / size).unwrap();
            if random.bool() { sector.fill(0) } else { random.fill(sector) }
        }
        Harm::Delete => drop(files.0.remove(&name)),
    }
}

/// How many of each queue's messages are not there. The rest must be as they were, and in order.
fn missing(found: &Contents) -> Vec<(String, u64)> {
    let mut missing = Vec::new();
    for (queue, expected) in scenario::expected_contents() {
        let found = found.get(&queue).map_or(&[][..], Vec::as_slice);
        let mut rest = expected.iter();
        assert!(found.iter().all(|body| rest.any(|it| it == body)), "{queue} has {found:?}");
        missing
            .extend((found.len() < expected.len()).then(|| (queue, (expected.len() - found.len()) as u64)));
    }
    missing
}

/// With records lost, messages that had left can be back.
fn assert_nothing_invented(found: &Contents) {
    let finished = ["purged", "acked", "refused", "deleted", "done"].map(String::from);
    let held = scenario::expected_contents().into_values().flatten();
    let published: Vec<_> = held.chain(finished).chain(numbers(0..10)).collect();
    found
        .values()
        .flatten()
        .for_each(|body| assert!(published.contains(body), "{body:?} was never published"));
}

const AUDIT_TRAIL: &str = "audit trail";

fn audit_entries(node: &Node) -> u64 {
    node.act(|broker| broker.status().audit().entries)
}

fn is_lost_message(event: &LogEvent) -> bool {
    matches!(event, LogEvent::MessageLost { queue, .. } if **queue != *AUDIT_TRAIL.as_bytes())
}

fn start_without_repair(files: &Files) {
    let disk = files.disk();
    let warnings = match recover(Arc::new(disk.clone()), Path::new(DATA_DIRECTORY), Options::default()) {
        Ok((_, handles)) => handles.found.damage,
        Err(Error::NewerFormat { .. }) => return,
        Err(error) => {
            assert!(error.to_string().contains("leveret check --data-dir /data --repair"), "{error}");
            return;
        }
    };
    let node = files.start();
    let found = scenario::found_contents(&node);
    assert_nothing_invented(&found);
    if warnings.is_empty() {
        let told = node.log_events().into_iter().filter(is_lost_message).count();
        assert_eq!(missing(&found).iter().map(|(_, count)| count).sum::<u64>(), told as u64);
        scenario::expect_definitions(&node);
    }
}

fn check_and_repair(files: &Files, is_one_bit: bool) {
    let disk = files.disk();
    let checkup =
        match leveret_check::Checkup::run(Arc::new(disk.clone()), DATA_DIRECTORY.as_ref(), &mut |_, _| ()) {
            Err(Error::NewerFormat { .. }) => return println!("outcome: the format seems newer"),
            checkup => checkup.unwrap(),
        };
    assert!(Files::on(&disk) == *files, "a check has changed the directory");
    let (findings, is_sound) = (checkup.findings().clone(), checkup.is_sound());
    let lost = checkup.salvaged().queues.iter().filter(|queue| queue.lost > 0);
    let lost = lost.map(|SalvagedQueue { vhost, name, lost, .. }| (format!("{vhost}/{name}"), *lost));
    let mut lost: Vec<_> = lost.collect();
    lost.sort();
    println!(
        "{findings:?}\noutcome: sound {is_sound}, bodies {}, records {}, rows {}",
        !lost.is_empty(),
        findings.lacks_records(),
        findings.lacks_rows
    );
    if is_sound {
        assert!(!findings.lacks_records() && !findings.lacks_rows);
        drop(checkup);
    } else {
        checkup.repair("report").unwrap();
        disk.power_cut();
        assert!(check(&disk).is_sound(), "{:?}", check(&disk).findings());
    }
    let repaired = Files::on(&disk);
    for name in
        findings.corruptions.iter().map(|corruption| corruption.path.file_name().unwrap().to_str().unwrap())
    {
        let is_kept = |bytes| repaired.0.values().any(|kept| kept == bytes);
        assert!(files.0.get(name).is_none_or(is_kept), "{name} is not kept");
    }

    let node = repaired.start();
    let found = scenario::found_contents(&node);
    assert_nothing_invented(&found);
    if !findings.lacks_records() {
        let lost_entries = audit_entries(&WHOLE.start()) - audit_entries(&node);
        let of_trail = (lost_entries > 0).then(|| (format!("/{AUDIT_TRAIL}"), lost_entries));
        assert_eq!(of_trail.into_iter().chain(missing(&found)).collect::<Vec<_>>(), lost);
        scenario::expect_definitions(&node);
        if lost.is_empty() && !findings.lacks_rows {
            scenario::expect_keys_and_ledger(&node);
            scenario::expect_sequel(&node);
        }
    } else if is_one_bit {
        assert_all_are_somewhere(&found);
    }
    node.advance(20 * 86_400_000);
    assert!(!node.log_events().iter().any(|it| matches!(it, LogEvent::MessageLost { .. })));
    node.reclaim();
    node.restart_after(|disk| assert!(check(disk).is_sound()));
}

/// One bit cannot harm both a record and a body.
fn assert_all_are_somewhere(found: &Contents) {
    let sheltered =
        found.iter().filter(|(queue, _)| queue.starts_with(LOST_AND_FOUND)).flat_map(|(_, bodies)| bodies);
    for (queue, expected) in scenario::expected_contents() {
        let places: Vec<_> = found.get(&queue).into_iter().flatten().chain(sheltered.clone()).collect();
        assert!(
            expected.iter().all(|body| places.contains(&body)),
            "{queue} lacks some of {expected:?}: {found:?}"
        );
    }
}

#[test]
fn no_damage_is_taken_for_good_data_or_passed_over_in_silence() {
    for_each_seed(0..80, |seed| {
        let (mut files, mut random) = (WHOLE.clone(), Rng::with_seed(seed));
        let kinds = [Harm::Flip, Harm::Flip, Harm::Flip, Harm::Cut, Harm::Overwrite, Harm::Delete];
        let count = random.choice([1, 1, 1, 2, 4]).unwrap();
        let harms: Vec<_> = (0..count).map(|_| random.choice(kinds).unwrap()).collect();
        println!("seed {seed}");
        harms.iter().for_each(|kind| harm(&mut files, *kind, &mut random));
        start_without_repair(&files);
        check_and_repair(&files, harms == [Harm::Flip]);
    });
}
