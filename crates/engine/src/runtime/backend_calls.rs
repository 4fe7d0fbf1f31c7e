//! What the engine wants to know of the auth backends. Its owner asks them, and brings the answers back.

use leveret_model::{Authorization, ConnectionId, LoginAttempt, Question};

#[derive(Debug)]
pub enum BackendCall {
    Login(PendingLogin),
    Questions(PendingQuestions),
}

#[derive(Debug)]
pub struct PendingLogin {
    pub attempt: LoginAttempt,
    pub(crate) connection: ConnectionId,
}

#[derive(Debug)]
pub struct PendingQuestions {
    pub authorization: Authorization,
    pub questions: Vec<Question>,
    /// `None` for a job.
    pub(crate) connection: Option<ConnectionId>,
}

/// Each connection and each job has at most one call here or on its way.
#[derive(Debug, Default)]
pub(crate) struct BackendCalls(Vec<BackendCall>);

impl BackendCalls {
    pub fn check_login(&mut self, connection: ConnectionId, attempt: LoginAttempt) {
        self.0.push(BackendCall::Login(PendingLogin { attempt, connection }));
    }

    /// Asks what the checks have lacked.
    pub fn ask(&mut self, connection: Option<ConnectionId>, authorization: &Authorization) {
        let (questions, authorization) = (authorization.begin_asking(), authorization.clone());
        if !questions.is_empty() {
            self.0.push(BackendCall::Questions(PendingQuestions { authorization, questions, connection }));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self) -> Vec<BackendCall> {
        std::mem::take(&mut self.0)
    }
}
