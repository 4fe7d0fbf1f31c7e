//! Delayed messages. They wait in a queue that belongs to their exchange, and are routed when they are due.

use super::Broker;
use super::dispatch::SLICE;
use super::enqueue::Limits;
use crate::definitions::{QueueDefinition, QueueType, Role};
use crate::fate::Outcome;
use crate::ids::{ExchangeId, QueueId};
use crate::message::Envelope;
use crate::name::Arguments;
use crate::notice::Dropped;
use crate::record::Change;
use crate::routing::delay;
use crate::timers::Timer;

impl Broker {
    pub(super) fn add_holder(&mut self, id: ExchangeId) {
        let exchange = &self.state.exchanges[&id].definition;
        self.commit(Change::QueueDeclared(QueueDefinition {
            id: QueueId(self.state.next_object()),
            vhost: exchange.vhost,
            name: exchange.name.clone(),
            kind: QueueType::Classic,
            durable: exchange.durable,
            auto_delete: false,
            exclusive: false,
            arguments: Arguments::default(),
            role: Role::Delays(id),
            overrides: Arguments::default(),
        }));
    }

    /// Comes before the deletion of an exchange of any type.
    pub(super) fn remove_holder(&mut self, id: ExchangeId) {
        let Some(holder) = self.state.exchanges[&id].holder else { return };
        if let count @ 1.. = self.queue(holder).contents.count() {
            self.count_dropped_delays(holder, Dropped::WaitingMessage, count);
        }
        self.delete_queue(holder);
    }

    fn count_dropped_delays(&mut self, holder: QueueId, what: Dropped, count: u64) {
        let queue = self.queue(holder);
        queue.counts.guarantees.delays_dropped += count;
        let (vhost, exchange) = (queue.definition.vhost, queue.definition.name.clone());
        self.note_drop(vhost, what, &exchange, count);
    }

    /// Routes one slice of the messages that are due, and returns how many.
    pub(super) fn release_delayed(&mut self, id: QueueId, exchange: ExchangeId) -> usize {
        for done in 0..SLICE {
            let queue = self.state.queues.get_mut(&id).expect("the caller has found the queue");
            let Some(due) = queue.contents.dues.first() else { return done };
            let Some((place, _)) = queue.contents.locate(due.id) else {
                queue.contents.dues.pop();
                continue;
            };
            if due.at > self.now {
                self.timers.fire_by(Timer::Messages(id), due.at);
                return done;
            }
            let message = self.agenda.message_at_head(queue, &self.storage.bodies, due.id).cloned();
            let Some(message) = message else { return done };
            let properties = delay::served(&message.envelope());
            let released = Envelope { properties: &properties, ..message.envelope() };
            self.route(exchange, &released);
            let stored = self.any_target_stores(&released);
            if self.is_congested(stored) || self.is_flooded() {
                self.agenda.stall(id);
                return done;
            }
            // It was confirmed long ago, so a full queue cannot refuse it.
            self.enqueue(&released, stored, Limits::Checked);
            let queue = self.state.queues.get_mut(&id).expect("routing deletes no queue");
            if self.targets.is_empty() {
                queue.remove(&mut self.storage, place, due.size, Outcome::Unroutable);
                self.agenda.add_if_leaving(queue);
                self.count_dropped_delays(id, Dropped::DelayedMessage, 1);
                self.note_unroutable(exchange, &released);
            } else {
                queue.remove_unreported(&mut self.storage, place, due.size);
            }
            self.queue(id).contents.dues.pop();
            self.storage.log.seal_if_full();
        }
        self.revisit(id);
        SLICE
    }
}
