//! What an external user may do in one connection or request, with the answers that its backend has given there.
//!
//! A check never waits. One that lacks an answer is refused, and its question is noted. Whoever has made the check
//! can then have the backend asked, and try again. So a caller that knows nothing of backends fails closed.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::accounts::Access;
use crate::collections::Map;
use crate::external_user::{ExternalUser, Question, Rights, Subject};
use crate::name::Name;
use crate::scope::{Scope, Wildcard};
use crate::time::Time;

/// Between two requests.
const KEPT_ANSWERS: usize = 256;
/// Within one. The largest super stream needs half of this.
const MAX_ANSWERS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Allowed,
    Denied,
    /// The backend could not say.
    Unavailable,
    TooManyQuestions,
}

impl From<bool> for Decision {
    fn from(is_allowed: bool) -> Self {
        if is_allowed { Self::Allowed } else { Self::Denied }
    }
}

impl Decision {
    /// What follows the usual words of a refusal.
    pub fn remark(self) -> &'static str {
        match self {
            Self::Allowed | Self::Denied => "",
            Self::Unavailable => ": its auth backend is unavailable",
            Self::TooManyQuestions => ": the request needs too many answers from the auth backend",
        }
    }
}

#[derive(Debug, Default)]
struct Answers {
    known: Map<Question, Decision>,
    /// What was allowed, and since when it is to be asked again. It holds while the backend cannot say.
    stale: Map<Question, Time>,
    /// Those that checks have lacked.
    open: BTreeSet<Question>,
    is_asking: bool,
    drawn_name: Option<Name>,
}

/// Clones share their answers.
#[derive(Clone, Debug)]
pub struct Authorization {
    user: Arc<ExternalUser>,
    peer: IpAddr,
    /// The management API makes checks outside the engine's lock too.
    answers: Arc<Mutex<Answers>>,
}

impl Authorization {
    pub fn new(user: ExternalUser, peer: IpAddr) -> Self {
        Self { user: user.into(), peer: peer.to_canonical(), answers: Arc::default() }
    }

    /// With the answers so far, for work that asks its further questions by itself.
    #[must_use]
    pub fn fork(&self) -> Self {
        let answers = Answers { known: self.answers().known.clone(), ..Answers::default() };
        Self { answers: Arc::new(answers.into()), ..self.clone() }
    }

    /// The same user, for something that has passed its checks before.
    #[must_use]
    pub fn unrestricted(&self) -> Self {
        Self::new(ExternalUser { rights: Rights::unrestricted(), ..self.user().clone() }, self.peer)
    }

