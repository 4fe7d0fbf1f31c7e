//! Moving dead letters back to the queue that they last died in. Each move is in one batch.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use leveret_amqp::Exception;

use super::walk::{Progress, Source, parse_cursor};
use crate::broker::Broker;
use crate::broker::access::Caller;
use crate::broker::death::Origin;
use crate::broker::dispatch::SLICE;
use crate::broker::enqueue::Limits;
use crate::fate::Outcome;
use crate::ids::{MessageId, QueueId};
use crate::message::{Envelope, Message};
use crate::name::{Name, text};
use crate::queue::level::{MessageState, Place};
use crate::specs::Actor;

/// `x-death` is a header like any other, so its queues are not few. Further ones share a line.
const MAX_REASONS: usize = 100;

/// One request, which may take several calls of `Broker::replay`. A dry run counts as a real one would,
/// except that it does not see what its own moves would duplicate, or what consumers would take meanwhile.
#[derive(Debug, Default)]
pub struct Replay {
    pub vhost: String,
    pub queue: String,
    pub message_id: Option<String>,
    /// How many may leave the queue.
    pub limit: Option<u64>,
    pub is_dry_run: bool,
    /// By the queue that they went to.
    pub replayed: BTreeMap<Name, u64>,
    /// They left, and their queue dropped them since it holds their key.
    pub duplicates: u64,
    /// They stay. By the reason, in words.
    pub skipped: BTreeMap<String, u64>,
    /// If only some are wanted: which, in the queue's order.
    chosen: Option<Vec<Place>>,
    taken: u64,
    /// What a dry run would have put into each queue so far: messages and bytes.
    planned: BTreeMap<Name, (u64, u64)>,
    last: Option<Place>,
    /// Later arrivals are left alone, or a message that fails again could go round for ever.
    through_sequence: Option<u64>,
}

impl Replay {
    pub fn new(vhost: &str, queue: &str) -> Self {
        Self { vhost: vhost.into(), queue: queue.into(), ..Self::default() }
    }

    /// Narrows it to the messages that a peek gave these cursors. Those that have left are passed over.
    pub fn choose(&mut self, cursors: &[String]) -> Result<(), Exception> {
        let mut places: Vec<_> =
            cursors.iter().map(|cursor| parse_cursor(cursor)).collect::<Result<_, _>>()?;
        places.sort_unstable_by_key(|&place| rank(place));
        places.dedup();
        self.chosen = Some(places);
        Ok(())
    }

    fn skip(&mut self, reason: String) {
        let has_line = self.skipped.len() < MAX_REASONS || self.skipped.contains_key(&reason);
        *self.skipped.entry(if has_line { reason } else { "other reasons".into() }).or_default() += 1;
    }
}

fn rank(place: Place) -> (Reverse<u8>, MessageId) {
    (Reverse(place.level), place.id)
}

enum Step {
    Moved(Name),
    Duplicate,
    Skipped(String),
    Wait,
}

impl Broker {
    pub fn replay(&mut self, actor: Actor<'_>, replay: &mut Replay) -> Result<Progress, Exception> {
        let id = self.readable_source(actor, &replay.vhost, &Source::Queue(replay.queue.clone()))?;
        let caller = self.caller_for(actor, &replay.vhost)?;
        // The same right that publishing to the queue by its name takes.
        self.permit_publish(&caller, b"", b"")?;
        let through_sequence = *replay.through_sequence.get_or_insert(self.state.last_sequence);
        let (found, mut progress) = self.next_letters(id, replay);
        self.revisit(id);
        let mut is_waiting = false;
        for (place, message) in found {
            if replay.limit.is_some_and(|limit| replay.taken >= limit) {
                return Ok(Progress::Done);
            }
            if place.id.sequence() > through_sequence && !is_waiting {
                let Some(lower) = place.level.checked_sub(1) else { return Ok(Progress::Done) };
                replay.last = Some(Place { level: lower, ..Place::default() });
                return Ok(Progress::TryAgain);
            }
            let wanted = replay.message_id.as_ref().map(String::as_bytes);
            if wanted.is_none_or(|wanted| message.envelope().message_id() == Some(wanted)) {
                // Behind one that waits, the others are only tried, so that one lookup has all their keys.
                match self.replay_one(&caller, id, place, &message, replay, is_waiting) {
                    _ if is_waiting => {}
                    Step::Wait => (is_waiting, progress) = (true, Progress::TryAgain),
                    Step::Skipped(reason) => replay.skip(reason),
                    Step::Duplicate => {
                        (replay.duplicates, replay.taken) = (replay.duplicates + 1, replay.taken + 1)
                    }
                    Step::Moved(queue) => {
                        if replay.is_dry_run {
                            let (messages, bytes) = replay.planned.entry(queue.clone()).or_default();
                            (*messages, *bytes) =
                                (*messages + 1, *bytes + message.envelope().body.len() as u64);
                        }
                        *replay.replayed.entry(queue).or_default() += 1;
                        replay.taken += 1;
                    }
                }
            }
            replay.last = if is_waiting { replay.last } else { Some(place) };
        }
        Ok(progress)
    }

