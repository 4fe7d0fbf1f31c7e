//! What the sessions of one connection share.

use std::sync::Arc;

use leveret_model::{Map, SessionRequest, Time};

use crate::fault::{Fault, RESOURCE_LIMIT_EXCEEDED};
use crate::handshake::{Identity, Terms};
use crate::link::LinkId;
use crate::requests::{Awaited, CONNECTION, Requests};
use crate::settings::Settings;
use crate::transactions::Transactions;

#[derive(Debug)]
pub(crate) struct Context {
    pub settings: Arc<Settings>,
    /// That of the frames or events at hand.
    pub now: Time,
    /// An alarm is set.
    pub is_blocked: bool,
    /// What the filters of its links may still read in this turn.
    pub filter_bytes_left: usize,
    pub identity: Identity,
    pub terms: Terms,
    pub requests: Requests,
    pub transactions: Transactions,
    pub numbers: SessionNumbers,
    last_link_id: u64,
}

impl Context {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            now: Time::default(),
            is_blocked: false,
            filter_bytes_left: 0,
            identity: Identity::default(),
            terms: Terms::default(),
            requests: Requests::default(),
            transactions: Transactions::default(),
            numbers: SessionNumbers::default(),
            last_link_id: 0,
        }
    }

    pub fn next_link_id(&mut self) -> LinkId {
        self.last_link_id += 1;
        LinkId(self.last_link_id)
    }

    /// Its number stays taken until no more of its deliveries can come.
    pub fn close_reply_session(&mut self, number: u16) {
        self.requests.ask_session(number, SessionRequest::Close, Some(Awaited::ReplySessionClosed(number)));
    }
}

/// The numbers of the engine's sessions. Each of the client's sessions has one, and so has each link for direct
/// replies, as the engine has one reply address for a session.
#[derive(Debug, Default)]
pub(crate) struct SessionNumbers {
    /// For each number, that of the client's session to which its events go.
    owners: Map<u16, u16>,
    last_spare: u16,
}

impl SessionNumbers {
    /// Operators see the number, so it follows the client's channel where it can.
    pub fn take_for_channel(&mut self, channel: u16) -> Result<u16, Fault> {
        let number =
            Some(channel.wrapping_add(1)).filter(|&it| self.is_free(it)).map_or_else(|| self.spare(), Ok)?;
        self.owners.insert(number, number);
        Ok(number)
    }

    pub fn take_for_replies(&mut self, owner: u16) -> Result<u16, Fault> {
        let number = self.spare()?;
        self.owners.insert(number, owner);
        Ok(number)
    }

    pub fn owner(&self, number: u16) -> Option<u16> {
        self.owners.get(&number).copied()
    }

    pub fn free(&mut self, number: u16) {
        self.owners.remove(&number);
    }

    fn is_free(&self, number: u16) -> bool {
        number != CONNECTION && !self.owners.contains_key(&number)
    }

    /// Half of the numbers stay free, which keeps the search short.
    fn spare(&mut self) -> Result<u16, Fault> {
        if self.owners.len() > usize::from(u16::MAX / 2) {
            return Err(Fault::new(RESOURCE_LIMIT_EXCEEDED, "the connection has too many sessions"));
        }
        loop {
            self.last_spare = self.last_spare.wrapping_sub(1);
            if self.is_free(self.last_spare) {
                return Ok(self.last_spare);
            }
        }
    }
}
