//! The work that commands leave behind: timers, deliveries and departures.
//!
//! Queues are served after a run of commands, not after each, and in slices, so that a long backlog in
//! one holds up no other.

use std::collections::{BTreeSet, VecDeque};

use super::Broker;
use super::dispatch::SLICE;
use crate::bodies::Bodies;
use crate::connection::Wait;
use crate::definitions::Role;
use crate::ids::{ChannelId, MessageId, QueueId, Time};
use crate::message::Message;
use crate::meter::{MESSAGE_STEPS, TurnEnd};
use crate::notice::Ending;
use crate::queue::Queue;
use crate::timers::Timer;

/// How many messages one step deals with, over all queues.
const STEP: usize = 8 * SLICE;

#[derive(Debug, Default)]
pub(super) struct Agenda {
    /// The queues in which something may be due.
    due: VecDeque<QueueId>,
    /// The queues that need messages from disk.
    pub readers: VecDeque<QueueId>,
    /// The queues whose dead letters, receipts or delayed messages wait for the disk.
    stalled: BTreeSet<QueueId>,
    /// The queues whose next delivery waits for sockets to take their output, longest first.
    pub crowded_out: Vec<QueueId>,
    /// When a delivery first had to wait for that, unless there has been room since.
    pub crowded_since: Option<Time>,
    /// Whether a `basic.get` waits for its queue to be served.
    pub retries_gets: bool,
    /// Whether a message has come that may expire with the clock's next tick, before `work` is called.
    pub is_pressing: bool,
    /// Whether the webhooks have something to look at.
    pub calls_borrowers: bool,
    /// Whether a connection has used up its turn, and waits for the next.
    pub resumes_turns: bool,
    /// The channels, and by channel 0 the connections, that have room and more consumers to wake.
    pub waking: BTreeSet<ChannelId>,
    /// When the queues that are being served must give way.
    turn_end: TurnEnd,
}

impl Agenda {
    #[inline]
    pub fn add(&mut self, queue: &mut Queue) {
        if !std::mem::replace(&mut queue.on_agenda, true) {
            self.due.push_back(queue.definition.id);
        }
    }

    #[inline]
    pub fn add_if_leaving(&mut self, queue: &mut Queue) {
        if !queue.contents.leaving().is_empty() {
            self.add(queue);
        }
    }

    pub fn stall(&mut self, id: QueueId) {
        self.stalled.insert(id);
    }

    pub fn crowd_out(&mut self, queue: &mut Queue, now: Time) {
        self.crowded_since.get_or_insert(now);
        if !std::mem::replace(&mut queue.is_crowded_out, true) {
            self.crowded_out.push(queue.definition.id);
        }
    }

    /// Without a `missed` message, the queue only reads ahead.
    pub fn request_read(&mut self, queue: &mut Queue, missed: Option<MessageId>) {
        queue.missed = missed.or(queue.missed);
        if !std::mem::replace(&mut queue.wants_read, true) {
            self.readers.push_back(queue.definition.id);
        }
    }

    /// The message that the queue needs next. If it is not in memory, or those after it soon will not
    /// be, a read is requested, and its answer puts the queue on the agenda.
    #[inline]
    pub fn message_at_head<'a>(
        &mut self,
        queue: &mut Queue,
        bodies: &'a Bodies,
        id: MessageId,
    ) -> Option<&'a Message> {
        let message = bodies.get(id);
        let is_cue = queue.read_ahead_cue.take_if(|cue| *cue == id).is_some();
        if message.is_none() || is_cue {
            self.request_read(queue, message.is_none().then_some(id));
        }
        message
    }
}

impl Broker {
    pub fn work(&mut self) {
        let turn_end = self.meter.begin_turn();
        for _ in 0..SLICE {
            let Some(timer) = self.timers.pop_due(self.now) else { break };
            self.fire(timer);
            if self.meter.is_past(turn_end) {
                break;
            }
        }
        if self.connection_bytes() > self.settings.client_memory_bytes {
            self.shed_connections();
        }
        self.work_off_agenda();
        if !self.agenda.waking.is_empty() {
            self.wake_more_consumers();
        }
        self.storage.bodies.trim(&self.storage.log);
        if std::mem::take(&mut self.agenda.retries_gets) {
            self.clients.resume(|_, wait| wait == Wait::Message);
        }
        if std::mem::take(&mut self.agenda.resumes_turns) {
            self.clients.resume(|_, wait| wait == Wait::Turn);
        }
    }

    /// All the work that it has done, in the unit of `TURN_STEPS`.
    pub fn steps_taken(&self) -> u64 {
        self.meter.steps()
    }

    /// Whether the queue that is being served must give way, though its slice is not finished.
    #[inline]
    pub(super) fn is_turn_over(&self) -> bool {
        self.meter.is_past(self.agenda.turn_end)
    }

    /// When `work` next has something to do, if no input comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        let is_idle =
            self.agenda.due.is_empty() && self.agenda.waking.is_empty() && !self.agenda.resumes_turns;
        if is_idle { self.timers.next() } else { Some(self.now) }
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::Handshake(id) => {
                self.drop_connection(id, Ending::Dropped("the handshake timed out".into()))
            }
            Timer::AckTimeout(at) => self.check_ack_timeout(at),
            Timer::Messages(id) => self.revisit(id),
            Timer::Drops => self.log_drops(),
            Timer::QueueExpiry(id) => self.expire_queue_if_unused(id),
        }
    }

    pub(super) fn revisit(&mut self, id: QueueId) {
        if let Some(queue) = self.state.holder(id) {
            self.agenda.add(queue);
        }
    }

    pub(super) fn work_off_agenda(&mut self) {
        let mut done = 0;
        self.agenda.turn_end = self.meter.begin_turn();
        while done < STEP
            && !self.is_turn_over()
            && let Some(id) = self.agenda.due.pop_front()
        {
            let Some(queue) = self.state.holder(id) else { continue };
            queue.on_agenda = false;
            let (role, has_leaving) = (queue.definition.role, !queue.contents.leaving().is_empty());
            let is_deleted = !self.state.queues.contains_key(&id);
            done += match role {
                _ if is_deleted => 0,
                Role::Delays(exchange) => 1 + self.release_delayed(id, exchange),
                Role::Undelivered => 1 + self.serve_undelivered(id),
                Role::Ordinary | Role::Refuge | Role::TemporaryRefuge(_) => 1 + self.dispatch(id),
            };
            if has_leaving || is_deleted {
                done += self.see_off(id);
            }
            self.storage.log.seal_if_full();
        }
        self.meter.add(MESSAGE_STEPS * done as u64);
    }

    /// The journal or the spill has caught up a little.
    pub(super) fn capacity_returned(&mut self) {
        self.clients.resume(|_, wait| wait == Wait::Capacity);
        self.revisit_stalled();
    }

    pub(super) fn revisit_stalled(&mut self) {
        while let Some(id) = self.agenda.stalled.pop_first() {
            self.revisit(id);
        }
    }
}
