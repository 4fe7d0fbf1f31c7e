//! Starting operators' commands, and running those that take more than one step.
//!
//! Commands that change definitions run one after another, so that what a job has checked stays true while it
//! runs. Those that go through messages run beside them.

use std::collections::VecDeque;

use leveret_model::{Actor, Answer, Command, Error, JobId, Origin, Requester};

use super::commands;
use super::commands::{Job, Started};
use super::message_import::Release;
use super::slice::Step;
use crate::enqueue::events;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::state::State;

/// What has come of `Engine::execute`.
#[derive(Debug)]
#[must_use]
pub enum Execution {
    Done(Result<Answer, Error>),
    /// `Engine::take_finished` gives the answer.
    Started(JobId),
}

pub struct FinishedJob {
    pub id: JobId,
    pub answer: Result<Answer, Error>,
    /// The job's working memory, which is slow to free. It is best dropped outside the engine's lock.
    pub leftovers: Box<dyn Send>,
}

enum Stage {
    /// It has not been checked yet.
    Queued(Command),
    Running(Job),
}

enum Progress {
    Done(Result<Answer, Error>),
    /// The job goes on in the background.
    Answered(Answer),
    Continue,
    Wait,
}

struct Work {
    by: Requester,
    stage: Stage,
}

#[derive(Default)]
pub(crate) struct Jobs {
    /// Only the first has begun.
    changes: VecDeque<(JobId, Work)>,
    /// In the order of their turns.
    browsing: VecDeque<(JobId, Work)>,
    browsing_awaits_disk: Vec<(JobId, Work)>,
    change_awaits_disk: bool,
    finished: Vec<FinishedJob>,
    last_id: u64,
}

impl Work {
    fn step(&mut self, clients: &mut Clients, state: &mut State, cx: &mut Context) -> Progress {
        cx.audit.origin = self.by.origin.clone();
        let progress = self.advance(clients, state, cx);
        cx.audit.origin = Origin::default();
        events::route_pending(state, cx);
        cx.storage.journal.seal_if_full();
        progress
    }

    fn advance(&mut self, clients: &mut Clients, state: &mut State, cx: &mut Context) -> Progress {
        if let Stage::Queued(command) = &mut self.stage {
            let command = std::mem::replace(command, Command::AwaitDurable);
            match commands::start(clients, state, cx, &self.by, command) {
                Ok(Started::Job(job)) => self.stage = Stage::Running(job),
                Ok(Started::Background(answer, job)) => {
                    self.stage = Stage::Running(job);
                    return Progress::Answered(answer);
                }
                Ok(Started::Done(answer)) => return Progress::Done(Ok(answer)),
                Err(error) => return Progress::Done(Err(error)),
            }
        }
        let Stage::Running(job) = &mut self.stage else { unreachable!("it has just been started") };
        match job.step(clients, state, cx) {
            Ok(Step::Done(answer)) => Progress::Done(Ok(answer)),
            Ok(Step::Continue) => Progress::Continue,
            Ok(Step::Wait) => Progress::Wait,
            Err(error) => Progress::Done(Err(error)),
        }
    }
}

impl Jobs {
    /// With the imports of messages that the last run had committed.
    pub fn resumed(state: &State) -> Self {
        let mut jobs = Self::default();
        for release in Release::unfinished(state) {
            let stage = Stage::Running(Job::ReleaseImported(release.into()));
            jobs.add(false, Work { by: Actor::Operator.into(), stage });
        }
        jobs
    }

    fn add(&mut self, is_change: bool, work: Work) -> JobId {
        self.last_id += 1;
        (if is_change { &mut self.changes } else { &mut self.browsing })
            .push_back((JobId(self.last_id), work));
        JobId(self.last_id)
    }

    /// Takes the command's first step, unless it must wait for an earlier one.
    pub fn execute(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        by: Requester,
        command: Command,
    ) -> Execution {
        let is_change = commands::changes_definitions(&command);
        let mut work = Work { by, stage: Stage::Queued(command) };
        if !is_change || self.changes.is_empty() {
            match work.step(clients, state, cx) {
                Progress::Done(answer) => return Execution::Done(answer),
                Progress::Answered(answer) => {
                    self.add(false, work);
                    return Execution::Done(Ok(answer));
                }
                Progress::Continue | Progress::Wait => {}
            }
        }
        Execution::Started(self.add(is_change, work))
    }

    /// Takes one step of the current change, and one of the next job that goes through messages.
    pub fn run(&mut self, clients: &mut Clients, state: &mut State, cx: &mut Context) {
        if let Some((id, mut work)) = self.changes.pop_front_if(|_| !self.change_awaits_disk) {
            match work.step(clients, state, cx) {
                Progress::Done(answer) => {
                    self.finished.push(FinishedJob { id, answer, leftovers: Box::new(work) })
                }
                progress => {
                    self.change_awaits_disk = matches!(progress, Progress::Wait);
                    self.changes.push_front((id, work));
                }
            }
        }
        if let Some((id, mut work)) = self.browsing.pop_front() {
            match work.step(clients, state, cx) {
                Progress::Done(answer) => {
                    self.finished.push(FinishedJob { id, answer, leftovers: Box::new(work) })
                }
                Progress::Continue | Progress::Answered(_) => self.browsing.push_back((id, work)),
                Progress::Wait => self.browsing_awaits_disk.push((id, work)),
            }
        }
    }

    /// The disk has answered a read or a lookup, or has caught up; or a repair's rate lets it go on.
    pub fn wake(&mut self) {
        self.change_awaits_disk = false;
        self.browsing.extend(self.browsing_awaits_disk.drain(..));
    }

    pub fn has_work(&self) -> bool {
        !self.browsing.is_empty() || (!self.changes.is_empty() && !self.change_awaits_disk)
    }

    /// A change of definitions goes on to its end, as it must apply wholly.
    pub fn cancel(
        &mut self,
        state: &mut State,
        cx: &mut Context,
        is_cancelled: impl Fn(JobId) -> bool,
        cause: &str,
    ) {
        self.wake();
        self.browsing.retain_mut(|(id, Work { by, stage })| {
            cx.audit.origin = by.origin.clone();
            let Stage::Running(job) = stage else { unreachable!("only changes are queued") };
            !(is_cancelled(*id) && job.cancel(state, cx, cause))
        });
        cx.audit.origin = Origin::default();
    }

    pub fn take_finished(&mut self) -> Vec<FinishedJob> {
        std::mem::take(&mut self.finished)
    }
}