    fn next_letters(&mut self, id: QueueId, replay: &Replay) -> (Vec<(Place, Message)>, Progress) {
        let Some(chosen) = &replay.chosen else {
            return self.walk(id, MessageState::Ready, replay.last, usize::MAX);
        };
        let queue = &self.state.queues[&id];
        let done = chosen.partition_point(|&place| replay.last.is_some_and(|last| rank(place) <= rank(last)));
        let is_ready = |place: &Place| {
            queue.contents.locate(place.id) == Some((*place, MessageState::Ready))
                && !queue.unreadable.contains(&place.id)
        };
        let places: Vec<_> = chosen[done..].iter().copied().filter(is_ready).take(SLICE + 1).collect();
        self.visit(id, &places, SLICE)
    }

    fn replay_one(
        &mut self,
        caller: &Caller,
        id: QueueId,
        place: Place,
        message: &Message,
        replay: &Replay,
        is_only_tried: bool,
    ) -> Step {
        let letter = message.envelope();
        let Some(origin) = Origin::of(&letter) else {
            return Step::Skipped("it has no x-death header".into());
        };
        let name = text(origin.queue);
        let target = match self.find_queue(caller, origin.queue) {
            // It could be dropped as a duplicate of itself.
            Ok(Some(target)) if target == id => {
                return Step::Skipped("it is in the queue that it died in".into());
            }
            Ok(Some(target)) => target,
            Ok(None) => return Step::Skipped(format!("queue '{name}' does not exist")),
            Err(_) => return Step::Skipped(format!("queue '{name}' is exclusive to a connection")),
        };
        let restored = Envelope {
            exchange: origin.exchange,
            routing_key: origin.routing_key,
            properties: &origin.properties,
            notes: Default::default(),
            persistent: letter.persistent || place.id.is_stored(),
            ..letter
        };
        self.aim_at(target);
        let (queue, size) = (&self.state.queues[&target], letter.body.len() as u32);
        let (messages, bytes) = replay.planned.get(&queue.definition.name).copied().unwrap_or_default();
        let (stored, is_full) =
            (queue.stores(&restored), !queue.has_room_for(messages + 1, bytes + u64::from(size)));
        if !self.screen(&restored) || self.is_congested(stored) || self.is_flooded() {
            return Step::Wait;
        }
        let step = match self.duplicates.is_empty() {
            true if is_full => return Step::Skipped(format!("queue '{name}' is full")),
            true => Step::Moved(origin.queue.into()),
            false => Step::Duplicate,
        };
        if !replay.is_dry_run && !is_only_tried {
            self.drop_duplicates(&restored);
            self.enqueue(&restored, stored, Limits::Checked);
            let queue = self.state.queues.get_mut(&id).expect("the caller has found the queue");
            queue.remove(&mut self.storage, place, size, Outcome::Replayed);
            queue.counts.guarantees.replayed += 1;
            self.storage.log.seal_if_full();
        }
        step
    }
}
