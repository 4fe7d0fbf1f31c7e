//! Moving dead letters back to the queue that they last died in, and routing undelivered messages again. Each
//! move is in one batch.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use leveret_model::{
    Actor, Envelope, Error, Message, MessageId, MessageState, Name, Outcome, Properties, QueueId, Replay,
    ReplayOutcome, UNTRUSTED_DEATH, Undelivered, UndeliveredOrigin, parse_expiration, text,
};

use super::slice::Step;
use super::walk::{after, id_in, parse_cursor, visit, walk};
use crate::enqueue::death::BeforeDeath;
use crate::enqueue::insert::IfFull;
use crate::enqueue::targets::Targets;
use crate::enqueue::{duplicates, put, targets};
use crate::queue::level::Position;
use crate::queue::table::Queues;
use crate::queue::{Queue, failures, paging, removal};
use crate::runtime::Context;
use crate::runtime::log_event::LogEvent;
use crate::runtime::scheduler::SLICE;
use crate::state::State;
use crate::topology::caller::Caller;

/// `x-death` is a header like any other, so its queues are not few. Further reasons share a line.
const MAX_REASONS: usize = 100;

pub(super) struct ReplayJob {
    actor: Actor,
    replay: Replay,
    outcome: ReplayOutcome,
    /// If only some are wanted: which, in the queue's order.
    chosen: Option<Vec<Position>>,
    /// What a dry run would have put into each queue so far: messages and bytes.
    planned: BTreeMap<Name, (u64, u64)>,
    last: Option<Position>,
    /// Later arrivals are left alone, or a message that fails again could go round for ever.
    through_sequence: Option<u64>,
}

enum Attempt {
    Moved(Vec<Name>),
    Duplicate,
    Skipped(String),
    Wait,
}

fn rank(position: Position) -> (Reverse<u8>, MessageId) {
    (Reverse(position.level), position.id)
}

impl ReplayJob {
    pub fn new(actor: Actor, replay: Replay) -> Result<Self, Error> {
        let parse =
            |cursors: &Vec<String>| cursors.iter().map(|it| parse_cursor(it)).collect::<Result<Vec<_>, _>>();
        let mut chosen = replay.cursors.as_ref().map(parse).transpose()?;
        if let Some(positions) = &mut chosen {
            positions.sort_unstable_by_key(|&position| rank(position));
            positions.dedup();
        }
        let (outcome, planned) = Default::default();
        Ok(Self { actor, replay, outcome, chosen, planned, last: None, through_sequence: None })
    }

    pub fn step(&mut self, state: &mut State, cx: &mut Context) -> Result<Step<ReplayOutcome>, Error> {
        let step = self.move_slice(state, cx);
        let moved = if self.replay.is_dry_run { 0 } else { self.outcome.moved };
        Ok(step.map_err(|error| after(moved, "replayed", error))?.map(|()| self.outcome.clone()))
    }

    pub fn log_event(&self) -> Option<LogEvent> {
        let ReplayOutcome { moved, duplicates, ref skipped, .. } = self.outcome;
        (!self.replay.is_dry_run && moved + duplicates > 0).then(|| LogEvent::Replayed {
            actor: self.actor.clone(),
            vhost: self.replay.vhost.clone(),
            queue: self.replay.queue.clone(),
            replayed: moved,
            duplicates,
            skipped: skipped.values().sum(),
        })
    }

    fn move_slice(&mut self, state: &mut State, cx: &mut Context) -> Result<Step<()>, Error> {
        let caller = Caller::of(&state.catalog, &self.actor, &self.replay.vhost)?;
        let id = caller.queue_to_read(state, self.replay.queue.as_bytes())?;
        // The same right that publishing to the queue by its name takes.
        caller.permit_publish(state, b"", b"")?;
        let through_sequence = *self.through_sequence.get_or_insert(state.queues.last_sequence());
        let (found, step) = self.next_messages(&mut state.queues[id], cx);
        cx.scheduler.schedule(id);
        let mut is_waiting = false;
        for (position, message) in found {
            if self.replay.limit.is_some_and(|limit| self.outcome.moved + self.outcome.duplicates >= limit) {
                return Ok(Step::Done(()));
            }
            if position.id.sequence() > through_sequence && !is_waiting {
                let Some(lower) = position.level.checked_sub(1) else { return Ok(Step::Done(())) };
                self.last = Some(Position { level: lower, ..Position::default() });
                return Ok(Step::Continue);
            }
            let envelope = message.envelope();
            let is_named = |wanted: &String| {
                let wanted = Some(wanted.as_bytes());
                envelope.message_id() == wanted || id_in(state, id, &envelope).as_deref() == wanted
            };
            if self.replay.message_id.as_ref().is_none_or(is_named) {
                // Behind one that waits, the others are only tried, so that one lookup has all their keys.
                let moving = Moving { caller: &caller, from: id, position, kept: &envelope };
                let attempt = self.attempt(state, cx, &moving, is_waiting || self.replay.is_dry_run);
                is_waiting = is_waiting || self.count(attempt, envelope.body.len() as u64).is_none();
            }
            self.last = if is_waiting { self.last } else { Some(position) };
        }
        Ok(if is_waiting { Step::Wait } else { step })
    }

