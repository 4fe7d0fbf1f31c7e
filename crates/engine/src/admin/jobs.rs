//! Starting operators' commands, and running those that take more than one step.
//!
//! Commands that change definitions run one after another, so that what a job has checked stays true while it
//! runs. Those that go through messages run beside them.

use std::collections::VecDeque;

use leveret_model::{Actor, Answer, Command, Error, JobId};

use super::commands;
use super::commands::{Job, Started};
use super::slice::Step;
use crate::runtime::Context;
use crate::runtime::event_log::EventLog;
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

enum Work {
    /// It has not been checked yet.
    Queued(Actor, Command),
    Running(Job),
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
    fn step(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
    ) -> Step<Result<Answer, Error>> {
        if let Self::Queued(actor, command) = self {
            let command = std::mem::replace(command, Command::AcceptUsers(Vec::new()));
            match commands::start(clients, state, cx, actor, command) {
                Ok(Started::Job(job)) => *self = Self::Running(job),
                Ok(Started::Done(answer)) => return Step::Done(Ok(answer)),
                Err(error) => return Step::Done(Err(error)),
            }
        }
        let Self::Running(job) = self else { unreachable!("it has just been started") };
        let step =
            job.step(clients, state, cx).map_or_else(|error| Step::Done(Err(error)), |step| step.map(Ok));
        if matches!(step, Step::Done(_)) {
            job.end(&mut cx.log);
        }
        cx.storage.journal.seal_if_full();
        step
    }
}

impl Jobs {
    /// Takes the command's first step, unless it must wait for an earlier one.
    pub fn execute(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        actor: Actor,
        command: Command,
    ) -> Execution {
        let is_change = commands::changes_definitions(&command);
        let mut work = Work::Queued(actor, command);
        if (!is_change || self.changes.is_empty())
            && let Step::Done(answer) = work.step(clients, state, cx)
        {
            return Execution::Done(answer);
        }
        self.last_id += 1;
        (if is_change { &mut self.changes } else { &mut self.browsing })
            .push_back((JobId(self.last_id), work));
        Execution::Started(JobId(self.last_id))
    }

    /// Takes one step of the current change, and one of the next job that goes through messages.
    pub fn run(&mut self, clients: &mut Clients, state: &mut State, cx: &mut Context) {
        if let Some((id, mut work)) = self.changes.pop_front_if(|_| !self.change_awaits_disk) {
            match work.step(clients, state, cx) {
                Step::Done(answer) => {
                    self.finished.push(FinishedJob { id, answer, leftovers: Box::new(work) })
                }
                step => {
                    self.change_awaits_disk = matches!(step, Step::Wait);
                    self.changes.push_front((id, work));
                }
            }
        }
        if let Some((id, mut work)) = self.browsing.pop_front() {
            match work.step(clients, state, cx) {
                Step::Done(answer) => {
                    self.finished.push(FinishedJob { id, answer, leftovers: Box::new(work) })
                }
                Step::Continue => self.browsing.push_back((id, work)),
                Step::Wait => self.browsing_awaits_disk.push((id, work)),
            }
        }
    }

    /// The disk has answered a read or a lookup, or has caught up.
    pub fn wake(&mut self) {
        self.change_awaits_disk = false;
        self.browsing.extend(self.browsing_awaits_disk.drain(..));
    }

    pub fn has_work(&self) -> bool {
        !self.browsing.is_empty() || (!self.changes.is_empty() && !self.change_awaits_disk)
    }

    /// A change of definitions goes on to its end, as it must apply wholly.
    pub fn cancel(&mut self, log: &mut EventLog, is_cancelled: impl Fn(JobId) -> bool) {
        self.wake();
        self.browsing.retain(|(id, work)| {
            if let (true, Work::Running(job)) = (is_cancelled(*id), work) {
                job.end(log);
            }
            !is_cancelled(*id)
        });
    }

    pub fn take_finished(&mut self) -> Vec<FinishedJob> {
        std::mem::take(&mut self.finished)
    }
}
