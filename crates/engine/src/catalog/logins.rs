//! Checking logins, within the limit on failures that AMQP and HTTP share.
//!
//! Each address has an allowance, which failures use up and time refills. While it is empty, no password
//! from there is even looked at. A user who has logged in from an address has an allowance of its own
//! there, so that one broken client behind a proxy does not lock out the others. A token is not held to any
//! allowance: a signature cannot be guessed, and only the token tells whose it is.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::net::IpAddr;

use leveret_model::{
    Admission, ChainRefusal, Credentials, ExternalUser, LoginAttempt, Map, Name, Origin, Rights, Time, User,
};

use super::loopback::LoopbackUsers;
use super::spelling::are_alike;

const FAILURES_AT_ONCE: u64 = 60;
const REFILL_MS: u64 = 1000;
const MAX_ALLOWANCES: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoginRefusal {
    WrongCredentials,
    NotLoopback,
    DefaultPassword,
    Unaccepted,
    TooManyFailures,
    ByBackends(ChainRefusal),
    UnusableName,
    Expired,
    ClusterNotReady,
    /// Of a renewal.
    OtherUser,
    LacksVhost,
}

impl LoginRefusal {
    /// For the log. A client is not told which part was wrong.
    pub fn reason(&self) -> &str {
        match self {
            Self::WrongCredentials => "the user name or the password is wrong",
            Self::DefaultPassword => {
                "the password 'guest' is good only from the broker's own machine; change it"
            }
            Self::NotLoopback => {
                "this user may log in only from the broker's own machine (see loopback_users)"
            }
            Self::Unaccepted => {
                "since a repair, this user may log in only from the broker's own machine; check the account, \
                 and run `leveret ctl accept_users`"
            }
            Self::TooManyFailures => "too many logins from this address have failed; one a second is allowed",
            Self::ByBackends(refusal) => &refusal.causes,
            Self::UnusableName => {
                "the backend's name for the user is reserved, or not 1 to 255 bytes of UTF-8"
            }
            Self::Expired => "the credential has expired",
            Self::ClusterNotReady => {
                "logins by a backend need a leader, and a cluster whose nodes have all been upgraded"
            }
            Self::OtherUser => "the new secret is another user's",
            Self::LacksVhost => "the new secret gives no access to the connection's virtual host",
        }
    }

    /// Whether the same login may be good once a backend is back.
    pub fn is_outage(&self) -> bool {
        *self == Self::ClusterNotReady
            || matches!(self, Self::ByBackends(refusal) if refusal.is_outage && !refusal.is_stale)
    }

    fn is_stale(&self) -> bool {
        *self == Self::Expired || matches!(self, Self::ByBackends(refusal) if refusal.is_stale)
    }

    fn counts_as_guess(&self) -> bool {
        if let Self::ByBackends(refusal) = self { refusal.counts_as_guess() } else { !self.is_outage() }
    }
}

/// Logins that were tried, and how many of them failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoginCounts {
    pub attempts: u64,
    pub failed: u64,
}

impl LoginCounts {
    pub(crate) fn count(&mut self, succeeded: bool) {
        self.attempts += 1;
        self.failed += u64::from(!succeeded);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Proof<'a> {
    Password(&'a [u8]),
    Certificate,
}

impl<'a> From<&'a Credentials> for Proof<'a> {
    fn from(credentials: &'a Credentials) -> Self {
        match credentials {
            Credentials::Password(password) => Self::Password(password),
            Credentials::Certificate => Self::Certificate,
        }
    }
}

/// Who has logged in.
#[derive(Clone, Debug)]
pub enum Identity {
    Account(User),
    External(ExternalUser),
}

impl Identity {
    fn name(&self) -> &Name {
        let (Self::Account(User { name, .. }) | Self::External(ExternalUser { name, .. })) = self;
        name
    }
}

/// Who may log in, and from where.
#[derive(Clone, Copy)]
pub(crate) struct UserDirectory<'a> {
    pub users: &'a BTreeMap<Name, User>,
    pub loopback_users: &'a LoopbackUsers,
    pub admits_external: bool,
}

