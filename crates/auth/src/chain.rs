//! Asks the backends in the order of a chain. The first entry that lets a client in also decides what it may do.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leveret_config::{BackendChoice, BackendKind, ChainEntry, Config};
use leveret_model::{
    Admission, Authorization, BackendRefusal, BackendSession, ChainRefusal, Decision, ExternalUser,
    LoginAttempt, Question, Rights, User,
};
use tokio::task::JoinSet;

use crate::cache::Cache;
use crate::http::{self, HttpBackend};
use crate::ldap::LdapBackend;
use crate::metered::{CallCounts, Metered};
use crate::oauth2::OAuth2Backend;
use crate::turns::{ApiPlaces, ServerShares};
use crate::{Backend, Role, Turns};

/// For one connection or request, so that it cannot take all of a backend's turns.
const QUESTIONS_AT_ONCE: usize = 8;

/// A cause may quote what a stranger has sent, and goes into the audit trail.
const MAX_CAUSE_LETTERS: usize = 500;

/// Finds one of the broker's own users by its name.
pub type Accounts<'a> = &'a (dyn Fn(&[u8]) -> Option<User> + Sync);

/// `None` for the broker's own accounts.
fn build(kind: BackendKind, config: &Config) -> Result<Option<Box<dyn Backend>>, String> {
    Ok(Some(match kind {
        BackendKind::Internal | BackendKind::InternalLoopback => return Ok(None),
        BackendKind::Http => Box::new(HttpBackend::new(config)?),
        BackendKind::Ldap => Box::new(LdapBackend::new(config)?),
        BackendKind::OAuth2 => Box::new(OAuth2Backend::new(config)?),
    }))
}

/// What a `BackendSession` calls the backend.
fn name_of(BackendChoice { kind, is_cached }: BackendChoice) -> String {
    format!("{}{}", if is_cached { "cache/" } else { "" }, kind.name())
}

/// `None` for a backend that calls no server for a login.
fn shares_of(kind: BackendKind, config: &Config) -> Option<ServerShares> {
    let (max_running, time_limit) = match kind {
        BackendKind::Http => (http::MAX_RUNNING, config.auth.http.request_timeout),
        BackendKind::Ldap => (config.ldap.pool_size, Duration::from_millis(config.ldap.timeout_ms)),
        BackendKind::Internal | BackendKind::InternalLoopback | BackendKind::OAuth2 => return None,
    };
    Some(ServerShares::new(kind, max_running, time_limit))
}

#[derive(Clone)]
struct Member {
    backend: Arc<dyn Backend>,
    metered: Arc<Metered>,
    /// The same with and without the cache.
    shares: Option<Arc<ServerShares>>,
}

impl Member {
    async fn permits(
        &self,
        authorization: &Authorization,
        session: &BackendSession,
        question: &Question,
    ) -> Result<bool, String> {
        let began = Instant::now();
        let count = |cause: &String| self.metered.count(began, Err(cause));
        let _share = match &self.shares {
            Some(shares) => Some(shares.questions.take(authorization.peer()).await.inspect_err(count)?),
            None => None,
        };
        self.backend.permits(authorization.user(), session, question).await
    }
}

/// All that the configuration's chains name.
#[derive(Default)]
pub struct Backends {
    by_name: BTreeMap<String, Member>,
    metered: BTreeMap<BackendKind, Arc<Metered>>,
    caches: Vec<Arc<Cache>>,
    api_places: ApiPlaces,
}

impl Backends {
    /// It reads files, and may start tasks on the Tokio runtime within which it must be called.
    pub fn new(config: &Config) -> Result<Self, String> {
        let (mut all, mut servers) = (Self::default(), BTreeMap::new());
        for choice @ BackendChoice { kind, .. } in config.auth.backends() {
            if let Entry::Vacant(entry) = all.metered.entry(kind) {
                let Some(backend) = build(kind, config)? else { continue };
                entry.insert(Metered::new(kind.name(), backend).into());
            }
            if let Entry::Vacant(entry) = all.by_name.entry(name_of(choice)) {
                let mut backend: Arc<dyn Backend> = all.metered[&kind].clone();
                if choice.is_cached {
                    let cache = Arc::new(Cache::new(backend, config.auth.cache)?);
                    all.caches.push(cache.clone());
                    backend = cache;
                }
                let shares = servers.entry(kind).or_insert_with(|| shares_of(kind, config).map(Arc::new));
                entry.insert(Member { backend, metered: all.metered[&kind].clone(), shares: shares.clone() });
            }
        }
        Ok(all)
    }