    fn next_messages(&self, queue: &mut Queue, cx: &mut Context) -> (Vec<(Position, Message)>, Step<()>) {
        let Some(chosen) = &self.chosen else {
            return walk(queue, cx, MessageState::Ready, self.last, usize::MAX);
        };
        let done =
            chosen.partition_point(|&position| self.last.is_some_and(|last| rank(position) <= rank(last)));
        let is_ready = |it: &Position| {
            queue.contents().locate(it.id) == Some((*it, MessageState::Ready))
                && paging::is_readable(queue, it.id)
        };
        let positions: Vec<_> = chosen[done..].iter().copied().filter(is_ready).take(SLICE + 1).collect();
        visit(queue, cx, &positions, SLICE)
    }

    /// Returns `None` if the message has to wait.
    fn count(&mut self, attempt: Attempt, body_bytes: u64) -> Option<()> {
        let outcome = &mut self.outcome;
        match attempt {
            Attempt::Wait => return None,
            Attempt::Duplicate => outcome.duplicates += 1,
            Attempt::Skipped(reason) => {
                let has_line = outcome.skipped.len() < MAX_REASONS || outcome.skipped.contains_key(&reason);
                *outcome
                    .skipped
                    .entry(if has_line { reason } else { "other reasons".into() })
                    .or_default() += 1;
            }
            Attempt::Moved(queues) => {
                outcome.moved += 1;
                for queue in queues {
                    if self.replay.is_dry_run {
                        let (messages, bytes) = self.planned.entry(queue.clone()).or_default();
                        (*messages, *bytes) = (*messages + 1, *bytes + body_bytes);
                    }
                    *outcome.replayed.entry(queue).or_default() += 1;
                }
            }
        }
        Some(())
    }

    fn attempt(
        &self,
        state: &mut State,
        cx: &mut Context,
        moving: &Moving<'_>,
        is_only_tried: bool,
    ) -> Attempt {
        let &Moving { from, position, kept, .. } = moving;
        let is_selective = self.chosen.is_some() || self.replay.message_id.is_some();
        if state.queues[from].contents().is_finished_late(position.id) && !is_selective {
            return Attempt::Skipped(
                "its consumer finished it late; name it to replay it all the same".into(),
            );
        }
        let persistent = kept.persistent || position.id.is_stored();
        let outcome = with_restored(kept, |origin, restored| {
            let restored = &Envelope { persistent, copies_log2: 0, ..*restored };
            let mut targets = moving.route(state, cx, origin, restored)?;
            let are_keys_known = duplicates::filter(state, cx, &mut targets, restored).is_ok();
            let (stored, size) = (targets.any_stores(&state.queues, cx, restored), kept.body.len() as u32);
            if !are_keys_known || cx.storage.is_behind(stored) || cx.storage.is_far_behind() {
                return Ok(Attempt::Wait);
            }
            let names = self.check_targets(&state.queues, &targets, size)?;
            if !is_only_tried {
                duplicates::drop_all(state, cx, &targets, restored);
                put::enqueue(state, cx, &targets.queues, restored, stored, IfFull::Accept);
                let queue = &mut state.queues[from];
                removal::remove(queue, &mut cx.storage, position, size, Outcome::Replayed);
                queue.counts_mut().guarantees.replayed += 1;
                cx.storage.journal.seal_if_full();
            }
            Ok(if names.is_empty() { Attempt::Duplicate } else { Attempt::Moved(names) })
        });
        outcome.unwrap_or_else(Attempt::Skipped)
    }

