//! Messages that leave memory and come back: what to write to the spill, and what to read ahead.

use super::Broker;
use crate::bodies::{Bodies, OVERHEAD_BYTES};
use crate::ids::{MessageId, QueueId, Time};
use crate::message::Message;
use crate::notice::Notice;
use crate::queue::Queue;
use crate::queue::level::MessageState;
use crate::record::Event;

/// A guess for a queue that has only leaving messages, whose sizes it does not know.
const USUAL_MESSAGE_BYTES: u64 = 1024;

/// Delayed messages are read this long before they are due.
const DELAY_LEAD_MS: u64 = 1000;

/// The messages that the waiting queues need next. They are read together and in order, so that queues
/// whose messages lie side by side on disk share the reads.
///
/// At least the first stored one and the first transient one must be read; beyond them, about
/// `max_bytes` of each kind. A queue that gets nothing asks again, and in time is the first.
#[derive(Debug)]
pub struct ReadRequest {
    pub ids: Vec<MessageId>,
    pub max_bytes: usize,
    /// Each queue, with the first message that it lacks.
    queues: Vec<(QueueId, MessageId)>,
}

/// The messages that the queue needs next and that are not in memory, most urgent first.
fn lacking(queue: &Queue, bodies: &Bodies, now: Time, count: usize) -> Vec<MessageId> {
    let (contents, is_absent) = (&queue.contents, |id: &MessageId| bodies.get(*id).is_none());
    let mut ids = Vec::new();
    for level in contents.levels().iter().filter(|_| queue.has_expiring_messages()) {
        for state in
            MessageState::IDLE.into_iter().filter(|&state| level.deadline(state).is_none_or(|at| at <= now))
        {
            // The ready ones are read ahead below.
            let ahead = if state == MessageState::Ready && queue.groups.is_none() { 1 } else { count };
            ids.extend(level.set(state).iter().take(ahead).take_while(is_absent));
        }
    }
    ids.extend(queue.sought.iter().copied().filter(is_absent).take(count));
    let given_up =
        queue.given_up.iter().copied().take(count).filter(|id| contents.leaving().fate_of(*id).is_some());
    ids.extend(given_up.take_while(is_absent));
    ids.extend(contents.leaving().ids().take_while(is_absent).take(count));
    if queue.must_drop_head() && queue.groups.is_some() {
        ids.extend(
            contents
                .places_after(MessageState::Ready, None)
                .map(|it| it.id)
                .take(count)
                .take_while(is_absent),
        );
    }
    if let Some((groups, last)) = queue.groups.as_ref().and_then(|it| Some((it, it.sorted_through?))) {
        let unsorted = contents.arrivals_after(last, count).into_iter().map(|(place, _)| place.id);
        ids.extend(
            unsorted.filter(|id| groups.covers(*id) && is_absent(id) && !queue.unreadable.contains(id)),
        );
    }
    if queue.holds_delays() {
        let due = contents.dues.upcoming().take(count).take_while(|due| due.at <= now.plus_ms(DELAY_LEAD_MS));
        ids.extend(due.map(|due| due.id).filter(|id| is_absent(id) && contents.locate(*id).is_some()));
    }
    if let Some(normal) =
        contents.levels().last().filter(|_| queue.rules.has_two_priorities && contents.levels().len() > 1)
    {
        // Normal messages have their turns before the high ones run out.
        ids.extend(queue.next().map(|it| it.id).filter(is_absent));
        ids.extend(normal.set(MessageState::Ready).iter().take(count / 2).filter(is_absent));
    }
    ids.extend(queue.deliverable_after(None).map(|it| it.id).take(2 * count).filter(is_absent).take(count));
    ids
}

impl Broker {
    pub fn wants_paging(&self) -> bool {
        !self.agenda.readers.is_empty()
            || self.storage.bodies.wants_spill()
            || self.storage.lookups.has_questions()
    }

    /// The transient messages to write to the spill. They stay in memory until `spilled` is called.
    pub fn to_spill(&self) -> Vec<(MessageId, Message)> {
        if self.storage.bodies.wants_spill() { self.storage.bodies.to_spill() } else { Vec::new() }
    }

