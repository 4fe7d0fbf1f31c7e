//! Doing a repair's action to one message of its queue.

use leveret_model::{
    Envelope, Error, Message, MessageState, Outcome, QueueId, Repair, RepairAction, Requester,
};

use super::destination::Destination;
use super::outgoing::{describe_edit, edited};
use super::report::Report;
use crate::admin::walk::id_in;
use crate::enqueue::insert::IfFull;
use crate::enqueue::targets::{Targets, waits_for_alarm};
use crate::enqueue::{duplicates, put};
use crate::journal::record::QueueEvent;
use crate::queue::level::Position;
use crate::queue::{Queue, removal};
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;

/// For taking a message's entry out of the schedule, which keeps thousands in one packed run.
const UNSCHEDULING_STEPS: u64 = 50_000;

/// Why a message has not been dealt with.
pub(super) enum Obstacle {
    /// The index is being asked for its key.
    Key,
    /// It stays, for this reason.
    Skip(String),
    /// It stays, and so do all behind it.
    Stop(String),
    Refusal(Error),
}

/// What all messages of one slice share.
pub(super) struct Source<'a> {
    repair: &'a Repair,
    caller: Caller,
    pub from: QueueId,
    /// `None` for a deletion.
    destination: Option<Destination<'a>>,
    is_named: bool,
}

impl<'a> Source<'a> {
    /// Checks the permissions, which may have changed since the slice before.
    pub fn find(state: &State, by: &Requester, repair: &'a Repair, is_named: bool) -> Result<Self, Error> {
        let caller = Caller::of(&state.catalog, &by.actor, &repair.vhost)?;
        let from = match repair.action {
            RepairAction::Copy(_) => caller.holder_to_read(state, &repair.holder)?,
            _ => caller.holder_to_take_from(state, &repair.holder)?,
        };
        let destination = match repair.action {
            RepairAction::Delete => None,
            _ => Some(Destination::find(state, &by.actor, &repair.vhost, from, &repair.action)?),
        };
        Ok(Self { repair, caller, from, destination, is_named })
    }

    /// One lookup then serves the whole slice.
    pub fn ask_for_keys(&self, state: &State, cx: &mut Context, message: &Message) {
        if let Some(Ok((outgoing, mut targets))) =
            self.destination.as_ref().map(|it| it.route(state, cx, &message.envelope()))
        {
            _ = duplicates::filter(state, cx, &mut targets, &outgoing.envelope());
        }
    }

    pub fn apply(
        &self,
        state: &mut State,
        cx: &mut Context,
        report: &mut Report,
        position: Position,
        message: &Message,
    ) -> Result<(), Obstacle> {
        let kept = message.envelope();
        let kept = Envelope { persistent: kept.persistent || position.id.is_stored(), ..kept };
        let outcome = self.act(state, cx, report, position, &kept)?;
        report
            .note_message(position, || id_in(state, self.from, &kept).or(kept.message_id().map(Into::into)));
        if let Some(outcome) = outcome.filter(|_| !self.repair.is_dry_run) {
            let queue = &mut state.queues[self.from];
            removal::remove(queue, &mut cx.storage, position, kept.body.len() as u32, outcome);
            queue.counts_mut().guarantees().replayed += u64::from(outcome == Outcome::Replayed);
        }
        Ok(())
    }

    /// Returns the outcome with which the message is to leave its queue, unless it stays there.
    fn act(
        &self,
        state: &mut State,
        cx: &mut Context,
        report: &mut Report,
        position: Position,
        kept: &Envelope<'_>,
    ) -> Result<Option<Outcome>, Obstacle> {
        Ok(Some(match (&self.repair.action, &self.destination) {
            (_, None) => {
                report.outcome.done += 1;
                Outcome::Purged
            }
            (RepairAction::Copy(_), Some(destination)) => {
                return self.send(state, cx, report, destination, None, kept).map(|()| None);
            }
            _ if state.queues[self.from].contents().is_finished_late(position.id) && !self.is_named => {
                let verb = self.repair.action.words().0;
                return Err(Obstacle::Skip(format!(
                    "its consumer finished it late; name it to {verb} it all the same"
                )));
            }
            (RepairAction::Move(_), Some(destination))
                if destination.is_own_queue()
                    && waits_before_its_group(&state.queues[self.from], position) =>
            {
                report.count_sent(&state.queues, &Targets::only(self.from), None);
                if !self.repair.is_dry_run {
                    let (level, size) = (position.level, kept.body.len() as u32);
                    let due_now = QueueEvent::Postponed { level, size, until: cx.now };
                    state.queues[self.from].record(&mut cx.storage.journal, position.id, due_now);
                    cx.meter.add(UNSCHEDULING_STEPS);
                }
                return Ok(None);
            }
            (RepairAction::Edit(edit, _), Some(destination)) => {
                let edited = edited(state, cx, &self.caller, kept, edit).map_err(Obstacle::Refusal)?;
                self.send(state, cx, report, destination, Some(position), &edited)?;
                let (before, after) = describe_edit(kept, &edited);
                report.note_edit(before, after);
                Outcome::Moved
            }
            (action, Some(destination)) => {
                self.send(state, cx, report, destination, Some(position), kept)?;
                let is_dead_letter = matches!(action, RepairAction::Replay(_));
                if is_dead_letter { Outcome::Replayed } else { Outcome::Moved }
            }
        }))
    }

