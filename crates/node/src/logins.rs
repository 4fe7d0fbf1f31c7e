//! Puts logins and questions to the auth backends: the engine's in tasks of their own, and the management API's in
//! the task of their request.

use std::net::IpAddr;
use std::sync::{Arc, Weak};

use leveret_auth::{Backends, CallCounts, Turns};
use leveret_config::{ChainEntry, Config};
use leveret_engine::{BackendCall, Engine, Identity, LoginOrder, LoginRefusal};
use leveret_model::{Admission, Authorization, ChainRefusal, Credentials, LoginAttempt, User};
use tokio::runtime;
use tokio::sync::Notify;

use crate::shard::Shard;
use crate::{Error, Handle};

pub(crate) fn order(chain: &[ChainEntry]) -> LoginOrder {
    match chain {
        [ChainEntry::INTERNAL] => LoginOrder::InternalOnly,
        [ChainEntry::INTERNAL, ..] => LoginOrder::InternalFirst,
        _ => LoginOrder::BackendFirst,
    }
}

/// They last as long as the process, so that a node which becomes the leader has its keys and connections at hand.
pub(crate) struct AuthBackends {
    backends: Arc<Backends>,
    runtime: runtime::Handle,
}

impl AuthBackends {
    /// `None` if only the broker's own accounts count.
    pub fn new(config: &Config) -> Result<Option<Self>, Error> {
        if [&config.auth.chain, &config.auth.api_chain].iter().all(|it| order(it) == LoginOrder::InternalOnly)
        {
            return Ok(None);
        }
        let backends =
            Backends::new(config).map_err(|cause| Error::Setting { key: "auth_backends", cause })?;
        Ok(Some(Self { backends: backends.into(), runtime: runtime::Handle::current() }))
    }

    /// Answers the engine's calls until it stops.
    pub fn serve(&self, shard: &Arc<Shard>, chain: &[ChainEntry]) {
        // It may have been cleared on another node, while that one led.
        self.backends.clear_caches();
        let server =
            CallServer { backends: self.backends.clone(), chain: chain.into(), shard: Arc::downgrade(shard) };
        self.runtime.spawn(Arc::new(server).run(shard.backends_wakeup.clone()));
    }
}

struct CallServer {
    backends: Arc<Backends>,
    chain: Vec<ChainEntry>,
    /// A stop must be able to drop the engine while a backend takes its time.
    shard: Weak<Shard>,
}

impl CallServer {
    async fn run(self: Arc<Self>, wakeup: Arc<Notify>) {
        while let Some(calls) = self.look(|engine| engine.backends().take_calls()) {
            calls.into_iter().for_each(|call| drop(tokio::spawn(self.clone().answer(call))));
            wakeup.notified().await;
        }
    }

    async fn answer(self: Arc<Self>, call: BackendCall) {
        match call {
            BackendCall::Login(login) => {
                let accounts =
                    |name: &[u8]| self.look(|engine| engine.catalog().logins().account(name).cloned())?;
                let is_allowed = || {
                    self.look(|engine| engine.catalog().logins().may_ask_server(&login.attempt)) == Some(true)
                };
                let mut turns = Turns::new(&is_allowed);
                let outcome = self.backends.log_in(&self.chain, &login.attempt, &accounts, &mut turns).await;
                self.tell(|engine| engine.backends().login_checked(&login, outcome));
            }
            BackendCall::Questions(asked) => {
                let decisions = self.backends.decide(&asked.authorization, &asked.questions).await;
                self.tell(|engine| engine.backends().answered(asked, decisions));
            }
        }
    }

    /// For what causes no output. `None` once the engine has stopped.
    fn look<T>(&self, look: impl FnOnce(&mut Engine) -> T) -> Option<T> {
        Some(look(&mut self.shard.upgrade()?.lock_if_running().ok()?.engine))
    }

