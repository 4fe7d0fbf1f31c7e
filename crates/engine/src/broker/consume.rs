//! Consumers: how they begin and end, and their prefetch.

use leveret_amqp091::method::{
    BasicCancel, BasicCancelOk, BasicConsume, BasicConsumeOk, BasicQos, BasicQosOk,
};
use leveret_amqp091::{ReplyCode, Value};

use super::{Broker, Handled, reply_to};
use crate::arguments::{self, Accepts, Argument, Redeclared};
use crate::connection::channel::{Consumer, Turn};
use crate::definitions::QueueType;
use crate::duration;
use crate::ids::{ChannelId, ConsumerId, QueueId};
use crate::meter::MESSAGE_STEPS;
use crate::name::Name;
use crate::queue::rules::CONSUMER_TIMEOUT;

const PRIORITY: &str = "x-priority";
const ARGUMENTS: &[Argument] = &[
    Argument { name: PRIORITY, accepts: Accepts::Integer, redeclared: Redeclared::Ignored },
    Argument { name: CONSUMER_TIMEOUT, accepts: Accepts::Timeout, redeclared: Redeclared::Ignored },
];

impl Broker {
    pub(super) fn consume(&mut self, at: ChannelId, consume: BasicConsume<'_>) -> Handled {
        let tag: Name = match consume.consumer_tag {
            b"" => self.random.name("amq.ctag-"),
            chosen => chosen.into(),
        };
        let channel = self.clients.channel(at);
        if channel.consumers.contains_key(&tag)
            || channel.reply_consumer.as_ref().is_some_and(|it| it.tag == tag)
        {
            return Err(ReplyCode::NotAllowed
                .because(format!("attempt to reuse consumer tag '{tag}'"))
                .into());
        }
        self.check_room_for_consumer(at, consume.arguments)?;
        if consume.queue == reply_to::PSEUDO_QUEUE.as_bytes() {
            self.consume_replies(at, tag.clone(), consume.no_ack)?;
        } else {
            self.add_consumer(at, tag.clone(), consume)?;
        }
        self.reply_unless(consume.no_wait, at, BasicConsumeOk { consumer_tag: &tag });
        Ok(())
    }

    fn add_consumer(&mut self, at: ChannelId, tag: Name, consume: BasicConsume<'_>) -> Handled {
        let queue_id = self.readable_queue(at, consume.queue)?;
        let queue = &self.state.queues[&queue_id];
        let resource = self.queue_resource(queue.definition.vhost, &queue.definition.name);
        arguments::check(ARGUMENTS, consume.arguments, resource)?;
        let is_shared = queue.rules.single_active_consumer || !queue.rota.members().is_empty();
        if queue.rota.has_exclusive || (consume.exclusive && is_shared) {
            return Err(ReplyCode::AccessRefused.because(format!("{resource} in exclusive use")).into());
        }
        let priority = consume.arguments.get(PRIORITY).and_then(Value::as_integer).unwrap_or(0);
        let id = ConsumerId(self.clients.next_id());
        let recipient = self.clients.connection(at.connection).recipient(tag.clone());
        let channel = self.clients.channel(at);
        channel.consumers.insert(tag.clone(), id);
        let consumer = Consumer {
            tag,
            channel: at,
            queue: queue_id,
            no_ack: consume.no_ack,
            priority,
            timeout_ms: consume.arguments.get(CONSUMER_TIMEOUT).and_then(duration::milliseconds),
            prefetch: channel.prefetch,
            held: 0,
            turn: Turn::Standby,
            last_served: 0,
            arguments: consume.arguments.into(),
            recipient,
        };
        self.clients.add_object(at.connection, consumer.bytes());
        self.clients.consumers.insert(id, consumer);
        let queue = self.state.queues.get_mut(&queue_id).expect("the queue has just been found");
        if queue.rota.members().is_empty() {
            queue.utilisation.restart(self.now);
        }
        queue.rota.join(id, priority);
        queue.rota.has_exclusive = consume.exclusive;
        if queue.rules.single_active_consumer {
            self.elect_active_consumer(queue_id);
        } else {
            self.line_up(id);
        }
        Ok(())
    }

    /// The consumer that has waited longest takes over. In a quorum queue, a consumer of higher priority
    /// displaces the active one, which gets nothing more and first settles what it holds.
    pub(super) fn elect_active_consumer(&mut self, id: QueueId) {
        let queue = self.state.queues.get_mut(&id).expect("the queue has just been found");
        let consumers = &self.clients.consumers;
        let best = match queue.definition.kind {
            QueueType::Classic => queue.rota.active.or_else(|| queue.rota.members().first().copied()),
            QueueType::Quorum => queue.rota.highest_ranked(),
        };
        let Some(best) = best else { return };
        let mut elected = queue.rota.active.unwrap_or(best);
        if consumers[&best].priority > consumers[&elected].priority {
            let is_busy = consumers[&elected].held > 0;
            queue.rota.clear_lines();
            self.stand_down(elected);
            if is_busy {
                return;
            }
            elected = best;
        }
        self.queue(id).rota.active = Some(elected);
        if self.clients.consumers[&elected].turn == Turn::Standby {
            self.line_up(elected);
        }
    }