    /// `leaving` is where the message is, unless it stays there too.
    fn send(
        &self,
        state: &mut State,
        cx: &mut Context,
        report: &mut Report,
        destination: &Destination<'_>,
        leaving: Option<Position>,
        kept: &Envelope<'_>,
    ) -> Result<(), Obstacle> {
        let (mut outgoing, mut targets) = destination.route(state, cx, kept).map_err(Obstacle::Skip)?;
        // A delayed message finds its queues only when it is due.
        let may_reach_ledger = |queue: &Queue| queue.ledger().is_some() || queue.definition().holds_delays();
        if targets.queues.iter().any(|&id| may_reach_ledger(&state.queues[id])) {
            outgoing.note_repair(self.repair.action.words().0, self.repair.holder.name());
        }
        let (message, size) = (outgoing.envelope(), kept.body.len() as u64);
        duplicates::filter(state, cx, &mut targets, &message).map_err(|_| Obstacle::Key)?;
        // A message that goes to the back of its own queue is no duplicate of itself.
        let own = targets.duplicates.extract_if(.., |(id, duplicate)| {
            *id == self.from && leaving.is_some_and(|it| duplicate.original == it.id.sequence())
        });
        targets.queues.extend(own.map(|(id, _)| id));
        let obstacle = self.harm_of(state, &targets, leaving, &message);
        if let Some(reason) = obstacle.or_else(|| self.breach_of(state, &targets, report)) {
            return Err(Obstacle::Skip(reason));
        }
        if let Some(name) = report.full_among(&state.queues, &targets, leaving.map(|_| self.from), size) {
            // The dead letters of other queues may still go back.
            let has_one_target = self.repair.action.target().is_some();
            return Err((if has_one_target { Obstacle::Stop } else { Obstacle::Skip })(format!(
                "queue '{name}' is full"
            )));
        }
        let adds_messages = leaving.is_none() || waits_for_alarm(&cx.alarms, &message, targets.queues.len());
        if let Some(reason) = cx.alarms.reason.as_ref().filter(|_| adds_messages) {
            return Err(Obstacle::Stop(format!("the broker is {reason}")));
        }
        report.count_sent(&state.queues, &targets, self.repair.is_dry_run.then_some(size));
        if !self.repair.is_dry_run {
            duplicates::drop_all(state, cx, &targets, &message);
            let stored = targets.any_stores(&state.queues, cx, &message);
            put::enqueue(state, cx, &targets.queues, &message, stored, IfFull::Accept);
        }
        Ok(())
    }

    /// How the message would do more than the request allows.
    fn breach_of(&self, state: &State, targets: &Targets, report: &Report) -> Option<String> {
        let (Repair { max_duplicates, only_to, .. }, name) =
            (self.repair, |id: QueueId| state.queues[id].name());
        let breach = match (&targets.queues[..], &targets.duplicates[..]) {
            ([], [(id, _), ..]) if max_duplicates.is_some_and(|most| report.outcome.duplicates >= most) => {
                format!("queue '{}' would drop it as a duplicate", name(*id))
            }
            (all, _) => {
                let allowed = only_to.as_ref()?;
                format!(
                    "it would go to queue '{}'",
                    all.iter().map(|&id| name(id)).find(|it| !allowed.contains(*it))?
                )
            }
        };
        Some(format!("{breach}, which the request does not allow"))
    }

    /// What it would cost to send the message, where it had better stay.
    fn harm_of(
        &self,
        state: &State,
        targets: &Targets,
        leaving: Option<Position>,
        message: &Envelope<'_>,
    ) -> Option<String> {
        let name = |id: QueueId| state.queues[id].name();
        if let Some(&(id, _)) = targets.duplicates.iter().find(|(_, duplicate)| duplicate.body_differs) {
            return Some(format!("queue '{}' holds its key for another body", name(id)));
        }
        let leaving = leaving?;
        let drops_at_once = |&id: &QueueId| {
            let rules = state.queues[id].rules();
            rules.dead_letters.is_none() && [rules.message_ttl_ms, message.ttl_ms].contains(&Some(0))
        };
        match (&targets.queues[..], &targets.duplicates[..]) {
            ([], [(id, _), ..]) if matches!(self.repair.action, RepairAction::Edit(..)) => {
                Some(format!("queue '{}' holds its key, and would drop it as a duplicate", name(*id)))
            }
            (all @ [id, ..], _) if all.iter().all(drops_at_once) => {
                Some(format!("it would expire at once in queue '{}'", name(*id)))
            }
            (all, _) if all.contains(&self.from) && shares_its_group(&state.queues[self.from], leaving) => {
                Some("it would lose its place in its group".into())
            }
            _ => None,
        }
    }
}

/// While the groups are being sorted, any message may.
fn shares_its_group(queue: &Queue, position: Position) -> bool {
    queue.groups().is_some_and(|groups| {
        let is_ready = queue.contents().locate(position.id) == Some((position, MessageState::Ready));
        groups.is_sorting() || groups.has_followers(position.id) || (is_ready && groups.blocks(position))
    })
}

/// Such a message is retried where it is, since its group would overtake it at the back of the queue.
fn waits_before_its_group(queue: &Queue, position: Position) -> bool {
    queue.contents().locate(position.id) == Some((position, MessageState::Waiting))
        && shares_its_group(queue, position)
}
