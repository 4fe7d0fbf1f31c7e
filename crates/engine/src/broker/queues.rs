//! Declaring, purging and deleting queues.

use leveret_amqp091::method::{
    BasicCancel, QueueDeclare, QueueDeclareOk, QueueDelete, QueueDeleteOk, QueuePurge, QueuePurgeOk,
};
use leveret_amqp091::{Exception, ReplyCode, Value};

use super::access::Caller;
use super::resources::clean;
use super::{Broker, Handled, reply_to};
use crate::accounts::{self, Access, MAX_QUEUES};
use crate::arguments::{self, check_same};
use crate::counts::GuaranteeCounts;
use crate::definitions::{QueueDefinition, QueueType, Role};
use crate::footprint::Footprint;
use crate::ids::{ChannelId, QueueId, VhostId};
use crate::meter::{ARGUMENT_STEPS_PER_BYTE, MESSAGE_STEPS, METHOD_STEPS};
use crate::misspelling::Misspelling;
use crate::queue::rota::Rota;
use crate::queue::{Queue, rules};
use crate::record::Change;
use crate::specs::{Conditions, Put};
use crate::timers::Timer;

/// What must still be the same when a quorum queue is declared again as a classic one.
const CHECKED_WHEN_RELAXED: [&str; 7] = [
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-expires",
    "x-max-length",
    "x-max-length-bytes",
    "x-message-ttl",
    "x-single-active-consumer",
];

