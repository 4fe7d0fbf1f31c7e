//! One repair, from its first slice to its last.
//!
//! A message arrives in its target and leaves its queue in one batch. A step never seals a batch, so the audit
//! trail's entry is in the batch of the first change.

use leveret_model::{
    Envelope, Error, Message, Name, Outcome, QueueId, Repair, RepairAction, RepairOutcome, RepairStatus,
    Requester,
};

use super::destination::Destination;
use super::outgoing::{describe_edit, edited};
use super::pace::Pace;
use super::report::Report;
use super::selector::Selector;
use crate::admin::slice::Step;
use crate::admin::walk::after;
use crate::enqueue::insert::IfFull;
use crate::enqueue::targets::waits_for_alarm;
use crate::enqueue::{duplicates, put};
use crate::queue::level::Position;
use crate::queue::{Queue, removal};
use crate::runtime::Context;
use crate::runtime::log_event::LogEvent;
use crate::runtime::timers::Timer;
use crate::state::State;
use crate::topology::caller::Caller;

pub(in crate::admin) struct RepairJob {
    id: Name,
    by: Requester,
    /// Without its selection, which the selector has.
    repair: Repair,
    selector: Selector,
    pace: Option<Pace>,
    report: Report,
    has_audited_start: bool,
}

/// Why a message has not been dealt with.
enum Obstacle {
    /// The index is being asked for its key.
    Key,
    /// It stays, for this reason.
    Skip(String),
    /// It stays, and so do all behind it.
    Stop(String),
    Refusal(Error),
}

/// What all messages of one slice share.
struct Source<'a> {
    repair: &'a Repair,
    caller: Caller,
    from: QueueId,
    /// `None` for a deletion.
    destination: Option<Destination<'a>>,
    is_named: bool,
}

impl RepairJob {
    pub fn new(by: Requester, mut repair: Repair, state: &State, cx: &mut Context) -> Result<Self, Error> {
        let selector = Selector::new(std::mem::take(&mut repair.selection), None, state, cx)?;
        let from = Source::find(state, &by, &repair, &selector)?.from;
        let (id, mut report) = (cx.random.name(""), Report::default());
        (report.outcome.total, report.outcome.as_of) =
            (selector.estimate(&state.queues[from]), selector.as_of());
        cx.repairs.begin(RepairStatus {
            id: id.clone(),
            origin: by.origin.clone(),
            vhost: repair.vhost.clone(),
            holder: repair.holder.clone(),
            action: repair.action.words().0,
            target: repair.action.target().cloned(),
            is_dry_run: repair.is_dry_run,
            began: cx.now,
            ended: None,
            outcome: report.outcome.clone(),
        })?;
        let pace = repair.per_second.filter(|_| !repair.is_dry_run).map(|rate| Pace::new(rate, cx.now));
        Ok(Self { id, by, repair, selector, pace, report, has_audited_start: false })
    }

    pub fn id(&self) -> &Name {
        &self.id
    }

    fn changed(&self) -> u64 {
        if self.repair.is_dry_run { 0 } else { self.report.affected() }
    }

    pub fn step(&mut self, state: &mut State, cx: &mut Context) -> Result<Step<RepairOutcome>, Error> {
        let step = match cx.repairs.stopped_by(&self.id) {
            Some(who) => Ok(self.stop(format!("{who} has stopped it"))),
            None => self.do_slice(state, cx),
        };
        match step {
            Ok(Step::Done(())) => self.end(state, cx, None),
            Ok(_) => self.go_on(state, cx),
            Err(ref error) => self.end(state, cx, Some(&error.reason)),
        }
        let step = step.map_err(|error| after(self.changed(), self.repair.action.words().1, error))?;
        Ok(step.map(|()| self.report.outcome.clone()))
    }

    fn stop(&mut self, reason: String) -> Step<()> {
        self.report.outcome.stopped = Some(reason);
        Step::Done(())
    }

    fn go_on(&mut self, state: &mut State, cx: &mut Context) {
        cx.repairs.update(&self.id, &self.report.outcome);
        if self.changed() > 0 && !std::mem::replace(&mut self.has_audited_start, true) {
            state.audit_event(
                cx,
                self.report.event_of_start(&self.id, &self.repair, self.selector.selection()),
            );
        }
    }

    /// Tells what it has changed, however it has ended, since that cannot be undone.
    pub fn end(&mut self, state: &mut State, cx: &mut Context, cause: Option<&str>) {
        let outcome = &mut self.report.outcome;
        outcome.stopped = outcome.stopped.take().or(cause.map(String::from));
        cx.repairs.end(&self.id, outcome, cx.now);
        if self.changed() > 0 {
            state
                .audit_event(cx, self.report.event_of_end(&self.id, &self.repair, self.selector.selection()));
            let RepairOutcome { done, duplicates, ref skipped, .. } = self.report.outcome;
            cx.log.push(LogEvent::Repaired {
                user: self.by.origin.who().into(),
                vhost: self.repair.vhost.clone(),
                holder: self.repair.holder.clone(),
                action: self.repair.action.words().1,
                done,
                duplicates,
                skipped: skipped.values().sum(),
            });
        }
    }

