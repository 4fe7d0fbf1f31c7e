//! What clients and the clock may do next. Each action tells both the broker and the reference.

use super::super::reference::Disposition;
use super::channel::{Channel, Consumer, Transaction};
use super::history::History;
use super::message::Message;
use super::operator;
use super::rules::{TICK_MS, WORK_QUEUES, duration_ms};
use crate::harness::*;

/// Its weight, and what it does with the channel that it is given.
type Action = (usize, fn(&mut History, usize));

const ACTIONS: &[Action] = &[
    (50, publish),
    (50, answer),
    (30, commit),
    (25, tick),
    (20, get),
    (12, consume_or_cancel),
    (10, renew),
    (3, roll_back),
    (3, History::reconnect),
    (2, recover),
    (2, renew_again_and_again),
    (1, lose_again_and_again),
    (8, |history, _| operator::replay(history)),
    (8, |history, _| operator::move_or_copy(history)),
    (3, |history, _| operator::pause_or_resume(history)),
    (3, |history, _| operator::forget_key(history)),
    (2, |history, _| operator::delete_chosen(history)),
    (3, |history, _| operator::set_policy(history)),
    (3, |history, _| operator::restart(history)),
    (2, |history, _| operator::purge(history)),
    (2, |history, _| operator::cancel_delayed(history)),
    (1, |history, _| operator::delete(history)),
    (3, |history, _| history.node.checkpoint()),
    (2, |history, _| history.node.reclaim()),
    (1, |history, _| history.compare_ledger()),
];

pub fn act(history: &mut History) {
    let actions = ACTIONS.iter().flat_map(|&(weight, action)| std::iter::repeat_n(action, weight));
    let action = history.random.choice(actions.collect::<Vec<_>>()).unwrap();
    let index = history.random.usize(..history.channels.len());
    action(history, index);
    history.follow();
    if history.random.u8(..history.steps_per_comparison) == 0 {
        history.compare();
    }
}

fn publish(history: &mut History, index: usize) {
    let History { node, random, reference, channels, sent, .. } = history;
    let (mut message, channel) = (Message::random(random, sent.len() as u64), &mut channels[index]);
    // With the id or key of a message that the channel holds, it would be a consumer's copy.
    for held in channel.numbers().map(|number| &sent[number as usize]) {
        message.id.take_if(|id| held.id.as_ref() == Some(id));
        message.key.take_if(|key| held.key.as_ref() == Some(key));
    }
    sent.push(message.clone());
    let targets = WORK_QUEUES.into_iter().filter(|name| message.is_for(name));
    let rules: Vec<_> = targets.map(|name| &reference.queues[name].rules).collect();
    message.ttl_ms.take_if(|_| rules.iter().any(|rules| rules.drops_head()));
    // These queues store a transient message too.
    let is_stored = rules.iter().all(|rules| rules.is_quorum || rules.deduplication.is_some());
    message.is_persistent =
        !is_stored || channel.transaction.is_some() || message.delay_ms.is_some() || random.bool();
    message.write(&channel.client);
    node.run();
    if let Some(transaction) = &mut channel.transaction {
        return transaction.publishes.push(message);
    }
    let expected = if reference.publish(&message) { "basic.ack" } else { "basic.nack" };
    assert_eq!(confirms(channel), [expected], "for {message:?}");
}

fn confirms(channel: &Channel) -> Vec<&'static str> {
    channel.client.take(|it| it.name() != "basic.deliver").iter().map(Received::name).collect()
}

fn answer(history: &mut History, index: usize) {
    let History { random, reference, channels, .. } = history;
    let Channel { client, held, transaction, .. } = &mut channels[index];
    let Some(delivery_tag) = random.choice(held.keys().copied()) else { return };
    let multiple = random.u8(0..4) == 0;
    let verdicts =
        [Disposition::Ack, Disposition::Ack, Disposition::Requeue, Disposition::Requeue, Disposition::Reject];
    let disposition = random.choice(verdicts).unwrap();
    match disposition {
        Disposition::Ack => client.send(BasicAck { delivery_tag, multiple }),
        _ => client.send(BasicNack { delivery_tag, multiple, requeue: disposition == Disposition::Requeue }),
    }
    let first = if multiple { 0 } else { delivery_tag };
    for (tag, delivery) in held.extract_if(first..=delivery_tag, |_, _| true) {
        match transaction {
            Some(transaction) => transaction.answers.push((tag, delivery, disposition)),
            None => delivery.settle(reference, disposition),
        }
    }
}

