//! One repair, from its first slice to its last.
//!
//! A message arrives in its target and leaves its queue in one batch. A step never seals a batch, so the audit
//! trail's entry is in the batch of the first change.

use leveret_model::{Error, Name, Repair, RepairOutcome, RepairStatus, Requester};

use super::pace::Pace;
use super::report::Report;
use super::selector::Selector;
use super::source::{Obstacle, Source};
use crate::admin::slice::Step;
use crate::admin::walk::after;
use crate::runtime::Context;
use crate::runtime::log_event::LogEvent;
use crate::runtime::timers::Timer;
use crate::state::State;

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

impl RepairJob {
    pub fn new(by: Requester, mut repair: Repair, state: &State, cx: &mut Context) -> Result<Self, Error> {
        let selection = std::mem::take(&mut repair.selection);
        let from = Source::find(state, &by, &repair, selection.names_messages())?.from;
        let selector = Selector::new(selection, None, state, cx, from)?;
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
        let by = Requester { actor: by.actor.fork(), ..by };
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
        Ok(step.map(|()| self.report.answer(self.repair.is_dry_run)))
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
        let source = match Source::find(state, by, repair, selector.selection().names_messages()) {
            Err(_) if ask_backend(by, cx) => return Ok(Step::Wait),
            source => source?,
        };
        report.outcome.unacked = state.queues[source.from].contents().unacked().count;
        // It gives way long before publishers would have to.
        if !repair.is_dry_run
            && (cx.storage.journal.is_half_behind()
                || cx.storage.is_behind(false)
                || cx.storage.is_far_behind())
        {
            return Ok(Step::Wait);
        }
        let ((found, mut step), turn_end) =
            (selector.next_slice(&mut state.queues[source.from], cx), cx.meter.begin_turn());
        cx.scheduler.schedule(source.from);
        let is_at_limit = |report: &Report| repair.limit.is_some_and(|limit| report.affected() >= limit);
        for (index, (position, message)) in found.iter().enumerate() {
            if is_at_limit(report) {
                // The rest are not looked at, so no id can be said to be missing.
                step = Step::Continue;
                break;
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
                    Err(Obstacle::Skip(_)) if ask_backend(by, cx) => return Ok(Step::Wait),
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
                selector.note_found(state, source.from, message);
            }
            selector.pass(*position);
            report.outcome.examined += 1;
        }
        if step == Step::Done(()) {
            report.outcome.not_found = selector.not_found();
        }
        if is_at_limit(report) {
            report.outcome.as_of = selector.as_far_as_now();
            return Ok(Step::Done(()));
        }
        Ok(step)
    }
}

/// Returns whether a check has lacked an auth backend's answer, which is then on its way.
fn ask_backend(by: &Requester, cx: &mut Context) -> bool {
    let Some(authorization) = by.actor.authorization().filter(|it| it.lacks_answers()) else { return false };
    authorization.trim();
    cx.backend_calls.ask(None, authorization);
    true
}
