//! What each backend does for the chain.

use std::pin::Pin;

use leveret_model::{BackendRefusal, BackendSession, ExternalUser, LoginAttempt, Question};

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Authn,
    Authz,
}

/// Its futures share one thread with the management API, so they must not block. Each must end within a time limit
/// of its own, and may be dropped at any point.
pub trait Backend: Send + Sync {
    /// Finds out who the client is, and what it may do.
    fn authenticate<'a>(
        &'a self,
        attempt: &'a LoginAttempt,
    ) -> Pending<'a, Result<ExternalUser, BackendRefusal>>;

    /// For `auth_backends.N.authz`: another backend has authenticated the client, as `attempt.user`. The chain takes
    /// the rights and the expiry, and adds the tags to those of the other backend.
    fn authorize<'a>(
        &'a self,
        attempt: &'a LoginAttempt,
    ) -> Pending<'a, Result<ExternalUser, BackendRefusal>> {
        Box::pin(async { Ok(ExternalUser { tags: Vec::new(), ..self.authenticate(attempt).await? }) })
    }

    /// Whether it has a verdict on the login already, or soon will without a further call.
    fn remembers(&self, _role: Role, _attempt: &LoginAttempt) -> bool {
        false
    }

    /// Answers for a user to whom it has given `Rights::Asked(session)`. An error is the cause for which it cannot.
    fn permits<'a>(
        &'a self,
        _user: &'a ExternalUser,
        _session: &'a BackendSession,
        _question: &'a Question,
    ) -> Pending<'a, Result<bool, String>> {
        Box::pin(async { Ok(false) })
    }
}
