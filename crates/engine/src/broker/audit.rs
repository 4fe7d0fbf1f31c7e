//! The invariants of the whole broker, for tests and simulations to check after each step.

use super::Broker;
use crate::connection::channel::Turn;
use crate::footprint::Footprint;
use crate::ids::{ChannelId, Map, QueueId};

impl Broker {
    /// Panics if an invariant is broken. It takes time in proportion to all that the broker holds.
    pub fn audit(&self) {
        let held_bytes = self.clients.connections.values().map(|it| it.input_bytes + it.staged_bytes());
        assert_eq!(held_bytes.sum::<usize>(), self.clients.held_bytes);
        let object_bytes = self.clients.connections.values().map(|it| it.object_bytes);
        assert_eq!(object_bytes.sum::<usize>(), self.clients.object_bytes);
        let mut footprint = Footprint::default();
        self.state.exchanges.values().for_each(|exchange| footprint += exchange.footprint());
        self.state.queues.values().for_each(|queue| footprint += Footprint::of_queue(&queue.definition));
        assert_eq!(footprint, self.state.footprint);
        let (mut held_by_queue, mut held_by_consumer) = (Map::<QueueId, u64>::default(), Map::default());
        let channels = self.clients.connections.iter().flat_map(|(&connection, open)| {
            open.channels.iter().map(move |(&number, channel)| (ChannelId { connection, number }, channel))
        });
        for (at, channel) in channels {
            let held = || channel.unsettled();
            held()
                .filter(|it| !it.is_late)
                .for_each(|delivery| *held_by_queue.entry(delivery.queue).or_default() += 1);
            held().filter_map(|it| it.consumer).for_each(|id| *held_by_consumer.entry(id).or_default() += 1);
            assert_eq!(held().filter(|it| it.consumer.is_some()).count(), channel.held_by_consumers as usize);
            assert!(
                channel.starved.is_empty() || !channel.has_room() || self.agenda.waking.contains(&at),
                "consumers of {at:?} starve beside room"
            );
            for id in channel.consumers.values() {
                let consumer = &self.clients.consumers[id];
                assert_eq!(held_by_consumer.get(id).copied().unwrap_or(0), consumer.held);
                assert!(
                    consumer.turn != Turn::Full || !consumer.has_room(),
                    "{id:?} has room, and is out of line"
                );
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
