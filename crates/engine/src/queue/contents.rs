//! The messages of a queue, as ids. This is what the journal and the checkpoints keep of it.
//!
//! `apply`, `purge` and `clear` are the only durable changes, and serve the live engine and replay alike.
//! Whether a message is ready or unacked is not durable: after a restart it is ready.

use leveret_model::{Arguments, MessageId, MessageState, Outcome, Time};
use minicbor::{Decode, Encode};

use super::added_headers::AddedHeaders;
use super::finalizing::Finalizing;
use super::level;
use super::level::{Position, PriorityLevel};
use super::occurrences::Occurrences;
use super::schedule::{Due, Schedule};
use super::sources::Sources;
use super::tally::Tally;
use crate::journal::action::PendingAction;
use crate::journal::features::Features;
use crate::journal::id_set::IdSet;
use crate::journal::record::{KeptByPurge, MessageFlags, QueueEvent};
use crate::journal::record::{MAX_COUNTER, TOO_LARGE};

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Contents {
    /// The levels that have had a message, highest priority first.
    #[n(0)]
    levels: Vec<PriorityLevel>,
    #[n(1)]
    ready: Tally,
    #[n(2)]
    unacked: Tally,
    #[n(3)]
    failures: Occurrences,
    #[n(4)]
    finalizing: Finalizing,
    /// Those of all messages that have come since the queue was last empty.
    #[n(5)]
    flags: MessageFlags,
    #[cbor(n(6), default)]
    waiting: Tally,
    /// Deliveries that ended with their channel, where those are not failures.
    #[cbor(n(7), default)]
    losses: Occurrences,
    /// When the waiting messages are due.
    #[cbor(n(8), default)]
    pub(super) dues: Schedule,
    /// The messages that expire sooner than one before them. The others do so as the first of a set.
    #[cbor(n(9), default)]
    pub(super) expiries: Schedule,
    #[cbor(n(10), default)]
    pub(super) features: Features,
    /// Only in the queue of the undelivered, and in the audit trail.
    #[n(11)]
    sources: Option<Box<Sources>>,
    /// The dead letters whose consumer has acked after all.
    #[n(12)]
    finished_late: Option<Box<IdSet>>,
    /// The messages up to this one came back with a restore or a repair, so any may have been delivered.
    #[n(13)]
    pub(super) restored_through: Option<MessageId>,
    #[n(14)]
    added_headers: Option<Box<AddedHeaders>>,
}

fn locate(levels: &[PriorityLevel], id: MessageId) -> Option<(Position, MessageState)> {
    levels.iter().find_map(|level| {
        let state = MessageState::ALL.into_iter().find(|&state| level.set(state).contains(id))?;
        Some((Position { id, level: level.priority }, state))
    })
}

impl Contents {
    pub fn ready(&self) -> Tally {
        self.ready
    }

    pub fn unacked(&self) -> Tally {
        self.unacked
    }

    pub fn waiting(&self) -> Tally {
        self.waiting
    }

    /// The ready and the waiting messages, which are those that a purge takes.
    #[inline]
    pub fn idle(&self) -> Tally {
        let mut idle = self.ready;
        idle += self.waiting;
        idle
    }

    #[inline]
    pub fn count(&self) -> u64 {
        self.ready.count + self.unacked.count + self.waiting.count
    }

    #[inline]
    pub fn flags(&self) -> MessageFlags {
        self.flags
    }

    #[inline]
    pub fn finalizing(&self) -> &Finalizing {
        &self.finalizing
    }

    /// When the waiting messages are due.
    pub fn dues(&self) -> &Schedule {
        &self.dues
    }

    /// Drops the first of `dues`, once its message has left.
    pub fn pop_due(&mut self) {
        self.dues.pop();
    }

    pub fn features(&self) -> &Features {
        &self.features
    }

    /// Has each message up to this one come as redelivered.
    pub fn mark_restored(&mut self, newest: MessageId) {
        self.restored_through = Some(newest);
    }

