//! Reading messages back from disk, ahead of the consumers that will need them.

use leveret_model::{Message, MessageId, MessageState, QueueId, Time};

use super::table::Queues;
use super::{Queue, order};
use crate::catalog::Catalog;
use crate::journal::record::QueueEvent;
use crate::runtime::Context;
use crate::runtime::log_event::LogEvent;
use crate::runtime::scheduler::Scheduler;
use crate::storage::cache::{BodyCache, OVERHEAD_BYTES};

/// A guess for a queue that has only finalizing messages, whose sizes it does not know.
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
    /// Each queue, with the first message that it lacks. There is none if the messages have left their queues.
    queues: Vec<(QueueId, MessageId)>,
    /// A request is either for queues or for these streams.
    pub(super) streams: Vec<QueueId>,
}

impl ReadRequest {
    pub(super) fn empty() -> Self {
        Self { ids: Vec::new(), max_bytes: 0, queues: Vec::new(), streams: Vec::new() }
    }

    pub(crate) fn is_for_streams(&self) -> bool {
        !self.streams.is_empty()
    }

    /// Puts the ids in the order of the disk, but for the most urgent. Gives `None` if there are none.
    pub(super) fn sorted(mut self) -> Option<Self> {
        let (&mut most_urgent, others) = self.ids.split_first_mut()?;
        others.sort_unstable();
        self.ids.dedup();
        let mut is_first = true;
        self.ids.retain(|&id| std::mem::take(&mut is_first) || id != most_urgent);
        Some(self)
    }
}

/// The messages that the queue needs next and that are not in memory, most urgent first.
fn lacking(queue: &Queue, cache: &BodyCache, now: Time, count: usize) -> Vec<MessageId> {
    let (contents, is_absent) = (&queue.contents, |id: &MessageId| cache.get(*id).is_none());
    let mut ids = Vec::new();
    for level in contents.levels().iter().filter(|_| queue.rules.expires_messages(contents)) {
        for state in
            MessageState::IDLE.into_iter().filter(|&state| level.deadline(state).is_none_or(|at| at <= now))
        {
            // The ready ones are read ahead below.
            let ahead = if state == MessageState::Ready && queue.groups.is_none() { 1 } else { count };
            ids.extend(level.set(state).iter().take(ahead).take_while(is_absent));
        }
    }
    ids.extend(queue.paging.sought.iter().copied().filter(is_absent).take(count));
    let given_up = queue
        .dead_letters
        .given_up()
        .take(count)
        .filter(|id| contents.finalizing().action_for(*id).is_some());
    ids.extend(given_up.take_while(is_absent));
    ids.extend(contents.finalizing().ids().take_while(is_absent).take(count));
    if queue.length_limits().must_drop_head() && queue.groups.is_some() {
        ids.extend(
            contents
                .positions_after(MessageState::Ready, None)
                .map(|it| it.id)
                .take(count)
                .take_while(is_absent),
        );
    }
    if let Some((groups, last)) = queue.groups.as_ref().and_then(|it| Some((it, it.sorted_through()?))) {
        let unsorted = contents.arrivals_after(last, count).into_iter().map(|(position, _)| position.id);
        ids.extend(
            unsorted.filter(|id| groups.covers(*id) && is_absent(id) && !queue.paging.is_unreadable(*id)),
        );
    }
    if queue.definition.holds_delays() {
        let due = contents.dues.upcoming().take(count).take_while(|due| due.at <= now.plus_ms(DELAY_LEAD_MS));
        ids.extend(due.map(|due| due.id).filter(|id| is_absent(id) && contents.locate(*id).is_some()));
    }
    if let Some(normal) =
        contents.levels().last().filter(|_| queue.rules.has_two_priorities && contents.levels().len() > 1)
    {
        // Normal messages have their turns before the high ones run out.
        ids.extend(order::next(queue).map(|it| it.id).filter(is_absent));
        ids.extend(normal.set(MessageState::Ready).iter().take(count / 2).filter(is_absent));
    }
    ids.extend(order::deliverable(queue).map(|it| it.id).take(2 * count).filter(is_absent).take(count));
    ids
}

/// The message that the queue needs next. If it is not in memory, or those after it soon will not be, a read
/// is requested, and its answer schedules the queue.
#[inline(always)]
pub(crate) fn load<'a>(
    queue: &mut Queue,
    cache: &'a BodyCache,
    scheduler: &mut Scheduler,
    id: MessageId,
) -> Option<&'a Message> {
    let message = cache.get(id);
    let reads_ahead = queue.paging.read_ahead_at.take_if(|at| *at == id).is_some();
    if message.is_none() || reads_ahead {
        request_read(queue, scheduler, message.is_none().then_some(id));
    }
    message
}

/// Without a `missed` message, the queue only reads ahead.
pub(super) fn request_read(queue: &mut Queue, scheduler: &mut Scheduler, missed: Option<MessageId>) {
    queue.paging.missed = missed.or(queue.paging.missed);
    if !std::mem::replace(&mut queue.paging.is_reading, true) {
        scheduler.await_read(queue.id());
    }
}