    pub fn clear_caches(&self) {
        self.caches.iter().for_each(|cache| cache.clear());
    }

    pub fn counts(&self) -> Vec<(&'static str, CallCounts)> {
        self.metered.values().map(|backend| backend.counts()).collect()
    }

    /// `chain` is one of the configuration's.
    pub async fn log_in<'a>(
        &'a self,
        chain: &[ChainEntry],
        attempt: &LoginAttempt,
        accounts: Accounts<'_>,
        turns: &mut Turns<'a>,
    ) -> Result<Admission, ChainRefusal> {
        // A backend takes a login without a password to have been verified by TLS.
        if attempt.password().is_none() && attempt.user.is_empty() {
            return Err(ChainRefusal {
                causes: "no certificate names a user".into(),
                ..ChainRefusal::default()
            });
        }
        let (mut refusal, mut causes) = (ChainRefusal::default(), Vec::new());
        for &entry in chain {
            let (backend, cause) = match self.try_entry(entry, attempt, accounts, turns).await {
                Ok(admission) => return Ok(admission),
                Err(refused) => refused,
            };
            refusal.is_denied |= matches!(cause, BackendRefusal::Denied(_));
            refusal.is_outage |= matches!(cause, BackendRefusal::Unavailable(_));
            refusal.is_stale |= matches!(cause, BackendRefusal::Stale(_));
            causes.push(format!("{}: {:.MAX_CAUSE_LETTERS$}", backend.name(), cause.to_string()));
        }
        Err(ChainRefusal { causes: causes.join("; "), ..refusal })
    }

    async fn try_entry<'a>(
        &'a self,
        entry @ ChainEntry { authn, authz }: ChainEntry,
        attempt: &LoginAttempt,
        accounts: Accounts<'_>,
        turns: &mut Turns<'a>,
    ) -> Result<Admission, (BackendKind, BackendRefusal)> {
        let mut user =
            self.ask(authn, Role::Authn, attempt, accounts, turns).await.map_err(|it| (authn.kind, it))?;
        if authz != authn {
            let attempt = LoginAttempt { user: user.name.clone(), ..attempt.clone() };
            let granted = self
                .ask(authz, Role::Authz, &attempt, accounts, turns)
                .await
                .map_err(|it| (authz.kind, it))?;
            user.tags.extend(granted.tags);
            user.expires_at = user.expires_at.into_iter().chain(granted.expires_at).min();
            user.rights = granted.rights;
        }
        // With the account's rights come its tags as they are at each check.
        if authz.kind.is_internal() && authn.kind.is_internal() {
            user.tags.clear();
        }
        if !authn.kind.is_internal() && !authz.kind.is_internal() {
            user.backend = Some(authn.kind.name().into());
        }
        Ok(match authn.kind.is_internal() {
            true if entry == ChainEntry::INTERNAL => Admission::Account,
            true => Admission::AccountAs(user),
            false => Admission::External(user),
        })
    }

    async fn ask<'a>(
        &'a self,
        choice: BackendChoice,
        role: Role,
        attempt: &LoginAttempt,
        accounts: Accounts<'_>,
        turns: &mut Turns<'a>,
    ) -> Result<ExternalUser, BackendRefusal> {
        if choice.kind.is_internal() {
            return ask_internal(choice.kind, role, attempt, accounts);
        }
        let name = name_of(choice);
        let Member { backend, shares, .. } = &self.by_name[&name];
        // No server is asked about the empty name, which comes with each `Bearer` token.
        if let Some(shares) =
            shares.as_ref().filter(|_| !attempt.user.is_empty() && !backend.remembers(role, attempt))
        {
            let taken = turns.take(shares, &self.api_places, attempt.peer).await;
            taken.inspect_err(|_| turns.end_call()).map_err(BackendRefusal::Unavailable)?;
        }
        let verdict = match role {
            Role::Authn => backend.authenticate(attempt).await,
            Role::Authz => backend.authorize(attempt).await,
        };
        turns.end_call();
        let mut user = verdict?;
        if let Rights::Asked(session) = &mut user.rights {
            session.backend = name;
        }
        Ok(user)
    }

    /// The decisions are in the order of the questions.
    pub async fn decide(&self, authorization: &Authorization, questions: &[Question]) -> Vec<Decision> {
        let mut decisions = vec![Decision::Unavailable; questions.len()];
        let Rights::Asked(session) = &authorization.user().rights else { return decisions };
        // Another leader may have let the user in, under another configuration.
        let Some(backend) = self.by_name.get(&session.backend) else { return decisions };
        let (mut unasked, mut running) = (questions.iter().cloned().enumerate(), JoinSet::new());
        loop {
            for (index, question) in unasked.by_ref().take(QUESTIONS_AT_ONCE - running.len()) {
                let (backend, authorization, session) =
                    (backend.clone(), authorization.clone(), session.clone());
                running.spawn(
                    async move { (index, backend.permits(&authorization, &session, &question).await) },
                );
            }
            match running.join_next().await {
                Some(Ok((index, Ok(is_allowed)))) => decisions[index] = is_allowed.into(),
                // The rest would each wait for the same outage.
                Some(_) => unasked.by_ref().for_each(drop),
                None => return decisions,
            }
        }
    }
}

