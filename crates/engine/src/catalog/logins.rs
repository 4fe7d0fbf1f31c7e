//! Checking logins, within the limit on failures that AMQP and HTTP share.
//!
//! Each address has an allowance, which failures use up and time refills. While it is empty, no password
//! from there is even looked at. A user who has logged in from an address has an allowance of its own
//! there, so that one broken client behind a proxy does not lock out the others.

use std::collections::BTreeMap;
use std::net::IpAddr;

use leveret_model::{Map, Name, Time, User};

use super::loopback::LoopbackUsers;

const FAILURES_AT_ONCE: u64 = 60;
const REFILL_MS: u64 = 1000;
const MAX_ALLOWANCES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginRefusal {
    WrongCredentials,
    NotLoopback,
    DefaultPassword,
    Unaccepted,
    TooManyFailures,
}

impl LoginRefusal {
    /// For the log. A client is not told which part was wrong.
    pub fn reason(self) -> &'static str {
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
        }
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

#[derive(Clone, Copy)]
pub(crate) enum Proof<'a> {
    Password(&'a [u8]),
    Certificate,
}

/// Who may log in, and from where.
#[derive(Clone, Copy)]
pub(crate) struct UserDirectory<'a> {
    pub users: &'a BTreeMap<Name, User>,
    pub loopback_users: &'a LoopbackUsers,
}

impl UserDirectory<'_> {
    pub fn admits_from(self, user: &[u8], peer: IpAddr) -> bool {
        self.loopback_users.admit(user, peer)
    }
}

/// A copy of the accounts that have a tag, by which a node without an engine knows who may ask after it.
#[derive(Debug, Default)]
pub struct ApiUsers {
    users: BTreeMap<Name, User>,
    loopback_users: LoopbackUsers,
    logins: Logins,
}

impl ApiUsers {
    /// Takes those among `users` that have a tag. Failed logins go on counting.
    pub fn replace<'a>(&mut self, users: impl Iterator<Item = &'a User>, loopback_users: &LoopbackUsers) {
        let users = users.filter(|user| !user.tags.is_empty());
        self.users = users.map(|user| (user.name.clone(), user.clone())).collect();
        self.loopback_users = loopback_users.clone();
    }

    pub fn authenticate(
        &mut self,
        name: &[u8],
        password: &[u8],
        peer: IpAddr,
        now: Time,
    ) -> Result<&User, LoginRefusal> {
        let directory = UserDirectory { users: &self.users, loopback_users: &self.loopback_users };
        self.logins.identify(directory, name, Proof::Password(password), peer, now)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Logins {
    /// When each allowance will be full again.
    full_at: Map<(IpAddr, Option<Name>), Time>,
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
        self.attempt((peer, name), now, || {
            let user = directory.users.get(name).filter(|user| match proof {
                Proof::Password(password) => user.password.matches(password),
                Proof::Certificate => true,
            });
            let user = user.ok_or(LoginRefusal::WrongCredentials)?;
            if user.is_barred_from(peer) {
                return Err(LoginRefusal::Unaccepted);
            }
            if matches!(proof, Proof::Password(password) if !directory.loopback_users.admit_password(name, password, peer)) {
                return Err(LoginRefusal::DefaultPassword);
            }
            directory.admits_from(name, peer).then_some(user).ok_or(LoginRefusal::NotLoopback)
        })
    }

    fn attempt<T>(
        &mut self,
        (address, user): (IpAddr, &[u8]),
        now: Time,
        check: impl FnOnce() -> Result<T, LoginRefusal>,
    ) -> Result<T, LoginRefusal> {
        let own = (address, Some(Name::from(user)));
        let payer = if self.full_at.contains_key(&own) { own.clone() } else { (address, None) };
        let full_at = self.full_at.get(&payer).map_or(now, |&time| time.max(now)).plus_ms(REFILL_MS);
        if full_at > now.plus_ms(FAILURES_AT_ONCE * REFILL_MS) {
            return Err(LoginRefusal::TooManyFailures);
        }
        self.make_room(now);
        let outcome = check();
        if outcome.is_ok() {
            self.full_at.entry(own).or_insert(now);
        } else {
            self.full_at.insert(payer, full_at);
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
