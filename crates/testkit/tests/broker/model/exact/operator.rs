//! What an operator may do next, and what may befall the machine.

use leveret_model::{Actor, Command, PolicyKind, ReplayOutcome};
use leveret_testkit::Operator;

use super::super::policy;
use super::channel::Channel;
use super::history::History;
use super::message::DELAYS;
use super::queue::State;
use super::rules::{TICK_MS, WORK_QUEUES};
use crate::harness::replay_of;

pub fn purge(history: &mut History) {
    let name = history.random.choice(history.reference.queues.keys().copied()).unwrap();
    history.operator.purge(name);
    history.reference.leave_all(name, "purged", |stay| stay.state != State::Unacked);
}

/// The queue comes back with other rules.
pub fn delete(history: &mut History) {
    let name = history.random.choice(WORK_QUEUES).unwrap();
    history.operator.delete(name);
    history.reference.leave_all(name, "deleted", |_| true);
    for index in 0..history.channels.len() {
        history.channels[index].client.take(|it| it.name() == "basic.cancel");
    }
    for index in 0..history.channels.len() {
        if history.channels[index].uses(name) {
            history.reconnect(index);
            history.follow();
        }
    }
    _ = history.node.call(|broker| broker.remove_policy(PolicyKind::Ordinary, "/", name));
    history.declare_work_queue(name);
}

pub fn set_policy(history: &mut History) {
    let name = history.random.choice(WORK_QUEUES).unwrap();
    let rules = &mut history.reference.queue(name).rules;
    rules.extend(&mut history.random);
    let definition = rules.table("");
    // A policy without keys is refused.
    if !definition.as_table().is_empty() {
        history.node.call(|broker| broker.put_policy(&policy(name, &definition))).unwrap();
    }
}

pub fn cancel_delayed(history: &mut History) {
    let History { node, random, reference, .. } = history;
    let id = random.choice(&reference.delayed).and_then(|(_, it)| it.id.clone()).filter(|_| random.bool());
    let cancel =
        Command::CancelDelayed { vhost: "/".into(), exchange: DELAYS.into(), message_id: id.clone() };
    let count: u64 = node.execute(Actor::Operator, cancel).unwrap();
    let cancelled: Vec<_> = reference.delayed.extract_if(.., |(_, it)| id.is_none() || it.id == id).collect();
    assert_eq!(count, cancelled.len() as u64);
    cancelled.iter().for_each(|(_, message)| _ = reference.report(message, None, "purged", 0));
}

pub fn replay(history: &mut History) {
    let History { node, random, reference, .. } = history;
    let sources = reference.queues.keys().copied().filter(|name| !WORK_QUEUES.contains(name));
    let name = random.choice(sources.collect::<Vec<_>>()).unwrap();
    let letters = reference.queues[name].stays.iter().filter(|stay| stay.state == State::Ready);
    let letters: Vec<_> = letters.cloned().collect();
    let first_copies =
        letters.iter().filter_map(|it| reference.queues[it.died_in?].first_copy(&it.message, reference.now));
    if first_copies.into_iter().any(|first| first.body_differs.is_none()) {
        return;
    }
    // Between two moves, a delivery may make room and a drop may free a key.
    let meets_limits =
        letters.iter().any(|it| reference.queues[it.died_in.unwrap()].rules.max_length.is_some());
    let mut replay = replay_of(name);
    replay.message_id =
        random.choice(&letters).and_then(|it| it.message.id.clone()).filter(|_| random.bool());
    replay.is_dry_run = random.u8(0..6) == 0;
    replay.limit = if meets_limits { Some(1) } else { random.bool().then(|| random.u64(1..4)) };
    let outcome: ReplayOutcome = node.execute(Actor::Operator, Command::Replay(replay.clone())).unwrap();

    let (mut moved, mut duplicates, mut skipped) = (0, 0, 0);
    for letter in
        letters.iter().filter(|it| replay.message_id.is_none() || it.message.id == replay.message_id)
    {
        let target = letter.died_in.unwrap();
        let first = reference.queues[target].first_copy(&letter.message, reference.now);
        match first {
            _ if replay.limit == Some(moved + duplicates) => break,
            _ if (letter.is_finished_late && replay.message_id.is_none())
                || first.is_some_and(|it| it.body_differs == Some(true)) =>
            {
                skipped += 1;
                continue;
            }
            Some(_) => duplicates += 1,
            None if reference.queues[target].refuses(1) || reference.queues[target].would_drop_head() => {
                skipped += 1;
                continue;
            }
            None => moved += 1,
        }
        if !replay.is_dry_run {
            reference.take_out(name, letter.serial, "acked");
            match first {
                Some(first) => reference.drop_duplicate(target, &letter.message, first),
                None => reference.add(target, &letter.message, None),
            }
        }
    }
    let found = (outcome.replayed.values().sum(), outcome.duplicates, outcome.skipped.values().sum());
    assert_eq!(found, (moved, duplicates, skipped), "{replay:?} {outcome:?}");
    reference.is_order_open = moved > 1;
}

pub fn restart(history: &mut History) {
    let History { node, random, reference, channels, operator, .. } = history;
    let is_clean = random.u8(0..3) == 0;
    if is_clean {
        node.stop();
        node.checkpoint();
    }
    node.leap(random.u64(1..4) * TICK_MS);
    match random.bool() {
        _ if is_clean => node.restart_after(|_| ()),
        true => node.power_cut(),
        false => node.power_cut_after(random.u64(0..80)),
    }
    reference.now = node.now().0;
    reference.restart(is_clean);
    *operator = node.connect();
    channels.fill_with(|| Channel::open(node, random));
}
