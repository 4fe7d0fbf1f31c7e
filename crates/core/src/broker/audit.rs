//! The invariants of the whole broker, for tests and simulations to check after each step.

use super::Broker;
use crate::connection::channel::Turn;
use crate::ids::{Map, QueueId};

impl Broker {
    /// Panics if an invariant is broken. It takes time in proportion to all that the broker holds.
    pub fn audit(&self) {
        let held_bytes = self.clients.connections.values().map(|it| it.input_bytes + it.staged_bytes());
        assert_eq!(held_bytes.sum::<usize>(), self.clients.held_bytes);
        let mut held_by_queue = Map::<QueueId, u64>::default();
        for channel in self.clients.connections.values().flat_map(|connection| connection.channels.values()) {
            let held = || channel.unsettled();
            held()
                .filter(|it| !it.is_late)
                .for_each(|delivery| *held_by_queue.entry(delivery.queue).or_default() += 1);
            assert_eq!(held().filter(|it| it.consumer.is_some()).count(), channel.held_by_consumers as usize);
            for id in channel.consumers.values() {
                let consumer = &self.clients.consumers[id];
                assert_eq!(held().filter(|it| it.consumer == Some(*id)).count(), consumer.held as usize);
                assert!(
                    consumer.turn != Turn::Full || !consumer.has_room(),
                    "{id:?} has room, and is out of line"
                );
                assert!(!channel.starved.contains(id) || !channel.has_room(), "{id:?} starves beside room");
            }
        }
        for (id, queue) in &self.state.queues {
            queue.contents.audit();
            assert_eq!(
                queue.contents.unacked().count,
                queue.lent + held_by_queue.get(id).copied().unwrap_or(0)
            );
            queue.groups.iter().for_each(|groups| groups.audit(&queue.contents));
            assert!(!queue.is_crowded_out || self.is_short_of_output_memory(), "a queue waits beside room");
            let is_at_rest = !queue.on_agenda
                && !queue.wants_read
                && !queue.is_crowded_out
                && !self.storage.rows.is_congested();
            let is_due = (queue.next().is_some() && queue.rota.first().is_some())
                || queue.must_drop_head()
                || queue.is_sorting_groups();
            assert!(
                !(is_at_rest && is_due),
                "something is due in {}, and nothing will see to it",
                queue.definition.name
            );
        }
    }
}