    /// A policy has changed whether the queue has a single active consumer.
    pub(super) fn reseat_consumers(&mut self, id: QueueId) {
        let queue = self.queue(id);
        queue.rota.clear_lines();
        queue.rota.active = None;
        let (members, is_single) = (queue.rota.members().clone(), queue.rules.single_active_consumer);
        for member in members {
            self.stand_down(member);
            if !is_single {
                self.line_up(member);
            }
        }
        if is_single {
            self.elect_active_consumer(id);
        }
    }

    /// The consumer no longer waits for room.
    fn stand_down(&mut self, id: ConsumerId) {
        let consumer = self.clients.consumers.get_mut(&id).expect("the consumer has not ended");
        let (at, last_served) = (consumer.channel, consumer.last_served);
        if std::mem::replace(&mut consumer.turn, Turn::Standby) == Turn::Starved {
            self.clients.channel(at).starved.remove(id, last_served);
            self.clients.connection(at.connection).starved.remove(id, last_served);
        }
    }

    /// The consumer, which is out of line, may have room now.
    #[inline]
    pub(super) fn line_up(&mut self, id: ConsumerId) {
        let consumer =
            self.clients.consumers.get_mut(&id).expect("a consumer leaves every list when it ends");
        let queue = self.state.queues.get_mut(&consumer.queue).expect("a queue's consumers end with it");
        consumer.turn = Turn::InLine;
        queue.rota.line_up(id, consumer.priority);
        self.agenda.add(queue);
    }

    pub(super) fn cancel(&mut self, at: ChannelId, cancel: BasicCancel<'_>) -> Handled {
        let channel = self.clients.channel(at);
        if let Some(&id) = channel.consumers.get(cancel.consumer_tag) {
            self.remove_consumer(id);
        } else if channel
            .reply_consumer
            .as_ref()
            .is_some_and(|consumer| *consumer.tag == *cancel.consumer_tag)
        {
            self.cancel_reply_consumer(at);
        }
        self.reply_unless(cancel.no_wait, at, BasicCancelOk { consumer_tag: cancel.consumer_tag });
        Ok(())
    }

    /// What it holds stays with its channel.
    pub(super) fn remove_consumer(&mut self, id: ConsumerId) {
        self.end_consumer(id, Self::delete_queue);
    }

    /// For a consumer whose client has not asked to end it, and so has not asked to lose an auto-delete queue.
    pub(super) fn revoke_consumer(&mut self, id: ConsumerId) {
        self.end_consumer(id, Self::delete_queue_and_keep_messages);
    }

    fn end_consumer(&mut self, id: ConsumerId, auto_delete: fn(&mut Self, QueueId)) {
        let Consumer { queue: queue_id, priority, .. } = self.detach_consumer(id);
        let queue = self.state.queues.get_mut(&queue_id).expect("a queue's consumers end with it");
        queue.rota.leave(id, priority);
        queue.touch(self.now, &mut self.timers);
        if queue.definition.auto_delete && queue.rota.members().is_empty() {
            auto_delete(self, queue_id);
        } else if queue.rules.single_active_consumer {
            self.elect_active_consumer(queue_id);
        }
    }

    /// Removes the consumer from the client's side.
    pub(super) fn detach_consumer(&mut self, id: ConsumerId) -> Consumer {
        self.stand_down(id);
        let consumer = self.clients.consumers.remove(&id).expect("a consumer ends once");
        self.clients.channel(consumer.channel).consumers.remove(&consumer.tag);
        self.clients.remove_object(consumer.channel.connection, consumer.bytes());
        self.meter.add(MESSAGE_STEPS);
        consumer
    }

    pub(super) fn qos(&mut self, at: ChannelId, qos: BasicQos) -> Handled {
        if qos.prefetch_size != 0 {
            return Err(ReplyCode::NotImplemented
                .because(format!("prefetch_size!=0 ({})", qos.prefetch_size))
                .into());
        }
        let reaches_consumers = self.clients.connection(at.connection).capabilities.qos_reaches_consumers;
        let channel = self.clients.channel(at);
        if qos.global {
            channel.shared_prefetch = qos.prefetch_count;
            self.feed_starved(at);
        } else {
            channel.prefetch = qos.prefetch_count;
            let running: Vec<_> =
                channel.consumers.values().copied().take_while(|_| reaches_consumers).collect();
            self.meter.add_each(running.len());
            running.into_iter().for_each(|id| self.set_prefetch(id, qos.prefetch_count));
        }
        self.reply_at_once(at, BasicQosOk {});
        Ok(())
    }

    fn set_prefetch(&mut self, id: ConsumerId, prefetch: u16) {
        let consumer = self.clients.consumers.get_mut(&id).expect("a channel lists only live consumers");
        consumer.prefetch = prefetch;
        if consumer.turn == Turn::Full {
            self.line_up(id);
        }
    }
}