    pub fn spilled(&mut self, count: usize) {
        self.counts.disk.writes += count as u64;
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
        if self.agenda.readers.is_empty() {
            return None;
        }
        // A `basic.get` may be waiting for a message that has gone meanwhile.
        self.agenda.retries_gets = true;
        let (bytes_each, bytes_for_all) = self.storage.bodies.read_allowance(self.agenda.readers.len());
        let mut request = ReadRequest { ids: Vec::new(), max_bytes: 0, queues: Vec::new() };
        while request.max_bytes <= bytes_for_all
            && let Some(id) = self.agenda.readers.pop_front()
        {
            let Some(queue) = self.state.holder(id) else { continue };
            let idle = queue.contents.idle();
            let message_bytes =
                idle.bytes.checked_div(idle.count).unwrap_or(USUAL_MESSAGE_BYTES) as usize + OVERHEAD_BYTES;
            // Another queue's read has brought what it missed. To read ahead now could push that out unused,
            // and two queues could do so to each other for ever.
            let ids = match queue.missed.take().and_then(|id| self.storage.bodies.get(id)) {
                Some(_) => Vec::new(),
                None => lacking(queue, &self.storage.bodies, self.now, bytes_each.div_ceil(message_bytes)),
            };
            queue.sought = Vec::new();
            if let Some(&first) = ids.first() {
                request.queues.push((id, first));
                request.max_bytes += bytes_each.max(message_bytes);
                request.ids.extend(ids);
            } else {
                queue.wants_read = false;
                self.agenda.add(queue);
            }
        }
        let (&mut most_urgent, others) = request.ids.split_first_mut()?;
        others.sort_unstable();
        request.ids.dedup();
        let mut is_first = true;
        request.ids.retain(|&id| std::mem::take(&mut is_first) || id != most_urgent);
        Some(request)
    }

    /// Answers a request with each message that was read, or with why it cannot be.
    pub fn loaded(&mut self, request: ReadRequest, answers: Vec<(MessageId, Result<Message, String>)>) {
        self.agenda.retries_gets = true;
        let mut messages = Vec::with_capacity(answers.len());
        for (id, answer) in answers {
            match answer {
                Ok(message) => messages.push((id, message)),
                Err(cause) => request.queues.iter().for_each(|&(queue, _)| self.give_up(queue, id, &cause)),
            }
        }
        self.counts.disk.reads += messages.len() as u64;
        self.storage.bodies.loaded(messages);
        // Those that got nothing go first, so that they are also the first to ask again.
        let (served, unserved): (Vec<_>, Vec<_>) =
            request.queues.into_iter().partition(|(_, first)| self.storage.bodies.get(*first).is_some());
        for (id, first) in unserved.into_iter().chain(served) {
            let Some(queue) = self.state.holder(id) else { continue };
            queue.wants_read = false;
            queue.read_ahead_cue = Some(first).filter(|_| !queue.rota.members().is_empty());
            self.agenda.add(queue);
        }
    }

    /// Whether `loaded` would give the message up, were it unreadable.
    pub fn still_needs(&mut self, request: &ReadRequest, id: MessageId) -> bool {
        request.queues.iter().any(|&(queue, _)| {
            let contents = self.state.holder(queue).map(|queue| &queue.contents);
            contents.is_some_and(|it| it.locate(id).is_some() || it.leaving().fate_of(id).is_some())
        })
    }

    /// Takes an unreadable message out of its queue, unless it left while it was being read.
    fn give_up(&mut self, queue: QueueId, id: MessageId, cause: &str) {
        let Some(queue) = self.state.holder(queue) else { return };
        let event = match (queue.contents.locate(id), queue.contents.leaving().fate_of(id)) {
            (Some((_, MessageState::Unacked)), _) => return queue.unreadable.push(id),
            (Some((place, _)), _) => Event::Left { level: place.level, size: 0 },
            (None, Some(fate)) => Event::SeenOff(fate),
            (None, None) => return,
        };
        queue.record(&mut self.storage.log, id, event);
        let (vhost, name) = (queue.definition.vhost, queue.definition.name.clone());
        let vhost = self.state.vhosts[&vhost].definition.name.clone();
        self.notices.push(Notice::MessageLost {
            vhost,
            queue: name,
            sequence: id.sequence(),
            cause: cause.into(),
        });
    }
}