impl<'a> UserDirectory<'a> {
    pub fn admits_from(self, user: &[u8], peer: IpAddr) -> bool {
        self.loopback_users.admit(user, peer)
    }

    pub fn find(self, name: &[u8], proof: Proof<'_>) -> Option<&'a User> {
        self.users.get(name).filter(|user| match proof {
            Proof::Password(password) => user.password.matches(password),
            Proof::Certificate => true,
        })
    }

    fn admit(self, name: &[u8], proof: Proof<'_>, peer: IpAddr) -> Result<&'a User, LoginRefusal> {
        let user = self.find(name, proof).ok_or(LoginRefusal::WrongCredentials)?;
        if user.is_barred_from(peer) {
            return Err(LoginRefusal::Unaccepted);
        }
        if matches!(proof, Proof::Password(password) if !self.loopback_users.admit_password(name, password, peer))
        {
            return Err(LoginRefusal::DefaultPassword);
        }
        self.admits_from(name, peer).then_some(user).ok_or(LoginRefusal::NotLoopback)
    }

    /// See [`ExternalUser::limited_as`].
    pub fn limiting_account(self, user: &ExternalUser) -> Option<Name> {
        if user.backend.is_none() || self.users.contains_key(&user.name) {
            return None;
        }
        // One without limits too, as it may be given some while the connection lasts.
        let alike = self.users.values().filter(|account| are_alike(&account.name, &user.name));
        alike.min_by_key(|account| account.limits.is_empty()).map(|account| account.name.clone())
    }

    /// The broker's own conditions for a user whom a backend has let in.
    pub fn admit_external(self, user: &ExternalUser, peer: IpAddr, now: Time) -> Result<(), LoginRefusal> {
        let is_usable =
            |name: &str| (1..=255).contains(&name.len()) && !Origin::RESERVED_NAMES.contains(&name);
        let account = matches!(user.rights, Rights::Internal).then(|| self.users.get(&user.name));
        match account {
            _ if !self.admits_external => Err(LoginRefusal::ClusterNotReady),
            _ if !str::from_utf8(&user.name).is_ok_and(is_usable) => Err(LoginRefusal::UnusableName),
            _ if user.expires_at.is_some_and(|end| end <= now) => Err(LoginRefusal::Expired),
            _ if !self.admits_from(&user.name, peer) => Err(LoginRefusal::NotLoopback),
            None if !self.loopback_users.admit_any_spelling(&user.name, peer) => {
                Err(LoginRefusal::NotLoopback)
            }
            Some(None) => Err(LoginRefusal::WrongCredentials),
            Some(Some(account)) if account.is_barred_from(peer) => Err(LoginRefusal::Unaccepted),
            _ => Ok(()),
        }
    }
}

/// A copy of the accounts that have a tag, by which a node without an engine knows who may ask after it.
#[derive(Debug, Default)]
pub struct ApiUsers {
    users: BTreeMap<Name, User>,
    loopback_users: LoopbackUsers,
    /// Not before it has the accounts, whose rules hold for external users too.
    admits_external: bool,
    logins: RefCell<Logins>,
}

impl ApiUsers {
    /// Takes those among `users` that have a tag. Failed logins go on counting.
    pub fn replace<'a>(&mut self, users: impl Iterator<Item = &'a User>, loopback_users: &LoopbackUsers) {
        let users = users.filter(|user| !user.tags.is_empty());
        self.users = users.map(|user| (user.name.clone(), user.clone())).collect();
        (self.loopback_users, self.admits_external) = (loopback_users.clone(), true);
    }

    pub fn logins(&self, now: Time) -> ApiLogins<'_> {
        let Self { users, loopback_users, admits_external, logins } = self;
        let directory = UserDirectory { users, loopback_users, admits_external: *admits_external };
        ApiLogins { logins: logins.borrow_mut(), directory, now }
    }
}

