//! What an operator may do next, and what may befall the machine.

use leveret_model::{Actor, Command, ErrorKind, PolicyKind, Repair, RepairAction, RepairOutcome, Target};
use leveret_testkit::Operator;

use super::super::policy;
use super::channel::Channel;
use super::history::History;
use super::message::DELAYS;
use super::queue::{State, Stay};
use super::rules::{TICK_MS, WORK_QUEUES};
use crate::harness::{self, replay_of};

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
    let count = harness::cancel_delayed(node, Actor::Operator, DELAYS, id.as_deref()).unwrap();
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
    let id = random.choice(&letters).and_then(|it| it.message.id.clone()).filter(|_| random.bool());
    replay.selection.ids = id.clone().map(|id| vec![id]);
    replay.is_dry_run = random.u8(0..6) == 0;
    replay.limit = if meets_limits { Some(1) } else { random.bool().then(|| random.u64(1..4)) };
    let outcome: RepairOutcome =
        node.execute(Actor::Operator, Command::Repair(replay.clone().into())).unwrap();

    let (mut moved, mut duplicates, mut skipped) = (0, 0, 0);
    for letter in letters.iter().filter(|it| id.is_none() || it.message.id == id) {
        let target = letter.died_in.unwrap();
        let first = reference.queues[target].first_copy(&letter.message, reference.now);
        match first {
            _ if replay.limit == Some(moved + duplicates) => break,
            _ if (letter.is_finished_late && id.is_none())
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
    let found = (outcome.by_queue.values().sum(), outcome.duplicates, outcome.skipped.values().sum());
    assert_eq!(found, (moved, duplicates, skipped), "{replay:?} {outcome:?}");
    reference.is_order_open = moved > 1;
}

/// The ready and the waiting messages of a work queue that have a random group header, as a repair means them.
fn choose(history: &mut History, action: RepairAction) -> (&'static str, Repair, Vec<Stay>) {
    let (name, group) =
        (history.random.choice(WORK_QUEUES).unwrap(), format!("g{}", history.random.u8(0..3)));
    let is_chosen =
        |stay: &&Stay| stay.state != State::Unacked && stay.message.group.as_ref() == Some(&group);
    let queue = &history.reference.queues[name];
    let mut chosen: Vec<_> = queue.in_order().filter(is_chosen).cloned().collect();
    if queue.rules.group_by.is_some() {
        chosen.sort_by_key(|stay| stay.serial);
    }
    let mut repair = Repair::new("/", name, action);
    repair.selection.headers.push(("group".into(), group));
    (name, repair, chosen)
}

/// One message, since between two a delivery may make room and a drop may free a key.
pub fn move_or_copy(history: &mut History) {
    let (target, is_copy) = (history.random.choice(WORK_QUEUES).unwrap(), history.random.u8(0..4) == 0);
    let action = if is_copy { RepairAction::Copy } else { RepairAction::Move };
    let (name, repair, chosen) = choose(history, action(Target::queue(target)));
    let History { node, reference, .. } = history;
    let (queue, now) = (&reference.queues[target], reference.now);
    // Where a message would expire or be pushed out at one moment, either is right.
    let is_open = |stay: &Stay| {
        (stay.message.ttl_ms.is_some() && queue.rules.drops_head())
            || (stay.message.receipt_to.is_some() && !queue.rules.uses_a_guarantee())
            || queue.first_copy(&stay.message, now).is_some_and(|first| first.body_differs.is_none())
    };
    // The comparison tells dead letters apart by their number and their queue.
    let stays = || reference.queues.values().flat_map(|queue| &queue.stays);
    let has_twin = |stay: &Stay| stays().filter(|it| it.message.number == stay.message.number).count() > 1;
    if name == target || chosen.iter().any(has_twin) || chosen.iter().any(is_open) {
        return;
    }
    let command = Command::Repair(Repair { limit: Some(1), ..repair }.into());
    let outcome: RepairOutcome = node.execute(Actor::Operator, command).unwrap();

    let stays =
        |stay: &&Stay| queue.first_copy(&stay.message, now).is_some_and(|it| it.body_differs == Some(true));
    let skipped = chosen.iter().take_while(stays).count();
    assert_eq!(outcome.skipped.values().sum::<u64>(), skipped as u64, "{outcome:?}");
    let found = (outcome.done, outcome.duplicates, outcome.stopped.is_some());
    let Some(stay) = chosen.get(skipped) else { return assert_eq!(found, (0, 0, false)) };
    let first = queue.first_copy(&stay.message, now);
    if first.is_none() && (queue.refuses(1) || queue.would_drop_head()) {
        return assert_eq!(found, (0, 0, true));
    }
    assert_eq!(found, (first.is_none().into(), first.is_some().into(), false));
    let mut message = stay.message.clone();
    if is_copy {
        message.receipt_to = None;
    } else {
        reference.take_out(name, stay.serial, "moved");
    }
    match first {
        Some(first) => reference.drop_duplicate(target, &message, first),
        None => reference.add(target, &message, None),
    }
}

pub fn delete_chosen(history: &mut History) {
    let (name, repair, chosen) = choose(history, RepairAction::Delete);
    let command = Command::Repair(Repair { limit: Some(1), ..repair }.into());
    let outcome: RepairOutcome = history.node.execute(Actor::Operator, command).unwrap();
    assert_eq!(outcome.done, chosen.len().min(1) as u64);
    chosen.iter().take(1).for_each(|stay| history.reference.leave(name, stay.serial, "purged"));
}

pub fn pause_or_resume(history: &mut History) {
    let (name, is_paused) = (history.random.choice(WORK_QUEUES).unwrap(), history.random.u8(0..3) == 0);
    let command = Command::SetPaused { vhost: "/".into(), queue: name.into(), is_paused };
    history.node.execute::<()>(Actor::Operator, command).unwrap();
    history.reference.queue(name).is_paused = is_paused;
}

pub fn forget_key(history: &mut History) {
    let History { node, random, reference, .. } = history;
    let (name, now) = (random.choice(WORK_QUEUES).unwrap(), reference.now);
    let queue = reference.queue(name);
    let Some(key) = random.choice(queue.windows.keys().cloned().collect::<Vec<_>>()) else { return };
    let command = Command::ForgetKey { vhost: "/".into(), queue: name.into(), key: key.clone() };
    let expected = match queue.windows[&key].iter().any(|&(end, _)| end > now) {
        _ if queue.stays.iter().any(|stay| stay.key.as_ref() == Some(&key)) => {
            Err(ErrorKind::PreconditionFailed)
        }
        true => Ok(()),
        false => Err(ErrorKind::NotFound),
    };
    assert_eq!(node.execute::<()>(Actor::Operator, command).map_err(|error| error.kind), expected);
    if expected.is_ok() {
        queue.windows.remove(&key);
    }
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
