//! When a login may call a server.
//!
//! A login keeps its address's turn until its outcome has been counted, and the next one looks at the allowance of
//! failures only once it has that turn. So a burst of guesses passes the limit by no more than the address's share.

use std::net::IpAddr;
use std::time::Duration;

use leveret_config::BackendKind;

use crate::shares::{Share, Shares};

/// A request that waits takes one of the management API's 512 connections, which probes and administrators need too.
const API_LOGINS_PER_ADDRESS: usize = 128;
const API_LOGINS: usize = 256;
const API_WAIT: Duration = Duration::from_millis(100);

/// How the calls that one server can take at once are divided.
pub(crate) struct ServerShares {
    kind: BackendKind,
    /// They leave a quarter to the questions of open connections.
    logins: Shares,
    pub questions: Shares,
}

impl ServerShares {
    pub fn new(kind: BackendKind, max_running: usize, time_limit: Duration) -> Self {
        Self {
            kind,
            logins: Shares::new(max_running / 4, max_running * 3 / 4, time_limit),
            questions: Shares::new(max_running / 2, max_running, time_limit),
        }
    }
}

/// The logins to the management API that wait for any server.
pub(crate) struct ApiPlaces(Shares);

impl Default for ApiPlaces {
    fn default() -> Self {
        Self(Shares::new(API_LOGINS_PER_ADDRESS, API_LOGINS, API_WAIT))
    }
}

/// What one login holds. Drop it only after a failure has been counted.
pub struct Turns<'a> {
    is_allowed: &'a (dyn Fn() -> bool + Sync),
    is_of_api: bool,
    api_place: Option<Share<'a>>,
    held: Vec<(BackendKind, Share<'a>)>,
}

impl<'a> Turns<'a> {
    /// `is_allowed` says whether the limit on failed logins still allows this one.
    pub fn new(is_allowed: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self { is_allowed, is_of_api: false, api_place: None, held: Vec::new() }
    }

    pub fn of_api(is_allowed: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self { is_of_api: true, ..Self::new(is_allowed) }
    }

    /// An error is the cause for which the server is not to be asked.
    pub(crate) async fn take(
        &mut self,
        server: &'a ServerShares,
        api: &'a ApiPlaces,
        address: IpAddr,
    ) -> Result<(), String> {
        if self.is_of_api && self.api_place.is_none() {
            let full = |_| "too many logins to the management API are waiting already";
            self.api_place = Some(api.0.take(address).await.map_err(full)?);
        }
        if self.held.iter().all(|(kind, _)| *kind != server.kind) {
            self.held.push((server.kind, server.logins.take(address).await?));
        }
        (self.is_allowed)()
            .then_some(())
            .ok_or_else(|| "too many logins from this address have failed".into())
    }

    /// The server has answered, and the next in the chain may be slow.
    pub(crate) fn end_call(&mut self) {
        self.held.iter_mut().for_each(|(_, share)| share.leave_common());
    }
}