    fn answers(&self) -> MutexGuard<'_, Answers> {
        self.answers.lock().expect("a panic ends the process")
    }

    pub fn user(&self) -> &ExternalUser {
        &self.user
    }

    pub fn peer(&self) -> IpAddr {
        self.peer
    }

    /// See [`ExternalUser::backend`].
    pub fn backend(&self) -> Option<&Name> {
        self.user.backend.as_ref()
    }

    /// False if the broker's own permissions apply.
    pub fn decides(&self) -> bool {
        !matches!(self.user.rights, Rights::Internal)
    }

    pub fn asks_backend(&self) -> bool {
        matches!(self.user.rights, Rights::Asked(_))
    }

    pub fn decide_vhost(&self, vhost: Name, client_id: Option<Name>) -> Decision {
        self.decide(Question { vhost, client_id, subject: Subject::Vhost { peer: self.peer } })
    }

    pub fn decide(&self, question: Question) -> Decision {
        match &self.user.rights {
            Rights::Scopes(scopes) if scopes.iter().any(|scope| allows(scope, &question)) => {
                Decision::Allowed
            }
            Rights::Scopes(_) | Rights::Internal => Decision::Denied,
            Rights::Asked(_) => {
                let Answers { known, open, .. } = &mut *self.answers();
                known.get(&question).copied().unwrap_or_else(|| {
                    if known.len() + open.len() >= MAX_ANSWERS {
                        return Decision::TooManyQuestions;
                    }
                    open.insert(question);
                    Decision::Denied
                })
            }
        }
    }

    /// Whether a scope has the exchange with every routing key.
    pub fn has_all_keys(&self, access: Access, vhost: &[u8], exchange: &[u8]) -> bool {
        let has_all = |scope: &Scope| {
            scope.covers(access, vhost, exchange)
                && scope.routing_key.as_ref().is_some_and(Wildcard::matches_everything)
        };
        matches!(&self.user.rights, Rights::Scopes(scopes) if scopes.iter().any(has_all))
    }

    /// For a user interface: a regular expression for the queues and exchanges that are worth offering. What only the
    /// backend can decide is among them.
    pub fn likely_names(&self, access: Access, vhost: &[u8]) -> String {
        let Rights::Scopes(scopes) = &self.user.rights else { return ".*".into() };
        let own = scopes.iter().filter(|scope| scope.access == access && scope.covers_vhost(vhost));
        format!("^({})$", own.map(|scope| scope.name.to_regex(vhost)).collect::<Vec<_>>().join("|"))
    }

    /// Whether a check was refused because the backend could not be asked.
    pub fn has_failed_checks(&self) -> bool {
        let known = &self.answers().known;
        known.len() >= MAX_ANSWERS || known.values().any(|decision| *decision == Decision::Unavailable)
    }

    /// Whether a check was refused only for want of an answer.
    pub fn lacks_answers(&self) -> bool {
        self.asks_backend() && !self.answers().open.is_empty()
    }

    /// The questions to put to the backend, whose answers go to [`Self::record`]. There are none while earlier ones
    /// are on their way: the checks will note them again.
    pub fn begin_asking(&self) -> Vec<Question> {
        let mut answers = self.answers();
        let open = std::mem::take(&mut answers.open);
        if answers.is_asking {
            return Vec::new();
        }
        answers.is_asking = !open.is_empty();
        open.into_iter().collect()
    }

    pub fn record(&self, decisions: Vec<(Question, Decision)>) {
        let Answers { known, stale, is_asking, .. } = &mut *self.answers();
        for (question, decision) in decisions {
            let is_still_allowed = decision == Decision::Unavailable && stale.contains_key(&question);
            if !is_still_allowed {
                stale.remove(&question);
            }
            known.insert(question, if is_still_allowed { Decision::Allowed } else { decision });
        }
        *is_asking = false;
    }

    /// Nothing will be tried again for the questions that are open.
    pub fn drop_questions(&self) {
        self.answers().open.clear();
    }

    /// Makes room for the next request's answers. Those about topics go first, as there may be no end to them.
    pub fn trim(&self) {
        let Answers { known, is_asking: false, .. } = &mut *self.answers() else { return };
        if known.len() > KEPT_ANSWERS {
            known.retain(|question, _| !matches!(question.subject, Subject::Topic { .. }));
            if known.len() > KEPT_ANSWERS / 2 {
                known.clear();
            }
            known.shrink_to(KEPT_ANSWERS);
        }
    }

    /// A client that tries again after a refusal is to have the backend asked again.
    pub fn forget_refusals(&self) {
        self.answers().known.retain(|_, decision| *decision == Decision::Allowed);
    }

    pub fn forget_answers(&self) {
        let Answers { known, stale, .. } = &mut *self.answers();
        (*known, *stale) = Default::default();
    }

    /// The backend is to be asked again. If it cannot say, what it has allowed holds for `grace_ms` from now.
    /// Returns whether there is any such answer.
    pub fn expire_answers(&self, now: Time, grace_ms: u64) -> bool {
        let Answers { known, stale, .. } = &mut *self.answers();
        for (question, decision) in std::mem::take(known) {
            if decision == Decision::Allowed && stale.len() < KEPT_ANSWERS {
                stale.entry(question).or_insert(now);
            }
        }
        stale.retain(|_, since| since.plus_ms(grace_ms) > now);
        !stale.is_empty()
    }

    pub fn is_asking(&self) -> bool {
        self.answers().is_asking
    }

    /// A random name that stays the same until [`Self::use_drawn_name`], so that a request's next attempt asks about
    /// the name for which it has an answer.
    pub fn drawn_name(&self, draw: impl FnOnce() -> Name) -> Name {
        self.answers().drawn_name.get_or_insert_with(draw).clone()
    }

    pub fn use_drawn_name(&self) {
        self.answers().drawn_name = None;
    }
}

fn allows(scope: &Scope, Question { vhost, subject, .. }: &Question) -> bool {
    match subject {
        Subject::Vhost { .. } => scope.covers_vhost(vhost),
        Subject::Resource { access, name, .. } => scope.covers(*access, vhost, name),
        Subject::Topic { access, exchange, routing_key } => {
            scope.covers(*access, vhost, exchange)
                && scope.routing_key.as_ref().is_some_and(|keys| keys.matches(routing_key, vhost))
        }
    }
}
