//! Going through the messages that a `Selection` means, in the order of their queue.

use std::cmp::Reverse;

use leveret_model::{
    AsOf, DeathReason, Error, Map, Message, MessageId, MessageState, QueueId, Selection, Undelivered,
    UndeliveredReason, Value,
};

use crate::admin::slice::Step;
use crate::admin::walk::{id_in, parse_cursor, visit};
use crate::enqueue::death;
use crate::queue::Queue;
use crate::queue::level::Position;
use crate::runtime::Context;
use crate::runtime::scheduler::SLICE;
use crate::state::State;

const MAX_NOT_FOUND: usize = 1000;

pub(super) struct Selector {
    selection: Selection,
    /// Each with whether a message has matched it.
    ids: Option<Map<Vec<u8>, bool>>,
    /// Priorities never change the order within a group, so a queue with groups is gone through by age alone.
    is_by_age: bool,
    /// Those of the cursors, in the queue's order.
    positions: Option<Vec<Position>>,
    /// Later arrivals are left alone, or a message that fails again could go round for ever.
    as_of: AsOf,
    /// The message that was last dealt with.
    last: Option<Position>,
}

fn rank(position: Position, is_by_age: bool) -> (Reverse<u8>, MessageId) {
    (Reverse(if is_by_age { 0 } else { position.level }), position.id)
}

fn check_reason(reason: &str) -> Result<(), Error> {
    if DeathReason::ALL.iter().any(|it| it.name() == reason)
        || UndeliveredReason::named(reason.as_bytes()).is_some()
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "'{reason}' is no reason: give rejected, expired, maxlen, delivery_limit, or that of an undelivered message"
    )))
}

