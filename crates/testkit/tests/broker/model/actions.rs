//! What may happen next in a history. Each action tells both the broker and the reference.

use super::history::{Actor, History};
use super::reference::{Disposition, Effect, Message, QUEUES, shape};
use crate::harness::*;

/// Its weight, and what it does with the actor that it is given.
type Action = (usize, fn(&mut History, usize));

/// These wait for no answer, and so can also happen while the disk is slow.
const HASTY: &[Action] = &[(8, publish), (8, settle), (4, commit), (1, purge), (1, reconnect)];
const PATIENT: &[Action] = &[
    (6, get),
    (3, consume_or_cancel),
    (1, roll_back),
    (2, count),
    (1, |history, _| history.node.checkpoint()),
    (1, |history, _| history.node.reclaim()),
    (2, slow_spell),
];

pub fn act(history: &mut History) {
    let patient = if history.is_disk_slow() { &[] } else { PATIENT };
    let actions =
        HASTY.iter().chain(patient).flat_map(|&(weight, action)| std::iter::repeat_n(action, weight));
    let action = history.random.choice(actions.collect::<Vec<_>>()).unwrap();
    let actor = history.random.usize(..history.actors.len());
    action(history, actor);
    history.observe();
}

fn any_queue(history: &mut History) -> &'static str {
    QUEUES[history.random.usize(..QUEUES.len())].name
}

fn publish(history: &mut History, actor: usize) {
    let queue = Some(any_queue(history)).filter(|_| history.random.u8(0..4) > 0);
    let (exchange, routing_key) = (if queue.is_some() { "" } else { "amq.fanout" }, queue.unwrap_or(""));
    let publish = BasicPublish {
        exchange: exchange.as_bytes(),
        routing_key: routing_key.as_bytes(),
        ..Default::default()
    };
    let priority = history.random.u8(0..5);
    for _ in 0..history.random.u8(1..8) {
        history.last_number += 1;
        let message = Message { number: history.last_number, priority, persistent: history.random.bool() };
        let properties = Properties {
            priority: Some(priority),
            ..if message.persistent { *PERSISTENT } else { *TRANSIENT }
        };
        history.actors[actor].client.write_message(publish, &properties.encode(), &message.body());
        let effect = Effect::Publish(queue, message);
        if let Some(staged) = &mut history.actors[actor].staged {
            staged.push(effect);
        } else {
            let is_stored = message.persistent && queue.is_none_or(|queue| shape(queue).durable);
            let moment = history.apply(&[effect]);
            history.actors[actor].promises.push(if is_stored { moment } else { 0 });
        }
    }
    history.node.run();
}

fn settle(history: &mut History, actor: usize) {
    let History { random, actors, .. } = history;
    let Actor { client, held, staged, settling, .. } = &mut actors[actor];
    let Some(delivery_tag) = random.choice(held.keys().copied()) else { return };
    let multiple = random.bool();
    let disposition = random
        .choice([Disposition::Ack, Disposition::Ack, Disposition::Requeue, Disposition::Reject])
        .unwrap();
    match disposition {
        Disposition::Ack => client.send(BasicAck { delivery_tag, multiple }),
        _ => client.send(BasicNack { delivery_tag, multiple, requeue: disposition == Disposition::Requeue }),
    }
    let first = if multiple { 0 } else { delivery_tag };
    let settled: Vec<_> = held.extract_if(first..=delivery_tag, |_, _| true).collect();
    let effects: Vec<_> = settled.iter().map(|&(_, place)| Effect::Settle(place, disposition)).collect();
    if let Some(staged) = staged {
        staged.extend(effects);
        settling.extend(settled);
    } else {
        history.apply(&effects);
    }
}

fn commit(history: &mut History, actor: usize) {
    let Some(effects) = history.actors[actor].staged.as_mut().map(std::mem::take) else { return };
    let moment = history.apply(&effects);
    let Actor { client, settling, promises, .. } = &mut history.actors[actor];
    settling.clear();
    promises.push(moment);
    client.send(TxCommit {});
}

fn roll_back(history: &mut History, actor: usize) {
    let Actor { client, staged: Some(staged), held, settling, .. } = &mut history.actors[actor] else {
        return;
    };
    client.call(TxRollback {});
    staged.clear();
    held.append(settling);
}

fn purge(history: &mut History, actor: usize) {
    let queue = any_queue(history);
    // A delivery that waits at the gate would be spared, unknown to the reference.
    if !history.is_disk_slow() || history.actors.iter().all(|actor| !actor.consumes.contains(queue)) {
        history.actors[actor].client.send(QueuePurge { queue: queue.as_bytes(), no_wait: true, ticket: 0 });
        history.apply(&[Effect::Purge(queue)]);
    }
}

fn reconnect(history: &mut History, actor: usize) {
    let Actor { client, held, settling, .. } = &history.actors[actor];
    client.vanish();
    let requeues: Vec<_> = held
        .values()
        .chain(settling.values())
        .map(|&place| Effect::Settle(place, Disposition::Requeue))
        .collect();
    history.apply(&requeues);
    history.actors[actor] = Actor::new(&history.node, &mut history.random);
}

fn get(history: &mut History, actor: usize) {
    let queue = any_queue(history);
    let head = history.reference.ready(queue).next().map(|(place, _)| place);
    let delivery = history.actors[actor].client.get(queue);
    assert_eq!(delivery.map(|delivery| history.take(actor, queue, &delivery)), head);
}

fn consume_or_cancel(history: &mut History, actor: usize) {
    let queue = any_queue(history);
    let Actor { client, consumes, .. } = &mut history.actors[actor];
    if let Some(queue) = consumes.pop_first() {
        client.call(BasicCancel { consumer_tag: queue.as_bytes(), no_wait: false });
    } else {
        consumes.insert(queue);
        client.consume(queue);
    }
}

fn count(history: &mut History, actor: usize) {
    let queue = any_queue(history);
    assert_eq!(history.actors[actor].client.count(queue) as usize, history.reference.ready(queue).count());
}

/// The clients run ahead of the disk, until it catches up, the broker is stopped, or the power fails.
fn slow_spell(history: &mut History, _: usize) {
    history.slow_disk();
    for _ in 0..history.random.u8(0..8) {
        act(history);
        if history.random.u8(0..4) == 0 {
            history.node.sync();
            history.observe();
        }
    }
    match history.random.u8(0..5) {
        0 => return history.quick_disk(),
        1 => {
            history.quick_disk();
            history.node.restart();
        }
        2 => history.node.power_cut(),
        3 => history.node.power_cut_after(history.random.u64(0..4)),
        _ => history.node.power_cut_after(history.random.u64(0..60)),
    }
    history.expect_recovery();
}