    pub fn sources(&self) -> Option<&Sources> {
        self.sources.as_deref()
    }

    pub fn is_finished_late(&self, id: MessageId) -> bool {
        self.finished_late.as_ref().is_some_and(|ids| ids.contains(id))
    }

    #[inline]
    pub fn added_headers(&self) -> Option<&AddedHeaders> {
        self.added_headers.as_deref()
    }

    pub fn annotate(&mut self, id: MessageId, headers: Arguments) {
        if self.locate(id).is_some() {
            self.added_headers.get_or_insert_default().set(id, headers);
        }
    }

    /// Keeps the added headers of only those messages that are still here.
    fn weed_added_headers(&mut self) {
        let Some(mut added) = self.added_headers.take() else { return };
        added.retain(|id| self.id_sets().any(|ids| ids.contains(id)));
        self.added_headers = Some(added).filter(|it| !it.is_empty());
    }

    pub fn levels(&self) -> &[PriorityLevel] {
        &self.levels
    }

    #[inline]
    pub fn level(&mut self, priority: u8) -> &mut PriorityLevel {
        // Most queues have one level, and every message comes here four times.
        if self.levels.first().is_some_and(|highest| highest.priority == priority) {
            return &mut self.levels[0];
        }
        self.lower_or_new_level(priority)
    }

    #[inline(never)]
    fn lower_or_new_level(&mut self, priority: u8) -> &mut PriorityLevel {
        let index =
            self.levels.binary_search_by(|level| priority.cmp(&level.priority)).unwrap_or_else(|index| {
                self.levels.reserve_exact(1);
                self.levels.insert(index, PriorityLevel { priority, ..PriorityLevel::default() });
                index
            });
        &mut self.levels[index]
    }

    /// The oldest ready message of the highest priority.
    #[inline]
    pub fn head(&self) -> Option<Position> {
        self.levels.iter().find_map(|level| level.first(MessageState::Ready))
    }

    /// The messages in this state that come after `last`, by priority and then by age.
    pub fn positions_after(
        &self,
        state: MessageState,
        last: Option<Position>,
    ) -> impl Iterator<Item = Position> {
        level::positions_after(self.levels.iter().map(move |level| (level.priority, level.set(state))), last)
    }

    /// The first messages that came after `last`, whatever their priority and state.
    pub fn arrivals_after(&self, last: MessageId, count: usize) -> Vec<(Position, MessageState)> {
        let mut found = Vec::new();
        for (level, state) in self.levels.iter().flat_map(|level| MessageState::ALL.map(|it| (level, it))) {
            let ids = level.set(state).iter_from(MessageId(last.0.saturating_add(1))).take(count);
            found.extend(ids.map(|id| (Position { id, level: level.priority }, state)));
        }
        found.sort_by_key(|(position, _)| position.id);
        found.truncate(count);
        found
    }

    pub fn oldest(&self, state: MessageState) -> Option<MessageId> {
        self.levels.iter().filter_map(|level| level.set(state).first()).min()
    }

    pub fn forget_deadlines(&mut self) {
        self.levels.iter_mut().for_each(|level| level.deadlines = Default::default());
    }

    /// Whether the message, or a later one of its level, may have been delivered.
    #[inline]
    pub fn is_below_mark(&self, position: Position) -> bool {
        self.levels.iter().any(|level| level.priority == position.level && position.id <= level.delivered)
    }

    pub fn locate(&self, id: MessageId) -> Option<(Position, MessageState)> {
        locate(&self.levels, id)
    }

    #[inline]
    pub fn failure_count(&self, id: MessageId) -> u32 {
        self.failures.of(id)
    }

    /// How many of the messages have failed at least once.
    pub fn failed_count(&self) -> u64 {
        self.failures.message_count()
    }

    pub fn loss_count(&self, id: MessageId) -> u32 {
        self.losses.of(id)
    }