    /// The names of the queues that the message goes to, or why it stays.
    fn check_targets(&self, queues: &Queues, targets: &Targets, size: u32) -> Result<Vec<Name>, String> {
        if let Some(&(id, _)) = targets.duplicates.iter().find(|(_, duplicate)| duplicate.body_differs) {
            return Err(format!("queue '{}' holds its key for another body", queues[id].name()));
        }
        let with_room = |&id: &QueueId| {
            let (name, limits) = (queues[id].name(), queues[id].length_limits());
            let (messages, bytes) = self.planned.get(name).copied().unwrap_or_default();
            let has_room = limits.have_room_for(messages + 1, bytes + u64::from(size));
            has_room.then(|| name.clone()).ok_or_else(|| format!("queue '{name}' is full"))
        };
        targets.queues.iter().map(with_room).collect()
    }
}

/// Gives `send` the message as it was before it died or was kept, and where it was going. Fails with the reason
/// if that is not known.
fn with_restored<T>(
    kept: &Envelope<'_>,
    send: impl FnOnce(&UndeliveredOrigin, &Envelope<'_>) -> Result<T, String>,
) -> Result<T, String> {
    let undelivered = Undelivered::of(kept);
    let death =
        BeforeDeath::of(kept).filter(|_| undelivered.as_ref().is_none_or(|it| it.reason.is_dead_letter()));
    match (death, undelivered.map(|it| it.origin)) {
        (Some(BeforeDeath { queue, exchange, routing_key, properties }), origin) => {
            let mut annotations = kept.lasting_annotations();
            failures::note_deaths(kept, queue, &mut annotations);
            let origin = origin.unwrap_or_else(|| UndeliveredOrigin::Queues(vec![queue.into()]));
            send(
                &origin,
                &Envelope {
                    exchange,
                    routing_key,
                    properties: &properties,
                    annotations: annotations.as_table(),
                    ..*kept
                },
            )
        }
        (None, Some(origin)) => {
            let ttl_ms =
                Properties::trusted(kept.properties).expiration.and_then(|it| parse_expiration(it).ok());
            send(
                &origin,
                &Envelope { annotations: Undelivered::removed_from(kept).as_table(), ttl_ms, ..*kept },
            )
        }
        (None, None) if kept.annotations.get(UNTRUSTED_DEATH).is_some() => {
            Err("its x-death header is from a publisher who may not write to amq.default".into())
        }
        (None, None) => Err("it has no x-death header".into()),
    }
}

/// One message on its way out of the queue that is replayed.
struct Moving<'a> {
    caller: &'a Caller,
    from: QueueId,
    position: Position,
    kept: &'a Envelope<'a>,
}

impl Moving<'_> {
    /// The message's queues, or why it stays.
    fn route(
        &self,
        state: &State,
        cx: &mut Context,
        origin: &UndeliveredOrigin,
        message: &Envelope<'_>,
    ) -> Result<Targets, String> {
        let names = match origin {
            UndeliveredOrigin::Exchange(name) => return self.route_from_exchange(state, cx, name, message),
            UndeliveredOrigin::Queues(names) => names,
        };
        let find = |name: &Name| match self.caller.find_queue(state, name) {
            // It could be dropped as a duplicate of itself.
            Ok(Some(target)) if target == self.from => Err("it is in the queue that it died in".into()),
            Ok(Some(target)) => Ok(target),
            Ok(None) => Err(format!("queue '{name}' does not exist")),
            Err(_) => Err(format!("queue '{name}' is exclusive to a connection")),
        };
        let (found, mut absent): (Vec<_>, Vec<_>) = names.iter().map(find).partition(Result::is_ok);
        absent.pop().filter(|_| found.is_empty()).transpose()?;
        Ok(Targets { queues: found.into_iter().flatten().collect(), duplicates: Vec::new() })
    }

    fn route_from_exchange(
        &self,
        state: &State,
        cx: &mut Context,
        name: &Name,
        message: &Envelope<'_>,
    ) -> Result<Targets, String> {
        let exchange = state.catalog[self.caller.vhost].exchange(name);
        let exchange = exchange.ok_or_else(|| format!("exchange '{name}' does not exist"))?;
        (self.caller.permit_publish(state, name, message.routing_key))
            .and_then(|()| self.caller.permit_more_keys(state, name, message.annotations))
            .map_err(|error| error.reason)?;
        let (targets, key) =
            (targets::route(state, cx, exchange, message).unwrap_or_default(), text(message.routing_key));
        match targets.is_unroutable() {
            false => Ok(targets),
            true if name.is_empty() => Err(format!("queue '{key}' does not exist")),
            true => Err(format!("exchange '{name}' has no route for '{key}'")),
        }
    }
}