    fn tell(&self, tell: impl FnOnce(&mut Engine)) {
        let Some(shard) = self.shard.upgrade() else { return };
        let Ok(mut shared) = shard.lock_if_running() else { return };
        tell(&mut shared.engine);
        shared.engine.work();
        shard.flush_outputs(shared);
    }
}

fn attempt(user: &[u8], password: &[u8], peer: IpAddr) -> LoginAttempt {
    let (user, credentials) = (user[..user.len().min(256)].into(), Credentials::Password(password.into()));
    LoginAttempt { user, credentials, peer: peer.to_canonical(), vhost: None, client_id: None }
}

impl Handle {
    fn backends(&self) -> Option<&Backends> {
        self.auth_backends().map(|it| &*it.backends)
    }

    /// One of the broker's own users. While the broker is stopped, only those with a tag are known.
    pub fn account(&self, name: &[u8]) -> Option<User> {
        self.with_api_logins(|logins| logins.account(name).cloned())
    }

    /// Checks a login to the management API. In a cluster, only a node with an engine may admit anyone.
    pub async fn authenticate(
        &self,
        user: &[u8],
        password: &[u8],
        peer: IpAddr,
    ) -> Result<Identity, LoginRefusal> {
        let chain = &self.config().auth.api_chain;
        let Some(backends) = self.backends().filter(|_| order(chain) != LoginOrder::InternalOnly) else {
            return self.with_api_logins(|logins| {
                logins.authenticate(user, password, peer).cloned().map(Identity::Account)
            });
        };
        let attempt = attempt(user, password, peer);
        self.with_api_logins(|logins| logins.begin(&attempt))?;
        let is_allowed = || self.with_api_logins(|logins| logins.may_ask_server(&attempt));
        let mut turns = Turns::of_api(&is_allowed);
        let outcome = backends.log_in(chain, &attempt, &|name| self.account(name), &mut turns).await;
        self.with_api_logins(|logins| logins.conclude(&attempt, outcome))
    }

    /// Comes before a code of single sign-on is redeemed. It fails if too many from the address have been refused.
    pub fn begin_sign_on(&self, peer: IpAddr) -> Result<(), LoginRefusal> {
        self.with_api_logins(|logins| logins.begin_sign_on(peer))
    }

    /// Counts a refused code as a failed login.
    pub fn fail_sign_on(&self, peer: IpAddr, cause: &str) -> LoginRefusal {
        self.with_api_logins(|logins| logins.fail_sign_on(peer));
        LoginRefusal::ByBackends(ChainRefusal {
            causes: cause.into(),
            is_denied: true,
            ..ChainRefusal::default()
        })
    }

    /// What the messaging protocols' chain says of a password from this machine. It is no login, and counts as none.
    pub async fn check_password(&self, user: &[u8], password: &[u8]) -> Result<Admission, ChainRefusal> {
        let (attempt, none) = (attempt(user, password, [127, 0, 0, 1].into()), Backends::default());
        let accounts = |name: &[u8]| self.account(name);
        let backends = self.backends().unwrap_or(&none);
        let mut turns = Turns::new(&|| true);
        backends.log_in(&self.config().auth.chain, &attempt, &accounts, &mut turns).await
    }

    /// Has the backend answer what checks have lacked. Returns whether they had lacked anything.
    pub async fn answer_questions(&self, authorization: &Authorization) -> bool {
        let questions = authorization.begin_asking();
        let Some(backends) = self.backends().filter(|_| !questions.is_empty()) else { return false };
        let decisions = backends.decide(authorization, &questions).await;
        authorization.record(questions.into_iter().zip(decisions).collect());
        true
    }

    /// Also has the open connections ask again.
    pub fn clear_auth_cache(&self) {
        self.backends().inspect(|backends| backends.clear_caches());
        _ = self.shard().map(|shard| shard.lock().engine.backends().forget_answers());
    }

    pub fn auth_backend_counts(&self) -> Vec<(&'static str, CallCounts)> {
        self.backends().map(Backends::counts).unwrap_or_default()
    }
}
