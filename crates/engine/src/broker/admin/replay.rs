//! Moving dead letters back to the queue that they last died in, and routing undelivered messages again.
//! Each move is in one batch.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use leveret_amqp091::{Exception, Properties};

use super::walk::{Progress, Source, parse_cursor};
use crate::broker::Broker;
use crate::broker::access::Caller;
use crate::broker::death::Origin;
use crate::broker::dispatch::SLICE;
use crate::broker::enqueue::Limits;
use crate::broker::publish::parse_expiration;
use crate::failures;
use crate::fate::Outcome;
use crate::ids::{MessageId, QueueId};
use crate::message::{Envelope, Message, UNTRUSTED_DEATH};
use crate::name::{Name, text};
use crate::queue::level::{MessageState, Place};
use crate::specs::Actor;
use crate::undelivered::{self, Undelivered};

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
    /// By the queue that they went to. An undelivered message may go to several.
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

    /// How many messages went to some queue.
    pub fn moved(&self) -> u64 {
        self.taken - self.duplicates
    }

    /// Whether the operator has picked single messages.
    fn is_selective(&self) -> bool {
        self.chosen.is_some() || self.message_id.is_some()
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
    Moved(Vec<Name>),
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
            let is_named = |wanted| {
                message.envelope().message_id() == Some(wanted)
                    || self.id_in(id, &message.envelope()).as_deref() == Some(wanted)
            };
            if wanted.is_none_or(is_named) {
                // Behind one that waits, the others are only tried, so that one lookup has all their keys.
                match self.replay_one(&caller, id, place, &message, replay, is_waiting) {
                    _ if is_waiting => {}
                    Step::Wait => (is_waiting, progress) = (true, Progress::TryAgain),
                    Step::Skipped(reason) => replay.skip(reason),
                    Step::Duplicate => {
                        (replay.duplicates, replay.taken) = (replay.duplicates + 1, replay.taken + 1)
                    }
                    Step::Moved(queues) => {
                        for queue in queues {
                            if replay.is_dry_run {
                                let (messages, bytes) = replay.planned.entry(queue.clone()).or_default();
                                (*messages, *bytes) =
                                    (*messages + 1, *bytes + message.envelope().body.len() as u64);
                            }
                            *replay.replayed.entry(queue).or_default() += 1;
                        }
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
        let kept = message.envelope();
        if self.state.queues[&id].contents.is_finished_late(place.id) && !replay.is_selective() {
            return Step::Skipped("its consumer finished it late; name it to replay it all the same".into());
        }
        let undelivered = Undelivered::of(&kept);
        let death =
            Origin::of(&kept).filter(|_| undelivered.as_ref().is_none_or(|it| it.reason.is_dead_letter()));
        let (notes, persistent) = (Undelivered::removed_from(&kept), kept.persistent || place.id.is_stored());
        let (mut lasting_notes, expiration) =
            (kept.lasting_notes(), Properties::trusted(kept.properties).expiration);
        death.iter().for_each(|death| failures::note_deaths(&kept, death.queue, &mut lasting_notes));
        let restored = match &death {
            Some(death) => Envelope {
                exchange: death.exchange,
                routing_key: death.routing_key,
                properties: &death.properties,
                notes: lasting_notes.as_table(),
                ..kept
            },
            None => Envelope {
                notes: notes.as_table(),
                ttl_ms: expiration.and_then(|it| parse_expiration(it).ok()),
                ..kept
            },
        };
        let restored = Envelope { persistent, copies_log2: 0, ..restored };
        let died_in = || death.as_ref().map(|death| undelivered::Origin::Queues(vec![death.queue.into()]));
        let Some(origin) = undelivered.map(|it| it.origin).or_else(died_in) else {
            return Step::Skipped(match kept.notes.get(UNTRUSTED_DEATH) {
                Some(_) => "its x-death header is from a publisher who may not write to amq.default".into(),
                None => "it has no x-death header".into(),
            });
        };
        if let Err(reason) = self.route_from(caller, id, &origin, &restored) {
            return Step::Skipped(reason);
        }
        let is_screened = self.screen(&restored);
        let (stored, size) = (self.any_target_stores(&restored), kept.body.len() as u32);
        if !is_screened || self.is_congested(stored) || self.is_flooded() {
            return Step::Wait;
        }
        let name = |id: &QueueId| self.state.queues[id].definition.name.clone();
        if let Some((queue, _)) = self.duplicates.iter().find(|(_, duplicate)| duplicate.body_differs) {
            return Step::Skipped(format!("queue '{}' holds its key for another body", name(queue)));
        }
        let is_full = |id: &&QueueId| {
            let (messages, bytes) = replay.planned.get(&name(id)).copied().unwrap_or_default();
            !self.state.queues[*id].has_room_for(messages + 1, bytes + u64::from(size))
        };
        if let Some(queue) = self.targets.iter().find(is_full) {
            return Step::Skipped(format!("queue '{}' is full", name(queue)));
        }
        let step = match self.targets.is_empty() {
            true => Step::Duplicate,
            false => Step::Moved(self.targets.iter().map(name).collect()),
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

    /// Leaves the message's queues in `targets`, or says why it stays in the queue `holder`.
    fn route_from(
        &mut self,
        caller: &Caller,
        holder: QueueId,
        origin: &undelivered::Origin,
        message: &Envelope<'_>,
    ) -> Result<(), String> {
        match origin {
            undelivered::Origin::Exchange(name) => {
                let exchange = self.find_exchange(caller.vhost, name);
                let exchange = exchange.ok_or_else(|| format!("exchange '{name}' does not exist"))?;
                self.permit_publish(caller, name, message.routing_key)
                    .and_then(|()| self.permit_more_keys(caller, name, message.notes))
                    .map_err(|refusal| refusal.reason)?;
                self.route(exchange, message);
                match (self.targets.is_empty(), text(message.routing_key)) {
                    (false, _) => Ok(()),
                    (true, key) if name.is_empty() => Err(format!("queue '{key}' does not exist")),
                    (true, key) => Err(format!("exchange '{name}' has no route for '{key}'")),
                }
            }
            undelivered::Origin::Queues(names) => {
                let find = |name: &Name| match self.find_queue(caller, name) {
                    // It could be dropped as a duplicate of itself.
                    Ok(Some(target)) if target == holder => Err("it is in the queue that it died in".into()),
                    Ok(Some(target)) => Ok(target),
                    Ok(None) => Err(format!("queue '{name}' does not exist")),
                    Err(_) => Err(format!("queue '{name}' is exclusive to a connection")),
                };
                let (found, mut absent): (Vec<_>, Vec<_>) = names.iter().map(find).partition(Result::is_ok);
                absent.pop().filter(|_| found.is_empty()).transpose()?;
                self.targets = found.into_iter().flatten().collect();
                self.duplicates.clear();
                Ok(())
            }
        }
    }
}
