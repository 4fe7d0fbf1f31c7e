//! Delayed messages. They wait in a queue that belongs to their exchange, and are routed when they are due.

use super::Broker;
use super::dispatch::SLICE;
use super::enqueue::Limits;
use crate::definitions::{QueueDefinition, QueueType, Role};
use crate::fate::Outcome;
use crate::ids::{ExchangeId, QueueId};
use crate::message::Envelope;
use crate::notice::Dropped;
use crate::record::Change;
use crate::routing::delay;
use crate::routing::unroutable::OnUnroutable;
use crate::timers::Timer;
use crate::undelivered::{Reason, Undelivered};

impl Broker {
    pub(super) fn add_holder(&mut self, id: ExchangeId) {
        let exchange = &self.state.exchanges[&id].definition;
        let (holder, name) = (QueueId(self.state.next_object()), exchange.name.clone());
        let definition =
            QueueDefinition::internal(holder, exchange.vhost, name, QueueType::Classic, Role::Delays(id));
        self.commit(Change::QueueDeclared(QueueDefinition { durable: exchange.durable, ..definition }));
    }

    /// Comes before the deletion of an exchange of any type.
    pub(super) fn remove_holder(&mut self, id: ExchangeId) {
        let Some(holder) = self.state.exchanges[&id].holder else { return };
        let queue = self.queue(holder);
        queue.counts.guarantees.delays_dropped += queue.contents.count();
        self.delete_queue_and_keep_messages(holder);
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
            self.meter.add_rewrite(&properties);
            self.route(exchange, &released);
            if !self.screen(&released) {
                self.ask_for_due_keys(id, exchange);
                self.agenda.stall(id);
                return done;
            }
            let stored = self.any_target_stores(&released);
            if self.is_congested(stored)
                || self.is_flooded()
                || self.waits_for_alarm(&released, self.targets.len())
            {
                self.agenda.stall(id);
                return done;
            }
            let is_routed = !(self.targets.is_empty() && self.duplicates.is_empty());
            // It was confirmed long ago, so a full queue cannot refuse it.
            self.enqueue(&released, stored, Limits::Checked);
            self.drop_duplicates(&released);
            let queue = self.state.queues.get_mut(&id).expect("routing deletes no queue");
            if is_routed {
                queue.remove_unreported(&mut self.storage, place, due.size);
            } else {
                queue.remove(&mut self.storage, place, due.size, Outcome::Unroutable);
                self.agenda.add_if_leaving(queue);
                self.keep_unroutable_delayed(
                    id,
                    exchange,
                    &released,
                    released.persistent || due.id.is_stored(),
                );
            }
            self.queue(id).contents.dues.pop();
            self.storage.log.seal_if_full();
            if self.is_turn_over() {
                break;
            }
        }
        self.revisit(id);
        SLICE
    }

    fn keep_unroutable_delayed(
        &mut self,
        holder: QueueId,
        exchange: ExchangeId,
        message: &Envelope<'_>,
        is_persistent: bool,
    ) {
        self.note_unroutable(exchange, message);
        let is_kept = is_persistent && self.on_unroutable(exchange) != OnUnroutable::Drop;
        let queue = self.queue(holder);
        queue.counts.guarantees.delays_dropped += 1;
        queue.counts.guarantees.sent_to_undelivered += u64::from(is_kept);
        let (vhost, name) = (queue.definition.vhost, queue.definition.name.clone());
        if is_kept {
            self.keep(vhost, message, &Undelivered::at_exchange(Reason::Unroutable, &name));
        } else {
            self.note_drop(vhost, Dropped::DelayedMessage, &name, 1);
        }
    }

    /// Asks for the deduplication keys of the due messages, so that one lookup serves them all.
    fn ask_for_due_keys(&mut self, holder: QueueId, exchange: ExchangeId) {
        let due = self.state.queues[&holder].contents.dues.upcoming().take_while(|due| due.at <= self.now);
        let messages: Vec<_> =
            due.take(SLICE).map_while(|due| self.storage.bodies.get(due.id).cloned()).collect();
        for message in messages {
            let properties = delay::served(&message.envelope());
            self.ask_for_keys(exchange, &Envelope { properties: &properties, ..message.envelope() });
            if self.is_turn_over() {
                break;
            }
        }
    }
}
