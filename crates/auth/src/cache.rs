//! A backend's answers, kept for a time. An entry is found by a keyed digest, so the cache holds no password.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use leveret_config::AuthCache;
use leveret_model::{
    BackendRefusal, BackendSession, ExternalUser, KeptPassword, LoginAttempt, Question, Rights, Subject,
};
use parking_lot::Mutex;
use ring::hmac;
use tokio::sync::OnceCell;

use crate::{Backend, Pending, Role};

const MAX_ENTRIES: usize = 1 << 15;

type Key = [u8; 32];
type Verdict = Result<ExternalUser, BackendRefusal>;

/// An answer with its time. While it is empty, calls with the same key wait for the one that is under way.
type Entry<T> = Arc<OnceCell<(T, Instant)>>;

struct Table<T>(Mutex<HashMap<Key, Entry<T>>>);

fn is_fresh<T>(entry: &Entry<T>, settings: AuthCache) -> bool {
    entry.get().is_none_or(|(_, at)| at.elapsed() < settings.ttl)
}

impl<T: Clone> Table<T> {
    /// An empty entry that nobody else holds is left from a call that was dropped.
    fn has(&self, key: &Key, settings: AuthCache) -> bool {
        let is_of_use = |entry: &Entry<T>| entry.initialized() || Arc::strong_count(entry) > 1;
        self.0.lock().get(key).is_some_and(|entry| is_fresh(entry, settings) && is_of_use(entry))
    }

    async fn get(
        &self,
        key: Key,
        settings: AuthCache,
        ask: impl Future<Output = T>,
        is_kept: impl Fn(&T) -> bool,
    ) -> T {
        let entry = {
            let mut entries = self.0.lock();
            if entries.len() >= MAX_ENTRIES {
                entries.retain(|_, entry| is_fresh(entry, settings));
                // Else nearly every call would go through all entries.
                if entries.len() > MAX_ENTRIES / 4 * 3 {
                    entries.clear();
                }
            }
            let entry = entries.entry(key).or_default();
            if !is_fresh(entry, settings) {
                *entry = Entry::default();
            }
            Arc::clone(entry)
        };
        let (answer, _) = entry.get_or_init(|| async { (ask.await, Instant::now()) }).await;
        if !is_kept(answer) {
            let mut entries = self.0.lock();
            if entries.get(&key).is_some_and(|current| Arc::ptr_eq(current, &entry)) {
                entries.remove(&key);
            }
        }
        answer.clone()
    }
}

pub(crate) struct Cache {
    backend: Arc<dyn Backend>,
    settings: AuthCache,
    secret: hmac::Key,
    logins: Table<Verdict>,
    decisions: Table<Result<bool, String>>,
}

impl Cache {
    pub fn new(backend: Arc<dyn Backend>, settings: AuthCache) -> Result<Self, String> {
        let secret = hmac::Key::generate(hmac::HMAC_SHA256, &ring::rand::SystemRandom::new());
        let secret = secret.map_err(|_| "the system gives no random numbers")?;
        Ok(Self {
            backend,
            settings,
            secret,
            logins: Table(Mutex::default()),
            decisions: Table(Mutex::default()),
        })
    }

    /// An answer that is under way is not kept either.
    pub fn clear(&self) {
        self.logins.0.lock().clear();
        self.decisions.0.lock().clear();
    }

    fn key<'a>(&self, parts: impl IntoIterator<Item = Option<&'a [u8]>>) -> Key {
        let mut digest = hmac::Context::with_key(&self.secret);
        for part in parts {
            digest.update(&part.map_or(usize::MAX, <[u8]>::len).to_le_bytes());
            digest.update(part.unwrap_or_default());
        }
        digest.sign().as_ref().try_into().expect("SHA-256 has 32 bytes")
    }

    fn login_key(&self, role: Role, attempt: &LoginAttempt) -> Key {
        let LoginAttempt { user, vhost, client_id, .. } = attempt;
        self.key([
            Some(&[role as u8][..]),
            Some(user),
            attempt.password(),
            vhost.as_deref(),
            client_id.as_deref(),
        ])
    }

    async fn log_in(&self, role: Role, attempt: &LoginAttempt, ask: Pending<'_, Verdict>) -> Verdict {
        let key = self.login_key(role, attempt);
        let is_kept = |verdict: &Verdict| match verdict {
            Err(BackendRefusal::Unavailable(_)) => false,
            verdict => verdict.is_ok() || self.settings.keeps_refusals,
        };
        let ask = async { ask.await.map(|user| with_password(user, b"")) };
        let user = self.logins.get(key, self.settings, ask, is_kept).await?;
        Ok(with_password(user, attempt.password().unwrap_or_default()))
    }
}

/// Replaces the password, if the backend keeps one.
fn with_password(mut user: ExternalUser, password: &[u8]) -> ExternalUser {
    if let Rights::Asked(BackendSession { password: Some(kept), .. }) = &mut user.rights {
        *kept = KeptPassword::new(password);
    }
    user
}

