//! Messages that leave memory and come back: what to write to the spill, and what to read ahead.

use super::Broker;
use crate::ids::{MessageId, QueueId};
use crate::message::Message;
use crate::notice::Notice;
use crate::record::Event;

/// A guess for a queue that has only dead letters left, whose sizes it does not know.
const USUAL_MESSAGE_BYTES: u64 = 1024;

/// The messages that one queue needs next, most urgent first. At least the first stored one and the
/// first transient one must be read; beyond them, about `max_bytes` of each kind.
#[derive(Debug)]
pub struct ReadRequest {
    queue: QueueId,
    pub ids: Vec<MessageId>,
    pub max_bytes: usize,
}

impl Broker {
    pub fn wants_paging(&self) -> bool {
        !self.agenda.readers.is_empty() || self.storage.bodies.wants_spill()
    }

    /// The transient messages to write to the spill. They stay in memory until `spilled` is called.
    pub fn to_spill(&self) -> Vec<(MessageId, Message)> {
        if self.storage.bodies.wants_spill() { self.storage.bodies.to_spill() } else { Vec::new() }
    }

    pub fn spilled(&mut self, count: usize) {
        self.storage.bodies.spilled(count);
        self.capacity_returned();
    }

    /// A running total of about how many bytes on disk have died.
    pub fn released_disk_bytes(&self) -> u64 {
        self.storage.bodies.released_disk_bytes
    }

    pub fn message_memory_bytes(&self) -> usize {
        self.storage.bodies.bytes()
    }

    /// `loaded` must follow.
    pub fn take_read(&mut self) -> Option<ReadRequest> {
        loop {
            let (readers, id) = (self.agenda.readers.len(), self.agenda.readers.pop_front()?);
            // A `basic.get` may be waiting for a message that has gone meanwhile.
            self.agenda.retries_gets = true;
            let Some(queue) = self.state.holder(id) else { continue };
            let (contents, bodies) = (&queue.contents, &self.storage.bodies);
            let average_size =
                contents.ready().bytes.checked_div(contents.ready().count).unwrap_or(USUAL_MESSAGE_BYTES);
            let (max_bytes, count) = bodies.read_allowance(readers, average_size as usize);

            let is_absent = |id: &MessageId| bodies.get(*id).is_none();
            let condemned =
                contents.condemned().map(|(id, _)| id).take(2 * count).filter(is_absent).take(count);
            let mut ids: Vec<_> = condemned.collect();
            ids.extend(contents.ready_ids().take(2 * count).filter(is_absent).take(count));
            if queue.has_expiring_messages() {
                let unknown_heads =
                    contents.levels().iter().filter_map(|level| level.head_if_possibly_expired(self.now));
                let unknown_heads: Vec<_> = unknown_heads.filter(is_absent).collect();
                ids.retain(|id| !unknown_heads.contains(id));
                ids.splice(0..0, unknown_heads);
            }
            if !ids.is_empty() {
                return Some(ReadRequest { queue: id, ids, max_bytes });
            }
            queue.wants_read = false;
            self.agenda.add(queue);
        }
    }

    /// Answers a request with each message that was read, or with why it cannot be.
    pub fn loaded(&mut self, request: ReadRequest, answers: Vec<(MessageId, Result<Message, String>)>) {
        self.agenda.retries_gets = true;
        let Some(queue) = self.state.holder(request.queue) else { return };
        queue.wants_read = false;
        queue.read_ahead_cue = request.ids.first().copied().filter(|_| !queue.rota.members().is_empty());
        self.agenda.add(queue);
        let mut messages = Vec::with_capacity(answers.len());
        for (id, answer) in answers {
            match answer {
                Ok(message) => messages.push((id, message)),
                Err(cause) => self.give_up(request.queue, id, cause),
            }
        }
        self.storage.bodies.loaded(messages);
    }

    /// Takes an unreadable message out of its queue, unless it left while it was being read.
    fn give_up(&mut self, queue: QueueId, id: MessageId, cause: String) {
        let Some(queue) = self.state.holder(queue) else { return };
        let left = queue.contents.ready_place(id).map(|place| Event::Left { level: place.level, size: 0 });
        let Some(event) = left.or_else(|| queue.contents.death_reason(id).map(Event::Buried)) else { return };
        queue.record(&mut self.storage.log, id, event);
        let (vhost, name) = (queue.definition.vhost, queue.definition.name.clone());
        let vhost = self.state.vhosts[&vhost].definition.name.clone();
        self.notices.push(Notice::MessageLost { vhost, queue: name, sequence: id.sequence(), cause });
    }
}