    /// The deliveries of the message that have come to nothing.
    pub fn redelivery_count(&self, id: MessageId) -> u32 {
        self.failures.of(id).saturating_add(self.losses.of(id))
    }

    /// The message that has failed, or been lost, most often.
    pub fn most_redelivered(&self) -> Option<MessageId> {
        self.failures.highest().max(self.losses.highest()).map(|(_, id)| id)
    }

    pub fn id_sets(&self) -> impl Iterator<Item = &IdSet> {
        let held = self.levels.iter().flat_map(|level| MessageState::ALL.map(|state| level.set(state)));
        held.chain(self.finalizing.sets())
    }

    /// Returns false if the event cannot have happened to this queue.
    #[inline(always)]
    #[must_use]
    pub fn apply(&mut self, id: MessageId, event: QueueEvent) -> bool {
        match event {
            QueueEvent::Arrived { level, size, flags } => {
                self.flags = if self.count() == 0 { flags } else { self.flags | flags };
                self.ready.add(id, size);
                self.level(level).ready.insert(id)
            }
            QueueEvent::Left { level, size } => {
                self.forget_redeliveries(id);
                if self.sources.is_some() || self.finished_late.is_some() {
                    self.forget_marks(id, size);
                }
                self.take(Position { id, level }, size)
            }
            _ => self.apply_unusual(id, event),
        }
    }

    #[inline(never)]
    fn apply_unusual(&mut self, id: MessageId, event: QueueEvent) -> bool {
        match event {
            QueueEvent::Arrived { .. } | QueueEvent::Left { .. } => return self.apply(id, event),
            QueueEvent::LeftWithAction { level, size, action } => {
                self.forget_marks(id, size);
                return self.take(Position { id, level }, size) && self.finalizing.insert(id, action);
            }
            QueueEvent::RejectedOnArrival(action) => return self.finalizing.insert(id, action),
            QueueEvent::Finalized(action) => {
                self.forget_redeliveries(id);
                return self.finalizing.remove(id, action);
            }
            QueueEvent::Postponed { level, size, until } => {
                return self.postpone(Position { id, level }, size, until);
            }
            QueueEvent::Woke { level, size } => return self.wake(Position { id, level }, size),
            QueueEvent::Expires { size, at } => {
                self.expiries.push(Due { at, id, size });
                self.expiries.weed(self.count(), |id| locate(&self.levels, id).is_some());
            }
            QueueEvent::Amended(action) => {
                let earlier = self.finalizing.action_for(id);
                return earlier.is_some_and(|it| self.finalizing.remove(id, it))
                    && self.finalizing.insert(id, action);
            }
            QueueEvent::Charged { .. } | QueueEvent::FinishedLate if self.locate(id).is_none() => {
                return false;
            }
            QueueEvent::Charged { source, size, overhead_log2 } => {
                self.sources.get_or_insert_default().add(id, source, size, overhead_log2);
            }
            QueueEvent::FinishedLate => _ = self.finished_late.get_or_insert_default().insert(id),
            QueueEvent::Failed { count } => self.failures.set(id, count),
            QueueEvent::Lost { count } => self.losses.set(id, count),
            QueueEvent::Marked { level } => self.level(level).mark = id,
        }
        true
    }

    /// Takes the message out of whichever state it is in.
    #[inline(always)]
    fn take(&mut self, Position { id, level }: Position, size: u32) -> bool {
        let level = self.level(level);
        if level.unacked.remove(id) {
            self.unacked.subtract(id, size);
        } else if level.ready.remove(id) {
            self.ready.subtract(id, size);
        } else if level.waiting.remove(id) {
            self.waiting.subtract(id, size);
        } else {
            return false;
        }
        true
    }

    #[inline]
    fn forget_redeliveries(&mut self, id: MessageId) {
        self.failures.forget(id);
        self.losses.forget(id);
        if self.added_headers.is_some() {
            self.forget_added_headers(id);
        }
    }

