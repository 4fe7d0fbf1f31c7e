//! The engine's side of the auth backends.

use leveret_model::{Admission, ChainRefusal, Decision};

use crate::admin::jobs::Jobs;
use crate::runtime::Context;
use crate::runtime::backend_calls::{BackendCall, PendingLogin, PendingQuestions};
use crate::session::clients::Clients;
use crate::session::{answers, login};
use crate::state::State;

/// Each call from [`Self::take_calls`] must be answered once, however late.
pub struct BackendPort<'a> {
    pub(crate) clients: &'a mut Clients,
    pub(crate) state: &'a State,
    pub(crate) cx: &'a mut Context,
    pub(crate) jobs: &'a mut Jobs,
}

impl BackendPort<'_> {
    pub fn has_calls(&self) -> bool {
        !self.cx.backend_calls.is_empty()
    }

    pub fn take_calls(&mut self) -> Vec<BackendCall> {
        self.cx.backend_calls.take()
    }

    pub fn login_checked(&mut self, pending: &PendingLogin, outcome: Result<Admission, ChainRefusal>) {
        login::checked(self.clients, self.state, self.cx, pending, outcome);
    }

    /// The decisions are in the order of the questions.
    pub fn answered(&mut self, pending: PendingQuestions, decisions: Vec<Decision>) {
        pending.authorization.record(pending.questions.into_iter().zip(decisions).collect());
        match pending.connection {
            Some(id) => answers::arrived(self.clients, self.cx, id),
            None => self.jobs.wake(),
        }
    }

    /// Every connection asks again before it next publishes, declares or subscribes.
    pub fn forget_answers(&mut self) {
        answers::forget_all(self.clients);
    }
}