/// Checks logins to the management API. The caller logs a refusal.
pub struct ApiLogins<'a> {
    pub(crate) logins: RefMut<'a, Logins>,
    pub(crate) directory: UserDirectory<'a>,
    pub(crate) now: Time,
}

impl<'a> ApiLogins<'a> {
    /// Against the broker's own accounts alone.
    pub fn authenticate(
        mut self,
        name: &[u8],
        password: &[u8],
        peer: IpAddr,
    ) -> Result<&'a User, LoginRefusal> {
        let outcome = self.logins.identify(self.directory, name, Proof::Password(password), peer, self.now);
        self.logins.http.count(outcome.is_ok());
        outcome
    }

    /// Comes before the backends are asked.
    pub fn begin(mut self, attempt: &LoginAttempt) -> Result<(), LoginRefusal> {
        let outcome = self.logins.begin(attempt, self.now);
        outcome.inspect_err(|_| self.logins.http.count(false))
    }

    /// Comes before each call to a server for a login on any protocol, as others may have failed while it waited.
    pub fn may_ask_server(&self, attempt: &LoginAttempt) -> bool {
        self.logins.may_ask_server(attempt, self.now)
    }

    /// Comes before a code of single sign-on is redeemed.
    pub fn begin_sign_on(mut self, peer: IpAddr) -> Result<(), LoginRefusal> {
        let outcome = self.logins.check(&(peer.to_canonical(), Payer::SignOn), self.now);
        outcome.inspect_err(|_| self.logins.http.count(false))
    }

    /// The provider has refused the code.
    pub fn fail_sign_on(mut self, peer: IpAddr) {
        self.logins.http.count(false);
        self.logins.charge((peer.to_canonical(), Payer::SignOn), self.now);
    }

    pub fn conclude(
        mut self,
        attempt: &LoginAttempt,
        outcome: Result<Admission, ChainRefusal>,
    ) -> Result<Identity, LoginRefusal> {
        let outcome = self.logins.conclude(self.directory, attempt, outcome, self.now);
        self.logins.http.count(outcome.is_ok());
        outcome
    }

    pub fn account(&self, name: &[u8]) -> Option<&'a User> {
        self.directory.users.get(name)
    }
}

/// Whose failures at an address count together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Payer {
    Anyone,
    /// It has logged in from there.
    User(Name),
    /// Once theirs is used up, tokens are no longer passed on to servers as passwords.
    StaleTokens,
    SignOn,
}

type Allowance = (IpAddr, Payer);

#[derive(Debug, Default)]
pub(crate) struct Logins {
    /// When each allowance will be full again.
    full_at: Map<Allowance, Time>,
    pub amqp: LoginCounts,
    pub http: LoginCounts,
}

