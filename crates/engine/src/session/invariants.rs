//! The invariants between clients and queues, for tests and simulations to check after each step.

use leveret_model::{Flow, Map, QueueId, Role};

use super::clients::Clients;
use super::consumer::ConsumerStatus;
use super::gate::max_body_bytes;
use crate::catalog::footprint::Footprint;
use crate::queue::{order, paging};
use crate::runtime::Context;
use crate::state::State;

/// Panics if one is broken. It takes time in proportion to all that the engine holds.
pub(crate) fn check(clients: &Clients, state: &State, cx: &Context) {
    assert_eq!(clients.connections.values().map(|it| it.held_bytes()).sum::<usize>(), clients.held_bytes);
    assert_eq!(clients.connections.values().map(|it| it.object_bytes).sum::<usize>(), clients.object_bytes);
    let mut footprint = Footprint::default();
    state.exchanges.iter().for_each(|exchange| footprint += exchange.footprint());
    state.queues.live().for_each(|queue| footprint += Footprint::of_queue(queue.definition()));
    footprint.bytes +=
        state.mqtt_sessions.iter().map(|(client, it)| (client.1.len() + it.bytes()) as u64).sum::<u64>();
    assert_eq!(footprint, state.footprint());
    state.histories.check_invariants(|id| state.exchanges.get(id).is_some());
    assert!(cx.federated.ids().all(|id| state.name_of(id).is_some()), "something is gone, and federated");

    let (mut held_by_queue, mut held_by_consumer) = (Map::<QueueId, u64>::default(), Map::default());
    for (&connection, open) in clients.connections.iter() {
        assert!(open.flow == Flow::Open || open.backlog.is_some(), "{connection:?} is paused for nothing");
        let logged = open.forwarded.iter().flat_map(|it| it.events.events()).filter_map(|it| it.delivery());
        logged.filter(|it| it.no_ack).for_each(|sent| *held_by_queue.entry(sent.queue).or_default() += 1);
        for (&number, session) in open.sessions.iter() {
            let held = || session.unsettled();
            held()
                .filter(|it| !it.is_late)
                .for_each(|delivery| *held_by_queue.entry(delivery.queue).or_default() += 1);
            held().filter_map(|it| it.consumer).for_each(|id| *held_by_consumer.entry(id).or_default() += 1);
            assert_eq!(
                held().filter(|it| it.consumer.is_some()).count(),
                session.unsettled_by_consumers as usize
            );
            let is_unblocking = clients.unblocking.contains(&(connection, Some(number)));
            assert!(
                session.blocked_consumers.is_empty() || !session.has_credit() || is_unblocking,
                "session {number} of {connection:?} has credit, and its consumers wait"
            );
            for id in session.consumers.values() {
                let consumer = &clients.consumers[id];
                assert_eq!(held_by_consumer.get(id).copied().unwrap_or(0), consumer.unsettled);
                assert!(
                    consumer.status != ConsumerStatus::NoCredit || !consumer.has_credit(),
                    "{id:?} has credit, and is not ready"
                );
            }
        }
    }
    let has_output_room = max_body_bytes(&cx.settings, clients.gate.unsent_bytes()) == Some(usize::MAX);
    assert!(
        !(cx.scheduler.awaits_output() && has_output_room),
        "a queue waits for output memory, and there is room"
    );
    for queue in state.queues.live() {
        if let Role::Holding(target) = queue.definition().role {
            assert_eq!(state.queues.get(target).and_then(|it| it.holding_queue()), Some(queue.id()));
        }
        assert!(queue.holding_queue().is_none_or(|id| state.queues.is_live(id)));
        if let Some(stream) = queue.stream() {
            let is_due = queue.consumers().first().is_some() && !queue.definition().is_paused;
            assert!(!is_due || cx.scheduler.will_serve(queue.id()), "nothing will serve {}", queue.name());
            assert!(stream.readers.ids().eq(queue.consumers().members().iter()));
            continue;
        }
        queue.contents().check_invariants();
        assert_eq!(queue.contents().unacked().count, held_by_queue.get(&queue.id()).copied().unwrap_or(0));
        queue.groups().iter().for_each(|groups| groups.check_invariants(queue.contents()));
        let is_at_rest = !cx.scheduler.will_serve(queue.id())
            && !paging::is_reading(queue)
            && !cx.storage.memtable.is_behind();
        let is_due = (order::next(queue).is_some() && queue.consumers().first().is_some())
            || queue.length_limits().must_drop_head()
            || order::is_sorting_groups(queue);
        assert!(!(is_at_rest && is_due), "something is due in {}, and nothing will see to it", queue.name());
    }
}