impl Backend for Cache {
    fn authenticate<'a>(&'a self, attempt: &'a LoginAttempt) -> Pending<'a, Verdict> {
        Box::pin(self.log_in(
            Role::Authn,
            attempt,
            Box::pin(async { self.backend.authenticate(attempt).await }),
        ))
    }

    fn authorize<'a>(&'a self, attempt: &'a LoginAttempt) -> Pending<'a, Verdict> {
        Box::pin(self.log_in(Role::Authz, attempt, Box::pin(async { self.backend.authorize(attempt).await })))
    }

    fn remembers(&self, role: Role, attempt: &LoginAttempt) -> bool {
        self.logins.has(&self.login_key(role, attempt), self.settings)
    }

    fn permits<'a>(
        &'a self,
        user: &'a ExternalUser,
        session: &'a BackendSession,
        question: &'a Question,
    ) -> Pending<'a, Result<bool, String>> {
        let address;
        let subject: [&[u8]; 4] = match &question.subject {
            Subject::Vhost { peer } => {
                address = peer.to_string();
                [b"vhost", address.as_bytes(), b"", b""]
            }
            Subject::Resource { access, kind, name } => {
                [kind.name().as_bytes(), access.name().as_bytes(), name, b""]
            }
            Subject::Topic { access, exchange, routing_key } => {
                [b"topic", access.name().as_bytes(), exchange, routing_key]
            }
        };
        let who = [&*user.name, session.context.as_bytes(), &question.vhost];
        let parts = subject.into_iter().chain(who).chain(user.tags.iter().map(String::as_bytes));
        let key = self.key([question.client_id.as_deref()].into_iter().chain(parts.map(Some)));
        let is_kept = |answer: &Result<bool, String>| {
            answer.as_ref().is_ok_and(|&it| it || self.settings.keeps_refusals)
        };
        let ask = async { self.backend.permits(user, session, question).await };
        Box::pin(self.decisions.get(key, self.settings, ask, is_kept))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use leveret_model::Credentials;

    use super::*;

    /// The password says what it answers. It counts its calls.
    #[derive(Default)]
    struct Scripted(AtomicUsize);

    impl Backend for Scripted {
        fn authenticate<'a>(&'a self, attempt: &'a LoginAttempt) -> Pending<'a, Verdict> {
            Box::pin(async {
                self.0.fetch_add(1, Ordering::Relaxed);
                tokio::task::yield_now().await;
                match attempt.password() {
                    Some(b"wrong") => Err(BackendRefusal::Denied(String::new())),
                    Some(b"outage") => Err(BackendRefusal::Unavailable(String::new())),
                    password => {
                        let session = BackendSession {
                            password: password.map(KeptPassword::new),
                            ..Default::default()
                        };
                        let (name, rights) = (attempt.user.clone(), Rights::Asked(session));
                        Ok(ExternalUser::new(name, Vec::new(), None, rights))
                    }
                }
            })
        }
    }

    fn attempt(user: &str, password: &str) -> LoginAttempt {
        let credentials = Credentials::Password(password.into());
        LoginAttempt {
            user: user.into(),
            credentials,
            peer: [127, 0, 0, 1].into(),
            vhost: None,
            client_id: None,
        }
    }

    fn cache(ttl_seconds: u64, keeps_refusals: bool) -> (Cache, impl Fn() -> usize) {
        let (backend, ttl) = (Arc::new(Scripted::default()), Duration::from_secs(ttl_seconds));
        let cache = Cache::new(backend.clone(), AuthCache { ttl, keeps_refusals }).unwrap();
        (cache, move || backend.0.load(Ordering::Relaxed))
    }

    #[tokio::test]
    async fn refusals_are_kept_on_request_and_an_outage_never() {
        for (ttl_seconds, keeps_refusals, password, expected_calls) in [
            (3600, false, "right", 1),
            (0, false, "right", 2),
            (3600, false, "wrong", 2),
            (3600, true, "wrong", 1),
            (3600, true, "outage", 2),
        ] {
            let (cache, calls) = cache(ttl_seconds, keeps_refusals);
            for _ in 0..2 {
                assert_eq!(cache.authenticate(&attempt("ann", password)).await.is_ok(), password == "right");
            }
            assert_eq!(calls(), expected_calls, "{ttl_seconds} {keeps_refusals} {password}");
        }
    }

    #[tokio::test]
    async fn logins_at_once_share_a_call_and_leave_no_password_behind() {
        let ((cache, calls), login) = (cache(3600, false), attempt("ann", "secret"));
        let (one, other) = tokio::join!(cache.authenticate(&login), cache.authenticate(&login));
        let password =
            |verdict: &Verdict| verdict.as_ref().unwrap().kept_password().unwrap().expose().unwrap().to_vec();
        assert_eq!((password(&one), password(&other), calls()), (b"secret".to_vec(), b"secret".to_vec(), 1));
        assert!(cache.logins.0.lock().values().all(|entry| password(&entry.get().unwrap().0).is_empty()));
        cache.authenticate(&attempt("anns", "ecret")).await.unwrap();
        assert_eq!(calls(), 2);
    }
}