impl Logins {
    pub fn identify<'a>(
        &mut self,
        directory: UserDirectory<'a>,
        name: &[u8],
        proof: Proof<'_>,
        peer: IpAddr,
        now: Time,
    ) -> Result<&'a User, LoginRefusal> {
        let peer = peer.to_canonical();
        let allowance = self.allowance_of(name, peer);
        self.check(&allowance, now)?;
        let outcome = directory.admit(name, proof, peer);
        self.record(allowance, outcome.as_ref().map(|user| &user.name), now);
        outcome
    }

    /// Whether the chain is to be asked.
    pub fn begin(&self, attempt: &LoginAttempt, now: Time) -> Result<(), LoginRefusal> {
        if attempt.has_token() {
            return Ok(());
        }
        self.check(&self.allowance_of(&attempt.user, attempt.peer), now)
    }

    fn may_ask_server(&self, attempt: &LoginAttempt, now: Time) -> bool {
        let allowance = self.allowance_of(&attempt.user, attempt.peer);
        let may_be_stale = attempt.has_token() && allowance.1 == Payer::Anyone;
        self.check(&allowance, now).is_ok()
            && (!may_be_stale || self.check(&(allowance.0, Payer::StaleTokens), now).is_ok())
    }

    /// Takes what the backends have said. The allowance is checked again, so that many guesses at once learn no more
    /// than they would one by one. So is an account, which may have changed meanwhile.
    pub fn conclude(
        &mut self,
        directory: UserDirectory<'_>,
        attempt: &LoginAttempt,
        outcome: Result<Admission, ChainRefusal>,
        now: Time,
    ) -> Result<Identity, LoginRefusal> {
        let (name, peer) = (&*attempt.user, attempt.peer.to_canonical());
        let allowance = self.allowance_of(name, peer);
        let is_signed = match &outcome {
            Ok(Admission::External(user)) => user.expires_at.is_some(),
            Ok(_) => false,
            Err(refusal) => refusal.is_stale,
        };
        if !is_signed {
            self.check(&allowance, now)?;
        }
        let account = || directory.admit(name, Proof::from(&attempt.credentials), peer);
        let outcome = outcome.map_err(LoginRefusal::ByBackends).and_then(|admission| {
            let user = match admission {
                Admission::Account => return account().cloned().map(Identity::Account),
                Admission::AccountAs(user) => account().map(|_| user)?,
                Admission::External(user) => user,
            };
            directory.admit_external(&user, peer, now).map(|()| Identity::External(user))
        });
        self.record(allowance, outcome.as_ref().map(Identity::name), now);
        outcome
    }

    /// The one that a failure under this name uses.
    fn allowance_of(&self, name: &[u8], peer: IpAddr) -> Allowance {
        let own = (peer.to_canonical(), Payer::User(name.into()));
        if self.full_at.contains_key(&own) { own } else { (own.0, Payer::Anyone) }
    }

    /// When it would be full again after one more failure. `None` if it is empty.
    fn after_failure(&self, allowance: &Allowance, now: Time) -> Option<Time> {
        let full_at = self.full_at.get(allowance).map_or(now, |&time| time.max(now)).plus_ms(REFILL_MS);
        Some(full_at).filter(|&time| time <= now.plus_ms(FAILURES_AT_ONCE * REFILL_MS))
    }

    fn check(&self, allowance: &Allowance, now: Time) -> Result<(), LoginRefusal> {
        self.after_failure(allowance, now).map(drop).ok_or(LoginRefusal::TooManyFailures)
    }

    fn charge(&mut self, allowance: Allowance, now: Time) {
        if let Some(full_at) = self.after_failure(&allowance, now) {
            self.make_room(now);
            self.full_at.insert(allowance, full_at);
        }
    }

    /// It is the admitted name that gets an allowance of its own: beside a token, a client may give any name.
    fn record(&mut self, allowance: Allowance, outcome: Result<&Name, &LoginRefusal>, now: Time) {
        match outcome {
            Ok(user) => {
                self.make_room(now);
                self.full_at.entry((allowance.0, Payer::User(user.clone()))).or_insert(now);
            }
            Err(refusal) if refusal.is_stale() => self.charge((allowance.0, Payer::StaleTokens), now),
            Err(refusal) if refusal.counts_as_guess() => self.charge(allowance, now),
            Err(_) => {}
        }
    }

    /// The clock has been set, which neither refills an allowance nor empties one.
    pub fn shift(&mut self, ms: i64) {
        self.full_at.values_mut().for_each(|time| *time = time.shifted(ms));
    }

    /// Keeps the half that has failed most.
    fn make_room(&mut self, now: Time) {
        if self.full_at.len() >= MAX_ALLOWANCES {
            let mut times: Vec<Time> = self.full_at.values().copied().collect();
            let median = now.max(*times.select_nth_unstable(MAX_ALLOWANCES / 2).1);
            self.full_at.retain(|_, time| *time > median);
        }
    }
}