/// Has these messages read, the first of which is not in memory.
pub(crate) fn seek(queue: &mut Queue, scheduler: &mut Scheduler, ids: Vec<MessageId>) {
    request_read(queue, scheduler, ids.first().copied());
    queue.paging.sought = ids;
}

pub(crate) fn is_reading(queue: &Queue) -> bool {
    queue.paging.is_reading
}

pub(crate) fn is_readable(queue: &Queue, id: MessageId) -> bool {
    !queue.paging.is_unreadable(id)
}

/// One read for the queues that have waited longest. `finish_read` must follow.
pub(crate) fn plan_read(queues: &mut Queues, cx: &mut Context) -> Option<ReadRequest> {
    let (bytes_each, bytes_for_all) = cx.storage.cache.read_allowance(cx.scheduler.reader_count());
    let mut request = ReadRequest::empty();
    request.ids.extend(std::mem::take(&mut cx.scheduler.unqueued.wanted));
    request.ids.retain(|id| cx.storage.cache.get(*id).is_none());
    if !request.ids.is_empty() {
        return Some(ReadRequest { max_bytes: bytes_each, ..request });
    }
    while request.max_bytes <= bytes_for_all
        && let Some(id) = cx.scheduler.next_reader()
    {
        let Some(queue) = queues.live_or_deleted(id) else { continue };
        let idle = queue.contents.idle();
        let message_bytes =
            idle.bytes.checked_div(idle.count).unwrap_or(USUAL_MESSAGE_BYTES) as usize + OVERHEAD_BYTES;
        // Another queue's read has brought what it missed. To read ahead now could push that out unused, and two
        // queues could do so to each other for ever.
        let (missed, mut ids) = (queue.paging.missed.take(), Vec::new());
        if missed.is_none_or(|id| cx.storage.cache.get(id).is_none()) {
            ids = lacking(queue, &cx.storage.cache, cx.now, bytes_each.div_ceil(message_bytes));
            // `lacking` only predicts. If it overlooks what the queue has missed, that would ask again without end.
            let is_wanted = |id: &MessageId| queue.contents.locate(*id).is_some() && is_readable(queue, *id);
            ids.extend(missed.filter(|id| ids.is_empty() && is_wanted(id)));
        }
        queue.paging.sought = Vec::new();
        if let Some(&first) = ids.first() {
            request.queues.push((id, first));
            request.max_bytes += bytes_each.max(message_bytes);
            request.ids.extend(ids);
        } else {
            queue.paging.is_reading = false;
            cx.scheduler.schedule(id);
        }
    }
    request.sorted()
}

/// Takes each message that was read, or why it cannot be.
pub(crate) fn finish_read(
    queues: &mut Queues,
    catalog: &Catalog,
    cx: &mut Context,
    request: ReadRequest,
    answers: Vec<(MessageId, Result<Message, String>)>,
) {
    let mut messages = Vec::with_capacity(answers.len());
    for (id, answer) in answers {
        match answer {
            Ok(message) => messages.push((id, message)),
            Err(_) if request.queues.is_empty() => _ = cx.scheduler.unqueued.unreadable.insert(id),
            Err(cause) => request.queues.iter().for_each(|&(queue, _)| {
                queues
                    .live_or_deleted(queue)
                    .into_iter()
                    .for_each(|queue| give_up(queue, catalog, cx, id, &cause));
            }),
        }
    }
    cx.counts.disk.reads += messages.len() as u64;
    cx.storage.cache.loaded(messages);
    // Those that got nothing go first, so that they are also the first to ask again.
    let (served, unserved): (Vec<_>, Vec<_>) =
        request.queues.into_iter().partition(|(_, first)| cx.storage.cache.get(*first).is_some());
    for (id, first) in unserved.into_iter().chain(served) {
        let Some(queue) = queues.live_or_deleted(id) else { continue };
        queue.paging.is_reading = false;
        queue.paging.read_ahead_at = Some(first).filter(|_| !queue.consumers.members().is_empty());
        cx.scheduler.schedule(id);
    }
}

/// Whether `finish_read` would give the message up, were it unreadable.
pub(crate) fn is_needed(queues: &Queues, request: &ReadRequest, id: MessageId) -> bool {
    let readers = request.queues.iter().filter(|(queue, _)| queues.is_live_or_deleted(*queue));
    let mut contents = readers.map(|&(queue, _)| &queues[queue].contents);
    contents.any(|it| it.locate(id).is_some() || it.finalizing().action_for(id).is_some())
}

/// Takes an unreadable message out of its queue, unless it left while it was being read.
fn give_up(queue: &mut Queue, catalog: &Catalog, cx: &mut Context, id: MessageId, cause: &str) {
    let event = match (queue.contents.locate(id), queue.contents.finalizing().action_for(id)) {
        (Some((_, MessageState::Unacked)), _) => return queue.paging.unreadable.push(id),
        (Some((position, _)), _) => QueueEvent::Left { level: position.level, size: 0 },
        (None, Some(action)) => QueueEvent::Finalized(action),
        (None, None) => return,
    };
    queue.record(&mut cx.storage.journal, id, event);
    let (vhost, queue) = (catalog[queue.vhost()].name().clone(), queue.name().clone());
    cx.log.push(LogEvent::MessageLost { vhost, queue, sequence: id.sequence(), cause: cause.into() });
}