    fn do_slice(&mut self, state: &mut State, cx: &mut Context) -> Result<Step<()>, Error> {
        let Self { by, repair, selector, pace, report, .. } = self;
        let source = Source::find(state, by, repair, selector)?;
        report.outcome.unacked = state.queues[source.from].contents().unacked().count;
        // It gives way long before publishers would have to.
        if !repair.is_dry_run
            && (cx.storage.journal.is_half_behind()
                || cx.storage.is_behind(false)
                || cx.storage.is_far_behind())
        {
            return Ok(Step::Wait);
        }
        let ((found, step), turn_end) =
            (selector.next_slice(&mut state.queues[source.from], cx), cx.meter.begin_turn());
        cx.scheduler.schedule(source.from);
        for (index, (position, message)) in found.iter().enumerate() {
            if repair.limit.is_some_and(|limit| report.affected() >= limit) {
                return Ok(Step::Done(()));
            }
            if index > 0
                && (cx.storage.journal.is_batch_full()
                    || cx.storage.is_behind(false)
                    || cx.meter.is_past(turn_end))
            {
                return Ok(Step::Continue);
            }
            cx.meter.add_rewrite(message.envelope().properties);
            if selector.matches(state, source.from, message) {
                if let Some(due) = pace.as_mut().and_then(|pace| pace.wait_until(cx.now)) {
                    cx.scheduler.timers.fire_by(Timer::Jobs, due);
                    return Ok(Step::Wait);
                }
                match source.apply(state, cx, report, *position, message) {
                    Ok(()) => pace.iter_mut().for_each(Pace::count),
                    Err(Obstacle::Skip(reason)) => report.count_skipped(reason),
                    Err(Obstacle::Stop(reason)) => return Ok(self.stop(reason)),
                    Err(Obstacle::Refusal(error)) => return Err(error),
                    Err(Obstacle::Key) => {
                        // The question is still unasked only the first time, so a waking for nothing costs little.
                        if cx.storage.lookups.has_questions() {
                            let behind = found[index + 1..]
                                .iter()
                                .filter(|it| selector.matches(state, source.from, &it.1));
                            behind.for_each(|(_, message)| source.ask_for_keys(state, cx, message));
                        }
                        return Ok(Step::Wait);
                    }
                }
            }
            selector.pass(*position);
            report.outcome.examined += 1;
        }
        let is_at_limit = repair.limit.is_some_and(|limit| report.affected() >= limit);
        Ok(if is_at_limit { Step::Done(()) } else { step })
    }
}

impl<'a> Source<'a> {
    /// Checks the permissions, which may have changed since the slice before.
    fn find(state: &State, by: &Requester, repair: &'a Repair, selector: &Selector) -> Result<Self, Error> {
        let caller = Caller::of(&state.catalog, &by.actor, &repair.vhost)?;
        let from = match repair.action {
            RepairAction::Copy(_) => caller.holder_to_read(state, &repair.holder)?,
            _ => caller.holder_to_take_from(state, &repair.holder)?,
        };
        let destination = match repair.action {
            RepairAction::Delete => None,
            _ => Some(Destination::find(state, &by.actor, &repair.vhost, from, &repair.action)?),
        };
        Ok(Self { repair, caller, from, destination, is_named: selector.selection().names_messages() })
    }

    /// One lookup then serves the whole slice.
    fn ask_for_keys(&self, state: &State, cx: &mut Context, message: &Message) {
        if let Some(Ok((outgoing, mut targets))) =
            self.destination.as_ref().map(|it| it.route(state, cx, &message.envelope()))
        {
            _ = duplicates::filter(state, cx, &mut targets, &outgoing.envelope());
        }
    }

    fn apply(
        &self,
        state: &mut State,
        cx: &mut Context,
        report: &mut Report,
        position: Position,
        message: &Message,
    ) -> Result<(), Obstacle> {
        let kept = message.envelope();
        let kept = Envelope { persistent: kept.persistent || position.id.is_stored(), ..kept };
        let outcome = match (&self.repair.action, &self.destination) {
            (_, None) => {
                report.outcome.done += 1;
                Outcome::Purged
            }
            (RepairAction::Copy(_), Some(destination)) => {
                return self.send(state, cx, report, destination, None, &kept);
            }
            _ if state.queues[self.from].contents().is_finished_late(position.id) && !self.is_named => {
                let verb = self.repair.action.words().0;
                return Err(Obstacle::Skip(format!(
                    "its consumer finished it late; name it to {verb} it all the same"
                )));
            }
            (RepairAction::Edit(edit, _), Some(destination)) => {
                let edited = edited(state, cx, &self.caller, &kept, edit).map_err(Obstacle::Refusal)?;
                self.send(state, cx, report, destination, Some(position), &edited)?;
                let (before, after) = describe_edit(&kept, &edited);
                report.note_edit(before, after);
                Outcome::Moved
            }
            (action, Some(destination)) => {
                self.send(state, cx, report, destination, Some(position), &kept)?;
                let is_dead_letter = matches!(action, RepairAction::Replay(_));
                if is_dead_letter { Outcome::Replayed } else { Outcome::Moved }
            }
        };
        if !self.repair.is_dry_run {
            let queue = &mut state.queues[self.from];
            removal::remove(queue, &mut cx.storage, position, kept.body.len() as u32, outcome);
            queue.counts_mut().guarantees.replayed += u64::from(outcome == Outcome::Replayed);
        }
        Ok(())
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
        if let Some(&(id, _)) = targets.duplicates.iter().find(|(_, duplicate)| duplicate.body_differs) {
            return Err(Obstacle::Skip(format!(
                "queue '{}' holds its key for another body",
                state.queues[id].name()
            )));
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
}