impl Selector {
    /// It begins behind the cursor `after`.
    pub fn new(
        selection: Selection,
        after: Option<&str>,
        state: &State,
        cx: &Context,
        queue: QueueId,
    ) -> Result<Self, Error> {
        let is_by_age = state.queues[queue].groups().is_some();
        if selection.state == Some(MessageState::Unacked) {
            return Err(Error::invalid("an unacked message belongs to its consumer, and cannot be chosen"));
        }
        selection.reason.as_deref().map_or(Ok(()), check_reason)?;
        let parse =
            |cursors: &Vec<String>| cursors.iter().map(|it| parse_cursor(it)).collect::<Result<Vec<_>, _>>();
        let mut positions = selection.cursors.as_ref().map(parse).transpose()?;
        if let Some(positions) = &mut positions {
            positions.sort_unstable_by_key(|&position| rank(position, is_by_age));
            positions.dedup();
        }
        let now = AsOf { sequence: state.queues.last_sequence(), time: cx.now, through: None };
        let as_of = selection.as_of.map_or(now, |it| AsOf { sequence: it.sequence.min(now.sequence), ..it });
        let ids =
            selection.ids.as_ref().map(|ids| ids.iter().map(|id| (id.as_bytes().into(), false)).collect());
        Ok(Self { selection, ids, is_by_age, positions, as_of, last: after.map(parse_cursor).transpose()? })
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn as_of(&self) -> AsOf {
        self.as_of
    }

    /// As `as_of`, for a later run that is to go no further than this one has.
    pub fn as_far_as_now(&self) -> AsOf {
        AsOf { through: self.last.map(|it| (it.level, it.id)), ..self.as_of }
    }

    pub fn last(&self) -> Option<Position> {
        self.last
    }

    fn rank(&self, position: Position) -> (Reverse<u8>, MessageId) {
        rank(position, self.is_by_age)
    }

    fn states(&self) -> impl Iterator<Item = MessageState> {
        MessageState::IDLE
            .into_iter()
            .filter(|&state| self.selection.state.is_none_or(|wanted| wanted == state))
    }

    /// About how many messages it will look at.
    pub fn estimate(&self, queue: &Queue) -> u64 {
        let tallies = [queue.contents().ready(), queue.contents().waiting()];
        let in_states = self.states().map(|state| tallies[state as usize].count).sum();
        self.positions.as_ref().map_or(in_states, |positions| in_states.min(positions.len() as u64))
    }

    /// The next slice of messages to look at, as far as they are in memory. `Done` means that there are no more.
    pub fn next_slice(&self, queue: &mut Queue, cx: &mut Context) -> (Vec<(Position, Message)>, Step<()>) {
        let mut positions: Vec<_> = match &self.positions {
            Some(chosen) => {
                let done = chosen
                    .partition_point(|&it| self.last.is_some_and(|last| self.rank(it) <= self.rank(last)));
                let is_there = |it: &Position| {
                    it.id.sequence() <= self.as_of.sequence
                        && self.states().any(|state| queue.contents().locate(it.id) == Some((*it, state)))
                };
                chosen[done..].iter().copied().filter(is_there).take(SLICE + 1).collect()
            }
            None => self.next_positions(queue),
        };
        if let Some((level, id)) = self.as_of.through {
            positions.retain(|&it| self.rank(it) <= self.rank(Position { id, level }));
        }
        visit(queue, cx, &positions, SLICE)
    }

    /// One more than a slice, if there are so many. Ready and waiting messages are merged by their age.
    fn next_positions(&self, queue: &Queue) -> Vec<Position> {
        let mut positions = Vec::new();
        for level in queue
            .contents()
            .levels()
            .iter()
            .filter(|it| self.is_by_age || self.last.is_none_or(|last| it.priority <= last.level))
        {
            let last = self.last.filter(|last| self.is_by_age || last.level == level.priority);
            let (first, wanted) = (
                last.map_or(0, |it| it.id.0.saturating_add(1)),
                SLICE + 1 - if self.is_by_age { 0 } else { positions.len() },
            );
            for state in self.states() {
                let ids = level
                    .set(state)
                    .iter_from(MessageId(first))
                    .take_while(|id| id.sequence() <= self.as_of.sequence);
                positions.extend(ids.take(wanted).map(|id| Position { id, level: level.priority }));
            }
            positions.sort_by_key(|&position| self.rank(position));
            positions.truncate(SLICE + 1);
        }
        positions
    }

    /// The message has been dealt with, whether or not it matched.
    pub fn pass(&mut self, position: Position) {
        self.last = Some(position);
    }

    pub fn note_found(&mut self, state: &State, queue: QueueId, message: &Message) {
        if let Some(ids) = &mut self.ids {
            let envelope = message.envelope();
            let in_ledger = id_in(state, queue, &envelope);
            for id in envelope.message_id().into_iter().chain(in_ledger.as_deref()) {
                ids.get_mut(id).into_iter().for_each(|is_found| *is_found = true);
            }
        }
    }

    /// The first of the ids that no message has matched so far. None is missed where a limit has hidden messages.
    pub fn not_found(&self) -> Vec<String> {
        if self.as_of.through.is_some() {
            return Vec::new();
        }
        let is_missing = |id: &&String| self.ids.as_ref().is_some_and(|ids| !ids[id.as_bytes()]);
        self.selection.ids.iter().flatten().filter(is_missing).take(MAX_NOT_FOUND).cloned().collect()
    }

    pub fn matches(&self, state: &State, queue: QueueId, message: &Message) -> bool {
        let (Selection { headers, reason, older_than_ms, newer_than_ms, .. }, envelope) =
            (&self.selection, message.envelope());
        let age_ms = self.as_of.time.0.saturating_sub(message.arrival().0);
        let is_named = |ids: &Map<Vec<u8>, bool>| {
            envelope.message_id().is_some_and(|id| ids.contains_key(id))
                || id_in(state, queue, &envelope).is_some_and(|id| ids.contains_key(&*id))
        };
        let has_reason = |reason: &String| {
            death::latest_death(&envelope).is_some_and(|it| it.get("reason") == Some(Value::text(reason)))
                || Undelivered::of(&envelope).is_some_and(|it| it.reason.name() == reason)
        };
        let has_header = |(name, value): &(String, String)| match envelope.header(name) {
            Some(Value::Text(b"")) => value.is_empty(),
            _ => envelope.header_as_key(name.as_bytes()).is_some_and(|it| *it == *value.as_bytes()),
        };
        older_than_ms.is_none_or(|ms| age_ms >= ms)
            && newer_than_ms.is_none_or(|ms| age_ms < ms)
            && self.ids.as_ref().is_none_or(is_named)
            && reason.as_ref().is_none_or(has_reason)
            && headers.iter().all(has_header)
    }
}