    #[cold]
    fn forget_added_headers(&mut self, id: MessageId) {
        self.added_headers.take_if(|added| {
            added.forget(id);
            added.is_empty()
        });
    }

    #[inline(never)]
    fn forget_marks(&mut self, id: MessageId, size: u32) {
        if let Some(sources) = &mut self.sources {
            sources.remove(id, size);
        }
        self.finished_late.take_if(|ids| ids.remove(id) && ids.is_empty());
    }

    fn postpone(&mut self, position: Position, size: u32, until: Time) -> bool {
        // An operator has ended its wait. The old entry would cut its next one short.
        if self.level(position.level).waiting.contains(position.id) {
            self.dues.remove(position.id);
        }
        if !(self.take(position, size) && self.level(position.level).waiting.insert(position.id)) {
            return false;
        }
        self.waiting.add(position.id, size);
        self.dues.push(Due { at: until, id: position.id, size });
        self.dues.weed(self.waiting.count, |id| locate(&self.levels, id).is_some());
        true
    }

    fn wake(&mut self, Position { id, level }: Position, size: u32) -> bool {
        // Messages wake in order. In replay, the entries of those that have left still come before.
        while self.dues.pop().is_some_and(|entry| entry.id != id) {}
        let level = self.level(level);
        let was_waiting = level.waiting.remove(id) && level.ready.insert(id);
        if was_waiting {
            self.waiting.subtract(id, size);
            self.ready.add(id, size);
        }
        was_waiting
    }

    /// Makes a ready message unacked.
    #[inline]
    pub(super) fn hold(&mut self, Position { id, level }: Position, size: u32) {
        let level = self.level(level);
        assert!(level.ready.remove(id) && level.unacked.insert(id), "only a ready message is delivered");
        self.ready.subtract(id, size);
        self.unacked.add(id, size);
    }

    /// Makes an unacked message ready, in its old place.
    pub(super) fn requeue(&mut self, Position { id, level }: Position, size: u32) {
        let level = self.level(level);
        assert!(level.unacked.remove(id) && level.ready.insert(id), "only an unacked message is requeued");
        self.unacked.subtract(id, size);
        self.ready.add(id, size);
    }

    pub fn kept_by_purge(&self, is_reported: bool) -> KeptByPurge {
        let by_level = self.levels.iter().map(|level| (level.priority, level.unacked.clone())).collect();
        KeptByPurge { by_level, stored_bytes: self.unacked.stored_bytes, is_reported }
    }

    pub fn was_restored(&self, id: MessageId) -> bool {
        Some(id) <= self.restored_through
    }

    /// Returns the sets that need nothing more. In replay, which has nothing unacked, the survivors stay ready.
    pub fn purge(&mut self, survivors: KeptByPurge) -> Vec<IdSet> {
        let is_replay = self.unacked.count == 0;
        let surviving_ids = || survivors.by_level.iter().flat_map(|(_, ids)| ids.iter());
        let mut removed = Vec::new();
        for level in &mut self.levels {
            let kept =
                survivors.by_level.iter().find(|(priority, _)| is_replay && *priority == level.priority);
            let mut ready =
                std::mem::replace(&mut level.ready, kept.map(|it| it.1.clone()).unwrap_or_default());
            level.ready.iter().for_each(|id| _ = ready.remove(id));
            removed.extend([ready, std::mem::take(&mut level.waiting)]);
        }
        (self.ready, self.waiting, self.dues, self.sources) = Default::default();
        if let Some(marked) = self.finished_late.take() {
            self.finished_late = Some(Box::new(surviving_ids().filter(|&id| marked.contains(id)).collect()));
        }
        if is_replay {
            self.ready = Tally::all_stored(surviving_ids().count() as u64, survivors.stored_bytes);
        }
        if survivors.is_reported {
            removed
                .drain(..)
                .for_each(|ids| self.finalizing.insert_all(ids, PendingAction::Report(Outcome::Purged)));
        } else {
            self.failures.keep_only(surviving_ids().chain(self.finalizing.ids()));
            self.losses.keep_only(surviving_ids().chain(self.finalizing.ids()));
        }
        self.weed_added_headers();
        removed
    }

