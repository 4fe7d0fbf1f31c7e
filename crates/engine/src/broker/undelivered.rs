//! `amq.leveret.undelivered`: keeping the messages that have no other place, within an age and a size.

use leveret_amqp091::{Exception, ReplyCode};

use super::Broker;
use super::access::Caller;
use super::dispatch::SLICE;
use crate::accounts::Access;
use crate::definitions::{QueueDefinition, QueueType, Role};
use crate::fate::DeathReason;
use crate::ids::{MessageId, QueueId, VhostId};
use crate::message::Envelope;
use crate::notice::Dropped;
use crate::queue::level::{MessageState, Place};
use crate::record::{Change, Event};
use crate::undelivered::{SourceKind, UNDELIVERED, Undelivered};

/// The least that a message counts for beside its body, which bounds how many are kept.
const MIN_OVERHEAD_BYTES: usize = 256;

impl Broker {
    /// Declares the virtual host's queue unless it has one, and gives it the node's time to live.
    pub(super) fn provide_undelivered(&mut self, vhost: VhostId) {
        if self.state.vhosts[&vhost].undelivered.is_none() {
            let id = QueueId(self.state.next_object());
            let name = UNDELIVERED.into();
            let definition =
                QueueDefinition::internal(id, vhost, name, QueueType::Classic, Role::Undelivered);
            self.commit(Change::QueueDeclared(definition));
        }
        self.queue(self.undelivered(vhost)).rules.message_ttl_ms = Some(self.settings.undelivered_ttl_ms);
    }

    pub(super) fn undelivered(&self, vhost: VhostId) -> QueueId {
        self.state.vhosts[&vhost].undelivered.expect("a start and a new virtual host declare it")
    }

    /// The queue that the caller may take messages from, or look at.
    pub(super) fn queue_to_read(&self, caller: &Caller, name: &[u8]) -> Result<QueueId, Exception> {
        self.permit_queue(caller, Access::Read, name)?;
        self.existing_or_undelivered(caller, name)
    }

    /// The undelivered messages come from all exchanges and queues, so only administrators may see them.
    pub(super) fn existing_or_undelivered(&self, caller: &Caller, name: &[u8]) -> Result<QueueId, Exception> {
        if name != UNDELIVERED.as_bytes() {
            return self.existing_queue(caller, name);
        }
        let is_administrator =
            |user| self.state.users.get(user).is_some_and(|it| it.has_tag("administrator"));
        match &caller.user {
            Some(user) if !is_administrator(user) => Err(ReplyCode::AccessRefused.because(format!(
                "read access to {} refused for user '{user}': it is for administrators",
                self.queue_resource(caller.vhost, name)
            ))),
            _ => Ok(self.undelivered(caller.vhost)),
        }
    }

    /// Puts the message among the undelivered, in the open batch. Leaves `targets` alone.
    #[cold]
    pub(super) fn keep(&mut self, vhost: VhostId, message: &Envelope<'_>, why: &Undelivered) {
        let (id, notes) = (self.undelivered(vhost), why.added_to(message));
        let kept = Envelope { notes: notes.as_table(), ttl_ms: None, persistent: true, ..*message };
        // A copy may cause a receipt, which has the next id.
        let message_id = MessageId::new(self.state.last_sequence + 1, true);
        self.enqueue_regardless(id, &kept);

        let (kind, name) = why.source(message.routing_key);
        let source =
            self.storage.salt.hash(kind as u64, name).0 << 1 | u64::from(kind == SourceKind::RoutingKey);
        let overhead = kept.bytes_beside_body().max(MIN_OVERHEAD_BYTES).next_power_of_two();
        let (size, overhead_log2) = (kept.body.len() as u32, overhead.ilog2() as u8);
        let queue = self.state.queues.get_mut(&id).expect("a virtual host keeps this queue");
        let is_new = queue.contents.sources().is_none_or(|sources| sources.is_new(source));
        queue.record(&mut self.storage.log, message_id, Event::Charged { source, size, overhead_log2 });
        if is_new {
            self.note_drop(vhost, Dropped::Kept(why.reason), name, 1);
        }
    }

    /// As `dispatch`, and then drops one slice of what is over the size.
    pub(super) fn serve_undelivered(&mut self, id: QueueId) -> usize {
        let dropped_before = self.queue(id).counts.deaths();
        let done = self.dispatch(id) + self.trim_undelivered(id);
        let queue = self.queue(id);
        if let (count @ 1.., vhost) = (queue.counts.deaths() - dropped_before, queue.definition.vhost) {
            self.note_drop(vhost, Dropped::Undelivered, UNDELIVERED.as_bytes(), count);
        }
        done
    }

    fn trim_undelivered(&mut self, id: QueueId) -> usize {
        let queue = self.state.queues.get_mut(&id).expect("the caller has found the queue");
        for done in 0..SLICE {
            let contents = &queue.contents;
            let excess = contents.sources().filter(|it| it.bytes() > self.settings.undelivered_max_bytes);
            let Some(largest) = excess.and_then(|sources| sources.largest()) else { return done };
            let is_ready = |id: &MessageId| matches!(contents.locate(*id), Some((_, MessageState::Ready)));
            let Some(oldest) = largest.iter().find(is_ready) else { return done };
            let Some(message) = self.storage.bodies.get(oldest) else {
                queue.sought = largest.iter().filter(is_ready).take(SLICE).collect();
                self.agenda.request_read(queue, Some(oldest));
                return done;
            };
            let size = message.envelope().body.len() as u32;
            queue.discard(&mut self.storage, Place { id: oldest, level: 0 }, size, DeathReason::MaxLength);
        }
        self.agenda.add(queue);
        SLICE
    }
}
