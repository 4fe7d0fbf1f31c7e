//! Checking logins, within the limit on failures that AMQP and HTTP share.
//!
//! Each address has an allowance, which failures use up and time refills. While it is empty, no password
//! from there is even looked at. A user who has logged in from an address has an allowance of its own
//! there, so that one broken client behind a proxy does not lock out the others.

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
        *self == Self::ClusterNotReady || matches!(self, Self::ByBackends(refusal) if refusal.is_outage)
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
        let mut limited = self.users.values().filter(|account| !account.limits.is_empty());
        limited.find(|account| are_alike(&account.name, &user.name)).map(|account| account.name.clone())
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
        let outcome = self.logins.check_allowance(&attempt.user, attempt.peer, self.now);
        outcome.inspect_err(|_| self.logins.http.count(false))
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

/// An address, and the user if it has an allowance of its own there.
type Payer = (IpAddr, Option<Name>);

#[derive(Debug, Default)]
pub(crate) struct Logins {
    /// When each allowance will be full again.
    full_at: Map<Payer, Time>,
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
        self.attempt((peer, name), now, || directory.admit(name, proof, peer))
    }

    /// No backend is asked for an address that has used up its allowance.
    pub fn check_allowance(&self, name: &[u8], peer: IpAddr, now: Time) -> Result<(), LoginRefusal> {
        self.charge(&(peer.to_canonical(), Some(name.into())), now).map(drop)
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
        let account = || directory.admit(name, Proof::from(&attempt.credentials), peer);
        self.attempt((peer, name), now, || {
            let user = match outcome.map_err(LoginRefusal::ByBackends)? {
                Admission::Account => return account().cloned().map(Identity::Account),
                Admission::AccountAs(user) => account().map(|_| user)?,
                Admission::External(user) => user,
            };
            directory.admit_external(&user, peer, now).map(|()| Identity::External(user))
        })
    }

    /// Whose allowance a failure would use, and when that would be full again.
    fn charge(&self, own: &Payer, now: Time) -> Result<(Payer, Time), LoginRefusal> {
        let payer = if self.full_at.contains_key(own) { own.clone() } else { (own.0, None) };
        let full_at = self.full_at.get(&payer).map_or(now, |&time| time.max(now)).plus_ms(REFILL_MS);
        if full_at > now.plus_ms(FAILURES_AT_ONCE * REFILL_MS) {
            return Err(LoginRefusal::TooManyFailures);
        }
        Ok((payer, full_at))
    }

    fn attempt<T>(
        &mut self,
        (address, user): (IpAddr, &[u8]),
        now: Time,
        check: impl FnOnce() -> Result<T, LoginRefusal>,
    ) -> Result<T, LoginRefusal> {
        let own = (address, Some(Name::from(user)));
        let (payer, full_at) = self.charge(&own, now)?;
        self.make_room(now);
        let outcome = check();
        match &outcome {
            Ok(_) => _ = self.full_at.entry(own).or_insert(now),
            Err(refusal) if refusal.counts_as_guess() => _ = self.full_at.insert(payer, full_at),
            Err(_) => {}
        }
        outcome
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