fn commit(history: &mut History, index: usize) {
    let (reference, channel) = (&mut history.reference, &mut history.channels[index]);
    let Some(transaction) = &mut channel.transaction else { return };
    let mut acks = transaction.answers.iter().filter(|(.., disposition)| *disposition == Disposition::Ack);
    if !reference.takes_all(&transaction.publishes) || acks.any(|(_, it, _)| it.is_stale(reference)) {
        channel.client.send(TxCommit {});
        channel.has_failed = true;
        return channel.close(reference);
    }
    channel.client.call(TxCommit {});
    let Transaction { publishes, answers } = std::mem::take(transaction);
    publishes.iter().for_each(|message| assert!(reference.publish(message)));
    answers.iter().for_each(|(_, delivery, disposition)| delivery.settle(reference, *disposition));
}

fn roll_back(history: &mut History, index: usize) {
    let channel = &mut history.channels[index];
    if channel.transaction.is_some() {
        channel.client.send(TxRollback {});
        channel.client.take(|it| it.name() == "tx.rollback-ok");
        channel.roll_back();
        channel.time_out(&mut history.reference);
    }
}

fn tick(history: &mut History, _: usize) {
    history.node.leap(TICK_MS);
    history.reference.now += TICK_MS;
    history.channels.iter_mut().for_each(|channel| channel.time_out(&mut history.reference));
}

fn get(history: &mut History, index: usize) {
    let name = history
        .random
        .choice(history.reference.queues.keys().copied().chain(WORK_QUEUES).collect::<Vec<_>>());
    let no_ack = history.random.u8(0..5) == 0;
    get_from(history, index, name.unwrap(), no_ack);
}

fn get_from(history: &mut History, index: usize, name: &'static str, no_ack: bool) {
    let (reference, channel) = (&mut history.reference, &mut history.channels[index]);
    let got = channel.client.call(BasicGet { queue: name.as_bytes(), no_ack, ticket: 0 });
    let next = reference.queues[name].deliverable().next().map(|stay| stay.serial);
    assert_eq!(got.name() == "basic.get-ok", next.is_some(), "{name} has given {got:?}");
    if let Some(stay) = next {
        channel.receive(reference, name, stay, &got);
        if no_ack {
            channel.held.remove(&got.tag()).unwrap().settle(reference, Disposition::Ack);
        }
    }
}

fn consume_or_cancel(history: &mut History, index: usize) {
    let History { random, reference, channels, .. } = history;
    let (name, channel) = (random.choice(WORK_QUEUES).unwrap(), &mut channels[index]);
    let queue = name.as_bytes();
    match channel.consumers.get(name) {
        // Nothing is promised of a consumer's own timeout once it is cancelled.
        Some(Consumer { timeout_ms: Some(_), .. }) => {}
        Some(_) => {
            channel.client.call(BasicCancel { consumer_tag: queue, no_wait: false });
            channel.consumers.remove(name);
        }
        // Deliveries would race with the drops.
        None if reference.queues[name].rules.drops_head() => {}
        None => {
            let timeout_ms = (random.u8(0..5) == 0).then(|| duration_ms(random, 4));
            let timeout = timeout_ms.map(|ms| ("x-consumer-timeout", Value::Integer(ms.cast_signed())));
            let table = arguments(timeout.as_slice());
            let arguments = table.as_table();
            channel.client.call(BasicConsume { queue, consumer_tag: queue, arguments, ..Default::default() });
            channel.consumers.insert(name, Consumer { serial: reference.next_serial(), timeout_ms });
        }
    }
}

fn renew(history: &mut History, index: usize) {
    let History { node, random, reference, channels, .. } = history;
    let channel = &mut channels[index];
    let tag = random.choice(channel.held.keys().copied()).filter(|_| random.bool());
    let key = tag.map_or("*".into(), |tag| tag.to_string());
    let (exchange, routing_key) = (b"amq.leveret.lease", key.as_bytes());
    let publish = BasicPublish { exchange, routing_key, mandatory: true, ..Default::default() };
    channel.client.write_message(publish, &TRANSIENT.encode(), b"");
    node.run();
    let live =
        channel.held.iter_mut().filter(|(it, held)| tag.is_none_or(|tag| tag == **it) && !held.is_late);
    let is_lost = live.map(|(_, delivery)| delivery.renewed_at = reference.now).count() == 0;
    let expected = [is_lost.then_some("basic.return"), channel.transaction.is_none().then_some("basic.ack")];
    assert_eq!(confirms(channel), Vec::from_iter(expected.into_iter().flatten()));
}

/// Chance alone seldom reaches the longest lease.
fn renew_again_and_again(history: &mut History, index: usize) {
    for _ in 0..history.random.u8(2..6) {
        renew(history, index);
        tick(history, index);
        history.follow();
    }
}

fn recover(history: &mut History, index: usize) {
    history.channels[index].client.call(BasicRecover { requeue: true });
    history.channels[index].lose_held(&mut history.reference);
}

/// Chance alone does not reach the limits of 20.
fn lose_again_and_again(history: &mut History, index: usize) {
    let name = history.random.choice(WORK_QUEUES).unwrap();
    for _ in 0..history.random.u8(15..25) {
        get_from(history, index, name, false);
        history.follow();
        recover(history, index);
        history.follow();
    }
}