/// A count as AMQP has it, in 32 bits.
pub(super) fn wire_count(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

impl Broker {
    pub(super) fn queue(&mut self, id: QueueId) -> &mut Queue {
        self.state.queues.get_mut(&id).expect("the queue has just been found")
    }

    /// What a deleted queue still does is counted for its virtual host.
    pub(super) fn guarantee_counts(&mut self, id: QueueId) -> &mut GuaranteeCounts {
        if let Some(QueueDefinition { vhost, kind, .. }) =
            self.state.remains.get(&id).map(|it| &it.definition)
        {
            let (vhost, kind) = (*vhost, *kind);
            return &mut self.vhost_mut(vhost).past_traffic.by_queue_type[kind as usize].guarantees;
        }
        &mut self.queue(id).counts.guarantees
    }

    /// The type of a lasting queue that is declared without one.
    pub(super) fn default_queue_type(&self, vhost: VhostId) -> QueueType {
        self.state.vhosts[&vhost].definition.default_queue_type.unwrap_or(self.settings.default_queue_type)
    }

    pub(super) fn queue_declare(&mut self, at: ChannelId, declare: QueueDeclare<'_>) -> Handled {
        if reply_to::is_pseudo_queue(declare.queue) {
            return self.declare_pseudo_queue(at, declare);
        }
        let caller = self.caller(at);
        let id = if declare.passive {
            let name = self.queue_name(at, declare.queue)?;
            self.existing_or_undelivered(&caller, &name)?
        } else {
            self.declare_queue(&caller, declare, Role::Ordinary)?.0
        };
        let queue = self.touch_queue(id);
        let name = queue.definition.name.clone();
        let message_count = wire_count(queue.contents.ready().count);
        let consumer_count = wire_count(queue.rota.members().len() as u64);
        self.reply_unless(
            declare.no_wait,
            at,
            QueueDeclareOk { queue: &name, message_count, consumer_count },
        );
        self.clients.channel(at).last_declared_queue = Some(name);
        Ok(())
    }

    pub(super) fn touch_queue(&mut self, id: QueueId) -> &Queue {
        let queue = self.state.queues.get_mut(&id).expect("the queue has just been found");
        queue.touch(self.now, &mut self.timers);
        queue
    }

    pub(super) fn declare_queue(
        &mut self,
        caller: &Caller,
        declare: QueueDeclare<'_>,
        role: Role,
    ) -> Result<(QueueId, Put), Exception> {
        let QueueDeclare { durable, exclusive, auto_delete, arguments, .. } = declare;
        let (vhost, mut name) = (caller.vhost, clean(declare.queue)?);
        self.queue_resource(vhost, &name).check_unreserved()?;
        if name.is_empty() {
            name = self.random.name("amq.gen-");
        }
        self.permit_queue(caller, Access::Configure, &name)?;
        self.counts.churn.queues_declared += 1;
        if let Some(id) = self.state.vhosts[&vhost].queues.get(&name) {
            // A short redeclaration is compared with arguments that may be long.
            self.meter.add(ARGUMENT_STEPS_PER_BYTE * self.state.queues[id].definition.arguments.len() as u64);
        }
        let (resource, host) = (self.queue_resource(vhost, &name), &self.state.vhosts[&vhost]);
        rules::check(arguments, resource)?;
        let default_kind = self.default_queue_type(vhost);
        let named_kind = arguments.get(rules::QUEUE_TYPE).and_then(Value::as_text).and_then(QueueType::named);
        // As in RabbitMQ, the default type is only for queues that are meant to last.
        let lasts = durable && !exclusive && !auto_delete;
        let kind = named_kind.unwrap_or(if lasts { default_kind } else { QueueType::Classic });
        if let Some(id) = self.find_queue(caller, &name)? {
            let current = &self.state.queues[&id].definition;
            let kinds = (current.kind, named_kind);
            if self.settings.relaxes_quorum_redeclaration
                && kinds == (QueueType::Quorum, Some(QueueType::Classic))
            {
                for known in
                    rules::ARGUMENTS.chunks(1).filter(|it| CHECKED_WHEN_RELAXED.contains(&it[0].name))
                {
                    arguments::check_equivalent(known, arguments, current.arguments.table(), resource)?;
                }
                return Ok((id, Put::Existed));
            }
            if exclusive != current.exclusive {
                return Err(resource.locked());
            }
            check_same("durable", resource, durable, current.durable)?;
            check_same("auto_delete", resource, auto_delete, current.auto_delete)?;
            arguments::check_equivalent(rules::ARGUMENTS, arguments, current.arguments.table(), resource)?;
            check_same(rules::QUEUE_TYPE, resource, kind.name(), current.kind.name())?;
            return Ok((id, Put::Existed));
        }
        if let Some(limit) = accounts::reached(&host.definition.limits, MAX_QUEUES, host.queues.len()) {
            let vhost = &host.definition.name;
            let reason =
                format!("cannot declare queue '{name}': queue limit in vhost '{vhost}' ({limit}) is reached");
            return Err(ReplyCode::PreconditionFailed.because(reason));
        }
        self.permit_forwarding(caller, resource, arguments.get(rules::DEAD_LETTER_EXCHANGE))?;
        let (id, arguments) = (QueueId(self.state.next_object()), arguments.into());
        let definition = QueueDefinition {
            id,
            vhost,
            name,
            kind,
            durable,
            auto_delete,
            exclusive,
            arguments,
            role,
            overrides: Default::default(),
        };
        let action = format_args!("declare queue '{}'", definition.name);
        self.check_room(caller, action, Footprint::of_queue(&definition), declare.arguments)?;
        self.commit(Change::QueueDeclared(definition));
        self.govern_queue(id);
        self.counts.churn.queues_created += 1;
        self.note_misspellings(
            vhost,
            self.state.queues[&id].definition.name.clone(),
            Misspelling::in_queue(declare.arguments),
        );
        if let Some(owner) = caller.connection.filter(|_| exclusive) {
            self.queue(id).owner = Some(owner);
            self.clients.connection(owner).exclusive_queues.insert(id);
        }
        Ok((id, Put::Created))
    }

    pub(super) fn queue_purge(&mut self, at: ChannelId, purge: QueuePurge<'_>) -> Handled {
        let name = self.queue_name(at, purge.queue)?;
        let message_count = wire_count(self.purge_queue(&self.caller(at), &name)?);
        self.reply_unless(purge.no_wait, at, QueuePurgeOk { message_count });
        Ok(())
    }

    /// Returns the number of messages that went.
    pub(super) fn purge_queue(&mut self, caller: &Caller, name: &[u8]) -> Result<u64, Exception> {
        let id = self.queue_to_read(caller, name)?;
        Ok(self.purge_messages(id))
    }

    pub(super) fn purge_messages(&mut self, id: QueueId) -> u64 {
        let queue = &self.state.queues[&id];
        let count = queue.contents.idle().count;
        if count > 0 {
            if queue.groups.is_some() {
                // The group of each unacked message is made anew.
                self.meter.add(MESSAGE_STEPS * queue.contents.unacked().count);
            }
            self.commit(Change::Purged(id, queue.contents.spared_by_purge(queue.reports_departures())));
            self.revisit(id);
        }
        count
    }

    pub(super) fn queue_delete(&mut self, at: ChannelId, delete: QueueDelete<'_>) -> Handled {
        let name = self.queue_name(at, delete.queue)?;
        let conditions = Conditions { if_unused: delete.if_unused, if_empty: delete.if_empty };
        let (mut message_count, mut consumers) = (0, Rota::default());
        if let Some(id) = self.deletable_queue(&self.caller(at), &name, conditions)? {
            let queue = self.queue(id);
            (message_count, consumers) =
                (wire_count(queue.contents.idle().count), std::mem::take(&mut queue.rota));
            self.delete_queue(id);
        }
        // Before `basic.cancel`, which kombu cannot handle while it waits for this answer.
        self.reply_unless(delete.no_wait, at, QueueDeleteOk { message_count });
        self.cancel_consumers(&consumers);
        Ok(())
    }

    /// Returns the number of ready and waiting messages, if there was such a queue.
    pub(super) fn delete_queue_if(
        &mut self,
        caller: &Caller,
        name: &[u8],
        conditions: Conditions,
    ) -> Result<Option<u64>, Exception> {
        let Some(id) = self.deletable_queue(caller, name, conditions)? else { return Ok(None) };
        let count = self.queue(id).contents.idle().count;
        self.delete_queue(id);
        Ok(Some(count))
    }

    fn deletable_queue(
        &self,
        caller: &Caller,
        name: &[u8],
        conditions: Conditions,
    ) -> Result<Option<QueueId>, Exception> {
        self.permit_queue(caller, Access::Configure, name)?;
        let Some(id) = self.find_queue(caller, name)? else { return Ok(None) };
        let (queue, resource) = (&self.state.queues[&id], self.queue_resource(caller.vhost, name));
        // RabbitMQ passes over a classic queue's unacked messages, and never deletes a quorum queue on a condition.
        let unacked =
            if queue.definition.kind == QueueType::Quorum { queue.contents.unacked().count } else { 0 };
        if conditions.if_empty && queue.contents.idle().count + unacked > 0 {
            return Err(resource.unmet("not empty"));
        }
        if conditions.if_unused && (!queue.rota.members().is_empty() || queue.has_webhook()) {
            return Err(resource.unmet("in use"));
        }
        Ok(Some(id))
    }

    /// Deliveries from it stay with their channels, and settling them does nothing.
    pub(super) fn delete_queue(&mut self, id: QueueId) {
        self.delete_with_refuges(id, false);
    }

    /// For a queue that nobody has asked to delete. Its persistent messages are kept as undelivered.
    pub(super) fn delete_queue_and_keep_messages(&mut self, id: QueueId) {
        self.delete_with_refuges(id, true);
    }

    fn delete_with_refuges(&mut self, id: QueueId, keeps_messages: bool) {
        let mut pending = vec![(id, keeps_messages)];
        while let Some((id, keeps_messages)) = pending.pop() {
            pending.extend(self.temporary_refuges(id).into_iter().map(|refuge| (refuge, true)));
            self.delete_one_queue(id, keeps_messages);
        }
    }

    fn delete_one_queue(&mut self, id: QueueId, keeps_messages: bool) {
        let queue = self.queue(id);
        let (rota, owner) = (std::mem::take(&mut queue.rota), queue.owner);
        let sources = queue.bound_by.iter().map(|binding| binding.source).collect();
        let (vhost, kind, counts) = (queue.definition.vhost, queue.definition.kind, queue.counts);
        self.vhost_mut(vhost).past_traffic.by_queue_type[kind as usize] += counts;
        self.counts.churn.queues_deleted += 1;
        let queue = self.state.queues.get_mut(&id).expect("the queue has just been found");
        if keeps_messages || queue.reports_departures() {
            queue.write_off_deliveries(&mut self.storage.log);
            self.commit(Change::Abandoned(id, keeps_messages));
        }
        self.commit(Change::QueueDeleted(id));
        self.revisit(id);
        self.auto_delete_exchanges(sources);
        self.timers.cancel(Timer::QueueExpiry(id));
        self.timers.cancel(Timer::Messages(id));
        if let Some(owner) = owner {
            self.clients.connection(owner).exclusive_queues.remove(&id);
        }
        self.meter.add(METHOD_STEPS);
        self.cancel_consumers(&rota);
    }

    /// Their queue has been deleted.
    fn cancel_consumers(&mut self, rota: &Rota) {
        for &consumer in rota.members() {
            let consumer = self.detach_consumer(consumer);
            if self.clients.connection(consumer.channel.connection).capabilities.cancel_notify {
                self.reply(consumer.channel, BasicCancel { consumer_tag: &consumer.tag, no_wait: true });
            }
        }
    }

    pub(super) fn expire_queue_if_unused(&mut self, id: QueueId) {
        let Some(queue) = self.state.queues.get(&id).filter(|queue| queue.rota.members().is_empty()) else {
            return;
        };
        match queue.rules.expires_ms.map(|expires_ms| queue.last_used.plus_ms(expires_ms)) {
            Some(deadline) if deadline > self.now => self.timers.fire_by(Timer::QueueExpiry(id), deadline),
            Some(_) => self.delete_queue(id),
            None => {}
        }
    }
}