fn ask_internal(
    kind: BackendKind,
    role: Role,
    attempt: &LoginAttempt,
    accounts: Accounts<'_>,
) -> Result<ExternalUser, BackendRefusal> {
    if kind == BackendKind::InternalLoopback && !attempt.peer.to_canonical().is_loopback() {
        return Err(BackendRefusal::Unknown("the client is not on the broker's machine".into()));
    }
    let account =
        accounts(&attempt.user).ok_or_else(|| BackendRefusal::Unknown("there is no such user".into()))?;
    let tags = match (role, attempt.password()) {
        (Role::Authz, _) => Vec::new(),
        // An account may be there only for its permissions or its limits.
        (Role::Authn, Some(_)) if account.password.salted.is_empty() => {
            return Err(BackendRefusal::Unknown("the user has no password".into()));
        }
        (Role::Authn, Some(password)) if !account.password.matches(password) => {
            return Err(BackendRefusal::Denied("the password is wrong".into()));
        }
        (Role::Authn, _) => account.tags,
    };
    Ok(ExternalUser::new(account.name, tags, None, Rights::Internal))
}

#[cfg(test)]
mod tests {
    use leveret_model::{Credentials, HashAlgorithm, PasswordHash};

    use super::*;

    async fn try_loopback_only(peer: [u8; 4], password: &str) -> Result<Admission, ChainRefusal> {
        let choice = BackendChoice { kind: BackendKind::InternalLoopback, is_cached: false };
        let (user, credentials) = ("ann".into(), Credentials::Password(password.into()));
        let attempt = LoginAttempt { user, credentials, peer: peer.into(), vhost: None, client_id: None };
        let accounts = |name: &[u8]| {
            let password = PasswordHash::new(HashAlgorithm::Sha256, *b"salt", b"right");
            let (tags, limits) = (vec!["administrator".into()], Default::default());
            Some(User { name: name.into(), password, tags, limits, is_unaccepted: false })
        };
        let (backends, chain) = (Backends::default(), [ChainEntry { authn: choice, authz: choice }]);
        backends.log_in(&chain, &attempt, &accounts, &mut Turns::new(&|| true)).await
    }

    #[tokio::test]
    async fn internal_loopback_checks_passwords_only_from_this_machine() {
        let Ok(Admission::AccountAs(user)) = try_loopback_only([127, 0, 0, 1], "right").await else {
            panic!()
        };
        assert!(matches!(user.rights, Rights::Internal) && user.tags.is_empty());
        assert!(try_loopback_only([127, 0, 0, 1], "wrong").await.unwrap_err().is_denied);
        let remote = try_loopback_only([192, 0, 2, 7], "right").await.unwrap_err();
        assert_eq!(remote, try_loopback_only([192, 0, 2, 7], "wrong").await.unwrap_err());
    }
}