    /// Drops all but the messages that are finalizing, and returns the sets.
    pub fn clear(&mut self) -> Vec<IdSet> {
        (self.ready, self.unacked, self.waiting, self.dues, self.expiries) = Default::default();
        let levels = std::mem::take(&mut self.levels).into_iter();
        levels.flat_map(|level| [level.ready, level.unacked, level.waiting]).collect()
    }

    /// Every message leaves, and is to be reported as deleted. They may be kept as undelivered too.
    pub fn abandon(&mut self, are_kept: bool) {
        let action =
            if are_kept { PendingAction::KeepAsUndelivered } else { PendingAction::Report(Outcome::Deleted) };
        self.clear().into_iter().for_each(|ids| self.finalizing.insert_all(ids, action));
    }

    /// For what was read from disk, and so has stored messages only.
    pub fn check(&self) -> Result<(), String> {
        let tallies = [self.ready, self.waiting, self.unacked];
        if tallies.iter().any(|tally| tally.stored_bytes >= MAX_COUNTER) {
            return Err(TOO_LARGE.into());
        }
        let is_sound = tallies.map(|tally| tally.stored_count) == self.set_sizes()
            && self.levels.is_sorted_by(|higher, lower| higher.priority > lower.priority);
        if is_sound { Ok(()) } else { Err("a queue's counts contradict its messages".into()) }
    }

    /// Whether a replayed event fits the tallies, which `apply` takes on trust.
    #[inline]
    pub fn can_count(&self, id: MessageId, event: QueueEvent) -> bool {
        let size = match event {
            QueueEvent::Marked { .. } => return true,
            QueueEvent::Left { size, .. } | QueueEvent::LeftWithAction { size, .. } => size,
            QueueEvent::Postponed { size, .. } | QueueEvent::Woke { size, .. } => size,
            _ => 0,
        };
        let fits = |tally: Tally, state| {
            tally.can_lose(size) || !self.levels.iter().any(|level| level.set(state).contains(id))
        };
        id.is_stored() && fits(self.ready, MessageState::Ready) && fits(self.waiting, MessageState::Waiting)
    }

    fn set_sizes(&self) -> [u64; 3] {
        MessageState::ALL.map(|state| self.levels.iter().map(|level| level.set(state).len() as u64).sum())
    }

    /// Completes what a checkpoint gave: the transient messages are gone, and the unacked are ready.
    pub fn restore(&mut self) {
        self.ready += std::mem::take(&mut self.unacked);
        for tally in [&mut self.ready, &mut self.waiting] {
            *tally = Tally::all_stored(tally.stored_count, tally.stored_bytes);
        }
        for level in &mut self.levels {
            for id in std::mem::take(&mut level.unacked).iter() {
                level.ready.insert(id);
            }
        }
        self.failures.restore();
        self.losses.restore();
        self.weed_added_headers();
    }

    /// After a restart, any message up to the mark may have been delivered.
    pub fn presume_delivered(&mut self, newest: MessageId) {
        self.levels.iter_mut().for_each(|level| level.delivered = level.mark.min(newest));
    }

    /// Checks that the counts match the sets.
    pub fn check_invariants(&self) {
        assert_eq!([self.ready, self.waiting, self.unacked].map(|it| it.count), self.set_sizes());
        assert!(self.waiting.count == 0 || !self.dues.is_empty(), "a waiting message is never due");
        for id in self.failures.ids().chain(self.losses.ids()) {
            assert!(self.id_sets().any(|ids| ids.contains(id)), "{id:?} has left, and still has failures");
        }
    }
}
